"""The bounds by class and the betting bound: their formulas, and how often they fail."""

import math

import numpy as np
import pytest
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import QSVC, VQC, VQR
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.bounds.certificates.confidence_limits import betting_upper
from qiskit_magic_bounds.ml import accelerate, certify, compare, fit_certified
from tests.ml.formulas import betting_limit, binomial_limit, kl_limit

ERRORS = {"common": 0.1, "rare": 0.3}


class Reader(ClassifierMixin, BaseEstimator):
    """Predicts the class that the first column names."""

    def fit(self, X, y):
        self.classes_ = np.array(list(ERRORS))
        return self

    def predict(self, X):
        return np.where(np.asarray(X)[:, 0] > 1, "rare", "common")


def uneven(count, seed):
    """The first column names the wrong class at the rates of ERRORS."""
    rng = np.random.default_rng(seed)
    rare = rng.random(count) < 0.2
    named = rare ^ (rng.random(count) < np.where(rare, ERRORS["rare"], ERRORS["common"]))
    return (named + rng.random(count))[:, None], np.where(rare, "rare", "common")


def by_class(wrong, labels, delta):
    return {
        name: binomial_limit(wrong[own].sum(), own.sum(), math.log(2 / delta))
        for name in ERRORS
        for own in [labels == name]
    }


@pytest.mark.parametrize("tried", [1, 3])
def test_each_class_has_the_binomial_limit_and_their_mean_bounds_the_balanced_error(tried):
    (rows, labels), held = uneven(50, 0), uneven(300, 1)
    found = certify(Reader(), rows, labels, holdout=held, loss="balanced", tried=tried)
    wrong = Reader().predict(held[0]) != held[1]
    limits = by_class(wrong, held[1], 0.05 / tried)
    assert found.class_bounds == pytest.approx(limits, rel=1e-6)
    assert found.error_bound == pytest.approx(np.mean(list(limits.values())), rel=1e-6)
    assert found.holdout_error == pytest.approx(
        np.mean([wrong[held[1] == c].mean() for c in ERRORS])
    )
    assert found.risk == "balanced error rate" and found.guessing_error == pytest.approx(0.5)
    assert "separate statement" in " ".join(str(found).split())


def test_a_splits_classes_get_its_share_of_delta():
    rows, labels = uneven(400, 2)
    found = fit_certified(Reader(), rows, labels)
    wrong = (Reader().predict(rows) != labels)[found.held_out]
    limits = by_class(wrong, labels[found.held_out], 0.05 * 0.94)
    assert found.class_bounds == pytest.approx(limits, rel=1e-6)


def test_a_class_without_held_out_rows_counts_as_1():
    (rows, labels), (other, names) = uneven(50, 0), uneven(200, 1)
    held = other[names == "common"], names[names == "common"]
    found = certify(Reader(), rows, labels, holdout=held, loss="balanced")
    assert found.class_bounds["rare"] == 1 and found.error_bound > 0.55


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ordered", [False, True], ids=["as drawn", "sorted"])
def test_the_classes_bounds_fail_no_more_often_than_delta_allows(ordered):
    failures, delta = np.zeros(2), 0.2
    for run in range(200):
        rows, labels = uneven(250, run)
        order = np.lexsort((rows[:, 0], labels)) if ordered else slice(None)
        found = fit_certified(Reader(), rows[order], labels[order], loss="balanced", delta=delta)
        too_small = any(found.class_bounds[name] < error for name, error in ERRORS.items())
        failures += too_small, found.error_bound < np.mean(list(ERRORS.values()))
    assert 0 < failures[0] <= 200 * delta and failures[1] <= 200 * delta


def rare_positives():
    rng = np.random.default_rng(0)
    labels = 1 * (rng.random(600) < 0.08)
    return rng.normal(0.5, 0.2, (600, 2)) + 0.22 * labels[:, None], labels


def vqc():
    return VQC(feature_map=z_feature_map(2, reps=1), ansatz=real_amplitudes(2, reps=2))


def qsvc():
    return QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=z_feature_map(2, reps=1)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [vqc, qsvc])
