"""Covering numbers and moments, against docs/proofs/covering.md, fourier.md and scales.md."""

from itertools import product
from math import comb, log, pi, prod, sqrt

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import Pauli, SparsePauliOp
from qiskit.synthesis import SuzukiTrotter
from scipy.integrate import cumulative_trapezoid

from qiskit_magic_bounds import Covering, analyze, ohno_covering
from tests.bounds.formulas import pauli_sum, rotations, times
from tests.models import reuploading_circuit

# The eigenvalues lie within HALF of CENTRE.
HALF, CENTRE = 1.5, 0.4
OBSERVABLE = pauli_sum({"Z": HALF, "I": -CENTRE})
X = Parameter("x")
DATA = np.random.default_rng(0).uniform(0.5, 2, (3000, 1))


def dudley(log_count, size, m):
    radii = size * np.geomspace(1, 1e-7, 200_000)
    heights = np.sqrt(np.logaddexp(log(2) + log_count(radii), 0))
    return (4 * radii - 12 / sqrt(m) * cumulative_trapezoid(heights, radii, initial=0)).min()


def massart(log_count, size, m):
    radii = size * np.geomspace(1, 1e-7, 200_000)
    return (radii + size * np.sqrt(2 * (log(2) + log_count(radii)) / m)).min()


def ohno(gates, dimension, norm, m, kappa=1):
    return dudley(
        lambda e: gates * dimension * np.log1p(4 * pi * kappa * gates * norm / e), norm, m
    )


def grid(sweeps, m):
    """Give the least of both inequalities, with and without the constant taken out."""

    def log_count(radii):
        return sum(np.log(np.ceil(len(sweeps) * s * HALF / (2 * radii))) for s in sweeps)

    return min(
        inequality(log_count, size, m) + shift / sqrt(m)
        for inequality in (dudley, massart)
        for size, shift in [(HALF + CENTRE, 0), (HALF, CENTRE)]
    )


def assert_just_above(found, infimum, excess=0.005):
    """The package tries finitely many radii, and takes integrals as upper sums."""
    assert infimum * (1 - 1e-5) <= found.value <= infimum * (1 + excess)


@pytest.mark.parametrize(
    ("gates", "dimension", "norm", "m", "kappa"),
    [
        (1, 1, 1.0, 10**4, 1),
        (20, 16, 2.5, 10**7, 1),
        (3, 3, 0.3, 10**5, 16),
        (20, 16, 1.0, 20_000, 1),  # few enough samples for the integral to start well above 0
    ],
)
def test_ohno_is_dudleys_integral(gates, dimension, norm, m, kappa):
    found = ohno_covering(gates, dimension, norm, kappa).at(m)
    assert_just_above(found, ohno(gates, dimension, norm, m, kappa))


@pytest.mark.parametrize("shared", [False, True])
def test_dla_covering_counts_each_string_as_a_gate(shared):
    axes = ["ZZI", "IZZ", "XII", "IXI", "IIX"] * 2
    algebra = set(axes)
    for _ in range(4):
        pairs = product(algebra, axes)
        algebra |= {times(a, b) for a, b in pairs if Pauli(a).anticommutes(Pauli(b))}
    circuit = rotations(axes)
    if shared:
        v = ParameterVector("v", 4)
        circuit = circuit.assign_parameters([v[j] for j in (0, 0, 1, 1, 1, 2, 2, 3, 3, 3)])
    report = analyze(circuit, observable=pauli_sum({"IZI": 1.5, "III": 0.4}), num_samples=10**7)
    assert_just_above(report.bounds["dla_covering"], ohno(10, len(algebra), 1.9, 10**7))


def test_one_function_has_massarts_bound_for_two():
    found = Covering("grid", (), norm=1.5, shift=0.4).at(100)
    assert found.value == pytest.approx(1.5 * sqrt(2 * log(2) / 100) + 0.4 / 10)


def parameter_covering(circuit, observable=OBSERVABLE, **options):
    report = analyze(circuit, observable=observable, budget=1e8, **options)
    return report.bounds["parameter_covering"]


def evolution(weight, order=2):
    """An evolution whose terms do not commute. It rules out the moments, and leaves the grid."""
    hamiltonian = pauli_sum({"X": 0.5, "Z": -0.25})
    return PauliEvolutionGate(hamiltonian, weight, synthesis=SuzukiTrotter(order))


@pytest.mark.parametrize("order", [2, 4])
def test_the_sweep_of_an_evolution_covers_its_product_formula(order):
    circuit, (t, a) = QuantumCircuit(1), ParameterVector("w", 2)
    circuit.append(evolution(t, order), [0])
    circuit.ry(a, 0)
    step = 1 / (4 - 4 ** (1 / 3))
    length = 1 if order == 2 else 4 * step + abs(1 - 4 * step)
    sweeps = [3 * 2 * (0.5 + 0.25) * length, 2 * pi]
    found = parameter_covering(circuit, weight_range={t: (-1, 2)}, num_samples=10**4)
    assert_just_above(found, grid(sweeps, 10**4), 0.001)


def test_a_shared_weight_is_one_coordinate_with_the_sweep_of_all_its_gates():
    circuit, (t, a) = QuantumCircuit(1), ParameterVector("w", 2)
    circuit.append(evolution(t), [0])
    circuit.ry(a, 0)
    circuit.rx(-a / 2, 0)
    circuit.ry(2 * a + t, 0)
    sweeps = [3 * (1.5 + 1), 4 * pi * (1 + 0.5 + 2)]
    found = parameter_covering(circuit, weight_range={t: (-1, 2)}, num_samples=10**4)
    assert_just_above(found, grid(sweeps, 10**4), 0.001)


