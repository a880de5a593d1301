"""Converted QNodes give PennyLane's own outputs, and what cannot be converted is refused."""

import contextlib
import functools
import subprocess
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit.quantum_info import DensityMatrix, SparsePauliOp, random_hermitian, random_unitary

from qiskit_magic_bounds import (
    MagicBoundsError,
    RemoveDeadWeights,
    analyze,
    from_pennylane,
    lie_algebra,
)
from qiskit_magic_bounds.model.qnodes import gates

qml = pytest.importorskip("pennylane")

WIRES = [0, 1, 2]
MATRIX = random_hermitian(4, seed=1).data
UNITARY = random_unitary(4, seed=2).data


def mix(x, wires=WIRES):
    for j, wire in enumerate(wires):
        qml.RY(x[j], wire)
        qml.RX(0.3 + j, wire)


def outputs():
    return qml.expval(qml.Z(0)), qml.expval(qml.X(1) @ qml.Y(2)), qml.probs(wires=[2, 0])


def strongly_entangling(x, w):
    qml.AngleEmbedding(x, WIRES, rotation="Y")
    qml.StronglyEntanglingLayers(w, WIRES)
    return [qml.expval(qml.Z(j)) for j in WIRES]


def iqp(x, w):
    qml.IQPEmbedding(x, WIRES, n_repeats=2)
    qml.BasicEntanglerLayers(w, WIRES)
    return qml.probs()


def qaoa(x, w):
    qml.QAOAEmbedding(x, w, WIRES)
    return outputs()


def two_design(x, first, w):
    mix(x)
    qml.SimplifiedTwoDesign(first, w, WIRES)
    qml.RandomLayers(w[0], WIRES, seed=3)
    return outputs()


def arithmetic(x, scale, w):
    qml.AngleEmbedding(np.pi * np.sin(x) * scale + w, WIRES)
    qml.RY(np.arctan(x[0] ** 2) + qml.math.cos(w[1]) - np.tanh(w @ x), 1)
    qml.RY(qml.numpy.exp(x[1] / 2) + np.sqrt(abs(x[2])), 2)
    return outputs()


def rare_gates(x, w):
    mix(x)
    qml.Rot(*w, 0), qml.U2(w[0], w[1], 1), qml.U3(*w, 2), qml.U1(w[2], 1)
    qml.CRot(*w, [2, 0]), qml.IsingXY(w[0], [0, 1]), qml.SingleExcitation(w[1], [1, 2])
    qml.PauliRot(w[2], "YIX", [2, 1, 0]), qml.MultiRZ(w[0], WIRES), qml.PSWAP(w[1], [0, 2])
    qml.QubitUnitary(UNITARY, [2, 0]), qml.ECR([1, 0]), qml.Barrier(WIRES), qml.QFT(WIRES)
    return outputs()


def named_gates(x, w):
    mix(x)
    for j, name in enumerate(gates._GATES):
        kind = getattr(qml, name)
        wires = np.roll(WIRES, j)[: kind.num_wires].tolist()
        kind(*w[: PARAMETERS.get(name, 0)], wires)
    return outputs()


TURNS = ["RX", "RY", "RZ", "PhaseShift", "CRX", "CRY", "CRZ", "ControlledPhaseShift"]
PARAMETERS = dict.fromkeys([*TURNS, "IsingXX", "IsingYY", "IsingZZ"], 1) | {"U3": 3}


def modifiers(x, w):
    mix(x)
    qml.adjoint(qml.StronglyEntanglingLayers)(w, WIRES)
    qml.ctrl(qml.Rot, [0, 2], control_values=[0, 1])(*w[0, 0], 1)
    qml.ctrl(qml.PhaseShift, [1, 2])(w[0, 1, 0], 0)
    qml.ctrl(qml.BasicEntanglerLayers, 1)(w[0, :, :2], [2, 0])
    qml.ctrl(qml.S, 2, control_values=0)(0)
    qml.ctrl(qml.QubitUnitary(UNITARY, [2, 0]), 1)
    qml.pow(qml.RX(w[0, 2, 2], 1), 3), qml.adjoint(qml.T(0))
    return outputs()


