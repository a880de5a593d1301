"""The ``parameter_covering`` bound, from the covering numbers of a grid over the weights.

It also holds with re-uploading and any noise. The proof is in docs/proofs/covering.md.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit.synthesis import MatrixExponential, SuzukiTrotter

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import Covering, Curve, PowerLaw
from qiskit_magic_bounds.bounds.shared.cones import is_local_sum, traceless
from qiskit_magic_bounds.bounds.shared.input_scales import (
    has_scales,
    refusal,
    scale_sweeps,
    scaled_angle,
)
from qiskit_magic_bounds.bounds.shared.weight_moments import moment_curves
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.representation.angles import Angle, common_period, slopes_by_weight
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.strings import IDENTITY
from qiskit_magic_bounds.quantity import Quantity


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
    problem.require_weights()
    whole = _cover(problem)
    if not is_local_sum(problem):
        return whole
    terms = traceless(problem.observable.terms)
    constant = abs(problem.observable.terms.get(IDENTITY, 0.0))
    count = problem.num_samples
    value, logs = constant / math.sqrt(count or 1), []
    for string, coefficient in terms.items():
        observable = replace(problem.observable, terms={string: 1.0})
        bound = _cover(replace(problem, observable=observable))
        laws = [curve.at(1).log2 for curve in bound.curves if isinstance(curve, PowerLaw)]
        logs.append(math.log2(abs(coefficient)) + min(laws, default=math.inf))
        if count is not None:
            found = [bound.value, *(curve.at(count) for curve in bound.curves)]
            value += abs(coefficient) * min([1.0, *(v.value for v in found if v is not None)])
    curves: tuple[PowerLaw, ...] = ()
    if max(logs) < math.inf:
        curves = (PowerLaw(float(np.logaddexp2.reduce(logs)), shift=constant),)
    return Bound.least([whole, Bound(curves, None if count is None else Quantity.upper(value))])


def _cover(problem: Problem) -> Bound:
    """Apply :func:`grid_covering` to the weights that can affect the observable.

    Where all trainable gates are rotations, the moments in the weights usually give less.
    """
    steps = [step for step in problem.cone[0] if step.trainable]
    scaled = [scaled_angle(problem, step) for step in steps if has_scales(step)]
    # Each input scale is a coordinate, and the biases of one gate make up a free angle.
    common = scale_sweeps(problem, scaled, centre=False) + [math.tau for a in scaled if a.biased]
    angles = [s.part.angle for s in steps if isinstance(s.part, Rotation) and not has_scales(s)]
    rates = _evolution_rates(problem, steps)
    lengths = {weight: high - low for weight, (low, high) in problem.ranges.items()}
    apart = [math.tau] * len(angles) + [lengths[w] * rate for w, rate in rates.items()]
    choices = {tuple(sorted(common + own)) for own in (apart, _tied(angles, rates, lengths))}
    grids = [grid for s in sorted(choices) for grid in grid_covering(s, *problem.observable.range)]
    curves: tuple[Curve, ...] = (*grids, *moment_curves(problem))
    note = "parameter_covering holds for weights in weight_range only."
    notes = (note,) if problem.ranges else ()
    if not scaled:
        return Bound(curves, notes=notes)
    # The sweeps of the scales were read from the data, so the curves hold for no other samples.
    count = len(problem.require_data())
    return Bound(value=min((curve.at(count) for curve in curves), key=float), notes=notes)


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
    return sweeps + [math.tau] * (len(angles) - len(affine))


def _evolution_rates(problem: Problem, steps: Sequence[Step]) -> dict[int, float]:
    """Bound, for each weight, the total angle per unit of it in evolutions, which lack a period."""
    rates: dict[int, float] = defaultdict(float)
    for step in steps:
        if not isinstance(step.part, Evolution):
            continue
        if step.part.angle.nonlinear:
            fault = "has terms that do not commute, and a time that is not affine in the weights"
            raise refusal(step, f"{fault}; decompose() it to bound its product formula")
        for weight, rate in step.part.angle.rates(_evolution_size(step.part)):
            if weight not in problem.ranges:
                name = problem.model.parameters.weights[weight].name
                fault = f"has no period in the weight '{name}', because its terms do not commute"
                raise refusal(step, f"{fault}; pass weight_range=")
            rates[weight] += rate
    return rates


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
