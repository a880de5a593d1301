"""The Lie algebra of Pauli strings, from their anticommutation graph and without enumeration.

The algebra is a direct sum over the graph's connected components. A lone string gives ``u(1)``, a
line graph gives copies of ``so(k)``, and any other component is described by a quadratic form
(Aguilar, Cichy, Eisert and Bittel, arXiv:2408.00081).

Strings are taken in chunks, and only a generating set is carried from one chunk to the next, so
the time is linear in their number.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.lie.simple_algebras import U1, SimpleAlgebra
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.span import Echelon, Span
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    LOOK_BACK,
    PauliString,
    bits,
    shortened,
    support,
)

_SO3 = SimpleAlgebra("so", 3)
_LEAST_CHUNK, _LARGEST_CHUNK = 256, 4096
#: Lone strings stay in every chunk, so past this number their memory, a square, has to be avoided.
_MANY = 2**15
#: Past this width, a loop over the basis in Python costs more than the calls into NumPy.
WIDEST_IN_LISTS = 200


#: A string, after the number of the batch that brought it.
_Arrival = tuple[int, PauliString]


@dataclass(frozen=True, slots=True)
class Component:
    """The algebra of one connected component: ``copies`` times ``family(size)``.

    Attributes:
        family: ``"u"`` (for ``u(1)``), ``"so"``, ``"su"`` or ``"sp"``.
        size: The number in the algebra's name.
        copies: A power of two.
        free_fermion: Whether the graph is a line graph. The algebra is then ``copies`` times
            ``so(k)``, for ``k = size ≥ 3`` Majorana modes.
        strings: The generators that lie in this component.
    """

    family: str
    size: int
    copies: int
    free_fermion: bool
    strings: tuple[PauliString, ...]

    @property
    def factor(self) -> SimpleAlgebra:
        """One copy."""
        return SimpleAlgebra(self.family, self.size)

    @property
    def dimension(self) -> int:
        """The dimension of all copies together, which is the number of strings in the algebra."""
        return self.copies * self.factor.dimension


def classify(strings: Iterable[PauliString]) -> list[Component]:
    """Give the algebra of each connected component, ignoring duplicates and the identity.

    >>> [chain] = classify([(1, 0), (2, 0), (4, 0), (0, 3), (0, 6)])  # each X, each ZZ
    >>> chain.family, chain.size, chain.copies, chain.dimension, chain.free_fermion
    ('so', 6, 1, 15, True)
    """
    return StringAlgebra([strings]).components()


class _GrowingComponent:
    """A connected component to which strings are still being added.

    ``mask`` marks its *essential* strings in the current chunk: those kept to generate its algebra.
    """

    __slots__ = ("copies", "dimension", "factor", "mask", "merged", "reach", "space", "strings")

    def __init__(self) -> None:
        self.factor, self.copies, self.dimension = U1, 1, 1
        self.mask = self.reach = 0
        self.space: QuadraticSpace | None = None
        self.strings: list[PauliString] = []
        self.merged: _GrowingComponent | None = None


class StringAlgebra:
    """The algebra of strings that arrive in batches.

    Attributes:
        dimensions: The dimension after each batch.
    """

    def __init__(self, batches: Sequence[Iterable[PauliString]]) -> None:
        first: dict[PauliString, int] = {}
        for number, batch in enumerate(batches):
            for string in batch:
                first.setdefault(string, number)
        first.pop(IDENTITY, None)
        self._width = support(first).bit_length()
        self._changes = [0] * len(batches)
        self._parts: dict[_GrowingComponent, None] = {}
        self._strings: list[PauliString] = []
        self._owners: list[_GrowingComponent | None] = []
        self._graph: list[int] = []
        self._active = 0
        self._central: list[PauliString] = []
        arrivals = list(zip(first.values(), first, strict=True))
        if len(arrivals) > _MANY:
            arrivals = self._postpone_lone(arrivals)
        least, start = max(_LEAST_CHUNK, min(4 * self._width, _LARGEST_CHUNK)), 0
        while chunk := arrivals[start : start + max(least, self._active.bit_count())]:
            self._take(chunk)
            start += len(chunk)
            part = next(iter(self._parts))
            if part.dimension == 4**self._width - 1:  # it holds every string already
                part.strings += [string for _, string in arrivals[start:]]
                break
        self.dimensions = list(accumulate(self._changes))

    def components(self) -> list[Component]:
        """Give the components after the last batch."""
        found = [
            Component(*p.factor, p.copies, p.factor.family == "so" and not p.space, (*p.strings,))
            for p in self._parts
        ]
        return found + [Component(*U1, 1, False, (string,)) for string in self._central]

    def _postpone_lone(self, arrivals: list[_Arrival]) -> list[_Arrival]:
        """Move each string behind the first that anticommutes with it. Until then it is a u(1)."""
        strings = [string for _, string in arrivals]
        place = {string: j for j, string in enumerate(strings)}
        basis = Span(strings).basis  # which holds each such first string
        behind: list[list[PauliString]] = [[] for _ in arrivals]
        for (number, string), row in zip(arrivals, anticommutation(strings, basis), strict=True):
            self._changes[number] += 1
            if row:
                turn = max(place[string], place[basis[next(bits(row))]])
                self._changes[arrivals[turn][0]] -= 1
                behind[turn].append(string)
            else:
                self._central.append(string)
        return [(arrivals[j][0], string) for j, own in enumerate(behind) for string in own[::-1]]

    def _take(self, chunk: list[_Arrival]) -> None:
        """Add a chunk's strings to the components, one batch at a time."""
        self._renumber([string for _, string in chunk])
        start = len(self._strings) - len(chunk)
        for number, group in groupby(chunk, itemgetter(0)):
            count = sum(1 for _ in group)
            fresh = (1 << count) - 1 << start
            start += count
            self._active |= fresh
            while fresh:
                fresh = self._grow(fresh, number)

    def _renumber(self, new: list[PauliString]) -> None:
        """Start a chunk that holds the essential strings so far, and then the new ones."""
        strings: list[PauliString] = []
        owners: list[_GrowingComponent | None] = []
        for part in self._parts:
            members = [self._strings[index] for index in bits(part.mask)]
            part.mask, part.reach = (1 << len(members)) - 1 << len(strings), 0
            strings += members
            owners += [part] * len(members)
        self._active = (1 << len(strings)) - 1
        self._strings, self._owners = strings + new, owners + [None] * len(new)
        self._graph.clear()  # two at once would be the peak of memory
        self._graph = anticommutation(self._strings, self._strings)
        for owner, row in zip(owners, self._graph, strict=False):
            if owner:
                owner.reach |= row

    def _grow(self, fresh: int, number: int) -> int:
        """Form the component of one fresh string, and give the fresh strings outside it."""
        part = _GrowingComponent()
        old: list[_GrowingComponent] = []
        graph, owners, active = self._graph, self._owners, self._active
        mask = reach = 0
        frontier = 1 << fresh.bit_length() - 1
        while frontier:
            index = frontier.bit_length() - 1
            owner = owners[index]
            if owner is None:
                owners[index] = part
                part.strings.append(self._strings[index])
                mask |= 1 << index
                reach |= graph[index]
            else:
                while owner.merged:
                    owner = owner.merged
                owners[index] = owner
                old.append(owner)
                mask |= owner.mask
                reach |= owner.reach
            frontier = reach & active & ~mask

        spanned = 0
        if old:
            self._changes[number] -= sum(owner.dimension for owner in old)
            part = self._merge(part, old)
            spanned = part.mask if part.space else 0
        part.mask, part.reach = mask, reach
        self._identify(part, spanned)
        self._parts[part] = None
        self._changes[number] += part.dimension
        return fresh & ~mask

    def _merge(self, new: _GrowingComponent, old: list[_GrowingComponent]) -> _GrowingComponent:
        """Merge components into the existing one that has the most work done on it."""
        heir = max(old, key=lambda part: (part.space is not None, part.mask.bit_count()))
        for part in (new, *old):
            if part is not heir:
                heir.strings += part.strings
                part.merged = heir
                self._parts.pop(part, None)
        return heir

    def _identify(self, part: _GrowingComponent, spanned: int) -> None:
        """Find the part's algebra. Its space, if it has one, holds the strings in ``spanned``."""
        mask = part.mask
        count = mask.bit_count()
        if count <= 2:
            if count == 2:
                part.factor, part.dimension = _SO3, 3
            return
        root = None if part.space else root_graph(self._strings, self._graph, mask)
        if root:
            part.factor, part.copies = SimpleAlgebra("so", len(root.paths)), 1 << len(root.cycles)
            part.mask = root.essential
        else:
            space = part.space = part.space or QuadraticSpace(self._width)
            part.mask = spanned
            for index in bits(mask ^ spanned):
                if space.add(self._strings[index]):
                    part.mask |= 1 << index
            part.factor, part.copies = space.shape()
        part.dimension = part.copies * part.factor.dimension
        self._active ^= mask ^ part.mask