def evolutions(x, w):
    mix(x)
    hamiltonian = 0.5 * qml.X(0) @ qml.Y(2) + qml.Z(0) - 0.3 * qml.Y(1)
    qml.evolve(hamiltonian, w[0])
    qml.ApproxTimeEvolution(hamiltonian, w[1], 2)
    qml.ctrl(qml.evolve(qml.X(0) @ qml.Z(2), w[2]), 1)
    return outputs()


def hermitian(x, w):
    qml.BasisState(np.array([1, 0, 0]), WIRES)
    mix(x), qml.CNOT([0, 2]), mix(w)
    return (
        qml.expval(qml.Hermitian(MATRIX, [2, 0])),
        qml.expval(2 * qml.Hermitian(MATRIX, [0, 1]) @ qml.Y(2) + qml.Hadamard(1)),
        qml.expval(qml.Projector([1, 0], [1, 2])),
        qml.expval(qml.Hamiltonian([0.5, -2], [qml.Z(0) @ qml.X(1), qml.I(2)])),
    )


def pooling(x, w):
    mix(x), qml.CNOT([0, 1])
    qml.cond(qml.measure(0), qml.U3)(*w, 1)
    qml.cond(qml.measure(1, reset=True) == 0, qml.RY, qml.RX)(w[0], 2)
    qml.RY(w[1], 1)
    return qml.expval(qml.X(0) + qml.Z(1)), qml.probs(wires=[2, 1])


def measured_last(x, w):
    mix(x), qml.CNOT([0, 1])
    qml.cond(qml.measure(0), qml.RY)(w[0], 1)
    return qml.expval(qml.X(0) @ qml.X(1)), qml.expval(qml.Z(1))


def noisy(x, w):
    mix(x), qml.AmplitudeDamping(0.2, 0), qml.CNOT([0, 1]), qml.DepolarizingChannel(0.1, 1), mix(w)
    return outputs()


def labelled(x, w):
    mix(x, ["b", 0, "a"]), qml.CNOT(["a", "b"]), mix(w, [0, "a", "b"])
    return qml.expval(qml.Z("a") @ qml.X(0)), qml.probs()


CASES = [
    (strongly_entangling, [(2, 3, 3)], {}),
    (iqp, [(2, 3)], {"wires": [2, 0, 1]}),
    (iqp, [(2, 3)], {}),
    (qaoa, [(2, 6)], {}),
    (two_design, [(3,), (2, 2, 2)], {}),
    (arithmetic, [(), (3,)], {}),
    (rare_gates, [(3,)], {"wires": 4}),
    (named_gates, [(3,)], {}),
    (modifiers, [(1, 3, 3)], {}),
    (evolutions, [(3,)], {}),
    (hermitian, [(3,)], {}),
    (pooling, [(3,)], {}),
    (measured_last, [(1,)], {}),
    (noisy, [(3,)], {"name": "default.mixed", "wires": 3}),
    (labelled, [(3,)], {"wires": ["a", "b", 0]}),
    (labelled, [(3,)], {}),
    (qaoa, [(2, 6)], {"name": "lightning.qubit", "wires": 3}),
]


def node(function, name="default.qubit", **options):
    return qml.QNode(function, qml.device(name, **options))


