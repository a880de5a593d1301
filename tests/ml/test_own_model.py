"""A guarantee is about the model that the user holds, or it is refused."""

import copy
import pickletools
from importlib.metadata import version
from types import SimpleNamespace

import dill
import numpy as np
import pandas as pd
import pytest
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import z_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.algorithms import (
    QSVC,
    NeuralNetworkClassifier,
    NeuralNetworkRegressor,
    PegasosQSVC,
)
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import ADAM, COBYLA, SPSA
from qiskit_machine_learning.primitives import QMLSampler
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import TrainingMonitor, certify, check_qnn, fit_certified
from qiskit_magic_bounds.ml.certificates.rounding import Rounding
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.holdout import require_unseen
from qiskit_magic_bounds.ml.training_set.labelled_model import read_labelled
from qiskit_magic_bounds.ml.training_set.verification import agrees
from tests.ml.small_models import blobs, kernel, line_data, line_network, line_sampler, stay_at
from tests.ml.tutorials import connector, estimator, line_regressor, ra

ROWS, SIGNS = line_data(120)
BITS = ((1 - SIGNS) / 2).astype(int)


def true_error(weight):
    """The error of sign(cos(x + w)) against sign(sin x), for uniform x."""
    return abs((weight + np.pi / 2 + np.pi) % (2 * np.pi) - np.pi) / np.pi


def classifier(optimizer, start=0.0, kind=NeuralNetworkClassifier):
    return kind(line_regressor(), optimizer=optimizer, initial_point=np.array([start]))


def fitted(kind=NeuralNetworkClassifier):
    return classifier(stay_at([-1.5]), kind=kind).fit(ROWS, SIGNS)


def test_rounding_fails_no_more_often_than_delta():
    failures = 0
    for seed in range(60):
        rows, labels = line_data(25, seed)
        bound = Rounding(
            read_labelled(adapt(line_regressor()), Sample.read(rows, labels), TaskOptions())
        )
        weights = np.random.default_rng(seed).uniform(-9, 9, 12)
        failures += any(bound(np.array([w]), 0.5).value < true_error(w) for w in weights)
    assert failures <= 30 and bound(np.array([-1.5]), 0.5).value < 0.5


@pytest.mark.parametrize("seed", range(5))
def test_no_output_is_further_from_its_code_word_than_the_slack(seed):
    """With all labels right at w, the rows within the slack are the only errors of the word."""
    rng = np.random.default_rng(seed)
    qnn = estimator(z_feature_map(2, reps=1), ra(2, 2), SparsePauliOp(["ZI", "XX"], [2, -1]))
    rows, weights = rng.uniform(0, 3, (150, 2)), rng.uniform(-20, 20, 6)
    wrong = -np.sign(qnn.forward(rows, weights))[:, 0]
    assert certify(qnn, rows, wrong, weights=weights, budget=0).error_bound == 1
    assert certify(qnn, rows, -wrong, weights=weights, budget=0).error_bound < 0.6


@pytest.mark.parametrize("method", ["predict", "_validate_output", "_validate_input", "instance"])
def test_another_prediction_rule_is_refused(method):
    model = fitted()
    changes = {
        "predict": lambda self, rows: -NeuralNetworkClassifier.predict(self, rows),
        "_validate_output": lambda self, labels: np.abs(labels),
        "_validate_input": lambda self, rows, y=None: (rows + 1, y),
    }
    if method == "instance":
        model.predict = lambda rows: np.ones(len(rows))
    else:
        model.__class__ = type("Own", (NeuralNetworkClassifier,), {method: changes[method]})
    for call in (certify, fit_certified):
        with pytest.raises(MagicBoundsError, match="its own predict"):
            call(model, ROWS, SIGNS)
    assert model.weights[0] == -1.5


def test_a_rule_that_agrees_on_the_rows_gets_the_held_out_bound_only():
    class Logged(NeuralNetworkClassifier):
        def predict(self, rows):
            return super().predict(rows)

    certificate = certify(fitted(Logged), ROWS, SIGNS, holdout=line_data(200, seed=1))
    assert set(certificate.guarantees) == {"trivial", "holdout"} and certificate.error_bound < 0.1


def test_a_regressor_that_rescales_its_predictions_is_refused():
    class Scaled(NeuralNetworkRegressor):
        def predict(self, rows):
            return 1.01 * super().predict(rows)

    with pytest.raises(MagicBoundsError, match="its own predict"):
        certify(fitted(Scaled), ROWS, np.sin(ROWS))


