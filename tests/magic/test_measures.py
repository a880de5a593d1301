"""Every measure against dense matrices."""

import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter, Reset, library
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.quantum_info import (
    PTM,
    Chi,
    Choi,
    Kraus,
    Operator,
    Pauli,
    SparsePauliOp,
    Stinespring,
    SuperOp,
    random_clifford,
    random_unitary,
)
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error

from qiskit_magic_bounds import MagicBoundsError, magic_norm, mean_norm, path_norm, product_norm
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.magic.circuits import path_vector as moves
from qiskit_magic_bounds.magic.group_norm import Orders
from qiskit_magic_bounds.magic.measures import measure_work
from qiskit_magic_bounds.magic.per_layer import CircuitLayers, layer_norms
from qiskit_magic_bounds.model.reader import read_circuit
from tests.magic import oracle
from tests.magic.oracle import INF, ORDERS, group_norm, random_layer, transfer
from tests.model.dense import on_a_line
from tests.models import iris_circuit

TRACE_OUT = Kraus([np.kron([row], np.eye(2)) for row in np.eye(2)])
NOISES = [None, "unital", "any"]


def close(quantity, value):
    return quantity.kind == "exact" and quantity.value == pytest.approx(value, rel=1e-8, abs=1e-12)


def above(quantity, value):
    return quantity.value >= value * (1 - 1e-9)


def forms(noise):
    return [(p, q, unital) for p, q in ORDERS for unital in (False, True)[: 2 - (noise == "any")]]


@pytest.mark.parametrize(
    ("thing", "values"),
    [
        (random_clifford(3, seed=0), (1, 1, 1, 1)),
        (library.TGate(), (1.4142135624, 1.2071067812, 0.9238795325, 1.2761423749)),
        (library.RZGate(0.3), (1.2508566958, 1.1254283479, 0.9789884187, 1.1672377972)),
        (library.RZZGate(1), (1.3817732907, 1.1908866453, 0.9396518095, 1.2036124217)),
        (library.CSGate(), (2, 1.75, 0.7905694150, 1.8)),
        (library.CHGate(), (2, 1.4571067812, 0.8535533906, 1.4875805666)),
        (library.CCXGate(), (2, 1.875, 0.75, 1.8888888889)),
        (amplitude_damping_error(0.3), (1, 0.9183300133, 0.8512045507)),
        (Reset(), (1, 0.5, 0.7071067812)),
        (TRACE_OUT, (2,)),
    ],
)
def test_known_values(thing, values):
    columns = [(1, INF, False), (1, 1, False), (4, 2, False), (1, 1, True)]
    for form in (thing, SuperOp(thing)):
        for (p, q, unital), value in zip(columns, values, strict=False):
            assert close(magic_norm(form, p, q, unital=unital), value)
        if len(values) < 4:
            with pytest.raises(MagicBoundsError, match="not unital"):
                magic_norm(form, unital=True)


@pytest.mark.parametrize(
    ("names", "values"), [("tt", (1, 2, 2)), ("tht", (1.7071067812, 1.7071067812, 2))]
)
def test_one_gate_a_layer(names, values):
    circuit = QuantumCircuit(1)
    for name in names:
        getattr(circuit, name)(0)
    found = (
        magic_norm(circuit),
        path_norm(circuit, layers="dag"),
        product_norm(circuit, layers="dag"),
    )
    assert all(map(close, found, values))


