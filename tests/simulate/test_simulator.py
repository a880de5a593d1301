from dataclasses import replace

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, efficient_su2, real_amplitudes
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_magic_bounds import MagicBoundsError
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.ml.reading.sampler_readout import Readout
from qiskit_magic_bounds.model.array_expressions import Formula
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.simulate.backends import compiled, program
from qiskit_magic_bounds.simulate.backends.tensor_network import NetworkEngine
from qiskit_magic_bounds.simulate.pictures import Pictures
from qiskit_magic_bounds.simulate.simulator import Simulator
from tests.models import iris_circuit, iris_data
from tests.simulate.cases import Case, random_case


def terms_of(operator):
    return read_operator(operator, "The observable")[0]


def prepared(case, semantics="exact", **options):
    return Simulator(
        case.read(), [terms_of(case.observable)], case.data, semantics=semantics, **options
    )


@pytest.fixture(
    params=[
        "vectors",
        "strings",
        "network",
        "compiled vectors",
        "compiled strings",
        "density matrix",
        "compiled",
    ]
)
def picture(request, monkeypatch):
    """Use one engine wherever it applies. The last one is any stepwise engine on compiled loops."""
    name, prepare = request.param, Pictures.prepare

    def prepare_all(self, runs, samples, compiled=False):
        prepare(self, runs, samples, compiled=name not in ("vectors", "strings"))

    def prefer(self, *_):
        return self._engines.get(name) or next(iter(self._engines.values()))

    monkeypatch.setattr(Pictures, "prepare", prepare_all)
    monkeypatch.setattr(Pictures, "cheapest", prefer)
    monkeypatch.setattr(Pictures, "_allowance", lambda *_: 1e9)
    monkeypatch.setattr(
        Pictures, "_run_work", lambda *_: 0 if name in ("vectors", "strings") else 1e9
    )


@pytest.mark.parametrize("seed", range(40))
def test_values_and_gradients_are_those_of_qiskit(seed, picture):
    case = random_case(seed, num_samples=2)
    rng = np.random.default_rng(seed)
    weights, direction = rng.normal(size=(2, len(case.weights)))
    coefficients = rng.normal(size=(2, 1))
    semantics = ("exact", "trotter")[seed % 2]
    sim = prepared(case, semantics)
    above, below = (case.outputs(weights + h * direction, semantics) for h in (1e-6, -1e-6))
    values, jacobian = sim.jacobian(weights)
    assert values[:, 0] == pytest.approx((above + below) / 2, abs=1e-8)
    assert jacobian[:, 0] @ direction == pytest.approx((above - below) / 2e-6, abs=1e-6)
    assert sim.values(weights) == pytest.approx(values, abs=1e-12)
    total, gradient = sim.weighted(weights, coefficients)
    assert total == pytest.approx((coefficients * values).sum(), abs=1e-11)
    assert gradient == pytest.approx(np.einsum("ik,ikt->t", coefficients, jacobian), abs=1e-10)


@pytest.mark.parametrize("features", [(), ("reupload", "product"), ("channels",)])
def test_batches_and_chunks_change_nothing(features, picture, monkeypatch):
    case = random_case(5, num_samples=7, features=features)
    width = case.circuit.num_qubits
    observables = [
        terms_of(case.observable),
        {(1, 0): 2.0, (0, 0): 1.0},
        {(0, 2**width - 1): 1},
        {},
    ]
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(2, 3, len(case.weights)))
    coefficients = rng.normal(size=(2, 3, 7, 4))
    singles = [Simulator(case.read(), [terms], case.data) for terms in observables]
    expected = [[one.jacobian(w) for one in singles] for w in weights.reshape(6, -1)]
    values, slopes = (
        np.array([np.hstack([found[j] for found in row]) for row in expected]) for j in (0, 1)
    )
    monkeypatch.setattr(program, "_CACHE_NUMBERS", 1)
    monkeypatch.setattr(program, "_MIN_COLUMNS", 4)
    sim = Simulator(case.read(), observables, case.data)
    assert sim.values(weights) == pytest.approx(values.reshape(2, 3, 7, 4))
    assert sim.jacobian(weights)[1] == pytest.approx(slopes.reshape(2, 3, 7, 4, -1))
    gradient = np.einsum("wik,wikt->wt", coefficients.reshape(6, 7, 4), slopes)
    assert sim.weighted(weights, coefficients)[1] == pytest.approx(gradient.reshape(2, 3, -1))


@pytest.mark.parametrize("time", [0, 1e-3, 2.5, 30, 1e5])
def test_an_exact_evolution_on_seven_qubits(time):
    bonds = [("ZZ", [j, j + 1], 0.7) for j in range(6)] + [("X", [j], -0.4) for j in range(7)]
    hamiltonian = SparsePauliOp.from_sparse_list(bonds, 7)
    circuit, data = chain(7), np.random.default_rng(0).uniform(0, 3, (1, 7))
    state = Statevector(circuit.assign_parameters(data[0]))
    circuit.append(PauliEvolutionGate(hamiltonian, Parameter("w")), range(7))
    energies, basis = np.linalg.eigh(hamiltonian.to_matrix())
    state = state.evolve(basis * np.exp(-1j * time * energies) @ basis.conj().T)
    found = Simulator(read_circuit(circuit), [terms_of("IIIZIII")], data).values([time])
    expected = state.expectation_value(SparsePauliOp("IIIZIII")).real
    assert found.item() == pytest.approx(expected, abs=1e-8)


