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
from qiskit_magic_bounds.bounds.shared.cones import (
    Cone,
    capacity,
    damping_step,
    orbit_curve,
    term_cones,
    too_wide_for_noise,
    whole_cone,
)
from qiskit_magic_bounds.bounds.shared.noise_reduction import least_bound
from qiskit_magic_bounds.bounds.shared.signed_samples import SIMULATION_ERROR, signed_samples
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK, PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.model.representation.transfer_matrices import by_code
from qiskit_magic_bounds.pauli.arrays import ragged
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.string_table import StringTable
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, products
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.trotter import evolution_semantics

# Errors that are this rare shrink the observable too little to be worth following.
_RARE = 1e-3
# The terms of a sum are followed together only if their span has at most this dimension.
_NARROW = 12
_MOST_AXES = 2**14


def orbit(problem: Problem) -> Bound:
    """Bound the complexity by ``‖α‖₂·√(Σᵢ Σ_{P∈V} ⟨P⟩ᵢ²)/m``, and ``|c|/√m`` for a term ``c·I``."""
    problem.require_weights()
    problem = problem.fact(without_fixed_rotations)
    bound = Bound.least([least_bound(problem, _unital), _attenuated(problem)])
    if bound.value is None and not bound.curves:
        problem.require_single_upload()
        step = damping_step(problem)
        assert step is not None
        raise NotApplicableError(
            f"'{step.gate.name}' on qubits {list(step.gate.qubits)} applies a channel that is not "
            "unital, and the observable reaches too many Pauli strings to follow it through "
            "(or passes an evolution gate, which decompose() would replace)"
        )
    return bound


def _unital(problem: Problem) -> Bound:
    """Give the bound that ignores the strength of the noise, or nothing if that is not unital."""
    if damping_step(problem):
        return Bound()
    curve = problem.fact(orbit_curve)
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
            found.append(ellipsoid(cone, budget))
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
    data, budget, totals = problem.require_data(), Budget(work), []
    try:
        for way in evolution_semantics(problem.model.form.encoding):
            totals.append(0.0)
            for axes, length in zip(found, lengths, strict=True):
                table = expectations(problem.model, data, list(axes), budget, way)
                totals[-1] += length * math.sqrt(np.square(table).sum(axis=0) @ [*axes.values()])
    except OverBudgetError:
        return Bound(curves)
    return Bound(curves, _value(problem, max(totals)))


def _largest_sum(cone: Cone, axes: dict[PauliString, float], work: float) -> float:
    """Bound ``Σ u_P·⟨P⟩²`` in any state: each square is at most 1, and their sum is limited."""
    count = (1 << sum(Span(axes).signature())) - 1
    if all(step.part.unital for step in cone.steps if isinstance(step.part, Channel)):
        count = min(count, capacity(cone, work))
    others = sorted((value for string, value in axes.items() if string != IDENTITY), reverse=True)
    return axes.get(IDENTITY, 0.0) + math.fsum(others[: min(count, len(others))])


def ellipsoid(cone: Cone, budget: Budget) -> dict[PauliString, float]:
    """Give ``u_P`` for each string that the terms can become, the identity included.

    At all weights their coefficients stay in the ellipsoid ``Σ α_P²/u_P ≤ ‖α‖₂²``.

    Raises:
        OverBudgetError: If the strings are too many, or a step is an evolution.
    """
    steps = cone.steps
    table = StringTable(list(cone.terms), (axis for step in steps for axis in step.axes))
    axes = np.ones(table.size)
    for done, step in enumerate(reversed(steps)):
        count = table.size
        each = 2 * PYTHON_STEP * count
        if count > _MOST_AXES or not budget.affords(each * (len(steps) - done)):
            raise OverBudgetError
        budget.spend(each * len(step.axes))
        if isinstance(step.part, Channel):
            budget.spend(CALL_WORK + step.part.matrix.size)
            axes = _through_channel(table, axes, step.part, step.axes, budget)
        elif len(step.axes) == 1:
            turning, (partners,) = table.moves(step.axes)
            axes = table.padded(axes)
            axes[partners] = np.maximum(axes[partners], axes[turning])
        else:
            raise OverBudgetError
    return {s: value for s, value in zip(table.strings(), axes.tolist(), strict=True) if value}


def _through_channel(
    table: StringTable,
    axes: Floats,
    channel: Channel,
    wires: tuple[PauliString, ...],
    budget: Budget,
) -> Floats:
    """Give ``u′_Q = Σ_P |T_PQ|·r_P·u_P``, where ``r_P`` is the sum of row ``P`` of ``|T|``."""
    diagonal, counts, shifts, factors = channel.fact(_factors)
    budget.spend(PYTHON_STEP * table.size * (1 + len(shifts) / len(counts)))
    codes = table.codes(wires)
    after = axes * diagonal[codes]
    if not len(shifts):
        return after
    require_memory(counts[codes].sum() * table.rows[0].size)
    sources, places = ragged(counts, codes)
    targets = table.products(sources, table.pack(products(wires)).take(shifts[places], 0))
    return table.padded(after) + np.bincount(targets, axes[sources] * factors[places], table.size)


def _factors(matrix: Floats) -> tuple[Floats, Indices, Indices, Floats]:
    """Give the diagonal of ``|T_PQ|·r_P`` by codes; and for the rest, counts, shifts and values."""
    sizes = np.abs(by_code(matrix))
    sizes *= sizes.sum(axis=1, keepdims=True)
    diagonal = sizes.diagonal().copy()
    np.fill_diagonal(sizes, 0)
    rows, columns = sizes.nonzero()
    return diagonal, np.bincount(rows, minlength=len(sizes)), rows ^ columns, sizes[rows, columns]