def patch_library(monkeypatch, sampler, change):
    """Only the outputs can show that the library's own class was changed."""
    run = type(sampler).run
    monkeypatch.setattr(
        type(sampler), "run", lambda self, pubs: run(self, [(c, change(v)) for c, v in pubs])
    )


@pytest.mark.parametrize("noise", [{}, {"default_shots": 200}])
def test_a_primitive_that_was_patched_is_caught_by_its_outputs(noise, monkeypatch):
    qnn = line_sampler(sampler=StatevectorSampler(**noise) if noise else None)
    assert certify(qnn, ROWS, BITS, weights=[-1.5]).error_bound < 0.4
    patch_library(monkeypatch, qnn.sampler, lambda values: values + 0.1)
    with pytest.raises(MagicBoundsError, match="differ from those of the model as we read it"):
        certify(qnn, ROWS, BITS, weights=[-1.5])


def test_honest_noise_agrees():
    rng = np.random.default_rng(0)
    for count in (1, 10, 1000):
        assert all(agrees(rng.normal(0, 0.1, (count, 3)), 0.1, 0) for _ in range(200))
    assert not agrees(rng.normal(0.08, 0.1, (1000, 1)), 0.1, 0)


def test_a_forward_that_mixes_the_batch_is_refused():
    class Centred(EstimatorQNN):
        def _forward(self, rows, weights):
            return super()._forward(rows - rows.mean(), weights)

    plain = line_regressor()
    names = {"input_params": plain.input_params, "weight_params": plain.weight_params}
    with pytest.raises(MagicBoundsError, match="row by row"):
        certify(Centred(circuit=plain.circuit, **names), ROWS, SIGNS, weights=[-1.5])


@pytest.mark.parametrize("seed", [3, 8])
@pytest.mark.parametrize("primitive", ["estimator", "aer sampler"])
def test_a_seed_gives_one_rule_for_single_rows(primitive, seed):
    if primitive == "estimator":
        qnn = line_regressor(estimator=StatevectorEstimator(seed=seed), default_precision=0.5)
        labels, held = SIGNS, line_data(150, seed=1)
    else:
        qnn = line_sampler(sampler=SamplerV2(default_shots=1, seed=seed))
        rows, signs = line_data(150, seed=1)
        labels, held = BITS, (rows, (1 - signs) / 2)
    certificate = certify(qnn, ROWS, labels, weights=[-1.5], holdout=held, budget=0)
    alone = np.vstack([qnn.forward(row, [-1.5]) for row in ROWS])
    for outputs in (alone, qnn.forward(ROWS, [-1.5])):
        predicted = np.sign(outputs[:, 0]) if primitive == "estimator" else outputs.argmax(axis=1)
        assert np.mean(predicted != labels) <= certificate.training_error
    assert "fixed seed" in str(certificate)


@pytest.mark.parametrize("change", ["shuffled", "most", "single precision", "one row in five"])
def test_held_out_rows_that_trained_are_refused(change):
    new, new_signs = line_data(400, seed=1)
    held = {
        "shuffled": (ROWS[::-1], SIGNS[::-1]),
        "most": (np.vstack((ROWS[:4], new[:1])), np.r_[SIGNS[:4], new_signs[:1]]),
        "single precision": (ROWS[:50].astype(np.float32), SIGNS[:50]),
        "one row in five": (np.vstack((ROWS[:100], new)), np.r_[SIGNS[:100], new_signs]),
    }[change]
    with pytest.raises(MagicBoundsError, match="holds the training rows"):
        certify(fitted(), ROWS, SIGNS, holdout=held)


@pytest.mark.parametrize("values", [2, 30, 300, 10_000])
def test_data_that_merely_has_duplicates_passes(values):
    for seed in range(8):
        rows = np.random.default_rng(seed).choice(np.linspace(-3, 3, values), (160, 1))
        labels = np.sign(np.sin(rows[:, 0]))
        options = {"weights": [-1.5], "holdout": (rows[100:], labels[100:]), "budget": 0}
        assert certify(line_regressor(), rows[:100], labels[:100], **options).error_bound < 0.2


