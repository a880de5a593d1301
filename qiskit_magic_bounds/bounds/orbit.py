"""The ``orbit`` bound, from the number of Pauli strings over which the observable can spread.

In the Heisenberg picture, the observable ``Σ α_P P`` stays within a set ``V`` of strings, and
unital steps do not raise ``‖α‖₂``. Cauchy-Schwarz over ``V`` then bounds the signed sum. The proofs
are in ``docs/proofs/orbit.md``, and those for noise in ``docs/proofs/noise.md``.
"""

from __future__ import annotations

import math

import numpy as np

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import NOTHING, PowerLaw
from qiskit_magic_bounds.bounds.shared.cancel_across_noise import without_fixed_rotations
from qiskit_magic_bounds.bounds.shared.noise_reduction import least_bound
from qiskit_magic_bounds.bounds.shared.reachable_paulis import (
    cone_capacity,
    damping_step,
    ellipsoid,
    orbit_curve,
    reachable,
    term_scales,
    too_wide_for_noise,
)
from qiskit_magic_bounds.bounds.shared.signed_samples import (
    SIMULATION_ERROR,
    signed_samples,
    term_samples,
)
from qiskit_magic_bounds.bounds.shared.term_cones import Cone, is_local_sum, term_cones, whole_cone
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.trotter import evolution_semantics

# Errors that are this rare shrink the observable too little to be worth following.
_RARE = 1e-3
# The terms of a sum are followed together only if their span has at most this dimension.
_NARROW = 12


def orbit(problem: Problem) -> Bound:
    """Bound the complexity by ``‖α‖₂·√(Σᵢ Σ_{P∈V} ⟨P⟩ᵢ²)/m``, and ``|c|/√m`` for a term ``c·I``."""
    problem.require_weights()
    problem = problem.fact(without_fixed_rotations)
    bound = Bound.least([least_bound(problem, _unital), _attenuated(problem)])
    if bound.value is None and not bound.curves:
        step = damping_step(problem)
        if step is None or problem.model.form.reupload:
            problem.require_single_upload()
        assert step is not None
        raise NotApplicableError(
            f"'{step.gate.name}' on qubits {list(step.gate.qubits)} applies a channel that is not "
            "unital, and the observable reaches too many Pauli strings to follow it through"
        )
    return bound


def _unital(problem: Problem) -> Bound:
    """Give the bound that ignores the strength of the noise, or nothing if that is not unital."""
    if damping_step(problem):
        return Bound()
    curve = problem.fact(orbit_curve)
    if problem.data is None or not problem.model.form.has_inputs:
        return Bound((curve,))
    local = _local_total(problem) if is_local_sum(problem) else math.inf
    total = min([local, *_whole_totals(problem)])
    return Bound((curve,), _value(problem, total) if total < math.inf else None)


def _value(problem: Problem, total: float) -> Quantity:
    """Turn a bound on ``m·R`` for the traceless part into one on ``R``."""
    count = len(problem.require_data())
    shift = abs(problem.measured.get(IDENTITY, 0.0)) + SIMULATION_ERROR * problem.observable.norm
    return Quantity.upper(total / count + shift / math.sqrt(count))


def _whole_totals(problem: Problem) -> list[float]:
    """Bound ``m·R`` from one simulation of all strings, if that can be afforded."""
    if (samples := problem.fact(signed_samples)) is None:
        return []
    # A grouping splits the terms into groups, each with its ‖α‖₂ and the columns of its set V.
    length = math.hypot(*whole_cone(problem).terms.values())
    groupings = [[(length, list(range(1, samples.reach)))]]
    if len(cones := problem.fact(term_cones) or []) > 1:
        limit = problem.budget("orbit_on_data").left / (len(cones) * PYTHON_STEP)
        apart = [
            (cone.size, [samples.columns[string] for string in found])
            for cone in cones
            if (found := reachable(cone.steps, cone.terms, 10 * limit / (len(cone.steps) + 1)))
        ]
        if len(apart) == len(cones):
            groupings.append(apart)
    return [
        max(
            sum(length * math.sqrt(draws.squares[columns].sum()) for length, columns in grouping)
            for draws in samples.draws
        )
        for grouping in groupings
    ]


def _local_total(problem: Problem) -> float:
    """Bound ``m·R`` shape by shape, without the data where they could not be simulated."""
    count, total = len(problem.require_data()), 0.0
    scales = problem.fact(term_scales) or []
    for (size, log2), samples in zip(scales, problem.fact(term_samples), strict=True):
        squares = count * 2.0 ** min(2 * log2, math.log2(count))
        if samples is not None:
            squares = min(squares, max(draws.squares[1:].sum() for draws in samples.draws))
        total += size * math.sqrt(squares)
    return total


def _attenuated(problem: Problem) -> Bound:
    """Weight each string by how far the noise shrinks it. This holds for any channels."""
    errors = sum(1 - s.part.fidelity for s in problem.cone[0] if isinstance(s.part, Channel))
    if problem.model.form.reupload or errors < _RARE or problem.fact(too_wide_for_noise):
        return Bound()
    whole, cones = whole_cone(problem), problem.fact(term_cones) or []
    groupings = [cones] if cones else []
    if len(cones) != 1 and len(whole.span) <= _NARROW:
        groupings.append([whole])
    share = problem.work["attenuation"] / max(1, len(groupings))
    return Bound.least([_by_ellipsoids(problem, grouping, share) for grouping in groupings])


def _by_ellipsoids(problem: Problem, cones: list[Cone], work: float) -> Bound:
    """Add up a bound for each cone, or give none if the strings of one are too many."""
    found = []
    for cone in cones:
        budget = Budget(work / len(cones))
        try:
            found.append(ellipsoid(cone.steps, cone.terms, budget))
        except OverBudgetError:
            if budget.ran_out:
                problem.note_stop("following the observable through the noise")
            return Bound()
    lengths = [math.hypot(*cone.terms.values()) for cone in cones]
    scale = sum(
        length * math.sqrt(_largest_sum(cone, axes, work / len(cones)))
        for cone, axes, length in zip(cones, found, lengths, strict=True)
    )
    shift = abs(problem.measured.get(IDENTITY, 0.0))
    curves = (PowerLaw(math.log2(scale) if scale else NOTHING, shift=shift),)
    if problem.data is None or not problem.model.form.has_inputs:
        return Bound(curves)
    budget, totals = Budget(work), []
    try:
        for way in evolution_semantics(problem.model.form.encoding):
            totals.append(0.0)
            for axes, length in zip(found, lengths, strict=True):
                table = expectations(problem.model, problem.data, list(axes), budget, way)
                totals[-1] += length * math.sqrt(np.square(table).sum(axis=0) @ [*axes.values()])
    except OverBudgetError:
        return Bound(curves)
    return Bound(curves, _value(problem, max(totals)))


def _largest_sum(cone: Cone, axes: dict[PauliString, float], work: float) -> float:
    """Bound ``Σ u_P·⟨P⟩²`` in any state: each square is at most 1, and their sum is limited."""
    count = (1 << sum(Span(axes).signature())) - 1
    if all(step.part.unital for step in cone.steps if isinstance(step.part, Channel)):
        count = min(count, cone_capacity(cone, work))
    others = sorted((value for string, value in axes.items() if string != IDENTITY), reverse=True)
    return axes.get(IDENTITY, 0.0) + math.fsum(others[: min(count, len(others))])
