"""The mean over draws of the signs of the best bound for each."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from qiskit_magic_bounds.bounds.draws import FAILURE, Draws
from qiskit_magic_bounds.bounds.orbit.bound import SIMULATION_ERROR, damping_step
from qiskit_magic_bounds.bounds.orbit.samples import SignedSamples, signed_samples
from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.spectral.choice import added, best_count, useful
from qiskit_magic_bounds.bounds.spectral.eigenvalues import range_method
from qiskit_magic_bounds.bounds.spectral.method import Method
from qiskit_magic_bounds.bounds.spectral.methods import (
    Part,
    built,
    single_terms,
    whole_builders,
    whole_part,
)
from qiskit_magic_bounds.bounds.spectral.refine import refinement
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import IDENTITY
from qiskit_magic_bounds.progress import progress
from qiskit_magic_bounds.quantity import Quantity

_PILOT = 12


def average(problem: Problem, work: float) -> Bound | None:
    """Give the bound, or ``None`` if the encoding cannot be simulated."""
    if (samples := problem.fact(signed_samples)) is None:
        return None
    bounds = [
        _average(problem, samples, draws, work / len(samples.draws)) for draws in samples.draws
    ]
    # A certain bound for one meaning is no cover for another, whose random bound came out too low.
    riskiest = max(bounds, key=lambda bound: bound.failure)
    return replace(riskiest, value=max((bound.value for bound in bounds if bound.value), key=float))


def _average(problem: Problem, samples: SignedSamples, draws: Draws, work: float) -> Bound:
    pilot, rest = draws.set_aside(_PILOT)
    norm = problem.observable.norm
    fine = None
    if damping_step(problem):
        shift, radius = 0.0, norm
        first, quick = _for_any_channel(problem, samples, pilot, work)
    else:
        shift, radius = problem.measured.get(IDENTITY, 0.0), math.hypot(*problem.measured.values())
        part = whole_part(problem, samples, work / 6)
        first = quick = part.length_method()
        if part.steps:
            quick = _for_unital_steps(samples, part, pilot, work)
            fine = refinement(part, quick, pilot, work, len(rest.sums))
    if draws.exhaustive and len(draws.sums) * quick.work <= work:
        final = draws
        if fine and len(draws.sums) * fine[0].work <= work:
            fine = fine[0], len(draws.sums)
    else:
        mean, ceiling = (float(method(pilot).mean()) for method in (quick, first))
        final = rest.rows(slice(best_count(mean, ceiling, quick.work, work, len(rest.sums))[1]))

    def suprema(method: Method, sums: Floats, advance: Callable[[float], None]) -> Floats:
        return (method(sums, advance) + np.outer([shift, -shift], sums[:, 0])).max(axis=0)

    total = len(final.sums) * quick.work + (fine[0].work * fine[1] if fine else 0)
    with progress("Bounding each draw of the signs", total) as advance:
        coarse = suprema(quick, final.sums, advance)
        refined = suprema(fine[0], final.sums[: fine[1]], advance) if fine else None
    bound = final.features(slice(samples.reach)).bound(
        coarse, radius=radius, norm=norm, refined=refined
    )
    note = (
        f"spectral rests on {len(final.sums)} random draws of the signs, and is wrong with "
        f"probability at most {FAILURE:g}."
    )
    value = Quantity.upper(float(bound.value or 0) + SIMULATION_ERROR * norm)
    return replace(bound, value=value, notes=(note,) if bound.failure else ())


def _for_unital_steps(samples: SignedSamples, part: Part, pilot: Floats, work: float) -> Method:
    methods = list(built(whole_builders(part, samples.columns), part.work))
    if terms := single_terms(part):
        share = work / len(terms)
        apart = [
            useful(t.length_method(), built(t.builders(), t.work), pilot, share) for t in terms
        ]
        methods.append(added(apart))
    return useful(part.length_method(), methods, pilot, work)


def _for_any_channel(
    problem: Problem, samples: SignedSamples, pilot: Floats, work: float
) -> tuple[Method, Method]:
    """Use only that a channel's adjoint keeps the observable's eigenvalues within their range."""
    norm, reach = problem.observable.norm, samples.reach
    first = Method("projection", 3 * reach, lambda a: norm * np.linalg.norm(a[:, :reach], axis=1))
    builders = [
        partial(
            range_method, *problem.observable.range, dict(islice(samples.columns.items(), size))
        )
        for size in {reach, len(samples.columns)}
    ]
    return first, useful(first, built(builders, work / 6), pilot, work)
