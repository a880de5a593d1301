"""The engines for deep, wide and noisy circuits, against Qiskit's states."""

import tracemalloc
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, zz_feature_map
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error
from qiskit_machine_learning.circuit.library import raw_feature_vector

from qiskit_magic_bounds.common import costs, progress
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.ml.reading.qnn import read_in_order
from qiskit_magic_bounds.ml.reading.sampler_readout import Readout
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.simulate import encoded_states, pictures
from qiskit_magic_bounds.simulate.backends import dense, density, fused
from qiskit_magic_bounds.simulate.backends.chain import Chain
from qiskit_magic_bounds.simulate.binding import Samples
from qiskit_magic_bounds.simulate.encoded_states import Overlaps
from qiskit_magic_bounds.simulate.simulator import Simulator
from tests.simulate.cases import Case

ONE_QUBIT = ["rx", "ry", "rz"]
TWO_QUBIT = ["cx", "cz", "ecr", "swap", "rzz", "rxx", "cry", "cp"]


def deep_case(seed, width, layers=2, resets=0, errors=None, gates=None):
    """Layers of random rotations and entanglers, which load the inputs again and share weights."""
    rng = np.random.default_rng(seed)
    x, w = ParameterVector("x", 2), ParameterVector("w", 3 * width)
    single, double = gates or (ONE_QUBIT, TWO_QUBIT)
    circuit = QuantumCircuit(width)

    def angle():
        a, b = w[rng.integers(len(w))], x[rng.integers(2)]
        return [a, a, a, a, b, a * b, 2 * a + b, (a * b).sin(), x[0] * x[1]][rng.integers(9)]

    for layer in range(layers):
        for wire in range(width):
            circuit.ry(x[wire % 2], wire)
            for name in rng.choice(single, 2):
                getattr(circuit, name)(angle(), wire)
        for wire in range(width):
            name, other = rng.choice(double), (wire + rng.integers(1, width)) % width
            angles = [angle()] if name in ("rzz", "rxx", "cry", "cp") else []
            getattr(circuit, name)(*angles, wire, int(other))
        if layer < resets:
            circuit.reset(layer % width)
    terms = [("Z" * width, range(width), 1.0), ("", [], 0.3)]
    for _ in range(4):
        wires = rng.permutation(width)[:2].tolist()
        terms.append(("".join(rng.choice(list("XYZ"), 2)), wires, rng.normal()))
    observable = SparsePauliOp.from_sparse_list(terms, width)
    return Case(circuit, observable, rng.uniform(-2, 2, (2, 2)), [*x], errors or {}, frozenset())


@pytest.fixture
def force(monkeypatch):
    """Make every simulator use the engine of one name."""

    def choose(name):
        monkeypatch.setattr(pictures.Pictures, "cheapest", lambda self, *_: self._engines[name])
        monkeypatch.setattr(pictures.Pictures, "_allowance", lambda *_: 0)

    return choose


def share_each_run(monkeypatch, threads):
    monkeypatch.setattr(dense.DenseEngine, "_shares", lambda *_: threads)
    monkeypatch.setattr(fused, "_TILE_BITS", 6)


def check(case, weights, seed=0):
    """Compare the values, and a derivative along all weights and inputs, in each form of call."""
    rng = np.random.default_rng(seed)
    observables = [{(0, 1): 1.0}, read_operator(case.observable, "O")[0]]
    simulator = Simulator(case.read(), observables, case.data, runs=1, inputs=True)
    along, across = rng.normal(size=len(weights)), rng.normal(size=case.data.shape)
    above, below = (
        replace(case, data=case.data + h * across).outputs(weights + h * along)
        for h in (1e-6, -1e-6)
    )
    values, slopes = simulator.jacobian(weights)
    assert values[:, 1] == pytest.approx((above + below) / 2, abs=1e-8)
    by_weight, by_input = np.split(slopes, [len(weights)], axis=2)
    change = by_weight[:, 1] @ along + (by_input[:, 1] * across).sum(axis=1)
    assert change == pytest.approx((above - below) / 2e-6, abs=1e-6)
    factors = rng.normal(size=values.shape)
    gradient = np.einsum("sk,skw->w", factors, by_weight)
    found = simulator.backward(weights, factors)
    assert found[0] == pytest.approx(gradient, abs=1e-10)
    assert found[1] == pytest.approx(np.einsum("sk,ski->si", factors, by_input), abs=1e-10)
    plain = Simulator(case.read(), observables, case.data, runs=1)
    totals, gradients = plain.weighted([weights + 1, weights], factors)
    assert totals[1] == pytest.approx((factors * values).sum(), abs=1e-10)
    assert gradients[1] == pytest.approx(gradient, abs=1e-10)


