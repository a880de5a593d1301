"""Optimizers and initial points with which ``fit`` fails, or takes no step."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
from qiskit_machine_learning.optimizers import (
    ADAM,
    AQGD,
    COBYLA,
    NFT,
    QNSPSA,
    SPSA,
    GradientDescent,
    OptimizerSupportLevel,
)

from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.checks.callback_faults import accepts, optimizer_name
from qiskit_magic_bounds.ml.checks.loss_faults import compares_one_hot
from qiskit_magic_bounds.ml.checks.optimizer_trial import Trial, owner, try_optimizer
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted
from qiskit_magic_bounds.ml.reading.user_model import UserModel

# The least angle that an optimizer should be able to cover.
_LEAST_REACH = 0.1


def given_start(user_model: UserModel) -> Any:
    """Give the point at which ``fit`` starts, or ``None`` if it draws one."""
    fitted = user_model.weights() if user_model.model.warm_start else None
    return user_model.model.initial_point if fitted is None else fitted


def optimizer_faults(user_model: UserModel) -> tuple[list[Finding], bool | None]:
    """Give the faults, and whether the optimizer asks for gradients, if that is known."""
    optimizer, count = owner(user_model.model.optimizer), user_model.qnn.num_weights
    start = given_start(user_model)
    findings = [] if start is None else list(_start_faults(start, count, optimizer))
    drawn = np.linspace(0.1, 0.9, count)
    start = drawn if start is None or findings else start
    if fault := _call_fault(optimizer):
        return [*findings, fault], None
    for message in _setting_faults(optimizer, count):
        findings.append(Finding("optimizer_fails", "error", message))
    # Only the one-hot objective gives its gradient as a vector.
    shape = (count,) if compares_one_hot(user_model) else (1, count)
    trial = try_optimizer(optimizer, start, shape)
    name = optimizer_name(optimizer)
    if trial is None:
        bases = {base.__name__ for base in type(optimizer).__mro__}
        if len(shape) > 1 and bases & {"AQGD", "GradientDescent"}:
            findings.append(_shape_fault(name, shape))
        return findings, _declares_gradients(optimizer)
    if trial.error is None:
        findings += _step_faults(optimizer, trial, count)
    elif _runs(optimizer, drawn, shape):
        message = (
            f"{name} fails on this initial_point ({quoted(trial.error)}). Pass "
            "np.asarray(initial_point, float).ravel()."
        )
        findings.append(Finding("initial_point", "error", message))
    elif _runs(optimizer, drawn, (count,)):
        findings.append(_shape_fault(name, shape))
    else:
        fix = "Correct its options, or use another optimizer."
        if (machine_learning.grouped_evaluations.find(optimizer) or 1) > 1:
            fix = "The loss takes one point at a time, so call set_max_evals_grouped(1) on it."
        message = f"The optimizer {name} fails in its first steps ({quoted(trial.error)}). {fix}"
        findings.append(Finding("optimizer_fails", "error", message))
    return findings, trial.uses_gradients


def _shape_fault(name: str, shape: tuple[int, ...]) -> Finding:
    return Finding(
        "gradient_shape",
        "error",
        f"This model gives its gradient the shape {shape}, on which {name} fails. Use the "
        "optimizer ADAM, L_BFGS_B or SLSQP of Qiskit Machine Learning. Only a classifier with "
        "one_hot=True gives a flat gradient.",
    )


def _declares_gradients(optimizer: Any) -> bool | None:
    if not hasattr(optimizer, "get_support_level"):
        return None
    return bool(optimizer.get_support_level()["gradient"] >= OptimizerSupportLevel.supported)


def _runs(optimizer: Any, start: Any, shape: tuple[int, ...]) -> bool:
    trial = try_optimizer(optimizer, start, shape)
    return trial is not None and trial.error is None


def _call_fault(optimizer: Any) -> Finding | None:
    function = optimizer if callable(optimizer) else getattr(optimizer, "minimize", None)
    if isinstance(optimizer, type):
        found = f"The optimizer is the class {optimizer.__name__}. Pass {optimizer.__name__}()."
    elif function is None:
        found = (
            f"The optimizer is a {type(optimizer).__name__}, which has no minimize(). Pass an "
            "object from qiskit_machine_learning.optimizers, such as COBYLA()."
        )
    elif not accepts(function, fun=None, x0=None, jac=None):
        found = (
            "fit calls the optimizer with the keywords fun, x0 and jac, which it does not take. "
            "Define it as minimize(fun, x0, jac=None, bounds=None)."
        )
    else:
        return None
    return Finding("optimizer_fails", "error", found)


def _setting_faults(optimizer: Any, count: int) -> Iterator[str]:
    """Check what a trial does not show: the user's functions, and the direction of the steps."""
    name = optimizer_name(optimizer)
    if isinstance(optimizer, SPSA | GradientDescent):
        for option in ("learning_rate", "perturbation"):
            if callable(schedule := getattr(optimizer, option, None)) and not accepts(schedule):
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
        if not accepts(fidelity, None, None):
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


def _step_faults(optimizer: Any, trial: Trial, count: int) -> Iterator[Finding]:
    if trial.stays:
        yield Finding(
            "no_steps",
            "error",
            f"The optimizer {optimizer_name(optimizer)} never leaves its initial point. Give it a "
            "positive maxiter and learning rate, and a smaller tolerance.",
        )
    elif message := _short_reach(optimizer, trial, count):
        yield Finding("no_steps", "warning", message)


def _short_reach(optimizer: Any, trial: Trial, count: int) -> str | None:
    name = optimizer_name(optimizer)
    if isinstance(optimizer, ADAM | GradientDescent) and (rate := _rate(optimizer)) is not None:
        reach = abs(rate) * optimizer.settings["maxiter"]
        if reach < _LEAST_REACH:
            return (
                f"{name} moves each weight by about learning rate × maxiter = {reach:.2g} at most, "
                "so the model stays close to its start. Raise either; 0.1 suits most angles."
            )
    if isinstance(optimizer, COBYLA):
        most = machine_learning.optimizer_options(optimizer).get("maxiter")
        if most is not None and most <= count + 1:
            return (
                f"COBYLA's maxiter={most} counts evaluations, and it spends {count + 1} on its "
                f"first model of {count} weights. Raise maxiter to {10 * count} or more."
            )
    if trial.reach is not None and trial.reach < _LEAST_REACH / 2:
        return (
            f"Even on a steep loss, {name} stops within {trial.reach:.2g} of its initial point. "
            "Raise its maxiter or its step, or lower its tolerance."
        )
    return None
