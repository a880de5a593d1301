"""Dead weights, against those that do not move Qiskit's own expectation values."""

import io

import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy, transpile
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Operator, SparsePauliOp
from qiskit.transpiler import CouplingMap, PassManager, generate_preset_pass_manager
from qiskit.transpiler.passes import LightCone
from qiskit_aer.noise import (
    NoiseModel,
    amplitude_damping_error,
    coherent_unitary_error,
    pauli_error,
)
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds import MagicBoundsError, RemoveDeadWeights, analyze
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.representation import dead_weights as module
from qiskit_magic_bounds.pauli import string_table
from tests.model.dense import on_a_line, random_model

X, W = ParameterVector("x", 2), ParameterVector("w", 4)


def output(circuit, observable, values):
    state = DensityMatrix(circuit.assign_parameters(values, strict=False))
    return state.expectation_value(SparsePauliOp(observable)).real


def point(circuit, seed=0):
    values = np.random.default_rng(seed).uniform(-3, 3, circuit.num_parameters)
    return dict(zip(circuit.parameters, values, strict=True))


def still(circuit, observable):
    """Name the weights that leave the output as it is at a random point."""
    values = point(circuit)
    base = output(circuit, observable, values)
    return {
        p.name
        for p in circuit.parameters
        if p.name[0] != "x"
        and abs(output(circuit, observable, values | {p: values[p] + 1.234}) - base) < 1e-12
    }


def dead(circuit, observable, **options):
    report = analyze(circuit, observable=observable, budget=1e4, **options)
    return {report.weights[j] for j in report.dead_weights}


@pytest.mark.parametrize("seed", range(60))
def test_no_live_weight_is_listed_or_removed(seed, monkeypatch):
    if seed % 4 == 3:
        monkeypatch.setattr(module, "_MOVES", 0)
    rng = np.random.default_rng(seed)
    circuit = random_model(seed, size=6, shared=seed % 5 == 0, inputs=1)
    circuit.rx(Parameter("x[1]"), 2)
    extras = [
        (library.PauliEvolutionGate(SparsePauliOp(["XZ", "ZI"]), Parameter("w_t")), [0, 1]),
        (amplitude_damping_error(0.3).to_quantumchannel().to_instruction(), [seed % 3]),
        (library.Reset(), [1]),
    ]
    if seed % 6 < 3:
        circuit.append(*extras[seed % 6])
    tail = random_model(seed + 100, size=7)
    circuit.compose(tail.assign_parameters(ParameterVector("v", tail.num_parameters)), inplace=True)
    labels = ["".join(rng.choice([*"IIXYZZ"], 3)) for _ in range(1 + seed % 2)]
    observable = SparsePauliOp(labels)
    found = dead(circuit, observable)
    assert found <= still(circuit, observable)
    smaller = RemoveDeadWeights(observable=observable)(circuit)
    assert {p.name for p in circuit.parameters} - {p.name for p in smaller.parameters} == found
    values = point(circuit, 1)
    assert output(smaller, observable, values) == pytest.approx(output(circuit, observable, values))


@pytest.mark.parametrize("observable", ["IIIZ", "ZIII", "ZZZZ", "IXYI"])
@pytest.mark.parametrize("ansatz", [library.real_amplitudes, library.efficient_su2])
@pytest.mark.parametrize("encoding", [library.z_feature_map, library.zz_feature_map])
def test_all_dead_weights_of_standard_models_are_found(encoding, ansatz, observable):
    circuit = encoding(4, reps=1).compose(ansatz(4, reps=1))
    assert dead(circuit, observable) == still(circuit, observable)


def test_the_initial_state_counts_only_in_a_circuit_with_inputs():
    circuit = QuantumCircuit(2)
    circuit.rz(W[0], 0), circuit.cry(W[1], 1, 0), circuit.ry(W[2], 0)
    assert dead(circuit, "IZ") == set()
    circuit.ry(X[0], 0)
    assert "w[0]" in dead(circuit, "IZ") <= still(circuit, "IZ")


def test_noise_can_bring_a_weight_to_life():
    circuit = QuantumCircuit(1)
    circuit.ry(X[0], 0), circuit.rz(W[0], 0), circuit.id(0)
    noise = NoiseModel()
    turn = library.RXGate(0.3).to_matrix()
    noise.add_all_qubit_quantum_error(coherent_unitary_error(turn), "id")
    assert (dead(circuit, "Z"), dead(circuit, "Z", noise_model=noise)) == ({"w[0]"}, set())


