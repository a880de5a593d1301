"""Torch modules in which classical layers surround the quantum one."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.accelerate import accelerate
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.certificates.records import HYBRID
from qiskit_magic_bounds.ml.fitting.splits import Learner
from qiskit_magic_bounds.ml.fitting.torch_modules import ModuleLearner
from qiskit_magic_bounds.ml.models.adapter import Request
from qiskit_magic_bounds.ml.models.modules import InModule, run_module
from qiskit_magic_bounds.ml.models.predictors import predicted_evidence
from qiskit_magic_bounds.ml.reading.own_work import require_time, row_work
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.torch_modules import (
    as_batch,
    copy_module,
    is_module,
    is_pennylane_layer,
    quantum_layers,
)
from qiskit_magic_bounds.ml.training_set.choose_loss import read_task
from qiskit_magic_bounds.ml.training_set.labels import looks_like_classes, unreachable_classes
from qiskit_magic_bounds.ml.training_set.losses import Classification, Task, require_within_range
from qiskit_magic_bounds.ml.training_set.verification import (
    POOLED,
    evenly_spaced,
    mismatch,
    random_state_kept,
)
from qiskit_magic_bounds.report.options import Options

_MOST_OUTPUTS = 16
# The work of one call of a small module, without its circuit.
_MODULE_CALL = 3e5


class Hybrid(InModule):
    """A module that only held-out rows can certify."""

    hybrid = True

    @staticmethod
    def takes(model: Any) -> bool:
        return is_module(model) and bool(quantum_layers(model) or not hasattr(model, "predict"))

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        if request.weights is not None:
            raise MagicBoundsError("A hybrid model is certified as it stands. Leave out weights=.")
        self.quantum_part(sample)
        network, options = read_network(self.qnn), request.options
        if network.readout and network.readout.pooled:
            raise MagicBoundsError(f"No guarantee holds for this module: {POOLED}.")
        self._require_time(len(sample), options.budget)
        task = self._task(sample, request)

        def runs(some: Sample) -> list[Floats]:
            self._require_time(len(some), options.budget)
            outputs = self._outputs(some)
            require_within_range(task, "held-out" if some.held_out else "training", outputs)
            return [outputs]

        evidence = predicted_evidence(sample, task, runs)
        self._require_row_by_row(network, sample)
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
        classes = task.classes if isinstance(task, Classification) else None
        return replace(
            evidence,
            weights=self.own_weights().astype(float),
            assumptions=tuple(assumptions),
            skipped={
                "code, margin, magic": f"{HYBRID}. Pass holdout=, or call fit_certified(). If the "
                "classical layers never saw these rows, certify the quantum layer on their features"
            },
            unreachable=unreachable_classes(self, classes, sample.labels) if classes else "",
            quantum_complexity=tuple(
                network.report(network.observable(j), counted).best for j in shown
            ),
        )

    def learner(self, sample: Sample, request: Request, rng: np.random.Generator) -> Learner:
        self.quantum_part(sample)
        budget = request.options.budget
        self._require_time(len(sample), budget)
        try:
            twin = accelerate(self.model).eval()
            # PennyLane's layer is converted on its first rows.
            run_module(twin, as_batch(twin, sample.take([0]).x)[None])
        except MagicBoundsError:
            twin = copy_module(self.model)
        fast = Hybrid(twin, self.adapt)
        fast.quantum_part(sample)
        return ModuleLearner(self, fast, sample, self._task(sample, request), budget)

    def _task(self, sample: Sample, request: Request) -> Task:
        """Fix the loss. The outputs have no known range, unless they are a probability."""
        first, labels = sample.take([0]), sample.labels
        ranges = np.full((self._outputs(first).shape[1], 2), math.nan)
        classifies = request.task.classifies(None, looks_like_classes(labels, len(ranges)))
        if classifies and len(ranges) == 1 and self._gives_probabilities(first):
            ranges[0] = 0, 1
        return read_task(self, labels, ranges, 0.0, request.task)

    def _gives_probabilities(self, first: Sample) -> bool:
        """Tell a probability from a logit, on random parameters and rows and not on the data."""
        module, rng = copy_module(self.model).eval(), np.random.default_rng(0)
        like = as_batch(module, first.x)
        for _ in range(16):
            for value in module.parameters():
                value.data.copy_(value.new_tensor(rng.uniform(-3, 3, value.shape)))
            row = like.new_tensor(rng.uniform(0.1, 0.9, like.shape))
            with random_state_kept(self.primitive):
                if not -1e-6 <= run_module(module, row[None]).item() <= 1 + 1e-6:
                    return False
        return True

    def _require_time(self, rows: int, budget: float | None) -> None:
        each = _MODULE_CALL + row_work(read_network(self.qnn), self.primitive)
        what = f"Running the module on {rows:,} rows, one at a time,"
        require_time(rows * each, budget, what, "Pass accelerate(module) or fewer rows")

    def _outputs(self, sample: Sample) -> Floats:
        """Run a copy of the module, one row at a time: many hybrids are written for no more."""
        with random_state_kept(self.primitive):
            return run_module(
                copy_module(self.model).eval(), as_batch(self.model, sample.x)[:, None]
            )

    def _require_row_by_row(self, network: Network, sample: Sample) -> None:
        """Refuse a module that, as it stands, does not give each row what it gives that row alone.

        If the primitive is noisy, a fixed function stands in for it, so shots hide no difference.
        """
        copies: dict[int, Any] = {}
        module = copy_module(self.model, copies)
        replaceable = network.noise.shots or network.noise.deviation or not network.rewritten
        if replaceable and (qnn := copies.get(id(self.qnn))):

            def stand_in(inputs: Floats | None, weights: Floats) -> Floats:
                sums = np.zeros((1, 1)) if inputs is None else inputs.sum(axis=-1, keepdims=True)
                phases = sums * np.arange(1, 1 + network.num_outputs)
                return (0.5 + 0.4 * np.sin(phases)).reshape(-1, *qnn.output_shape)

            machine_learning.raw_forward.set(qnn, stand_in)
        elif is_pennylane_layer(self.holder):
            copies[id(self.holder)].qnode = self.holder.qnode.update_shots(None)
        some = as_batch(module, sample.take(evenly_spaced(len(sample), 64)).x)
        with random_state_kept(self.primitive):
            alone = run_module(copy_module(module).eval(), some[:, None])
            for batches in (some[None], some[:, None]):
                try:
                    found = run_module(module, batches).reshape(alone.shape)
                except (MagicBoundsError, ValueError):
                    continue  # the module takes no batches of this size, so no user passes them
                if not np.allclose(found, alone, 0, 1e-4 * np.abs(alone).max(), equal_nan=True):
                    cause = (
                        "it is in training mode, or mixes the rows of a batch. Call model.eval()"
                    )
                    raise mismatch(self.model, "outputs", cause)
