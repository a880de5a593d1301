"""Linear algebra of Pauli strings over F₂, where the product of two strings is their sum."""

from __future__ import annotations

from collections.abc import Iterable

from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, anticommute, bits


class Span:
    """All products of some Pauli strings, up to phases.

    >>> span = Span([(1, 0), (0, 1), (0, 2)])  # X₀, Z₀, Z₁
    >>> (1, 1) in span, span.commutes((0, 2)), span.signature()
    (True, True, (1, 1))
    """

    def __init__(self, strings: Iterable[PauliString] = ()) -> None:
        #: The strings that enlarged the span when they were added.
        self.basis: list[PauliString] = []
        self._echelon: dict[int, PauliString] = {}
        self._x = self._z = 0
        for string in strings:
            self.add(string)

    def add(self, string: PauliString) -> bool:
        """Add ``string``, and tell whether the span grew."""
        pivot, rest = self._reduce(string)
        if not pivot:
            return False
        self._echelon[pivot] = rest
        self.basis.append(string)
        self._x |= string[0]
        self._z |= string[1]
        return True

    def __contains__(self, string: PauliString) -> bool:
        return not self._reduce(string)[0]

    def __len__(self) -> int:
        return len(self.basis)

    def commutes(self, string: PauliString) -> bool:
        """Tell whether ``string`` commutes with everything in the span."""
        x, z = string
        if not (x & self._z or z & self._x):
            return True
        if self._is_full():
            return False
        return not any(((x & bz) ^ (z & bx)).bit_count() & 1 for bx, bz in reversed(self.basis))

    def symplectic_basis(self) -> tuple[list[tuple[PauliString, PauliString]], list[PauliString]]:
        """Give anticommuting pairs that commute with each other, and a basis of the radical."""
        pairs: list[tuple[PauliString, PauliString]] = []
        radical: list[PauliString] = []
        rest = list(self.basis)
        if self._is_full():
            radical += [(1 << j, 0) for j in bits(self._x & ~self._z)]
            radical += [(0, 1 << j) for j in bits(self._z & ~self._x)]
            return [((1 << j, 0), (0, 1 << j)) for j in bits(self._x & self._z)], radical
        while rest:
            a = rest.pop()
            b = next((string for string in reversed(rest) if anticommute(a, string)), None)
            if b is None:
                radical.append(a)
                continue
            rest.remove(b)
            pairs.append((a, b))
            for index, (x, z) in enumerate(rest):
                if ((x & b[1]) ^ (z & b[0])).bit_count() & 1:
                    x, z = rest[index] = x ^ a[0], z ^ a[1]
                if ((x & a[1]) ^ (z & a[0])).bit_count() & 1:
                    rest[index] = x ^ b[0], z ^ b[1]
        return pairs, radical

    def signature(self) -> tuple[int, int]:
        """Give the number of symplectic pairs and the dimension of the radical."""
        pairs, radical = self.symplectic_basis()
        return len(pairs), len(radical)

    def _is_full(self) -> bool:
        """Tell whether the span holds each X and each Z that occurs in one of its strings."""
        return len(self.basis) == self._x.bit_count() + self._z.bit_count()

    def _reduce(self, string: PauliString) -> tuple[int, PauliString]:
        """Eliminate leading bits; give the first one that stays, or 0, and what is left."""
        x, z = string
        if self._is_full() and not (x & ~self._x or z & ~self._z):
            return 0, IDENTITY
        while True:
            pivot = x.bit_length() or -z.bit_length()
            row = self._echelon.get(pivot)
            if row is None:
                return pivot, (x, z)
            x, z = x ^ row[0], z ^ row[1]
