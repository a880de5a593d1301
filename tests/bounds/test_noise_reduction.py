"""Bounds under noise, against density matrices that Qiskit alone computes."""

import itertools

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import (
    RXGate,
    RYGate,
    efficient_su2,
    real_amplitudes,
    z_feature_map,
    zz_feature_map,
)
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import (
    DensityMatrix,
    Kraus,
    Operator,
    SparsePauliOp,
    SuperOp,
    pauli_basis,
    random_quantum_channel,
    random_statevector,
)
from qiskit.transpiler import CouplingMap
from qiskit_aer import noise

from qiskit_magic_bounds import MagicBoundsError, analyze
from qiskit_magic_bounds.bounds import catalogue
from qiskit_magic_bounds.bounds.orbit import ellipsoid
from qiskit_magic_bounds.bounds.shared import noise_reduction
from qiskit_magic_bounds.bounds.shared.cancel_across_noise import without_fixed_rotations
from qiskit_magic_bounds.bounds.shared.cones import too_wide_for_noise, whole_cone
from qiskit_magic_bounds.bounds.shared.noise_reduction import harmless_probability, remainder
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.pauli.strings import from_label
from qiskit_magic_bounds.report import cache
from qiskit_magic_bounds.simulate.simulator import Simulator
from tests.bounds.soundness import attained, violations
from tests.bounds.suprema import pose
from tests.simulate.cases import Case


def damping(rate):
    return SuperOp(noise.amplitude_damping_error(rate).to_quantumchannel())


def some_channel(rng, width, strength):
    """Mix the identity with a random channel, or damp, or turn by a small angle."""
    kind = rng.integers(3)
    if kind == 0:
        other = SuperOp(random_quantum_channel(2**width, rank=2, seed=rng))
        return (1 - strength) * SuperOp(np.eye(4**width)) + strength * other
    # A channel with one Kraus operator would become a gate.
    turn = 0.9 * SuperOp(RXGate(strength)) + 0.1 * SuperOp(np.eye(4))
    single = damping(strength) if kind == 1 else turn
    return single.tensor(single) if width == 2 else single


def twirl(channel):
    paulis = [SuperOp(pauli) for pauli in pauli_basis(channel.num_qubits)]
    return SuperOp(np.mean([p.compose(channel).compose(p).data for p in paulis], axis=0))


def noisy_model(seed, strength, *, change=lambda channel: channel, late_input=False):
    """Three qubits. With ``late_input``, only a channel holds the last input behind a weight."""
    rng = np.random.default_rng(seed)
    circuit, x, w = QuantumCircuit(3), ParameterVector("x", 3), ParameterVector("w", 4)

    def error(*qubits):
        circuit.append(Kraus(change(some_channel(rng, len(qubits), strength))), qubits)

    circuit.ry(x[0], 0)
    circuit.ry(x[1], 1)
    circuit.cx(0, 1)
    if late_input:
        circuit.rx(w[0], 1)
        error(1, 2)
    circuit.ry(x[2], 2)
    if not late_input:
        circuit.rx(w[0], 1)
    circuit.cx(2, 1)
    error(2, 1)
    circuit.ry(w[1], 1)
    circuit.ry(w[2 if seed % 2 else 1], 0)
    circuit.cz(0, 1)
    error(0, 1)
    circuit.rx(w[3], 1)
    error(1)
    return circuit


def outputs(circuit, observable, weights, data):
    """The parameters sort as the weights and then the inputs."""
    rows = [[circuit.assign_parameters([*w, *x]) for x in data] for w in weights]
    return np.array(
        [[DensityMatrix(c).expectation_value(observable).real for c in r] for r in rows]
    )


def complexity(values):
    signs = np.array(list(itertools.product((1, -1), repeat=values.shape[1])))
    return np.abs(signs @ values.T).max(axis=1).mean() / values.shape[1]


SUM = SparsePauliOp(["IZI", "ZIX", "III"], [1.0, -0.4, 0.3])


@pytest.mark.parametrize("seed", range(6))
def test_a_remainder_moves_no_state_further_than_its_norm(seed):
    rng = np.random.default_rng(seed)
    channel = some_channel(rng, 2, 0.2)
    circuit = QuantumCircuit(2)
    circuit.append(Kraus(channel), [0, 1])
    (step,) = pose(circuit).model.form.ansatz
    states = [DensityMatrix(random_statevector(16, seed=rng)) for _ in range(20)]
    moved = [s.evolve(channel, [0, 1]).data - s.evolve(twirl(channel), [0, 1]).data for s in states]
    largest = max(np.abs(np.linalg.eigvalsh(matrix)).sum() for matrix in moved)
    assert largest <= remainder(step).norm <= 2.5 * largest


