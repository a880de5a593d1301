"""Find the coordinates in which a model is a trigonometric polynomial, and the terms that it has.

A coordinate is a function ``t`` of the inputs, such as ``x₀`` or ``(π − x₀)(π − x₁)``. Rotations by
integer multiples of one ``t`` share it, which gives fewer frequencies than a coordinate for each.

The basis functions are products with one factor ``cos(k·t)`` or ``sin(k·t)`` for each coordinate.
A set of them is a boolean array with an axis for each coordinate, which lists the cosines for
``k = 0, …, degree`` and then the sines for ``k = 1, …, degree``.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.fourier.l1_dual import Points
from qiskit_magic_bounds.bounds.shared.cones import turning_axes
from qiskit_magic_bounds.bounds.shared.input_scales import input_angle
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.array_expressions import PROBE, Formula
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString
from qiskit_magic_bounds.simulate.binding import Binding, Samples

# With more coordinates than this there are too many frequencies for any number of samples, so
# the remaining rotations are not compared: each gets a coordinate of its own.
_MAX_COORDINATES = 24


@dataclass(frozen=True)
class InputRotation:
    """A rotation by ``multiple·t``, plus a constant or a function of the weights if ``shifted``."""

    angle: Angle
    multiple: int
    shifted: bool


#: The rotations whose angles are integer multiples of one function ``t`` of the inputs.
InputAngle = list[InputRotation]


def degree(coordinate: InputAngle) -> int:
    """Give the highest frequency."""
    return sum(abs(use.multiple) for use in coordinate)


def num_frequencies(coordinate: InputAngle) -> int:
    """Bound the number of frequencies: the sums of the multiples, each times −1, 0 or 1."""
    return min(2 * degree(coordinate) + 1, 3 ** len(coordinate))


def coordinate_values(coordinate: InputAngle, parameters: Parameters, data: Floats) -> Floats:
    """Give ``t`` for each sample, or NaN where it is undefined.

    An offset in ``t`` matters only to rotations without a shift, so it is read from one of those.
    """
    use = min(coordinate, key=lambda use: (use.shifted, bool(use.angle.nonlinear)))
    weights = np.full((1, len(parameters.weights)), PROBE)
    values = Binding(Samples(parameters, data), weights, strict=False).value(use.angle)
    return np.broadcast_to(values[0], len(data)) / use.multiple


def find_coordinates(steps: Sequence[Step], parameters: Parameters) -> list[InputAngle]:
    """Group the rotations by inputs into coordinates, where their angles are proved proportional.

    No step may have input scales, so that each angle has the form ``g(inputs) + h(weights)``.

    Raises:
        NotApplicableError: If some step that depends on an input is not a rotation.
    """
    inputs = {symbol.name for symbol in parameters.inputs}
    groups: dict[Hashable, list[tuple[float, InputAngle]]] = {}
    read: dict[int, tuple[Hashable, float, bool]] = {}
    coordinates: list[InputAngle] = []
    for angle, count in Counter(input_angle(step) for step in steps if step.uploads).items():
        if len(groups) > _MAX_COORDINATES:
            coordinates.append([InputRotation(angle, 1, True)] * count)
            continue
        if id(angle.rest) not in read:
            read[id(angle.rest)] = _direction(angle, inputs)
        direction, size, shifted = read[id(angle.rest)]
        use = InputRotation(angle, 1, shifted or angle.trainable or bool(angle.offset))
        groups.setdefault(direction, []).append((size * angle.scale, [use] * count))
    for group in groups.values():
        joined: list[tuple[float, InputAngle]] = []
        for size, uses in sorted(group, key=lambda member: abs(member[0])):
            _join(joined, uses, size)
        coordinates += [coordinate for _, coordinate in joined]
    return coordinates


def _direction(angle: Angle, inputs: set[str]) -> tuple[Hashable, float, bool]:
    """Write ``rest`` as a multiple of a function of the inputs, and tell whether more is left."""
    terms = Formula(angle.rest).terms()
    moving = sorted(term for term in terms if not inputs.isdisjoint(term[1]))
    if not moving or any(terms[term].imag for term in moving):
        return id(angle.rest), 1.0, True
    size = terms[moving[0]].real
    return tuple((term, terms[term].real / size) for term in moving), size, len(moving) < len(terms)


def _join(joined: list[tuple[float, InputAngle]], uses: InputAngle, size: float) -> None:
    """Add rotations by ``size`` to a coordinate if that saves frequencies, or start a new one.

    ``joined`` holds each coordinate with its unit, the size of a rotation by ``1·t``.
    """
    for unit, coordinate in joined[:_MAX_COORDINATES]:
        ratio = size / unit
        if abs(ratio) > 1 and abs(ratio) > 2 * degree(coordinate) + 1.5:
            continue  # so large a multiple would leave gaps between the frequencies
        if math.isclose(ratio, round(ratio), rel_tol=1e-15):
            coordinate += [replace(use, multiple=round(ratio)) for use in uses]
            return
    joined.append((size, uses))


FourierBasis = NDArray[np.bool_]


def parity(steps: Sequence[Step], measured: Iterable[PauliString]) -> int | None:
    """Give 0 if negating all angles that hold an input keeps the output, and 1 if it negates it.

    This looks for a string of Z, with or without complex conjugation, that has just that effect.
    It gives ``None`` if there is none.
    """
    gates = list(filter(turning_axes, steps))
    if not all(isinstance(step.part, Rotation | Evolution) for step in gates):
        return None
    terms = list(measured)
    for conjugate, odd in product((0, 1), repeat=2):
        # Each equation is the X part of a string, and whether the Z must anticommute with it.
        equations = [(x, (odd + conjugate * (x & z).bit_count()) % 2) for x, z in terms]
        equations += [
            (x, (step.uploads + conjugate * (1 + (x & z).bit_count())) % 2)
            for step in gates
            for x, z in step.axes
        ]
        if (0, 1) not in Span(equations):
            return odd
    return None


def fourier_basis(coordinates: Sequence[InputAngle], odd: int | None) -> FourierBasis:
    """Give the functions up to each coordinate's degree that a model of this ``parity`` needs."""
    shape = [2 * degree(coordinate) + 1 for coordinate in coordinates]
    # Negating a coordinate negates a rotation's angle only if that has no shift.
    if odd is None or any(use.shifted for coordinate in coordinates for use in coordinate):
        return np.ones(shape, bool)
    sines = reduce(np.add.outer, [1 * (np.arange(size) > size // 2) for size in shape])
    return np.asarray(sines % 2 == odd)


def basis_values(basis: FourierBasis, points: Floats) -> Floats:
    """Evaluate the functions, scaled to be orthonormal on the torus, with a row for each point."""
    values = np.ones((len(points), np.count_nonzero(basis)))
    for column, indices, size in zip(points.T, np.argwhere(basis).T, basis.shape, strict=True):
        values *= _axis_values(column, size)[:, indices]
    return values


def grid_shape(basis: FourierBasis, density: float) -> list[int]:
    """Give ``density`` times the points that each coordinate needs. Odd counts repeat none."""
    return [int(density * size) | 1 for size in basis.shape]


def torus_grid(basis: FourierBasis, shape: Sequence[int]) -> Points:
    """Give evenly spaced points, on which the basis is orthogonal."""
    tables = [
        _axis_values((np.arange(count) + 0.25) * (math.tau / count), size)
        for count, size in zip(shape, basis.shape, strict=True)
    ]
    return Points(tables, np.flatnonzero(basis))


def _axis_values(angles: Floats, size: int) -> Floats:
    """Evaluate the ``size`` orthonormal factors of one coordinate."""
    # Reducing through the sine and cosine is exact for large angles too.
    phases = np.outer(np.arctan2(np.sin(angles), np.cos(angles)), np.arange(size // 2 + 1))
    table = math.sqrt(2) * np.hstack((np.cos(phases), np.sin(phases[:, 1:])))
    table[:, 0] = 1
    return table
