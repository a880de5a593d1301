"""The automatic layers are the user's own, multiply to the circuit, and have the right norms."""

import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import (
    efficient_su2,
    n_local,
    qaoa_ansatz,
    real_amplitudes,
    zz_feature_map,
)
from qiskit.quantum_info import PTM, Operator, SparsePauliOp, SuperOp
from qiskit_aer.noise import NoiseModel, amplitude_damping_error

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.magic.per_layer import layer_norms
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.representation.layers import first_layers
from tests.model.dense import (
    gates_operator,
    on_a_line,
    random_model,
    random_values,
    same_up_to_phase,
)

DEVICES = [("cx", 0), ("cz", 1), ("ecr", 2), ("cx", 3), ("cz", 2), ("ecr", 3)]
RING = [(i, (i + 1) % 5) for i in range(5)]
COMPLETE = list(itertools.combinations(range(5), 2))
SPARSE = [(0, 2), (0, 3), (2, 3), (1, 3), (1, 2), (1, 4)]
DAMPING = amplitude_damping_error(0.1).tensor(amplitude_damping_error(0.2))


def qaoa(edges, width=5, reps=2, fields=False):
    terms = [("ZZ", edge, 0.5 + 0.1 * j) for j, edge in enumerate(edges)]
    terms += [("Z", [qubit], 0.7) for qubit in range(width) if fields]
    return qaoa_ansatz(SparsePauliOp.from_sparse_list(terms, width), reps=reps)


def encoded(ansatz):
    return zz_feature_map(ansatz.num_qubits, reps=1).compose(ansatz)


def versions(circuit):
    return [circuit, *(on_a_line(circuit, gate, level) for gate, level in DEVICES)]


def names(circuit, **options):
    model = read_circuit(circuit, **options)
    weights = model.parameters.weights
    return [[weights[j].name for j in layer.weights] for layer in model.layer_contents]


def damped():
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(DAMPING, ["cx", "cz", "ecr"])
    return noise


@pytest.mark.parametrize("entanglement", ["linear", "reverse_linear", "circular", "full", "sca"])
@pytest.mark.parametrize(
    ("rotations", "gate"), [("ry", "cx"), ("rx", "cx"), ("ry", "cz"), (["ry", "rz"], "cx")]
)
def test_each_rotation_block_is_a_layer(rotations, gate, entanglement):
    ansatz = n_local(4, rotations, gate, entanglement, reps=2)
    blocks = np.array([weight.name for weight in ansatz.parameters]).reshape(3, -1).tolist()
    for circuit in versions(ansatz) + versions(encoded(ansatz)):
        assert names(circuit) == blocks
        assert len(names(circuit, noise_model=damped())) == 3


@pytest.mark.parametrize("fields", [False, True])
@pytest.mark.parametrize("edges", [RING, COMPLETE, SPARSE])
def test_a_round_of_qaoa_is_its_cost_and_its_mixer(edges, fields):
    for circuit in versions(qaoa(edges, fields=fields)) + versions(encoded(qaoa(edges))):
        assert names(circuit) == [["γ[0]"], ["β[0]"], ["γ[1]"], ["β[1]"]]
        assert len(names(circuit, noise_model=damped())) == 4


@pytest.mark.parametrize("one_time", [False, True])
def test_a_trotter_step_has_a_layer_for_each_commuting_sum(one_time):
    times, circuit = ParameterVector("t", 6), QuantumCircuit(5)
    for step in range(3):
        for edge in RING:
            circuit.rzz(times[0 if one_time else 2 * step], *edge)
        circuit.rx(times[0 if one_time else 2 * step + 1], range(5))
    for version in versions(circuit):
        assert names(version) == [[times[0 if one_time else j].name] for j in range(6)]


def test_a_field_stays_in_its_block_where_leaving_would_add_magic():
    """Apart, the rotations have a magic of √2 each; a block of any length has √3."""
    a, b = ParameterVector("w", 2)
    circuit = QuantumCircuit(3)
    circuit.rzz(a, 0, 1)
    circuit.rz(a, range(3))
    circuit.rx(b, range(3))
    assert analyze(circuit).magic.value <= math.sqrt(2 * 3**3) + 1e-9


@pytest.mark.parametrize(
    ("ansatz", "count"),
    [
        (real_amplitudes(4, reps=3), 4),
        (efficient_su2(4, reps=2), 3),
        # With other entanglers so many of the axes recur that merging saves a layer.
        (n_local(4, "rx", "cx", "circular"), 4),
    ],
)
def test_a_trained_circuit_keeps_its_layers_and_its_unitary(ansatz, count):
    values = dict(zip(ansatz.parameters, np.linspace(0.1, 1.2, ansatz.num_parameters), strict=True))
    trained = encoded(ansatz).assign_parameters(values)
    for gate, level in DEVICES:
        circuit = on_a_line(trained, gate, level)
        model, inputs = read_circuit(circuit), random_values(circuit)
        if level < 2:  # the higher ones move rotations from one block to another
            assert len(model.layers) == count == len(read_circuit(trained).layers)
        angles = dict(zip(model.parameters.weights, model.parameters.trained, strict=True))
        gates = first_layers(model.layered_form, model.layers, len(model.layers))
        found = gates_operator(gates, model, inputs | angles)
        assert same_up_to_phase(found, Operator(circuit.assign_parameters(inputs)))