def test_many_different_sweeps_are_rounded_up():
    circuit, weights = QuantumCircuit(1), ParameterVector("w", 40)
    for weight in weights:
        circuit.append(evolution(weight), [0])
    lengths = np.linspace(1, 3, 40)
    ranges = {weight: (0, length) for weight, length in zip(weights, lengths, strict=True)}
    found = parameter_covering(circuit, weight_range=ranges, num_samples=10**6)
    assert_just_above(found, grid(1.5 * lengths, 10**6))


def test_a_bias_without_a_range_is_one_more_angle_of_the_grid():
    circuit, (t, w, b) = QuantumCircuit(1), ParameterVector("w", 3)
    circuit.append(evolution(t), [0])
    circuit.ry(w * X + b, 0)
    found = parameter_covering(circuit, weight_range={t: (-1, 2), w: (-4, 1)}, data=DATA)
    assert_just_above(found, grid([3 * 1.5, 5 * DATA.max(), 2 * pi], len(DATA)), 0.001)


def moment_constants(peaks, sweeps=()):
    """Give ``K`` for each even ``p``, from each angle's ``2k`` and each scale's ``2ρτ``."""
    constants = []
    for p in range(2, 200, 2):
        cosine = comb(p, p // 2) / 2**p
        window = sqrt(6 * pi / p) + 2 * p * pi ** (1 - p) / (p - 1)
        power = prod(range(1, p, 2)) * prod(peak / cosine for peak in peaks)
        power *= prod((sqrt(sweep) + sqrt(window)) ** 2 / (pi * cosine) for sweep in sweeps)
        constants.append(power ** (1 / p))
    return np.array(constants)


def assert_moments(found, constants, m, half=HALF):
    """Every even ``p`` gives a bound. The package has one of them, and nearly the best."""
    constant = (found.value * sqrt(m) - CENTRE) / half
    assert np.abs(constants / constant - 1).min() < 1e-9
    assert constant < 1.01 * constants.min()


def test_moments_in_angles_of_their_own():
    # The last rz cannot affect Z. Shifted by π, the last ry inserts a Y that negates Z, and every
    # other rz a Z that cannot pass the next input. The other ry's have a later rz to help them.
    found = parameter_covering(reuploading_circuit(repetitions=4), num_samples=10**6)
    assert_moments(found, moment_constants([2] * 4 + [1] * 3), 10**6)


def test_moments_in_shared_weights():
    circuit, (a, b) = QuantumCircuit(1), ParameterVector("w", 2)
    for slope in (1, 2, -1, 1):
        circuit.rx(X, 0)
        circuit.rz(b, 0)
        circuit.ry(slope * a / 3, 0)
    found = parameter_covering(circuit, num_samples=10**6)
    assert_moments(found, moment_constants([2 * 5, 2 * 4]), 10**6)


@pytest.mark.parametrize("own_count", [True, False])
def test_a_local_sum_adds_up_the_bounds_of_its_terms(own_count):
    n, sizes = 9, np.linspace(-1, 2, 9)
    circuit, weights = QuantumCircuit(n), iter(ParameterVector("w", 2 * n))
    for qubit in range(n):
        circuit.rz(next(weights), qubit)
        circuit.ry(next(weights), qubit)
    terms = [("Z", [qubit], size) for qubit, size in enumerate(sizes)] + [("", [], CENTRE)]
    observable = SparsePauliOp.from_sparse_list(terms, n)
    if own_count:
        found = parameter_covering(circuit, observable, num_samples=10**6)
    else:
        found = analyze(circuit, observable=observable).bounds_at(10**6)["parameter_covering"]
    assert_moments(found, moment_constants([2, 1]), 10**6, half=np.abs(sizes).sum())


def test_a_scale_without_a_bias_has_the_frequency_of_all_its_gates():
    circuit, w = QuantumCircuit(1), Parameter("w")
    circuit.ry(w * X, 0)
    circuit.rx(-2 * w * X, 0)
    found = parameter_covering(circuit, weight_range=(-1, 3), data=DATA)
    assert_moments(found, moment_constants([], [4 * 3 * DATA.max()]), len(DATA))


def test_a_free_bias_centres_the_inputs():
    circuit, (u, v, a, b) = QuantumCircuit(1), ParameterVector("w", 4)
    circuit.ry(u * X + a, 0)
    circuit.rx(v * X + b, 0)
    found = parameter_covering(circuit, weight_range={u: (-1, 3), v: (0, 2)}, data=DATA)
    reach = np.ptp(DATA) / 2
    assert_moments(found, moment_constants([2, 2], [4 * reach, 2 * reach]), len(DATA))


def test_a_shared_bias_is_one_angle_and_centres_nothing():
    circuit, (w, b) = QuantumCircuit(1), ParameterVector("w", 2)
    for _ in range(3):
        circuit.ry(w * X + b, 0)
        circuit.rx(w * X + b, 0)
    found = parameter_covering(circuit, weight_range={w: (-1, 3)}, data=DATA)
    assert_moments(found, moment_constants([2 * 6], [4 * 6 * DATA.max()]), len(DATA))
