"""Each layer's numbers, rebuilt from its ``gates`` with Qiskit's operators."""

import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import qaoa_ansatz, z_feature_map
from qiskit.quantum_info import PTM, Operator, SparsePauliOp, pauli_basis
from qiskit.transpiler import PassManager

from qiskit_magic_bounds import RademacherReport, analyze

CLIFFORDS = ["h", "s", "cx", "cz", "swap"]
ROTATIONS = ["rx", "ry", "rz", "rzz", "rxx"]
LABELS = ["XYZ", "IZX"]


def drawn(seed):
    """Give a circuit with inputs, weights and fixed rotations, and values for its weights."""
    rng, circuit = np.random.default_rng(seed), z_feature_map(3, reps=1)
    weights = ParameterVector("w", 9)
    for name in [*rng.choice(CLIFFORDS + ROTATIONS * 2, 14), "ry"]:
        qubits = rng.permutation(3)[: 1 if name in ("h", "s", "rx", "ry", "rz") else 2].tolist()
        angle = weights[int(rng.integers(9))] if rng.random() < 0.6 else rng.uniform(-3, 3)
        getattr(circuit, name)(*([] if name in CLIFFORDS else [angle]), *qubits)
    return circuit, {w: rng.uniform(-3, 3) for w in weights if w in circuit.parameters}


def rebuilt(circuit, positions):
    kept = QuantumCircuit(circuit.qubits)
    for position, instruction in enumerate(circuit.data):
        if position in positions or instruction.name in CLIFFORDS:
            kept.append(instruction)
    return PTM(Operator(kept)).data.real


def check(report, bound):
    observable = np.array([label in LABELS for label in pauli_basis(3).to_labels()])
    later = set()
    for layer in reversed(report.layers):
        later.update(layer.gates)
        sizes = np.abs(observable @ rebuilt(bound, later))
        magic = np.abs(rebuilt(bound, layer.gates)).sum(axis=1).max()
        assert layer.magic.value == pytest.approx(magic)
        assert layer.observable_magic.value == pytest.approx(sizes.sum())
        assert layer.pauli_terms.value == np.count_nonzero(sizes > 1e-12)
        shares = {}
        for gate in (bound.data[j] for j in layer.gates if bound.data[j].params):
            bits = math.log2(abs(math.cos(gate.params[0])) + abs(math.sin(gate.params[0])))
            for wire in (bound.find_bit(qubit).index for qubit in gate.qubits):
                shares[wire] = shares.get(wire, 0) + bits / len(gate.qubits)
        assert dict(zip(layer.qubits, layer.qubit_magic, strict=True)) == pytest.approx(shares)


@pytest.mark.parametrize("trained", [False, True])
def test_a_layer_is_rebuilt_from_its_gates(trained):
    for seed in range(40):
        circuit, values = drawn(seed)
        bound = circuit.assign_parameters(values)
        options = {} if trained else {"weights": values}
        report = analyze(bound if trained else circuit, observable=SparsePauliOp(LABELS), **options)
        check(report, bound)


def test_a_pass_names_the_gates_of_the_circuit_that_it_gives_back():
    for seed in range(10):
        circuit, values = drawn(seed)
        manager = PassManager([RademacherReport(observable=SparsePauliOp(LABELS), weights=values)])
        result = manager.run(circuit)
        check(manager.property_set["rademacher_report"], result.assign_parameters(values))


def test_a_product_of_weights_has_a_known_angle():
    circuit, (a, b) = QuantumCircuit(1), ParameterVector("w", 2)
    circuit.ry(a * b, 0)
    (layer,) = analyze(circuit, weights=[0.5, 0.2]).layers
    assert layer.qubit_magic == pytest.approx([math.log2(math.cos(0.1) + math.sin(0.1))])


def test_the_terms_of_qaoa_on_a_ring_stay_among_the_free_fermions():
    """On n qubits, the quadratic strings with either parity number 2·2n(2n − 1)/2."""
    ring = SparsePauliOp.from_sparse_list([("ZZ", [i, (i + 1) % 6], 1) for i in range(6)], 6)
    assert analyze(qaoa_ansatz(ring, reps=3), observable=ring).layers[0].pauli_terms <= 12 * 11
