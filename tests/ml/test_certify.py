import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.noise import NoiseModel, pauli_error
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier, NeuralNetworkRegressor
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA
from scipy import stats

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.ml import certify, fit_certified
from tests.ml.small_models import (
    TEACHER,
    line_data,
    line_sampler,
    pair,
    pair_data,
    pair_values,
    stay_at,
)
from tests.ml.tutorials import (
    connector,
    estimator,
    line_regressor,
    qnn_of,
    ra,
    tutorial,
)


def test_every_guarantee_is_for_the_weights_as_they_are():
    rows, labels = pair_data(400)
    fresh, truth = pair_data(20_000, seed=1)
    for weights in (TEACHER, TEACHER + 0.3, TEACHER + 20 * np.pi, np.arange(4.0)):
        model = NeuralNetworkClassifier(pair(), optimizer=stay_at(weights)).fit(rows, labels)
        certificate = certify(model, rows, labels)
        error = np.mean(np.sign(pair_values(fresh, weights)) != truth)
        for guarantee in certificate.guarantees.values():
            assert np.array_equal(guarantee.weights, weights) and error < guarantee.error_bound
            assert guarantee.training_error == pytest.approx(1 - model.score(rows, labels))
        assert certificate.method == "rounding" and certificate.error_bound < error + 0.25
        assert np.array_equal(model.weights, weights)


def test_tight_on_two_qubits():
    rows, labels = pair_data(400)
    model = NeuralNetworkClassifier(pair(), optimizer=stay_at(TEACHER))
    rounded = fit_certified(model, rows, labels, budget=0)
    certificate = fit_certified(model, rows, labels, weights=TEACHER)
    assert np.array_equal(model.weights, certificate.weights)
    assert certificate.training_error == pytest.approx(1 - model.score(rows, labels))
    fresh, truth = pair_data(20_000, seed=1)
    error = np.mean(np.sign(pair_values(fresh, model.weights)) != truth)
    assert error < certificate.error_bound < error + 0.06
    assert math.fsum(g.delta for g in certificate.guarantees.values()) <= 0.05
    assert rounded.method == "code" and certificate.error_bound <= rounded.error_bound < 0.25
    as_it_stands = certify(model, rows, labels)
    assert math.fsum(g.delta for g in as_it_stands.guarantees.values()) <= 0.05
    assert certify(model, rows, labels, delta=1e-6).error_bound > as_it_stands.error_bound > error


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_random_labels_are_certified_no_more_often_than_delta():
    qnn, certificates = estimator(zz_feature_map(2, reps=1), ra(2, 3)), []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows, labels = rng.uniform(0, 6, (12, 2)), rng.choice((-1, 1), 12)
        certificates.append(
            fit_certified(qnn, rows, labels, weights=rng.random(8), delta=0.2, budget=3e7)
        )
    # Training does fit the noise, and the bound allows for that.
    assert np.mean([certificate.training_error for certificate in certificates]) < 0.4
    failures = sum(certificate.error_bound < 0.5 for certificate in certificates)
    assert stats.binomtest(failures, 30, 0.2, "greater").pvalue > 0.01


def test_rademacher_bounds_hold_and_bite_with_many_samples():
    qnn = line_regressor(estimator=StatevectorEstimator(), default_precision=0.01)
    rows = np.random.default_rng(0).choice((-1, 1), (40_000, 1)) * 1.2
    labels = np.sign(rows[:, 0]) * np.resize([1] * 19 + [-1], len(rows))
    found = certify(qnn, rows, labels, weights=[-1.5], budget=1e7).guarantees
    assert 0.05 < found["rounding"].error_bound < found["margin"].error_bound < 0.15
    assert found["margin"].error_bound < found["magic"].error_bound < 0.25
    found = certify(
        qnn, rows, 0.8 * labels, weights=[-1.5], task="regression", budget=1e7
    ).guarantees
    assert found["lipschitz"].training_error + 0.03 < found["lipschitz"].error_bound < 0.4
    assert found["lipschitz"].error_bound < found["magic"].error_bound < 1


