"""Sums over Pauli paths, computed by propagating a vector with one entry for each string.

The vector is multiplied by the absolute values of each step's transfer matrix. This gives the path
norm (Bu et al., Eq. 21), and bounds on row norms that hold for all angles.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import COMPILER_WORK, PYTHON_STEP
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.magic.circuits.tensor_factors import LocalStep, TensorFactor
from qiskit_magic_bounds.magic.group_norm import ZERO
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution
from qiskit_magic_bounds.model.representation.transfer_matrices import by_shift
from qiskit_magic_bounds.pauli.arrays import syndromes, to_keys
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, products

#: Two vectors on this many qubits take a gigabyte.
MAX_WIDTH = 13

_WORTH_COMPILING = 2**25
_COMPILED_ORDERS = 1, 2, math.inf
_CHUNK = 2**19
_RUN = 2**10
_CACHED_ENTRIES = 2**13
_TURNING = np.array([[1.0, 0.0], [1.0, 1.0]])


class AbsoluteTransfer(NamedTuple):
    """The absolute values of a transfer matrix's entries, stored sparsely.

    A row's *syndrome* is the mask of the ``probes`` with which its string anticommutes.

    Attributes:
        probes: The strings whose syndrome ``s`` decides the entries of a row.
        shifts: The strings that take a row to the columns of its entries; none if not known.
        weights: The magnitude ``[s, j]`` of the entry for ``shifts[j]``, or a stack of such tables.
        free: Whether ``weights`` only marks the entries, of a row of length at most 1.
    """

    probes: tuple[PauliString, ...]
    shifts: tuple[PauliString, ...]
    weights: Floats
    free: bool

    def entries(self, width: int, most: int = 2**16) -> Iterator[tuple[slice, Floats, Indices]]:
        """Yield some rows at a time, with the magnitudes and the columns ``[j, row]`` in them."""
        size, step = 4**width, max(1, most // len(self.shifts))
        pattern = _cached_pattern if size * len(self.shifts) <= _CACHED_ENTRIES else _pattern
        for start in range(0, size, step):
            end = min(start + step, size)
            classes, columns = pattern(self.probes, self.shifts, width, start, end)
            yield slice(start, end), self.weights.swapaxes(-1, -2).take(classes, -1), columns


def _pattern(
    probes: Sequence[PauliString], shifts: Sequence[PauliString], width: int, start: int, end: int
) -> tuple[Indices, Indices]:
    rows = np.arange(start, end)
    return syndromes(rows, probes, width), rows ^ to_keys(shifts, width)[:, None]


_cached_pattern = lru_cache(maxsize=256)(_pattern)


def channel_probes(axes: Sequence[PauliString]) -> tuple[PauliString, ...]:
    """Give the strings whose syndrome is the code of a string on the channel with these axes."""
    return tuple([axes[position ^ 1] for position in range(len(axes))])


def step_transfer(op: LocalStep, angle: float | None) -> AbsoluteTransfer:
    """Describe a channel, an evolution, or a rotation whose angle is free if it is ``None``."""
    if isinstance(op.part, Channel):
        used, sizes = op.part.fact(_sizes)
        shifts = tuple(map(products(op.axes).__getitem__, used))
        return AbsoluteTransfer(channel_probes(op.axes), shifts, sizes, False)
    if isinstance(op.part, Evolution):
        return AbsoluteTransfer((), (), _TURNING, True)
    if angle is None:
        return free_rotation(op.axes[0])
    sizes = np.array([1.0, 0.0, abs(math.cos(angle)), abs(math.sin(angle))]).reshape(2, 2)
    return AbsoluteTransfer(op.axes, (IDENTITY, op.axes[0]), sizes, False)


def free_rotation(axis: PauliString) -> AbsoluteTransfer:
    """Describe a rotation by any angle."""
    return AbsoluteTransfer((axis,), (IDENTITY, axis), _TURNING, True)


def _sizes(matrix: Floats) -> tuple[list[int], Floats]:
    used, table = by_shift(matrix)
    return used.tolist(), np.abs(table)


def single_paths(block: TensorFactor) -> bool:
    """Tell whether at most one path joins a row to a column, so that no entries interfere."""
    span = Span()
    for step in block.steps:
        if isinstance(step.part, Evolution):
            return False
        shifts = step.axes
        if isinstance(step.part, Channel):
            shifts = tuple(Span(step_transfer(step, None).shifts).basis)
        if not all(map(span.add, shifts)):
            return False
    return True


def charge(moves: Sequence[AbsoluteTransfer], width: int, p: float, budget: Budget) -> bool:
    """Spend the work of applying these matrices, and tell whether to use the compiled loop."""
    if width > MAX_WIDTH:
        raise OverBudgetError
    entries = 4**width * sum(len(move.shifts) for move in moves)
    compiled = width > 5 and entries > _WORTH_COMPILING and budget.affords(COMPILER_WORK)
    fast = 4**width * sum(len(m.shifts) for m in moves if _order(m, p) in _COMPILED_ORDERS)
    work = 2 * fast + 15 * (entries - fast) if compiled else 15 * entries
    budget.spend(work + 100 * PYTHON_STEP * len(moves))
    return compiled


def _power(p: float) -> float:
    """Give the power in which norms are stored: ``p`` makes a step linear, but may underflow."""
    return p if p <= 4 else 1.0


def _order(move: AbsoluteTransfer, p: float) -> float:
    """Give the order of the norm by which a step combines the stored numbers."""
    if move.free:  # Hölder's inequality, for a row of length at most 1
        return 2 / (2 - p) if p < 2 else math.inf
    return p / _power(p)


def follow_paths(
    moves: Sequence[AbsoluteTransfer],
    width: int,
    p: float,
    budget: Budget,
    *,
    unital: bool = False,
    limits: Iterable[Floats | float] = (),
) -> Floats:
    """Give, for each string, the logarithm of the ``p``-norm over all paths that end in it.

    ``unital`` leaves out the paths from the identity. After each move, the norms are cut to the
    next of ``limits``, which are logarithms too. If the moves hold stacks, so does the result.
    """
    compiled, power = charge(moves, width, p, budget), _power(p)
    stack = max((move.weights.shape[:-2] for move in moves), default=())
    values = np.ones((*stack, 4**width))
    values[..., 0] = not unital  # no other row of a unital channel reads this one
    spare, log2_scale = np.empty_like(values), 0.0
    with progress("Pauli paths", len(moves)) as advance:
        for count, (move, limit) in enumerate(zip_longest(moves, limits), 1):
            if move.shifts:
                _apply(move, values, spare, width, p, compiled)
                values, spare = spare, values
            else:
                values[..., 1:] = np.inf
            if limit is not None:
                exponents = np.minimum(np.maximum(limit * power - log2_scale, -400), 400)
                np.minimum(values, np.exp2(exponents), out=values)
            # Rescale before a deep circuit overflows. What would underflow is rounded up.
            if count % 4 == 0 and (top := values.max()) and not 1e-9 < top < 1e9:
                exponent = math.frexp(top)[1]
                np.ldexp(values, -exponent, out=values)
                np.maximum(values, 1e-120, out=values, where=values > 0)
                log2_scale += exponent
            advance(1)
    with np.errstate(divide="ignore"):
        np.log2(values, out=values)  # in place, since the vector may fill much of the memory
    values += log2_scale
    values /= power
    return values


def _apply(
    move: AbsoluteTransfer, values: Floats, out: Floats, width: int, p: float, compiled: bool
) -> None:
    """Extend the paths by one matrix."""
    order = _order(move, p)
    if not move.free and p != 1:
        weights = np.where(move.weights < ZERO, 0, move.weights) if p < 1 else move.weights
        move = move._replace(weights=weights ** _power(p))
    if not (compiled and order in _COMPILED_ORDERS):
        for rows, sizes, columns in move.entries(width):
            out[..., rows] = _norm(sizes * values.take(columns, -1), order)
        return
    from qiskit_magic_bounds.magic.jit import move_rows

    weights, shifts = np.ascontiguousarray(move.weights.T), to_keys(move.shifts, width)
    fine = syndromes(np.arange(_RUN), move.probes, width)
    coarse = syndromes(np.arange(0, len(out), _RUN), move.probes, width)
    step = max(_RUN, _CHUNK >> len(shifts).bit_length() - 1)

    def run(start: int) -> None:
        runs = coarse[start // _RUN : (start + step) // _RUN]
        move_rows(values, out, start, runs, fine, shifts, weights, order)

    list(on_all_cores(run, range(0, len(out), step)))


def _norm(terms: Floats, order: float) -> Floats:
    """Take the norm along the last axis but one."""
    if order == 1:
        return np.add.reduce(terms, -2)
    if order == 2:
        return np.sqrt(np.add.reduce(terms * terms, -2))
    largest = terms.max(-2)
    if order == math.inf:
        return largest
    scaled = terms / np.where(largest > 0, largest, 1)[..., None, :]
    return largest * (scaled**order).sum(-2) ** (1 / order)
