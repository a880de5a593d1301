"""Training a torch module from a fresh start, with Adam."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import first_output
from qiskit_magic_bounds.ml.training_set.losses import Task

_STEPS, _BATCH = 250, 64
#: Adam's learning rate in each run.
RATES = (0.05, 0.01)


def train_module(
    module: Any, rows: Any, labels: NDArray[Any], task: Task, rate: float, rng: np.random.Generator
) -> None:
    """Draw a module's parameters anew, train them, and leave it in ``eval()`` mode."""
    import torch

    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    if not trainable:
        raise MagicBoundsError("The module has nothing to train. Call certify() with holdout=.")
    if len(rows) < 2:  # batch normalisation needs two
        raise MagicBoundsError("There are too few rows to train on a part of them. Pass more.")
    optimizer = torch.optim.Adam(trainable, rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**62)))
        for layer in module.train().modules():
            layer.training = not _is_frozen(layer)
            if layer.training:
                _restart(layer)
        for _ in range(_STEPS):
            batch = rng.permutation(len(rows))[:_BATCH]
            outputs = forward(module, rows[batch])
            _, slopes = task.on(labels[batch]).smooth(to_numpy(outputs), 0.25)
            optimizer.zero_grad()
            outputs.backward(
                outputs.new_tensor(slopes * task.row_weights[batch, None] / len(batch))
            )
            optimizer.step()
            schedule.step()
    module.eval()


def forward(module: Any, batch: Any) -> Any:
    """Give a row of outputs for each row. Many hybrids take only one row at a time."""
    import torch

    with suppress(RuntimeError, ValueError, IndexError):
        outputs = first_output(module(batch))
        if len(outputs) == len(batch):
            return outputs.reshape(len(batch), -1)
    return torch.stack([first_output(module(row[None])).ravel() for row in batch])


def _restart(layer: Any) -> None:
    """Draw a layer's trainable parameters anew, since their values may have seen any row."""
    own = list(layer.parameters(recurse=False))
    frozen = [
        (parameter, parameter.data.clone()) for parameter in own if not parameter.requires_grad
    ]
    for parameter in own:
        parameter.data.uniform_(-1, 1)
    if hasattr(layer, "reset_parameters") and not list(layer.children()):
        layer.reset_parameters()
    if hasattr(layer, "reset_running_stats"):
        layer.reset_running_stats()
    for parameter, value in frozen:
        parameter.data.copy_(value)


def _is_frozen(layer: Any) -> bool:
    own = list(layer.parameters(recurse=False))
    return bool(own) and not any(parameter.requires_grad for parameter in own)
