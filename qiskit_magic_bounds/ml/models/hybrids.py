"""Torch modules with one quantum layer."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.accelerate import accelerate
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.certificates.records import HYBRID
from qiskit_magic_bounds.ml.fitting.classical_layers import ClassicalLayers
from qiskit_magic_bounds.ml.models.adapter import Adapter, QuantumPart
from qiskit_magic_bounds.ml.models.modules import Module
from qiskit_magic_bounds.ml.reading.qnn import read_network
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import (
    as_batch,
    copy_module,
    is_module,
    is_pennylane_layer,
    network_of,
    quantum_layers,
    weight_tensors,
)
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.verification import POOLED
from qiskit_magic_bounds.model.qnodes.symbols import cut
from qiskit_magic_bounds.report.options import Options

_MOST_OUTPUTS = 16


class Hybrid(UserModel, Module):
    """A module in which classical layers, or the user's own code, surround the quantum layer."""

    in_torch = hybrid = True

    @staticmethod
    def takes(model: Any) -> bool:
        return is_module(model) and bool(quantum_layers(model))

    def __init__(self, model: Any, adapt: Callable[[Any], Adapter]) -> None:
        super().__init__(model, adapt)
        layers = quantum_layers(model)
        if len(layers) != 1:
            raise MagicBoundsError(
                f"The torch module holds {len(layers)} TorchConnectors or TorchLayers. Pass a "
                "module with exactly one, or each layer on its own."
            )
        self._layer = layers[0]
        # PennyLane's layer has none until it is converted, for which rows have to reach it.
        self._network = getattr(self._layer, "neural_network", None)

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

    def follow_network(self, weights: Floats) -> None:
        tensor = self._layer.weight
        tensor.grad, tensor.data = None, tensor.new_tensor(weights)

    def classical_layers(self, sample: Sample) -> ClassicalLayers | None:
        return ClassicalLayers(self.model, self.qnn, sample.x) if self.hybrid else None

    def quantum_part(self, sample: Sample | None) -> QuantumPart:
        if sample is not None and self._network is None:
            self._network = network_of(self._layer, self._layer_input(sample).shape[-1])
        return QuantumPart(self, sample)

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        self.quantum_part(sample)
        network, options = read_network(self.qnn), request.options
        if network.readout and network.readout.pooled:
            raise MagicBoundsError(f"No guarantee holds for this module: {POOLED}.")
        evidence = super().evidence(sample, request)
        assumptions = list(evidence.assumptions)
        if network.rewritten or network.noise.seeded:
            assumptions.append(
                "The module gets one row a call, since it has a fixed seed or its own network."
            )
        if network.noise.accelerated:
            assumptions.append(network.noise.left_out)
        shown = range(min(network.num_outputs, _MOST_OUTPUTS))
        counted = Options(
            num_samples=len(sample), weight_range=options.weight_range, budget=options.budget
        ).divided(len(shown))
        return replace(
            evidence,
            weights=self.own_weights().astype(float),
            assumptions=tuple(assumptions),
            skipped={
                "code, margin, magic": f"{HYBRID}. Pass holdout=, or call fit_certified(). If the "
                "classical layers never saw these rows, certify the quantum layer on their features"
            },
            quantum_complexity=tuple(
                network.report(network.observable(j), counted).best for j in shown
            ),
        )

    def fast_copy(self, sample: Sample) -> Any:
        self.quantum_part(sample)
        try:
            twin = accelerate(self.model).eval()
            self.run_copy(
                twin, sample.take([0])
            )  # PennyLane's layer is converted on its first rows
        except MagicBoundsError:
            twin = copy_module(self.model)
        [layer] = quantum_layers(twin)
        if not is_pennylane_layer(layer):  # without this, earlier layers would not train
            layer.neural_network.input_gradients = self._layer_input(sample).requires_grad
        return twin

    def noiseless_copy(self) -> Any:
        """Let a fixed function stand in for a noisy primitive, so that shots hide no difference."""
        copies: dict[int, Any] = {}
        module, network = copy_module(self.model, copies), read_network(self.qnn)
        replaceable = network.noise.shots or network.noise.deviation or not network.rewritten
        if replaceable and (qnn := copies.get(id(self.qnn))):

            def stand_in(inputs: Floats | None, weights: Floats) -> Floats:
                sums = np.zeros((1, 1)) if inputs is None else inputs.sum(axis=-1, keepdims=True)
                phases = sums * np.arange(1, 1 + network.num_outputs)
                return (0.5 + 0.4 * np.sin(phases)).reshape(-1, *qnn.output_shape)

            machine_learning.raw_forward.set(qnn, stand_in)
        elif is_pennylane_layer(self._layer):
            copies[id(self._layer)].qnode = self._layer.qnode.update_shots(None)
        return module

    def _layer_input(self, sample: Sample) -> Any:
        """Give the tensor that reaches the quantum layer from the first row."""
        import torch

        twin, seen = copy_module(self.model).eval(), []
        [layer] = quantum_layers(twin)
        layer.register_forward_pre_hook(lambda _, given: seen.extend(given))
        with torch.enable_grad(), torch.random.fork_rng(devices=[]), suppress(Exception):
            twin(as_batch(twin, sample.take([0]).x))
        if not seen:
            self.run_copy(twin, sample.take([0]))  # it says why the module fails, if it does
        return seen[0] if seen else torch.zeros(1, 0)
