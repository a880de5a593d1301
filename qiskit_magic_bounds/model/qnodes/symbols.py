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
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn
from unittest.mock import patch

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, ParameterVector

from qiskit_magic_bounds.errors import MagicBoundsError


class ValueNeededError(BaseException):
    """The traced function asked for the value of an argument.

    It is no ``Exception``, so that the function cannot catch it and go on along one branch.
    """


def _arithmetic(function: Callable[[Any, Any], Any], *, swapped: bool = False) -> Any:
    def method(self: Symbol, other: Any) -> Any:
        other = plain(other)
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


def _divide(numerator: ParameterExpression, denominator: Any) -> Any:
    # Qiskit recurses until memory runs out when it binds quotients such as those of a softmax.
    if isinstance(denominator, ParameterExpression):
        return numerator * denominator**-1
    return numerator / denominator


def _normalize(values: Any, p: float = 2, axis: int = 1, **_: Any) -> Any:
    return values / np.linalg.norm(values, p, axis, keepdims=True)


def _softmax(values: Any, axis: int, **_: Any) -> Any:
    return np.exp(values) / np.exp(values).sum(axis, keepdims=True)


#: Those of torch's functions and methods that NumPy lacks, or names otherwise.
_TORCH: dict[str, Callable[..., Any]] = {
    "mul": np.multiply,
    "div": np.divide,
    "sub": np.subtract,
    "neg": np.negative,
    "cat": np.concatenate,
    "unsqueeze": np.expand_dims,
    "flatten": lambda values, start_dim=0: values.reshape(*values.shape[:start_dim], -1),
    "norm": lambda values, p="fro", **options: np.linalg.norm(
        values, None if p == "fro" else p, **options
    ),
    "linalg_norm": np.linalg.norm,
    "linalg_vector_norm": np.linalg.vector_norm,
    "normalize": _normalize,
    "softmax": _softmax,
    "sigmoid": lambda values: 1 / (1 + np.exp(-values)),
    "relu": lambda values, **_: (values + abs(values)) / 2,
    "float": np.positive,
    "double": np.positive,
}
_METHODS = ("abs", "acos", "asin", "atan", "pow", "square")
_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}


def _as_numpy(name: str, *arguments: Any, **keywords: Any) -> Any:
    """Run NumPy's twin of a torch function. The verification checks that they agree."""
    options = {_KEYWORDS.get(k, k): value for k, value in keywords.items() if value is not None}
    twin = _TORCH.get(name) or getattr(np, name)
    return np.asarray(twin(*map(plain, arguments), **options), dtype=object).view(Symbols)[()]


