"""Subspaces of operators in floating point, with bases orthonormal in Pauli coefficients."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats, Indices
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
        return self.mean_weight(np.array([[terms.get(string, 0.0) for string in self.strings]]))

    def mean_weight(self, table: Floats) -> float:
        """Average that over the rows of a table of coefficients, or expectations, by string."""
        projected = table if self.rows is None else table @ self.rows.T
        return float(np.square(projected).sum(axis=1).mean())


def distance(terms: PauliSum, spaces: Iterable[Subspace]) -> float:
    """Give the 2-norm of what is left of a sum without its projections on orthogonal spaces."""
    # A difference of squared norms would hide a small term.
    rest = defaultdict(float, terms)
    for space in spaces:
        values = np.array([terms.get(string, 0.0) for string in space.strings])
        inside = values if space.rows is None else space.rows @ values @ space.rows
        for string, value in zip(space.strings, inside, strict=True):
            rest[string] -= value
    return math.hypot(*rest.values())


class OrthonormalCoordinates:
    """Vectors and matrices with a coordinate for each of some strings on ``width`` qubits."""

    def __init__(self, strings: list[PauliString], width: int) -> None:
        self.strings, self.width = strings, width
        self._keys = to_keys(strings, width)
        self._order = np.argsort(self._keys)

    def vector(self, terms: PauliSum) -> Floats:
        """Give a sum, scaled to norm 1."""
        scaled = dict(zip(terms, unit(list(terms.values())), strict=True))
        return np.array([scaled.get(string, 0.0) for string in self.strings])

    def action(self, terms: PauliSum) -> Any:
        """Give the sparse matrix of commutators with a sum that is scaled to norm 1."""
        from scipy.sparse import csr_array

        term, source, target, sign = self.brackets(terms)
        values = sign * unit(list(terms.values()))[term]
        return csr_array((values, (target, source)), (len(self.strings),) * 2)

    def brackets(self, left: Iterable[PauliString]) -> tuple[Indices, Indices, Indices, Indices]:
        """Give each ``(i, j, k, sign)`` with ``left[i]·strings[j] = sign·i·strings[k]``."""
        i, j, images, sign = brackets(to_keys(left, self.width), self._keys, self.width)
        places, inside = find(self._keys[self._order], images)
        return i[inside], j[inside], self._order[places[inside]], sign[inside]


def unit(values: Sequence[float]) -> Floats:
    """Scale some numbers to norm 1, however large or small they are."""
    scaled = np.array(values) / (max(map(abs, values)) or 1.0)
    return scaled / (np.linalg.norm(scaled) or 1.0)
