"""The smallest space that holds some seeds and is closed under commutators with the generators.

Both methods work modulo a prime. ``SparseClosure`` suits elements with few terms, and
``ExactClosure`` changes to the dense method when that becomes faster.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from heapq import heapify, heappop, heappush
from itertools import chain

import numpy as np

from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable, Vector
from qiskit_magic_bounds.lie.closure.dense import DenseClosure, compiles
from qiskit_magic_bounds.lie.closure.prime_field import Modular, subtract_product

#: About the least work for one coordinate of a dense closure.
_DENSE_COORDINATE = 10_000
#: About the least work for one element of a sparse closure.
_SPARSE_ELEMENT = 20_000
_SHORT, _LONGEST = 2000, 2**21


class ExactClosure:
    """A closure that starts with sparse elimination, and restarts dense if the elements fill up.

    Args:
        space: The seeds and the generators.
        coordinates: About how many coordinates the space can reach.
    """

    def __init__(self, space: CommutatorTable, coordinates: int) -> None:
        self._space, self._coordinates = space, coordinates
        self._sparse = SparseClosure(space)
        self._dense: DenseClosure | None = None

    def run(self) -> Iterator[int]:
        """Yield dimensions that have been reached. The last is that of the closure."""
        length = min(self._coordinates, _LONGEST + 1)
        affordable = length <= _LONGEST and self._space.budget.affords(_DENSE_COORDINATE * length)
        terms = sum(map(len, self._space.generators))
        compiled = compiles(length, self._space.budget)
        for rank in self._sparse.run(in_stages=terms > length):
            yield rank
            work = self._sparse.steps * PYTHON_STEP
            if self._sparse.longest > terms:
                start, element = (2e4, 1000 + 2 * length) if compiled else (1e5, 8000 + 5 * length)
                faster = work > start + rank * (element + length**2 / (1000 if compiled else 200))
            else:  # short elements gain only from compiled loops on short rows
                faster = compiled and length <= _SHORT and work > 1e6 + rank * 2000
            if affordable and faster:
                self._dense = DenseClosure(self._space)
                yield from self._dense.run()
                return

    def out_of_reach(self, dimension: int) -> bool:
        """Tell whether the work will clearly run out before the dimension is this."""
        return not self._space.budget.affords(
            self._dense.work_to_reach(dimension) if self._dense else _SPARSE_ELEMENT * dimension
        )

    def echelon_form(self) -> Modular:
        """Give the finished closure in reduced echelon form, on the space's coordinates."""
        if self._dense:
            return self._dense.echelon_form()
        size = len(self._space.keys)
        pivots = list(reversed(self._sparse.rows))
        matrix = np.zeros((len(pivots), size), np.uint32)
        for index, pivot in enumerate(pivots):
            entries, row = self._sparse.rows[pivot], matrix[index : index + 1]
            row[0, list(entries)] = list(entries.values())
            factors = row[:, pivots[:index]]
            if len(used := np.flatnonzero(factors)):
                subtract_product(row, factors[:, used], matrix[used], size, self._space.prime)
        return matrix


_STORED_ENTRY = 1500
#: How many generators a closure in stages starts with.
_FIRST = 8


class SparseClosure:
    """An echelon basis that grows by commutators with the generators.

    Attributes:
        rows: Each element, under its pivot, where it is 1 and the later elements are 0.
        steps: The number of entries handled so far.
        longest: The most entries in one element.
    """

    def __init__(self, space: CommutatorTable) -> None:
        self._space = space
        self._action: dict[int, list[tuple[int, int, int]]] = {}
        self.rows: dict[int, Vector] = {}
        self._ages: dict[int, tuple[int, int]] = {}
        self.steps = self.longest = 0

    def run(self, *, in_stages: bool = False) -> Iterator[int]:
        """Yield the dimension each time that it grows, until the space is closed.

        ``in_stages``, an algebra's generators join a few at a time, and only if they are not in
        the algebra of the earlier ones. That pays where most are redundant.
        """
        space = self._space
        if not in_stages or space.generators is not space.seed_sums:
            yield from self._close(map(dict, space.seeds), range(len(space.generators)))
            return
        active: set[int] = set()
        waiting = iter(sorted(enumerate(space.seeds), key=lambda seed: len(seed[1])))
        while True:
            earlier, joining, wave = list(self.rows.values()), set(), []
            for number, seed in waiting:
                if row := self._insert(dict(seed)):
                    yield len(self.rows)
                    joining.add(number)
                    wave.append(row)
                    if len(wave) >= (len(active) // 2 or _FIRST):
                        break
            if not wave:
                return
            active |= joining
            self._learn(wave)
            images = chain(self._images(wave, active), self._images(earlier, joining))
            yield from self._close(images, active)

    def _close(self, candidates: Iterator[Vector], generators: Container[int]) -> Iterator[int]:
        while True:
            wave = []
            for candidate in candidates:
                if row := self._insert(candidate):
                    wave.append(row)
                    yield len(self.rows)
            if not wave:
                return
            self._learn(wave)
            candidates = self._images(wave, generators)

    def _learn(self, wave: list[Vector]) -> None:
        action = self._action
        sources = sorted({place for row in wave for place in row if place not in action})
        action.update((source, []) for source in sources)
        for edges in self._space.expand(sources):
            self._space.budget.spend(_STORED_ENTRY * len(edges.source))
            columns = [column.tolist() for column in edges]
            for source, generator, target, value in zip(*columns, strict=True):
                action[source].append((generator, target, value))

    def _images(self, rows: list[Vector], generators: Container[int]) -> Iterator[Vector]:
        for row in rows:
            self._count(sum(len(self._action[source]) for source in row))
            images: dict[int, Vector] = {}
            for source, factor in row.items():
                for generator, target, value in self._action[source]:
                    if generator in generators:
                        image = images.get(generator)
                        if image is None:
                            image = images[generator] = {}
                        image[target] = image.get(target, 0) + factor * value
            yield from images.values()

    def _insert(self, vector: Vector) -> Vector:
        """Reduce a vector, and keep and give what is left of it."""
        rows, ages, prime = self.rows, self._ages, self._space.prime
        heap = [ages[place] for place in vector if place in rows]
        heapify(heap)
        steps = 10 + len(vector)
        while heap:
            _, pivot = heappop(heap)
            if factor := vector[pivot] % prime:
                row = rows[pivot]
                steps += 2 + len(row)
                for place, value in row.items():
                    if place in vector:
                        vector[place] -= factor * value
                    else:
                        vector[place] = -factor * value
                        if place in rows:
                            heappush(heap, ages[place])
        self._count(steps)
        rest = {place: value for place, value in vector.items() if value % prime}
        if rest:
            self._space.budget.spend(_STORED_ENTRY * (len(rest) + 3))
            # A pivot from the middle of a long sum cancels most of the later sums that overlap it.
            pivot = sorted(rest)[len(rest) // 2]
            self.longest = max(self.longest, len(rest))
            ages[pivot] = len(rows), pivot
            scale = pow(rest[pivot], -1, prime)
            rest = rows[pivot] = {place: value * scale % prime for place, value in rest.items()}
        return rest

    def _count(self, steps: int) -> None:
        self.steps += steps
        self._space.budget.spend(PYTHON_STEP * steps)
