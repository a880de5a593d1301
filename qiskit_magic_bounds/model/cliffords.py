"""What the standard Clifford gates do to Pauli strings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Clifford

CLIFFORD_NAMES = frozenset(
    ["x", "y", "z", "h", "s", "sdg", "sx", "sxdg", "cx", "cy", "cz", "swap", "iswap", "dcx", "ecr"]
)


@dataclass(frozen=True, slots=True, eq=False)
class CliffordAction:
    """A standard Clifford gate ``G``, apart from its wires.

    The generators ``X₀, Z₀, X₁, Z₁`` are numbered 0 to 3.

    Attributes:
        name: Qiskit's name for the gate.
        matrix: Its unitary.
        table: A row ``(g, k, factors)`` for each generator that the gate changes, which says that
            ``G† g G`` is ``i^k`` times the product of the generators ``factors``, in that order.
    """

    name: str
    matrix: NDArray[np.complex128]
    table: tuple[tuple[int, int, tuple[int, ...]], ...]


@cache
def clifford_action(name: str) -> CliffordAction:
    """Describe the gate with one of the ``CLIFFORD_NAMES``."""
    gate = get_standard_gate_name_mapping()[name]
    width = gate.num_qubits
    tableau = Clifford(gate).adjoint().tableau.tolist()
    order = [qubit + width * is_z for qubit in range(width) for is_z in (0, 1)]
    table = []
    for generator, row in enumerate(tableau[index] for index in order):
        factors = tuple(factor for factor, index in enumerate(order) if row[index])
        power = (2 * row[-1] + sum(row[j] and row[j + width] for j in range(width))) % 4
        if power or factors != (generator,):
            table.append((generator, power, factors))
    return CliffordAction(name, gate.to_matrix(), tuple(table))
