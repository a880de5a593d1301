import itertools

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, zz_feature_map
from qiskit.quantum_info import Kraus, Pauli, SparsePauliOp, Statevector, random_quantum_channel
from qiskit.synthesis import QDrift
from qiskit_machine_learning.circuit.library import raw_feature_vector
from scipy.linalg import block_diag, expm

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.strings import from_label, multiply, to_label
from qiskit_magic_bounds.simulate import expectations as expectations_module
from qiskit_magic_bounds.simulate.encoded_states import gram, square_sum
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.trotter import evolution_semantics
from tests.model.dense import pauli_matrix
from tests.simulate.cases import final_state, random_case

ENCODINGS = [(), ("fixed", "nonlinear"), ("channels",), ("evolution",), ("transpiled",)]


def plenty():
    return Budget(1e11)


def as_model(encoding):
    """Read a circuit as an encoding, by giving it a weight that does nothing."""
    circuit = encoding.copy()
    circuit.global_phase = Parameter("w")
    return read_circuit(circuit)


def random_encoding(seed):
    case = random_case(seed, features=("reupload", *ENCODINGS[seed % len(ENCODINGS)]))
    rng = np.random.default_rng(seed)
    circuit = case.circuit.assign_parameters({w: rng.normal() for w in case.weights})
    semantics = ("exact", "trotter")[seed % 2]
    states = [final_state(circuit.assign_parameters(row), (), semantics) for row in case.data]
    return as_model(circuit), case.data, states, semantics


def on_wires(model, states, string):
    pushed, sign = model.form.frame.push(string)
    pauli = Pauli(to_label(pushed, model.num_qubits))
    return [sign * state.expectation_value(pauli).real for state in states]


def random_strings(rng, width, count):
    return [(int(x), int(z)) for x, z in rng.integers(2**width, size=(count, 2))]


def span_of(strings):
    members = {(0, 0)}
    for string in strings:
        members |= {multiply(member, string)[0] for member in members}
    return sorted(members)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("propagated", [False, True])
def test_expectations_are_those_of_qiskit(seed, propagated, monkeypatch):
    if propagated:
        real = expectations_module.vector_work
        monkeypatch.setattr(
            expectations_module, "vector_work", lambda s, *rest: np.inf if s else real(s, *rest)
        )
    model, data, states, semantics = random_encoding(seed)
    strings = random_strings(np.random.default_rng(seed), model.num_qubits, 20)
    expected = np.array([on_wires(model, states, string) for string in strings]).T
    assert expectations(model, data, strings, plenty(), semantics) == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize("seed", range(60))
def test_the_squares_of_the_reduced_states(seed):
    model, data, states, semantics = random_encoding(seed)
    rng = np.random.default_rng(seed)
    strings = random_strings(rng, model.num_qubits, rng.integers(1, 6))
    qubits, matrices = EffectiveQubits(strings), 0
    for string in span_of(strings):
        virtual, sign = qubits.map(string)
        matrix = sign * pauli_matrix(virtual, qubits.num_qubits) / 2**qubits.num_qubits
        matrices = matrices + np.multiply.outer(on_wires(model, states, string), matrix)
    found = block_diag(*square_sum(model, data, strings, plenty(), semantics))
    assert found == pytest.approx((matrices @ matrices).sum(axis=0), abs=1e-9)


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5, 6, 8, 9])  # the encodings without channels
def test_gram_matrix_of_the_whole_states(seed):
    model, data, states, semantics = random_encoding(seed)
    matrices = np.array([state.to_operator().data for state in states])
    expected = np.einsum("iab,jba->ij", matrices, matrices).real
    assert abs(gram(model, data, plenty(), semantics)) ** 2 == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_virtual_qubits_keep_products(seed):
    strings = random_strings(np.random.default_rng(seed), 3, 4)
    qubits = EffectiveQubits(strings)

    def image(string):
        virtual, sign = qubits.map(string)
        return sign * pauli_matrix(virtual, qubits.num_qubits)

    for a, b in itertools.product(strings, span_of(strings)):
        product, power = multiply(a, b)
        assert image(a) @ image(b) == pytest.approx(1j**power * image(product))
    assert 2 ** (2 * qubits.pairs + qubits.classical) == len(span_of(strings))


def test_a_string_outside_the_span_has_no_image():
    with pytest.raises(ValueError, match="not in the span"):
        EffectiveQubits([from_label("IX")]).map(from_label("ZI"))


