"""The first steps of the library's own ``fit``, on a copy of a classifier or a regressor.

If they fail, they are tried again with parts of the set-up replaced by sound ones. Each part that
has to stay replaced is a fault, and the library's error says what is wrong with it.
"""

from __future__ import annotations

import copy
import inspect
import itertools
from collections import ChainMap
from collections.abc import Iterator
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit_machine_learning import optimizers
from qiskit_machine_learning.utils.loss_functions import L2Loss

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.subclass import shallow_copy
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import (
    TrialOver,
    failure_of,
    library_class,
    plain_copy,
    stand_in_function,
    stand_in_network,
)
from qiskit_magic_bounds.ml.monitoring.fit_hook import users_callback
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.user_model import UserModel, overridden

# SciPy's methods show what they do at once. SPSA first calibrates on 50 points.
_SCIPY_CALLS, _OTHER_CALLS = 6, 120
# The least angle that an optimizer should be able to cover.
_LEAST_REACH = 0.1
# The most outputs, and the most of them over all rows, with which fit is tried.
_MOST_OUTPUTS, _MOST_VALUES = 1024, 4e6


def fit_faults(
    user_model: UserModel, sample: Sample | None, start: Any
) -> tuple[list[Finding], bool | None]:
    """Try ``fit``; give the faults, and whether it asks for gradients, if that is known."""
    model, qnn, outputs = user_model.model, user_model.qnn, user_model.qnn.output_shape[0]
    if outputs > _MOST_OUTPUTS or outputs * len(sample or ()) > _MOST_VALUES:
        return [finding("not_tried", what="fit on so many outputs")], None
    labels = np.arange(outputs) if outputs > 1 else np.array([-1, 1])
    made_up = {"x": np.ones((len(labels), qnn.num_inputs)), "y": labels, "warm_start": False}
    usual_start = np.linspace(0.1, 0.9, qnn.num_weights)
    given = {"optimizer": model.optimizer, "loss": model.loss, "sparse": qnn.sparse}
    given |= {"callbacks": True, "flat_gradient": False}
    given["start"] = usual_start if start is None else start
    # The sound part for each finding. Where either of two would do, the later one is named.
    repairs: dict[str, dict[str, Any]] = {
        "optimizer_fails": {"optimizer": _evaluate_once},
        "fit_fails": made_up,
        "loss_fails": {"loss": L2Loss()},
        "fit_fails/sparse": {"sparse": False},
        "fit_fails/warm_start": {"warm_start": False},
        "gradient_shape": {"flat_gradient": True},
        "initial_point": {"start": usual_start},
        "callback_arguments": {"callbacks": False},
    }
    if sample is None or sample.y is None:
        given |= made_up
    else:
        given |= {"x": sample.x, "y": sample.y, "warm_start": model.warm_start}
        repairs["data_format/X"] = {"x": sample.rows(qnn.num_inputs)}
        repairs["data_format/y"] = {"y": sample.labels}

    name = getattr(model.optimizer, "__name__", type(model.optimizer).__name__)
    findings, trial = [], _Trial(model, given)
    if error := trial.error:
        trial = _Trial(model, ChainMap(*repairs.values(), given))
        if trial.error:
            return [finding("fit_fails", error=error)], None
        for key in list(repairs):
            others = (repair for other, repair in repairs.items() if other != key)
            without = _Trial(model, ChainMap(*others, given))
            if without.error:
                count = qnn.num_weights
                findings.append(finding(key, error=without.error, optimizer=name, count=count))
            else:
                trial = without
                del repairs[key]
    if model.callback is not None and users_callback(model) != model.callback:
        findings.append(finding("callback_unused", optimizer=name))
    if not _is_plain(trial.setup["optimizer"]):
        return [*findings, finding("not_tried", what=f"the optimizer {name}")], None
    findings += _step_faults(model.optimizer, name, trial.reach, trial.setup["start"])
    return findings, trial.gradient is not None


def _step_faults(optimizer: Any, name: str, reach: float, start: Any) -> Iterator[Finding]:
    """Check that an optimizer that runs also gets somewhere."""
    count = np.size(start)
    rate = getattr(optimizer, "learning_rate", None)
    if isinstance(optimizer, optimizers.ADAM):
        rate = optimizer.settings["lr"]
    if isinstance(rate, Real):
        if rate < 0:
            yield finding("optimizer_fails/uphill")
        elif rate == 0:
            reach = 0.0
        elif isinstance(optimizer, optimizers.ADAM | optimizers.GradientDescent):
            reach = min(reach, float(rate) * optimizer.settings["maxiter"])
    if reach < _LEAST_REACH:
        yield finding("no_steps", "warning" if reach else "error", optimizer=name, reach=reach)
    elif isinstance(optimizer, optimizers.COBYLA):
        if (optimizer.settings["maxiter"] or np.inf) <= count + 1:
            yield finding("no_steps/cobyla", enough=10 * count)
    elif isinstance(optimizer, optimizers.NFT) and np.asarray(start).dtype.kind == "i":
        yield finding("initial_point", error="NFT rounds its steps to integers", count=count)


