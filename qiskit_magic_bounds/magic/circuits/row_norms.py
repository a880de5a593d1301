"""The row norms of one tensor factor: exact for given angles, and bounded over free ones.

``docs/proofs/magic.md`` proves the bounds.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.magic.channels import kraus_row_norms, power_work
from qiskit_magic_bounds.magic.circuits import ptm
from qiskit_magic_bounds.magic.circuits.path_vector import (
    MAX_WIDTH,
    AbsoluteTransfer,
    PathVector,
    single_paths,
    step_transfer,
)
from qiskit_magic_bounds.magic.circuits.tensor_factors import LocalStep, TensorFactor
from qiskit_magic_bounds.magic.group_norm import cap, row_norms
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution

#: The angle of each step of a factor: ``None`` where it is free, and 0 for a channel.
Angles = tuple[float | None, ...]

#: The widest factor for which the positions of the non-zero entries are tracked.
SUPPORT_WIDTH = 6

_DENSE_WIDTH = 3
_UNITARY_WIDTH = 11


def exact_rows(block: TensorFactor, angles: Sequence[float], p: float, budget: Budget) -> Floats:
    """Give the logarithm of each row's norm, or raise :class:`OverBudgetError`."""
    if block.rank > 2 * MAX_WIDTH or block.width > MAX_WIDTH:
        raise OverBudgetError
    if block.width <= _DENSE_WIDTH:
        budget.spend(3 * 16**block.width * len(angles))
        return row_norms(ptm.matrices(block.ops, block.width, np.array([angles]))[0], p)
    if single_paths(block):
        return _path_rows(block, tuple(angles), p, budget)
    work = (3 + power_work(p)) * 16**block.width
    if block.unitary and block.width <= _UNITARY_WIDTH and budget.affords(work):
        budget.spend(4**block.width * 4 * len(angles))
        with suppress(OverBudgetError):
            return kraus_row_norms(ptm.unitary(block, angles)[None], p, budget)
    return ptm.sparse_rows(block, angles, p, budget)


def _path_rows(block: TensorFactor, angles: Angles, p: float, budget: Budget) -> Floats:
    moves = [step_transfer(op, angle) for op, angle in zip(block.ops, angles, strict=True)]
    vector = PathVector(moves, block.width, p, budget)
    for move in moves:
        vector.apply(move)
    return vector.finish()


class Supports:
    """The sparsity pattern of a transfer matrix at any angles, with each row packed into bits."""

    def __init__(self, width: int) -> None:
        self._width, self._bits = width, _identity(width)
        self._uniform = False  # whether all rows but I are equal, so that no rotation changes any

    def apply(self, op: LocalStep, move: AbsoluteTransfer, budget: Budget) -> bool:
        """Follow a step, whose ``step_transfer`` is ``move``. Tell if the pattern has changed."""
        if self._uniform and not isinstance(op.part, Channel):
            return False
        start = self._bits.tobytes()
        if not isinstance(op.part, Evolution):
            self._follow(move, budget)
            now, row = self._bits.tobytes(), self._bits[0].nbytes
            self._uniform = now[row:-row] == now[2 * row :]
            return now != start
        # Both the exponential and any product formula stay within what its terms can reach.
        before = None
        while before != (before := self._bits.tobytes()):
            for axis in op.axes:
                self._follow(step_transfer(op._replace(axes=(axis,)), None), budget)
        return before != start

    def caps(self, p: float) -> Floats:
        """Bound the logarithm of each row's norm by its number of entries."""
        counts = np.add.reduce(np.bitwise_count(self._bits), 1, float)
        return cap(2, p) * np.log2(np.maximum(counts, 1))

    def table(self) -> NDArray[np.uint8]:
        """Give a matrix with 1 where there can be an entry."""
        return np.unpackbits(self._bits.view(np.uint8), 1, len(self._bits), "little")

    def _follow(self, move: AbsoluteTransfer, budget: Budget) -> None:
        budget.spend(4 * self._bits.size * len(move.shifts))
        bits = np.empty_like(self._bits)
        for rows, sizes, columns in move.entries(self._width, 2**16 // bits.shape[1]):
            reached = self._bits.take(columns, 0)
            reached[(sizes if sizes.ndim == 2 else sizes.max(0)) == 0] = 0
            np.bitwise_or.reduce(reached, out=bits[rows])
        self._bits = bits


@cache
def _identity(width: int) -> NDArray[np.uint64]:
    rows = np.arange(4**width)
    bits = np.zeros((4**width, -(-(4**width) // 64)), "<u8")
    bits[rows, rows // 64] = 1 << (rows % 64).astype("<u8")
    return bits


def bounded_rows(block: TensorFactor, angles: Angles, p: float, budget: Budget) -> Floats:
    """Bound the logarithm of each row's norm over free angles, or raise ``OverBudgetError``."""
    if block.rank > 2 * MAX_WIDTH or (width := block.width) > MAX_WIDTH:
        raise OverBudgetError
    if single_paths(block):
        logs = _path_rows(block, angles, p, budget)
        # Row norms of 2^(k/2), the usual case, stay free of rounding.
        unit = cap(2, p) or 1.0
        clean = np.round(logs / unit) * unit
        return np.where(np.abs(logs.clip(-1e300) - clean) <= 1e-14, clean, logs)
    moves = [step_transfer(op, angle) for op, angle in zip(block.ops, angles, strict=True)]
    low = min(p, 1.0)
    vector = PathVector(moves, width, low, budget)
    affordable = width <= SUPPORT_WIDTH and budget.affords(16**width // 4 * len(moves))
    supports = Supports(width) if affordable else None
    limits: Floats | float = 0.0 if supports else cap(block.entries, low)
    for op, move in zip(block.ops, moves, strict=True):
        if supports and supports.apply(op, move, budget):
            limits = supports.caps(low)
        if not (evolution := isinstance(op.part, Evolution)):
            vector.apply(move)
        vector.limit(limits, replace=evolution)
    logs = vector.finish()
    if p > 1:  # between the 1-norm and the 2-norm, which is at most 1
        logs = np.minimum(logs, max(2 / p - 1, 0.0) * logs.clip(0))
    if supports:
        caps = limits if p == low else supports.caps(p)
        logs = np.where(logs < caps - 1e-14, logs, caps)
    return logs
