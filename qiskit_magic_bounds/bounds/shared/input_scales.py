"""Read an angle with trainable input scales, such as ``w·x + b``, on the data.

A *scale* is a weight that multiplies a function of the inputs. A *bias* is any other weight of the
angle: it turns the rotation by the same amount for all samples, so it needs no range.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from qiskit.circuit import ParameterExpression

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.model.array_expressions import (
    EXPRESSION_ERRORS,
    PROBE,
    affine_in,
    evaluate,
    meets,
)
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation


@dataclass(frozen=True, eq=False)
class ScaledAngle:
    """The angle ``base[i] + Σ_j θ_j·factors[j][i] + v(θ)`` for sample ``i``.

    Attributes:
        base: The part without weights, for each sample.
        factors: For each scale, by its position, what it multiplies in each sample.
        biased: Whether there is a ``v``; if not, it is 0.
    """

    base: Floats
    factors: dict[int, Floats]
    biased: bool


def has_scales(step: Step) -> bool:
    """Tell whether a step is a rotation whose angle mixes inputs and weights, and not as a sum."""
    return isinstance(step.part, Rotation) and not step.part.angle.separable


def input_angle(step: Step) -> Angle:
    """Give the angle of a step that depends on an input, or refuse a step that is no rotation."""
    if not isinstance(step.part, Rotation):
        raise refusal(step, "depends on an input and is not a product of Pauli rotations")
    return step.part.angle


def _scales_of(angle: Angle, parameters: Parameters) -> list[int]:
    """Give the weights of an angle that are not proved to be biases."""
    inputs = {parameters.inputs[column].name for column in angle.inputs}
    return [j for j in angle.nonlinear if meets(angle.rest, parameters.weights[j], inputs)]


def scaled_angle(problem: Problem, step: Step) -> ScaledAngle:
    """Evaluate the angle of a rotation by an input on the data.

    Raises:
        NotApplicableError: If the step is no such rotation, its angle is not affine in its scales,
            a scale has no range, or there is no data.
    """
    angle, parameters = input_angle(step), problem.model.parameters
    scales = _scales_of(angle, parameters)
    # Fixing the biases changes the angle by a function of the weights alone.
    biases = {parameters.weights[j]: PROBE for j in angle.nonlinear if j not in scales}
    rest: ParameterExpression = angle.rest
    try:
        parts = affine_in(
            rest.bind(biases) if biases else rest, [parameters.weights[j] for j in scales]
        )
    except EXPRESSION_ERRORS:
        parts = None
    if parts is None:
        raise refusal(step, "has an angle that is not affine in the weights that meet an input")
    for weight in scales:
        if weight not in problem.ranges:
            name = parameters.weights[weight].name
            fault = f"has no period in the weight '{name}', because it multiplies an input"
            raise refusal(step, f"{fault}; pass weight_range=")
    if problem.data is None:
        raise refusal(step, "multiplies an input by a weight; pass data=")
    inputs = [parameters.inputs[column] for column in angle.inputs]
    rows = problem.data[:, list(angle.inputs)]
    try:
        base, *factors = (
            angle.scale
            * (np.full(len(rows), g) if isinstance(g, float) else evaluate(g, inputs, rows))
            for g in parts
        )
    except MagicBoundsError:
        raise refusal(step, "has an angle with a part that is undefined on the data") from None
    biased = bool(angle.slopes or biases)
    return ScaledAngle(base + angle.offset, dict(zip(scales, factors, strict=True)), biased)


def scale_sweeps(problem: Problem, angles: Iterable[ScaledAngle], *, centre: bool) -> list[float]:
    """Bound the total angle through which each scale turns a sample, as it crosses its range.

    With ``centre``, each bias is a free angle, which absorbs a constant in each factor.
    """
    rates: dict[int, Floats] = {}
    for angle in angles:
        for weight, factor in angle.factors.items():
            middle = factor.max() / 2 + factor.min() / 2 if centre and angle.biased else 0.0
            rounding = 2.0**-48 * np.abs(angle.base)  # a factor is found as a difference
            rates[weight] = rates.get(weight, 0.0) + np.abs(factor - middle) + rounding
    lengths = {weight: high - low for weight, (low, high) in problem.ranges.items()}
    return [float(rate.max()) * lengths[weight] for weight, rate in rates.items()]


def refusal(step: Step, fault: str) -> NotApplicableError:
    """Name the gate for which a bound is skipped."""
    return NotApplicableError(f"gate '{step.gate.name}' on qubits {list(step.gate.qubits)} {fault}")
