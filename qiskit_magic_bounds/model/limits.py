"""The largest inputs that are analysed. Larger ones are refused before any work is done on them."""

from __future__ import annotations

from typing import Any, NamedTuple

from qiskit.circuit import (
    AnnotatedOperation,
    BoxOp,
    ControlledGate,
    ForLoopOp,
    Gate,
    Instruction,
    QuantumCircuit,
)

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.gate_counts import annotated_gates, synthesised_gates

MAX_QUBITS = 4096
MAX_GATES = 2_000_000
MAX_NESTING = 100
#: The most gates that one instruction may stand for, beyond those that are written out in it.
MAX_EXPANSION = 100_000

#: The kinds of gate whose definition exists already.
DEFINED = (Gate, Instruction, ControlledGate)


class _Size(NamedTuple):
    """The gates of something once it is opened, and how many of them are written out."""

    opened: int
    written: int


# Each operation is kept beside its size, so that Python cannot reuse its id for another.
_Known = dict[object, tuple[object, _Size]]


def check_circuit(circuit: QuantumCircuit) -> None:
    """Refuse a circuit that is too wide, or too long once its loops and custom gates are opened."""
    if not 1 <= circuit.num_qubits <= MAX_QUBITS:
        raise MagicBoundsError(
            f"The circuit has {circuit.num_qubits} qubits. Pass one with 1 to {MAX_QUBITS}."
        )
    check_length(circuit)


def check_length(circuit: QuantumCircuit) -> None:
    """Refuse a circuit that is too long once it is opened, without synthesising any gate."""
    _circuit_size(circuit, {}, 0)


def check_progress(gates: int, depth: int) -> None:
    """Refuse a circuit once the gates counted so far, or their nesting, pass the limits."""
    if gates > MAX_GATES:
        raise MagicBoundsError(
            f"The circuit has more than {MAX_GATES:,} gates once its loops and custom gates are "
            "opened. Analyse fewer repetitions."
        )
    if depth > MAX_NESTING:
        raise MagicBoundsError(
            f"Custom gates are nested more than {MAX_NESTING} deep. Build the circuit with "
            "compose() instead of append()."
        )


def _circuit_size(circuit: QuantumCircuit, known: _Known, depth: int) -> _Size:
    """Count the gates, and each shared definition once among the written ones."""
    opened = written = len(circuit.data)
    check_progress(opened, depth)
    seen = set()
    for operation in [item.operation for item in circuit.data if not item.is_standard_gate()]:
        key = operation.name if _from_openqasm(operation) else id(operation)
        if key not in known:
            known[key] = operation, _operation_size(operation, known, depth)
        size = known[key][1]
        opened += size.opened
        if key not in seen:
            written += size.written
            seen.add(key)
        check_progress(opened, depth)
    return _Size(opened, written)


def _operation_size(operation: Any, known: _Known, depth: int) -> _Size:
    check_progress(0, depth)
    body, times = None, 1
    if type(operation) in DEFINED or _from_openqasm(operation):
        body = operation.definition
    elif isinstance(operation, BoxOp):
        body = operation.body
    elif isinstance(operation, ForLoopOp) and hasattr(operation.params[0], "__len__"):
        body, times = operation.params[2], len(operation.params[0][: MAX_GATES + 1])
    if body is not None:
        opened, written = _circuit_size(body, known, depth + 1)
        opened = times * max(1, opened)
    elif isinstance(operation, AnnotatedOperation):
        opened, written = _operation_size(operation.base_op, known, depth + 1)
        opened = annotated_gates(operation, max(1, opened))
    else:
        opened, written = synthesised_gates(operation), 0
    if opened - written > MAX_EXPANSION:
        raise MagicBoundsError(
            f"'{operation.name}' on {operation.num_qubits} qubits stands for more than "
            f"{MAX_EXPANSION:,} gates, the limit for one instruction. Make it narrower or repeat "
            f"it less, or write its gates out: a circuit may have {MAX_GATES:,} gates."
        )
    return _Size(opened, written)


def _from_openqasm(operation: Any) -> bool:
    """Tell whether an OpenQASM 2 file defined the gate. Each use of it is a new object."""
    return str(type(operation).__module__).startswith("qiskit.qasm2")
