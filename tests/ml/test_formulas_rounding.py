"""The bound from a code word near the weights, in certify() and in the monitor."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.synthesis import MatrixExponential
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import OptimizerResult
from scipy.spatial.transform import Rotation

from qiskit_magic_bounds.ml import TrainingMonitor, certify
from tests.ml.formulas import (
    CURVE,
    DELTA,
    MODELS,
    SIGN,
    Model,
    assert_bound,
    each,
    limit,
    pauli_sum,
    ry_on_first_of_two,
    word_nats,
)
from tests.ml.tutorials import line_regressor, rotation

# The fixed distances, and their probabilities.
STEPS = np.arange(-63, 1)
DISTANCES = 2.0 ** (STEPS / 4)
ODDS = 1 / (16 + (STEPS + 13) ** 2)


def roundings(turns):
    """Give the nearest word with each number of digits."""
    words = [np.round(np.asarray(turns) * 2**digits) / 2**digits for digits in range(21)]
    return np.unique(words, axis=0)


def least_bound(model, labels, words, distance_to, outputs_and_slack, **kinds):
    """Give the least Occam bound over some words, each with its distance rounded up."""
    bounds = []
    for word in words:
        j = np.count_nonzero(distance_to(word) > DISTANCES)
        if j < len(DISTANCES):
            outputs, slack = outputs_and_slack(word, DISTANCES[j])
            nats = word_nats(word, fine=True, **kinds)
            nats -= math.log(0.7 * DELTA * ODDS[j] / ODDS.sum())
            bounds.append(limit(model.losses(outputs, labels, slack), nats, binary=model.binary))
    return model.cap * min(bounds)


def between_observables(model, rows, labels, weights, words=None):
    own, halves = model.evolved(weights), np.ptp(model.ranges, axis=1) / 2

    def distance_to(word):
        # The encoding is real, so the imaginary part holds just the unseen strings.
        changes = (own - model.evolved(math.tau * word)).real
        return max(np.linalg.norm(changes, 2, axis=(1, 2)) / halves)

    def outputs_and_slack(word, distance):
        return model.outputs(rows, math.tau * word), halves * distance

    if words is None:
        words = roundings(np.array(weights) / math.tau)
    return least_bound(model, labels, words, distance_to, outputs_and_slack)


def between_weights(model, labels, function, turns, rates, **kinds):
    """Take the outputs as a `function` of the turns, and the proof's a_i(x) as `rates`."""
    halves = np.ptp(model.ranges, axis=1) / 2

    def distance_to(word):
        return math.tau * np.linalg.norm(word - turns)

    def outputs_and_slack(word, distance):
        nudges = 1e-5 * np.eye(len(word)) / math.tau
        gradient = [(function(word + nudge) - function(word - nudge)) / 2e-5 for nudge in nudges]
        angle = distance * np.linalg.norm(rates, axis=1, keepdims=True)
        taylor = distance * np.linalg.norm(gradient, axis=0) + halves * angle**2 / 2
        return function(word), np.minimum(halves * angle, taylor)

    return least_bound(model, labels, roundings(turns), distance_to, outputs_and_slack, **kinds)


def rounding_bound(model, rows, labels, weights, qnn=None):
    certificate = certify(qnn or model.qnn(), rows, labels, weights=weights, **model.options)
    return certificate.guarantees["rounding"].error_bound


def bloch_vectors(*turns):
    """Apply rotations, each an axis and an angle for every row, to the state 0."""
    vectors = np.array([0.0, 0.0, 1.0])
    for axis, angles in turns:
        vectors = Rotation.from_rotvec(np.outer(angles, axis)).apply(vectors)
    return vectors


X, Y = (1, 0, 0), (0, 1, 0)


@each(MODELS)
def test_distance_between_observables(model):
    rows, labels = model.draw(120, spread=0.8)
    expected = between_observables(model, rows, labels, [0.86])
    assert_bound(rounding_bound(model, rows, labels, [0.86]), expected, model.cap)


