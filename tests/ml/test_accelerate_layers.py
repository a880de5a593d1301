"""An accelerated ``TorchLayer`` lays its results out as PennyLane does."""

import pytest

from qiskit_magic_bounds.ml import accelerate

torch, qml = pytest.importorskip("torch"), pytest.importorskip("pennylane")

RESULTS = {
    "one": lambda: qml.expval(qml.Z(1)),
    "probabilities": lambda: qml.probs([0, 1]),
    "list": lambda: [qml.expval(qml.Z(0)), qml.expval(qml.X(1))],
    "tuple": lambda: (qml.expval(qml.Z(0)), qml.expval(qml.X(1))),
}


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize("shapes", [[(2,), (5, 2)], [(1, 2), (2,), (3, 4, 2)]])
def test_shapes_values_and_gradients(name, shapes):
    def circuit(inputs, weights):
        qml.AngleEmbedding(inputs, range(2))
        qml.StronglyEntanglingLayers(weights, range(2))
        return RESULTS[name]()

    torch.manual_seed(0)
    node = qml.QNode(circuit, qml.device("default.qubit", wires=2))
    slow = qml.qnn.TorchLayer(node, {"weights": (1, 2, 3)})
    fast = accelerate(slow)
    for shape in shapes:  # the first rows fix the layout, which has to serve the others too
        rows = torch.rand(shape)
        found, expected = fast(rows), slow(rows)
        torch.testing.assert_close(found, expected)
        factors = torch.rand(expected.shape)
        found.backward(factors)
        expected.backward(factors)
        torch.testing.assert_close(fast.weights.grad, slow.weights.grad)
