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
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable, QubitSymmetry
from qiskit_magic_bounds.lie.closure.exact import ExactClosure
from qiskit_magic_bounds.lie.closure.float_basis import (
    OrthonormalCoordinates,
    Subspace,
    by_largest_residual,
    unit,
)
from qiskit_magic_bounds.lie.closure.prime_field import PRIME, ExactSum, Modular, Residues
from qiskit_magic_bounds.lie.conjugate_generators import dress
from qiskit_magic_bounds.model.representation.generators import GeneratorSequence
from qiskit_magic_bounds.pauli.arrays import from_keys, key_array
from qiskit_magic_bounds.pauli.strings import PauliSum

#: How far a seed, or a commutator, of norm 1 may lie from a basis that is accepted.
_TOLERANCE = 1e-10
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
    exact, rounded = dress(sequence, residues, budget)
    seeds = [seed for seed in seeds if any(seed.values())]
    return closed_span(exact, rounded, [residues.sum(seed) for seed in seeds], seeds, budget)


def closed_span(
    generators: Sequence[ExactSum],
    float_generators: Sequence[PauliSum],
    seeds: Sequence[ExactSum],
    float_seeds: Sequence[PauliSum],
    budget: Budget,
    symmetry: QubitSymmetry | None = None,
) -> Subspace:
    """Close the seeds modulo the prime, and then find the same subspace in floating point.

    Under a symmetry, each string of the result stands for the sum of its orbit, scaled to norm 1.
    """
    if not seeds:
        return Subspace([], None)
    budget.spend(STRING_COST * sum(map(len, (*generators, *seeds))))
    space = CommutatorTable(generators, seeds, symmetry, budget)
    components = classify(string for terms in (*generators, *seeds) for string in terms)
    envelope = sum(component.dimension for component in components)
    closure = ExactClosure(space, symmetry.orbits if symmetry else envelope)
    dimension = max(closure.run())
    if dimension == len(space.keys):
        return Subspace(from_keys(key_array(sorted(space.keys), space.width), space.width), None)
    budget.spend(STORED_ENTRY * dimension * len(space.keys))
    echelon = closure.echelon_form()
    used = sorted(np.flatnonzero(echelon.any(axis=0)).tolist(), key=space.keys.__getitem__)
    strings = from_keys(key_array((space.keys[place] for place in used), space.width), space.width)
    if dimension == len(used):
        return Subspace(strings, None)

    frame = OrthonormalCoordinates(strings, space.width, symmetry)
    actions = [frame.action(terms) for terms in float_generators]
    starts = np.array([frame.vector(seed) for seed in float_seeds])
    # Most residues pass for some fraction, and the test cannot see a wrong one behind a faint term.
    sums = (*float_generators, *float_seeds)
    faint = any(np.abs(unit(list(terms.values()))).min() < _FAINT for terms in sums)
    limit = _SURE_FRACTION if faint else math.isqrt(PRIME // 2)
    for method in (
        lambda: _from_fractions(echelon[:, used], frame.norms, limit, budget),
        lambda: by_largest_residual(starts, actions, dimension, _TOLERANCE, budget),
    ):
        rows = method()
        if (
            rows is not None
            and len(rows) == dimension
            and _is_closed(rows, starts, actions, budget)
        ):
            return Subspace(strings, rows)
    raise UnstableError


def _from_fractions(echelon: Modular, norms: Floats, limit: int, budget: Budget) -> Floats | None:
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


def _is_closed(rows: Floats, starts: Floats, actions: list[Any], budget: Budget) -> bool:
    def inside(vectors: Floats) -> bool:
        budget.spend(vectors.size * (10 + len(rows) / 8))
        return np.linalg.norm(vectors - vectors @ rows.T @ rows, axis=1).max() <= _TOLERANCE

    return inside(starts) and all(inside((action @ rows.T).T) for action in actions)
