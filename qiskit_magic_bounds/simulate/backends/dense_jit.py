"""Compiled loops over one long real vector for each run, with the lanes along its components.

A *bundle* at the index ``i`` holds the components ``i ^ 0`` to ``i ^ 7``, which share a cache line.
So the bundles at ``i`` and ``i ^ x`` hold partners lane by lane, whatever the mask ``x`` is.

A loop visits all exclusive ors of some masks as it counts in binary: after ``n`` visits, it moves
by ``jumps[lowest_bit(n)]``. ``fused`` and ``density`` describe the other tables.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numba.extending import register_jitable

from qiskit_magic_bounds.common.jit import jit
from qiskit_magic_bounds.simulate.backends.lanes import (
    add,
    align_stack,
    exchange,
    load,
    lowest_bit,
    mul,
    mul_add,
    mul_sub,
    parity,
    prefetch,
    splat,
    store,
    total,
)

# Nothing here allocates, so references to arrays are not counted, which threads would contend for.
_loop = partial(jit, _nrt=False, error_model="numpy")
_part = register_jitable(error_model="numpy", no_cfunc_wrapper=True, _nrt=False, forceinline=True)

_SIGNS = np.array(
    [(-1.0) ** (odd + (z & j).bit_count()) for z in range(8) for odd in (0, 1) for j in range(8)]
)
# The phases of this many diagonal rotations are multiplied out in one table.
_GROUP = 5
# So many sets of 16 bundles stay in the cache while a block is undone and differentiated on them.
_SETS = 64


@_part
def _get(state: Any, index: int, mask: int) -> Any:
    """Give the bundle at ``index ^ mask``. Kept apart, the mask's share moves out of the loops."""
    return exchange(load(state, index >> 3 ^ mask >> 3), index & 7 ^ mask & 7)


@_part
def _put(state: Any, index: int, mask: int, bundle: Any) -> None:
    store(state, index >> 3 ^ mask >> 3, exchange(bundle, index & 7 ^ mask & 7))


@_part
def _signs(z: int, index: int) -> Any:
    """Give ``(−1)^|z & i|`` for each index ``i`` of a bundle."""
    return load(_SIGNS, 2 * (z & 7) + parity(z & index))


@_part
def _eight(masks: Any) -> Any:
    """Read the masks of a cube's corners once, so that no loop has to."""
    return masks[0], masks[1], masks[2], masks[3], masks[4], masks[5], masks[6], masks[7]


@_part
def _get_cube(state: Any, i: int, corners: Any) -> Any:
    """Give the eight bundles that three masks connect."""
    _, b, c, d, e, f, g, h = corners
    low = _get(state, i, 0), _get(state, i, b), _get(state, i, c), _get(state, i, d)
    return (*low, _get(state, i, e), _get(state, i, f), _get(state, i, g), _get(state, i, h))


@_part
def _put_cube(state: Any, i: int, corners: Any, cube: Any, scale: Any) -> None:
    _put(state, i, 0, mul(scale, cube[0]))
    for c in range(1, 8):
        _put(state, i, corners[c], mul(scale, cube[c]))


@_part
def _turned(cube: Any, table: Any, row: int) -> Any:
    """Apply ``[[1, −t], [t, 1]]`` along a cube's first edge, and make the next edge the first."""
    a, b, c, d, e, f, g, h = cube
    s, t, u, v = load(table, row), load(table, row + 1), load(table, row + 2), load(table, row + 3)
    low = mul_sub(s, b, a), mul_sub(t, d, c), mul_sub(u, f, e), mul_sub(v, h, g)
    return (*low, mul_add(s, a, b), mul_add(t, c, d), mul_add(u, e, f), mul_add(v, g, h))


@_part
def _cross(a: Any, b: Any, p: Any, q: Any) -> Any:
    return mul_sub(p, b, mul(q, a))


@_part
def _slope(cube: Any, other: Any, table: Any, row: int, so_far: Any) -> Any:
    """Add ``other·G·cube``, where ``G`` generates the rotation along the first edge."""
    so_far = mul_add(load(table, row), _cross(cube[0], cube[1], other[0], other[1]), so_far)
    so_far = mul_add(load(table, row + 1), _cross(cube[2], cube[3], other[2], other[3]), so_far)
    so_far = mul_add(load(table, row + 2), _cross(cube[4], cube[5], other[4], other[5]), so_far)
    return mul_add(load(table, row + 3), _cross(cube[6], cube[7], other[6], other[7]), so_far)


