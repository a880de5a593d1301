"""Parameters of a torch module that get no gradient, found by running a copy of it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from qiskit_machine_learning.neural_networks import SamplerQNN

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted, stand_in_network, without_trace
from qiskit_magic_bounds.ml.reading.tables import read_rows
from qiskit_magic_bounds.ml.reading.torch_modules import (
    copy_module,
    is_pennylane_layer,
    takes_indices,
    weight_tensors,
)
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.model.parameters import describe

_INPUT_GRADIENTS = "Pass input_gradients=True to the network."
# The trial's batch, and its number of passes: a layer of zeros hides those before it for one.
_ROWS, _PASSES = 32, 4
# How far a parameter that starts at zero moves after a pass, as it would in training.
_STEP = 0.1


def torch_faults(user_model: UserModel, x: Any) -> Iterator[Finding]:
    """Check that the loss reaches each parameter that should train."""
    import torch

    module, weight = user_model.model, _first_weight(user_model)
    named = dict(module.named_parameters())
    trained = [name for name, value in named.items() if value.requires_grad]
    if not weight.requires_grad:
        yield Finding(
            "frozen_weights",
            "warning" if trained else "error",
            "The quantum layer's weights have requires_grad=False, so they do not train. Call "
            "requires_grad_() on the TorchConnector.",
        )
    elif weight.dim() != 1 and not is_pennylane_layer(user_model.holder):
        message = (
            f"initial_weights has the shape {tuple(weight.shape)}, so backward() fails. Pass the "
            "TorchConnector a flat array."
        )
        yield Finding("initial_point", "error", message)
        return
    if not user_model.hybrid or not trained:
        return
    yield from _unregistered_faults(module)
    rows = _guessed_rows(user_model) if x is None else read_rows(x, None)
    batch = _sample_batch(module, rows, x)
    try:
        run = _try_module(user_model, batch, _passes_gradients(user_model))
        possible = run if _passes_gradients(user_model) else _try_module(user_model, batch, True)
    except Exception as error:
        yield from _untried_faults(user_model, trained, None if x is None else error)
        return
    yield from _slope_faults(user_model, trained, run, possible.slopes)
    if x is not None and len(rows) > 1 and not run.inputs_vary:
        only_path = (
            isinstance(module, torch.nn.Sequential) and user_model.holder in module.children()
        )
        yield Finding(
            "identical_samples",
            "error" if only_path else "warning",
            "The quantum layer gets the same inputs for all rows of X: they are equal, or the "
            "layers before it lose their differences. Scale X, and look for a saturated "
            "activation, or a softmax or a norm over a single feature.",
        )


def _first_weight(user_model: UserModel) -> Any:
    return next(iter(weight_tensors(user_model.holder).values()))


def _passes_gradients(user_model: UserModel) -> bool:
    """Tell whether gradients pass through the quantum layer to its inputs."""
    return is_pennylane_layer(user_model.holder) or bool(user_model.qnn.input_gradients)


def _slope_faults(
    user_model: UserModel, trained: list[str], run: Run, possible: dict[str, bool | None]
) -> Iterator[Finding]:
    """Compare the gradients with those that are ``possible`` with ``input_gradients=True``."""
    qnn, named = user_model.qnn, dict(user_model.model.named_parameters())
    if cut := [name for name in trained if possible[name] and not run.slopes[name]]:
        yield Finding(
            "input_gradients",
            "error",
            f"The layers before the quantum one get no gradient, so {describe(cut)} never train. "
            f"{_INPUT_GRADIENTS} To keep them fixed, call requires_grad_(False) on them.",
        )
    elif run.fed and not _passes_gradients(user_model):
        message = (
            "Parameters that train feed the quantum layer, and their gradient leaves out the path "
            f"through it. {_INPUT_GRADIENTS}"
        )
        yield Finding("input_gradients", "warning", message)
    own = [name for name in trained if named[name] is _first_weight(user_model)]
    if own and possible[own[0]] and isinstance(qnn, SamplerQNN) and run.only_summed:
        message = (
            "The module uses only the sum of the sampler's outputs, which is always 1, so no "
            f"gradient reaches {own[0]}. Use one output, or pass them all to the next layer."
        )
        yield Finding("no_gradient", "error", message)
    # A sound layer can have one parameter whose gradient is zero, as a bias before a batch norm.
    # So a zero counts only in the quantum weights, or where the whole layer has no other value.
    moving_layers = {name.rpartition(".")[0] for name in trained if possible[name]}
    lost = [
        name
        for name in trained
        if possible[name] is None
        or name.rpartition(".")[0] not in moving_layers
        or (name in own and not possible[name])
    ]
    if lost:
        yield Finding(
            "no_gradient",
            "error" if set(own) & set(lost) else "warning",
            f"No gradient reaches {describe(lost)}. Use each layer in forward(), and remove what "
            "cuts it off: detach(), torch.tensor(), NumPy, rounding, argmax, a softmax over a "
            "single output, or an activation that unscaled inputs saturate.",
        )


def _unregistered_faults(module: Any) -> Iterator[Finding]:
    """Name the plain containers that hold layers which ``parameters()`` does not list."""
    import torch

    listed, names = set(module.parameters()), []
    for path, part in module.named_modules():
        for name, held in vars(part).items():
            items = held.values() if isinstance(held, dict) else held
            if isinstance(held, list | tuple | dict) and any(
                value.requires_grad and value not in listed
                for item in items
                if isinstance(item, torch.nn.Module)
                for value in item.parameters()
            ):
                names.append(f"{path}.{name}".lstrip("."))
    if names:
        message = (
            f"The layers in {describe(names)} are missing from parameters(), so an optimizer "
            "never trains them. Hold them in a torch.nn.ModuleList or ModuleDict."
        )
        yield Finding("unregistered_layers", "warning", message)


def _untried_faults(
    user_model: UserModel, trained: list[str], error: Exception | None
) -> Iterator[Finding]:
    """For a module that could not be run, name the layers that may precede the quantum one."""
    import torch

    if error is not None:
        # A TypeError may only mean that forward() takes further arguments.
        yield Finding(
            "module_fails",
            "warning" if isinstance(error, TypeError) else "error",
            f"A copy of the module fails on some rows of X ({quoted(error)}). Pass X as the "
            "module takes it, and match each layer's width and dtype to the one before; the "
            f"quantum layer takes {user_model.qnn.num_inputs} inputs and gives float32.",
        )
    names = list(dict(user_model.model.named_parameters()))
    values = user_model.model.parameters()
    place = next(j for j, value in enumerate(values) if value is _first_weight(user_model))
    later = [] if isinstance(user_model.model, torch.nn.Sequential) else names[place + 1 :]
    earlier = [name for name in (*names[:place], *later) if name in trained]
    if earlier and not _passes_gradients(user_model):
        yield Finding(
            "input_gradients",
            "warning",
            f"If they feed the quantum layer, {describe(earlier)} get no gradient. "
            f"{_INPUT_GRADIENTS} With X, the check can tell.",
        )


@dataclass
class Run:
    """What the passes through a copy of the module have shown.

    Attributes:
        slopes: For each parameter, whether its gradient is not zero; ``None`` if it has none.
        fed: Whether something that trains feeds the quantum layer.
        inputs_vary: Whether the quantum layer got different inputs for two rows.
        only_summed: Whether the module weighs all that layer's outputs alike, if that was seen.
    """

    slopes: dict[str, bool | None] = field(default_factory=dict)
    fed: bool = False
    inputs_vary: bool = False
    only_summed: bool | None = None


def _guessed_rows(user_model: UserModel) -> Floats:
    """Draw rows as wide as the first layer that states its width."""
    for layer in user_model.model.modules():
        if layer is user_model.holder or hasattr(layer, "in_features"):
            break
    width = getattr(layer, "in_features", user_model.qnn.num_inputs)
    return np.random.default_rng(0).uniform(-1, 1, (_ROWS, width))


def _sample_batch(module: Any, rows: Floats, x: Any) -> Any:
    """Make a tensor of some rows. If X is a tensor, the module gets it in that very type."""
    import torch

    first, rows = next(module.parameters()), rows[:: 1 + (len(rows) - 1) // _ROWS]
    dtype = torch.long if x is not None and takes_indices(module, x) else first.dtype
    return torch.tensor(rows, dtype=x.dtype if torch.is_tensor(x) else dtype, device=first.device)


def _try_module(user_model: UserModel, batch: Any, input_gradients: bool) -> Run:
    """Run a copy forward and backward, with random arrays in place of the network's results."""
    import torch

    qnn, run = stand_in_network(user_model.qnn), Run()
    qnn.input_gradients = input_gradients
    seen: list[Any] = []

    def on_gradient(gradient: Any) -> None:
        if gradient is not None and run.only_summed is not False:
            dense = gradient.to_dense()
            run.only_summed = bool((dense == dense[..., :1]).all())

    def on_forward(_layer: Any, arguments: tuple[Any, ...], output: Any) -> None:
        inputs = arguments[0] if arguments and qnn.num_inputs else None
        if isinstance(inputs, torch.Tensor):
            run.fed |= inputs.requires_grad
            seen.extend(inputs.detach().reshape(-1, qnn.num_inputs))
        if output.requires_grad:
            output.register_hook(on_gradient)

    def train(module: Any, batches: list[Any]) -> None:
        for _ in range(_PASSES):
            seen.clear()
            _backpropagate(module, batches)
            run.inputs_vary |= len(seen) < 2 or not all(torch.equal(seen[0], row) for row in seen)
            for value in module.parameters():
                if value.grad is not None and not value.any():
                    value.data += _STEP * torch.randn_like(value)

    with without_trace(), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        copies = {id(user_model.qnn): qnn}
        module = copy_module(user_model.model, copies)
        copies[id(user_model.holder)].register_forward_hook(on_forward)
        module.zero_grad(set_to_none=True)
        try:
            train(module, [batch])
        except (RuntimeError, ValueError, IndexError):  # many hybrids take one row at a time
            try:
                train(module.eval(), list(batch[:, None]))
            except (RuntimeError, ValueError, IndexError):
                train(module, list(batch))
    run.slopes = {
        name: None if value.grad is None else bool(value.grad.to_dense().any())
        for name, value in module.named_parameters()
    }
    return run


def _backpropagate(module: Any, batches: list[Any]) -> None:
    import torch

    for batch in batches:
        result = module(batch)
        parts = result.values() if isinstance(result, dict) else result
        for output in [result] if isinstance(result, torch.Tensor) else parts:
            if isinstance(output, torch.Tensor) and output.requires_grad:
                dense = output.to_dense()
                (dense * torch.randn_like(dense)).sum().backward(retain_graph=True)
