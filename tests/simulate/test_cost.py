"""The cost of simulation, against simulators that count their operations as they run."""

import itertools

import numpy as np
import opt_einsum
import pytest
from qiskit import QuantumCircuit, generate_preset_pass_manager, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    efficient_su2,
    real_amplitudes,
    z_feature_map,
)
from qiskit.quantum_info import PTM, Clifford, DensityMatrix, Pauli, SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap, PassManager
from qiskit_aer import noise
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_magic_bounds import MagicBoundsError, SimulationCostAnalysis, simulation_cost


def counts(circuit, **options):
    cost = simulation_cost(circuit, **options)
    assert {count.kind for count in cost.methods.values()} == {"upper"}
    assert cost.operations == cost.methods[cost.method] == min(cost.methods.values(), key=float)
    return {name: count.value for name, count in cost.methods.items()}


def random_circuit(rng, width, rotations):
    circuit = QuantumCircuit(width)
    for weight in ParameterVector("w", rotations):
        a, b = rng.permutation(width)[:2].tolist()
        circuit.cx(a, b)
        getattr(circuit, rng.choice(["h", "s"]))(a)
        getattr(circuit, rng.choice(["rx", "ry", "rz"]))(weight, b)
    return circuit


def matchgates(width, depth):
    circuit, weights = QuantumCircuit(width), iter(ParameterVector("w", 2 * width * depth))
    for _ in range(depth):
        for j in range(width - 1):
            circuit.rxx(next(weights), j, j + 1)
        for j in range(width):
            circuit.rz(next(weights), j)
    return circuit


def dressed(bound, label):
    """Give the rotations and the observable with all Clifford gates moved to the end."""
    frame, rotations = Clifford(QuantumCircuit(bound.num_qubits)), []
    for gate in bound.data:
        wires = [bound.find_bit(qubit).index for qubit in gate.qubits]
        if gate.params:
            axis = Pauli(gate.name[1:].upper()).apply_layout(wires, bound.num_qubits)
            rotations.append((axis.evolve(frame), gate.params[0]))
        else:
            frame = frame.compose(gate.operation, wires)
    return rotations, Pauli(label).evolve(frame)


def propagated(rotations, string):
    """Give the output, its operations, and the rotations that changed a coefficient."""
    terms, operations, acting = {string: 1.0}, 0, []
    for axis, angle in reversed(rotations):
        turning = {pauli: c for pauli, c in terms.items() if pauli.anticommutes(axis)}
        terms.update({pauli: np.cos(angle) * c for pauli, c in turning.items()})
        for pauli, c in turning.items():
            image = 1j * axis.dot(pauli)
            plain = Pauli((image.z, image.x))
            terms[plain] = terms.get(plain, 0) + np.sin(angle) * c * (1 - image.phase)
        operations += 2 * len(turning)
        acting = [(axis, angle)] * bool(turning) + acting
    diagonal = [c for pauli, c in terms.items() if not pauli.x.any()]
    return sum(diagonal), operations + len(diagonal), acting


def on_amplitudes(rotations, string):
    """Give the output and its operations, where only amplitudes other than 0 are touched."""
    state, operations = Statevector.from_int(0, 2**string.num_qubits).data, 0
    for axis, angle in rotations:
        operations += 4 * np.count_nonzero(state)
        state = np.cos(angle / 2) * state - 1j * np.sin(angle / 2) * axis.to_matrix() @ state
    return (state.conj() @ string.to_matrix() @ state).real, operations + 2 * np.count_nonzero(
        state
    )


