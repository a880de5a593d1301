"""Closure by blocked elimination, for algebras whose elements fill the strings that they reach."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from qiskit_magic_bounds.budget import PYTHON_STEP, Budget
from qiskit_magic_bounds.lie.field import PRIME, ExactSum
from qiskit_magic_bounds.lie.keys import Indices
from qiskit_magic_bounds.lie.modular import (
    STORED_ENTRY,
    Matrix,
    eliminate,
    joined,
    product,
    reduced,
    split,
)
from qiskit_magic_bounds.lie.quadratic import signed_vector
from qiskit_magic_bounds.lie.space import Edges, Space

_GRADES = 4
_SPLIT_FROM = (100, 800)
_BLOCK = 48
_ENTRIES_AT_ONCE = 2**18
# A vector outside the span passes for one inside with probability PRIME**-_PROBES.
_PROBES = 2


class Echelon:
    """A basis in which each row is 1 at its pivot, where the later rows are 0."""

    def __init__(self, length: int, budget: Budget) -> None:
        self._budget = budget
        self._rows = np.empty((0, length))
        #: The inverse of the rows' pivot columns.
        self._inverse = np.empty((0, 0))
        self.pivots = np.empty(0, np.int64)
        #: Random vectors that are orthogonal to every row.
        random = np.random.default_rng(0).integers(PRIME, size=(length, _PROBES))
        self._probes = reduced(random.astype(float))

    def extend(self, vectors: Matrix) -> Iterator[Matrix]:
        """Add vectors to the span, and yield the new rows, a block at a time."""
        length = self._rows.shape[1]
        while len(vectors) and len(self.pivots) < length:
            self._budget.spend(200 * PYTHON_STEP + 3 * vectors.size)
            outside = np.flatnonzero(product(vectors, self._probes).any(axis=1))
            if not len(outside):
                return
            rank = len(self.pivots)
            block, vectors = vectors[outside[:_BLOCK]], vectors[outside[_BLOCK:]]
            self._budget.spend(len(block) * (40_000 + 25 * length + rank * (length + 2 * rank) / 6))
            if rank:
                factors = product(block[:, self.pivots], self._inverse[:rank, :rank])
                block = reduced(block - product(factors, self._rows[:rank]))
            # Pivots are sought in a few columns; rows that vanish there go round again.
            filled = np.flatnonzero(block.any(axis=0))
            sample = np.union1d(np.abs(block).argmax(axis=1), filled[:: len(filled) // _BLOCK + 1])
            operations, rows, columns = eliminate(block[:, sample])
            block = product(operations, block)
            self._append(block[rows], sample[columns])
            yield block[rows]
            left = np.delete(block, rows, axis=0)
            if left.any():
                vectors = np.vstack([left, vectors])

    def reduced_rows(self) -> Matrix:
        """Give the basis in reduced echelon form."""
        rank = len(self.pivots)
        self._budget.spend(rank * self._rows.shape[1] * (30 + rank / 6))
        return product(self._inverse[:rank, :rank], self._rows[:rank])

    def _append(self, rows: Matrix, pivots: Indices) -> None:
        old, new = len(self.pivots), len(self.pivots) + len(rows)
        length = rows.shape[1]
        self._budget.spend(STORED_ENTRY * len(rows) * (length + new))
        if new > len(self._rows):
            room = min(length, max(2 * new, _ENTRIES_AT_ONCE // 8 // length))
            kept, inverse = self._rows[:old], self._inverse[:old, :old]
            self._rows, self._inverse = np.empty((room, length)), np.eye(room)
            self._rows[:old], self._inverse[:old, :old] = kept, inverse
        self._rows[old:new] = rows
        if old:
            above = self._rows[:old, pivots]
            self._inverse[:old, old:new] = -product(self._inverse[:old, :old], above)
        self.pivots = np.concatenate([self.pivots, pivots])
        change = product(self._inverse[:new, old:new], product(rows, self._probes))
        self._probes[self.pivots] = reduced(self._probes[self.pivots] - change)


class DenseClosure:
    """One echelon basis for each grade, grown by commutators with the generators.

    Attributes:
        places: The coordinates of each grade.
        bases: The elements of each grade, in those coordinates.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        edges = space.complete()
        labels = _grades([*space.generators, *space.seed_sums], space.width)
        # Short rows cost less than the calls that handle them, so they are split less.
        mask = (0, 1, _GRADES - 1)[bisect(_SPLIT_FROM, len(space.keys))]
        labels = [label & mask for label in labels]
        self._shifts = np.array(labels[: len(space.generators)], np.int64)
        self._seed_grades = labels[len(space.generators) :]
        grade = self._spread(edges)
        self.places = [np.flatnonzero(grade == g) for g in range(_GRADES)]
        self._local = np.zeros(len(grade), np.int64)
        for places in self.places:
            self._local[places] = np.arange(len(places))
        self.bases = [Echelon(len(places), space.budget) for places in self.places]
        self._maps = [self._stacked_action(edges, grade, g) for g in range(_GRADES)]

    def run(self) -> Iterator[int]:
        """Yield the dimension each time that it grows, until the space is closed."""
        fresh: list[list[Matrix]] = [[] for _ in range(_GRADES)]
        dimension = 0
        candidates = self._seeds()
        while True:
            for grade, vectors in candidates:
                for rows in self.bases[grade].extend(vectors):
                    fresh[grade].append(rows)
                    dimension += len(rows)
                    yield dimension
            if not any(fresh):
                return
            candidates = _gathered(
                [self._images(grade, np.vstack(rows)) for grade, rows in enumerate(fresh) if rows]
            )
            fresh = [[] for _ in range(_GRADES)]

    def _seeds(self) -> Iterator[tuple[int, Matrix]]:
        for grade, places in enumerate(self.places):
            labelled = zip(self._space.seeds, self._seed_grades, strict=True)
            seeds = [seed for seed, label in labelled if label == grade]
            self._space.budget.spend(STORED_ENTRY * len(seeds) * len(places))
            vectors = np.zeros((len(seeds), len(places)))
            for vector, seed in zip(vectors, seeds, strict=True):
                vector[self._local[list(seed)]] = list(seed.values())
            yield grade, reduced(vectors)

    def _images(self, source: int, rows: Matrix) -> Iterator[tuple[int, Matrix]]:
        for grade, matrix, count, base in self._maps[source]:
            length, height = len(self.places[grade]), matrix.shape[0]
            step = max(1, _ENTRIES_AT_ONCE // height, 2 * _BLOCK * length // height)
            for start in range(0, len(rows), step):
                if len(self.bases[grade].pivots) == length:
                    break
                chunk = np.ascontiguousarray(rows[start : start + step].T)
                self._space.budget.spend(chunk.shape[1] * (5 * height + matrix.nnz))
                yield grade, joined(matrix @ chunk, count, base).T.reshape(-1, length)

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

    def _stacked_action(
        self, edges: Edges, grade: Indices, source: int
    ) -> list[tuple[int, Any, int, float]]:
        """Stack the matrices of the generators that lead from one grade to each other one."""
        from scipy.sparse import csr_array

        maps = []
        for shift in np.unique(self._shifts).tolist():
            acting = self._shifts == shift
            chosen = np.flatnonzero((grade[edges.source] == source) & acting[edges.generator])
            if not len(chosen):
                continue
            length = len(self.places[source ^ shift])
            shape = int(acting.sum()) * length, len(self.places[source])
            self._space.budget.spend(1000 * PYTHON_STEP + STORED_ENTRY * shape[0])
            rows = (np.cumsum(acting) - 1)[edges.generator[chosen]] * length
            rows += self._local[edges.target[chosen]]
            limbs, base = split(
                reduced(edges.value[chosen].astype(float)), int(np.bincount(rows).max())
            )
            rows = (rows + shape[0] * np.arange(len(limbs))[:, None]).ravel()
            columns = np.tile(self._local[edges.source[chosen]], len(limbs))
            matrix = csr_array(
                (np.concatenate(limbs), (rows, columns)), (len(limbs) * shape[0], shape[1])
            )
            maps.append((source ^ shift, matrix, len(limbs), base))
        return maps


def _grades(sums: Sequence[ExactSum], width: int) -> list[int]:
    """Give each sum a label, such that labels add modulo 2 under commutators.

    A label is a pair of signs under conjugation by Pauli strings, or under ``A → −Aᵀ``, chosen so
    that all terms of a sum agree. Elements with different labels have no string in common.
    """
    echelon: dict[int, tuple[int, int]] = {}

    def label_of(vector: int, if_new: int) -> int:
        label = 0
        while vector.bit_length() in echelon:
            row, shift = echelon[vector.bit_length()]
            vector, label = vector ^ row, label ^ shift
        if not vector:
            return label
        echelon[vector.bit_length()] = vector, label ^ if_new
        return if_new

    vectors = [[signed_vector(string, width) for string in terms] for terms in sums]
    for first, *others in vectors:
        for other in others:
            label_of(first ^ other, 0)
    return [label_of(terms[0], 1 + len(echelon) % (_GRADES - 1)) for terms in vectors]


def _gathered(streams: list[Iterator[tuple[int, Matrix]]]) -> Iterator[tuple[int, Matrix]]:
    """Join small batches of one grade, since each batch costs many calls."""
    held: dict[int, Matrix] = {}
    for stream in streams:
        for grade, vectors in stream:
            held[grade] = np.concatenate([held[grade], vectors]) if grade in held else vectors
            if len(held[grade]) >= _BLOCK:
                yield grade, held.pop(grade)
    yield from held.items()