class _Trial:
    """One run of ``fit`` on a copy whose network gives random arrays.

    The model's objective is evaluated once. After that the optimizer descends a quadratic, which
    costs nothing and has a slope in every weight.

    Attributes:
        error: What ``fit`` raised.
        setup: The parts with which it ran.
        gradient: The objective's gradient, if the optimizer asked for it.
        reach: The most that a weight has moved; infinite if the optimizer was still going.
    """

    def __init__(self, model: Any, setup: Any) -> None:
        self.setup, self._calls = setup, 0
        self._loss: Any = None
        self.gradient: Any = None
        self.reach = np.inf
        self.error = failure_of(lambda: self._fit(model))

    def _fit(self, model: Any) -> None:
        setup, twin = self.setup, plain_copy(model)
        qnn = stand_in_network(model.neural_network, sparse=setup["sparse"])
        machine_learning.network.set(twin, qnn)
        machine_learning.loss.set(twin, copy.deepcopy(setup["loss"]))
        if encoder := machine_learning.target_encoder.find(model):
            machine_learning.target_encoder.set(twin, copy.deepcopy(encoder))
        twin.optimizer = _harmless(setup["optimizer"], setup["callbacks"])
        twin.callback = _callback(model.callback, setup["callbacks"])
        twin.warm_start, twin.initial_point = setup["warm_start"], copy.deepcopy(setup["start"])
        self._origin = np.array(setup["start"], float).reshape(qnn.num_weights)
        scipy = isinstance(twin.optimizer, optimizers.SciPyOptimizer)
        self._most_calls = _SCIPY_CALLS if scipy else _OTHER_CALLS

        def minimize(objective: Any) -> Any:
            self._objective = objective
            twin.warm_start = False  # or the optimizer would get the user's own array of weights
            quadratic = SimpleNamespace(objective=self._value, gradient=self._slope)
            return machine_learning.minimize(type(twin))(twin, quadratic)

        machine_learning.minimize.set(twin, minimize)
        end = twin.fit(setup["x"], setup["y"]).fit_result.x
        self.reach = 0.0 if end is None else float(np.abs(np.ravel(end) - self._origin).max())

    def _value(self, weights: Any) -> Any:
        if self._loss is None:
            self._loss = _finite(self._objective.objective(weights), "the loss")
        return 0 * self._loss + np.sum(self._from_minimum(weights) ** 2)  # in the type of the loss

    def _slope(self, weights: Any) -> Floats:
        if self.gradient is None:
            self.gradient = _finite(self._objective.gradient(weights), "the gradient")
        slope = 2 * self._from_minimum(weights)
        return slope if self.setup["flat_gradient"] else slope.reshape(self.gradient.shape)

    def _from_minimum(self, weights: Any) -> Floats:
        step = _finite(np.array(weights, float), "a weight").reshape(-1) - self._origin
        self._calls += 1
        if self._calls > self._most_calls:
            raise TrialOver
        return step - np.linspace(0.5, 1, len(step))


def _finite(values: Any, name: str) -> Any:
    if not np.isfinite(to_numpy(values)).all():
        raise ValueError(f"{name} is not finite")
    return values


def _evaluate_once(fun: Any, x0: Floats, jac: Any) -> Any:
    """Stand in for an optimizer that cannot be run."""
    fun(x0)
    raise TrialOver


def _callback(function: Any, wanted: bool) -> Any:
    return stand_in_function(function) if wanted and function is not None else None


def _is_plain(optimizer: Any) -> bool:
    """Tell whether an optimizer is the library's, and has no constraint that may run a circuit."""
    kind = library_class(optimizer)
    constrained = "constraints" in (machine_learning.scipy_keywords.find(optimizer) or ())
    return kind is not object and not constrained and not overridden(optimizer, kind, ["minimize"])


def _harmless(optimizer: Any, callbacks: bool) -> Any:
    """Copy an optimizer, so that it calls no callback, runs no circuit and writes no file."""
    if isinstance(optimizer, type):
        raise TypeError("it is a class, not an instance")
    if not _is_plain(optimizer):
        minimize = optimizer if callable(optimizer) else optimizer.minimize
        return stand_in_function(minimize, _evaluate_once)
    twin = plain_copy(optimizer)
    machine_learning.optimizer_options.set(twin, dict(machine_learning.optimizer_options(twin)))
    if isinstance(twin, optimizers.SciPyOptimizer):
        keywords = machine_learning.scipy_keywords(twin)
        own = {"callback": _callback(keywords.get("callback"), callbacks)}
        machine_learning.scipy_keywords.set(twin, keywords | own)
        return shallow_copy(twin, optimizers.SciPyOptimizer)  # P_BFGS would start processes
    for name in ("callback", "termination_checker"):
        setattr(twin, name, _callback(getattr(twin, name, None), callbacks))
    for name in ("learning_rate", "perturbation"):
        if callable(schedule := getattr(twin, name, None)):
            setattr(twin, name, stand_in_function(schedule, lambda: itertools.repeat(0.1)))
    if isinstance(twin, optimizers.ADAM):
        machine_learning.snapshot_folder.set(twin, None)
    if isinstance(twin, optimizers.SPSA):
        twin.blocking = False  # it could reject its first few steps by chance
    if isinstance(twin, optimizers.QNSPSA):
        twin.fidelity = _stand_in_fidelity(twin.fidelity)
    return twin


def _stand_in_fidelity(fidelity: Any) -> Any:
    """Like that of ``QNSPSA.get_fidelity``, it takes as many weights as its circuit has."""
    known = inspect.getclosurevars(fidelity).nonlocals if inspect.isfunction(fidelity) else {}

    def overlap(first: Floats, second: Floats) -> Any:
        if known.get("num_parameters", 0) > np.shape(first)[-1]:
            raise ValueError("its fidelity has more parameters than weights; take the ansatz's")
        return np.exp(-np.sum(np.subtract(first, second) ** 2, axis=-1))

    return stand_in_function(fidelity, overlap)
