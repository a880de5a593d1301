"""Pauli transfer matrices and unitaries of tensor factors whose angles are all given.

The string ``(x, z)`` on ``width`` qubits has the index ``x << width | z``. Rows are output strings.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.magic.circuits.tensor_factors import LocalStep, TensorFactor, local_steps
from qiskit_magic_bounds.magic.group_norm import row_norms
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, strings_by_code
from qiskit_magic_bounds.model.representation.gate_parts import Channel, GatePart
from qiskit_magic_bounds.model.representation.transfer_matrices import by_shift
from qiskit_magic_bounds.pauli.arrays import key_powers, syndromes, to_key, to_keys
from qiskit_magic_bounds.pauli.matrices import rotation_product
from qiskit_magic_bounds.pauli.strings import PauliString, from_label

_SPARSE_ENTRIES = 2**24
_CHUNK_ENTRIES = 2**19
_SPARSE_PRODUCT = 12
_SAMPLE = 32


def channel_probes(axes: Sequence[PauliString]) -> tuple[PauliString, ...]:
    """Give the strings whose syndrome is the code of a string on the channel with these axes."""
    return tuple([axes[position ^ 1] for position in range(len(axes))])


def _places(
    axes: Sequence[PauliString], signs: Sequence[int], used: Sequence[int], width: int
) -> tuple[Indices, Indices, Indices]:
    """Give each row's code on a channel, and its columns and signs for the ``used`` shifts."""
    images, flips = strings_by_code(axes, signs)
    rows, strings = np.arange(4**width), to_keys(images, width)
    local = syndromes(rows, channel_probes(axes), width)
    own = np.array(flips)[local] * (1 - key_powers(strings[local], rows, width))
    columns = np.bitwise_xor(rows, strings[list(used), None])
    return local, columns, own * own[columns]


_cached_places = lru_cache(maxsize=1024)(_places)


def _entries(op: LocalStep, width: int, angles: Floats) -> tuple[Indices, Floats]:
    """Give the columns ``[j, row]`` and the values ``[circuit, j, row]`` of a step's entries."""
    if isinstance(op.part, Channel):
        used, table = op.part.fact(by_shift)
        place = _cached_places if width <= 3 else _places
        local, columns, signs = place(op.axes, op.signs, tuple(used.tolist()), width)
        values = table.swapaxes(-1, -2).take(local, -1) * signs
        return columns, values.reshape(-1, *columns.shape)
    rows = np.arange(4**width)
    axis = to_key(op.axes[0], width)
    power = key_powers(axis, rows, width)
    values = np.empty((len(angles), 2, len(rows)))
    values[:, 0] = np.where(power & 1, np.cos(angles)[:, None], 1.0)
    values[:, 1] = np.sin(op.signs[0] * angles)[:, None] * ((power & 1) * (power - 2))
    return np.array([rows, rows ^ axis]), values


@cache
def _rotation_terms(axis: PauliString, sign: int, width: int) -> Floats:
    """Give the flattened ``A, B, C`` for which a rotation's matrix is ``A + B·cos + C·sin``."""
    rows = np.arange(4**width)
    power = key_powers(to_key(axis, width), rows, width)
    terms = np.zeros((3, len(rows), len(rows)))
    terms[power & 1, rows, rows] = 1
    terms[2, rows, rows ^ to_key(axis, width)] = sign * (power & 1) * (power - 2)
    return terms.reshape(3, -1)


def matrices(ops: Sequence[LocalStep], width: int, angles: Floats) -> Floats:
    """Give the steps' transfer matrix for each line of ``angles``, which has a column a step."""
    matrix = np.eye(4**width)[None]
    factors = np.stack((np.ones_like(angles), np.cos(angles), np.sin(angles)), -1)
    for position, (op, column) in enumerate(zip(ops, angles.T, strict=True)):
        if width <= 2 and not isinstance(op.part, Channel):
            step = factors[:, position] @ _rotation_terms(op.axes[0], op.signs[0], width)
            matrix = step.reshape(-1, 4**width, 4**width) @ matrix
            continue
        columns, values = _entries(op, width, column)
        total = values[:, 0, :, None] * matrix[:, columns[0]]
        for j in range(1, len(columns)):
            total += values[:, j, :, None] * matrix[:, columns[j]]
        matrix = total
    return np.broadcast_to(matrix, (len(angles), *matrix.shape[1:]))


