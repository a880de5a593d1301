"""The torus on which a model is a trigonometric polynomial of its inputs."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from qiskit_magic_bounds.bounds.problem import NotApplicableError
from qiskit_magic_bounds.model.angles import Angle
from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.parts import Rotation
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.simulate.angles import Binding, Samples
from qiskit_magic_bounds.simulate.expressions import PROBE, Formula

# With more coordinates than this there are too many frequencies for any number of samples, so
# the remaining rotations are not compared: each gets a coordinate of its own.
_MAX_COORDINATES = 24
_MAX_DENOMINATOR = 4096


@dataclass(frozen=True)
class Use:
    """A rotation by ``multiple·t``, plus a constant or a function of the weights if ``shifted``."""

    angle: Angle
    multiple: int
    shifted: bool


#: The rotations whose angles are whole multiples of one function ``t`` of the inputs.
Coordinate = list[Use]


def degree(coordinate: Coordinate) -> int:
    """Give the highest frequency."""
    return sum(abs(use.multiple) for use in coordinate)


def num_frequencies(coordinate: Coordinate) -> int:
    """Bound the number of sums that take each multiple with the sign −1, 0 or 1."""
    return min(2 * degree(coordinate) + 1, 3 ** len(coordinate))


def coordinate_values(coordinate: Coordinate, parameters: Parameters, data: Floats) -> Floats:
    """Give ``t`` for each sample, or NaN. Its origin matters only to uses without a shift."""
    use = min(coordinate, key=lambda use: (use.shifted, bool(use.angle.nonlinear)))
    weights = np.full((1, len(parameters.weights)), PROBE)
    values = Binding(Samples(parameters, data), weights, strict=False).value(use.angle)
    return np.broadcast_to(values[0], len(data)) / use.multiple


def uploaded_angles(steps: Sequence[Step]) -> list[Angle]:
    """Give the angles that depend on inputs, if each has the form ``g(inputs) + h(weights)``."""
    angles = []
    for step in steps:
        if not step.uploads:
            continue
        if isinstance(step.part, Rotation) and step.part.angle.separable:
            angles.append(step.part.angle)
            continue
        fault = "is not a product of Pauli rotations"
        if isinstance(step.part, Rotation):
            fault = "has an angle in which a weight changes the frequency, as in w·x"
        raise NotApplicableError(
            f"gate '{step.gate.name}' on qubits {list(step.gate.qubits)} depends on an input and "
            f"{fault}, so the model has no fixed set of frequencies"
        )
    return angles


def find_coordinates(angles: Sequence[Angle], parameters: Parameters) -> list[Coordinate]:
    """Group rotations. Two share a coordinate only if their expressions prove that they may."""
    inputs = {symbol.name for symbol in parameters.inputs}
    groups: dict[Hashable, list[tuple[float, Coordinate]]] = {}
    read: dict[int, tuple[Hashable, float, bool]] = {}
    alone: list[Coordinate] = []
    for angle in angles:
        if len(groups) > _MAX_COORDINATES:
            alone.append([Use(angle, 1, True)])
            continue
        if id(angle.rest) not in read:
            read[id(angle.rest)] = _direction(angle, inputs)
        direction, size, shifted = read[id(angle.rest)]
        use = Use(angle, 1, shifted or angle.trainable or bool(angle.offset))
        _join(groups.setdefault(direction, []), use, size * angle.scale)
    return [coordinate for group in groups.values() for _, coordinate in group] + alone


def _direction(angle: Angle, inputs: set[str]) -> tuple[Hashable, float, bool]:
    """Write ``rest`` as a multiple of a function of the inputs, and tell whether more is left."""
    terms = Formula(angle.rest).terms()
    moving = sorted(term for term in terms if not inputs.isdisjoint(term[1]))
    if not moving or any(terms[term].imag or not term[1] <= inputs for term in moving):
        return id(angle.rest), 1.0, True
    size = terms[moving[0]].real
    return tuple((term, terms[term].real / size) for term in moving), size, len(moving) < len(terms)


def _join(group: list[tuple[float, Coordinate]], use: Use, size: float) -> None:
    """Add a rotation by ``size`` to a coordinate, kept with its unit, if that saves frequencies."""
    for index, (unit, coordinate) in enumerate(group[:_MAX_COORDINATES]):
        if abs(size) == abs(unit):
            coordinate.append(replace(use, multiple=round(size / unit)))
            return
        if not 1 / _MAX_DENOMINATOR <= abs(size / unit) < 2**40:
            continue
        ratio = Fraction(size / unit).limit_denominator(_MAX_DENOMINATOR)
        reach = degree(coordinate) * ratio.denominator + abs(ratio.numerator)
        if math.isclose(ratio, size / unit, rel_tol=1e-15) and reach <= 3 * degree(coordinate) + 1:
            scaled = [replace(u, multiple=u.multiple * ratio.denominator) for u in coordinate]
            group[index] = (
                unit / ratio.denominator,
                [*scaled, replace(use, multiple=ratio.numerator)],
            )
            return
    group.append((size, [use]))
