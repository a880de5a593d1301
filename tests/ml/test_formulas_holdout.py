"""The held-out bound, each kind of loss, and the shares of delta."""

import math
from dataclasses import replace

import numpy as np
import pytest
from qiskit.primitives import StatevectorEstimator
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
from qiskit_machine_learning.optimizers import COBYLA
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, RobustScaler

from qiskit_magic_bounds.ml import certify
from tests.ml.formulas import (
    COIN,
    COUNTER,
    CURVE,
    DELTA,
    DIAL,
    MODELS,
    SIGN,
    assert_bound,
    betting_limit,
    binomial_limit,
    each,
    held_out_limit,
)
from tests.ml.tutorials import line_regressor

WEIGHTS = [math.pi / 2]


def shares(certificate):
    return {name: found.delta / DELTA for name, found in certificate.guarantees.items()}


# Only strong noise gives both rivals of a class a chance on the same row.
@each(MODELS | {"strong noise": replace(DIAL, sigma=0.6), "few shots": replace(COUNTER, shots=12)})
def test_holdout_limits_the_mean_loss_with_half_of_delta(model):
    (rows, labels), held = model.draw(30), model.draw(80, seed=1)
    certificate = certify(model.qnn(), rows, labels, weights=WEIGHTS, holdout=held, **model.options)
    training = model.losses(model.outputs(rows, WEIGHTS), labels)
    losses = model.losses(model.outputs(held[0], WEIGHTS), held[1])
    assert certificate.guarantees["trivial"].error_bound == pytest.approx(model.cap)
    assert certificate.training_error == pytest.approx(model.cap * training.mean())
    assert certificate.holdout_error == pytest.approx(model.cap * losses.mean())
    expected = model.cap * held_out_limit(losses, math.log(2 / DELTA), binary=model.binary)
    assert_bound(certificate.guarantees["holdout"].error_bound, expected, model.cap)


def test_the_errors_have_half_of_delta_as_their_tail_at_the_bound():
    held = SIGN.draw(200, seed=1)
    certificate = certify(SIGN.qnn(), *SIGN.draw(30), weights=WEIGHTS, holdout=held, delta=DELTA)
    errors = np.count_nonzero(np.sign(np.cos(held[0][:, 0] + WEIGHTS[0])) != held[1])
    bound = certificate.guarantees["holdout"].error_bound
    assert stats.binom.cdf(errors, 200, bound) == pytest.approx(DELTA / 2)


@each({"exact": DIAL, "Gaussian": replace(DIAL, sigma=0.1)})
def test_a_class_without_an_output_is_an_error(model):
    rows, labels = model.draw(80, seed=1)
    losses = model.losses(model.outputs(rows, WEIGHTS), labels)
    unknown = np.random.default_rng(2).random(80) < 0.2
    labels[unknown], losses[unknown] = 7, 1
    certificate = certify(
        model.qnn(), *model.draw(30), weights=WEIGHTS, holdout=(rows, labels), delta=DELTA
    )
    expected = held_out_limit(losses, math.log(2 / DELTA), binary=model.binary)
    assert_bound(certificate.guarantees["holdout"].error_bound, expected)


def test_a_margin_within_rounding_is_an_error():
    rows, labels = SIGN.draw(80, seed=1)
    rows[0], labels[0] = math.pi / 2 - WEIGHTS[0] - 1e-11, 1
    errors = 1 + SIGN.losses(SIGN.outputs(rows[1:], WEIGHTS), labels[1:]).sum()
    certificate = certify(
        SIGN.qnn(), *SIGN.draw(30), weights=WEIGHTS, holdout=(rows, labels), delta=DELTA
    )
    expected = binomial_limit(errors, 80, math.log(2 / DELTA))
    assert_bound(certificate.guarantees["holdout"].error_bound, expected)


@pytest.mark.parametrize("seed", [0, 3, 4])
def test_seeded_noise_counts_the_worse_of_a_batch_and_single_rows(seed):
    qnn = line_regressor(estimator=StatevectorEstimator(seed=seed), default_precision=0.7)
    rows, labels = SIGN.draw(60, seed=1)
    runs = [qnn.forward(rows, WEIGHTS), np.vstack([qnn.forward(row, WEIGHTS) for row in rows])]
    errors = max(np.count_nonzero(np.sign(run[:, 0]) != labels) for run in runs)
    certificate = certify(qnn, *SIGN.draw(30), weights=WEIGHTS, holdout=(rows, labels), delta=DELTA)
    expected = binomial_limit(errors, 60, math.log(2 / DELTA))
    assert_bound(certificate.guarantees["holdout"].error_bound, expected)
    assert set(certificate.guarantees) == {"trivial", "holdout", "code"}


def test_shots_leave_the_mean_of_a_loss_without_labels_as_it_is():
    model = replace(COIN, centres=(), labelled=False, shots=8)
    held = model.draw(80, seed=1)
    certificate = certify(model.qnn(), *model.draw(30), weights=WEIGHTS, holdout=held, delta=DELTA)
    expected = betting_limit(np.sin((held[0][:, 0] + WEIGHTS[0]) / 2) ** 2, math.log(2 / DELTA))
    assert_bound(certificate.guarantees["holdout"].error_bound, expected)


@pytest.mark.parametrize(("model", "by_class"), [(SIGN, "margin"), (CURVE, "lipschitz")])
def test_shares_of_a_network(model, by_class):
    arguments = model.qnn(), *model.draw(30)
    expected = {"trivial": 0, "rounding": 0.7, "code": 0.2, by_class: 0.08, "magic": 0.02}
    assert shares(certify(*arguments, weights=WEIGHTS, **model.options)) == pytest.approx(expected)
    both = certify(*arguments, weights=WEIGHTS, holdout=model.draw(40, seed=1), **model.options)
    halved = {name: share / 2 for name, share in expected.items()}
    assert shares(both) == pytest.approx(halved | {"holdout": 0.5})
    assert both.error_bound == min(found.error_bound for found in both.guarantees.values())


@pytest.mark.parametrize(("step", "share"), [(RobustScaler, 1), (FunctionTransformer, 0.5)])
def test_holdout_takes_all_of_delta_only_behind_a_fitted_step(step, share):
    (rows, labels), held = SIGN.draw(30), SIGN.draw(80, seed=1)
    classifier = NeuralNetworkClassifier(
        SIGN.qnn(), optimizer=COBYLA(maxiter=5), initial_point=np.array(WEIGHTS)
    )
    pipeline = make_pipeline(step(), classifier).fit(rows, labels)
    certificate = certify(pipeline, rows, labels, holdout=held, delta=DELTA)
    losses = SIGN.losses(SIGN.outputs(pipeline[0].transform(held[0]), classifier.weights), held[1])
    expected = held_out_limit(losses, -math.log(share * DELTA), binary=True)
    assert_bound(certificate.guarantees["holdout"].error_bound, expected)
    assert sum(shares(certificate).values()) <= 1
