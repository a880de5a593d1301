"""The interface of the methods that bound one draw of the signs, and the choice among them.

The methods and the number of draws are chosen on pilot draws that are not used again, so the choice
does not bias the bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.pauli.strings import PauliString

#: The column of each string in the sums of a draw.
Columns = Mapping[PauliString, int]

#: The fewest draws that are worth taking.
FEWEST = 40
# A batch of draws should keep its arrays in the cache.
_BATCH_WORK, _BATCH_NUMBERS = 4e7, 2**20
# A draw of this much work has matrices so large that few should be in memory at once.
_HUGE_DRAW = 1e8
# Spending the whole budget counts as much as a bound that is larger by this fraction.
_PRICE = 0.045
# About the logarithm of one over the probability of failure.
_LOG_ODDS = 17


@dataclass(frozen=True, eq=False)
class PerDrawBound:
    """A bound on ``g(θ) = Tr[O(θ)·A]`` at all weights, for the traceless part of an observable.

    Attributes:
        name: What the log calls it.
        work: The work for one draw.
        batch: The map from the sums of some draws to a row of bounds on ``g`` and a row of bounds
            on ``−g``, or to one row of bounds on both.
    """

    name: str
    work: float
    batch: Callable[[Floats], Floats]

    def __call__(self, sums: Floats, advance: Callable[[float], None] | None = None) -> Floats:
        """Give rows of bounds on ``g`` and on ``−g``, and report the work done to ``advance``."""
        bounds = np.empty((2, len(sums)))
        step = min(int(_BATCH_WORK / self.work), _BATCH_NUMBERS // sums.shape[1])
        # The relaxation reads all its relations for each batch, so it gains from a larger one.
        step = min(max(16 if self.work < _HUGE_DRAW else 4, step), 512)
        for start in range(0, len(sums), step):
            part = sums[start : start + step]
            bounds[:, start : start + step] = self.batch(part)
            if advance:
                advance(len(part) * self.work)
        return bounds

    def fits(self, work: float) -> bool:
        """Tell whether the work pays for enough draws to try this method on the pilot draws."""
        return self.work * 4 * FEWEST <= work


def eigenvalue_work(size: int) -> float:
    """Give the work for the eigenvalues of one real symmetric matrix; a complex one takes twice."""
    return 100 + 35 * size**2 + size**3 / 12


def paired(first: Floats, second: Floats) -> Floats:
    """Bound ``Tr[X·Y]`` and ``−Tr[X·Y]``, given sorted eigenvalues along the last axis."""
    return np.stack(((first * second).sum(axis=-1), -(first * second[..., ::-1]).sum(axis=-1)))


def forecast(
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


def best_methods(methods: Sequence[PerDrawBound], pilot: Floats, work: float) -> PerDrawBound:
    """Give the minimum of the best method and of any others whose gain is worth their work.

    The first method is a baseline that costs next to nothing.
    """
    tried = {m: m(pilot) for m in methods if m is methods[0] or m.fits(work)}
    ceiling = float(tried[methods[0]].mean())

    def score(some: list[PerDrawBound]) -> float:
        mean = np.min([tried[method] for method in some], axis=0).mean()
        return forecast(mean, ceiling, sum(method.work for method in some), work, math.inf)[0]

    best, *others = sorted(tried, key=lambda method: score([method]))
    chosen = [best]
    for method in others:
        if score([*chosen, method]) < 0.996 * score(chosen):
            chosen.append(method)
    return PerDrawBound(
        ", ".join(dict.fromkeys(method.name for method in chosen)),
        sum(method.work for method in chosen),
        lambda sums: np.min([method(sums) for method in chosen], axis=0),
    )


def best_refinement(
    methods: Sequence[PerDrawBound], quick: PerDrawBound, pilot: Floats, work: float, available: int
) -> tuple[PerDrawBound | None, int]:
    """Give the best costly method and its number of draws, unless none improves on ``quick``."""
    best = 1.0
    choice: tuple[PerDrawBound | None, int] = None, 0
    for method in methods:
        some = pilot[: max(3, int(2e7 / method.work))]
        ceiling = quick(some)
        ratio = np.fmin(method(some), ceiling).sum() / max(ceiling.sum(), 1e-300)
        score, count = forecast(ratio, 1.0, method.work, work, available, spread=0.07)
        if score < best:
            best, choice = score, (method, count)
    return choice
