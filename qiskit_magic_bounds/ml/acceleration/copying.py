"""Copying any model deeply, and finding the networks and kernels in the copy."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from qiskit_machine_learning.algorithms import TrainableModel
from qiskit_machine_learning.kernels import BaseKernel
from qiskit_machine_learning.neural_networks import NeuralNetwork
from qiskit_machine_learning.optimizers import Optimizer
from sklearn.base import BaseEstimator

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.torch_modules import copy_module, is_module
from qiskit_magic_bounds.ml.reading.user_model import contents

# How the names of the attributes, keywords and keys of a search's grid that hold callbacks end.
_CALLBACK_NAMES = "callback", "callbacks", "stop_when"


def copy_model(model: Any, shared: Iterable[Any] = ()) -> tuple[Any, list[Any]]:
    """Give a deep copy that calls the same callbacks, and the copy of each object within it.

    The objects in ``shared`` are not copied either.
    """
    memo = {id(thing): thing for thing in (*_callbacks(model), *shared)}
    deep_copy = copy_module if is_module(model) else copy.deepcopy
    try:
        twin = deep_copy(model, memo)
    except MagicBoundsError:
        raise
    except Exception as error:
        raise MagicBoundsError(
            f"The {type(model).__name__} cannot be copied: {error}. Remove what copy.deepcopy "
            "fails on, such as an open file or a session, or pass the network or kernel alone."
        ) from error
    return twin, list(memo.values())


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
            stack += [(key, part, holders, calls_back) for key, part in contents(thing)]


def _follows_the_copy(callback: Any, holders: tuple[Any, ...]) -> bool:
    """Tell whether a callback is bound to something that holds it, and so is copied with that."""
    if isinstance(callback, partial):
        bound = callback.func, *callback.args, *callback.keywords.values()
        return any(_follows_the_copy(part, holders) for part in bound)
    owner = callback.__self__ if inspect.ismethod(callback) else callback
    return getattr(callback, "stands_in", False) is True or any(
        owner is holder for holder in holders
    )