@_part
def _three_turns(
    corners: Any,
    state: Any,
    adjoint: Any,
    row: int,
    count: int,
    jumps: Any,
    masks: Any,
    tangents: Any,
    slopes: Any,
    table: Any,
    back: bool,
) -> None:
    """Apply three rotations in registers, or undo them on both vectors and add up their slopes.

    Each is applied without its cosine, which halves the products, and all cosines come at the end.
    """
    first, step = (2, -1) if back else (0, 1)
    for k in range(3):
        slot = first + step * k
        after, last = masks[first + step * ((k + 1) % 3), 0], masks[first + step * ((k + 2) % 3), 0]
        # Rows 8k to 8k + 7 hold the signed tangents of the four pairs, for an even and an odd
        # corner. The signs alone follow from row 24 on.
        for j in range(8):
            signs = _signs(masks[slot, 1], after * (j & 1) ^ last * (j >> 1 & 1))
            signs = mul(signs, splat(1.0 - 2 * (j >> 2)))
            store(table, 8 * k + j, mul(signs, splat(step * tangents[slot])))
            store(table, 24 + 8 * k + j, signs)
    x_signs, y_signs, z_signs = masks[first, 1], masks[1, 1], masks[2 - first, 1]
    once = 1 / (1 + tangents[first] ** 2)
    twice = once / (1 + tangents[1] ** 2)
    scale = splat(math.sqrt(twice / (1 + tangents[2 - first] ** 2)))
    if not back:
        for n in range(1, count + 1):
            i = row << 3
            cube = _turned(_get_cube(state, i, corners), table, 4 * parity(i & x_signs))
            cube = _turned(cube, table, 8 + 4 * parity(i & y_signs))
            _put_cube(state, i, corners, _turned(cube, table, 16 + 4 * parity(i & z_signs)), scale)
            row ^= jumps[lowest_bit(n), 0]
        return
    along_x = along_y = along_z = splat(0.0)
    for n in range(1, count + 1):
        i = row << 3
        cube, other = _get_cube(state, i, corners), _get_cube(adjoint, i, corners)
        j = 4 * parity(i & x_signs)
        along_x = _slope(cube, other, table, 24 + j, along_x)
        cube, other = _turned(cube, table, j), _turned(other, table, j)
        j = 8 + 4 * parity(i & y_signs)
        along_y = _slope(cube, other, table, 24 + j, along_y)
        cube, other = _turned(cube, table, j), _turned(other, table, j)
        j = 16 + 4 * parity(i & z_signs)
        along_z = _slope(cube, other, table, 24 + j, along_z)
        cube, other = _turned(cube, table, j), _turned(other, table, j)
        _put_cube(state, i, corners, cube, scale)
        _put_cube(adjoint, i, corners, other, scale)
        row ^= jumps[lowest_bit(n), 0]
    slopes[2] += total(along_x)
    slopes[1] += total(along_y) * once
    slopes[0] += total(along_z) * twice


@_part
def _times(a: Any, b: Any, cos: Any, sin: Any) -> Any:
    return mul_sub(sin, b, mul(cos, a)), mul_add(sin, a, mul(cos, b))


