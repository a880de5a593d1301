"""The matrix of a commutator with an element of an algebra, in an orthonormal basis."""

from __future__ import annotations

import numpy as np

from qiskit_magic_bounds.budget import Budget
from qiskit_magic_bounds.lie.keys import brackets, find, pair_cost, to_keys
from qiskit_magic_bounds.lie.modular import STORED_ENTRY, Matrix
from qiskit_magic_bounds.lie.subspace import Subspace
from qiskit_magic_bounds.pauli.strings import support


class Adjoint:
    """The adjoint representation of an algebra.

    An element is fixed by its coefficients on as many strings as the algebra has dimensions, so
    commutators are computed on those strings only.
    """

    def __init__(self, algebra: Subspace, budget: Budget) -> None:
        from scipy.linalg import qr

        width = support(algebra.strings).bit_length()
        size = algebra.dimension * len(algebra.strings)
        budget.spend(size * (STORED_ENTRY + 5 * pair_cost(width) + algebra.dimension / 2))
        self._budget, self._rows = budget, algebra.rows
        keys = to_keys(algebra.strings, width)
        chosen = np.arange(len(keys))
        if self._rows is not None:
            chosen = qr(self._rows, mode="r", pivoting=True)[1][: algebra.dimension]
            self._recover = np.linalg.inv(self._rows[:, chosen].T)
        order = np.argsort(keys)
        output, source, factors, sign = brackets(keys[chosen], keys, width)
        place, inside = find(keys[order], factors)
        self._where = output[inside], source[inside]
        self._factor, self._sign = order[place[inside]], sign[inside]
        self._shape = len(chosen), len(keys)

    def __call__(self, element: Matrix) -> Matrix:
        """Give ``M`` with ``[A, B_j] = i Σ_k M[k, j] B_k``, from the coordinates of ``A``."""
        rows = self._rows
        self._budget.spend(self._shape[0] * self._shape[1] * (10 + self._shape[0] / 10))
        terms = element if rows is None else element @ rows
        matrix = np.zeros(self._shape)
        matrix[self._where] = -2 * self._sign * terms[self._factor]
        return matrix if rows is None else self._recover @ (matrix @ rows.T)
