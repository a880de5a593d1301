"""Optimizers, initial points and callbacks with which ``fit`` fails, or takes no step."""

from __future__ import annotations

import copy
import inspect
import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from qiskit_machine_learning.optimizers import (
    ADAM,
    AQGD,
    COBYLA,
    NFT,
    P_BFGS,
    QNSPSA,
    SPSA,
    GradientDescent,
    OptimizerSupportLevel,
    SciPyOptimizer,
)

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.checks.label_faults import compares_one_hot
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted, without_trace
from qiskit_magic_bounds.ml.monitoring.fit_hook import users_callback
from qiskit_magic_bounds.ml.reading.user_model import UserModel

# The least angle that an optimizer should be able to cover.
_LEAST_REACH = 0.1
# SciPy's methods show what they do at once. SPSA first calibrates on 50 points.
_SCIPY_CALLS, _OTHER_CALLS = 6, 120
_FROM_THE_MODEL = ("weights", "loss")
# By the name of a base class, since qiskit-algorithms has optimizers with the same conventions.
_CALLBACK_ARGUMENTS = {
    "SPSA": ("evaluations", "weights", "loss", "step_size", "accepted"),
    "GradientDescent": ("evaluations", "weights", "loss", "gradient_norm"),
    "ADAM": ("step", "weights", "loss"),
    "UMDA": ("evaluations", "weights", "loss"),
}


def given_start(user_model: UserModel) -> Any:
    """Give the point at which ``fit`` starts, or ``None`` if it draws one."""
    fitted = user_model.weights() if user_model.model.warm_start else None
    return user_model.model.initial_point if fitted is None else fitted


def optimizer_faults(user_model: UserModel) -> tuple[list[Finding], bool | None]:
    """Give the faults, and whether the optimizer asks for gradients, if that is known."""
    optimizer, count = user_model.model.optimizer, user_model.qnn.num_weights
    name = _name(optimizer)
    start, usual_start = given_start(user_model), np.linspace(0.1, 0.9, count)
    findings = [] if start is None else list(_start_faults(start, count, optimizer))
    if start is None or findings:
        start = usual_start
    function = optimizer if callable(optimizer) else getattr(optimizer, "minimize", None)
    if not _accepts(function, fun=None, x0=None, jac=None) or isinstance(optimizer, type):
        message = (
            f"fit cannot call this optimizer ({name}). Pass an instance of one, such as COBYLA(), "
            "or a function minimize(fun, x0, jac=None, bounds=None)."
        )
        return [*findings, Finding("optimizer_fails", "error", message)], None
    for message in _setting_faults(optimizer, count):
        findings.append(Finding("optimizer_fails", "error", message))

    # Only the one-hot objective gives its gradient as a vector.
    shape = (count,) if compares_one_hot(user_model) else (1, count)
    bases = {base.__name__ for base in type(optimizer).__mro__}
    if len(shape) > 1 and bases & {"AQGD", "GradientDescent"}:
        message = (
            f"This model gives its gradient the shape {shape}, on which {name} fails. Use the "
            "optimizer ADAM, L_BFGS_B or SLSQP of Qiskit Machine Learning. Only a classifier with "
            "one_hot=True gives a flat gradient."
        )
        return [*findings, Finding("gradient_shape", "error", message)], True

    trial = _try_optimizer(optimizer, start, shape)
    if trial is None:
        return findings, _declares_gradients(optimizer)
    if trial.error is None:
        findings += _step_faults(optimizer, trial.reach, count)
    elif (second := _try_optimizer(optimizer, usual_start, shape)) and second.error is None:
        message = (
            f"{name} fails on this initial_point ({quoted(trial.error)}). Pass "
            "np.asarray(initial_point, float).ravel()."
        )
        findings.append(Finding("initial_point", "error", message))
    else:
        message = (
            f"The optimizer {name} fails in its first steps ({quoted(trial.error)}). Correct its "
            "options, leave max_evals_grouped at 1, or use another optimizer."
        )
        findings.append(Finding("optimizer_fails", "error", message))
    return findings, trial.uses_gradients


def _declares_gradients(optimizer: Any) -> bool | None:
    if not hasattr(optimizer, "get_support_level"):
        return None
    return bool(optimizer.get_support_level()["gradient"] >= OptimizerSupportLevel.supported)


