"""Compiled loops that take eight runs at a time through a whole circuit, and back for gradients.

A run is one weight vector with one sample. A *block* is eight samples at one weight vector, or
eight weight vectors on one sample if ``across_weights``. All work arrays are flat, with a row of
``lanes`` for each number of a run. The layout of the tables is described in ``compiled``.

The loops differentiate as many outputs as ``slopes`` has room for, or if ``coefficients`` is not
empty, the sum of the outputs with those.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from qiskit_magic_bounds.common.costs import LANES
from qiskit_magic_bounds.common.jit import jit
from qiskit_magic_bounds.simulate.backends.lanes import (
    add,
    load,
    mul,
    mul_add,
    mul_sub,
    nearest,
    splat,
    store,
)

# A part of a loop is not called from Python and allocates nothing, which shortens its compilation.
_part = register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)

# Taylor coefficients, highest first. Up to π/2 the remainder is below 1e-18.
_SINE = np.array([(-1) ** j / math.factorial(2 * j + 1) for j in range(11, -1, -1)])
_COSINE = np.array([(-1) ** j / math.factorial(2 * j) for j in range(11, -1, -1)])
# 2π less the nearest float, and the size of a factor up to which the two reduce an angle well.
_TAU_REST, _MODERATE = 2.4492935982947064e-16, 1e4


@register_jitable(no_cfunc_wrapper=True)
def _rows(count: int) -> Any:
    """Give zeroed rows that each fill one cache line."""
    numbers = np.zeros(LANES * (count + 1))
    return numbers[-(np.intp(numbers.ctypes.data) // 8) % LANES :]


@_part
def _clear(rows: Any, start: int, stop: int) -> None:
    for row in range(start, stop):
        store(rows, row, splat(0.0))


@_part
def _begin(
    block: int,
    across_weights: bool,
    weights: Any,
    features: Any,
    terms: Any,
    scales: Any,
    factors: Any,
    phases: Any,
) -> tuple[int, int]:
    """Fill ``factors`` with the block's weights and features, and ``phases`` with its angles.

    Row 0 of both is 1. Angle ``a`` has its cosine in row ``1 + 2a``, and its sine in the next.
    Gives the first weight vector and the first sample.
    """
    num_weights, num_features = weights.shape[1], features.shape[1]
    if across_weights:
        vector, sample = block // len(features) * LANES, block % len(features)
    else:
        per_vector = (len(features) + LANES - 1) // LANES
        vector, sample = block // per_vector, block % per_vector * LANES
    large = False
    store(factors, 0, splat(1.0))
    store(phases, 0, splat(1.0))
    if not across_weights:
        for j in range(num_weights):
            store(factors, 1 + j, splat(weights[vector, j]))
            large |= abs(weights[vector, j]) > _MODERATE
    for lane in range(LANES):
        s = min(sample + lane, len(features) - 1)  # spare lanes repeat the last run
        if across_weights:
            w, s = min(vector + lane, len(weights) - 1), sample
            for j in range(num_weights):
                factors[(1 + j) * LANES + lane] = weights[w, j]
                large |= abs(weights[w, j]) > _MODERATE
        for j in range(num_features):
            factors[(1 + num_weights + j) * LANES + lane] = features[s, j]
            large |= abs(features[s, j]) > _MODERATE
    angle = splat(0.0)
    for t in range(len(terms)):
        product = mul(load(factors, terms[t, 1]), load(factors, terms[t, 2]))
        angle = mul_add(splat(scales[t]), product, angle)
        if t + 1 < len(terms) and terms[t + 1, 0] == terms[t, 0]:
            continue
        row = 1 + 2 * terms[t, 0]
        if large or abs(scales[t]) > _MODERATE:
            store(phases, row, angle)
            for j in range(row * LANES, (row + 1) * LANES):
                phases[j], phases[j + LANES] = math.cos(phases[j]), math.sin(phases[j])
        else:
            turns = nearest(mul(angle, splat(1 / math.tau)))
            rest = mul_sub(turns, splat(_TAU_REST), mul_sub(turns, splat(math.tau), angle))
            half = mul(rest, splat(0.5))
            square, sine, cosine = mul(half, half), splat(0.0), splat(0.0)
            for j in range(len(_SINE)):
                sine = mul_add(sine, square, splat(_SINE[j]))
                cosine = mul_add(cosine, square, splat(_COSINE[j]))
            sine = mul(sine, half)
            store(phases, row, mul_sub(sine, sine, mul(cosine, cosine)))
            store(phases, row + 1, mul(mul(sine, cosine), splat(2.0)))
        angle = splat(0.0)
    return vector, sample


@_part
def _write(rows: Any, table: Any, part: int, vector: int, sample: int, across: bool) -> None:
    """Add each run's lane of ``rows`` to ``table[vector, sample, part]``.

    With ``part = -1``, a table with one entry for all samples receives their sum. The lanes past
    the last sample then have to hold 0.
    """
    summed, part = part < 0 and table.shape[1] == 1, max(part, 0)
    for lane in range(LANES):
        w, s = (vector + lane, sample) if across else (vector, sample + lane)
        if summed:
            s = 0
        if w < table.shape[0] and s < table.shape[1]:
            for j in range(table.shape[3]):
                table[w, s, part, j] += rows[j * LANES + lane]


@_part
def _fetch(rows: Any, table: Any, vector: int, sample: int, across: bool) -> None:
    """Fill each run's lane of ``rows`` from ``table[vector, sample]``, and spare lanes with 0."""
    for lane in range(LANES):
        w, s = (vector + lane, sample) if across else (vector, sample + lane)
        inside = w < table.shape[0] and s < table.shape[1]
        for j in range(table.shape[2]):
            rows[j * LANES + lane] = table[w, s, j] if inside else 0.0


