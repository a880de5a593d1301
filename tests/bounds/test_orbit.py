import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import (
    PauliEvolutionGate,
    efficient_su2,
    excitation_preserving,
    n_local,
    real_amplitudes,
    zz_feature_map,
)
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.bounds.orbit import orbit
from qiskit_magic_bounds.bounds.shared.cones import Cone, capacity, reachable
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.pauli.strings import from_label
from tests.bounds.suprema import alternating, angles, mean_of, on_qubits, pose, uniform, value_of
from tests.model.dense import on_a_line, pauli_matrix, random_model
from tests.models import iris_circuit, iris_data, reuploading_circuit

SHALLOW = zz_feature_map(6, reps=1).compose(real_amplitudes(6, reps=2))


def test_iris_without_data():
    assert value_of(orbit, iris_circuit(), num_samples=120) == pytest.approx(math.sqrt(15 / 120))


@pytest.mark.parametrize(
    ("circuit", "observable", "data", "expected"),
    [
        (iris_circuit(), "ZZZZ", iris_data(), 0.256),
        (zz_feature_map(4, reps=1).compose(efficient_su2(4, reps=3)), "ZZZZ", iris_data(), 0.354),
        (zz_feature_map(2).compose(real_amplitudes(2, reps=3)), "ZZ", uniform(20, 2), 0.309),
        (angles(5).compose(alternating(5, 3, shared=False)), "IIXII", uniform(200, 5), 0.142),
        (SHALLOW, "IIIIIZ", uniform(200, 6), 0.242),
    ],
)
def test_reference_values(circuit, observable, data, expected):
    assert value_of(orbit, circuit, observable, data=data) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("gate", ["cx", "cz", "ecr"])
@pytest.mark.parametrize("level", range(4))
def test_transpiling_changes_nothing(gate, level):
    routed = on_a_line(iris_circuit(), gate, level, spare=2)
    for options in ({"num_samples": 120}, {"data": iris_data()}):
        before, after = (analyze(c, budget=1e8, **options) for c in (iris_circuit(), routed))
        assert after.bounds["orbit"].value == pytest.approx(before.bounds["orbit"].value)


@pytest.mark.parametrize("seed", range(12))
def test_strings_hold_the_observable_and_capacity_holds_their_expectations(seed):
    circuit, rng = random_model(seed, size=4 + seed), np.random.default_rng(seed)
    problem = pose(circuit, "ZIX", inputs=())
    steps, span = problem.cone
    found = reachable(steps, problem.measured, math.inf)
    unitary = Operator(circuit.assign_parameters(rng.uniform(-3, 3, circuit.num_parameters)))
    evolved = SparsePauliOp.from_operator(unitary.adjoint() @ Operator.from_label("ZIX") @ unitary)
    assert {from_label(label) for label in evolved.paulis.to_labels()} <= found
    # Climb to a state with a large sum of squared expectations.
    matrices = np.array([pauli_matrix(string, 3) for string in found])
    values = rng.normal(size=len(found))
    for _ in range(30):
        state = np.linalg.eigh(np.tensordot(values, matrices, 1))[1][:, -1]
        values = (state.conj() @ matrices @ state).real
    assert values @ values <= capacity(Cone(problem.measured, steps, span), 2e7) + 1e-9


def test_an_exact_evolution_reaches_more_strings_than_one_sweep():
    terms = [("ZZ", [q, q + 1], 1) for q in range(5)] + [("X", [q], 1) for q in range(6)]
    gate = PauliEvolutionGate(SparsePauliOp.from_sparse_list(terms, 6), Parameter("t"))
    circuit = QuantumCircuit(6)
    circuit.append(gate, range(6))
    problem = pose(circuit, "IIIXII", inputs=())
    assert len(reachable(problem.cone[0], problem.measured, math.inf)) == 66


@pytest.mark.parametrize(
    ("ansatz", "observable", "capacity"),
    [
        (n_local(60, ["ry", "rz"], "cz", "linear", reps=3), on_qubits("Z", [30], 60), 127),
        (alternating(100, 55), on_qubits("ZZ", [50, 51], 100), 100),
        (alternating(50, 30, [(q, (q + 1) % 50) for q in range(50)]), on_qubits("X", [3], 50), 100),
        (excitation_preserving(50, entanglement="linear", reps=20), on_qubits("Z", [20], 50), 50),
        (real_amplitudes(80, "pairwise", reps=1), mean_of("Z", 80), 15),
    ],
)
def test_wide_circuits(ansatz, observable, capacity):
    circuit = angles(ansatz.num_qubits).compose(ansatz)
    bound = value_of(orbit, circuit, observable, num_samples=1000)
    assert 1 / math.sqrt(1000) <= bound <= math.sqrt(capacity / 1000) * (1 + 1e-9) < 0.5


def test_a_trace_costs_its_own_share():
    circuit = angles(2).compose(real_amplitudes(2))
    plain = value_of(orbit, circuit, "ZZ", num_samples=100)
    shifted = value_of(orbit, circuit, {"ZZ": 0.5, "II": -3}, num_samples=100)
    assert shifted == pytest.approx(plain / 2 + 0.3)
    assert value_of(orbit, circuit, "II", data=uniform(100, 2)) == pytest.approx(0.1)


def test_the_bound_with_data_is_the_formula():
    feature_map, data = zz_feature_map(2), uniform(9, 2)
    states = [Statevector(feature_map.assign_parameters(row)) for row in data]
    ansatz = QuantumCircuit(2)
    ansatz.ry(Parameter("w"), 0)
    squares = sum(
        abs(s.expectation_value(SparsePauliOp(p))) ** 2 for s in states for p in ("ZZ", "ZX")
    )
    bound = value_of(orbit, feature_map.compose(ansatz), {"ZZ": 2}, data=data)
    assert bound == pytest.approx(2 * math.sqrt(squares) / 9)


def test_a_small_budget_gives_a_looser_bound():
    values = [value_of(orbit, SHALLOW, "IIIIIZ", data=uniform(50, 6), budget=b) for b in (0, 1e9)]
    assert values[0] == pytest.approx(math.sqrt(63 / 50))
    assert values[1] < values[0]


def test_refusals():
    with pytest.raises(NotApplicableError, match="re-uploads"):
        orbit(pose(reuploading_circuit()))
    with pytest.raises(NotApplicableError, match="no weights"):
        orbit(pose(QuantumCircuit(1)))
    circuit = angles(2).compose(real_amplitudes(2, reps=1))
    circuit.reset(0)
    with pytest.raises(NotApplicableError, match=r"'reset' on qubits \[0\].*not unital"):
        orbit(pose(circuit, budget=0))
    assert value_of(orbit, circuit, "ZI", num_samples=100) < 0.2


def test_a_reset_is_followed_through_an_evolution_only_once_that_is_decomposed():
    circuit = angles(2)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XI", "ZZ", "IX"]), Parameter("w")), [0, 1])
    circuit.reset(0)
    with pytest.raises(NotApplicableError, match=r"decompose\(\)"):
        orbit(pose(circuit))
    assert value_of(orbit, circuit.decompose("PauliEvolution"), num_samples=100) < 0.2