@pytest.mark.parametrize("width", [4, 100, 1400])
def test_layers_of_the_library_ansatze(width):
    norms = layer_norms(read_circuit(library.real_amplitudes(width, reps=2)), 1, INF)
    assert [(norm.log2, norm.kind) for norm in norms] == [(width / 2, "upper")] * 3
    for norm in layer_norms(read_circuit(library.efficient_su2(width, reps=1)), 1, INF):
        assert norm.log2 == pytest.approx(width / 2 * math.log2(3))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_fixed_circuits_are_exact(width, noise):
    rng = np.random.default_rng([width, NOISES.index(noise)])
    layers = [random_layer(width, rng, noise=noise) for _ in range(3)]
    circuit, matrices = oracle.joined(layers), [transfer(layer) for layer in layers]
    whole = matrices[2] @ matrices[1] @ matrices[0]
    whole[np.abs(whole) < 1e-13] = 0
    for p, q, unital in forms(noise):
        norms = np.array([group_norm(matrix, p, q, unital) for matrix in matrices])
        for thing, options in ((circuit, {"layers": "barriers"}), (layers, {})):
            options["unital"] = unital
            assert close(product_norm(thing, p, q, **options), norms.prod())
            assert close(path_norm(thing, p, q, **options), oracle.path(matrices, p, q, unital))
        mean = mean_norm(layers, p, q, order=-2, unital=unital)
        assert close(mean, np.mean(norms**-2) ** -0.5)
        for inputs in (None, ()):  # the second goes through the reader
            found = magic_norm(circuit, p, q, unital=unital, inputs=inputs)
            assert close(found, group_norm(whole, p, q, unital))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_free_weights_bound_every_value_at_every_budget(width, noise):
    rng = np.random.default_rng([width, NOISES.index(noise), 1])
    layers = [random_layer(width, rng, free=True, noise=noise) for _ in range(2)]
    circuit = oracle.joined(layers)
    draws = [oracle.draw_values(circuit, rng) for _ in range(4)]
    samples = [[transfer(oracle.bound(layer, values)) for layer in layers] for values in draws]
    wholes = [transfer(oracle.bound(circuit, values)) for values in draws]
    for p, q, unital in forms(noise):
        paths = [oracle.path(matrices, p, q, unital) for matrices in samples]
        channels = [group_norm(whole, p, q, unital) for whole in wholes]
        products = [math.prod(group_norm(m, p, q, unital) for m in sample) for sample in samples]
        for budget in (None, 0):
            options = {"unital": unital, "budget": budget}
            assert above(magic_norm(circuit, p, q, **options), max(channels))
            assert above(path_norm(circuit, p, q, layers="barriers", **options), max(paths))
            assert above(product_norm(circuit, p, q, layers="barriers", **options), max(products))
        options = {"unital": unital, "weights": draws[0]}
        assert close(magic_norm(circuit, p, q, **options), channels[0])
        assert close(path_norm(circuit, p, q, layers="barriers", **options), paths[0])


def test_dag_layers_are_qiskits():
    circuit = random_layer(3, np.random.default_rng(5), size=14)
    matrices = [transfer(dag_to_circuit(one["graph"])) for one in circuit_to_dag(circuit).layers()]
    norms = layer_norms(read_circuit(circuit, layers="dag"), 1.5, 2)
    assert len(norms) == len(matrices)
    assert all(close(n, group_norm(m, 1.5, 2)) for n, m in zip(norms, matrices, strict=True))
    assert close(path_norm(circuit, layers="dag"), oracle.path(matrices, 1, INF))


@pytest.mark.parametrize(
    ("make", "count", "supremum"),
    [
        (library.RXGate, 1, 2**0.5),
        (library.RZZGate, 1, 2**0.5),
        (library.UGate, 3, 3**0.5),
        (library.CRXGate, 1, 2),
        (library.CPhaseGate, 1, 2),
        (library.XXPlusYYGate, 1, 2),
    ],
)
def test_free_gates_get_their_true_supremum(make, count, supremum):
    found = magic_norm(make(*map(Parameter, "abc"[:count])))
    assert (found.value, found.kind) == (pytest.approx(supremum), "upper")
    angles = [math.acos(3**-0.5), np.pi / 4, np.pi / 4] if count == 3 else [np.pi / 4]
    best = max(group_norm(transfer(make(*np.multiply(k, angles))), 1, INF) for k in (1, 2))
    assert best == pytest.approx(supremum)


@pytest.mark.parametrize("gate", ["cz", "ecr"])
@pytest.mark.parametrize("level", [0, 3])
def test_transpiling_keeps_the_layers_norms(gate, level):
    circuit = on_a_line(library.real_amplitudes(4, reps=2), gate, level)
    assert product_norm(circuit).value == pytest.approx(64)
    clifford = on_a_line(random_clifford(3, seed=level).to_circuit(), gate, level)
    assert close(product_norm(clifford), 1)
    assert close(magic_norm(clifford), 1)


def test_an_evolution_is_bounded_in_both_meanings():
    circuit = QuantumCircuit(3)
    terms = SparsePauliOp(["IXI", "IZZ", "ZZI", "XII"])
    circuit.append(library.PauliEvolutionGate(terms, 0.7), range(3))
    circuit.ry(0.4, 0)
    for p, q in ORDERS:
        for meaning in (circuit, circuit.decompose()):
            value = group_norm(transfer(Operator(meaning)), p, q)
            assert above(magic_norm(circuit, p, q), value)
            assert above(magic_norm(circuit, p, q, budget=0), value)
    assert magic_norm(circuit).kind == "upper"
    gate = library.PauliEvolutionGate(terms, 0.7)
    twice = QuantumCircuit(3).compose(gate).compose(gate)
    assert above(path_norm(twice), oracle.path([transfer(Operator(gate))] * 2, 1, INF))


