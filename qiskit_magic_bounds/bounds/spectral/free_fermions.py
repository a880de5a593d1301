"""The bound for an observable that is quadratic in the fermions of a free-fermion ansatz."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from qiskit_magic_bounds.bounds.shared.reachable_paulis import fermion_components
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound, eigenvalue_work
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.lie.classify.components import Component
from qiskit_magic_bounds.lie.classify.free_fermions import root_graph
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.matrices import walsh_hadamard
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum, multiply


def fermion_method(
    steps: Sequence[Step], terms: PauliSum, columns: Mapping[PauliString, int], budget: Budget
) -> PerDrawBound | None:
    """Pair the singular values of the matrices of ``O`` and of ``A`` in the Majorana modes."""
    components = fermion_components(steps, terms)
    noisy = any(isinstance(step.part, Channel) for step in steps)
    if components is None or any(noisy and part.copies > 1 for part in components):
        return None
    budget.spend(
        sum(part.copies * (20 * PYTHON_STEP + part.copies) * part.size**2 for part in components)
    )
    require_memory(sum(part.copies * max(part.copies, part.size**2) for part in components))
    position = {string: j for j, string in enumerate(columns)}
    tables = [_Modes(part, position) for part in components]
    coefficients = np.array([[terms.get(string, 0.0) for string in columns]])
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

    def __init__(self, component: Component, position: Mapping[PauliString, int]) -> None:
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
