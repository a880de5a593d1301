from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    efficient_su2,
    pauli_two_design,
    z_feature_map,
    zz_feature_map,
)
from qiskit.quantum_info import Pauli, SparsePauliOp, Statevector, random_pauli_list
from qiskit_aer import noise
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.ml import check_qnn
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.trainability.deep_variance import deep_variance
from qiskit_magic_bounds.trainability.sampled_variance import clifford_moments
from tests.ml.small_models import codes
from tests.ml.tutorials import estimator, ra, sampler


def terms_of(operator):
    return read_operator(operator, "")[0]


def rotations(generators, encoded=False):
    width = generators[0].num_qubits
    circuit = QuantumCircuit(width)
    if encoded:
        for qubit, feature in enumerate(ParameterVector("x", width)):
            circuit.ry(feature, qubit)
    for generator, weight in zip(generators, ParameterVector("w", len(generators)), strict=True):
        circuit.append(PauliEvolutionGate(generator, weight / 2), range(width))
    return circuit


def dense_values(generators, observable, state, angles):
    """⟨observable⟩ for each row of angles, cycling through the generators."""
    states = np.tile(state, (len(angles), 1)).astype(complex)
    spectra = [np.linalg.eigh(generator.to_matrix()) for generator in generators]
    for j, column in enumerate(angles.T):
        values, vectors = spectra[j % len(spectra)]
        states = (states @ vectors.conj() * np.exp(-0.5j * column[:, None] * values)) @ vectors.T
    return np.einsum("si,ij,sj->s", states.conj(), observable.to_matrix(), states).real


def random_strings(width, count, seed):
    found = random_pauli_list(width, 4 * count, seed=seed, phase=False)
    return [SparsePauliOp(string) for string in found if string.x.any() or string.z.any()][:count]


@pytest.mark.parametrize("seed", range(6))
def test_clifford_sampling_gives_the_variances_over_all_angles(seed):
    generators = random_strings(2, 5, seed)
    observable = SparsePauliOp.sum(
        [c * s for c, s in zip((1, -0.7, 0.5, 0.9), random_strings(2, 4, seed + 50), strict=True)]
    )
    # Three angles a weight integrate a trigonometric polynomial of degree 2 exactly.
    grid = np.array([*product(0.3 + np.arange(3) * 2 * np.pi / 3, repeat=5)])

    def values(angles):
        return dense_values(generators, observable, np.eye(4)[0], angles)

    slopes = [(values(grid + step) - values(grid - step)) / 2 for step in np.eye(5) * np.pi / 2]
    form = read_circuit(rotations(generators)).form
    sums, squares = clifford_moments(
        form.ansatz,
        form.frame.pull_sum(terms_of(observable)),
        [0.5] * 5,
        num_samples=20_000,
        rng=np.random.default_rng(0),
    )
    truth = [values(grid).var(), *np.var(slopes, axis=1)]
    assert (np.abs(sums - 20_000 * np.array(truth)) <= 4 * np.sqrt(squares) + 2).all()


def test_clifford_sampling_agrees_with_simulation_on_data(monkeypatch):
    encoding = QuantumCircuit(3)
    for qubit, feature in enumerate(ParameterVector("x", 3)):
        encoding.ry(feature, qubit)
    qnn = estimator(encoding, efficient_su2(3, reps=1), "IIZ")
    rows = np.random.default_rng(0).uniform(0, 1, (20, 3))
    sampled = check_qnn(qnn, rows).variances.value
    monkeypatch.setitem(costs.CHECK, "sampled_variance", 0)
    simulated = check_qnn(qnn, rows).variances.value
    assert sampled != simulated
    assert sampled.value == pytest.approx(simulated.value, abs=4 * simulated.error)


