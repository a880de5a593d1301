"""The ``fourier`` bound, against the formulas of docs/proofs/fourier.md and scales.md."""

from itertools import product
from math import cos, pi, sqrt

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import Statevector
from scipy.optimize import linprog, minimize

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.bounds.fourier.band import BandGrid
from qiskit_magic_bounds.bounds.fourier.l1_dual import Points
from qiskit_magic_bounds.bounds.shared.sign_draws import Draws
from tests.bounds.formulas import pauli_sum
from tests.bounds.suprema import all_signs

# The eigenvalues lie within HALF of CENTRE.
HALF, CENTRE = 1.5, 0.4
OBSERVABLE = pauli_sum({"Z": HALF, "I": -CENTRE})
X = Parameter("x")


def fourier(circuit, **options):
    return analyze(circuit, observable=OBSERVABLE, **options).bounds["fourier"].value


def between_free_gates(uploads):
    """Put a run of free rotations, too long for a grid of weights, around each ``rx``."""
    circuit, weights = QuantumCircuit(1), iter(ParameterVector("w", 6 * len(uploads) + 6))
    for angle in [None, *uploads]:
        if angle is not None:
            circuit.rx(angle, 0)
        for _ in range(3):
            circuit.rz(next(weights), 0)
            circuit.ry(next(weights), 0)
    return circuit


@pytest.mark.parametrize("multiples", [[(1,), (1,), (2,)], [(1, 0), (0, 1), (2, 0)]])
def test_parseval_counts_the_signed_sums_of_the_multiples(multiples):
    inputs = ParameterVector("x", len(multiples[0]))
    circuit = between_free_gates([np.dot(row, list(inputs)) for row in multiples])
    count = len({tuple(np.dot(signs, multiples)) for signs in product((-1, 0, 1), repeat=3)})
    assert fourier(circuit, num_samples=10**4) == pytest.approx((HALF * sqrt(count) + CENTRE) / 100)


@pytest.mark.parametrize(
    ("terms", "scale"),
    [({"ZZ": 1.5}, 1.5 * sqrt(4)), ({"IZ": 1, "ZI": 1, "ZZ": 1}, 2 * sqrt(8 + 1) + 1)],
    ids=["centred", "from -1 to 3"],
)
def test_parseval_counts_the_frequency_zero_only_to_centre_the_observable(terms, scale):
    # Each Z gives cos(x + w), which has the frequencies ±1 alone.
    circuit, x, w = QuantumCircuit(2), ParameterVector("x", 2), ParameterVector("w", 2)
    for qubit in range(2):
        circuit.ry(x[qubit] + w[qubit], qubit)
    report = analyze(circuit, observable=pauli_sum(terms), num_samples=10**4)
    assert report.bounds["fourier"].value == pytest.approx(scale / 100)


def test_parseval_for_too_many_coordinates_to_prune():
    circuit = between_free_gates([*ParameterVector("x", 11)] * 2)
    expected = (HALF * sqrt(5**11) + CENTRE) / 10**6
    assert fourier(circuit, num_samples=10**12) == pytest.approx(expected)


def waves(points, frequencies):
    """Give the orthonormal basis of a constant, cosines and sines, with a row for each point."""
    phases = np.outer(points, frequencies)
    return np.hstack(
        (np.ones((len(points), 1)), sqrt(2) * np.cos(phases), sqrt(2) * np.sin(phases))
    )


def largest_sums(points, frequencies, period):
    """Maximise ``Σ εᵢ·F(tᵢ)`` over the sums of these waves with ``|F| ≤ 1`` on a fine grid."""
    grid = waves(np.linspace(0, period, 40 * len(frequencies), endpoint=False), frequencies)
    limits = {"A_ub": np.vstack((grid, -grid)), "b_ub": np.ones(2 * len(grid))}
    sums = all_signs(len(points)) @ waves(points, frequencies)
    return np.array([-linprog(-a, bounds=(None, None), **limits).fun for a in sums])


def from_suprema(suprema, m):
    """Turn suprema for values in ``[−1, 1]`` into the complexity for the observable."""
    totals = HALF * suprema + CENTRE * np.abs(all_signs(m).sum(axis=1))
    return np.minimum(totals, (HALF + CENTRE) * m).mean() / m


POINTS = np.random.default_rng(0).uniform(-2, 2, 6)


def test_signed_masses_come_close_to_the_best_bounded_polynomial():
    expected = from_suprema(largest_sums(POINTS, [1, 2], 2 * pi), 6)
    found = fourier(between_free_gates([X, X]), data=POINTS[:, None])
    assert 0.999 * expected <= found <= 1.02 * expected


def test_what_the_masses_miss_is_paid_for_in_the_2_norm(monkeypatch):
    search = Points._least_squares
    monkeypatch.setattr(Points, "_least_squares", lambda *args: 0 * search(*args))
    lengths = np.linalg.norm(all_signs(6) @ waves(POINTS, [1]), axis=1)
    found = fourier(between_free_gates([X]), data=POINTS[:, None])
    assert found == pytest.approx(from_suprema(lengths, 6))


