import itertools

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit_aer import noise

from qiskit_magic_bounds import MagicBoundsError, analyze, estimate_rademacher
from qiskit_magic_bounds.estimate.batched_lbfgs import ascend
from qiskit_magic_bounds.simulate.simulator import Simulator
from tests.model.dense import on_a_line
from tests.models import iris_circuit, iris_data, reuploading_circuit, scaled_input_circuit

X, W = Parameter("x"), Parameter("w")
DATA = np.array([0.1, 0.9, 1.7, 2.2, 4.0])


def one_qubit(angle):
    circuit = QuantumCircuit(1)
    circuit.ry(X, 0)
    circuit.ry(angle, 0)
    return circuit


def by_enumeration(angles):
    """The complexity of ``cos(angle)``, for a row of angles for each choice of the weights."""
    signs = np.array(list(itertools.product([-1, 1], repeat=angles.shape[1])))
    return np.abs(signs @ np.cos(angles).T).max(axis=1).mean() / angles.shape[1]


def uniform(m, n):
    return np.random.default_rng(0).uniform(0, np.pi, (m, n))


@pytest.mark.parametrize(
    ("circuit", "data", "value", "error"),
    [
        (iris_circuit(), iris_data(), 0.126, 0.003),
        (zz_feature_map(2).compose(real_amplitudes(2, reps=3)), uniform(20, 2), 0.264, 0.011),
        (reuploading_circuit(), 2 * uniform(400, 1), 0.094, 0.004),
    ],
    ids=["iris", "pair", "reupload"],
)
def test_reference_values(circuit, data, value, error):
    found = estimate_rademacher(circuit, data, draws=40, budget=3e9)
    assert found.kind == "estimate"
    assert found.error == pytest.approx(error, rel=0.5)
    assert abs(found.value - value) < 2 * np.hypot(error, found.error)


@pytest.mark.parametrize(
    ("circuit", "limits", "angle"),
    [
        (one_qubit(W), None, lambda w: DATA + w),
        (one_qubit(W / 50), (0, 20), lambda w: DATA + w / 50),
        (one_qubit(W), (0.4, 0.4), lambda w: DATA + w),
        (one_qubit(W.sin()), None, lambda w: DATA + np.sin(w)),
        (scaled_input_circuit(), (-1, 9), lambda w: DATA * w),
    ],
)
def test_few_samples_give_the_exact_complexity(circuit, limits, angle):
    found = estimate_rademacher(circuit, DATA, weight_range=limits)
    weights = np.linspace(*(limits or (-np.pi, np.pi)), 20_001)[:, None]
    assert found.error == 0
    assert found.value == pytest.approx(by_enumeration(angle(weights)), abs=1e-5)


def test_weights_at_which_an_angle_is_undefined_are_left_out():
    found = estimate_rademacher(one_qubit(W.arcsin()), DATA).value
    exact = by_enumeration(DATA + np.linspace(-np.pi / 2, np.pi / 2, 2001)[:, None])
    assert exact - 0.01 < found < exact + 1e-6


def test_noise_scale_and_layout_are_read():
    plain = estimate_rademacher(one_qubit(W), DATA).value
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.depolarizing_error(0.2, 1), "ry")
    noisy = estimate_rademacher(one_qubit(W), DATA, noise_model=model)
    assert noisy.value == pytest.approx(0.8**2 * plain, rel=1e-5)
    tiny = estimate_rademacher(one_qubit(W), DATA, observable={"Z": 1e-200})
    assert tiny.value / 1e-200 == pytest.approx(plain, rel=1e-5)
    moved = on_a_line(one_qubit(W), "cx", 1, spare=2, initial_layout=[2])
    assert estimate_rademacher(moved, DATA, observable="Z").value == pytest.approx(plain, rel=1e-5)
    constant = estimate_rademacher(moved, DATA, observable="IIZ")
    assert constant.value == pytest.approx(by_enumeration(np.zeros((1, 5))))
    assert estimate_rademacher(one_qubit(W), DATA, observable={"Z": 0}).value == 0


def test_the_seed_fixes_the_result_and_the_report_shows_it():
    data = uniform(30, 1)
    first, again, other = (estimate_rademacher(one_qubit(W), data, seed=s) for s in (3, 3, 4))
    assert first == again != other
    assert analyze(one_qubit(W), data=data, seed=3, estimate=True).estimate == first


def test_the_budget_is_a_cap_and_no_target(monkeypatch):
    evaluated, weighted = [], Simulator.weighted

    def counting(self, weights, *arguments, **options):
        evaluated[-1] += len(weights)
        return weighted(self, weights, *arguments, **options)

    monkeypatch.setattr(Simulator, "weighted", counting)
    circuit, data, found = zz_feature_map(2).compose(real_amplitudes(2)), uniform(20, 2), []
    for budget in (0, None, 2.5e9, 1e13):
        evaluated.append(0)
        found.append(estimate_rademacher(circuit, data, draws=16, budget=budget))
    assert 0.8 * found[1].value < found[0].value and 10 * evaluated[0] < evaluated[1]
    assert found[1] == found[2] == found[3] and evaluated[1] == evaluated[2] == evaluated[3]


def test_ascent_solves_each_problem():
    centres = np.random.default_rng(0).normal(size=(7, 5))
    curvatures = np.logspace(-1, 1, 5)

    def objective(points, rows):
        offsets = points - centres[rows]
        return 1 - (curvatures * offsets**2).sum(axis=1), -2 * curvatures * offsets

    points, values = ascend(objective, np.zeros((7, 5)), 60)
    assert points == pytest.approx(centres, abs=0.02)
    assert values == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("circuit", "data", "options", "message"),
    [
        (real_amplitudes(2), DATA, {}, "inputs="),
        (one_qubit(W), np.ones((3, 2)), {}, "shape"),
        (one_qubit(W), None, {}, "data"),
        (one_qubit(W), DATA, {"draws": 1}, "draws=1"),
        (one_qubit(W), DATA, {"seed": -1}, "seed=-1"),
        (one_qubit(W), uniform(60, 1), {"draws": 10**9}, "budget above"),
        (one_qubit(W.log()), DATA, {"weight_range": (-2, -1)}, "undefined at all"),
        (
            zz_feature_map(30, reps=1).compose(efficient_su2(30)),
            uniform(9, 30),
            {"budget": 1e8},
            "too large",
        ),
    ],
)
def test_refusals(circuit, data, options, message):
    with pytest.raises(MagicBoundsError, match=message):
        estimate_rademacher(circuit, data, **options)