def test_a_hundred_qubits():
    rows = np.random.default_rng(0).uniform(0, 1, (10, 100))
    encoding, ansatz = (
        z_feature_map(100, reps=1),
        efficient_su2(100, reps=1, entanglement="pairwise"),
    )
    local = check_qnn(estimator(encoding, ansatz, "I" * 99 + "Z"), rows)
    assert "barren_plateau" not in codes(local) and local.variances.value.value > 0.05
    assert len(local.dead_weights) > 380
    flat = check_qnn(sampler(encoding, ansatz), rows)
    assert "barren_plateau" in codes(flat, "warning") and flat.variances.unseen
    assert 0 < flat.variances.value.value < 1e-4


def sums(*groups):
    return [SparsePauliOp(group.split()) for group in groups]


@pytest.mark.parametrize(
    ("generators", "observable"),
    [
        (sums("XII", "IXI", "IIX", "ZZI", "IZZ"), SparsePauliOp(["IXI", "ZZI"], [1, 0.5])),
        (sums("YII", "IYI", "IIY", "XYI", "IZY", "YXZ", "YZI", "IYX"), SparsePauliOp("ZZZ")),
        (sums("XII IXI IIX", "ZZI IZZ"), SparsePauliOp(["ZZI", "IZZ"])),
        (sums("XI", "IX", "ZZ", "YY"), SparsePauliOp(["XI", "IX"], [1, 0.6])),
    ],
)
def test_deep_variance_is_that_of_deep_circuits(generators, observable):
    rng, circuit = np.random.default_rng(0), rotations(generators, encoded=True)
    row = rng.uniform(0, 2, circuit.num_qubits)
    state = Statevector(circuit.assign_parameters([0] * len(generators) + list(row))).data
    angles = rng.uniform(0, 4 * np.pi, (4000, 25 * len(generators)))
    found = deep_variance(read_circuit(circuit), terms_of(observable), row[None])
    assert found.value == pytest.approx(
        dense_values(generators, observable, state, angles).var(), rel=0.08
    )


def test_ragones_formula_is_refused_outside_the_algebra():
    model = read_circuit(rotations(sums("XII IXI IIX", "ZZI IZZ"), encoded=True))
    with pytest.raises(NotApplicableError, match="not in it"):
        deep_variance(model, terms_of(Pauli("ZII")), np.ones((1, 3)))


def test_cap_without_data_is_above_the_variance_in_any_state():
    capped = 0
    for seed in range(60):
        generators = random_strings(4, 6 + seed % 4, seed)
        terms = terms_of(random_strings(4, 1, seed + 500)[0])
        model = read_circuit(rotations(generators, encoded=True))
        try:
            cap = deep_variance(model, terms, None)
        except NotApplicableError:
            continue
        capped += 1
        for row in np.random.default_rng(seed).integers(4, size=(3, 1, 4)) * np.pi / 2:
            assert deep_variance(model, terms, row).value <= cap.value < 0.3
    assert capped > 30


def test_check_gives_the_deep_limit():
    rows = np.random.default_rng(0).uniform(0, 1, (5, 3))
    check = check_qnn(estimator(zz_feature_map(3), efficient_su2(3, reps=8)), rows)
    assert check.deep_variance.value == pytest.approx(1 / 9)
    assert check.variances.value.value == pytest.approx(1 / 9, rel=0.1)
    wide = check_qnn(estimator(z_feature_map(30), ra(30, 30)))
    assert wide.deep_variance.kind == "upper" and wide.deep_variance.log2 == pytest.approx(-29)


def on_aer(error, gates):
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(error, gates)
    return EstimatorV2(options={"backend_options": {"noise_model": model}})


def without_inputs(circuit, observable, **options):
    options |= {"input_params": [], "weight_params": circuit.parameters}
    return EstimatorQNN(circuit=circuit, observables=observable, default_precision=0, **options)


