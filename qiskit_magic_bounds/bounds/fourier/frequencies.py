"""Find the coordinates in which a model is a trigonometric polynomial, and the terms that it has.

A coordinate is a function ``t`` of the inputs, such as ``x₀`` or ``(π − x₀)(π − x₁)``. Rotations by
integer multiples of one ``t`` share it, which gives fewer frequencies than a coordinate for each.

The basis functions are products with one factor ``cos(k·t)`` or ``sin(k·t)`` for each coordinate.
A set of them is a boolean array with an axis for each coordinate, which lists the cosines for
``k = 0, …, degree`` and then the sines. Backward propagation finds those that can occur.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.fourier.l1_dual import Points
from qiskit_magic_bounds.bounds.shared.input_scales import input_angle
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.array_expressions import PROBE, Formula
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.pauli.strings import PauliString
from qiskit_magic_bounds.simulate.backends.pauli_propagation import propagate
from qiskit_magic_bounds.simulate.backends.program import PlaneRotations, SparseMap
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


def box(coordinates: Sequence[InputAngle]) -> tuple[int, ...]:
    """Give the shape of the boolean array that holds a set of basis functions."""
    return tuple(2 * degree(coordinate) + 2 for coordinate in coordinates)


def whole_basis(coordinates: Sequence[InputAngle]) -> FourierBasis:
    """Give every function up to the degree of each coordinate."""
    basis = np.ones(box(coordinates), bool)
    for axis, size in enumerate(basis.shape):
        basis.swapaxes(0, axis)[size // 2] = False  # sin 0
    return basis


def pruned_basis(
    steps: Sequence[Step],
    strings: Sequence[PauliString],
    coordinates: Sequence[InputAngle],
    budget: Budget,
) -> FourierBasis:
    """Give the functions that occur in the expectations of ``strings`` after ``steps``.

    Each string of the propagated observable carries the set that its coefficient can hold. The
    steps must be rotations and channels.
    """
    shape = box(coordinates)
    if not budget.affords(CALL_WORK * (2 * len(steps) + 4 * len({step.axes for step in steps}))):
        raise OverBudgetError
    program, reached = propagate(steps, strings, budget)
    require_memory(program.size * math.prod(shape))
    budget.spend(program.work * math.prod(shape) / 8 + 2 * CALL_WORK * len(program.operations))
    uses = {use.angle: (j + 1, use) for j, found in enumerate(coordinates) for use in found}
    sets = np.zeros((program.size, *shape), bool)
    rows = sets.reshape(program.size, -1)
    rows[: len(strings), 0] = True
    for operation in program.operations:
        if isinstance(operation, PlaneRotations):
            first, second = sets[operation.first], sets[operation.second]
            if operation.angle in uses:
                pair = _upload(first, second, *uses[operation.angle])
            else:
                pair = (first | second,) * 2
            sets[operation.first], sets[operation.second] = pair
        else:
            assert isinstance(operation, SparseMap)
            links = operation.matrix != 0
            rows[: links.shape[0]] = links @ rows[: links.shape[1]]
    return np.asarray(sets[[not x for x, _ in reached]].any(axis=0))


def num_exponentials(basis: FourierBasis) -> int:
    """Count the functions ``exp(i·ω·t)`` that the basis needs."""
    counts = basis.astype(np.int64)
    for _ in range(basis.ndim):
        cosines, sines = np.split(counts, 2)
        counts = np.moveaxis(cosines | sines, 0, -1)
    for _ in range(basis.ndim):
        counts = 2 * counts.sum(axis=0) - counts[0]
    return int(counts)


def basis_values(basis: FourierBasis, points: Floats) -> Floats:
    """Evaluate the functions, scaled to be orthonormal on the torus, with a row for each point."""
    values = np.ones((len(points), np.count_nonzero(basis)))
    for column, indices, size in zip(points.T, np.argwhere(basis).T, basis.shape, strict=True):
        values *= _axis_values(column, size)[:, indices]
    return values


def grid_shape(basis: FourierBasis, density: float) -> list[int]:
    """Give ``density`` times the points that each coordinate needs. Odd counts repeat none."""
    degrees = (np.argwhere(basis) % (np.array(basis.shape) // 2)).max(axis=0)
    return [int(density * (2 * k + 1)) | 1 if k else 1 for k in degrees.tolist()]


def torus_grid(basis: FourierBasis, shape: Sequence[int]) -> Points:
    """Give evenly spaced points, on which the basis is orthogonal."""
    used = [np.unique(indices) for indices in np.argwhere(basis).T]
    tables = [
        _axis_values((np.arange(count) + 0.25) * (math.tau / count), size)[:, indices]
        for count, size, indices in zip(shape, basis.shape, used, strict=True)
    ]
    return Points(tables, np.flatnonzero(basis[np.ix_(*used)]))


def _axis_values(angles: Floats, size: int) -> Floats:
    """Evaluate the ``size`` orthonormal factors of one coordinate."""
    # Reducing through the sine and cosine is exact for large angles too.
    phases = np.outer(np.arctan2(np.sin(angles), np.cos(angles)), np.arange(size // 2))
    table = math.sqrt(2) * np.hstack((np.cos(phases), np.sin(phases)))
    table[:, 0] = 1
    return table


def _upload(
    first: FourierBasis, second: FourierBasis, axis: int, use: InputRotation
) -> tuple[FourierBasis, FourierBasis]:
    """Update the basis functions of two strings that a rotation by an input angle mixes.

    Each string keeps its own functions times the cosine, and gets its partner's times the sine.
    """
    half = first.shape[axis] // 2

    def times_cosine(sets: FourierBasis) -> FourierBasis:
        k, shift = np.arange(half), abs(use.multiple)
        below = np.tile(np.abs(k - shift), 2) + np.repeat([0, half], half)
        inside = np.tile(k + shift < half, 2)
        above = np.where(inside, np.arange(2 * half) + shift, half)  # sin 0 is never in a set
        return sets.take(below, axis) | sets.take(above, axis)

    if use.shifted:
        kept = (times_cosine(first | second),) * 2
    else:
        kept = times_cosine(first), times_cosine(second)
    # A sine shifts frequencies as a cosine does, and turns each of the two into the other.
    pair = kept[0] | np.roll(kept[1], half, axis), kept[1] | np.roll(kept[0], half, axis)
    for sets in pair:
        sets.swapaxes(0, axis)[half] = False
    return pair
