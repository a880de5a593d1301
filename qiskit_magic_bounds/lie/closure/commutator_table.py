"""The sparse matrices of commutators with the generators, built as new strings are reached.

The permutations of qubits that fix every generator also fix every element of the algebra. Under
such a symmetry, a coordinate stands for the mean of a string's orbit. A generator commutes with
taking that mean, so its action needs only one string from each orbit.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.classify import signed_vector
from qiskit_magic_bounds.lie.closure.prime_field import PRIME, ExactSum
from qiskit_magic_bounds.pauli.arrays import (
    NARROW,
    Keys,
    brackets,
    count,
    key_array,
    pair_cost,
    run_starts,
    to_keys,
)
from qiskit_magic_bounds.pauli.span import Echelon
from qiskit_magic_bounds.pauli.strings import PauliString, bits, place, support

_PAIRS_AT_ONCE = 2**18
# Storage is charged as work, at about 20 units a byte, so that a budget also limits memory.
_STORED_STRING, _STORED_EDGE = 2000, 500

GRADES = 4
#: The seeds are held as the images of a source with this number.
SEED = -1

_LARGEST_GROUP = 400
_SEARCH = 3e7


class CommutatorTable:
    """The generators' action on the Pauli strings that commutators reach from some *seeds*.

    Each string is a coordinate, numbered as it is met. For a Lie algebra the seeds are the
    generators themselves. Entries of the matrices, or *edges*, are the columns of an array whose
    rows are the source, the generator, the target and the value.

    Attributes:
        keys: The string of each coordinate met so far.
        grades: The grade of each.
        seeds: The edges that give the seeds.
    """

    def __init__(
        self,
        generators: Sequence[ExactSum],
        seeds: Sequence[ExactSum],
        symmetry: QubitSymmetry | None,
        budget: Budget,
        prime: int = PRIME,
    ) -> None:
        self.generators, self.is_algebra, self.budget = generators, seeds is generators, budget
        self.width = support(s for terms in (*generators, *seeds) for s in terms).bit_length()
        self._symmetry, self.prime = symmetry, prime
        self._terms, self._owners, self._values = self._listed(generators)
        self._index: dict[int, int] = {}
        self.keys: list[int] = []
        self._expanded = {SEED}
        labels = np.array(_grades([*generators, *seeds], self.width))
        self._shifts = labels[self._owners]
        strings, owners, values = self._listed(seeds)
        places = self._number(strings)
        self.grades = np.zeros(len(self.keys), np.int64)
        self.grades[places] = labels[len(generators) + owners]
        self.seeds = np.array([np.full(len(places), SEED), owners, places, values])
        self._edges = [self.seeds]

    def expand(self, coordinates: Iterable[int]) -> list[Indices]:
        """Give the edges from those coordinates that have not been expanded yet."""
        known, sources = len(self._edges), sorted(set(coordinates) - self._expanded)
        passes = 1 + (self._symmetry.cost if self._symmetry else 0) // 8
        step = max(1, _PAIRS_AT_ONCE // (passes * len(self._terms) or 1))
        for start in range(0, len(sources), step):
            chunk = sources[start : start + step]
            pairs = len(chunk) * len(self._terms)
            self.budget.spend(400 * PYTHON_STEP + pairs * pair_cost(self.width))
            self._edges.append(self._action(chunk, passes))
            self._expanded.update(chunk)
        return self._edges[known:]

    def complete(self) -> Indices:
        """Expand until no new coordinate turns up, and give all edges."""
        start = 0
        while start < (end := len(self.keys)):
            self.expand(range(start, end))
            start = end
        return np.hstack(self._edges)

    def _listed(self, sums: Sequence[ExactSum]) -> tuple[Keys, Indices, Indices]:
        """Give the string of each term, the number of its sum, and its coefficient."""
        strings = to_keys((string for terms in sums for string in terms), self.width)
        owners = np.repeat(np.arange(len(sums)), [len(terms) for terms in sums])
        return strings, owners, np.array([v for terms in sums for v in terms.values()], np.int64)

    def _action(self, sources: list[int], passes: int) -> Indices:
        strings = key_array([self.keys[source] for source in sources], self.width)
        term, row, images, sign = brackets(self._terms, strings, self.width)
        self.budget.spend(len(term) * (100 + 5 * passes * pair_cost(self.width)))
        target = self._number(images)
        self.grades = np.resize(self.grades, len(self.keys))
        self.grades[target] = self.grades[sources][row] ^ self._shifts[term]
        size, generators = len(self.keys), len(self.generators)
        code = (row * generators + self._owners[term]) * size + target
        order = code.argsort()
        code = code[order]
        starts = run_starts(code)
        value = np.add.reduceat((sign * self._values[term])[order], starts) % self.prime
        kept = value.nonzero()[0]
        code, value = code[starts[kept]], value[kept]
        self.budget.spend(_STORED_EDGE * len(code))
        pair, target = np.divmod(code, size)
        return np.array([np.take(sources, pair // generators), pair % generators, target, value])

    def _number(self, keys: Keys) -> Indices:
        if self._symmetry:
            keys = self._symmetry.canonical(keys)
        distinct = np.sort(keys)
        distinct = distinct[run_starts(distinct)]
        index, listed = self._index, distinct.tolist()
        new = [key for key in listed if key not in index]
        self.budget.spend((_STORED_STRING + 5 * self.width) * len(new))
        index.update(zip(new, range(len(index), len(index) + len(new)), strict=True))
        self.keys += new
        return np.array([index[key] for key in listed], np.int64)[distinct.searchsorted(keys)]


def _grades(sums: Sequence[ExactSum], width: int) -> list[int]:
    """Give each sum a *grade*, such that grades add modulo 2 under commutators.

    A grade is a pair of signs under conjugation by Pauli strings, or under ``A → −Aᵀ``, chosen so
    that all terms of a sum agree. Elements with different grades have no string in common.
    """
    echelon = Echelon()

    def label_of(vector: int, if_new: int) -> int:
        rest, label = echelon.add(vector, if_new)
        return if_new if rest else label ^ if_new

    vectors = [[signed_vector(string, width) for string in terms] for terms in sums]
    for difference in {terms[0] ^ other for terms in vectors for other in terms}:
        label_of(difference, 0)
    return [label_of(terms[0], 1 + len(echelon.rows) % (GRADES - 1)) for terms in vectors]


#: A string with its coefficient, and the sum that holds it.
_Term = tuple[PauliString, int, ExactSum]


class QubitSymmetry:
    """Classes of qubits that may be permuted freely, and a small group that moves those classes.

    Attributes:
        order: The size of the small group.
        orbits: The number of strings, the identity apart, up to permutations within the classes.

    >>> star = [{(0, 0b011): 1, (0, 0b101): 1}, {(1, 0): 1, (2, 0): 1, (4, 0): 1}]
    >>> QubitSymmetry(star, 3, Budget(1e9)).orbits
    39
    """

    def __init__(self, sums: Sequence[ExactSum], width: int, budget: Budget) -> None:
        self._width = width
        weight = sum((x | z).bit_count() for terms in sums for x, z in terms)
        budget.spend(5 * PYTHON_STEP * weight)
        on_qubit: list[list[_Term]] = [[] for _ in range(width)]
        roles: list[list[tuple[int, ...]]] = [[] for _ in range(width)]
        for number, terms in enumerate(sums):
            for (x, z), value in terms.items():
                for qubit in bits(x | z):
                    on_qubit[qubit].append(((x, z), value, terms))
                    roles[qubit].append((number, value, x >> qubit & 1, z >> qubit & 1))
        colours: list[Hashable] = [tuple(sorted(role)) for role in roles]
        classes = _free_classes(on_qubit, colours, budget)
        self.orbits = math.prod(math.comb(len(qubits) + 3, 3) for qubits in classes) - 1
        self._prefixes = [
            np.cumsum(key_array([0, *(1 << qubit for qubit in qubits)], width))
            for qubits in classes
            if len(qubits) > 1
        ]
        for qubits in classes:
            for rank, qubit in enumerate(qubits):
                colours[qubit] = (colours[qubit], len(qubits), rank)
        group = _group(on_qubit, colours, budget) if width <= NARROW else []
        self.order = len(group) or 1
        self._tables = _byte_tables(group, width) if self.order > 1 else []

    @property
    def cost(self) -> int:
        """The number of passes that :meth:`canonical` makes over its keys."""
        return 4 * len(self._prefixes) + self.order * len(self._tables) // 4

    def canonical(self, keys: Keys) -> Keys:
        """Give the one string that stands for each string's orbit."""
        width = self._width
        for prefix in self._prefixes:
            mask = prefix[-1]
            x, z = keys >> width & mask, keys & mask
            first = prefix[count(x)]
            second = prefix[count(x & z)] | prefix[count(x | z)] ^ first
            keys = keys ^ ((x ^ first) << width | z ^ second)
        if not self._tables:
            return keys
        images = self._tables[0].take(keys & 255, axis=1)
        for byte, table in enumerate(self._tables[1:], 1):
            images |= table.take(keys >> 8 * byte & 255, axis=1)
        return images.min(axis=0)