def test_iris_agrees_with_the_network():
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    circuit, data = iris_circuit(), iris_data()[::40]
    model = read_circuit(circuit)
    network = EstimatorQNN(
        circuit=circuit,
        input_params=model.parameters.inputs,
        weight_params=model.parameters.weights,
    )
    weights = np.linspace(-2, 3, 16)
    values, slopes = Simulator(model, [terms_of("ZZZZ")], data).jacobian(weights)
    assert values == pytest.approx(network.forward(data, weights), abs=1e-9)
    assert slopes == pytest.approx(network.backward(data, weights)[1], abs=1e-9)


def chain(width):
    circuit = QuantumCircuit(width)
    for wire, feature in enumerate(ParameterVector("x", width)):
        circuit.ry(feature, wire)
    return circuit


def test_a_light_cone_at_100_qubits_is_the_same_as_at_6():
    data = np.random.default_rng(0).uniform(0, 3, (4, 100))
    wide, narrow = (
        chain(n).compose(efficient_su2(n, reps=2, entanglement="pairwise")) for n in (100, 6)
    )
    weights = np.random.default_rng(1).normal(size=(6, 100))
    inputs = list(narrow.parameters)[:6]
    case = Case(narrow, SparsePauliOp("IIIIIX"), data[:, :6], inputs, {}, frozenset())
    found = Simulator(read_circuit(wide), [{(1, 0): 1.0}], data).values(weights.ravel())
    assert found[:, 0] == pytest.approx(case.outputs(weights[:, :6].ravel()))


def test_amplitude_encoding(picture):
    circuit = raw_feature_vector(4).compose(real_amplitudes(2, reps=1))
    data = np.random.default_rng(0).normal(size=(5, 4))
    weights = [0.3, 1.2, -0.7, 2.0]
    ansatz = real_amplitudes(2, reps=1).assign_parameters(weights)
    expected = [
        Statevector(row / np.linalg.norm(row)).evolve(ansatz).expectation_value(SparsePauliOp("XZ"))
        for row in data
    ]
    found = Simulator(read_circuit(circuit), [terms_of("XZ")], data).values(weights)
    assert found[:, 0] == pytest.approx(np.real(expected))
    with pytest.raises(MagicBoundsError, match="not defined for the sample"):
        Simulator(read_circuit(circuit), [terms_of("XZ")], np.zeros((1, 4))).values(weights)


def test_the_log_names_an_engine_once(caplog):
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x"), 0)
    circuit.ry(Parameter("w"), 0)
    model, observables, rows = read_circuit(circuit), [{(0, 1): 1.0}], np.zeros((2, 1))
    Simulator(model, observables, rows).values([0.1])
    assert not caplog.records
    with caplog.at_level("INFO", logger="qiskit_magic_bounds"):
        sim = Simulator(model, observables, rows)
        sim.work(5)
        assert not caplog.records
        for count in (1, 1, 2, 3):
            sim.values(np.zeros((count, 1)))
        sim.on(rows[:1]).jacobian([0.1])
        assert caplog.messages == ["The simulator chose the engine 'vectors'."]
        Simulator(model, observables, rows, runs=10).values([0.1])
        assert caplog.messages[1:] == ["The simulator chose the engine 'compiled vectors'."]


def test_a_circuit_without_inputs_runs_from_zero():
    circuit = real_amplitudes(3, reps=1)
    weights = np.arange(6.0)
    state = Statevector(circuit.assign_parameters(weights))
    found = Simulator(read_circuit(circuit), [terms_of("ZXZ")], None).values(weights)
    assert found.item() == pytest.approx(state.expectation_value(SparsePauliOp("ZXZ")).real)


def test_an_observable_that_no_gate_touches(picture):
    circuit = QuantumCircuit(2)
    circuit.ry(Parameter("x") + Parameter("w"), 0)
    sim = Simulator(read_circuit(circuit), [terms_of({"ZI": 2, "XI": 1})], np.ones((1, 1)))
    assert [array.item() for array in sim.jacobian([1.0])] == [2, 0]


def test_refusals():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x").arcsin(), 0)
    circuit.rx(Parameter("w").log(), 0)
    model, observables = read_circuit(circuit), [terms_of("Z")]
    with pytest.raises(MagicBoundsError, match=r"asin\(x\) is not a finite real number at x = 2"):
        Simulator(model, observables, np.array([[0.5], [2.0]]))
    sim = Simulator(model, observables, np.array([[0.5]]))
    with pytest.raises(MagicBoundsError, match="at w = -1"):
        sim.values([-1.0])
    assert np.isnan(sim.values([[-1.0], [1.0]], strict=False).ravel()).tolist() == [True, False]
    with pytest.raises(MagicBoundsError, match="has 1 weights"):
        sim.values([1.0, 2.0])


