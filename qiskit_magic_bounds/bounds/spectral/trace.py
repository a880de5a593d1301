"""The trace bound ``‖O‖·Tr√(Σᵢ ρᵢ²)/m``, which holds for any channel after the encoding."""

from __future__ import annotations

import math

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.spectral.matrices import Complexes
from qiskit_magic_bounds.bounds.spectral.method import eigenvalue_work
from qiskit_magic_bounds.budget import Budget, OverBudgetError
from qiskit_magic_bounds.pauli.strings import bits
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.expectations import clusters
from qiskit_magic_bounds.simulate.meanings import Meaning, meanings
from qiskit_magic_bounds.simulate.program import require_memory
from qiskit_magic_bounds.simulate.states import reduced_states


def trace_bound(problem: Problem, budget: Budget) -> Quantity | None:
    """Give the bound for the observable less the middle of its range, or ``None`` over budget."""
    count = len(problem.require_data())
    low, high = problem.observable.range
    try:
        root = max(_root_trace(problem, budget, w) for w in meanings(problem.model.form.encoding))
    except OverBudgetError:
        return None
    return Quantity.upper((high - low) / 2 * root / count + abs(high + low) / 2 / math.sqrt(count))


def _root_trace(problem: Problem, budget: Budget, meaning: Meaning) -> float:
    """Give ``Tr√(Σᵢ ρᵢ²)``, from the reduced states or from the overlaps of the whole ones."""
    data, span = problem.require_data(), problem.cone[1]
    pairs, classical = span.signature()
    if pairs + classical <= 20:
        size = 1 << pairs
        work = 2**classical * (2 * eigenvalue_work(size) + len(data) * size**2 * (1 + size / 16))
        if budget.affords(2 * work):
            budget.spend(work)
            require_memory(2**classical * size**2)
            return _roots(
                reduced_states(problem.model, data, span.basis, budget, meaning).square_sum()
            )
    require_memory(4 * len(data) ** 2)
    budget.spend(2 * eigenvalue_work(len(data)))
    overlaps = np.ones((len(data), len(data)), complex)
    for mask, _ in clusters(problem.model.form.encoding):
        strings = [string for j in bits(mask) for string in ((1 << j, 0), (0, 1 << j))]
        budget.spend(len(data) ** 2 * (4 + (1 << min(mask.bit_count(), 64)) / 3))
        states = reduced_states(problem.model, data, strings, budget, meaning)
        if states.factors is None or not states.pure:
            raise OverBudgetError
        overlaps *= states.factors[:, 0, :, 0].conj() @ states.factors[:, 0, :, 0].T
    return _roots(overlaps)


def _roots(matrices: Complexes) -> float:
    """Add up the roots of the eigenvalues, each raised first by more than its rounding."""
    values = np.linalg.eigvalsh(matrices)
    return float(np.sqrt(values.clip(0) + 1e-13 * values.max()).sum())
