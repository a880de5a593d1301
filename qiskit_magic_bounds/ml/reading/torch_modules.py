"""Torch modules, and the quantum layers in them: Qiskit's connectors and PennyLane's layers."""

from __future__ import annotations

import copy
import inspect
import math
import sys
from typing import Any

import numpy as np
from qiskit.circuit import Parameter
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.primitives import QMLEstimator

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.tables import read_rows, to_numpy
from qiskit_magic_bounds.model.qnodes.convert import from_pennylane
from qiskit_magic_bounds.model.qnodes.symbols import cut


def is_module(model: Any) -> bool:
    """Tell whether ``model`` is a torch module, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module)


def is_pennylane_layer(thing: Any) -> bool:
    """Tell whether ``thing`` is a ``TorchLayer``, without importing PennyLane."""
    return "pennylane.qnn.torch" in sys.modules and isinstance(thing, pennylane_layer())


def pennylane_layer() -> type:
    """Give the class ``TorchLayer``, once PennyLane has been imported."""
    layer: type = sys.modules["pennylane.qnn.torch"].TorchLayer
    return layer


def is_plain_connector(kind: type) -> bool:
    """Tell whether a class has the ``forward`` of ``TorchConnector``, without importing torch."""
    module = sys.modules.get("qiskit_machine_learning.connectors.torch_connector")
    return module is not None and getattr(kind, "forward", None) is module.TorchConnector.forward


def quantum_layers(module: Any) -> list[Any]:
    """List the quantum layers of a module."""
    from qiskit_machine_learning.connectors import TorchConnector

    return [m for m in module.modules() if isinstance(m, TorchConnector) or is_pennylane_layer(m)]


def weight_tensors(layer: Any) -> dict[str, Any]:
    """Give a quantum layer's parameters by name, in the order of its network's weights."""
    if not is_pennylane_layer(layer):
        return {"weight": layer.weight}
    order = list(inspect.signature(layer.qnode.func).parameters)
    listed = [name for name in order if name in layer.qnode_weights]
    return {name: layer.qnode_weights[name] for name in (*listed, *layer.qnode_weights)}


def network_of(layer: Any, num_inputs: int) -> EstimatorQNN:
    """Convert a ``TorchLayer``, for rows of so many inputs, into a network with its outputs."""
    shapes = {name: tuple(tensor.shape) for name, tensor in weight_tensors(layer).items()}

    # The layer says which argument is its input, so the names must not decide.
    def function(x: Any, weights: Any) -> Any:
        values = dict(zip(shapes, cut(weights, list(shapes.values())), strict=True))
        return layer.qnode.func(**{layer.input_arg: x}, **values)

    qnode = copy.copy(layer.qnode)
    qnode.func = function
    rng = np.random.default_rng(1)
    row = np.random.default_rng(0).uniform(0.1, 0.9, num_inputs)
    row /= np.linalg.norm(row) if num_inputs > 1 else 1  # amplitudes have to be normalised
    weights = rng.uniform(0.1, 0.9, sum(map(math.prod, shapes.values())))
    try:
        circuit, observables = from_pennylane(qnode, row, weights)
    except MagicBoundsError as error:
        try:  # a function that is written for batches needs one
            circuit, observables = from_pennylane(qnode, row[None], weights)
        except MagicBoundsError:
            raise error from None
    # An argument that the function does not use is no parameter of the circuit.
    used = {parameter.name: parameter for parameter in circuit.parameters}
    inputs, trainable = (
        [used.get(f"{name}[{j}]") or Parameter(f"{name}[{j}]") for j in range(count)]
        for name, count in (("x", num_inputs), ("w", len(weights)))
    )
    for parameter in (*inputs, *trainable):
        if parameter.name not in used:
            circuit.rz(0 * parameter, 0)
    return EstimatorQNN(
        circuit=circuit,
        observables=observables,
        input_params=inputs,
        weight_params=trainable,
        estimator=QMLEstimator(),
    )


def copy_module(module: Any, memo: dict[int, Any] | None = None) -> Any:
    """Copy a torch module deeply, even one that keeps tensors from its last ``forward``."""
    import torch

    kept = (value for part in module.modules() for value in vars(part).values())
    inner = [t for t in kept if isinstance(t, torch.Tensor) and not t.is_leaf]
    memo = {} if memo is None else memo
    memo.update({id(tensor): tensor.detach().clone() for tensor in inner})
    return copy.deepcopy(module, memo)


def as_batch(module: Any, x: Any) -> Any:
    """Make a tensor of the user's rows, in the type that the module takes."""
    import torch

    like = next(module.parameters(), torch.zeros(0))
    embeddings = torch.nn.Embedding | torch.nn.EmbeddingBag  # which take integers as they are
    embeds = any(isinstance(layer, embeddings) for layer in module.modules())
    dtype = torch.long if embeds and np.asarray(to_numpy(x)).dtype.kind in "iu" else like.dtype
    return torch.as_tensor(read_rows(x, None), dtype=dtype, device=like.device)


def first_output(result: Any) -> Any:
    """Give what a module returns as a dense tensor. Of a tuple, that is the first entry."""
    return (result[0] if isinstance(result, tuple | list) else result).to_dense()
