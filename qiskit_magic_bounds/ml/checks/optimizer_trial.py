"""What an optimizer does, seen in the first steps of a copy of it on a quadratic."""

from __future__ import annotations

import copy
import inspect
import io
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize
from qiskit_machine_learning.optimizers import ADAM, NFT, P_BFGS, QNSPSA, SPSA, SciPyOptimizer

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.checks.stand_ins import without_trace

# SciPy's methods show what they do at once. SPSA first calibrates on 50 points.
_SCIPY_CALLS, _OTHER_CALLS = 6, 120


@dataclass
class Trial:
    """The outcome.

    Attributes:
        error: What the optimizer raised.
        uses_gradients: Whether it asked for one.
        stays: Whether it ended without leaving its initial point.
        reach: If it ended by itself, the most that a weight has moved.
    """

    error: Exception | None = None
    uses_gradients: bool = False
    stays: bool = False
    reach: float | None = None


class _EnoughError(Exception):
    """Ends a trial that has gone well."""


def is_scipy_minimize(optimizer: Any) -> bool:
    """Tell whether the optimizer is SciPy's function, with or without bound keywords."""
    function = optimizer.func if isinstance(optimizer, partial) else optimizer
    return function is scipy.optimize.minimize


def owner(optimizer: Any) -> Any:
    """Give the optimizer whose ``minimize`` was passed in its place, or else the argument."""
    bound = inspect.ismethod(optimizer) and optimizer.__name__ == "minimize"
    return optimizer.__self__ if bound else optimizer


def try_optimizer(optimizer: Any, start: Any, gradient_shape: tuple[int, ...]) -> Trial | None:
    """Run an optimizer briefly, or give ``None`` if that would run the user's own code."""
    minimize = _harmless(optimizer)
    if minimize is None:
        return None
    scipys = isinstance(optimizer, SciPyOptimizer) or is_scipy_minimize(optimizer)
    calls, trial = iter(range(_SCIPY_CALLS if scipys else _OTHER_CALLS)), Trial()
    origin = np.asarray(start, float).ravel()
    centre, visited = origin + np.linspace(0.5, 1, len(origin)), [False]

    def offset(weights: Any) -> Floats:
        point = np.array(weights, float).reshape(origin.shape)  # as the network does
        if not np.isfinite(point).all():
            raise FloatingPointError("it steps to weights that are not finite")
        visited[0] |= not np.array_equal(point, origin)
        if next(calls, None) is None:
            raise _EnoughError
        return point - centre

    def gradient(weights: Any) -> Floats:
        trial.uses_gradients = True
        return 2 * offset(weights).reshape(gradient_shape)

    try:
        with without_trace(), redirect_stdout(io.StringIO()):
            x0 = copy.deepcopy(start)
            result = minimize(fun=lambda w: float(np.sum(offset(w) ** 2)), x0=x0, jac=gradient)
        trial.stays = result.x is None or np.array_equal(np.ravel(result.x), origin)
        trial.reach = 0.0 if trial.stays else float(np.abs(np.ravel(result.x) - origin).max())
    except _EnoughError:
        trial.stays = not visited[0]
    except Exception as error:
        trial.error = error
    return trial


def _harmless(optimizer: Any) -> Callable[..., Any] | None:
    """Give the ``minimize`` of a copy that calls no user's function, and writes no file."""
    function = optimizer.func if isinstance(optimizer, partial) else optimizer
    if inspect.isfunction(function) and function.__module__.startswith("scipy.optimize."):
        keywords = _without_callback(getattr(optimizer, "keywords", {}))
        if keywords is None or (isinstance(optimizer, partial) and optimizer.args):
            return None
        return partial(function, **keywords)
    if not type(optimizer).__module__.startswith("qiskit_machine_learning."):
        return None
    twin = copy.copy(optimizer)
    machine_learning.optimizer_options.set(twin, dict(machine_learning.optimizer_options(twin)))
    if isinstance(twin, SciPyOptimizer):
        keywords = _without_callback(machine_learning.scipy_keywords(twin))
        own_method = callable(machine_learning.scipy_method(twin)) and not isinstance(twin, NFT)
        if keywords is None or own_method:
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


def _without_callback(keywords: dict[str, Any]) -> dict[str, Any] | None:
    """Copy SciPy's keywords, unless another one than the callback holds a function."""
    kept = {name: value for name, value in keywords.items() if name != "callback"}
    return None if kept.get("constraints") or any(map(callable, kept.values())) else kept
