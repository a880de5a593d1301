"""Certificates for what people really pass, judged by each model's own predictions on new rows."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.noise import NoiseModel, amplitude_damping_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.algorithms import QSVC, QSVR, VQC, NeuralNetworkClassifier, PegasosQSVC
from qiskit_machine_learning.kernels import TrainableFidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.bounds.certificates.margins import gaussian_margin_bound
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.ml import accelerate, certify, fit_certified
from qiskit_magic_bounds.ml.certificates.rounding import Rounding
from qiskit_magic_bounds.ml.fitting.networks import Trainer
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.reading.live_weights import live_weights
from qiskit_magic_bounds.ml.reading.qnn import read_network
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.labelled_model import read_labelled
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.simulate.evolved_observables import EvolvedObservables
from tests.ml.small_models import kernel, line_data, line_sampler
from tests.ml.tutorials import line_regressor
from tests.simulate.cases import random_case


def halves(count, seed=0, flips=0.02):
    """Two noisy clusters, with independent labels."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, size=count)
    rows = rng.normal(0.3, 0.15, (count, 2)) + 0.8 * classes[:, None]
    return rows, np.array(["no", "yes"])[classes ^ (rng.random(count) < flips)]


ROWS, LABELS = halves(150)
FRESH = halves(400, seed=1)


def vqc():
    return VQC(feature_map=z_feature_map(2, reps=1), ansatz=real_amplitudes(2, reps=1))


def trainable_kernel(value=0.3):
    angle, circuit = Parameter("a"), QuantumCircuit(2)
    circuit.ry(angle, [0, 1])
    own = TrainableFidelityStatevectorKernel(
        feature_map=circuit.compose(z_feature_map(2, reps=1)), training_parameters=[angle]
    )
    own.assign_training_parameters([value])
    return own


