"""A lower bound on the dimension from one diagonalisation, which needs no commutators.

Take two random elements ``H`` and ``B``. If no other two eigenvalues of ``H`` are as far apart as
the ``i``-th and the ``j``-th, and ``B`` couples those, then the algebra holds that transition
alone. Transitions that connect ``N`` levels generate ``su(N)``. The proof, with the allowance for
rounding, is in ``docs/proofs/algebras.md``.
"""

from __future__ import annotations

import math
from functools import cached_property
from itertools import groupby

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import CALL_WORK, MAX_NUMBERS, STRING_COST
from qiskit_magic_bounds.common.types import Complexes
from qiskit_magic_bounds.lie.closure.despite_rounding import NOISE, clear_terms
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    GeneratorSequence,
    strings_of,
)
from qiskit_magic_bounds.pauli.components import components
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices, rotation_product
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, pack

#: The number of random elements, which is also the largest centre that can be found.
_ELEMENTS = 4
#: Smaller algebras are closed as quickly, and larger ones have matrices that are too large.
_LEAST, _MOST = 60, MAX_NUMBERS // (16 * _ELEMENTS)


class UnitaryBlocks:
    """The blocks ``su(N)`` in an algebra, which are looked for once, and only if that may pay.

    Args:
        sequence: The generators and fixed rotations.
        envelope: The dimension of the algebra of their strings.
        budget: The work allowed, of which this takes at most a third.

    Attributes:
        dimension: A dimension that is reached even if each number is off by ``NOISE``.
    """

    def __init__(self, sequence: GeneratorSequence, envelope: int, budget: Budget) -> None:
        self._sequence, self._envelope, self._budget = sequence, envelope, budget
        self._allowed = budget.left / 3 if _LEAST <= envelope < _MOST else 0.0
        self.dimension = 0

    def find(self, worth: float) -> int:
        """Give ``dimension``, after looking for the blocks if that takes less than ``worth``."""
        allowed = min(worth, self._allowed)
        if allowed > 50 * CALL_WORK and self._work <= allowed:
            self._allowed = 0.0
            self._budget.spend(min(self._work, self._budget.left))
            self.dimension = _dimension(*self._random_elements())
        return self.dimension

    @cached_property
    def _strings(self) -> list[PauliString]:
        return list(dict.fromkeys(s for item in self._sequence for s in strings_of(item)))

    @cached_property
    def _qubits(self) -> EffectiveQubits:
        return EffectiveQubits(self._strings)

    @cached_property
    def _work(self) -> float:
        # Only unitary envelopes hold this many of the strings. In the others, gaps come in pairs.
        if 4 * self._envelope < 3 * 2 ** len(Span(self._strings)):
            return math.inf
        side, size = 2**self._qubits.pairs, 2**self._qubits.num_qubits
        rotations = sum(isinstance(item, FixedRotation) for item in self._sequence)
        runs = sum(kind is Generator for kind, _ in groupby(self._sequence, type))
        entry = 200 + 2 * side + 4 * rotations + runs * (40 + side + size / 2)
        calls = 50 + rotations + 5 * runs
        return calls * CALL_WORK + len(self._strings) * STRING_COST + size * side * entry

    def _random_elements(self) -> tuple[Complexes, float, float]:
        """Give elements as matrices, a bound on their norms, and one on their errors."""
        qubits, random = self._qubits, np.random.default_rng(0)
        place = {string: j for j, string in enumerate(self._strings)}
        local = [qubits.map(string) for string in self._strings]
        matrices = BlockMatrices(qubits, self._strings)
        side = matrices.side
        unitary = np.tile(np.eye(side, dtype=complex), (matrices.size // side, 1))
        elements = np.zeros((_ELEMENTS, matrices.size // side, side, side), complex)
        norm = rotations = 0
        for _, group in groupby(self._sequence, type):
            coefficients, turns = np.zeros((_ELEMENTS, len(place))), []
            for item in group:
                if isinstance(item, FixedRotation):
                    axis, sign = local[place[item.axis]]
                    turns.append((axis, sign * item.angle))
                    continue
                terms = clear_terms(item.terms)
                weights = random.uniform(-1, 1, _ELEMENTS)
                coefficients[:, [place[s] for s in terms]] += np.outer(weights, [*terms.values()])
                norm += len(item.terms)
            if turns:
                unitary, rotations = rotation_product(turns, unitary), rotations + len(turns)
            elif rotations:
                blocks = unitary.reshape(-1, side, side)
                elements += blocks.conj().swapaxes(1, 2) @ matrices(coefficients) @ blocks
            else:
                elements += matrices(coefficients)
        # A symmetry that negates all generators pairs their gaps, but not those of a commutator.
        product = 0.5j / (norm or 1) * elements[-1] @ elements[-2]
        elements[0] += product + product.conj().swapaxes(1, 2)
        return elements, 2 * norm, 8 * NOISE * (1 + rotations) * norm


def _dimension(elements: Complexes, norm: float, error: float) -> int:
    """Count what the algebra surely holds. The axes are element, block, row and column."""
    levels, vectors = np.linalg.eigh(elements[0])
    images = elements @ vectors
    spacings = np.diff(levels, prepend=-np.inf, append=np.inf).clip(error)
    # How far an entry in the eigenbasis can move on account of one of its two eigenvectors.
    slack = error / 2 + 2 * norm * error / np.minimum(spacings[:, :-1], spacings[:, 1:])
    low, high = np.triu_indices(levels.shape[1], 1)
    gaps = (levels[:, high] - levels[:, low]).ravel()
    order = gaps.argsort()
    apart = np.diff(gaps[order], prepend=0.0, append=np.inf) > 4 * error
    alone = np.empty(len(gaps), bool)
    alone[order] = apart[:-1] & apart[1:]
    links = np.abs(vectors.conj().swapaxes(1, 2) @ images[1]) > slack[..., None] + slack[:, None]
    links[:, high, low] = links[:, low, high] = links[:, low, high] & alone.reshape(len(links), -1)
    links |= np.eye(levels.shape[1], dtype=bool)
    diagonals = np.einsum("bij,ebij->ebj", vectors.conj(), images).real
    dimension, traces, floor = 0, [], 0.0
    for block, table in enumerate(links):
        for group in components(range(len(table)), pack(table)):
            if len(group) > 1:
                dimension += len(group) ** 2 - 1
                traces.append(diagonals[:, block, group].sum(axis=1))
                floor += 2 * slack[block, group].sum() * len(elements) ** 0.5
    return dimension + int(np.linalg.matrix_rank(traces, floor)) if traces else 0
