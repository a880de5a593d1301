"""Confidence limits from random signs, against "From draws to a bound" in spectral.md."""

from math import hypot, inf, log, sqrt

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp
from scipy.optimize import brentq

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.bounds.shared.sign_draws import Draws, draw_mixture, draw_sums, mean_floor
from tests.bounds.formulas import feature_map, pauli_noise, pauli_sum, rotations
from tests.bounds.suprema import all_signs, angles, uniform
from tests.models import reuploading_circuit

FAILURE = 1e-6
# The proof holds for any stakes and slopes that are fixed beforehand. These are the package's.
STAKES, SLOPES = (0.15, 0.4, 0.75, 0.97), (0.25, 0.5, 0.8)


def betting_floor(values, delta):
    """Give the largest mean at which some stake's product reaches its share of ``1/δ``."""

    def surplus(mean):
        best = max(np.log(1 - stake + stake * values / mean).sum() for stake in STAKES)
        return best - log(len(STAKES) / delta)

    return brentq(surplus, 1e-9 * values.mean(), values.mean()) if values.any() else 0.0


def limits(draws, suprema, gains, radius, norm, delta):
    """Give both limits on the mean supremum.

    McDiarmid's inequality and the three slopes get an eighth of ``delta`` each, and the gains of
    the costly method get the other half.
    """
    count, mean_square = len(suprema), draws.squares.sum()
    term = norm * sqrt(2 * draws.num_samples * log(8 / delta) / count)
    betting = []
    for slope in SLOPES:
        t = slope * radius / (2 * sqrt(mean_square))
        ceilings = t * (draws.sums**2).sum(axis=1) + radius**2 / (4 * t)
        known_mean = t * mean_square + radius**2 / (4 * t)
        betting.append(known_mean - betting_floor(ceilings - suprema, delta / 8))
    return {
        "McDiarmid": suprema.mean() - gains.sum() / count + term,
        "betting": min(betting) - betting_floor(gains, delta / 2),
    }


def random_draws(features, count):
    signs = np.random.default_rng(1).choice([-1.0, 1.0], (count, len(features)))
    return Draws(signs @ features, len(features), (features**2).sum(axis=0), exhaustive=False)


@pytest.mark.parametrize("delta", [0.05, 1e-7])
def test_the_floor_of_a_mean_is_where_the_bets_reach_their_threshold(delta):
    values = np.random.default_rng(0).exponential(size=300)
    assert mean_floor(values, delta) == pytest.approx(betting_floor(values, delta), rel=1e-6)


@pytest.mark.parametrize("risk", [1.0, 0.25])
@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize(("width", "winner"), [(4, "betting"), (2000, "McDiarmid")])
def test_random_draws_give_the_lesser_confidence_limit(width, winner, refine, risk):
    # The class is 1.5 times any one feature. With many, Cauchy-Schwarz is too loose to bet on.
    draws = random_draws(np.random.default_rng(0).uniform(-1, 1, (30, width)), 300)
    exact = 1.5 * np.abs(draws.sums).max(axis=1)
    quick = 1.5 * np.linalg.norm(draws.sums, 6, axis=1) if refine else exact
    gains = (quick - exact)[:200]
    expected = limits(draws, quick, gains, 1.5, 1.5, risk * FAILURE)
    assert min(expected, key=expected.get) == winner
    refined = exact[:200] if refine else None
    bound = draws.bound(quick, radius=1.5, norm=1.5, refined=refined, risk=risk)
    assert bound.value.value == pytest.approx(expected[winner] / 30, rel=1e-6)
    assert bound.failure == risk * FAILURE


def test_too_few_draws_leave_jensens_bound():
    features = np.random.default_rng(0).uniform(-1, 1, (30, 4))
    draws = random_draws(features, 3)
    bound = draws.bound(1.5 * np.linalg.norm(draws.sums, axis=1), radius=1.5, norm=3)
    assert bound.value.value == pytest.approx(1.5 * np.linalg.norm(features) / 30)


def test_listed_signs_are_certain_until_only_some_are_refined():
    features = np.random.default_rng(0).uniform(-1, 1, (11, 4))
    draws = draw_sums([features], 11, count=1024, seed=0)
    quick, exact = np.linalg.norm(draws.sums, axis=1), np.abs(draws.sums).max(axis=1)
    mean = np.linalg.norm(all_signs(11) @ features, axis=1).mean()
    certain = draws.bound(quick, radius=1, norm=1)
    assert (certain.value.value, certain.failure) == (pytest.approx(mean / 11), 0)
    expected = mean - betting_floor((quick - exact)[:200], FAILURE / 2)
    bound = draws.bound(quick, radius=1, norm=1, refined=exact[:200], risk=0.5)
    assert bound.value.value == pytest.approx(expected / 11, rel=1e-6)
    assert bound.failure == FAILURE / 2


