"""The ``spectral`` bound: bound each draw of the signs by the best methods, and then their mean.

That is done for the observable whole, and for a sum of local terms also shape by shape. There each
draw picks one term of a shape as well as the signs, so a hundred terms of one shape need no more
draws than one.

The proofs are in ``docs/proofs/spectral.md``, and those for noise in ``docs/proofs/noise.md``.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.bounds.shared import cones
from qiskit_magic_bounds.bounds.shared.cancel_across_noise import without_fixed_rotations
from qiskit_magic_bounds.bounds.shared.cones import Cone
from qiskit_magic_bounds.bounds.shared.noise_reduction import least_bound, reductions
from qiskit_magic_bounds.bounds.shared.sign_draws import FAILURE
from qiskit_magic_bounds.bounds.shared.signed_samples import (
    SIMULATION_ERROR,
    SignedSamples,
    signed_samples,
    term_samples,
)
from qiskit_magic_bounds.bounds.spectral import eigenvalues, methods
from qiskit_magic_bounds.bounds.spectral.cuts import Cut, find_cuts
from qiskit_magic_bounds.bounds.spectral.methods import Columns, PerDrawBound
from qiskit_magic_bounds.bounds.spectral.relaxation import relaxation_method
from qiskit_magic_bounds.bounds.spectral.sectors import sector_method
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.quantity import Quantity

logger = logging.getLogger(__name__)

# The share of the work that the whole of a local sum gets. Its terms get the rest.
_WHOLE_SHARE = 0.1
# The draws that are set aside for choosing the methods.
_PILOT = 12
_METHOD_TASK = "a tighter method of spectral"

# Prepares a method within a budget, or gives ``None`` where the method does not apply.
Builder = Callable[[Budget], PerDrawBound | None]


def spectral(problem: Problem) -> Bound:
    """Bound the supremum for each of many draws of the signs, and from those its mean.

    Under damping it also gives the trace bound, which needs no data.
    """
    problem.require_weights()
    problem = problem.fact(without_fixed_rotations)
    problem.fact(reductions)  # refuses re-uploading, before a lack of data is blamed
    if problem.model.form.reupload or not cones.damping_step(problem):
        problem.require_data()
    return least_bound(problem, _single_upload)


def _single_upload(problem: Problem) -> Bound:
    damped = cones.damping_step(problem) is not None
    if damped:
        # The trace bound for the worst samples, for which Tr√(Σᵢ ρᵢ²) = √(d·m).
        low, high = problem.observable.range
        log2 = math.log2((high - low) / 2) if high > low else -math.inf
        curve = PowerLaw(log2 + sum(problem.cone[1].signature()) / 2, shift=abs(high + low) / 2)
    else:
        curve = problem.fact(cones.orbit_curve)
    if not problem.has_data:
        return Bound((curve,))
    work, risk = min(problem.work["spectral"], 1e15), problem.risk
    samples = problem.fact(signed_samples)
    if damped or not cones.is_local_sum(problem):
        bounds = [_from_draws(problem, None, samples, work, risk)] if samples else []
    elif samples is None:
        bounds = [_by_shapes(problem, work, risk)]
    else:
        bounds = [
            _by_shapes(problem, work * (1 - _WHOLE_SHARE), risk / 2),
            _from_draws(problem, None, samples, work * _WHOLE_SHARE, risk / 2),
        ]
    # The trace bound gets all the work only if there are no draws.
    traced = eigenvalues.trace_bound(problem, Budget(work / 20 if bounds else work))
    return Bound.least([Bound((curve,), traced), *bounds])


def _by_shapes(problem: Problem, work: float, risk: float) -> Bound:
    """Add up a bound for each shape. One that could not be simulated gets that of ``orbit``."""
    count, scales = len(problem.require_data()), problem.fact(cones.shape_scales)
    total = sum(shape.size for shape in scales)
    value, failure = abs(problem.constant) / math.sqrt(count), 0.0
    for shape, samples in term_samples(problem, list(scales)).items():
        own = 2.0 ** min(0.0, scales[shape] - math.log2(count) / 2)
        if samples is not None:
            fraction = shape.size / total
            allowed = risk * fraction * (1 - 1e-12)  # rounding must not take the sum past risk
            bound = _from_draws(problem, shape.cone, samples, work * fraction, allowed)
            own = min(own, float(bound.value or 0))
            failure += bound.failure
        value += shape.size * own
    note = (
        "spectral bounds the observable term by term. It rests on random draws of the terms and "
        f"the signs, and is wrong with probability at most {FAILURE:g}."
    )
    return Bound((), Quantity.upper(value), failure, (note,) if failure else ())


def _from_draws(
    problem: Problem, shape: Cone | None, samples: SignedSamples, work: float, risk: float
) -> Bound:
    """Bound the complexity of the observable, or the mean of those of a ``shape``'s members."""
    if shape is not None:
        # Each member has the size 1. McDiarmid's inequality does not cover the choice of a member.
        shift, radius, norm, error = 0.0, 1.0, math.inf, SIMULATION_ERROR
    else:
        shift, radius = problem.constant, math.hypot(*problem.measured.values())
        norm, error = problem.observable.norm, SIMULATION_ERROR * problem.observable.norm
        if cones.damping_step(problem):  # then the methods count the constant themselves
            shift, radius = 0.0, norm
    work /= len(samples.draws)
    bounds = []
    for draws in samples.draws:
        pilot, rest = draws.set_aside(_PILOT)
        cheap, costly = list_methods(problem, shape, samples, pilot, work)
        quick = methods.best_methods(cheap, pilot, work)
        fine, refined = methods.best_refinement(costly, quick, pilot, work, len(rest.sums))
        if draws.exhaustive and len(draws.sums) * quick.work <= work:
            if fine and len(draws.sums) * fine.work <= work:
                refined = len(draws.sums)
        else:
            mean, ceiling = float(quick(pilot).mean()), float(cheap[0](pilot).mean())
            count = methods.forecast(mean, ceiling, quick.work, work, len(rest.sums))[1]
            draws = rest.rows(slice(count))
        suprema = _suprema(quick, draws.sums, shift)
        finer = _suprema(fine, draws.sums[:refined], shift) if fine else None
        draws = draws.features(slice(samples.reach))
        bound = draws.bound(suprema, radius=radius, norm=norm, refined=finer, risk=risk)
        note = (
            f"spectral rests on {len(suprema)} random draws of the signs, and is wrong with "
            f"probability at most {FAILURE:g}."
        )
        bounds.append(replace(bound, notes=(note,)) if bound.failure else bound)
    # The bound must cover every way to run the encoding's evolutions. Even if the largest is
    # certain, another may have come out too low by chance, so the largest failure is kept.
    largest = max(float(bound.value or 0) for bound in bounds)
    return replace(max(bounds, key=lambda b: b.failure), value=Quantity.upper(largest + error))


