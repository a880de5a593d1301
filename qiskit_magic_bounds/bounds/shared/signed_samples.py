"""Simulate the encoded samples, and sum their Pauli expectations with random signs.

Only the set ``V`` of strings that the observable can become is needed. ``signed_samples`` takes the
observable whole, and ``term_samples`` the light cone of each term, for sums on wide circuits.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.shared.cones import Cone, Shape, middle_cone, reachable, whole_cone
from qiskit_magic_bounds.bounds.shared.sign_draws import Draws, draw_mixture, draw_sums
from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.costs import BLAS_SPEEDUP, PYTHON_STEP
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString
from qiskit_magic_bounds.simulate.expectations import clusters, expectations
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, evolution_semantics

#: What a simulated expectation may be off by.
SIMULATION_ERROR = 1e-12
_MOST_STRINGS = 2**16
_MOST_DRAWS, _FEWEST_DRAWS = 8192, 64
_MOST_NUMBERS = 2**24
# A span of up to this many strings is simulated whole.
_WHOLE_SPAN = 2**14
# The most members of a shape that are simulated together.
_TOGETHER = 32


@dataclass(frozen=True, eq=False)
class SignedSamples:
    """``Tr[P·A]`` for some strings ``P``, where ``A = Σᵢ εᵢ·ρ(xᵢ)``, for draws of the signs.

    Attributes:
        columns: The column of each string. The identity comes first, then the rest of ``V``, and
            then, if that is small, the rest of their span.
        reach: The number of columns in ``V``, with the identity.
        draws: The draws, for each way to run the encoding's evolution gates (exact or Trotter).
        tables: For each of those ways, the expectations themselves, if a sum's fit in memory.
    """

    columns: dict[PauliString, int]
    reach: int
    draws: list[Draws]
    tables: Sequence[Floats] = ()


def signed_samples(problem: Problem) -> SignedSamples | None:
    """Simulate the encoding, or give ``None`` if that is over the budget."""
    data = problem.require_data()
    budget = problem.budget("encoded_samples")
    steps, span = problem.cone
    each = 8 * len(data) + PYTHON_STEP * (len(steps) + 40)
    found = reachable(steps, problem.measured, min(_MOST_STRINGS, budget.left / each))
    if found is None:
        _note_stop(problem, whole_cone(problem))
        return None
    columns = {string: j for j, string in enumerate([IDENTITY, *sorted(found - {IDENTITY})])}
    reach = len(columns)
    if 1 << len(span) <= min(_WHOLE_SPAN, budget.left / each / 40):
        for string in span.elements():
            columns.setdefault(string, len(columns))
    ways = evolution_semantics(problem.model.form.encoding)
    each_draw = len(ways) * len(data) * (2 + len(columns) / 15)
    # An observable of very many terms takes room too, so its draws get half as much.
    numbers = _MOST_NUMBERS / 2 if len(problem.measured) > 2**12 else _MOST_NUMBERS
    count = int(min(_MOST_DRAWS, numbers / len(columns), budget.left / 8 / each_draw))
    count = max(count, _FEWEST_DRAWS)
    try:
        budget.spend(count * each_draw)
        blocks: list[Iterable[Floats]] = [_blocks(problem, [*columns], budget, w) for w in ways]
        tables = []
        if len(problem.measured) > 1 and len(ways) * len(data) * len(columns) <= _MOST_NUMBERS:
            tables = [np.concatenate(list(rows)) for rows in blocks]
            blocks = [[table] for table in tables]
        draws = [draw_sums(rows, len(data), count=count, seed=problem.seed) for rows in blocks]
    except OverBudgetError:
        if budget.ran_out:
            _note_stop(problem, whole_cone(problem))
        return None
    return SignedSamples(columns, reach, draws, tables)


def _note_stop(problem: Problem, cone: Cone) -> None:
    """Record that the budget stopped a cone's simulation, unless no budget would allow it."""
    encoding = problem.model.form.encoding
    if 1 << len(cone.span) > _MOST_STRINGS or "any" in evolution_semantics(encoding):
        return
    parts = clusters(string_cone(encoding, cone.span.basis)[0])
    if all(wires.bit_count() <= 20 for wires, _ in parts):
        problem.note_stop("simulating the encoding")