@pytest.mark.parametrize("form", ["strings", "one-hot", "integers"])
@pytest.mark.parametrize("shape", [3, None])
def test_three_classes_by_the_models_own_rule(form, shape):
    rows = np.random.default_rng(0).uniform(0, np.pi, (60, 2))
    index = np.digitize(rows[:, 0], (1, 2))
    labels = {
        "strings": np.array(["z", "a", "m"]),
        "one-hot": np.eye(3),
        "integers": np.array([7, 3, 5]),
    }
    labels = labels[form][index]
    model = VQC(
        None, z_feature_map(2, reps=1), ra(2, 1), optimizer=stay_at(TEACHER), output_shape=shape
    )
    certificate = certify(model.fit(rows, labels), rows, labels, budget=2e8)
    assert certificate.training_error == pytest.approx(1 - model.score(rows, labels))
    certificate = fit_certified(model, rows, labels, budget=2e8)
    assert certificate.training_error == pytest.approx(1 - model.score(rows, labels))
    assert certificate.training_error < certificate.error_bound < 0.9
    rounded = fit_certified(model, rows, labels, budget=0)
    assert shape or rounded.weights[3] == 0  # it is dead when only qubit 0 is read


def test_ties_count_as_errors():
    rows, labels = np.zeros((50, 1)), np.ones(50)
    certificate = certify(line_regressor(), rows, labels, weights=[np.pi / 2 - 1e-12])
    assert certificate.training_error == certificate.error_bound == 1


def test_weights_without_a_period_and_with_a_long_one():
    x, w = Parameter("x"), ParameterVector("w", 2)
    circuit = QuantumCircuit(1)
    circuit.ry(w[0] * x, 0)
    circuit.ry(w[1] / 2, 0)
    qnn = EstimatorQNN(circuit=circuit, input_params=[x], weight_params=w)
    rows = np.random.default_rng(0).uniform(-1, 1, (300, 1))
    labels = np.sign(np.cos(20 * rows[:, 0] + 3.5))
    assert certify(qnn, rows, labels, weights=[20, 7]).guarantees["rounding"].error_bound < 0.2
    certificate = fit_certified(qnn, rows, labels, weights=[20, 7], budget=0)
    assert certificate.error_bound < 0.2 and certificate.weights[0] == pytest.approx(20, abs=0.5)
    certificate = certify(qnn, rows[::-1], labels[::-1], weights=certificate.weights)
    assert certificate.guarantees["margin"].error_bound == 1 and "magic" in certificate.skipped
    outside = certify(qnn, rows, labels, weights=[20, 7], budget=0, weight_range=(-1, 1))
    assert "outside weight_range" in outside.skipped["margin"]


@pytest.mark.parametrize(("loss", "power"), [("squared_error", 2), ("absolute_error", 1)])
def test_regressor(loss, power):
    def draw(count, seed):
        rng = np.random.default_rng(seed)
        rows = rng.uniform(-np.pi, np.pi, (count, 1))
        return rows, np.sin(rows[:, 0]) + rng.uniform(-0.2, 0.2, count)

    rows, labels = draw(300, 0)
    model = NeuralNetworkRegressor(line_regressor(), loss, stay_at([-1.55])).fit(rows, labels)
    fresh, truth = draw(20_000, 1)
    bounds = []
    for label_range in ((-1.2, 1.2), (-1.4, 1.4)):
        as_trained = certify(model, rows, labels, label_range=label_range)
        risk = np.mean(abs(np.cos(fresh[:, 0] + model.weights[0]) - truth) ** power)
        assert risk < as_trained.error_bound < risk + 0.45
        certificate = fit_certified(model, rows, labels, label_range=label_range)
        outputs = model.neural_network.forward(rows, certificate.weights)[:, 0]
        assert certificate.training_error == pytest.approx(np.mean(abs(outputs - labels) ** power))
        risk = np.mean(abs(np.cos(fresh[:, 0] + certificate.weights[0]) - truth) ** power)
        assert risk < certificate.error_bound < risk + 0.2
        bounds.append(certificate.error_bound)
    assert bounds[0] < bounds[1]
    for options in ({}, {"label_range": (-1.1, 2)}, {"label_range": (min(labels), max(labels))}):
        with pytest.raises(MagicBoundsError, match="label_range"):
            certify(model, rows, labels, **options)
    assert certify(model, rows, 10 * labels, label_range=(-12, 12)).error_bound > 5


