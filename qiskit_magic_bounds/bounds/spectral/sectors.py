"""A bound for one draw that uses the symmetry of an ansatz, such as shared weights.

An invariant subspace is a space of operators that the ansatz maps to itself, and a sector is such a
space of states. The observable's part in each subspace stays there, and the ansatz is block
diagonal in the sectors. So eigenvalues can be paired subspace by subspace and sector by sector,
which is tighter than pairing them all at once.

Both are found in floating point, and come with their *leak*: a bound on how far the ansatz can move
anything out of them. A wrong split has a large leak, and is not used.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from qiskit_magic_bounds.bounds.spectral.cuts import whole_multiples
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound, eigenvalue_work, paired
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.closure.float_basis import OrthonormalCoordinates, Subspace
from qiskit_magic_bounds.lie.structure.invariant_subspace import invariant_subspace
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    GeneratorSequence,
    generator_sequence,
)
from qiskit_magic_bounds.pauli.arrays import close_strings
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, support

_MOST_LEAK = 1e-8
_MOST_STRETCH = 100
_NEGLIGIBLE = 1e-10
_LARGEST_SPAN = 2**14

# Eigenvalues that are relatively closer than this share an eigenspace.
_DISTINCT = 1e-5
_STORED_ENTRY = 40


#: Commuting strings with integer coefficients, so that a rotation about their sum has period 2π.
IntegerGenerator = tuple[tuple[PauliString, int], ...]


@dataclass(frozen=True, eq=False)
class _Corner:
    """The submatrix of a subspace's operators that lies between two sectors, or within one.

    Attributes:
        images: The part of each basis vector, scaled so that inner products carry over.
        diagonal: Whether the two sectors are the same.
        own: The observable's eigenvalues there, or off the diagonal its singular values.
    """

    images: Complexes
    diagonal: bool
    own: Floats

    def __call__(self, coordinates: Floats) -> Floats:
        values = _spectra(coordinates, self.images, self.diagonal)
        return paired(self.own, values) if self.diagonal else np.stack([values @ self.own] * 2)


class _InvariantSubspace:
    """One invariant subspace ``Wⱼ``, with the observable's part in it."""

    def __init__(self, basis: Floats, observable: Floats) -> None:
        self.basis = basis
        self.own = observable @ basis
        self.corners: list[_Corner] = []
        self.faithful: list[_Corner] = []

    def split(self, matrices: Complexes, spaces: list[tuple[int, Complexes]]) -> None:
        """Find the corners, from the basis as matrices that are orthonormal under the trace."""
        for (j, first), (k, second) in combinations_with_replacement(spaces, 2):
            if j != k:
                continue
            diagonal = first is second
            images = first.conj().T @ matrices[:, j] @ second * (1 if diagonal else math.sqrt(2))
            own = _spectra(self.own[None], images, diagonal)[0]
            if np.linalg.norm(own) <= _NEGLIGIBLE:
                continue
            self.corners.append(_Corner(images, diagonal, own))
            flat = images.reshape(len(images), -1).view(float)
            if flat.shape[1] >= len(flat):
                gram = flat @ flat.T
                if np.linalg.eigvalsh(gram)[0] > _MOST_STRETCH**-2:
                    dual = np.linalg.solve(gram, flat).view(complex).reshape(images.shape)
                    self.faithful.append(_Corner(dual, diagonal, own))

    def __call__(self, coordinates: Floats) -> Floats:
        bounds = [np.linalg.norm(self.own) * np.linalg.norm(coordinates, axis=1) * np.ones((2, 1))]
        if self.corners:
            bounds.append(np.sum([corner(coordinates) for corner in self.corners], axis=0))
        return np.min(bounds + [corner(coordinates) for corner in self.faithful], axis=0)

    @property
    def work(self) -> float:
        shapes = [corner.images.shape for corner in (*self.corners, *self.faithful)]
        return self.basis.size / 10 + sum(
            math.prod(s) / 5 + 3 * eigenvalue_work(s[1]) for s in shapes
        )


