"""Tell a quantum function's input from its weights, by the names of its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.parameters import is_feature_name, is_weight_name
from qiskit_magic_bounds.model.qnodes.symbols import plain

_PLAIN_INPUTS = ("x", "input", "inputs", "data", "feature", "features")


def input_first(
    function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[Callable[..., Any], list[Floats]]:
    """Give the function as ``model(x, *weights)``, and the examples in that order.

    The weights keep the order of the signature. If there is no input, ``x`` is empty.
    """
    signature = inspect.signature(function, follow_wrapped=False)
    # A decorator that hands on *args has no names of its own. One with names may reorder them.
    if any(p.kind == p.VAR_POSITIONAL for p in signature.parameters.values()):
        signature = inspect.signature(function)
    try:
        bound = signature.bind(*range(len(arguments)), **{key: key for key in keywords})
    except TypeError as error:
        raise MagicBoundsError(
            f"The examples do not fit the QNode's arguments {signature}: {error}. Pass them as you "
            "would to the QNode itself."
        ) from None
    names: dict[int | str, str] = {}
    for name, slot in bound.arguments.items():
        if isinstance(slot, tuple):  # *args
            names.update(dict.fromkeys(slot, name))
        elif isinstance(slot, dict):  # **kwargs
            names.update(slot)
        else:
            names[slot] = name
    chosen = _input_slot(names)
    slots = [chosen, *(slot for slot in names if slot != chosen)]

    def model(*values: Any) -> Any:
        given = dict(zip(slots, values, strict=True))
        return function(
            *(given[j] for j in range(len(arguments))), **{k: given[k] for k in keywords}
        )

    examples: dict[int | str | None, Floats] = {None: np.zeros(0)}
    for slot, name in names.items():
        value = arguments[slot] if isinstance(slot, int) else keywords[slot]
        examples[slot] = real_array(plain(value), f"The example for the QNode's {name}")
    return model, [examples[slot] for slot in slots]


def _input_slot(names: dict[int | str, str]) -> int | str | None:
    if not names:
        raise MagicBoundsError("There are no examples. Pass one for each argument of the QNode.")
    first = next(iter(names))
    starts_with_weights = is_weight_name(names[first])
    if len(names) == 1:
        return None if starts_with_weights else first
    inputs = [s for s, name in names.items() if is_feature_name(name) and not is_weight_name(name)]
    listed = ", ".join(names.values())
    if len(inputs) > 1:
        raise MagicBoundsError(
            f"Several of the QNode's arguments ({listed}) are named like an input. Join the inputs "
            "in one argument named x, and give the others names such as weights or theta."
        )
    if inputs:
        [slot] = inputs
        # In (image, input_scale), the name that looks like an input is not the input.
        if slot == first or starts_with_weights or names[slot].casefold() in _PLAIN_INPUTS:
            return slot
    elif not starts_with_weights:
        return first
    raise MagicBoundsError(
        f"The names of the QNode's arguments ({listed}) do not tell which is the input. Name it x. "
        "If all are weights, add an argument x that the function ignores, and pass [] for it."
    )