@pytest.mark.parametrize(("function", "shapes", "device"), CASES)
def test_the_circuit_gives_the_outputs_of_the_qnode_at_fresh_arguments(function, shapes, device):
    qnode = node(function, **device)
    circuit, observables = from_pennylane(qnode, np.zeros(3), *map(np.zeros, shapes))
    rng = np.random.default_rng(7)
    x, *weights = (rng.uniform(-4, 4, shape) for shape in [(3,), *shapes])
    flat = {"x": x, "w": np.concatenate([w.ravel() for w in weights])}
    values = {p: flat[p.vector.name][p.index] for p in circuit.parameters}
    state = DensityMatrix(circuit.assign_parameters(values))
    found = [state.expectation_value(observable) for observable in observables]
    assert np.allclose(found, np.hstack(qnode(x, *weights)), atol=1e-10)
    report = analyze(circuit, observable=observables[0], num_samples=100, budget=1e6)
    assert report.inputs == ("x[0]", "x[1]", "x[2]")


def test_wire_k_is_qubit_k_whatever_the_order_of_the_device():
    def model(x, w):
        qml.RX(x, 3), qml.RY(w, "spare")
        return qml.expval(qml.Z(3) @ qml.X("spare"))

    qnode = qml.set_shots(node(model, wires=[3, "spare", 0]), 10)
    circuit, (observable,) = from_pennylane(qnode, 0.1, 0.2)
    assert [circuit.find_bit(gate.qubits[0]).index for gate in circuit.data] == [3, 1]
    assert observable == SparsePauliOp("ZIXI")


def test_a_wide_model_is_converted_without_a_simulation():
    def model(x, w):
        qml.AngleEmbedding(x, range(60))
        qml.BasicEntanglerLayers(w, range(60))
        return qml.expval(qml.Z(1))

    circuit, _ = from_pennylane(node(model), np.zeros(60), np.zeros((1, 60)))
    assert dict(circuit.count_ops()) == {"rx": 120, "cx": 60}


def test_an_ansatz_alone_has_an_empty_input():
    def ansatz(_, w):
        qml.BasicEntanglerLayers(w, range(2), rotation=qml.RY)
        return qml.expval(qml.Z(0) @ qml.Z(1))

    circuit, (observable,) = from_pennylane(node(ansatz), [], np.zeros((3, 2)))
    report = analyze(circuit, observable=observable, num_samples=300)
    assert not report.inputs and len(report.weights) == 6 and not report.vacuous


def with_step(step, measure=lambda w: qml.expval(qml.Z(0)), width=1, **device):
    def model(x, w):
        step(x, w)
        qml.BasicEntanglerLayers(np.ones((1, width)) * w[0], range(width))
        return measure(w)

    return node(model, **device)


def embed(x, w):
    qml.RX(x[0], 0)


def hidden_branch(x, w):
    with contextlib.suppress(Exception):
        if x[0] > 50:
            qml.X(0)


def word_by_type(x, w):
    qml.PauliRot(x[0], "X" if isinstance(x[0], float) else "Z", 0)


def by_type(x, w):
    qml.RX(x[0] * (2 if isinstance(x[0], float) else 1), 0)


@pytest.mark.parametrize(
    ("qnode", "cause"),
    [
        (with_step(lambda x, w: qml.X(0) if x[0] > 5 else None), "branch"),
        (with_step(lambda x, w: qml.X(0) if x[0] == 7 else None), "branch"),
        (with_step(lambda x, w: qml.X(0) if w[0] else None), "branch"),
        (with_step(lambda x, w: qml.cond(x[0] > 5, qml.X)(0)), "branch"),
        (with_step(lambda x, w: qml.RX(np.clip(x, -9, 9)[0], 0)), "branch"),
        (with_step(hidden_branch), "branch"),
        (with_step(word_by_type), "other outputs"),
        (with_step(by_type, width=40), "other operations"),
        (with_step(lambda x, w: qml.RX(np.random.default_rng().random(), 0)), "other operations"),
        (with_step(lambda x, w: qml.RX(x, 0)), "batch"),
        (with_step(lambda x, w: qml.RX(x[5], 0)), "fails on the example"),
        (with_step(lambda x, w: qml.measure(0, postselect=1)), "postselection"),
        (with_step(lambda x, w: qml.BitFlip(w[0], 0), name="default.mixed"), "fixed strength"),
        (with_step(embed, lambda w: qml.var(qml.Z(0))), "VarianceMP"),
        (with_step(embed, lambda w: qml.state()), "StateMP"),
        (with_step(embed, lambda w: qml.expval(qml.s_prod(w[0], qml.Z(0)))), "depends on its"),
        (with_step(embed, name="default.mixed", wires=1, readout_prob=0.1), "compared|other out"),
        (qml.transforms.merge_rotations(with_step(embed)), "transforms"),
        (embed, "Pass a QNode"),
    ],
)
def test_refusals(qnode, cause):
    with pytest.raises(MagicBoundsError, match=cause):
        from_pennylane(qnode, [0.6, 0.8], [0.3])


