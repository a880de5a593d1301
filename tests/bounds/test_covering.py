"""The two covering bounds, against their formulas and against the true complexity."""

import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, library
from qiskit.quantum_info import SparsePauliOp
from qiskit.synthesis import SuzukiTrotter
from scipy.integrate import quad
from scipy.optimize import minimize_scalar

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.bounds.sample_size import Covering
from tests.models import iris_circuit, scaled_input_circuit

w, v, x = Parameter("w"), Parameter("v"), Parameter("x")


def dudley(log_cover, samples):
    def bound(log_floor):
        floor = math.exp(log_floor)
        area = quad(lambda e: math.sqrt(np.logaddexp(log_cover(e) + math.log(2), 0)), floor, 1)[0]
        return 4 * floor + 12 * area / math.sqrt(samples)

    return minimize_scalar(bound, bounds=(-15, 0), method="bounded").fun


def massart(sweeps, samples):
    """Minimise over the radius for an observable in [-1, 1]; the grid is rounded up or not."""
    radii = np.geomspace(1e-5, 1, 20_000)
    cover = sum(np.log(np.ceil(len(sweeps) * sweep / (2 * radii))) for sweep in sweeps)
    return (radii + np.sqrt(2 * (cover + math.log(2)) / samples)).min()


def covering(build, samples=10_000, **options):
    circuit = QuantumCircuit(2)
    circuit.rx(x, [0, 1])
    build(circuit)
    if "data" not in options:
        options["num_samples"] = samples
    report = analyze(circuit, **options)
    name = "parameter_covering"
    if name in report.skipped:
        return report.skipped[name]
    grids = [curve for curve in report.curves.get(name, ()) if isinstance(curve, Covering)]
    found = [grid.at(report.num_samples).value for grid in grids] or [report.bounds[name].value]
    assert report.bounds[name].value <= min(found)
    return min(found)


@pytest.mark.parametrize("samples", [120, 10**7, 10**10])
def test_dla_covering_is_dudleys_integral(samples):
    expected = dudley(lambda e: 16 * 120 * math.log(1 + 4 * math.pi * 16 / e), samples)
    found = analyze(iris_circuit(), num_samples=samples).bounds["dla_covering"].value
    assert expected * (1 - 2e-4) <= found <= expected * 1.005


def test_dla_covering_of_sums_uses_the_envelope_with_a_gate_for_each_term():
    circuit = library.qaoa_ansatz(SparsePauliOp(["ZZI", "IZZ"]), reps=2)
    report = analyze(circuit, inputs=(), num_samples=10**8)
    expected = dudley(lambda e: 10 * 15 * math.log(1 + 4 * math.pi * 10 / e), 10**8)
    assert report.dla.dimension == 9
    assert report.bounds["dla_covering"].value == pytest.approx(expected, rel=0.005)


def test_dla_covering_is_skipped_for_an_exact_evolution():
    circuit = QuantumCircuit(2)
    circuit.append(library.PauliEvolutionGate(SparsePauliOp(["XI", "ZZ"]), w), [0, 1])
    assert "do not commute" in analyze(circuit, num_samples=10).skipped["dla_covering"]


def test_only_the_grid_holds_with_a_channel_in_the_ansatz():
    circuit = iris_circuit()
    circuit.reset(0)
    report = analyze(circuit, num_samples=10**6)
    assert "unitary circuits" in report.skipped["dla_covering"]
    assert report.bounds["parameter_covering"].value < 0.1


def test_dla_covering_takes_the_upper_end_of_a_closure_that_is_cut_short():
    circuit = library.real_amplitudes(3, reps=0)
    circuit.ccx(0, 1, 2)
    circuit.t(0)
    circuit.compose(library.real_amplitudes(3, reps=0, parameter_prefix="φ"), inplace=True)
    full, cut = (analyze(circuit, inputs=(), num_samples=10**8, budget=b) for b in (1e9, 0))
    assert (full.dla.kind, cut.dla.kind) == ("exact", "upper")
    expected = dudley(lambda e: 6 * cut.dla.dimension * math.log(1 + 24 * math.pi / e), 10**8)
    assert cut.bounds["dla_covering"].value == pytest.approx(expected, rel=0.005)
    assert cut.bounds["dla_covering"].value >= full.bounds["dla_covering"].value


TAU = 2 * math.pi


