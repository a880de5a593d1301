"""The dense closure's inner loop, compiled. Importing this module loads numba.

Numba has no product of integer matrices, so its row operations get loops here.
Its cache watches ``dense_loop.py`` alone: delete ``__pycache__`` after changing this file.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from qiskit_magic_bounds.common.jit import jit
from qiskit_magic_bounds.lie.closure import dense_loop

_WORD = np.uint64(32)


def _stands_for(function: Callable[..., Any]) -> Callable[[Any], Any]:
    return lambda loops: overload(function, strict=False)(lambda *_: loops)


@_stands_for(dense_loop.subtract_product)
def _subtract_product(total: Any, left: Any, right: Any, width: int, prime: int) -> None:
    # Each cast keeps a value in 32 bits, where it may wrap, so that vectors hold eight at once.
    word = np.uint32
    modulus, scale = word(prime), 2.0**32 / prime
    for i in range(len(total)):
        for k in range(len(right)):
            if left[i, k]:
                # Shoup's method: the ratio gives each quotient by the prime, or 1 less.
                factor = word(modulus - left[i, k])
                ratio = word(factor * scale - 0.01)
                target, source = total[i], right[k]
                for j in range(width):
                    quotient = word(ratio * source[j] >> _WORD)
                    rest = word(word(factor * source[j]) - word(quotient * modulus))
                    rest = word(min(rest, word(rest - modulus)) + target[j])
                    target[j] = min(rest, word(rest - modulus))


@_stands_for(dense_loop.sparse_product)
def _sparse_product(entries: Any, column: Any, vector: Any, length: int, prime: int) -> Any:
    sums, reciprocal = np.zeros(length, np.int64), 1 / prime
    for j in range(len(entries)):
        source, target = column[np.uint64(entries[j, 0])], column[np.uint64(entries[j, 1])]
        product = entries[j, 2] * vector[0, np.uint64(source)]
        sums[np.uint64(target)] += product - int(product * reciprocal) * prime
    total = np.empty((1, length), np.uint32)
    for j in range(length):
        rest = sums[j] - int(np.rint(sums[j] * reciprocal)) * prime
        total[0, j] = rest + prime * (rest < 0)
    return total


@_stands_for(dense_loop.negated_inverse)
def _negated_inverse(value: Any, prime: int) -> Any:
    modulus = np.uint64(prime)
    power, square = np.uint64(prime - 1), np.uint64(value)
    for bit in range(31):
        if prime - 2 >> bit & 1:
            power = power * square % modulus
        square = square * square % modulus
    result = np.zeros((1, 1), np.uint32)
    result[0, 0] = power
    return result[:, ::-1]  # a view like the other factors, so that the product is compiled once


@_stands_for(dense_loop.swap)
def _swap(rows: Any, a: int, b: int) -> None:
    for i in range(len(rows)):
        rows[i, a], rows[i, b] = rows[i, b], rows[i, a]


register_jitable(dense_loop.insert)
compiled_add_images = jit(dense_loop.add_images)
