"""Parameters of a torch module that get no gradient, found by running a copy of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from qiskit_machine_learning.neural_networks import SamplerQNN

from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted
from qiskit_magic_bounds.ml.checks.torch_trial import Run, guessed_rows, sample_batch, try_module
from qiskit_magic_bounds.ml.reading.tables import read_rows
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer, weight_tensors
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.model.parameters import describe

_INPUT_GRADIENTS = "Pass input_gradients=True to the network."


def torch_faults(user_model: UserModel, x: Any) -> Iterator[Finding]:
    """Check that the loss reaches each parameter that should train."""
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
    rows = guessed_rows(user_model) if x is None else read_rows(x, None)
    batch = sample_batch(module, rows, x)
    try:
        run = try_module(user_model, batch, _passes_gradients(user_model))
        possible = run if _passes_gradients(user_model) else try_module(user_model, batch, True)
    except Exception as error:
        yield from _untried_faults(user_model, trained, None if x is None else error)
        return
    yield from _slope_faults(user_model, trained, run, possible.slopes)
    varied = bool((batch != batch[:1]).any()) or not np.ptp(rows, axis=0).any()
    if x is not None and len(rows) > 1 and varied and not run.inputs_vary:
        yield _same_inputs(user_model)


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
    # One parameter can have a gradient of zero in a sound layer, as a bias before a batch norm.
    moving = {name.rpartition(".")[0] for name in trained if possible[name]}
    still = [name for name in trained if name.rpartition(".")[0] not in moving]
    own = [name for name in own if not possible[name]]
    if lost := [name for name in trained if name in (*own, *still) or possible[name] is None]:
        yield Finding(
            "no_gradient",
            "error" if own else "warning",
            f"No gradient reaches {describe(lost)}. Use each layer in forward(), and remove what "
            "cuts it off: detach(), torch.tensor(), NumPy, rounding, argmax, a softmax over a "
            "single output, or an activation that unscaled inputs saturate.",
        )


def _same_inputs(user_model: UserModel) -> Finding:
    import torch

    module = user_model.model
    only_path = isinstance(module, torch.nn.Sequential) and user_model.holder in module.children()
    return Finding(
        "identical_samples",
        "error" if only_path else "warning",
        "The quantum layer gets the same inputs for all rows of X: they are equal, or the layers "
        "before it lose their differences. Scale X, and look for a saturated activation, or a "
        "softmax or a norm over a single feature.",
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