def layers(x, w):
    qml.AngleEmbedding(x, range(2), rotation="Y")
    qml.BasicEntanglerLayers(w, range(2))
    return qml.expval(qml.Z(0) + qml.X(1))


def weights_first(params, data):
    return layers(data, params)


def handing_on(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


X, W = np.array([0.4, 1.1]), np.array([[0.2, 0.9], [1.7, -0.6]])


@pytest.mark.parametrize(
    ("function", "arguments", "keywords"),
    [
        (weights_first, (W, X), {}),
        (weights_first, (), {"data": X, "params": W}),
        (handing_on(weights_first), (W, X), {}),
        (functools.wraps(weights_first)(lambda x, w: weights_first(w, x)), (X, W), {}),
        (functools.partial(lambda _, w, inputs: layers(inputs, w), 7), (W, X), {}),
        (lambda w, *, features=None: layers(features, w), (W,), {"features": X}),
        (lambda w, **more: layers(more["x"], w), (W,), {"x": X}),
        (lambda a, x, b: layers(x, np.stack([a, b])), (W[0],), {"b": W[1], "x": X}),
        (lambda input_weights, x_train: layers(x_train, input_weights), (W, X), {}),
        (lambda image, angles: layers(image, angles), (X, W), {}),
        (lambda *given: layers(*given), (X, W), {}),
        (lambda x, *weights: layers(x, np.stack(weights)), (X, *W), {}),
    ],
)
def test_the_input_is_found_by_its_name(function, arguments, keywords):
    circuit, (observable,) = from_pennylane(node(function), *arguments, **keywords)
    names = [p.name for p in circuit.parameters]
    assert names == ["w[0]", "w[1]", "w[2]", "w[3]", "x[0]", "x[1]"]
    state = DensityMatrix(circuit.assign_parameters([*W.flat, *X]))
    assert state.expectation_value(observable) == pytest.approx(node(layers)(X, W))


@pytest.mark.parametrize(
    ("function", "vector"),
    [
        (lambda weights: layers(X, weights), "w"),
        (lambda q_params: layers(X, q_params), "w"),
        (functools.partial(weights_first, data=X), "w"),
        (lambda image: layers(X, image), "x"),
    ],
)
def test_a_single_argument(function, vector):
    circuit, _ = from_pennylane(node(function), W)
    assert [p.vector.name for p in circuit.parameters] == [vector] * 4


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda weights, image: None, "Name it x"),
        (lambda theta, phi: None, "Name it x"),
        (lambda *params: None, "Name it x"),
        (lambda image, input_scale: None, "Name it x"),
        (lambda x1, x2: None, "Join the inputs"),
        (lambda x, data: None, "Join the inputs"),
        (lambda x: None, "do not fit"),
        (lambda n, x, w: None, "do not fit"),
    ],
)
def test_names_that_do_not_tell_the_input(function, cause):
    with pytest.raises(MagicBoundsError, match=cause):
        from_pennylane(node(function), X, W)


def in_a_class(tensor):
    class Layer(qml.operation.Operation):
        @staticmethod
        def compute_decomposition(wires):
            return [qml.RY(tensor[0], wires)]

    return Layer(wires=0)


