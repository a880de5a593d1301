"""The largest inputs that are analysed. Larger ones are refused before any work is done on them.

The gates of a library gate are estimated without synthesising it, since some syntheses take
minutes, or all memory, for a gate that is described by one number.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import (
    AnnotatedOperation,
    BoxOp,
    ControlledGate,
    ControlModifier,
    ForLoopOp,
    Gate,
    Instruction,
    PowerModifier,
    QuantumCircuit,
    library,
)
from qiskit.quantum_info import Clifford

from qiskit_magic_bounds.errors import MagicBoundsError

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


def synthesised_gates(operation: Any) -> int:
    """Estimate the gates of a library gate, or give 0 for any other operation.

    >>> synthesised_gates(library.QFTGate(1000))
    500000
    """
    count = next((_COUNTS[kind] for kind in type(operation).__mro__ if kind in _COUNTS), None)
    return count(operation) if count else 0


def annotated_gates(operation: AnnotatedOperation, base: int) -> int:
    """Estimate the gates of an annotated operation whose base has ``base`` gates."""
    controls, power = 0, 1.0
    for modifier in operation.modifiers:
        if isinstance(modifier, ControlModifier):
            controls += modifier.num_ctrl_qubits
        elif isinstance(modifier, PowerModifier):
            power *= max(1.0, float(min(abs(modifier.power), 1e18)))
            if modifier.power % 1:  # a root is taken of the matrix
                base = max(base, 4**operation.base_op.num_qubits)
    return base * math.ceil(min(power, 1e18)) * max(1, controls * (controls + 12))


def _controlled(controls: int) -> int:
    return 2 * controls**2


def _many_targets(gate: Any) -> int:
    targets, one = gate.num_target_qubits, _controlled(gate.num_ctrl_qubits)
    return int(one + 2 * targets if isinstance(gate.base_gate, library.XGate) else one * targets)


def _comparator(gate: Any) -> int:
    """Count a multi-controlled gate for each number on the nearer side of the value."""
    width = gate.num_qubits - 1
    return max(0, int(min(gate.value, 2**width - gate.value))) * _controlled(width)


def _polynomial(width: int, degree: int) -> int:
    return 10 * math.comb(width + degree, degree)


def _piecewise(gate: Any, degree: int) -> int:
    pieces = 1 if gate.breakpoints is None else len(gate.breakpoints)
    return pieces * (2 * _polynomial(gate.num_qubits, degree) + 12 * int(gate.num_qubits) ** 2)


def _entries(table: Any) -> int:
    return 0 if table is None else int(np.count_nonzero(table))


# Gates that are not listed grow in proportion to their width, or have a limit of their own.
_COUNTS: dict[type, Callable[[Any], int]] = {
    Clifford: lambda gate: _entries(gate.tableau) // 2,
    library.AndGate: lambda gate: _controlled(gate.num_qubits),
    library.BitFlipOracleGate: lambda gate: 2 ** (gate.num_qubits - 1),  # its truth table
    library.DiagonalGate: lambda gate: 2 * len(gate.params),
    library.ExactReciprocalGate: lambda gate: 2**gate.num_qubits,
    library.HalfAdderGate: lambda gate: 12 * gate.num_qubits * gate.num_qubits.bit_length(),
    library.IntegerComparatorGate: _comparator,
    library.Isometry: lambda gate: 6 * gate.params[0].size,
    library.LinearAmplitudeFunctionGate: lambda gate: _piecewise(gate, 1),
    library.LinearFunction: lambda gate: _entries(gate.linear) // 2,
    library.MCMTGate: _many_targets,
    library.MCPhaseGate: lambda gate: _controlled(gate.num_ctrl_qubits),
    library.MCU1Gate: lambda gate: _controlled(gate.num_ctrl_qubits),
    library.MCXGate: lambda gate: _controlled(gate.num_ctrl_qubits),
    library.MCXGrayCode: lambda gate: 2**gate.num_qubits,
    library.MSGate: lambda gate: gate.num_qubits**2 // 2,
    library.MultiplierGate: lambda gate: 11 * gate.num_state_qubits**2 * gate.num_result_qubits,
    library.OrGate: lambda gate: _controlled(gate.num_qubits),
    library.PhaseOracleGate: lambda gate: 2**gate.num_qubits,
    library.PiecewiseChebyshevGate: lambda gate: _piecewise(gate, gate.degree or 1),
    library.PiecewiseLinearPauliRotationsGate: lambda gate: _piecewise(gate, 1),
    library.PiecewisePolynomialPauliRotationsGate: lambda gate: _piecewise(
        gate, max(map(len, gate.coeffs or [[0, 1]])) - 1
    ),
    library.PolynomialPauliRotationsGate: lambda gate: _polynomial(
        gate.num_qubits - 1, len(gate.coeffs) - 1
    ),
    library.QFTGate: lambda gate: gate.num_qubits**2 // 2,
    library.QuadraticFormGate: lambda gate: (
        gate.num_result_qubits * (5 * _entries(gate.quadratic) + gate.num_qubits)
    ),
    library.UCGate: lambda gate: 9 * len(gate.params),
    library.UCPauliRotGate: lambda gate: 2 * len(gate.params),
}