def test_holdout_is_the_exact_binomial_bound():
    (rows, labels), (held, truth) = pair_data(10), pair_data(500, seed=1)
    certificate = certify(pair(), rows, labels, weights=TEACHER, holdout=(held, truth), budget=0)
    errors = np.sum(np.sign(pair_values(held, TEACHER)) != truth)
    assert certificate.method == "holdout" and np.array_equal(certificate.weights, TEACHER)
    assert certificate.error_bound == pytest.approx(stats.beta.isf(0.025, errors + 1, 500 - errors))
    assert math.fsum(g.delta for g in certificate.guarantees.values()) <= 0.05


def test_shots_raise_the_bound():
    rows, signs = line_data(300)
    labels = (1 - signs) / 2
    exact = fit_certified(line_sampler(), rows, labels, weights=[-1.5])
    qnn = line_sampler(sampler=StatevectorSampler(default_shots=1))
    noisy = fit_certified(qnn, rows, labels, weights=[-1.5])
    expected = np.mean((1 - signs * np.cos(rows[:, 0] + noisy.weights[0])) / 2)
    assert noisy.training_error == pytest.approx(expected, abs=1e-6)
    assert exact.error_bound < 0.05 < 0.5 - 1 / np.pi < noisy.error_bound < 0.3
    assert any("1 shots" in line for line in noisy.assumptions)


def test_precision_raises_the_bound():
    rows, labels = line_data(300)
    qnn = line_regressor(estimator=StatevectorEstimator(), default_precision=0.7)
    noisy = fit_certified(qnn, rows, labels, weights=[-1.5])
    margins = labels * np.cos(rows[:, 0] + noisy.weights[0])
    assert noisy.training_error == pytest.approx(stats.norm.sf(margins / 0.7).mean(), abs=1e-6)
    assert 0.2 < noisy.error_bound < 0.35
    fitted = fit_certified(qnn, rows, np.sin(rows), weights=[-1.5])
    assert fitted.training_error == pytest.approx(0.49) and fitted.error_bound > 0.49


def test_seeded_sampler_is_run_itself_and_a_generator_is_left_alone():
    rows, signs = line_data(100)
    labels = (1 - signs) / 2
    qnn = line_sampler(sampler=StatevectorSampler(default_shots=1, seed=4))
    certificate = fit_certified(qnn, rows, labels, weights=[-1.5])
    predicted = qnn.forward(rows, certificate.weights).argmax(axis=1)
    assert certificate.training_error == np.mean(predicted != labels) > 0.1
    assert "fixed seed" in certify(qnn, rows, labels, weights=[-1.5]).skipped["margin"]
    generator = np.random.default_rng(0)
    state = generator.bit_generator.state
    qnn = line_sampler(sampler=StatevectorSampler(default_shots=8, seed=generator))
    certify(qnn, rows, np.eye(2)[labels.astype(int)] / 2, weights=[-1.5])
    assert generator.bit_generator.state == state


def test_noisy_backend_is_run_itself():
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(pauli_error([("X", 0.45), ("I", 0.55)]), "ry")
    options = {"noise_model": noise, "method": "density_matrix"}
    primitive = EstimatorV2(
        options={"backend_options": options, "run_options": {"seed_simulator": 1}}
    )
    qnn = line_regressor(estimator=primitive, default_precision=0.3)
    rows, labels = line_data(200)
    certificate = fit_certified(qnn, rows, labels, weights=[-1.5], budget=1e8)
    fresh, truth = line_data(600, seed=1)
    error = np.mean(np.sign(qnn.forward(fresh, certificate.weights))[:, 0] != truth)
    assert 0.3 < error < certificate.error_bound < 1


