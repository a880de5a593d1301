"""Choose the methods and the number of draws that give the best bound within the budget.

The choice is made on pilot draws that are not used again, so it does not bias the bound.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from qiskit_magic_bounds.bounds.shared.reachable_paulis import reachable
from qiskit_magic_bounds.bounds.spectral.bilinear.form import Cut
from qiskit_magic_bounds.bounds.spectral.bilinear.free_angles import FreeRotation
from qiskit_magic_bounds.bounds.spectral.bilinear.identities import Moments
from qiskit_magic_bounds.bounds.spectral.bilinear.sdp import Relaxation, relaxation_work
from qiskit_magic_bounds.bounds.spectral.observable_terms import (
    Builder,
    ObservableTerms,
    affordable_methods,
)
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.pauli.strings import IDENTITY

#: The fewest draws that are worth taking.
FEWEST = 40

# Spending the whole budget counts as much as a bound that is larger by this fraction.
_PRICE = 0.045
_LOG_ODDS = 17
_LEAST_GAIN = 0.004


def pointwise_minimum(methods: Sequence[PerDrawBound]) -> PerDrawBound:
    """Take the least of several bounds for each draw."""
    name = ", ".join(dict.fromkeys(method.name for method in methods))
    work = sum(method.work for method in methods)
    return PerDrawBound(
        name, work, lambda sums: np.min([method(sums) for method in methods], axis=0)
    )


def sum_over_terms(methods: Sequence[PerDrawBound]) -> PerDrawBound:
    """Add up the bounds for the terms of a sum."""
    work = sum(method.work for method in methods)
    return PerDrawBound(
        "single terms", work, lambda a: np.sum([method(a) for method in methods], axis=0)
    )


def select_methods(
    first: PerDrawBound, others: Iterable[PerDrawBound], pilot: Floats, work: float
) -> PerDrawBound:
    """Greedily pick the methods whose gain is worth their work, and give their minimum.

    ``first`` is a baseline that costs next to nothing.
    """
    ceiling = float(first(pilot).mean())
    tried = [(m, m(pilot)) for m in (first, *others) if m is first or fits_enough_draws(m, work)]
    chosen: list[PerDrawBound] = []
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
    return pointwise_minimum(chosen)


def fits_enough_draws(method: PerDrawBound, work: float) -> bool:
    """Tell whether the work pays for enough draws of a method to try it on the pilot draws."""
    return method.work * 4 * FEWEST <= work


def best_count(
    mean: float, ceiling: float, each: float, work: float, available: float, spread: float = 0.12
) -> tuple[float, int]:
    """Predict the final bound, with a penalty for work; give it and the best number of draws.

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


_PILOT_WORK = 2e7
_SPREAD = 0.07
_LARGE = 100


def refinement(
    part: ObservableTerms, quick: PerDrawBound, pilot: Floats, work: float, available: int
) -> tuple[PerDrawBound, int] | None:
    """Give the best costly method and its number of draws, unless none improves on ``quick``."""
    ceilings = quick(pilot)
    best, choice = 1.0, None
    for method in affordable_methods(costly_builders(part, work), work * 2 / 3):
        count = max(3, int(_PILOT_WORK / method.work))
        ceiling = ceilings[:, :count]
        ratio = np.fmin(method(pilot[:count]), ceiling).sum() / max(ceiling.sum(), 1e-300)
        score, count = best_count(ratio, 1.0, method.work, work, available, _SPREAD)
        if score < best:
            best, choice = score, (method, count)
    return choice


def costly_builders(part: ObservableTerms, work: float) -> list[Builder]:
    """List two semidefinite relaxations: with all angles on one side, and of the smallest cut."""
    builders: list[Builder] = []
    # Pauli noise gives the terms of a sum signs of their own, which the relations do not allow for.
    if part.turns and (part.noiseless or len(part.terms) == 1):
        for sides in [(0,) * len(part.turns), *part.cuts[:1]]:
            builders.append(partial(_relaxation_method, part, sides, work))
    return builders


def _relaxation_method(
    part: ObservableTerms, sides: Sequence[int], work: float, budget: Budget
) -> PerDrawBound | None:
    """Relax a cut, or if its relations are too costly to find, the cut with all angles free."""
    assert part.turns is not None
    apart = [FreeRotation(turn.axis, j, 1, None) for j, turn in enumerate(part.turns)]
    try:
        return _relaxed(part, part.cut(sides), work, budget)
    except OverBudgetError:
        if len({t.angle for t in part.turns if t.fixed is None}) == len(apart):
            raise
    cut = Cut(apart, [sides[turn.angle] for turn in part.turns], part.terms, part.columns)
    return _relaxed(part, cut, work, budget)


def _relaxed(part: ObservableTerms, cut: Cut, work: float, budget: Budget) -> PerDrawBound | None:
    left = Moments(cut.sides[0], list(part.terms), budget)
    right = Moments(cut.sides[1], [IDENTITY], budget)
    if FEWEST * relaxation_work(left.size, right.size) > work:
        return None
    # Once the observable fills its orbit of strings, the relations add little to the eigenvalues.
    full = left.size + right.size > len(part.columns) > _LARGE
    if full and reachable(part.steps, part.columns, len(part.columns)):
        return None
    budget.spend(left.setup_work + right.setup_work)
    relaxation = Relaxation(cut, left, right)
    return PerDrawBound("a semidefinite relaxation", relaxation.work, relaxation)
