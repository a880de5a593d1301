"""A semidefinite relaxation of a cut's bilinear form.

With unit vectors ``u, v`` and ``z = (u, v)``, the model is ``zᵀKz/2``. If ``zᵀNz`` is zero at all
angles, it is at most the largest eigenvalue of ``K + N``. Any such ``N`` gives a bound, so the
search for a good one can be rough, and is done in single precision.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.spectral.cuts import Cut
from qiskit_magic_bounds.bounds.spectral.method import eigenvalue_work
from qiskit_magic_bounds.bounds.spectral.moments import Moments
from qiskit_magic_bounds.bounds.spectral.relations import ERROR
from qiskit_magic_bounds.model.values import Floats

_Matrices = NDArray[Any]

_STEP, _OVERSHOOT = 0.15, 1.8
# The Newton-Schulz steps in each round. Early rounds need less accuracy.
_SCHEDULE = (4,) * 4 + (5,) * 5 + (6,) * 5 + (7,) * 4


def relaxation_work(size: int, projection_work: float = 0.0) -> float:
    """Give the work for one draw."""
    products = sum(2 * steps + 1 for steps in _SCHEDULE) * size**2 * (1 + size / 50)
    return products + len(_SCHEDULE) * (8 * size**2 + projection_work) + 2 * eigenvalue_work(size)


class Relaxation:
    """The bound of one cut, with the relations among the products of each side's coefficients."""

    def __init__(self, cut: Cut, left: Moments, right: Moments) -> None:
        self._cut, self._left, self._right = cut, left, right
        self._size = size = left.size + right.size
        groups = left.relations()
        groups += [(i + left.size, j + left.size, basis) for i, j, basis in right.relations()]
        rows = np.concatenate([i.ravel() for i, _, _ in groups])
        columns = np.concatenate([j.ravel() for _, j, _ in groups])
        self._entries = rows * size + columns
        self._scale = np.where(rows == columns, 1, math.sqrt(2))
        self._places = np.full((size, size), len(rows))
        self._places[rows, columns] = self._places[columns, rows] = np.arange(len(rows))
        bases = [basis for _, _, basis in groups]
        self._bases = {np.dtype(t): [b.astype(t) for b in bases] for t in (np.float32, float)}
        # Both vectors have length 1, so the difference of their squares is one more relation.
        balance = np.diag(np.repeat([1.0, -1.0], [left.size, right.size]))[None]
        self._balance = np.zeros(len(rows))
        balance = (balance - self._null(balance)).ravel()[self._entries] * self._scale
        self._balance = balance / np.linalg.norm(balance)
        # On the moment matrices, the trace is the inner product with this one.
        self._trace = (np.eye(size) - self._null(np.eye(size)[None])[0]).astype(np.float32)

    def __call__(self, sums: Floats) -> Floats:
        """Bound the supremum for each draw."""
        cut, left, right = self._cut, self._left.basis, self._right.basis
        forms = np.zeros((len(sums), self._size, self._size))
        corner = forms[:, : left.shape[1], left.shape[1] :]
        for block in cut.blocks:
            corner += left[block.left].T @ block.matrices(sums) @ right[block.right]
        forms += forms.swapaxes(1, 2)
        scales = np.linalg.eigvalsh(forms)[:, -1].clip(1e-300)[:, None, None]
        null = scales * self._null(self._search((forms / scales).astype(np.float32)).astype(float))
        # The relations were found in floating point, and each is off by at most ERROR.
        lengths = np.linalg.norm(sums, axis=1) * math.sqrt(len(cut.blocks))
        stretch = math.prod(min(side.shares) ** -0.5 for side in cut.sides)
        slack = ERROR * (2 * stretch * lengths + self._size * np.linalg.norm(null, axis=(1, 2)))
        return cut.radius * (np.linalg.eigvalsh(forms + null)[:, -1] + slack)

    def _search(self, forms: _Matrices) -> _Matrices:
        """Run Douglas-Rachford between the moment matrices and the positive ones."""
        pull, trace = _STEP * forms, self._trace
        centre = trace / np.trace(trace)

        def excess(state: _Matrices) -> _Matrices:
            return (state.reshape(len(state), -1) @ trace.ravel() - 1)[:, None, None]

        state = np.zeros_like(forms) + centre + _STEP / 2 * trace
        mean = state
        for steps in _SCHEDULE:
            away = self._null(state) + excess(state) * centre
            positive = _positive_part(state - 2 * away + pull, steps)
            state = state + _OVERSHOOT * (positive - state + away)
            mean = (mean + state) / 2
        return np.nan_to_num(excess(mean) / np.trace(trace) * np.eye(self._size) - mean) / _STEP

    def _null(self, matrices: _Matrices) -> _Matrices:
        """Project on the matrices ``N`` for which ``zᵀNz`` is always zero."""
        count, kind = len(matrices), matrices.dtype
        scale, balance = self._scale.astype(kind), self._balance.astype(kind)
        entries = matrices.reshape(count, -1).take(self._entries, axis=1) * scale
        null = np.zeros((count, len(scale) + 1), kind)
        null[:, :-1] = entries + np.outer(entries @ balance, balance)
        done = 0
        for basis in self._bases[kind]:
            groups, size, _ = basis.shape
            part = slice(done, done := done + groups * size)
            held = entries[:, part].reshape(count, groups, size).swapaxes(0, 1) @ basis
            null[:, part] -= (held @ basis.swapaxes(1, 2)).swapaxes(0, 1).reshape(count, -1)
        null[:, :-1] /= scale
        return null.take(self._places, axis=1)


def _positive_part(matrices: _Matrices, steps: int) -> _Matrices:
    """Approximate ``(Y + |Y|)/2`` by Newton-Schulz steps, which are quicker than eigenvectors."""
    count, size, _ = matrices.shape
    sign, square = matrices, matrices @ matrices
    flat = square.reshape(count, -1)
    norm = np.einsum("ij,ij->i", flat, flat)[:, None, None] ** 0.25 + np.float32(1e-9)
    low = 1.2 / 2.3**steps
    for step in range(steps):
        # The cubic that best maps [low, 1] to a constant.
        stretch = math.sqrt(3 / (1 + low + low**2))
        gain = stretch / norm if not step else stretch
        if step:
            square = sign @ sign
        square *= -0.5 * gain**3
        square.reshape(count, -1)[:, :: size + 1] += np.reshape(1.5 * gain, (-1, 1))
        sign = sign @ square
        low = stretch * low * (3 - (stretch * low) ** 2) / 2
    sign.reshape(count, -1)[:, :: size + 1] += 1
    twice = sign @ matrices
    return 0.25 * (twice + twice.swapaxes(1, 2))