@_part
def _chain(
    by_angle: Any, offset: int, terms: Any, scales: Any, factors: Any, by_factor: Any, count: int
) -> None:
    """Turn derivatives in the angles into those in the first ``count`` factors after the 1."""
    _clear(by_factor, 0, count)
    for t in range(len(terms)):
        slope = mul(load(by_angle, offset + terms[t, 0]), splat(scales[t]))
        for side in range(1, 3):
            row = terms[t, side] - 1
            if 0 <= row < count:
                other = load(factors, terms[t, 3 - side])
                store(by_factor, row, mul_add(slope, other, load(by_factor, row)))


@_part
def _rotate(state: Any, steps: Any, pairs: Any, phases: Any, start: int, stop: int) -> None:
    for step in range(start, stop):
        cos, sin = load(phases, 1 + 2 * steps[step, 0]), load(phases, 2 + 2 * steps[step, 0])
        for pair in range(np.uintp(steps[step, 1]), np.uintp(steps[step, 2])):
            i, j = pairs[pair, 0], pairs[pair, 1]
            a, b = load(state, i), load(state, j)
            store(state, i, mul_sub(sin, b, mul(cos, a)))
            store(state, j, mul_add(sin, a, mul(cos, b)))


@_part
def _rotate_back(
    state: Any, adjoint: Any, steps: Any, pairs: Any, phases: Any, start: int, by_angle: Any
) -> None:
    """Undo the steps from ``start`` on, on both arrays, and add up the angles' derivatives."""
    for step in range(len(steps) - 1, start - 1, -1):
        angle = steps[step, 0]
        cos, sin = load(phases, 1 + 2 * angle), load(phases, 2 + 2 * angle)
        gain, loss = load(by_angle, angle), splat(0.0)
        for pair in range(np.uintp(steps[step, 1]), np.uintp(steps[step, 2])):
            i, j = pairs[pair, 0], pairs[pair, 1]
            a, b, p, q = load(state, i), load(state, j), load(adjoint, i), load(adjoint, j)
            gain, loss = mul_add(q, a, gain), mul_add(p, b, loss)
            store(state, i, mul_add(sin, b, mul(cos, a)))
            store(state, j, mul_sub(sin, a, mul(cos, b)))
            store(adjoint, i, mul_add(sin, q, mul(cos, p)))
            store(adjoint, j, mul_sub(sin, p, mul(cos, q)))
        store(by_angle, angle, mul_sub(loss, splat(1.0), gain))


