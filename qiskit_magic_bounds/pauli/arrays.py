"""Products and commutators of many Pauli strings at once, in NumPy arrays.

An array holds each string as the one integer ``x << width | z``, its *key*. The key is also the
string's row in a transfer matrix. Very wide strings that must stay fast are held as 64-bit words.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import islice
from operator import xor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.pauli.strings import LOOK_BACK, PauliString, bits, shortened, support

#: Up to this width a key is a machine word; past it, a Python integer.
NARROW = 31

Keys = NDArray[Any]


def key_array(integers: Iterable[int], width: int) -> Keys:
    """Hold keys, or masks of qubits, in an array."""
    return np.array(list(integers), dtype=np.int64 if width <= NARROW else object)


def to_key(string: PauliString, width: int) -> int:
    """Pack one string."""
    return string[0] << width | string[1]


def to_keys(strings: Iterable[PauliString], width: int) -> Keys:
    """Pack strings."""
    return key_array((x << width | z for x, z in strings), width)


def from_keys(keys: Keys, width: int) -> list[PauliString]:
    """Unpack strings."""
    return [divmod(key, 1 << width) for key in keys.tolist()]


def count(masks: Keys) -> Indices:
    """Count the set bits of each mask."""
    return np.bitwise_count(masks).astype(np.int64)


def pair_cost(width: int) -> int:
    """Give the work that :func:`brackets` does for one pair of strings."""
    return 10 if width <= NARROW else 150 + width // 2


def product_powers(ax: Any, az: Any, bx: Any, bz: Any, axis: int | None = None) -> Indices:
    """Give each ``k`` in ``a·b = i^k c``. The words of a wide string lie along ``axis``."""
    ones = np.bitwise_count
    power = ones(ax & az) + ones(bx & bz) + 2 * ones(az & bx) + 3 * ones((ax ^ bx) & (az ^ bz))
    return np.asarray((power if axis is None else power.sum(axis)) & 3, np.int64)


def key_powers(left: Keys | int, right: Keys, width: int) -> Indices:
    """Give :func:`product_powers` for keys. In an AND with an X part, a key acts as its Z part."""
    return product_powers(left >> width, left, right >> width, right)


def syndromes(keys: Keys, probes: Sequence[PauliString], width: int) -> Indices:
    """Give, for each key, the mask of the ``probes`` with which its string anticommutes."""
    result = np.zeros_like(keys)
    for position, (x, z) in enumerate(probes):
        result |= (count(keys & (z << width | x)) & 1) << position
    return result


def brackets(left: Keys, right: Keys, width: int) -> tuple[Indices, Indices, Keys, Indices]:
    """Give ``(i, j, c, sign)`` with ``left[i]·right[j] = sign·i·c``, for anticommuting pairs."""
    mirror = (left & (1 << width) - 1) << width | left >> width
    odd = (np.bitwise_count(mirror[:, None] & right) & 1).astype(bool)
    i, j = np.divmod(odd.ravel().nonzero()[0], len(right))
    a, b = left[i], right[j]
    return i, j, a ^ b, 2 - key_powers(a, b, width)


def find(ordered: Keys, keys: Keys) -> tuple[Indices, NDArray[np.bool_]]:
    """Give the place of each key among sorted ones, and whether it is there."""
    places = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return places, ordered[places] == keys


def run_starts(values: Keys) -> Indices:
    """Give the place at which each run of equal values starts."""
    fresh = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=fresh[1:])
    return fresh.nonzero()[0]


def ragged(lengths: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """Gather some rows of a table whose rows have these lengths and are stored end to end.

    Returns:
        For each entry of those rows, the position of its row in ``rows``, and its own place.

    >>> [part.tolist() for part in ragged(np.array([1, 2]), np.array([1, 0]))]
    [[0, 0, 1], [1, 2, 0]]
    """
    counts = lengths[rows]
    owners = np.arange(len(rows)).repeat(counts)
    return owners, np.arange(len(owners)) + (lengths.cumsum()[rows] - counts.cumsum())[owners]


_FEW_PAIRS = 400
_TABLES_AT_ONCE, _ROWS_AT_ONCE = 32, 2048
# With more words in the columns, it pays to follow rows that differ little from the one before.
_LARGE_TABLE = 2**11


def anticommutation(rows: Sequence[PauliString], columns: Sequence[PauliString]) -> list[int]:
    """Give, for each string of ``rows``, the mask of the ``columns`` that anticommute with it.

    >>> anticommutation([(1, 0)], [(1, 0), (0, 1), (1, 1)])  # X against X, Z and Y
    [6]
    """
    if len(rows) * len(columns) <= _FEW_PAIRS:
        return [
            sum((((x & b) ^ (z & a)).bit_count() & 1) << j for j, (a, b) in enumerate(columns))
            for x, z in rows
        ]
    width = 8 * ((support(rows) | support(columns)).bit_length() // 8 + 1)
    size, words = width // 4, (len(columns) + 63) // 64
    by_bit = _by_bit([z << width | x for x, z in columns] + [0] * (-len(columns) % 64), size)

    changes = _few_changes(rows, width, size // 16) if words * size > _LARGE_TABLE else None
    if changes is not None:
        masks = [int.from_bytes(row.tobytes(), "little") for row in by_bit.reshape(-1, words)]
        del by_bit
        found: list[int] = []
        for change, back in changes:
            rest = found[-back] if back else 0
            found.append(reduce(xor, (masks[bit] for bit in bits(change)), rest))
        return found
    pieces = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    return [row for some in pieces for row in _product([to_key(s, width) for s in some], by_bit)]


def _few_changes(
    rows: Sequence[PauliString], width: int, each: int
) -> list[tuple[int, int]] | None:
    """List the ``shortened`` keys, unless they have more than ``each`` bits on average."""
    changes, left = [], each * len(rows)
    for index, row in enumerate(rows):
        change, back = shortened(row, rows[max(0, index - LOOK_BACK) : index])
        key = to_key(change, width)
        if (left := left - key.bit_count()) < 0:
            return None
        changes.append((key, back))
    return changes


def _product(keys: list[int], by_bit: NDArray[np.uint64]) -> list[int]:
    """Multiply matrices over F₂ by the method of four Russians: a table for each byte of a row."""
    size, _, words = by_bit.shape
    left, product = _by_byte(keys, size), np.zeros((len(keys), words), "<u8")
    step = max(1, min(_TABLES_AT_ONCE, _LARGE_TABLE // words))
    for start in range(0, size, step):
        block = by_bit[start : start + step].transpose(1, 0, 2)
        tables = np.zeros((256, *block.shape[1:]), "<u8")
        for bit in range(8):
            np.bitwise_xor(tables[: 1 << bit], block[bit], out=tables[1 << bit : 2 << bit])
        for offset, column in enumerate(left[start : start + step]):
            product ^= tables[:, offset].take(column, axis=0)
    return [int.from_bytes(row, "little") for row in product.view(f"V{8 * words}")[:, 0].tolist()]


def _by_byte(integers: list[int], size: int) -> NDArray[np.uint8]:
    """Give an array with a column of ``size`` bytes for each integer."""
    raw = b"".join([integer.to_bytes(size, "little") for integer in integers])
    return np.frombuffer(raw, np.uint8).reshape(len(integers), size).T.copy()


def _by_bit(integers: list[int], size: int) -> NDArray[np.uint64]:
    """Give, by byte and bit, the words that hold that bit of each integer."""
    table = _by_byte(integers, size)
    planes = np.empty((size, 8, len(integers) // 8), np.uint8)
    for bit in range(8):
        planes[:, bit] = np.packbits(table & 1 << bit, axis=1, bitorder="little")
    return planes.view("<u8")


def close_strings(
    strings: Iterable[PauliString], axes: Sequence[PauliString], limit: float = math.inf
) -> list[PauliString]:
    """List the strings, and then all that repeated commutators with the axes produce from them.

    The search stops as soon as a round takes it to ``limit`` strings or more.

    >>> close_strings([(1, 0)], [(0, 1)])  # X under Z gives Y
    [(1, 0), (1, 1)]
    """
    found = dict.fromkeys(strings)
    fresh = list(found)
    while fresh and len(found) < limit:
        known = len(found)
        for (x, z), row in zip(fresh, anticommutation(fresh, axes), strict=True):
            found.update(((x ^ axes[j][0], z ^ axes[j][1]), None) for j in bits(row))
        fresh = list(islice(found, known, None))
    return list(found)