def _blocks(
    problem: Problem, strings: list[PauliString], budget: Budget, semantics: EvolutionSemantics
) -> Iterator[Floats]:
    """Yield the expectations, a few samples at a time. Each block gets its share of the work."""
    data = problem.require_data()
    with progress("Simulating the encoding", len(data)) as advance:
        for rows in chunks(len(data), _MOST_NUMBERS // 2 // len(strings)):
            share = budget.left * (rows.stop - rows.start) / (len(data) - rows.start)
            with budget.share(share) as own:
                block = np.asarray(expectations(problem.model, data[rows], strings, own, semantics))
            yield block
            advance(rows.stop - rows.start)


def term_samples(problem: Problem, shapes: list[Shape]) -> dict[Shape, SignedSamples | None]:
    """Give draws that also pick a member of each shape, or ``None`` for those over the budget."""
    budget = problem.budget("encoded_terms")
    total = sum(shape.size for shape in shapes)
    waiting = sum(len(shape.members) for shape in shapes)
    found: dict[Shape, SignedSamples | None] = dict.fromkeys(shapes)
    with progress("Simulating the encoding of each term", waiting) as advance:
        for number, shape in enumerate(shapes):
            # A shape may take more than its part, since the heaviest come first.
            share = 2 * budget.left * len(shape.members) / waiting
            with suppress(OverBudgetError), budget.share(share) as own:
                found[shape] = _sample(problem, shape, number, shape.size / total, own)
            waiting -= len(shape.members)
            advance(len(shape.members))
    if None in found.values():
        _note_stop(problem, problem.fact(middle_cone))
    return found


def _sample(
    problem: Problem, shape: Shape, number: int, fraction: float, budget: Budget
) -> SignedSamples:
    data, cone = problem.require_data(), shape.cone
    ways = evolution_semantics(problem.model.form.encoding)
    each = len(shape.members) * (4 * len(data) + 10 * PYTHON_STEP) + PYTHON_STEP * len(cone.steps)
    reached = reachable(cone.steps, cone.terms, min(_MOST_STRINGS, budget.left / each))
    if reached is None:
        raise OverBudgetError
    strings = [IDENTITY, *sorted(reached)]
    each_draw = len(ways) * len(data) * (2 + len(strings) / BLAS_SPEEDUP)
    room = min(_MOST_DRAWS * math.sqrt(fraction), 2 * _MOST_NUMBERS * fraction / len(strings))
    count = int(max(_FEWEST_DRAWS, min(room, budget.left / 8 / each_draw)))
    budget.spend(count * each_draw)
    sizes = np.array([member.size for member in shape.members])
    tables = [_tables(problem, shape, strings, budget, way) for way in ways]
    draws = [draw_mixture(t, sizes / sizes.sum(), count, (problem.seed, number)) for t in tables]
    return SignedSamples({string: j for j, string in enumerate(strings)}, len(strings), draws)


def _tables(
    problem: Problem,
    shape: Shape,
    strings: list[PauliString],
    budget: Budget,
    way: EvolutionSemantics,
) -> Iterator[Floats]:
    """Yield each member's expectations. Neighbours share strings, and are simulated together."""
    data, members, whole = problem.require_data(), shape.members, problem.fact(signed_samples)
    if whole and whole.tables:  # they have been simulated already
        table = whole.tables[evolution_semantics(problem.model.form.encoding).index(way)]
        yield from (table[:, [whole.columns[s] for s in m.placed(strings)]] for m in members)
        return
    for some in chunks(len(members), min(_TOGETHER, _MOST_NUMBERS // (len(data) * len(strings)))):
        columns: dict[PauliString, int] = {}
        places = [
            [columns.setdefault(string, len(columns)) for string in member.placed(strings)]
            for member in members[some]
        ]
        with budget.share(2 * budget.left * len(places) / (len(members) - some.start)) as own:
            own.spend(10 * PYTHON_STEP * len(problem.model.form.encoding))
            table = expectations(problem.model, data, list(columns), own, way)
        yield from (table[:, place] for place in places)
