"""The bounds of kernel machines, and their shares of delta."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import Statevector
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.kernels import (
    FidelityStatevectorKernel,
    TrainableFidelityStatevectorKernel,
)
from qiskit_machine_learning.utils import algorithm_globals
from scipy.special import ndtr
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.svm import SVC

from qiskit_magic_bounds.ml import certify
from tests.ml.formulas import (
    DELTA,
    assert_bound,
    betting_limit,
    binomial_limit,
    deviation,
    kl_limit,
    ry_encoding,
    ry_states,
)

CONSTANTS, THRESHOLDS = (0.2, 0.5, 1), (0.5, 1, 1.5, 2)
# The proof allows any mu and s. The package tries these, and further mu that never win here.
LENGTHS = np.geomspace(1, 200, 60)[12:36]
SHOT_MARGINS = 2 ** (-np.arange(4, 20) / 2)


@pytest.fixture(autouse=True)
def seeded_shots(monkeypatch):
    monkeypatch.setattr(algorithm_globals, "random_seed", 0)


def blobs(count, classes=2, seed=0, spread=0.3):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count)
    centres = np.array([[0, 0], [2.6, 0.4], [0.5, 2.2]])
    return centres[labels] + rng.normal(0, spread, (count, 2)), labels


def kernel(**options):
    return FidelityStatevectorKernel(feature_map=ry_encoding(2), **options)


def features(states):
    """Give each density matrix as a real vector, so that inner products are fidelities."""
    matrices = np.einsum("ri,rj->rij", states, states.conj()).reshape(len(states), -1)
    return np.hstack((matrices.real, matrices.imag))


def pairs_of(machine, labels):
    """Give each pair's classes, coefficients by training row, and intercept; the first wins > 0."""
    pairs, sign = [], -1 if len(machine.classes_) == 2 else 1
    for index, (first, second) in enumerate(combinations(machine.classes_, 2)):
        coefficients = np.zeros(len(labels))
        for own, row in ((first, second - 1), (second, first)):
            theirs = labels[machine.support_] == own
            coefficients[machine.support_[theirs]] = sign * machine.dual_coef_[row, theirs]
        pairs.append((first, second, coefficients, sign * machine.intercept_[index]))
    return pairs


def pac_bayes(pairs, states, labels, delta, *, shots=0, drift=0.0):
    """Give the least bound over c, theta, s and the mu of every pair."""
    vectors, count, bounds = features(states), len(labels), []
    # Each pair's mu runs along an axis of its own.
    lengths = np.meshgrid(*[LENGTHS] * len(pairs), indexing="ij", sparse=True)
    longest = np.max(np.broadcast_arrays(*lengths), axis=0)
    nats = sum(mu**2 / 2 for mu in lengths) + math.log(2 * math.sqrt(count) * 3 * 4 / delta)
    steps = SHOT_MARGINS if shots else np.zeros(1)
    for c, theta in product(CONSTANTS, THRESHOLDS):
        passes = dict.fromkeys({label for pair in pairs for label in pair[:2]}, 1.0)
        overturned = np.zeros(len(steps))
        for (first, second, coefficients, b), mu in zip(pairs, lengths, strict=True):
            v = coefficients @ vectors
            size = math.sqrt(v @ v + (b / c) ** 2) * math.sqrt(1 + c**2)
            for label, side in ((first, 1), (second, -1)):
                margins = side * (vectors[labels == label] @ v + b) / size - drift
                passes[label] = passes[label] * ndtr(mu[..., None] * margins - theta)
            if shots:
                overturned += np.exp(-2 * shots * (steps * size) ** 2 / (coefficients**2).sum())
        risk = 1 - sum(chances.sum(axis=-1) for chances in passes.values()) / count
        caught = ndtr(theta - longest[..., None] * (steps + drift))
        bounds.append((kl_limit(risk, count, nats)[..., None] / caught + overturned).min())
    return min(bounds)


def compression(machine, count, delta, choices_of_c, errors=0):
    """Rows other than support vectors have a margin of 1, so by default none counts as a loss."""
    size = len(machine.support_)
    # Half of the code for C goes to the 10 powers of ten, and half to all 811 values.
    nats = math.log(count * math.comb(count, size) * 2 * choices_of_c / delta)
    return binomial_limit(errors, count - size, nats)


