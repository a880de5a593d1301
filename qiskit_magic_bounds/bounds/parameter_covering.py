"""The ``parameter_covering`` bound, from the covering numbers of a grid over the weights.

It also holds with re-uploading and any noise. The proof is in docs/proofs/covering.md.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from qiskit.synthesis import MatrixExponential, SuzukiTrotter

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import Covering, PowerLaw
from qiskit_magic_bounds.bounds.shared.input_scales import has_scales, scales_of
from qiskit_magic_bounds.bounds.shared.term_cones import is_local_sum, traceless
from qiskit_magic_bounds.bounds.shared.weight_moments import moment_bound, moment_curves
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.array_expressions import Formula, derivative, evaluate
from qiskit_magic_bounds.model.representation.angles import Angle, common_period, slopes_by_weight
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.strings import IDENTITY
from qiskit_magic_bounds.quantity import Quantity

_PERIOD = 2 * math.pi


def grid_covering(sweeps: Sequence[float], low: float, high: float) -> tuple[Covering, ...]:
    """Bound a model with values in ``[low, high]`` by a grid over its trainable coordinates.

    ``sweeps`` holds, for each coordinate, the total angle of its Pauli rotations as it crosses its
    range. The model's value then changes by at most ``sweep·(high − low)/2``.

    >>> print(grid_covering([2 * math.pi], -1, 1)[0].at(10_000))
    ≤ 0.04208
    """
    half = (high - low) / 2
    counts = Counter(sweep for sweep in sweeps if sweep)
    if len(counts) > 32:  # rounding them up keeps the record short
        counts = Counter(2 ** (math.ceil(8 * math.log2(s)) / 8) for s in counts.elements())
    terms = tuple(
        (float(count), counts.total() * sweep * half / 2) for sweep, count in sorted(counts.items())
    )
    plain = Covering("grid", terms, max(-low, high))
    return (plain, Covering("grid", terms, half, abs(low + half))) if low != -high else (plain,)


def parameter_covering(problem: Problem) -> Bound:
    """Cover the observable whole, and a local sum also term by term, and give the better bound.

    The complexity of a sum is at most the sum of those of its terms.
    """
    whole = _cover(problem)
    if not is_local_sum(problem):
        return whole
    terms = traceless(problem.observable.terms)
    constant = abs(problem.observable.terms.get(IDENTITY, 0.0))
    work = {part: share / len(terms) for part, share in problem.work.items()}
    risk = problem.risk / len(terms)
    count = problem.num_samples
    value, failure = constant / math.sqrt(count or 1), 0.0
    logs: list[float] = []
    for string, coefficient in terms.items():
        observable = replace(problem.observable, terms={string: 1.0})
        bound = _cover(replace(problem, observable=observable, work=work, risk=risk))
        failure += bound.failure
        laws = [c for c in bound.curves if isinstance(c, PowerLaw) and c.exponent == 0.5]
        if laws:
            logs.append(math.log2(abs(coefficient)) + min(law.at(1).log2 for law in laws))
        if count is not None:
            found = [bound.value, *(curve.at(count) for curve in bound.curves)]
            value += abs(coefficient) * min([1.0, *(v.value for v in found if v is not None)])
    curves: tuple[PowerLaw, ...] = ()
    if len(logs) == len(terms):
        curves = (PowerLaw(float(np.logaddexp2.reduce(logs)), shift=constant),)
    apart = Bound(curves, None if count is None else Quantity.upper(value), failure)
    return Bound.least([whole, apart])


def _cover(problem: Problem) -> Bound:
    """Apply :func:`grid_covering` to the weights that can affect the observable.

    Where all trainable gates are rotations, the moments in the weights usually give less.
    """
    problem.require_weights()
    notes = (
        ("parameter_covering holds for weights in weight_range only.",) if problem.ranges else ()
    )
    moments = moment_bound(problem) if any(map(has_scales, problem.cone[0])) else None
    try:
        curves, on_data = _grids(problem)
    except NotApplicableError:
        if moments is None:
            raise
        return Bound(value=moments, notes=notes)
    if on_data:
        values = [curve.at(len(problem.require_data())) for curve in curves]
        return Bound(value=min([*values, *filter(None, [moments])], key=float), notes=notes)
    return Bound((*curves, *moment_curves(problem)), notes=notes)


def _grids(problem: Problem) -> tuple[tuple[Covering, ...], bool]:
    """Give the bounds of all grids, and tell whether they hold for the problem's data only."""
    gates = [
        (step, step.part.angle)
        for step in problem.cone[0]
        if isinstance(step.part, Rotation | Evolution) and step.trainable
    ]
    periodic = [angle for step, angle in gates if _is_free_angle(step, angle)]
    others = []
    for step, angle in gates:
        if has_scales(step):  # its biases without a range make up a free angle
            if free := tuple(pair for pair in angle.slopes if pair[0] not in problem.ranges):
                periodic.append(Angle(0.0, free))
            others.append(
                (step, replace(angle, slopes=tuple(p for p in angle.slopes if p not in free)))
            )
        elif not _is_free_angle(step, angle):
            others.append((step, angle))
    rates = _rates(problem, others)
    lengths = {weight: high - low for weight, (low, high) in problem.ranges.items()}
    apart = [_PERIOD] * len(periodic) + [lengths[w] * rate for w, rate in rates.items()]
    choices = {tuple(sorted(sweeps)) for sweeps in (apart, _tied(periodic, rates, lengths))}
    curves = tuple(c for s in sorted(choices) for c in grid_covering(s, *problem.observable.range))
    return curves, any(angle.nonlinear for _, angle in others)


