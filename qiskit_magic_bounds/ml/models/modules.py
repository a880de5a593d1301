"""Any torch module. Only held-out rows can certify it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.fitting.splits import Fit
from qiskit_magic_bounds.ml.fitting.torch_modules import RATES, forward, train_module
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.models.predictors import predicted_evidence
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import (
    as_batch,
    copy_module,
    first_output,
    is_module,
)
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions, read_task
from qiskit_magic_bounds.ml.training_set.labels import (
    looks_like_classes,
    require_same_classes,
    unreachable_classes,
)
from qiskit_magic_bounds.ml.training_set.losses import (
    Classification,
    Task,
    outside_range,
    require_within_range,
)
from qiskit_magic_bounds.ml.training_set.verification import (
    evenly_spaced,
    mismatch,
    random_state_kept,
)
from qiskit_magic_bounds.model.parameters import describe


class Module(Adapter):
    """A module whose layers we do not look into."""

    task: str | None = None
    in_torch = True

    @staticmethod
    def takes(model: Any) -> bool:
        return is_module(model) and not hasattr(model, "predict")

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        if request.weights is not None:
            raise MagicBoundsError("A torch module is certified as it stands. Leave out weights=.")
        task = self.task_on(sample, request.task)

        def runs(some: Sample) -> list[Floats]:
            # One row at a time, since many hybrids are written for no more.
            outputs = self.run_copy(copy_module(self.model).eval(), some)
            require_within_range(task, "held-out" if some.held_out else "training", outputs)
            return [outputs]

        evidence = predicted_evidence(sample, task, runs)
        self._require_row_by_row(sample.take(evenly_spaced(len(sample), 64)))
        if not isinstance(task, Classification):
            return evidence
        return replace(evidence, unreachable=unreachable_classes(self, task.classes, sample.labels))

    def fits(self, sample: Sample, request: Request, rng: np.random.Generator) -> list[Fit]:
        fast, task, fits, kept = self.fast_copy(sample), self.task_on(sample, request.task), [], ""
        if frozen := [name for name, value in fast.named_parameters() if not value.requires_grad]:
            kept = (
                f"The frozen parameters {describe(frozen)} were not trained again. If they were "
                "fitted on these rows, the bound is false: set requires_grad on them."
            )
        for rate in RATES:
            module = copy_module(fast)  # no buffer may remember an earlier run
            train_module(module, as_batch(module, sample.x), sample.labels, task, rate, rng)
            install = partial(self._load, copy.deepcopy(module.state_dict()), training=False)
            fits.append(Fit(partial(self._quick_evidence, module, task), install, kept=kept))
        return fits

    @property
    def num_weights(self) -> int:
        return sum(parameter.numel() for parameter in self.model.parameters())

    def saved_state(self) -> Callable[[], None]:
        return partial(self._load, copy.deepcopy(self.model.state_dict()), self.model.training)

    def fast_copy(self, sample: Sample) -> Any:
        """Give a copy to train."""
        return copy_module(self.model)

    def noiseless_copy(self) -> Any:
        """Give a copy that treats its rows as the module does, but draws no noise of a device."""
        return copy_module(self.model)

    def run_copy(self, module: Any, sample: Sample, *, together: bool = False) -> Floats:
        """Give a row of outputs for each row, and leave the random generators as they were."""
        import torch

        rows, found = as_batch(module, sample.x), []
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices=[]),
            random_state_kept(None),
            progress("Running the module", len(rows)) as advance,
        ):
            try:
                for batch in rows[None] if together else rows[:, None]:
                    found.append(to_numpy(first_output(module(batch))).reshape(len(batch), -1))
                    advance(len(batch))
            except Exception as error:
                raise MagicBoundsError(
                    f"The torch module fails on a row of shape {tuple(rows.shape[1:])}: {error}. "
                    "Pass X as the module takes it, with the samples along the first axis."
                ) from error
        return np.concatenate(found, dtype=float)

    def _load(self, state: dict[str, Any], training: bool) -> None:
        self.model.load_state_dict(state)
        self.model.train(training)

    def _quick_evidence(self, module: Any, task: Task, sample: Sample) -> Evidence:
        """Run a trained copy on all rows at once."""
        import torch

        if isinstance(task, Classification):
            require_same_classes(self, task.classes, sample.labels)
        before = copy.deepcopy(module.state_dict())
        with torch.no_grad():
            outputs = to_numpy(forward(module, as_batch(module, sample.x))).astype(float)
        for name, value in module.state_dict().items():
            if not torch.allclose(value, before[name], 0, 0, equal_nan=True):
                raise MagicBoundsError(
                    f"The module changes its {name} even in eval() mode, so it is no fixed "
                    "function of a row. Update it only while self.training is true."
                )
        if outside_range(task, outputs):
            raise NotApplicableError("its outputs leave label_range. Pass a wider one")
        return predicted_evidence(sample, task, lambda _: [outputs])

    def task_on(self, sample: Sample, options: TaskOptions) -> Task:
        """Fix the loss. The outputs have no known range, unless they are a probability."""
        module, first = copy_module(self.model).eval(), sample.take([0])
        ranges = np.full((self.run_copy(module, first).shape[1], 2), math.nan)
        classifies = options.classifies(None, looks_like_classes(sample.labels, len(ranges)))
        if classifies and len(ranges) == 1 and self._gives_probabilities(module, first):
            ranges[0] = 0, 1
        return read_task(self, sample.labels, ranges, 0.0, options)

    def _gives_probabilities(self, module: Any, first: Sample) -> bool:
        """Tell a probability from a logit, on random parameters and rows and not on the data."""
        rng, like = np.random.default_rng(0), as_batch(module, first.x)
        for _ in range(16):
            for value in module.parameters():
                value.data.copy_(value.new_tensor(rng.uniform(-3, 3, value.shape)))
            row = like.new_tensor(rng.uniform(0.1, 0.9, like.shape))
            if not -1e-6 <= self.run_copy(module, first.with_rows(row)).item() <= 1 + 1e-6:
                return False
        return True

    def _require_row_by_row(self, some: Sample) -> None:
        """Refuse a module that, as it stands, treats a row otherwise than alone in ``eval()``."""
        module = self.noiseless_copy()
        alone = self.run_copy(copy_module(module).eval(), some)
        for together in (True, False):
            try:
                found = self.run_copy(module, some, together=together).reshape(alone.shape)
            except (MagicBoundsError, ValueError):
                continue  # the module takes no batches of this size, so no user passes them
            if not np.allclose(found, alone, 0, 1e-4 * np.abs(alone).max(), equal_nan=True):
                cause = "it is in training mode, or mixes the rows of a batch. Call model.eval()"
                raise mismatch(self.model, "outputs", cause)
