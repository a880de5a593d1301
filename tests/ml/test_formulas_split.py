"""The bounds of fit_certified and compare, recomputed from the models' own predictions."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import QSVC, QSVR, VQC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_magic_bounds.ml import accelerate, certify, compare, fit_certified
from qiskit_magic_bounds.ml.fitting import splits
from qiskit_magic_bounds.ml.reading.tables import Sample
from tests.ml.formulas import betting_limit

SPLIT_SHARES = {0.3: 0.94, 0.55: 0.04, 0.8: 0.02}


def clusters(count, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, size=count)
    rows = rng.normal(0.3, 0.15, (count, 2)) + 0.8 * classes[:, None]
    return rows, classes ^ (rng.random(count) < 0.05)


def one_angle():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x"), 0)
    return circuit


def one_weight():
    circuit, weight = one_angle(), Parameter("w")
    inputs = list(circuit.parameters)
    circuit.ry(weight, 0)
    return EstimatorQNN(circuit=circuit, input_params=inputs, weight_params=[weight])


def machine(kind=QSVC, encoding=None, **options):
    kernel = FidelityStatevectorKernel(feature_map=encoding or z_feature_map(2, reps=1))
    return kind(quantum_kernel=accelerate(kernel), **options)


def vqc():
    ansatz = real_amplitudes(2, reps=2)  # five live weights
    return accelerate(VQC(feature_map=z_feature_map(2, reps=1), ansatz=ansatz))


def clopper_pearson(wrong, delta):
    return stats.beta.isf(delta, wrong.sum() + 1, (~wrong).sum())


def split_share(certificate):
    trained = 1 - len(certificate.held_out) / certificate.num_samples
    return SPLIT_SHARES[round(20 * trained) / 20]


@pytest.mark.parametrize("tried", [1, 7])
@pytest.mark.parametrize(
    ("make", "for_splits"),
    [(vqc, 0.98), (machine, 0.98), (lambda: make_pipeline(MinMaxScaler(), machine()), 1.0)],
    ids=["network", "machine", "pipeline"],
)
def test_a_split_is_the_binomial_limit_at_its_share(make, for_splits, tried):
    (rows, labels), model = clusters(200), make()
    found = fit_certified(model, rows, labels, delta=0.1, tried=tried, budget=1e8)
    wrong = (np.ravel(model.predict(rows)) != labels)[found.held_out]
    delta = 0.1 / tried * for_splits * split_share(found)
    assert len(found.held_out) == 140 and wrong.any()
    assert found.error_bound == pytest.approx(clopper_pearson(wrong, delta), rel=1e-7)
    assert found.delta == 0.1 and "at least 0.9 " in found.statement
    assert (f"from {tried} models" in found.statement) == (tried > 1)


def test_the_later_splits_have_their_own_shares():
    """Many prototypes have random labels, so a machine needs most rows to have seen them all."""
    seen = set()
    for seed in range(3):
        rng = np.random.default_rng(seed)
        prototypes, classes = rng.uniform(0, 3, (300, 4)), rng.integers(2, size=300)
        drawn = rng.integers(300, size=400)
        rows, labels = prototypes[drawn] + rng.normal(0, 0.01, (len(drawn), 4)), classes[drawn]
        model = make_pipeline(MinMaxScaler((0, 3)), machine(QSVC, z_feature_map(4), C=100))
        found = fit_certified(model, rows, labels)
        wrong = (model.predict(rows) != labels)[found.held_out]
        limit = clopper_pearson(wrong, 0.05 * split_share(found))
        assert found.error_bound == pytest.approx(limit, rel=1e-7)
        seen.add(split_share(found))
    assert seen >= {0.04, 0.02}


def test_a_network_with_few_weights_leaves_most_of_delta_to_its_code():
    qnn, shares = one_weight(), {}
    for seed in range(6):
        rows = np.random.default_rng(seed).uniform(-3, 3, (60, 1))
        labels = np.sign(rows[:, 0])
        found = fit_certified(qnn, rows, labels, budget=1e8)
        shares[found.method] = found.best.delta
        if found.method == "code":
            # certify gives the same method a fifth of its delta.
            alone = certify(one_weight(), rows, labels, weights=found.weights, delta=0.15)
            assert found.error_bound == pytest.approx(alone.guarantees["code"].error_bound)
    assert shares == pytest.approx({"code": 0.05 * 0.6, "split": 0.05 * 0.4 * 0.94})


def test_a_machine_on_all_rows_has_a_fiftieth_of_delta():
    rows, labels = np.array([[0.1, 0.2], [1.3, 1.2]]), np.array([0, 1])
    found = fit_certified(machine(), rows, labels)  # no part of two rows has both classes
    assert found.guarantees["kernel_margin"].delta == pytest.approx(0.05 * 0.02 / 2)


def test_a_regressors_split_is_the_betting_limit_on_the_capped_loss():
    rows = clusters(200)[0]
    labels, model = np.sin(2 * rows[:, 0]), machine(QSVR)
    found = fit_certified(model, rows, labels, label_range=(-1.5, 1.5))
    losses = ((model.predict(rows) - labels) ** 2)[found.held_out] / 9
    limit = betting_limit(losses, -np.log(0.05 * 0.98 * split_share(found)))
    assert found.error_bound == pytest.approx(9 * limit, rel=1e-6)
    assert "mean squared error (capped at 9 a sample)" in found.statement


def test_the_two_runs_of_a_module_share_their_split():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    layers = torch.nn.Linear(2, 1), TorchConnector(one_weight()), torch.nn.Linear(1, 2)
    (rows, labels), module = clusters(100), accelerate(torch.nn.Sequential(*layers))
    found = fit_certified(module, rows, labels)
    wrong = module(torch.tensor(rows).float()).argmax(dim=1).numpy() != labels
    limit = clopper_pearson(wrong[found.held_out], 0.05 * split_share(found) / 2)
    assert found.error_bound == pytest.approx(limit, rel=1e-7)


def test_compare_divides_delta_and_states_the_confidence_of_the_pick():
    rows, labels = clusters(200)
    table = compare({"a": vqc(), "b": machine(), "c": machine(C=9)}, rows, labels, budget=1e8)
    for name, found in table.certificates.items():
        wrong = (np.ravel(table.models[name].predict(rows)) != labels)[found.held_out]
        limit = clopper_pearson(wrong, 0.05 / 3 * 0.98 * split_share(found))
        assert found.error_bound == pytest.approx(limit, rel=1e-7)
        assert "at least 0.95 " in found.statement and "from 3 models" in found.statement
    assert len({tuple(found.held_out) for found in table.certificates.values()}) == 1


def test_certify_divides_delta_among_the_models_tried():
    rows, labels = clusters(100)
    model, held = machine().fit(rows, labels), clusters(100, seed=1)
    picked = certify(model, rows, labels, holdout=held, tried=5)
    alone = certify(model, rows, labels, holdout=held, delta=0.01)
    for name, guarantee in alone.guarantees.items():
        assert picked.guarantees[name].error_bound == pytest.approx(guarantee.error_bound)
    assert (picked.delta, picked.tried) == (0.05, 5)


@pytest.mark.parametrize("key", ["label", "hidden"])
def test_sorted_rows_fail_no_more_often_than_delta_allows(key):
    """A share of 0.13 of the rows gets a label that their input does not show."""
    failures, runs, delta = 0, 200, 0.05
    for run in range(runs):
        rng = np.random.default_rng(run)
        side, hidden = rng.integers(2, size=400), rng.random(400)
        rows = ((2 * side - 1) * rng.uniform(1.4, 1.7, 400))[:, None]
        labels = np.where(hidden < 0.13, 2 if key == "label" else 1 - side, side)
        order = np.argsort(labels if key == "label" else hidden, kind="stable")
        model = make_pipeline(MinMaxScaler((-1.5, 1.5)), machine(encoding=one_angle()))
        failures += fit_certified(model, rows[order], labels[order], delta=delta).error_bound < 0.13
    # The binomial limit is nearly exact, so the count scatters about delta times the runs.
    assert failures <= stats.binom.isf(0.01, runs, delta)


def test_each_position_is_held_out_equally_often():
    held = np.zeros(20)
    for run in range(60):
        rows = np.sort(np.random.default_rng(run).uniform(-3, 3, (20, 1)), axis=0)
        model = make_pipeline(MinMaxScaler(), machine(QSVR, one_angle()))
        found = fit_certified(model, rows, np.zeros(20), label_range=(-1, 1))
        held[found.held_out] += 1
    assert held.sum() == 60 * 14 and 28 <= held.min() <= held.max() <= 55


def hybrid():
    torch = pytest.importorskip("torch")
    from qiskit_machine_learning.connectors import TorchConnector

    layers = torch.nn.Linear(2, 1), TorchConnector(one_weight()), torch.nn.Linear(1, 2)
    return accelerate(torch.nn.Sequential(*layers))


@pytest.mark.parametrize(
    "make",
    [vqc, machine, lambda: make_pipeline(MinMaxScaler(), machine()), hybrid],
    ids=["network", "machine", "pipeline", "hybrid"],
)
def test_the_held_out_rows_leave_no_trace_in_the_model(make, monkeypatch):
    """With the hash fixed, other rows in the held-out places must give the same weights."""
    monkeypatch.setattr(splits, "digest", lambda *tables: b"")
    monkeypatch.setattr(splits, "FRACTIONS", {0.3: 1.0})
    (rows, labels), (other_rows, other_labels) = clusters(200), clusters(200, seed=1)
    first = fit_certified(make(), rows, labels, budget=1e8)
    held = first.held_out
    rows[held], labels[held] = other_rows[held], other_labels[held]
    second = fit_certified(make(), rows, labels, budget=1e8)
    assert np.array_equal(second.held_out, held) and second.training_error != first.training_error
    assert len(first.weights) and np.array_equal(first.weights, second.weights)


def test_the_training_part_does_not_keep_the_stored_order():
    """A column that the rows are sorted by would otherwise reach whatever trains on them."""
    for split in splits.splits(Sample.read(np.arange(100.0), None), seed=0):
        assert abs(stats.spearmanr(split.training, range(len(split.training)))[0]) < 0.6
