"""A bound from the model's degree as a trigonometric polynomial in its weights.

A polynomial of low degree is near its maximum on a sizeable share of all angles, so a high moment
over random angles bounds the supremum. The proof is in docs/proofs/fourier.md, and that for
trainable input scales in docs/proofs/scales.md.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.bounds.shared.cones import turning_axes
from qiskit_magic_bounds.bounds.shared.input_scales import (
    ScaledAngle,
    has_scales,
    scale_sweeps,
    scaled_angle,
)
from qiskit_magic_bounds.model.representation.angles import common_period, slopes_by_weight
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, anticommute, multiply

# Longer circuits are not searched for symmetries, which gain a few percent.
_MAX_STEPS = 400


def moment_constant(count: int, log_peaks: float, sweeps: Sequence[float] = ()) -> float:
    """Give ``K`` in ``R ≤ K/√m``, for a model in ``[−1, 1]`` that is a polynomial in some angles.

    Args:
        count: The number of angles.
        log_peaks: The sum over the angles of ``ln(2·degree)``, less ``ln 2`` for each angle that
            can be shifted by π without changing the class.
        sweeps: For each input scale, the length of its range times the model's highest frequency
            in it.

    >>> round(moment_constant(10, 10 * math.log(2)), 1)
    7.7
    """
    roots = np.sqrt([sweep for sweep in sweeps if sweep])
    count += len(roots)

    def log_bound(half: int) -> float:
        # The means of cos(t)^p and of a standard Gaussian to the power p, for p = 2·half.
        cosine = math.lgamma(half + 0.5) - math.lgamma(half + 1) - math.log(math.pi) / 2
        gaussian = half * math.log(2) + math.lgamma(half + 0.5) - math.log(math.pi) / 2
        # The integral of the window's envelope to the power p.
        tails = 4 * half / (2 * half - 1) * math.pi ** (1 - 2 * half)
        window = math.sqrt(3 * math.pi / half) + tails
        scales = float(np.log((roots + math.sqrt(window)) ** 2 / math.pi).sum())
        return (log_peaks + scales - count * cosine + gaussian) / (2 * half)

    logs = log_peaks + float(np.log((roots + 1) ** 2 / math.pi).sum())
    best = max(1, int(logs + count * math.log(math.pi * (1 + 3 * count)) / 2))
    return math.exp(min(log_bound(math.ceil(best * j / 8)) for j in range(4, 13)))


def moment_curves(problem: Problem) -> tuple[PowerLaw, ...]:
    """Give the bound if each trainable step is a rotation, and else nothing.

    With input scales it holds for the problem's data only, and ``scaled_angle`` may refuse them.
    """
    steps, (low, high) = problem.cone[0], problem.observable.range
    if low == high or not all(isinstance(step.part, Rotation) for step in steps if step.trainable):
        return ()
    scaled = {step: scaled_angle(problem, step) for step in steps if has_scales(step)}
    unbiased = {step for step, angle in scaled.items() if not angle.biased}
    centred, sweeps = (scale_sweeps(problem, scaled.values(), centre=c) for c in (True, False))
    if not sum(sweeps) < 1e300:
        return ()
    # The angles are either those of the rotations, or the weights themselves.
    constant = moment_constant(*_apart(steps, problem.measured, unbiased), centred)
    if (degrees := weight_degrees(steps, scaled)) is not None:
        peaks = math.fsum(math.log(2 * k) for k, _ in degrees.values())
        constant = min(constant, moment_constant(len(degrees), peaks, sweeps))
    return (PowerLaw(math.log2(constant * (high - low) / 2), shift=abs(low + high) / 2),)


def _apart(
    steps: Sequence[Step], observable: PauliSum, unbiased: Set[Step] = frozenset()
) -> tuple[int, float]:
    """Give the arguments of ``moment_constant`` if each trainable rotation has its own angle.

    The ``unbiased`` steps have none: their only weights are input scales.
    """
    turns = [step.trainable and step not in unbiased for step in steps]
    count = sum(turns)
    if len(steps) > _MAX_STEPS or len(observable) > _MAX_STEPS:
        return count, count * math.log(2)
    # The rest of the circuit absorbs any string that commutes with all of these.
    checks = Span(observable).basis
    count = peaks = 0
    waiting: dict[PauliString, None] = {}
    for position in reversed(range(len(steps))):
        step = steps[position]
        if step.uploads or not step.trainable:  # only a free angle can absorb a change of sign
            waiting.update(dict.fromkeys(turning_axes(step)))
        if turns[position] and not _merges(steps, turns, position):
            if waiting:
                checks, waiting = Span([*checks, *waiting]).basis, {}
            count += 1
            # Keep the part of their span that commutes with the axis.
            if odd := [string for string in checks if anticommute(string, step.axes[0])]:
                peaks += 1
                checks = [multiply(odd[0], s)[0] if s in odd else s for s in checks if s != odd[0]]
    return count, peaks * math.log(2)


def _merges(steps: Sequence[Step], turns: Sequence[bool], position: int) -> bool:
    """Tell whether a free angle can be added to a later one about the same axis."""
    axis = steps[position].axes[0]
    wires = axis[0] | axis[1]
    for later in range(position + 1, len(steps)):
        axes = steps[later].axes
        if turns[later] and axes[0] == axis:
            return True
        for other in axes:
            if (other[0] | other[1]) & wires and anticommute(axis, other):
                return False
    return False


def weight_degrees(
    steps: Sequence[Step], scaled: Mapping[Step, ScaledAngle] | None = None
) -> dict[int, tuple[int, float]] | None:
    """Give the model's degree in each weight and its period, if it is a polynomial in them all.

    The input scales of the ``scaled`` steps are held fixed.
    """
    angles = []
    for step in steps:
        if not step.trainable:
            continue
        scales = scaled[step].factors if scaled and step in scaled else {}
        if not isinstance(step.part, Rotation) or set(step.part.angle.nonlinear) - set(scales):
            return None
        angles.append(step.part.angle)
    degrees = {}
    for weight, found in slopes_by_weight(angles).items():
        period = common_period(found)
        if not math.isfinite(period):
            return None
        degrees[weight] = round(math.fsum(found) * period / (2 * math.pi)), period
    return degrees