def test_dead_gates_go_and_the_inputs_stay():
    inner = QuantumCircuit(2)
    inner.ry(W[0], 0), inner.ry(W[1], 1), inner.r(W[3], 0.4, 1)
    circuit = QuantumCircuit(2, name="model", metadata={"a": 1})
    circuit.ry(X[0], 0), circuit.id(1), circuit.rz(0, 1), circuit.rx(W[1] * X[1], 1)
    circuit.append(inner.to_gate(), [0, 1])
    circuit.rz(W[2] + 0.5, 0)
    circuit.append(library.PauliEvolutionGate(SparsePauliOp(["XZ", "ZI"]), W[2]), [0, 1])
    before = circuit.copy()
    smaller = RemoveDeadWeights(observable="IZ")(circuit)
    assert dict(smaller.count_ops()) == {"ry": 2, "rz": 1}
    assert set(smaller.parameters) == {X[0], X[1], W[0]}
    assert (smaller.name, smaller.metadata) == ("model", {"a": 1}) and circuit == before


def test_a_weight_that_one_output_needs_stays():
    circuit = library.z_feature_map(3)
    for qubit in range(3):
        circuit.ry(W[qubit], qubit)
    smaller = RemoveDeadWeights(observable=["IIZ", "ZII"])(circuit)
    assert set(circuit.parameters) - set(smaller.parameters) == {W[1]}


def test_the_observable_follows_the_layout():
    circuit = library.z_feature_map(3).compose(library.real_amplitudes(3, reps=1))
    expected = dead(circuit, "IIZ")
    assert expected and dead(on_a_line(circuit, "cz", 2), "IIZ") == expected
    manager = generate_preset_pass_manager(
        1, coupling_map=CouplingMap.from_line(4), initial_layout=[3, 0, 1], seed_transpiler=0
    )
    manager.post_scheduling = PassManager([RemoveDeadWeights(observable="IIZ")])
    left = manager.run(circuit).parameters
    assert {p.name for p in set(circuit.parameters) - set(left)} == expected


def test_refusals():
    inner = QuantumCircuit(1)
    inner.ry(W[0], 0), inner.rz(1 / W[1], 0)
    assert list(RemoveDeadWeights()(inner).parameters) == [W[0]]
    measured = QuantumCircuit(1, 1)
    measured.ry(X[0], 0), measured.ry(W[0], 0), measured.measure(0, 0), measured.rx(W[1], 0)
    with pytest.raises(MagicBoundsError, match="final one"):
        RemoveDeadWeights(observable="X")(measured)
    with pytest.raises(MagicBoundsError, match="empty"):
        RemoveDeadWeights(observable=[])


def test_strings_that_overflow_the_table_leave_the_other_tests_standing(monkeypatch):
    monkeypatch.setattr(string_table, "MAX_STRINGS", 1)
    x, (first, last) = Parameter("x"), ParameterVector("θ", 2)
    circuit = QuantumCircuit(1)
    circuit.rx(x, 0)
    circuit.ry(first, 0)
    circuit.rz(last, 0)
    assert module.dead_weights(read_circuit(circuit).form, [(0, 1)], 2) == (1,)


def heisenberg(circuit, observable):
    unitary = Operator(circuit.assign_parameters(point(circuit))).data
    return unitary.conj().T @ observable.to_matrix() @ unitary


@pytest.mark.parametrize("seed", range(120))
def test_the_observable_of_a_random_circuit_stays_the_same_in_any_state(seed):
    rng = np.random.default_rng(seed)
    circuit = random_circuit(4, 1 + seed % 4, max_operands=2 + seed % 3, seed=seed)
    if seed % 5 == 1:
        basis = ["rz", "sx", "x", ("cx", "cz", "ecr")[seed % 3]]
        circuit = transpile(circuit, basis_gates=basis, optimization_level=2, seed_transpiler=0)
    if seed % 5 == 2:
        circuit.append(random_circuit(2, 2, seed=seed).to_gate(), [2, 0])
        circuit.barrier()
        circuit.unitary(np.diag(np.exp(1j * rng.random(4))), [0, 1])
    qubits = sorted(rng.choice(4, 1 + seed % 3, replace=False).tolist())
    letters = rng.choice([*"XYZZ"]) * len(qubits)
    observable = SparsePauliOp.from_sparse_list([(letters, qubits, 1)], 4)
    ours = RemoveDeadWeights(observable=observable)(circuit)
    assert np.allclose(heisenberg(ours, observable), heisenberg(circuit, observable), atol=1e-10)


