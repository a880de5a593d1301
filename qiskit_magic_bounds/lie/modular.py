"""Exact matrix arithmetic modulo the prime, on floats, so that BLAS does the work.

Residues lie between ``−PRIME/2`` and ``PRIME/2``. One factor of a product is cut into limbs so
short that every sum of products is an integer below 2⁵³.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.lie.field import PRIME

Matrix = NDArray[np.float64]

#: The work charged for keeping one entry of a matrix, so that a budget also limits memory.
STORED_ENTRY = 120


def reduced(values: Matrix) -> Matrix:
    """Reduce integers below 2⁵³, in place."""
    multiple = values * (1 / PRIME)
    np.rint(multiple, out=multiple)
    multiple *= PRIME
    values -= multiple
    return values


def split(values: Matrix, summands: int) -> tuple[list[Matrix], float]:
    """Give limbs, the highest first, and their base, for sums of so many products."""
    base = 2.0 ** min(20, 23 - (summands - 1).bit_length())
    limbs = []
    largest = np.abs(values).max(initial=0)
    while largest > base / 2:
        high = np.rint(values / base)
        limbs.append(values - high * base)
        values, largest = high, np.rint(largest / base)
    return [values, *reversed(limbs)], base


def joined(parts: Matrix, count: int, base: float) -> Matrix:
    """Add up the products of ``count`` limbs, which are stacked in ``parts``."""
    first, *others = parts.reshape(count, -1, parts.shape[1])
    total = reduced(first)
    for part in others:
        total *= base
        total += part
        reduced(total)
    return total


def product(left: Matrix, right: Matrix) -> Matrix:
    """Multiply two matrices.

    >>> product(np.array([[PRIME // 2.0]]), np.array([[2.0]]))
    array([[-1.]])
    """
    if left.size > right.size:
        return product(right.T, left.T).T
    limbs, base = split(left, left.shape[1])
    return joined(np.concatenate(limbs) @ right, len(limbs), base)


def eliminate(matrix: Matrix) -> tuple[Matrix, list[int], list[int]]:
    """Give the row operations that lead to reduced echelon form, and the pivots' places."""
    height, width = matrix.shape
    work = np.hstack([matrix, np.eye(height)]).astype(np.int64)
    rows, columns = [], []
    for index, row in enumerate(work):
        filled = row[:width].nonzero()[0]
        if len(filled):
            column = int(filled[0])
            pivot = row * pow(int(row[column]), -1, PRIME) % PRIME
            work -= work[:, column, None] * pivot
            work -= work // PRIME * PRIME
            row[:] = pivot
            rows.append(index)
            columns.append(column)
    return reduced(work[:, width:].astype(float)), rows, columns
