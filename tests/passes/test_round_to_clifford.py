"""Rounded circuits and their proved errors, against Qiskit's operators."""

import math

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import (
    DensityMatrix,
    Operator,
    SparsePauliOp,
    Statevector,
    random_clifford,
)
from qiskit.synthesis import LieTrotter, MatrixExponential, QDrift, SuzukiTrotter

from qiskit_magic_bounds import MagicBoundsError, RoundToClifford, analyze

X, W = Parameter("x"), Parameter("w")


def run(circuit, observable, tolerance):
    rounding = RoundToClifford(observable=observable, tolerance=tolerance)
    rounded, error = rounding(circuit), rounding.property_set["rounding_error"]
    assert error.kind == "upper" and error.value <= tolerance
    return rounded, error.value


def worst_change(first, second, observable):
    """Give the largest change of the expectation over all states."""
    matrix = SparsePauliOp(observable).to_matrix()
    a, b = Operator(first).data, Operator(second).data
    return np.linalg.norm(a.conj().T @ matrix @ a - b.conj().T @ matrix @ b, 2)


def near_clifford(seed, width=3):
    rng = np.random.default_rng(seed)
    circuit = QuantumCircuit(width)
    for item in random_circuit(width, 4, max_operands=2, seed=seed).data:
        angles = [rng.integers(-2, 3) * math.pi + rng.normal(0, 0.05) for _ in item.params]
        angles = [angle + rng.choice([0, 0, math.pi / 2, 0.6]) for angle in angles]
        circuit.append(item.replace(params=angles))
    return circuit, rng


def random_observable(rng, terms):
    labels = ["".join(rng.choice([*"IIXYZ"], 3)) for _ in range(terms)]
    return SparsePauliOp(labels, rng.normal(size=terms))


def chord(angle):
    return 2 * math.sin(angle / 2)


@pytest.mark.parametrize("seed", range(80))
def test_no_state_moves_further_than_the_proved_error(seed):
    circuit, rng = near_clifford(seed)
    outputs = [random_observable(rng, 1 + seed % 3) for _ in range(1 + seed % 2)]
    rounded, error = run(circuit, outputs, (0, 0.03, 0.1, 0.4, 3)[seed % 5])
    assert max(worst_change(circuit, rounded, each) for each in outputs) <= error + 1e-12


@pytest.mark.parametrize("seed", range(30))
def test_inputs_free_weights_and_resets(seed):
    circuit, rng = near_clifford(seed)
    circuit.ry(X + 0.01, 0), circuit.u(0.02, W, X, 1), circuit.reset(seed % 3)
    circuit.append(near_clifford(seed + 100)[0].to_gate(), [2, 0, 1])
    observable = random_observable(rng, 2)
    rounded, error = run(circuit, observable, 0.1)
    assert rounded.parameters == circuit.parameters and rounded != circuit
    for values in rng.uniform(-3, 3, (4, 2)):
        a, b = (DensityMatrix(each.assign_parameters(values)) for each in (circuit, rounded))
        assert (
            abs(a.expectation_value(observable) - b.expectation_value(observable)) <= error + 1e-12
        )


def test_the_error_is_attained():
    circuit = QuantumCircuit(1)
    circuit.ry(X, 0), circuit.ry(0.3, 0)
    observable = SparsePauliOp(["Z", "I"], [2, 5])
    rounded, error = run(circuit, observable, 1)
    states = [Statevector(c.assign_parameters([math.pi / 2 - 0.15])) for c in (circuit, rounded)]
    before, after = (state.expectation_value(observable).real for state in states)
    assert after - before == pytest.approx(error) == 2 * chord(0.3)


