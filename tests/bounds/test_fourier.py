import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, real_amplitudes
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.circuit.library import raw_feature_vector
from scipy.optimize import linprog

from qiskit_magic_bounds import analyze, estimate_rademacher
from qiskit_magic_bounds.bounds.fourier.bound import by_weights, fourier
from qiskit_magic_bounds.bounds.fourier.frequencies import (
    basis_values,
    coordinate_values,
    find_coordinates,
    grid_shape,
    pruned_basis,
    torus_grid,
)
from qiskit_magic_bounds.common.budget import Budget
from tests.bounds.suprema import pose
from tests.model.dense import on_a_line
from tests.models import iris_circuit, iris_data, reuploading_circuit, scaled_input_circuit
from tests.simulate.cases import Case, random_case

X, Y = ParameterVector("x", 2)
W = ParameterVector("w", 20)


def count_of(circuit, **options):
    """Read the number of frequencies off the bound for one sample."""
    return round(fourier(pose(circuit, **options)).curves[0].at(1).value ** 2)


def layered(*angles, trained=("ry", "rz")):
    circuit, weights = QuantumCircuit(1), iter(W)
    circuit.ry(next(weights), 0)
    for angle in angles:
        circuit.rx(angle, 0)
        for gate in trained:
            getattr(circuit, gate)(next(weights), 0)
    circuit.ry(next(weights), 0)
    return circuit


def test_an_evolution_leaves_all_frequencies():
    circuit = layered(X, X)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), 0.3), [0])
    assert count_of(circuit) == 5


def test_the_reference_model():
    assert analyze(reuploading_circuit(), num_samples=400).bounds["fourier"].value == pytest.approx(
        0.15
    )
    data = np.random.default_rng(0).uniform(0, 2 * np.pi, 400)
    report = analyze(reuploading_circuit(), data=data)
    assert report.best_name == "fourier"
    assert 0.094 - 3 * 0.004 < report.best.value < 1.15 * 0.094
    assert fourier(pose(reuploading_circuit(), data=data)).failure == 1e-6


@pytest.mark.parametrize(
    ("angles", "count"),
    [
        ((X, X, X), 7),
        ((X, Y, X, Y), 25),
        ((X, 2 * X, -X), 9),
        ((9 * X, X, 3 * X), 27),
        ((X / 2, X / 3), 9),
        ((X, math.sqrt(2) * X), 9),
        ((X, (1 + 1e-9) * X), 9),
        ((X + 0.3, X + W[19], X + W[18] * W[17]), 7),
        ((X * Y, 2 * Y * X + 1), 7),
        ((X.sin(), Y.sin()), 9),
        ((X**2, 2**X), 9),
        ((X / Y, Y / X), 9),
        ((X - Y, Y - X), 5),
        ((X - Y, X + Y), 9),
    ],
)
def test_frequencies_are_counted_by_coordinate(angles, count):
    assert count_of(layered(*angles)) == count


def test_propagation_prunes_and_transpiling_changes_nothing():
    circuit = QuantumCircuit(2)
    for j in range(2):
        circuit.rx(X, 0)
        circuit.rx(Y, 1)
        circuit.ry(W[2 * j], 0)
        circuit.ry(W[2 * j + 1], 1)
        circuit.cz(0, 1)
    assert count_of(circuit, observable="IZ") == 13
    routed = on_a_line(circuit, "ecr", 2)
    observable = SparsePauliOp("IZ").apply_layout(routed.layout)
    assert count_of(routed, observable=observable) == 13
    assert count_of(circuit, observable="IZ", budget=0) == 15


@pytest.mark.parametrize("seed", range(40))
def test_the_model_lies_in_the_span_of_the_pruned_basis(seed):
    extra = [(), ("fixed",), ("channels",), ("shared", "sum"), ("transpiled",)][seed % 5]
    case = random_case(seed, max_qubits=2, max_weights=4, features=("reupload", *extra))
    problem = pose(case.circuit, **case.options)
    steps = [*problem.model.form.encoding, *problem.model.form.ansatz]
    coordinates = find_coordinates(steps, problem.model.parameters)
    basis = pruned_basis(steps, list(problem.measured) or [(0, 0)], coordinates, Budget(1e10))
    rng = np.random.default_rng(seed)
    case.data = rng.uniform(-20, 20, (min(basis.sum(), 60) + 4, len(case.inputs)))
    angles = [coordinate_values(c, problem.model.parameters, case.data) for c in coordinates]
    features = basis_values(basis, np.array(angles).T)
    outputs = case.outputs(rng.uniform(-3, 3, len(case.weights)))
    assert features @ np.linalg.lstsq(features, outputs)[0] == pytest.approx(outputs, abs=1e-8)


