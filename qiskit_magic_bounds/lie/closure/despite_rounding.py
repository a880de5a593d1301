"""A lower bound on the dimension that still holds if rounding has hidden a relation.

The exact closure takes the float nearest to √3 as a number whose square is not 3, and two sets of
Euler angles of one rotation as unrelated. It is then too large, and only an upper bound.

Here random elements of the algebra are drawn in floating point, by unitary flows, which do not
amplify errors as repeated commutators do. For an element ``H``, the algebra is the direct sum of
its parts in the eigenspaces of ``ad H``, so the ranks of the draws in those small spaces add up to
a dimension. A direction counts only if it is far larger than rounding could make it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP, STORED_ENTRY
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable, QubitSymmetry
from qiskit_magic_bounds.lie.closure.float_basis import OrthonormalCoordinates
from qiskit_magic_bounds.lie.closure.prime_field import PRIME, ExactSum, Residues
from qiskit_magic_bounds.pauli.arrays import anticommutation, from_keys, key_array, pair_cost
from qiskit_magic_bounds.pauli.components import DisjointSets
from qiskit_magic_bounds.pauli.rounding import DENOMINATOR
from qiskit_magic_bounds.pauli.strings import PauliSum, bits, to_sparse

#: The error allowed for in each coefficient, relative to the largest of its generator.
NOISE = 1e-11
#: The largest phase of one flow, and the length of the Chebyshev series that reaches it to 1e-16.
_PHASE, _SERIES = 30.0, 68
#: Frequencies closer than this, relative to the largest, share an eigenspace.
_APART = 1e-5
_FEW_STRINGS, _LONGEST_SPLIT = 128, 1e8

#: The eigenvalues of ``ad H``, and random elements in its eigenbasis.
Draws = tuple[Floats, Iterator[Any]]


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


def sure_dimension(
    sums: list[PauliSum],
    width: int,
    envelope: int,
    most: int,
    close: Callable[[list[ExactSum]], int],
    budget: Budget,
) -> int:
    """Give a dimension that the sums reach even if each coefficient is off by ``NOISE``.

    Args:
        sums: The generators, with coefficients of at most 1.
        width: The number of qubits.
        envelope: The dimension of the algebra of their strings.
        most: A dimension at which to stop.
        close: Gives a lower bound for exact sums, in case these span the same space.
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
        if (whole := _whole_basis(table, found)) is not None:
            rows = (zip(strings, row, strict=True) for row in whole.tolist())
            return max(found, close([{s: c % PRIME for s, c in row if c} for row in rows]))

        def mixture() -> PauliSum:
            budget.spend(entries + PYTHON_STEP * (1000 + 5 * len(strings)))
            return dict(zip(strings, (random.normal(size=len(sums)) @ table).tolist(), strict=True))

        symmetry, length = None, envelope
        if length > _FEW_STRINGS and width > 6:
            symmetry = QubitSymmetry([*map(Residues().sum, sums)], width, budget)
            length = min(length, symmetry.orbits) // symmetry.order
        if length > 6 * 2**width or width <= 3:
            frequencies, elements = _on_matrices(mixture, width, budget)
        else:
            frequencies, elements = _on_strings(mixture, _frame(sums, symmetry, budget), budget)
        draws: list[Any] = []
        before = 0
        while found < most:
            draws += islice(elements, max(8, len(draws) // 2))
            rank = _rank(frequencies, np.array(draws), NOISE / np.abs(table).max(), budget)
            if rank <= before:
                break
            found, before = max(found, rank), rank
    return found


def _whole_basis(table: Floats, rank: int) -> Any:
    """Give rows of integers with the same span, as for ``A + √2·B`` and ``A``, or ``None``."""
    rows = np.linalg.svd(table, full_matrices=False)[2][:rank]
    for j, row in enumerate(rows):
        pivot = np.abs(row).argmax()
        row /= row[pivot]
        rows -= np.outer(rows[:, pivot] * (np.arange(rank) != j), row)
    whole = np.round(rows * DENOMINATOR)
    return whole.astype(np.int64) if np.abs(whole / DENOMINATOR - rows).max() < 1e-13 else None


def _on_matrices(mixture: Callable[[], PauliSum], width: int, budget: Budget) -> Draws:
    """Draw elements as matrices on the qubits, where the frequencies are energy differences."""

    def matrix() -> Any:
        terms = mixture()
        budget.spend(3 * 8**width + 300 * 4**width + 10 * len(terms) * 2**width)
        return to_sparse(terms, width).to_matrix()

    energies, basis = np.linalg.eigh(matrix())

    def elements() -> Iterator[Any]:
        element = matrix()
        while True:
            values, vectors = np.linalg.eigh(generator := matrix())
            phases = np.exp(0.5j * _PHASE * values / np.abs(values).max())
            flow = vectors * phases @ vectors.conj().T
            element = flow @ element @ flow.conj().T + generator
            yield (basis.conj().T @ element @ basis).ravel()

    return np.subtract.outer(energies, energies).ravel(), elements()


def _on_strings(
    mixture: Callable[[], PauliSum], frame: OrthonormalCoordinates, budget: Budget
) -> Draws:
    """Draw elements as vectors of Pauli coefficients, where those are fewer than matrix entries."""
    from scipy.special import jv

    length = len(frame.norms)
    budget.spend(length**3 + STORED_ENTRY * length**2)
    frequencies, basis = np.linalg.eigh(1j * frame.action(mixture()).toarray())
    series = 2 * jv(np.arange(_SERIES), _PHASE)

    def elements() -> Iterator[Any]:
        element = frame.vector(mixture())
        while True:
            terms = mixture()
            budget.spend(length * (length + 3 * pair_cost(frame.width) * len(terms)))
            action = frame.action(terms)
            budget.spend(_SERIES * (30 * PYTHON_STEP + action.nnz))
            action = action / (abs(action).sum(axis=0).max() or 1.0)
            last, term = element, action @ element
            element = series[0] / 2 * element + frame.vector(terms)
            for factor in series[1:]:
                element += factor * term
                last, term = term, 2 * (action @ term) + last
            yield element @ basis

    return frequencies, elements()


def _frame(
    sums: list[PauliSum], symmetry: QubitSymmetry | None, budget: Budget
) -> OrthonormalCoordinates:
    """Give coordinates on all the strings that commutators of the sums reach."""
    random, union = np.random.default_rng(0), ExactSum()
    for terms in map(Residues().sum, sums):
        factor = int(random.integers(1, PRIME))
        union.update({s: (union.get(s, 0) + factor * value) % PRIME for s, value in terms.items()})
    space = CommutatorTable([union], [union], symmetry, budget)
    space.complete()
    return OrthonormalCoordinates(
        from_keys(key_array(sorted(space.keys), space.width), space.width), space.width, symmetry
    )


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
