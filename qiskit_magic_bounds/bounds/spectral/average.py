"""Bound each draw of the signs by the best methods, and from those bounds their mean."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.shared.reachable_paulis import damping_step
from qiskit_magic_bounds.bounds.shared.sign_draws import FAILURE, Draws
from qiskit_magic_bounds.bounds.shared.signed_samples import (
    SIMULATION_ERROR,
    SignedSamples,
    signed_samples,
)
from qiskit_magic_bounds.bounds.spectral.eigenvalues import range_method
from qiskit_magic_bounds.bounds.spectral.observable_terms import (
    METHOD_TASK,
    ObservableTerms,
    affordable_methods,
    all_terms,
    single_terms,
    whole_builders,
)
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound
from qiskit_magic_bounds.bounds.spectral.select_method import (
    best_count,
    fits_enough_draws,
    refinement,
    select_methods,
    sum_over_terms,
)
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString
from qiskit_magic_bounds.quantity import Quantity

logger = logging.getLogger(__name__)

_PILOT = 12


class Methods(NamedTuple):
    """The methods chosen for some terms.

    Attributes:
        first: The baseline from which gains are measured.
        quick: The bound for every draw.
        fine: A costlier bound, and the number of draws that get it.
    """

    first: PerDrawBound
    quick: PerDrawBound
    fine: tuple[PerDrawBound, int] | None = None


class Sizes(NamedTuple):
    """The identity's coefficient, bounds on ``‖α‖₂`` and ``‖O‖``, and the columns in ``V``."""

    shift: float
    radius: float
    norm: float
    reach: int


def average(problem: Problem, work: float, risk: float = 1.0) -> Bound | None:
    """Give the bound from draws of the signs, or ``None`` if they are out of reach."""
    if (samples := problem.fact(signed_samples)) is None:
        return None
    share = work / len(samples.draws)
    return worst([_whole(problem, samples, draws, share, risk) for draws in samples.draws])


def worst(bounds: Sequence[Bound]) -> Bound:
    """Cover all ways to run the encoding's evolutions, given a bound for each."""
    # Even if the largest is certain, another may have come out too low by chance, so the largest
    # probability of failure is kept.
    riskiest = max(bounds, key=lambda bound: bound.failure)
    largest = max(bounds, key=lambda bound: float(bound.value or 0))
    return replace(riskiest, value=largest.value)


def _whole(
    problem: Problem, samples: SignedSamples, draws: Draws, work: float, risk: float
) -> Bound:
    norm = problem.observable.norm
    if damping_step(problem):
        methods = _for_any_channel(problem, samples, draws.set_aside(_PILOT)[0], work)
        shift, radius = 0.0, norm
    else:
        part = all_terms(problem, samples, work / 6)
        methods = unital_methods(problem, part, samples.columns, draws, work)
        shift, radius = problem.measured.get(IDENTITY, 0.0), math.hypot(*problem.measured.values())
    sizes = Sizes(shift, radius, norm, samples.reach)
    bound = bound_mean(problem, methods, draws, sizes, work, risk)
    return replace(bound, value=Quantity.upper(float(bound.value or 0) + SIMULATION_ERROR * norm))


def unital_methods(
    problem: Problem,
    part: ObservableTerms,
    columns: Mapping[PauliString, int],
    draws: Draws,
    work: float,
) -> Methods:
    """Choose the methods for terms whose light cone is unital, on the pilot draws."""
    pilot, rest = draws.set_aside(_PILOT)
    first = part.length_method()
    if not part.steps:
        return Methods(first, first)
    methods = list(affordable_methods(whole_builders(part, columns), part.work, problem))
    if terms := single_terms(part):
        share = work / len(terms)
        apart = [
            select_methods(
                t.length_method(), affordable_methods(t.builders(), t.work), pilot, share
            )
            for t in terms
        ]
        methods.append(sum_over_terms(apart))
    if not all(fits_enough_draws(method, work) for method in methods):
        problem.note_stop(METHOD_TASK)
    quick = select_methods(first, methods, pilot, work)
    fine = refinement(part, quick, pilot, work, len(rest.sums))
    return Methods(first, quick, fine)


def bound_mean(
    problem: Problem, methods: Methods, draws: Draws, sizes: Sizes, work: float, risk: float
) -> Bound:
    """Apply the methods to as many draws as are worth it, and bound the complexity."""
    pilot, rest = draws.set_aside(_PILOT)
    first, quick, fine = methods
    if draws.exhaustive and len(draws.sums) * quick.work <= work:
        final = draws
        if fine and len(draws.sums) * fine[0].work <= work:
            fine = fine[0], len(draws.sums)
    else:
        mean, ceiling = (float(method(pilot).mean()) for method in (quick, first))
        count = best_count(mean, ceiling, quick.work, work, len(rest.sums))[1]
        final = rest.rows(slice(count))
    logger.info("spectral bounds %d draws by %s.", len(final.sums), quick.name)
    if fine:
        logger.info("spectral refines %d of them by %s.", fine[1], fine[0].name)

    def suprema(method: PerDrawBound, sums: Floats, advance: Callable[[float], None]) -> Floats:
        shifts = np.outer([sizes.shift, -sizes.shift], sums[:, 0])
        return (method(sums, advance) + shifts).max(axis=0)

    total = len(final.sums) * quick.work + (fine[0].work * fine[1] if fine else 0)
    with progress("Bounding each draw of the signs", total) as advance:
        coarse = suprema(quick, final.sums, advance)
        refined = suprema(fine[0], final.sums[: fine[1]], advance) if fine else None
    bound = final.features(slice(sizes.reach)).bound(
        coarse, radius=sizes.radius, norm=sizes.norm, refined=refined, risk=risk
    )
    if not bound.failure:
        return bound
    note = (
        f"spectral rests on {len(final.sums)} random draws of the signs, and is wrong with "
        f"probability at most {FAILURE:g}."
    )
    return replace(bound, notes=(note,))


def _for_any_channel(
    problem: Problem, samples: SignedSamples, pilot: Floats, work: float
) -> Methods:
    """Use only that a channel's adjoint keeps the observable's eigenvalues within their range."""
    norm, reach = problem.observable.norm, samples.reach
    first = PerDrawBound(
        "projection", 3 * reach, lambda a: norm * np.linalg.norm(a[:, :reach], axis=1)
    )
    builders = [
        partial(
            range_method, *problem.observable.range, dict(islice(samples.columns.items(), size))
        )
        for size in {reach, len(samples.columns)}
    ]
    return Methods(
        first, select_methods(first, affordable_methods(builders, work / 6, problem), pilot, work)
    )
