"""Bound a signed sum of model values by an l1 norm.

Let ``a = Σ ε_i φ(x_i)`` be the moments of the signed samples in some features ``φ``. If masses
``y`` on some points ``t`` have the same moments, then ``Σ ε_i F(x_i) = Σ_t y_t·F(t) ≤ ‖y‖₁`` for
every function ``F = ⟨b, φ⟩`` with ``|F| ≤ 1``. This module looks for a ``y`` with a small norm.
The search need not be exact: since ``‖b‖₂ ≤ 1``, the norm of its residual pays for what it misses.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats, Indices

#: The steps of the search after which its masses are checked.
ROUND = 8
_CACHE_NUMBERS = 2**16

Array = NDArray[Any]


def expand(tables: Sequence[Array], coefficients: Array) -> Array:
    """Apply one table to each axis of some tensors, which come as columns and leave as rows."""
    count = coefficients.shape[-1]
    for table in tables:
        coefficients = coefficients.reshape(table.shape[1], -1).T @ table.T
    return coefficients.reshape(count, -1)


class Points:
    """A grid that carries the masses. Each feature is a product of a factor for each coordinate.

    Args:
        tables: For each coordinate, its factors at its points, as orthogonal columns.
        members: The products that are features, by their flat indices.
        height: A bound on ``|⟨b, φ⟩|`` on the grid.
        ridge: Features with less than this share of the largest squared norm are barely fitted.
    """

    def __init__(
        self, tables: list[Floats], members: Indices | slice, height: float = 1, ridge: float = 0
    ) -> None:
        self._exact, self._members, self._height = tables, members, height
        self._fast = [table.astype(np.float32) for table in tables]
        # The Gram matrix of the features on the grid is diagonal.
        gram = reduce(np.kron, [np.square(table).sum(axis=0) for table in tables])
        self._products = len(gram)
        self._inverse = (1 / (gram[members] + ridge * gram.max())).astype(np.float32)

    def suprema(self, sums: Floats, rounds: int) -> Floats:
        """Bound ``⟨b, a⟩`` over all such functions, for each row ``a`` of ``sums``."""
        pieces = chunks(len(sums), _CACHE_NUMBERS // math.prod(map(len, self._exact)))
        return np.concatenate([self._search(sums[some], rounds) for some in pieces])

    def _search(self, sums: Floats, rounds: int) -> Floats:
        """Minimise ``‖y‖₁`` subject to the moment equations, by Douglas-Rachford splitting."""
        targets = sums.astype(np.float32)
        state = self._least_squares(targets)
        # Each step shrinks the masses by about the size of a typical one.
        total = np.abs(state).sum(axis=1, keepdims=True).clip(1e-30)
        threshold = 1.2 * np.square(state).sum(axis=1, keepdims=True) / total
        move = np.zeros_like(state)  # from the state to masses that have the moments
        best = self._verified(sums, state)
        for step in range(1, ROUND * rounds + 1):
            reflected = np.minimum(state + 2 * move, threshold)
            move -= np.maximum(reflected, -threshold, out=reflected)
            state += 1.7 * move  # overshooting speeds up the convergence
            move = self._least_squares(targets - self._moments(state, self._fast))
            if step % ROUND == 0:
                best = np.fmin(best, self._verified(sums, state + move))
        return best

    def _verified(self, sums: Floats, masses: Array) -> Floats:
        """Give the bound that any masses prove, in double precision."""
        masses = masses.astype(float)
        residuals = np.linalg.norm(sums - self._moments(masses, self._exact), axis=1)
        return np.asarray(residuals + self._height * np.abs(masses).sum(axis=1))

    def _moments(self, masses: Array, tables: Sequence[Array]) -> Array:
        """Give ``Σ_t y_t·φ(t)`` for each row of masses."""
        for table in reversed(tables):
            masses = table.T @ masses.reshape(-1, len(table)).T
        return masses.reshape(self._products, -1)[self._members].T

    def _least_squares(self, moments: Array) -> Array:
        """Give masses of small 2-norm that nearly have these moments."""
        coefficients = np.zeros((self._products, len(moments)), np.float32)
        coefficients[self._members] = (moments * self._inverse).T
        return expand(self._fast, coefficients)