def sector_method(
    gates: Sequence[IntegerGenerator],
    terms: PauliSum,
    columns: Mapping[PauliString, int],
    budget: Budget,
) -> PerDrawBound | None:
    """Give the bound, unless each generator is one string. Fixed rotations count as free ones.

    ``columns`` must hold every string that the terms can become, and ``A`` is projected on them.
    """
    generators = Counter(gates)
    if all(len(generator) == 1 for generator in generators):
        return None
    adjoint = StringBrackets(generators, list(terms), budget)
    radius = math.hypot(*terms.values())
    observable = adjoint.vector(terms) / radius
    bases = [whole := adjoint.columns(adjoint.closure([terms], budget))]
    outside = np.linalg.norm(observable - whole @ (observable @ whole))
    if not outside + adjoint.leak(whole) < _MOST_LEAK:
        return None
    with suppress(OverBudgetError):
        with budget.share(budget.left / 4) as share:
            algebra = adjoint.closure([dict(generator) for generator in generators], share)
        finer = adjoint.casimir_blocks(whole, algebra)
        if all(adjoint.leak(basis) < _MOST_LEAK for basis in finer):
            bases = finer
    blocks = [_InvariantSubspace(basis, observable) for basis in bases]
    with suppress(OverBudgetError):
        _split(blocks, generators, adjoint.strings, budget)
    held = [j for j, string in enumerate(adjoint.strings) if string in columns]
    indices = [columns[adjoint.strings[j]] for j in held]
    # Each leak, and each corner left out, moves a block's term by at most this fraction.
    slack = len(blocks) * _MOST_STRETCH * 4 * _MOST_LEAK

    def batch(sums: Floats) -> Floats:
        seen = sums[:, indices]
        total = np.sum([block(seen @ block.basis[held]) for block in blocks], axis=0)
        return radius * (total + slack * np.linalg.norm(seen, axis=1))

    return PerDrawBound("blocks and sectors", sum(block.work for block in blocks), batch)


def _split(
    blocks: list[_InvariantSubspace],
    generators: Counter[IntegerGenerator],
    strings: list[PauliString],
    budget: Budget,
) -> None:
    span = Span([*strings, *(axis for whole in generators for axis, _ in whole)])
    dimension = sum(block.basis.shape[1] for block in blocks)
    if 1 << len(span) > _LARGEST_SPAN or dimension << len(span) > 2**23:
        raise OverBudgetError
    qubits = EffectiveQubits(span.basis)
    if qubits.num_qubits > 7:
        raise OverBudgetError
    everything = StringBrackets(generators, [*strings, *span.elements()], budget)
    matrices = BlockMatrices(qubits, everything.strings)
    spaces, leak = sectors(generators, everything, matrices)
    if not leak < _MOST_LEAK:
        return
    budget.spend(dimension * (matrices.work + len(spaces) * matrices.side**3 / 4) + dimension**3)
    for block in blocks:
        padded = np.pad(block.basis.T, ((0, 0), (0, len(everything.strings) - len(strings))))
        block.split(matrices(padded) / math.sqrt(matrices.size), spaces)


def _spectra(coordinates: Floats, images: Complexes, diagonal: bool) -> Floats:
    flat = coordinates @ images.reshape(len(images), -1).view(float)
    matrices = flat.view(complex).reshape(-1, *images.shape[1:])
    return np.linalg.eigvalsh(matrices) if diagonal else np.linalg.svd(matrices, compute_uv=False)