@_part
def _read(
    left: Any, right: Any, entries: Any, heights: Any, out: Any, start: int, step: int
) -> None:
    """Add ``left·M_k·right`` to row ``start + k·step`` of ``out``, for each output ``k``."""
    total = splat(0.0)
    for e in range(len(entries)):
        product = mul(load(left, entries[e, 1]), load(right, entries[e, 2]))
        total = mul_add(splat(heights[e]), product, total)
        if e + 1 == len(entries) or entries[e + 1, 0] != entries[e, 0]:
            row = start + entries[e, 0] * step
            store(out, row, add(total, load(out, row)))
            total = splat(0.0)


@jit
def turn(state: Any, first: Any, second: Any, cos: Any, sin: Any) -> None:
    """Apply one step of a ``Program``, to a state that has a column for each run."""
    for pair in range(len(first)):
        u, v = state[first[pair]], state[second[pair]]
        for j in range(len(cos)):
            a, b = u[j], v[j]
            u[j] = cos[j] * a - sin[j] * b
            v[j] = sin[j] * a + cos[j] * b


@jit
def run_rotations(
    first_block: int,
    last_block: int,
    across_weights: bool,
    weights: Any,
    features: Any,
    coefficients: Any,
    values: Any,
    slopes: Any,
    terms: Any,
    scales: Any,
    starts: Any,
    forward_mode: bool,
    size: int,
    first_varied: int,
    steps: Any,
    pairs: Any,
    measures: bool,
    entries: Any,
    heights: Any,
) -> None:
    """Rotate each run's start. Give a quadratic form for each output if it ``measures``.

    Derivatives take a walk back for each output, or in ``forward_mode`` one onward from each step.
    """
    outputs, angles, wanted = values.shape[3], terms[-1, 0] + 1, slopes.shape[2]
    weighted = len(coefficients) > 0
    factors, phases = _rows(1 + weights.shape[1] + features.shape[1]), _rows(1 + 2 * angles)
    state, found = _rows(size), _rows(outputs)
    adjoint, copy = _rows(size if wanted else 0), _rows(size if wanted > 1 else 0)
    by_angle, by_factor = _rows(angles * (outputs if forward_mode else 1)), _rows(slopes.shape[3])
    for block in range(first_block, last_block):
        w, s = _begin(block, across_weights, weights, features, terms, scales, factors, phases)
        if not len(starts):
            _clear(state, 0, size)
            store(state, 0, splat(1.0))
        elif across_weights:
            for j in range(size):
                store(state, j, splat(starts[(s // LANES * size + j) * LANES + s % LANES]))
        else:
            for j in range(size):
                store(state, j, load(starts, s // LANES * size + j))
        _rotate(state, steps, pairs, phases, 0, first_varied)
        if forward_mode:
            for j in range(size):
                store(copy, j, load(state, j))
        _rotate(state, steps, pairs, phases, first_varied, len(steps))
        _clear(found, 0, outputs)
        _read(state, state, entries, heights, found, 0, 1)
        _write(found if measures else state, values, 0, w, s, across_weights)
        if forward_mode:
            _clear(by_angle, 0, angles * outputs)
            for step in range(first_varied, len(steps)):
                _rotate(copy, steps, pairs, phases, step, step + 1)
                _clear(adjoint, 0, size)  # it holds twice the state's derivative in this angle
                for pair in range(steps[step, 1], steps[step, 2]):
                    store(adjoint, pairs[pair, 0], mul(load(copy, pairs[pair, 1]), splat(-2.0)))
                    store(adjoint, pairs[pair, 1], mul(load(copy, pairs[pair, 0]), splat(2.0)))
                _rotate(adjoint, steps, pairs, phases, step + 1, len(steps))
                _read(state, adjoint, entries, heights, by_angle, np.intp(steps[step, 0]), angles)
            for k in range(wanted):
                _chain(by_angle, k * angles, terms, scales, factors, by_factor, slopes.shape[3])
                _write(by_factor, slopes, k, w, s, across_weights)
            continue
        if weighted:
            _fetch(found, coefficients, w, s, across_weights)
        e = 0
        for k in range(wanted):
            _clear(adjoint, 0, size)
            while e < len(entries) and (weighted or entries[e, 0] == k):
                height = splat(2 * heights[e])
                if weighted:
                    height = mul(height, load(found, entries[e, 0]))
                row, column = entries[e, 1], entries[e, 2]
                store(adjoint, row, mul_add(height, load(state, column), load(adjoint, row)))
                e += 1
            undone = state
            if k + 1 < wanted:  # the next output needs the final state too
                undone = copy
                for j in range(size):
                    store(copy, j, load(state, j))
            _clear(by_angle, 0, angles)
            _rotate_back(undone, adjoint, steps, pairs, phases, first_varied, by_angle)
            _chain(by_angle, 0, terms, scales, factors, by_factor, slopes.shape[3])
            _write(by_factor, slopes, -1 if weighted else k, w, s, across_weights)


@jit
def run_products(
    first_block: int,
    last_block: int,
    across_weights: bool,
    weights: Any,
    features: Any,
    coefficients: Any,
    values: Any,
    slopes: Any,
    terms: Any,
    scales: Any,
    networks: Any,
    products: Any,
    multiples: Any,
    mix: Any,
) -> None:
    """Evaluate each network's sums of products; output ``k`` is ``Σ mix[n, k]·network_n``."""
    outputs, angles, wanted = values.shape[3], terms[-1, 0] + 1, slopes.shape[2]
    weighted = len(coefficients) > 0
    size, head = 1 + 2 * angles, 1 + 2 * angles
    for n in range(len(networks)):
        size = max(size, networks[n, 2] + 1)
    factors, slots = _rows(1 + weights.shape[1] + features.shape[1]), _rows(size)
    adjoint, found, given = _rows(size if wanted else 0), _rows(outputs), _rows(outputs)
    by_angle, by_factor = _rows(angles * wanted), _rows(slopes.shape[3])
    for block in range(first_block, last_block):
        w, s = _begin(block, across_weights, weights, features, terms, scales, factors, slots)
        _clear(found, 0, outputs)
        _clear(by_angle, 0, angles * wanted)
        if weighted:
            _fetch(given, coefficients, w, s, across_weights)
        for n in range(len(networks)):
            start, stop, result = np.uintp(networks[n, 0]), np.uintp(networks[n, 1]), networks[n, 2]
            _clear(slots, head, result + 1)
            for p in range(start, stop):
                left, right = load(slots, products[p, 1]), load(slots, products[p, 2])
                total = mul_add(mul(left, splat(multiples[p])), right, load(slots, products[p, 0]))
                store(slots, products[p, 0], total)
            for k in range(outputs):
                store(found, k, mul_add(splat(mix[n, k]), load(slots, result), load(found, k)))
            if not wanted:
                continue
            _clear(adjoint, 0, result)
            store(adjoint, result, splat(1.0))
            for back in range(start, stop):
                q = stop - np.uintp(1) - (back - start)
                i, j = products[q, 1], products[q, 2]
                slope = mul(load(adjoint, products[q, 0]), splat(multiples[q]))
                store(adjoint, i, mul_add(slope, load(slots, j), load(adjoint, i)))
                store(adjoint, j, mul_add(slope, load(slots, i), load(adjoint, j)))
            for k in range(outputs):
                if mix[n, k] == 0 or (not weighted and k >= wanted):
                    continue
                share, offset = splat(mix[n, k]), k * angles
                if weighted:
                    share, offset = mul(share, load(given, k)), 0
                for a in range(angles):
                    rise = mul(load(adjoint, 2 + 2 * a), load(slots, 1 + 2 * a))
                    slope = mul_sub(load(adjoint, 1 + 2 * a), load(slots, 2 + 2 * a), rise)
                    store(by_angle, offset + a, mul_add(share, slope, load(by_angle, offset + a)))
        _write(found, values, 0, w, s, across_weights)
        for k in range(wanted):
            _chain(by_angle, k * angles, terms, scales, factors, by_factor, slopes.shape[3])
            _write(by_factor, slopes, -1 if weighted else k, w, s, across_weights)
