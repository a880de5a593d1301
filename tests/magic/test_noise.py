"""Noise, against Aer's own superoperator simulation."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Instruction, Parameter, Reset, library
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SuperOp, pauli_basis, random_unitary
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator, noise

from qiskit_magic_bounds import MagicBoundsError, analyze, magic_norm, path_norm, product_norm
from qiskit_magic_bounds.magic.per_layer import layer_norms
from qiskit_magic_bounds.magic.read_input import circuit_layers
from qiskit_magic_bounds.model.lowering.aer_noise import read_noise
from qiskit_magic_bounds.model.reader import read_circuit
from tests.magic import oracle
from tests.magic.oracle import INF, group_norm, transfer

DAMPING = noise.amplitude_damping_error(0.3)
LOPSIDED = DAMPING.tensor(noise.pauli_error([("I", 0.8), ("X", 0.2)]))


def simulated(circuit, model):
    circuit = circuit.copy()
    circuit.save_superop()
    result = AerSimulator(method="superop", noise_model=model).run(circuit, shots=1).result()
    return transfer(result.data()["superop"])


def read(circuit, model=None):
    return circuit_layers(circuit, 0, noise_model=model).matrix()


def everywhere(error, *keys):
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(error, list(keys))
    return model


def device(width):
    backend = GenericBackendV2(width, coupling_map=CouplingMap.from_line(width), seed=3)
    return backend, noise.NoiseModel.from_backend(backend)


@pytest.mark.parametrize(
    "error",
    [
        LOPSIDED,
        noise.depolarizing_error(0.2, 2),
        noise.thermal_relaxation_error(5, 3, 1, 0.2).expand(
            noise.thermal_relaxation_error(5, 8, 1)
        ),
        noise.reset_error(0.1, 0.2).tensor(noise.phase_damping_error(0.3)),
        noise.coherent_unitary_error(library.CRYGate(0.3).to_matrix()),
        noise.QuantumError(
            [([(library.RXGate(0.3), [1])], 0.4), ([(library.CXGate(), [1, 0])], 0.6)]
        ),
        noise.PauliError(["II", "XZ", "IY"], [0.7, 0.2, 0.1]),
        noise.PauliLindbladError(["XZ", "IY", "ZI"], [0.1, 0.2, 0.05]),
    ],
)
def test_each_kind_of_error(error):
    plain, appended = QuantumCircuit(3), QuantumCircuit(3)
    for circuit in (plain, appended):
        circuit.ry(0.4, 0)
        circuit.cx(2, 0)
    appended.append(error, [2, 0])
    expected = transfer(SuperOp(plain).compose(error.to_quantumchannel(), [2, 0]))
    assert np.allclose(read(plain, everywhere(error, "cx")), expected)
    assert np.allclose(read(appended), expected)
    assert magic_norm(error, 1, 1).value == pytest.approx(group_norm(transfer(error), 1, 1))


def test_errors_are_matched_as_aer_matches_them():
    model = everywhere(DAMPING, "ry", "tag", "narrow", "reset", "delay", "id", "unitary", "barrier")
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.1, 2), ["cz", "XY", "pauli"])
    model.add_all_qubit_quantum_error(
        noise.phase_damping_error(0.2), ["tag", "kraus"], warnings=False
    )
    model.add_quantum_error(LOPSIDED, "cz", [0, 1], warnings=False)
    pieces = [
        (library.RYGate(0.3), [0]),
        (library.RYGate(0.4, label="tag"), [1]),
        (library.RYGate(0.5, label="unknown"), [0]),
        (library.CZGate(), [0, 1]),
        (library.CZGate(), [1, 0]),
        (library.CXGate(label="narrow"), [1, 0]),
        (library.PauliGate("XY"), [0, 1]),
        (library.PauliGate("ZZ"), [0, 1]),
        (library.IGate(), [1]),
        (library.UnitaryGate(library.TGate().to_matrix()), [0]),
        (library.Barrier(2), [0, 1]),
        (Reset(label="unknown"), [1]),
        (DAMPING.to_quantumchannel().to_instruction(), [0]),
    ]
    for operation, qubits in pieces:
        circuit = QuantumCircuit(2)
        circuit.append(operation, qubits)
        circuit.delay(16, 0)
        assert np.allclose(read(circuit, model), simulated(circuit, model)), operation


@pytest.mark.parametrize("mode", ["barriers", "dag"])
def test_noisy_layers_of_a_device(mode):
    backend, model = device(3)
    ansatz = library.efficient_su2(3, reps=1, insert_barriers=True)
    circuit = transpile(ansatz, backend, scheduling_method=None, seed_transpiler=0)
    circuit.delay(4000, 1)
    weights = np.linspace(0.2, 3, circuit.num_parameters)
    trained = circuit.assign_parameters(weights)
    if mode == "dag":
        layers = [dag_to_circuit(one["graph"]) for one in circuit_to_dag(trained).layers()]
    else:
        layers = [trained.copy_empty_like()]
        for instruction in trained.data:
            layers += [trained.copy_empty_like()] * (instruction.name == "barrier")
            layers[-1].append(instruction)
    matrices = [simulated(layer, model) for layer in layers]
    read_model = read_circuit(circuit, layers=mode, noise_model=model)
    for p, q in [(1, INF), (1.5, 2)]:
        expected = [group_norm(matrix, p, q) for matrix in matrices]
        exact, free = layer_norms(read_model, p, q, weights=weights), layer_norms(read_model, p, q)
        assert [norm.value for norm in exact] == pytest.approx(expected, rel=1e-9)
        assert {norm.kind for norm in exact} == {"exact"}
        assert all(a.value >= b * (1 - 1e-9) for a, b in zip(free, expected, strict=True))
    options = {"weights": weights, "noise_model": model}
    assert path_norm(circuit, layers=mode, **options).value == pytest.approx(
        oracle.path(matrices, 1, INF)
    )
    assert magic_norm(circuit, **options).value == pytest.approx(
        group_norm(simulated(trained, model), 1, INF)
    )


def test_relaxation_during_a_delay_counts():
    _, model = device(2)
    circuit = QuantumCircuit(2)
    circuit.delay(50, 1, unit="us")
    assert np.allclose(read(circuit, model), simulated(circuit, model))
    assert magic_norm(circuit, 1, 1, noise_model=model).value < 0.99


def test_a_wide_device_keeps_its_layers_below_the_noiseless_ones():
    backend, model = device(40)
    circuit = transpile(
        library.efficient_su2(40, reps=2), backend, optimization_level=1, initial_layout=range(40)
    )
    norms = layer_norms(read_circuit(circuit, noise_model=model), 1, INF)
    assert len(norms) == 3
    assert all(0.8 * 3**20 < norm.value < 3**20 for norm in norms)


def test_the_supremum_shows_the_noise():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    circuit.rz(Parameter("b"), 0)
    model = everywhere(noise.depolarizing_error(0.1, 1), "ry", "rz")
    assert product_norm(circuit, noise_model=model).value == pytest.approx(0.81 * 3**0.5)
    assert product_norm(circuit, 2, 2, unital=True, noise_model=model).value == pytest.approx(0.81)


def test_gates_do_not_cancel_across_noise():
    circuit = QuantumCircuit(1)
    circuit.t(0)
    circuit.tdg(0)
    model = everywhere(noise.pauli_error([("I", 0.9), ("X", 0.1)]), "t")
    expected = simulated(circuit, model)
    assert abs(expected[1, 2]) == pytest.approx(0.1)
    assert np.allclose(read(circuit, model), expected)
    found = analyze(circuit, p=0.5, noise_model=model).magic.value
    assert found == pytest.approx(group_norm(expected, 0.5, INF)) and found > 1.5


def test_readout_errors():
    model = noise.NoiseModel()
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.1, 0.9]])
    model.add_readout_error([[0.98, 0.02], [0.3, 0.7]], [1], warnings=False)
    errors = read_noise(model)
    for qubit, (from_zero, from_one) in enumerate([(0.8, -0.8), (0.96, -0.4)]):
        (channel,) = errors.readout(qubit)
        assert channel.matrix[3] @ [[1, 1], [0, 0], [0, 0], [1, -1]] == pytest.approx(
            [from_zero, from_one]
        )
    circuit = library.real_amplitudes(2, reps=1)
    assert any("do not act" in line for line in analyze(circuit, noise_model=model).assumptions)
    circuit.measure_all()
    assert any(
        "act on the measured" in line for line in analyze(circuit, noise_model=model).assumptions
    )
    model.add_readout_error(np.eye(4)[::-1], [0, 1], warnings=False)
    with pytest.raises(MagicBoundsError, match="one readout error"):
        analyze(circuit, noise_model=model)


def labelled(operation):
    operation = operation.to_mutable()
    operation.label = "tag"
    return operation


def namesake(name, gate):
    body = QuantumCircuit(gate.num_qubits, name=name)
    body.append(gate, body.qubits)
    return body.decompose().to_gate()


REWRITTEN = [
    *(gate(ctrl_state=0) for gate in (library.CXGate, library.CYGate, library.CZGate)),
    *(gate(0.7, ctrl_state=0) for gate in (library.CRYGate, library.CPhaseGate, library.CRZGate)),
    library.CSXGate(ctrl_state=0),
    library.CUGate(0.1, 0.2, 0.3, 0.4, ctrl_state=0),
    *(library.CCXGate(ctrl_state=state) for state in range(3)),
    library.CCZGate(ctrl_state=1),
    library.MCXGate(3, ctrl_state=2),
    library.MCPhaseGate(0.4, 2, ctrl_state=2),
    library.Initialize("-l1"),
    library.Initialize("r+0"),
    library.Initialize(5, num_qubits=3),
    library.Initialize([0.6, 0.8]),
    library.Initialize([0.6, 0, 0.8j, 0]),
    library.DiagonalGate([1, 1j, -1, 1]),
    library.UCGate([np.eye(2), library.HGate().to_matrix()]),
    library.UnitaryGate(library.CRYGate(0.3).to_matrix()),
    namesake("swap", library.SwapGate()),
]


@pytest.mark.parametrize("label", [False, True])
@pytest.mark.parametrize("operation", REWRITTEN, ids=lambda operation: operation.name)
def test_errors_follow_what_aer_rewrites(operation, label):
    """Each name has its own unitary error, so one run of Aer shows where they all went."""
    widths = dict.fromkeys(["x", "h", "s", "sdg", "reset", "tag", "initialize", "mcx"], 1)
    widths |= dict.fromkeys(["cx", "cy", "cz", "cp", "swap"], 2) | {"ccx": 3}
    widths.setdefault(operation.name, 1)
    widths.setdefault(operation.name.split("_o")[0], operation.num_qubits)
    model = noise.NoiseModel()
    for seed, (key, width) in enumerate(widths.items()):
        error = noise.coherent_unitary_error(random_unitary(2**width, seed=seed).data)
        model.add_all_qubit_quantum_error(error, key)
    qubits = [2, 0, 3, 1][: operation.num_qubits]
    circuit = QuantumCircuit(4)
    for qubit in range(4):
        circuit.ry(0.4 + qubit, qubit)
    circuit.append(labelled(operation) if label else operation, qubits)
    paulis = pauli_basis(4)
    found = read(circuit, model) @ [not pauli.x.any() for pauli in paulis]
    circuit.save_density_matrix()
    result = AerSimulator(method="statevector", noise_model=model).run(circuit, shots=1).result()
    state = result.data()["density_matrix"]
    assert np.allclose(found, [state.expectation_value(pauli).real for pauli in paulis])


@pytest.mark.parametrize(
    "operation",
    [
        library.CSwapGate(ctrl_state=0),
        namesake("h", library.TGate()),
        library.UCGate([np.eye(2), library.HGate().to_matrix()], up_to_diagonal=True),
    ],
)
def test_a_gate_that_aer_runs_as_another_is_refused(operation):
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.append(operation, circuit.qubits)
    with pytest.raises(MagicBoundsError, match="Aer runs another gate"):
        read(circuit, everywhere(DAMPING, "x"))


def test_the_report_names_the_gates_without_errors():
    report = analyze(library.real_amplitudes(2), noise_model=everywhere(LOPSIDED, "cx"))
    assert any("Some gates get no error: ry." in line for line in report.assumptions)


def test_the_report_says_when_no_error_matches():
    report = analyze(library.real_amplitudes(2), noise_model=everywhere(DAMPING, "sx"))
    assert any("No error of the noise model matches" in line for line in report.assumptions)


def test_a_wide_lindblad_error_is_read_by_its_generators():
    circuit = QuantumCircuit(12)
    labels = ["I" * j + "Z" + "I" * (11 - j) for j in range(12)]
    circuit.append(noise.PauliLindbladError(labels, [0.1] * 12), range(12))
    assert magic_norm(circuit, 1, 1).value == pytest.approx(((1 + np.exp(-0.2)) / 2) ** 12)


def test_a_superoperator_instruction():
    circuit = QuantumCircuit(1)
    circuit.append(Instruction("superop", 1, 0, [DAMPING.to_quantumchannel().data]), [0])
    assert np.allclose(read(circuit), transfer(DAMPING))


def test_what_cannot_be_read_is_refused():
    circuit = QuantumCircuit(1)
    circuit.append(library.XGate(label="tag"), [0])
    with_pass = noise.NoiseModel()
    with_pass._custom_noise_passes.append(noise.LocalNoisePass(lambda *_: DAMPING))
    for model, message in [
        ("ibm", "Pass an Aer NoiseModel"),
        (with_pass, "LocalNoisePass"),
        (everywhere(LOPSIDED, "tag"), "acts on 2 qubits"),
        (everywhere(noise.PauliLindbladError(["X"], [-0.1]), "tag"), "not negative"),
    ]:
        with pytest.raises(MagicBoundsError, match=message):
            magic_norm(circuit, noise_model=model)
    with pytest.raises(MagicBoundsError, match="preserve the trace"):
        magic_norm(Instruction("kraus", 1, 0, [np.eye(2) / 2]))
    with pytest.raises(MagicBoundsError, match="limit for a channel"):
        magic_norm(noise.PauliError(["I" * 6, "X" * 6], [0.5, 0.5]))
    with pytest.raises(MagicBoundsError, match="The noise on 'x'"):
        analyze(circuit, noise_model=everywhere(DAMPING, "tag"), unital=True)


@pytest.mark.parametrize("p", [0.5, 1, 1.5])
@pytest.mark.parametrize("free", [False, True])
def test_qubits_with_different_noise_each_get_their_own_norm(p, free):
    """Factors that differ only in their noise are measured together, as one stack."""

    def build(rates):
        circuit, model = QuantumCircuit(len(rates)), noise.NoiseModel()
        for qubit, rate in enumerate(rates):
            model.add_quantum_error(noise.amplitude_damping_error(rate), "ry", [qubit])
            circuit.ry(Parameter(f"t{qubit}") if free else 0.4, qubit)
            circuit.rz(0.3, qubit)
            circuit.ry(0.9, qubit)
        return circuit, model

    def log2(rates):
        circuit, model = build(rates)
        return magic_norm(circuit, p=p, q=2, noise_model=model).log2

    rates = [0.05, 0.4, 0.8]
    assert log2(rates) == pytest.approx(sum(log2([rate]) for rate in rates))
    circuit, model = build(rates)
    for angles in np.random.default_rng(0).uniform(0, 6, (5 if free else 1, 3)):
        bound = circuit.assign_parameters(angles[: circuit.num_parameters])
        truth = np.log2(group_norm(simulated(bound, model), p, 2))
        assert truth <= log2(rates) + 1e-9 if free else truth == pytest.approx(log2(rates))


def test_groups_with_different_noise_may_hold_equal_factors_without_any():
    def build(rates):
        circuit = QuantumCircuit(2 * len(rates))
        for j, rate in enumerate(rates):
            circuit.rz(Parameter(f"a{j}"), 2 * j)
            circuit.append(noise.amplitude_damping_error(rate).to_instruction(), [2 * j + 1])
            circuit.cx(2 * j, 2 * j + 1)
            circuit.rz(Parameter(f"b{j}"), 2 * j)
        return circuit

    assert magic_norm(build([0.1, 0.2])).value == pytest.approx(2)  # √2 for each RZ axis
