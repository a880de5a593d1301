"""The ``spectral`` bound: for the observable whole or term by term, and under noise.

The proofs are in ``docs/proofs/spectral.md``, and those for noise in ``docs/proofs/noise.md``.
"""

from __future__ import annotations

import math

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.bounds.shared.cancel_across_noise import without_fixed_rotations
from qiskit_magic_bounds.bounds.shared.noise_reduction import least_bound, reductions
from qiskit_magic_bounds.bounds.shared.reachable_paulis import damping_step, orbit_curve
from qiskit_magic_bounds.bounds.shared.signed_samples import signed_samples
from qiskit_magic_bounds.bounds.shared.term_cones import is_local_sum
from qiskit_magic_bounds.bounds.spectral.average import average
from qiskit_magic_bounds.bounds.spectral.eigenvalues import trace_bound
from qiskit_magic_bounds.bounds.spectral.local_terms import by_terms
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.errors import NotApplicableError

# The share of the work that the whole of a local sum gets. Its terms get the rest.
_WHOLE_SHARE = 0.1


def spectral(problem: Problem) -> Bound:
    """Bound the supremum for each of many draws of the signs, and from those its mean.

    Under damping it also gives the trace bound, which needs no data.
    """
    problem.require_weights()
    problem = problem.fact(without_fixed_rotations)
    problem.fact(reductions)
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
    traced = trace_bound(problem, Budget(work / 20 if bounds else work))
    return Bound.least([Bound((curve,), traced), *bounds])


def _largest_trace(problem: Problem) -> PowerLaw:
    """Give the trace bound for the worst samples, for which ``Tr√(Σᵢ ρᵢ²) = √(d·m)``."""
    low, high = problem.observable.range
    log2_spread = math.log2((high - low) / 2) if high > low else -math.inf
    return PowerLaw(log2_spread + sum(problem.cone[1].signature()) / 2, shift=abs(high + low) / 2)