@pytest.mark.parametrize(("n_in", "n_out"), [(1, 1), (2, 2), (1, 3), (3, 1), (2, 0)])
def test_channels_of_any_two_widths(n_in, n_out):
    channel = oracle.random_channel(n_in, n_out, seed=n_in + 5 * n_out)
    kinds = [Kraus, SuperOp, Choi, Stinespring] + [PTM, Chi] * (n_in == n_out)
    for p, q in ORDERS:
        value = group_norm(transfer(channel), p, q)
        assert all(close(magic_norm(kind(channel), p, q), value) for kind in kinds)
        assert above(magic_norm(channel, p, q, budget=0), value)


def test_layers_that_change_width():
    layers = [oracle.random_channel(1, 3, 0), library.CCXGate(), oracle.random_channel(3, 2, 1)]
    matrices = [transfer(layer) for layer in layers]
    for p, q in ORDERS:
        assert close(path_norm(layers, p, q), oracle.path(matrices, p, q))
        assert above(path_norm(layers, p, q, budget=0), oracle.path(matrices, p, q))
    with pytest.raises(MagicBoundsError, match="Layer 1 takes 3 qubits"):
        path_norm(layers[::-1])


def test_the_compiled_kernel_on_an_odd_number_of_bits():
    channel = oracle.random_channel(5, 6, seed=3, count=2)
    assert close(magic_norm(channel), group_norm(transfer(channel), 1, INF))


def test_the_compiled_kernel():
    unitary = random_unitary(32, seed=1)
    channel = oracle.random_channel(6, 4, seed=2, count=4)
    for thing in (unitary, channel):
        matrix = transfer(thing)
        for p, q in [*ORDERS, (0.7, 1), (2.5, 1), (3, 1)]:
            assert close(magic_norm(thing, p, q), group_norm(matrix, p, q))
    assert close(magic_norm(unitary, budget=1e8), group_norm(transfer(unitary), 1, INF))
    assert close(magic_norm(library.UnitaryGate(unitary)), magic_norm(unitary).value)
    assert close(magic_norm(Operator(random_clifford(5, seed=1)), 0.1, 1), 1)


@pytest.mark.parametrize("noise", ["unital", "any"])
def test_five_noisy_qubits_are_exact(noise):
    circuit = random_layer(5, np.random.default_rng(3), size=20, noise=noise)
    matrix = transfer(circuit)
    for p, q in [(1, INF), (3, 2)]:
        assert close(magic_norm(circuit, p, q), group_norm(matrix, p, q))
        assert above(magic_norm(circuit, p, q, budget=1e7), group_norm(matrix, p, q))


@pytest.mark.parametrize(("p", "q"), [(1, INF), (1.5, 2), (6, 1), (INF, 1)])
def test_the_compiled_path_norm_of_a_tensor_product(p, q, monkeypatch):
    monkeypatch.setattr(moves, "_WORTH_COMPILING", 0)
    rng = np.random.default_rng(7)
    halves = [[random_layer(3, rng, size=8, free=True) for _ in range(4)] for _ in range(2)]
    circuit = oracle.joined([a.tensor(b) for a, b in zip(*halves, strict=True)])
    for rotate in (circuit.rxx, circuit.rzz):  # too small to matter, but they make one block
        rotate(1e-10, 2, 3)
        circuit.barrier()
    values = oracle.draw_values(circuit, rng)
    matrices = [[transfer(oracle.bound(layer, values)) for layer in half] for half in halves]
    value = math.prod(oracle.path(half, p, q) for half in matrices)
    assert close(path_norm(circuit, p, q, layers="barriers", weights=values), value)
    compiled = path_norm(circuit, p, q, layers="barriers")
    with_numpy = path_norm(circuit, p, q, layers="barriers", budget=1e9)
    assert above(compiled, value) and compiled.value == pytest.approx(with_numpy.value)


def test_independent_blocks_are_measured_apart():
    block = random_layer(3, np.random.default_rng(2), size=12)
    circuit = QuantumCircuit(90)
    circuit.cx(range(89), range(1, 90))
    for start in range(0, 90, 3):
        circuit.compose(block, range(start, start + 3), inplace=True)
    circuit.cx(range(89), range(1, 90))
    assert close(magic_norm(circuit, 1, 2), group_norm(transfer(block), 1, 2) ** 30)
    assert close(path_norm(circuit, layers="barriers"), magic_norm(block).value ** 30)


