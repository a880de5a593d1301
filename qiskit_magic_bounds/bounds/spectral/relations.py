"""Linear relations among trigonometric polynomials, found from their values at random angles.

Floating point alone could mistake a polynomial that is tiny at most angles for zero. So the number
of relations is counted exactly, modulo a prime, and they are used only where the floats agree.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.spectral.cuts import Side
from qiskit_magic_bounds.bounds.spectral.rotations import Turn
from qiskit_magic_bounds.model.values import Floats

# Sums of up to 2048 products modulo this prime are exact in a float.
PRIME = 2**21 - 9
#: The most functions among which relations are sought at once.
LARGEST_GROUP = 2000
#: A bound on the error in a relation of unit length: the rounding over the least gap.
ERROR = 1e-6

_ROUNDING, _GAP = 1e-14, 1e-8
_SPARE_POINTS = 8
# The prime is 7 modulo 8, so 1/2 has a square root.
_HALF_ROOT = np.array([float(pow((PRIME + 1) // 2, (PRIME + 1) // 4, PRIME))])


@dataclass(frozen=True, eq=False)
class Values:
    """Functions at random points, which lie along the last axis.

    Attributes:
        real: Their values at real angles.
        residues: The values modulo the prime, at other points, of functions with the same span.
    """

    real: Floats
    residues: Floats


def points_needed(functions: int) -> int:
    """Give the number of points that tell this many functions apart, with some margin."""
    return functions + functions // 4 + 2 * _SPARE_POINTS


def sample(side: Side, count: int) -> Values:
    """Evaluate one side's coefficients, scaled so that their squares add up to 1."""
    generator = np.random.default_rng(0)

    @cache
    def point(angle: Hashable) -> tuple[Floats, Floats, Floats]:
        # The prime is 3 modulo 4, so 1 + t² is never zero.
        t = generator.integers(PRIME, size=count).astype(float)
        scale = _inverse(1 + t * t)
        cos, sin = (1 - t * t) % PRIME * scale % PRIME, 2 * t * scale % PRIME
        return generator.uniform(-np.pi, np.pi, count), cos, sin

    def real(turn: Turn) -> tuple[Floats, Floats]:
        if turn.fixed is not None:
            return np.cos([turn.fixed]), np.sin([turn.fixed])
        angles = turn.multiple * point(turn.angle)[0]
        return np.cos(angles), np.sin(angles)

    def modular(turn: Turn) -> tuple[Floats, Floats]:
        if turn.fixed is not None:
            # A fixed angle is an unknown constant, unless it is that of a T gate.
            _, c, s = point(("fixed", abs(turn.fixed)))
            c, s = (_HALF_ROOT,) * 2 if abs(abs(turn.fixed) - np.pi / 4) < 1e-15 else (c[:1], s[:1])
            return c, np.sign(turn.fixed) * s
        _, c, s = point(turn.angle)
        cos, sin = c, s
        for _ in range(abs(turn.multiple) - 1):
            cos, sin = (cos * c - sin * s) % PRIME, (sin * c + cos * s) % PRIME
        return cos, np.sign(turn.multiple) * sin

    ones = np.ones(count)
    start = np.array(side.start) / np.hypot.reduce([0.0, *side.start])
    ratios = (value.as_integer_ratio() for value in side.start)
    residues = [top * pow(bottom, -1, PRIME) % PRIME for top, bottom in ratios]
    return Values(
        side.evaluate(np.outer(start, ones), real) * np.sqrt(side.shares)[:, None],
        side.evaluate(np.outer(residues, ones), modular, reduced),
    )


def reduced(values: Floats) -> Floats:
    """Give whole numbers below ``2**53`` modulo the prime, between ``−PRIME`` and ``PRIME``."""
    return values - PRIME * np.rint(values / PRIME)


def spans(groups: Values) -> tuple[Floats, NDArray[np.intp]]:
    """Give an orthogonal matrix for each group of functions, and the rank of the functions.

    The groups lie along the first axis. At any angles, a group's vector of values lies in the span
    of that many first columns. A group whose relations cannot be confirmed has full rank.
    """
    size = groups.real.shape[1]
    ranks = _ranks(groups.residues)
    if ranks.min() == size:
        return np.tile(np.eye(size), (len(ranks), 1, 1)), ranks
    values = groups.real[..., : points_needed(int(ranks.max()))]
    triangle = np.asarray(np.linalg.qr(values.swapaxes(1, 2), "r"))
    square = triangle.swapaxes(1, 2) / np.sqrt(values.shape[2])
    vectors, singular, _ = np.linalg.svd(square)
    kept = np.arange(singular.shape[1]) < ranks[:, None]
    agreed = np.where(kept, singular > _GAP, singular < _ROUNDING).all(axis=1)
    return vectors, np.where(agreed, ranks, size)


def by_size(keys: Sequence[int]) -> list[NDArray[np.intp]]:
    """Group positions by their key. Each result has a row for each group of one size."""
    groups: dict[int, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    sizes: dict[int, list[list[int]]] = {}
    for group in groups.values():
        sizes.setdefault(len(group), []).append(group)
    return [np.array(alike) for alike in sizes.values()]


def _ranks(residues: Floats) -> NDArray[np.intp]:
    """Eliminate one point after another, until several in a row add nothing to any group."""
    count, size, points = residues.shape
    every = np.arange(count)
    found, factors = np.zeros((count, points, size)), np.zeros((count, points, points))
    ranks = np.zeros(count, np.intp)
    idle = 0
    for k in range(min(points, size + _SPARE_POINTS)):
        rest = reduced(residues[..., k] - (factors[:, None, :k, k] @ found[:, :k])[:, 0])
        pivots = np.abs(rest).argmax(axis=1)
        leads = rest[every, pivots]
        ranks += leads != 0
        idle = 0 if leads.any() else idle + 1
        if idle == _SPARE_POINTS or ranks.min() == size:
            break
        found[:, k] = reduced(rest * _inverse(leads)[:, None])
        known = found[every, :k, pivots][:, None] @ factors[:, :k, k:]
        factors[:, k, k:] = reduced(residues[every, pivots, k:] - known[:, 0])
    return ranks


def _inverse(values: Floats) -> Floats:
    return np.array([pow(v, -1, PRIME) if v else 0 for v in (values % PRIME).astype(int).tolist()])