class StringBrackets:
    """The brackets with some generators, on the least set of strings that is closed under them.

    Attributes:
        strings: The set, starting with the given strings.
        brackets: For each generator ``G``, the sparse matrix of ``X ↦ [G, X]/2i``.
    """

    def __init__(
        self, generators: Counter[IntegerGenerator], strings: Sequence[PauliString], budget: Budget
    ) -> None:
        self._counts = list(generators.values())
        self._budget = budget
        self._sequence: GeneratorSequence = [Generator(dict(whole), ()) for whole in generators]
        axes = list(dict.fromkeys(axis for whole in generators for axis, _ in whole))
        each = PYTHON_STEP * len(axes)
        self.strings = close_strings(strings, axes, budget.left / each + 1)
        budget.spend(each * len(self.strings))
        self.position = {string: j for j, string in enumerate(self.strings)}
        self._coordinates = OrthonormalCoordinates(
            self.strings, support([*self.strings, *axes]).bit_length()
        )
        self._single: dict[PauliString, Any] = {}
        self.brackets: list[Any] = [
            sum(n * self.bracket(axis) for axis, n in whole) for whole in generators
        ]

    def bracket(self, axis: PauliString) -> Any:
        """Give the matrix of one string of the generators' algebra."""
        if axis not in self._single:
            self._budget.spend(4 * PYTHON_STEP * (len(self.strings) + 200))
            self._single[axis] = self._coordinates.action({axis: 1.0})
        return self._single[axis]

    def vector(self, terms: PauliSum) -> Floats:
        """Give a sum's coefficients."""
        return np.array([terms.get(string, 0.0) for string in self.strings])

    def closure(self, seeds: Sequence[PauliSum], budget: Budget) -> Subspace:
        """Give the least invariant subspace that holds some sums."""
        return invariant_subspace(self._sequence, seeds, budget)

    def columns(self, subspace: Subspace) -> Floats:
        """Give the basis of a subspace, with a row for each of ``strings``."""
        self._budget.spend(_STORED_ENTRY * len(self.strings) * subspace.dimension)
        require_memory(len(self.strings) * subspace.dimension)
        basis = np.zeros((len(self.strings), subspace.dimension))
        basis[[self.position[string] for string in subspace.strings]] = subspace.vectors.T
        return basis

    def casimir_blocks(self, basis: Floats, algebra: Subspace) -> list[Floats]:
        """Split a subspace into the eigenspaces of ``Σ ad(B)²`` over the basis of ``algebra``."""
        singles = [self.bracket(string) for string in algebra.strings]
        casimir = np.zeros((basis.shape[1],) * 2)
        each = basis.size * (len(singles) + basis.shape[1] / 10) + 200 * PYTHON_STEP * len(singles)
        self._budget.spend(algebra.dimension * each)
        for element in algebra.vectors:
            image = sum(c * single for c, single in zip(element, singles, strict=True)) @ basis
            casimir += image.T @ image
        return [basis @ vectors for vectors in _eigenspaces(casimir)]

    def leak(self, basis: Floats) -> float:
        """Bound the distance from a subspace to which the ansatz can move a unit vector of it."""
        self._budget.spend(
            basis.shape[1] * (self._bracket_work() + basis.size * len(self.brackets) / 5)
        )
        images = (bracket @ basis for bracket in self.brackets)
        rates = [np.linalg.norm(image - basis @ (basis.T @ image)) for image in images]
        return math.pi * float(np.dot(self._counts, rates))

    def invariant(self) -> Floats:
        """Give a random sum that commutes with every generator, or nearly so."""
        from scipy.sparse.linalg import cg

        laplacian = sum(bracket.T @ bracket for bracket in self.brackets)
        self._budget.spend(1000 * self._bracket_work())
        vector = np.random.default_rng(0).normal(size=len(self.strings))
        for _ in range(2):
            vector -= cg(laplacian, laplacian @ vector, rtol=1e-10, atol=1e-14, maxiter=500)[0]
        return vector

    def _bracket_work(self) -> float:
        return 2.0 * sum(bracket.nnz for bracket in self.brackets)


def sectors(
    generators: Counter[IntegerGenerator], whole_span: StringBrackets, matrices: BlockMatrices
) -> tuple[list[tuple[int, Complexes]], float]:
    """Give subspaces that each generator keeps, as a block's number and columns, and their leak."""
    symmetry = matrices(whole_span.invariant()[None])[0]
    spaces = [(j, space) for j, block in enumerate(symmetry) for space in _eigenspaces(block)]
    leak = 0.0
    for whole, count in generators.items():
        blocks = matrices(whole_span.vector(dict(whole))[None])[0]
        images = ((space, blocks[j] @ space) for j, space in spaces)
        rates = [np.linalg.norm(image - s @ (s.conj().T @ image)) for s, image in images]
        leak += math.pi * count * math.hypot(*rates)
    return spaces, leak


def _eigenspaces(matrix: Any) -> list[Any]:
    values, vectors = np.linalg.eigh(matrix)
    gaps = np.diff(values) > _DISTINCT * max(1.0, np.abs(values).max())
    return np.split(vectors, np.flatnonzero(gaps) + 1, axis=1)


def live_generators(ansatz: Sequence[Step], terms: PauliSum) -> list[IntegerGenerator]:
    """List the generator of each gate that can affect ``terms``, if only rotations can.

    This cone is taken over whole generators, and not over single steps as ``string_cone`` is. A
    rotation outside the steps' cone changes nothing, but is kept if it completes a symmetric sum.
    """
    span = Span(terms)
    live = []
    rotations = [step for step in ansatz if isinstance(step.part, Rotation)]
    for item in reversed(generator_sequence(rotations, {})):
        groups = (
            [{item.axis: 1}] if isinstance(item, FixedRotation) else whole_multiples(item.terms)
        )
        for group in groups:
            if not all(map(span.commutes, group)):
                live.append(tuple(sorted(group.items())))
                for axis in group:
                    span.add(axis)
    return live
