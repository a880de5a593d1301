"""The algebra of connected strings that are not free fermions.

It holds each string of their span that is outside the radical and has ``Q = 1``, where ``Q`` is
the quadratic form that is 1 on the generators; if there is no such form, it holds them all
(Aguilar, Cichy, Eisert and Bittel, arXiv:2408.00081).

The number of ``Y`` letters, modulo 2, is a quadratic form with the same polarisation, so it differs
from ``Q`` by a linear function. A vector here is the integer ``x, z, t``, where the lowest bit
``t`` is that function. No ``Q`` exists exactly when the span holds the vector 1. A vector's
*mirror image* has ``x`` and ``z`` swapped, so that the parity of an overlap with it tells
anticommutation.
"""

from __future__ import annotations

from collections import deque

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.lie.simple_algebras import SimpleAlgebra
from qiskit_magic_bounds.pauli.gf2 import Echelon
from qiskit_magic_bounds.pauli.strings import LOOK_BACK, PauliString, shortened

#: Past this width, a loop over the basis in Python costs more than the calls into NumPy.
WIDEST_IN_LISTS = 200


def signed_vector(string: PauliString, width: int) -> int:
    """Give a generator's vector. That of a commutator is the sum of those of its two strings."""
    x, z = string
    return (x << width | z) << 1 | ~(x & z).bit_count() & 1


class QuadraticSpace:
    """The span of some strings, with a symplectic basis that is kept as it grows."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._echelon = Echelon()
        self._basis = ListBasis(width) if width <= WIDEST_IN_LISTS else ArrayBasis(width)
        self._recent: deque[PauliString] = deque(maxlen=LOOK_BACK)
        self._pairs = self._arf = 0

    def add(self, string: PauliString) -> bool:
        """Add a generator, and tell whether the span grew."""
        vector = signed_vector(string, self._width)
        if self._width > WIDEST_IN_LISTS:  # adding a vector of the span changes only the cost
            if back := shortened(string, self._recent)[1]:
                vector ^= signed_vector(self._recent[-back], self._width)
            self._recent.append(string)
            rest = self._echelon.add_to_many(vector)[0]
        else:
            rest = self._echelon.add(vector)[0]
        # A rest of 1 only rules out the form: the string is a product of the earlier ones.
        if rest > 1 and (pair := self._basis.extend(vector)):
            self._pairs += 1
            self._arf ^= self._form(pair[0]) & self._form(pair[1])
        return bool(rest)

    def shape(self) -> tuple[SimpleAlgebra, int]:
        """Give the simple algebra, and the number of its copies."""
        radical = self._basis.radical()
        size, copies = 2**self._pairs, 2 ** len(radical)
        if 1 in self._echelon.rows:
            return SimpleAlgebra("su", size), copies
        if any(map(self._form, radical)):
            return SimpleAlgebra("su", size), copies // 2
        return SimpleAlgebra("sp", size // 2) if self._arf else SimpleAlgebra("so", size), copies

    def _form(self, vector: int) -> int:
        return (vector ^ (vector >> 1 & vector >> self._width + 1).bit_count()) & 1


def _mirror(vector: int, width: int) -> int:
    return ((vector >> 1 & (1 << width) - 1) << width | vector >> width + 1) << 1


class ListBasis:
    """A basis of anticommuting pairs and a radical, as integers, kept as its span grows."""

    def __init__(self, width: int) -> None:
        self._width = width
        #: Anticommuting vectors, each followed by its mirror image.
        self._pairs: list[tuple[int, int, int, int]] = []
        self._radical: list[int] = []

    def radical(self) -> list[int]:
        """Give the vectors that commute with all."""
        return self._radical

    def extend(self, vector: int) -> tuple[int, int] | None:
        """Add a vector from outside the span, and give the pair that this makes, if any."""
        new = vector
        for a, mirror_a, b, mirror_b in self._pairs:
            if (vector & mirror_a).bit_count() & 1:
                new ^= b
            if (vector & mirror_b).bit_count() & 1:
                new ^= a
        mirror = _mirror(new, self._width)
        radical = self._radical
        turning = [i for i, other in enumerate(radical) if (other & mirror).bit_count() & 1]
        if not turning:
            radical.append(new)
            return None
        partner = radical.pop(turning.pop())
        for index in turning:
            radical[index] ^= partner
        self._pairs.append((new, mirror, partner, _mirror(partner, self._width)))
        return new, partner


class ArrayBasis:
    """The same basis as rows of 64-bit words: the pairs, side by side, and then the radical.

    A product with the basis reads only the words in which a vector is not 0.
    """

    def __init__(self, width: int) -> None:
        self._width, self._words = width, (2 * width + 64) // 64
        self._rows = np.zeros((16, self._words), "<u8")
        self._paired = self._size = 0

    def radical(self) -> list[int]:
        """Give the vectors that commute with all."""
        return list(map(_integer, self._rows[self._paired : self._size]))

    def extend(self, vector: int) -> tuple[int, int] | None:
        """Add a vector from outside the span, and give the pair that this makes, if any."""
        if self._size == len(self._rows):
            self._rows = np.concatenate((self._rows, np.zeros_like(self._rows)))
        rows, paired, end = self._rows, self._paired, self._size
        turning = self._turning(vector)
        in_pairs, in_radical = turning[turning < paired], turning[turning >= paired]
        new = self._row(vector) ^ np.bitwise_xor.reduce(rows[in_pairs ^ 1], axis=0)
        rows[end] = new
        self._size += 1
        if not len(in_radical):
            return None
        first = in_radical[0]
        partner = rows[first].copy()
        rows[in_radical[1:]] ^= partner
        rows[first] = rows[paired]
        rows[end] = rows[paired + 1]
        rows[paired], rows[paired + 1] = new, partner
        self._paired += 2
        return _integer(new), _integer(partner)

    def _row(self, vector: int) -> NDArray[np.uint64]:
        return np.frombuffer(vector.to_bytes(8 * self._words, "little"), "<u8")

    def _turning(self, vector: int) -> NDArray[np.intp]:
        """List the rows that anticommute with ``vector``."""
        mirror, rows = self._row(_mirror(vector, self._width)), self._rows[: self._size]
        used = mirror.nonzero()[0]
        overlaps = rows[:, used] & mirror[used] if 4 * len(used) < len(mirror) else rows & mirror
        return np.flatnonzero(np.bitwise_count(np.bitwise_xor.reduce(overlaps, axis=1)) & 1)


def _integer(row: NDArray[np.uint64]) -> int:
    return int.from_bytes(row.tobytes(), "little")
