"""Anything with ``predict``, and perhaps with scikit-learn's ``fit``."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.kernels import TrainableKernel
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.accelerate import accelerate, restore
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.certificates.records import SAMPLING, assumptions_of_loss
from qiskit_magic_bounds.ml.fitting.splits import Fit
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.reading.quantum_kernel import kernels_in
from qiskit_magic_bounds.ml.reading.tables import Sample, count_rows, read_labels, to_numpy
from qiskit_magic_bounds.ml.reading.user_model import is_accelerated, quantum_parts
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions, regression_task
from qiskit_magic_bounds.ml.training_set.losses import (
    Classification,
    Labelling,
    Loss,
    Regression,
    require_within_cap,
    require_within_range,
)
from qiskit_magic_bounds.ml.training_set.verification import (
    in_pieces,
    is_row_by_row,
    seeded_generators,
)


def predicted_evidence(
    sample: Sample, task: Loss, runs: Callable[[Sample], list[Any]], *, seeded: bool = False
) -> Evidence:
    """Give the evidence from a model's own results. There may be several ``runs``."""

    def runs_on(some: Sample) -> Floats:
        own = task.on(some.labels)
        require_within_range(own, "held-out" if some.held_out else "training")
        tables = [np.reshape(run, (len(some), -1)) for run in runs(some)]
        for table in tables:
            require_within_cap(own, table)
        losses = [own.losses(table) for table in tables]
        if isinstance(own, Classification):  # those count ties as errors, and these do not
            losses += [1 - own.rival(table).losses(table) for table in tables]
        return np.array(losses)

    return Evidence(
        task=task.on(sample.labels),
        weights=np.zeros(0),
        runs=runs_on(sample),
        binary=not isinstance(task, Regression),
        seeded=seeded,
        runs_on=runs_on,
        assumptions=(*SAMPLING, *assumptions_of_loss(task)),
    )


