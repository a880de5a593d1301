"""Gaussian elimination over F₂, on vectors that are the bits of integers."""

from __future__ import annotations

from collections.abc import Iterable

_LONG_CHAIN = 32


class Echelon:
    """A basis in echelon form. Each row carries a tag, and tags add as the rows do.

    Attributes:
        rows: Each row and its tag, under the bit length of the row.

    >>> basis = Echelon()
    >>> basis.add(0b110, tag=1), basis.add(0b011, tag=2), basis.reduce(0b101)
    ((6, 1), (3, 2), (0, 3))
    """

    __slots__ = ("rows",)

    def __init__(self) -> None:
        self.rows: dict[int, tuple[int, int]] = {}

    def reduce(self, vector: int, tag: int = 0) -> tuple[int, int]:
        """Clear leading bits while rows allow it. What is left is 0 for a vector of the span."""
        find = self.rows.get
        while row := find(vector.bit_length()):
            vector ^= row[0]
            tag ^= row[1]
        return vector, tag

    def add(self, vector: int, tag: int = 0) -> tuple[int, int]:
        """Reduce a vector, keep what is left as a row unless it is 0, and give it with its tag."""
        row = self.reduce(vector, tag)
        if row[0]:
            self.rows[row[0].bit_length()] = row
        return row

    def add_to_many(self, vector: int, tag: int = 0) -> tuple[int, int]:
        """Do as ``add``, and let the rows of a long chain skip the rest of it from now on."""
        rows, chain = self.rows, []
        while row := rows.get(vector.bit_length()):
            chain.append(row)
            vector ^= row[0]
            tag ^= row[1]
        if len(chain) > _LONG_CHAIN:
            last = chain.pop()
            for row in reversed(chain):
                last = min(row, (row[0] ^ last[0], row[1] ^ last[1]))
                rows[row[0].bit_length()] = last
        if vector:
            rows[vector.bit_length()] = vector, tag
        return vector, tag

    def remainder(self, vector: int) -> int:
        """Give the canonical representative of a vector modulo the span."""
        kept = 0
        while vector := self.reduce(vector)[0]:
            lead = 1 << vector.bit_length() - 1
            kept, vector = kept | lead, vector ^ lead
        return kept


class Coordinates(Echelon):
    """A span in which ``reduce`` also gives a vector's coordinates, as a mask over ``basis``.

    Attributes:
        basis: The vectors that were independent of those before them.
    """

    __slots__ = ("basis",)

    def __init__(self, vectors: Iterable[int]) -> None:
        super().__init__()
        self.basis: list[int] = []
        for vector in vectors:
            if self.add(vector, 1 << len(self.basis))[0]:
                self.basis.append(vector)