def _setting_faults(optimizer: Any, count: int) -> Iterator[str]:
    """Check what a trial does not show: the user's functions, and the direction of the steps."""
    name = _name(optimizer)
    if isinstance(optimizer, SPSA | GradientDescent):
        for option in ("learning_rate", "perturbation"):
            if callable(schedule := getattr(optimizer, option, None)) and not _accepts(schedule):
                yield (
                    f"{name} calls its {option} once, without arguments, so fit fails. Pass a "
                    "float, an array, or a generator function that yields a value for each step."
                )
    if (rate := _rate(optimizer)) is not None and rate < 0:
        yield f"{name} has a negative learning rate, so it raises the loss. Pass a positive one."
    if isinstance(optimizer, QNSPSA):
        fidelity, size = optimizer.fidelity, count
        fix = "Pass QNSPSA.get_fidelity(ansatz, sampler=...), without the feature map."
        if getattr(fidelity, "__qualname__", "").startswith(QNSPSA.get_fidelity.__qualname__):
            size = inspect.getclosurevars(fidelity).nonlocals.get("num_parameters", count)
        if not _accepts(fidelity, None, None):
            yield f"The fidelity of {name} is no function of two weight vectors. {fix}"
        elif size != count:
            yield f"The fidelity of {name} takes {size} parameters, not the {count} weights. {fix}"


def _rate(optimizer: Any) -> float | None:
    """Give the largest learning rate, if the optimizer holds it as numbers."""
    if isinstance(optimizer, ADAM | AQGD):
        rates = optimizer.settings["lr" if isinstance(optimizer, ADAM) else "eta"]
    else:
        rates = getattr(optimizer, "learning_rate", None)
    try:
        return float(real_array(rates, "The learning rate").max())
    except (MagicBoundsError, ValueError):
        return None


def _start_faults(start: Any, count: int, optimizer: Any) -> Iterator[Finding]:
    fix = f"Pass an array of {count} floats, in the order of weight_params."
    try:
        size = real_array(start, "initial_point").size
    except MagicBoundsError as error:
        yield Finding("initial_point", "error", f"{error} {fix}")
        return
    if size != count:
        found = f"initial_point has {size} entries and the network {count} weights, so fit fails."
        yield Finding("initial_point", "error", f"{found} {fix}")
    elif isinstance(optimizer, NFT) and np.asarray(start).dtype.kind in "iub":
        found = "initial_point holds integers, so NFT rounds each of its steps to an integer."
        yield Finding("initial_point", "error", f"{found} {fix}")


def _step_faults(optimizer: Any, reach: float | None, count: int) -> Iterator[Finding]:
    """Check that the optimizer can get far enough from its start. ``reach`` is the trial's."""
    name, rate = _name(optimizer), _rate(optimizer)
    if reach == 0:
        message = (
            f"The optimizer {name} never leaves its initial point. Give it a positive maxiter and "
            "learning rate, and a smaller tolerance."
        )
        yield Finding("no_steps", "error", message)
        return
    if isinstance(optimizer, ADAM | GradientDescent) and rate is not None:
        farthest = abs(rate) * optimizer.settings["maxiter"]
    else:
        farthest = np.inf
    if farthest < _LEAST_REACH:
        message = (
            f"{name} moves each weight by about learning rate × maxiter = {farthest:.2g} at most, "
            "so the model stays close to its start. Raise either; 0.1 suits most angles."
        )
    elif isinstance(optimizer, COBYLA) and (optimizer.settings["maxiter"] or np.inf) <= count + 1:
        message = (
            f"COBYLA's maxiter counts evaluations, and it spends {count + 1} on its first model "
            f"of {count} weights. Raise maxiter to {10 * count} or more."
        )
    elif reach is not None and reach < _LEAST_REACH / 2:
        message = (
            f"Even on a steep loss, {name} stops within {reach:.2g} of its initial point. "
            "Raise its maxiter or its step, or lower its tolerance."
        )
    else:
        return
    yield Finding("no_steps", "warning", message)


@dataclass
class _Trial:
    """What a copy of an optimizer did in its first steps.

    Attributes:
        error: What the optimizer raised.
        uses_gradients: Whether it asked for one.
        reach: The most that a weight has moved, or ``None`` if it was still moving at the end.
    """

    error: Exception | None = None
    uses_gradients: bool = False
    reach: float | None = None


class _EnoughError(Exception):
    """Ends a trial that has gone well."""


def _try_optimizer(optimizer: Any, start: Any, gradient_shape: tuple[int, ...]) -> _Trial | None:
    """Take some steps on a quadratic, or give ``None`` if that would run the user's own code."""
    minimize = _harmless_minimize(optimizer)
    if minimize is None:
        return None
    most_calls = _SCIPY_CALLS if isinstance(optimizer, SciPyOptimizer) else _OTHER_CALLS
    origin = np.asarray(start, float).ravel()
    minimum = origin + np.linspace(0.5, 1, len(origin))
    trial = _Trial()
    visited: list[Floats] = []

    def offset(weights: Any) -> Floats:
        point = np.array(weights, float).reshape(origin.shape)  # as the network does
        if not np.isfinite(point).all():
            raise FloatingPointError("it steps to weights that are not finite")
        visited.append(point)
        if len(visited) > most_calls:
            raise _EnoughError
        return point - minimum

    def gradient(weights: Any) -> Floats:
        trial.uses_gradients = True
        return 2 * offset(weights).reshape(gradient_shape)

    try:
        with without_trace(), redirect_stdout(io.StringIO()):
            x0 = copy.deepcopy(start)
            result = minimize(fun=lambda w: float(np.sum(offset(w) ** 2)), x0=x0, jac=gradient)
        trial.reach = 0.0 if result.x is None else float(np.abs(np.ravel(result.x) - origin).max())
    except _EnoughError:
        if np.all(np.array(visited) == origin):
            trial.reach = 0.0
    except Exception as error:
        trial.error = error
    return trial


