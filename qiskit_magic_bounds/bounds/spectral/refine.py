"""The costly bounds for one draw, and the choice of one that repays its work."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from qiskit_magic_bounds.bounds.orbit.strings import reachable
from qiskit_magic_bounds.bounds.spectral.choice import FEWEST, best_count
from qiskit_magic_bounds.bounds.spectral.cuts import Cut
from qiskit_magic_bounds.bounds.spectral.grid import grid_method
from qiskit_magic_bounds.bounds.spectral.method import Method
from qiskit_magic_bounds.bounds.spectral.methods import Builder, Part, built
from qiskit_magic_bounds.bounds.spectral.moments import Moments
from qiskit_magic_bounds.bounds.spectral.relaxation import Relaxation, relaxation_work
from qiskit_magic_bounds.bounds.spectral.rotations import Turn
from qiskit_magic_bounds.budget import Budget, OverBudgetError
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import IDENTITY

_PILOT_WORK = 2e7
_SPREAD = 0.07
_GRID_DRAWS = 150
_LARGE = 100


def refinement(
    part: Part, quick: Method, pilot: Floats, work: float, available: int
) -> tuple[Method, int] | None:
    """Give the best costly method and its number of draws, unless none improves on ``quick``."""
    ceilings = quick(pilot)
    best, choice = 1.0, None
    for method in built(costly_builders(part, work), work * 2 / 3):
        count = max(3, int(_PILOT_WORK / method.work))
        ceiling = ceilings[:, :count]
        ratio = np.fmin(method(pilot[:count]), ceiling).sum() / max(ceiling.sum(), 1e-300)
        score, count = best_count(ratio, 1.0, method.work, work, available, _SPREAD)
        if score < best:
            best, choice = score, (method, count)
    return choice


def costly_builders(part: Part, work: float) -> list[Builder]:
    """List the grid, the relaxation with all angles on one side, and that of the smallest cut."""
    builders: list[Builder] = []
    if part.gates:
        each = min(work, 1e11) / _GRID_DRAWS
        builders.append(partial(grid_method, part.gates, part.terms, part.columns, each))
    # Pauli noise gives the terms of a sum signs of their own, which the relations do not allow for.
    if part.turns and (part.noiseless or len(part.terms) == 1):
        for sides in [(0,) * len(part.turns), *part.cuts[:1]]:
            builders.append(partial(_relaxation_method, part, sides, work))
    return builders


def _relaxation_method(
    part: Part, sides: Sequence[int], work: float, budget: Budget
) -> Method | None:
    """Relax a cut, or if its relations are too costly to find, the cut with all angles free."""
    assert part.turns is not None
    apart = [Turn(turn.axis, j, 1, None) for j, turn in enumerate(part.turns)]
    try:
        return _relaxed(part, part.cut(sides), work, budget)
    except OverBudgetError:
        if len({t.angle for t in part.turns if t.fixed is None}) == len(apart):
            raise
    cut = Cut(apart, [sides[turn.angle] for turn in part.turns], part.terms, part.columns)
    return _relaxed(part, cut, work, budget)


def _relaxed(part: Part, cut: Cut, work: float, budget: Budget) -> Method | None:
    left = Moments(cut.sides[0], list(part.terms), budget)
    right = Moments(cut.sides[1], [IDENTITY], budget)
    if FEWEST * relaxation_work(left.size, right.size) > work:
        return None
    # Once the observable fills its whole orbit of strings, the relations add little to eigenvalues.
    full = left.size + right.size > len(part.columns) > _LARGE
    if full and reachable(part.steps, part.columns, len(part.columns)):
        return None
    budget.spend(left.setup_work + right.setup_work)
    relaxation = Relaxation(cut, left, right)
    return Method("a semidefinite relaxation", relaxation.work, relaxation)
