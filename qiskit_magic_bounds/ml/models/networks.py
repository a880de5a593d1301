"""Networks: bare, in Qiskit's classifiers and regressors, or as a torch layer."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit_machine_learning.algorithms import (
    VQC,
    VQR,
    NeuralNetworkClassifier,
    NeuralNetworkRegressor,
    TrainableModel,
)
from qiskit_machine_learning.neural_networks import NeuralNetwork
from qiskit_machine_learning.optimizers import OptimizerResult

from qiskit_magic_bounds.bounds.certificates.confidence_limits import kl_inverse
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning, pytorch
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.certificates.qnn import network_evidence
from qiskit_magic_bounds.ml.fitting.networks import Trainer
from qiskit_magic_bounds.ml.fitting.splits import Fit
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.models.hybrids import Hybrid
from qiskit_magic_bounds.ml.reading.qnn import read_network
from qiskit_magic_bounds.ml.reading.sampler_readout import OUTSIDE
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import (
    copy_module,
    first_output,
    is_module,
    is_pennylane_layer,
    is_plain_connector,
    pennylane_layer,
    quantum_layers,
)
from qiskit_magic_bounds.ml.reading.user_model import UserModel, original_class, overridden
from qiskit_magic_bounds.ml.training_set.labelled_model import read_labelled
from qiskit_magic_bounds.ml.training_set.labels import require_same_classes
from qiskit_magic_bounds.ml.training_set.losses import Classification, require_within_range
from qiskit_magic_bounds.model.pruned import add_marks, read_marks


class _OnNetwork(UserModel, Adapter):
    """A model that is its network and a standard rule, so that every theorem covers it."""

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        self.quantum_part(sample)
        name = type(self.model).__name__
        if self.own_predict and self.weights() is None:
            raise MagicBoundsError(f"{name} has its own predict(), and is not fitted. Call fit.")
        values = self.trained_weights(request.weights)
        labelled = read_labelled(self, sample, request.task)
        return network_evidence(labelled, values, request.options)

    def fits(self, sample: Sample, request: Request, rng: np.random.Generator) -> list[Fit]:
        self.quantum_part(sample)
        trainer = Trainer(read_labelled(self.ready_for(sample), sample, request.task))
        network, task = trainer.labelled.network, trainer.labelled.task
        reached = network.num_outputs
        if readout := network.readout:  # an outcome beyond its outputs needs a class as well
            reached = len(readout.reached) + (OUTSIDE in readout.table)
        if self.task and isinstance(task, Classification) and reached > len(task.classes.names):
            raise MagicBoundsError(
                f"The network has more outputs than the {len(task.classes.names)} classes among "
                f"{len(sample)} of the rows. Give it one for each class, or pass more rows."
            )
        work = request.training_work / 3  # there are three splits
        trainer = trainer.affordable(max(work, costs.TRAINING / 3))
        return [self._fit(trainer, trainer.train(work, rng), request)]

    def admit(self, blank: Sample | None) -> None:
        if blank is not None and not is_pennylane_layer(self.model):  # rows decide its width
            blank.rows(len(read_network(self.qnn).inputs))

    @property
    def num_weights(self) -> int:
        return int(self.qnn.num_weights)

    def all_rows_share(self, sample: Sample, request: Request) -> float:
        """Give little, since a code for the weights beats a split only if there are very few."""
        self.quantum_part(sample)
        self.weights(request.weights)
        # A fitted classifier keeps its classes, which its weights are for.
        ready = self.ready_for(sample) if self.weights() is None else self
        self._on_all_rows = read_labelled(ready, sample, request.task)
        require_within_range(self._on_all_rows.task, "training")
        if self.own_predict:
            return 0.0
        if not request.training_work:  # nothing is trained, and the weights are only rounded
            return 1.0
        return 0.6 if len(self._on_all_rows.code.live) <= 3 else 0.02

    def fits_on_all_rows(
        self, sample: Sample, request: Request, rng: np.random.Generator, rival: float
    ) -> list[Fit]:
        trainer, nats = Trainer(self._on_all_rows), -math.log(request.options.delta)
        # Hardly any useful word is shorter than half a nat a weight.
        if kl_inverse(0, (nats + len(trainer.labelled.code.live) / 2) / len(sample)) > rival:
            return []
        start, work = self.weights(request.weights), request.training_work / 6
        if start is None:
            start = trainer.affordable(max(work, costs.TRAINING / 3)).train(work, rng)
        return [self._fit(trainer, trainer.shorten(start, nats, work, rng), request)]

    def _fit(self, trainer: Trainer, weights: Floats, request: Request) -> Fit:
        def evidence(sample: Sample) -> Evidence:
            if isinstance(task := trainer.labelled.task, Classification):
                require_same_classes(self, task.classes, sample.labels)
            on_sample = trainer.on(sample)
            (outputs,) = on_sample.engine.values(weights[None], strict=False)
            return network_evidence(on_sample.labelled, weights, request.options, outputs)

        def install() -> Floats | None:
            vars(self.model).update(vars(trainer.labelled.user_model.model))
            self.store(weights)
            return weights if self.weights() is None else None

        return Fit(evidence, install, trainer.spent)


class BareNetwork(_OnNetwork):
    """An ``EstimatorQNN`` or a ``SamplerQNN``, which holds no weights."""

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, NeuralNetwork)

    @property
    def qnn(self) -> Any:
        return self.model


class NetworkEstimator(_OnNetwork):
    """A ``NeuralNetworkClassifier`` or a ``NeuralNetworkRegressor``, such as a ``VQC``."""

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, TrainableModel)

    def __init__(self, model: Any, adapt: Callable[[Any], Adapter]) -> None:
        super().__init__(model, adapt)
        classifies = isinstance(model, NeuralNetworkClassifier)
        self.task = "classification" if classifies else "regression"
        self._base = NeuralNetworkClassifier if classifies else NeuralNetworkRegressor

    @property
    def qnn(self) -> Any:
        return self.model.neural_network

    @property
    def own_predict(self) -> bool:
        return bool(overridden(self.model, self._base, machine_learning.PREDICTION_METHODS))

    def own_weights(self) -> Any:
        result = machine_learning.fit_result(self.model)
        return None if result is None else self.model.weights

    def store(self, weights: Floats) -> None:
        result = copy.copy(self.model.fit_result)
        result.x, result.fun, result.jac = weights.copy(), None, None
        machine_learning.fit_result.set(self.model, result)

    def follow_network(self, weights: Floats) -> None:
        self.store(weights)
        self.model.initial_point = weights.copy()
        circuit = self.qnn.circuit
        if isinstance(self.model, VQC):
            machine_learning.circuit.set(self.model, circuit)
        if isinstance(self.model, VQC | VQR) and circuit.layout is None:  # routing mixes the parts
            encoding, ansatz = _in_two_parts(circuit, set(self.qnn.input_params))
            machine_learning.feature_map.set(self.model, encoding)
            machine_learning.ansatz.set(self.model, ansatz)

    def run(self, rows: Floats, weights: Floats) -> tuple[Any, Any]:
        if self.own_weights() is None:
            return super().run(rows, weights)
        # The outputs are taken from the very run that predict makes, so the two share their shots.
        seen = []

        def forward(inputs: Any, values: Any) -> Any:
            outputs = self.qnn.forward(inputs, values)
            if np.array_equal(inputs, rows) and np.array_equal(values, weights):
                seen.append(outputs.copy())
            return outputs

        twin = copy.copy(self.model)
        machine_learning.network.set(twin, copy.copy(self.qnn))
        twin.neural_network.forward = forward
        NetworkEstimator(twin, self.adapt).store(weights)
        predicted = twin.predict(rows.copy())
        return seen[0] if seen else self.qnn.forward(rows, weights), predicted

    def ready_for(self, sample: Sample) -> UserModel:
        """Let ``fit`` fix the encoder of the labels, and a ``VQC``'s outputs, in a copy."""
        rows, given = sample.rows(self.qnn.num_inputs), np.asarray(to_numpy(sample.y))
        result = OptimizerResult()
        result.x = np.zeros(self.qnn.num_weights)
        twin, network = copy.copy(self.model), self.qnn
        machine_learning.network.set(twin, copy.copy(network))
        machine_learning.fit_result.set(twin, None)
        machine_learning.minimize.set(twin, lambda objective: result)
        with suppress(MagicBoundsError):  # a regressor has no encoder
            machine_learning.target_encoder.set(
                twin, copy.deepcopy(machine_learning.target_encoder(twin))
            )
        labels = sample.labels
        try:
            twin.fit(rows, labels if given.dtype.kind in "OT" else given)
        except Exception as error:
            raise MagicBoundsError(
                f"The model's own fit() rejects these rows or labels: {error}. check_qnn() names "
                "the common causes."
            ) from error
        delattr(twin, machine_learning.minimize.name)
        if all(
            value is vars(network).get(name) for name, value in vars(twin.neural_network).items()
        ):
            machine_learning.network.set(twin, network)  # fit did not change it
        return NetworkEstimator(twin, self.adapt)