def _free_classes(
    on_qubit: list[list[_Term]], colours: list[Hashable], budget: Budget
) -> list[list[int]]:
    by_colour: dict[Hashable, list[list[int]]] = {}
    for qubit, colour in enumerate(colours):
        classes = by_colour.setdefault(colour, [])
        budget.spend(5 * PYTHON_STEP * (len(classes) + len(on_qubit[qubit])))
        home = next((c for c in classes if _swappable(on_qubit[qubit], qubit, c[0])), None)
        if home is None:
            classes.append([qubit])
        else:
            home.append(qubit)
    return [qubits for classes in by_colour.values() for qubits in classes]


def _swappable(terms: list[_Term], a: int, b: int) -> bool:
    """Tell whether a swap fixes the sums. It takes ``a``'s terms to as many of ``b``'s."""
    both = 1 << a | 1 << b
    return all(
        home.get((x ^ both * ((x >> a ^ x >> b) & 1), z ^ both * ((z >> a ^ z >> b) & 1))) == value
        for (x, z), value, home in terms
    )


def _group(on_qubit: list[list[_Term]], colours: list[Hashable], budget: Budget) -> list[list[int]]:
    """List the symmetries that keep colours, or none if they are too many or too hard to find."""
    width = len(colours)
    alike = [[q for q in range(width) if colours[q] == colour] for colour in colours]
    if all(len(qubits) == 1 for qubits in alike):
        return []
    # A term is checked as soon as its last qubit has an image.
    complete = [
        [term for term in terms if (term[0][0] | term[0][1]) >> qubit == 1]
        for qubit, terms in enumerate(on_qubit)
    ]
    found: list[list[int]] = []

    def extend(images: list[int]) -> None:
        qubit = len(images)
        if qubit == width:
            found.append(images)
            if len(found) > _LARGEST_GROUP:
                raise OverBudgetError
            return
        for image in alike[qubit]:
            if image not in images:
                search.spend(8 * PYTHON_STEP * (1 + len(complete[qubit])))
                longer = [*images, image]
                if all(home.get(place(s, longer)) == value for s, value, home in complete[qubit]):
                    extend(longer)

    with suppress(OverBudgetError), budget.share(min(_SEARCH, budget.left / 4)) as search:
        extend([])
        return found
    return []


def _byte_tables(group: list[list[int]], width: int) -> list[Keys]:
    """Give, for each byte of a key, the image of each of its values under each permutation."""
    moves = np.array(group)
    images = 1 << np.hstack([moves, moves + width])
    digits = np.arange(256) >> np.arange(8)[:, None] & 1
    return [images[:, j : j + 8] @ digits[: 2 * width - j] for j in range(0, 2 * width, 8)]