def test_subclass_with_its_own_forward_is_run_itself():
    class Deaf(EstimatorQNN):
        def _forward(self, input_data, weights):
            return super()._forward(0 * input_data, weights)

    plain = line_regressor()
    qnn = Deaf(
        circuit=plain.circuit, input_params=plain.input_params, weight_params=plain.weight_params
    )
    assert fit_certified(qnn, *line_data(100), weights=[-1.5]).error_bound >= 0.5


def test_pooled_sampler_is_refused():
    plain = line_sampler()
    circuit = plain.circuit.copy()
    circuit.add_register(ClassicalRegister(1, "c"))
    circuit.measure(0, 0)
    qnn = SamplerQNN(
        circuit=circuit, input_params=plain.input_params, weight_params=plain.weight_params
    )
    rows, signs = line_data(100)
    with pytest.raises(MagicBoundsError, match="average over the batch"):
        certify(qnn, rows, (1 - signs) / 2, weights=[-1.5])


def test_circuit_beyond_the_simulator_is_rounded_and_run(monkeypatch):
    monkeypatch.setattr("qiskit_magic_bounds.common.costs.SIMULATION", 0)
    certificate = fit_certified(line_regressor(), *line_data(100), weights=[-1.5])
    assert (
        certificate.weights[0] == pytest.approx(-np.pi / 2, abs=0.1)
        and certificate.error_bound < 0.1
    )


def test_torch_connector():
    torch = pytest.importorskip("torch")
    rows, labels = (torch.tensor(part, dtype=torch.float32) for part in pair_data(100))
    model = connector(pair())
    before = model.weight.detach().clone()
    certificate = certify(model, rows, labels, budget=2e8)
    assert torch.equal(before, model.weight)
    assert np.array_equal(certificate.weights, before.numpy())
    certificate = fit_certified(model, rows, labels, budget=2e8)
    assert certificate.error_bound < 0.3
    assert np.array_equal(model.weight.detach().numpy(), certificate.weights)
    errors = (model(rows)[:, 0].sign() != labels).sum().item()
    assert certificate.training_error == errors / 100


def test_hybrid_gets_a_bound_only_from_held_out_rows():
    torch = pytest.importorskip("torch")
    model, rows, _ = tutorial("05 hybrid")
    labels = model(torch.tensor(rows, dtype=torch.float32)).argmax(dim=1).numpy()
    certificate = certify(model, rows[:100], labels[:100])
    assert (certificate.error_bound, certificate.training_error) == (1, 0)
    assert "classical layers" in str(certificate) and certificate.quantum_complexity[0].value < 1
    held = certify(model, rows[:100], labels[:100], holdout=(rows[100:], labels[100:]))
    assert held.error_bound == pytest.approx(1 - 0.05**0.01) and model.training


def test_losses_that_are_seen_to_pass_the_cap_are_refused():
    rows, held = line_data(50)[0], line_data(50, seed=1)[0]
    outliers = np.sin(held[:, 0]) + 50 * (np.arange(50) == 7)
    with pytest.raises(MagicBoundsError, match="held-out labels"):
        certify(line_regressor(), rows, np.sin(rows), weights=[-1.5], holdout=(held, outliers))


def test_hybrid_regressor_whose_outputs_leave_the_label_range_is_refused():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(connector(line_regressor()), torch.nn.Linear(1, 1, bias=False))
    torch.nn.init.constant_(model[1].weight, 5)
    small, large = np.full((9, 1), 1.4), np.zeros((9, 1))
    for rows, held, which in ((large, small, "training"), (small, large, "held-out")):
        with pytest.raises(MagicBoundsError, match=f"{which} outputs"):
            certify(model, rows, rows / 2, holdout=(held, held / 2), label_range=(-1, 1))
    wide = certify(model, small, small / 2, holdout=(large, large), label_range=(-5, 5))
    assert wide.error_bound > (5 * np.cos(0.1)) ** 2 and "capped" in str(wide)


def test_hybrid_on_a_pooling_sampler_is_refused():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(connector(qnn_of(tutorial("12 digits")[0])))
    with pytest.raises(MagicBoundsError, match="average over the batch"):
        certify(model, np.ones((2, 32)), [0, 1])


