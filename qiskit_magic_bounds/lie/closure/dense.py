"""Closure by dense elimination, for algebras whose elements have many Pauli terms.

Elements fall into up to four *grades*, by their signs under symmetries of the generators. Grades
share no strings, so each has its own smaller echelon basis.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import COMPILER_WORK, PYTHON_STEP, STORED_ENTRY
from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.lie.classify.quadratic_form import signed_vector
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable, Edges
from qiskit_magic_bounds.lie.closure.dense_loop import add_images
from qiskit_magic_bounds.lie.closure.prime_field import ExactSum, Modular
from qiskit_magic_bounds.pauli.arrays import run_starts
from qiskit_magic_bounds.pauli.gf2 import Echelon

_GRADES = 4
#: The most elements that one trial combines.
_WINDOW = 16
_TRIALS_AT_ONCE, _WORK_AT_ONCE = 256, 5e7
_WORTH_COMPILING = 128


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
        labels = _grades([*space.generators, *space.seed_sums], space.width)
        self._shifts = np.array(labels[: len(space.generators)], np.int64)
        self._seed_grades = labels[len(space.generators) :]
        # A seed is the image of a last coordinate, which has a grade and an element of its own.
        grade = np.append(self._spread(edges), _GRADES)
        self._bases = [_Basis(np.flatnonzero(grade == g)) for g in range(_GRADES + 1)]
        self._bases[-1].rows, self._bases[-1].rank = np.ones((1, 1), np.uint32), 1
        self._column = np.zeros(len(grade), np.int64)
        for basis in self._bases:
            self._column[basis.places] = np.arange(len(basis.places))
        seeds = [
            (len(space.keys), number, place, value)
            for number, seed in enumerate(space.seeds)
            for place, value in seed.items()
        ]
        self._entries, self._routes = self._routed(np.hstack([np.transpose(seeds), edges]), grade)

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
        for basis in self._bases[:_GRADES]:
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

    def _spread(self, edges: Edges) -> Indices:
        """Give each coordinate's grade, or −1 if all paths to it cancel."""
        grade = np.full(len(self._space.keys), -1)
        for seed, label in zip(self._space.seeds, self._seed_grades, strict=True):
            grade[list(seed)] = label
        source, shift, target = edges.source, self._shifts[edges.generator], edges.target
        while (ready := grade[source] >= 0).any():
            self._space.budget.spend(10 * len(source))
            grade[target[ready]] = grade[source[ready]] ^ shift[ready]
            unknown = grade[target] < 0
            source, shift, target = source[unknown], shift[unknown], target[unknown]
        return grade

    def _routed(self, edges: Indices, grade: Indices) -> tuple[Indices, list[_Route]]:
        """Sort the entries of the maps by the grades that they join, the seeds' first."""
        source, owner, target, _ = edges
        owners = int(owner.max()) + 1
        code = ((_GRADES - grade[source]) * _GRADES + grade[target]) * owners + owner
        order = np.flatnonzero(grade[source] >= 0)
        order = order[np.argsort(code[order], kind="stable")]
        code = code[order]
        starts = run_starts(code).tolist()
        spans: dict[int, list[tuple[int, int, int]]] = {}
        for start, end in zip(starts, [*starts[1:], len(code)], strict=True):
            spans.setdefault(int(code[start]) // owners, []).append((start, end, 0))
        routes = [
            _Route(
                self._bases[_GRADES - pair // _GRADES],
                self._bases[pair % _GRADES],
                np.array(maps, np.int64),
                max(end - start for start, end, _ in maps),
            )
            for pair, maps in spans.items()
        ]
        return np.stack([edges[row, order] for row in (0, 2, 3)], axis=1), routes


def compiles(coordinates: int, budget: Budget) -> bool:
    """Tell whether a closure is run compiled. The small budget of a report never pays for that."""
    return coordinates > _WORTH_COMPILING and budget.affords(COMPILER_WORK)


def _grades(sums: Sequence[ExactSum], width: int) -> list[int]:
    """Give each sum a label, such that labels add modulo 2 under commutators.

    A label is a pair of signs under conjugation by Pauli strings, or under ``A → −Aᵀ``, chosen so
    that all terms of a sum agree. Elements with different labels have no string in common.
    """
    echelon = Echelon()

    def label_of(vector: int, if_new: int) -> int:
        rest, label = echelon.add(vector, if_new)
        return if_new if rest else label ^ if_new

    vectors = [[signed_vector(string, width) for string in terms] for terms in sums]
    for first, *others in vectors:
        for other in others:
            label_of(first ^ other, 0)
    return [label_of(terms[0], 1 + len(echelon.rows) % (_GRADES - 1)) for terms in vectors]
