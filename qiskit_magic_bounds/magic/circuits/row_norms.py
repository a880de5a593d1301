"""The row norms of one tensor factor: exact for given angles, and bounded over free ones.

``docs/proofs/magic.md`` proves the bounds. In a transfer matrix, rows are output strings, and the
string ``(x, z)`` on ``width`` qubits has the index ``x << width | z``.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.magic.channels import kraus_row_norms, power_work
from qiskit_magic_bounds.magic.circuits.path_vector import (
    AbsoluteTransfer,
    channel_probes,
    charge,
    follow_paths,
    free_rotation,
    single_paths,
    step_transfer,
)
from qiskit_magic_bounds.magic.circuits.tensor_factors import LocalStep, TensorFactor, local_steps
from qiskit_magic_bounds.magic.group_norm import cap, row_norms
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, strings_by_code
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution, GatePart
from qiskit_magic_bounds.model.representation.transfer_matrices import by_shift
from qiskit_magic_bounds.pauli.arrays import key_powers, syndromes, to_key, to_keys
from qiskit_magic_bounds.pauli.matrices import rotation_product
from qiskit_magic_bounds.pauli.strings import PauliString, from_label

#: The angle of each step of a factor: ``None`` where it is free, and 0 for a channel.
Angles = tuple[float | None, ...]

#: The widest factor for which the positions of the non-zero entries are tracked.
SUPPORT_WIDTH = 6

#: The widest factors that are measured from a dense transfer matrix, and from their unitary.
_DENSE_WIDTH, _UNITARY_WIDTH = 3, 11
#: The most entries in all sparse matrices of a factor, and in the rows that are carried at once.
_SPARSE_ENTRIES, _CHUNK_ENTRIES = 2**24, 2**19


def exact_rows(
    block: TensorFactor, ops: list[LocalStep], angles: Sequence[float], p: float, budget: Budget
) -> Floats:
    """Give the logarithm of each row's norm, or raise :class:`OverBudgetError`.

    ``ops`` are the factor's steps, with the noise that is meant.
    """
    if block.width <= _DENSE_WIDTH:
        budget.spend(3 * 16**block.width * len(angles))
        return row_norms(transfer_matrices(ops, block.width, np.array([angles]))[0], p)
    if single_paths(block):
        return follow_paths(list(map(step_transfer, ops, angles)), block.width, p, budget)
    work = (3 + power_work(p)) * 16**block.width
    if block.unitary and block.width <= _UNITARY_WIDTH and budget.affords(work):
        budget.spend(4**block.width * 4 * len(angles))
        turns = ((op.axes[0], op.signs[0] * a) for op, a in zip(ops, angles, strict=True))
        unitary = rotation_product(turns, np.eye(2**block.width, dtype=complex))
        with suppress(OverBudgetError):
            return kraus_row_norms(unitary[None], p, budget)
    size = 4**block.width
    if size * entries_per_row(block) > _SPARSE_ENTRIES or not budget.affords(size**2 * len(ops)):
        raise OverBudgetError
    budget.spend(50 * size * entries_per_row(block))
    return _sparse_rows(ops, block.width, angles, p, budget)


def _entries(op: LocalStep, width: int, angles: Floats) -> tuple[Indices, Floats]:
    """Give the columns ``[j, row]`` and the values ``[circuit, j, row]`` of a step's entries."""
    rows = np.arange(4**width)
    if isinstance(op.part, Channel):
        used, table = op.part.fact(by_shift)
        images, flips = strings_by_code(op.axes, op.signs)
        strings, local = to_keys(images, width), syndromes(rows, channel_probes(op.axes), width)
        signs = np.array(flips)[local] * (1 - key_powers(strings[local], rows, width))
        columns = np.bitwise_xor(rows, strings[used, None])
        values = table.swapaxes(-1, -2).take(local, -1) * signs * signs[columns]
        return columns, values.reshape(-1, *columns.shape)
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


def transfer_matrices(ops: Sequence[LocalStep], width: int, angles: Floats) -> Floats:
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
    matrix = transfer_matrices(local_steps(parts, frame), width, angles[None])[0]
    labels = product("IXYZ", repeat=width)
    strings = [from_label("".join(label)) for label in labels]
    pulled, signs = zip(*map(frame.pull, strings), strict=True)
    rows, columns = ([to_key(string, width) for string in side] for side in (pulled, strings))
    return np.array(signs)[:, None] * matrix[np.ix_(rows, columns)]


