"""Simulate the encoded samples within the light cone of each term, for sums on wide circuits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.shared.reachable_paulis import reachable
from qiskit_magic_bounds.bounds.shared.sign_draws import Draws, draw_mixture
from qiskit_magic_bounds.bounds.shared.signed_samples import (
    FEWEST_DRAWS,
    MOST_DRAWS,
    MOST_NUMBERS,
    MOST_STRINGS,
    note_stopped_simulation,
    signed_samples,
)
from qiskit_magic_bounds.bounds.shared.term_cones import Shape, middle_cone, term_shapes
from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.costs import BLAS_SPEEDUP, PYTHON_STEP
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, evolution_semantics

_TOGETHER = 32


@dataclass(frozen=True, eq=False)
class ShapeSamples:
    """``Tr[P·A]`` on the strings of one shape, where each draw also picks one of its members.

    Attributes:
        columns: The column of each string: the identity, and then the shape's set ``V``.
        draws: The draws, for each way to run the encoding's evolution gates.
    """

    columns: dict[PauliString, int]
    draws: list[Draws]


def term_samples(problem: Problem) -> list[ShapeSamples | None]:
    """Give the samples of each of the ``term_shapes``, or ``None`` for those over the budget."""
    shapes = problem.fact(term_shapes) or []
    budget = problem.budget("encoded_terms")
    total = sum(shape.size for shape in shapes)
    waiting = sum(len(shape.members) for shape in shapes)
    found: list[ShapeSamples | None] = []
    with progress("Simulating the encoding of each term", waiting) as advance:
        for number, shape in enumerate(shapes):
            # A shape may take more than its part, since the heaviest come first.
            with budget.share(2 * budget.left * len(shape.members) / waiting) as own:
                try:
                    found.append(_sample(problem, shape, number, shape.size / total, own))
                except OverBudgetError:
                    found.append(None)
            waiting -= len(shape.members)
            advance(len(shape.members))
    if None in found:
        note_stopped_simulation(problem, problem.fact(middle_cone))
    return found


def _sample(
    problem: Problem, shape: Shape, number: int, fraction: float, budget: Budget
) -> ShapeSamples:
    data, cone = problem.require_data(), shape.cone
    ways = evolution_semantics(problem.model.form.encoding)
    each = len(shape.members) * (4 * len(data) + 10 * PYTHON_STEP) + PYTHON_STEP * len(cone.steps)
    reached = reachable(cone.steps, cone.terms, min(MOST_STRINGS, budget.left / each))
    if reached is None:
        raise OverBudgetError
    strings = [IDENTITY, *sorted(reached)]
    each_draw = len(ways) * len(data) * (2 + len(strings) / BLAS_SPEEDUP)
    room = min(MOST_DRAWS * math.sqrt(fraction), 2 * MOST_NUMBERS * fraction / len(strings))
    count = int(max(FEWEST_DRAWS, min(room, budget.left / 8 / each_draw)))
    budget.spend(count * each_draw)
    sizes = np.array([member.size for member in shape.members])
    whole = problem.fact(signed_samples)
    draws = []
    for index, way in enumerate(ways):
        if whole and whole.tables:
            places = (
                [whole.columns[s] for s in member.placed(strings)] for member in shape.members
            )
            tables: Iterator[Floats] = map(partial(np.take, whole.tables[index], axis=1), places)
        else:
            tables = _tables(problem, shape, strings, budget, way)
        draws.append(draw_mixture(tables, sizes / sizes.sum(), count, (problem.seed, number)))
    return ShapeSamples({string: j for j, string in enumerate(strings)}, draws)


def _tables(
    problem: Problem,
    shape: Shape,
    strings: list[PauliString],
    budget: Budget,
    semantics: EvolutionSemantics,
) -> Iterator[Floats]:
    """Yield each member's expectations. Neighbours share strings, and are simulated together."""
    data, members = problem.require_data(), shape.members
    for some in chunks(len(members), min(_TOGETHER, MOST_NUMBERS // (len(data) * len(strings)))):
        columns: dict[PauliString, int] = {}
        places = [
            [columns.setdefault(string, len(columns)) for string in member.placed(strings)]
            for member in members[some]
        ]
        with budget.share(2 * budget.left * len(places) / (len(members) - some.start)) as own:
            own.spend(10 * PYTHON_STEP * len(problem.model.form.encoding))
            table = expectations(problem.model, data, list(columns), own, semantics)
        yield from (table[:, place] for place in places)
