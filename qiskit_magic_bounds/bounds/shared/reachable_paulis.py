"""The Pauli strings that an observable can become in the Heisenberg picture, at any weights.

``reachable`` lists this set ``V``, and ``capacity`` bounds ``Σ ⟨P⟩²`` over it in any state.
``orbit_curve`` combines them into a Rademacher bound that needs no data.

``ellipsoid`` also finds how far noise of any kind shrinks each coefficient. They stay in an
ellipsoid ``Σ α_P²/u_P ≤ ‖α‖₂²``, whose squared axes ``u`` are carried back through the ansatz. The
proof is in ``docs/proofs/noise.md``.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from itertools import compress, islice
from typing import cast

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.bounds.shared.term_cones import (
    Cone,
    Shape,
    term_shapes,
    traceless,
    whole_cone,
)
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK, PYTHON_STEP, STRING_COST
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.classify.components import Component, classify
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.model.representation.transfer_matrices import by_code
from qiskit_magic_bounds.pauli.arrays import anticommutation, close_strings, ragged
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.string_table import StringTable
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, products

_FIRST_LOOK = 64
_MOST_STRINGS = 2048
# The work allowed for recognising free fermions, however small the budget.
_FERMION_WORK = 2e7
# A bound of 2**_USELESS/√m needs over 10¹² samples to say anything.
_USELESS = 20

_MOST_AXES = 2**14


def turning_axes(step: Step) -> tuple[PauliString, ...]:
    """Give the strings by which a step can multiply others. Pauli noise has none."""
    return () if isinstance(step.part, Channel) and step.part.pauli else step.axes


def reachable(
    steps: Sequence[Step], strings: Collection[PauliString], limit: float
) -> set[PauliString] | None:
    """Give the set ``V`` of all that ``strings`` can become, or ``None`` if it exceeds ``limit``.

    Each rotation keeps both branches. An evolution may apply its terms any number of times, so
    the set is closed under them. The identity, which only damping can produce, is not added.
    """
    found = set(strings)
    for step in reversed(steps):
        axes = turning_axes(step)
        if axes and isinstance(step.part, Channel):
            # A channel can turn whatever acts on its qubits into any other string on them.
            local = Span(axes)
            fresh = {string for string in found if not local.commutes(string)}
            for a, b in axes:
                fresh |= {(x ^ a, z ^ b) for x, z in fresh}
            found |= fresh - {IDENTITY}
        elif len(axes) == 1:
            ((a, b),) = axes
            found |= {(x ^ a, z ^ b) for x, z in found if ((x & b) ^ (z & a)).bit_count() & 1}
        elif axes:
            found = set(close_strings(found, axes, limit + 1))
        if len(found) > limit:
            return None
    return found


def capacity(cone: Cone, work: float) -> int:
    """Bound ``Σ ⟨P⟩²`` in any state, over all that the terms of a unital cone can become."""
    steps, strings, span = cone.steps, cone.terms, cone.span
    least = (1 << sum(span.signature())) - 1
    if least <= 1:
        return least
    most = max(work, _FERMION_WORK) / STRING_COST
    if components := fermion_components(steps, strings, most):
        least = min(least, sum(part.copies * max(1, part.size // 2) for part in components))
    limit = work / (4 * PYTHON_STEP * (len(steps) + 1))
    if found := reachable(steps, strings, min(limit, _MOST_STRINGS, 4 * least + 4)):
        listed = list(found)
        fewest = min(row.bit_count() for row in anticommutation(listed, listed))
        least = min(least, len(listed) - fewest)
    return least


def fermion_components(
    steps: Sequence[Step], strings: Collection[PauliString], most: float = math.inf
) -> list[Component] | None:
    """Give the algebras that hold the strings, if each is of free fermions or of one string.

    It gives up where more than ``most`` distinct axes would have to be classified.
    """
    if any(isinstance(step.part, Channel) and not step.part.pauli for step in steps):
        return None
    own = set(strings)
    count = _FIRST_LOOK
    # Any subset of free-fermion strings is free-fermion too. So look at the last few steps first,
    # which rule out most circuits cheaply, and then at more and more.
    while True:
        axes = [axis for step in steps[-count:] for axis in turning_axes(step)]
        if len(set(axes)) > most:
            return None
        some = islice(strings, 4 * count)
        held = [part for part in classify([*some, *axes]) if not own.isdisjoint(part.strings)]
        if not all(part.free_fermion or part.dimension == 1 for part in held):
            return None
        if count >= len(steps) and 4 * count >= len(strings):
            return held
        count *= 4


def damping_step(problem: Problem) -> Step | None:
    """Find a channel that can affect the observable and is not unital."""
    steps = problem.cone[0]
    return next((s for s in steps if isinstance(s.part, Channel) and not s.part.unital), None)


def too_wide_for_noise(problem: Problem) -> bool:
    """Tell whether a noise model is not worth following, since the bound is useless without it.

    That holds if one term alone needs over 10¹² samples, and no error is likely enough to help.
    """
    steps, span = problem.cone
    if problem.data is not None or problem.model.form.reupload or len(span) <= 2 * _USELESS:
        return False
    noise = [step for step in steps if isinstance(step.part, Channel)]
    if not noise or not all(s.gate.noise and cast(Channel, s.part).fidelity > 0.9 for s in noise):
        return False
    form = problem.model.noiseless.form
    terms = traceless(problem.measured_in(form))
    if form.reupload or not terms:
        return False
    string = max(terms, key=lambda s: abs(terms[s]))
    return _log2_root(Cone({string: 1.0}, *form.cone([string])), 0) > _USELESS


def orbit_curve(problem: Problem) -> PowerLaw:
    """Give the ``orbit`` bound for any samples: of all terms together, or apart if that is less."""
    cone, log2 = whole_cone(problem), -math.inf
    if cone.terms:
        log2 = math.log2(math.hypot(*cone.terms.values())) + _log2_root(cone, problem.work["orbit"])
    if len(cone.terms) > 1 and (scales := problem.fact(shape_scales)):
        apart = [math.log2(shape.size) + own for shape, own in scales.items()]
        log2 = min(log2, float(np.logaddexp2.reduce(apart)))
    return PowerLaw(log2, shift=abs(problem.constant))


def shape_scales(problem: Problem) -> dict[Shape, float]:
    """Bound ``log2(R·√m)`` for each of the ``term_shapes``, at size 1."""
    shapes = term_shapes(problem)
    total, work = sum(shape.size for shape in shapes), problem.work["orbit"] / 2
    return {s: _log2_root(s.cone, work * (s.size / total + 1 / len(shapes))) for s in shapes}


def _log2_root(cone: Cone, work: float) -> float:
    return math.log2(capacity(cone, work)) / 2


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
        if count > _MOST_AXES or not budget.affords(each * (len(steps) - done)):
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
    limit = min(_MOST_AXES, budget.left / PYTHON_STEP / len(terms))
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
