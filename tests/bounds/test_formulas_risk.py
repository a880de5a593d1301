"""The steps from complexity to risk, against the formulas of docs/proofs/setting.md."""

from dataclasses import replace
from math import ceil, log, sqrt

import pytest

from qiskit_magic_bounds import Quantity, analyze
from tests.bounds.formulas import feature_map, rotations
from tests.bounds.suprema import uniform

LOSS = {"lipschitz": 0.7, "loss_range": 1.9}
SAMPLES = 5000
# Rotations turn Z into any unit vector of one qubit, whose bound for any samples is 1/√m.
CIRCUIT = feature_map(1).compose(rotations(["Z", "Y"]))


def theorem_a(complexity, m, delta):
    return 2 * 0.7 * complexity + 1.9 * sqrt(log(1 / delta) / (2 * m))


def theorem_b(complexity, m, delta):
    return 2 * 0.7 * complexity + 2 * 1.9 * sqrt(log(1 / delta) / (2 * m))


@pytest.fixture(scope="module")
def on_data():
    """A report with data, whose bound for any samples is ``40/√m`` and far above its best."""
    report = analyze(CIRCUIT, data=uniform(SAMPLES, 2), budget=1e7)
    (curve,) = report.curves["orbit"]
    bounds = {"trivial": report.bounds["trivial"], "spectral": Quantity.of(0.01, "upper")}
    return replace(report, bounds=bounds, curves={"orbit": (curve.scaled(40),)}, failure=1e-6)


@pytest.mark.parametrize("delta", [0.05, 1e-4])
def test_without_data_theorem_a_gets_all_of_delta(delta):
    report = analyze(CIRCUIT, num_samples=400, delta=delta)
    assert report.gap(**LOSS).value == pytest.approx(theorem_a(1 / 20, 400, delta), rel=1e-10)
    assert report.gap(900, **LOSS).value == pytest.approx(theorem_a(1 / 30, 900, delta), rel=1e-10)


def test_the_gap_is_at_most_the_range_of_the_loss():
    assert analyze(CIRCUIT).gap(1, **LOSS).value == 1.9


@pytest.mark.parametrize(
    ("delta", "allowance"),
    [(0.05, 0.05 / 100), (1e-4, 1e-5), (1e-5, 1e-5 / 2)],
    ids=["a hundredth", "the floor", "a half"],
)
def test_theorem_b_gets_what_theorem_a_and_the_draws_leave(on_data, delta, allowance):
    expected = theorem_b(0.01, SAMPLES, delta - delta / 20 - allowance)
    assert replace(on_data, delta=delta).gap(**LOSS).value == pytest.approx(expected, rel=1e-10)


def test_a_stored_report_that_may_have_had_data_is_treated_as_one_that_had(on_data):
    report = replace(on_data, has_data=None, failure=0.0)
    assert report.gap(**LOSS).value == pytest.approx(theorem_b(0.01, SAMPLES, 0.047), rel=1e-10)


def test_with_data_theorem_a_gets_a_twentieth_of_delta():
    report = analyze(CIRCUIT, data=uniform(400, 2), budget=1e7)
    assert report.gap(**LOSS).value == pytest.approx(theorem_a(1 / 20, 400, 0.05 / 20), rel=1e-10)


def test_draws_that_fail_more_often_than_their_allowance_are_not_used(on_data):
    report = replace(on_data, failure=1.01 * 0.05 / 100)
    expected = theorem_a(40 / sqrt(SAMPLES), SAMPLES, 0.05 / 20)
    assert report.gap(**LOSS).value == pytest.approx(expected, rel=1e-10)


def test_the_data_say_nothing_about_another_number_of_samples(on_data):
    expected = theorem_a(40 / 100, 10_000, 0.05)
    assert on_data.gap(10_000, **LOSS).value == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("target", [0.5, 0.03])
def test_samples_needed_solves_theorem_a(on_data, target):
    # Theorem A is its value at one sample, over √m.
    assert on_data.samples_needed(target, **LOSS) == ceil((theorem_a(40, 1, 0.05) / target) ** 2)
