"""The norm of an X or phase gate with any number of controls, by the formula in the docs."""

from __future__ import annotations

import math

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import MCPhaseGate, MCXGate

from qiskit_magic_bounds.magic.norms import ZERO, Norm, Orders, cap, log_mean, log_norm, tensor
from qiskit_magic_bounds.model.cliffords import CLIFFORD_NAMES


def controlled_norm(circuit: QuantumCircuit, orders: Orders) -> Norm | None:
    """Give the norm of one such gate among Clifford gates, or ``None`` for any other circuit."""
    others = (
        instruction.operation
        for instruction in circuit.data
        if not (instruction.is_standard_gate() and instruction.name in CLIFFORD_NAMES)
    )
    gate = next(others, None)
    if getattr(gate, "base_class", None) not in (MCXGate, MCPhaseGate):
        return None
    assert gate is not None
    if gate.num_qubits < 2 or next(others, None) is not None:
        return None
    (angle,) = gate.params or [math.pi]
    if free := bool(getattr(angle, "parameters", ())):
        even, odd = 4.0, 2.0
    elif math.isfinite(angle := float(angle)):
        even, odd = 4 * math.sin(angle / 2) ** 2, 2 * abs(math.sin(angle))
    else:
        return None
    width, (p, q, unital) = gate.num_qubits, orders
    share = 2.0**-width
    sizes = np.array([1.0 if free else abs(1 - even * share), even, odd])
    counts = np.array([0, math.log2(2 ** (width - 1) - 1), width - 1])
    with np.errstate(divide="ignore"):
        logs = np.log2(np.where(sizes < ZERO * (p < 1), 0, sizes)) - [0, width, width] + counts / p
    row = min(float(log_norm(logs, p)), cap(2**width, p))
    if not unital:
        row = float(log_mean(np.array([0.0, row]), q, np.array([share, 1 - share])))
    return tensor([Norm(row, width, not free)], orders, 2 * circuit.num_qubits)
