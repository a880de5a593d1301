"""How the angle of a gate depends on the weights and the inputs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from qiskit.circuit import ParameterExpression

#: Angles and matrix entries this close to those of a Clifford gate are taken to be equal to them.
#: Qiskit's synthesis leaves errors of up to about 1e-13.
CLIFFORD_TOLERANCE = 1e-11


@dataclass(slots=True, eq=False)
class Angle:
    """The angle ``offset + Σ slope·weight + scale·rest``.

    Weights and inputs are named by their positions in :class:`~.parameters.Parameters`.

    Attributes:
        offset: The constant part.
        slopes: ``(weight, slope)`` for each weight in which the angle is affine.
        rest: What is left: a function of the inputs and of the other weights.
        scale: The factor on ``rest``.
        inputs: The inputs in ``rest``.
        nonlinear: The weights in ``rest``.
        separable: Whether the angle is proved to have the form ``g(inputs) + h(weights)``.
    """

    offset: float
    slopes: tuple[tuple[int, float], ...] = ()
    rest: ParameterExpression | None = None
    scale: float = 1.0
    inputs: tuple[int, ...] = ()
    nonlinear: tuple[int, ...] = ()
    separable: bool = True

    @property
    def fixed(self) -> bool:
        """Whether the angle is a constant."""
        return self.rest is None and not self.slopes

    @property
    def trainable(self) -> bool:
        """Whether the angle depends on a weight."""
        return bool(self.slopes or self.nonlinear)

    @property
    def weights(self) -> tuple[int, ...]:
        """The weights on which the angle depends."""
        return (*(weight for weight, _ in self.slopes), *self.nonlinear)

    def rates(self, factor: float = 1.0) -> list[tuple[int, float]]:
        """Give each weight with ``factor·|slope|``, or with 1 if the angle is not affine in it."""
        affine = [(weight, abs(slope) * factor) for weight, slope in self.slopes]
        return affine + [(weight, 1.0) for weight in self.nonlinear]

    def times(self, factor: float) -> Angle:
        """Multiply the angle by a constant that is not 0."""
        if factor == 1:
            return self
        slopes = tuple((weight, slope * factor) for weight, slope in self.slopes)
        offset, scale = self.offset * factor, self.scale * factor
        return Angle(offset, slopes, self.rest, scale, self.inputs, self.nonlinear, self.separable)

    def with_offset(self, offset: float) -> Angle:
        """Replace the constant part."""
        return Angle(
            offset, self.slopes, self.rest, self.scale, self.inputs, self.nonlinear, self.separable
        )


def quarter_turns(angle: float) -> tuple[int, float]:
    """Split ``angle`` into quarter turns, modulo 4, and a remainder that is 0 if it is Clifford."""
    if abs(angle) > 1e3:  # the float nearest to π/2 is not accurate enough to divide by
        angle = math.atan2(math.sin(angle), math.cos(angle))
    turns = round(angle / (math.pi / 2))
    remainder = angle - turns * (math.pi / 2)
    return turns % 4, 0.0 if abs(remainder) < CLIFFORD_TOLERANCE else remainder


def slopes_by_weight(angles: Iterable[Angle]) -> dict[int, list[float]]:
    """Give the sizes of each weight's slopes in the angles."""
    slopes: dict[int, list[float]] = {}
    for angle in angles:
        for weight, slope in angle.slopes:
            slopes.setdefault(weight, []).append(abs(slope))
    return slopes


def common_period(slopes: list[float]) -> float:
    """Give a period of a weight whose rotations have these slopes, or infinity if none is found."""
    multiple = 1
    for slope in set(slopes) - {slopes[0]}:
        ratio = Fraction(slope / slopes[0]).limit_denominator(1000)
        if not math.isclose(ratio, slope / slopes[0], rel_tol=1e-15) or multiple > 10**9:
            return math.inf
        multiple = math.lcm(multiple, ratio.denominator)
    return 2 * math.pi * multiple / slopes[0]
