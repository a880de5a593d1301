"""Circuits that are equal to Qiskit's other operations, and can be trusted to be."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Operation, QuantumCircuit
from qiskit.circuit.library import UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator, random_statevector, random_unitary
from qiskit.synthesis import qs_decomposition
from qiskit.transpiler.passes import HighLevelSynthesis

from qiskit_magic_bounds.errors import MagicBoundsError

#: The widest gate that is read from its matrix. Its synthesis has about 4^n rotations.
MAX_MATRIX_QUBITS = 7


def definition(operation: Operation) -> QuantumCircuit | None:
    """Give the circuit that an operation stands for, or ``None`` if it is opaque."""
    if isinstance(operation, UnitaryGate):
        return _synthesise(operation.to_matrix(), operation.name)
    if isinstance(operation, Clifford):
        return operation.to_circuit()
    try:
        circuit = getattr(operation, "definition", None)
        if circuit is not None:
            return circuit
        lowered = HighLevelSynthesis(qubits_initially_zero=False)(alone(operation))
        if [instruction.name for instruction in lowered.data] != [operation.name]:
            return lowered
        matrix = operation.to_matrix()
    except (QiskitError, AttributeError, TypeError):
        return None
    return _synthesise(matrix, operation.name)


def _synthesise(matrix: NDArray[np.complex128], name: str) -> QuantumCircuit:
    width = len(matrix).bit_length() - 1
    if width > MAX_MATRIX_QUBITS:
        raise MagicBoundsError(
            f"Gate '{name}' is a matrix on {width} qubits, and the limit is {MAX_MATRIX_QUBITS}. "
            "Write it with smaller gates."
        )
    if not Operator(matrix).is_unitary():
        raise MagicBoundsError(f"The matrix of gate '{name}' is not unitary. Pass one that is.")
    left, _, right = np.linalg.svd(matrix)
    unitary = left @ right  # Qiskit accepts matrices that are unitary to 1e-8 only
    try:
        circuit = Clifford.from_matrix(unitary).to_circuit()
        if _equal(circuit, unitary):
            return circuit
    except QiskitError:
        pass
    circuit = UnitaryGate(unitary).definition
    if _equal(circuit, unitary):
        return circuit
    # Qiskit rounds a matrix to any special one within about 1e-5, which can shrink its algebra.
    # Two generic factors are far from all special matrices.
    factor = random_unitary(2**width, seed=0).data
    return qs_decomposition(factor).compose(qs_decomposition(unitary @ factor.conj().T))


def _equal(circuit: QuantumCircuit, unitary: NDArray[np.complex128]) -> bool:
    """Compare the two on a generic state, up to a phase."""
    width = circuit.num_qubits
    actual = random_statevector(len(unitary), seed=0).data
    expected = unitary @ actual
    for instruction in circuit.data:  # Statevector.evolve would take longer than the synthesis
        axes = [width - 1 - circuit.find_bit(qubit).index for qubit in reversed(instruction.qubits)]
        order = axes + [axis for axis in range(width) if axis not in axes]
        matrix = instruction.matrix
        matrix = Operator(instruction.operation).data if matrix is None else matrix
        turned = matrix @ actual.reshape((2,) * width).transpose(order).reshape(len(matrix), -1)
        actual = turned.reshape((2,) * width).transpose(np.argsort(order)).ravel()
    return bool(np.linalg.norm(actual - np.vdot(expected, actual) * expected) < 1e-11)


def alone(operation: Operation) -> QuantumCircuit:
    """Give a circuit that holds just this operation."""
    circuit = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    circuit.append(operation, circuit.qubits, circuit.clbits)
    return circuit