def test_a_machine_knows_the_rows_that_it_was_fitted_on():
    rows, labels = blobs(30)
    model = QSVC(quantum_kernel=kernel()).fit(rows, labels)
    with pytest.raises(MagicBoundsError, match="holds the training rows"):
        certify(model, *blobs(30, seed=1), holdout=(rows, labels))


@pytest.mark.parametrize("shots", [None, 2000])
def test_pegasos_on_a_shuffled_index_is_refused(shots):
    rows, labels = blobs(40)
    series = pd.Series(labels).sample(frac=1, random_state=0)
    model = PegasosQSVC(kernel(shots=shots), C=100, num_steps=40, seed=0)
    model.fit(rows[series.index], series)
    with pytest.raises(MagicBoundsError, match="shuffled index"):
        certify(model, rows, labels)
    assert not check_qnn(model, rows, labels).kernel_bounds.get("kernel_margin")
    assert fit_certified(model, rows[series.index], series).training_error == 0


def test_a_fidelity_that_runs_another_feature_map_is_refused():
    rows, labels = blobs(8)
    first, second = (z_feature_map(2, reps=reps) for reps in (2, 1))
    fidelity = ComputeUncompute(QMLSampler())
    own = FidelityQuantumKernel(feature_map=second, fidelity=fidelity)
    own.evaluate(rows[:2])
    FidelityQuantumKernel(feature_map=first, fidelity=fidelity).evaluate(rows[:2])
    key, other = fidelity._circuit_cache
    fidelity._circuit_cache[key] = fidelity._circuit_cache[other]
    assert "kernel_margin" not in check_qnn(own, rows, labels).kernel_bounds
    with pytest.raises(MagicBoundsError, match="another feature map"):
        certify(QSVC(quantum_kernel=own).fit(rows, labels), rows, labels)


@pytest.mark.parametrize("layer", ["Dropout", "BatchNorm1d"])
def test_a_module_in_training_mode_is_refused(layer):
    torch = pytest.importorskip("torch")
    extra = torch.nn.Dropout() if layer == "Dropout" else torch.nn.BatchNorm1d(1)
    model = torch.nn.Sequential(connector(line_regressor()), extra)
    with pytest.raises(MagicBoundsError, match=r"model.eval\(\)"):
        certify(model, ROWS, SIGNS, holdout=line_data(20, seed=1))
    assert "holdout" in certify(model.eval(), ROWS, SIGNS, holdout=line_data(20, 1)).guarantees


def test_a_hook_on_a_connector_is_run():
    model = connector(line_regressor())
    before = certify(model, ROWS, SIGNS).training_error
    model.register_forward_hook(lambda module, inputs, outputs: -outputs)
    after = certify(model, ROWS, SIGNS)
    assert after.training_error == pytest.approx(1 - before) and after.error_bound == 1


