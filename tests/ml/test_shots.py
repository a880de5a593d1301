"""Drawn shots have the distribution of the user's own primitive."""

import copy
import pickle

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import BackendEstimatorV2, StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.algorithms import QSVC, VQC
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import SPSA
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from qiskit_machine_learning.utils import algorithm_globals
from scipy import stats

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import TrainingMonitor, accelerate, certify, fit_certified, restore

ROW, WEIGHTS = np.array([[0.4, 1.1]]), np.array([0.3, -0.8, 1.2, 0.5])


def network(kind, **options):
    encoding, ansatz = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
    parameters = {"input_params": encoding.parameters, "weight_params": ansatz.parameters}
    return kind(circuit=encoding.compose(ansatz), **parameters, **options)


def sampler(shots):
    return StatevectorSampler(default_shots=shots, seed=np.random.default_rng(1))


def noise_model():
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.2), "ry")
    noise.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.2, 0.8]]))
    return noise


def measuring(noise=None):
    backend = AerSimulator(noise_model=noise, seed_simulator=1)
    return {"estimator": BackendEstimatorV2(backend=backend), "default_precision": 0.25}


def assert_same_distribution(ours, theirs):
    """Test each column, and their sum, which also sees how they are correlated."""
    ours, theirs = (np.reshape(table, (len(table), -1)) for table in (ours, theirs))
    for one, other in zip((*ours.T, ours.sum(1)), (*theirs.T, theirs.sum(1)), strict=True):
        assert stats.ks_2samp(one.round(9), other.round(9)).pvalue > 1e-3
        assert one.std() == pytest.approx(other.std(), rel=0.2, abs=1e-9)


NETWORKS = {
    "sampler": lambda: network(SamplerQNN, sampler=sampler(16)),
    "parity": lambda: network(
        SamplerQNN, sampler=sampler(9), interpret=lambda k: k.bit_count() % 2, output_shape=2
    ),
    "Gaussian": lambda: network(
        EstimatorQNN, estimator=StatevectorEstimator(seed=np.random.default_rng(1))
    ),
    "groups": lambda: network(
        EstimatorQNN,
        observables=SparsePauliOp(["ZI", "IZ", "ZZ", "XI", "XY", "II"], [1, 2, 1, 1, 1.5, 3]),
        **measuring(),
    ),
    "noisy terms": lambda: network(
        EstimatorQNN, observables=SparsePauliOp(["XI", "IZ"]), **measuring(noise_model())
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_scatter_as_the_originals_do(name):
    qnn = NETWORKS[name]()
    ours = accelerate(qnn, shots=True, seed=0).forward(ROW.repeat(4000, axis=0), WEIGHTS)
    assert ours.std(axis=0).min() > 0
    assert_same_distribution(ours, qnn.forward(ROW.repeat(300, axis=0), WEIGHTS))


def test_a_noisy_sampler_draws_from_its_noisy_probabilities():
    options = {"backend_options": {"noise_model": noise_model()}}
    means = network(SamplerQNN, sampler=SamplerV2(default_shots=200_000, seed=1, options=options))
    drawn = accelerate(means, shots=10, seed=0).forward(ROW.repeat(4000, axis=0), WEIGHTS)
    (expected,) = means.forward(ROW, WEIGHTS)
    assert drawn.mean(axis=0) == pytest.approx(expected, abs=0.012)
    assert drawn.var(axis=0) == pytest.approx(expected * (1 - expected) / 10, rel=0.12)


def test_a_number_of_shots_measures_an_exact_estimator():
    qnn = network(EstimatorQNN)
    state = Statevector(qnn.circuit.assign_parameters([*ROW[0], *WEIGHTS]))
    even = state.probabilities()[[0, 3]].sum()
    drawn = accelerate(qnn, shots=8, seed=0).forward(ROW.repeat(5000, axis=0), WEIGHTS)
    counts = np.bincount(np.round(4 * (drawn[:, 0] + 1)).astype(int), minlength=9)
    assert counts / 5000 == pytest.approx(stats.binom.pmf(range(9), 8, even), abs=0.02)
    assert accelerate(qnn, shots=True).forward(ROW, WEIGHTS) == pytest.approx(2 * even - 1)


def test_gradients_scatter_as_the_shift_rule_does_with_shared_weights():
    circuit, x, w = QuantumCircuit(2), Parameter("x"), ParameterVector("w", 2)
    circuit.ry(x, 0)
    circuit.ry(2 * w[0], 0)
    circuit.cry(w[1], 0, 1)
    circuit.rx(w[0] - w[1], 1)
    qnn = SamplerQNN(circuit=circuit, input_params=[x], weight_params=w, sampler=sampler(16))
    _, ours = accelerate(qnn, shots=True, seed=0).backward(np.ones((3000, 1)), WEIGHTS[:2])
    assert_same_distribution(ours, qnn.backward(np.ones((200, 1)), WEIGHTS[:2])[1])


def test_the_gradient_of_an_estimator_has_the_noise_of_its_own_primitive():
    qnn = network(EstimatorQNN, estimator=StatevectorEstimator(), input_gradients=True)
    drawn = accelerate(qnn, shots=True).backward(ROW, WEIGHTS)
    for ours, theirs in zip(drawn, qnn.backward(ROW, WEIGHTS), strict=True):
        assert ours == pytest.approx(theirs)
    with pytest.raises(MagicBoundsError, match=r"gradients in its inputs.*SPSA"):
        accelerate(qnn, shots=10).backward(ROW, WEIGHTS)


KERNELS = {
    "statevector": lambda own: FidelityStatevectorKernel(shots=16, **own),
    "sampler": lambda own: FidelityQuantumKernel(fidelity=ComputeUncompute(sampler(16)), **own),
    "local": lambda own: FidelityQuantumKernel(
        fidelity=ComputeUncompute(sampler(16), local=True), **own
    ),
}


@pytest.mark.parametrize("enforce_psd", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_matrices_scatter_as_the_originals_do(name, enforce_psd):
    algorithm_globals.random_seed = 0
    kernel = KERNELS[name]({"feature_map": z_feature_map(2, reps=1), "enforce_psd": enforce_psd})
    fast, rows = accelerate(kernel, shots=True, seed=0), np.array([[0, 0], [0.3, 0.2], [0.6, 0.4]])
    ours = np.array([fast.evaluate(rows) for _ in range(1500)])
    theirs = np.array([kernel.evaluate(rows) for _ in range(200)])
    assert_same_distribution(ours[:, [0, 1, 2], [1, 0, 0]], theirs[:, [0, 1, 2], [1, 0, 0]])
    assert np.allclose(ours, ours.transpose(0, 2, 1)) == np.allclose(
        theirs, theirs.transpose(0, 2, 1)
    )


def test_a_seed_starts_one_stream_which_a_saved_model_keeps():
    first, second = (accelerate(network(EstimatorQNN), shots=999, seed=3) for _ in range(2))
    rows = ROW.repeat(9, axis=0)
    drawn = first.forward(rows, WEIGHTS)
    assert np.array_equal(drawn, second.forward(rows, WEIGHTS))
    loaded, later = pickle.loads(pickle.dumps(first)), first.forward(rows, WEIGHTS)
    assert np.array_equal(loaded.forward(rows, WEIGHTS), later) and (later != drawn).any()
    for exact in (restore(first), accelerate(first)):
        assert np.ptp(exact.forward(rows, WEIGHTS)) < 1e-12


def halves(count, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, size=count)
    return rng.normal(0.3, 0.15, (count, 2)) + 0.8 * classes[:, None], classes


def vqc(**options):
    return VQC(feature_map=z_feature_map(2, reps=1), ansatz=real_amplitudes(2, reps=1), **options)


def machine():
    return QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1)))


