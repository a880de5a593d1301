"""Small models, and the ingredients of the proofs' formulas, from Qiskit and NumPy alone."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import Kraus, Pauli, SparsePauliOp


def feature_map(n):
    """Encode ``2n`` inputs in entangled states in which no Pauli expectation vanishes."""
    circuit, x = QuantumCircuit(n), ParameterVector("x", 2 * n)
    for qubit in range(n):
        circuit.ry(x[qubit], qubit)
    for qubit in range(n - 1):
        circuit.cx(qubit, qubit + 1)
    for qubit in range(n):
        circuit.rx(x[n + qubit], qubit)
    return circuit


def rotations(axes, name="w"):
    """Turn about each Pauli label in turn, by a weight of its own."""
    circuit = QuantumCircuit(len(axes[0]))
    for axis, weight in zip(axes, ParameterVector(name, len(axes)), strict=True):
        circuit.append(PauliEvolutionGate(Pauli(axis), weight / 2), circuit.qubits)
    return circuit


def pauli_sum(terms):
    return SparsePauliOp.from_list(list(terms.items()))


def damping(rate):
    return Kraus([np.diag([1, np.sqrt(1 - rate)]), np.array([[0, np.sqrt(rate)], [0, 0]])])


def pauli_noise(probabilities):
    return Kraus([np.sqrt(p) * Pauli(label).to_matrix() for label, p in probabilities.items()])


def times(first, second):
    """Multiply two labels, up to a phase."""
    return Pauli(first).dot(Pauli(second)).to_label().lstrip("-i")


def reached(label, axes):
    """Give the set ``V`` of the strings that ``label`` becomes, going back through rotations."""
    found = {label}
    for axis in reversed(axes):
        found |= {times(s, axis) for s in found if Pauli(s).anticommutes(Pauli(axis))}
    return sorted(found)


def pauli_table(matrices, labels):
    """Give ``Tr[P·ρ]``, with a row for each matrix and a column for each label."""
    paulis = np.array([Pauli(label).to_matrix() for label in labels])
    return np.einsum("pab,iba->ip", paulis, matrices).real


def bloch_vectors(data):
    """Give ``⟨X⟩, ⟨Y⟩, ⟨Z⟩`` after ``ry(x)``, along a new last axis."""
    return np.stack((np.sin(data), np.zeros_like(data), np.cos(data)), axis=-1)