@pytest.mark.parametrize(
    ("classes", "strength", "choices_of_c"), [(2, 1, 10), (2, 2.34, 811), (3, 10, 10)]
)
def test_margin_and_compression_of_an_exact_kernel(classes, strength, choices_of_c):
    rows, labels = blobs(120, classes)
    machine = QSVC(quantum_kernel=kernel(), C=strength).fit(rows, labels)
    found = certify(machine, rows, labels, delta=DELTA).guarantees
    expected = pac_bayes(pairs_of(machine, labels), ry_states(rows), labels, DELTA / 2)
    assert_bound(found["kernel_margin"].error_bound, expected)
    expected = compression(machine, 120, DELTA / 2, choices_of_c)
    assert_bound(found["compression"].error_bound, expected)
    assert found["kernel_margin"].delta == found["compression"].delta == DELTA / 2


def test_rows_that_the_machine_gets_wrong_count_in_both_bounds():
    rows, labels = blobs(120)
    machine = QSVC(quantum_kernel=kernel()).fit(rows, labels)
    pairs = pairs_of(machine, labels)
    changed = np.setdiff1d(np.arange(120), machine.support_)[:5]
    # Three rows get the other class, and two get one that the machine does not know.
    labels[changed[:3]], labels[changed[3:]] = 1 - labels[changed[:3]], 7
    found = certify(machine, rows, labels, delta=DELTA).guarantees
    expected = pac_bayes(pairs, ry_states(rows), labels, DELTA / 2)
    assert_bound(found["kernel_margin"].error_bound, expected)
    assert_bound(found["compression"].error_bound, compression(machine, 120, DELTA / 2, 10, 5))


def test_compression_counts_the_rebuilt_machines_margins_up_to_a_half():
    # A fit that stops early leaves rows inside the margin that are not support vectors.
    rows, labels = blobs(120, seed=7, spread=0.6)
    machine = QSVC(quantum_kernel=kernel(), tol=1.2).fit(rows, labels)
    vectors, support = features(ry_states(rows)), np.sort(machine.support_)
    rebuilt = SVC(kernel="linear", tol=1e-5).fit(vectors[support], labels[support])
    margins = np.delete((2 * labels - 1) * rebuilt.decision_function(vectors), support)
    errors = np.count_nonzero(margins <= 0.5)
    assert margins.min() > 0 and errors > 0
    found = certify(machine, rows, labels, delta=DELTA).guarantees["compression"]
    assert_bound(found.error_bound, compression(machine, 120, DELTA / 2, 10, errors))


def test_no_compression_where_the_support_vectors_give_another_machine():
    rows, labels = blobs(120, spread=0.8)
    machine = QSVC(quantum_kernel=kernel(), class_weight={0: 30, 1: 1}).fit(rows, labels)
    assert len(machine.support_) < 60
    assert set(certify(machine, rows, labels).guarantees) == {"trivial", "kernel_margin"}


@pytest.mark.parametrize("classes", [2, 3])
def test_margin_under_shots(classes):
    # The package moves one mu at a time, which can stall above the least bound. Here it does not.
    rows, labels = blobs(100, classes)
    machine = QSVC(quantum_kernel=kernel()).fit(rows, labels)
    machine.quantum_kernel = kernel(shots=500)
    found = certify(machine, rows, labels, delta=DELTA).guarantees
    expected = pac_bayes(pairs_of(machine, labels), ry_states(rows), labels, DELTA, shots=500)
    assert_bound(found["kernel_margin"].error_bound, expected)
    assert "compression" not in found


def test_margin_of_pegasos():
    rows, labels = blobs(100)
    machine = PegasosQSVC(quantum_kernel=kernel(), C=10, num_steps=30, seed=0).fit(rows, labels)
    # Its coefficients are private, but its values determine the operator. It adds 1 to the kernel,
    # so the intercept is the sum of the coefficients, which is the operator's trace.
    vectors, values = features(ry_states(rows)), machine.decision_function(rows)
    coefficients = np.linalg.lstsq(vectors @ vectors.T + 1, values, rcond=1e-10)[0]
    pair = 0, 1, coefficients, coefficients.sum()
    found = certify(machine, rows, labels, delta=DELTA).guarantees
    expected = pac_bayes([pair], ry_states(rows), labels, DELTA)
    assert_bound(found["kernel_margin"].error_bound, expected)


