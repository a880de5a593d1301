"""Candidates for scikit-learn's kind of model: kernel machines, searches and pipelines."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import QSVR, PegasosQSVC
from qiskit_machine_learning.kernels import BaseKernel, TrainableKernel
from qiskit_machine_learning.utils import algorithm_globals
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from qiskit_magic_bounds.bounds.certificates.confidence_limits import mean_upper
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.accelerate import accelerate, restore
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.certificates.kernel import class_labels
from qiskit_magic_bounds.ml.certificates.pipelines import (
    fitted_anew,
    is_frozen,
    is_search,
    learns,
    resamples,
    transform,
    transformers,
)
from qiskit_magic_bounds.ml.fitting.splits import Candidate, Learner, Split
from qiskit_magic_bounds.ml.reading.memory import require_numbers
from qiskit_magic_bounds.ml.reading.own_work import require_kernel_time
from qiskit_magic_bounds.ml.reading.user_model import is_accelerated, is_kernel_model, to_numpy
from qiskit_magic_bounds.ml.training_set.tables import count_rows, take
from qiskit_magic_bounds.ml.training_set.verification import random_state_kept

_KERNEL_STEPS = 60


class EstimatorLearner:
    """Fits a copy of a kernel machine or a search with its own ``fit``, on the simulator if it can.

    Args:
        model: The machine, or the search.
        x: The rows.
        y: Their labels.
        evidence_of: Runs a fitted model on those.
        rng: The random numbers of training on all rows.
        budget: The user's ``budget=``.
    """

    def __init__(
        self,
        model: Any,
        x: Any,
        y: Any,
        evidence_of: Callable[[Any], Evidence],
        rng: np.random.Generator,
        budget: float | None,
    ) -> None:
        if not hasattr(model, "fit"):
            raise MagicBoundsError(
                f"The {type(model).__name__} is not a classifier. Pass a QSVC on it."
            )
        self._model, self._evidence_of, self._rng = model, evidence_of, rng
        # Pegasos reads a pandas index as positions.
        self._x, self._y = (
            x if is_search(model) else np.asarray(to_numpy(x)),
            np.asarray(to_numpy(y)),
        )
        class_labels(y, count_rows(x))
        self._budget = budget
        if _kernels(model) and not isinstance(model, PegasosQSVC):
            what = f"The kernel matrix of {len(self._y):,} rows"
            fix = "Pass fewer rows, or fit on a part and give certify() the rest as holdout="
            require_numbers(len(self._y) ** 2, costs.MAX_NUMBERS, what, fix)
        self.all_rows_share = 0.0 if is_search(model) else 0.02

    def on_split(self, split: Split, share: float, delta: float) -> Candidate | None:
        """Fit on one part. Give nothing if that part is too small, or lacks a class."""
        try:
            fast, install = self._fit(split.training, split.rng)
        except MagicBoundsError:
            if len(split.training) > 50 and len(np.unique(self._y[split.training])) > 1:
                raise
            return None
        evidence = self._evidence_of(fast)
        mean, nats = evidence.losses[split.held].mean(), -math.log(share * delta)
        bound = mean_upper(float(mean), len(split.held), nats, binary=evidence.binary)
        how = f"after a fit on the other {len(split.training)}"
        return Candidate(
            bound,
            float(evidence.losses.mean()),
            evidence.guess / evidence.cap,
            install,
            share,
            split.held,
            how,
        )

    def on_all_rows(self, share: float, delta: float, rival: float) -> Candidate:
        """Fit on all rows, for the bounds that need no others."""
        fast, install = self._fit(np.arange(len(self._y)), self._rng)
        evidence = self._evidence_of(fast)
        bound = evidence.certify(share * delta).error_bound / evidence.cap
        return Candidate(
            bound, float(evidence.losses.mean()), evidence.guess / evidence.cap, install, share
        )

    def _fit(self, rows: Any, rng: np.random.Generator) -> tuple[Any, Callable[[], None]]:
        """Give a fitted copy, and the function that makes the user's model equal to it."""
        model, fast = self._model, None
        try:
            fresh = copy.deepcopy(model) if isinstance(model, PegasosQSVC) else clone(model)
        except (TypeError, AttributeError) as error:
            raise MagicBoundsError(
                f"scikit-learn cannot copy the {type(model).__name__}: {error}. Pass the "
                "candidates "
                "to compare() instead."
            ) from error
        with suppress(MagicBoundsError):
            fast = accelerate(fresh)
        twin, x, y = fresh if fast is None else fast, take(self._x, rows), self._y[rows]
        for kernel in _kernels(twin):
            if isinstance(kernel, BaseKernel):
                require_kernel_time(kernel, len(y), len(y) // 2, self._budget)
        if is_search(twin):
            _require_fixed_kernels(twin)
            _require_refittable([twin.estimator])
        elif isinstance(twin.quantum_kernel, TrainableKernel):
            _train_kernel(twin, x, y, rng)
        try:
            with random_state_kept(None):  # Pegasos draws from the global generator
                generator = algorithm_globals.random.bit_generator
                generator.state = type(generator)(int(rng.integers(2**62))).state
                twin.fit(x, y)
        except (ValueError, AttributeError, TypeError) as error:
            raise MagicBoundsError(
                f"The {type(model).__name__}'s own fit() fails on {len(y)} of the rows: {error}. "
                "check_qnn() names the common causes."
            ) from error

        def install() -> None:
            fitted = twin if fast is None or _is_accelerated(model) else restore(twin)
            vars(model).update(vars(fitted))

        return twin, install


def _is_accelerated(model: Any) -> bool:
    return any(map(is_accelerated, _kernels(model)))


def _kernels(model: Any) -> list[Any]:
    """List the quantum kernels of a machine, or of a search's estimator and its candidates."""
    if not is_search(model):
        return [model.quantum_kernel]
    space = getattr(model, "param_grid", None) or getattr(model, "param_distributions", {})
    options = [o for grid in (space if isinstance(space, list) else [space]) for o in grid.values()]
    listed = [value for o in options if isinstance(o, list | tuple) for value in o]
    parts = [*model.get_params().values(), *listed]
    return [getattr(part, "quantum_kernel", part) for part in parts if is_kernel_model(part)]


def _require_refittable(steps: list[Any]) -> None:
    if frozen := next(filter(is_frozen, steps), None):
        raise MagicBoundsError(
            f"The {type(frozen).__name__} holds a fitted estimator that cannot be fitted "
            "again, and "
            "may have seen these rows. Make that estimator a step of the Pipeline; or, if it never "
            "saw them, transform X with it first."
        )


def _require_fixed_kernels(search: Any) -> None:
    if any(isinstance(kernel, TrainableKernel) for kernel in _kernels(search)):
        raise MagicBoundsError(
            "The search holds a trainable kernel, whose parameters may have seen any row. Pass the "
            "machine itself, so that the kernel is trained again on a part of the rows."
        )


def _train_kernel(machine: Any, x: Any, y: Any, rng: np.random.Generator) -> None:
    """Train a kernel's parameters from a random start, for the largest centred alignment."""
    kernel = machine.quantum_kernel
    targets = y.reshape(-1, 1) if isinstance(machine, QSVR) else y.reshape(-1, 1) == np.unique(y)
    targets = targets - targets.mean(axis=0)

    def misalignment(values: Any) -> float:
        kernel.assign_training_parameters(values)
        matrix = kernel.evaluate(x)
        centred = matrix - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None] + matrix.mean()
        return -float(np.vdot(targets, centred @ targets) / (np.linalg.norm(centred) + 1e-12))

    count = kernel.num_training_parameters
    if count:
        start = min(rng.uniform(-math.pi, math.pi, (8, count)), key=misalignment)
        options = {"maxiter": _KERNEL_STEPS + 2 * count}
        kernel.assign_training_parameters(
            minimize(misalignment, start, method="COBYLA", options=options).x
        )