def _in_two_parts(circuit: QuantumCircuit, inputs: set[Any]) -> list[QuantumCircuit]:
    """Cut a circuit at the first rotation behind its inputs. Each part gets the circuit's marks."""
    parts = [circuit.copy_empty_like(), circuit.copy_empty_like()]
    current = parts[0]
    for instruction in circuit.data:
        loads = any(inputs & set(getattr(v, "parameters", ())) for v in instruction.params)
        if loads and current is parts[1]:  # that rotation was a fixed one of the feature map
            parts[0].compose(parts[1], inplace=True)
            parts[1].clear()
        if instruction.params:
            current = parts[0] if loads else parts[1]
        current.append(instruction)
    for part in parts:
        add_marks(part, read_marks(circuit))
    return parts


class QuantumLayer(_OnNetwork, Hybrid):
    """A ``TorchConnector`` or a ``TorchLayer`` on its own."""

    in_torch, hybrid = True, False

    @staticmethod
    def takes(model: Any) -> bool:
        if not (is_module(model) and quantum_layers(model) == [model]):
            return False
        if is_pennylane_layer(model):  # with shots, its outputs are not those of its circuit
            return not (model.qnode.shots or overridden(model, pennylane_layer(), ["forward"]))
        return is_plain_connector(original_class(model))

    @property
    def own_predict(self) -> bool:
        hooks = pytorch.forward_hooks(self.model), pytorch.forward_pre_hooks(self.model)
        return "forward" in vars(self.model) or any(hooks)

    def run(self, rows: Floats, weights: Floats) -> tuple[Any, Any]:
        import torch

        twin = QuantumLayer(copy_module(self.model, {id(self.qnn): self.qnn}), self.adapt)
        twin.store(weights)
        with torch.no_grad():
            return first_output(twin.model(torch.as_tensor(rows))), None