class _TakenByTorch:
    """A value that torch's functions accept, and that has a tensor's elementwise methods."""

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _as_numpy(function.__name__, *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Any:
        if name in _TORCH or name in _METHODS or callable(vars(Symbol).get(name)):
            return partial(_as_numpy, name, self)
        raise AttributeError(f"{name} is not defined for an argument that is traced")


class Symbols(_TakenByTorch, np.ndarray[Any, Any]):
    """An array of symbols."""

    __array_priority__ = 2000  # above torch's, so that NumPy does the arithmetic with a tensor


class Symbol(_TakenByTorch):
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
    __truediv__ = _arithmetic(_divide)
    __rtruediv__ = _arithmetic(operator.truediv, swapped=True)
    __neg__ = _function(operator.neg)
    __pos__ = conjugate = _function(lambda value: value)
    __abs__ = fabs = _function(abs)

    sin, arcsin = _function(lambda value: value.sin()), _function(lambda value: value.arcsin())
    cos, arccos = _function(lambda value: value.cos()), _function(lambda value: value.arccos())
    tan, arctan = _function(lambda value: value.tan()), _function(lambda value: value.arctan())
    exp, log = _function(lambda value: value.exp()), _function(lambda value: value.log())
    sqrt = _function(lambda value: value**0.5)
    tanh = _function(lambda value: 1 - 2 / ((2 * value).exp() + 1))
    sinh = _function(lambda value: (value.exp() - (-value).exp()) / 2)
    cosh = _function(lambda value: (value.exp() + (-value).exp()) / 2)
    log1p = _function(lambda value: (1 + value).log())
    deg2rad = radians = _function(lambda value: value * (math.pi / 180))


def symbols_like(name: str, shapes: list[tuple[int, ...]]) -> tuple[ParameterVector, list[Any]]:
    """Give one vector of parameters, and its elements in order as arrays of these shapes."""
    vector = ParameterVector(name, sum(map(math.prod, shapes)))
    flat = np.array([Symbol(element) for element in vector], dtype=object)
    return vector, cut(flat.view(Symbols), shapes)


def cut(flat: Any, shapes: list[tuple[int, ...]]) -> list[Any]:
    """Cut a flat array into arrays of these shapes, with a scalar for the shape ``()``."""
    pieces = np.split(flat, np.cumsum([*map(math.prod, shapes)], dtype=int))
    return [piece.reshape(shape)[()] for piece, shape in zip(pieces, shapes, strict=False)]


def plain(value: Any) -> Any:
    """Give a torch tensor as a NumPy array, and anything else as it is."""
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def entries(values: Any) -> list[Any]:
    """List the numbers and symbols in an operator's data, or in a QNode's result."""
    if isinstance(values, dict):
        return entries(list(values.values()))
    if isinstance(values, list | tuple):
        return [entry for value in values for entry in entries(value)]
    return list(np.asarray(values.toarray() if hasattr(values, "toarray") else plain(values)).flat)


def parameters_of(values: Any) -> set[Parameter]:
    """Give the inputs and weights on which some entries depend."""
    symbols = [entry for entry in entries(values) if isinstance(entry, Symbol)]
    return {parameter for symbol in symbols for parameter in symbol.expression.parameters}


def evaluate(data: Any, values: dict[Parameter, float]) -> Any:
    """Give an operator's data as a flat array of numbers, at these values of the parameters."""
    bound = [e.expression.bind_all(values) if isinstance(e, Symbol) else e for e in entries(data)]
    return np.array(bound, dtype=complex)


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


def as_angle(value: Any) -> ParameterExpression | float:
    """Give one of an operator's parameters as Qiskit takes it."""
    (entry,) = entries(value)
    return entry.expression if isinstance(entry, Symbol) else float(entry)


@contextmanager
def states_of_symbols() -> Iterator[None]:
    """Let ``BasisState`` and ``StatePrep`` take symbols, whose values they would ask for.

    They treat numbers as always. A state of symbols is padded, and is left to be normalised.
    """
    qml = sys.modules["pennylane"]
    own_init, own_preprocess = qml.BasisState.__init__, qml.StatePrep._preprocess  # noqa: SLF001

    def init(self: Any, state: Any, wires: Any, id: str | None = None) -> None:
        if not parameters_of(state):
            own_init(self, state, wires, id)
        elif np.ndim(state) == 0:
            raise MagicBoundsError(
                f"The QNode's {type(self).__name__} takes a whole number from an argument. Pass "
                "its bits, one for each wire."
            )
        else:
            qml.operation.StatePrepBase.__init__(self, np.asarray(state), wires=wires, id=id)

    def preprocess(state: Any, wires: Any, pad_with: Any, **checks: bool) -> Any:
        if not parameters_of(state):
            return own_preprocess(state, wires, pad_with, **checks)
        missing = 2 ** len(qml.wires.Wires(wires)) - np.shape(state)[-1]
        padding = np.full((*np.shape(state)[:-1], missing), pad_with)
        return np.concatenate([state, padding], axis=-1)

    with (
        patch.object(qml.BasisState, "__init__", init),
        patch.object(qml.StatePrep, "_preprocess", staticmethod(preprocess)),
    ):
        yield


def encodable(
    traced: Any, values: dict[Parameter, float], *, is_example: bool = False
) -> dict[Parameter, float]:
    """Round the inputs that the tape takes as bits, and scale those that it takes as amplitudes."""
    qml = sys.modules["pennylane"]
    values = dict(values)
    for op in contents(traced.operations):
        if not isinstance(op, qml.BasisState | qml.StatePrep):
            continue
        used = parameters_of(op.data)
        if any(parameter.vector.name == "w" for parameter in used):
            raise MagicBoundsError(
                f"The QNode's {op.name} depends on a weight, and the bounds are for weights in "
                "the angles of gates. Prepare the state with rotations, or from the input alone."
            )
        if isinstance(op, qml.BasisState):
            values |= {parameter: float(round(values[parameter])) for parameter in used}
        elif used and (norm := float(np.linalg.norm(evaluate(op.data, values)))) > 0:
            options = op.hyperparameters
            checked = options["normalize"] or options["validate_norm"]
            unchecked = not checked and options["pad_with"] is None
            if is_example and unchecked and not np.isclose(norm, 1):
                raise MagicBoundsError(
                    f"The QNode's {op.name} gets a vector of norm {norm:.4g}, so PennyLane's "
                    "outputs are those of no state. Give it normalize=True, or normalise the data."
                )
            values |= {parameter: values[parameter] / norm for parameter in used}
    return values