def _suprema(method: PerDrawBound, sums: Floats, shift: float) -> Floats:
    """Bound ``|g + shift·Σεᵢ|`` for each draw. Column 0, that of the identity, holds ``Σεᵢ``."""
    task, work = f"{len(sums)} draws by {method.name}", len(sums) * method.work
    logger.info("spectral bounds %s, for %.1e of the budget.", task, work)
    with progress(f"spectral: {task}", work) as advance:
        return (method(sums, advance) + np.outer([shift, -shift], sums[:, 0])).max(axis=0)


def list_methods(
    problem: Problem, shape: Cone | None, samples: SignedSamples, pilot: Floats, work: float
) -> tuple[list[PerDrawBound], list[PerDrawBound]]:
    """Prepare the methods for every draw, the baseline first, and those too costly for that."""
    reached = dict(islice(samples.columns.items(), samples.reach))
    # A projection of A on the whole span can have smaller eigenvalues than one on V.
    spans = [samples.columns] if len(samples.columns) > samples.reach else []
    if shape is None and cones.damping_step(problem):
        first = eigenvalues.length_method(problem.observable.norm, reached)
        ends = problem.observable.range
        ranged = [partial(eigenvalues.range_method, *ends, some) for some in (reached, *spans)]
        return [first, *_built(ranged, work / 6, problem)], []

    cone = shape or cones.whole_cone(problem)
    columns = dict(islice(reached.items(), 1, None))
    first = eigenvalues.length_method(math.hypot(*cone.terms.values()), columns)
    if not cone.steps:
        return [first], []
    one_sided, cut = find_cuts(cone, columns, work / 6)
    ansatz = problem.model.form.ansatz if shape is None else shape.steps
    builders = _builders(cone, columns, cut)
    builders.append(partial(sector_method, cone, columns, ansatz))
    builders += [partial(eigenvalues.eigenvalue_method, cone, span) for span in spans]
    cheap = _built(builders, work / 6, problem)
    if len(cone.terms) > 1 and (apart := _single_terms(problem, columns, pilot, work)):
        cheap.append(apart)
    if not all(method.fits(work) for method in cheap):
        problem.note_stop(_METHOD_TASK)
    relaxed = [partial(relaxation_method, cone, some, work) for some in (one_sided, cut) if some]
    return [first, *cheap], _built(relaxed, work * 2 / 3)


def _builders(cone: Cone, columns: Columns, cut: Cut | None) -> list[Builder]:
    """List the methods that suit single terms as well as sums."""
    return [
        partial(eigenvalues.eigenvalue_method, cone, columns),
        partial(eigenvalues.fermion_method, cone, columns),
        lambda _: PerDrawBound("cuts", cut.work, cut) if cut else None,
    ]


def _built(
    builders: Sequence[Builder], work: float, problem: Problem | None = None
) -> list[PerDrawBound]:
    """Prepare each method with ``work``, and tell the ``problem`` if that is too little."""
    found = []
    for builder in builders:
        budget = Budget(work)
        try:
            if method := builder(budget):
                found.append(method)
        except OverBudgetError:
            if problem and budget.ran_out:
                problem.note_stop(_METHOD_TASK)
    return found


def _single_terms(
    problem: Problem, columns: Columns, pilot: Floats, work: float
) -> PerDrawBound | None:
    """Add up the best methods for each term in its own light cone, if that can be afforded."""
    work /= len(cones.whole_cone(problem).terms)
    if work / 6 < PYTHON_STEP * (10 * len(problem.cone[0]) + 5000):
        return None
    apart = []
    for cone in problem.fact(cones.term_cones) or []:
        found = cones.reachable(cone.steps, cone.terms, work / PYTHON_STEP / (len(cone.steps) + 1))
        if found is None:
            return None
        own = {string: columns[string] for string in sorted(found)}
        builders = _builders(cone, own, find_cuts(cone, own, work / 6)[1])
        first = eigenvalues.length_method(cone.size, own)
        apart.append(methods.best_methods([first, *_built(builders, work / 6)], pilot, work))
    if not apart:
        return None
    each = sum(method.work for method in apart)
    return PerDrawBound("single terms", each, lambda a: np.sum([m(a) for m in apart], axis=0))
