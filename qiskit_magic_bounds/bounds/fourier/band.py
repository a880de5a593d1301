"""The band of frequencies of a model with trainable input scales, and two bounds from it.

With a range for each scale, the model is a bounded function of a few coordinates whose frequencies
lie in a box. If it is even or odd in its inputs, as without biases, a sample can be replaced by its
mirror image, which halves the volume that the samples fill.

``band_parseval`` bounds the complexity directly. ``BandGrid`` bounds one signed sum by the l1 norm
of masses on a grid, as ``l1_dual`` does for finitely many frequencies. A window makes the function
square-integrable, so that Parseval's identity bounds what the masses miss. The proofs are in
docs/proofs/scales.md.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import spherical_jn

from qiskit_magic_bounds.bounds.fourier.l1_dual import Points
from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.shared.cones import turning_axes
from qiskit_magic_bounds.bounds.shared.input_scales import ScaledAngle, scaled_angle
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.representation.angles import quarter_turns
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString

# Each coordinate multiplies the bound, so with more of them the moments in the weights are better.
_MAX_COORDINATES = 8
_DEPENDENT = 1e-9
_ROUNDING = 2.0**-48
# The phases of the window at the outermost sample that Parseval's bound tries.
_WINDOWS = np.geomspace(1e-3, 2.8, 48)

# How far the grid reaches beyond the samples, where the shortest wave is 2π long.
_MARGIN = 2.0
# The window's band, unless its phase at the end of the grid would then exceed the second figure.
_WINDOW, _WINDOW_PHASE = 0.06, 1.5
_NEGLIGIBLE = 1e-9
_LOST_TO_ROUNDING = 1e-11
_RIDGE = 3e-3


class Band(NamedTuple):
    """The samples, in coordinates in which each frequency of the model lies in ``[−1, 1]``.

    Attributes:
        points: A row for each sample and a column for each coordinate, centred on 0.
        slack: A limit on the total angle that the coordinates leave out, for any sample.
    """

    points: Floats
    slack: float


def find_band(problem: Problem, steps: Sequence[Step]) -> Band:
    """Write the angles of ``steps`` on the data as affine functions of a few coordinates.

    Raises:
        NotApplicableError: If some step has no such form, or the coordinates are too many.
    """
    angles = [scaled_angle(problem, step) for step in steps if step.uploads]
    bands = [_band(problem, angles)]
    if not any(angle.biased for angle in angles) and has_parity(steps, problem.measured):
        pivot = next((g for angle in angles for g in angle.factors.values()), angles[0].base)
        signs = np.where(pivot < 0, -1.0, 1.0)
        with suppress(NotApplicableError):
            bands.append(_band(problem, [_mirrored(angle, signs) for angle in angles]))
    return min(bands, key=lambda band: np.prod(2 + np.abs(band.points).max(axis=0)))


def _mirrored(angle: ScaledAngle, signs: Floats) -> ScaledAngle:
    """Multiply the angle of each sample by its sign, up to whole turns."""
    half_turns = not np.ptp(angle.base) and quarter_turns(angle.base[0]) in ((0, 0.0), (2, 0.0))
    factors = {weight: signs * factor for weight, factor in angle.factors.items()}
    return ScaledAngle(angle.base if half_turns else signs * angle.base, factors, biased=False)


def _band(problem: Problem, angles: Sequence[ScaledAngle]) -> Band:
    # Each angle is its value at the middle of the ranges, plus a multiple in [−1, 1] of each other
    # column, plus a function of the weights.
    columns, sizes = [], 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for angle in angles:
            ranges = [(*problem.ranges[j], factor) for j, factor in angle.factors.items()]
            columns.append(angle.base + sum((low + high) / 2 * g for low, high, g in ranges))
            columns += [(high - low) / 2 * g for low, high, g in ranges]
            sizes += np.abs(angle.base).max()
            for low, high, factor in ranges:
                sizes += max(-low, high) * (np.abs(factor) + np.abs(angle.base)).max()
    if not sizes < 1e12:
        raise NotApplicableError("the angles are too large; narrow weight_range or scale the data")
    varying = [g for angle in angles for g in angle.factors.values()]
    basis = _independent([*varying, *(angle.base for angle in angles)])
    table = np.array([_centred(column) for column in columns]).T
    design = np.column_stack((basis, np.ones(len(table))))
    slopes = np.linalg.lstsq(design, table, rcond=None)[0]
    slack = np.abs(table - design @ slopes).sum(axis=1).max()
    slack += _ROUNDING * (sizes + np.abs(slopes).sum())
    widths = np.abs(slopes[:-1]).sum(axis=1)
    kept = widths > _DEPENDENT
    return Band((basis * widths)[:, kept], float(slack + widths[~kept].sum()))


def _centred(values: Floats) -> Floats:
    return np.asarray(values - (values.max() + values.min()) / 2)


def _independent(functions: Sequence[Floats]) -> Floats:
    """Pick functions of which all are affine combinations, as columns that span ``[−1, 1]``."""
    count = len(functions[0])
    chosen, frame = np.zeros((count, 0)), np.full((count, 1), count**-0.5)
    for function in functions:
        column = _centred(function)
        if (reach := np.abs(column).max()) <= _DEPENDENT**1.5 * np.abs(function).max():
            continue
        left = column = column / reach
        for _ in range(2):
            left = left - frame @ (frame.T @ left)
        if np.abs(left).max() > _DEPENDENT:
            chosen = np.column_stack((chosen, column))
            frame = np.column_stack((frame, left / np.linalg.norm(left)))
        if chosen.shape[1] > _MAX_COORDINATES:
            raise NotApplicableError(
                f"with trainable input scales it takes at most {_MAX_COORDINATES} independent "
                "functions of the inputs; see parameter_covering"
            )
    return chosen


def feature_norms(points: Floats, window: float) -> Floats:
    """Give ``√(1 + 1/β)/sinc(β·t)`` along one coordinate, for the window's band ``β``."""
    return np.asarray(math.sqrt(1 + 1 / window) / np.sinc(window * points / math.pi))


