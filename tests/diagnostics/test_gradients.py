"""The gradient variance, against integrals over the weights."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import efficient_su2, pauli_two_design, real_amplitudes
from qiskit.quantum_info import DensityMatrix, SparsePauliOp
from qiskit.transpiler import CouplingMap
from qiskit_aer import noise

from qiskit_magic_bounds import MagicBoundsError, gradient_variance
from tests.diagnostics.oracles import (
    OBSERVABLE,
    ansatz,
    assert_close,
    evolving,
    shared,
    slope_variances,
    state,
    uniform,
)

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")


def halved():
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("w") / 2, 1)
    return circuit


@pytest.mark.parametrize(
    ("circuit", "points"), [(ansatz(), 3), (ansatz(middle=0.6), 3), (shared(), 12), (halved(), 12)]
)
def test_variances_are_those_over_all_weights(circuit, points):
    def value(weights):
        return state(circuit, weights).expectation_value(OBSERVABLE).real

    truth = slope_variances(value, circuit.num_parameters, points)
    assert_close(gradient_variance(circuit, observable=OBSERVABLE, precision=0.01), truth, 0.02)


def test_an_evolution_is_an_exact_exponential():
    circuit = evolving()
    truth = slope_variances(lambda w: state(circuit, w).expectation_value(OBSERVABLE).real, 2, 9)
    assert_close(gradient_variance(circuit, observable=OBSERVABLE), truth)


@pytest.mark.parametrize("middle", [0.0, 0.6])
@pytest.mark.parametrize("repeats", [1, 10])
def test_variances_are_averaged_over_the_data(middle, repeats):
    circuit, rows = ansatz(Parameter("x"), middle), [0.2, 1.9]
    truths = [
        slope_variances(
            lambda w, x=x: state(circuit, [*w, x]).expectation_value(OBSERVABLE).real, 3
        )
        for x in rows
    ]
    found = gradient_variance(circuit, observable=OBSERVABLE, data=rows * repeats, precision=0.02)
    assert_close(found, np.mean(truths, axis=0))


@pytest.mark.parametrize("middle", [0.0, 0.6])
def test_variances_under_damping(middle):
    error = noise.amplitude_damping_error(0.3).tensor(noise.pauli_error([("X", 1)]))
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(error, "cx")
    circuit = ansatz(middle=middle)

    def value(weights):
        rho = DensityMatrix.from_label("00")
        for gate in (bound := circuit.assign_parameters(weights)):
            qubits = [bound.find_bit(qubit).index for qubit in gate.qubits]
            rho = rho.evolve(gate.operation, qubits)
            rho = rho.evolve(error.to_quantumchannel(), qubits) if gate.name == "cx" else rho
        return rho.expectation_value(OBSERVABLE).real

    found = gradient_variance(circuit, observable=OBSERVABLE, noise_model=model, precision=0.02)
    assert_close(found, slope_variances(value, 3))


def mcclean_variance(circuit, weight):
    """Carry the mean square of each Pauli coefficient of ZZ back through the circuit, exactly."""
    width = circuit.num_qubits
    x, z = np.divmod(np.arange(4**width), 2**width)
    chances = 1.0 * ((x == 0) & (z == 3))
    for gate in reversed(circuit.data):
        a, *b = (circuit.find_bit(qubit).index for qubit in gate.qubits)
        if gate.name == "cz":
            chances = chances[x << width | z ^ (x >> a & 1) << b[0] ^ (x >> b[0] & 1) << a]
            continue
        dx, dz = (gate.name != "rz") << a, (gate.name != "rx") << a
        turns = (x & dz) != (z & dx)
        if gate.params[0] == weight:
            chances = chances * turns
        # At π/4, as at a uniform angle, X and Z each have the mean square 1/2.
        chances = np.where(turns, (chances + chances[(x ^ dx) << width | z ^ dz]) / 2, chances)
    return chances[x == 0].sum()


@pytest.mark.parametrize("width", [3, 7])
def test_mccleans_circuit(width):
    circuit = pauli_two_design(width, reps=25, seed=width)
    found = gradient_variance(circuit, observable="I" * (width - 2) + "ZZ")
    chosen = [0, 11 * width]
    truth = [mcclean_variance(circuit, circuit.parameters[j]) for j in chosen]
    assert_close([found[j] for j in chosen], truth)


def product(width):
    circuit = QuantumCircuit(width)
    for qubit, weight in enumerate(ParameterVector("w", width)):
        circuit.rx(weight, qubit)
    return circuit


def test_a_variance_that_is_not_resolved_has_an_error_that_covers_it():
    circuit = QuantumCircuit(40)
    for qubit, weight in enumerate(ParameterVector("v", 40)):
        circuit.rz(weight, qubit)
    circuit.compose(product(40), inplace=True)
    for found in gradient_variance(circuit, budget=2e7)[40:]:
        assert found.kind == "estimate" and found.value <= found.error > 2.0**-40


def test_a_global_observable_on_a_product_state_is_resolved():
    found = gradient_variance(product(40))
    assert [q.value * 2**40 for q in found] == pytest.approx([1] * 40)


def test_a_local_observable_of_a_wide_circuit():
    circuit = real_amplitudes(200, reps=1, entanglement="pairwise")
    found = gradient_variance(circuit, observable="I" * 199 + "Z")
    small = real_amplitudes(2, reps=1)
    truth = slope_variances(
        lambda w: state(small, w).expectation_value(SparsePauliOp("IZ")).real, 4
    )
    assert_close([found[j] for j in (0, 1, 200, 201)], truth)
    assert sum(str(q) == "= 0" for q in found) == 397


def test_a_transpiled_circuit_is_read_through_its_layout():
    circuit = efficient_su2(3, reps=1, entanglement="full")
    device = {"coupling_map": CouplingMap.from_line(9), "basis_gates": ["rz", "sx", "cz"]}
    routed = transpile(circuit, **device, initial_layout=[7, 3, 5], seed_transpiler=0)
    truth = [q.value for q in gradient_variance(circuit, observable="IXZ", precision=0.004)]
    assert_close(gradient_variance(routed, observable="IXZ"), truth)


def test_no_weights_and_refusals():
    assert gradient_variance(QuantumCircuit(2)) == []
    wide = efficient_su2(30, reps=12, entanglement="circular")
    tied = wide.assign_parameters({wide.parameters[100]: wide.parameters[130]})
    with pytest.raises(MagicBoundsError, match="too large to simulate"):
        gradient_variance(tied, budget=2e8)
    with pytest.raises(MagicBoundsError, match="precision"):
        gradient_variance(shared(), precision=0)
    with pytest.raises(MagicBoundsError, match="0 inputs"):
        gradient_variance(shared(), data=uniform(0, 3, 2))
