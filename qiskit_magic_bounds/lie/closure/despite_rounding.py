"""Lower bounds on the dimension, in floating point, that hold even if rounding hides a relation.

The exact closure takes the float nearest to √3 as a number whose square is not 3, and two sets of
Euler angles of one rotation as unrelated. It is then too large, and only an upper bound. Here a
direction counts only if it is far larger than rounding could make it. ``docs/proofs/algebras.md``
has the proofs.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import (
    CALL_WORK,
    MAX_NUMBERS,
    PYTHON_STEP,
    STORED_ENTRY,
    STRING_COST,
)
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.closure.float_basis import OrthonormalCoordinates
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    GeneratorSequence,
    strings_of,
)
from qiskit_magic_bounds.pauli.arrays import (
    anticommutation,
    close_strings,
    pair_cost,
)
from qiskit_magic_bounds.pauli.components import DisjointSets, components
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices, rotation_product
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, bits, pack, support

#: The error allowed for in each coefficient, relative to the largest of its generator.
NOISE = 1e-11
#: The largest phase of one flow, and the length of the Chebyshev series that reaches it to 1e-16.
_PHASE, _SERIES = 30.0, 68
#: Frequencies closer than this, relative to the largest, share an eigenspace.
_APART = 1e-5
#: The most work for listing the frequencies of one sum.
_LONGEST_SPLIT = 1e8
#: The number of random elements, which is also the largest centre that can be found.
_ELEMENTS = 4
#: Smaller algebras are closed as quickly, and larger ones have matrices that are too large.
_LEAST, _MOST = 60, MAX_NUMBERS // (16 * _ELEMENTS)


def clear_terms(terms: PauliSum) -> PauliSum:
    """Divide a sum by its largest coefficient, and leave out the terms that may be rounding."""
    scale = max(map(abs, terms.values()), default=0.0)
    return {s: value / scale for s, value in terms.items() if abs(value) > NOISE * scale}


def split_by_frequency(sums: list[PauliSum], by: PauliSum, budget: Budget) -> list[PauliSum]:
    """Give shorter generators of the same algebra, if the terms of its element ``by`` commute.

    Under ``by``, a string rotates at the frequencies ``±c₁ ± ⋯ ± cₖ`` of the terms that anticommute
    with it. Terms of a sum that clearly share no frequency are in the algebra apart.
    """
    axes, speeds = list(by), list(by.values())
    split = []
    for terms in sums:
        work = 400 * PYTHON_STEP + (len(terms) + len(axes)) * (5 * len(axes) + 20 * PYTHON_STEP)
        if len(terms) == 1 or not budget.affords(work):
            split.append(terms)
            continue
        budget.spend(work)
        if any(anticommutation(axes, axes)):
            return sums
        patterns = anticommutation(list(terms), axes)
        work = 5 * PYTHON_STEP * sum(2 ** pattern.bit_count() for pattern in patterns)
        if not budget.affords(4 * work) or work > _LONGEST_SPLIT:
            split.append(terms)
            continue
        budget.spend(work)
        lines = []
        for number, pattern in enumerate(patterns):
            frequencies = {0.0}
            for j in bits(pattern):
                frequencies = {abs(f + sign * speeds[j]) for f in frequencies for sign in (1, -1)}
            lines += [(frequency, number) for frequency in frequencies]
        sets = DisjointSets()
        for (low, a), (high, b) in pairwise(sorted(lines)):
            if high - low < 100 * NOISE:
                sets.unite(a, b)
        split += map(dict, sets.groups(terms.items(), range(len(terms))))
    return split


def sure_dimension(sums: list[PauliSum], envelope: int, most: int, budget: Budget) -> int:
    """Give a dimension that the sums reach even if each coefficient is off by ``NOISE``.

    Random elements are drawn by unitary flows, which do not amplify errors as repeated commutators
    do. For an element ``H``, the algebra is the direct sum of its parts in the eigenspaces of
    ``ad H``, so the ranks of the draws in those small spaces add up to a dimension.

    Args:
        sums: The generators, with coefficients of at most 1.
        envelope: The dimension of the algebra of their strings.
        most: A dimension at which to stop.
        budget: The work allowed. Past it, the result is what has been found so far.
    """
    found, random = 1, np.random.default_rng(0)
    with suppress(OverBudgetError):
        strings = list(dict.fromkeys(string for terms in sums for string in terms))
        entries = len(sums) * len(strings)
        budget.spend(entries * (PYTHON_STEP + 5 * min(len(sums), len(strings))))
        table = np.array([[terms.get(string, 0.0) for string in strings] for terms in sums])
        found = max(1, int(np.linalg.matrix_rank(table, NOISE * entries**0.5)))
        if found >= most:
            return found

        def mixture() -> PauliSum:
            budget.spend(entries + PYTHON_STEP * (1000 + 5 * len(strings)))
            return dict(zip(strings, (random.normal(size=len(sums)) @ table).tolist(), strict=True))

        budget.spend(envelope**3 + STORED_ENTRY * envelope**2)
        width = support(strings).bit_length()
        frame = OrthonormalCoordinates(close_strings(strings, strings, envelope), width)
        frequencies, basis = np.linalg.eigh(1j * frame.action(mixture()).toarray())
        element = frame.vector(mixture())
        draws: list[Complexes] = []
        before = 0
        while found < most:
            for _ in range(max(8, len(draws) // 2)):
                budget.spend(envelope * (envelope + 3 * pair_cost(width) * len(strings)))
                terms = mixture()
                element = _flow(frame.action(terms), element, budget) + frame.vector(terms)
                draws.append(element @ basis)
            rank = _rank(frequencies, np.array(draws), NOISE / np.abs(table).max(), budget)
            if rank <= before:
                break
            found, before = max(found, rank), rank
    return found


def _flow(action: Any, element: Floats, budget: Budget) -> Floats:
    """Apply the exponential of a sparse antisymmetric matrix, scaled to a norm of ``_PHASE``."""
    from scipy.special import jv

    budget.spend(_SERIES * (30 * PYTHON_STEP + action.nnz))
    action = action / (abs(action).sum(axis=0).max() or 1.0)
    series = 2 * jv(np.arange(_SERIES), _PHASE)
    total, last, term = series[0] / 2 * element, element, action @ element
    for factor in series[1:]:
        total += factor * term
        last, term = term, 2 * (action @ term) + last
    return total


def _rank(frequencies: Floats, draws: Any, noise: float, budget: Budget) -> int:
    """Add up the clear ranks of the draws in the eigenspaces.

    An error grows a little along the flows, and leaks between eigenspaces in inverse proportion
    to the gap between them.
    """
    order = frequencies.argsort()
    gaps = np.diff(frequencies[order], prepend=-np.inf, append=np.inf)
    gaps /= np.abs(frequencies).max() or 1.0
    edges = np.flatnonzero(gaps > _APART)
    sizes = np.diff(edges)
    floors = noise * (100 + 1 / np.minimum(gaps[edges[:-1]], gaps[edges[1:]]))
    budget.spend(len(draws) * (30 * len(order) + int(sizes @ np.minimum(sizes, len(draws)))))
    draws = draws / (np.linalg.norm(draws, axis=1, keepdims=True) * len(draws) ** 0.5)
    rank = 0
    for size in np.unique(sizes):
        chosen = np.flatnonzero(sizes == size)
        parts = draws.T[order[edges[chosen, None] + np.arange(size)]]
        rank += int((np.linalg.svd(parts, compute_uv=False) > floors[chosen, None]).sum())
    return rank


class UnitaryBlocks:
    """The blocks ``su(N)`` in an algebra, which are looked for once, and only if that may pay.

    Take two random elements ``H`` and ``B``. If no other two eigenvalues of ``H`` are as far apart
    as the ``i``-th and the ``j``-th, and ``B`` couples those, then the algebra holds that
    transition alone. Transitions that connect ``N`` levels generate ``su(N)``.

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
            self.dimension = _count_blocks(*self._random_elements())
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


def _count_blocks(elements: Complexes, norm: float, error: float) -> int:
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