OPTIMIZERS = {
    "COBYLA": lambda: COBYLA(maxiter=5),
    "SPSA": lambda: SPSA(maxiter=3, learning_rate=1.0, perturbation=0.2),
    "ADAM": lambda: ADAM(maxiter=2, lr=0.8),
    "a last leap": lambda: lambda fun, x0, jac: (fun(x0), stay_at([1.0])(fun, x0))[1],
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_certificates_cover_their_steps_and_what_fit_keeps(name):
    model = classifier(OPTIMIZERS[name](), -1.4)
    monitor = TrainingMonitor(model, ROWS, SIGNS)
    model.fit(ROWS, SIGNS)
    assert all(true_error(step.weights[0]) <= step.certificate.value for step in monitor.history)
    assert true_error(model.weights[0]) <= monitor.history[-1].certificate.value


@pytest.mark.parametrize("start", [-0.9, 0.3, 1.4])
def test_patience_keeps_the_least_loss(start):
    model = classifier(COBYLA(), start)
    monitor = TrainingMonitor(model, ROWS, SIGNS, patience=4)
    model.fit(ROWS, SIGNS)
    least = min(monitor.history, key=lambda step: step.loss).weights
    assert model.weights == pytest.approx(least, abs=0 if monitor.stopped else 1e-3)
    assert true_error(model.weights[0]) < 0.05


def test_a_stop_at_the_very_last_step_is_kept():
    model = classifier(OPTIMIZERS["a last leap"](), -1.4)
    TrainingMonitor(model, ROWS, SIGNS, stop_when=lambda step: True)
    assert model.fit(ROWS, SIGNS).weights[0] == -1.4


@pytest.mark.parametrize(("rows", "labels"), [(ROWS / 2, SIGNS), (ROWS, -SIGNS)])
def test_the_monitor_notices_other_rows_or_labels(rows, labels):
    model, alone = (classifier(COBYLA(maxiter=6), -1.4) for _ in range(2))
    monitor = TrainingMonitor(model, ROWS, SIGNS)
    with pytest.warns(UserWarning, match="other rows"):
        model.fit(rows, labels)
    assert model.weights == alone.fit(rows, labels).weights
    assert {step.certificate.value for step in monitor.history} == {1}
    assert np.isnan(monitor.history[0].training_error) and "other rows" in str(monitor)
    model.fit(ROWS[::-3], SIGNS[::-3])  # a part of its rows is fine
    assert monitor.history[6].certificate.value < 0.4


@pytest.mark.parametrize("fault", ["own predict", "pooled", "patched"])
def test_the_monitor_shares_the_checks(fault, monkeypatch):
    qnn, kind = line_sampler(), NeuralNetworkClassifier
    if fault == "own predict":
        kind = type("Own", (kind,), {"predict": lambda self, rows: np.zeros(len(rows))})
    elif fault == "pooled":
        circuit = qnn.circuit.copy()
        circuit.add_register(ClassicalRegister(1, "c"))
        circuit.measure(0, 0)
        names = {"input_params": qnn.input_params, "weight_params": qnn.weight_params}
        qnn = SamplerQNN(circuit=circuit, **names)
    else:
        patch_library(monkeypatch, qnn.sampler, lambda values: -values[::-1])
    model = kind(qnn, optimizer=COBYLA(maxiter=3), initial_point=np.array([-1.5]))
    monitor = TrainingMonitor(model, ROWS, BITS)
    model.fit(ROWS, BITS)
    assert {step.certificate.value for step in monitor.history} == {1}
    assert "no guarantee" in str(monitor)


def test_rows_that_stopped_training_are_not_held_out():
    model, held = classifier(COBYLA()), line_data(40, seed=1)
    TrainingMonitor(model, ROWS, SIGNS, holdout=held, stop_when=lambda s: s.holdout_error < 0.2)
    with pytest.raises(MagicBoundsError, match="the monitor stopped"):
        certify(model.fit(ROWS, SIGNS), ROWS, SIGNS, holdout=held)


def test_a_shallow_copy_trains_by_itself():
    model = classifier(COBYLA(maxiter=4))
    monitor = TrainingMonitor(model, ROWS, SIGNS)
    twin = copy.copy(model)
    twin.optimizer = COBYLA(maxiter=9)
    assert twin.fit(ROWS, SIGNS).fit_result.nfev == 9 and not monitor.history
    with pytest.raises(MagicBoundsError, match="No monitor"):
        TrainingMonitor.of(twin)


def test_a_saved_model_names_public_classes_only():
    saved = []
    model = classifier(SPSA(maxiter=2, learning_rate=0.1, perturbation=0.1))
    monitor = TrainingMonitor(model, ROWS, SIGNS, holdout=line_data(9, seed=1), patience=9)
    model.optimizer.callback = Saver(model, saved)
    saved.append(dill.dumps(model.fit(ROWS, SIGNS)))
    for data in saved:
        texts = {arg for _, arg, _ in pickletools.genops(data) if isinstance(arg, str)}
        assert {t for t in texts if "qiskit_magic_bounds" in t} == {"qiskit_magic_bounds.ml"}
    assert TrainingMonitor.of(dill.loads(saved[-1])).rows() == monitor.rows()


class Saver:
    """A callback that saves the model in the middle of fit."""

    def __init__(self, model, saved):
        self.model, self.saved = model, saved

    def __call__(self, *arguments):
        self.saved.append(dill.dumps(self.model))

    def __reduce__(self):
        return str, ()


def test_a_weight_that_acts_only_on_negative_inputs_is_not_dead():
    a, b, w = map(Parameter, "abw")
    circuit = QuantumCircuit(2)
    circuit.ry(np.pi / 2 * (1 - a.sign()), 0)
    circuit.ry(b, 1)
    circuit.cry(w, 0, 1)
    qnn = EstimatorQNN(
        circuit=circuit, observables=SparsePauliOp("ZI"), input_params=[a, b], weight_params=[w]
    )
    rows = np.random.default_rng(0).uniform(-3, 3, (300, 2))
    labels = np.sign(np.cos(rows[:, 1]))
    error = (qnn.forward(rows, [3.1])[:, 0] * labels <= 0).mean()
    assert certify(qnn, rows, labels, weights=[3.1]).error_bound > error > 0.4


@pytest.mark.parametrize("form", ["oversampled", "shuffled", "rounded"])
def test_training_rows_in_disguise_are_not_held_out(form):
    rng = np.random.default_rng(0)
    rows, labels = rng.uniform(0, 6, (60, 2)), rng.integers(0, 2, 60)
    used = np.arange(60) if form == "rounded" else rng.integers(0, 60, 180)
    held = rng.permutation(used) if form == "shuffled" else np.arange(60)
    model = QSVC(quantum_kernel=kernel()).fit(rows[used], labels[used])
    with pytest.raises(MagicBoundsError, match="holds the training rows"):
        certify(model, rows[used], labels[used], holdout=(rows[held].round(4), labels[held]))


@pytest.mark.parametrize("values", [2, 30, 1000, None])
def test_fresh_rows_pass_however_often_they_repeat(values):
    rng = np.random.default_rng(0)
    for held, seen in [(10, 500), (300, 300), (2000, 50)] * 10:
        rows = rng.zipf(1.5, held + seen) % values if values else rng.normal(size=held + seen)
        require_unseen(1.0 * rows[:held, None], 1.0 * rows[held:, None])


def test_a_subclass_inside_a_hybrid_is_run():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    class WithDropout(TorchConnector):
        def forward(self, x):
            return super().forward(torch.nn.functional.dropout(x, 0.7, self.training))

    class Normalising(EstimatorQNN):
        def forward(self, x, w):
            return super().forward(np.asarray(x) / np.abs(x).max(), w)

    normalising = torch.nn.Sequential(TorchConnector(line_network(Normalising))).eval()
    for model in (WithDropout(line_network()), normalising):
        with pytest.raises(MagicBoundsError, match="another model"):
            certify(model, ROWS[:60], SIGNS[:60], holdout=(ROWS[60:], SIGNS[60:]))


def test_a_hybrid_may_embed_integers_and_keep_its_features():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    class Hybrid(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = torch.nn.Embedding.from_pretrained(torch.tensor(ROWS).float(), False)
            self.quantum = TorchConnector(line_network(), initial_weights=[-np.pi / 2])

        def forward(self, x):
            self.features = self.embedding(x).flatten(1)
            return self.quantum(self.features)

    model, index = Hybrid().eval(), torch.arange(120)[:, None]
    model(index)
    found = certify(model, index[:60], SIGNS[:60], holdout=(index[60:], SIGNS[60:]))
    assert found.error_bound == pytest.approx(1 - 0.05 ** (1 / 60))


def test_a_step_of_spsa_has_its_own_loss():
    optimizer = SPSA(maxiter=5, learning_rate=2.5, perturbation=0.05)
    model = NeuralNetworkClassifier(line_network(), optimizer=optimizer, initial_point=[-1.2])
    monitor = TrainingMonitor(model, ROWS[:8], SIGNS[:8])
    model.fit(ROWS[:8], SIGNS[:8])
    losses = [((np.cos(ROWS[:8, 0] + s.weights) - SIGNS[:8]) ** 2).mean() for s in monitor.history]
    assert [step.loss for step in monitor.history] == pytest.approx(losses)


def test_an_objective_of_the_users_is_watched_without_a_guarantee():
    class Regularised(NeuralNetworkClassifier):
        def _create_objective(self, X, y):
            plain = super()._create_objective(X, y)
            return SimpleNamespace(objective=lambda w: plain.objective(w) + w @ w, gradient=None)

    model = Regularised(line_network(), optimizer=COBYLA(maxiter=4))
    monitor = TrainingMonitor(model, ROWS, SIGNS)
    with pytest.warns(UserWarning, match="objective of its own"):
        model.fit(ROWS, SIGNS)
    assert [step.certificate.value for step in monitor.history] == [1] * 4


def test_a_missing_private_attribute_names_the_version():
    qnn = line_network()
    del qnn._circuit
    with pytest.raises(MagicBoundsError, match=version("qiskit-machine-learning")):
        check_qnn(qnn)