def test_interpret_that_was_only_sampled_is_run_itself(monkeypatch):
    def misread(output, wires):
        return (), np.zeros(1, int)

    monkeypatch.setattr("qiskit_magic_bounds.ml.reading.sampler_readout.TABULATED_QUBITS", 0)
    monkeypatch.setattr("qiskit_magic_bounds.ml.reading.sampler_readout._probe", misread)
    qnn = line_sampler(sampler=StatevectorSampler(default_shots=8))
    certificate = certify(qnn, np.full((40, 1), np.pi), np.zeros(40), weights=[0.0])
    assert certificate.training_error == certificate.error_bound == 1


def test_record_is_repeatable_prints_and_pickles():
    rows, labels = pair_data(50)
    first, second = (certify(pair(), rows, labels, weights=TEACHER, budget=1e8) for _ in range(2))
    assert str(pickle.loads(pickle.dumps(first))) == str(second)
    assert "True error rate ≤" in str(first) and "True error rate ≤" in first._repr_html_()


def test_a_print_lists_only_the_methods_that_beat_guessing():
    found = certify(pair(), *pair_data(400), weights=TEACHER, budget=1e8)
    listed = {name for name in found.guarantees if f">{name}</td>" in found._repr_html_()}
    useful = {k for k, own in found.guarantees.items() if own.error_bound < found.guessing_error}
    assert listed == useful and found.method in listed and "magic" not in listed


ROWS, LABELS = pair_data(10)
TWO_OUTPUTS = estimator(z_feature_map(2), ra(2, 1), "ZZ", "XI")


@pytest.mark.parametrize(
    ("model", "labels", "options", "message"),
    [
        (VQC(2), LABELS, {"weights": None}, "not fitted"),
        (pair(), LABELS, {"weights": None}, "holds no weights"),
        ("model", LABELS, {}, "Pass an EstimatorQNN"),
        (pair(), LABELS[:5], {}, "10 samples"),
        (pair(), None, {}, "10 samples"),
        (pair(), LABELS > 0, {}, "sign of its one output"),
        (TWO_OUTPUTS, LABELS + 5, {}, "the model predicts"),
        (pair(), LABELS, {"delta": 1}, "delta"),
        (pair(), LABELS, {"holdout": ROWS}, "not a pair"),
        (pair(), LABELS, {"holdout": (ROWS.T, LABELS)}, "held-out y has shape.*2 samples"),
        (pair(), LABELS, {"holdout": (ROWS[:, :1], LABELS)}, "held-out X"),
        (pair(), LABELS, {"holdout": (ROWS, LABELS)}, "holds the training rows"),
        (type("Own", (VQC,), {"predict": print})(2), LABELS, {}, "its own predict"),
        (pair(), LABELS, {"task": "ranking"}, "unknown"),
        (pair(), LABELS, {"label_range": (1, 0)}, "low ≤ high"),
        (NeuralNetworkClassifier(pair()), LABELS, {"loss": "squared_error"}, "different tasks"),
        (NeuralNetworkRegressor(pair(), "cross_entropy", COBYLA()), LABELS, {}, "loss="),
        (estimator(z_feature_map(2), ra(2, 1), SparsePauliOp("II")), LABELS / 2, {}, "label_range"),
    ],
)
def test_bad_input(model, labels, options, message):
    with pytest.raises(MagicBoundsError, match=message):
        certify(model, ROWS, labels, **{"weights": TEACHER} | options)


@pytest.mark.parametrize("shots", [False, True])
def test_the_statement_names_the_tail_whatever_the_assumptions_say(shots):
    rows, signs = line_data(100)
    qnn = line_sampler(**({"sampler": StatevectorSampler(default_shots=64)} if shots else {}))
    certificate = certify(qnn, rows, (1 - signs) / 2, weights=[-np.pi / 2])
    assert certificate.binary is not shots
    for assumptions in ((), ("The bound averages over that noise.",)):
        assert ("Hoeffding" in replace(certificate, assumptions=assumptions).statement) is shots
