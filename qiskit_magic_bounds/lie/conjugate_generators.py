"""Conjugate, or *dress*, generators through the fixed non-Clifford rotations before them.

All generators then act at the front of the circuit, where their commutators can be taken. This is
done both modulo a prime, where cos² + sin² is exactly 1, and in floating point.
"""

from __future__ import annotations

import cmath
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK, PYTHON_STEP
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.lie.closure.prime_field import ExactSum, Residues
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    GeneratorSequence,
    strings_of,
)
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.string_table import StringTable
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, support

#: How many generators share a table, and the size up to which it may keep cancelled strings.
_BATCH, _FEW_STRINGS = 16, 256
#: Dressing stops early unless this many more rotations can be afforded. Later ones may cost less.
_FORESEEN = 8


class _Turn(NamedTuple):
    """A fixed rotation, with the residues of its cosine and sine."""

    axis: PauliString
    angle: float
    cos: int
    sin: int


class Dressed(NamedTuple):
    """A sum modulo the prime, and in floating point without the terms that are only rounding."""

    exact: ExactSum
    floats: PauliSum


def trim_back(sequence: GeneratorSequence) -> GeneratorSequence:
    """Drop the rotations that commute to the end, which dress nothing."""
    return trim_front(sequence[::-1])[::-1]


def trim_front(sequence: GeneratorSequence) -> GeneratorSequence:
    """Drop the rotations that commute to the front, which only conjugate the entire algebra."""
    rotations = sum(isinstance(item, FixedRotation) for item in sequence)
    kept: GeneratorSequence = []
    before = Span()
    for position, item in enumerate(sequence):
        if not rotations:
            return kept + sequence[position:]
        if isinstance(item, FixedRotation):
            rotations -= 1
            if before.commutes(item.axis):
                continue
        kept.append(item)
        for string in strings_of(item):
            before.add(string)
    return kept


def dress(sequence: GeneratorSequence, residues: Residues, budget: Budget) -> Iterator[Dressed]:
    """Yield the distinct generators, dressed to the front of the circuit."""
    seen = set()
    for generator in _in_batches(trim_back(sequence), residues, budget):
        if generator.exact and (key := frozenset(generator.exact.items())) not in seen:
            budget.spend(2 * PYTHON_STEP * len(key))
            seen.add(key)
            yield generator


def float_generators(sequence: GeneratorSequence, budget: Budget) -> list[PauliSum]:
    """Give the distinct dressed generators in floating point."""
    return [generator.floats for generator in dress(sequence, Residues(), budget)]


def _in_batches(
    sequence: GeneratorSequence, residues: Residues, budget: Budget
) -> Iterator[Dressed]:
    """Dress each generator. Neighbours spread over the same strings, so they share a table."""
    turns: list[_Turn] = []
    batch: list[tuple[int, Dressed]] = []  # each after the number of rotations before it
    for item in sequence:
        if isinstance(item, FixedRotation):
            budget.spend(50 * PYTHON_STEP)
            turns.append(_Turn(item.axis, item.angle, *residues.cos_sin(item.angle)))
            continue
        exact = residues.sum(item.terms)
        generator = Dressed(exact, {string: item.terms[string] for string in exact})
        if not turns:
            yield generator
            continue
        batch.append((len(turns), generator))
        if len(batch) == _BATCH or item is sequence[-1]:
            yield from _carry_to_front(batch, turns, residues.prime, budget)
            batch = []


def _carry_to_front(
    batch: list[tuple[int, Dressed]], turns: list[_Turn], prime: int, budget: Budget
) -> Iterator[Dressed]:
    """Dress generators as the columns of two arrays, with a row for each string of a table."""
    budget.spend(5 * CALL_WORK + PYTHON_STEP * len(turns))
    wires = [(support(s for _, own in batch for s in own.exact), support(t.axis for t in turns))]
    table, used, tidy = StringTable([], wires), 0, _FEW_STRINGS
    exact, floats = np.zeros((0, len(batch)), np.int64), np.zeros((0, len(batch)))
    column = len(batch)
    for left in range(len(turns), 0, -1):
        while column and batch[column - 1][0] == left:
            column -= 1
            entering = batch[column][1]
            rows = table.number(table.pack(entering.exact))
            exact, floats = table.padded(exact), table.padded(floats)
            exact[rows, column] = list(entering.exact.values())
            floats[rows, column] = list(entering.floats.values())
            used |= support(entering.exact)
        axis, angle, cos, sin = turns[left - 1]
        if not (axis[0] | axis[1]) & used:
            continue
        work = table.size * (table.look_up_work + 20 * len(batch))
        if not budget.affords(work * min(left, _FORESEEN)):
            raise OverBudgetError
        budget.spend(CALL_WORK + work)
        first, second = table.planes(axis)
        if not len(first):
            continue
        require_memory(4 * table.size * len(batch))
        used |= axis[0] | axis[1]
        exact, floats = table.padded(exact), table.padded(floats)
        a, b = exact.take(first, 0), exact.take(second, 0)
        exact[first], exact[second] = (cos * a - sin * b) % prime, (cos * b + sin * a) % prime
        turned = (floats.take(first, 0) + 1j * floats.take(second, 0)) * cmath.rect(1, angle)
        floats[first], floats[second] = turned.real, turned.imag
        if table.size > tidy:  # strings whose terms have cancelled must not spread further
            held = np.asarray(exact.any(axis=1))
            if 2 * np.count_nonzero(held) <= table.size:
                table = StringTable(list(compress(table.strings(), held)), wires)
                exact, floats = exact[held], floats[held]
            tidy = max(_FEW_STRINGS, 3 * table.size // 2)
    strings = table.strings()
    for residues, values in zip(exact.T, floats.T, strict=True):
        kept = residues.nonzero()[0]
        own = [strings[row] for row in kept.tolist()]
        yield Dressed(
            dict(zip(own, residues[kept].tolist(), strict=True)),
            dict(zip(own, values[kept].tolist(), strict=True)),
        )
