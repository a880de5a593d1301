"""Invariant subspaces and symmetry sectors of an ansatz whose generators are sums of strings.

An invariant subspace is a space of operators that the ansatz maps to itself, and a sector is such a
space of states. All are found in floating point, and come with their *leak*: a bound on how far the
ansatz can move anything out of them. A wrong split has a large leak, and is not used.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qiskit_magic_bounds.bounds.spectral.bilinear.free_angles import whole_multiples
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Complexes, Floats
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
from qiskit_magic_bounds.pauli.matrices import BlockMatrices
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, support

_DISTINCT = 1e-5
_STORED_ENTRY = 40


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


#: Commuting strings with integer coefficients, so that a rotation about their sum has period 2π.
IntegerGenerator = tuple[tuple[PauliString, int], ...]


class PeriodicGate(NamedTuple):
    """``exp(−i·angle·generator/2)``, where an angle of ``None`` is free."""

    generator: IntegerGenerator
    angle: float | None


def live_gates(ansatz: Sequence[Step], terms: PauliSum) -> list[PeriodicGate]:
    """List the gates that can affect ``terms``, last first, if only rotations can.

    Rotations outside the cone change nothing, but are kept where they complete a symmetric sum.
    """
    span = Span(terms)
    gates = []
    rotations = [step for step in ansatz if isinstance(step.part, Rotation)]
    for item in reversed(generator_sequence(rotations, {})):
        if isinstance(item, FixedRotation):
            listed = [PeriodicGate(((item.axis, 1),), item.angle)]
        else:
            listed = [
                PeriodicGate(tuple(sorted(g.items())), None) for g in whole_multiples(item.terms)
            ]
        for gate in listed:
            if not all(span.commutes(axis) for axis, _ in gate.generator):
                gates.append(gate)
                for axis, _ in gate.generator:
                    span.add(axis)
    return gates
