"""Find an orthonormal basis of the smallest invariant subspace that holds some operators.

The dimension and the strings are found exactly, modulo a prime. A floating-point basis is accepted
only if it has that dimension and is closed under the generators.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import STORED_ENTRY, STRING_COST
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.classify.components import classify
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable
from qiskit_magic_bounds.lie.closure.exact import ExactClosure
from qiskit_magic_bounds.lie.closure.float_basis import OrthonormalCoordinates, Subspace, unit
from qiskit_magic_bounds.lie.closure.prime_field import PRIME, Modular, Residues
from qiskit_magic_bounds.lie.conjugate_generators import Dressed, dress
from qiskit_magic_bounds.model.representation.generators import GeneratorSequence
from qiskit_magic_bounds.pauli.arrays import from_keys, key_array
from qiskit_magic_bounds.pauli.strings import PauliSum

#: How far a seed, or a commutator, of norm 1 may lie from a basis that is accepted.
_TOLERANCE = 1e-10
#: Beside a term this faint, only fractions with numbers up to the second are trusted.
_FAINT, _SURE_FRACTION = 1e-6, 64


class UnstableError(OverBudgetError):
    """Rounding errors prevent an accurate basis. Callers fall back as if they were over budget."""


def invariant_subspace(
    sequence: GeneratorSequence, seeds: Sequence[PauliSum], budget: Budget
) -> Subspace:
    """Give the smallest space that holds the seeds and their commutators with the generators.

    The seeds are taken to be at the front of the circuit already.

    Raises:
        OverBudgetError: If the work runs out, or if no accurate basis is found.

    >>> from qiskit_magic_bounds.model.representation.generators import Generator
    >>> all_x = Generator({(1, 0): 1.0, (2, 0): 1.0}, (0,))
    >>> invariant_subspace([all_x], [{(0, 3): 1.0}], Budget(1e9)).dimension
    3
    """
    residues = Residues()
    generators = list(dress(sequence, residues, budget))
    both = [Dressed(residues.sum(seed), seed) for seed in seeds if any(seed.values())]
    return closed_span(generators, both, budget) if both else Subspace([], None)


def closed_span(generators: list[Dressed], seeds: list[Dressed], budget: Budget) -> Subspace:
    """Close the seeds modulo the prime, and then find the same subspace in floating point."""
    sums = generators + seeds
    budget.spend(STRING_COST * sum(len(terms) for terms, _ in sums))
    exact = [terms for terms, _ in generators]
    exact_seeds = exact if seeds is generators else [terms for terms, _ in seeds]
    space = CommutatorTable(exact, exact_seeds, None, budget)
    components = classify(string for terms, _ in sums for string in terms)
    closure = ExactClosure(space, sum(component.dimension for component in components))
    dimension = max(closure.run())
    if dimension == len(space.keys):
        return Subspace(from_keys(key_array(sorted(space.keys), space.width), space.width), None)
    budget.spend(STORED_ENTRY * dimension * len(space.keys))
    echelon = closure.echelon_form()
    used = sorted(np.flatnonzero(echelon.any(axis=0)).tolist(), key=space.keys.__getitem__)
    strings = from_keys(key_array((space.keys[place] for place in used), space.width), space.width)
    if dimension == len(used):
        return Subspace(strings, None)

    frame = OrthonormalCoordinates(strings, space.width)
    actions = [frame.action(terms) for _, terms in generators]
    starts = np.array([frame.vector(terms) for _, terms in seeds])
    # Most residues pass for some fraction, and the test cannot see a wrong one behind a faint term.
    faint = any(np.abs(unit(list(terms.values()))).min() < _FAINT for _, terms in sums)
    limit = _SURE_FRACTION if faint else math.isqrt(PRIME // 2)
    rows = _from_fractions(echelon[:, used], limit, budget)
    if rows is None or not _is_closed(rows, starts, actions, budget):
        rows = _by_largest_residual(starts, actions, dimension, budget)
        if not _is_closed(rows, starts, actions, budget):
            raise UnstableError
    return Subspace(strings, rows)


def _from_fractions(echelon: Modular, limit: int, budget: Budget) -> Floats | None:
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
    rows = (top[1] / bottom[1])[where.reshape(echelon.shape)]
    basis, triangle = np.linalg.qr(rows.T)
    return (basis * np.sign(triangle.diagonal())).T


def _by_largest_residual(
    starts: Floats, actions: list[Any], dimension: int, budget: Budget
) -> Floats:
    """Build an orthonormal basis from the starts and their commutators, by Gram-Schmidt.

    The candidate with the largest residual is always taken next, which keeps rounding small.
    """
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
            raise UnstableError
        rows[rank] = vector / norm
        squares[:filled] -= np.square(pool[:filled] @ rows[rank])
        squares[best] = -np.inf
        new = np.array([action @ rows[rank] for action in actions]).reshape(-1, length)
    return rows


def _is_closed(rows: Floats, starts: Floats, actions: list[Any], budget: Budget) -> bool:
    def inside(vectors: Floats) -> bool:
        budget.spend(vectors.size * (10 + len(rows) / 8))
        return np.linalg.norm(vectors - vectors @ rows.T @ rows, axis=1).max() <= _TOLERANCE

    return inside(starts) and all(inside((action @ rows.T).T) for action in actions)