def test_past_the_budget_the_answer_is_a_looser_bound():
    ansatz = library.efficient_su2(30, reps=3)
    circuit = ansatz.assign_parameters(np.full(ansatz.num_parameters, 0.01))
    channel, path, product = magic_norm(circuit), path_norm(circuit), product_norm(circuit)
    assert (channel.kind, path.kind, product.kind) == ("upper", "upper", "exact")
    assert 1 < channel.value <= product.value * (1 + 1e-9) < 2**30
    assert magic_norm(ansatz).log2 == pytest.approx(30)


@pytest.mark.parametrize("p", [0.5, 1, 1.5])
def test_clusters_bound_a_factor_that_is_past_the_budget(p):
    """Only faint noise joins the two pairs, so the bound is nearly met."""
    circuit = QuantumCircuit(4)
    circuit.ry(0.7, range(4))
    circuit.rzz(0.9, [0, 2], [1, 3])
    circuit.append(depolarizing_error(1e-6, 2), [1, 2])
    matrix = transfer(circuit)
    for q, unital in (INF, False), (INF, True), (1, False), (1, True):
        found = product_norm(circuit, p, q, unital=unital, layers="barriers", budget=0)
        truth = group_norm(matrix, p, q, unital)
        assert found.kind == "upper" and truth <= found.value * (1 + 1e-9) <= 1.4 * truth


def test_extreme_orders_keep_their_digits():
    entry = math.log2(math.cos(np.pi / 4))
    assert magic_norm(library.TGate(), 1e-4).log2 == pytest.approx(1e4 + entry)
    assert magic_norm(library.TGate(), 1e4, 1e-12).log2 == pytest.approx((1e-4 + entry) / 2)
    assert magic_norm(library.TGate(), 1, 1e9).log2 == pytest.approx(0.5)
    deep = QuantumCircuit(1)
    for _ in range(3000):
        deep.t(0)
    assert path_norm(deep, layers="dag").log2 == pytest.approx(1500)


def test_the_unital_norm_sees_idle_wires():
    circuit = QuantumCircuit(2)
    circuit.append(depolarizing_error(0.2, 1), [0])
    assert close(magic_norm(circuit, unital=True), 1)
    circuit.append(depolarizing_error(0.1, 1), [1])
    assert close(magic_norm(circuit, unital=True), 0.9)


def test_what_counts_of_a_circuit_with_inputs():
    circuit, weights = iris_circuit(), np.linspace(0.1, 2, 16)
    trained = library.real_amplitudes(4, reps=3).assign_parameters(weights)
    assert product_norm(circuit).value == 256
    assert product_norm(circuit, inputs=()).value > 256
    assert close(magic_norm(circuit, weights=weights), group_norm(transfer(trained), 1, INF))
    everything = np.r_[[0.3, 0.5, 0.7, 0.9], weights]
    value = group_norm(transfer(circuit.assign_parameters(everything)), 1, INF)
    assert close(magic_norm(circuit, weights=everything), value)
    assert above(magic_norm(circuit), value)
    assert path_norm(library.RXGate(Parameter("x"))).value == pytest.approx(2**0.5)


def test_prepared_layers_follow_the_weights():
    a, b = Parameter("a"), Parameter("b")
    circuit = QuantumCircuit(2)
    circuit.ry(a * b, 0)
    circuit.crx(2 * b + a.sin(), 0, 1)
    layers = CircuitLayers(read_circuit(circuit, layers="barriers"))
    for weights in np.random.default_rng(0).normal(size=(3, 2)):
        value = group_norm(transfer(circuit.assign_parameters(weights)), 1, 2)
        assert close(layers.at(weights).norms(Orders(1, 2))[0].quantity(), value)
        assert not layers.at(None).norms(Orders(1, 2))[0].exact