class Predictor(Adapter):
    """A model of which we know only its results, so that only held-out rows can certify it."""

    #: Whether :meth:`fit` trains a trainable kernel afresh.
    trains_kernel = False

    @staticmethod
    def takes(model: Any) -> bool:
        return hasattr(model, "predict") and not isinstance(model, type)

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        if request.weights is not None:
            raise MagicBoundsError("This model is certified as it stands. Leave out weights=.")
        labels, task = sample.labels, self.task_on(sample, request.task)

        def runs(some: Sample) -> list[Any]:
            predicted = self._predict(some.x)
            if predicted.shape[1:] != labels.shape[1:] or predicted.dtype.kind != labels.dtype.kind:
                raise MagicBoundsError(
                    f"The {type(self.model).__name__} predicts {predicted[:3].tolist()}, but y "
                    f"holds {labels[:3].tolist()}. Write the labels as predict() does."
                )
            if is_row_by_row(self._predict, some.x, predicted):
                return [predicted]
            # It has noise, or mixes the rows of a batch. Rows that run alone are independent.
            return [predicted, in_pieces(self._predict, some.x, 1)]

        evidence = predicted_evidence(sample, task, runs, seeded=True)
        note = "The prediction for a row does not depend on other rows, or on earlier calls."
        reason = "no theorem here covers this kind of model. Pass holdout=, or call fit_certified()"
        return replace(
            evidence, assumptions=(*evidence.assumptions, note), skipped={"training rows": reason}
        )

    def admit(self, blank: Sample | None) -> None:
        if not hasattr(self.model, "fit"):
            raise MagicBoundsError(
                f"The {type(self.model).__name__} has no fit(). Pass a model that has, such as a "
                "QSVC on a kernel; or give certify() held-out rows."
            )
        require_refittable([self.model])
        trainable = any(isinstance(kernel, TrainableKernel) for kernel in kernels_in(self.model))
        if trainable and not self.trains_kernel:
            raise MagicBoundsError(
                f"The {type(self.model).__name__} holds a trainable kernel, whose parameters may "
                "have seen any row. Pass the machine itself, so that the kernel is trained again "
                "on a part of the rows."
            )

    def fits(self, sample: Sample, request: Request, rng: np.random.Generator) -> list[Fit]:
        if sample.y is None:
            raise MagicBoundsError("y is None. Pass a label for each row of X.")
        twin = self.fresh_copy()
        was_accelerated = any(map(is_accelerated, quantum_parts(twin)))
        if not was_accelerated:  # a second time would take away its shots
            with suppress(MagicBoundsError):
                twin = accelerate(twin)
        with _classes_evened(twin) if request.task.balanced else nullcontext():
            self.fit(twin, sample, request, rng)

        def install() -> None:
            own = restore(twin) if quantum_parts(twin) and not was_accelerated else twin
            vars(self.model).update(vars(own))

        return [Fit(lambda some: self.adapt(twin).evidence(some, request), install)]

    def task_on(self, sample: Sample, options: TaskOptions) -> Loss:
        """Fix the loss, from the model's own kind, the options and the labels."""
        labels, own = sample.labels, None
        if isinstance(self.model, BaseEstimator):
            own = "classification" if is_classifier(self.model) else None
            own = "regression" if is_regressor(self.model) else own
        if options.classifies(own, labels.dtype.kind == "U" or bool((labels % 1 == 0).all())):
            return Labelling(labels, options.balanced)
        unknown = np.full((labels.size // len(labels), 2), math.nan)
        return regression_task(labels, unknown, 0.0, options, None)

    def fresh_copy(self) -> Any:
        """Give a copy whose ``fit`` starts afresh."""
        try:
            return clone(self.model, safe=False)
        except (TypeError, AttributeError) as error:
            raise MagicBoundsError(
                f"scikit-learn cannot copy the {type(self.model).__name__}: {error}. Pass the "
                "candidates to compare() instead."
            ) from error

    def fit(self, twin: Any, sample: Sample, request: Request, rng: np.random.Generator) -> None:
        """Fit a fresh copy."""
        try:
            with seeded_generators(int(rng.integers(2**32))):
                twin.fit(sample.x, np.asarray(to_numpy(sample.y)))
        except (ValueError, AttributeError, TypeError) as error:
            raise MagicBoundsError(
                f"The {type(self.model).__name__}'s own fit() fails on {len(sample)} of the rows: "
                f"{error}. check_qnn() names the common causes."
            ) from error

    def _predict(self, x: Any) -> NDArray[Any]:
        try:
            predicted = self.model.predict(x)
        except Exception as error:
            raise MagicBoundsError(
                f"The {type(self.model).__name__}'s own predict() fails: {error}. Fit it first, "
                "and pass X as predict() takes it."
            ) from error
        return read_labels(predicted, count_rows(x), "What predict() gives")


@contextmanager
def _classes_evened(model: Any) -> Iterator[None]:
    """Give each class the same weight, in those settings of scikit-learn's that the user left."""
    evened = {"class_weight": "balanced", "scoring": "balanced_accuracy"}
    settings = {}
    if isinstance(model, BaseEstimator):
        for name, value in model.get_params(deep=True).items():
            if value is None and (own := name.rpartition("__")[2]) in evened:
                settings[name] = evened[own]
        model.set_params(**settings)
    yield
    if settings:
        model.set_params(**dict.fromkeys(settings))


def is_frozen(step: Any) -> bool:
    """Tell whether a step holds something fitted that its own ``fit`` leaves as it is."""
    if type(step).__name__ == "FrozenEstimator":
        return True
    if isinstance(step, preprocessing.FunctionTransformer):
        parts = step.func, step.inverse_func, *(step.kw_args or {}).values()
        return any(map(_holds_estimator, parts))
    inner = step.get_params(deep=True).values() if hasattr(step, "get_params") else ()
    return any(is_frozen(part) for part in inner if isinstance(part, BaseEstimator))


def _holds_estimator(thing: Any, depth: int = 3) -> bool:
    """Tell whether ``thing`` is an estimator, or a function that refers to one."""
    if isinstance(thing, BaseEstimator):
        return True
    if isinstance(thing, partial):
        parts = [thing.func, *thing.args, *thing.keywords.values()]
    elif inspect.isfunction(thing):
        seen = inspect.getclosurevars(thing)
        parts = [*seen.nonlocals.values(), *seen.globals.values(), *(thing.__defaults__ or ())]
    else:
        parts = [thing.__self__] if inspect.ismethod(thing) else []
    return depth > 0 and any(_holds_estimator(part, depth - 1) for part in parts)


def require_refittable(steps: Sequence[Any]) -> None:
    """Refuse steps that hold something fitted, which may have seen any row."""
    if frozen := next(filter(is_frozen, steps), None):
        raise MagicBoundsError(
            f"The {type(frozen).__name__} holds a fitted estimator that cannot be fitted again, "
            "and may have seen these rows. Make that estimator a step of the Pipeline; or, if it "
            "never saw them, transform X with it first."
        )