def test_the_squares_of_states_in_several_batches(monkeypatch):
    monkeypatch.setattr("qiskit_magic_bounds.simulate.final_states._BATCH", 16)
    circuit, data = zz_feature_map(3), np.random.default_rng(0).uniform(0, 3, (5, 3))
    strings = [string for j in range(3) for string in ((1 << j, 0), (0, 1 << j))]
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in data])
    (found,) = square_sum(as_model(circuit), data, strings, plenty())
    assert np.linalg.eigvalsh(found) == pytest.approx(np.linalg.eigvalsh(states.T @ states.conj()))


def test_fermion_strings_under_a_product_encoding_on_100_qubits():
    circuit = QuantumCircuit(100)
    for wire, feature in enumerate(ParameterVector("x", 100)):
        circuit.ry(feature, wire)
    data = np.random.default_rng(0).uniform(0, 0.3, (5, 100))
    pairs = list(itertools.combinations(range(100), 2))
    strings = [(1 << a | 1 << b, (1 << b) - (2 << a)) for a, b in pairs]  # X Z…Z X
    sin, cos = np.sin(data), np.cos(data)
    expected = np.array([sin[:, a] * sin[:, b] * cos[:, a + 1 : b].prod(1) for a, b in pairs]).T
    assert np.allclose(expectations(as_model(circuit), data, strings, Budget(1e8)), expected)


def test_strings_all_along_an_entangled_chain_of_60_qubits():
    data = np.random.default_rng(0).uniform(0, 3, (2, 60))
    model = as_model(zz_feature_map(60, reps=2, entanglement="linear"))
    strings, signs = zip(*(model.form.frame.pull((1 << j, 0)) for j in range(60)), strict=True)
    found = expectations(model, data, strings, Budget(1e9)) * signs
    small = zz_feature_map(7, reps=2, entanglement="linear")
    for wire in (3, 31, 56):
        states = [Statevector(small.assign_parameters(row[wire - 3 : wire + 4])) for row in data]
        expected = [state.expectation_value(Pauli("IIIXIII")).real for state in states]
        assert found[:, wire] == pytest.approx(expected)


class Opaque(Gate):
    """A gate with a matrix, once it is bound, and no definition."""

    def __init__(self, angle):
        super().__init__("opaque", 2, [angle])

    def __array__(self, dtype=None, copy=None):
        return expm(-1j * float(self.params[0]) * SparsePauliOp(["XY", "ZI", "IY"]).to_matrix())


@pytest.mark.parametrize("noisy", [False, True])
def test_instructions_that_are_bound_for_each_sample(noisy):
    circuit = QuantumCircuit(3)
    loader = raw_feature_vector(4)
    circuit.ry(loader.parameters[0], 1)
    circuit.compose(loader, [2, 0], inplace=True)
    circuit.cx(0, 1)
    circuit.append(Opaque(loader.parameters[1]), [1, 2])
    if noisy:
        circuit.append(Kraus(random_quantum_channel(2, seed=0)).to_instruction(), [1])
    circuit.rx(loader.parameters[2], 1)
    data = np.random.default_rng(0).normal(size=(3, 4))
    states = [final_state(circuit.assign_parameters(row).decompose(["Param*"])) for row in data]
    model, strings = as_model(circuit), list(itertools.product(range(8), repeat=2))
    expected = np.array([on_wires(model, states, string) for string in strings]).T
    assert expectations(model, data, strings, plenty()) == pytest.approx(expected, abs=1e-9)


def test_what_cannot_be_afforded_raises():
    model = as_model(zz_feature_map(30, reps=2))
    with pytest.raises(OverBudgetError):
        expectations(model, np.ones((10, 30)), [(0, 1)], Budget(1e8))
    with pytest.raises(OverBudgetError):
        square_sum(model, np.ones((10, 30)), [(0, 1), (1, 0)], Budget(1e8))


def test_a_random_product_formula_has_no_one_state():
    circuit = QuantumCircuit(1)
    gate = PauliEvolutionGate(SparsePauliOp(["X", "Z"]), Parameter("x"), synthesis=QDrift())
    circuit.append(gate, [0])
    model = as_model(circuit)
    assert evolution_semantics(model.form.encoding) == ("exact", "trotter")
    with pytest.raises(OverBudgetError):
        expectations(model, np.ones((1, 1)), [(0, 1)], plenty(), "trotter")
