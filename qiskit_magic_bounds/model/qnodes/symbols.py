"""Stand-ins for the arguments of a quantum function, which record arithmetic and allow no branch.

Qiskit's own parameters would not do: they are true, and unequal to 0, so ``if x[0] == 0`` would
silently take one branch for all inputs.
"""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from qiskit.circuit import ParameterExpression, ParameterVector


class ValueNeededError(BaseException):
    """The traced function asked for the value of an argument.

    It is no ``Exception``, so that the function cannot catch it and go on along one branch.
    """


def _arithmetic(function: Callable[[Any, Any], Any], *, swapped: bool = False) -> Any:
    def method(self: Symbol, other: Any) -> Any:
        if isinstance(other, np.ndarray) and not other.ndim:
            other = other.item()
        if isinstance(other, Symbol):
            other = other.expression
        elif isinstance(other, numbers.Real):
            other = float(other)
        elif not isinstance(other, complex):
            return NotImplemented
        pair = (other, self.expression) if swapped else (self.expression, other)
        return Symbol(function(*pair))

    return method


def _function(function: Callable[[Any], Any]) -> Any:
    return lambda self: Symbol(function(self.expression))


class Symbol:
    """A real number that depends on the inputs and the weights.

    NumPy's functions call the methods of their own name on an array of objects.
    """

    __slots__ = ("expression",)
    shape, ndim, size, dtype = (), 0, 1, np.dtype(object)

    def __init__(self, expression: ParameterExpression) -> None:
        self.expression = expression

    def __repr__(self) -> str:
        return str(self.expression)

    def _refuse(self, *_: Any) -> NoReturn:
        raise ValueNeededError(f"it compares {self}, or needs its value")

    __bool__ = __float__ = __int__ = __index__ = __complex__ = __round__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __hash__ = object.__hash__

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, swapped=True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, swapped=True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, swapped=True)
    __pow__, __rpow__ = _arithmetic(operator.pow), _arithmetic(operator.pow, swapped=True)
    __truediv__ = _arithmetic(operator.truediv)
    __rtruediv__ = _arithmetic(operator.truediv, swapped=True)
    __neg__, __pos__ = _function(operator.neg), _function(lambda value: value)
    __abs__ = fabs = _function(abs)

    sin, arcsin = _function(lambda value: value.sin()), _function(lambda value: value.arcsin())
    cos, arccos = _function(lambda value: value.cos()), _function(lambda value: value.arccos())
    tan, arctan = _function(lambda value: value.tan()), _function(lambda value: value.arctan())
    exp, log = _function(lambda value: value.exp()), _function(lambda value: value.log())
    sqrt = _function(lambda value: value**0.5)
    tanh = _function(lambda value: 1 - 2 / ((2 * value).exp() + 1))
    deg2rad = radians = _function(lambda value: value * (math.pi / 180))


def symbols_like(name: str, shapes: list[tuple[int, ...]]) -> tuple[ParameterVector, list[Any]]:
    """Give one vector of parameters, and its elements in order as arrays of these shapes."""
    vector = ParameterVector(name, sum(map(math.prod, shapes)))
    flat = np.empty(len(vector), dtype=object)
    for index, element in enumerate(vector):
        flat[index] = Symbol(element)
    return vector, cut(flat, shapes)


def cut(flat: Any, shapes: list[tuple[int, ...]]) -> list[Any]:
    """Cut a flat array into arrays of these shapes, with a scalar for the shape ``()``."""
    pieces = np.split(flat, np.cumsum([*map(math.prod, shapes)], dtype=int))
    return [piece.reshape(shape)[()] for piece, shape in zip(pieces, shapes, strict=False)]


def entries(values: Any) -> list[Any]:
    """List the numbers and symbols in an operator's data, or in a QNode's result."""
    if isinstance(values, dict):
        return entries(list(values.values()))
    if isinstance(values, list | tuple):
        return [entry for value in values for entry in entries(value)]
    if isinstance(values, Symbol):
        return [values]
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    return list(np.asarray(values.toarray() if hasattr(values, "toarray") else values).flat)


def contents(thing: Any) -> Iterator[Any]:
    """Yield an operator or a measurement, and all the operators, arrays and settings inside it."""
    qml = sys.modules["pennylane"]
    yield thing
    if isinstance(thing, qml.operation.Operator):
        inside = [*thing.data, *thing.hyperparameters.values()]
    elif isinstance(thing, qml.measurements.MeasurementProcess):
        inside = [thing.obs]
    elif isinstance(thing, dict):
        inside = list(thing.values())
    elif isinstance(thing, list | tuple):
        inside = list(thing)
    else:
        inside = []
    for part in inside:
        yield from contents(part)


def is_built_in(op: Any) -> bool:
    """Tell whether an operator's class is PennyLane's. A user's may have the name of one."""
    return type(op).__module__.startswith("pennylane.")


def is_symbolic(op: Any) -> bool:
    """Tell whether one of PennyLane's operators depends on an argument."""
    return any(isinstance(entry, Symbol) for entry in entries(op.data))


def as_angle(value: Any) -> ParameterExpression | float:
    """Give one of an operator's parameters as Qiskit takes it."""
    (entry,) = entries(value)
    return entry.expression if isinstance(entry, Symbol) else float(entry)
