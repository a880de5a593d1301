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
from qiskit_magic_bounds.bounds.shared import reachable_paulis as paulis
from qiskit_magic_bounds.bounds.shared.cancel_across_noise import without_fixed_rotations
from qiskit_magic_bounds.bounds.shared.noise_reduction import least_bound
from qiskit_magic_bounds.bounds.shared.signed_samples import SIMULATION_ERROR, signed_samples
from qiskit_magic_bounds.bounds.shared.term_cones import Cone, term_cones, whole_cone
from qiskit_magic_bounds.common.budget import Budget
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
        problem.require_single_upload()
        step = paulis.damping_step(problem)
        assert step is not None
        raise NotApplicableError(
            f"'{step.gate.name}' on qubits {list(step.gate.qubits)} applies a channel that is not "
            "unital, and the observable reaches too many Pauli strings to follow it through"
        )
    return bound


def _unital(problem: Problem) -> Bound:
    """Give the bound that ignores the strength of the noise, or nothing if that is not unital."""
    if paulis.damping_step(problem):
        return Bound()
    curve = problem.fact(paulis.orbit_curve)
    if not problem.has_data or (samples := problem.fact(signed_samples)) is None:
        return Bound((curve,))
    squares = max(draws.squares[1 : samples.reach].sum() for draws in samples.draws)
    length = math.hypot(*whole_cone(problem).terms.values())
    return Bound((curve,), _value(problem, length * math.sqrt(squares)))


def _value(problem: Problem, total: float) -> Quantity:
    """Turn a bound on ``m·R`` for the traceless part into one on ``R``."""
    count = len(problem.require_data())
    shift = abs(problem.constant) + SIMULATION_ERROR * problem.observable.norm
    return Quantity.upper(total / count + shift / math.sqrt(count))


def _attenuated(problem: Problem) -> Bound:
    """Weight each string by how far the noise shrinks it. This holds for any channels."""
    errors = sum(1 - s.part.fidelity for s in problem.cone[0] if isinstance(s.part, Channel))
    if problem.model.form.reupload or errors < _RARE or problem.fact(paulis.too_wide_for_noise):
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
            found.append(paulis.ellipsoid(cone.steps, cone.terms, budget))
        except OverBudgetError:
            if budget.ran_out:
                problem.note_stop("following the observable through the noise")
            return Bound()
    lengths = [math.hypot(*cone.terms.values()) for cone in cones]
    scale = sum(
        length * math.sqrt(_largest_sum(cone, axes, work / len(cones)))
        for cone, axes, length in zip(cones, found, lengths, strict=True)
    )
    curves = (PowerLaw(math.log2(scale) if scale else NOTHING, shift=abs(problem.constant)),)
    if not problem.has_data:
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
        count = min(count, paulis.capacity(cone, work))
    others = sorted((value for string, value in axes.items() if string != IDENTITY), reverse=True)
    return axes.get(IDENTITY, 0.0) + math.fsum(others[: min(count, len(others))])
