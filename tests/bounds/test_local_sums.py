"""Sums of local terms on wide circuits, and the note that a budget stopped the work."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.quantum_info import Pauli, SparsePauliOp, random_statevector

from qiskit_magic_bounds import analyze, estimate_rademacher
from qiskit_magic_bounds.bounds.shared.cones import is_local_sum, term_shapes
from qiskit_magic_bounds.bounds.shared.sign_draws import draw_mixture
from qiskit_magic_bounds.pauli.strings import to_label
from tests.bounds.soundness import violations
from tests.bounds.suprema import pose


def weighted_z(coefficients):
    terms = [("Z", [qubit], value) for qubit, value in enumerate(coefficients)]
    return SparsePauliOp.from_sparse_list(terms, len(terms))


def chain(width, reps):
    ansatz = real_amplitudes(width, reps=reps, entanglement="pairwise")
    return z_feature_map(width, reps=1).compose(ansatz)


def suggests_budget(report):
    return sum(note.startswith("A larger budget=") for note in report.assumptions)


def test_a_sum_over_free_qubits_meets_its_exact_complexity():
    """Each qubit can measure along any axis of a plane, so each term reaches a vector's length."""
    width, rng = 30, np.random.default_rng(0)
    circuit = QuantumCircuit(width)
    for qubit, (x, w) in enumerate(zip(*(ParameterVector(c, width) for c in "xw"), strict=True)):
        circuit.ry(x, qubit)
        circuit.ry(w, qubit)
    # The heavy terms have the data that is easiest to fit, so a wrong weighting shows.
    coefficients = np.where(np.arange(width) % 5, 0.01, -1.0)
    data = rng.uniform(0, 2 * np.pi, (60, width)) * (np.abs(coefficients) == 1)
    sums = rng.choice([-1.0, 1.0], (20_000, 60)) @ np.exp(1j * data)
    truth = (np.abs(sums) @ np.abs(coefficients)).mean() / 60
    observable = weighted_z(coefficients)
    assert is_local_sum(pose(circuit, observable=observable))
    report = analyze(circuit, observable=observable, data=data)
    assert violations(report, truth * 0.995) == {}
    assert report.bounds["spectral"].value < 1.05 * truth
    assert 0 < report.failure <= 2e-6


def test_a_mixture_picks_its_tables_by_their_probabilities():
    tables = [np.ones((1, 1)), np.full((1, 1), 3.0)]
    draws = draw_mixture(tables, np.array([0.9, 0.1]), 4000, (0, 0))
    assert draws.squares == pytest.approx([1.8])
    assert np.abs(draws.sums).mean() == pytest.approx(1.2, abs=0.04)
    assert draws.sums.mean() == pytest.approx(0, abs=0.08)


def test_a_shape_computes_the_function_of_each_member():
    """Signs, fixed angles and slopes differ along the chain, and each has to split the shapes."""
    circuit, (a, b) = QuantumCircuit(8), ParameterVector("w", 2)
    for qubit in range(8):
        circuit.ry(0.3 if qubit < 6 else -0.3, qubit)
    for qubit in range(7):
        circuit.rzz(a * (2 if qubit == 0 else 1), qubit, qubit + 1)
    circuit.rx(b, range(8))
    shapes = term_shapes(pose(circuit, observable=weighted_z(np.ones(8))))
    assert 1 < len(shapes) < 8
    state = random_statevector(2**8, seed=0)
    after = state.evolve(circuit.assign_parameters([0.7, 1.9]))
    for shape in shapes:
        for member in shape.members:
            own = state
            for step in shape.cone.steps:
                angle = step.part.angle
                turn = angle.offset + sum(slope * (0.7, 1.9)[j] for j, slope in angle.slopes)
                axis = Pauli(to_label(member.placed(step.axes)[0], 8))
                own = np.cos(turn / 2) * own - 1j * np.sin(turn / 2) * own.evolve(axis)
            assert member.placed(list(shape.cone.terms)) == [member.string]
            string = Pauli(to_label(member.string, 8))
            assert own.expectation_value(string) == pytest.approx(after.expectation_value(string))


def test_a_chain_is_bounded_from_above_and_closely():
    circuit, observable = chain(14, 1), weighted_z(np.linspace(-1, 2, 14))
    data = np.random.default_rng(1).uniform(0, np.pi, (30, 14))
    assert is_local_sum(pose(circuit, observable=observable))
    lower = estimate_rademacher(circuit, data, observable=observable, draws=16, budget=1e9)
    report = analyze(circuit, observable=observable, data=data)
    assert violations(report, lower.value - 3 * lower.error) == {}
    assert report.best.value < 1.6 * lower.value


@pytest.mark.parametrize("reps", [1, 3])
def test_a_mean_of_a_hundred_terms_is_no_worse_than_one_of_them(reps):
    circuit = chain(100, reps)
    mean, one = (
        analyze(circuit, observable=weighted_z(coefficients), num_samples=1000)
        for coefficients in (np.full(100, 0.01), np.arange(100) == 50)
    )
    assert 0.8 * one.best.value < mean.best.value < 1.05 * one.best.value
    assert not suggests_budget(mean)


def test_the_report_suggests_a_budget_only_where_one_stopped_the_work():
    circuit = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))
    data = np.random.default_rng(0).uniform(0, 1, (120, 4))
    wide = {"observable": weighted_z(np.full(40, 0.025)), "num_samples": 1000}
    for model, options in [(circuit, {"data": data}), (chain(40, 1), wide)]:
        short, enough = analyze(model, budget=1e7, **options), analyze(model, **options)
        assert enough.best.value < 0.9 * short.best.value
        assert (suggests_budget(short), suggests_budget(enough)) == (1, 0)
    assert not suggests_budget(analyze(circuit, num_samples=120, budget=1e7))
    scrambled = zz_feature_map(30, reps=1).compose(real_amplitudes(30, reps=3))
    assert not suggests_budget(analyze(scrambled, data=np.ones((5, 30)), budget=1e8))
