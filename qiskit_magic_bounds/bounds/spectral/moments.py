"""The linear space that holds ``u·uᵀ``, for the vector ``u`` of one side's coefficients."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qiskit_magic_bounds.bounds.spectral.cuts import Indices, Side
from qiskit_magic_bounds.bounds.spectral.relations import (
    LARGEST_GROUP,
    PRIME,
    Values,
    by_size,
    points_needed,
    reduced,
    sample,
    spans,
)
from qiskit_magic_bounds.budget import Budget, OverBudgetError
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, support


class Groups(NamedTuple):
    """Groups of equally many entries of ``u·uᵀ``, scaled by ``√2`` off the diagonal.

    Attributes:
        rows: The row of each entry of each group.
        columns: Its column.
        basis: Orthonormal columns for each group, padded with zero columns.
        of_relations: Whether they span the relations, or else all that is orthogonal to those.
    """

    rows: Indices
    columns: Indices
    basis: Floats
    of_relations: bool


class Moments:
    """One side's coefficients, without their linear relations, and the relations of their products.

    Args:
        side: The side.
        first: The strings that it holds before any rotation.
        budget: The work allowed for finding the linear relations.

    Attributes:
        basis: Columns such that the coefficients are ``basis @ u``, times their first length, for
            a unit vector ``u``.
        size: The length of ``u``.
    """

    def __init__(self, side: Side, first: list[PauliString], budget: Budget) -> None:
        self._side = side
        if len(side.strings) > LARGEST_GROUP:
            raise OverBudgetError
        keys = _symmetry_keys(side, first)
        alike = by_size(keys)
        budget.spend(_relation_work(side, [rows.shape for rows in alike]) + len(keys) ** 2 * 8)
        values = sample(side, points_needed(max(rows.shape[1] for rows in alike)))
        self._groups: list[tuple[Indices, Floats]] = []
        for rows in alike:
            bases, ranks = spans(Values(values.real[rows], values.residues[rows]))
            self._groups += [(r, b[:, :k]) for r, b, k in zip(rows, bases, ranks, strict=True)]
        kept = [keys[rows[0]] for rows, basis in self._groups for _ in range(basis.shape[1])]
        self.size = len(kept)
        self._keys = kept
        self._rotation = np.zeros((len(keys), self.size))
        done = 0
        for rows, basis in self._groups:
            self._rotation[rows, done : done + basis.shape[1]] = basis
            done += basis.shape[1]
        self.basis = self._rotation / np.sqrt(side.shares)[:, None]

    @cached_property
    def _pairs(self) -> list[tuple[Indices, Indices]]:
        """The entries of the upper triangle, in groups outside which no relation reaches."""
        rows, columns = np.triu_indices(self.size)
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        alike = by_size([self._keys[i] ^ self._keys[j] for i, j in pairs])
        return [(rows[group], columns[group]) for group in alike]

    @property
    def setup_work(self) -> float:
        """The work for :meth:`relations`."""
        return _relation_work(self._side, [rows.shape for rows, _ in self._pairs])

    def relations(self) -> list[Groups]:
        """Find the relations among the entries of ``u·uᵀ``."""
        values = sample(self._side, points_needed(max(rows.shape[1] for rows, _ in self._pairs)))
        real = self._rotation.T @ values.real
        generator = np.random.default_rng(1)
        residues = np.concatenate(
            [
                reduced(generator.integers(PRIME, size=basis.T.shape) @ values.residues[rows])
                for rows, basis in self._groups
            ]
        )
        found = []
        for rows, columns in self._pairs:
            u, r = (table[:, : points_needed(rows.shape[1])] for table in (real, residues))
            scale = np.where(rows == columns, 1, math.sqrt(2))[..., None]
            products = Values(scale * u[rows] * u[columns], reduced(r[rows] * r[columns]))
            vectors, ranks = spans(products)
            spanning = np.arange(rows.shape[1]) < ranks[:, None, None]
            few = rows.shape[1] - ranks.min() < ranks.max()
            basis = (
                (vectors * ~spanning)[..., ranks.min() :]
                if few
                else (vectors * spanning)[..., : ranks.max()]
            )
            found.append(Groups(rows, columns, basis, bool(few)))
        return found


def _relation_work(side: Side, shapes: list[tuple[int, ...]]) -> float:
    largest = max(size for _, size in shapes)
    if largest > LARGEST_GROUP:
        return math.inf
    sampling = 30 * points_needed(largest) * sum(table.shape[1] + 50 for _, table in side.moves)
    return sampling + sum(4e4 * size + n * size**2 * (200 + size / 3) for n, size in shapes)


def _symmetry_keys(side: Side, first: list[PauliString]) -> list[int]:
    """Label each coefficient by how it changes sign when angles do.

    Conjugating by a string negates the angles whose axes it anticommutes with, provided that it
    treats alike the axes of each angle, and also the first strings, and commutes with fixed axes.
    Labels add up under products.
    They only save work: relations within groups hold however the groups were chosen.
    """
    axes: dict[int, list[PauliString]] = {-1: first}
    for turn, _ in side.moves:
        axes.setdefault(turn.angle, [] if turn.fixed is None else [IDENTITY]).append(turn.axis)
    width = support(string for group in axes.values() for string in group).bit_length()
    ignored: list[int] = []

    def key(x: int, z: int) -> int:
        vector = x << width | z
        for other in ignored:
            vector = min(vector, vector ^ other)
        return vector

    for (a, b), *others in axes.values():
        for x, z in others:
            if rest := key(x ^ a, z ^ b):
                ignored.append(rest)
    return [key(*string) for string in side.strings]
