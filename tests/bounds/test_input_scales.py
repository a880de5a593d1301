"""The bounds for trainable input scales, against brute force that shares no code with them."""

import itertools
import math

import numpy as np
import pytest
import qiskit
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import noise
from scipy.integrate import quad
from scipy.optimize import linprog

from qiskit_magic_bounds import analyze, estimate_rademacher
from qiskit_magic_bounds.bounds.fourier.band import BandGrid, band_parseval, find_band, has_parity
from qiskit_magic_bounds.bounds.fourier.bound import fourier
from qiskit_magic_bounds.bounds.shared.weight_moments import moment_constant, moment_curves
from tests.bounds.soundness import violations
from tests.bounds.suprema import pose
from tests.model.dense import on_a_line
from tests.simulate.cases import Case

X, Y = ParameterVector("x", 2)
W, B, T = (ParameterVector(name, 24) for name in "wbt")
NAMES = "fourier", "parameter_covering"


def layered(*angles):
    circuit = QuantumCircuit(1)
    for angle, turn in zip(angles, T, strict=False):
        circuit.ry(angle, 0)
        circuit.rz(turn, 0)
    return circuit


def classifier(width, layers, num_inputs):
    """Each qubit takes one of the inputs."""
    circuit, inputs = QuantumCircuit(width), ParameterVector("x", num_inputs)
    for layer in range(layers):
        for wire in range(width):
            j = layer * width + wire
            circuit.ry(W[j] * inputs[wire % num_inputs] + B[j], wire)
            circuit.rz(T[j], wire)
        for wire in range(width - 1):
            circuit.cz(wire, wire + 1)
    return circuit


def moment_bound(problem):
    return moment_curves(problem)[0].at(len(problem.data))


def uniform(count, columns=1, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, columns))


def random_signs(count, draws=400):
    return np.random.default_rng(1).choice([-1.0, 1.0], (draws, count))


def floor_of(suprema, count):
    return (suprema.mean() - 3 * suprema.std() / math.sqrt(len(suprema))) / count


@pytest.mark.parametrize(
    ("width", "layers", "limit", "count", "ratio"),
    [(1, 4, 3, 300, 1.5), (1, 3, 2, 500, 1.5), (2, 3, 2, 200, 2.5)],
)
def test_the_usual_classifier_is_near_the_estimate(width, layers, limit, count, ratio):
    circuit, data = classifier(width, layers, width), uniform(count, width)
    options = {"observable": "Z".rjust(width, "I"), "weight_range": {W: (-limit, limit)}}
    report = analyze(circuit, inputs="x", data=data, **options)
    lower = estimate_rademacher(circuit, data, inputs="x", draws=24, budget=3e8, **options)
    assert violations(report, lower.value - 3 * lower.error) == {}
    assert report.best.value < ratio * lower.value
    assert report.failure == 1e-6
    assert not report.curves  # they would claim to hold for other data
    assert any("fourier holds for input scales in weight_range" in a for a in report.assumptions)


# An angle, and the frequencies that it reaches for scales w, v: f = cos(phase + any bias).
ONE_GATE = {
    "plain": (W[0] * X + B[0], lambda w, v, x, y: w * x),
    "function": (W[0] * (3 * X).sin() + B[0], lambda w, v, x, y: w * np.sin(3 * x)),
    "multiple": (B[0] - 2.5 * W[0] * X, lambda w, v, x, y: 2.5 * w * x),
    "fixed part": ((W[0] + 4) * X + B[0], lambda w, v, x, y: (w + 4) * x),
    "other input": (W[0] * X + 3 * Y + B[0], lambda w, v, x, y: w * x + 3 * y),
    "two inputs": (W[0] * X + W[1] * Y + B[0], lambda w, v, x, y: w * x + v * y),
    "one input twice": (W[0] * X - W[1] * X + B[0], lambda w, v, x, y: (w - v) * x),
    "sum": (W[0] * (X + Y) + W[1] * Y + B[0], lambda w, v, x, y: w * (x + y) + v * y),
    "polynomial": (W[0] * X + W[1] * X * X + B[0], lambda w, v, x, y: w * x + v * x * x),
    "inner bias": (W[0] * (X - B[0]), lambda w, v, x, y: w * x),
    "nonlinear bias": (W[0] * X + B[0] ** 2, lambda w, v, x, y: w * x),
}


