"""The whole of ``orbit`` and ``spectral`` against the complexity itself."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    efficient_su2,
    real_amplitudes,
    zz_feature_map,
)
from qiskit.quantum_info import Kraus, SparsePauliOp
from scipy.linalg import sqrtm

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.bounds.catalogue import apply_theorem
from qiskit_magic_bounds.bounds.orbit import orbit
from qiskit_magic_bounds.bounds.problem import Bound
from qiskit_magic_bounds.bounds.shared.sign_draws import Draws
from qiskit_magic_bounds.bounds.spectral import eigenvalues
from qiskit_magic_bounds.bounds.spectral.bound import spectral
from qiskit_magic_bounds.bounds.spectral.eigenvalues import trace_bound
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.simulator import Simulator
from qiskit_magic_bounds.simulate.trotter import evolution_semantics
from tests.bounds.suprema import (
    all_signs,
    alternating,
    angles,
    complexity,
    encoded,
    mean_of,
    on_qubits,
    pose,
    uniform,
    value_of,
)
from tests.model.dense import on_a_line
from tests.models import iris_circuit, iris_data, reuploading_circuit
from tests.simulate.cases import FEATURES, random_case

W = ParameterVector("w", 6)
X, Z = np.array([[0, 1], [1, 0]]), np.diag([1, -1])


def channel(*operators):
    return Kraus([np.array(operator, complex) for operator in operators]).to_instruction()


def flip(pauli, probability):
    return channel(math.sqrt(1 - probability) * np.eye(2), math.sqrt(probability) * pauli)


def damping(gamma):
    return channel([[1, 0], [0, math.sqrt(1 - gamma)]], [[0, math.sqrt(gamma)], [0, 0]])


def check(feature_map, ansatz, observable, data, within):
    """Both bounds are at least the complexity, and ``spectral`` is within a factor of it."""
    exact = complexity(feature_map, ansatz, observable, data)
    report = analyze(feature_map.compose(ansatz), observable=observable, data=data, budget=5e8)
    assert exact - 1e-9 <= report.bounds["spectral"].value <= within * exact
    assert exact - 1e-9 <= report.bounds.get("orbit", report.bounds["trivial"]).value
    return report


@pytest.mark.parametrize(
    ("circuit", "observable", "data", "lower", "error", "ratio"),
    [
        (iris_circuit(), "ZZZZ", iris_data(), 0.126, 0.003, 1.33),
        (zz_feature_map(4, 1).compose(efficient_su2(4)), "ZZZZ", iris_data(), 0.170, 0.004, 1.25),
        (zz_feature_map(2).compose(real_amplitudes(2)), "ZZ", uniform(20, 2), 0.264, 0.011, 1.02),
        (
            angles(5).compose(alternating(5, 3, shared=False)),
            "IIXII",
            uniform(200, 5),
            0.093,
            0.004,
            1.07,
        ),
        (
            zz_feature_map(6, 1).compose(real_amplitudes(6, reps=2)),
            "IIIIIZ",
            uniform(200, 6),
            0.057,
            0.001,
            1.7,
        ),
    ],
)
def test_reference_table(circuit, observable, data, lower, error, ratio):
    bound = apply_theorem(spectral, pose(circuit, observable, data=data))
    assert lower - 3 * error <= bound.value.value <= ratio * lower
    assert bound.failure == 1e-6
    assert "1e-06" in bound.notes[0]


@pytest.mark.parametrize("seed", range(40))
def test_random_models_with_all_signs(seed):
    rng = np.random.default_rng(seed)
    features = [f for f in FEATURES if f not in ("reupload", "product") and rng.random() < 0.3]
    case = random_case(seed, num_samples=4, features=features)
    problem = pose(case.circuit, data=case.data, budget=4e8, **case.options)
    bounds = [apply_theorem(spectral, problem).value.value]
    if not ({"channels", "noise_model"} & case.features):
        bounds.append(apply_theorem(orbit, problem).value.value)
    form, signs = problem.model.form, all_signs(4)
    for meaning in evolution_semantics([*form.encoding, *form.ansatz]):
        simulator = Simulator(
            problem.model, [problem.observable.terms], problem.data, None, meaning
        )
        points = rng.uniform(-7, 7, (8, 1, len(case.weights)))
        for step in 3 * 0.8 ** np.arange(25):
            moves = step * rng.normal(size=(8, 15, len(case.weights)))
            tries = np.concatenate((points, points + moves), axis=1)
            values = np.abs((simulator.values(tries)[..., 0] * signs[:, None]).sum(axis=2))
            points = tries[np.arange(8), values.argmax(axis=1)][:, None]
        assert min(bounds) >= values.max(axis=1).mean() / 4 - 1e-12


def test_generators_are_dressed():
    check(zz_feature_map(3, reps=1), real_amplitudes(3, reps=2), "ZZZ", uniform(5, 3), 1.3)


def test_a_small_subspace_can_hold_many_strings():
    """``ΣZ/25`` under global rotations stays in two dimensions, yet its coefficients are short."""
    x, circuit = Parameter("x"), QuantumCircuit(25)
    circuit.ry(x, range(25))
    circuit.ry(W[0], range(25))
    data = uniform(8, 1)
    exact = np.abs(all_signs(8) @ np.exp(1j * data[:, 0])).mean() / 8  # f = cos(x + w)
    for options in ({"num_samples": 8}, {"data": data}):
        assert value_of(orbit, circuit, mean_of("Z", 25), **options) >= exact
    assert exact <= value_of(spectral, circuit, mean_of("Z", 25), data=data) < 1.01 * exact


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_both_meanings_of_an_evolution_are_covered():
    terms = [("X", [q], 1) for q in range(4)] + [("ZZ", [q, q + 1], 1) for q in range(3)]
    for order in (terms, terms[::-1]):
        ansatz = QuantumCircuit(4)
        ansatz.append(PauliEvolutionGate(SparsePauliOp.from_sparse_list(order, 4), W[0]), range(4))
        data = uniform(5, 4)
        report = check(zz_feature_map(4), ansatz, "IIIX", data, 2.5)
        formula = complexity(zz_feature_map(4), ansatz.decompose(), "IIIX", data)
        assert report.bounds["spectral"].value >= formula


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_both_meanings_of_an_evolution_in_the_encoding_are_covered():
    ansatz, data = QuantumCircuit(1), uniform(5, 1)
    ansatz.rz(W[0], 0)
    for hamiltonian in (SparsePauliOp(["X", "Z"], [1, 3]), SparsePauliOp(["X", "Y"], [0.05, 0.6])):
        feature_map = QuantumCircuit(1)
        feature_map.append(PauliEvolutionGate(hamiltonian, Parameter("x")), [0])
        found = [complexity(f, ansatz, "X", data) for f in (feature_map, feature_map.decompose())]
        bound = value_of(spectral, feature_map.compose(ansatz), "X", data=data)
        assert max(found) <= bound <= 1.01 * max(found)


def test_a_random_bound_for_either_meaning_is_declared(monkeypatch):
    """The larger bound is certain, but the smaller may be too small, and hide the larger truth."""
    answers = [Bound(value=Quantity.of(0.5, "upper"))]
    answers.append(Bound(value=Quantity.of(0.4, "upper"), failure=1e-6))
    monkeypatch.setattr(Draws, "bound", lambda *_, **__: answers.pop())
    circuit = QuantumCircuit(1)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), Parameter("x")), [0])
    circuit.rz(W[0], 0)
    monkeypatch.setattr(eigenvalues, "trace_bound", lambda *_: None)
    bound = spectral(pose(circuit, "X", data=uniform(5, 1)))
    assert (bound.value.value, bound.failure) == (pytest.approx(0.5), 1e-6)
    assert "random draws" in bound.notes[0]


def test_damping_leaves_the_trace_bound():
    """The states are fully mixed, so that all that the model can output comes from the damping."""
    feature_map, ansatz = angles(1), QuantumCircuit(1)
    feature_map.append(flip(X, 0.5), [0])
    feature_map.append(flip(Z, 0.5), [0])
    ansatz.ry(W[0], 0)
    ansatz.append(damping(0.5), [0])
    ansatz.ry(W[1], 0)
    report = check(feature_map, ansatz, "Z", uniform(6, 1), 2.01)
    assert report.bounds["orbit"].value > 0.5 / 6**0.5  # the constant that damping adds
    circuit = feature_map.compose(ansatz)
    assert value_of(spectral, circuit, num_samples=200) == pytest.approx(0.1)


def test_noise_in_the_encoding_is_simulated():
    feature_map, ansatz = QuantumCircuit(1), QuantumCircuit(1)
    feature_map.rz(Parameter("x"), 0)
    feature_map.append(flip((X + Z) / math.sqrt(2), 0.3), [0])  # the only source of X
    ansatz.rz(W[0], 0)
    check(feature_map, ansatz, "X", uniform(5, 1), 1.01)


def test_idle_qubits_keep_their_share_of_the_observable():
    ansatz = QuantumCircuit(4)
    ansatz.ry(W[0], 0)
    feature_map = QuantumCircuit(4).compose(angles(1), [0])
    projector = SparsePauliOp(["I", "Z"], [0.5, 0.5])
    observable = projector ^ projector ^ projector ^ SparsePauliOp("Z")
    check(feature_map, ansatz, observable, uniform(5, 1), 1.01)


def test_gates_do_not_cancel_across_noise():
    """Without the error the model is 0; with it, some Y leaks into X."""
    feature_map, ansatz = QuantumCircuit(1), QuantumCircuit(1)
    feature_map.rx(Parameter("x"), 0)
    ansatz.rx(W[0], 0)
    ansatz.t(0)
    ansatz.append(flip(X, 0.1), [0])
    ansatz.tdg(0)
    check(feature_map, ansatz, "X", uniform(5, 1), 11)


def test_pauli_noise_can_flip_a_conserved_string():
    """The error turns ``ZI + ZZ`` into ``ZI − ZZ``, which acts in the other sector of ``IZ``."""
    feature_map, ansatz = QuantumCircuit(2), QuantumCircuit(2)
    feature_map.ry(Parameter("x"), 1)
    feature_map.x(0)
    ansatz.ry(W[0], 1)
    ansatz.rz(W[2], 0)  # which keeps the error out of the encoding
    ansatz.append(flip(X, 0.99), [0])
    ansatz.ry(W[1], 1)
    check(feature_map, ansatz, SparsePauliOp(["ZI", "ZZ"]), uniform(5, 1), 1.05)


def test_a_projector_is_bounded_with_its_trace():
    projector = SparsePauliOp.from_operator(np.diag([1.0, 0, 0, 0]))
    check(zz_feature_map(2), efficient_su2(2, reps=3), projector, uniform(5, 2), 1.05)


def test_reuploading_is_refused_and_so_is_a_missing_data_set():
    with pytest.raises(NotApplicableError, match="re-uploads"):
        spectral(pose(reuploading_circuit(), data=uniform(5, 1)))
    with pytest.raises(NotApplicableError, match="data="):
        spectral(pose(iris_circuit(), num_samples=120))


def test_trace_bound_is_the_formula():
    data = uniform(7, 3)
    states = encoded(zz_feature_map(3), data)
    expected = np.trace(sqrtm((states @ states).sum(axis=0) + 1e-14 * np.eye(8))).real / 7
    problem = pose(zz_feature_map(3).compose(efficient_su2(3)), data=data)
    assert trace_bound(problem, Budget(1e9)).value == pytest.approx(expected, rel=1e-5)


def test_wide_product_states_give_the_trace_bound_from_their_overlaps():
    data = 0.05 * uniform(30, 40)
    overlaps = np.cos((data[:, None] - data) / 2).prod(axis=2)
    bound = value_of(spectral, angles(40).compose(efficient_su2(40)), data=data)
    assert bound == pytest.approx(np.sqrt(np.linalg.eigvalsh(overlaps)).sum() / 30, rel=1e-5)


def test_wide_free_fermions_with_data():
    circuit, observable = angles(60).compose(alternating(60, 5)), on_qubits("X", [30], 60)
    options = {"data": uniform(1000, 60), "budget": 5e8}
    bounds = [value_of(theorem, circuit, observable, **options) for theorem in (spectral, orbit)]
    assert 0.025 < bounds[0] < 0.7 * bounds[1] < 0.5


@pytest.mark.parametrize("level", [1, 3])
def test_transpiling_keeps_the_bound(level):
    shallow = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=1))
    for circuit in (iris_circuit(), shallow):
        both = circuit, on_a_line(circuit, "ecr", level)
        before, after = (analyze(c, data=iris_data(), budget=5e8).bounds["spectral"] for c in both)
        assert after.value == pytest.approx(before.value, rel=1e-4)


@pytest.mark.parametrize("budget", [0, 1e5, 1e7, 1e8])
def test_any_budget_gives_a_bound(budget):
    circuit, data = zz_feature_map(2).compose(real_amplitudes(2)), uniform(20, 2)
    bound = value_of(spectral, circuit, data=data, budget=budget)
    assert 0.25 < bound <= math.sqrt(3 / 20) + 1e-9


def test_seeds_and_scales():
    circuit, data = zz_feature_map(2).compose(real_amplitudes(2)), uniform(30, 2)
    first, again, other = (value_of(spectral, circuit, data=data, seed=s) for s in (0, 0, 1))
    assert first == again != other == pytest.approx(first, rel=0.02)
    for scale in (1e-200, 1e200):
        scaled = value_of(spectral, circuit, {"ZZ": scale}, data=data)
        assert scaled / scale == pytest.approx(first, rel=1e-3)
    for constant in (0, 2):
        bound = value_of(spectral, circuit, {"II": constant}, data=data[:2])
        assert bound == pytest.approx(constant / 2)


def test_many_samples_are_taken_in_blocks():
    circuit, data = zz_feature_map(2).compose(real_amplitudes(2)), uniform(600_000, 2)
    assert 1.0 < value_of(spectral, circuit, data=data) * math.sqrt(len(data)) < 1.3


def test_a_small_report_with_data_needs_no_numba():
    code = (
        "import sys, qiskit_magic_bounds as q; from tests.models import *;"
        "q.analyze(iris_circuit(), data=iris_data()); sys.exit('numba' in sys.modules)"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=False
        ).returncode
        == 0
    )
