"""Evaluate Qiskit's parameter expressions on arrays, differentiate them and list their terms.

Binding an expression one sample at a time is too slow for a data set.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, TypeVar

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import qiskit_core
from qiskit_magic_bounds.errors import MagicBoundsError

_Value = TypeVar("_Value")

#: Each function of one argument, and its derivative.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "ABS": (np.abs, np.sign),
    "ACOS": (np.arccos, lambda a: -1 / np.sqrt(1 - a * a)),
    "ASIN": (np.arcsin, lambda a: 1 / np.sqrt(1 - a * a)),
    "ATAN": (np.arctan, lambda a: 1 / (1 + a * a)),
    "CONJ": (np.conj, np.ones_like),
    "COS": (np.cos, lambda a: -np.sin(a)),
    "EXP": (np.exp, np.exp),
    "LOG": (np.log, lambda a: np.divide(1, a)),
    "SIGN": (np.sign, np.zeros_like),
    "SIN": (np.sin, np.cos),
    "TAN": (np.tan, lambda a: 1 / np.cos(a) ** 2),
}
#: Each operation on two arguments, and its two partial derivatives.
_OPERATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "ADD": (np.add, lambda a, b: (1.0, 1.0)),
    "SUB": (np.subtract, lambda a, b: (1.0, -1.0)),
    "MUL": (np.multiply, lambda a, b: (b, a)),
    "DIV": (np.divide, lambda a, b: (np.divide(1, b), -np.divide(a, b * b))),
    "POW": (
        np.float_power,
        lambda a, b: (b * np.float_power(a, b - 1), np.float_power(a, b) * np.log(a)),
    ),
}
#: What Qiskit raises for an expression that it cannot bind or differentiate.
EXPRESSION_ERRORS = (TypeError, ValueError, RuntimeError, ArithmeticError)
#: A point with no special value, inside the domain of every elementary function.
PROBE = 0.3183
# Qiskit multiplies a derivative out, which for a dozen operations may never end.
_MOST_OPERATIONS = 8

#: A function, as text and the names of its parameters.
Term = tuple[str, frozenset[str]]
#: A sum of terms with their factors.
Terms = dict[Term, complex]
CONSTANT: Term = ("", frozenset())


def bare_term(name: str) -> Term:
    """Give the term that is just the parameter with this name."""
    return repr(name), frozenset([name])


class Formula:
    """An expression as a function of arrays, which are given by the names of its parameters."""

    def __init__(self, expression: ParameterExpression) -> None:
        self._expression = expression
        # The operations in postfix order, as Qiskit keeps them for QPY, each with its leaves.
        self._program = [
            (
                str(entry.op).rpartition(".")[2],
                [getattr(a, "name", a) for a in (entry.lhs, entry.rhs) if a is not None],
            )
            for entry in qiskit_core.replay(expression)
        ]

    def __call__(self, values: Mapping[str, Floats], *, strict: bool = True) -> Floats:
        """Evaluate on arrays that broadcast together.

        Where the result is not a real number, this raises if ``strict``, and else gives NaN.
        """
        with np.errstate(all="ignore"):
            found = np.array(self._fold(values.__getitem__, np.asarray, _apply))
        defined = np.isfinite(found) & (found.imag == 0)
        if defined.all():
            return found.real
        if strict:
            index = tuple(np.argwhere(~defined)[0])
            where = ", ".join(
                f"{name} = {np.broadcast_to(values[name], found.shape)[index]:g}"
                for name in sorted(symbol.name for symbol in self._expression.parameters)
            )
            raise MagicBoundsError(
                f"The angle {self._expression} is not a finite real number at {where}. Scale "
                "the values into the range on which the angle is defined."
            )
        return np.where(defined, found.real, np.nan)

    def slope(self, name: str, values: Mapping[str, Floats]) -> Floats | float:
        """Give the derivative in one parameter, or 0 at points where there is none."""
        # Qiskit's own derivative fails on sign().
        with np.errstate(all="ignore"):
            _, slope = self._fold(
                lambda other: (values[other], float(other == name)),
                lambda number: (number, 0.0),
                _chain_rule,
            )
        return np.nan_to_num(np.real(slope), posinf=0.0, neginf=0.0)

    def terms(self) -> Terms:
        """Write the expression as a sum. Terms that are equal as keys are equal as functions."""
        return self._fold(lambda name: {bare_term(name): 1.0}, lambda c: {CONSTANT: c}, _combine)

    def is_affine(self, names: Set[str]) -> bool:
        """Tell whether the expression is built so that its degree in ``names`` is at most 1."""
        return self._fold(lambda name: int(name in names), lambda _: 0, _degree) <= 1

    def _fold(
        self,
        parameter: Callable[[str], _Value],
        number: Callable[[complex], _Value],
        apply: Callable[..., _Value],
    ) -> _Value:
        """Compute a value for each leaf, and ``apply(operation, *values)`` for each inner node."""
        stack: list[_Value] = []
        for operation, leaves in self._program:
            stack += [parameter(a) if isinstance(a, str) else number(1.0 * a) for a in leaves]
            last = stack.pop()
            if operation in _FUNCTIONS:
                stack.append(apply(operation, last))
            elif operation in _OPERATIONS:
                stack.append(apply(operation, stack.pop(), last))
            else:  # RSUB, RDIV and RPOW take their arguments in reverse
                stack.append(apply(operation[1:], last, stack.pop()))
        return stack.pop()


def meets(expression: ParameterExpression, weight: Parameter, inputs: Set[str]) -> bool:
    """Tell whether the change that a weight makes to an expression may depend on the inputs.

    >>> w, b, x = map(Parameter, "wbx")
    >>> [meets(w * (x + b), weight, {"x"}) for weight in (w, b)]
    [True, False]
    """
    formula = Formula(expression)
    if not any(weight.name in names and names & inputs for _, names in formula.terms()):
        return False
    long = len(qiskit_core.replay(expression)) > _MOST_OPERATIONS
    if long or not formula.is_affine({weight.name}):
        return True
    try:
        slope = expression.gradient(weight)
    except EXPRESSION_ERRORS:
        return True
    return any(symbol.name in inputs for symbol in getattr(slope, "parameters", ()))


def affine_in(
    expression: ParameterExpression, weights: Sequence[Parameter]
) -> list[ParameterExpression | float] | None:
    """Write an expression as ``g₀ + Σ weights[j]·g_{j+1}``, where no ``g`` depends on a weight.

    Returns:
        The ``g``, each a number or an expression; or ``None`` if no such form is found.

    >>> w, b, x = map(Parameter, "wbx")
    >>> [str(g) for g in affine_in(w * x + 2 * b, [w, b])], affine_in(w * w, [w])
    (['0.0', 'x', '2.0'], None)
    """
    if not weights:
        return [expression]
    if not Formula(expression).is_affine({weight.name for weight in weights}):
        return None
    try:
        at = [
            expression.bind({w: float(w is chosen) for w in weights}) for chosen in (None, *weights)
        ]
        return [_simplest(g) for g in (at[0], *(one - at[0] for one in at[1:]))]
    except EXPRESSION_ERRORS:
        return None


def _simplest(expression: ParameterExpression) -> ParameterExpression | float:
    """Give a number or a bare parameter for an expression that is one."""
    terms = Formula(expression).terms()
    if terms.keys() <= {CONSTANT}:
        return float(complex(terms.get(CONSTANT, 0.0)).real)
    alone = (p for p in expression.parameters if terms == {bare_term(p.name): 1.0})
    return next(alone, expression)


def _apply(operation: str, *arguments: Any) -> Any:
    function, _ = _FUNCTIONS.get(operation) or _OPERATIONS[operation]
    return function(*arguments)


def _chain_rule(operation: str, *arguments: tuple[Any, Any]) -> tuple[Any, Any]:
    """Give the value and the slope of an operation, from those of its arguments."""
    values, slopes = zip(*arguments, strict=True)
    if operation in _FUNCTIONS:
        rates = [_FUNCTIONS[operation][1](*values)]
    else:
        rates = _OPERATIONS[operation][1](*values)
    # An argument that does not change adds 0, even where its rate is undefined.
    changes = (np.where(s == 0, 0.0, rate * s) for rate, s in zip(rates, slopes, strict=True))
    return _apply(operation, *values), sum(changes)


def _degree(operation: str, left: int, right: int = 0) -> int:
    """Give the degree of a result from those of its arguments; 2 stands for all but 0 and 1."""
    if operation in ("ADD", "SUB"):
        return max(left, right)
    if operation == "MUL" or (operation == "DIV" and not right):
        return left + right
    return 2 if left or right else 0


def _combine(operation: str, *arguments: Terms) -> Terms:
    """Add and scale sums. Any other operation gives one term, whose text describes it."""
    left, right = arguments[0], arguments[-1]
    if operation in ("ADD", "SUB"):
        sign = 1 if operation == "ADD" else -1
        total = {term: left.get(term, 0) + sign * right.get(term, 0) for term in left | right}
        return {term: factor for term, factor in total.items() if factor}
    if operation == "DIV" and right.keys() == {CONSTANT}:
        return {term: factor / right[CONSTANT] for term, factor in left.items()}
    scale: complex = 1.0
    if operation == "MUL":
        for constant, other in ((left, right), (right, left)):
            if constant.keys() <= {CONSTANT}:
                scale = constant.get(CONSTANT, 0.0)
                return {term: scale * factor for term, factor in other.items() if scale}
        leads = [terms[max(terms)] for terms in arguments]
        scale = leads[0] * leads[1]
        arguments = tuple(
            {t: f / lead for t, f in a.items()} for a, lead in zip(arguments, leads, strict=True)
        )
    texts = [
        " + ".join(f"{terms[term]}·{term[0]}" for term in sorted(terms)) for terms in arguments
    ]
    text = f"{operation}({', '.join(sorted(texts) if operation == 'MUL' else texts)})"
    return {(text, frozenset().union(*(names for _, names in left | right))): scale}


def evaluate(
    expression: ParameterExpression, symbols: Sequence[Parameter], columns: Floats
) -> Floats:
    """Evaluate an expression on each row of ``columns``, which has a column for each symbol.

    Raises:
        MagicBoundsError: If the value on some row is not a finite real number.

    >>> x = Parameter("x")
    >>> evaluate(2 * x + 1, [x], np.array([[0.0], [1.5]])).tolist()
    [1.0, 4.0]
    """
    values = Formula(expression)({symbol.name: columns[:, j] for j, symbol in enumerate(symbols)})
    return values if values.ndim else np.full(len(columns), values)