def _harmless_minimize(optimizer: Any) -> Callable[..., Any] | None:
    """Give the ``minimize`` of a copy that calls no user's function, and writes no file."""
    if not type(optimizer).__module__.startswith("qiskit_machine_learning."):
        return None
    twin = copy.copy(optimizer)
    machine_learning.optimizer_options.set(twin, dict(machine_learning.optimizer_options(twin)))
    if isinstance(twin, SciPyOptimizer):
        keywords = dict(machine_learning.scipy_keywords(twin))
        keywords.pop("callback", None)
        own_method = callable(machine_learning.scipy_method(twin)) and not isinstance(twin, NFT)
        if own_method or keywords.get("constraints") or any(map(callable, keywords.values())):
            return None
        machine_learning.scipy_keywords.set(twin, keywords)
        # P_BFGS would start processes, each of which runs this method.
        return partial(SciPyOptimizer.minimize, twin) if isinstance(twin, P_BFGS) else twin.minimize
    for name in ("callback", "termination_checker", "lse_solver"):
        if hasattr(twin, name):
            setattr(twin, name, None)
    for name in ("learning_rate", "perturbation"):
        if callable(getattr(twin, name, None)):
            setattr(twin, name, 0.1)
    if isinstance(twin, ADAM):
        machine_learning.snapshot_folder.set(twin, None)
    if isinstance(twin, SPSA):
        twin.blocking = False  # it could reject its first few steps by chance
    if isinstance(twin, QNSPSA):
        twin.fidelity = lambda a, b: np.exp(-np.sum((np.asarray(a) - b) ** 2, axis=-1))
    return twin.minimize


def _name(optimizer: Any) -> str:
    """Name an optimizer, which may be a function."""
    function = getattr(optimizer, "func", optimizer)
    return str(getattr(function, "__name__", type(function).__name__))


def _accepts(function: Any, *arguments: Any, **keywords: Any) -> bool:
    """Tell from its signature whether a function can be called so. It is not called."""
    try:
        with suppress(ValueError):  # a built-in function may have no signature
            inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def callback_faults(model: Any) -> Iterator[Finding]:
    """Check each function that a classifier's or a regressor's optimizer should call."""
    optimizer, called = model.optimizer, users_callback(model)
    name = _name(optimizer)
    known = (_CALLBACK_ARGUMENTS.get(base.__name__) for base in type(optimizer).__mro__)
    arguments = next(filter(None, known), None)
    if isinstance(optimizer, SciPyOptimizer):
        arguments = _FROM_THE_MODEL
        # SciPy calls this one itself, with the weights alone or with its result as a keyword.
        own = machine_learning.scipy_keywords(optimizer).get("callback")
        takes_state = machine_learning.scipy_method(optimizer) == "trust-constr"
        if not takes_state and not _accepts(own, intermediate_result=0):
            yield from _signature_faults("SciPy", "optimizer's own callback", own, ("weights",))
    if model.callback is not None and called != model.callback:
        fix = "Use an optimizer that calls one, such as COBYLA or SPSA, or a TrainingMonitor."
        if arguments:
            fix = (
                "Only the model's constructor hands it over, so set model.optimizer.callback to a "
                f"function of ({', '.join(arguments)})."
            )
        yield Finding(
            "callback_unused", "warning", f"{name} never calls the model's callback. {fix}"
        )
    if arguments:
        yield from _signature_faults(name, "callback", called, arguments)
        checker = getattr(optimizer, "termination_checker", None)
        yield from _signature_faults(name, "termination_checker", checker, arguments)


def _signature_faults(
    caller: str, role: str, function: Any, arguments: tuple[str, ...]
) -> Iterator[Finding]:
    if function is None:
        return
    call = f"{caller} calls the {role} with ({', '.join(arguments)})"
    if not _accepts(function, *arguments):
        message = f"{call}, so fit fails. Pass a function of exactly these arguments."
        yield Finding("callback_arguments", "error", message)
    elif len(arguments) > 2 and _starts_with_weights(function):
        message = f"{call}, so its first argument gets a count. Give it these arguments, in order."
        yield Finding("callback_arguments", "warning", message)


def _starts_with_weights(function: Any) -> bool:
    """Tell whether a function that takes further arguments was written for (weights, loss)."""
    with suppress(ValueError):
        first = next(iter(inspect.signature(function).parameters.values()))
        named = first.name in ("w", "x", "theta") or first.name.startswith(("weight", "param"))
        return named and first.kind != first.VAR_POSITIONAL and _accepts(function, *_FROM_THE_MODEL)
    return False