@pytest.mark.parametrize("seed", range(24))
def test_no_count_is_below_that_of_a_run(seed):
    rng = np.random.default_rng(seed)
    circuit = random_circuit(rng, 4, 8 + seed) if seed % 4 else matchgates(4, 2 + seed // 4)
    label = "".join(rng.choice(list("IXYZ"), 3)) + "Z"
    bound = circuit.assign_parameters(rng.uniform(0.1, 1.4, circuit.num_parameters))
    truth = Statevector(bound).expectation_value(Pauli(label)).real
    rotations, signed = dressed(bound, label)
    string, found = Pauli((signed.z, signed.x)), counts(circuit, observable=label)
    value, operations, acting = propagated(rotations, string)
    assert value * (1 - signed.phase) == pytest.approx(truth)
    assert operations <= min(found["Pauli propagation"], found["small Lie algebra"])
    value, operations = on_amplitudes(acting, signed)
    assert value == pytest.approx(truth) and operations <= found["state vector"]


@pytest.mark.parametrize("entanglement", ["linear", "circular", "full"])
def test_no_count_is_below_that_of_a_contraction(entanglement):
    circuit = real_amplitudes(5, reps=4, entanglement=entanglement)
    bound = circuit.assign_parameters(np.linspace(0.1, 3, circuit.num_parameters))
    names, legs = itertools.count(5), list(range(5))
    network = [item for leg in legs for item in (np.array([1.0, 0, 0, 1]), [leg])]
    for gate in bound.data:
        wires = [bound.find_bit(qubit).index for qubit in gate.qubits][::-1]
        before = [legs[wire] for wire in wires]
        for wire in wires:
            legs[wire] = next(names)
        matrix = PTM(gate.operation).data.real.reshape([4] * 2 * len(wires))
        network += [matrix, [legs[wire] for wire in wires] + before]
    network += [item for leg in legs for item in (np.array([0.0, 0, 0, 1]), [leg])]
    truth = Statevector(bound).expectation_value(Pauli("Z" * 5)).real
    assert opt_einsum.contract(*network, []) == pytest.approx(truth)
    # Its count has a multiplication and an addition for each of our operations.
    operations = float(opt_einsum.contract_path(*network, [])[1].opt_cost) / 2
    assert operations <= counts(circuit)["tensor network"] <= 30 * operations


def test_a_chain_of_two_qubit_gates_counted_by_hand():
    """Five tensors with a leg to each neighbour: three products of 16, and one of 4."""
    circuit = QuantumCircuit(6)
    circuit.h(0)
    circuit.cx(range(5), range(1, 6))
    assert counts(circuit)["tensor network"] == 64 + 5 * 4096 + 3 * 16 + 4 + 1


@pytest.mark.parametrize(
    "error", [noise.depolarizing_error(0.1, 1), noise.amplitude_damping_error(0.2)]
)
def test_noise_is_counted_on_pauli_coefficients(error):
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(error, ["ry", "rz"])
    circuit, channel = efficient_su2(2, reps=4), PTM(error.to_quantumchannel()).data.real
    bound = circuit.assign_parameters(np.linspace(0.1, 1.4, circuit.num_parameters))
    state, matrices = DensityMatrix.from_label("00"), []
    for gate in bound.data:
        alone = QuantumCircuit(bound.qubits)
        alone.append(gate)
        state = state.evolve(alone)
        matrices.append((PTM(alone).data.real, gate.name != "cx"))
        if gate.name != "cx":
            wire = bound.find_bit(gate.qubits[0]).index
            state = state.evolve(error.to_quantumchannel(), [wire])
            matrices.append((np.kron(*[np.eye(4), channel][:: 1 if wire == 0 else -1]), True))
    row, backward, dense = np.eye(16)[5], 0, 0
    for matrix, counted in reversed(matrices):
        entries = (np.abs(matrix) > 1e-12) * counted
        backward += entries[np.abs(row) > 1e-12].sum()
        dense += entries.sum()
        row = row @ matrix
    assert row[[0, 3, 12, 15]].sum() == pytest.approx(state.expectation_value(Pauli("XX")).real)
    found = counts(circuit, observable="XX", noise_model=model)
    assert backward <= found["Pauli propagation"] and "state vector" not in found
    assert dense <= found["density matrix"] <= 4 * dense
    assert ("small Lie algebra" in found) == np.allclose(channel, np.diag(channel.diagonal()))


def test_wide_circuits_that_are_easy():
    # Each qubit has one rotation and one term on two amplitudes, and then the factors multiply.
    assert counts(real_amplitudes(40, reps=0))["state vector"] == 40 * 2 * (4 + 2) + 41
    assert counts(efficient_su2(100))["tensor network"] < 1e7
    fields = SparsePauliOp.from_sparse_list([("Z", [j], 1) for j in range(200)], 200)
    local = real_amplitudes(200, reps=2, entanglement="pairwise")
    assert counts(local, observable=fields)["state vector"] < 1e7
    for label in ("Z".ljust(40, "I"), "ZIIIZ".center(40, "I")):
        cost = simulation_cost(matchgates(40, 40), observable=label)
        assert cost.method == "small Lie algebra" and "easy" in str(cost)


def test_a_count_past_the_floats_claims_no_hardness():
    cost = simulation_cost(real_amplitudes(1100, reps=20))
    assert 1100 < cost.methods["state vector"].log2 < 1120 and "does not prove" in str(cost)


def test_clifford_weights_cost_nothing_whether_given_or_bound():
    ansatz = efficient_su2(12, reps=6)
    circuit = z_feature_map(12, reps=1).compose(ansatz)
    values = np.random.default_rng(0).integers(4, size=ansatz.num_parameters) * np.pi / 2
    trained = circuit.assign_parameters(dict(zip(ansatz.parameters, values, strict=True)))
    assert counts(circuit, weights=values) == counts(trained)
    assert min(counts(trained).values()) < 500 < 1e6 < min(counts(circuit).values())
    assert counts(circuit, weights=values + 0.3)["state vector"] > 1e6
    with pytest.raises(MagicBoundsError, match="no free weights"):
        simulation_cost(trained, weights=values)


def test_gates_that_are_sums_of_many_strings():
    circuit = QuantumCircuit(2)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XX", "ZI", "IY"]), Parameter("w")), [0, 1])
    found = counts(circuit)
    assert found["state vector"] == 256 * 8**2 + 4 * (4 * 16 + 2) + 2 and len(found) == 2
    loading = raw_feature_vector(8)
    assert counts(loading)["state vector"] == 8 * (4 * 8 + 2) + 2
    circuit = QuantumCircuit(3)
    circuit.h(0)
    with pytest.raises(MagicBoundsError, match="already in use"):
        simulation_cost(circuit.compose(loading))


def test_the_pass_follows_the_layout():
    circuit = real_amplitudes(4, reps=1, entanglement="pairwise")
    target = {"coupling_map": CouplingMap.from_line(7), "initial_layout": [6, 5, 4, 3]}
    manager = generate_preset_pass_manager(0, **target)
    manager.post_scheduling = PassManager([SimulationCostAnalysis(observable="IIIZ")])
    manager.run(circuit)
    placed = simulation_cost(transpile(circuit, optimization_level=0, **target), observable="IIIZ")
    assert manager.property_set["simulation_cost"] == placed
    assert placed.operations == simulation_cost(circuit, observable="IIIZ").operations


def test_a_clifford_circuit_needs_no_state_vector():
    circuit = efficient_su2(40, reps=40)
    cost = simulation_cost(circuit, weights=np.full(circuit.num_parameters, np.pi / 2))
    assert (cost.method, cost.operations.value) == ("Pauli propagation", 1)