@pytest.mark.parametrize("entanglement", ["linear", "circular", "full", "pairwise"])
@pytest.mark.parametrize("entangler", ["cx", "cz", "crx", "rzz"])
@pytest.mark.parametrize("qubit", [0, 2, 5])
def test_no_more_two_qubit_gates_than_qiskits_light_cone(entanglement, entangler, qubit):
    circuit = library.n_local(6, ["ry", "rz"], entangler, entanglement, reps=2)
    circuit.assign_parameters(point(circuit), inplace=True)
    ours = RemoveDeadWeights(observable=SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], 6))
    theirs = LightCone("Z", [qubit])
    assert ours(circuit).num_nonlocal_gates() <= theirs(circuit).num_nonlocal_gates()


@pytest.mark.parametrize("seed", range(40))
def test_outputs_stay_beside_measurements_and_resets(seed):
    circuit = QuantumCircuit(3)
    circuit.compose(random_model(seed, size=8, inputs=1), inplace=True)
    circuit.reset(seed % 3), circuit.barrier(), circuit.delay(8, 1)
    circuit.compose(random_circuit(3, 2, seed=seed), inplace=True)
    values = point(circuit)
    if seed % 2:
        circuit = circuit.assign_parameters({p: v for p, v in values.items() if p.name[0] != "x"})
    observables = ["IIZ", "IZZ"]
    smaller = RemoveDeadWeights(observable=observables)(circuit.measure_all(inplace=False))
    assert (smaller.count_ops()["measure"], smaller.count_ops()["delay"]) == (3, 1)
    smaller.remove_final_measurements()
    for label in observables:
        assert output(smaller, label, values) == pytest.approx(output(circuit, label, values))


def test_a_wide_model_shrinks_to_its_cone():
    circuit = library.z_feature_map(40, reps=1)
    circuit.compose(library.efficient_su2(40, reps=2, entanglement="pairwise"), inplace=True)
    assert RemoveDeadWeights(observable="I" * 39 + "Z")(circuit).num_nonlocal_gates() == 4


def test_a_trained_circuit_loses_its_dead_rotations():
    circuit = QuantumCircuit(2)
    circuit.rz(0.4, 0), circuit.ry(X[0], 0), circuit.ry(X[1], 1)
    circuit.cx(0, 1), circuit.p(X[0] * X[1], 1), circuit.cx(0, 1), circuit.u(0.2, 0.3, 0, 1)
    circuit.cx(1, 0), circuit.rz(2.0, 0)
    smaller = RemoveDeadWeights(observable="IZ")(circuit)
    assert "rz" not in smaller.count_ops() and smaller.data[-2].params == [0.2, 0, 0]
    smaller = RemoveDeadWeights(observable="ZZ")(circuit)
    assert smaller.num_nonlocal_gates() == 1  # with its phase gone, the pair of CX gates cancels


def test_terms_of_an_evolution_go_one_by_one():
    ring = SparsePauliOp.from_sparse_list([("ZZ", [j, (j + 1) % 6], 1 + j) for j in range(6)], 6)
    circuit = library.qaoa_ansatz(ring, flatten=False)
    smaller = RemoveDeadWeights(observable="IIIIZZ")(circuit)
    values = point(circuit)
    assert smaller.num_nonlocal_gates() == 3
    assert output(smaller, "IIIIZZ", values) == pytest.approx(output(circuit, "IIIIZZ", values))


