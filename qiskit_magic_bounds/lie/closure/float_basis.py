"""Subspaces of operators in floating point, with bases orthonormal in Pauli coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import STORED_ENTRY
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.lie.closure.commutator_table import QubitSymmetry
from qiskit_magic_bounds.pauli.arrays import brackets, find, to_keys
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum

_NOISE = 1e-13


@dataclass(frozen=True, eq=False)
class Subspace:
    """The span of some Pauli sums.

    Attributes:
        strings: The strings that occur.
        rows: The basis, one row for each element, or ``None`` if it is the strings themselves.
    """

    strings: list[PauliString]
    rows: Floats | None

    @property
    def dimension(self) -> int:
        """The number of basis elements."""
        return len(self.strings if self.rows is None else self.rows)

    @property
    def vectors(self) -> Floats:
        """The basis as a matrix, even where that is the identity."""
        return np.eye(len(self.strings)) if self.rows is None else self.rows

    def sums(self) -> Iterator[PauliSum]:
        """Yield each basis element, as a mapping from ``(x, z)`` bit masks to coefficients."""
        if self.rows is None:
            yield from ({string: 1.0} for string in self.strings)
            return
        for row in self.rows:
            yield {self.strings[j]: float(row[j]) for j in np.flatnonzero(np.abs(row) > _NOISE)}

    def weight(self, terms: PauliSum) -> float:
        """Give the squared 2-norm of the Pauli coefficients of a sum's projection."""
        return self._projected([terms.get(string, 0.0) for string in self.strings])

    def state_weight(self, expectations: Callable[[list[PauliString]], Any]) -> float:
        """Give ``Σ⟨B⟩²`` over the basis, from a function that gives ``⟨P⟩`` for strings."""
        return self._projected(expectations(self.strings))

    def _projected(self, values: Iterable[float]) -> float:
        column = np.asarray(values, float)
        return float(np.square(column if self.rows is None else self.rows @ column).sum())


class OrthonormalCoordinates:
    """Orthonormal coordinates on some strings, or on their orbits.

    Attributes:
        width: The number of qubits.
        norms: The norm of the sum of each orbit.
    """

    def __init__(
        self, strings: list[PauliString], width: int, symmetry: QubitSymmetry | None = None
    ) -> None:
        self._strings, self.width, self._symmetry = strings, width, symmetry
        self._keys = to_keys(strings, width)
        self._order = np.argsort(self._keys)
        self.norms = np.sqrt(symmetry.sizes(self._keys)) if symmetry else np.ones(len(strings))

    def vector(self, terms: PauliSum) -> Floats:
        """Give a sum, scaled to norm 1."""
        scaled = dict(zip(terms, unit(list(terms.values())), strict=True))
        return self.norms * [scaled.get(string, 0.0) for string in self._strings]

    def action(self, terms: PauliSum) -> Any:
        """Give the sparse matrix of commutators with a sum that is scaled to norm 1."""
        from scipy.sparse import csr_array

        keys = self._keys
        term, source, images, sign = brackets(to_keys(terms, self.width), keys, self.width)
        images = self._symmetry.canonical(images) if self._symmetry else images
        places, inside = find(keys[self._order], images)
        target = self._order[places]
        values = sign * unit(list(terms.values()))[term] * self.norms[source] / self.norms[target]
        return csr_array((values[inside], (target[inside], source[inside])), (len(keys),) * 2)


def unit(values: Sequence[float]) -> Floats:
    """Scale some numbers to norm 1, however large or small they are."""
    scaled = np.array(values) / (max(map(abs, values)) or 1.0)
    return scaled / (np.linalg.norm(scaled) or 1.0)


def by_largest_residual(
    starts: Floats, actions: list[Any], dimension: int, tolerance: float, budget: Budget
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
        if norm < tolerance:
            return basis
        rows[rank] = vector / norm
        squares[:filled] -= np.square(pool[:filled] @ rows[rank])
        squares[best] = -np.inf
        new = np.array([action @ rows[rank] for action in actions]).reshape(-1, length)
    return rows
