"""The normal form is the same circuit, and transpiling does not change it."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.converters import circuit_to_dag
from qiskit.quantum_info import Operator, random_clifford

from qiskit_magic_bounds.model.reader import read_circuit
from tests.model.dense import (
    gates_operator,
    on_a_line,
    pauli_matrix,
    random_model,
    random_values,
    same_up_to_phase,
    steps_matrix,
)

DEVICES = list(itertools.product(("cz", "cx", "ecr"), range(4)))
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def assert_same_circuit(circuit, layers="auto"):
    model, values = read_circuit(circuit, layers=layers), random_values(circuit)
    n, unitary = circuit.num_qubits, Operator(circuit.assign_parameters(values)).data
    for form in (model.form, model.layered_form):
        assert same_up_to_phase(gates_operator(form.gates, model, values), unitary)
        steps = steps_matrix([*form.encoding, *form.ansatz], model, values)
        for string in [(1 << j, 0) for j in range(n)] + [(1, 1 << j) for j in range(n)]:
            pulled, sign = form.frame.pull(string)
            seen = steps.conj().T @ (sign * pauli_matrix(pulled, n)) @ steps
            assert np.allclose(seen, unitary.conj().T @ pauli_matrix(string, n) @ unitary)
    form = model.layered_form
    wires = gates_operator([*form.prefix, *itertools.chain(*model.layers)], model, values)
    assert same_up_to_phase(wires.data @ steps_matrix(form.encoding, model, values), unitary)


@seeded
@given(st.integers(0, 10**6), st.integers(0, 2), st.sampled_from(["auto", "dag", "barriers"]))
def test_every_view_is_the_same_circuit(seed, inputs, layers):
    assert_same_circuit(random_model(seed, inputs=inputs), layers)


@pytest.mark.parametrize(("gate", "level"), DEVICES)
def test_every_view_of_a_transpiled_circuit_is_that_circuit(gate, level):
    assert_same_circuit(on_a_line(random_model(level, 4, 30, inputs=2), gate, level, spare=0))


@pytest.mark.parametrize(("gate", "level"), DEVICES)
def test_transpiled_clifford_has_no_steps(gate, level):
    for seed in range(8):
        circuit = on_a_line(random_clifford(3 + seed % 4, seed=seed).to_circuit(), gate, level)
        model = read_circuit(circuit)
        assert model.form.ansatz == model.layered_form.ansatz == []


@pytest.mark.parametrize(("gate", "level"), DEVICES)
def test_routing_is_not_reuploading(gate, level):
    ansatz = library.efficient_su2(5, reps=2, entanglement="circular")
    circuit = library.zz_feature_map(5, reps=2).compose(ansatz)
    form = read_circuit(on_a_line(circuit, gate, level)).form
    assert (form.reupload, len(form.encoding), len(form.ansatz)) == (None, 30, 30)


def test_toffoli_gates_whose_product_is_clifford_ride_free():
    middle = QuantumCircuit(3)
    middle.ccx(0, 1, 2), middle.x(0), middle.ccx(0, 1, 2)
    n = middle.num_qubits
    circuit = library.real_amplitudes(n, reps=1).compose(middle)
    circuit.cx(0, 1)
    circuit.compose(library.real_amplitudes(n, reps=0, parameter_prefix="φ"), inplace=True)
    assert len(read_circuit(circuit).layers) == 3
    assert len(read_circuit(circuit).form.ansatz) == 3 * n
    assert_same_circuit(circuit)


def test_layers_keep_rotations_that_merge_into_something_not_clifford():
    circuit = QuantumCircuit(2)
    circuit.rz(0.3, 0)
    circuit.cx(0, 1)
    circuit.rz(0.4, 0)
    model = read_circuit(circuit)
    assert (len(model.form.ansatz), len(model.layers)) == (1, 2)


def test_nothing_cancels_across_a_channel():
    circuit = QuantumCircuit(1, 1)
    circuit.rx(np.pi / 4, 0)
    circuit.measure(0, 0)
    circuit.rx(-np.pi / 4, 0)
    assert len(read_circuit(circuit).form.ansatz) == 3


@pytest.mark.parametrize(
    ("late", "reuploads"),
    [
        (lambda c, x, w: c.rx(x, 0), True),
        (lambda c, x, w: c.ry(x + w, 1), True),
        (lambda c, x, w: c.ry(x * w, 1), True),
        (lambda c, x, w: (c.swap(0, 1), c.rx(x, 1)), True),
        (lambda c, x, w: c.ry(x, 0), False),
        (lambda c, x, w: (c.swap(0, 1), c.rx(x, 0)), False),
    ],
)
def test_reuploading(late, reuploads):
    x, w = Parameter("x"), Parameter("w")
    circuit = QuantumCircuit(2)
    circuit.rx(x, 0)
    circuit.ry(w, 0)
    late(circuit, x, w)
    assert (read_circuit(circuit).form.reupload is not None) == reuploads


def test_fixed_gates_in_front_of_the_weights_are_encoding_only_if_there_are_inputs():
    circuit = QuantumCircuit(1)
    circuit.rx(Parameter("x"), 0)
    circuit.t(0)
    circuit.ry(ParameterVector("w", 1)[0], 0)
    assert len(read_circuit(circuit).form.encoding) == 2
    assert read_circuit(circuit, inputs=()).form.encoding == []


@pytest.mark.parametrize("entanglement", ["linear", "reverse_linear", "full", "circular", "sca"])
@pytest.mark.parametrize("ansatz", [library.real_amplitudes, library.efficient_su2])
def test_auto_layers_of_n_local(ansatz, entanglement):
    circuit = library.zz_feature_map(4).compose(ansatz(4, reps=3, entanglement=entanglement))
    assert len(read_circuit(circuit).layers) == 4


@pytest.mark.parametrize("barriers", [False, True])
def test_dag_layers_are_those_of_qiskit(barriers):
    circuit = library.real_amplitudes(4, reps=2, insert_barriers=barriers)
    expected = [layer["graph"].size() for layer in circuit_to_dag(circuit).layers()]
    assert [len(layer) for layer in read_circuit(circuit, layers="dag").layers] == expected


def test_barrier_layers_leave_out_the_encoding_and_the_measurements():
    circuit = library.zz_feature_map(3, insert_barriers=True)
    circuit.barrier()
    circuit.compose(library.real_amplitudes(3, reps=1, insert_barriers=True), inplace=True)
    circuit.measure_all()
    layers = read_circuit(circuit, layers="barriers").layers
    names = [{gate.name for gate in layer if gate.parts} for layer in layers]
    assert names == [{"ry"}, {"cx"}, {"ry"}]
