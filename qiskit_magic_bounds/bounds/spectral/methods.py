"""List the methods that can bound one draw, and choose the best of them within the budget.

``ObservableTerms`` prepares the observable, or single terms of it, for the methods. The methods and
the number of draws are chosen on pilot draws that are not used again, so the choice does not bias
the bound.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.shared.reachable_paulis import reachable
from qiskit_magic_bounds.bounds.shared.signed_samples import SignedSamples
from qiskit_magic_bounds.bounds.shared.term_cones import traceless
from qiskit_magic_bounds.bounds.spectral.cuts import Cut, FreeRotation, free_rotations, search_cuts
from qiskit_magic_bounds.bounds.spectral.eigenvalues import eigenvalue_method, fermion_method
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound
from qiskit_magic_bounds.bounds.spectral.relaxation import Moments, Relaxation, relaxation_work
from qiskit_magic_bounds.bounds.spectral.sectors import (
    IntegerGenerator,
    live_generators,
    sector_method,
)
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum

METHOD_TASK = "a tighter method of spectral"
_MANY_TERMS = 1024

#: The fewest draws that are worth taking.
FEWEST = 40
# Spending the whole budget counts as much as a bound that is larger by this fraction.
_PRICE = 0.045
_LOG_ODDS = 17
_LEAST_GAIN = 0.004
_PILOT_WORK = 2e7
_SPREAD = 0.07
_LARGE = 100


Builder = Callable[[Budget], PerDrawBound | None]


@dataclass(frozen=True, eq=False)
class ObservableTerms:
    """Some traceless terms of the observable, with their light cone, whose steps are all unital.

    Attributes:
        steps: The steps that can change them.
        terms: The terms.
        columns: The column of each string that they can become.
        work: What each piece of preparation may spend.
        ansatz: All the steps, of which ``steps`` are some.
    """

    steps: Sequence[Step]
    terms: PauliSum
    columns: Mapping[PauliString, int]
    work: float
    ansatz: Sequence[Step]

    @property
    def noiseless(self) -> bool:
        """Whether no channel can change the terms."""
        return not any(isinstance(step.part, Channel) for step in self.steps)

    @cached_property
    def gates(self) -> list[IntegerGenerator]:
        """The generators of the merged gates, or none unless all steps are rotations."""
        rotations = all(isinstance(step.part, Rotation) for step in self.steps)
        affordable = 40 * PYTHON_STEP * len(self.ansatz) <= self.work
        return live_generators(self.ansatz, self.terms) if rotations and affordable else []

    @cached_property
    def turns(self) -> list[FreeRotation] | None:
        """The steps as free rotations, or ``None`` if they are too many or not all rotations."""
        if len(self.steps) * (len(self.steps) + 10 * len(self.columns)) * PYTHON_STEP > self.work:
            return None
        return free_rotations(self.steps)

    @cached_property
    def cuts(self) -> list[tuple[int, ...]]:
        """Ways to put the angles on two sides, the most promising first."""
        # The left side of a cut starts with all the terms. If those are already most of the strings
        # that they can become, no cut is small enough to gain anything.
        if len(self.terms) > max(_MANY_TERMS, len(self.columns) / 2) or not self.turns:
            return []
        budget = Budget(min(self.work, self.work * (len(self.columns) + 100) / 4000))
        found = search_cuts(self.turns, self.terms, 2 * len(self.columns), budget)
        return [candidate.sides for candidate in found if any(candidate.sides)]

    def cut(self, sides: Sequence[int]) -> Cut:
        """Form the branches of one cut."""
        assert self.turns is not None
        return Cut(self.turns, sides, self.terms, self.columns)

    def length_method(self) -> PerDrawBound:
        """Give the Cauchy-Schwarz bound ``‖α‖₂·‖a‖₂``, which always applies."""
        radius, indices = math.hypot(*self.terms.values()), list(self.columns.values())
        return PerDrawBound(
            "projection",
            3 * len(indices) + 10,
            lambda a: radius * np.linalg.norm(a[:, indices], axis=1),
        )

    def builders(self) -> list[Builder]:
        """List constructors for the eigenvalue, free-fermion and cut methods on these terms."""
        arguments = self.steps, self.terms, self.columns
        return [
            partial(eigenvalue_method, *arguments),
            partial(fermion_method, *arguments),
            self._cut_method,
        ]

    def _cut_method(self, budget: Budget) -> PerDrawBound | None:
        if not self.cuts:
            return None
        budget.spend(30 * PYTHON_STEP * len(self.columns))
        cut = self.cut(self.cuts[0])
        return PerDrawBound("cuts", cut.work, cut)


def all_terms(problem: Problem, samples: SignedSamples, work: float) -> ObservableTerms:
    """Give the traceless part of the observable."""
    columns = dict(islice(samples.columns.items(), 1, samples.reach))
    ansatz = problem.model.form.ansatz
    return ObservableTerms(problem.cone[0], traceless(problem.measured), columns, work, ansatz)


def affordable_methods(
    builders: Sequence[Builder], work: float, problem: Problem | None = None
) -> Iterator[PerDrawBound]:
    """Yield the methods that apply, and that can each be prepared with ``work``.

    If a ``problem`` is given, it is told of those that the budget stops.
    """
    for builder in builders:
        budget = Budget(work)
        try:
            if method := builder(budget):
                yield method
        except OverBudgetError:
            if problem and budget.ran_out:
                problem.note_stop(METHOD_TASK)


def whole_builders(part: ObservableTerms, columns: Mapping[PauliString, int]) -> list[Builder]:
    """List the methods for all terms together, given the columns of all simulated strings."""
    builders = part.builders()
    builders.append(partial(sector_method, part.gates, part.terms, part.columns))
    if len(columns) > len(part.columns) + 1:
        builders.append(partial(eigenvalue_method, part.steps, part.terms, columns))
    return builders


def single_terms(whole: ObservableTerms) -> list[ObservableTerms]:
    """Split a sum into its terms, each with its own light cone, if that can be afforded."""
    terms = whole.terms
    work = whole.work / max(1, len(terms))
    if len(terms) < 2 or work < PYTHON_STEP * (10 * len(whole.steps) + 5000):
        return []
    parts = []
    for string, value in terms.items():
        steps = string_cone(whole.steps, [string])[0]
        found = reachable(steps, [string], work / PYTHON_STEP / (len(steps) + 1) * 10)
        if found is None:
            return []
        columns = {other: whole.columns[other] for other in sorted(found)}
        parts.append(ObservableTerms(steps, {string: value}, columns, work, whole.ansatz))
    return parts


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