def band_parseval(points: Floats) -> float:
    """Bound the complexity at ``points`` of the functions in ``[−1, 1]`` with that band.

    >>> round(band_parseval(np.linspace(-12, 12, 300)[:, None]), 2)
    0.2
    """
    squares = np.ones(len(points))
    for column in points.T:
        windows = _WINDOWS / np.abs(column).max()
        squares = min((squares * feature_norms(column, w) ** 2 for w in windows), key=np.sum)
    return math.sqrt(squares.sum()) / len(points)


def has_parity(steps: Sequence[Step], measured: Iterable[PauliString]) -> bool:
    """Tell whether negating all angles that hold an input changes at most the sign of the output.

    This looks for a string of Z, with or without complex conjugation, that has just that effect.
    """
    gates = list(filter(turning_axes, steps))
    if not all(isinstance(step.part, Rotation | Evolution) for step in gates):
        return False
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
            return True
    return False


def grid_size(reach: float, density: float) -> int:
    """Count the points for samples in ``[−reach, reach]``, at ``density`` times Nyquist's rate."""
    return math.ceil(2 * (reach + _MARGIN) * density / math.pi) + 1


def num_orders(reach: float) -> int:
    """Count the spherical Bessel functions that are not negligible on the grid."""
    phase = (reach + _MARGIN) * (1 + _WINDOW)
    return math.ceil(phase + 5 * phase ** (1 / 3) + 5)


def expected_rank(reach: float) -> float:
    """Forecast the number of features of a coordinate, to plan the work."""
    return 2 * (reach + _MARGIN) * (1 + _WINDOW) / math.pi + 4 + 1.5 * math.log(reach + _MARGIN)


class _Axis:
    """The grid along one coordinate, and features that are orthogonal on it.

    Attributes:
        grid: The features at the grid's points, a row for each.
        samples: The features at the samples.
        norms: At the samples and then on the grid, the 2-norm of the infinite list of features.
        lost: There, the share of its square that is in the features which are left out.
    """

    def __init__(self, points: Floats, density: float) -> None:
        reach = float(np.abs(points).max())
        grid = np.linspace(-1, 1, grid_size(reach, density)) * (reach + _MARGIN)
        window = min(_WINDOW, _WINDOW_PHASE / grid[-1])
        both, orders = np.concatenate((points, grid)), np.arange(num_orders(reach))
        phases = (1 + window) * both[:, None]
        units = np.sqrt(2 * orders + 1) * spherical_jn(orders, np.abs(phases))
        units[:, 1::2] *= np.sign(phases)
        self.norms = feature_norms(both, window)
        values, directions = np.linalg.eigh(units.T @ units)
        units = units @ directions[:, values > _NEGLIGIBLE]
        on_grid = (units * self.norms[:, None])[len(points) :]
        units = units @ np.linalg.eigh(on_grid.T @ on_grid)[1]
        self.lost = (1 - np.square(units).sum(axis=1)).clip(0) + _LOST_TO_ROUNDING
        self.samples, self.grid = np.split(units * self.norms[:, None], [len(points)])


class BandGrid(Points):
    """Features of the samples in which a band-limited function is linear, and a grid for masses.

    A function with values in ``[−1, 1]`` is ``⟨b, features⟩`` with ``‖b‖₂ ≤ 1``, up to ``errors``.

    Args:
        points: The samples, in coordinates in which the band is ``[−1, 1]``.
        density: The grid's density, in multiples of Nyquist's rate.

    Attributes:
        size: The number of features.
        errors: For each sample, a limit on the part of a function that the features leave out.
    """

    def __init__(self, points: Floats, density: float) -> None:
        axes = self._axes = [_Axis(column, density) for column in points.T]
        count = len(points)
        self.size = math.prod(axis.grid.shape[1] for axis in axes)
        norms = np.prod([axis.norms[:count] for axis in axes], axis=0)
        self.errors: Floats = norms * np.sqrt(sum(axis.lost[:count] for axis in axes))
        largest = math.prod(axis.norms[count:].max() for axis in axes)
        height = 1 + largest * math.sqrt(sum(axis.lost[count:].max() for axis in axes))
        super().__init__([axis.grid for axis in axes], slice(None), height, _RIDGE)

    def features(self, rows: slice) -> Floats:
        """Give the features of some samples, a row for each."""
        found, *others = (axis.samples[rows] for axis in self._axes)
        for other in others:
            found = (found[:, :, None] * other[:, None, :]).reshape(len(found), -1)
        return np.asarray(found)