def test_unseen_strings_add_no_distance():
    # rx turns part of Z into Y, which no state of the encoding shows.
    model = replace(CURVE, ansatz=rotation("rx", "w"), power=1)
    rows, labels = model.draw(120)
    expected = between_observables(model, rows, labels, [0.3])
    assert_bound(rounding_bound(model, rows, labels, [0.3]), expected, model.cap)


def test_the_output_that_moves_most_sets_the_distance():
    # The weight turns the first qubit, of which the second output sees little.
    observables = pauli_sum(IZ=1), pauli_sum(IZ=0.1, ZI=0.9)
    model = Model(ry_on_first_of_two(), observables, power=1)
    rows, labels = model.draw(120)
    expected = between_observables(model, rows, labels, [0.86])
    assert_bound(rounding_bound(model, rows, labels, [0.86]), expected, model.cap)


def test_a_noise_model_shrinks_both_the_outputs_and_the_distance():
    noise, model = NoiseModel(), replace(CURVE, observables=(pauli_sum(Z=1),), power=1)
    noise.add_all_qubit_quantum_error(depolarizing_error(0.2, 1), "ry")
    estimator = EstimatorV2(options={"backend_options": {"noise_model": noise}})
    qnn = line_regressor(estimator=estimator, default_precision=0.0)
    rows, labels = model.draw(120)
    # Both gates shrink the output, and that of the ansatz shrinks the observable.
    expected = least_bound(
        model,
        labels,
        roundings([0.86 / math.tau]),
        lambda word: 0.8 * 2 * abs(math.sin((math.tau * word[0] - 0.86) / 2)),
        lambda word, distance: (0.8**2 * np.cos(rows + math.tau * word), distance),
    )
    assert_bound(rounding_bound(model, rows, labels, [0.86], qnn), expected, model.cap)


def test_the_search_finds_the_best_word_and_pays_its_operator_norm():
    ansatz = QuantumCircuit(2)
    for qubit, weight in enumerate(ParameterVector("w", 2)):
        ansatz.ry(weight, qubit)
    model = Model(ansatz, (pauli_sum(IZ=1, ZI=0.2), pauli_sum(IZ=1, ZI=0.5)), power=1)
    (rows, labels), weights = model.draw(120), [0.69, 0.72]
    nearby = np.array(list(product(np.arange(12) / 64, repeat=2)))
    expected = between_observables(model, rows, labels, weights, nearby)
    assert expected < 0.999 * between_observables(model, rows, labels, weights)
    assert_bound(rounding_bound(model, rows, labels, weights), expected, model.cap)


