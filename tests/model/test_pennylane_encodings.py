"""Encodings and whole models as PennyLane's users write them, compared with the QNode itself."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from qiskit_machine_learning.neural_networks import EstimatorQNN

from qiskit_magic_bounds import MagicBoundsError, analyze, from_pennylane, gradient_variance
from qiskit_magic_bounds.ml import accelerate
from qiskit_magic_bounds.model.qnodes import symbols

qml, torch = pytest.importorskip("pennylane"), pytest.importorskip("torch")
pnp, functional = qml.numpy, torch.nn.functional

WIRES = [0, 1, 2]
rng = np.random.default_rng(0)
WEIGHTS = rng.uniform(-3, 3, (1, 3, 3))
REAL = rng.normal(size=(4, 4))
UNIT = REAL / np.linalg.norm(REAL, axis=1, keepdims=True)
BITS = np.array([[0, 1, 1], [1, 0, 0], [1, 1, 0], [0, 0, 0]])
SCALE = torch.tensor([0.3, -1.1, 0.7, 2.0])


def node(function, wires=3):
    return qml.QNode(function, qml.device("default.qubit", wires=wires))


def encoded(encode):
    def model(inputs, weights):
        encode(inputs)
        qml.StronglyEntanglingLayers(weights, WIRES)
        return qml.expval(qml.Z(0) + qml.Y(1)), qml.probs(wires=[2, 1])

    return node(model)


def angles(function):
    return lambda x: qml.AngleEmbedding(function(x)[..., :3], WIRES, rotation="Y")


def assert_same_model(converted, rows, weights, expected, tolerance=1e-9):
    """Check the circuit on Qiskit's simulator and on ours, and that it can be analysed."""
    circuit, observables = converted
    inputs = [p for p in circuit.parameters if p.vector.name == "x"]
    trainable = [p for p in circuit.parameters if p.vector.name == "w"]
    used, weights = rows[:, [p.index for p in inputs]], weights[[p.index for p in trainable]]
    state = Statevector(circuit.assign_parameters([*weights, *used[-1].tolist()]))
    found = [state.expectation_value(observable) for observable in observables]
    assert np.allclose(found, expected[-1], rtol=0, atol=tolerance)
    network = EstimatorQNN(
        circuit=circuit, observables=observables, input_params=inputs, weight_params=trainable
    )
    assert np.allclose(accelerate(network).forward(used, weights), expected, rtol=0, atol=tolerance)
    report = analyze(circuit, observable=observables[0], data=rows, budget=1e6)
    assert len(report.inputs) == len(inputs) and 0 < report.best.value < np.inf


def flat(outputs):
    return np.concatenate([np.ravel(output) for output in outputs])


def two_registers(x):
    qml.AmplitudeEmbedding(x[:2], 2, normalize=True)
    qml.AmplitudeEmbedding(x[2:], 0, normalize=True)


def bits_later(x):
    qml.Hadamard(0), qml.RY(0.4, 1)
    qml.ctrl(qml.BasisState(x[:2], [2, 1]), 0)
    qml.adjoint(qml.BasisEmbedding(x[2:], [1]))


def undone(operation):
    def encode(x):
        qml.Hadamard(0), qml.RY(0.4, 1)
        qml.adjoint(operation(x))
        qml.ctrl(qml.adjoint(operation(x[::-1])), 2, control_values=0)

    return encode


