"""The Pauli transfer matrices of Clifford gates, rotations and channels, on their own wires.

A string's *code* on a channel has the bits ``x, z`` of the first wire, then those of the second,
and so on, so that codes multiply by exclusive or.
"""

from __future__ import annotations

import math
from functools import cache, lru_cache

import numpy as np
from qiskit.quantum_info import PTM, Operator, Pauli

from qiskit_magic_bounds.common.types import Complexes, Floats, Indices
from qiskit_magic_bounds.model.representation.gate_parts import CliffordAction
from qiskit_magic_bounds.pauli.strings import PauliString, to_label


@cache
def clifford_matrix(action: CliffordAction) -> Floats:
    """Give the transfer matrix of a standard Clifford gate."""
    return _of_clifford(action.matrix)


@cache
def rotation_matrices(axis: PauliString, width: int) -> tuple[Floats, Floats, Floats]:
    """Split a rotation's transfer matrix into a constant, and the factors of cosine and sine."""
    pauli = Pauli(to_label(axis, width)).to_matrix()
    half = _of_clifford(pauli)
    quarter = _of_clifford((np.eye(len(pauli)) - 1j * pauli) / math.sqrt(2))
    still = (np.eye(len(half)) + half) / 2
    return still, np.eye(len(half)) - still, quarter - still


@lru_cache(maxsize=256)
def rotation_matrix(axis: PauliString, width: int, angle: float) -> Floats:
    """Give the transfer matrix of ``exp(−i·angle·axis/2)``."""
    still, cos, sin = rotation_matrices(axis, width)
    return still + math.cos(angle) * cos + math.sin(angle) * sin


@cache
def code_order(size: int) -> Indices:
    """Give Qiskit's index, in which ``I, X, Y, Z`` count 0 to 3, of each code, and the reverse."""
    codes = np.arange(size)
    return codes ^ (codes >> 1 & (size - 1) // 3)


def by_code(matrix: Floats) -> Floats:
    """Reorder a transfer matrix by codes. Row ``P`` holds the image of the observable ``P``."""
    order = code_order(len(matrix))
    return matrix[order[:, None], order]


def by_shift(matrix: Floats) -> tuple[Indices, Floats]:
    """Give the codes ``d`` by which a channel multiplies strings, and its entries for them.

    The entry ``[s, j]`` is the one in the row of the code ``s`` and the column of ``s ^ d[j]``.
    A stack of matrices gives a stack of such tables.
    """
    size = matrix.shape[-1]
    order, codes = code_order(size), np.arange(size)
    table = matrix[..., order[:, None], order[codes[:, None] ^ codes]]
    used = np.flatnonzero(table.reshape(-1, size).any(0))
    return used, table[..., used]


def _of_clifford(unitary: Complexes) -> Floats:
    return PTM(Operator(unitary)).data.real.round()