@pytest.mark.parametrize(
    ("gate", "angles"),
    [
        (library.RXGate(math.pi / 2 + 0.1), [math.pi / 2]),
        (library.RXGate(2000 * math.pi + 0.1), None),
        (library.PhaseGate(-math.pi + 0.1), [-math.pi]),
        (library.UGate(0.1, 0.7, -0.7), None),
        (library.RGate(0.1, 0.7), None),
        (library.RZXGate(-0.1), None),
        (library.PauliEvolutionGate(SparsePauliOp("YY", 2), math.pi / 8 + 0.025), [math.pi / 2]),
    ],
)
def test_each_kind_of_gate_costs_its_chord(gate, angles):
    circuit = QuantumCircuit(2)
    circuit.append(gate, range(gate.num_qubits))
    outputs = ["XX", "ZZ", "IX", "IZ", "XI", "ZI"]
    assert run(circuit, outputs, 0.09)[0] == circuit
    rounded, error = run(circuit, outputs, 0.11)
    assert error == pytest.approx(chord(0.1))
    assert [item.params for item in rounded.data] == ([pytest.approx(angles)] if angles else [])


@pytest.mark.parametrize(
    ("gate", "rotations", "angles"),
    [
        (library.CRYGate(math.pi - 0.1), 2, [math.pi]),
        (library.CRZGate(2 * math.pi + 0.1), 2, [2 * math.pi]),
        (library.CPhaseGate(0.1), 3, None),
        (library.XXPlusYYGate(math.pi + 0.1), 2, [math.pi, 0]),
    ],
)
def test_a_gate_of_several_rotations_costs_the_chord_of_each(gate, rotations, angles):
    circuit = QuantumCircuit(2)
    circuit.append(gate, [0, 1])
    observable = SparsePauliOp(["IX", "IZ", "XI", "ZI"], [0.3, 0.4, 0.3, 0.4])  # in [-1, 1]
    rounded, error = run(circuit, observable, 0.2)
    assert worst_change(circuit, rounded, observable) <= error <= rotations * chord(0.05) + 1e-9
    assert [item.params for item in rounded.data] == ([pytest.approx(angles)] if angles else [])


def test_the_nearest_go_first_and_each_pays_for_its_own_terms():
    circuit = QuantumCircuit(3)
    circuit.ry(0.3, 0), circuit.rx(0.1, 0), circuit.rx(0.2, 1), circuit.ry(0.7, 2)
    rounded, error = run(circuit, SparsePauliOp(["IIZ", "IZI"], [1, -0.25]), 0.2)
    assert [item.params for item in rounded.data] == [[0.3]]
    assert error == pytest.approx(chord(0.1) + 0.25 * chord(0.2))


def test_the_range_caps_the_sum_of_the_coefficients():
    circuit = QuantumCircuit(1)
    circuit.ry(0.1, 0)
    error = run(circuit, SparsePauliOp(["X", "Z", "I"], [0.3, 0.4, 1e15]), 1)[1]
    assert error == pytest.approx(0.5 * chord(0.1))


def test_a_rounding_shrinks_the_cone():
    circuit = QuantumCircuit(2)
    circuit.ry(0.7, 1), circuit.rxx(0.01, 0, 1)
    rounded, error = run(circuit, "IZ", 0.02)
    assert not rounded.data and error == pytest.approx(chord(0.01))


def test_the_initial_state_counts_only_in_a_circuit_with_inputs():
    circuit = QuantumCircuit(1)
    circuit.rz(0.7, 0), circuit.ry(W, 0)
    assert run(circuit, "Z", 0)[0].size() == 2
    assert run(circuit.assign_parameters([X]), "Z", 0)[0].size() == 1


def test_an_evolution_that_does_not_commute_stays():
    circuit = QuantumCircuit(2)
    circuit.append(library.PauliEvolutionGate(SparsePauliOp(["X", "Z"]), 0.3), [0])
    assert run(circuit, "IZ", 3) == (circuit, 0)


