"""The evidence for a support vector regressor on a quantum kernel."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import QSVR

from qiskit_magic_bounds.bounds.certificates.margins import kernel_complexity, level_share
from qiskit_magic_bounds.bounds.sample_size import generalisation_gap
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.certificates.kernel import (
    kernel_assumptions,
    own_predictions,
    verified_fidelities,
)
from qiskit_magic_bounds.ml.certificates.records import assumptions_of_loss
from qiskit_magic_bounds.ml.certificates.svm_bounds import ROUNDING, feature_norm
from qiskit_magic_bounds.ml.reading.own_work import require_kernel_time
from qiskit_magic_bounds.ml.reading.quantum_kernel import kernel_noise, kernel_of, kernel_sampler
from qiskit_magic_bounds.ml.reading.svm import training_rows
from qiskit_magic_bounds.ml.reading.user_model import UserModel, overridden, read_rows
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions, read_task
from qiskit_magic_bounds.ml.training_set.holdout import read_holdout, require_unseen
from qiskit_magic_bounds.ml.training_set.labels import read_labels
from qiskit_magic_bounds.ml.training_set.losses import (
    Regression,
    require_within_cap,
    require_within_range,
)
from qiskit_magic_bounds.ml.training_set.verification import mismatch, random_state_kept


def regressor_task(model: Any, labels: NDArray[Any], options: TaskOptions) -> Regression:
    """Fix the loss of a kernel regressor, whose outputs have no range of their own."""
    if options.task == "classification":
        raise MagicBoundsError("A QSVR is a regressor. Leave out task=.")
    unknown, options = np.full((1, 2), math.nan), replace(options, task="regression")
    task = read_task(UserModel(model, "network", model), labels, unknown, 0.0, options)
    assert isinstance(task, Regression)
    return task


def regressor_evidence(
    model: Any, x: Any, y: Any, options: TaskOptions, budget: float | None
) -> Evidence:
    """Run a fitted ``QSVR`` on its training rows. Its weights are its dual coefficients."""
    if not hasattr(model, "support_"):
        raise MagicBoundsError("The QSVR is not fitted. Call fit first.")
    kernel = kernel_of(model)
    noise, rows = kernel_noise(kernel), read_rows(x, kernel.num_features)
    labels = read_labels(y, len(rows))
    task, seeded = regressor_task(model, labels, options), noise.repeats and not noise.exact
    support, coefficients = training_rows(model)[model.support_], model.dual_coef_[0]
    intercept, fidelities = float(model.intercept_[0]), None
    if (
        noise.exact
        and len(support)
        and not overridden(model, QSVR, machine_learning.MACHINE_METHODS)
    ):
        with suppress(NotApplicableError):
            fidelities = verified_fidelities(kernel, rows)
    fitted_on = len(training_rows(model))
    if fidelities:
        require_kernel_time(kernel, len(rows[:4]), fitted_on, budget)
        expected = fidelities(rows[:4], support) @ coefficients + intercept
        if not np.allclose(model.predict(rows[:4]), expected, 0, 1e-6 * np.abs(coefficients).sum()):
            raise mismatch(model, "predictions", "its kernel was replaced after fit. Fit it again")

    def losses_on(samples: Floats, truth: NDArray[Any], name: str = "held-out") -> Floats:
        own = task.on(truth)
        require_within_range(own, name)
        with random_state_kept(kernel_sampler(kernel)):
            runs = []
            if fidelities:
                with suppress(NotApplicableError):
                    runs.append(fidelities.times(samples, support, coefficients) + intercept)
            if not runs:
                runs.append(own_predictions(model, samples, seeded, budget))
            if seeded:
                runs.append(np.concatenate([model.predict(row[None]) for row in samples]))
        for run in runs:
            require_within_cap(own, np.reshape(run, (-1, 1)))
        return max((own.losses(np.reshape(run, (-1, 1))) for run in runs), key=np.mean)

    def read_held(pair: Any) -> tuple[Floats, NDArray[Any]]:
        held = read_holdout(pair, rows, labels, kernel.num_features)
        require_unseen(held[0], training_rows(model))
        return held

    losses = losses_on(rows, labels, "training")

    def by_lipschitz(delta: float) -> tuple[float, str]:
        if not fidelities:
            raise NotApplicableError("it needs a fixed fidelity kernel without noise")
        norm = math.hypot(feature_norm(coefficients, fidelities(support)), intercept)
        level, share = level_share(
            4 * math.log2(max(8 * norm / task.cap ** (1 / task.power), 1)), delta
        )
        radius = 2 ** (level / 4) / 8 * task.cap ** (1 / task.power)
        gap = generalisation_gap(
            radius * kernel_complexity(len(rows)),
            num_samples=len(rows),
            delta=share,
            lipschitz=task.lipschitz,
            any_sample=True,
        )
        rounding = 2 * task.lipschitz * ROUNDING * float(np.abs(coefficients).sum())
        return float(losses.mean()) + gap.value + rounding, f"norm {norm:.3g}"

    return Evidence(
        risk=task.risk,
        cap=task.cap,
        guess=task.guess,
        weights=coefficients.copy(),
        rows=rows,
        labels=labels,
        losses=losses,
        binary=False,
        seeded=seeded,
        losses_on=losses_on,
        read_holdout=read_held,
        assumptions=(*kernel_assumptions(noise), *assumptions_of_loss(task)),
        methods={"lipschitz": (1.0, by_lipschitz)},
    )