def test_other_things_that_are_channels():
    assert close(magic_norm(Pauli("XY")), 1)
    assert close(magic_norm(library.CSGate().to_matrix()), 2)
    assert close(magic_norm(SparsePauliOp(["X", "Z"], [0.6, 0.8])), 1.24)
    assert close(
        magic_norm(library.TGate().control(1, annotated=True)),
        magic_norm(library.CPhaseGate(np.pi / 4)).value,
    )
    hamiltonian = library.HamiltonianGate(SparsePauliOp(["XI", "ZZ"]).to_matrix(), 0.7)
    assert close(magic_norm(hamiltonian), group_norm(transfer(Operator(hamiltonian)), 1, INF))
    disguised = Gate("h", 1, [])
    disguised.definition = QuantumCircuit(1).compose(library.TGate())
    assert close(magic_norm(disguised), 2**0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: magic_norm(library.TGate(), 0), "p=0"),
        (lambda: magic_norm(library.TGate(), 1, math.nan), "q=nan"),
        (lambda: magic_norm(library.TGate(), unital="yes"), "True or False"),
        (lambda: magic_norm(library.TGate(), budget=-1), "budget"),
        (lambda: magic_norm("T"), "not a channel"),
        (lambda: magic_norm(None), "not a channel"),
        (lambda: magic_norm(Operator(np.ones((2, 2)))), "preserve the trace"),
        (lambda: magic_norm(np.full((2, 2), np.nan)), "preserve the trace"),
        (lambda: magic_norm(PTM(np.diag([1, 1, -1, 1]))), "completely positive"),
        (lambda: magic_norm(Operator(np.eye(3))), "on qubits"),
        (lambda: magic_norm(TRACE_OUT, weights=[1]), "applies to one circuit"),
        (lambda: magic_norm(library.RXGate(Parameter("a").log()), weights=[-1]), "finite real"),
        (lambda: magic_norm(library.RXGate(math.nan)), "finite"),
        (lambda: path_norm([]), "empty"),
        (lambda: path_norm([Reset()], unital=True), "not unital"),
        (lambda: mean_norm([library.TGate()], order="1"), "order of a mean"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(MagicBoundsError, match=message):
        call()


@pytest.mark.parametrize("controls", [1, 2, 3])
@pytest.mark.parametrize("angle", [None, 0.3, np.pi, 2 * np.pi, -2.2])
def test_a_gate_with_many_controls_has_a_formula(controls, angle):
    def around(gate):
        circuit = QuantumCircuit(4)
        circuit.h(0)
        circuit.append(gate, range(3, 2 - controls, -1))
        circuit.cx(0, 3)
        return circuit

    phase = library.MCPhaseGate(angle or 0, controls, ctrl_state=1)
    circuit = around(phase if angle else library.MCXGate(controls, ctrl_state=0))
    free = around(library.MCPhaseGate(Parameter("w"), controls))
    matrix = transfer(Operator(circuit))
    for p, q in ORDERS:
        for unital in (False, True):
            expected = group_norm(matrix, p, q, unital)
            assert close(magic_norm(circuit, p, q, unital=unital), expected)
            bound = magic_norm(free, p, q, unital=unital)
            assert bound.kind == "upper"
            assert above(bound, expected)


def test_a_wide_controlled_gate_keeps_a_small_norm():
    assert close(magic_norm(library.MCXGate(9)), 3 - 8 / 2**10)
    assert close(magic_norm(library.MCXGate(1500), 1, 1, budget=0), 3)
    assert magic_norm(library.MCPhaseGate(Parameter("w"), 9)).value <= 4
    twice = QuantumCircuit(4)
    twice.mcp(0.4, [0, 1, 2], 3)
    twice.mcp(0.4, [0, 1, 2], 3)
    assert close(magic_norm(twice), group_norm(transfer(Operator(twice)), 1, INF))


def test_a_slow_power_is_charged_to_the_budget():
    unitary = random_unitary(16, seed=0)
    kinds = [magic_norm(unitary, p, budget=20 * 16**4).kind for p in (1.5, 1.3)]
    assert kinds == ["exact", "upper"]
    assert measure_work(None, "channel", Orders(1.3, INF)) > 19 * 16**8
    turns = [moves.AbsoluteTransfer([(1, 0)], [(0, 0), (1, 0)], np.ones((2, 2)), True)] * 10
    budgets = {p: Budget(1e11) for p in (1, 1.3)}
    for p, budget in budgets.items():
        assert moves.charge(turns, 12, p, budget)
    assert 1e11 - budgets[1.3].left > 5 * (1e11 - budgets[1].left)


def test_a_wide_map_that_stretches_is_refused():
    with pytest.raises(MagicBoundsError, match="not completely positive"):
        magic_norm(PTM(np.diag([1] + [2] * 1023)), 2)


@pytest.mark.parametrize("thing", [[1, 0], np.array([1.0, 0.0]), Operator([1, 0])])
def test_a_vector_is_refused(thing):
    with pytest.raises(MagicBoundsError, match="is not a channel"):
        magic_norm(thing)
