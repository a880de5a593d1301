"""The choice of methods and of the number of draws, from pilot draws that are used for no more."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from qiskit_magic_bounds.bounds.spectral.method import Method
from qiskit_magic_bounds.model.values import Floats

#: The fewest draws that are worth taking.
FEWEST = 40

# The whole budget is worth spending for this fraction off the bound.
_PRICE = 0.045
_LOG_ODDS = 17
_LEAST_GAIN = 0.004


def least(methods: Sequence[Method]) -> Method:
    """Take the least of several bounds for each draw."""
    name = ", ".join(dict.fromkeys(method.name for method in methods))
    work = sum(method.work for method in methods)
    return Method(name, work, lambda sums: np.min([method(sums) for method in methods], axis=0))


def added(methods: Sequence[Method]) -> Method:
    """Add up the bounds for the terms of a sum."""
    work = sum(method.work for method in methods)
    return Method("single terms", work, lambda a: np.sum([method(a) for method in methods], axis=0))


def useful(first: Method, others: Iterable[Method], pilot: Floats, work: float) -> Method:
    """Combine the methods that repay their work. ``first`` costs next to nothing."""
    ceiling = float(first(pilot).mean())
    tried = [(m, m(pilot)) for m in (first, *others) if m is first or m.work * 4 * FEWEST <= work]
    chosen: list[Method] = []
    bounds, score = np.full((2, len(pilot)), np.inf), math.inf
    while tried:
        each = sum(method.work for method in chosen)
        scores = [
            best_count(np.minimum(bounds, own).mean(), ceiling, each + m.work, work, math.inf)[0]
            for m, own in tried
        ]
        if chosen and not min(scores) < score * (1 - _LEAST_GAIN):
            break
        method, own = tried.pop(int(np.argmin(scores)))
        chosen.append(method)
        bounds, score = np.minimum(bounds, own), min(scores)
    return least(chosen)


def best_count(
    mean: float, ceiling: float, each: float, work: float, available: float, spread: float = 0.12
) -> tuple[float, int]:
    """Foresee the final bound, with a price on work, and give it with the best number of draws.

    Args:
        mean: A method's mean bound.
        ceiling: The mean of the bound from which its gains are measured.
        each: Its work for one draw.
        work: The budget.
        available: The most draws that there are.
        spread: The deviation of those gains, as a fraction of ``mean``.
    """
    most = max(1.0, min(available, work / each, 1e6))
    counts = np.geomspace(min(most, FEWEST), most, 32)
    gap = max(ceiling - mean, 0.0)
    excess = spread * mean * np.sqrt(2 * _LOG_ODDS / counts) + gap * _LOG_ODDS / counts
    scores = (mean + excess) * (1 + _PRICE * counts * each / max(work, 1.0))
    return float(scores.min()), round(counts[scores.argmin()])
