"""The ``spectral`` bound of a problem. The proofs are in ``docs/spectral.md``."""

from __future__ import annotations

import math
from dataclasses import replace

from qiskit_magic_bounds.bounds.curves import PowerLaw
from qiskit_magic_bounds.bounds.orbit.bound import damping_step, orbit_curve
from qiskit_magic_bounds.bounds.problem import Bound, NotApplicableError, Problem
from qiskit_magic_bounds.budget import Budget

_WORK = 3e9


def spectral(problem: Problem) -> Bound:
    """Bound the supremum for each of many draws of the signs, and from those its mean.

    Under damping, where ``orbit`` fails, it also gives a bound that needs no data.
    """
    problem.require_weights()
    problem.require_single_upload()
    damped = damping_step(problem) is not None
    if not damped and problem.data is None and problem.model.form.has_inputs:
        raise NotApplicableError("it needs data=")
    if not damped:
        problem.require_data()
    curves = (_largest_trace(problem) if damped else problem.fact(orbit_curve),)
    if problem.data is None or not problem.model.form.has_inputs:
        return Bound(curves)
    from qiskit_magic_bounds.bounds.spectral.average import average
    from qiskit_magic_bounds.bounds.spectral.trace import trace_bound

    work = min(problem.budget(_WORK).left, 1e15)
    bound = average(problem, work)
    traced = trace_bound(problem, Budget(work if bound is None else work / 20))
    if bound is None or bound.value is None or (traced and traced.value < bound.value.value):
        bound = Bound(value=traced, failure=bound.failure if bound else 0.0)
    return replace(bound, curves=curves)


def _largest_trace(problem: Problem) -> PowerLaw:
    """Give the trace bound for the worst samples, for which ``Tr√(Σᵢ ρᵢ²) = √(d·m)``."""
    low, high = problem.observable.range
    log2_spread = math.log2((high - low) / 2) if high > low else -math.inf
    return PowerLaw(log2_spread + sum(problem.cone[1].signature()) / 2, shift=abs(high + low) / 2)
