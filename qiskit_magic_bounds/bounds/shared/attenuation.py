"""How far noise of any kind shrinks each Pauli coefficient of the observable.

The coefficients stay in an ellipsoid ``Σ α_P²/u_P ≤ ‖α‖₂²``, whose squared axes ``u`` are carried
back through the ansatz. The proof is in ``docs/proofs/noise.md``.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK, PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.model.representation.transfer_matrices import by_code
from qiskit_magic_bounds.pauli.arrays import close_strings, ragged
from qiskit_magic_bounds.pauli.string_table import StringTable
from qiskit_magic_bounds.pauli.strings import PauliString, products

_MOST_STRINGS = 2**14


def ellipsoid(
    steps: Sequence[Step], strings: Collection[PauliString], budget: Budget
) -> dict[PauliString, float]:
    """Give ``u_P`` for each string that a sum of ``strings`` can become, the identity included.

    Raises:
        OverBudgetError: If the strings are too many.
    """
    table = StringTable(list(strings), (axis for step in steps for axis in step.axes))
    axes = np.ones(table.size)
    for done, step in enumerate(reversed(steps)):
        count = table.size
        each = 2 * PYTHON_STEP * count
        if count > _MOST_STRINGS or not budget.affords(each * (len(steps) - done)):
            raise OverBudgetError
        budget.spend(each * len(step.axes))
        if isinstance(step.part, Channel):
            budget.spend(CALL_WORK + step.part.matrix.size)
            axes = _through_channel(table, axes, step.part, step.axes, budget)
        elif len(step.axes) == 1:
            turning, (partners,) = table.moves(step.axes)
            axes = table.padded(axes)
            axes[partners] = np.maximum(axes[partners], axes[turning])
        else:
            axes = _through_evolution(table, axes, step.axes, budget)
    return {s: value for s, value in zip(table.strings(), axes.tolist(), strict=True) if value}


def _through_evolution(
    table: StringTable, axes: Floats, terms: Sequence[PauliString], budget: Budget
) -> Floats:
    """Give all the strings that the terms can mix the largest axis among them."""
    moved = np.logical_or.reduce([table.anticommuting(term) for term in terms]) & (axes > 0)
    if not moved.any():
        return axes
    limit = min(_MOST_STRINGS, budget.left / PYTHON_STEP / len(terms))
    if len(closed := close_strings(compress(table.strings(), moved), terms, limit)) >= limit:
        raise OverBudgetError
    largest, numbers = axes[moved].max(), table.number(table.pack(closed))
    axes = table.padded(axes)
    axes[numbers] = largest
    return axes


def _through_channel(
    table: StringTable,
    axes: Floats,
    channel: Channel,
    wires: tuple[PauliString, ...],
    budget: Budget,
) -> Floats:
    """Give ``u′_Q = Σ_P |T_PQ|·r_P·u_P``, where ``r_P`` is the sum of row ``P`` of ``|T|``."""
    diagonal, counts, shifts, factors = channel.fact(_factors)
    budget.spend(PYTHON_STEP * table.size * (1 + len(shifts) / len(counts)))
    codes = table.codes(wires)
    after = axes * diagonal[codes]
    if not len(shifts):
        return after
    require_memory(counts[codes].sum() * table.rows[0].size)
    sources, places = ragged(counts, codes)
    targets = table.products(sources, table.pack(products(wires)).take(shifts[places], 0))
    return table.padded(after) + np.bincount(targets, axes[sources] * factors[places], table.size)


def _factors(matrix: Floats) -> tuple[Floats, Indices, Indices, Floats]:
    """Give the diagonal of ``|T_PQ|·r_P`` by codes; and for the rest, counts, shifts and values."""
    sizes = np.abs(by_code(matrix))
    sizes *= sizes.sum(axis=1, keepdims=True)
    diagonal = sizes.diagonal().copy()
    np.fill_diagonal(sizes, 0)
    rows, columns = sizes.nonzero()
    return diagonal, np.bincount(rows, minlength=len(sizes)), rows ^ columns, sizes[rows, columns]