def test_the_probability_of_a_harmless_error():
    circuit = QuantumCircuit(2)
    circuit.append(
        noise.pauli_error([("II", 0.6), ("IX", 0.25), ("ZY", 0.1), ("XI", 0.05)]), [0, 1]
    )
    (step,) = pose(circuit).model.form.ansatz
    kept = [None, [], ["IX"], ["IZ"], ["ZI"], ["IY", "ZI"]]
    found = [harmless_probability(step, k and list(map(from_label, k))) for k in kept]
    assert found == pytest.approx([0.6, 1.0, 0.9, 0.65, 0.95, 0.7])


@pytest.mark.parametrize("seed", range(8))
def test_the_coefficients_stay_in_the_ellipsoid(seed):
    rng = np.random.default_rng(seed)
    circuit, w = QuantumCircuit(2), iter(ParameterVector("w", 3))
    for gate, qubits in [(circuit.ry, [0]), (circuit.rzx, [1, 0]), (circuit.rx, [seed % 2])]:
        gate(next(w), *qubits)
        wires = rng.permutation(2)[: rng.integers(1, 3)].tolist()
        circuit.append(Kraus(some_channel(rng, len(wires), rng.uniform(0, 0.9))), wires)
    observable = SparsePauliOp(["IZ", "XY"], [0.8, 0.6 * (seed % 2)]).simplify()
    observable /= np.linalg.norm(observable.coeffs)
    problem = pose(circuit, observable=observable)
    axes = ellipsoid(whole_cone(problem), Budget(1e9))
    for weights in rng.uniform(-4, 4, (10, 3)):
        kraus = Kraus(SuperOp(circuit.assign_parameters(weights))).data
        back = sum(k.conj().T @ observable.to_matrix() @ k for k in kraus)
        terms = SparsePauliOp.from_operator(Operator(back), atol=1e-9).to_list()
        assert sum(abs(c) ** 2 / axes[from_label(label)] for label, c in terms) <= 1 + 1e-7