@pytest.mark.parametrize(
    "error",
    [
        noise.pauli_error([("II", 0.7), ("XZ", 0.2), ("IY", 0.1)]),
        noise.amplitude_damping_error(0.4).tensor(noise.reset_error(0.1, 0.2)),
        noise.coherent_unitary_error(PauliEvolutionGate(Pauli("YX"), 0.15).to_matrix()).compose(
            noise.amplitude_damping_error(0.3), [1]
        ),
    ],
)
def test_sampled_variances_under_noise_are_those_of_aer(error, monkeypatch):
    circuit, w = QuantumCircuit(2), ParameterVector("w", 4)
    circuit.sx(0)
    circuit.ry(w[0], 1)
    circuit.cx(0, 1)
    circuit.rx(w[1], 0)
    circuit.sdg(1)
    circuit.ry(w[2], 1)
    circuit.cx(1, 0)
    circuit.h(1)
    circuit.ry(w[3], 0)
    circuit.cx(0, 1)
    observable = SparsePauliOp(["ZI", "IZ", "XY", "ZZ"], [1, -0.7, 0.5, 0.9])
    qnn = without_inputs(circuit, observable, estimator=on_aer(error, "cx"))
    grid = np.array([*product(0.3 + np.arange(3) * 2 * np.pi / 3, repeat=4)])

    def values(angles):
        return qnn.estimator.run([(circuit, observable, angles)]).result()[0].data.evs

    slopes = [(values(grid + step) - values(grid - step)) / 2 for step in np.eye(4) * np.pi / 2]
    monkeypatch.setitem(costs.CHECK, "simulated_variance", 0)
    check = check_qnn(qnn)
    value, gradient = check.variances.value, check.variances.gradient
    assert value.error < 0.08 * value.value
    assert value.value == pytest.approx(values(grid).var(), abs=4 * value.error)
    assert gradient.value == pytest.approx(np.var(slopes, axis=1).max(), abs=4 * gradient.error)
    assert check.deep_variance is None


def test_noise_makes_a_plateau_in_a_wide_circuit():
    circuit, observable = ra(12, 4, entanglement="pairwise"), SparsePauliOp("IIIIIZIIIIII")
    assert "barren_plateau" not in codes(check_qnn(without_inputs(circuit, observable)))
    noisy = without_inputs(
        circuit, observable, estimator=on_aer(noise.depolarizing_error(0.4, 2), "cx")
    )
    assert "barren_plateau" in codes(check_qnn(noisy))


def test_coherent_errors_that_cannot_be_sampled_are_named(monkeypatch):
    error = noise.coherent_unitary_error(PauliEvolutionGate(Pauli("X"), 0.4).to_matrix())
    monkeypatch.setitem(costs.CHECK, "simulated_variance", 0)
    check = check_qnn(without_inputs(ra(3, 5), SparsePauliOp("ZZZ"), estimator=on_aer(error, "ry")))
    assert check.variances is None and "barren_plateau" not in codes(check)
    assert any("coherent errors" in finding.message for finding in check.findings)


@pytest.mark.parametrize("middle", [False, True])
def test_deep_variance_with_fixed_gates_that_are_not_clifford(middle):
    circuit = pauli_two_design(4, reps=20, seed=2)
    if middle:
        circuit.t(circuit.qubits)
        circuit.compose(efficient_su2(4, reps=1, parameter_prefix="φ"), inplace=True)
    check = check_qnn(without_inputs(circuit, SparsePauliOp(["IIZZ", "XIII"], [1, 2])))
    assert check.deep_variance.value == pytest.approx(5 / 17)


def test_fixed_rotations_at_the_start_belong_to_the_state():
    generators = sums("XII", "IXI", "IIX", "ZZI", "IZZ")
    start = QuantumCircuit(3)
    for qubit in range(3):
        start.ry(0.5 + 0.2 * qubit, qubit)
    observable = SparsePauliOp("IXI")
    found = deep_variance(
        read_circuit(start.compose(rotations(generators))), terms_of(observable), None
    )
    angles = np.random.default_rng(0).uniform(0, 4 * np.pi, (4000, 100))
    truth = dense_values(generators, observable, Statevector(start).data, angles).var()
    assert found.value == pytest.approx(truth, rel=0.08)
