"""Occam's razor, and the prior behind it."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_magic_bounds.bounds.certificates.confidence_limits import binomial_upper
from qiskit_magic_bounds.bounds.certificates.weight_prior import HalfTurnSymmetry, WeightCode
from qiskit_magic_bounds.ml import certify
from tests.ml.formulas import (
    DELTA,
    MODELS,
    SIGN,
    assert_bound,
    each,
    kl_limit,
    limit,
    pauli_sum,
    word_nats,
)


def occam(model, losses, length, share=0.2):
    return model.cap * limit(losses, length - math.log(share * DELTA), binary=model.binary)


def code_bound(model, rows, labels, turns, **options):
    weights = math.tau * np.array(turns)
    certificate = certify(model.qnn(), rows, labels, weights=weights, **model.options, **options)
    if "code" in certificate.skipped:
        return None
    return certificate.guarantees["code"].error_bound


@each(MODELS)
def test_code_is_the_held_out_bound_with_the_words_share(model):
    rows, labels = model.draw(60)
    losses = model.losses(model.outputs(rows, [math.tau * 3 / 16]), labels)
    expected = occam(model, losses, word_nats([3 / 16], fine=False))
    assert_bound(code_bound(model, rows, labels, [3 / 16]), expected, model.cap)


@pytest.mark.parametrize("turn", [0, 1 / 4, 77 / 512, 2**-3 + 2**-20])
def test_code_pays_for_each_digit_and_leaves_half_of_delta_to_a_holdout(turn):
    rows, labels = SIGN.draw(100)
    losses = SIGN.losses(SIGN.outputs(rows, [math.tau * turn]), labels)
    expected = occam(SIGN, losses, word_nats([turn], fine=False), share=0.1)
    assert_bound(code_bound(SIGN, rows, labels, [turn], holdout=SIGN.draw(30, seed=1)), expected)


@pytest.mark.parametrize("turn", [0.1, 2**-3 + 2**-21])
def test_weights_that_are_no_word_get_no_bound(turn):
    assert code_bound(SIGN, *SIGN.draw(30), [turn]) is None


def test_a_dead_weight_costs_nothing():
    ansatz, (first, dead) = QuantumCircuit(1), ParameterVector("w", 2)
    ansatz.ry(first, 0)
    ansatz.rz(dead, 0)
    model, (rows, labels) = replace(SIGN, ansatz=ansatz), SIGN.draw(100)
    losses = model.losses(model.outputs(rows, [math.pi / 4, 0]), labels)
    expected = occam(model, losses, word_nats([1 / 8], fine=False))
    assert_bound(code_bound(model, rows, labels, [1 / 8, 0]), expected)


def test_of_two_words_for_one_function_the_code_keeps_one():
    # Y from half a turn of the first gate and X from the second make Z, which is measured.
    ansatz, (first, second) = QuantumCircuit(1), ParameterVector("w", 2)
    ansatz.ry(first, 0)
    ansatz.rx(second, 0)
    model, (rows, labels) = replace(SIGN, ansatz=ansatz), SIGN.draw(100)
    kept, twin = np.array([1 / 8, 1 / 16]), np.array([-3 / 8, 7 / 16])
    outputs = model.outputs(rows, math.tau * kept)
    np.testing.assert_allclose(model.outputs(rows, math.tau * twin), outputs)
    expected = occam(model, model.losses(outputs, labels), word_nats(kept, fine=False, folded=[0]))
    assert_bound(code_bound(model, rows, labels, kept), expected)
    assert code_bound(model, rows, labels, twin) is None


@pytest.mark.parametrize("turn", [3 / 8, 5 / 4, -21 / 8])
def test_a_weight_without_a_period_pays_for_its_whole_turns(turn):
    circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    circuit.ry(w * x, 0)
    qnn = EstimatorQNN(
        circuit=circuit, input_params=[x], weight_params=[w], observables=pauli_sum(Z=1)
    )
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(100, 1))
    outputs = np.cos(math.tau * turn * rows)
    labels = np.sign(outputs[:, 0] + rng.normal(0, 0.2, 100))
    certificate = certify(qnn, rows, labels, weights=[math.tau * turn], delta=DELTA)
    length = word_nats([turn], fine=False, aperiodic=[0])
    expected = occam(SIGN, SIGN.losses(outputs, labels), length)
    assert_bound(certificate.guarantees["code"].error_bound, expected)


@pytest.mark.parametrize("fine", [False, True])
@pytest.mark.parametrize("folds", [(), (HalfTurnSymmetry(0, [1], [0, 1]),)])
def test_the_prior_of_two_weights_sums_to_one(fine, folds):
    # The probability depends on a weight only through its digits and its side of the fold. So one
    # point on each side stands for its half of the 2^(digits - 1) points with those digits.
    points = [(0, 1), (-1 / 2, 1), (1 / 4, 1), (-1 / 4, 1)]
    for digits in range(3, 21):
        points += [(2.0**-digits, 2 ** (digits - 2)), (0.5 - 2.0**-digits, 2 ** (digits - 2))]
    table = np.array(list(product(points, repeat=2)))
    words, counts = table[..., 0], table[..., 1].prod(axis=1)
    code = WeightCode(np.arange(2), np.ones(2), np.ones(2, bool), 2, folds, fine)
    assert counts.sum() == 2**40
    assert 1 - 1e-9 < counts @ np.exp(-code.nats(words)) <= 1


def test_the_prior_of_whole_turns_sums_to_one():
    periodic, unbounded = (
        WeightCode(np.arange(1), np.ones(1), np.array([flag]), 1) for flag in (True, False)
    )
    words = 1 / 8 + np.arange(-998, 999)[:, None]
    total = np.exp(periodic.nats(np.array([1 / 8])) - unbounded.nats(words)).sum()
    # The sum telescopes, and the turns beyond these hold 1/1000.
    assert total == pytest.approx(1 - 1 / 1000, rel=1e-9)


def test_a_word_too_unlikely_for_a_float_gets_the_relative_entropy():
    assert_bound(binomial_upper(50, 5000, 900.0), kl_limit(50 / 5000, 5000, 900.0))