def entries_per_row(block: TensorFactor) -> int:
    """Count the entries in one row of each step, which measures the work of applying them."""
    parts = (step.part for step in block.steps)
    return sum(len(part.fact(by_shift)[0]) if isinstance(part, Channel) else 2 for part in parts)


def _sparse_rows(
    ops: list[LocalStep], width: int, angles: Sequence[float], p: float, budget: Budget
) -> Floats:
    """Give the logarithms of a factor's row norms, by propagating a few rows at a time."""
    from scipy.sparse import csr_array

    size, steps = 4**width, []
    for op, angle in zip(ops[::-1], angles[::-1], strict=True):
        columns, values = _entries(op, width, np.array([angle]))
        starts = np.arange(size + 1) * len(columns)
        step = csr_array((values[0].T.ravel(), columns.T.ravel(), starts), (size, size))
        step.eliminate_zeros()
        steps.append(step)

    budget.spend(size * sum(step.nnz for step in steps))

    def carry(rows: slice) -> Floats:
        held = steps[0][rows].toarray(order="F")
        for step in steps[1:]:
            held = held @ step
        return row_norms(held, p)

    result = []
    with progress("Transfer matrix", size) as advance:
        for norms in on_all_cores(carry, chunks(size, _CHUNK_ENTRIES // size)):
            result.append(norms)
            advance(len(norms))
    return np.concatenate(result)


def bounded_rows(
    block: TensorFactor, ops: list[LocalStep], angles: Angles, p: float, budget: Budget
) -> Floats:
    """Bound the logarithm of each row's norm over free angles, or raise ``OverBudgetError``."""
    width, moves = block.width, list(map(step_transfer, ops, angles))
    if single_paths(block):
        logs = follow_paths(moves, width, p, budget)
        # Row norms of 2^(k/2), the usual case, stay free of rounding.
        unit = cap(2, p) or 1.0
        clean = np.round(logs / unit) * unit
        return np.where(np.abs(logs.clip(-1e300) - clean) <= 1e-14, clean, logs)
    low, forecast = min(p, 1.0), Budget(budget.left)
    charge(moves, width, low, forecast)
    # After each step, the number of a row's entries caps its norm. These are its logarithms.
    entries: list[Any] = [math.log2(block.entries)] * len(moves)
    if width <= SUPPORT_WIDTH and forecast.affords(16**width // 4 * len(moves)):
        entries = list(_count_entries(block, moves, budget))
    logs = follow_paths(moves, width, low, budget, limits=(cap(2, low) * e for e in entries))
    if p > 1:  # between the 1-norm and the 2-norm, which is at most 1
        logs = np.minimum(logs, max(2 / p - 1, 0.0) * logs.clip(0))
    caps = cap(2, p) * entries[-1]
    return np.where(logs < caps - 1e-14, logs, caps)


def _count_entries(
    block: TensorFactor, moves: list[AbsoluteTransfer], budget: Budget
) -> Iterator[Floats]:
    """Yield, after each step, the logarithm of how many entries each row can have at any angles."""

    def after(move: AbsoluteTransfer, pattern: NDArray[np.uint64]) -> NDArray[np.uint64]:
        budget.spend(4 * pattern.size * len(move.shifts))
        result = np.empty_like(pattern)
        for rows, sizes, columns in move.entries(block.width, 2**16 // pattern.shape[1]):
            reached = pattern.take(columns, 0)
            reached[(sizes if sizes.ndim == 2 else sizes.max(0)) == 0] = 0
            np.bitwise_or.reduce(reached, out=result[rows])
        return result

    # Each row of the matrix is packed into bits, which are set where it can have an entry.
    pattern, settled = _identity(block.width), False
    for op, move in zip(block.ops, moves, strict=True):
        if isinstance(op.part, Channel) or not settled:
            if isinstance(op.part, Evolution):
                # The exponential and any product formula stay within what its terms can reach.
                before = None
                while before != (before := pattern.tobytes()):
                    for axis in op.axes:
                        pattern = after(free_rotation(axis), pattern)
            else:
                pattern = after(move, pattern)
            logs = np.log2(np.maximum(np.add.reduce(np.bitwise_count(pattern), 1, float), 1))
            # Once all rows but I are equal, no rotation changes any.
            settled = pattern[1:-1].tobytes() == pattern[2:].tobytes()
        yield logs


@cache
def _identity(width: int) -> NDArray[np.uint64]:
    rows = np.arange(4**width)
    bits = np.zeros((4**width, -(-(4**width) // 64)), "<u8")
    bits[rows, rows // 64] = 1 << (rows % 64).astype("<u8")
    return bits
