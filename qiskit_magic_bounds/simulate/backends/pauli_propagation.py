"""Steps in the Heisenberg picture, on the Pauli strings that an observable can become.

This picture takes noise as it takes gates, and its cost depends on the number of strings, not on
the number of qubits.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import xor

import numpy as np

from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK, PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step, strings_by_code
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution, Rotation
from qiskit_magic_bounds.model.representation.transfer_matrices import by_code
from qiskit_magic_bounds.pauli.arrays import ragged
from qiskit_magic_bounds.pauli.string_table import StringTable, powers
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum, bits, pack, unpack
from qiskit_magic_bounds.simulate.backends.program import (
    LinearMap,
    PlaneRotations,
    Program,
    SparseExponential,
    SparseMap,
)

_WALKS = 2**14


def propagate(
    steps: Sequence[Step], strings: Sequence[PauliString], budget: Budget
) -> tuple[Program, list[PauliString]]:
    """Compile steps into a program that carries an observable from the last to the first.

    Returns:
        The program, and the string for each of its components. ``strings``, which must be
        distinct, come first.
    """
    if not budget.affords(10 * CALL_WORK * sum(isinstance(s.part, Channel) for s in steps)):
        raise OverBudgetError
    table = StringTable(strings, (axis for step in steps for axis in step.axes), budget)
    operations: list[LinearMap] = []
    for step in reversed(steps):
        if isinstance(step.part, Rotation):
            first, second = table.planes(step.axes[0])
            if len(first):
                operations.append(PlaneRotations(first, second, step.part.angle, step.signs[0]))
        elif isinstance(step.part, Evolution):
            operations.append(_evolution(step, step.part, table))
        elif isinstance(step.part, Channel):
            channel = channel_map(step, step.part, table)
            if operations and isinstance(last := operations[-1], SparseMap):
                # Fused noise saves passes, unless the product fills in.
                fused = channel.matrix @ last.matrix
                if fused.nnz <= channel.matrix.nnz + last.matrix.nnz + 4 * table.size:
                    operations[-1] = SparseMap(fused)
                    continue
            operations.append(channel)
        else:
            raise OverBudgetError
    return Program(operations, table.size), table.strings()


def propagate_sums(
    steps: Sequence[Step], sums: Sequence[PauliSum], budget: Budget
) -> tuple[Program, list[PauliString], Floats]:
    """Give :func:`propagate` for the strings of some sums, and a row of coefficients for each."""
    measured = list(dict.fromkeys(string for terms in sums for string in terms)) or [IDENTITY]
    program, strings = propagate(steps, measured, budget)
    require_memory(len(measured) * len(sums))
    column = {string: j for j, string in enumerate(measured)}
    starts = np.zeros((len(sums), len(measured)))
    for row, terms in zip(starts, sums, strict=True):
        row[[column[string] for string in terms]] = list(terms.values())
    return program, strings, starts


def likely_exceeds(steps: Sequence[Step], sums: Sequence[PauliSum], most: int) -> bool:
    """Tell quickly that the sums become more than ``most`` strings. ``False`` proves nothing.

    Random walks from one string, each in one bit of an integer, end on strings that it becomes. If
    those are few, many walks end on the same one.
    """
    rng = random.Random(0)
    x, z = next((string for terms in sums for string in terms if string != IDENTITY), IDENTITY)
    xs, zs = (defaultdict(int, dict.fromkeys(bits(mask), 2**_WALKS - 1)) for mask in (x, z))
    for step in reversed(steps):
        if isinstance(step.part, Rotation):
            x, z = step.axes[0]
            anticommute = reduce(xor, [*(zs[j] for j in bits(x)), *(xs[j] for j in bits(z))], 0)
            turning = anticommute & rng.getrandbits(_WALKS)
            xs.update({j: xs[j] ^ turning for j in bits(x)})
            zs.update({j: zs[j] ^ turning for j in bits(z)})
    ends = set(pack(unpack([0, *xs.values(), *zs.values()], _WALKS).T))
    # On average, no distribution gives more distinct ends than the uniform one.
    return len(ends) > 64 - most * math.expm1(-_WALKS / most)


def _evolution(step: Step, part: Evolution, table: StringTable) -> LinearMap:
    """The exponential applies every term again and again, so sweep until no string is new."""
    while True:
        size = table.size
        terms = zip(step.axes, step.signs, part.terms.values(), strict=True)
        planes = [(*table.planes(axis), sign * value) for axis, sign, value in terms]
        if table.size == size:
            return SparseExponential(planes, size, part.angle)


def channel_map(step: Step, part: Channel, table: StringTable) -> SparseMap:
    """Give the matrix by which a channel maps the coefficients of the table's strings."""
    from scipy.sparse import csc_array, csr_array

    size = table.size
    codes = table.codes(step.axes)
    counts, columns, entries = part.fact(_entries)
    total = int(counts[codes].sum())
    table.budget.spend(10 * CALL_WORK + 20 * total)
    if part.pauli:
        diagonal = np.arange(size + 1, dtype=np.int32)
        values = part.fact(by_code).diagonal()[codes]
        return SparseMap(csr_array((values, diagonal[:-1], diagonal), shape=(size, size)))
    table.budget.spend(10 * PYTHON_STEP * len(counts))
    require_memory(8 * total)
    images, flips = strings_by_code(step.axes, step.signs)
    packed, signs = table.pack(images), np.array(flips)
    sources, places = ragged(counts, codes)
    outputs = columns[places]
    removed = powers(packed[codes], table.rows)
    rests = (packed[codes] ^ table.rows)[sources]
    phases = 1 - ((removed[sources] + powers(packed[outputs], rests)) & 2)
    values = entries[places] * phases * signs[codes[sources]] * signs[outputs]
    targets = table.number(packed[outputs] ^ rests)
    starts = np.append(0, counts[codes].cumsum()).astype(np.int32)
    return SparseMap(csc_array((values, targets, starts), shape=(table.size, size)).tocsr())


def _entries(matrix: Floats) -> tuple[Indices, Indices, Floats]:
    """Give, by codes, the number of entries in each row, and the entries' columns and values."""
    ordered = by_code(matrix)
    kept = np.abs(ordered) > 1e-15
    return kept.sum(axis=1), kept.nonzero()[1], ordered[kept]
