"""Accelerated kernels, and the machines on them, against Qiskit Machine Learning and Aer."""

import re

import dill
import numpy as np
import pytest
from qiskit.circuit import Parameter
from qiskit.circuit.library import zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import (
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableFidelityQuantumKernel,
    TrainableFidelityStatevectorKernel,
)
from qiskit_machine_learning.kernels.algorithms import QuantumKernelTrainer
from qiskit_machine_learning.optimizers import COBYLA
from qiskit_machine_learning.primitives import QMLSampler
from qiskit_machine_learning.state_fidelities import ComputeUncompute
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.model_selection import GridSearchCV

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import Accelerated, accelerate, certify, check_qnn, restore

X = np.random.default_rng(0).uniform(0, 1, (12, 2))
Y = (X[:, 0] > 0.5).astype(int)
MAP = zz_feature_map(2, reps=2)


def assert_agree(fast, kernel, rows=X):
    for arguments in ([rows[:4]], [rows[:2], rows[1:4]], [rows[0], rows[:2]]):
        expected = kernel.evaluate(*arguments)
        np.testing.assert_allclose(fast.evaluate(*arguments), expected, atol=1e-8, strict=True)


def on_sampler(sampler, *, duplicates="off_diagonal", enforce_psd=True, **options):
    return FidelityQuantumKernel(
        feature_map=MAP,
        fidelity=ComputeUncompute(sampler, **options),
        evaluate_duplicates=duplicates,
        enforce_psd=enforce_psd,
    )


def passes():
    device = GenericBackendV2(3, seed=0)
    return generate_preset_pass_manager(1, device, initial_layout=[2, 0], seed_transpiler=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda: FidelityStatevectorKernel(feature_map=MAP),
        lambda: FidelityQuantumKernel(feature_map=MAP),
        lambda: on_sampler(QMLSampler(), local=True),
        lambda: on_sampler(QMLSampler(), pass_manager=passes()),
        lambda: on_sampler(QMLSampler(), pass_manager=passes(), local=True),
    ],
)
def test_entries_are_the_originals(build):
    kernel = build()
    fast = accelerate(kernel)
    assert isinstance(fast, type(kernel))
    assert_agree(fast, kernel)


def test_amplitude_encoding():
    kernel = FidelityStatevectorKernel(feature_map=raw_feature_vector(4))
    assert_agree(accelerate(kernel), kernel, X.reshape(-1, 4))


def test_shots_are_not_drawn():
    exact = FidelityStatevectorKernel(feature_map=MAP)
    assert_agree(accelerate(FidelityStatevectorKernel(feature_map=MAP, shots=10)), exact)
    assert_agree(accelerate(on_sampler(StatevectorSampler())), exact)


@pytest.mark.parametrize(("entanglement", "reps"), [("linear", 2), ("circular", 1)])
def test_a_shallow_chain_of_100_qubits(entanglement, reps):
    from qiskit_aer import AerSimulator

    feature_map = zz_feature_map(100, entanglement=entanglement, reps=reps)
    rng = np.random.default_rng(0)
    rows = rng.uniform(0, 3, 100) + rng.normal(0, 0.01, (3, 100))
    matrix = accelerate(FidelityStatevectorKernel(feature_map=feature_map)).evaluate(rows)
    left, right = (feature_map.assign_parameters(row) for row in rows[1:])
    circuit = left.compose(right.inverse())
    circuit.save_amplitudes_squared([0])
    result = AerSimulator(method="matrix_product_state").run(circuit, shots=1).result()
    assert 0.05 < matrix[1, 2] < 0.95
    assert matrix[1, 2] == pytest.approx(result.data()["amplitudes_squared"][0], abs=1e-7)


def test_a_wide_feature_map_that_is_no_chain_is_refused():
    with pytest.raises(MagicBoundsError, match="does not fit in memory"):
        accelerate(FidelityStatevectorKernel(feature_map=zz_feature_map(45, reps=1)))


def test_a_matrix_in_blocks(monkeypatch):
    monkeypatch.setattr("qiskit_magic_bounds.simulate.encoded_states._MOST_ROWS", 2)
    kernel = FidelityStatevectorKernel(feature_map=MAP)
    for arguments in ([X[:11]], [X[:5], X[4:]]):
        np.testing.assert_allclose(
            accelerate(kernel).evaluate(*arguments), kernel.evaluate(*arguments), atol=1e-8
        )


@pytest.mark.parametrize("duplicates", ["all", "off_diagonal", "none"])
def test_noise_is_exact(duplicates):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.1), "h")
    noise.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.2, 0.8]]))
    aer = AerSimulator(method="density_matrix", noise_model=noise)

    def entry(left, right):
        circuit = MAP.assign_parameters(left).compose(MAP.assign_parameters(right).inverse())
        circuit.save_probabilities()
        return aer.run(circuit).result().data()["probabilities"] @ np.kron([0.9, 0.2], [0.9, 0.2])

    rows = X[[0, 1, 0]]
    across = np.array([[entry(left, right) for right in rows] for left in rows])
    if duplicates == "none":
        across[(rows[:, None] == rows).all(axis=2)] = 1
    among = np.triu(across) + np.triu(across, 1).T
    if duplicates == "off_diagonal":
        np.fill_diagonal(among, 1)
    sampler = SamplerV2.from_backend(aer)
    fast = accelerate(on_sampler(sampler, duplicates=duplicates, enforce_psd=False))
    np.testing.assert_allclose(fast.evaluate(rows[:2], rows), across[:2], atol=1e-8)
    np.testing.assert_allclose(fast.evaluate(rows), among, atol=1e-8)
    machine = QSVC(quantum_kernel=fast).fit(X, Y)
    assert "kernel_margin" in certify(machine, X, Y).skipped