def test_an_even_model_needs_no_sines():
    circuit = QuantumCircuit(1)
    for j in range(4):
        circuit.rx(X, 0)
        circuit.rz(W[j], 0)
    problem = pose(circuit)
    steps = [*problem.model.form.encoding, *problem.model.form.ansatz]
    coordinates = find_coordinates(steps, problem.model.parameters)
    basis = pruned_basis(steps, list(problem.measured), coordinates, Budget(1e9))
    assert np.flatnonzero(basis).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("shape", [(8,), (4, 6)])
@pytest.mark.parametrize("rounds", [0, 1, 8])
def test_masses_bound_the_linear_programme_from_above(shape, rounds):
    rng = np.random.default_rng(0)
    basis = rng.random(shape) < 0.8
    for axis, size in enumerate(shape):
        basis.swapaxes(0, axis)[size // 2] = False
    features = basis_values(basis, rng.uniform(0, 3, (30, len(shape))))
    sums = rng.choice([-1.0, 1.0], (3, 30)) @ features
    found = torus_grid(basis, grid_shape(basis, 4)).suprema(sums, rounds)
    # A polynomial that is at most 1 on a coarse grid, divided by its maximum on a fine one.
    coarse, fine = (
        basis_values(basis, np.array(list(itertools.product(axis, repeat=len(shape)))))
        for axis in (np.linspace(0, 2 * np.pi, 41), np.linspace(0, 2 * np.pi, 300))
    )
    for bound, target in zip(found, sums, strict=True):
        limits = np.vstack((coarse, -coarse))
        best = linprog(-target, limits, np.ones(len(limits)), bounds=(None, None)).x
        attained = target @ best / np.abs(fine @ best).max()
        assert attained <= bound * 1.001
        assert rounds < 8 or bound < 1.1 * attained


@pytest.mark.parametrize("second", [W[1], 2 * W[0] + 0.3], ids=str)
def test_the_grid_over_the_weights_is_above_the_supremum_and_close(second):
    circuit = QuantumCircuit(1)
    circuit.rx(X, 0)
    circuit.ry(W[0], 0)
    circuit.rz(Y, 0)
    circuit.rx(second, 0)
    data = np.random.default_rng(0).uniform(0, 6, (4, 2))
    problem = pose(circuit, data=data)
    method = by_weights(problem, problem.cone[0], 1e9)
    case = Case(circuit, SparsePauliOp("Z"), data, [X, Y], {}, frozenset())
    axis = np.linspace(0, 2 * np.pi, 24 if len(case.weights) == 2 else 200, endpoint=False)
    outputs = np.array([case.outputs(w) for w in itertools.product(axis, repeat=len(case.weights))])
    signs = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    attained = np.abs(signs @ outputs.T).max(axis=1)
    found = method.suprema(signs @ np.vstack(list(method.features())))
    assert (attained <= found).all()
    assert (found < 1.03 * attained).all()


def test_a_constant_in_the_observable_is_paid_for_once():
    data = np.random.default_rng(0).uniform(0, 6, 100)
    plain, projector = (
        analyze(reuploading_circuit(), data=data, observable=observable).bounds["fourier"].value
        for observable in ("Z", {"I": 0.5, "Z": 0.5})
    )
    assert projector == pytest.approx(plain / 2 + 0.5 * math.sqrt(2 / math.pi / 100), rel=0.03)


def test_the_encoding_counts():
    assert analyze(iris_circuit(), data=iris_data()).bounds["fourier"].value > 0.126
    assert "no inputs" in analyze(real_amplitudes(3), num_samples=100).skipped["fourier"]


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_weight_that_multiplies_an_input_has_many_frequencies(scale):
    data = scale * np.random.default_rng(0).uniform(0, 1, 30)
    options = {"weight_range": (-1000 / scale, 1000 / scale)}
    report = analyze(scaled_input_circuit(), data=data, **options)
    assert "weight_range=" in analyze(scaled_input_circuit(), data=data).skipped["fourier"]
    lower = estimate_rademacher(scaled_input_circuit(), data, draws=16, budget=1e9, **options)
    assert report.best.value > lower.value > math.sqrt(3 / 30)


def test_other_gates_that_are_not_polynomials_are_skipped():
    evolution = QuantumCircuit(1)
    evolution.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), X), [0])
    evolution.ry(W[0], 0)
    amplitudes = raw_feature_vector(4).compose(real_amplitudes(2))
    for circuit in (evolution, amplitudes):
        assert "not a product of Pauli" in analyze(circuit, num_samples=9).skipped["fourier"]
    mixed = layered((X + W[19]).tan().arctan())
    assert "not affine" in analyze(mixed, num_samples=9).skipped["fourier"]


def test_a_gate_that_cannot_affect_the_observable_does_not_count():
    circuit = layered(X, X).tensor(scaled_input_circuit().assign_parameters({"x": Parameter("y")}))
    assert count_of(circuit, observable="ZI", inputs=[X, "y"]) == 5
