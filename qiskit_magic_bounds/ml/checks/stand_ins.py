"""What a trial runs in place of the user's network and functions, and how it leaves no trace."""

from __future__ import annotations

import inspect
import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.subclass import shallow_copy
from qiskit_magic_bounds.ml.training_set.verification import seeded_generators


def failure_of(action: Callable[[], Any]) -> str | None:
    """Run a trial in silence and on borrowed seeds; quote what it raises, if anything."""
    with seeded_generators(0), warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            action()
        except TrialOver:
            pass
        except Exception as error:
            cause = error.__cause__ or error  # the library wraps errors in "job failed"
            line = str(getattr(cause, "message", cause)).strip().partition("\n")[0]
            return f"{type(cause).__name__}: {line[:200].rstrip('.')}"
    return None


class TrialOver(BaseException):
    """Ends a trial that has gone well. It is no ``Exception``, so that no library catches it."""


def library_class(thing: Any) -> type:
    """Give the nearest class of Qiskit Machine Learning that ``thing`` is, or else ``object``."""
    bases = type(thing).__mro__
    return next((b for b in bases if b.__module__.startswith("qiskit_machine_learning.")), object)


def plain_copy(thing: Any) -> Any:
    """Copy a network or a model shallowly, without any methods that the user has put on it."""
    kind = library_class(thing)
    twin = shallow_copy(thing, kind)
    for name in vars(thing):
        if inspect.isfunction(getattr(kind, name, None)):
            delattr(twin, name)
    return twin


def stand_in_network(qnn: Any, *, sparse: bool) -> Any:
    """Copy a network. The copy checks its arguments, and gives random arrays of the right shape."""
    twin, rng = plain_copy(qnn), np.random.default_rng(0)
    least = 0.01 if hasattr(qnn, "sampler") else -1.0

    def draw(rows: Floats | None, *last: int) -> Any:
        shape = (1 if rows is None else len(rows), *twin.output_shape)
        values = rng.uniform(least, 1, shape)
        if last:  # a view, since a Jacobian can be large
            values = np.broadcast_to(values[..., None], (*shape, *last))
        if sparse:
            from sparse import COO

            return COO.from_numpy(values)
        return values

    def backward(rows: Floats | None, _weights: Floats) -> tuple[Any, Any]:
        by_input = draw(rows, twin.num_inputs) if twin.input_gradients else None
        return by_input, draw(rows, twin.num_weights)

    machine_learning.raw_forward.set(twin, lambda rows, _weights: draw(rows))
    machine_learning.raw_backward.set(twin, backward)
    return twin


def stand_in_function(function: Any, instead: Callable[..., Any] = lambda *_, **__: None) -> Any:
    """Give a function that rejects the arguments that the user's would, but runs ``instead``."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # a built-in function may have no signature
        return instead

    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        signature.bind(*arguments, **keywords)
        return instead(*arguments, **keywords)

    vars(stand_in)["__signature__"] = signature  # SciPy chooses a callback's arguments by it
    return stand_in