@pytest.mark.parametrize(
    ("make", "signs"),
    [(vqc, False), (machine, False), (lambda: network(EstimatorQNN), True)],
    ids=["VQC", "QSVC", "estimator"],
)
def test_certificates_cover_the_shots(make, signs):
    (rows, labels), (fresh, truth) = halves(300), halves(3000, seed=1)
    if signs:
        labels, truth = 2 * labels - 1, 2 * truth - 1
    model = accelerate(make(), shots=1, seed=0)
    found = fit_certified(model, rows, labels, budget=1e9)
    exact = fit_certified(accelerate(make()), rows, labels, budget=1e9)
    twin = copy.deepcopy(model)
    again = certify(model, rows, labels, weights=found.weights if signs else None)
    if signs:
        predicted, same = (np.sign(m.forward(fresh, found.weights))[:, 0] for m in (model, twin))
    else:
        predicted, same = (np.ravel(m.predict(fresh)) for m in (model, twin))
    assert np.array_equal(predicted, same)  # certify leaves the stream where it was
    error = np.mean(predicted != truth)
    assert exact.holdout_error < error < min(found.error_bound, again.error_bound)
    assert found.error_bound < error + 0.15


def test_the_monitor_follows_spsa_on_shots():
    algorithm_globals.random_seed = 0
    (rows, labels), (fresh, truth) = halves(200), halves(2000, seed=1)
    model = accelerate(vqc(optimizer=SPSA(40), initial_point=np.zeros(4)), shots=16, seed=0)
    monitor = TrainingMonitor(model, rows, labels)
    last = model.fit(rows, labels) and monitor.history[-1]
    assert last.certificate.kind == "upper"
    assert last.training_error == pytest.approx(1 - model.score(fresh, truth), abs=0.05)
    assert last.training_error < last.certificate.value < 0.5


def test_shots_of_a_sum_over_twelve_entangled_qubits():
    encoding, ansatz = z_feature_map(12, reps=1), efficient_su2(12, reps=8)
    total = SparsePauliOp.from_sparse_list([("Z", [wire], 1) for wire in range(12)], 12)
    qnn = EstimatorQNN(
        circuit=encoding.compose(ansatz),
        observables=total,
        input_params=encoding.parameters,
        weight_params=ansatz.parameters,
    )
    rng = np.random.default_rng(0)
    row, weights = rng.random(12), rng.normal(size=qnn.num_weights)
    state = Statevector(qnn.circuit.assign_parameters([*row, *weights]))
    mean, square = (state.expectation_value(o).real for o in (total, total @ total))
    drawn = accelerate(qnn, shots=10_000, seed=0).forward(np.tile(row, (100, 1)), weights)
    deviation = np.sqrt((square - mean**2) / 10_000)
    assert drawn.mean() == pytest.approx(mean, abs=0.4 * deviation)
    assert drawn.std() == pytest.approx(deviation, rel=0.3)


def test_what_cannot_be_drawn_is_refused():
    for shots in (0, -3, 2.5, "many", None):
        with pytest.raises(MagicBoundsError, match="shots="):
            accelerate(vqc(), shots=shots)
    mixed = network(
        EstimatorQNN, observables=SparsePauliOp(["XI", "ZI"]), **measuring(noise_model())
    )
    with pytest.raises(MagicBoundsError, match="several bases"):
        accelerate(mixed, shots=True)
    total = SparsePauliOp.from_sparse_list([("Z", [wire], 1) for wire in range(13)], 13)
    encoding = z_feature_map(13, reps=1)
    wide = EstimatorQNN(circuit=encoding, observables=total, input_params=encoding.parameters)
    with pytest.raises(MagicBoundsError, match="13 qubits together"):
        accelerate(wide, shots=10)
