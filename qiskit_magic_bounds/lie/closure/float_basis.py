"""Subspaces of operators in floating point, with bases orthonormal in Pauli coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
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

        keys = self._keys
        term, source, images, sign = brackets(to_keys(terms, self.width), keys, self.width)
        places, inside = find(keys[self._order], images)
        target = self._order[places]
        values = sign * unit(list(terms.values()))[term]
        return csr_array((values[inside], (target[inside], source[inside])), (len(keys),) * 2)


def unit(values: Sequence[float]) -> Floats:
    """Scale some numbers to norm 1, however large or small they are."""
    scaled = np.array(values) / (max(map(abs, values)) or 1.0)
    return scaled / (np.linalg.norm(scaled) or 1.0)