@pytest.mark.parametrize("degree", [1, 2])
def test_corners_in_a_weight(degree):
    circuit, w = QuantumCircuit(1), Parameter("w")
    circuit.rx(3 * X, 0)
    circuit.ry(w, 0)
    circuit.rx(X, 0)
    circuit.ry(w if degree == 2 else X, 0)
    sides = 32 * degree  # the package's choice when work is plentiful
    values = [
        [
            Statevector(circuit.assign_parameters({X: x, w: turn})).expectation_value(OBSERVABLE)
            for turn in 2 * pi * np.arange(sides) / sides
        ]
        for x in POINTS
    ]
    sums = all_signs(6) @ np.real(values)
    # At degree 1 the polygon moves out only the part that turns. Riesz's lemma scales it all.
    fixed = sums.mean(axis=1, keepdims=True) if degree == 1 else 0
    corners = fixed + (sums - fixed) / cos(degree * pi / sides)
    # Cauchy-Schwarz over the 2·degree + 1 nodes is less for a few draws.
    lengths = np.sqrt((2 * degree + 1) * (sums**2).mean(axis=1))
    expected = np.minimum(np.abs(corners).max(axis=1), lengths).mean() / 6
    assert fourier(circuit, data=POINTS[:, None]) == pytest.approx(expected)


def window_norms(points, beta):
    return np.sqrt((1 + beta) / beta) / np.sinc(beta * points / pi)


def band_parseval(points):
    """Give the bound at the best windows, for a column of points for each coordinate."""
    points = points - (points.max(axis=0) + points.min(axis=0)) / 2

    def root(phases):
        return np.linalg.norm(window_norms(points, phases / points.max(axis=0)).prod(axis=1))

    count, dimension = points.shape
    best = minimize(root, np.ones(dimension), bounds=[(1e-3, 3)] * dimension).fun
    return HALF * best / count + CENTRE / sqrt(count)


def assert_band_parseval(circuit, data, ranges, points):
    # The budget is too small for masses. The package tries a few windows, and not the very best.
    found = fourier(circuit, data=data, weight_range=ranges, budget=1e6)
    assert 1 - 1e-6 <= found / band_parseval(points) <= 1.01


def test_parseval_in_a_band_of_two_inputs():
    circuit, x = QuantumCircuit(1), ParameterVector("x", 2)
    u, v, w, b = ParameterVector("w", 4)
    circuit.ry(u * x[0] + b, 0)
    circuit.rx(2 * v * x[1], 0)
    circuit.ry(w * x[0] + x[0], 0)
    data = np.random.default_rng(0).uniform(-1, 2, (300, 2))
    ranges = {u: (-1, 3), v: (-2, 1), w: (0, 1)}
    assert_band_parseval(circuit, data, ranges, data * [3 + (1 + 1), 2 * 2])


@pytest.mark.parametrize("biased", [False, True])
def test_samples_are_mirrored_only_without_a_bias(biased):
    circuit, (w, b) = QuantumCircuit(1), ParameterVector("w", 2)
    circuit.ry(w * X + b if biased else w * X, 0)
    data = np.random.default_rng(0).uniform(-2, 2, (300, 1))
    assert_band_parseval(circuit, data, {w: (-3, 3)}, 3 * (data if biased else np.abs(data)))


def band_masses(points):
    circuit, (w, b) = QuantumCircuit(1), ParameterVector("w", 2)
    circuit.ry(w * X + b, 0)
    return fourier(circuit, data=points[:, None] / 2, weight_range={w: (-2, 2)})


def test_masses_in_a_band_come_close_to_the_best_bounded_function():
    # Waves with a long common period are some of the functions with the band, and nearly the best.
    expected = from_suprema(largest_sums(POINTS, np.arange(1, 7) / 6, 12 * pi), 6)
    assert 0.999 * expected <= band_masses(POINTS) <= 1.05 * expected


# Any narrow window gives a bound. This is the package's for samples that span a few waves.
BETA = 0.06
CENTRED = POINTS - (POINTS.max() + POINTS.min()) / 2


def left_out(points, features):
    """Give ``η`` from the length of the features that are kept, with 1e-11 for rounding."""
    norms = window_norms(points, BETA)
    return norms * np.sqrt(1 - (features**2).sum(axis=1) / norms**2 + 1e-11)


def test_the_features_of_a_band_have_the_kernel_of_its_window():
    # Σ (2n + 1)·jₙ(a)·jₙ(b) = sinc(a − b)
    norms = window_norms(CENTRED, BETA)
    kernel = np.outer(norms, norms) * np.sinc((1 + BETA) * (CENTRED[:, None] - CENTRED) / pi)
    features = BandGrid(CENTRED[:, None], density=3).features(slice(None))
    assert features @ features.T == pytest.approx(kernel, abs=1e-6)


def test_any_masses_in_a_band_give_their_1_norm_and_the_length_of_their_residual(monkeypatch):
    band = BandGrid(CENTRED[:, None], density=3)
    on_grid = band._axes[0].grid
    nodes = np.linspace(-1, 1, len(on_grid)) * (CENTRED.max() + 2)
    masses = np.random.default_rng(0).normal(size=(32, len(nodes)))
    monkeypatch.setattr(band, "_least_squares", lambda moments: masses)
    sums = all_signs(6) @ band.features(slice(None))
    # The largest η on the grid is bounded by taking each of its two factors at its largest.
    norms = window_norms(nodes, BETA)
    height = 1 + norms.max() * (left_out(nodes, on_grid) / norms).max()
    expected = height * np.abs(masses).sum(axis=1)
    expected += np.linalg.norm(sums - masses @ on_grid, axis=1)
    assert band.suprema(sums, rounds=0) == pytest.approx(expected, rel=1e-8)


def test_what_the_features_of_a_band_leave_out_is_added(monkeypatch):
    results = {}

    def record(owner, name):
        original = getattr(owner, name)

        def method(*args, **options):
            results[name] = original(*args, **options)
            return results[name]

        monkeypatch.setattr(owner, name, method)

    record(BandGrid, "features")
    record(Draws, "bound")
    added = band_masses(POINTS) - results["bound"].value.value
    assert added == pytest.approx(HALF * left_out(CENTRED, results["features"]).max(), rel=1e-3)
