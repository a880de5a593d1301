"""What all torch modules with a quantum layer have in common."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.models.adapter import Adapter, QuantumPart
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import (
    as_batch,
    copy_module,
    first_output,
    is_pennylane_layer,
    network_of,
    quantum_layers,
    weight_tensors,
)
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.model.qnodes.symbols import cut


class InModule(Adapter, UserModel):
    """A torch module with one quantum layer, which may be the module itself."""

    in_torch = True

    def __init__(self, model: Any, adapt: Callable[[Any], Adapter]) -> None:
        super().__init__(model, adapt)
        layers = quantum_layers(model)
        if len(layers) != 1:
            raise MagicBoundsError(
                f"The torch module holds {len(layers)} TorchConnectors or TorchLayers. Pass a "
                "module with exactly one, or each layer on its own."
            )
        self._layer = layers[0]
        self._network = vars(self._layer).get("neural_network")
        if not is_pennylane_layer(self._layer):
            self._network = self._layer.neural_network

    @property
    def holder(self) -> Any:
        return self._layer

    @property
    def qnn(self) -> Any:
        if self._network is None:  # no rows have shown how many inputs the layer takes
            self._network = network_of(self._layer, len(self._layer.qnode.device.wires or [0]))
        return self._network

    def own_weights(self) -> Any:
        tensors = weight_tensors(self._layer).values()
        return np.concatenate([to_numpy(tensor).ravel() for tensor in tensors])

    def store(self, weights: Floats) -> None:
        tensors = weight_tensors(self._layer).values()
        for tensor, values in zip(tensors, cut(weights, [t.shape for t in tensors]), strict=True):
            tensor.data.copy_(tensor.new_tensor(values))

    def quantum_part(self, sample: Sample | None) -> QuantumPart:
        if sample is not None and self._network is None:
            self._network = network_of(self._layer, self._num_inputs(sample))
        return QuantumPart(self, sample)

    def saved_state(self) -> Callable[[], None]:
        tensors, training = copy.deepcopy(self.model.state_dict()), self.model.training

        def put_back() -> None:
            self.model.load_state_dict(tensors)
            self.model.train(training)

        return put_back

    def _num_inputs(self, sample: Sample) -> int:
        """See how many inputs reach the quantum layer, which PennyLane's does not say."""
        twin, widths = copy_module(self.model).eval(), []
        [layer] = quantum_layers(twin)
        layer.register_forward_pre_hook(lambda _, given: widths.append(given[0].shape[-1]))
        run_module(twin, as_batch(twin, sample.take([0]).x)[:, None])
        return int(widths[0]) if widths else 0


def run_module(module: Any, batches: Any) -> Floats:
    """Give a row of outputs for each batch, and leave the random generator as it was."""
    import torch

    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            found = [to_numpy(first_output(module(batch))).ravel() for batch in batches]
    except Exception as error:
        raise MagicBoundsError(
            f"The torch module fails on a row of shape {tuple(batches.shape[2:])}: {error}. Pass X "
            "as the module takes it, with the samples along the first axis."
        ) from error
    return np.array(found, dtype=float)
