"""The methods that are replaced in Qiskit's ``TorchConnector`` and PennyLane's ``TorchLayer``.

Both then take one backward pass, however many outputs they have.
"""

from __future__ import annotations

import sys
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit_machine_learning.circuit.library.raw_feature_vector import ParameterizedInitialize

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import pennylane
from qiskit_magic_bounds.ml.acceleration.refusals import refusal, require_standard
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated, accelerated_class
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import (
    is_plain_connector,
    network_of,
    pennylane_layer,
    weight_tensors,
)
from qiskit_magic_bounds.ml.reading.user_model import sampling_of
from qiskit_magic_bounds.ml.training_set.verification import agrees


class ConnectorMethods(Accelerated):
    """Differentiates a ``TorchConnector`` without the derivatives of each output."""

    neural_network: Any
    weight: Any
    _follows = frozenset()
    _serves = staticmethod(is_plain_connector)

    def _prepare(self) -> None:
        """Do nothing, since the network is prepared on its own."""

    def forward(self, input_data: Any = None) -> Any:
        """Give the network's outputs, in single precision as the original does."""
        network: Any = self.neural_network
        shape = getattr(input_data, "shape", ())
        exact = isinstance(network, Accelerated) and not sampling_of(network)[0]
        table = len(shape) in (1, 2) and shape[-1] == network.num_inputs and 0 not in shape
        if not (exact and table) or self.neural_network.sparse:
            return super().forward(input_data)  # type: ignore[misc]
        rows = input_data.reshape(-1, shape[-1]).double()
        outputs = _function().apply(rows, self.weight.double(), network).float()
        return outputs if len(shape) == 2 else outputs[0]


class LayerMethods(Accelerated):
    """Evaluates the layer's converted circuit, and leaves its parameters as they are.

    A layer does not say how many inputs it takes, so it is converted on its first rows.
    """

    qnode: Any
    input_arg: str
    result_shapes: Any
    _follows = frozenset()

    @staticmethod
    def _serves(original: type) -> bool:
        return "pennylane.qnn.torch" in sys.modules and issubclass(original, pennylane_layer())

    def _prepare(self) -> None:
        require_standard(self, pennylane_layer(), [pennylane.evaluate_qnode.name])
        pennylane.evaluate_qnode(pennylane_layer())
        if self._sampling[0]:
            raise refusal(self, "shots are drawn only for Qiskit's primitives. Leave out shots=")

    def _release(self) -> None:
        for name in ("neural_network", "result_shapes"):
            vars(self).pop(name, None)
        super()._release()

    def _evaluate_qnode(self, x: Any) -> Any:
        import torch

        tensors, rows = weight_tensors(self), x.reshape(-1, x.shape[-1])
        network = vars(self).get("neural_network")
        if network is None or network.num_inputs != rows.shape[1]:
            network = self._convert(x, tensors)
        if x.requires_grad and not network.input_gradients:
            if _prepares_amplitudes(network):  # the simulator has no derivatives in those
                return pennylane.evaluate_qnode(pennylane_layer())(self, x)
            network.input_gradients = True
        weights = torch.cat([tensor.reshape(-1) for tensor in tensors.values()]).to(x)
        outputs = _function().apply(rows, weights, network)
        results = _shaped_like(self.result_shapes, [outputs if x.dim() > 1 else outputs[0]])
        # PennyLane's own method lays the results out, and gets them in place of its QNode's.
        layer = SimpleNamespace(input_arg="x", qnode_weights={}, qnode=lambda x: results)
        return pennylane.evaluate_qnode(pennylane_layer())(layer, x)

    def _convert(self, x: Any, tensors: dict[str, Any]) -> Any:
        """Build the network, and compare it with the QNode on some of the layer's first rows."""
        import torch

        rows = x.detach().reshape(-1, x.shape[-1])[:3]
        network = network_of(self, rows.shape[1])
        network.__class__ = accelerated_class(network.__class__)
        weights = {name: tensor.detach().to(rows) for name, tensor in tensors.items()}
        with torch.no_grad():
            found = self.qnode(**{self.input_arg: rows if x.dim() > 1 else rows[0]}, **weights)
        own = np.hstack([to_numpy(result).reshape(len(rows), -1) for result in _leaves(found)])
        flat = torch.cat([tensor.reshape(-1) for tensor in weights.values()])
        ours = network.forward(*_arrays(rows, flat))
        # The tracer saw one row, which cannot show that a function mixes the rows of a batch.
        if not (self.qnode.shots or agrees(own - ours, 0.0, 1e-4 * (1 + np.abs(own).max()))):
            raise refusal(self, "on a batch, its own outputs are not those of its circuit")
        vars(self).update(neural_network=network, result_shapes=_shapes(found, len(rows)))
        return network


def _prepares_amplitudes(network: Any) -> bool:
    return any(isinstance(item.operation, ParameterizedInitialize) for item in network.circuit.data)


def _leaves(results: Any) -> list[Any]:
    if isinstance(results, list | tuple):
        return [leaf for part in results for leaf in _leaves(part)]
    return [results]


def _shapes(results: Any, num_rows: int) -> Any:
    """Give the nesting of a QNode's results, with each one's number of entries for a row."""
    if isinstance(results, list | tuple):
        return type(results)([_shapes(part, num_rows) for part in results])
    return results.numel() // num_rows


def _shaped_like(shapes: Any, rest: list[Any]) -> Any:
    """Cut the results off the front of the outputs in ``rest``, nested as the ``shapes`` are."""
    if isinstance(shapes, list | tuple):
        return type(shapes)([_shaped_like(part, rest) for part in shapes])
    result, rest[0] = rest[0][..., :shapes], rest[0][..., shapes:]
    return result[..., 0] if shapes == 1 else result


@cache
def _function() -> Any:
    """Give a network as a function that torch can differentiate, in the rows' own precision."""
    import torch

    class Network(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, rows: Any, weights: Any, network: Any) -> Any:
            context.network = network
            context.save_for_backward(rows, weights)
            return rows.new_tensor(network.forward(*_arrays(rows, weights)))

        @staticmethod
        @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
        def backward(context: Any, incoming: Any) -> tuple[Any, Any, None]:
            arrays = _arrays(*context.saved_tensors, incoming)
            by_input, by_weight = context.network._simulate("pull_back", *arrays)  # noqa: SLF001
            if by_input is not None:
                by_input = incoming.new_tensor(by_input)
            return by_input, incoming.new_tensor(by_weight), None

    return Network


def _arrays(*tensors: Any) -> list[Floats]:
    return [to_numpy(tensor).astype(float) for tensor in tensors]
