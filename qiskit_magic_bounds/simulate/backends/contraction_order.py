"""The order in which to contract a tensor network whose legs all have dimension 4."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

#: Pairs of tensors to contract. Each result takes the next free number.
Path = list[tuple[int, int]]


def contraction_order(legs: Sequence[frozenset[int]]) -> tuple[Path, float]:
    """Give the cheapest of the :func:`orders`, and an estimate of its cost."""
    return min(((path, _cost(legs, path)) for path in orders(legs)), key=lambda pair: pair[1])


def orders(legs: Sequence[frozenset[int]], *, greedy: bool = True) -> list[Path]:
    """Give up to three orders for tensors in circuit order.

    ``opt_einsum``'s greedy search suits trees. For chains, it is better to grow one tensor along
    the wires, and for narrow, deep circuits to follow the gates in time.
    """
    from opt_einsum.paths import ssa_greedy_optimize

    paths = [_one_by_one(range(len(legs))), _one_by_one(_least_boundary(legs))]
    if greedy and len(legs) > 2 and all(legs) and len(set(legs)) == len(legs):
        sizes = dict.fromkeys(frozenset().union(*legs), 4)
        found = ssa_greedy_optimize(list(legs), frozenset(), sizes)
        paths.append([(a, b) for a, b in found])
    return paths


def _one_by_one(order: Iterable[int]) -> Path:
    first, *rest = order
    return [(len(rest) + j if j else first, tensor) for j, tensor in enumerate(rest)]


def _least_boundary(legs: Sequence[frozenset[int]]) -> list[int]:
    """Always take the neighbour that adds the fewest open legs; of equal ones, the oldest."""
    holders = defaultdict(list)
    for tensor, own in enumerate(legs):
        for leg in own:
            holders[leg].append(tensor)
    growth = [len(own) for own in legs]
    queue = [(99 + size, 0, tensor) for tensor, size in enumerate(growth)]
    heapq.heapify(queue)
    order: dict[int, None] = {}
    while queue:
        tensor = heapq.heappop(queue)[2]
        if tensor not in order:
            order[tensor] = None
            for other in (t for leg in legs[tensor] for t in holders[leg] if t not in order):
                growth[other] -= 2
                heapq.heappush(queue, (growth[other], len(order), other))
    return list(order)


def _cost(legs: Sequence[frozenset[int]], path: Path) -> float:
    """Estimate the products. A gate's own tensor is sparse, so taking it in costs little."""
    held, total = list(legs), 0.0
    for a, b in path:
        held.append(held[a] ^ held[b])
        width = max(len(held[a]), len(held[b]), len(held[-1]))
        total += 4.0 ** min(width if min(a, b) < len(legs) else len(held[a] | held[b]) - 1, 99)
    return total
