"""The parts of a model that is built on a network, and what the user has replaced in it."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from qiskit_machine_learning.kernels import BaseKernel
from qiskit_machine_learning.neural_networks import NeuralNetwork

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.user_arrays import names_its_values, read_weights


class UserModel(ABC):
    """A user's model that is built on a neural network. The adapters say what each kind has.

    Attributes:
        model: The user's object.
        task: ``"classification"`` or ``"regression"`` if the model has ``fit`` and ``predict``.
        in_torch: Whether it is a torch module, so that its numbers pass through 32-bit floats.
        hybrid: Whether classical layers surround the network.
    """

    model: Any
    task: str | None = None
    in_torch = False
    hybrid = False

    @property
    @abstractmethod
    def qnn(self) -> Any:
        """The network."""

    @property
    def holder(self) -> Any:
        """The object that holds the network and its weights."""
        return self.model

    @property
    def primitive(self) -> Any:
        """The sampler or the estimator on which the network runs."""
        return getattr(self.qnn, "sampler", None) or self.qnn.estimator

    @property
    def own_predict(self) -> bool:
        """Whether the user's code stands between the network's outputs and the predictions."""
        return False

    def own_weights(self) -> Any:
        """Give the weights that the model holds, if it holds any."""
        return None

    def store(self, weights: Floats) -> None:  # noqa: B027
        """Put ``weights`` into the model, if it can hold them."""

    def follow_network(self, weights: Floats) -> None:  # noqa: B027
        """Bring the model in line with a new circuit in its network, which has these weights."""

    def classical_layers(self, sample: Sample) -> Any:
        """Give a hybrid model's ``ClassicalLayers`` on some rows, and ``None`` for any other."""
        return None

    def run(self, rows: Floats, weights: Floats) -> tuple[Any, Any]:
        """Give the network's own outputs, and the model's predictions if it makes any."""
        return self.qnn.forward(rows, weights), None

    def ready_for(self, sample: Sample) -> UserModel:
        """Give a copy in the state that ``fit`` leaves on these rows, but with no training."""
        return self

    def weights(self, given: Any = None) -> Floats | None:
        """Give ``given``, checked, or else the model's current weights, if it has any."""
        given = self.own_weights() if given is None else given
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

    def trained_weights(self, given: Any = None) -> Floats:
        """Give the same, and refuse a model that has none."""
        weights = self.weights(given)
        if weights is None:
            cause = "is not fitted. Call fit first, or" if self.task else "holds no weights, so"
            raise MagicBoundsError(
                f"The {type(self.model).__name__} {cause} pass the trained ones as weights=."
            )
        return weights


def original_class(thing: Any) -> type:
    """Give the class of a network or a kernel, or the one that it had before ``accelerate``."""
    return vars(type(thing)).get("original_class", type(thing))


def is_accelerated(thing: Any) -> bool:
    """Tell whether a network or a kernel computes on our simulator."""
    return original_class(thing) is not type(thing)


def sampling_of(thing: Any) -> tuple[int, np.random.Generator | None]:
    """Give the ``shots=`` with which a network or a kernel was accelerated, and its generator."""
    return getattr(thing, "_sampling", (False, None))


def overridden(thing: Any, base: type, methods: Iterable[str]) -> str | None:
    """Name the first of ``methods`` that a subclass of ``base``, or the object itself, replaces."""
    kind = original_class(thing)
    for name in methods:
        if name in vars(thing) or getattr(kind, name, None) is not getattr(base, name, None):
            return name
    return None


def quantum_parts(model: Any, also: type = NeuralNetwork) -> list[Any]:
    """List the networks, kernels and PennyLane's layers in a model, and ``also`` another class."""
    parts, seen, stack = [], set(), [model]
    while stack:
        thing = stack.pop()
        if id(thing) in seen:
            continue
        seen.add(id(thing))
        if isinstance(thing, NeuralNetwork | BaseKernel | also) or is_pennylane_layer(thing):
            parts.append(thing)
        else:
            stack += [part for _, part in contents(thing)]
    return parts


def contents(thing: Any) -> list[tuple[str, Any]]:
    """List what a deep copy of ``thing`` would copy too, with the names that it has."""
    if isinstance(thing, dict):
        return [(key if isinstance(key, str) else "", value) for key, value in thing.items()]
    if isinstance(thing, list | tuple | set | frozenset):
        return [("", item) for item in thing]
    if isinstance(thing, partial):
        return [*contents((thing.func, *thing.args)), *thing.keywords.items()]
    if inspect.ismethod(thing):
        return [("", thing.__self__)]
    if inspect.isclass(thing) or inspect.ismodule(thing) or inspect.isroutine(thing):
        return []
    return list(getattr(thing, "__dict__", {}).items())