@pytest.mark.parametrize(
    ("build", "options", "sweeps"),
    [
        (lambda c: (c.ry(w, 0), c.ry(v, 1)), {}, [TAU, TAU]),
        (lambda c: (c.ry(w, 0), c.rz(v, 1)), {}, [TAU]),
        (lambda c: c.ry(w, 0), {"weight_range": (0, 0.5)}, [0.5]),
        (lambda c: c.ry(w, [0, 1]), {}, [2 * TAU]),
        (lambda c: c.crx(w, 0, 1), {}, [2 * TAU]),
        (lambda c: (c.ry(w, 0), c.ry(w / 2, 1)), {}, [3 * TAU]),
        (lambda c: (c.ry(w, 0), c.ry(w * math.sqrt(2), 1)), {}, [TAU, TAU]),
        (lambda c: c.ry(w * v + x, 0), {}, [TAU]),
        (lambda c: (c.ry(w, 0), c.ry(w * w, 1)), {}, [TAU, TAU]),
    ],
)
def test_parameter_covering_is_the_grid_formula(build, options, sweeps):
    assert covering(build, **options) == pytest.approx(massart(sweeps, 10_000), rel=0.005)


def test_evolution_has_no_period_and_its_product_formula_turns_faster():
    def build(synthesis):
        gate = library.PauliEvolutionGate(SparsePauliOp(["XI", "ZZ"]), w, synthesis=synthesis)
        return lambda circuit: circuit.append(gate, [0, 1])

    assert "weight_range=" in covering(build(None))
    for synthesis in (SuzukiTrotter(2), SuzukiTrotter(4, reps=2), SuzukiTrotter(6)):
        unit = library.PauliEvolutionGate(SparsePauliOp(["XI", "ZZ"]), 1.0)
        turned = sum(abs(angle) for _, _, angle in synthesis.expand(unit))
        found = covering(build(synthesis), weight_range=(0, 3))
        assert found == pytest.approx(massart([3 * turned], 10_000), rel=0.005)


def test_weight_times_input_follows_the_chain_rule():
    data = np.linspace(-1, 40, 300)
    found = covering(lambda c: c.ry(2 * w * x + v, 0), data=data, weight_range=(-1, 2))
    assert found < massart([3 * 80, 3], 300)  # the moments are less than the grid


@pytest.mark.parametrize(
    "angle", [(w * x).sin(), w * w * x, w * v * x, w.tan().arctan() * x, abs(w) * x]
)
def test_angle_without_a_proved_slope_is_skipped(angle):
    reason = covering(lambda c: c.ry(angle, 0), data=[1.0, 2.0], weight_range=(-9, 9))
    assert "not affine" in reason


def test_weight_times_input_can_fit_any_labels():
    """With inputs 2^j, cos(w·x) takes any signs, which a bound without the chain rule misses."""
    data = 2.0 ** np.arange(14)
    values = np.cos(np.outer(np.linspace(0, math.pi, 40_000), data)).astype(np.float32)
    signs = np.random.default_rng(0).choice([-1, 1], (300, 14)).astype(np.float32)
    truth = np.abs(signs @ values.T).max(axis=1).mean() / 14
    repeated = analyze(scaled_input_circuit(), data=data, weight_range=(0, math.pi))
    assert repeated.bounds["parameter_covering"].value >= truth > 0.6
    wide = np.random.default_rng(1).uniform(0, 1e5, 400)
    values = np.cos(np.outer(np.linspace(0, 0.1, 20_000), wide)).astype(np.float32)
    signs = np.random.default_rng(2).choice([-1, 1], (100, 400)).astype(np.float32)
    truth = np.abs(signs @ values.T).max(axis=1).mean() / 400
    report = analyze(scaled_input_circuit(), data=wide, weight_range=(0, 0.1))
    assert report.best.value >= truth > massart([0.1], 400)


def test_constant_is_taken_out_of_a_projector():
    def build(circuit):
        circuit.ry(w, 0)

    projector = covering(build, observable=SparsePauliOp(["II", "IZ"], [0.5, 0.5]))
    assert projector == pytest.approx(covering(build, observable="IZ") / 2 + 0.5 / 100)


def test_parameter_covering_lies_above_the_exact_complexity():
    data = np.random.default_rng(0).uniform(0, TAU, 10)
    values = np.outer(np.cos(np.linspace(0, TAU, 721)), np.cos(data))
    signs = np.array(list(itertools.product((-1, 1), repeat=10)))
    truth = np.abs(signs @ values.T).max(axis=1).mean() / 10
    assert covering(lambda c: c.ry(w, 0), data=data, observable="IZ") >= truth