def test_an_indefinite_matrix_is_made_positive():
    rows = 3 * X[:8]
    raw = accelerate(on_sampler(QMLSampler(), local=True, enforce_psd=False)).evaluate(rows)
    assert np.linalg.eigvalsh(raw)[0] < -1e-3
    kernel = on_sampler(QMLSampler(), local=True)
    np.testing.assert_allclose(accelerate(kernel).evaluate(rows), kernel.evaluate(rows), atol=1e-8)


@pytest.mark.parametrize(
    "kind", [TrainableFidelityQuantumKernel, TrainableFidelityStatevectorKernel]
)
def test_a_trainable_kernel_follows_its_parameters(kind):
    circuit, angle = MAP.copy_empty_like(), Parameter("θ")
    circuit.ry(angle, [0, 1])
    kernel = kind(feature_map=circuit.compose(MAP), training_parameters=[angle])
    fast = accelerate(kernel)
    trainer = QuantumKernelTrainer(fast, optimizer=COBYLA(maxiter=5), initial_point=[0.1])
    result = trainer.fit(X, Y)
    assert kernel.parameter_values.tolist() == [None]
    assert_agree(fast, restore(fast))
    kernel.assign_training_parameters(result.optimal_point)
    assert_agree(fast, kernel)


def test_an_edit_of_the_feature_map_is_followed():
    fast = accelerate(FidelityStatevectorKernel(feature_map=MAP))
    before = fast.evaluate(X)
    fast.feature_map.rx(fast.feature_map.parameters[0], 1)
    assert abs(fast.evaluate(X) - before).max() > 0.01
    assert_agree(fast, restore(fast))


@pytest.mark.parametrize(
    "build", [QSVC, QSVR, lambda **kernel: PegasosQSVC(**kernel, num_steps=10)]
)
def test_machines_fitted_or_not(build):
    def values(machine):
        return getattr(machine, "decision_function", machine.predict)(X[::-1])

    machine = build(quantum_kernel=FidelityStatevectorKernel(feature_map=MAP))
    fast = accelerate(machine)
    for each in (fast, machine):
        algorithm_globals.random_seed = 0
        each.fit(X, Y)
    saved = dill.dumps(fast)
    assert set(re.findall(rb"qiskit_magic_bounds[\w.]*", saved)) == {b"qiskit_magic_bounds.ml"}
    for each in (fast, restore(fast), accelerate(machine), dill.loads(saved)):
        np.testing.assert_allclose(values(each), values(machine), atol=1e-6)
        if hasattr(each, "kernel"):
            assert each.kernel.__self__ is each.quantum_kernel
    assert type(restore(fast).quantum_kernel) is FidelityStatevectorKernel


def test_a_grid_search_in_processes():
    machine = QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=MAP))
    search = GridSearchCV(machine, {"C": [0.1, 10]}, cv=2)
    fast = accelerate(search).set_params(n_jobs=2).fit(X, Y)
    assert isinstance(fast.best_estimator_.quantum_kernel, Accelerated)
    scores = search.fit(X, Y).cv_results_["mean_test_score"]
    np.testing.assert_allclose(fast.cv_results_["mean_test_score"], scores)
    assert not isinstance(restore(fast).best_estimator_.quantum_kernel, Accelerated)


def test_a_machine_is_certified_as_exact():
    fast = accelerate(QSVC(quantum_kernel=on_sampler(StatevectorSampler()))).fit(X, Y)
    certificate = certify(fast, X, Y)
    assert "kernel_margin" not in certificate.skipped
    assert any("1024 shots" in line for line in certificate.assumptions)
    assert {"kernel_margin", "accelerated"} <= {f.code for f in check_qnn(fast, X, Y).findings}


class Squared(FidelityStatevectorKernel):
    def evaluate(self, x_vec, y_vec=None):
        return super().evaluate(x_vec, y_vec) ** 2


class OwnSampler(StatevectorSampler):
    pass


def with_reset():
    circuit = MAP.copy()
    circuit.reset(0)
    return FidelityStatevectorKernel(feature_map=circuit)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Squared(feature_map=MAP), r"its own evaluate\(\)"),
        (lambda: on_sampler(OwnSampler()), "cannot read the noise"),
        (with_reset, "reset"),
        (lambda: FidelityStatevectorKernel(feature_map=zz_feature_map(30)), "reach"),
        (lambda: QSVC(quantum_kernel="precomputed"), "no quantum network or kernel"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(build, message):
    with pytest.raises(MagicBoundsError, match=message):
        accelerate(build())