@pytest.mark.parametrize("synthesis", [LieTrotter(), SuzukiTrotter(reps=2), MatrixExponential()])
def test_commuting_terms_of_any_length(synthesis):
    operator = SparsePauliOp(["XYZ", "ZZI", "III"], [0.01, 0.35, 1])
    circuit = QuantumCircuit(3)
    circuit.append(library.PauliEvolutionGate(operator, 1, synthesis=synthesis), [2, 0, 1])
    rounded, error = run(circuit, "XXX", 0.03)
    assert (rounded == circuit) == isinstance(synthesis, MatrixExponential)
    assert worst_change(circuit, rounded, "XXX") <= error + 1e-12


def test_a_t_gate_can_only_go():
    circuit = QuantumCircuit(2)
    circuit.t(0), circuit.tdg(1)
    rounded, error = run(circuit, "IX", 0.7)
    assert (dict(rounded.count_ops()), error) == ({"t": 1}, 0)
    assert not run(circuit, "IX", 0.8)[0].data


def test_a_subcircuit_is_opened_only_if_it_changes():
    inner = QuantumCircuit(2, name="block")
    inner.ry(0.7, 0), inner.cry(0.01, 0, 1, ctrl_state=0), inner.mcp(0.6, [0], 1)
    circuit = QuantumCircuit(2)
    circuit.append(inner.to_gate(), [1, 0])
    assert run(circuit, "XX", 0.001)[0] == circuit
    rounded, error = run(circuit, "XX", 0.02)
    assert set(rounded.count_ops()) == {"ry", "x", "mcphase"}
    assert worst_change(circuit, rounded, "XX") <= error == pytest.approx(2 * chord(0.005))


@pytest.mark.parametrize("seed", range(6))
def test_a_transpiled_clifford_gate_is_left_alone(seed):
    circuit = random_clifford(3, seed=seed).to_circuit()
    basis = ["rz", "sx", "x", "ecr"]
    circuit = transpile(circuit, basis_gates=basis, optimization_level=2, seed_transpiler=0)
    assert run(circuit, "XYZ", 100) == (circuit, 0)


@pytest.mark.parametrize("level", range(4))
def test_a_transpiled_model_keeps_its_basis(level):
    ansatz = library.real_amplitudes(3, reps=1).assign_parameters([0.01, 1.55, 0.7, 3.1, 0.6, 0])
    circuit = library.zz_feature_map(3).compose(ansatz)
    basis = ["rz", "sx", "x", "ecr"]
    circuit = transpile(circuit, basis_gates=basis, optimization_level=level, seed_transpiler=0)
    rounded, error = run(circuit, ["ZZZ", "XXX", "YIY"], 0.1)
    assert set(rounded.count_ops()) <= set(basis) and error > 0
    before, after = (len(analyze(each, budget=1e4).weights) for each in (circuit, rounded))
    # Levels 2 and 3 spread an angle over several gates, of which none is near a Clifford gate.
    assert after == 2 if level < 2 else after < before


def test_the_magic_does_not_rise():
    circuit = QuantumCircuit(1)
    circuit.ry(0.7, 0), circuit.rx(0.001, 0), circuit.ry(-0.69, 0)
    rounded, _ = run(circuit, ["X", "Z"], 0.8)
    assert rounded.size() == 2
    assert analyze(rounded).magic.value < analyze(circuit).magic.value < 1.02


@pytest.mark.parametrize("tolerance", [-0.1, math.nan, "0.1", None])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(MagicBoundsError, match="tolerance="):
        RoundToClifford(observable="Z", tolerance=tolerance)


@pytest.mark.parametrize("labels", [["Y", "Y"], ["Y", "I"]])
def test_a_random_formula_of_one_string_is_not_taken_for_its_exponential(labels):
    operator, circuit = SparsePauliOp(labels, [0.7, -0.2]), QuantumCircuit(1)
    circuit.append(library.PauliEvolutionGate(operator, 2.3, synthesis=QDrift(3, seed=1)), [0])
    rounded, error = run(circuit, "X", 0.8)
    assert worst_change(circuit, rounded, "X") <= error + 1e-12
    assert any("product formula" in note for note in analyze(circuit).assumptions)
