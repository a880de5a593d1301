"""The compiled loops of ``channels`` and ``path_vector``. Importing this loads Numba."""

from __future__ import annotations

import math

import numpy as np

from qiskit_magic_bounds.common.jit import jit
from qiskit_magic_bounds.common.types import Floats, Indices


@jit
def _two_stages(g: Floats, out: Floats) -> None:
    quarter = len(g) // 4
    for j in range(quarter):
        a, b, c, d = g[4 * j], g[4 * j + 1], g[4 * j + 2], g[4 * j + 3]
        p, q, r, s = a + b, a - b, c + d, c - d
        out[j], out[np.uint64(j + quarter)] = p + r, q + s
        out[np.uint64(j + 2 * quarter)], out[np.uint64(j + 3 * quarter)] = p - r, q - s


@jit
def _transform(g: Floats, spare: Floats) -> Floats:
    """Give the Walsh-Hadamard transform, in one of the two arrays.

    Each pass transforms the lowest bits of the index and moves them to the top. So every pass is
    the same long loop, which the compiler turns into vector instructions.
    """
    left = len(g)
    while left >= 4:
        _two_stages(g, spare)
        g, spare, left = spare, g, left // 4
    if left == 1:
        return g
    half = len(g) // 2
    for j in range(half):
        spare[j], spare[np.uint64(j + half)] = g[2 * j] + g[2 * j + 1], g[2 * j] - g[2 * j + 1]
    return spare


@jit
def _accumulate(line: Floats, p: float, zero: float, sums: Floats, scales: Floats) -> None:
    """Add to each ``Σ (|entry|/scale)^p``. For ``p > 4`` the scale is the largest entry so far."""
    if p == 2:
        for j in range(len(line)):
            sums[j] += line[j] ** 2
    elif p == 0.5:
        for j in range(len(line)):
            sums[j] += math.sqrt(abs(line[j])) * (abs(line[j]) > zero)
    elif p == 1.5:
        for j in range(len(line)):
            sums[j] += math.sqrt(abs(line[j])) * abs(line[j])
    elif p == 3:
        for j in range(len(line)):
            sums[j] += abs(line[j]) ** 3
    elif p == 4:
        for j in range(len(line)):
            sums[j] += line[j] ** 4
    elif p == math.inf:
        for j in range(len(line)):
            scales[j] = max(scales[j], abs(line[j]))
    else:
        for j in range(len(line)):
            entry = abs(line[j])
            if p > 4 and entry > scales[j]:
                sums[j] = sums[j] * (scales[j] / entry) ** p + 1
                scales[j] = entry
            elif entry > (zero if p < 1 else 0.0):
                sums[j] += (entry / scales[j]) ** p


@jit
def walsh_sums(
    parts: Floats, still: Floats, a: int, p: float, zero: float, sums: Floats, scales: Floats
) -> None:
    """Accumulate the rows whose X part is ``a``, by the method of ``kraus_row_norms``.

    ``g[k, j]`` is the sum over ``r`` of ``parts[r, k⊕b, j⊕a]·still[r, k, j]``.
    """
    count, columns, rows = parts.shape
    moved = np.empty_like(parts)
    for r in range(count):
        for k in range(columns):
            for j in range(rows):
                moved[r, k, j] = parts[r, k, np.uint64(j ^ a)]
    g, spare = np.empty((columns, rows)), np.empty(columns * rows)
    for b in range(columns):
        for r in range(0, count, 2):
            for k in range(columns):
                m = np.uint64(k ^ b)
                for j in range(rows):
                    term = moved[r, m, j] * still[r, k, j] + moved[r + 1, m, j] * still[r + 1, k, j]
                    g[k, j] = g[k, j] + term if r else term
        lines = _transform(g.reshape(-1), spare).reshape(columns, rows)
        for k in range(columns):
            if p == 1:  # the usual order, for which a call would cost more than the sum
                for j in range(rows):
                    sums[j] += abs(lines[k, j])
            else:
                _accumulate(lines[k], p, zero, sums, scales)


@jit
def move_rows(
    values: Floats,
    out: Floats,
    start: int,
    coarse: Indices,
    fine: Indices,
    shifts: Indices,
    weights: Floats,
    order: float,
) -> None:
    """Apply an ``AbsoluteTransfer`` to the rows from ``start`` on, at the order 1, 2 or ∞.

    The rows come in runs of ``len(fine)``. Row ``j`` of run ``i`` has the syndrome
    ``coarse[i] ^ fine[j]``.
    """
    run = len(fine)
    for i in range(len(coarse)):
        base = start + i * run
        target = out[base : base + run]
        target[:] = 0
        for d in range(len(shifts)):
            first = (base ^ shifts[d]) & -run
            source, column = values[first : first + run], weights[d]
            low, high = np.uint64(shifts[d] & (run - 1)), np.uint64(coarse[i])
            for j in range(run):
                term = column[high ^ np.uint64(fine[j])] * source[np.uint64(j) ^ low]
                if order == 1:
                    target[j] += term
                elif order == 2:
                    target[j] += term * term
                else:
                    target[j] = max(target[j], term)
        if order == 2:
            for j in range(run):
                target[j] = math.sqrt(target[j])