ARRAYS = {
    "normalised": (lambda x: qml.AmplitudeEmbedding(x, [0, 1], normalize=True), REAL),
    "wires out of order": (lambda x: qml.AmplitudeEmbedding(x, [2, 0], normalize=True), REAL),
    "padded": (lambda x: qml.AmplitudeEmbedding(x, WIRES, pad_with=0.3), REAL),
    "padded with zeros": (lambda x: qml.StatePrep(x[:3], WIRES, pad_with=0), REAL),
    "unit vectors": (lambda x: qml.AmplitudeEmbedding(x, [1, 2]), UNIT),
    "unchecked": (lambda x: qml.StatePrep(x, [1, 2]), UNIT),
    "own norm": (lambda x: qml.StatePrep(x / np.linalg.norm(x), [0, 1]), REAL),
    "listed amplitudes": (lambda x: qml.StatePrep([np.cos(x[0]), np.sin(x[0])], 1), REAL),
    "two registers": (two_registers, REAL),
    "bits": (lambda x: qml.BasisState(x, [2, 0, 1]), BITS),
    "listed bits": (lambda x: qml.BasisEmbedding([x[1], 1, 1 - x[0]], WIRES), BITS),
    "spins": (lambda x: qml.BasisEmbedding((x + 1) / 2, WIRES), 2 * BITS - 1),
    "bits later": (bits_later, BITS),
    "adjoint of U3": (undone(lambda x: qml.U3(*x[:3], 0)), REAL),
    "adjoint of evolve": (undone(lambda x: qml.evolve(qml.X(0) + qml.Y(0) @ qml.Z(1), x[0])), REAL),
    "batch of angles": (lambda x: qml.AngleEmbedding(x[:, :2], [0, 1]), REAL[:, None]),
    "batch of columns": (lambda x: qml.Rot(x[..., 0], x[:, 1] * x[:, 2], 0.3, 1), REAL[:, None]),
    "batch for IQP": (lambda x: qml.IQPEmbedding(x[:, 1:], WIRES), REAL[:, None]),
    "batch of states": (lambda x: qml.AmplitudeEmbedding(x, WIRES, pad_with=1), REAL[:, None]),
    "ellipsis": (lambda x: qml.RY(x[..., 0] * x.sum(), 0), REAL),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_encodings(name):
    encode, rows = ARRAYS[name]
    qnode = encoded(encode)
    converted = from_pennylane(qnode, rows[0], np.zeros((1, 3, 3)))
    expected = [flat(qnode(row, WEIGHTS)) for row in rows]
    assert_same_model(converted, rows.reshape(4, -1), WEIGHTS.ravel(), expected)


TENSORS = {
    "entry": lambda x: qml.RY(torch.arctan(x[0, 0]) + torch.atan(x[0, 1] ** 2), 0),
    "tanh": angles(lambda x: torch.tanh(x) * torch.pi / 2),
    "sigmoid": angles(lambda x: torch.acos(torch.sigmoid(x))),
    "relu": angles(lambda x: functional.relu(x) + torch.sqrt(torch.abs(x))),
    "softmax": angles(lambda x: functional.softmax(x, dim=-1) + torch.softmax(2 * x, 1)),
    "constants": angles(lambda x: SCALE * torch.sin(x) + (SCALE - x) / SCALE + x * SCALE[0]),
    "constant entry": lambda x: qml.RY(torch.cos(x[0, 0]) * SCALE[1] + SCALE[2] * x[0, 1], 0),
    "entry's methods": lambda x: qml.RY(x[0, 0].atan().pow(2) + x[0, 1].sigmoid().abs(), 0),
    "hyperbolic": angles(lambda x: torch.sinh(x) - torch.log1p(torch.cosh(x))),
    "single precision": lambda x: qml.AngleEmbedding(x[0, 0] * SCALE[:3], WIRES),
    "joined": angles(lambda x: torch.cat([x[:, 2:], torch.square(x)], dim=1)),
    "stacked": angles(lambda x: torch.stack([x[:, 1], torch.sum(x, dim=1), x[:, 0]], dim=-1)),
    "methods": angles(lambda x: x.float().sin().pow(2).unsqueeze(0).squeeze(0)),
    "normalised": lambda x: qml.AmplitudeEmbedding(functional.normalize(x, dim=-1), [0, 1]),
    "own norm": lambda x: qml.StatePrep(x / torch.norm(x, dim=1, keepdim=True), [0, 1]),
    "padded": lambda x: qml.AmplitudeEmbedding(torch.exp(x), WIRES, pad_with=0.3),
}


@pytest.mark.parametrize("name", TENSORS)
def test_torch_functions_convert_from_numpy_examples(name):
    qnode = encoded(TENSORS[name])
    converted = from_pennylane(qnode, np.full((1, 4), 0.4), np.zeros((1, 3, 3)))
    expected = [flat(qnode(row[None], torch.tensor(WEIGHTS))) for row in torch.tensor(REAL)]
    assert_same_model(converted, REAL, WEIGHTS.ravel(), expected, 1e-6)


def test_flat_weights_can_be_cut_for_a_function_that_needs_torch():
    def model(x, weights):
        scale, turns = symbols.cut(weights, [(), (1, 3, 3)])
        return encoded(angles(lambda x: torch.sin(x * scale))).func(x, torch.tanh(turns))

    weights = np.append(0.7, WEIGHTS)
    converted = from_pennylane(node(model), np.full(4, 0.5), np.full(10, 0.5))
    expected = [flat(node(model)(row, torch.tensor(weights))) for row in torch.tensor(REAL)]
    assert_same_model(converted, REAL, weights, expected, 1e-6)


def test_a_twin_that_differs_from_torch_is_caught(monkeypatch):
    monkeypatch.setitem(symbols._TORCH, "sigmoid", np.tanh)
    with pytest.raises(MagicBoundsError, match="other operations"):
        from_pennylane(encoded(angles(torch.sigmoid)), REAL[0], WEIGHTS)


@pytest.mark.parametrize("name", ["bits", "unit vectors"])
def test_an_example_that_pennylane_would_reject_only_gives_the_shape(name):
    encode, rows = ARRAYS[name]
    qnode = encoded(encode)
    converted = from_pennylane(qnode, np.linspace(0.1, 0.9, rows.shape[1]), WEIGHTS)
    assert_same_model(converted, rows, WEIGHTS.ravel(), [flat(qnode(r, WEIGHTS)) for r in rows])


def test_the_accelerated_gradient_after_an_amplitude_encoding():
    qnode = encoded(ARRAYS["padded"][0])
    circuit, observables = from_pennylane(qnode, REAL[0], WEIGHTS)
    weights, inputs = circuit.parameters[:9], circuit.parameters[9:]
    network = EstimatorQNN(
        circuit=circuit, observables=observables[0], input_params=inputs, weight_params=weights
    )
    _, found = accelerate(network).backward(REAL[1], WEIGHTS.ravel())
    expected = qml.grad(lambda w: qnode(REAL[1], w)[0])(pnp.array(WEIGHTS))
    assert np.allclose(found.ravel(), expected.ravel())


def test_unit_vectors_in_single_precision():
    qnode, rows = encoded(ARRAYS["unit vectors"][0]), UNIT.astype(np.float32)
    converted = from_pennylane(qnode, torch.tensor(rows[0]), WEIGHTS)
    expected = [flat(qnode(row, WEIGHTS)) for row in UNIT]
    assert_same_model(converted, rows, WEIGHTS.ravel(), expected, 1e-6)


@pytest.mark.parametrize(
    ("encode", "cause"),
    [
        (lambda x, w: qml.StatePrep(x, 0), "norm 2.236"),
        (lambda x, w: qml.StatePrep(w, 0, normalize=True), "depends on a weight"),
        (lambda x, w: qml.BasisState(w, [0, 1]), "depends on a weight"),
        (lambda x, w: qml.BasisEmbedding(x[0], [0, 1]), "its bits"),
        (lambda x, w: qml.BasisEmbedding(x > 0.5, [0, 1]), "branch"),
        (lambda x, w: qml.BasisEmbedding(x, WIRES), "fails on the example"),
        (lambda x, w: qml.AmplitudeEmbedding(x, WIRES), "fails on the example"),
        (lambda x, w: (qml.H(0), qml.StatePrep(x, 0, normalize=True)), "in use"),
        (lambda x, w: qml.ctrl(qml.StatePrep(x, 0, normalize=True), 1), "controlled"),
        (lambda x, w: qml.adjoint(qml.StatePrep(x, 0, normalize=True)), "cannot be traced"),
        (lambda x, w: qml.RY(torch.clamp(x[0], -9, 9), 0), "cannot be traced"),
        (lambda x, w: qml.RY(torch.sin(x[0]) * torch.ones((), requires_grad=True), 0), "requires_"),
    ],
)
def test_refusals_leave_pennylane_as_it_was(encode, cause):
    def model(x, w):
        encode(x, w)
        return qml.expval(qml.Z(0))

    before = [dict(vars(kind)) for kind in (qml.BasisState, qml.StatePrep)]
    with pytest.raises(MagicBoundsError, match=cause):
        from_pennylane(node(model), [1.0, 2.0], [0.0, 1.0])
    assert [dict(vars(kind)) for kind in (qml.BasisState, qml.StatePrep)] == before


# Models with the structure of PennyLane's demos


def test_a_variational_classifier_of_bit_strings():
    @qml.qnode(qml.device("default.qubit"))
    def classifier(weights, x):
        qml.BasisState(x, wires=WIRES)
        for block in weights:
            for wire, turns in enumerate(block):
                qml.Rot(*turns, wires=wire)
            for wire in WIRES:
                qml.CNOT([wire, (wire + 1) % 3])
        return qml.expval(qml.Z(0))

    weights = pnp.array(rng.normal(size=(2, 3, 3)), requires_grad=True)
    converted = from_pennylane(classifier, weights, pnp.array(BITS[0]))
    expected = [[classifier(weights, row)] for row in BITS]
    assert_same_model(converted, BITS, weights.numpy().ravel(), expected)


def test_data_reuploading_with_the_label_bound():
    @qml.qnode(qml.device("lightning.qubit", wires=1))
    def fidelity(params, x, y):
        for block in params:
            qml.Rot(*x, wires=0), qml.Rot(*block, wires=0)
        return qml.expval(qml.Hermitian(y, wires=[0]))

    ket = pnp.array([[0], [1]], requires_grad=False)
    model, rows = partial(fidelity, y=ket * pnp.conj(ket).T), REAL[:, :3]
    expected = [[model(WEIGHTS[0], row)] for row in rows]
    assert_same_model(from_pennylane(model, WEIGHTS[0], rows[0]), rows, WEIGHTS.ravel(), expected)


def test_a_convolutional_network_that_pools_by_measuring():
    def network(weights, last_layer_weights, features):
        active = list(range(6))
        qml.AmplitudeEmbedding(features=features, wires=active, pad_with=0.5)
        for shared in weights.T:
            qml.Barrier(wires=active, only_visual=True)
            for pair in pairwise(active):
                for kind, angle in zip(
                    (qml.IsingXX, qml.IsingYY, qml.IsingZZ), shared, strict=False
                ):
                    kind(angle, wires=pair)
                qml.U3(*shared[3:6], wires=pair[0])
            for kept, dropped in zip(active[::2], active[1::2], strict=False):
                qml.cond(qml.measure(dropped), qml.U3)(*shared[6:], wires=kept)
            active = active[::2]
        assert last_layer_weights.size == 15
        qml.ArbitraryUnitary(last_layer_weights, active)
        return qml.probs(wires=0)

    qnode, rows = node(network, 6), rng.random((3, 60))
    weights = rng.normal(size=(9, 2)), rng.normal(size=15)
    converted = from_pennylane(qnode, *weights, rows[0])
    assert converted[0].num_qubits == 6
    assert_same_model(converted, rows, flat(weights), [qnode(*weights, row) for row in rows])


def test_a_random_circuit_with_a_barren_plateau():
    def random_circuit(params, kinds=None, width=None):
        for wire in range(width):
            qml.RY(pnp.pi / 4, wires=wire), kinds[wire](params[wire], wires=wire)
        for wire in range(1, width):
            qml.CZ([wire - 1, wire])
        projector = pnp.zeros((2**width, 2**width))
        projector[0, 0] = 1
        return qml.expval(qml.Hermitian(projector, range(width)))

    kinds = {wire: pnp.random.choice([qml.RX, qml.RY, qml.RZ]) for wire in WIRES}
    model, params = partial(node(random_circuit), kinds=kinds, width=3), pnp.array(REAL[0, :3])
    circuit, (observable,) = from_pennylane(model, params)
    state = Statevector(circuit.assign_parameters(REAL[1, :3]))
    assert state.expectation_value(observable) == pytest.approx(float(model(REAL[1, :3])))
    assert len(gradient_variance(circuit, observable=observable)) == 3