MODELS = {
    "VQC": vqc,
    "accelerated": lambda: accelerate(vqc()),
    "QSVC": lambda: QSVC(quantum_kernel=kernel()),
    "trained kernel": lambda: QSVC(quantum_kernel=trainable_kernel()),
    "scaled VQC": lambda: make_pipeline(PCA(2), MinMaxScaler((0, 1.5)), vqc()),
    "scaled QSVC": lambda: make_pipeline(MinMaxScaler(), QSVC(quantum_kernel=kernel())),
    "search": lambda: GridSearchCV(
        make_pipeline(MinMaxScaler(), QSVC(quantum_kernel=kernel())), {"qsvc__C": [1, 9]}, cv=2
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_an_unfitted_model_is_left_as_it_was_certified(name):
    model = MODELS[name]()
    certificate = fit_certified(model, ROWS, LABELS, budget=1e9)

    def predict(rows):
        if name == "scaled VQC":  # scikit-learn's own predict needs tags that a VQC lacks
            return np.ravel(model[-1].predict(model[:-1].transform(rows)))
        return np.ravel(model.predict(rows))

    wrong = predict(ROWS) != LABELS
    assert certificate.training_error == pytest.approx(wrong.mean())
    assert certificate.holdout_error == pytest.approx(wrong[certificate.held_out].mean())
    held = wrong[certificate.held_out]
    assert certificate.error_bound >= stats.beta.isf(0.05, held.sum() + 1, (~held).sum())
    assert np.mean(predict(FRESH[0]) != FRESH[1]) < certificate.error_bound < 0.15
    assert "Langford" in certificate.statement and not certificate.advice


@pytest.mark.parametrize("name", ["trained kernel", "scaled QSVC", "search"])
def test_held_out_rows_and_earlier_training_leave_no_trace(name, monkeypatch):
    # Other rows would give another split, so the hash is held still.
    monkeypatch.setattr("qiskit_magic_bounds.ml.fitting.splits.digest", lambda *tables: b"")
    first, second = MODELS[name](), MODELS[name]().fit(*FRESH if name == "search" else halves(9, 5))
    if name == "trained kernel":
        second.quantum_kernel.assign_training_parameters([2.0])
    held = fit_certified(first, ROWS, LABELS).held_out
    moved = ROWS.copy()
    moved[held] *= 1.01
    assert np.array_equal(fit_certified(second, moved, LABELS).held_out, held)
    assert np.array_equal(first.decision_function(ROWS), second.decision_function(ROWS))


def test_a_split_does_not_start_from_the_models_weights():
    fitted = vqc()
    fit_certified(fitted, *FRESH, budget=1e8, seed=1)
    found = [fit_certified(model, ROWS, LABELS, budget=1e8) for model in (vqc(), fitted)]
    assert found[0].method == "split" and np.array_equal(found[0].weights, found[1].weights)


def test_a_scaler_fitted_on_the_rows_leaves_only_the_held_out_bound():
    model = MODELS["scaled QSVC"]().fit(pd.DataFrame(ROWS), LABELS)
    alone = certify(model, pd.DataFrame(ROWS), LABELS)
    assert alone.error_bound == 1 and "MinMaxScaler" in alone.skipped["kernel_margin"]
    assert "held-out ones would prove" in str(alone).replace("\n", " ")
    errors = int((model.predict(FRESH[0]) != FRESH[1]).sum())
    tested = certify(model, ROWS, LABELS, holdout=FRESH)
    assert tested.error_bound == pytest.approx(stats.beta.isf(0.05, errors + 1, 400 - errors))
    model[0].fit(np.vstack((ROWS, FRESH[0])))
    with pytest.raises(MagicBoundsError, match="held-out rows too"):
        certify(model, ROWS, LABELS, holdout=FRESH)


def test_a_step_that_learns_nothing_costs_nothing_unless_it_mixes_rows():
    machine = QSVC(quantum_kernel=kernel()).fit(ROWS / 2, LABELS)
    model = make_pipeline(FunctionTransformer(lambda x: x / 2), machine)
    assert (
        certify(model, ROWS, LABELS).error_bound == certify(machine, ROWS / 2, LABELS).error_bound
    )
    with pytest.raises(MagicBoundsError, match="row alone"):
        certify(make_pipeline(FunctionTransformer(lambda x: x / x.max()), machine), ROWS, LABELS)


def test_a_search_pays_for_its_candidates():
    search = GridSearchCV(QSVC(quantum_kernel=kernel()), {"C": [1, 3, 10, 30]}, cv=2).fit(
        ROWS, LABELS
    )
    alone = certify(search.best_estimator_, ROWS, LABELS, delta=0.05 / 4)
    assert certify(search, ROWS, LABELS).error_bound == pytest.approx(alone.error_bound)


def test_machines_as_trained():
    rows, labels = halves(150, flips=0)
    for own, method, most in (
        (kernel(), "compression", 0.25),
        (trainable_kernel(), "kernel_margin", 0.5),
    ):
        found = certify(QSVC(quantum_kernel=own, C=100).fit(rows, labels), rows, labels)
        assert found.method == method and found.error_bound < most
    weighted = QSVC(quantum_kernel=kernel()).fit(ROWS, LABELS, 0.01 + (LABELS == "no"))
    assert "compression" in certify(weighted, ROWS, LABELS).skipped


def test_the_margin_bound_covers_a_classifier_that_memorises():
    # On orthogonal features, any labels can be fitted with this margin, and the true error is 1/2.
    for count in (4, 30, 1000):
        assert gaussian_margin_bound(np.full((1, count), count**-0.5), 0.0, {0.0: 0.0}) >= 0.5


def test_a_kernel_regressor():
    targets, truth = np.sin(2 * ROWS[:, 0]), np.sin(2 * FRESH[0][:, 0])
    model = QSVR(quantum_kernel=kernel()).fit(ROWS, targets)
    with pytest.raises(MagicBoundsError, match="label_range"):
        certify(model, ROWS, targets)
    for call, most in ((certify, 4), (fit_certified, 0.2)):
        found = call(model, ROWS, targets, label_range=(-1, 1))
        assert found.training_error == pytest.approx(np.mean((model.predict(ROWS) - targets) ** 2))
        assert np.mean((model.predict(FRESH[0]) - truth) ** 2) < found.error_bound < most


@pytest.mark.parametrize("register", ["meas", "c"])
def test_an_autoencoders_loss_needs_no_labels(register):
    from qiskit import ClassicalRegister

    circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    circuit.ry(x + w, 0)
    circuit.add_register(ClassicalRegister(1, register))
    circuit.measure(0, 0)
    qnn = SamplerQNN(
        circuit=circuit, input_params=[x], weight_params=[w], sampler=StatevectorSampler()
    )
    rows = np.random.default_rng(0).normal(1, 0.3, (200, 1))
    for found in (certify(qnn, rows, None, weights=[-0.9]), fit_certified(qnn, rows, None)):
        true_loss = (1 - np.exp(-(0.3**2) / 2) * np.cos(1 + found.weights[0])) / 2
        assert true_loss < found.error_bound < 0.16


def test_a_hybrid_module_restarts_every_layer():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    def module():
        layers = torch.nn.Linear(2, 1), TorchConnector(line_regressor()), torch.nn.Linear(1, 2)
        return torch.nn.Sequential(*layers)

    first, second, bits = module(), module(), 1 * (LABELS == "yes")
    found = [fit_certified(model, ROWS, bits) for model in (first, second)]
    outputs = [model(torch.tensor(FRESH[0]).float()).detach().numpy() for model in (first, second)]
    assert np.array_equal(*outputs)
    assert np.mean(outputs[0].argmax(axis=1) != (FRESH[1] == "yes")) < found[0].error_bound < 0.15


def test_a_model_that_cannot_beat_guessing_says_so():
    rows, labels = np.ones((40, 1)), np.array([1, 1, -1, 1] * 10)
    with pytest.warns(UserWarning, match="no better than guessing"):
        found = fit_certified(NeuralNetworkClassifier(line_regressor()), rows, labels)
    assert found.vacuous and "guessing" in str(found)


def test_a_refusal_leaves_an_unfitted_model_unfitted():
    class Contrary(NeuralNetworkClassifier):
        def predict(self, X):
            return -super().predict(X)

    model = Contrary(line_regressor())
    before = copy.copy(vars(model))
    with pytest.raises(MagicBoundsError, match="another model"):
        fit_certified(model, *line_data(30))
    assert vars(model) == before


@pytest.mark.parametrize("kind", ["sampler", "estimator"])
def test_as_trained_under_an_aer_noise_model(kind):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.15), "ry")
    options = {"backend_options": {"noise_model": noise}}
    rows, signs = line_data(300)
    if kind == "sampler":
        qnn, labels = (
            line_sampler(sampler=SamplerV2(default_shots=101, options=options)),
            (1 - signs) / 2,
        )
        wrong = qnn.forward(rows, [-1.5]).argmax(axis=1) != labels
    else:
        plain = line_regressor()
        parameters = {"input_params": plain.input_params, "weight_params": plain.weight_params}
        qnn, labels = (
            EstimatorQNN(
                circuit=plain.circuit, estimator=EstimatorV2(options=options), **parameters
            ),
            signs,
        )
        wrong = qnn.forward(rows, [-1.5])[:, 0] * labels <= 0
    found = certify(qnn, rows, labels, weights=[-1.5])
    assert found.method == "rounding" and 0.03 < wrong.mean() < found.error_bound < 0.3
    assert found.training_error == pytest.approx(wrong.mean(), abs=0.04)


