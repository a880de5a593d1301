"""Floating-point bases of subspaces whose dimension and support are known exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qiskit_magic_bounds.budget import Budget, OverBudgetError
from qiskit_magic_bounds.lie.dimension import STRING_COST
from qiskit_magic_bounds.lie.dressing import dress
from qiskit_magic_bounds.lie.elimination import Closure
from qiskit_magic_bounds.lie.field import PRIME, ExactSum, Residues
from qiskit_magic_bounds.lie.keys import brackets, find, from_keys, key_array, to_keys
from qiskit_magic_bounds.lie.modular import STORED_ENTRY, Matrix, Modular
from qiskit_magic_bounds.lie.space import Space
from qiskit_magic_bounds.lie.strings import classify
from qiskit_magic_bounds.lie.subspace import Subspace
from qiskit_magic_bounds.lie.symmetry import Symmetry
from qiskit_magic_bounds.pauli.generators import GeneratorSequence
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum

#: How far a seed, or a commutator, of norm 1 may lie from a basis that is accepted.
_TOLERANCE = 1e-10
_FAINT, _SURE_FRACTION = 1e-6, 64


class UnstableError(OverBudgetError):
    """Rounding hides a basis. As for want of work, the caller falls back to something looser."""


def invariant_subspace(
    sequence: GeneratorSequence, seeds: Sequence[PauliSum], budget: Budget
) -> Subspace:
    """Give the least subspace that holds the seeds and that the dressed generators keep.

    The seeds are taken to be at the front of the circuit already.

    Raises:
        OverBudgetError: If the work runs out, or if no accurate basis is found.

    >>> from qiskit_magic_bounds.pauli.generators import Generator
    >>> all_x = Generator({(1, 0): 1.0, (2, 0): 1.0}, (0,))
    >>> invariant_subspace([all_x], [{(0, 3): 1.0}], Budget(1e9)).dimension
    3
    """
    residues = Residues()
    exact, rounded = dress(sequence, residues, budget)
    seeds = [seed for seed in seeds if any(seed.values())]
    return closed_span(exact, rounded, [residues.sum(seed) for seed in seeds], seeds, budget)


def closed_span(
    generators: Sequence[ExactSum],
    float_generators: Sequence[PauliSum],
    seeds: Sequence[ExactSum],
    float_seeds: Sequence[PauliSum],
    budget: Budget,
    symmetry: Symmetry | None = None,
) -> Subspace:
    """Close the seeds modulo the prime, and then find the same subspace in floating point.

    Under a symmetry, each string of the result stands for the sum of its orbit, scaled to norm 1.
    """
    if not seeds:
        return Subspace([], None)
    budget.spend(STRING_COST * sum(map(len, (*generators, *seeds))))
    space = Space(generators, seeds, symmetry, budget)
    components = classify(string for terms in (*generators, *seeds) for string in terms)
    envelope = sum(component.dimension for component in components)
    closure = Closure(space, symmetry.orbits if symmetry else envelope)
    dimension = max(closure.run())
    if dimension == len(space.keys):
        return Subspace(from_keys(key_array(sorted(space.keys), space.width), space.width), None)
    budget.spend(STORED_ENTRY * dimension * len(space.keys))
    echelon = closure.echelon_form()
    used = sorted(np.flatnonzero(echelon.any(axis=0)).tolist(), key=space.keys.__getitem__)
    strings = from_keys(key_array((space.keys[place] for place in used), space.width), space.width)
    if dimension == len(used):
        return Subspace(strings, None)

    frame = Frame(strings, space.width, symmetry)
    actions = [frame.action(terms) for terms in float_generators]
    starts = np.array([frame.vector(seed) for seed in float_seeds])
    # Most residues pass for some fraction, and the test cannot see a wrong one behind a faint term.
    sums = (*float_generators, *float_seeds)
    faint = any(np.abs(_unit(list(terms.values()))).min() < _FAINT for terms in sums)
    limit = _SURE_FRACTION if faint else math.isqrt(PRIME // 2)
    for method in (
        lambda: _from_fractions(echelon[:, used], frame.norms, limit, budget),
        lambda: _by_largest_residual(starts, actions, dimension, budget),
    ):
        rows = method()
        if rows is not None and _is_closed(rows, starts, actions, budget):
            return Subspace(strings, rows)
    raise UnstableError


class Frame:
    """Orthonormal coordinates on some sorted strings, or on their orbits.

    Attributes:
        norms: The norm of the sum of each orbit.
    """

    def __init__(self, strings: list[PauliString], width: int, symmetry: Symmetry | None) -> None:
        self._strings, self._width, self._symmetry = strings, width, symmetry
        self._keys = to_keys(strings, width)
        self.norms = np.sqrt(symmetry.sizes(self._keys)) if symmetry else np.ones(len(strings))

    def vector(self, terms: PauliSum) -> Matrix:
        """Give a sum, scaled to norm 1."""
        unit = dict(zip(terms, _unit(list(terms.values())), strict=True))
        return self.norms * [unit.get(string, 0.0) for string in self._strings]

    def action(self, terms: PauliSum) -> Any:
        """Give the sparse matrix of commutators with a sum that is scaled to norm 1."""
        from scipy.sparse import csr_array

        keys = self._keys
        term, source, images, sign = brackets(to_keys(terms, self._width), keys, self._width)
        target, inside = find(keys, self._symmetry.canonical(images) if self._symmetry else images)
        values = sign * _unit(list(terms.values()))[term] * self.norms[source] / self.norms[target]
        return csr_array((values[inside], (target[inside], source[inside])), (len(keys),) * 2)


def _unit(values: Sequence[float]) -> Matrix:
    scaled = np.array(values) / (max(map(abs, values)) or 1.0)
    return scaled / (np.linalg.norm(scaled) or 1.0)


def _from_fractions(echelon: Modular, norms: Matrix, limit: int, budget: Budget) -> Matrix | None:
    """Read the residues as small fractions, which they are if the coefficients were."""
    values, where = np.unique(echelon, return_inverse=True)
    # Euclid's algorithm keeps numerator ≡ denominator · value, and stops when both are small.
    top = np.array([np.full(len(values), PRIME), values], np.int64)
    bottom = np.array([[0], [1]]).repeat(len(values), axis=1)
    while (large := top[1] > limit).any():
        quotient = top[0, large] // top[1, large]
        for pair in (top, bottom):
            pair[:, large] = pair[1, large], pair[0, large] - quotient * pair[1, large]
    if np.abs(bottom[1]).max() > limit:
        return None
    budget.spend(echelon.size * len(echelon) / 4)
    rows = (top[1] / bottom[1])[where.reshape(echelon.shape)] / norms
    basis, triangle = np.linalg.qr(rows.T)
    return (basis * np.sign(triangle.diagonal())).T


def _by_largest_residual(
    starts: Matrix, actions: list[Any], dimension: int, budget: Budget
) -> Matrix | None:
    """Orthogonalise commutators, always the one that sticks out most, to keep rounding small."""
    length = starts.shape[1]
    size = len(starts) + dimension * len(actions)
    budget.spend(size * length * (STORED_ENTRY + dimension / 3))
    rows, pool, squares = np.zeros((dimension, length)), np.zeros((size, length)), np.zeros(size)
    filled, new = 0, starts
    for rank in range(dimension):
        basis = rows[:rank]
        pool[filled : filled + len(new)] = new = new - new @ basis.T @ basis
        squares[filled : filled + len(new)] = np.square(new).sum(axis=1)
        filled += len(new)
        best = int(squares.argmax())
        vector = pool[best]
        for _ in range(2):
            vector = vector - basis @ vector @ basis
        norm = np.linalg.norm(vector)
        if norm < _TOLERANCE:
            return None
        rows[rank] = vector / norm
        squares[:filled] -= np.square(pool[:filled] @ rows[rank])
        squares[best] = -np.inf
        new = np.array([action @ rows[rank] for action in actions]).reshape(-1, length)
    return rows


def _is_closed(rows: Matrix, starts: Matrix, actions: list[Any], budget: Budget) -> bool:
    def inside(vectors: Matrix) -> bool:
        budget.spend(vectors.size * (10 + len(rows) / 8))
        return np.linalg.norm(vectors - vectors @ rows.T @ rows, axis=1).max() <= _TOLERANCE

    return inside(starts) and all(inside((action @ rows.T).T) for action in actions)
