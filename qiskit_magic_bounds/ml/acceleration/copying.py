"""Copying any model deeply, and finding the networks and kernels in the copy."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from qiskit_machine_learning.algorithms import TrainableModel
from qiskit_machine_learning.kernels import BaseKernel
from qiskit_machine_learning.neural_networks import NeuralNetwork
from qiskit_machine_learning.optimizers import Optimizer
from sklearn.base import BaseEstimator

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.monitoring.fit_hook import Listener
from qiskit_magic_bounds.ml.reading.user_model import copy_module

# How the names of the attributes, keywords and keys of a search's grid that hold callbacks end.
_CALLBACK_NAMES = "callback", "callbacks", "stop_when"


def copy_model(model: Any) -> tuple[Any, list[Any]]:
    """Give a deep copy that calls the same callbacks, and all networks and kernels within it."""
    memo = {id(callback): callback for callback in _callbacks(model)}
    torch = sys.modules.get("torch")
    deep_copy = copy_module if torch and isinstance(model, torch.nn.Module) else copy.deepcopy
    try:
        twin = deep_copy(model, memo)
    except MagicBoundsError:
        raise
    except Exception as error:
        raise MagicBoundsError(
            f"The {type(model).__name__} cannot be copied: {error}. Remove what copy.deepcopy "
            "fails on, such as an open file or a session, or pass the network or kernel alone."
        ) from error
    parts = [part for part in memo.values() if isinstance(part, NeuralNetwork | BaseKernel)]
    if not parts:
        raise MagicBoundsError(
            f"The {type(model).__name__} holds no quantum network or kernel. Pass an EstimatorQNN, "
            "a SamplerQNN, a fidelity kernel, or a model, pipeline or torch module built on one."
        )
    return twin, parts


def _callbacks(model: Any) -> Iterator[Any]:
    """Yield the user's callbacks: a copy of one would report to an object that nobody reads.

    They are the callables under one of ``_CALLBACK_NAMES`` or within an optimizer, at any depth.
    An optimizer's generators, which cannot be copied and are made anew for each fit, count too.
    """
    seen = set()
    stack: list[tuple[str, Any, tuple[Any, ...], bool]] = [("", model, (), False)]
    while stack:
        name, thing, holders, calls_back = stack.pop()
        calls_back |= name.endswith(_CALLBACK_NAMES)
        if isinstance(thing, NeuralNetwork | BaseKernel | TrainableModel | BaseEstimator):
            calls_back = False  # their callables are part of what they compute
        runs = callable(thing) or inspect.isgenerator(thing)
        if calls_back and runs and not _follows_the_copy(thing, holders):
            yield thing
        elif (id(thing), calls_back) not in seen:
            seen.add((id(thing), calls_back))
            calls_back |= isinstance(thing, Optimizer) or name.endswith("optimizer")
            holders = *holders, thing
            stack += [(key, part, holders, calls_back) for key, part in _contents(thing)]


def _follows_the_copy(callback: Any, holders: tuple[Any, ...]) -> bool:
    """Tell whether a callback is bound to something that holds it, and so is copied with that."""
    if isinstance(callback, partial):
        bound = callback.func, *callback.args, *callback.keywords.values()
        return any(_follows_the_copy(part, holders) for part in bound)
    owner = callback.__self__ if inspect.ismethod(callback) else callback
    # A monitor's listener is there during a fit, and its copy is the callback that it stands for.
    return isinstance(callback, Listener) or any(owner is holder for holder in holders)


def _contents(thing: Any) -> list[tuple[str, Any]]:
    """List what a deep copy of ``thing`` would copy too, with the names that it has."""
    if isinstance(thing, dict):
        return [(key if isinstance(key, str) else "", value) for key, value in thing.items()]
    if isinstance(thing, list | tuple | set | frozenset):
        return [("", item) for item in thing]
    if isinstance(thing, partial):
        return [*_contents((thing.func, *thing.args)), *thing.keywords.items()]
    if inspect.ismethod(thing):
        return [("", thing.__self__)]
    if inspect.isclass(thing) or inspect.ismodule(thing) or inspect.isroutine(thing):
        return []
    return list(getattr(thing, "__dict__", {}).items())
