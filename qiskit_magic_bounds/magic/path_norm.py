"""The path norm of a layered circuit, and the norm of all its layers as one channel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import COMPILER_WORK, PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.magic.circuits.norm_cache import NormCache
from qiskit_magic_bounds.magic.circuits.path_vector import (
    MAX_WIDTH,
    AbsoluteTransfer,
    charge,
    follow_paths,
    single_paths,
    step_transfer,
)
from qiskit_magic_bounds.magic.circuits.row_norms import (
    SUPPORT_WIDTH,
    entries_per_row,
    transfer_matrices,
)
from qiskit_magic_bounds.magic.circuits.tensor_factors import TensorFactor, local_steps, split
from qiskit_magic_bounds.magic.group_norm import Norm, Orders, cap, from_rows, tensor
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    Evolution,
    GatePart,
)
from qiskit_magic_bounds.pauli.arrays import syndromes, to_keys
from qiskit_magic_bounds.pauli.span import Span

Layers = Sequence[Sequence[GatePart]]

#: Gives the norm of each layer, in the form that the orders ask for.
NormsAt = Callable[[Orders], Sequence[Norm]]

# The work of cutting one part into tensor factors and moving it to their qubits.
_CUTTING = 250 * PYTHON_STEP


def chain(norms: NormsAt, orders: Orders) -> Norm:
    """Bound the path norm by the last layer's norm times the others' largest rows (Prop. 30)."""
    *earlier, last = norms(orders)
    if earlier and orders.q < math.inf:
        earlier = list(norms(orders._replace(q=math.inf))[:-1])
    log2 = math.fsum([last.log2, *(norm.log2 for norm in earlier)])
    return Norm(log2, last.rank, last.exact and not earlier)


def channel_cap(norms: NormsAt, orders: Orders, n_in: int, n_out: int, unitary: bool) -> Norm:
    """Bound the norm of the layers as one channel, from their own norms and their widths."""
    p, q, _ = orders
    longest = n_in - n_out  # the logarithm of the largest 2-norm that a row can have
    log2 = longest + cap(4**n_in - unitary, p)
    if p <= 1:  # Proposition 31
        log2 = min(log2, chain(norms, orders).log2)
    elif p < 2:
        share = 2 / p - 1
        at_one = chain(norms, orders._replace(p=1.0, q=q * share)).log2
        log2 = min(log2, share * at_one + (1 - share) * longest)
    return Norm(log2, 2 * n_out, False)


def channel_norm(
    norm_cache: NormCache, layers: Layers, orders: Orders, rank: int, norms: NormsAt
) -> Norm:
    """Give the norm of the layers as one channel, or the least bound on it that is found."""
    parts = [part for layer in layers for part in layer]
    norm = Norm(math.inf, rank, False)
    if norm_cache.budget.affords(_CUTTING * len(parts)):
        norm = norm_cache.norm(parts, orders, rank)
    if norm.exact:
        return norm
    return min(
        norm, channel_cap(norms, orders, rank // 2, rank // 2, Channel not in map(type, parts))
    )


def layered_path_norm(
    norm_cache: NormCache, layers: Layers, orders: Orders, rank: int, norms: NormsAt
) -> Norm:
    """Give the path norm (Bu et al., Eq. 20), or a bound on it or on its supremum."""
    parts = [part for layer in layers for part in layer]
    if len(layers) == 1 or not norm_cache.budget.affords(_CUTTING * len(parts)):
        return chain(norms, orders)
    level = {part: j for j, layer in enumerate(layers) for part in layer}
    blocks = sorted(split(local_steps(parts)), key=lambda block: -block.rank)
    try:
        norm = tensor([_block_path(norm_cache, b, level, orders) for b in blocks], orders, rank)
    except OverBudgetError:
        norm = Norm(math.inf, rank, False)
    if norm.exact:
        return norm
    bound = chain(norms, orders)._replace(exact=False)
    return norm if norm.log2 < bound.log2 - 1e-12 else bound


def _block_path(
    norm_cache: NormCache, block: TensorFactor, level: dict[GatePart, int], orders: Orders
) -> Norm:
    angles = {step.slot: norm_cache.angle(step.part) for step in block.steps}
    exact = None not in angles.values()
    if orders.p == 2 and block.unitary:
        return Norm(0.0, block.rank, exact)
    if block.rank > 2 * MAX_WIDTH or block.width > MAX_WIDTH:
        raise OverBudgetError
    moves: list[AbsoluteTransfer] = []
    forecast = Budget(norm_cache.budget.left)  # so as to give up before building all matrices
    for _, ops in groupby(block.ops, key=lambda op: level[op.part]):
        for factor in split(list(ops)):
            own = [angles[step.slot] for step in factor.steps]
            moves += _moves(factor, own, orders.p, norm_cache.budget)
            if not norm_cache.budget.affords(COMPILER_WORK):
                charge(moves[-1:], block.width, orders.p, forecast)
    rows = follow_paths(moves, block.width, orders.p, norm_cache.budget, unital=orders.unital)
    return from_rows(rows, orders, exact)[0]


def _moves(
    block: TensorFactor, angles: list[float | None], p: float, budget: Budget
) -> list[AbsoluteTransfer]:
    """Give the matrices through which the paths pass for one factor of a layer."""
    if not single_paths(block):
        if None not in angles and block.width <= SUPPORT_WIDTH:
            budget.spend(3 * 16**block.width * entries_per_row(block))
            return [_whole(block, transfer_matrices(block.ops, block.width, np.array([angles]))[0])]
        # Keeping apart the paths inside a layer can only raise a sum of powers p ≤ 1.
        has_evolution = any(isinstance(step.part, Evolution) for step in block.steps)
        if p > 1 or has_evolution or None not in angles:
            raise OverBudgetError
    return list(map(step_transfer, block.steps, angles))


def _whole(block: TensorFactor, matrix: Floats) -> AbsoluteTransfer:
    """Turn a factor's transfer matrix into an ``AbsoluteTransfer``.

    Rows with one syndrome have the same magnitudes, so one row is kept for each.
    """
    local = [block.qubits.map(string)[0] for string in block.basis]
    shifts, offsets = Span(block.basis).elements(), to_keys(Span(local).elements(), block.width)
    rows = np.empty(len(shifts), np.int64)
    rows[syndromes(np.arange(len(matrix)), local, block.width)] = np.arange(len(matrix))
    weights = np.abs(matrix[rows[:, None], rows[:, None] ^ offsets])
    used = np.flatnonzero(weights.max(0) > 1e-15)
    return AbsoluteTransfer(
        tuple(block.basis), tuple(shifts[j] for j in used), weights[:, used], False
    )
