"""Read a gate's parameter as an ``Angle``: a constant, slopes in the weights, and a remainder."""

from __future__ import annotations

import cmath
import math
from typing import Any

from qiskit.circuit import Parameter, ParameterExpression

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.array_expressions import EXPRESSION_ERRORS, Formula, bare_term
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle, quarter_turns


class AngleReader:
    """Reads the parameters of the gates of one circuit."""

    def __init__(self, parameters: Parameters) -> None:
        self._weights = {weight.name: j for j, weight in enumerate(parameters.weights)}
        self._inputs = {input_.name: j for j, input_ in enumerate(parameters.inputs)}
        self._known = self._weights.keys() | self._inputs.keys()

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
        if unknown := [s.name for s in symbols if s.name not in self._known]:
            raise MagicBoundsError(
                f"Gate '{gate}' uses the parameter '{unknown[0]}', which the circuit does not "
                "list. Pass it to the gate's constructor, or call circuit.decompose() first."
            )
        weights = sorted((s for s in symbols if s.name in self._weights), key=lambda s: s.name)
        # The angle is affine in a weight that occurs in no term but its own. Derivatives could not
        # tell: that of arctan(tan(w)) is constant between its jumps.
        terms = Formula(value).terms()
        mixed = {name for term in terms for name in term[1] if term != bare_term(name)}
        slopes = {w: terms.get(bare_term(w.name), 0.0) for w in weights if w.name not in mixed}
        pairs = tuple((self._weights[w.name], _real(s, gate)) for w, s in slopes.items() if s)
        if len(slopes) == len(symbols):
            return Angle(_real(value.bind_all(dict.fromkeys(slopes, 0.0)), gate), pairs)
        nonlinear = [weight for weight in weights if weight not in slopes]
        input_names = self._inputs.keys()
        return Angle(
            0.0,
            pairs,
            rest=value.bind(dict.fromkeys(slopes, 0.0)) if slopes else value,
            inputs=inputs,
            nonlinear=tuple(self._weights[weight.name] for weight in nonlinear),
            separable=all(names <= input_names or not names & input_names for _, names in terms),
        )


def _real(value: Any, gate: str) -> float:
    try:
        number = complex(value)
    except EXPRESSION_ERRORS:
        number = math.nan
    if number.imag or not cmath.isfinite(number):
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
