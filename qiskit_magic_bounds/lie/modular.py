"""Array operations modulo the prime, in NumPy. ``kernels`` spells them out as loops for numba."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.lie.keys import Indices

Matrix = NDArray[np.float64]
#: Entries from 0 up to the prime.
Modular = NDArray[np.uint32]

#: The work charged for keeping one entry of a matrix, so that a budget also limits memory.
STORED_ENTRY = 120


def subtract_product(total: Modular, left: Modular, right: Modular, width: int, prime: int) -> None:
    """Take ``left @ right`` from the first ``width`` columns of ``total``.

    Row ``i`` of ``left`` may be one entry of row ``i`` of ``total``.

    >>> total = np.array([[2, 2]], np.uint32)
    >>> subtract_product(total, np.array([[3]], np.uint32), np.ones((1, 2), np.uint32), 1, 7)
    >>> total.tolist()
    [[6, 2]]
    """
    wide = -left.astype(np.int64)
    if len(right) == 1:
        values = wide * right[0, :width]
    else:  # with factors of 16 bits, 2¹⁶ products fit one word
        high, low = np.einsum("hik,kj->hij", np.divmod(wide, 2**16), right[:, :width])
        values = (high % prime << 16) + low
    values += total[:, :width]
    values -= values // prime * prime
    total[:, :width] = values


def sparse_product(
    entries: Indices, column: Indices, vector: Modular, length: int, prime: int
) -> Modular:
    """Apply a sparse matrix to a row.

    Args:
        entries: A source, a target and a value in each row.
        column: Where each source is in the vector, and each target in the result.
        vector: One row.
        length: The length of the result.
        prime: The modulus.
    """
    source, target, value = entries.T
    total = np.zeros(length, np.int64)
    np.add.at(total, column[target], value * vector[0, column[source]] % prime)
    return (total % prime).astype(np.uint32)[None]


def negated_inverse(value: np.uint32, prime: int) -> Modular:
    """Give minus the inverse of a residue, as a matrix of one entry."""
    return np.array([[pow(-int(value), -1, prime)]], np.uint32)


def swap(rows: Modular, a: int, b: int) -> None:
    """Exchange two columns."""
    rows[:, [a, b]] = rows[:, [b, a]]
