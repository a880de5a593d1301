"""The baselines of compare, and its interval, recomputed from the models' own predictions."""

import math

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import QSVC, VQC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

from qiskit_magic_bounds.ml import compare
from qiskit_magic_bounds.ml.certificates.scores import Scores
from qiskit_magic_bounds.ml.comparison.advantage import Contender, advantage
from qiskit_magic_bounds.ml.fitting import splits
from tests.ml.formulas import betting_limit, binomial_limit


class Cut(ClassifierMixin, BaseEstimator):
    """Says whether the first column is above a fixed value, so its true error is known."""

    def __init__(self, at):
        self.at = at

    def fit(self, X, y):
        self.classes_, self.rows_ = np.array([0, 1]), np.array(X)
        return self

    def predict(self, X):
        return 1 * (np.asarray(X)[:, 0] > self.at)


def line(count, seed):
    """The label says whether x is above 1/2, so Cut(at) errs on a share |at - 1/2|."""
    rows = np.random.default_rng(seed).random((count, 1))
    return rows, 1 * (rows[:, 0] > 0.5)


def paired(first, second, delta):
    """Limit the first error rate less the second from above."""
    nats, count = math.log(2 / delta), len(first)
    only_first, only_second = (first & ~second).sum(), (second & ~first).sum()
    least = 1 - binomial_limit(count - only_second, count, nats)
    return binomial_limit(only_first, count, nats) - least


def test_the_interval_pays_for_every_pair_of_fits(monkeypatch):
    monkeypatch.setattr(splits, "FRACTIONS", {0.3: 0.94})
    rows, labels = line(400, seed=0)
    models = {"near": Cut(0.45), "far": Cut(0.2)}
    baselines = {"a": Cut(0.7), "b": Cut(0.72), "c": Cut(0.22)}
    table = compare(models, rows, labels, baselines=baselines, delta=0.1)
    held = table.certificates["near"].held_out
    assert table.best == "near" and len(held) == 280
    assert all(np.array_equal(c.held_out, held) for c in table.baselines.certificates.values())
    ours = (models["near"].predict(rows) != labels)[held]
    theirs = [(baseline.predict(rows) != labels)[held] for baseline in baselines.values()]
    each = 0.1 * (0.94 / 2) * (0.94 / 3) / 2
    low = min(-paired(ours, other, each) for other in theirs)
    high = min(paired(other, ours, each) for other in theirs)
    assert table.advantage == pytest.approx((low, high), rel=1e-6) and low > 0
    assert "'near' is better than" in table.verdict and "at least 0.9," in table.verdict
    limit = binomial_limit(theirs[0].sum(), 280, -math.log(0.1 * 0.94 / 3))
    assert table.baselines.certificates["a"].error_bound == pytest.approx(limit, rel=1e-6)
    assert table.rows()[0]["classical_error"] == min(other.mean() for other in theirs)


def test_a_regressors_interval_bets_on_the_difference():
    rows = line(300, seed=1)[0]
    labels = np.sin(3 * rows[:, 0]) * rows[:, 0]
    models, baselines = {"line": LinearRegression()}, {"mean": DummyRegressor()}
    table = compare(models, rows, labels, baselines=baselines, label_range=(-0.2, 1))
    held, cap = table.certificates["line"].held_out, 1.2**2
    ours, theirs = (
        ((model.predict(rows) - labels) ** 2)[held] / cap
        for model in (table.models["line"], table.baselines.models["mean"])
    )
    nats = -math.log(0.05 * 0.94**2 / 2)
    ends = [2 * betting_limit((1 + gap) / 2, nats) - 1 for gap in (ours - theirs, theirs - ours)]
    assert table.advantage == pytest.approx((-cap * ends[0], cap * ends[1]), rel=1e-5)
    assert "mean squared error (capped at 1.44 a sample) less" in table.verdict


@pytest.mark.parametrize(("at", "finding"), [(0.2, "is worse than"), (0.53, "not shown to differ")])
def test_the_verdict_follows_the_interval(at, finding):
    table = compare({"q": Cut(at)}, *line(300, seed=2), baselines={"c": Cut(0.47)})
    assert finding in table.verdict


@pytest.mark.parametrize("ordered", [False, True], ids=["as drawn", "sorted"])
def test_the_interval_fails_no_more_often_than_delta_allows(ordered):
    models, baselines = {0.4: Cut(0.4), 0.39: Cut(0.39)}, {0.62: Cut(0.62), 0.63: Cut(0.63)}
    failures, delta = 0, 0.2
    for run in range(200):
        rows, labels = line(150, seed=run)
        order = np.argsort(rows[:, 0]) if ordered else slice(None)
        table = compare(models, rows[order], labels[order], baselines=baselines, delta=delta)
        low, high = table.advantage
        failures += not low <= 0.12 - abs(table.best - 0.5) <= high
    assert failures <= 200 * delta


def vqc():
    return VQC(feature_map=z_feature_map(2, reps=1), ansatz=real_amplitudes(2, reps=2))


def hidden_signal():
    """Only the last column tells the classes apart, and its spread is small."""
    rng = np.random.default_rng(0)
    rows = rng.normal(0, [3, 2, 0.1], (200, 3))
    return rows, 1 * (rows[:, 2] > 0)


@pytest.mark.filterwarnings("ignore:.*no better than guessing")
def test_baselines_get_the_same_steps_and_are_tuned_on_the_training_part():
    (rows, labels), model = hidden_signal(), make_pipeline(PCA(2), MinMaxScaler(), vqc())
    table = compare({"q": model}, rows, labels, budget=1e8)
    assert list(table.baselines.models) == ["linear", "SVM"]
    for name, baseline in table.baselines.models.items():
        found = table.baselines.certificates[name]
        assert baseline[0].n_samples_ == 200 - len(found.held_out)
        assert found.holdout_error > 0.35
        wrong = baseline.predict(rows) != labels
        assert found.holdout_error == pytest.approx(wrong[found.held_out].mean())
    own = {"raw": make_pipeline(FunctionTransformer(lambda x: x[:, 2:]), Cut(0))}
    assert compare({"q": model}, rows, labels, baselines=own, budget=1e8).advantage[1] < 0


def test_equal_models_are_not_shown_to_differ_and_no_baselines_give_no_interval():
    rng = np.random.default_rng(1)
    rows = rng.uniform(0, 1.5, (150, 2))
    labels = (rows[:, 0] > 0.75) ^ (rng.random(150) < 0.15)
    kernel = FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1))
    table = compare({"q": QSVC(quantum_kernel=kernel)}, rows, labels)
    assert table.advantage[0] < 0 < table.advantage[1]
    alone = compare({"q": DummyClassifier()}, rows, labels, baselines={})
    assert alone.advantage is None and alone.verdict == ""


def test_a_fit_without_any_method_gets_the_trivial_interval():
    scores = Scores(np.zeros((1, 20)), {}, balanced=False, binary=True, cap=1.0)
    tested = Contender(0.5, np.arange(20), scores)
    assert advantage(Contender(0.0, bound=1.0), [tested], 0.05) == (-1, 1)
