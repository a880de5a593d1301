"""The inner loop of a dense closure. It runs as it stands, or compiled by ``jit``.

A basis is held in reduced echelon form, with its columns so arranged that the pivot of row ``i`` is
``i`` places from the end. Only the columns before the pivots then need any arithmetic.
"""

from __future__ import annotations

import numpy as np

from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.lie.closure.prime_field import Modular


def add_images(
    elements: Modular,
    rows: Modular,
    rank: int,
    places: Indices,
    column: Indices,
    entries: Indices,
    maps: Indices,
    weights: Modular,
    prime: int,
) -> tuple[int, int, int]:
    """Extend a basis by the images of some elements under some linear maps.

    Each trial maps a random combination of the next few elements. If the image lies in the span,
    all of theirs do, but for a chance of ``1/prime``. If not, it joins the basis, and the first
    element is done with, since its image now follows from those of the others.

    Args:
        elements: The rows to map. They may be the first of ``rows``.
        rows: The basis, and zeros in the room after it.
        rank: The size of the basis.
        places: The coordinate in each column of ``rows``.
        column: The column of each coordinate.
        entries: The entries of all maps, as for ``sparse_product``.
        maps: For each map, where its entries start and end, and how many elements are done with.
        weights: Random non-zero residues, a row for each trial that is allowed.
        prime: The modulus.

    Returns:
        The new rank, the number of trials made, and how many of their row operations had a factor
        other than 0.
    """
    length, trials, operations = rows.shape[1], 0, 0
    for index in range(len(maps)):
        start, end, done = maps[index, 0], maps[index, 1], maps[index, 2]
        while done < len(elements) and rank < len(rows) and trials < len(weights):
            window = elements[done : done + weights.shape[1]]
            mixed = np.zeros((1, elements.shape[1]), np.uint32)
            factors = weights[trials : trials + 1, : len(window)]
            subtract_product(mixed, factors, window, mixed.shape[1], prime)
            image = sparse_product(entries[start:end], column, mixed, length, prime)
            trials += 1
            new, used = insert(image, rows, rank, places, column, prime)
            operations += used
            if new:
                rank += 1
                done += 1
            else:
                done += len(window)
        maps[index, 2] = done
    return rank, trials, operations


def insert(
    vector: Modular, rows: Modular, rank: int, places: Indices, column: Indices, prime: int
) -> tuple[bool, int]:
    """Make a vector the next row, unless it lies in the span, and count the row operations."""
    last = rows.shape[1] - rank - 1
    factors = vector[:, :last:-1]
    operations = int(np.count_nonzero(factors))
    subtract_product(vector, factors, rows[:rank], last + 1, prime)
    pivot = last if vector[0, last] else int(vector[0, : last + 1].argmax())
    if not vector[0, pivot]:
        return False, operations
    if pivot != last:
        swap(rows[:rank], pivot, last)
        swap(vector, pivot, last)
        places[pivot], places[last] = places[last], places[pivot]
        column[places[pivot]], column[places[last]] = pivot, last
    row = rows[rank : rank + 1]
    subtract_product(row, negated_inverse(vector[0, last], prime), vector, last + 1, prime)
    factors = rows[:rank, last : last + 1]
    operations += int(np.count_nonzero(factors))
    subtract_product(rows[:rank], factors, row, last + 1, prime)
    return True, operations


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
