"""Bounds from the eigenvalues of ``A = Σᵢ εᵢ·ρ(xᵢ)``, or of its projection on some strings.

The functions that end in ``_method`` bound one draw of the signs. ``trace_bound`` bounds the mean
over all signs directly, for any channel.
"""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.shared.cones import Cone, fermion_components
from qiskit_magic_bounds.bounds.spectral.methods import (
    Columns,
    PerDrawBound,
    eigenvalue_work,
    paired,
)
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.classify import Component, root_graph
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices, walsh_hadamard
from qiskit_magic_bounds.pauli.strings import IDENTITY, multiply
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.encoded_states import gram, square_sum
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, evolution_semantics

_MOST_QUBITS = 9


def length_method(radius: float, columns: Columns) -> PerDrawBound:
    """Give the Cauchy-Schwarz bound ``‖α‖₂·‖a‖₂``, where ``radius`` is at least ``‖α‖₂``."""
    indices = list(columns.values())
    work = 3 * len(indices) + 10
    return PerDrawBound(
        "projection", work, lambda a: radius * np.linalg.norm(a[:, indices], axis=1)
    )


def eigenvalue_method(cone: Cone, columns: Columns, budget: Budget) -> PerDrawBound:
    """Give von Neumann's ``λ(O)·λ(A)``, for unital steps and ``A`` projected on ``columns``."""
    matrices, indices, work = _prepare(columns, budget)

    def spectra(coefficients: Floats) -> Floats:
        values = np.asarray(np.linalg.eigvalsh(matrices(coefficients)), float)
        # Pauli noise can flip a classical qubit, which moves eigenvalues between diagonal blocks.
        return np.sort(values.reshape(len(values), 1, -1)) if cone.noisy else values

    own = spectra(np.array([[cone.terms.get(string, 0.0) for string in columns]])) / matrices.size
    return PerDrawBound(
        "eigenvalues", work, lambda a: paired(own, spectra(a[:, indices])).sum(axis=-1)
    )


def range_method(low: float, high: float, columns: Columns, budget: Budget) -> PerDrawBound:
    """Bound ``Tr[X·A]`` over all ``X`` with eigenvalues from ``low`` to ``high``."""
    matrices, indices, work = _prepare(columns, budget)

    def batch(sums: Floats) -> Floats:
        values = np.linalg.eigvalsh(matrices(sums[:, indices])) / matrices.size
        above, below = values.clip(0).sum(axis=(1, 2)), values.clip(None, 0).sum(axis=(1, 2))
        return np.stack((high * above + low * below, -low * above - high * below))

    return PerDrawBound("trace norms", work, batch)


def _prepare(columns: Columns, budget: Budget) -> tuple[BlockMatrices, list[int], float]:
    """Give the map from coefficients to matrices, the columns it reads, and a draw's work."""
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
    ways = evolution_semantics(problem.model.form.encoding)
    try:
        spectra = [np.linalg.eigvalsh(_square_sum(problem, budget, way)) for way in ways]
    except OverBudgetError:
        return None
    # Each eigenvalue is first raised by more than its rounding.
    root = max(np.sqrt(values.clip(0) + 1e-13 * values.max()).sum() for values in spectra)
    return Quantity.upper((high - low) / 2 * root / count + abs(high + low) / 2 / math.sqrt(count))


def _square_sum(problem: Problem, budget: Budget, way: EvolutionSemantics) -> Complexes:
    """Give ``Σᵢ ρᵢ²`` for the reduced states, or else the overlaps of the full states."""
    data, span = problem.require_data(), problem.cone[1]
    pairs, classical = span.signature()
    if pairs + classical <= 20:
        size = 1 << pairs
        work = 2**classical * (2 * eigenvalue_work(size) + len(data) * size**2 * (1 + size / 16))
        if budget.affords(2 * work):
            budget.spend(work)
            require_memory(2**classical * size**2)
            return square_sum(problem.model, data, span.basis, budget, way)
    require_memory(4 * len(data) ** 2)
    budget.spend(2 * eigenvalue_work(len(data)))
    return gram(problem.model, data, budget, way)


def fermion_method(cone: Cone, columns: Columns, budget: Budget) -> PerDrawBound | None:
    """Pair the singular values of the matrices of ``O`` and of ``A`` in the Majorana modes."""
    components = fermion_components(cone.steps, cone.terms)
    if components is None or any(cone.noisy and part.copies > 1 for part in components):
        return None
    budget.spend(
        sum(part.copies * (20 * PYTHON_STEP + part.copies) * part.size**2 for part in components)
    )
    require_memory(sum(part.copies * max(part.copies, part.size**2) for part in components))
    position = {string: j for j, string in enumerate(columns)}
    tables = [_Modes(part, position) for part in components]
    coefficients = np.array([[cone.terms.get(string, 0.0) for string in columns]])
    own = [table.singular_values(coefficients) for table in tables]
    indices = list(columns.values())

    def batch(sums: Floats) -> Floats:
        pairs = zip(own, (table.singular_values(sums[:, indices]) for table in tables), strict=True)
        return np.sum([(o * a).sum(axis=2).mean(axis=1) / 2 for o, a in pairs], axis=0)

    work = sum(
        p.copies * (2 * eigenvalue_work(p.size + 1) + p.copies * p.size**2) for p in components
    )
    return PerDrawBound("fermion modes", work, batch)


class _Modes:
    """The string ``z·iγ_aγ_b`` for each central string ``z`` and each pair of modes."""

    def __init__(self, component: Component, position: Columns) -> None:
        strings = component.strings
        paths, cycles = [IDENTITY, strings[0]], []
        if len(strings) > 1:
            root = root_graph(strings, anticommutation(strings, strings), (1 << len(strings)) - 1)
            assert root is not None
            paths, cycles = root.paths, root.cycles
        centre = [(IDENTITY, 0)]
        for cycle in cycles:
            centre += [(s, power + k) for z, power in centre for s, k in [multiply(z, cycle)]]
        self._places = np.zeros((len(centre), len(paths), len(paths)), np.intp)
        self._signs = np.zeros(self._places.shape)
        # The path to mode b is iγ₀γ_b, and so i times the product of two paths is iγ_aγ_b.
        for a, b in combinations(range(len(paths)), 2):
            pair, phase = multiply(paths[a], paths[b])
            for copy, (z, power) in enumerate(centre):
                string, more = multiply(z, pair)
                if string in position:
                    self._places[copy, a, b] = position[string]
                    self._signs[copy, a, b] = 1 - ((a > 0) + phase + power + more & 2)
        self._walsh = walsh_hadamard(np.eye(len(centre)))

    def singular_values(self, coefficients: Floats) -> Floats:
        """Give an array with the axes sum, sector and mode."""
        upper = coefficients[:, self._places] * self._signs
        upper = (self._walsh @ upper.reshape(*upper.shape[:2], -1)).reshape(upper.shape)
        return np.linalg.svd(upper - upper.swapaxes(2, 3), compute_uv=False)