READINGS = {
    "gate": lambda x, t: qml.RY(t[0], 0),
    "template": lambda x, t: qml.AngleEmbedding(t, range(2)),
    "class": lambda x, t: in_a_class(t),
    "exponent": lambda x, t: qml.pow(qml.RY(0.3, 0), t[0]),
    "control": lambda x, t: qml.ctrl(qml.adjoint(qml.RY(2 * t[0], 0)), 1),
    "evolution": lambda x, t: qml.evolve(qml.dot(t, [qml.X(0), qml.Y(1)]), x[0]),
    "entry": lambda x, t: qml.RY(x[0] * t[0], 0),
    "product": lambda x, t: qml.AngleEmbedding(x * t, range(2)),
    "dot": lambda x, t: qml.RY(np.dot(x, t), 0),
    "stack": lambda x, t: qml.RY(qml.math.stack([t, t])[0, 1], 0),
}


def tensor_of(library, trainable):
    make = qml.numpy.array if library == "pennylane" else pytest.importorskip("torch").tensor
    return make(np.array([0.7, 0.2]), requires_grad=trainable)


@pytest.mark.parametrize("library", ["pennylane", "torch"])
@pytest.mark.parametrize("reading", READINGS)
def test_a_trainable_tensor_from_outside_is_refused(library, reading):
    tensor = tensor_of(library, trainable=True)
    qnode = with_step(lambda x, w: READINGS[reading](x, tensor), width=2)
    with pytest.raises(MagicBoundsError, match="each trainable tensor an argument"):
        from_pennylane(qnode, X, [0.3])


@pytest.mark.parametrize("library", ["pennylane", "torch"])
def test_a_trainable_observable_that_was_built_outside_is_refused(library):
    observable = qml.Hamiltonian(tensor_of(library, trainable=True), [qml.Z(0), qml.X(0)])
    with pytest.raises(MagicBoundsError, match="requires_grad that is not"):
        from_pennylane(with_step(embed, lambda w: qml.expval(observable)), X, [0.3])


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_turning_gradients_off_does_not_hide_a_tensor(mode):
    torch, tensor = pytest.importorskip("torch"), tensor_of("torch", trainable=True)
    with getattr(torch, mode)(), pytest.raises(MagicBoundsError, match="requires_grad that is not"):
        from_pennylane(with_step(lambda x, w: qml.RY(2 * tensor[0], 0)), X, [0.3])


def test_constants_are_not_taken_for_trainable_tensors():
    pnp, before = qml.numpy, dict(vars(qml.numpy.tensor))
    frozen, start = tensor_of("pennylane", trainable=False), pnp.array(W)

    def model(x, w):
        qml.BasisState(pnp.array([1, 0]), range(2))
        qml.RY(pnp.linspace(0.1, 1, start.shape[0])[1], 0)
        return layers(pnp.sin(x) * frozen, w)

    circuit, (observable,) = from_pennylane(node(model), X, start)
    state = DensityMatrix(circuit.assign_parameters([*W.flat, *X]))
    assert state.expectation_value(observable) == pytest.approx(float(node(model)(X, W)))
    assert dict(vars(pnp.tensor)) == before


@pytest.mark.parametrize(
    "power",
    [
        lambda x: qml.PhaseShift(x, 0) ** 0.5,
        lambda x: qml.pow(qml.IsingXY(x / 50, [0, 1]), 1.5),
        lambda x: qml.pow(qml.CRY(x, [0, 1]), -0.5),
        lambda x: qml.adjoint(qml.pow(qml.RX(x / 50, 0), 0.5)),
        lambda x: qml.adjoint(qml.ctrl(qml.pow(qml.RZ(x / 50, 0), 0.5), 1)),
        lambda x: qml.pow(qml.RX(7.0, 0), x),
    ],
)
def test_a_power_with_two_meanings_is_refused_without_a_simulation(power):
    with pytest.raises(MagicBoundsError, match="fractional power"):
        from_pennylane(with_step(lambda x, w: power(x[0]), width=40), [0.1], [0.3])


