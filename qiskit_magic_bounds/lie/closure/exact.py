"""The smallest space that holds some seeds and is closed under commutators with the generators.

Both methods work modulo a prime. ``SparseClosure`` suits elements with few terms, and
``ExactClosure`` changes to ``DenseClosure`` when that becomes faster.

There, elements of different grades share no strings, so each grade has its own smaller basis.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import COMPILER_WORK, PYTHON_STEP, STORED_ENTRY
from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.lie.closure.commutator_table import GRADES, SEED, CommutatorTable
from qiskit_magic_bounds.lie.closure.dense_loop import add_images, subtract_product
from qiskit_magic_bounds.lie.closure.prime_field import Modular
from qiskit_magic_bounds.pauli.arrays import run_starts

#: About the least work for one coordinate of a dense closure.
_DENSE_COORDINATE = 10_000
#: About the least work for one element of a sparse closure.
_SPARSE_ELEMENT = 20_000
#: The most coordinates for which short elements are closed dense, and for which any are.
_SHORT, _LONGEST = 2000, 2**21
#: Keeping one entry in a dictionary, so that a budget also limits memory.
_SPARSE_ENTRY = 1500

#: The most elements that one trial combines.
_WINDOW = 16
_TRIALS_AT_ONCE, _WORK_AT_ONCE = 256, 5e7
#: With fewer coordinates, loading numba takes longer than it can save.
_WORTH_COMPILING = 128

#: Maps coordinates to non-zero residues.
Vector = dict[int, int]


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
        if compiled:
            start, element = 2e4, 1000 + 2 * length + length**2 / 1000
        else:
            start, element = 1e5, 8000 + 5 * length + length**2 / 200
        for rank in self._sparse.run(in_stages=self._space.is_algebra and terms > length):
            yield rank
            # Restart once the sparse work so far exceeds the forecast for a dense run to this rank.
            work = self._sparse.steps * PYTHON_STEP
            if self._sparse.longest > terms:
                faster = work > start + rank * element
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


class SparseClosure:
    """An echelon basis that grows by commutators with the generators.

    Attributes:
        rows: Each element, under its pivot, where it is 1 and the later elements are 0.
        steps: The number of entries handled so far.
        longest: The most entries in one element.
    """

    def __init__(self, space: CommutatorTable) -> None:
        self._space = space
        self._action: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        self.rows: dict[int, Vector] = {}
        self._ages: dict[int, tuple[int, int]] = {}
        self.steps = self.longest = 0

    def run(self, *, in_stages: bool = False) -> Iterator[int]:
        """Yield the dimension each time that it grows, until the space is closed.

        ``in_stages``, an algebra's generators join one by one, and only if they are not in the
        algebra of the earlier ones. By Jacobi's identity they need not act on its elements.
        """
        space = self._space
        self._learn(space.seeds)
        seeds = self._images({SEED: 1}, range(space.seeds.shape[1]))
        shortest_first = sorted(seeds, key=lambda number: len(seeds[number]))
        active = set() if in_stages else set(range(len(space.generators)))
        for stage in [[number] for number in shortest_first] if in_stages else [list(seeds)]:
            candidates: Iterable[Vector] = [seeds[number] for number in stage]
            while True:
                wave = []
                for candidate in candidates:
                    if row := self._insert(candidate):
                        wave.append(row)
                        yield len(self.rows)
                if not wave:
                    break
                active.update(stage)
                for edges in space.expand(place for row in wave for place in row):
                    self._learn(edges)
                candidates = (new for row in wave for new in self._images(row, active).values())

    def _learn(self, edges: Indices) -> None:
        self._space.budget.spend(_SPARSE_ENTRY * edges.shape[1])
        for source, generator, target, value in zip(*edges.tolist(), strict=True):
            self._action[source].append((generator, target, value))

    def _images(self, row: Vector, generators: Container[int]) -> dict[int, Vector]:
        self._count(sum(len(self._action[source]) for source in row))
        images: dict[int, Vector] = defaultdict(dict)
        for source, factor in row.items():
            for generator, target, value in self._action[source]:
                if generator in generators:
                    image = images[generator]
                    image[target] = image.get(target, 0) + factor * value
        return images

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
            self._space.budget.spend(_SPARSE_ENTRY * (len(rest) + 3))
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


class _Basis:
    """The elements of one grade, and the coordinate in each of their columns."""

    def __init__(self, places: Indices) -> None:
        self.places, self.rank = places, 0
        self.rows: Modular = np.zeros((0, len(places)), np.uint32)

    def make_room(self, budget: Budget) -> None:
        length = len(self.places)
        if self.rank == len(self.rows):
            more = min(length - self.rank, max(self.rank // 2, 2**15 // length, 1))
            budget.spend(STORED_ENTRY / 2 * more * length)
            self.rows = np.concatenate([self.rows, np.zeros((more, length), np.uint32)])


class _Route(NamedTuple):
    """The maps that lead from one grade to another, as ``add_images`` takes them."""

    source: _Basis
    target: _Basis
    maps: Indices
    longest: int


class DenseClosure:
    """One echelon basis for each grade, grown by commutators with the generators."""

    def __init__(self, space: CommutatorTable) -> None:
        self._space = space
        edges = space.complete()
        self._compiled = compiles(len(space.keys), space.budget)
        self._add_images = add_images
        if self._compiled:
            from qiskit_magic_bounds.lie.closure.jit import compiled_add_images

            self._add_images = compiled_add_images
        self._random = np.random.default_rng(0)
        self._weights: Modular = np.zeros((0, _WINDOW), np.uint32)
        # The source of the seeds is a last coordinate, which has a grade and an element of its own.
        grade = np.append(space.grades, GRADES)
        edges[0, edges[0] == SEED] = len(space.keys)
        self._bases = [_Basis(np.flatnonzero(grade == g)) for g in range(GRADES + 1)]
        self._bases[-1].rows, self._bases[-1].rank = np.ones((1, 1), np.uint32), 1
        self._column = np.zeros(len(grade), np.int64)
        for basis in self._bases:
            self._column[basis.places] = np.arange(len(basis.places))
        self._entries, self._routes = self._routed(edges, grade)

    def run(self) -> Iterator[int]:
        """Yield the dimension as it grows, until the space is closed."""
        dimension, closed = 0, False
        while not closed:
            closed = True
            for route in self._routes:
                source, target, maps, _ = route
                while target.rank < len(target.places) and min(maps[:, 2].tolist()) < source.rank:
                    closed = False
                    dimension += self._follow(route)
                    yield dimension

    def work_to_reach(self, dimension: int) -> float:
        """Give about the least work until the dimension is this, if the grades fill evenly."""
        share, work = dimension / len(self._space.keys), 0.0
        for route in {id(route.target): route for route in self._routes}.values():
            end = min(share, 1) * len(route.target.places)
            if (missing := end - route.target.rank) > 0:
                ranks = (int(end - missing * part) for part in (1 / 6, 1 / 2, 5 / 6))
                work += missing / 3 * sum(self._work(route, rank, 0) for rank in ranks)
        return work

    def echelon_form(self) -> Modular:
        """Give the finished closure in reduced echelon form, on the space's coordinates."""
        blocks = []
        for basis in self._bases[:GRADES]:
            blocks.append(np.zeros((basis.rank, len(self._space.keys)), np.uint32))
            blocks[-1][:, basis.places] = basis.rows[: basis.rank]
        return np.vstack(blocks)

    def _follow(self, route: _Route) -> int:
        """Make a short run of trials, and give the number of new elements."""
        source, target, maps, _ = route
        budget, known = self._space.budget, target.rank
        prime = self._space.prime
        target.make_room(budget)
        work = self._work(route, known, 2 * known)
        budget.spend(50 * PYTHON_STEP + work)
        allowed = min(1 + int(min(_WORK_AT_ONCE, budget.left) / work), 32 + known)
        if not len(self._weights):
            self._weights = self._random.integers(1, prime, (_TRIALS_AT_ONCE, _WINDOW), np.uint32)
        target.rank, trials, operations = self._add_images(
            source.rows[: source.rank],
            target.rows,
            known,
            target.places,
            self._column,
            self._entries,
            maps,
            self._weights[:allowed],
            prime,
        )
        self._weights = self._weights[trials:]
        done = trials * self._work(route, (known + target.rank) // 2, operations / trials)
        budget.spend(min(budget.left, max(done - work, 0)))
        return target.rank - known

    def _work(self, route: _Route, rank: int, operations: float) -> float:
        """Give the work of one trial. Only compiled loops skip the rows with a factor of 0."""
        length = len(route.target.places)
        rows = 2 + (operations if self._compiled else 2 * rank)
        products = rows * (length - rank) + _WINDOW * len(route.source.places)
        others = route.longest + length
        if self._compiled:
            return 1000 + 10 * rank + 0.3 * products + 3 * others
        return 250 * PYTHON_STEP + 2.5 * products + 15 * others

    def _routed(self, edges: Indices, grade: Indices) -> tuple[Indices, list[_Route]]:
        """Sort the entries of the maps by the grades that they join, the seeds' first."""
        source, owner, target, _ = edges
        owners = int(owner.max()) + 1
        code = ((GRADES - grade[source]) * GRADES + grade[target]) * owners + owner
        order = np.argsort(code, kind="stable")
        code = code[order]
        starts = run_starts(code).tolist()
        spans: dict[int, list[tuple[int, int, int]]] = {}
        for start, end in zip(starts, [*starts[1:], len(code)], strict=True):
            spans.setdefault(int(code[start]) // owners, []).append((start, end, 0))
        routes = [
            _Route(
                self._bases[GRADES - pair // GRADES],
                self._bases[pair % GRADES],
                np.array(maps, np.int64),
                max(end - start for start, end, _ in maps),
            )
            for pair, maps in spans.items()
        ]
        return np.stack([edges[row, order] for row in (0, 2, 3)], axis=1), routes


def compiles(coordinates: int, budget: Budget) -> bool:
    """Tell whether a closure is run compiled. The small budget of a report never pays for that."""
    return coordinates > _WORTH_COMPILING and budget.affords(COMPILER_WORK)
