"""Candidates for a torch module in which classical layers surround the network."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.fitting.splits import Candidate, Split, best_of
from qiskit_magic_bounds.ml.reading.own_work import require_time, row_work
from qiskit_magic_bounds.ml.reading.qnn import read_network
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import (
    as_batch,
    copy_module,
    first_output,
    is_pennylane_layer,
    quantum_layers,
)
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.labels import misses_a_class
from qiskit_magic_bounds.ml.training_set.losses import Classification, Task, outside_range
from qiskit_magic_bounds.model.parameters import describe

_STEPS, _BATCH = 250, 64
#: Adam's learning rate in each run from a fresh start.
_RATES = (0.05, 0.01)


class ModuleLearner:
    """Trains a copy of a module with Adam.

    Args:
        user_model: The module.
        fast: A copy of it, on the simulator if that can be.
        sample: The rows and their labels.
        task: The loss on those.
        budget: The user's ``budget=``.
    """

    all_rows_share = 0.0

    def __init__(
        self,
        user_model: UserModel,
        fast: UserModel,
        sample: Sample,
        task: Task,
        budget: float | None,
    ) -> None:
        self._user_model, self._task, self._original = user_model, task, fast.model
        self._rows, self._labels = as_batch(fast.model, sample.x), sample.labels
        self._module, qnn = fast.model, fast.qnn
        if not is_pennylane_layer(fast.holder):  # that one sees to it itself
            qnn.input_gradients = self._feeds_quantum_layer()  # or those layers would not train
        runs = len(_RATES) * _STEPS * min(_BATCH, len(sample))
        shifts = 1 + 2 * (qnn.num_weights + qnn.num_inputs)
        require_time(
            runs * shifts * row_work(read_network(qnn), fast.primitive),
            budget,
            "Training the module on its own primitive",
            "Remove the cause that accelerate(module) names",
        )

    def _feeds_quantum_layer(self) -> bool:
        """Tell whether a layer that trains comes before the quantum one."""
        import torch

        module = copy_module(self._original).eval()
        fed: list[bool] = []
        [layer] = quantum_layers(module)
        layer.register_forward_pre_hook(lambda _, given: fed.extend(x.requires_grad for x in given))
        with torch.enable_grad(), torch.random.fork_rng(devices=[]):
            module(self._rows[:1])
        return any(fed)

    def on_all_rows(self, share: float, delta: float, rival: float) -> None:
        """Give nothing, since no theorem here covers classical layers."""

    def on_split(self, split: Split, share: float, delta: float) -> Candidate | None:
        """Train from fresh starts on one part, and let the other part choose."""
        import torch

        if len(split.training) < 2:  # batch normalisation needs two
            return None
        states, losses, task = [], [], self._task
        if isinstance(task, Classification) and misses_a_class(
            self._user_model, task.classes, self._labels, split.training
        ):
            return None  # the held-out rows would decide what the outputs mean
        for rate in _RATES:
            self._module = copy_module(self._original)  # no buffer may remember an earlier run
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(int(split.rng.integers(2**62)))
                self._restart()
                self._train(split, rate)
            states.append(copy.deepcopy(self._module.eval().state_dict()))
            with torch.no_grad():
                outputs = to_numpy(self._forward(self._rows)).astype(float)
            losses.append(
                np.ones(len(outputs)) if outside_range(task, outputs) else task.losses(outputs)
            )
            for name, value in self._module.state_dict().items():
                if not torch.allclose(value, states[-1][name], 0, 0, equal_nan=True):
                    raise MagicBoundsError(
                        f"The module changes its {name} even in eval() mode, so it is no fixed "
                        "function of a row. Update it only while self.training is true."
                    )
        table, share = np.array(losses), share / len(_RATES)
        nats = -math.log(share * delta)
        means, binary = table[:, split.held].mean(axis=1), isinstance(task, Classification)
        best, bound = best_of(means, len(split.held), nats, binary=binary)

        def install() -> None:
            self._user_model.model.load_state_dict(states[best])
            self._user_model.model.eval()

        how, kept = f"the best of {len(table)} runs on the other {len(split.training)}", ""
        if frozen := [name for name, p in self._module.named_parameters() if not p.requires_grad]:
            how += ", with frozen layers that are taken to have seen none of the samples"
            kept = (
                f"The frozen parameters {describe(frozen)} were not trained again. If they were "
                "fitted on these rows, the bound is false: set requires_grad on them."
            )
        error, guess = float(table[best].mean()), task.guess / task.cap
        return Candidate(bound, error, guess, install, share, split.held, how, kept)

    def _restart(self) -> None:
        """Draw every trainable parameter anew, since its present value may have seen any row."""
        for layer in self._module.modules():
            own = list(layer.parameters(recurse=False))
            if _is_frozen(layer):
                continue
            frozen = [(p, p.data.clone()) for p in own if not p.requires_grad]
            for parameter in own:
                parameter.data.uniform_(-1, 1)
            if hasattr(layer, "reset_parameters") and not list(layer.children()):
                layer.reset_parameters()
            if hasattr(layer, "reset_running_stats"):
                layer.reset_running_stats()
            for parameter, value in frozen:
                parameter.data.copy_(value)

    def _train(self, split: Split, rate: float) -> None:
        import torch

        trainable = [p for p in self._module.parameters() if p.requires_grad]
        if not trainable:
            raise MagicBoundsError("The module has nothing to train. Call certify() with holdout=.")
        optimizer = torch.optim.Adam(trainable, rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
        for layer in self._module.train().modules():
            layer.training = not _is_frozen(layer)
        for _ in range(_STEPS):
            batch = split.rng.permutation(split.training)[:_BATCH]
            outputs = self._forward(self._rows[batch])
            slopes = self._task.on(self._labels[batch]).smooth(to_numpy(outputs), 0.25)[1]
            optimizer.zero_grad()
            outputs.backward(outputs.new_tensor(slopes / len(batch)))
            optimizer.step()
            schedule.step()

    def _forward(self, batch: Any) -> Any:
        """Give a row of outputs for each row. Many hybrids take only one row at a time."""
        import torch

        with suppress(RuntimeError, ValueError, IndexError):
            outputs = first_output(self._module(batch))
            if len(outputs) == len(batch):
                return outputs.reshape(len(batch), -1)
        return torch.stack([first_output(self._module(row[None])).ravel() for row in batch])


def _is_frozen(layer: Any) -> bool:
    own = list(layer.parameters(recurse=False))
    return bool(own) and not any(parameter.requires_grad for parameter in own)
