"""The parts of each kind of model that Qiskit Machine Learning offers."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from qiskit_machine_learning.algorithms import (
    QSVC,
    QSVR,
    NeuralNetworkClassifier,
    NeuralNetworkRegressor,
    PegasosQSVC,
    TrainableModel,
)
from qiskit_machine_learning.exceptions import QiskitMachineLearningError
from qiskit_machine_learning.kernels import BaseKernel
from qiskit_machine_learning.neural_networks import NeuralNetwork

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.dependencies import machine_learning, pytorch
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.user_arrays import names_its_values, read_weights

ModelKind = Literal["network", "classifier", "regressor", "connector", "hybrid"]


@dataclass(frozen=True, eq=False)
class UserModel:
    """A user's model that is built on a neural network.

    Attributes:
        model: The user's object.
        kind: A bare ``"network"``, a ``"classifier"``, a ``"regressor"``, a torch ``"connector"``,
            or a ``"hybrid"`` torch module that holds one.
        holder: The object that holds the network and its weights.
    """

    model: Any
    kind: ModelKind
    holder: Any

    @property
    def qnn(self) -> Any:
        """The network."""
        return self.holder if self.kind == "network" else self.holder.neural_network

    @property
    def single_precision(self) -> bool:
        """Whether weights, inputs and outputs pass through 32-bit floats."""
        return self.kind in ("connector", "hybrid")

    @property
    def primitive(self) -> Any:
        """The sampler or the estimator on which the network runs."""
        return getattr(self.qnn, "sampler", None) or self.qnn.estimator

    @property
    def own_predict(self) -> bool:
        """Whether the user's code stands between the network's outputs and the predictions."""
        if self.kind == "connector":
            hooks = pytorch.forward_hooks(self.model), pytorch.forward_pre_hooks(self.model)
            return "forward" in vars(self.model) or any(hooks)
        base = {"classifier": NeuralNetworkClassifier, "regressor": NeuralNetworkRegressor}
        return self.kind in base and bool(
            overridden(self.model, base[self.kind], machine_learning.PREDICTION_METHODS)
        )

    def store(self, weights: Floats) -> None:
        """Put ``weights`` into a fitted model or a torch layer. A bare network holds none."""
        if self.single_precision:
            self.holder.weight.data.copy_(self.holder.weight.new_tensor(weights))
        elif self.kind != "network":
            result = copy.copy(self.model.fit_result)
            result.x, result.fun, result.jac = weights.copy(), None, None
            machine_learning.fit_result.set(self.model, result)

    def weights(self, given: Any = None) -> Floats | None:
        """Give ``given``, checked, or else the model's current weights, if it has any."""
        if given is None and self.single_precision:
            given = self.holder.weight
        elif given is None and self.kind != "network":
            try:
                given = self.model.weights
            except QiskitMachineLearningError:
                return None
        if given is None:
            return None
        if hasattr(given, "columns") and len(given) == 1:  # one row of a table of weights
            given = given.iloc[0]
        if names_its_values(given):
            inputs, own = tuple(self.qnn.input_params), tuple(self.qnn.weight_params)
            return read_weights(given, Parameters(inputs, own, {}, ambiguous=False))
        weights = real_array(to_numpy(given), "weights").ravel()
        if len(weights) != self.qnn.num_weights:
            raise MagicBoundsError(
                f"weights has {len(weights)} entries, but the network has {self.qnn.num_weights} "
                "weights. Pass one for each, in the order of weight_params."
            )
        return weights


def original_class(thing: Any) -> type:
    """Give the class of a network or a kernel, or the one that it had before ``accelerate``."""
    return vars(type(thing)).get("original_class", type(thing))


def is_accelerated(thing: Any) -> bool:
    """Tell whether a network or a kernel computes on our simulator."""
    return original_class(thing) is not type(thing)


def overridden(thing: Any, base: type, methods: Iterable[str]) -> str | None:
    """Name the first of ``methods`` that a subclass of ``base``, or the object itself, replaces."""
    kind = original_class(thing)
    for name in methods:
        if name in vars(thing) or getattr(kind, name, None) is not getattr(base, name, None):
            return name
    return None


def is_kernel_model(model: Any) -> bool:
    """Tell whether ``model`` is a quantum kernel or a support vector machine on one."""
    return isinstance(model, BaseKernel | QSVC | QSVR | PegasosQSVC)


def read_user_model(model: Any) -> UserModel:
    """Find the network inside a model."""
    if isinstance(model, NeuralNetwork):
        return UserModel(model, "network", model)
    if isinstance(model, TrainableModel):
        classifies = isinstance(model, NeuralNetworkClassifier)
        return UserModel(model, "classifier" if classifies else "regressor", model)
    if (torch := sys.modules.get("torch")) and isinstance(model, torch.nn.Module):
        from qiskit_machine_learning.connectors import TorchConnector

        found = [module for module in model.modules() if isinstance(module, TorchConnector)]
        if len(found) != 1:
            raise MagicBoundsError(
                f"The torch module holds {len(found)} TorchConnectors. Pass a module with exactly "
                "one, or each connector on its own."
            )
        alone = found[0] is model and type(model).forward is TorchConnector.forward
        return UserModel(model, "connector" if alone else "hybrid", found[0])
    raise MagicBoundsError(
        f"The model is a {type(model).__name__}. Pass an EstimatorQNN, SamplerQNN, VQC, VQR, "
        "NeuralNetworkClassifier, NeuralNetworkRegressor, TorchConnector, QSVC, PegasosQSVC or "
        "quantum kernel. For a plain circuit, call analyze()."
    )


def copy_module(module: Any, memo: dict[int, Any] | None = None) -> Any:
    """Copy a torch module deeply, even one that keeps tensors from its last ``forward``."""
    import torch

    kept = (value for part in module.modules() for value in vars(part).values())
    inner = [t for t in kept if isinstance(t, torch.Tensor) and not t.is_leaf]
    memo = {} if memo is None else memo
    memo.update({id(tensor): tensor.detach().clone() for tensor in inner})
    return copy.deepcopy(module, memo)


def takes_indices(module: Any, rows: Any) -> bool:
    """Tell whether ``rows`` are integers that a torch module looks up in an embedding."""
    import torch

    embeds = any(
        isinstance(m, torch.nn.Embedding | torch.nn.EmbeddingBag) for m in module.modules()
    )
    return embeds and np.asarray(to_numpy(rows)).dtype.kind in "iu"


def to_numpy(values: Any) -> Any:
    """Turn a torch tensor or a sparse array into a NumPy array, and leave the rest as it is."""
    if hasattr(values, "detach"):
        return values.detach().cpu().numpy()
    return np.asarray(values.todense()) if hasattr(values, "todense") else values


def read_rows(values: Any, num_inputs: int | None, name: str = "X") -> Floats:
    """Copy samples into an array with a row for each, and ``num_inputs`` columns if that is set."""
    rows = real_array(to_numpy(values), name)
    if rows.ndim == 0 or not len(rows):
        raise MagicBoundsError(f"{name} has no samples. Pass an array with a row for each sample.")
    if rows.ndim == 1 and num_inputs == 1:
        rows = rows[:, None]
    if num_inputs is not None and rows.shape[1:] != (num_inputs,):
        raise MagicBoundsError(
            f"{name} has shape {rows.shape}, but the model has {num_inputs} inputs. Pass a row for "
            "each sample and a column for each input."
        )
    return rows