class PipelineLearner:
    """Fits a pipeline's steps on the training part alone, and then trains its last model.

    Args:
        pipeline: The pipeline.
        x: The rows.
        y: Their labels.
        learner_for: Gives the learner for the last model and the rows that reach it.
    """

    def __init__(
        self, pipeline: Pipeline, x: Any, y: Any, learner_for: Callable[[Any, Any], Learner]
    ) -> None:
        self._pipeline, self._x, self._y, self._learner_for = pipeline, x, y, learner_for
        self._steps = transformers(pipeline)
        _require_refittable(self._steps)
        if sampler := next(filter(resamples, self._steps), None):
            raise MagicBoundsError(
                f"The Pipeline's {type(sampler).__name__} adds or drops rows, and fit_certified "
                "trains on the rows as they are. Fit the Pipeline on a part of them, and give "
                "certify() the rest as holdout=."
            )
        self.all_rows_share = 0.0
        if not any(map(learns, self._steps)):
            self.all_rows_share = self._last(np.arange(count_rows(x)))[1].all_rows_share

    def on_split(self, split: Split, share: float, delta: float) -> Candidate | None:
        """Fit the steps and the model on one part."""
        fitted, learner = self._last(split.training)
        return self._with(fitted, learner.on_split(split, share, delta))

    def on_all_rows(self, share: float, delta: float, rival: float) -> Candidate | None:
        """Train the model on all rows, behind steps that learn nothing."""
        fitted, learner = self._last(np.arange(count_rows(self._x)))
        return self._with(fitted, learner.on_all_rows(share, delta, rival))

    def _last(self, rows: Any) -> tuple[list[Any], Learner]:
        fitted = fitted_anew(self._steps, take(self._x, rows), take(self._y, rows))
        return fitted, self._learner_for(self._pipeline.steps[-1][1], transform(fitted, self._x))

    def _with(self, fitted: list[Any], candidate: Candidate | None) -> Candidate | None:
        if candidate is None:
            return None

        def install() -> Any:
            new = dict(zip(map(id, self._steps), fitted, strict=True))
            self._pipeline.steps = [(name, new.get(id(s), s)) for name, s in self._pipeline.steps]
            return candidate.install()

        return replace(candidate, install=install)