def _is_free_angle(step: Step, angle: Angle) -> bool:
    return isinstance(step.part, Rotation) and angle.separable


def _tied(angles: list[Angle], rates: dict[int, float], lengths: dict[int, float]) -> list[float]:
    """Give the sweeps if all gates of a weight share one coordinate, given a range or a period."""
    affine = [angle for angle in angles if not angle.nonlinear]
    slopes = slopes_by_weight(affine)
    spans = {w: min(lengths.get(w, math.inf), common_period(found)) for w, found in slopes.items()}
    spans.update({weight: lengths[weight] for weight in rates})
    if math.inf in spans.values():
        affine = [a for a in affine if all(spans[weight] < math.inf for weight, _ in a.slopes)]
        slopes = slopes_by_weight(affine)
    sweeps = [spans[w] * (sum(slopes.get(w, ())) + rates.get(w, 0)) for w in slopes.keys() | rates]
    return sweeps + [_PERIOD] * (len(angles) - len(affine))


def _rates(problem: Problem, gates: list[tuple[Step, Angle]]) -> dict[int, float]:
    """Bound, for each weight, the total angle per unit of it in the gates that have no period."""
    rates: dict[int, float] = defaultdict(float)
    for step, angle in gates:
        evolution = step.part if isinstance(step.part, Evolution) else None
        _require_ranges(problem, step, angle)
        size = _evolution_size(evolution) if evolution else 1.0
        for weight, slope in angle.slopes:
            rates[weight] += abs(slope) * size
        for weight in angle.nonlinear:
            rates[weight] += _largest_slope(problem, step, angle, weight) * size
    return rates


def _require_ranges(problem: Problem, step: Step, angle: Angle) -> None:
    """Raise ``NotApplicableError`` if a weight of a gate without a period has no range."""
    parameters = problem.model.parameters
    if not (missing := [weight for weight in angle.weights if weight not in problem.ranges]):
        return
    cause = "its terms do not commute"
    if has_scales(step):
        scales = scales_of(angle, parameters)
        if not (missing_scales := [weight for weight in missing if weight in scales]):
            remedy = "pass data=" if problem.data is None else "make that bias a weight of its own"
            raise NotApplicableError(
                f"gate '{step.gate.name}' has an input scale, and a bias that is not linear in "
                f"'{parameters.weights[missing[0]].name}'; {remedy}"
            )
        missing, cause = missing_scales, "it is mixed with an input otherwise than in a sum"
        if Formula(angle.rest).is_affine({parameters.weights[missing[0]].name}):
            cause = "it multiplies an input"
    raise NotApplicableError(
        f"gate '{step.gate.name}' has no period in the weight "
        f"'{parameters.weights[missing[0]].name}', because {cause}; pass weight_range="
    )


def _evolution_size(part: Evolution) -> float:
    """Sum the terms' angles for a unit of time, in the exact gate and in its product formula."""
    synthesis = getattr(part.operation, "synthesis", MatrixExponential())
    if not isinstance(synthesis, MatrixExponential | SuzukiTrotter):
        raise NotApplicableError(
            f"the synthesis of '{part.operation.name}' is random or unknown; decompose() the gate"
        )
    size = part.size
    # From order 4 on, Suzuki's formula takes four steps of p and one of 1 − 4p, which is negative.
    for order in range(4, getattr(synthesis, "order", 1) + 1, 2):
        size *= 8 / (4 - 4 ** (1 / (order - 1))) - 1
    return size


def _largest_slope(problem: Problem, step: Step, angle: Angle, weight: int) -> float:
    """Bound ``|∂angle/∂weight|`` on the data, where the angle is affine in each of its weights."""
    parameters = problem.model.parameters
    symbol = parameters.weights[weight]
    if problem.data is None:
        raise NotApplicableError(
            f"how fast gate '{step.gate.name}' turns with '{symbol.name}' depends on the inputs; "
            "pass data="
        )
    symbols = [parameters.weights[other] for other in angle.nonlinear]
    slope = derivative(angle.rest, symbol)
    if len(symbols) <= 8 and all(derivative(derivative(angle.rest, s), s) == 0 for s in symbols):
        # Such a slope is affine in each other weight too, so it is largest at a corner.
        inputs = [parameters.inputs[column] for column in angle.inputs]
        rows = problem.data[:, list(angle.inputs)]
        ends = np.array([problem.ranges[other] for other in angle.nonlinear])
        own = angle.nonlinear.index(weight)

        def at(expression: object, corner: Sequence[float]) -> np.ndarray:
            columns = np.hstack((rows, np.tile(corner, (len(rows), 1))))
            return evaluate(expression, [*inputs, *symbols], columns)

        largest = 0.0
        for corner in product(*ends):
            rise = at(angle.rest, [*corner[:own], ends[own, 1], *corner[own + 1 :]])
            rise = rise - at(angle.rest, corner)
            found = at(slope, corner)
            # A derivative does not show jumps, such as those of arctan(tan(w)).
            if not np.allclose(rise, found * (ends[own, 1] - corner[own]), rtol=1e-9, atol=1e-9):
                break
            largest = max(largest, float(np.abs(found).max()))
        else:
            return abs(angle.scale) * largest
    raise NotApplicableError(
        f"the angle of gate '{step.gate.name}' is not affine in '{symbol.name}', so there is no "
        "proved limit on how fast it turns; make the nonlinear part a weight of its own"
    )