@pytest.mark.parametrize("late_input", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_twirling_changes_the_model_by_no_more_than_the_excess(seed, late_input):
    true, simpler = (
        noisy_model(seed, 0.03, change=change, late_input=late_input)
        for change in (lambda channel: channel, twirl)
    )
    rng = np.random.default_rng(seed)
    data, weights = rng.uniform(0, 6, (3, 3)), rng.uniform(0, 6, (5, true.num_parameters - 3))
    change = outputs(true, SUM, weights, data) - outputs(simpler, SUM, weights, data)
    error = noise_reduction._Twirl(pose(true, observable=SUM), with_encoding=False).error
    assert 1e-3 < np.abs(change).max() <= sum(part.size for part in error) < 0.5
    assert complexity(change) <= sum(part.at(3) for part in error)


def test_twirling_an_encoding_costs_what_it_changes():
    """Damping moves each ⟨Z⟩ by exactly γ, so the excess can be no smaller."""
    circuit, x, w = QuantumCircuit(1), ParameterVector("x", 1), ParameterVector("w", 1)
    circuit.ry(x[0], 0)
    circuit.append(Kraus(damping(0.01)), [0])
    circuit.ry(w[0], 0)
    (part,) = noise_reduction._Twirl(pose(circuit), with_encoding=True).error
    assert part == pytest.approx((0.01, 0.01))


def test_an_uneven_readout_error_adds_its_bias_over_the_root_of_the_samples():
    circuit = z_feature_map(2).compose(real_amplitudes(2, reps=2))
    clean = analyze(circuit, observable="IZ", num_samples=400).bounds["orbit"].value
    circuit.measure_all()
    model = noise.NoiseModel()
    model.add_all_qubit_readout_error([[0.99, 0.01], [0.05, 0.95]])
    problem = pose(circuit, observable="IZ", noise_model=model)
    error = noise_reduction._Twirl(problem, with_encoding=False).error
    assert sum(part.at(400) for part in error) == pytest.approx(0.04 / 20)
    assert analyze(circuit, observable="IZ", num_samples=400, noise_model=model).best.value < clean


@pytest.mark.parametrize("late_input", [False, True])
@pytest.mark.parametrize("strength", [1e-5, 0.004, 0.05, 0.6])
@pytest.mark.parametrize("seed", range(3))
def test_no_bound_is_below_the_exact_complexity(seed, strength, late_input):
    circuit = noisy_model(seed, strength, late_input=late_input)
    data = np.random.default_rng(seed).uniform(0, 6, (4, 3))
    observable = SUM if seed else SparsePauliOp("IZI")
    inputs = [p for p in circuit.parameters if p.name.startswith("x")]
    report = analyze(circuit, observable=observable, data=data, budget=1e9)
    truth = attained(Case(circuit, observable, data, inputs, {}, frozenset()))
    assert violations(report, truth) == {}
    assert strength > 0.01 or {"orbit", "spectral"} <= report.bounds.keys()


def test_an_error_that_negates_an_input_is_paid_for():
    """Without errors the two inputs cancel, and the data say that the model is constant."""
    circuit, x, w = QuantumCircuit(2), ParameterVector("x", 1), ParameterVector("w", 1)
    circuit.ry(x[0], 0)
    circuit.ry(w[0], 1)
    circuit.append(noise.pauli_error([("II", 0.7), ("XZ", 0.3)]), [0, 1])
    circuit.ry(-x[0], 0)
    data, observable = np.full((4, 1), np.pi / 4), SparsePauliOp("XX")
    truth = complexity(outputs(circuit, observable, [[np.pi / 2]], data))
    report = analyze(circuit, observable=observable, data=data)
    assert truth > 0.1 and violations(report, truth) == {}
    assert report.bounds["spectral"].value < 2 * truth


def everywhere(error):
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(error, ["h", "p", "ry", "rx"])
    model.add_all_qubit_quantum_error(error.tensor(error), ["cx", "rzz"])
    return model


def shared_weights():
    circuit, w = zz_feature_map(3, reps=1), ParameterVector("w", 4)
    for layer in range(2):
        circuit.rzz(w[2 * layer], [0, 1], [1, 2])
        circuit.rx(w[2 * layer + 1], range(3))
    return circuit


@pytest.mark.parametrize(
    "circuit",
    [
        shared_weights(),
        zz_feature_map(8, reps=1, entanglement="linear").compose(
            real_amplitudes(8, reps=1, entanglement="pairwise")
        ),
    ],
)
def test_faint_damping_changes_little_and_strong_noise_lowers_the_bound(circuit):
    width = circuit.num_qubits
    options = {
        "observable": "I" * (width - 2) + "ZI",
        "data": np.random.default_rng(0).uniform(0, np.pi, (100, width)),
        "budget": 5e9,
    }
    clean = analyze(circuit, **options).best.value
    faint, strong = noise.amplitude_damping_error(1e-6), noise.depolarizing_error(0.3, 1)
    found = [analyze(circuit, noise_model=everywhere(e), **options).best for e in (faint, strong)]
    assert found[0].value == pytest.approx(clean, rel=0.03)
    assert found[1].value < clean / 2


def test_a_routed_circuit_on_a_device_keeps_its_bound():
    fake = pytest.importorskip("qiskit_ibm_runtime.fake_provider")
    backend = fake.FakeManilaV2()
    circuit = z_feature_map(4).compose(real_amplitudes(4, reps=1, entanglement="pairwise"))
    routed = transpile(circuit, backend, initial_layout=[0, 2, 1, 3], seed_transpiler=1)
    assert routed.count_ops()["cx"] > 3
    options = {"observable": "IIZI", "data": np.random.default_rng(0).uniform(0, 3, (200, 4))}
    noisy = analyze(routed, noise_model=noise.NoiseModel.from_backend(backend), **options)
    assert noisy.best.value < 1.5 * analyze(circuit, **options).best.value


@pytest.mark.parametrize("seed", range(4))
def test_cancelling_fixed_rotations_across_noise_keeps_the_model(seed):
    rng = np.random.default_rng(seed)
    written = zz_feature_map(3, reps=1).compose(real_amplitudes(3, reps=1, entanglement="full"))
    written.s(seed % 3)
    line, basis = [[0, 1], [1, 2]], ["rz", "sx", "x", ("ecr", "cz")[seed % 2]]
    routed = transpile(written, coupling_map=line, basis_gates=basis, seed_transpiler=seed)
    circuit = QuantumCircuit(3)
    for item in routed.data:
        qubits = [routed.find_bit(qubit).index for qubit in item.qubits]
        circuit.append(item.operation, qubits)
        if len(qubits) == 2 or rng.random() < 0.1:
            circuit.append(Kraus(some_channel(rng, len(qubits), 0.05)), qubits[::-1])
    circuit.rz(0.4, 0)
    circuit.append(Kraus(damping(0.1)), [0])
    circuit.cx(0, 1)
    circuit.rz(-0.4, 0)
    problem = pose(circuit, observable=SUM)
    model = without_fixed_rotations(problem).model
    for form, fixed in [(problem.model.form, True), (model.form, False)]:
        assert any(s.fixed_angle is not None for s in form.encoding + form.ansatz) == fixed
    data, weights = rng.uniform(0, 3, (2, 3)), rng.uniform(0, 6, (2, 6))
    bound = [[circuit.assign_parameters([*x, *w]) for x in data] for w in weights]
    truth = [[DensityMatrix(c).expectation_value(SUM).real for c in row] for row in bound]
    values = Simulator(model, [problem.observable.terms], data).values(weights)[:, :, 0]
    assert values == pytest.approx(np.array(truth), abs=1e-10)


def test_a_fixed_rotation_that_does_not_cancel_stays():
    circuit = noisy_model(0, 0.1)
    circuit.t(1)
    problem = pose(circuit)
    assert without_fixed_rotations(problem) is problem


def test_only_the_measured_wires_need_their_rotations_to_cancel():
    circuit = zz_feature_map(3, reps=1).compose(real_amplitudes(3, reps=1))
    circuit.rz(0.4, 0)
    circuit.append(Kraus(damping(0.1)), [0])
    circuit.cx(0, 1)
    circuit.rx(0.7, 1)
    circuit.append(Kraus(damping(0.2)), [1])
    circuit.cx(1, 2)
    circuit.rz(-0.4, 0)
    observable = SparsePauliOp("IIX")
    problem = pose(circuit, observable=observable)
    form = (model := without_fixed_rotations(problem).model).form
    assert all(step.fixed_angle is None for step in form.encoding + form.ansatz)
    rng = np.random.default_rng(0)
    data, weights = rng.uniform(0, 3, (2, 3)), rng.uniform(0, 6, (2, 6))
    bound = [[circuit.assign_parameters([*x, *w]) for x in data] for w in weights]
    truth = [[DensityMatrix(c).expectation_value(observable).real for c in row] for row in bound]
    values = Simulator(model, [problem.observable.terms], data).values(weights)[:, :, 0]
    assert values == pytest.approx(np.array(truth), abs=1e-10)


@pytest.mark.parametrize("local", [False, True])
def test_noise_is_followed_on_a_wide_device_only_where_a_bound_can_be_useful(local):
    backend = GenericBackendV2(44, coupling_map=CouplingMap.from_line(44), seed=1)
    written = z_feature_map(44, reps=1).compose(efficient_su2(44, reps=1, entanglement="pairwise"))
    circuit = transpile(written, backend, initial_layout=range(44), seed_transpiler=0)
    options = {"observable": "I" * 43 + "Z" if local else None, "num_samples": 1000}
    noisy = {"noise_model": noise.NoiseModel.from_backend(backend), **options}
    assert too_wide_for_noise(pose(circuit, **noisy)) != local
    quiet, report = analyze(circuit, **options), analyze(circuit, **noisy)
    if local:
        assert report.bounds["orbit"].value < 1.1 * quiet.bounds["orbit"].value < 0.1
    else:
        assert quiet.bounds["orbit"].value > 1e4


def test_a_trace_of_coherent_error_does_not_lower_the_bound():
    """Entries this small leave a channel Pauli for the light cone, but not for the ellipsoid."""

    def bound(angle):
        x, weights = ParameterVector("x", 7), iter(ParameterVector("θ", 6))
        circuit, turn = QuantumCircuit(7), RXGate(angle).to_matrix() @ RYGate(angle).to_matrix()
        error = Kraus([k @ turn for k in Kraus(noise.depolarizing_error(0.002, 1)).data])
        for qubit in range(7):
            circuit.ry(x[qubit], qubit)
        for qubit in range(1, 5):
            circuit.rzx(next(weights), qubit, 0)
        for qubit in (5, 6):
            circuit.rz(next(weights), qubit)
            circuit.append(error.to_instruction(), [qubit])
        return analyze(circuit, observable="ZZIIIIZ", num_samples=10_000).bounds["orbit"].value

    assert bound(5e-14) >= bound(0) * (1 - 1e-9)


def test_a_report_without_memory_is_refused(monkeypatch):
    def fail(*_):
        raise MemoryError

    circuit = noisy_model(0, 0.1)
    monkeypatch.setitem(catalogue.THEOREMS, "orbit", fail)
    with pytest.raises(MagicBoundsError, match="too little memory"):
        analyze(circuit, num_samples=10)
    monkeypatch.undo()
    monkeypatch.setattr(cache, "layer_norms", lambda *_, **__: fail())
    with pytest.raises(MagicBoundsError, match="too little memory"):
        analyze(circuit, num_samples=10)
