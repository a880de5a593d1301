"""Rough projections of many symmetric matrices on the positive ones, quicker than eigenvectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrices = NDArray[Any]
Projection = Callable[[Matrices], Matrices]

_RANK, _ROUNDS = 20, 30


def _schedule(size: int) -> tuple[int, ...]:
    """Give the Newton-Schulz steps of each round. Early rounds need less accuracy."""
    return (4,) * 4 + (5,) * 5 + (6,) * 5 + (7,) * 4 if size <= 160 else (3,) * 8


def rounds(size: int, low_rank: bool) -> Iterator[Projection]:
    """Yield a projection for each round of a search, in which the matrices change slowly."""
    if not low_rank:
        yield from (partial(_newton_schulz, steps=steps) for steps in _schedule(size))
        return
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(size, _RANK)))[0].astype(
        np.float32
    )

    def leading(matrices: Matrices) -> Matrices:
        nonlocal vectors
        images = matrices @ vectors
        space = np.linalg.qr(np.concatenate(np.broadcast_arrays(vectors, images), axis=2))[0]
        values, mixes = np.linalg.eigh(space.swapaxes(1, 2) @ (matrices @ space))
        vectors = space @ mixes[..., -_RANK:]
        return (vectors * values[:, None, -_RANK:].clip(0)) @ vectors.swapaxes(1, 2)

    yield from [leading] * _ROUNDS


def rounds_work(size: int, low_rank: bool, between: float) -> float:
    """Give the work of all rounds for one matrix, with the work ``between`` projections."""
    if low_rank:
        return _ROUNDS * (between + _RANK**2 * (300 + 3 * size) + _RANK * size**2 / 8)
    return sum(between + (2 * steps + 1) * size**2 * (1 + size / 50) for steps in _schedule(size))


def _newton_schulz(matrices: Matrices, steps: int) -> Matrices:
    """Give ``(Y + Y·sign(Y))/2``, with the sign approximated by a polynomial."""
    count, size, _ = matrices.shape
    sign, square = matrices, matrices @ matrices
    flat = square.reshape(count, -1)
    norm = np.einsum("ij,ij->i", flat, flat)[:, None, None] ** 0.25 + np.float32(1e-9)
    low = 1.2 / 2.3**steps
    for step in range(steps):
        # The cubic that best maps [low, 1] to a constant.
        stretch = math.sqrt(3 / (1 + low + low**2))
        gain = stretch if step else stretch / norm
        if step:
            square = sign @ sign
        square *= -0.5 * gain**3
        square.reshape(count, -1)[:, :: size + 1] += np.reshape(1.5 * gain, (-1, 1))
        sign = sign @ square
        low = stretch * low * (3 - (stretch * low) ** 2) / 2
    sign.reshape(count, -1)[:, :: size + 1] += 1
    twice = sign @ matrices
    return 0.25 * (twice + twice.swapaxes(1, 2))
