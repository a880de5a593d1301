"""Read a gate's parameter as an ``Angle``: a constant, slopes in the weights, and a remainder."""

from __future__ import annotations

import cmath
import math
from typing import Any

from qiskit.circuit import Parameter, ParameterExpression

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.array_expressions import EXPRESSION_ERRORS, Formula, derivative
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle, quarter_turns


class AngleReader:
    """Reads the parameters of the gates of one circuit."""

    def __init__(self, parameters: Parameters) -> None:
        self._weights = {weight.name: j for j, weight in enumerate(parameters.weights)}
        self._inputs = {input_.name: j for j, input_ in enumerate(parameters.inputs)}

    def __call__(self, value: Any, gate: str) -> Angle:
        """Read ``value``, which is a parameter of the gate called ``gate``."""
        if type(value) is float and math.isfinite(value):
            return Angle(value)
        if isinstance(value, Parameter):
            name = value.name
            if name in self._weights:
                return Angle(0.0, ((self._weights[name], 1.0),))
        if not isinstance(value, ParameterExpression) or not (symbols := value.parameters):
            return Angle(_real(value, gate))
        inputs = tuple(sorted(self._inputs[s.name] for s in symbols if s.name in self._inputs))
        if len(inputs) == len(symbols):
            offset = _clifford_offset(value)
            return Angle(offset, rest=value - offset if offset else value, inputs=inputs)
        if unknown := [s.name for s in symbols if not self._knows(s.name)]:
            raise MagicBoundsError(
                f"Gate '{gate}' uses the parameter '{unknown[0]}', which the circuit does not "
                "list. Pass it to the gate's constructor, or call circuit.decompose() first."
            )
        weights = sorted((s for s in symbols if s.name in self._weights), key=lambda s: s.name)
        slopes = _slopes(value, weights)
        pairs = tuple((self._weights[w.name], _real(s, gate)) for w, s in slopes.items() if s)
        if len(slopes) == len(symbols):
            return Angle(_real(value.bind_all(dict.fromkeys(slopes, 0.0)), gate), pairs)
        nonlinear = [weight for weight in weights if weight not in slopes]
        rest = value.bind(dict.fromkeys(slopes, 0.0)) if slopes else value
        return Angle(
            0.0,
            pairs,
            rest=rest,
            inputs=inputs,
            nonlinear=tuple(self._weights[weight.name] for weight in nonlinear),
            separable=not (inputs and nonlinear) or self._is_sum(rest),
        )

    def _is_sum(self, rest: ParameterExpression) -> bool:
        """Tell whether an expression has the form ``g(inputs) + h(weights)``.

        This looks at its terms, since derivatives would miss the jumps of ``arctan(tan(x + w))``.
        """
        inputs, terms = self._inputs.keys(), Formula(rest).terms()
        return all(names <= inputs or inputs.isdisjoint(names) for _, names in terms)

    def _knows(self, name: str) -> bool:
        return name in self._weights or name in self._inputs


def _constant(value: Any) -> complex | None:
    try:
        return complex(value)
    except EXPRESSION_ERRORS:
        return None


def _real(value: Any, gate: str) -> float:
    number = _constant(value)
    if number is None or number.imag or not cmath.isfinite(number):
        raise MagicBoundsError(
            f"Gate '{gate}' has {value} in its angle. Give it a real, finite angle."
        )
    return number.real


def _clifford_offset(expression: ParameterExpression) -> float:
    """Find the multiple of π/2 that transpiling adds to an angle, as in ``rz(π + x)``."""
    try:
        origin = complex(expression.bind_all(dict.fromkeys(expression.parameters, 0.0)))
    except EXPRESSION_ERRORS:
        return 0.0
    whole = abs(origin) < 100 and not origin.imag and not quarter_turns(origin.real)[1]
    return origin.real if whole else 0.0


def _slopes(expression: ParameterExpression, weights: list[Parameter]) -> dict[Parameter, complex]:
    """Find the weights in which the expression is affine."""
    found = {weight: _constant(derivative(expression, weight)) for weight in weights}
    slopes = {weight: slope for weight, slope in found.items() if slope is not None}
    # A constant derivative is not enough: arctan(tan(w)) has one, between its jumps.
    base = dict.fromkeys(expression.parameters, 0.37) | dict.fromkeys(slopes, 0.0)
    try:
        origin = complex(expression.bind_all(base))
        for weight, slope in slopes.items():
            for step in (-1000.3, 1000.7):
                moved = complex(expression.bind_all(base | {weight: step}))
                if not cmath.isclose(moved, origin + slope * step, abs_tol=1e-9):
                    return {}
    except EXPRESSION_ERRORS:
        return {}
    return slopes
