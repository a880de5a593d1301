"""Two ways to a circuit's norm that skip lowering it into Pauli rotations.

``unitary_factors`` multiplies out the matrices of fixed gates, which is quicker for a dense circuit
and spares a matrix gate its synthesis. ``controlled_norm`` is a closed form for a multi-controlled
X or phase gate of any width.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from qiskit.circuit import Barrier, Delay, Gate, Instruction, QuantumCircuit
from qiskit.circuit.library import HamiltonianGate, MCPhaseGate, MCXGate, UnitaryGate

from qiskit_magic_bounds.common.types import Complexes
from qiskit_magic_bounds.magic.channels.matrix_channel import MatrixChannel, read_matrices
from qiskit_magic_bounds.magic.group_norm import ZERO, Norm, Orders, cap, log_mean, log_norm, tensor
from qiskit_magic_bounds.model.lowering.custom_gates import MAX_MATRIX_QUBITS
from qiskit_magic_bounds.model.lowering.flatten import on_wires
from qiskit_magic_bounds.model.representation.gate_parts import CLIFFORD_NAMES
from qiskit_magic_bounds.pauli.components import components, mask_of
from qiskit_magic_bounds.pauli.matrices import apply_matrix

_MAX_DEPTH = 4
_MAX_GATES = 100_000
# Up to this width the norm of a unitary costs less than finding its tensor factors.
_SMALL = 6


class _NoMatrixError(Exception):
    """An instruction has no usable matrix, so the circuit has to be lowered."""


def unitary_factors(circuit: QuantumCircuit) -> list[MatrixChannel] | None:
    """Give the unitary on each set of connected wires, or ``None`` where lowering does better."""
    if circuit.num_parameters:
        return None
    gates = []
    try:
        for gate in _matrices(circuit, range(circuit.num_qubits), 0):
            gates.append(gate)
            if len(gates) > _MAX_GATES:
                return None
    except _NoMatrixError:
        return None
    groups = components(gates, (mask_of(wires) for _, wires, _ in gates))
    registers = [sorted({wire for _, wires, _ in group for wire in wires}) for group in groups]
    widest = max(map(len, registers), default=0)
    if any(name is None and len(wires) > 1 for name, wires, _ in gates):
        if widest > max(MAX_MATRIX_QUBITS, *(len(wires) for _, wires, _ in gates)):
            return None
    elif widest > _SMALL or sum(name not in CLIFFORD_NAMES for name, _, _ in gates) <= widest:
        return None
    factors = []
    for group, register in zip(groups, registers, strict=True):
        product = np.eye(2 ** len(register), dtype=complex)
        for _, wires, matrix in group:
            product = apply_matrix(matrix, list(map(register.index, wires)), product)
        factors.append(read_matrices(product))
    return factors


def _matrices(
    circuit: QuantumCircuit, wires: Sequence[int], depth: int
) -> Iterator[tuple[str | None, tuple[int, ...], Complexes]]:
    """Yield the name of each standard gate, or else ``None``, with its wires and its matrix."""
    for instruction, qubits in on_wires(circuit, wires):
        if instruction.is_standard_gate():
            if (matrix := instruction.matrix) is None or not np.isfinite(matrix[0]).all():
                raise _NoMatrixError
            if qubits:
                yield instruction.name, qubits, matrix
            continue
        operation = instruction.operation
        if isinstance(operation, UnitaryGate | HamiltonianGate):
            yield None, qubits, operation.to_matrix()
        elif type(operation) in (Gate, Instruction) and operation.definition is not None:
            if depth == _MAX_DEPTH:
                raise _NoMatrixError
            yield from _matrices(operation.definition, qubits, depth + 1)
        elif not isinstance(operation, Barrier | Delay):
            raise _NoMatrixError


def controlled_norm(circuit: QuantumCircuit, orders: Orders) -> Norm | None:
    """Give the norm of one multi-controlled X or phase gate among Clifford gates, or ``None``."""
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
    if p < 1:  # a small power would magnify rounding errors
        sizes[sizes < ZERO] = 0
    with np.errstate(divide="ignore"):
        logs = np.log2(sizes) - [0, width, width] + counts / p
    row = min(float(log_norm(logs, p)), cap(2**width, p))
    if not unital:
        row = float(log_mean(np.array([0.0, row]), q, np.array([share, 1 - share])))
    return tensor([Norm(row, width, not free)], orders, 2 * circuit.num_qubits)
