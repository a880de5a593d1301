"""The merging pass, and the search over equal circuits."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, library
from qiskit.quantum_info import PTM, Operator, SparsePauliOp, random_unitary
from qiskit.transpiler import PassManager
from qiskit_aer.noise import pauli_error

from qiskit_magic_bounds import (
    MagicBoundsError,
    MergeRotations,
    least_magic,
    magic_norm,
    mean_norm,
    path_norm,
    product_norm,
)
from tests.magic import oracle


def test_merging_keeps_the_unitary_and_never_raises_the_product():
    lowered = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        circuit = oracle.random_layer(2 + seed % 2, rng, size=20, free=seed % 4 > 1)
        copy, merged = circuit.copy(), PassManager([MergeRotations()]).run(circuit)
        values = oracle.draw_values(circuit, rng)
        before, after = (Operator(oracle.bound(one, values)).data for one in (circuit, merged))
        assert np.allclose(before, after, atol=1e-10)
        change = product_norm(merged).log2 - product_norm(circuit).log2
        assert change < 1e-8 and circuit == copy
        lowered += change < -1e-3
    assert lowered > 10


def test_rotations_merge_through_clifford_gates():
    a, b = Parameter("a"), Parameter("b")
    circuit = QuantumCircuit(2)
    circuit.rzz(a, 0, 1)
    circuit.cx(0, 1)
    circuit.x(1)
    circuit.p(b, 1)
    merged = MergeRotations()(circuit)
    assert dict(merged.count_ops()) == {"rzz": 1, "cx": 1, "x": 1}
    assert [product_norm(one, layers="dag").log2 for one in (circuit, merged)] == [1, 0.5]
    assert Operator(merged.assign_parameters([0.3, 1.1])) == Operator(
        circuit.assign_parameters([0.3, 1.1])
    )


def test_rotations_that_cancel_let_others_merge():
    a = Parameter("a")
    circuit = QuantumCircuit(1)
    circuit.t(0)
    circuit.rx(a, 0)
    circuit.rx(-a, 0)
    circuit.tdg(0)
    assert not MergeRotations()(circuit).data


@pytest.mark.parametrize(
    "between",
    [
        lambda circuit: circuit.append(pauli_error([("I", 0.9), ("X", 0.1)]), [0]),
        lambda circuit: circuit.barrier(),
        lambda circuit: circuit.measure(0, 0),
        lambda circuit: circuit.append(library.IGate(label="noisy"), [0]),
        lambda circuit: circuit.if_test(
            (0, 1), QuantumCircuit(1).compose(library.XGate()), [0], []
        ),
    ],
)
def test_nothing_merges_across(between):
    circuit = QuantumCircuit(1, 1)
    circuit.t(0)
    between(circuit)
    circuit.tdg(0)
    assert MergeRotations()(circuit) == circuit


def test_gates_around_control_flow_still_merge():
    circuit = QuantumCircuit(2, 1)
    circuit.t(0)
    circuit.if_test((0, 1), QuantumCircuit(1).compose(library.XGate()), [1], [])
    circuit.tdg(0)
    assert dict(MergeRotations()(circuit).count_ops()) == {"if_else": 1}


def test_inputs_stay_apart_from_weights():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x"), 0)
    circuit.ry(Parameter("w"), 0)
    assert len(MergeRotations()(circuit)) == 2
    assert len(MergeRotations(inputs=())(circuit)) == 1


@pytest.mark.parametrize(
    ("name", "measure"), [("product", product_norm), ("path", path_norm), ("mean", mean_norm)]
)
def test_the_circuit_found_is_equal_and_reaches_the_measure(name, measure):
    circuit = oracle.random_layer(3, np.random.default_rng(4), size=16)
    circuit.swap(0, 2)
    found = least_magic(circuit, measure=name)
    assert Operator(found.circuit).equiv(circuit)
    assert (found.norm.value, found.norm.kind) == (
        pytest.approx(measure(found.circuit).value),
        "upper",
    )
    assert found.norm.value <= found.original.value == pytest.approx(measure(circuit).value)
    if name != "mean":
        assert magic_norm(circuit).value <= found.norm.value * (1 + 1e-9) < found.original.value


def test_the_search_keeps_parameters_small_angles_and_evolutions():
    circuit = QuantumCircuit(2)
    circuit.rz(Parameter("a"), 0)
    circuit.cx(0, 1)
    circuit.rz(Parameter("b"), 0)
    assert least_magic(circuit).norm.value == pytest.approx(2**0.5)
    assert least_magic(library.RXXGate(1e-7)).norm.value == pytest.approx(1 + 1e-7, rel=1e-10)
    evolution = library.PauliEvolutionGate(SparsePauliOp(["XI", "ZZ"]), 0.7)
    assert Operator(least_magic(evolution).circuit).equiv(Operator(evolution))
    unitary = random_unitary(4, seed=0)
    assert least_magic(unitary).norm.value == pytest.approx(magic_norm(unitary).value)


def test_the_budget_is_for_the_whole_search():
    circuit = library.real_amplitudes(4, reps=2).assign_parameters(np.linspace(0.1, 1.2, 12))
    alone = (10 ** (k / 2) for k in range(6, 20))
    least = next(b for b in alone if path_norm(circuit, budget=b).kind == "exact")
    short, ample = (least_magic(circuit, measure="path", budget=n * least) for n in (1, 100))
    assert (short.original.kind, ample.original.kind) == ("upper", "exact")
    assert short.original.value >= ample.original.value
    assert short.norm.value >= path_norm(short.circuit).value * (1 - 1e-9)


def test_the_search_refuses():
    measured = library.real_amplitudes(3)
    with pytest.raises(MagicBoundsError, match="at most 1 layers"):
        least_magic(measured, depth=1)
    measured.measure_all()
    with pytest.raises(MagicBoundsError, match="Only a unitary"):
        least_magic(measured)
    with pytest.raises(MagicBoundsError, match="Expected a circuit"):
        least_magic("circuit")


def test_a_trained_circuit_is_searched_without_its_encoding():
    ansatz = QuantumCircuit(2)
    ansatz.ry(0.4, 0)
    ansatz.cx(1, 0)
    ansatz.cx(1, 0)
    ansatz.ry(-0.2, 0)
    trained = library.zz_feature_map(2).compose(ansatz)
    found = least_magic(trained)
    least = np.abs(PTM(Operator(ansatz)).data).sum(axis=1).max()
    assert found.original.kind == "exact"
    assert found.original.value == pytest.approx((np.cos(0.4) + np.sin(0.4)) * least)
    assert found.norm.value == pytest.approx(least)
    assert Operator(found.circuit.assign_parameters([0.3, 0.8])).equiv(
        Operator(trained.assign_parameters([0.3, 0.8]))
    )


def test_weights_that_cancel_are_merged_behind_an_encoding():
    circuit, weight = library.zz_feature_map(2), Parameter("θ")
    circuit.ry(weight, 0)
    circuit.swap(0, 1)
    circuit.ry(-weight, 1)
    assert "ry" not in MergeRotations()(circuit).count_ops()
