"""Lower the operations that are not standard gates.

Custom gates and matrices become equal circuits, and evolution gates become rotations or an
``Evolution``. A synthesis from a matrix is checked, since Qiskit may round it. ``aer_rewriting``
gives the instructions to which Aer attaches noise.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import ControlledGate, Operation, QuantumCircuit
from qiskit.circuit.library import (
    HamiltonianGate,
    Initialize,
    PauliEvolutionGate,
    UCGate,
    UnitaryGate,
    XGate,
    get_standard_gate_name_mapping,
)
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator, random_statevector, random_unitary
from qiskit.quantum_info.operators.predicates import is_unitary_matrix
from qiskit.synthesis import MatrixExponential, SuzukiTrotter, qs_decomposition
from qiskit.transpiler.passes import HighLevelSynthesis

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, GatePart, rotation_parts
from qiskit_magic_bounds.pauli.matrices import apply_matrix, same_state
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.pauli.rounding import net
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, bits, place, support

#: The widest gate that is read from its matrix. Its synthesis has about 4^n rotations.
MAX_MATRIX_QUBITS = 7

_STANDARD = get_standard_gate_name_mapping()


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


def aer_rewriting(operation: Operation) -> QuantumCircuit | None:
    """Give the instructions that Aer runs, and looks up errors for, in place of an operation.

    Returns:
        An equal circuit, or ``None`` if Aer does not rewrite the operation.

    Raises:
        MagicBoundsError: If what Aer runs is not equal to the operation.
    """
    if isinstance(operation, Initialize):
        amplitudes = len(operation.params) > 1 and isinstance(operation.params[0], complex)
        return None if amplitudes else operation.definition.decompose()
    circuit = QuantumCircuit(operation.num_qubits)
    faithful = not (isinstance(operation, UCGate) and operation.up_to_diagonal)
    if flipped := open_controls(operation):
        closed = operation.to_mutable()
        closed.ctrl_state = 2**operation.num_ctrl_qubits - 1
        circuit.append(XGate(label=operation.label), [flipped])
        circuit.append(closed, circuit.qubits)
        circuit.append(XGate(label=operation.label), [flipped])
        # Aer takes every qubit but the last for a control.
        faithful = closed.name not in ("cswap", "mcswap")
    elif operation.name in _STANDARD and not isinstance(
        operation, kind := _STANDARD[operation.name].base_class
    ):
        # Aer goes by the name. OpenQASM files define some standard gates anew.
        try:
            gate = kind(*operation.params).to_mutable()
            gate.label = operation.label
            circuit.append(gate, circuit.qubits)
            values = {p: 0.3 + 0.61 * j % 0.6 for j, p in enumerate(circuit.parameters)}
            own, named = (c.assign_parameters(values) for c in (alone(operation), circuit))
            faithful = Operator(own).equiv(Operator(named))
        except (QiskitError, TypeError):
            faithful = False
    if not faithful:
        raise MagicBoundsError(
            f"Aer runs another gate in place of '{operation.name}' than the one that it stands "
            "for. Replace it with the gates of its definition, for example by decompose()."
        )
    return circuit if circuit.data else None


def open_controls(operation: Operation) -> list[int]:
    """Give the positions of the qubits that control an operation when they are 0."""
    if not isinstance(operation, ControlledGate):
        return []
    return [j for j in range(operation.num_ctrl_qubits) if not operation.ctrl_state >> j & 1]


def _synthesise(matrix: NDArray[np.complex128], name: str) -> QuantumCircuit:
    width = len(matrix).bit_length() - 1
    if width > MAX_MATRIX_QUBITS:
        raise MagicBoundsError(
            f"Gate '{name}' is a matrix on {width} qubits, and the limit is {MAX_MATRIX_QUBITS}. "
            "Write it with smaller gates."
        )
    if not is_unitary_matrix(matrix):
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
    actual = random_statevector(len(unitary), seed=0).data[:, None]
    expected = unitary @ actual
    for instruction in circuit.data:  # Statevector.evolve would take longer than the synthesis
        matrix = instruction.matrix
        matrix = Operator(instruction.operation).data if matrix is None else matrix
        actual = apply_matrix(
            matrix, [circuit.find_bit(q).index for q in instruction.qubits], actual
        )
    return same_state(actual, expected, 1e-11)


def alone(operation: Operation) -> QuantumCircuit:
    """Give a circuit that holds just this operation."""
    circuit = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    circuit.append(operation, circuit.qubits, circuit.clbits)
    return circuit


def evolution_parts(
    gate: PauliEvolutionGate | HamiltonianGate, qubits: tuple[int, ...], time: Angle
) -> tuple[GatePart, ...]:
    """Lower ``exp(−i·time·H)``: to rotations if exact and Trotter agree, else to ``Evolution``."""
    operators = gate.params[0] if isinstance(gate, HamiltonianGate) else gate.operator
    addends: dict[PauliString, list[float]] = {}
    size = 0.0
    for operator in operators if isinstance(operators, list) else [operators]:
        # A product formula applies terms that cancel in the sum, so each is read alone.
        for term in [operator] if isinstance(gate, HamiltonianGate) else operator:
            read = term.to_observable() if hasattr(term, "to_observable") else term
            for string, value in read_operator(read, f"The operator of '{gate.name}'")[0].items():
                placed = place(string, qubits)
                addends.setdefault(placed, []).append(value)
                size += abs(value) if placed != IDENTITY else 0.0
    terms = {string: net(values) for string, values in addends.items() if string != IDENTITY}
    if not terms or (time.fixed and not time.offset):
        return ()
    synthesis = getattr(gate, "synthesis", MatrixExponential())
    known = isinstance(synthesis, SuzukiTrotter | MatrixExponential)
    # A random formula shares the time among all listed terms, repeats and the identity included.
    listed = sum(map(len, addends.values()))
    if listed > 1 and not (known and all(map(Span(terms).commutes, terms))):
        return (Evolution(tuple(bits(support(terms))), terms, time.times(2), gate, size),)
    return tuple(
        part
        for axis, value in terms.items()
        if value
        for part in rotation_parts(tuple(bits(support([axis]))), axis, time.times(2 * value))
    )
