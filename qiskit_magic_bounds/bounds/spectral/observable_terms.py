"""Prepare the observable, or single terms of it, for the quick methods that bound one draw."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.shared.reachable_paulis import reachable
from qiskit_magic_bounds.bounds.shared.signed_samples import SignedSamples
from qiskit_magic_bounds.bounds.shared.term_cones import traceless
from qiskit_magic_bounds.bounds.spectral.bilinear.form import Cut, search_cuts
from qiskit_magic_bounds.bounds.spectral.bilinear.free_angles import FreeRotation, free_rotations
from qiskit_magic_bounds.bounds.spectral.eigenvalues import eigenvalue_method
from qiskit_magic_bounds.bounds.spectral.free_fermions import fermion_method
from qiskit_magic_bounds.bounds.spectral.invariant_subspaces import PeriodicGate, live_gates
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound
from qiskit_magic_bounds.bounds.spectral.sectors import sector_method
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum

Builder = Callable[[Budget], PerDrawBound | None]

METHOD_TASK = "a tighter method of spectral"
_MANY_TERMS = 1024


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
    def gates(self) -> list[PeriodicGate]:
        """The merged gates, or none unless all steps are rotations."""
        rotations = all(isinstance(step.part, Rotation) for step in self.steps)
        affordable = 40 * PYTHON_STEP * len(self.ansatz) <= self.work
        return live_gates(self.ansatz, self.terms) if rotations and affordable else []

    @cached_property
    def turns(self) -> list[FreeRotation] | None:
        """The steps as free rotations, or ``None`` if they are too many or not all rotations."""
        if len(self.steps) * (len(self.steps) + 10 * len(self.columns)) * PYTHON_STEP > self.work:
            return None
        return free_rotations(self.steps)

    @cached_property
    def cuts(self) -> list[tuple[int, ...]]:
        """Ways to put the angles on two sides, the most promising first."""
        # One side holds every term, so a cut of a long sum that fills its strings gains nothing.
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