@pytest.mark.parametrize("name", ONE_GATE)
@pytest.mark.parametrize(("low", "high"), [(-2, 2), (-5, 1), (0.5, 0.5)])
def test_one_rotation_against_a_grid_of_its_scales(name, low, high):
    (angle, phase), data = ONE_GATE[name], uniform(60, 2) + 0.3
    inputs = [X, Y] if Y in angle.parameters else [X]
    scales = np.array(list(itertools.product(np.linspace(low, high, 40), repeat=2)))
    waves = np.exp(1j * phase(*scales.T[:, :, None], *data.T))
    floor = floor_of(np.abs(random_signs(60) @ waves.T).max(axis=1), 60)
    options = {"inputs": inputs, "data": data[:, : len(inputs)], "weight_range": {W: (low, high)}}
    report = analyze(layered(angle), budget=2e9, **options)
    for bound in NAMES:
        assert floor < report.bounds[bound].value
    assert report.best.value < 2.5 * floor


def test_each_use_of_a_shared_scale_counts():
    """Three rotations about one axis are one rotation by three times the angle."""
    circuit, data = QuantumCircuit(3), 4 * uniform(80)
    for wire in range(3):
        circuit.ry(W[0] * X + B[wire], wire)
    options = {"inputs": [X], "data": data, "weight_range": {W: (0, 2)}}
    # The real part of (Z + iX)⊗3 has the expectation cos(sum of the angles).
    terms = SparsePauliOp(["ZZZ", "ZXX", "XZX", "XXZ"], [1, -1, -1, -1])
    waves = np.exp(3j * np.linspace(0, 2, 300)[:, None] * data.T)
    floor = floor_of(np.abs(random_signs(80) @ waves.T).max(axis=1), 80)
    assert violations(analyze(circuit, observable=terms, **options), floor) == {}
    problem, reach = pose(circuit, **options), np.ptp(data) / 2
    assert find_band(problem, problem.cone[0]).points.max() == pytest.approx(3 * 2 * reach)
    expected = moment_constant(3, 3 * math.log(2), [2 * 3 * reach]) / math.sqrt(80)
    assert 0.85 * expected < moment_bound(problem).value <= expected * (1 + 1e-9)


@pytest.mark.parametrize(
    ("angles", "limits", "widths"),
    [
        ([W[0] * X + B[0]], (2, 3), [3]),
        ([W[0] * X + B[0], (W[1] + 4) * X, 2 * X], (-5, 1), [5 + 5 + 2]),
        ([W[0] * X - W[1] * X + B[0]], (2, 3), [1]),
        ([W[0] * X + B[0], W[1] * Y + 3 * X, W[2] * (X - 2 * Y)], (0, 1), [1 + 3 + 1, 1 + 2]),
    ],
)
def test_the_band_is_the_sum_of_the_largest_slopes(angles, limits, widths):
    data = uniform(30, len(widths))
    problem = pose(
        layered(*angles), inputs=[X, Y][: len(widths)], data=data, weight_range={W: limits}
    )
    band = find_band(problem, problem.cone[0])
    assert np.ptp(band.points, axis=0) == pytest.approx(np.ptp(data, axis=0) * widths)
    assert band.slack < 1e-12


def test_an_input_is_centred_only_beside_a_bias():
    data = 100 + uniform(200)
    ranges = {"inputs": [X], "data": data, "weight_range": {W: (0, 1)}}
    with_bias, without = (moment_bound(pose(layered(W[0] * X + b), **ranges)) for b in (B[0], 0))
    assert with_bias.value * 200**0.5 <= moment_constant(1, math.log(2), [1.0])
    assert without.value * 200**0.5 == pytest.approx(moment_constant(0, 0, [data.max()]))