@pytest.mark.parametrize("seed", range(25))
def test_no_input_separates_two_weight_vectors_by_more_than_their_operators(seed):
    features = [("fixed", "sum"), ("channels", "shared"), ("noise_model", "nonlinear")][seed % 3]
    case = random_case(seed, num_samples=12, max_qubits=3, features=features)
    weights = np.random.default_rng(seed).normal(size=(2, len(case.weights)))
    gap = np.abs(case.outputs(weights[0]) - case.outputs(weights[1])).max()
    try:
        evolved = EvolvedObservables(case.read(), [read_operator(case.observable, "O")[0]])
    except OverBudgetError:  # no string can be seen, so the output is 0
        assert gap < 1e-12
        return
    first, second = evolved.coefficients(weights)
    assert gap <= evolved.norms(first - second).item() + 1e-12


def test_strings_that_the_encoding_never_shows_are_left_out():
    circuit = z_feature_map(1, reps=1).compose(real_amplitudes(1, reps=0))
    evolved = EvolvedObservables(read_circuit(circuit), [{(0, 1): 1.0}])
    first, second = evolved.coefficients(np.array([[1.0], [2.0]]))
    assert evolved.norms(first - second).item() == pytest.approx(np.sin(2) - np.sin(1))


@pytest.mark.parametrize("seed", range(6))
def test_under_reuploading_no_weights_in_the_ball_leave_the_slack(seed):
    rng, x, w = np.random.default_rng(seed), ParameterVector("x", 2), ParameterVector("s", 2)
    circuit = zz_feature_map(2, reps=1).assign_parameters(x).compose(efficient_su2(2, reps=0))
    circuit.cry(w[0] * x[0] + w[1] / 2, 0, 1)
    circuit.rxx(x[1] - 2 * w[1], 0, 1)
    weights = [p for p in circuit.parameters if p not in x]
    qnn = EstimatorQNN(
        circuit=circuit,
        observables=SparsePauliOp(["ZI", "XY"], [2, 1]),
        input_params=x,
        weight_params=weights[::-1],
    )
    rows = rng.uniform(-4, 4, (20, 2))
    rounding = Rounding(
        read_labelled(adapt(qnn), Sample.read(rows, np.sign(rows[:, 0])), TaskOptions())
    )
    code, radius = rounding.code, 0.5 ** (seed + 1)
    word = code.words(rng.uniform(-0.5, 0.5, (1, len(code.live))), 6)
    centre = code.weights(word[0])
    slack = rounding._slacks(centre[None], np.full((1, 1, 1), radius))[1][0]
    slopes = qnn.backward(rows, centre)[1][:, 0, code.live] * code.units
    for row, direction in enumerate(slopes):  # the steepest way is the hardest test
        moved = code.weights(word[0] + radius / 2 / np.pi * direction / np.linalg.norm(direction))
        change = abs(qnn.forward(rows[row], moved) - qnn.forward(rows[row], centre)).item()
        assert change <= slack[row].item() and (seed < 5 or slack[row].item() < 0.1 + 2 * change)