def test_a_deep_wide_circuit_is_over_budget():
    circuit = chain(40).compose(efficient_su2(40, reps=4))
    with pytest.raises(OverBudgetError):
        Simulator(read_circuit(circuit), [terms_of("Z" * 40)], np.ones((5, 40)), Budget(1e8))


@pytest.mark.parametrize("seed", range(20))
def test_derivatives_in_the_inputs_on_other_rows(seed, picture):
    case = random_case(seed, num_samples=2)
    rng = np.random.default_rng(seed)
    weights, direction = rng.normal(size=len(case.weights)), rng.normal(size=case.data.shape)
    sim = prepared(replace(case, data=case.data[:1] + 1), inputs=True).on(case.data)
    above, below = (
        replace(case, data=case.data + h * direction).outputs(weights) for h in (1e-6, -1e-6)
    )
    slopes = sim.jacobian(weights)[1][:, 0]
    assert slopes[:, : len(weights)] == pytest.approx(prepared(case).jacobian(weights)[1][:, 0])
    found = (slopes[:, len(weights) :] * direction).sum(axis=1)
    assert found == pytest.approx((above - below) / 2e-6, abs=1e-5)


@pytest.mark.parametrize("outputs", [2, 5, 32])
def test_the_probabilities_of_outcomes(outputs, picture, monkeypatch):
    monkeypatch.setattr(compiled, "_WORTH_THREADS", 0)
    circuit, rng = chain(5).compose(efficient_su2(5, reps=1)), np.random.default_rng(0)
    data, weights, direction = rng.uniform(0, 3, (11, 5)), *rng.normal(size=(2, 20))
    table = rng.permutation(32) % outputs
    outcomes = Readout((), (), (1, 2, 4, 8, 16), table, outputs, False, True)

    def expected(at):
        states = (Statevector(circuit.assign_parameters([*row, *at])) for row in data)
        return np.array([np.bincount(table, state.probabilities()) for state in states])

    sim = Simulator(read_circuit(circuit), outcomes, data)
    values, slopes = sim.jacobian(weights)
    assert values == pytest.approx(expected(weights), abs=1e-13)
    change = expected(weights + 1e-6 * direction) - expected(weights - 1e-6 * direction)
    assert slopes @ direction == pytest.approx(change / 2e-6, abs=1e-8)
    gradient = sim.weighted(weights, values)[1]
    assert gradient == pytest.approx(np.einsum("sk,skw->w", values, slopes))


@pytest.mark.parametrize("size", [1e-9, 1, 9e3, 1e7, 1e18])
def test_angles_of_any_size(size, picture):
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("x"), 0)
    circuit.rx(Parameter("w"), 0)
    data, weights = size * np.random.default_rng(0).uniform(-1, 1, (2, 50, 1))
    found = Simulator(read_circuit(circuit), [terms_of("Z")], data).values(weights)
    assert found[:, :, 0] == pytest.approx(np.cos(weights) * np.cos(data.T), abs=1e-14)


def test_a_wide_chain_with_a_global_observable_is_a_tensor_network():
    from qiskit_aer.primitives import EstimatorV2

    circuit, rng = chain(40).compose(real_amplitudes(40, reps=3)), np.random.default_rng(0)
    data, weights = rng.normal(0, 0.1, (2, 40)), rng.normal(0, 0.1, 160)
    sim = Simulator(read_circuit(circuit), [terms_of("Z" * 40)], data)
    assert isinstance(sim._engine(1), NetworkEngine)
    aer = EstimatorV2(options={"backend_options": {"method": "matrix_product_state"}})
    pub = circuit, "Z" * 40, np.hstack((data, np.tile(weights, (2, 1))))
    expected = aer.run([pub]).result()[0].data.evs
    assert np.abs(expected).min() > 0.1
    assert sim.values(weights)[:, 0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("column", range(6))
def test_an_input_among_others_times_zero(column, picture):
    circuit, x = QuantumCircuit(1), ParameterVector("x", 6)
    circuit.ry(np.eye(6)[column] @ np.array(x.params), 0)
    circuit.rx(Parameter("w"), 0)
    data = np.random.default_rng(0).normal(size=(3, 6))
    found = Simulator(read_circuit(circuit), [terms_of("Z")], data).values([0.0])
    assert found[:, 0] == pytest.approx(np.cos(data[:, column]))


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (lambda x: x**2, -1000, -2000),
        (lambda x: x**0.5, 1e-8, 5000),
        (lambda x: 2**x - 3 / x, 2, 4 * np.log(2) + 0.75),
        (lambda x: (1 - x) * x.sign() + abs(x), -2, 0),
        (lambda x: x.arcsin() - x.arccos() + x.arctan(), 0.6, 2.5 + 1 / 1.36),
        (lambda x: x.tan() * x.cos() + x.exp().log() / 2, 0.3, np.cos(0.3) + 0.5),
    ],
)
def test_the_slope_of_an_angle_is_exact(function, at, slope):
    found = Formula(function(Parameter("x"))).slope("x", {"x": np.array([at], float)})
    assert found == pytest.approx(slope, rel=1e-13, abs=1e-13)
