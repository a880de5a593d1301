"""A circuit's algebra acts at its output. The oracle differentiates Qiskit's dense unitary."""

import pickle

import numpy as np
import pytest
from qiskit import transpile
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import qaoa_ansatz, zz_feature_map
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector, random_unitary
from qiskit.transpiler import CouplingMap

from qiskit_magic_bounds import MagicBoundsError, RademacherReport, analyze, lie_algebra

W = ParameterVector("w", 4)


def from_a_pass(circuit):
    results = {}
    RademacherReport()(circuit, results)
    return results["rademacher_report"].dla


WAYS = [lie_algebra, lambda c: pickle.loads(pickle.dumps(analyze(c))).dla, from_a_pass]


def tangents(circuit, rng):
    """Give i·(∂U/∂w)·U† for each weight, at a random point."""
    point = {p: rng.uniform(-2, 2) for p in circuit.parameters}

    def unitary(weight, step):
        return Operator(circuit.assign_parameters(point | {weight: point[weight] + step})).data

    for weight in (p for p in point if p.name.startswith("w")):
        slope = (unitary(weight, 1e-5) - unitary(weight, -1e-5)) / 2e-5
        tangent = 1j * slope @ unitary(weight, 0).conj().T
        yield tangent - np.trace(tangent) / len(tangent) * np.eye(len(tangent))


def random_circuit(rng):
    circuit = zz_feature_map(3, reps=1) if rng.random() < 0.5 else QuantumCircuit(3)
    for weight in W[: rng.integers(1, 4)]:
        a, b, _ = map(int, rng.permutation(3))
        turn = rng.choice([circuit.rx, circuit.ry, circuit.rz])
        turn(weight + rng.choice([0, 0.4, np.pi / 2]), a)
        if rng.random() < 0.4:
            turn(rng.choice([weight, -2 * weight + 0.3, weight + np.pi]), b)
        for _ in range(rng.integers(4)):
            a, b, _ = map(int, rng.permutation(3))
            name, *arguments = [("h", a), ("s", a), ("t", a), ("ry", 0.7, a), ("cx", a, b)][
                rng.integers(5)
            ]
            getattr(circuit, name)(*arguments)
    return circuit


@pytest.mark.parametrize("find", WAYS)
def test_the_basis_spans_the_directions_in_which_the_output_moves(find):
    rng, proper = np.random.default_rng(0), 0
    for _ in range(25):
        circuit = random_circuit(rng)
        algebra = find(circuit)
        basis = [element.to_matrix() for element in algebra.basis()]
        assert len(basis) == algebra.dimension
        proper += algebra.dimension < 16
        for tangent in tangents(circuit, rng):
            projection = sum(np.vdot(element, tangent) / 8 * element for element in basis)
            assert np.allclose(projection, tangent, atol=1e-7)
            operator = SparsePauliOp.from_operator((tangent + tangent.conj().T) / 2, 1e-9, 1e-9)
            assert sum(algebra.purities(operator)) == pytest.approx(np.linalg.norm(tangent) ** 2)
    assert proper > 20


def test_membership_behind_fixed_gates():
    circuit, last = QuantumCircuit(2), random_unitary(4, seed=3)
    circuit.rx(W[0], 0)
    circuit.rz(W[1], 0)
    circuit.unitary(last, [0, 1])
    algebra = lie_algebra(circuit)
    assert SparsePauliOp.from_operator(last @ Operator.from_label("IY") @ last.adjoint()) in algebra
    assert "IY" not in algebra


def variance(algebra, state, observable):
    parts = zip(
        algebra.purities(state), algebra.purities(observable), algebra.ideals(), strict=True
    )
    return sum(a * b / ideal.dimension for a, b, ideal in parts if not ideal.is_centre)


def at_zero(circuit):
    return Statevector(circuit.assign_parameters(np.zeros(circuit.num_parameters)))


COST = SparsePauliOp(["IZZ", "ZZI"])


def test_the_purities_give_the_sampled_variance():
    circuit, rng = qaoa_ansatz(COST, reps=12), np.random.default_rng(1)
    flat = transpile(circuit, basis_gates=["h", "rx", "rzz"], optimization_level=0)
    values = [
        Statevector(flat.assign_parameters(point)).expectation_value(COST).real
        for point in rng.uniform(0, 2 * np.pi, (600, 24))
    ]
    found = variance(lie_algebra(circuit), at_zero(flat), COST)
    assert found == pytest.approx(np.var(values), rel=0.15)


def test_a_transpiled_circuit_has_its_algebra_on_the_wires_of_the_device():
    cost = SparsePauliOp("IZZ")  # no symmetry hides where its qubits end
    circuit = qaoa_ansatz(cost, reps=2)
    expected = variance(lie_algebra(circuit), Statevector.from_label("+++"), cost)

    def on_a_line(width):
        line, basis = CouplingMap.from_line(width), ["rz", "sx", "cx"]
        options = {"initial_layout": [2, 1, 0], "seed_transpiler": 0, "optimization_level": 1}
        device = transpile(circuit, coupling_map=line, basis_gates=basis, **options)
        return device, cost.apply_layout(device.layout)

    wide, mapped = on_a_line(4)
    assert variance(lie_algebra(wide), at_zero(wide), mapped) == pytest.approx(expected)
    with pytest.raises(MagicBoundsError, match="apply_layout"):
        lie_algebra(wide).purities(cost)

    tight, mapped = on_a_line(3)
    assert not mapped.equiv(cost)
    for algebra in (lie_algebra(tight), analyze(tight).dla):
        for thing in (cost, at_zero(tight)):
            with pytest.raises(MagicBoundsError, match="two readings"):
                algebra.purities(thing)
    bare = lie_algebra(QuantumCircuit(3).compose(tight))
    for algebra in (bare, analyze(tight, observable=mapped, observable_qubits="physical").dla):
        assert mapped in algebra and cost not in algebra
        assert variance(algebra, at_zero(tight), mapped) == pytest.approx(expected)


@pytest.mark.parametrize("find", WAYS)
def test_a_channel_after_the_weights_leaves_only_the_structure(find):
    circuit = QuantumCircuit(2)
    circuit.initialize([0.6, 0.8], 0)
    circuit.rx(W[0], 0)
    circuit.rz(W[1], 0)
    circuit.reset(1)
    circuit.cx(0, 1)
    assert "XX" in find(circuit)
    circuit.reset(1)
    algebra = find(circuit)
    assert [ideal.name for ideal in algebra.ideals()] == ["su(2)"]
    for question in (algebra.basis, lambda: "XX" in algebra, lambda: algebra.purities("XX")):
        with pytest.raises(MagicBoundsError, match="'reset' acts after the weights"):
            question()


def test_inputs_that_are_uploaded_again_count_as_generators():
    circuit = QuantumCircuit(2)
    circuit.rx(W[0], 0)
    circuit.rz(ParameterVector("x", 1)[0], 0)
    circuit.cx(0, 1)
    labels = {str(element.paulis[0]) for element in lie_algebra(circuit).basis()}
    assert labels == {"XX", "XY", "IZ"}