def test_reuploading_as_trained_is_not_vacuous():
    circuit, x, w = QuantumCircuit(1), Parameter("x"), ParameterVector("w", 3)
    for weight in w:
        circuit.rx(x, 0)
        circuit.ry(weight, 0)
    qnn, weights = (
        EstimatorQNN(circuit=circuit, input_params=[x], weight_params=w),
        [0.41, -1.13, 2.07],
    )
    rows = np.random.default_rng(0).uniform(-3, 3, (300, 1))
    values = qnn.forward(rows, weights)[:, 0]
    assert certify(qnn, rows, np.sign(values), weights=weights).error_bound < 0.13
    assert certify(qnn, rows, values, weights=weights).error_bound < 0.35


def test_a_weight_that_only_a_product_of_parities_sees_is_live():
    circuit, x, w = QuantumCircuit(2), Parameter("x"), Parameter("w")
    circuit.h(0)
    circuit.cx(0, 1)
    circuit.ry(x, 1)
    circuit.ry(w, 1)
    network = read_network(SamplerQNN(circuit=circuit, input_params=[x], weight_params=[w]))
    assert live_weights(network, network.ideal).all()


def test_aers_trajectories_are_not_known_noise():
    noise, plain = NoiseModel(), line_regressor()
    noise.add_all_qubit_quantum_error(amplitude_damping_error(0.15), "ry")
    circuit = QuantumCircuit(2).compose(plain.circuit, [0])
    circuit.cry(0.7, 0, 1)  # the density-matrix method lacks it
    qnn = EstimatorQNN(
        circuit=circuit,
        estimator=EstimatorV2(options={"backend_options": {"noise_model": noise}}),
        input_params=plain.input_params,
        weight_params=plain.weight_params,
        default_precision=0,
    )
    assert np.ptp(qnn.forward(np.ones((9, 1)), [0.3])) > 0
    assert not read_network(qnn).noise.known