def test_a_trained_qaoa_keeps_its_cycles_in_one_layer():
    ansatz = qaoa(COMPLETE)
    circuit = encoded(ansatz).assign_parameters(random_values(ansatz))
    for version in circuit, on_a_line(circuit, "cz", 1):
        assert [len(layer) for layer in names(version)] == [10, 5, 10, 5]


def test_the_contents_name_the_gates_as_written():
    w, circuit = ParameterVector("w", 3), QuantumCircuit(2, 1)
    circuit.ry(w[2], 0)
    circuit.rx(w[1], 0)
    circuit.barrier()
    circuit.cx(0, 1)
    circuit.ry(w[0], 0)
    circuit.swap(0, 1)
    circuit.rx(w[1], 0)  # commutes with all, so it goes back through the swap to the first layer
    circuit.measure(0, 0)
    assert read_circuit(circuit).layer_contents == [
        ((1, 2), (0,), (0, 1, 3, 6)),
        ((0,), (0,), (4, 5)),
    ]


def small_circuits():
    yield on_a_line(qaoa([(0, 1), (1, 2), (0, 2)], 3, fields=True), "ecr", 1, spare=0)
    yield on_a_line(efficient_su2(3, entanglement="circular", reps=2), "cz", 2, spare=0)
    yield from (random_model(seed, shared=seed % 2) for seed in range(30))


@pytest.mark.parametrize("circuit", list(small_circuits()))
def test_the_layers_multiply_to_the_circuit_and_have_their_norms(circuit):
    model, values = read_circuit(circuit), random_values(circuit)
    operators = [gates_operator(layer, model, values) for layer in model.layers]
    total = Operator(np.eye(8))
    for operator in operators:
        total = total.compose(operator)
    assert same_up_to_phase(total, Operator(circuit.assign_parameters(values)))
    weights = np.array([values[weight] for weight in model.parameters.weights])
    for p, q in (1, math.inf), (1.5, math.inf), (1, 2):
        rows = [np.linalg.norm(PTM(operator).data.real, p, axis=1) for operator in operators]
        truth = [row.max() if q == math.inf else np.mean(row**q) ** (1 / q) for row in rows]
        exact = layer_norms(model, p, q, weights=weights)
        assert [norm.kind for norm in exact] == ["exact"] * len(truth)
        assert [norm.value for norm in exact] == pytest.approx(truth)
        for bounds in layer_norms(model, p, q), layer_norms(model, p, q, weights=weights, budget=1):
            assert all(b.value >= t - 1e-9 for b, t in zip(bounds, truth, strict=True))


def test_noisy_layers_multiply_to_the_noisy_circuit():
    circuit = on_a_line(qaoa([(0, 1), (1, 2), (0, 2)], 3), "cx", 1, spare=0)
    model, values = read_circuit(circuit, noise_model=damped()), random_values(circuit)
    assert model.layers != model.wire_layers
    expected = found = SuperOp(np.eye(64))
    for item in circuit.assign_parameters(values):
        qubits = [circuit.find_bit(qubit).index for qubit in item.qubits]
        expected = expected.compose(item.operation, qubits)
        if item.name == "cx":
            expected = expected.compose(DAMPING.to_quantumchannel(), qubits)
    for gate in itertools.chain(*model.layers):
        if not gate.noise:
            found = found.compose(gates_operator([gate], model, values))
            continue
        for part in gate.parts:
            found = found.compose(PTM(part.matrix), list(part.qubits))
    assert found == expected


@pytest.mark.parametrize("seed", range(12))
def test_the_first_layers_are_the_circuit_without_the_others(seed):
    circuit = on_a_line(random_model(seed, inputs=2), "cx", 1)
    model, values = read_circuit(circuit), random_values(circuit)
    expected = Operator(circuit.assign_parameters(values))
    for count in range(len(model.layers), 0, -1):
        gates = first_layers(model.layered_form, model.layers, count)
        assert same_up_to_phase(gates_operator(gates, model, values), expected)
        last = gates_operator(model.layers[count - 1], model, values)
        expected = expected.compose(last.adjoint())


def test_a_magic_bound_gains_from_axes_that_repeat_in_a_layer():
    w, circuit = ParameterVector("w", 8), QuantumCircuit(5)
    for j in range(4):
        circuit.rzz(w[j], j, j + 1)
    report = analyze(circuit, num_samples=100)
    assert len(report.layers) == 1
    for j in range(4):
        circuit.rzz(w[4 + j], j, j + 1)
    again = analyze(circuit, num_samples=100)
    # By depth there are twice as many rotations, and in the one layer no more axes.
    assert again.bounds["magic_product"].value == pytest.approx(
        report.bounds["magic_product"].value
    )
