"""Pauli sums as matrices: their eigenvalues, their blocks, and their action on vectors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Complexes, Floats, Indices
from qiskit_magic_bounds.pauli.components import components
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    PauliString,
    PauliSum,
    bits,
    restrict_sum,
    support,
)


def walsh_hadamard(values: NDArray[Any]) -> NDArray[Any]:
    """Give ``Σ_k (−1)^|j & k| · values[..., k]`` for each ``j``; the length is a power of two.

    >>> walsh_hadamard(np.array([1, 2, 0, 0])).tolist()
    [3, -1, 3, -1]
    """
    for _ in range(values.shape[-1].bit_length() - 1):
        even, odd = values[..., ::2], values[..., 1::2]
        values = np.concatenate((even + odd, even - odd), axis=-1)
    return values


_POWERS_OF_I = np.array([1, 1j, -1, -1j])
_DENSE_QUBITS = 9
_DIAGONAL_QUBITS = 20


def matrix_entries(terms: PauliSum, width: int) -> tuple[Indices, Indices, Complexes]:
    """Give the rows, columns and values of a sum's matrix, with ``2^width`` for each X part.

    The memory does not grow with the number of strings that share an X part, as Qiskit's does.

    >>> [part.tolist() for part in matrix_entries({(0, 0): 0.5, (0, 1): 0.5}, 1)]
    [[0], [0], [(1+0j)]]
    """
    x, z = np.array(list(terms), np.int64).reshape(-1, 2).T
    flips, groups = np.unique(x, return_inverse=True)
    table = np.zeros((len(flips), 1 << width), complex)
    table[groups, z] = _POWERS_OF_I[np.bitwise_count(x & z) & 3] * list(terms.values())
    table = walsh_hadamard(table)
    groups, columns = table.nonzero()
    return columns ^ flips[groups], columns, table[groups, columns]


def spectrum_range(terms: PauliSum) -> tuple[float, float]:
    """Give an interval that holds every eigenvalue. It is tight unless the sum is wide.

    >>> spectrum_range({(0, 0): 0.5, (0, 1): 0.5})  # the projector on |0⟩
    (0.0, 1.0)
    """
    strings = [string for string in terms if string != IDENTITY]
    blocks = components(strings, (x | z for x, z in strings))
    ends = [_block_range({string: terms[string] for string in block}) for block in blocks]
    shift = terms.get(IDENTITY, 0.0)
    low, high = (math.fsum([shift, *(end[side] for end in ends)]) for side in (0, 1))
    if ends and low == high:  # a huge identity term has rounded the rest away
        return math.nextafter(low, -math.inf), math.nextafter(high, math.inf)
    return low, high


def _block_range(terms: PauliSum) -> tuple[float, float]:
    total = math.fsum(map(abs, terms.values()))
    wires = list(bits(support(terms)))
    diagonal = not any(x for x, _ in terms)
    if len(terms) == 1 or len(wires) > (_DIAGONAL_QUBITS if diagonal else _DENSE_QUBITS):
        return -total, total
    local = restrict_sum(terms, wires)
    if diagonal:
        values = np.zeros(2 ** len(wires))
        values[[z for _, z in local]] = list(local.values())
        values = walsh_hadamard(values)
        return float(values.min()), float(values.max())
    rows, columns, entries = matrix_entries(local, len(wires))
    matrix = np.zeros((2 ** len(wires),) * 2, complex)
    matrix[rows, columns] = entries
    values = np.linalg.eigvalsh(matrix)
    slack = 1e-13 * total
    return max(float(values[0]) - slack, -total), min(float(values[-1]) + slack, total)


class BlockMatrices:
    """Builds the block-diagonal matrices of Pauli sums on their effective qubits.

    There is one block for each value of the classical qubits.

    Attributes:
        size: The dimension of all blocks together.
        side: The dimension of one.
        work: The work for one sum.
    """

    def __init__(self, qubits: EffectiveQubits, strings: Sequence[PauliString]) -> None:
        self.size, self.side = 1 << qubits.num_qubits, 1 << qubits.pairs
        self.work = self.side * self.size * (12 + self.size / 8)
        x, z, signs = np.array([(*string, sign) for string, sign in map(qubits.map, strings)]).T
        self._places = x * self.size + z
        self._phases = signs * 1j ** (np.bitwise_count(x & z) & 3)
        self._walsh = walsh_hadamard(np.eye(self.size, dtype=complex))
        blocks, rows, columns = np.indices((self.size // self.side, self.side, self.side))
        self._entries = (rows ^ columns) * self.size + blocks * self.side + columns

    def __call__(self, coefficients: Floats) -> Complexes:
        """Give an array with the axes sum, block, row and column."""
        table = np.zeros((len(coefficients), self.side * self.size), complex)
        table[:, self._places] = coefficients * self._phases
        table = (table.reshape(-1, self.size) @ self._walsh).reshape(table.shape)
        return table.take(self._entries, axis=1)


def apply_string(string: PauliString, vectors: Complexes, factor: complex = 1) -> Complexes:
    """Multiply vectors, which are columns, by a string and a number."""
    x, z = string
    sources = np.arange(len(vectors)) ^ x
    power = 2 * np.bitwise_count(sources & z) + (x & z).bit_count() % 4
    result = vectors[sources]
    result *= factor * _POWERS_OF_I[power & 3, None]
    return result


def rotation_product(turns: Iterable[tuple[PauliString, float]], vectors: Complexes) -> Complexes:
    """Multiply vectors, which are columns, by ``exp(−i·angle·axis/2)`` for each turn in order."""
    for axis, angle in turns:
        turned = apply_string(axis, vectors, -1j * math.sin(angle / 2))
        turned += math.cos(angle / 2) * vectors
        vectors = turned
    return vectors


def apply_matrix(gate: Complexes, qubits: Sequence[int], vectors: Complexes) -> Complexes:
    """Multiply vectors, which are columns, by a gate on some of their qubits."""
    size, count = vectors.shape
    if len(qubits) == 1:
        return (gate @ vectors.reshape(-1, 2, count << qubits[0])).reshape(size, count)
    width = size.bit_length() - 1
    axes = [width - 1 - qubit for qubit in reversed(qubits)]
    order = axes + [axis for axis in range(width + 1) if axis not in axes]
    moved = vectors.reshape(*[2] * width, count).transpose(order)
    result = (gate @ moved.reshape(len(gate), -1)).reshape(moved.shape)
    return result.transpose(np.argsort(order)).reshape(size, count)


def same_state(first: Complexes, second: Complexes, tolerance: float) -> bool:
    """Tell whether two unit vectors are equal up to a phase."""
    return bool(np.linalg.norm(first - np.vdot(second, first) * second) < tolerance)
