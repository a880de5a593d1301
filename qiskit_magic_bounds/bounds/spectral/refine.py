"""The choice of a cut whose semidefinite relaxation repays its work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from qiskit_magic_bounds.bounds.spectral.choice import FEWEST, best_count
from qiskit_magic_bounds.bounds.spectral.cuts import Cut
from qiskit_magic_bounds.bounds.spectral.method import Method
from qiskit_magic_bounds.bounds.spectral.methods import Part
from qiskit_magic_bounds.bounds.spectral.moments import Moments
from qiskit_magic_bounds.bounds.spectral.relaxation import Relaxation, relaxation_work
from qiskit_magic_bounds.budget import Budget, OverBudgetError
from qiskit_magic_bounds.model.parts import Channel
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import IDENTITY

_PILOT_WORK = 2e7
_SPREAD = 0.07


def refinement(
    part: Part, quick: Method, pilot: Floats, work: float, available: int
) -> tuple[Method, int] | None:
    """Give the best relaxation and its number of draws, unless none improves on ``quick``."""
    # Pauli noise gives the terms of a sum signs of their own, which the relations do not allow for.
    noisy = any(isinstance(step.part, Channel) for step in part.steps)
    if not part.turns or (noisy and len(part.terms) > 1):
        return None
    ceilings = quick(pilot)
    best, choice = 1.0, None
    for method in _relaxations(part, work):
        count = max(3, int(_PILOT_WORK / method.work))
        ceiling = ceilings[:, :count]
        ratio = np.minimum(method(pilot[:count]), ceiling).sum() / max(ceiling.sum(), 1e-300)
        score, count = best_count(ratio, 1.0, method.work, work, available, _SPREAD)
        if score < best:
            best, choice = score, (method, count)
    return choice


def _relaxations(part: Part, work: float) -> Iterator[Method]:
    """Yield the relaxation with all angles on one side, which is the tightest, and a small one."""
    assert part.turns is not None
    for sides in [(0,) * len(part.turns), *part.cuts[:1]]:
        with suppress(OverBudgetError):
            yield _relaxation(part, part.cut(sides), work)


def _relaxation(part: Part, cut: Cut, work: float) -> Method:
    budget = Budget(work / 3)
    left = Moments(cut.sides[0], list(part.terms), budget)
    right = Moments(cut.sides[1], [IDENTITY], budget)
    Budget(work).spend(2 * FEWEST * relaxation_work(left.size + right.size))
    budget.spend(left.setup_work + right.setup_work)
    each = relaxation_work(left.size + right.size, left.projection_work + right.projection_work)
    return Method("a semidefinite relaxation", each, Relaxation(cut, left, right))