@pytest.mark.parametrize("form", ["method", "closure", "partial"])
def test_a_fitted_step_inside_a_function_is_seen(form):
    scaler = MinMaxScaler().fit(ROWS)
    function = {
        "method": scaler.transform,
        "closure": lambda x: scaler.transform(x),
        "partial": partial(MinMaxScaler.transform, scaler),
    }[form]
    model = make_pipeline(FunctionTransformer(function), QSVC(quantum_kernel=kernel())).fit(
        ROWS, LABELS
    )
    assert certify(model, ROWS, LABELS).error_bound == 1
    with pytest.raises(MagicBoundsError, match="cannot be fitted again"):
        fit_certified(model, ROWS, LABELS)


def test_rows_that_repeat_in_every_class_are_pointed_out():
    drawn = np.random.default_rng(0).integers(30, size=240)
    with pytest.warns(UserWarning, match="oversampled"):
        fit_certified(vqc(), ROWS[drawn], LABELS[drawn], budget=1e8)


def test_frozen_layers_are_kept_and_pointed_out(monkeypatch):
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    monkeypatch.setattr("qiskit_magic_bounds.ml.fitting.torch_modules._STEPS", 40)
    frozen = torch.nn.BatchNorm1d(1).requires_grad_(False)
    frozen.running_mean += 0.25
    rows, signs = line_data(80)
    with pytest.warns(UserWarning, match="frozen parameters"):
        found = fit_certified(
            torch.nn.Sequential(frozen, TorchConnector(line_regressor())), rows, signs
        )
    assert "frozen layers" in found.statement and frozen.running_mean.item() == 0.25


def test_the_seed_fixes_pegasos():
    found = [
        fit_certified(PegasosQSVC(kernel(), C=10, num_steps=9), ROWS, LABELS) for _ in range(2)
    ]
    assert np.array_equal(found[0].weights, found[1].weights)


@pytest.mark.parametrize("name", ["VQC", "QSVC", "scaled QSVC"])
@pytest.mark.parametrize(
    "labels", [None, LABELS[:9], np.zeros((150, 3, 2))], ids=["none", "short", "cube"]
)
def test_bad_labels_are_refused(name, labels):
    with pytest.raises(MagicBoundsError, match=r"150 samples|y is None"):
        fit_certified(MODELS[name](), ROWS, labels)


def test_sparse_rows_give_the_same():
    from scipy.sparse import csr_array

    dense, sparse = (fit_certified(vqc(), x, LABELS, budget=1e8) for x in (ROWS, csr_array(ROWS)))
    assert dense.error_bound == sparse.error_bound


@pytest.mark.parametrize("fast", [False, True])
def test_a_refusal_leaves_a_classifiers_outputs_as_they_were(fast):
    model = accelerate(vqc()) if fast else vqc()
    network, weights = model.neural_network, np.arange(4.0)
    before = network.forward(ROWS[:3], weights)
    with pytest.raises(MagicBoundsError, match="different tasks"):
        fit_certified(model, ROWS, np.arange(150) % 3, loss="squared_error")
    assert model.neural_network is network and network.output_shape == (2,)
    assert np.array_equal(network.forward(ROWS[:3], weights), before)
    fit_certified(model, ROWS, np.digitize(ROWS[:, 1], [0.3, 1.0]), budget=1e9)
    assert model.predict_proba(ROWS[:3]).shape == (3, 3)


def test_a_classifier_keeps_the_network_that_it_was_given():
    network = line_regressor()
    model = NeuralNetworkClassifier(network)
    fit_certified(model, *line_data(30), budget=1e8)
    assert model.neural_network is network


def test_of_fits_with_the_same_errors_the_larger_margins_are_kept():
    """Both angles classify every row, and at the second the outputs are near ±1."""
    rows = np.random.default_rng(0).normal(np.resize([-1.5, 1.5], 40), 0.05)[:, None]
    sample = Sample.read(rows, np.sign(rows[:, 0]))
    trainer = Trainer(read_labelled(adapt(line_regressor()), sample, TaskOptions()))
    ends = np.array([[-0.2], [-np.pi / 2], [np.pi / 2]])
    assert trainer._largest_margins(trainer.labelled.task, ends, 1 / 8) == [-np.pi / 2]
