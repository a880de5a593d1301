"""Linear algebra over F₂: of the bits of integers, and of Pauli strings under their product."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from qiskit_magic_bounds.pauli.strings import (
    LOOK_BACK,
    PauliString,
    anticommute,
    bits,
    products,
    shortened,
)

# In a basis of more than _LONG strings, ``commutes`` tries only the last _GLANCE one by one, and
# then asks ``_Columns``.
_LONG, _GLANCE = 256, 16
_LONG_CHAIN = 32


class Span:
    """All products of some Pauli strings, up to phases.

    >>> span = Span([(1, 0), (0, 1), (0, 2)])  # X₀, Z₀, Z₁
    >>> (1, 1) in span, span.commutes((0, 2)), span.signature()
    (True, True, (1, 1))
    """

    def __init__(self, strings: Iterable[PauliString] = ()) -> None:
        #: The strings that enlarged the span when they were added.
        self.basis: list[PauliString] = []
        # _with_x eliminates the X parts, and carries the Z parts along as tags. A string whose X
        # part cancels leaves a string of Z, which _diagonal eliminates.
        self._with_x, self._diagonal = Echelon(), Echelon()
        self._x = self._z = 0
        # The last Z strings that went into _diagonal.
        self._residues: list[PauliString] = []
        self._columns: _Columns | None = None
        for string in strings:
            self.add(string)

    def add(self, string: PauliString) -> bool:
        """Add ``string``, and tell whether the span grew."""
        if self._plainly_holds(string):
            return False
        if len(self.basis) > _LONG:
            x, z = self._with_x.add_to_many(*shortened(string, self.basis)[0])
            if not x:
                residue = 0, z
                z = self._diagonal.add_to_many(shortened(residue, self._residues)[0][1])[0]
                self._residues = [*self._residues[1 - LOOK_BACK :], residue]
        else:
            x, z = self._with_x.add(*string)
            z = x or self._diagonal.add(z)[0]
        if not (x or z):
            return False
        self.basis.append(string)
        self._x |= string[0]
        self._z |= string[1]
        return True

    def copy(self) -> Span:
        """Give an equal span that can grow apart."""
        twin = Span()
        twin.basis, twin._x, twin._z = self.basis.copy(), self._x, self._z
        twin._with_x.rows = self._with_x.rows.copy()
        twin._diagonal.rows = self._diagonal.rows.copy()
        return twin

    def __contains__(self, string: PauliString) -> bool:
        x, z = self._with_x.reduce(*string)
        return not (x or self._diagonal.reduce(z)[0])

    def __len__(self) -> int:
        return len(self.basis)

    def elements(self) -> list[PauliString]:
        """List every string of a small span. The bits of ``j`` select entry ``j``'s factors."""
        return products(self.basis)

    def commutes(self, string: PauliString) -> bool:
        """Tell whether ``string`` commutes with everything in the span."""
        x, z = string
        if not (x & self._z or z & self._x):
            return True
        if self._is_full():
            return False
        long = len(self.basis) > _LONG
        for a, b in reversed(self.basis[-_GLANCE:] if long else self.basis):
            if (x & b ^ z & a).bit_count() & 1:
                return False
        if long:
            self._columns = self._columns or _Columns()
            return not self._columns.syndrome(self.basis, string)
        return True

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

    def _plainly_holds(self, string: PauliString) -> bool:
        return not (string[0] & ~self._x or string[1] & ~self._z) and self._is_full()


class _Columns:
    """A growing basis by qubit, so that a question costs a step for each letter of its string.

    The strings are ``shortened`` first, both in the basis and in the questions.
    """

    def __init__(self) -> None:
        # For each qubit, the mask of the rows with an X part there; then with a Z part.
        self._masks: tuple[dict[int, int], dict[int, int]] = ({}, {})
        self._rows: list[PauliString] = []
        # The last questions, and for each its answer and the number of rows that it covers.
        self._asked: deque[PauliString] = deque(maxlen=LOOK_BACK)
        self._answers: deque[tuple[int, int]] = deque(maxlen=LOOK_BACK)

    def syndrome(self, basis: list[PauliString], string: PauliString) -> int:
        """Give a mask that is 0 exactly if ``string`` commutes with all of ``basis``."""
        rows = self._rows
        for index in range(len(rows), len(basis)):
            rows.append(shortened(basis[index], basis[max(0, index - LOOK_BACK) : index])[0])
            for masks, half in zip(self._masks, rows[-1], strict=True):
                for qubit in bits(half):
                    masks[qubit] = masks.get(qubit, 0) | 1 << index
        change, back = shortened(string, self._asked)
        answer, covered = self._answers[-back] if back else (0, len(rows))
        for index in range(covered, len(rows)):
            answer |= anticommute(rows[index], self._asked[-back]) << index
        for masks, half in zip(self._masks, change[::-1], strict=True):
            for qubit in bits(half):
                answer ^= masks.get(qubit, 0)
        self._asked.append(string)
        self._answers.append((answer, len(rows)))
        return answer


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