@_part
def _phases(
    state: Any,
    adjoint: Any,
    row: int,
    count: int,
    jumps: Any,
    masks: Any,
    tangents: Any,
    slopes: Any,
    table: Any,
    back: bool,
) -> None:
    """Apply diagonal rotations together, or undo them on both vectors and add up their slopes.

    Bit ``j`` of a bundle's *code* says whether rotation ``j`` turns it the other way. For each
    group of rotations and its bits of the code, three rows of the table hold the cosine and the
    sine of the joint phase, and the sum from which the slopes follow.
    """
    code, size, imaginary = 0, 1 << _GROUP, masks[0, 0] >> 3
    groups = (len(masks) + _GROUP - 1) // _GROUP
    for slot in range(len(masks)):
        code |= parity(row << 3 & masks[slot, 1]) << slot
        start, half = 3 * size * (slot // _GROUP), 3 << slot % _GROUP
        if half == 3:
            store(table, start, splat(1.0))
            store(table, start + 1, splat(0.0))
            store(table, start + 2, splat(0.0))
        cosine = 1 / math.sqrt(1 + tangents[slot] ** 2)
        sine = -cosine * tangents[slot] if back else cosine * tangents[slot]
        cos, sin = splat(cosine), mul(splat(sine), _signs(masks[slot, 1], 0))
        for j in range(start, start + half, 3):
            a, b = load(table, j), load(table, j + 1)
            store(table, j, mul_sub(sin, b, mul(cos, a)))
            store(table, j + 1, mul_add(sin, a, mul(cos, b)))
            store(table, j + half, mul_add(sin, b, mul(cos, a)))
            store(table, j + half + 1, mul_sub(sin, a, mul(cos, b)))
            store(table, j + half + 2, splat(0.0))
    for n in range(1, count + 1):
        j = 3 * (code & size - 1)
        cos, sin = load(table, j), load(table, j + 1)
        for group in range(1, groups):
            j = 3 * (size * group + (code >> _GROUP * group & size - 1))
            cos, sin = _times(cos, sin, load(table, j), load(table, j + 1))
        a, b = _times(load(state, row), load(state, row ^ imaginary), cos, sin)
        store(state, row, a)
        store(state, row ^ imaginary, b)
        if back:
            p, q = _times(load(adjoint, row), load(adjoint, row ^ imaginary), cos, sin)
            store(adjoint, row, p)
            store(adjoint, row ^ imaginary, q)
            slope = _cross(a, b, p, q)
            for group in range(groups):
                j = 3 * (size * group + (code >> _GROUP * group & size - 1)) + 2
                store(table, j, add(slope, load(table, j)))
        row ^= jumps[lowest_bit(n), 0]
        code ^= jumps[lowest_bit(n), 1]
    if not back:
        return
    for slot in range(len(masks) - 1, -1, -1):
        start, half = 3 * size * (slot // _GROUP) + 2, 3 << slot % _GROUP
        slope = splat(0.0)
        for j in range(start, start + half, 3):
            a, b = load(table, j), load(table, j + half)
            slope = mul_sub(b, splat(1.0), add(a, slope))
            store(table, j, add(a, b))
        slopes[slot] += total(mul(slope, _signs(masks[slot, 1], 0)))


@_loop
def run_sweeps(
    states: Any,
    adjoints: Any,
    tangents: Any,
    slopes: Any,
    table: Any,
    back: bool,
    share: int,
    shares: int,
    sweeps: Any,
    corners: Any,
    passes: Any,
    jumps: Any,
    masks: Any,
) -> None:
    """Take each run through some sweeps, or ``back`` through them, on one share of the tiles."""
    align_stack()
    for run in range(len(states)):
        for sweep in range(len(sweeps)):
            first, stop, outer = sweeps[sweep, 0], sweeps[sweep, 1], sweeps[sweep, 2]
            tiles = sweeps[sweep, 3]
            row = 0
            for tile in range(tiles):
                if tile * shares // tiles == share:
                    for j in range(first, stop):
                        p = first + stop - 1 - j if back else j
                        own = slice(passes[p, 0], passes[p, 1])
                        where = states[run], adjoints[run], row, passes[p, 2], jumps[p], masks[own]
                        how = tangents[run, own], slopes[run, own], table, back
                        if passes[p, 3]:
                            _phases(*(where + how))
                        else:
                            _three_turns(_eight(corners[p]), *(where + how))
                row = (row - outer) & outer  # the next subset of the bits of outer


@_loop
def read_strings(
    states: Any, adjoints: Any, numbers: Any, terms: Any, heights: Any, back: bool
) -> None:
    """Add each term's expectation to its output in ``numbers``.

    With ``back``, those are given, and the gradient of the outputs' sum with them is added to
    ``adjoints``. A row of ``terms`` has the output and the masks ``x`` and ``z``.
    """
    for run in range(len(states)):
        state, adjoint = states[run], adjoints[run]
        for t in range(len(terms)):
            output, x, z = terms[t, 0], terms[t, 1], terms[t, 2]
            if not back:
                even = odd = splat(0.0)  # two sums, so that neither waits for the other
                for i in range(0, len(state), 16):
                    even = mul_add(mul(_signs(z, i), load(state, i >> 3)), _get(state, i, x), even)
                    j = i + 8
                    odd = mul_add(mul(_signs(z, j), load(state, j >> 3)), _get(state, j, x), odd)
                numbers[run, output] += heights[t] * (total(even) + total(odd))
            elif numbers[run, output] != 0:
                factor = splat(2 * heights[t] * numbers[run, output])
                for row in range(len(state) >> 3):
                    pulled = mul(_signs(z, row << 3), _get(state, row << 3, x))
                    store(adjoint, row, mul_add(factor, pulled, load(adjoint, row)))


@_loop
def read_entries(
    states: Any, adjoints: Any, numbers: Any, entries: Any, heights: Any, back: bool
) -> None:
    """Do as :func:`read_strings`, for the entries of ``Forms``."""
    for run in range(len(states)):
        for e in range(len(entries)):
            output, row, column = entries[e, 0], entries[e, 1], entries[e, 2]
            pulled = heights[e] * states[run, column]
            if back:
                adjoints[run, row] += 2 * numbers[run, output] * pulled
            else:
                numbers[run, output] += states[run, row] * pulled


@_part
def _dot(cube: Any, table: Any, row: int) -> Any:
    result = mul(cube[0], load(table, row))
    for c in range(1, 8):
        result = mul_add(cube[c], load(table, row + c), result)
    return result


@_part
def _multiply(vector: Any, sets: Any, corners: Any, table: Any) -> None:
    """Multiply each set of 16 bundles but the last two by a matrix. Those are only fetched."""
    for n in range(len(sets) - 2):
        i, ahead = sets[n], sets[n + 2]
        low = _get_cube(vector, i, _eight(corners))
        high = _get_cube(vector, i ^ corners[8], _eight(corners))
        for r in range(16):
            prefetch(vector, (ahead ^ corners[r]) >> 3)
            product = add(_dot(low, table, 16 * r), _dot(high, table, 16 * r + 8))
            _put(vector, i, corners[r], product)


@_part
def _correlate(state: Any, adjoint: Any, sets: Any, corners: Any, table: Any) -> None:
    """Add ``adjoint·stateᵀ`` over the same sets to a matrix. Two sets share each of its updates."""
    for n in range(0, len(sets) - 2, 2):
        i, j = sets[n], sets[n + 1]
        for half in range(2):
            one = _get_cube(state, i ^ corners[8 * half], _eight(corners))
            other = _get_cube(state, j ^ corners[8 * half], _eight(corners))
            for r in range(16):
                prefetch(adjoint, (sets[n + 2 + half] ^ corners[r]) >> 3)
                p, q = _get(adjoint, i, corners[r]), _get(adjoint, j, corners[r])
                for c in range(8):
                    row = 16 * r + 8 * half + c
                    store(table, row, mul_add(q, other[c], mul_add(p, one[c], load(table, row))))


@_loop
def run_block(
    vectors: Any, matrices: Any, sums: Any, tables: Any, sets: Any, corners: Any, entries: Any
) -> None:
    """Multiply each run's state by a 16×16 matrix, on the ``sets`` of 16 bundles.

    ``vectors`` holds the states and the adjoints. With two ``matrices``, the second multiplies the
    adjoints, and ``sums`` gets the products of the old adjoints with the new states. The lanes of a
    bundle hold different components, and ``entries`` gives each lane its entry of the matrix.
    """
    align_stack()
    for run in range(len(sums)):
        state, adjoint = vectors[0][run], vectors[1][run]
        for k in range(len(matrices)):
            for j in range(len(entries)):
                tables[k, j], tables[2, j] = matrices[k, run, entries[j]], 0.0
        for first in range(0, len(sets) - 2, _SETS):
            some = sets[first : first + _SETS + 2]
            for k in range(len(matrices)):
                if k:
                    _correlate(state, adjoint, some, corners, tables[2])
                _multiply(adjoint if k else state, some, corners, tables[k])
        if len(matrices) == 2:
            for j in range(len(entries)):
                sums[run, entries[j]] += tables[2, j]
