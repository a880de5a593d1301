"""A digest of a transpiled circuit, which tells whether a stored report still describes it."""

from __future__ import annotations

import hashlib
import zlib
from typing import Any

import numpy as np
from qiskit.circuit import ParameterExpression, QuantumCircuit


def fingerprint(circuit: QuantumCircuit) -> str:
    """Digest the instructions on each wire, so that the order of independent ones is no matter."""
    index = {qubit: j for j, qubit in enumerate(circuit.qubits)}
    wires: list[list[str]] = [[] for _ in index]
    for instruction in circuit.data:
        qubits = [index[qubit] for qubit in instruction.qubits]
        text = f"{instruction.name}{qubits}{[*map(_value, instruction.params)]}{instruction.label}"
        for qubit in qubits:
            wires[qubit].append(text)
    return hashlib.sha256(repr(wires).encode()).hexdigest()


def _value(value: Any) -> Any:
    """Describe a gate's parameter in a way that survives QPY, which may reorder an expression."""
    if isinstance(value, ParameterExpression):
        point = {s: zlib.crc32(s.name.encode()) / 2**32 for s in value.parameters}
        return sorted(s.name for s in point), f"{complex(value.bind_all(point)):.9e}"
    if isinstance(value, QuantumCircuit):
        return fingerprint(value)
    if isinstance(value, np.ndarray):
        return value.tolist()
    return complex(value) if isinstance(value, int | float | np.number) else str(value)
