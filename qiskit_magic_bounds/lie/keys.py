"""Arrays of Pauli strings, each packed into the one integer ``x << width | z``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.pauli.strings import PauliString

#: Up to this width a key is a machine word; past it, a Python integer.
NARROW = 31

Keys = NDArray[Any]
Indices = NDArray[np.int64]


def key_array(integers: Iterable[int], width: int) -> Keys:
    """Hold keys, or masks of qubits, in an array."""
    return np.array(list(integers), dtype=np.int64 if width <= NARROW else object)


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


def brackets(left: Keys, right: Keys, width: int) -> tuple[Indices, Indices, Keys, Indices]:
    """Give ``(i, j, c, sign)`` with ``left[i]·right[j] = sign·i·c``, for anticommuting pairs."""
    mirror = (left & (1 << width) - 1) << width | left >> width
    odd = (np.bitwise_count(mirror[:, None] & right) & 1).astype(bool)
    i, j = np.divmod(odd.ravel().nonzero()[0], len(right))
    a, b = left[i], right[j]
    c = a ^ b
    power = count(left & left >> width)[i] + count(right & right >> width)[j]
    power += 2 * count(a & b >> width) - count(c & c >> width)
    return i, j, c, 2 - (power & 3)


def find(ordered: Keys, keys: Keys) -> tuple[Indices, NDArray[np.bool_]]:
    """Give the place of each key among sorted ones, and whether it is there."""
    places = np.minimum(np.searchsorted(ordered, keys), len(ordered) - 1)
    return places, ordered[places] == keys


def run_starts(values: Keys) -> Indices:
    """Give the place at which each run of equal values starts."""
    fresh = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=fresh[1:])
    return fresh.nonzero()[0]
