"""The models of Qiskit Machine Learning's tutorials, rebuilt from their descriptions."""

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.algorithms import (
    VQC,
    VQR,
    NeuralNetworkClassifier,
    NeuralNetworkRegressor,
)
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN


def parity(outcome):
    return outcome.bit_count() % 2


def network(kind, feature_map, ansatz, **options):
    return kind(
        circuit=feature_map.compose(ansatz),
        input_params=feature_map.parameters,
        weight_params=ansatz.parameters,
        **options,
    )


def estimator(feature_map, ansatz, *labels, **options):
    observables = [SparsePauliOp(label) for label in labels] or None
    return network(EstimatorQNN, feature_map, ansatz, observables=observables, **options)


def sampler(feature_map, ansatz, **options):
    options = {"interpret": parity, "output_shape": 2} | options
    return network(SamplerQNN, feature_map, ansatz, **options)


def rotation(gate, name, hadamard=False):
    circuit = QuantumCircuit(1)
    if hadamard:
        circuit.h(0)
    getattr(circuit, gate)(Parameter(name), 0)
    return circuit


def one_qubit(*labels):
    return estimator(rotation("ry", "input1", hadamard=True), rotation("rx", "weight1"), *labels)


def two_qubits(**options):
    encoding, ansatz = QuantumCircuit(2), QuantumCircuit(2)
    for qubit, feature in enumerate(ParameterVector("input", 2)):
        encoding.ry(feature, qubit)
    for index, weight in enumerate(ParameterVector("weight", 4)):
        if index % 2 == 0:
            ansatz.cx(0, 1)
        ansatz.ry(weight, index % 2)
    return sampler(encoding, ansatz, **options)


def line_regressor(**options):
    return estimator(rotation("ry", "x"), rotation("ry", "y"), **options)


def qcnn():
    ansatz = QuantumCircuit(8)

    def layer(name, pairs, pools):
        weights = iter(ParameterVector(name, 3 * len(pairs)))
        for pair in pairs:
            block = QuantumCircuit(2)
            block.rz(-np.pi / 2, 1)
            block.cx(1, 0)
            block.rz(next(weights), 0)
            block.ry(next(weights), 1)
            block.cx(0, 1)
            block.ry(next(weights), 1)
            if not pools:
                block.cx(1, 0)
                block.rz(np.pi / 2, 0)
            ansatz.append(block.to_instruction(), pair)

    for depth, width in enumerate((8, 4, 2), 1):
        wires = list(range(8 - width, 8))
        ring = [(wires[j], wires[(j + 1) % width]) for j in range(width)]
        layer(f"c{depth}", ring[::2] + ring[1::2], pools=False)
        layer(f"p{depth}", list(zip(wires, wires[width // 2 :], strict=False)), pools=True)
    return estimator(z_feature_map(8), ansatz, "Z" + "I" * 7)


def autoencoder(digits):
    encoding, ansatz = QuantumCircuit(8), real_amplitudes(5, reps=5)
    if digits:
        encoding.compose(raw_feature_vector(32), range(5), inplace=True)
    else:
        encoding.x([2, 3, 4])
    circuit = encoding.compose(ansatz, range(5))
    circuit.add_register(ClassicalRegister(1, "c"))
    circuit.h(7)
    circuit.cswap(7, 3, 5)
    circuit.cswap(7, 4, 6)
    circuit.h(7)
    circuit.measure(7, 0)
    return SamplerQNN(
        circuit=circuit,
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
        interpret=lambda outcome: outcome,
        output_shape=2,
    )


def connector(qnn):
    pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    return TorchConnector(qnn, initial_weights=np.linspace(0.1, 1, qnn.num_weights))


def hybrid():
    nn = pytest.importorskip("torch").nn
    qnn = estimator(zz_feature_map(2), real_amplitudes(2, reps=1), input_gradients=True)
    return nn.Sequential(nn.Linear(5, 2), connector(qnn), nn.Linear(1, 2))


def vqc(width, map_reps, ansatz, **options):
    return VQC(feature_map=zz_feature_map(width, reps=map_reps), ansatz=ansatz, **options)


def ra(width, reps, **options):
    return real_amplitudes(width, reps=reps, **options)


# name: (build, number of rows, labels)
SIGNS, BITS, THREE, REAL = (-1, 1), (0, 1), (0, 1, 2), (-0.7, 0.1, 0.4)
TUTORIALS = {
    "01 estimator": (lambda: one_qubit("Y"), 0, None),
    "01 two observables": (lambda: one_qubit("Y", "Z"), 0, None),
    "01 sampler": (lambda: two_qubits(interpret=None, output_shape=None), 0, None),
    "01 parity": (two_qubits, 0, None),
    "02 estimator": (
        lambda: NeuralNetworkClassifier(estimator(zz_feature_map(2), ra(2, 3))),
        20,
        SIGNS,
    ),
    "02 sampler": (lambda: NeuralNetworkClassifier(sampler(zz_feature_map(2), ra(2, 1))), 20, BITS),
    "02 vqc": (lambda: vqc(2, 2, ra(2, 1)), 20, BITS),
    "02 vqc three classes": (lambda: vqc(2, 2, ra(2, 3)), 10, ("A", "B", "C")),
    "02 regressor": (lambda: NeuralNetworkRegressor(line_regressor()), 20, REAL),
    "02 vqr": (lambda: VQR(feature_map=rotation("ry", "x"), ansatz=rotation("ry", "y")), 20, REAL),
    "02a iris": (lambda: vqc(4, 1, ra(4, 3)), 120, THREE),
    "02a pca": (lambda: vqc(2, 1, ra(2, 3)), 120, THREE),
    "02a pca su2": (lambda: vqc(2, 1, efficient_su2(2, reps=3)), 120, THREE),
    "05 estimator": (lambda: connector(estimator(zz_feature_map(2), ra(2, 3))), 20, SIGNS),
    "05 sampler": (
        lambda: connector(sampler(zz_feature_map(2), ra(2, 1, entanglement="linear"))),
        20,
        BITS,
    ),
    "05 regressor": (lambda: connector(line_regressor()), 20, REAL),
    "05 hybrid": (hybrid, 200, BITS),
    "09 vqc": (lambda: vqc(2, 2, ra(2, 3)), 30, BITS),
    "10 sampler": (lambda: sampler(z_feature_map(3, reps=1), ra(3, 1)), 10, None),
    "10 estimator": (
        lambda: NeuralNetworkClassifier(estimator(z_feature_map(3, reps=1), ra(3, 1))),
        50,
        SIGNS,
    ),
    "11 qcnn": (lambda: NeuralNetworkClassifier(qcnn()), 35, SIGNS),
    "12 domain wall": (lambda: autoencoder(digits=False), 0, None),
    "12 digits": (lambda: autoencoder(digits=True), 2, None),
}


def qnn_of(model):
    if hasattr(model, "modules") and not hasattr(model, "neural_network"):
        model = model[1]
    return getattr(model, "neural_network", model)


def tutorial(name):
    """Give a model, its samples and its labels."""
    build, count, classes = TUTORIALS[name]
    model = build()
    width = 5 if "hybrid" in name else qnn_of(model).num_inputs
    rows = np.random.default_rng(0).uniform(0, 1, (count, width)) if count else None
    return model, rows, None if classes is None else np.resize(classes, count)
