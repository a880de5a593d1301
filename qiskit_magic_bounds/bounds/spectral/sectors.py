"""A bound for one draw that uses the symmetry of an ansatz, such as shared weights.

The observable stays in a space of operators ``W`` that the ansatz maps to itself. A *sector* is
such a space of states, and the ansatz is block diagonal in the sectors. So ``A`` can be projected
on ``W``, and eigenvalues paired sector by sector, which is tighter than pairing them all at once.

Both are found in floating point, and come with their *leak*: a bound on how far the ansatz can move
anything out of them. A wrong space has a large leak, and is not used.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from qiskit_magic_bounds.bounds.shared.cones import Cone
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
from qiskit_magic_bounds.lie.closure.float_basis import OrthonormalCoordinates
from qiskit_magic_bounds.lie.structure.invariant_subspace import invariant_subspace
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    generator_sequence,
)
from qiskit_magic_bounds.pauli.arrays import close_strings
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, support

_MOST_LEAK = 1e-8
# The most by which recovering an operator from one of its corners may magnify an error.
_MOST_STRETCH = 100
# Eigenvalues that are relatively closer than this share an eigenspace.
_DISTINCT = 1e-5

#: How often each generator occurs. One is a sum of commuting strings with the coefficients ±1, so
#: that a rotation about it has the period 2π.
_Generators = Counter[tuple[tuple[PauliString, float], ...]]


class _Corner(NamedTuple):
    """The submatrix of the operators in ``W`` that lies between two sectors, or within one.

    Attributes:
        images: The part of each basis vector, scaled so that inner products carry over.
        diagonal: Whether the two sectors are the same.
        own: The observable's eigenvalues there, or off the diagonal its singular values.
    """

    images: Complexes
    diagonal: bool
    own: Floats

    def bound(self, coordinates: Floats) -> Floats:
        values = _spectra(coordinates, self.images, self.diagonal)
        return paired(self.own, values) if self.diagonal else np.stack([values @ self.own] * 2)


def sector_method(
    cone: Cone, columns: Columns, ansatz: Sequence[Step], budget: Budget
) -> PerDrawBound | None:
    """Give the bound, unless each generator is one string. Fixed rotations count as free ones.

    ``columns`` must hold every string that the terms can become, and ``A`` is projected on them.
    """
    rotations = all(isinstance(step.part, Rotation) for step in cone.steps)
    if not rotations or 40 * PYTHON_STEP * len(ansatz) > budget.left:
        return None
    generators = _live_generators(ansatz, cone.terms)
    if all(len(generator) == 1 for generator in generators):
        return None
    strings, brackets = _brackets(generators, cone.terms, budget)
    position = {string: j for j, string in enumerate(strings)}
    space = invariant_subspace([Generator(dict(g), ()) for g in generators], [cone.terms], budget)
    size = len(strings) * space.dimension
    budget.spend(size * (40 + len(generators) * (4 + space.dimension / 5)))
    require_memory(size)
    basis = np.zeros((len(strings), space.dimension))
    basis[[position[string] for string in space.strings]] = space.vectors.T
    radius = math.hypot(*cone.terms.values())
    observable = np.array([cone.terms.get(string, 0.0) for string in strings]) / radius
    own = observable @ basis
    outside = np.linalg.norm(observable - basis @ own)
    if not outside + _leak(generators, brackets, basis) < _MOST_LEAK:
        return None
    corners: list[_Corner] = []
    with suppress(OverBudgetError):
        corners = _corners(generators, strings, basis, own, budget)
    faithful = list(filter(None, map(_dual, corners)))
    held = [string for string in strings if string in columns]
    indices, rows = [columns[s] for s in held], basis[[position[s] for s in held]]

    def batch(sums: Floats) -> Floats:
        seen = sums[:, indices]
        coordinates = seen @ rows
        bounds = [np.stack([np.linalg.norm(coordinates, axis=1)] * 2)]
        if corners:
            bounds.append(np.sum([corner.bound(coordinates) for corner in corners], axis=0))
        bounds += [corner.bound(coordinates) for corner in faithful]
        # Each leak, and each corner left out, moves the bound by at most this much.
        slack = 4 * _MOST_STRETCH * _MOST_LEAK * np.linalg.norm(seen, axis=1)
        return radius * (np.min(bounds, axis=0) + slack)

    images = [corner.images for corner in (*corners, *faithful)]
    work = size / 10 + sum(i.size / 5 + 3 * eigenvalue_work(i.shape[1]) for i in images)
    return PerDrawBound("sectors", work, batch)


def _live_generators(ansatz: Sequence[Step], terms: PauliSum) -> _Generators:
    """Count the generators of the gates that can affect ``terms``, if only rotations can.

    This cone is taken over whole generators, and not over single steps as ``string_cone`` is. A
    rotation outside the steps' cone changes nothing, but is kept if it completes a symmetric sum.
    """
    span = Span(terms)
    live: _Generators = Counter()
    rotations = [step for step in ansatz if isinstance(step.part, Rotation)]
    for item in reversed(generator_sequence(rotations, {})):
        factors = {item.axis: 1.0} if isinstance(item, FixedRotation) else item.terms
        # Turning the strings of each size by an angle of their own only enlarges the class.
        groups: dict[float, PauliSum] = {}
        for axis, factor in factors.items():
            groups.setdefault(abs(factor), {})[axis] = math.copysign(1, factor)
        for group in groups.values():
            if not all(map(span.commutes, group)):
                live[tuple(sorted(group.items()))] += 1
                for axis in group:
                    span.add(axis)
    return live


def _brackets(
    generators: _Generators, first: Iterable[PauliString], budget: Budget
) -> tuple[list[PauliString], list[Any]]:
    """Close some strings under the generators; give all, and each matrix of ``X ↦ [G, X]/2i``."""
    axes = list({axis: None for generator in generators for axis, _ in generator})
    each = 5 * PYTHON_STEP * len(axes)
    strings = close_strings(first, axes, budget.left / each + 1)
    budget.spend(each * (len(strings) + 200))
    frame = OrthonormalCoordinates(strings, support([*strings, *axes]).bit_length())
    # ``action`` scales its generator to the norm 1.
    return strings, [frame.action(g) * math.hypot(*g.values()) for g in map(dict, generators)]


def _leak(generators: _Generators, matrices: Iterable[Any], basis: Any) -> float:
    """Bound the distance from a space to which the ansatz can move a unit vector of it."""
    images = (matrix @ basis for matrix in matrices)
    rates = [np.linalg.norm(image - basis @ (basis.conj().T @ image)) for image in images]
    return math.pi * float(np.dot(list(generators.values()), rates))


def _corners(
    generators: _Generators, strings: list[PauliString], basis: Floats, own: Floats, budget: Budget
) -> list[_Corner]:
    """Find the sectors, and the corners in which the observable ``basis @ own`` has a part."""
    from scipy.sparse.linalg import cg

    span = Span([*strings, *(axis for generator in generators for axis, _ in generator)])
    dimension = len(own)
    if sum(span.signature()) > 7 or dimension << len(span) > 2**23:
        return []
    everything, brackets = _brackets(generators, [*strings, *span.elements()], budget)
    matrices = BlockMatrices(EffectiveQubits(span.basis), everything)
    # The sectors are the eigenspaces of a random sum that commutes with every generator.
    laplacian = sum(bracket.T @ bracket for bracket in brackets)
    budget.spend(2000 * sum(bracket.nnz for bracket in brackets))
    symmetry = np.random.default_rng(0).normal(size=len(everything))
    for _ in range(2):
        symmetry -= cg(laplacian, laplacian @ symmetry, rtol=1e-10, atol=1e-14, maxiter=500)[0]
    sectors = [_eigenspaces(block) for block in matrices(symmetry[None])[0]]
    gates = matrices(np.array([[g.get(s, 0) for s in everything] for g in map(dict, generators)]))
    leaks = [_leak(generators, gates[:, j], s) for j, some in enumerate(sectors) for s in some]
    if not sum(leaks) < _MOST_LEAK:
        return []
    budget.spend(dimension * (matrices.work + len(leaks) * matrices.side**3 / 4) + dimension**3)
    padded = np.pad(basis.T, ((0, 0), (0, len(everything) - len(strings))))
    operators = matrices(padded) / math.sqrt(matrices.size)  # orthonormal under the trace
    corners = []
    for j, some in enumerate(sectors):
        for first, second in combinations_with_replacement(some, 2):
            diagonal = first is second
            images = first.conj().T @ operators[:, j] @ second * (1 if diagonal else math.sqrt(2))
            values = _spectra(own[None], images, diagonal)[0]
            if np.linalg.norm(values) > 1e-10:
                corners.append(_Corner(images, diagonal, values))
    return corners


def _dual(corner: _Corner) -> _Corner | None:
    """If the corner determines each operator in ``W``, give one that bounds all of ``g``."""
    flat = corner.images.reshape(len(corner.images), -1).view(float)
    if flat.shape[1] < len(flat) or np.linalg.eigvalsh(flat @ flat.T)[0] <= _MOST_STRETCH**-2:
        return None
    dual = np.linalg.solve(flat @ flat.T, flat)
    return corner._replace(images=dual.view(complex).reshape(corner.images.shape))


def _spectra(coordinates: Floats, images: Complexes, diagonal: bool) -> Floats:
    flat = coordinates @ images.reshape(len(images), -1).view(float)
    matrices = flat.view(complex).reshape(-1, *images.shape[1:])
    return np.linalg.eigvalsh(matrices) if diagonal else np.linalg.svd(matrices, compute_uv=False)


def _eigenspaces(matrix: Complexes) -> list[Any]:
    values, vectors = np.linalg.eigh(matrix)
    gaps = np.diff(values) > _DISTINCT * max(1.0, np.abs(values).max())
    return np.split(vectors, np.flatnonzero(gaps) + 1, axis=1)