def some_weights(case, seed):
    """Draw weights; for an odd seed, most of them and the inputs are 0, π/2 or π."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=len(case.weights))
    if seed % 2:
        special = rng.random(len(weights)) < 0.8
        weights[special] = rng.choice([0, np.pi / 2, np.pi, -np.pi], special.sum())
        case.data[0] = np.pi, np.pi / 2
    return weights


@pytest.mark.parametrize("seed", range(12))
def test_deep_state_vectors(seed, force, monkeypatch):
    force("fused vectors")
    if seed >= 6:
        share_each_run(monkeypatch, 1 + seed % 3)
    gates = [None, (["ry"], ["cx", "cz"]), (["ry", "rz"], ["cx", "rzz"])][seed // 2 % 3]
    case = deep_case(seed, 9 + seed % 3, layers=3, gates=gates)
    check(case, some_weights(case, seed))


@pytest.mark.parametrize("angle", [0, np.pi / 2, np.pi])
def test_thirty_layers_at_one_clifford_angle(angle, force):
    force("fused vectors")
    circuit = efficient_su2(9, reps=30)
    weights = np.full(circuit.num_parameters, angle)
    weights[::37] = 0.4
    observable = SparsePauliOp.from_sparse_list([(p, [q], 1) for p in "XZ" for q in range(9)], 9)
    simulator = Simulator(read_circuit(circuit), [read_operator(observable, "O")[0]], None, runs=1)

    def expected(at):
        return Statevector(circuit.assign_parameters(at)).expectation_value(observable).real

    values, slopes = simulator.jacobian(weights)
    assert values.item() == pytest.approx(expected(weights), abs=1e-12)
    for j in (3, 300, len(weights) - 12):
        shift = np.pi / 2 * np.eye(len(weights))[j]
        rule = (expected(weights + shift) - expected(weights - shift)) / 2
        assert slopes[0, 0, j] == pytest.approx(rule, abs=1e-12)


@pytest.mark.parametrize("seed", range(2))
def test_phases_on_all_pairs_behind_hadamard_gates(seed, force, monkeypatch):
    force("fused vectors")
    share_each_run(monkeypatch, 2)
    case = deep_case(seed, 10, layers=1)
    circuit, angles = QuantumCircuit(10), case.circuit.parameters
    for _ in range(3):
        circuit.h(range(10))
        for j, pair in enumerate(combinations(range(10), 2)):
            circuit.rzz(angles[j % len(angles)], *pair)
    case = replace(case, circuit=circuit.compose(case.circuit))
    check(case, some_weights(case, seed))


@pytest.mark.parametrize("loader", ["zz", "amplitudes"])
def test_outcomes_behind_encoded_states_that_are_kept(loader, force):
    force("fused vectors")
    rng, ansatz = np.random.default_rng(0), real_amplitudes(9, reps=1)
    encoding = zz_feature_map(9) if loader == "zz" else raw_feature_vector(4)
    circuit = QuantumCircuit(9).compose(encoding, range(encoding.num_qubits)).compose(ansatz)
    data, table = rng.uniform(0.1, 1, (3, encoding.num_parameters)), rng.permutation(32) % 3
    weights, along = rng.normal(size=(2, 18))

    def expected(at):
        bound = (circuit.assign_parameters([*row, *at]).decompose(["Param*"]) for row in data)
        return np.array([np.bincount(table, Statevector(c).probabilities(range(5))) for c in bound])

    outcomes = Readout((), (), (1, 2, 4, 8, 16), table, 3, False, True)
    values, slopes = Simulator(read_circuit(circuit), outcomes, data, runs=1).jacobian(weights)
    assert values == pytest.approx(expected(weights), abs=1e-12)
    change = expected(weights + 1e-6 * along) - expected(weights - 1e-6 * along)
    assert slopes @ along == pytest.approx(change / 2e-6, abs=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_density_matrices(seed, force, monkeypatch):
    force("density matrix")
    if seed % 4 == 3:
        share_each_run(monkeypatch, 3)
    if seed >= 8:  # no copy of a state is kept
        monkeypatch.setattr(density, "_KEPT_NUMBERS", 0)
    strength = [0.01, 0.3, 1.0][seed % 3]
    errors = {"cx": depolarizing_error(strength, 2), "rx": amplitude_damping_error(strength / 3)}
    case = deep_case(seed, 3 + seed % 3, layers=3, resets=seed % 4, errors=errors)
    check(case, some_weights(case, seed))


@pytest.mark.parametrize(("width", "engine"), [(3, "compiled vectors"), (9, "fused vectors")])
@pytest.mark.parametrize("seed", range(2))
def test_resets_take_a_further_qubit_each(seed, width, engine, force):
    force(engine)
    case = deep_case(seed, width, layers=2, resets=2)
    if width == 3:  # this engine takes no angle that is not affine in the weights
        case.circuit.data = [
            i for i in case.circuit.data if "sin" not in "".join(map(str, i.params))
        ]
    case.data = case.data[:1]
    check(case, some_weights(case, seed))


@pytest.mark.parametrize("room", [2**30, 3 * 2**14])
def test_fidelities_in_blocks_of_any_size(room, monkeypatch):
    monkeypatch.setattr(encoded_states, "memory", lambda: room)
    circuit, rows = zz_feature_map(12), np.random.default_rng(0).uniform(0, 0.05, (5, 12))
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in rows])
    expected = np.abs(states.conj() @ states.T) ** 2
    circuit.global_phase = ParameterVector("w", 1)[0]
    overlaps = Overlaps(read_circuit(circuit), patient=True)
    assert overlaps(rows) == pytest.approx(expected, abs=1e-12)
    assert overlaps(rows[:2], rows[1:]) == pytest.approx(expected[:2, 1:], abs=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_matrix_product_states(seed):
    gates = ONE_QUBIT, [*TWO_QUBIT, "iswap", "dcx", "cy"]
    circuit = deep_case(seed, 7, layers=1 + seed % 3, gates=gates).circuit
    rng = np.random.default_rng(seed)
    circuit.rzz(np.pi / 2 + 0.3, 5, 1)
    circuit.rzx(circuit.parameters[0], 4, 3)
    rows = rng.normal(size=circuit.num_parameters) + rng.normal(0, 0.2, (4, circuit.num_parameters))
    rows[0], rows[1] = 0, rng.choice([0, np.pi / 2, np.pi], circuit.num_parameters)
    states = np.array([Statevector(circuit.assign_parameters(row)).data for row in rows])
    model = read_in_order(circuit, circuit.parameters)
    chain, samples = Chain(model), Samples(model.parameters, rows)
    bras, kets = chain.components(samples[:3]), chain.components(samples)
    found = np.hypot(*chain.inner_products(bras, kets))
    assert found == pytest.approx(np.abs(states[:3].conj() @ states.T), abs=1e-12)
    assert 2 * sum(tensor[0].size for tensor in kets) <= chain.size


def test_the_kept_final_vectors_serve_only_the_same_weights(force):
    force("fused vectors")
    case = deep_case(0, 9)
    weights, arguments = some_weights(case, 0), (case.read(), [{(0, 511): 1.0}], case.data)
    expected = Simulator(*arguments, runs=1).jacobian(weights)[1]
    simulator = Simulator(*arguments, runs=1)
    for before in (weights, weights, weights + 1):
        simulator.values(before)
        for _ in range(2):
            assert simulator.jacobian(weights)[1] == pytest.approx(expected, abs=1e-12)


def test_only_memory_limits_a_patient_simulator_and_nothing_is_built_first(monkeypatch):
    model, measured = read_circuit(efficient_su2(26, reps=8)), [{(0, 2**26 - 1): 1.0}]
    options = {"budget": Budget(1e7), "runs": 1}
    with pytest.raises(OverBudgetError):
        Simulator(model, measured, None, **options)
    tracemalloc.start()
    try:
        monkeypatch.setattr(pictures, "memory", lambda: 3 * 2**27)
        assert Simulator(model, measured, None, patient=True, **options).work() > 1e8
        monkeypatch.setattr(pictures, "memory", lambda: 2**28)
        with pytest.raises(OverBudgetError):
            Simulator(model, measured, None, patient=True, **options)
        assert tracemalloc.get_traced_memory()[1] < 5e7
    finally:
        tracemalloc.stop()


def test_a_long_call_goes_in_pieces_with_the_same_result(monkeypatch):
    case = deep_case(0, 4)
    rows, weights = np.random.default_rng(0).normal(size=(70, 2)), some_weights(case, 0)
    arguments = case.read(), [{(0, 3): 1.0}], rows
    expected = Simulator(*arguments).jacobian(weights)[1]
    monkeypatch.setattr("qiskit_magic_bounds.simulate.simulator._PIECE_WORK", 1e3)
    simulator = Simulator(*arguments, patient=True)
    assert simulator.jacobian(weights)[1] == pytest.approx(expected)
    assert simulator.backward(weights, 1.0)[0] == pytest.approx(expected.sum(axis=(0, 1)))


@pytest.mark.parametrize("noisy", [False, True])
def test_one_large_run_shows_a_bar_if_the_simulator_is_patient(noisy, force, monkeypatch):
    force("density matrix" if noisy else "fused vectors")
    shown = []
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(
        progress, "_open_bar", lambda *bar: lambda done: shown.append(done / bar[2])
    )
    monkeypatch.setattr(dense, "_SHARED", 1)
    monkeypatch.setattr(costs, "WORTH_COMPILING", 0)
    errors = {"rx": amplitude_damping_error(0.1)} if noisy else {}
    case = deep_case(0, 4 if noisy else 9, errors=errors)
    arguments, weights = (case.read(), [{(0, 15): 1.0}], case.data[:1]), some_weights(case, 0)
    Simulator(*arguments, runs=1).values(weights)
    assert not shown
    Simulator(*arguments, runs=1, patient=True).values(weights)
    assert shown[0] < shown[-1] == 1


@pytest.mark.parametrize(("layers", "engine"), [(2, "network"), (5, "fused vectors")])
def test_a_network_that_overflows_the_cache_gives_way(layers, engine, caplog):
    circuit, weights = QuantumCircuit(14), iter(ParameterVector("w", 300))
    for layer in range(layers + 1):
        for wire in range(14):
            circuit.rx(next(weights), wire)
            circuit.rz(next(weights), wire)
        for wire in range(13 if layer < layers else 0):
            circuit.rzz(next(weights), wire, wire + 1)
    simulator = Simulator(read_circuit(circuit), [{(0, 2**14 - 1): 1.0}], None, runs=4e5)
    assert "network" in simulator._pictures._engines
    with caplog.at_level("INFO", logger="qiskit_magic_bounds"):
        simulator.jacobian(np.ones((8, circuit.num_parameters)))
    assert caplog.messages == [f"The simulator chose the engine '{engine}'."]


def test_random_walks_tell_many_strings_from_few():
    from qiskit_magic_bounds.simulate.backends.pauli_propagation import likely_exceeds, propagate

    steps = read_circuit(efficient_su2(7, reps=8)).form.ansatz
    count = len(propagate(steps, [(0, 1)], Budget(1e10))[1])
    assert likely_exceeds(steps, [{(0, 1): 1.0}], count // 2)
    assert not likely_exceeds(steps, [{(0, 1): 1.0}], count)
    assert not likely_exceeds(steps, [{}], 1)


def test_a_circuit_that_fits_nowhere_is_refused_before_any_string_is_listed(monkeypatch):
    monkeypatch.setattr(pictures, "propagate_sums", None)
    model = read_circuit(efficient_su2(45, reps=10))
    with pytest.raises(OverBudgetError):
        Simulator(model, [{(0, 2**45 - 1): 1.0}], None, runs=1, patient=True)
