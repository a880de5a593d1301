"""Bounds from the eigenvalues of ``A = Σᵢ εᵢ·ρ(xᵢ)``, or of its projection on some strings.

``eigenvalue_method`` and ``range_method`` bound one draw of the signs. ``trace_bound`` bounds the
mean over all signs directly, for any channel.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound, eigenvalue_work, paired
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.encoded_states import gram, reduced_states
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, evolution_semantics

_MOST_QUBITS = 9


def eigenvalue_method(
    steps: Sequence[Step], terms: PauliSum, columns: Mapping[PauliString, int], budget: Budget
) -> PerDrawBound:
    """Give von Neumann's ``λ(O)·λ(A)``, for unital steps and ``A`` projected on ``columns``."""
    matrices, indices, work = _prepare(columns, budget)
    # Pauli noise can flip a classical qubit, which moves eigenvalues between diagonal blocks.
    noisy = any(isinstance(step.part, Channel) for step in steps)

    def spectra(coefficients: Floats) -> Floats:
        values = np.asarray(np.linalg.eigvalsh(matrices(coefficients)), float)
        return np.sort(values.reshape(len(values), 1, -1)) if noisy else values

    own = spectra(np.array([[terms.get(string, 0.0) for string in columns]])) / matrices.size
    return PerDrawBound(
        "eigenvalues", work, lambda a: paired(own, spectra(a[:, indices])).sum(axis=-1)
    )


def range_method(
    low: float, high: float, columns: Mapping[PauliString, int], budget: Budget
) -> PerDrawBound:
    """Bound ``Tr[X·A]`` over all ``X`` with eigenvalues from ``low`` to ``high``."""
    matrices, indices, work = _prepare(columns, budget)

    def batch(sums: Floats) -> Floats:
        values = np.linalg.eigvalsh(matrices(sums[:, indices])) / matrices.size
        above, below = values.clip(0).sum(axis=(1, 2)), values.clip(None, 0).sum(axis=(1, 2))
        return np.stack((high * above + low * below, -low * above - high * below))

    return PerDrawBound("trace norms", work, batch)


def _prepare(
    columns: Mapping[PauliString, int], budget: Budget
) -> tuple[BlockMatrices, list[int], float]:
    budget.spend(40 * PYTHON_STEP * len(columns))
    qubits = EffectiveQubits(columns)
    if qubits.num_qubits > _MOST_QUBITS:
        raise OverBudgetError
    work = 2 * eigenvalue_work(1 << qubits.pairs) * (1 << qubits.classical)
    budget.spend(work + 20 * 4**qubits.num_qubits)
    matrices = BlockMatrices(qubits, list(columns))
    return matrices, list(columns.values()), work + matrices.work


def trace_bound(problem: Problem, budget: Budget) -> Quantity | None:
    """Give ``h·Tr√(Σᵢ ρᵢ²)/m + |c|/√m``, or ``None`` if that is over the budget.

    The observable's eigenvalues lie in ``[c − h, c + h]``.
    """
    count = len(problem.require_data())
    low, high = problem.observable.range
    try:
        root = max(
            _root_trace(problem, budget, w)
            for w in evolution_semantics(problem.model.form.encoding)
        )
    except OverBudgetError:
        return None
    return Quantity.upper((high - low) / 2 * root / count + abs(high + low) / 2 / math.sqrt(count))


def _root_trace(problem: Problem, budget: Budget, semantics: EvolutionSemantics) -> float:
    """Give ``Tr√(Σᵢ ρᵢ²)``, from the reduced states or from the overlaps of the full states."""
    data, span = problem.require_data(), problem.cone[1]
    pairs, classical = span.signature()
    if pairs + classical <= 20:
        size = 1 << pairs
        work = 2**classical * (2 * eigenvalue_work(size) + len(data) * size**2 * (1 + size / 16))
        if budget.affords(2 * work):
            budget.spend(work)
            require_memory(2**classical * size**2)
            return _roots(
                reduced_states(problem.model, data, span.basis, budget, semantics).square_sum()
            )
    require_memory(4 * len(data) ** 2)
    budget.spend(2 * eigenvalue_work(len(data)))
    return _roots(gram(problem.model, data, budget, semantics, amplitudes=True))


def _roots(matrices: Complexes) -> float:
    """Add up the roots of the eigenvalues, each raised first by more than its rounding."""
    values = np.linalg.eigvalsh(matrices)
    return float(np.sqrt(values.clip(0) + 1e-13 * values.max()).sum())