@pytest.mark.parametrize("sweep", [0.01, 1.0, 30.0])
def test_the_constant_of_a_scale_is_the_formula_at_nearly_its_best_order(sweep):
    def at(p):
        def envelope(s):
            return max(math.exp(-s * s / 6), 1 / s if s >= math.pi else 1 / math.pi) ** p

        window = 2 * (quad(envelope, 0, math.pi)[0] + quad(envelope, math.pi, math.inf)[0])
        factor = (math.sqrt(sweep) + math.sqrt(window)) ** 2 * 2**p / math.pi / math.comb(p, p // 2)
        return (factor**3 * math.prod(range(1, p, 2))) ** (1 / p)

    best = min(map(at, range(2, 60, 2)))
    assert best * (1 - 1e-6) <= moment_constant(0, 0, [sweep] * 3) < 1.02 * best


def bounded_waves(points, rng):
    """Give functions in [−1, 1] with frequencies in the unit box, as rows of their values."""
    shares = rng.dirichlet([0.5] * 3, (300, points.shape[1])) * rng.choice([-1, 1], (300, 1, 3))
    phases = points @ shares + rng.uniform(0, 7, (300, 1, 3))
    edge = np.cos(points.sum(axis=1) + rng.uniform(0, 7, (20, 1)))
    return np.vstack((np.cos(phases).prod(axis=2), edge, np.ones(len(points))))


@pytest.mark.parametrize("reaches", [[0.01], [3.0], [40.0], [5.0, 2.0], [2.0, 1.0, 1.5]])
def test_band_limited_functions_are_short_combinations_of_the_features(reaches):
    rng = np.random.default_rng(0)
    points = uniform(300, len(reaches)) * reaches
    grid, values = BandGrid(points, 2.0), bounded_waves(points, rng)
    features = grid.features(slice(None))
    # With ‖b‖ ≤ 1 and each error within its limit, this objective is at most 2.
    weighted = features / grid.errors[:, None] / math.sqrt(300)
    system = np.vstack((weighted, np.eye(grid.size)))
    targets = np.hstack((values / grid.errors / 300**0.5, np.zeros((len(values), grid.size)))).T
    assert np.linalg.lstsq(system, targets, rcond=None)[1].max() <= 2
    assert grid.errors.max() < 0.01
    signs = random_signs(300, 40)
    reached = np.abs(signs @ values.T).max(axis=1)
    for rounds in (0, 3):
        assert (grid.suprema(signs @ features, rounds) + grid.errors.sum() >= reached).all()
    assert band_parseval(points) > reached.mean() / 300


@pytest.mark.parametrize("reach", [1.0, 8.0])
def test_the_masses_are_near_the_best_polynomial_of_a_long_period(reach):
    """A linear program finds bounded polynomials with frequencies k/12, for k up to 12."""
    points, signs = reach * uniform(50), random_signs(50, 6)

    def table(t):
        phases = np.outer(t, np.arange(13) / 12)
        return np.hstack((np.cos(phases), np.sin(phases[:, 1:])))

    dense = table(np.linspace(0, 24 * math.pi, 600, endpoint=False))
    limits = {"A_ub": np.vstack((dense, -dense)), "b_ub": np.ones(1200), "bounds": (None, None)}
    best = np.array([-linprog(-row @ table(points), **limits).fun for row in signs])
    best *= math.cos(12 * math.pi / 600)  # for what they exceed 1 between the points
    grid = BandGrid(points, 5.0)
    found = grid.suprema(signs @ grid.features(slice(None)), 6) + grid.errors.sum()
    assert (best <= found).all()
    assert found.mean() < 1.1 * best.mean()
    assert band_parseval(points) > best.mean() / 50


def random_scaled_case(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    circuit = QuantumCircuit(2)
    for j in range(3):
        w, v = W[pick(j, 0)], W[pick(j, 3)]
        angle = pick(w * X, w * X + v * Y, (w - 1) * X.arctan(), w * X * Y + X, 2 * w * (X - Y))
        angle += pick(0, B[j], B[0], B[j] / 2 + 0.3, W[0], B[j].sin())
        gate = pick("ry", "rx", "ry", "rxx", "cry")
        getattr(circuit, gate)(angle, *rng.permutation(2).tolist()[: len(gate) - 1])
        getattr(circuit, pick("rz", "rx"))(pick(T[j], T[0], 0.7, Y), j % 2)
        circuit.cx(j % 2, 1 - j % 2)
    observable = pick(SparsePauliOp("ZZ"), SparsePauliOp(["II", "IZ", "XZ"], [0.7, 0.5, -0.3]))
    if seed % 3 == 1:
        circuit = on_a_line(circuit, pick("cx", "cz", "ecr"), int(rng.integers(4)))
        observable = observable.apply_layout(circuit.layout)
    errors = {}
    if seed % 3 == 2:
        errors = {"cx": noise.amplitude_damping_error(0.1).tensor(noise.reset_error(0.05))}
    inputs = [p for p in (X, Y) if p in circuit.parameters]
    data = rng.uniform(-1, 1, (pick(5, 40, 100), len(inputs))) * pick(0.2, 1, 2) + pick(0, 3)
    return Case(circuit, observable, data, inputs, errors, frozenset()), pick((-1, 1), (0.5, 2))


@pytest.mark.parametrize("seed", range(9))
def test_no_bound_is_below_the_estimate_on_mixed_models(seed):
    case, limits = random_scaled_case(seed)
    options = case.options | {"weight_range": {W: limits}}
    report = analyze(case.circuit, data=case.data, budget=3e9, **options)
    lower = estimate_rademacher(case.circuit, case.data, draws=16, budget=2e8, **options)
    if not qiskit.__version__.startswith("2.4"):  # it cannot replay sin(b) once b is bound
        assert set(NAMES) <= report.bounds.keys()
    assert violations(report, lower.value - 3 * lower.error) == {}


def test_each_parity_that_is_found_exists():
    found = []
    for seed in range(150):
        rng, circuit = np.random.default_rng(seed), QuantumCircuit(2)
        for j in range(2):
            getattr(circuit, rng.choice(["rx", "ry"]))(W[j] * X, j % 2)
            getattr(circuit, rng.choice(["rx", "ry", "rz"]))(T[j] if j else 0.4, j % 2)
            getattr(circuit, rng.choice(["cx", "cz", "cy"]))(j % 2, 1 - j % 2)
        observable = SparsePauliOp(rng.choice(["IZ", "ZZ", "XI", "YZ", "II"], 1 + seed % 2))
        errors = {"cz": noise.amplitude_damping_error(0.3).expand(noise.reset_error(0.1))}
        data, errors = np.array([[0.7], [-0.7]]), errors if seed % 5 == 0 else {}
        case = Case(circuit, observable, data, [X], errors, frozenset())
        problem = pose(circuit, **case.options)
        form = problem.model.form
        found.append(has_parity([*form.encoding, *form.ansatz], problem.measured))
        if found[-1]:
            right, left = np.abs(case.outputs(rng.normal(size=3)))
            assert right == pytest.approx(left, abs=1e-12)
    assert 20 < sum(found) < 130


@pytest.mark.parametrize(("shift", "mirrored"), [(0, 1), (math.pi, 1), (0.8, 0), (B[0], 0)])
def test_samples_are_mirrored_only_without_a_bias(shift, mirrored):
    data = 3 * uniform(100)
    options = {"inputs": [X], "data": data, "weight_range": {W: (-2, 2)}}
    circuit = layered(W[0] * X + shift, W[1] * X)
    problem = pose(circuit, **options)
    spread = np.ptp(np.abs(data) if mirrored else data)
    assert np.ptp(find_band(problem, problem.cone[0]).points) == pytest.approx(4 * spread)
    lower = estimate_rademacher(circuit, draws=32, budget=1e8, **options)
    assert lower.value - 3 * lower.error < fourier(problem).value.value


def test_with_all_signs_listed_the_bound_is_certain():
    """Two samples a quarter of the shortest wave apart: cos reaches 2 on equal signs, else √2."""
    data = [0.0, math.pi / 2]
    report = analyze(layered(W[0] * X + B[0]), inputs=[X], data=data, weight_range={W: (-1, 1)})
    truth = (2 + math.sqrt(2)) / 4
    assert truth <= report.bounds["fourier"].value < 1.15 * truth
    assert report.failure == 0


def test_a_constant_in_the_observable_is_paid_for_once():
    options = {"inputs": [X], "data": uniform(100), "weight_range": {W: (-3, 3)}}
    circuit = layered(W[0] * X + B[0], W[1] * X + B[1])
    plain, shifted = (
        analyze(circuit, observable=terms, **options).bounds for terms in ("Z", {"I": 3, "Z": 1})
    )
    extra = {name: shifted[name].value - plain[name].value for name in NAMES}
    assert extra["parameter_covering"] == pytest.approx(3 / 10)
    assert extra["fourier"] == pytest.approx(3 * math.sqrt(2 / math.pi / 100), rel=0.1)


def test_transpiling_changes_little():
    circuit, data = classifier(2, 2, 1), uniform(100)
    options = {"inputs": "x", "data": data, "weight_range": {W: (-2, 2)}}
    plain, routed = (analyze(c, **options).bounds for c in (circuit, on_a_line(circuit, "ecr", 2)))
    for name in NAMES:
        assert routed[name].value == pytest.approx(plain[name].value, rel=0.1)


def test_a_larger_budget_is_never_looser():
    options = {"inputs": "x", "data": uniform(60, 2), "weight_range": {W: (-1, 1)}}
    budgets = 0, 1e8, 1e9, 2e9, 4e9, 1e10, 3e10
    found = [fourier(pose(classifier(2, 2, 2), budget=b, **options)).value.value for b in budgets]
    assert found == sorted(found, reverse=True)
    assert found[-1] < 0.7 * found[0]


def test_many_inputs_cost_what_as_many_plain_weights_do():
    inputs, data = ParameterVector("x", 10), uniform(2000, 10)
    scaled = layered(*(W[j] * x + B[j] for j, x in enumerate(inputs)))
    report = analyze(scaled, inputs="x", data=data, weight_range={W: (-2, 2)})
    assert "at most 8" in report.skipped["fourier"]
    plain = moment_constant(29, 29 * math.log(2)) / math.sqrt(2000)
    assert report.best.value == pytest.approx(plain, rel=0.05)


@pytest.mark.parametrize("bias", [B[0], B[0].sin(), W[0] * B[0]])
def test_a_missing_range_is_blamed_on_the_scale(bias):
    circuit = layered(W[1] * X + B[1], W[0] * X + bias)
    report = analyze(circuit, inputs=[X], data=uniform(20), weight_range={W[1]: (0, 1)})
    for name in NAMES:
        assert "'w[0]', because it multiplies an input" in report.skipped[name]
        assert "weight_range=" in report.skipped[name]
    report = analyze(circuit, inputs=[X], num_samples=20, weight_range={W: (0, 1)})
    for name in NAMES:
        assert "pass data=" in report.skipped[name]


@pytest.mark.parametrize("angle", [(W[0] * X).sin(), W[0] * W[0] * X, X / W[0], W[0] * X * B[0]])
def test_an_angle_that_is_not_affine_in_its_scales_has_no_band(angle):
    problem = {"inputs": [X], "data": uniform(20), "weight_range": (1, 2)}
    skipped = analyze(layered(angle), **problem).skipped
    assert all("not affine" in skipped[name] for name in NAMES)


def test_an_evolution_by_a_scaled_input_has_to_be_decomposed():
    circuit = layered(W[0] * X + B[0])
    circuit.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), W[1] * X), [0])
    problem = {"inputs": [X], "data": uniform(20), "weight_range": {W: (1, 2)}}
    report = analyze(circuit, **problem)
    assert "not a product of Pauli rotations" in report.skipped["fourier"]
    assert "decompose()" in report.skipped["parameter_covering"]
    assert set(NAMES) <= analyze(circuit.decompose("PauliEvolution"), **problem).bounds.keys()


@pytest.mark.parametrize(
    ("data", "limit"), [([0.3], 1), ([2.0] * 9, 1), (uniform(9) * 1e9, 1e2), (uniform(9), 1e200)]
)
def test_extreme_data_and_ranges(data, limit):
    report = analyze(layered(W[0] * X + B[0]), inputs=[X], data=data, weight_range={W: (0, limit)})
    sums = [abs(sum(signs)) for signs in itertools.product((1, -1), repeat=len(data))]
    assert violations(report, np.mean(sums) / len(data)) == {}