def transfer_matrix_on_wires(parts: Sequence[GatePart], angles: Floats, width: int) -> Floats:
    """Give the transfer matrix of parts, Clifford ones included, in the order of Qiskit's PTM."""
    frame = CliffordFrame(width)
    matrix = matrices(local_steps(parts, frame), width, angles[None])[0]
    labels = product("IXYZ", repeat=width)
    strings = [from_label("".join(label)) for label in labels]
    pulled, signs = zip(*map(frame.pull, strings), strict=True)
    rows, columns = ([to_key(string, width) for string in side] for side in (pulled, strings))
    return np.array(signs)[:, None] * matrix[np.ix_(rows, columns)]


def entries_per_row(block: TensorFactor) -> int:
    """Count the entries in one row of each step, which measures the work of applying them."""
    parts = (step.part for step in block.steps)
    return sum(len(part.fact(by_shift)[0]) if isinstance(part, Channel) else 2 for part in parts)


def unitary(block: TensorFactor, angles: Sequence[float]) -> NDArray[np.complex128]:
    """Multiply out a tensor factor that holds only rotations."""
    turns = ((op.axes[0], op.signs[0] * a) for op, a in zip(block.ops, angles, strict=True))
    return rotation_product(turns, np.eye(2**block.width, dtype=complex))


def sparse_rows(block: TensorFactor, angles: Sequence[float], p: float, budget: Budget) -> Floats:
    """Give the logarithms of a factor's row norms, by propagating a few rows at a time."""
    from scipy.sparse import csr_array

    size = 4**block.width
    if size * entries_per_row(block) > _SPARSE_ENTRIES:
        raise OverBudgetError
    budget.spend(50 * size * entries_per_row(block))
    steps = []
    for op, angle in zip(block.ops[::-1], angles[::-1], strict=True):
        columns, values = _entries(op, block.width, np.array([angle]))
        starts = np.arange(size + 1) * len(columns)
        step = csr_array((values[0].T.ravel(), columns.T.ravel(), starts), (size, size))
        step.eliminate_zeros()
        steps.append(step)

    def carry(rows: Indices) -> tuple[Floats, float, int]:
        """Give the norms, the work for each row, and the most entries held for each."""
        held: Any = steps[0][rows]
        work, peak = 0.0, 1
        for step in steps[1:]:
            if not isinstance(held, np.ndarray) and _SPARSE_PRODUCT * held.nnz > len(rows) * size:
                held = held.toarray(order="F")
            cost = 1 if isinstance(held, np.ndarray) else _SPARSE_PRODUCT
            work += cost * held.size * step.nnz / size
            held = held @ step
            peak = max(peak, held.size // len(rows))
        if not isinstance(held, np.ndarray):
            counts = np.diff(held.indptr)
            filled = np.arange(counts.max(initial=1)) < counts[:, None]
            data, held = held.data, np.zeros(filled.shape)
            held[filled] = data
        return row_norms(held, p), work / len(rows), peak

    # A fair sample of the rows tells what the others will cost.
    sample, rest = np.split(np.random.default_rng(0).permutation(size), [_SAMPLE])
    result = np.empty(size)
    result[sample], work, peak = carry(sample)
    budget.spend(min(work * _SAMPLE, budget.left))
    budget.spend(work * len(rest))
    chunks = np.array_split(rest, 1 + len(rest) // max(_SAMPLE, _CHUNK_ENTRIES // peak))
    with progress("Transfer matrix", len(chunks)) as advance:
        for rows, (norms, _, _) in zip(chunks, on_all_cores(carry, chunks), strict=True):
            result[rows] = norms
            advance(1)
    return result
