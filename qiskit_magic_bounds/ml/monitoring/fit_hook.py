"""Watching ``fit`` without changing what it computes.

Giving SPSA, ADAM or gradient descent a callback makes it evaluate the objective once more in each
step, which costs time and draws shots. Some optimizers never call one. So the watch stands between
the model and its optimizer, and uses a callback only where it is called anyway.
"""

from __future__ import annotations

import copy
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import ObjectiveFunction
from qiskit_machine_learning.optimizers import UMDA, OptimizerResult, SciPyOptimizer

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.monitoring.steps import Recorder
from qiskit_magic_bounds.ml.reading.tables import to_numpy


class _StopFitError(Exception):
    """Ends the optimizer's run."""


def weights_and_loss(arguments: tuple[Any, ...], *, holds_weights: bool) -> tuple[Any, Any]:
    """Pick the two out of any optimizer's callback arguments; ``None`` for one that is absent."""
    if len(arguments) > 2:
        return arguments[1], arguments[2]
    if len(arguments) == 2:
        return arguments[0], arguments[1]
    only = arguments[0] if arguments else None
    if holds_weights and np.ndim(to_numpy(only)) == 0:
        return None, only
    return only, None


def users_callback(model: Any) -> Any:
    """Give the callback that the model's optimizer calls."""
    if isinstance(model.optimizer, SciPyOptimizer):
        return model.callback
    callback = getattr(model.optimizer, "callback", None)
    return callback.own if isinstance(callback, Listener) else callback


def rows_stopped_on(model: Any) -> Floats | None:
    """Give the held-out rows that a monitor may have used to stop the model's last fit."""
    hook = machine_learning.minimize.find(model)
    if not isinstance(hook, FitHook):
        return None
    recorder = hook.recorder
    stopped = recorder.stop_when and recorder.stop is not None
    return recorder.held[0] if recorder.held and stopped else None


class FitHook:
    """Stands in for the method with which a monitored model runs its optimizer."""

    def __init__(self, watcher: Any) -> None:
        self.watcher = watcher

    @property
    def recorder(self) -> Recorder:
        """The monitor's state, which an old file restores after this hook."""
        return vars(self.watcher)["_recorder"]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.watcher, "_hook")  # a saved model names no internal class

    def __call__(self, function: Any) -> OptimizerResult:
        """Minimise as the model does, until a stopping rule fires."""
        recorder, model = self.recorder, self.recorder.model
        minimize = machine_learning.minimize(type(model))
        # A shallow copy of the model shares this hook, and only the calling frame tells them apart.
        caller = sys._getframe(1).f_locals.get("self")  # noqa: SLF001
        if caller is not model and machine_learning.minimize.find(caller) is self:
            return minimize(caller, function)
        watched, result = _WatchedObjective(function, recorder), None
        rows = machine_learning.objective_rows.find(function) if watched.standard else None
        recorder.start_fit(rows, machine_learning.objective_labels.find(function))
        try:
            with _steps_reported(model.optimizer, watched), suppress(_StopFitError):
                result = minimize(model, watched)
            if recorder.stop is not None:
                result, step = OptimizerResult(), recorder.steps[recorder.stop]
                result.x, result.fun = step.weights.copy(), step.loss
                result.nfev, result.njev = watched.values, watched.gradients
            return result
        finally:
            recorder.finish_fit(None if result is None else result.x)


@contextmanager
def _steps_reported(optimizer: Any, watched: _WatchedObjective) -> Iterator[None]:
    """Listen, during this fit only, to a call that the optimizer makes at no cost.

    If it makes none, ``watched`` goes on recording each point that the optimizer evaluates.
    """
    slot = None
    if not isinstance(optimizer, SciPyOptimizer):
        if getattr(optimizer, "callback", None) or isinstance(optimizer, UMDA):
            slot = "callback"
        elif hasattr(optimizer, "termination_checker"):
            slot = "termination_checker"
    if slot is None or not hasattr(optimizer, "minimize"):
        yield
        return

    def record(weights: Any, loss: Any) -> None:
        if slot == "termination_checker":  # SPSA passes it the loss at the point before
            own_loss = watched.value_for_free(weights)
            loss = loss if math.isnan(own_loss) else own_loss
        watched.recorder.record(weights, loss)

    own, watched.records = getattr(optimizer, slot), False
    setattr(optimizer, slot, Listener(record, own))
    try:
        yield
    finally:
        setattr(optimizer, slot, own)


class Listener:
    """An optimizer's callback that records the step, and then calls the user's ``own``."""

    #: It is there only during a fit, and its copy is the callback that it stands for.
    stands_in = True

    def __init__(self, record: Callable[[Any, Any], None], own: Callable[..., Any] | None) -> None:
        self.record, self.own = record, own

    def __reduce__(self) -> tuple[Any, ...]:
        return getitem, ([self.own], 0)  # a model that is saved during fit gets its own back

    def __call__(self, *arguments: Any) -> Any:
        """Take the arguments of any optimizer's callback."""
        self.record(*weights_and_loss(arguments, holds_weights=False))
        return self.own(*arguments) if self.own else False


class _WatchedObjective:
    """An objective that reports each point, if it ``records``, and raises after a stop."""

    def __init__(self, function: Any, recorder: Recorder) -> None:
        self._function, self.recorder, self.records = function, recorder, True
        # A subclass of the model may have made an objective that hides its rows and outputs.
        self.standard = isinstance(function, ObjectiveFunction)
        self._last: Floats | None = None
        self._process = os.getpid()
        self._shared = not self.standard
        self.values = self.gradients = 0

    def objective(self, weights: Floats) -> float:
        self._check_stop()
        value = self._function.objective(weights)
        self.values += 1
        self._share_outputs()
        if self.records:
            self._report(weights, value)
        return value

    def gradient(self, weights: Floats) -> Floats:
        self._check_stop()
        gradient = self._function.gradient(weights)
        self.gradients += 1
        self._share_outputs()
        if self.records and (self._last is None or not np.array_equal(weights, self._last)):
            self._report(weights, self.value_for_free(weights))
        return gradient

    def _share_outputs(self) -> None:
        """Hand over the first outputs that the objective has computed anyway."""
        if not self._shared and (last := machine_learning.last_outputs(self._function)) is not None:
            self._shared = True
            weights = np.array(machine_learning.last_weights(self._function), dtype=float)
            outputs = np.array(to_numpy(last), dtype=float)
            self.recorder.pending.append(partial(self.recorder.metrics.compare, weights, outputs))

    def _report(self, weights: Floats, value: float) -> None:
        self._last = np.array(weights)
        self.recorder.record(weights, value)

    def _check_stop(self) -> None:
        # P_BFGS forks, and would wait for ever for a child that raised.
        if self.recorder.stop is not None and os.getpid() == self._process:
            raise _StopFitError

    def value_for_free(self, weights: Floats) -> float:
        """Evaluate the objective on the outputs that it has cached, or else on simulated ones."""
        if not self.standard:
            return math.nan
        twin = copy.copy(self._function)
        cached = machine_learning.last_weights(twin)
        if cached is None or not np.allclose(weights, cached):
            outputs = self.recorder.metrics.simulated(np.asarray(weights, dtype=float))
            if outputs is None or outputs.shape[1:] != machine_learning.network(twin).output_shape:
                return math.nan
            machine_learning.last_weights.set(twin, weights)
            machine_learning.last_outputs.set(twin, outputs)
        return float(twin.objective(weights))
