"""Subspaces of operators, with a basis that is orthonormal in Pauli coefficients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiskit_magic_bounds.lie.modular import Matrix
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
    rows: Matrix | None

    @property
    def dimension(self) -> int:
        """The number of basis elements."""
        return len(self.strings if self.rows is None else self.rows)

    @property
    def vectors(self) -> Matrix:
        """The basis as a matrix, even where that is the identity."""
        return np.eye(len(self.strings)) if self.rows is None else self.rows

    def sums(self) -> Iterator[PauliSum]:
        """Yield the basis elements."""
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