def test_a_trained_kernel_pays_for_its_parameters_and_their_rounding():
    circuit, trained, values = ry_encoding(2), ParameterVector("z", 2), [0.2, -13.0]
    circuit.rz(trained[0], 0)
    circuit.rz(-2 * trained[0], 1)
    circuit.rx(trained[1] / 2, 1)
    circuit.compose(
        ry_encoding(2).assign_parameters([x / 5 for x in circuit.parameters[:2]]), inplace=True
    )
    own = TrainableFidelityStatevectorKernel(feature_map=circuit, training_parameters=trained)
    own.assign_training_parameters(values)
    rows, labels = blobs(120)
    machine = QSVC(quantum_kernel=own).fit(rows, labels)
    states = np.array([Statevector(circuit.assign_parameters([*row, *values])) for row in rows])
    probability = 1.0
    for slope, whole_turns in ((1 + 2, 0), (1 / 2, 2)):
        # From the middle of a cell, each of the two parameters may move the angles by 0.001.
        cells = math.ceil(math.tau / (2 * 0.001 / slope)) + 1
        probability /= cells * 2 * (whole_turns + 1) * (whole_turns + 2)
    pairs, drift = pairs_of(machine, labels), 0.002 / math.sqrt(2)
    expected = pac_bayes(pairs, states, labels, DELTA * probability, drift=drift)
    found = certify(machine, rows, labels, delta=DELTA).guarantees
    assert_bound(found["kernel_margin"].error_bound, expected)
    assert "compression" not in found


@pytest.mark.parametrize("randomised", [False, True])
def test_a_search_divides_delta_among_its_candidates(randomised):
    (rows, labels), held = blobs(60), blobs(50, seed=1, spread=0.9)
    machine, grid = QSVC(quantum_kernel=kernel()), {"C": [1, 10, 100]}
    if randomised:
        search, share = RandomizedSearchCV(machine, grid, n_iter=2, cv=2, random_state=0), 1 / 2
    else:
        search, share = GridSearchCV(machine, grid, cv=2), 1 / 3
    best = search.fit(rows, labels).best_estimator_
    for holdout, delta in ((None, share * DELTA / 2), (held, share * DELTA / 4)):
        found = certify(search, rows, labels, holdout=holdout, delta=DELTA).guarantees
        expected = pac_bayes(pairs_of(best, labels), ry_states(rows), labels, delta)
        assert_bound(found["kernel_margin"].error_bound, expected)
        assert_bound(found["compression"].error_bound, compression(best, 60, delta, 10))
    # The held-out rows test the winner alone.
    errors = np.count_nonzero(best.predict(held[0]) != held[1])
    assert_bound(found["holdout"].error_bound, binomial_limit(errors, 50, math.log(2 / DELTA)))


@pytest.mark.parametrize(("loss", "power"), [("absolute_error", 1), ("squared_error", 2)])
def test_lipschitz_and_holdout_of_a_regressor(loss, power):
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 1.5, (200, 2))
    labels = 1 + 0.6 * np.cos(rows[:, 0]) + rng.uniform(-0.3, 0.3, 200)
    training, held = (rows[:120], labels[:120]), (rows[120:], labels[120:])
    machine = QSVR(quantum_kernel=kernel()).fit(*training)
    vectors = features(ry_states(rows))
    v, b = machine.dual_coef_[0] @ vectors[machine.support_], machine.intercept_[0]
    losses, cap = np.abs(vectors @ v + b - labels) ** power, 3**power

    # The radii start at an eighth of the label range.
    radii = 3 / 8 * 2 ** (np.arange(40) / 4)
    level = np.count_nonzero(radii < math.sqrt(v @ v + b**2))
    slope = power * 3 ** (power - 1)
    risk_and_complexity = losses[:120].mean() + 2 * slope * radii[level] * math.sqrt(2 / 120)
    options = {"loss": loss, "label_range": (-0.5, 2.5), "delta": DELTA}
    for holdout, delta in ((None, DELTA), (held, DELTA / 2)):
        found = certify(machine, *training, holdout=holdout, **options).guarantees
        confidence = cap * deviation(120, delta / ((level + 1) * (level + 2)))
        assert_bound(found["lipschitz"].error_bound, risk_and_complexity + confidence, cap)
    expected = cap * betting_limit(losses[120:] / cap, math.log(2 / DELTA))
    assert_bound(found["holdout"].error_bound, expected, cap)
