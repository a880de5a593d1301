"""Refuse trainable tensors that are not arguments, which a circuit would hold as constants."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.qnodes.symbols import contents, is_built_in

#: What to do about such a tensor.
PASS_TENSORS = (
    "Make each trainable tensor an argument of the function, and pass an example of it. If one is "
    "a constant, create it with requires_grad=False, or detach() it."
)
_NO_VALUES = ("shape", "ndim", "size", "dtype")


def refuse_outside_tensors(make_tape: Callable[[], Any]) -> Any:
    """Give a quantum function's tape, or refuse it if it reads a trainable tensor."""
    qml, torch = sys.modules["pennylane"], sys.modules.get("torch")
    # With gradients on, as they are outside inference mode, torch marks whatever is computed from
    # a trainable tensor.
    with torch.inference_mode(False) if torch else nullcontext(), _watch(qml.numpy.tensor) as read:
        tape = make_tape()
        for value in _opened(list(tape)):
            # Asking a PennyLane tensor is a reading, which the watch judges.
            if getattr(value, "requires_grad", False) and not isinstance(value, np.ndarray):
                read.append(value)
    if read:
        raise MagicBoundsError(
            "The QNode reads a tensor with requires_grad that is not one of its arguments, and the "
            f"bounds would not cover its training. {PASS_TENSORS}"
        )
    return tape


def _opened(things: Any) -> Iterator[Any]:
    """Yield the contents, with the definitions of the user's classes, which may read anything."""
    operation = sys.modules["pennylane"].operation
    for thing in contents(things):
        yield thing
        if isinstance(thing, operation.Operator) and not is_built_in(thing):
            if thing.has_decomposition:
                yield from _opened(thing.decomposition())
            elif isinstance(thing, operation.Channel):
                yield from contents(thing.kraus_matrices())
            elif thing.has_matrix:
                yield thing.matrix()


@contextmanager
def _watch(tensor: Any) -> Iterator[list[Any]]:
    """Collect the trainable ``pennylane.numpy`` tensors that exist already and are read.

    The marks on results cannot tell: ``pennylane.numpy`` marks every constant that it makes, and
    any product with a plain array, while ``numpy.dot`` drops the mark. So for the length of the
    run, the class notes which tensors are made and which are used. It behaves as it did.
    """
    read: list[Any] = []
    made: dict[int, Any] = {}  # holding them keeps their ids apart
    attribute, own_finalize = np.ndarray.__getattribute__, tensor.__array_finalize__

    def note(value: Any) -> None:
        old = isinstance(value, tensor) and id(value) not in made
        if old and attribute(value, "requires_grad"):
            read.append(value)

    def finalize(self: Any, source: Any) -> None:
        made[id(self)] = self
        own_finalize(self, source)

    def get_attribute(self: Any, name: str) -> Any:
        if name not in _NO_VALUES and name != "__array_finalize__":
            note(self)
        return attribute(self, name)

    def array_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ not in _NO_VALUES:
            for value in contents([args, kwargs]):
                note(value)
        return np.ndarray.__array_function__(self, function, types, args, kwargs)

    def to_float(self: Any) -> float:
        note(self)
        return np.ndarray.__float__(self)

    with patch.multiple(
        tensor,
        __array_finalize__=finalize,
        __getattribute__=get_attribute,
        __array_function__=array_function,
        __float__=to_float,
    ):
        yield read