class RootGraph(NamedTuple):
    """The multigraph whose edges are the strings.

    Attributes:
        paths: For each vertex, the product of the strings along a path from the first vertex.
        cycles: Independent products of the strings around cycles.
        essential: The mask of some of the strings that generate the same algebra.
    """

    paths: list[PauliString]
    cycles: list[PauliString]
    essential: int


def root_graph(strings: Sequence[PauliString], graph: Sequence[int], mask: int) -> RootGraph | None:
    """Find the multigraph of the two or more connected strings in ``mask``, if they have one.

    Free fermions have one: each string is an edge, and two anticommute when they share exactly one
    end. Call the edges at a vertex its star. The neighbours of an edge are the symmetric difference
    of the stars at its ends, so one star gives all the others.

    Four vertices are read as three with doubled edges, since ``so(4)`` is twice ``so(3)``.
    """
    first = _first_star(graph, mask)
    paths = {first: IDENTITY}
    stars = [first]
    cycles = Span()
    waiting, once, twice, essential = mask, first, 0, 0
    for star in stars:
        x, z = paths[star]
        edges = star & waiting
        waiting ^= edges
        while edges:
            edge = edges.bit_length() - 1
            bit = 1 << edge
            edges ^= bit
            other = star ^ (graph[edge] & mask)
            end = x ^ strings[edge][0], z ^ strings[edge][1]
            known = paths.get(other)
            if known is None:
                if other & twice:
                    return None
                twice |= other & once
                once |= other
                paths[other] = end
                stars.append(other)
                essential |= bit
            elif known != end and cycles.add((known[0] ^ end[0], known[1] ^ end[1])):
                essential |= bit
    return RootGraph(list(paths.values()), cycles.basis, essential)


