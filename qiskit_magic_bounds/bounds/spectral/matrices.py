"""Sums of strings as matrices, on the few virtual qubits that their span needs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import PauliString
from qiskit_magic_bounds.pauli.virtual import VirtualQubits
from qiskit_magic_bounds.pauli.walsh import walsh_hadamard

Complexes = NDArray[np.complex128]


class Matrices:
    """Turns coefficients of some strings into blocks, one for each value of the classical qubits.

    Attributes:
        size: The dimension of all blocks together.
        side: The dimension of one.
        work: The work for one sum.
    """

    def __init__(self, qubits: VirtualQubits, strings: Sequence[PauliString]) -> None:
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