def test_a_fixed_gate_whose_power_has_two_meanings_fails_the_comparison():
    qnode = with_step(lambda x, w: (qml.H(0), qml.pow(qml.PhaseShift(4.0, 0), 0.5)))
    with pytest.raises(MagicBoundsError, match="other outputs"):
        from_pennylane(qnode, [0.1], [0.3])


def test_powers_with_one_meaning():
    def model(x, w):
        mix(x)
        qml.X(0) ** 0.5, qml.Z(1) ** 0.3, qml.SWAP([0, 2]) ** 0.5, qml.RY(1.0, 1) ** 0.5
        qml.RX(w[0], 0) ** 2.0, qml.RY(w[1], 1) ** -1, qml.pow(qml.RX(w[2], 2), 0.5, lazy=False)
        return outputs()

    circuit, observables = from_pennylane(node(model), np.zeros(3), np.zeros(3))
    x, w = [4.0, -5.0, 7.0], [8.0, -4.0, 9.0]
    state = DensityMatrix(circuit.assign_parameters([*w, *x]))
    found = [state.expectation_value(observable) for observable in observables]
    assert np.allclose(found, np.hstack(node(model)(x, w)))


def test_a_wrong_translation_is_caught_where_the_example_hides_it(monkeypatch):
    monkeypatch.setitem(gates._GATES, "RX", gates._GATES["RZ"])
    with pytest.raises(MagicBoundsError, match="other outputs at a random point"):
        from_pennylane(with_step(embed), [0.0], [0.0])


@pytest.mark.parametrize("call", [analyze, lie_algebra])
def test_a_qnode_is_told_about_the_conversion(call):
    with pytest.raises(MagicBoundsError, match="from_pennylane"):
        call(with_step(embed))


def test_operators_as_observables():
    circuit = z_feature_map(3).compose(real_amplitudes(3, reps=1))
    theirs = qml.Z(0) + 0.5 * qml.X(1)
    expected = analyze(circuit, observable={"IIZ": 1, "IXI": 0.5}, num_samples=50)
    for observable in (theirs, theirs.pauli_rep):
        assert analyze(circuit, observable=observable, num_samples=50) == expected
    left = RemoveDeadWeights(observable=theirs)(circuit).num_parameters
    assert left == circuit.num_parameters - len(expected.dead_weights) < circuit.num_parameters
    for observable, cause in [(qml.Z(3), "4 qubits"), (qml.Z("a"), "map_w"), (qml.S(0), "Hermit")]:
        with pytest.raises(MagicBoundsError, match=cause):
            analyze(QuantumCircuit(3), observable=observable)


def test_operators_as_generators():
    ising = [qml.X(j) for j in range(4)] + [qml.Z(j) @ qml.Z(j + 1) for j in range(3)]
    sums = [qml.sum(*ising[:4]), 1j * qml.sum(*ising[4:])]
    assert lie_algebra(ising).dimension == len(qml.lie_closure(ising)) == 28
    assert lie_algebra(sums).dimension == len(qml.lie_closure([sums[0], qml.sum(*ising[4:])]))
    assert lie_algebra([qml.X(0), "IIZ"]).dimension == 3
    assert lie_algebra([qml.X(0), "ZII"]).dimension == 2
    with pytest.raises(MagicBoundsError, match="list of generators"):
        lie_algebra(sums[0])


def test_pennylane_is_not_imported_for_those_who_do_not_use_it():
    program = (
        "import sys, qiskit, qiskit_magic_bounds as q; q.from_pennylane; q.lie_algebra(['X']);"
        "q.analyze(qiskit.QuantumCircuit(1), observable='Z'); sys.exit('pennylane' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
