"""Callbacks that the optimizer calls with other arguments than they take, or never."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from qiskit_machine_learning.optimizers import SciPyOptimizer

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.checks.optimizer_trial import is_scipy_minimize
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.monitoring.fit_hook import users_callback

_FROM_THE_MODEL = ("weights", "loss")
# By the name of a base class, since qiskit-algorithms has optimizers with the same conventions.
_ARGUMENTS = {
    "SPSA": ("evaluations", "weights", "loss", "step_size", "accepted"),
    "GradientDescent": ("evaluations", "weights", "loss", "gradient_norm"),
    "ADAM": ("step", "weights", "loss"),
    "UMDA": ("evaluations", "weights", "loss"),
}


def optimizer_name(optimizer: Any) -> str:
    """Name an optimizer, which may be a function."""
    function = getattr(optimizer, "func", optimizer)
    return str(getattr(function, "__name__", type(function).__name__))


def accepts(function: Any, *arguments: Any, **keywords: Any) -> bool:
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
    name = optimizer_name(optimizer)
    known = (_ARGUMENTS.get(base.__name__) for base in type(optimizer).__mro__)
    arguments = next(filter(None, known), None)
    scipy_keywords = getattr(optimizer, "keywords", {}) if is_scipy_minimize(optimizer) else {}
    if isinstance(optimizer, SciPyOptimizer):
        arguments = _FROM_THE_MODEL
        method = machine_learning.scipy_method(optimizer)
        scipy_keywords = {"method": method, **machine_learning.scipy_keywords(optimizer)}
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
    own = scipy_keywords.get("callback")
    if scipy_keywords.get("method") != "trust-constr" and not accepts(own, intermediate_result=0):
        yield from _signature_faults("SciPy", "optimizer's own callback", own, ("weights",))


def _signature_faults(
    caller: str, role: str, function: Any, arguments: tuple[str, ...]
) -> Iterator[Finding]:
    if function is None:
        return
    call = f"{caller} calls the {role} with ({', '.join(arguments)})"
    if not accepts(function, *arguments) or _wraps_fewer(function, arguments):
        found = "which it does not take" if callable(function) else "but it is not a function"
        message = f"{call}, {found}, so fit fails. Pass a function of exactly these arguments."
        yield Finding("callback_arguments", "error", message)
    elif len(arguments) > 2 and _starts_with_weights(function):
        message = f"{call}, so its first argument gets a count. Give it these arguments, in order."
        yield Finding("callback_arguments", "warning", message)


def _wraps_fewer(function: Any, arguments: tuple[str, ...]) -> bool:
    """Tell whether a decorator of ``*args`` hands them to a function that has no room for them.

    One that lacks arguments is not judged, since the decorator may add them.
    """
    try:
        with suppress(ValueError):
            own = inspect.signature(function, follow_wrapped=False).parameters.values()
            if next(iter(own)).kind == inspect.Parameter.VAR_POSITIONAL:
                inspect.signature(function).bind_partial(*arguments)
    except TypeError:
        return True
    return False


def _starts_with_weights(function: Any) -> bool:
    """Tell whether a function that takes further arguments was written for (weights, loss)."""
    with suppress(ValueError):
        first = next(iter(inspect.signature(function).parameters.values()))
        named = first.name in ("w", "x", "theta") or first.name.startswith(("weight", "param"))
        return named and first.kind != first.VAR_POSITIONAL and accepts(function, *_FROM_THE_MODEL)
    return False