def test_the_columns_still_fit():
    circuit = library.z_feature_map(5, reps=1)
    inputs, rows = list(circuit.parameters), np.random.default_rng(0).random((3, 5))
    circuit.compose(library.real_amplitudes(5, reps=1, entanglement="pairwise"), inplace=True)
    observable, values = SparsePauliOp("IIIIZ"), point(circuit)
    smaller = RemoveDeadWeights(observable=observable)(circuit)
    found = []
    for each in (circuit, smaller):
        weights = [p for p in each.parameters if p not in inputs]
        options = {"input_params": inputs, "weight_params": weights, "input_gradients": True}
        estimator = EstimatorQNN(circuit=each, observables=observable, **options)
        sampler = SamplerQNN(circuit=each, interpret=lambda b: b & 1, output_shape=2, **options)
        point_ = rows, [values[p] for p in weights]
        results = [(n.forward(*point_), n.backward(*point_)[0]) for n in (estimator, sampler)]
        found.append(np.concatenate([array.ravel() for pair in results for array in pair]))
    assert found[1] == pytest.approx(found[0], abs=1e-8)
    assert analyze(smaller, observable=observable, data=rows).has_data
    file = io.BytesIO()
    qpy.dump(smaller, file), file.seek(0)
    assert qpy.load(file) == [smaller]
    measured = QuantumCircuit(5, 5).compose(circuit)
    measured.measure(range(5), range(5))
    smaller = RemoveDeadWeights(observable=observable)(measured)
    kept = transpile(smaller, basis_gates=["rz", "sx", "cz"], optimization_level=3).parameters
    assert set(inputs) <= set(kept)


@pytest.mark.parametrize("first", ["x", "data"])
def test_a_parameter_in_doubt_stays_and_its_gate_goes(first):
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter(first), 0), circuit.crx(Parameter("y"), 0, 1), circuit.ry(W[0], 0)
    circuit.rx(Parameter("z"), 1)
    smaller = RemoveDeadWeights(observable="IZ")(circuit)
    assert smaller.parameters == circuit.parameters and "rx" not in smaller.count_ops()
    if first == "data":  # it may then act on any state
        observable = SparsePauliOp("IZ")
        assert np.allclose(heisenberg(smaller, observable), heisenberg(circuit, observable))
    assert RemoveDeadWeights(observable="IZ", inputs=first)(circuit).num_parameters == 3


@pytest.mark.parametrize(
    ("between", "last", "cancels"),
    [("ry", -W[0], True), ("rx", -W[0], False), ("ry", W[0], False), ("ry", -2 * W[0], False)],
)
def test_a_weight_that_cancels(between, last, cancels):
    circuit = QuantumCircuit(1)
    circuit.ry(X[0], 0), circuit.ry(W[0], 0), getattr(circuit, between)(W[1], 0)
    circuit.ry(last, 0)
    assert dead(circuit, "Z") == still(circuit, "Z") == ({"w[0]"} if cancels else set())
    assert RemoveDeadWeights(observable="Z")(circuit).size() == (2 if cancels else 4)


def test_noise_keeps_a_weight_from_cancelling():
    circuit = QuantumCircuit(1)
    circuit.ry(X[0], 0), circuit.ry(W[0], 0), circuit.id(0), circuit.ry(-W[0], 0)
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(pauli_error([("X", 0.1), ("I", 0.9)]), "id")
    assert (dead(circuit, "Z"), dead(circuit, "Z", noise_model=noise)) == ({"w[0]"}, set())


def test_a_dead_weight_in_a_denominator_goes_with_its_gate_or_is_named():
    circuit = QuantumCircuit(2)
    circuit.ry(X[0], 0)
    circuit.ry(W[0], 0)
    circuit.mcp(1 / W[1], [0], 1)
    circuit.append(library.PauliEvolutionGate(SparsePauliOp(["X", "Z"]), 1 / W[2]), [1])
    assert set(RemoveDeadWeights(observable="IZ")(circuit).parameters) == {X[0], W[0]}
    circuit.global_phase = 1 / W[3]
    with pytest.raises(MagicBoundsError, match=r"w\[3\] cannot be set to 0"):
        RemoveDeadWeights(observable="IZ")(circuit)


@pytest.mark.parametrize(("observable", "kept"), [("IIZ", 0), ("IZI", 1), ("ZII", 1)])
def test_a_toffoli_gate_goes_only_if_its_first_control_alone_is_measured(observable, kept):
    circuit = QuantumCircuit(3)
    circuit.ccx(0, 1, 2)
    assert len(RemoveDeadWeights(observable=observable)(circuit)) == kept