def _first_star(graph: Sequence[int], mask: int) -> int:
    """Give the star at which two neighbouring edges meet."""
    a = graph[mask.bit_length() - 1] & mask
    b = graph[a.bit_length() - 1] & mask
    both, opposite = a & b, a ^ b
    star = 0
    for edge in bits(a | b):
        row = graph[edge] & mask
        if row in (a, b) or (both >> edge & 1 and row != opposite):
            star |= 1 << edge
    return star


def signed_vector(string: PauliString, width: int) -> int:
    """Give a generator's vector. That of a commutator is the sum of those of its two strings."""
    x, z = string
    return (x << width | z) << 1 | ~(x & z).bit_count() & 1


class QuadraticSpace:
    """The span of connected strings that are not free fermions, with a symplectic basis.

    Their algebra holds each string of the span that is outside the radical and has ``Q = 1``, where
    ``Q`` is the quadratic form that is 1 on the generators. Without such a form, it holds them all.

    The number of ``Y`` letters, modulo 2, is a quadratic form with the same polarisation, so it
    differs from ``Q`` by a linear function. A vector here is the integer ``x, z, t``, where the
    lowest bit ``t`` is that function. No ``Q`` exists exactly when the span holds the vector 1.
    """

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
    """Swap ``x`` and ``z``, so that the parity of an overlap tells anticommutation."""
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