def test_balanced_training_finds_the_rare_class_and_the_advice_knows_it(make):
    (rows, labels), plain, even = rare_positives(), accelerate(make()), accelerate(make())
    fit_certified(plain, rows, labels, budget=3e8)
    found = fit_certified(even, rows, labels, loss="balanced", budget=3e8)
    recalls = [np.ravel(model.predict(rows))[labels == 1].mean() for model in (plain, even)]
    assert recalls[1] > max(0.6, recalls[0] + 0.2) and not found.vacuous
    advice = certify(even, rows[1:], labels[1:], budget=1e7).advice
    assert "loss='balanced'" in advice and "no better than guessing" not in advice


def test_compare_ranks_by_the_balanced_error():
    table = compare({"q": qsvc()}, *rare_positives(), loss="balanced")
    certificates = [*table.certificates.values(), *table.baselines.certificates.values()]
    assert all(c.risk == "balanced error rate" and c.holdout_error < 0.4 for c in certificates)
    assert "true balanced error rate" in table.verdict


def test_a_regressor_has_no_balanced_loss():
    rows = rare_positives()[0]
    with pytest.raises(MagicBoundsError, match="balanced"):
        fit_certified(VQR(2), rows, rows[:, 0] / 2, loss="balanced")


LOSSES = {
    "narrow": (lambda rng, m: rng.beta(20, 80, m), 0.2),
    "skewed": (lambda rng, m: rng.beta(0.3, 2.7, m), 0.1),
    "rarely large": (lambda rng, m: np.where(rng.random(m) < 0.02, 1, 0.1), 0.118),
    "binary": (lambda rng, m: 1.0 * (rng.random(m) < 0.3), 0.3),
}


@pytest.mark.parametrize("count", [5, 100, 3000])
@pytest.mark.parametrize("name", LOSSES)
def test_the_betting_bound_has_its_formula_and_its_coverage(name, count):
    (draw, mean), rng, delta = LOSSES[name], np.random.default_rng(count), 0.2
    runs, nats = [draw(rng, count) for _ in range(200)], -math.log(delta)
    assert betting_upper(runs[0], nats) == pytest.approx(betting_limit(runs[0], nats), rel=1e-7)
    assert sum(betting_upper(run, nats) < mean for run in runs) <= 200 * delta


def test_betting_beats_hoeffding_where_losses_vary_little():
    losses = LOSSES["narrow"][0](np.random.default_rng(0), 300)
    assert betting_upper(losses, 3) < 0.85 * kl_limit(losses.mean(), 300, 3)


@pytest.mark.filterwarnings("ignore")
def test_a_regressors_bound_holds_on_rows_that_are_sorted_by_their_labels():
    failures, delta = 0, 0.2
    for run in range(200):
        rng = np.random.default_rng(run)
        labels, model = np.sort(rng.beta(1, 4, 120)), DummyRegressor()
        found = fit_certified(model, rng.random((120, 1)), labels, label_range=(0, 1), delta=delta)
        failures += found.error_bound < stats.beta.var(1, 4) + (model.constant_.item() - 0.2) ** 2
    assert failures <= 200 * delta


def test_scaled_labels_give_a_useful_bound_on_diabetes_in_its_own_units():
    rows, labels = load_diabetes(return_X_y=True, scaled=False)
    vqr = VQR(feature_map=z_feature_map(3, reps=1), ansatz=real_amplitudes(3, reps=2))
    steps = make_pipeline(SelectKBest(f_regression, k=3), MinMaxScaler(), vqr)
    model = TransformedTargetRegressor(steps, transformer=MinMaxScaler((-1, 1)))
    found = fit_certified(model, rows, labels, label_range=(0, 350))
    losses = ((np.ravel(accelerate(model).predict(rows)) - labels) ** 2)[found.held_out] / 350**2
    assert found.error_bound == pytest.approx(
        350**2 * betting_limit(losses, -math.log(0.05 * 0.94)), rel=1e-5
    )
    assert found.error_bound < labels.var() and not found.vacuous
    assert model.transformer_.n_samples_seen_ == 442 - len(found.held_out)


def test_a_fitted_scaler_of_the_labels_is_refused_also_behind_functions():
    rows = rare_positives()[0]
    scaler = MinMaxScaler().fit(rows[:, :1])
    functions = {"func": scaler.transform, "inverse_func": scaler.inverse_transform}
    model = TransformedTargetRegressor(DummyRegressor(), **functions)
    with pytest.raises(MagicBoundsError, match="cannot be fitted again"):
        fit_certified(model, rows, rows[:, 0], label_range=(-2, 2))
