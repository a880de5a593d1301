"""Dead weights, against those that do not move Qiskit's own expectation values."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.quantum_info import DensityMatrix, SparsePauliOp
from qiskit.transpiler import CouplingMap, PassManager, generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, coherent_unitary_error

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


@pytest.mark.parametrize("moves", [0, module._MOVES])
def test_the_initial_state_counts_only_in_a_circuit_with_inputs(moves, monkeypatch):
    monkeypatch.setattr(module, "_MOVES", moves)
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


def test_identities_go_and_everything_else_stays():
    inner = QuantumCircuit(2)
    inner.ry(W[0], 0), inner.ry(W[1], 1), inner.r(W[3], 0.4, 1)
    circuit = QuantumCircuit(2, name="model", metadata={"a": 1})
    circuit.ry(X[0], 0), circuit.id(1), circuit.rz(0, 1), circuit.rx(W[1] * X[1], 1)
    circuit.append(inner.to_gate(), [0, 1])
    circuit.rz(W[2] + 0.5, 0)
    circuit.append(library.PauliEvolutionGate(SparsePauliOp(["XZ", "ZI"]), W[2]), [0, 1])
    before = circuit.copy()
    smaller = RemoveDeadWeights(observable="IZ")(circuit)
    assert dict(smaller.count_ops()) == {"ry": 2, "rz": 2, "id": 1, "rx": 1}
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
    circuit = QuantumCircuit(1)
    circuit.ry(X[0], 0), circuit.ry(W[0], 0), circuit.rz(1 / W[1], 0)
    with pytest.raises(MagicBoundsError, match="cannot all be 0"):
        RemoveDeadWeights()(circuit)
    circuit.rz(Parameter("y"), 0)
    with pytest.raises(MagicBoundsError, match="inputs="):
        RemoveDeadWeights()(circuit)
    measured = QuantumCircuit(1, 1)
    measured.ry(X[0], 0), measured.ry(W[0], 0), measured.measure(0, 0), measured.rx(W[1], 0)
    with pytest.raises(MagicBoundsError, match="final one"):
        RemoveDeadWeights(observable="X")(measured)
    with pytest.raises(MagicBoundsError, match="empty"):
        RemoveDeadWeights(observable=[])


def test_strings_that_overflow_the_table_leave_the_other_tests_standing(monkeypatch):
    monkeypatch.setattr(string_table, "_MAX_STRINGS", 1)
    x, (first, last) = Parameter("x"), ParameterVector("θ", 2)
    circuit = QuantumCircuit(1)
    circuit.rx(x, 0)
    circuit.ry(first, 0)
    circuit.rz(last, 0)
    assert module.dead_weights(read_circuit(circuit).form, [(0, 1)], 2) == (1,)
