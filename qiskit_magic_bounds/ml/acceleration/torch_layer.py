"""The methods that are replaced in Qiskit's ``TorchConnector`` and PennyLane's ``TorchLayer``.

Both then take one backward pass, however many outputs they have.
"""

from __future__ import annotations

import math
import sys
from functools import cache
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

    @staticmethod
    def _serves(original: type) -> bool:
        return is_plain_connector(original)

    def _prepare(self) -> None:
        """Do nothing, since the network is prepared on its own."""

    def forward(self, input_data: Any = None) -> Any:
        """Give the network's outputs, in single precision as the original does."""
        network: Any = self.neural_network
        shape: Any = getattr(input_data, "shape", ())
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
    result_shapes: list[tuple[int, ...]]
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
        parts = outputs.split([math.prod(shape) for shape in self.result_shapes], dim=1)
        results = [
            part.reshape((*x.shape[:-1], *shape))
            for part, shape in zip(parts, self.result_shapes, strict=True)
        ]
        return tuple(results) if len(results) > 1 else results[0]

    def _convert(self, x: Any, tensors: dict[str, Any]) -> Any:
        """Build the network, and compare it with the QNode on some of the layer's first rows."""
        import torch

        rows = x.detach().reshape(-1, x.shape[-1])[:3]
        network = network_of(self, rows.shape[1])
        network.__class__ = accelerated_class(network.__class__)
        with torch.no_grad():
            found = pennylane.evaluate_qnode(pennylane_layer())(self, rows if x.dim() > 1 else x)
        results = found if isinstance(found, tuple) else (found,)
        own = np.hstack([to_numpy(result).reshape(len(rows), -1) for result in results])
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors.values()]).to(rows)
        ours = network.forward(*_arrays(rows, flat))
        # The tracer saw one row, which cannot show that a function mixes the rows of a batch.
        if not (self.qnode.shots or agrees(own - ours, 0.0, 1e-4 * (1 + np.abs(own).max()))):
            raise refusal(self, "on a batch, its own outputs are not those of its circuit")
        shapes = [tuple(result.shape[x.dim() - 1 :]) for result in results]  # for one row
        vars(self).update(neural_network=network, result_shapes=shapes)
        return network


def _prepares_amplitudes(network: Any) -> bool:
    return any(isinstance(item.operation, ParameterizedInitialize) for item in network.circuit.data)


@cache
def _function() -> Any:
    """Give a network as a function that torch can differentiate, in the rows' own precision."""
    import torch

    class Network(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, rows: Any, weights: Any, network: Any) -> Any:
            context.network = network
            context.save_for_backward(rows, weights)
            return rows.new_tensor(network.forward(*_arrays(rows, weights)))

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(context: Any, incoming: Any) -> tuple[Any, Any, None]:
            arrays = _arrays(*context.saved_tensors, incoming)
            by_input, by_weight = context.network._simulate("pull_back", *arrays)  # noqa: SLF001
            if by_input is not None:
                by_input = incoming.new_tensor(by_input)
            return by_input, incoming.new_tensor(by_weight), None

    return Network


def _arrays(*tensors: Any) -> list[Floats]:
    return [to_numpy(tensor).astype(float) for tensor in tensors]
