"""Large inputs are taken in pieces, or refused before their time and memory are spent."""

import tracemalloc

import numpy as np
import pytest
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import QSVC, QSVR
from qiskit_machine_learning.kernels import FidelityQuantumKernel, FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from scipy.spatial import KDTree

from qiskit_magic_bounds import MagicBoundsError, estimate_rademacher
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.ml import accelerate, certify, fit_certified
from qiskit_magic_bounds.ml.certificates import rounding
from qiskit_magic_bounds.ml.fitting import networks
from qiskit_magic_bounds.ml.training_set import labelled_model
from qiskit_magic_bounds.ml.training_set.holdout import require_unseen
from qiskit_magic_bounds.simulate.simulator import Simulator
from tests.ml.small_models import line_data, line_network


def network(kind, width, reps=1, uploads=1, ansatz=real_amplitudes, **options):
    encoding, weights = z_feature_map(width, reps=1), []
    circuit = encoding.copy_empty_like()
    for upload in range(uploads):
        layer = ansatz(width, reps=reps, parameter_prefix=f"w{upload}")
        circuit = circuit.compose(encoding).compose(layer)
        weights += layer.parameters
    return kind(circuit=circuit, input_params=encoding.parameters, weight_params=weights, **options)


def data(count, width):
    rows = np.random.default_rng(0).uniform(0, 3, (count, width))
    return rows, np.sign(np.cos(2 * rows[:, 0]))


def out_of_memory(*arguments, **options):
    raise MemoryError


def test_a_slow_primitive_is_compared_on_two_rows_only(monkeypatch):
    batches, forward = [], EstimatorQNN._forward

    def counting(qnn, rows, weights):
        batches.append(len(rows))
        return forward(qnn, rows, weights)

    monkeypatch.setattr(EstimatorQNN, "_forward", counting)
    rows, signs = line_data(50)
    certify(line_network(), rows, signs, weights=[-1.5])
    assert max(batches) == 50
    batches.clear()
    monkeypatch.setattr(labelled_model, "_COMPARED_SECONDS", 0.0)
    certify(line_network(), rows, signs, weights=[-1.5])
    assert batches == [2]


@pytest.mark.parametrize("uploads", [1, 2])
def test_pieces_give_the_certificate_of_the_whole(uploads, monkeypatch):
    qnn = network(EstimatorQNN, 2, uploads=uploads, default_precision=0)
    weights, rows = np.linspace(0.3, 2, qnn.num_weights), data(400, 2)[0]
    labels = np.sign(qnn.forward(rows, weights))[:, 0]
    whole = certify(qnn, rows, labels, weights=weights, budget=1e8).guarantees["rounding"]
    monkeypatch.setattr(labelled_model, "_VALUES_AT_ONCE", 3000)
    monkeypatch.setattr(rounding, "_SLOPES_AT_ONCE", 1000)
    pieces = certify(qnn, rows, labels, weights=weights, budget=1e8).guarantees["rounding"]
    assert pieces.error_bound == pytest.approx(whole.error_bound) and whole.error_bound < 0.5
    assert pieces.detail == whole.detail


def test_many_rows_take_little_memory():
    qnn, (rows, signs) = network(EstimatorQNN, 2, default_precision=0), data(50_000, 2)
    certify(qnn, rows[:50], signs[:50], weights=np.arange(4.0), budget=1e8)
    tracemalloc.start()
    try:
        certify(qnn, rows, signs, weights=np.arange(4.0), budget=2e9)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6


def test_costly_training_takes_fewer_rows_and_splits(monkeypatch):
    sizes, train = [], networks.Trainer.train

    def recording(trainer, *arguments):
        sizes.append(len(trainer.labelled.rows))
        return train(trainer, *arguments)

    monkeypatch.setattr(networks.Trainer, "train", recording)
    monkeypatch.setattr(costs, "TRAINING", 1e7)
    qnn = network(EstimatorQNN, 3, reps=3, ansatz=efficient_su2, default_precision=0)
    rows, signs = data(2000, 3)[0], np.random.default_rng(1).choice([-1, 1], 2000)
    certificate = fit_certified(qnn, rows, signs)
    assert len(sizes) < 3 and max(sizes) < 600 and len(certificate.held_out) >= 900
    wrong = np.sign(accelerate(qnn).forward(rows, certificate.weights))[:, 0] != signs
    assert certificate.holdout_error == pytest.approx(wrong[certificate.held_out].mean())


def test_accelerated_results_that_cannot_fit_are_refused():
    fast = accelerate(network(SamplerQNN, 11))
    with pytest.raises(MagicBoundsError, match=r"204,800,000 numbers.*fewer rows"):
        fast.forward(data(100_000, 11)[0], np.ones(22))
    with pytest.raises(MagicBoundsError, match="90,112,000 numbers"):
        fast.backward(data(2000, 11)[0], np.ones(22))
    kernel = accelerate(FidelityQuantumKernel(feature_map=z_feature_map(2)))
    with pytest.raises(MagicBoundsError, match="between 100,000 and 100,000 rows"):
        kernel.evaluate(data(100_000, 2)[0])


@pytest.mark.parametrize("kind", [QSVC, QSVR])
def test_kernel_machines_on_too_many_rows_are_refused(kind):
    options = {"label_range": (-9, 9)} if kind is QSVR else {}
    machine = kind(quantum_kernel=FidelityStatevectorKernel(feature_map=z_feature_map(2), shots=99))
    with pytest.raises(MagicBoundsError, match=r"kernel matrix between 100,000.*fewer rows"):
        fit_certified(machine, *data(100_000, 2), **options)


def test_a_picture_that_does_not_fit_leaves_the_others(monkeypatch, caplog):
    monkeypatch.setattr("qiskit_magic_bounds.simulate.backends.statevector.MAX_NUMBERS", 1)
    rows = line_data(5)[0]
    with caplog.at_level("INFO", logger="qiskit_magic_bounds.simulate"):
        assert np.allclose(accelerate(line_network()).forward(rows, [0.3]), np.cos(rows + 0.3))
    assert "chose the engine" in caplog.text and "vectors" not in caplog.text


def test_a_process_without_memory_gets_a_refusal(monkeypatch):
    qnn, (rows, signs) = line_network(), line_data(30)
    fast = accelerate(qnn)
    monkeypatch.setattr(Simulator, "values", out_of_memory)
    for call in (certify, fit_certified):
        with pytest.raises(MagicBoundsError, match="too little memory"):
            call(qnn, rows, signs, weights=[0.3])
    with pytest.raises(MagicBoundsError, match="in memory"):
        fast.forward(rows, [0.3])
    with pytest.raises(MagicBoundsError, match="too little memory"):
        estimate_rademacher(qnn.circuit, rows)


def test_equal_rows_are_looked_up_once(monkeypatch):
    asked, query = [], KDTree.query_ball_point

    def recording(tree, rows, *arguments, **options):
        asked.append(len(rows))
        return query(tree, rows, *arguments, **options)

    monkeypatch.setattr(KDTree, "query_ball_point", recording)
    held, seen = np.random.default_rng(0).integers(2, size=(2, 2000, 3)).astype(float)
    require_unseen(held, seen)
    assert set(asked) == {8}