@each({"sign": SIGN, "Gaussian": replace(SIGN, sigma=0.1), "absolute": replace(CURVE, power=1)})
def test_distance_between_weights(model):
    circuit, x, w = QuantumCircuit(1), Parameter("x"), ParameterVector("w", 3)
    circuit.ry(w[0], 0)
    circuit.rx(w[1] * x, 0)
    circuit.ry(-2 * w[0], 0)
    circuit.rx(x, 0)
    circuit.ry(w[2] / 2, 0)
    qnn = EstimatorQNN(
        circuit=circuit,
        input_params=[x],
        weight_params=w,
        observables=model.observables,
        estimator=model.qnn().estimator,
        default_precision=model.sigma,
    )
    rng = np.random.default_rng(0)
    inputs, ones = rng.normal(0, 1.5, 200), np.ones(200)
    # The last weight has the period 4 pi. In units in which that is 2 pi, its slope is 1.
    periods = math.tau * np.array([1, 1, 2])
    rates = np.column_stack((3 * ones, np.abs(inputs), ones))
    low, high = model.ranges[0]

    def function(turns):
        a, b, c = turns * periods
        gates = (Y, a * ones), (X, b * inputs), (Y, -2 * a * ones), (X, inputs), (Y, c / 2 * ones)
        return (high + low) / 2 + (high - low) / 2 * bloch_vectors(*gates)[:, 2:]

    turns = np.array([0.127, 0.247, 0.064])
    labels = 0.9 * function(turns) + rng.uniform(-0.1, 0.1, (200, 1))
    if model.signed:
        labels = np.sign(labels[:, 0])
    expected = between_weights(model, labels, function, turns, rates, aperiodic=[1])
    found = rounding_bound(model, inputs[:, None], labels, turns * periods, qnn)
    assert_bound(found, expected, model.cap)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_an_evolution_counts_the_sum_of_its_terms():
    model = replace(CURVE, observables=(pauli_sum(Z=1),), power=1)
    circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    circuit.append(
        PauliEvolutionGate(pauli_sum(X=0.9, Y=1.2), w, synthesis=MatrixExponential()), [0]
    )
    circuit.ry(x, 0)
    qnn = EstimatorQNN(circuit=circuit, input_params=[x], weight_params=[w])
    inputs = np.random.default_rng(0).normal(size=120)

    # The gate's angle is twice its time, so a turn of the weight is pi.
    def function(turns):
        evolution = (0.9, 1.2, 0), np.full(120, math.tau * turns[0])
        return bloch_vectors(evolution, (Y, inputs))[:, 2:]

    turns, rates = np.array([0.127]), np.full((120, 1), 0.9 + 1.2)
    labels = 0.9 * function(turns)
    expected = between_weights(model, labels, function, turns, rates, aperiodic=[0])
    found = rounding_bound(model, inputs[:, None], labels, math.pi * turns, qnn)
    assert_bound(found, expected, model.cap)


def test_very_many_outputs_get_the_first_order_slack_alone():
    angles = np.random.default_rng(0).uniform(0, math.tau, 65)
    observables = tuple(pauli_sum(X=math.sin(a), Z=math.cos(a)) for a in angles)
    model = replace(CURVE, observables=observables, power=1)
    rows, labels = model.draw(40)
    expected = least_bound(
        model,
        labels,
        roundings([0.86 / math.tau]),
        lambda word: abs(math.tau * word[0] - 0.86),
        lambda word, distance: (model.outputs(rows, math.tau * word), distance),
    )
    assert_bound(rounding_bound(model, rows, labels, [0.86]), expected, model.cap)


@each(MODELS)
def test_each_step_of_a_monitor_has_the_rounding_bound(model):
    (rows, labels), held = model.draw(120, spread=0.8), model.draw(30, seed=1)
    monitor = TrainingMonitor(model.qnn(), rows, labels, holdout=held, **model.options)
    for weight in (1.2, 0.86):
        monitor([weight], 0.0)
        step = monitor.history[-1]
        expected = between_observables(model, rows, labels, [weight])
        assert_bound(step.certificate.value, expected, model.cap)
        losses = model.losses(model.outputs(held[0], [weight]), held[1])
        assert step.holdout_error == pytest.approx(model.cap * losses.mean())


@pytest.mark.parametrize(("seen", "kept"), [(0.86, 1.5), (1.5, 0.86)])
def test_the_last_step_of_a_fit_also_covers_the_weights_that_are_kept(seen, kept):
    def minimize(fun, x0, jac=None, bounds=None):
        result = OptimizerResult()
        result.x, result.fun = np.array([kept]), fun(np.array([seen]))
        return result

    rows, labels = SIGN.draw(120)
    classifier = NeuralNetworkClassifier(SIGN.qnn(), optimizer=minimize, initial_point=np.zeros(1))
    monitor = TrainingMonitor(classifier, rows, labels, delta=DELTA)
    classifier.fit(rows, labels)
    expected = max(between_observables(SIGN, rows, labels, [weight]) for weight in (seen, kept))
    assert_bound(monitor.history[-1].certificate.value, expected)
