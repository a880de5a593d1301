"""The network as read computes what the network's own forward does."""

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml.reading.qnn import read_network
from tests.ml.small_models import laid_out, three_qubits
from tests.ml.tutorials import TUTORIALS, parity, qnn_of, sampler, tutorial


def assert_same_outputs(qnn, atol=1e-9):
    rng = np.random.default_rng(1)
    rows, weights = rng.uniform(0, 1, (3, qnn.num_inputs)), rng.uniform(-3, 3, qnn.num_weights)
    network = read_network(qnn)
    expected = np.array([qnn.forward(row, weights).ravel() for row in rows])
    np.testing.assert_allclose(network.simulator(rows, 1e10).values(weights), expected, atol=atol)


@pytest.mark.parametrize("name", TUTORIALS)
def test_tutorial_models(name):
    assert_same_outputs(qnn_of(tutorial(name)[0]))


def test_parameters_keep_the_networks_order_whatever_their_names():
    w, x = ParameterVector("x", 12), ParameterVector("a", 2)
    circuit = QuantumCircuit(2)
    for j, weight in enumerate(w):
        circuit.rx(x[j % 2] * (j < 2), j % 2)
        circuit.ry(weight, j % 2)
        circuit.crz(0.4, j % 2, 1 - j % 2)
    shuffled = [w[j] for j in np.random.default_rng(0).permutation(12)]
    observables = [SparsePauliOp(["XZ", "II"], [2, 0.5]), SparsePauliOp("IY")]
    assert_same_outputs(
        EstimatorQNN(
            circuit=circuit, input_params=x[::-1], weight_params=shuffled, observables=observables
        )
    )


def test_a_later_edit_of_the_users_circuit_is_not_read():
    circuit, names = three_qubits()
    qnn = EstimatorQNN(circuit=circuit, **names)
    circuit.h(0)
    assert_same_outputs(qnn)


@pytest.mark.parametrize(
    ("interpret", "shape"),
    [
        (None, None),
        (lambda k: k % 3, 3),
        (lambda k: k == 0, 2),
        (lambda k: -1 if k > 4 else 0, 3),
        (lambda k: (k & 1, parity(k >> 1) + (k == 7)), (2, 3)),
    ],
)
def test_any_interpret(interpret, shape):
    circuit, names = three_qubits()
    assert_same_outputs(
        SamplerQNN(circuit=circuit, interpret=interpret, output_shape=shape, **names)
    )


@pytest.mark.parametrize("layout", [[0, 1, 2], [2, 1, 0], [2, 3, 4], [4, 0, 1]])
@pytest.mark.parametrize("measured", ["never", "before", "after"])
def test_transpiled_sampler(layout, measured):
    circuit, names = three_qubits()
    if measured == "before":
        circuit.measure_all()
    circuit = laid_out(circuit, layout)
    if measured == "after":
        circuit.measure_all()
    assert_same_outputs(SamplerQNN(circuit=circuit, **names))


@pytest.mark.parametrize("layout", [[0, 1, 2], [2, 3, 4]])
def test_transpiled_estimator(layout):
    circuit, names = three_qubits()
    assert_same_outputs(EstimatorQNN(circuit=laid_out(circuit, layout), **names))


def test_vqc_with_a_pass_manager():
    line = CouplingMap.from_line(4)
    manager = generate_preset_pass_manager(1, coupling_map=line, initial_layout=[1, 0])
    assert_same_outputs(VQC(2, pass_manager=manager).neural_network)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("registers", "pairs"),
    [
        ({"c": 3}, [(0, 2), (1, 0), (2, 1)]),
        ({"meas": 3}, [(0, 2), (1, 0)]),
        ({"b": 1, "a": 2}, [(0, 1), (1, 2), (2, 0)]),
        ({"c": 1, "meas": 2}, [(0, 0), (1, 2), (2, 1)]),
        ({"meas": 4}, [(0, 0), (1, 1), (2, 3)]),
    ],
)
def test_registers(registers, pairs, exact):
    circuit, names = three_qubits()
    for name, size in registers.items():
        circuit.add_register(ClassicalRegister(size, name))
    circuit.measure(*zip(*pairs, strict=True))
    primitive = None if exact else StatevectorSampler(default_shots=3000, seed=1)
    assert_same_outputs(
        SamplerQNN(circuit=circuit, sampler=primitive, **names), 1e-9 if exact else 0.04
    )


def test_interpret_on_many_qubits():
    def wide(interpret):
        qnn = sampler(z_feature_map(40, reps=1), real_amplitudes(40, reps=1), interpret=interpret)
        return read_network(qnn)

    assert wide(parity).observable(1) == {(0, 0): 0.5, (0, 2**40 - 1): -0.5}
    assert wide(lambda k: k >> 39).observable(0) == {(0, 0): 0.5, (0, 2**39): 0.5}
    for interpret in (lambda k: k % 3 == 0, lambda k: k.bit_count() > 20, lambda k: k == 0):
        with pytest.raises(MagicBoundsError, match="neither a parity"):
            wide(interpret)
