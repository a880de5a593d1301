"""The ``spectral`` bound: bound each draw of the signs by the best methods, and then their mean.

``average`` does so for the observable whole. ``by_terms`` does so for a sum of local terms, whose
light cones share their work by shape: each draw picks one term of a shape as well as the signs, so
a hundred terms of one shape need no more draws than one.

The proofs are in ``docs/proofs/spectral.md``, and those for noise in ``docs/proofs/noise.md``.
"""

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
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.bounds.shared.cancel_across_noise import without_fixed_rotations
from qiskit_magic_bounds.bounds.shared.noise_reduction import least_bound, reductions
from qiskit_magic_bounds.bounds.shared.reachable_paulis import (
    damping_step,
    orbit_curve,
    term_scales,
)
from qiskit_magic_bounds.bounds.shared.sign_draws import FAILURE, Draws
from qiskit_magic_bounds.bounds.shared.signed_samples import (
    SIMULATION_ERROR,
    ShapeSamples,
    SignedSamples,
    signed_samples,
    term_samples,
)
from qiskit_magic_bounds.bounds.shared.term_cones import Shape, is_local_sum, term_shapes
from qiskit_magic_bounds.bounds.spectral.eigenvalues import range_method, trace_bound
from qiskit_magic_bounds.bounds.spectral.methods import (
    METHOD_TASK,
    ObservableTerms,
    affordable_methods,
    all_terms,
    best_count,
    fits_enough_draws,
    refinement,
    select_methods,
    single_terms,
    sum_over_terms,
    whole_builders,
)
from qiskit_magic_bounds.bounds.spectral.per_draw_bound import PerDrawBound
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString
from qiskit_magic_bounds.quantity import Quantity

logger = logging.getLogger(__name__)

# The share of the work that the whole of a local sum gets. Its terms get the rest.
_WHOLE_SHARE = 0.1

# The draws that are set aside for choosing the methods.
_PILOT = 12


def spectral(problem: Problem) -> Bound:
    """Bound the supremum for each of many draws of the signs, and from those its mean.

    Under damping it also gives the trace bound, which needs no data.
    """
    problem.require_weights()
    problem = problem.fact(without_fixed_rotations)
    problem.fact(reductions)  # refuses re-uploading, before a lack of data is blamed
    if problem.model.form.reupload or not damping_step(problem):
        if problem.data is None and problem.model.form.has_inputs:
            raise NotApplicableError("it needs data=")
        problem.require_data()
    return least_bound(problem, _single_upload)


def _single_upload(problem: Problem) -> Bound:
    damped = damping_step(problem) is not None
    curve = _largest_trace(problem) if damped else problem.fact(orbit_curve)
    if problem.data is None or not problem.model.form.has_inputs:
        return Bound((curve,))
    work = min(problem.work["spectral"], 1e15)
    bounds, risk, whole_work = [], problem.risk, work
    if not damped and is_local_sum(problem):
        share = 0.0
        if problem.fact(signed_samples):
            share, risk = _WHOLE_SHARE, risk / 2
        bounds.append(by_terms(problem, work * (1 - share), risk))
        whole_work = work * share
    if whole := average(problem, whole_work, risk):
        bounds.append(whole)
    # The trace bound gets all the work only if there are no draws.
    traced = trace_bound(problem, Budget(work / 20 if bounds else work))
    return Bound.least([Bound((curve,), traced), *bounds])


def _largest_trace(problem: Problem) -> PowerLaw:
    """Give the trace bound for the worst samples, for which ``Tr√(Σᵢ ρᵢ²) = √(d·m)``."""
    low, high = problem.observable.range
    log2_spread = math.log2((high - low) / 2) if high > low else -math.inf
    return PowerLaw(log2_spread + sum(problem.cone[1].signature()) / 2, shift=abs(high + low) / 2)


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


def by_terms(problem: Problem, work: float, risk: float) -> Bound:
    """Add up a bound for each shape. One that could not be simulated gets that of ``orbit``."""
    count = len(problem.require_data())
    shapes, scales = problem.fact(term_shapes) or [], problem.fact(term_scales) or []
    total = sum(shape.size for shape in shapes)
    value = abs(problem.measured.get(IDENTITY, 0.0)) / math.sqrt(count)
    failure = 0.0
    found = problem.fact(term_samples)
    for shape, (_, log2), samples in zip(shapes, scales, found, strict=True):
        own = 2.0 ** min(0.0, log2 - math.log2(count) / 2)
        if samples is not None:
            fraction = shape.size / total
            allowed = risk * fraction * (1 - 1e-12)  # rounding must not take the sum past risk
            bound = _for_shape(problem, shape, samples, work * fraction, allowed)
            own = min(own, float(bound.value or 0) + SIMULATION_ERROR)
            failure += bound.failure
        value += shape.size * own
    note = (
        "spectral bounds the observable term by term. It rests on random draws of the terms and "
        f"the signs, and is wrong with probability at most {FAILURE:g}."
    )
    return Bound((), Quantity.upper(value), failure, (note,) if failure else ())


def _for_shape(
    problem: Problem, shape: Shape, samples: ShapeSamples, work: float, risk: float
) -> Bound:
    """Bound the weighted mean of the complexities of a shape's members, each at size 1."""
    work /= len(samples.draws)
    cone, columns = shape.cone, samples.columns
    part = ObservableTerms(
        cone.steps, cone.terms, dict(islice(columns.items(), 1, None)), work / 6, cone.steps
    )
    sizes = Sizes(shift=0.0, radius=1.0, norm=math.inf, reach=len(columns))
    bounds = []
    for draws in samples.draws:
        methods = unital_methods(problem, part, columns, draws, work)
        bounds.append(bound_mean(problem, methods, draws, sizes, work, risk))
    return worst(bounds)