def test_pilot_draws_do_not_count_towards_the_limit():
    draws = random_draws(np.random.default_rng(0).uniform(-1, 1, (30, 4)), 50)
    pilot, rest = draws.set_aside(12)
    assert sorted(map(tuple, [*pilot, *rest.sums])) == sorted(map(tuple, draws.sums))


def test_some_of_the_listed_signs_need_a_confidence_limit():
    features = np.random.default_rng(0).uniform(-1, 1, (11, 4))
    some = draw_sums([features], 11, count=1024, seed=0).rows(slice(300))
    exact = np.abs(some.sums).max(axis=1)
    expected = min(limits(some, exact, np.zeros(0), 1, 1, FAILURE).values())
    bound = some.bound(exact, radius=1, norm=1)
    assert (bound.value.value, bound.failure) == (pytest.approx(expected / 11), FAILURE)


def test_a_mixture_picks_its_tables_and_weights_their_squares_alike():
    tables = [np.array([[2.0, 0.0]]), np.array([[0.0, 3.0]])]
    draws = draw_mixture(tables, np.array([0.8, 0.2]), 10_000, [0])
    assert draws.squares == pytest.approx([0.8 * 4, 0.2 * 9])
    assert (draws.sums != 0).mean(axis=0) == pytest.approx([0.8, 0.2], abs=0.02)
    assert draws.sums.mean(axis=0) == pytest.approx([0, 0], abs=0.1)
    assert not draws.exhaustive


@pytest.fixture
def calls(monkeypatch):
    """Record what each confidence limit of a report is told, which its value does not show."""
    recorded, original = [], Draws.bound

    def bound(self, suprema, *, radius, norm, refined=None, risk=1.0):
        recorded.append((radius, norm, risk))
        return original(self, suprema, radius=radius, norm=norm, refined=refined, risk=risk)

    monkeypatch.setattr(Draws, "bound", bound)
    return recorded


def test_spectral_counts_the_constant_in_both_sizes(calls):
    circuit = feature_map(1).compose(rotations(["Z", "Y"]))
    observable = pauli_sum({"Z": 1.5, "I": -0.4})
    report = analyze(circuit, observable=observable, data=uniform(40, 2), budget=2e8)
    assert calls == [pytest.approx((hypot(1.5, 0.4), 1.9, 1))]
    assert report.failure == FAILURE


def test_fourier_takes_the_norm_for_both_sizes(calls):
    observable, data = pauli_sum({"Z": 1.5, "I": -0.4}), uniform(200, 1)
    report = analyze(
        reuploading_circuit(repetitions=6), observable=observable, data=data, budget=2e8
    )
    assert calls == [pytest.approx((1.9, 1.9, 1))]
    assert report.failure == FAILURE


def test_the_reductions_of_a_noisy_model_share_the_failure(calls):
    ansatz = rotations(["Z", "Y"])
    ansatz.append(pauli_noise({"I": 0.995, "X": 0.005}), [0])
    report = analyze(feature_map(1).compose(ansatz), data=uniform(40, 2), budget=2e8)
    # spectral bounds the noisy model and the one without errors. fourier has a failure of its own.
    assert [risk for _, _, risk in calls] == [0.5, 0.5, 1]
    assert report.failure == pytest.approx(2 * FAILURE, rel=1e-9)


def test_shapes_share_the_failure_by_size_and_do_without_mcdiarmid(calls):
    ansatz = QuantumCircuit(9)
    for qubit, weight in enumerate(ParameterVector("w", 9)):
        (ansatz.rx if qubit < 3 else ansatz.ry)(weight, qubit)
    observable = SparsePauliOp.from_sparse_list([("Z", [qubit], 1) for qubit in range(9)], 9)
    report = analyze(
        angles(9).compose(ansatz), observable=observable, data=uniform(40, 9), budget=1e9
    )
    # Half goes to the two shapes, with six terms and three, and half to the whole observable.
    expected = [(1, inf, 1 / 3), (1, inf, 1 / 6), (3, 9, 1 / 2)]
    assert calls == list(map(pytest.approx, expected))
    assert report.failure == pytest.approx(FAILURE, rel=1e-9)
