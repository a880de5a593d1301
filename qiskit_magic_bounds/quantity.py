"""``Quantity``: a number that says whether it is exact, a bound or an estimate."""

from __future__ import annotations

import decimal
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

Kind = Literal["exact", "upper", "lower", "estimate"]

#: What stands in front of a number of each kind in print.
SIGNS: dict[Kind, str] = {"exact": "=", "upper": "≤", "lower": "≥", "estimate": "≈"}

_ROUNDING = 2.0**-40
_OUTWARDS = {"upper": decimal.ROUND_CEILING, "lower": decimal.ROUND_FLOOR}
# The alignment and the width, which are for the whole text, and the rest, which is for the number.
_FORMAT = re.compile(r"((?:.?[<>^])?(?:[1-9]\d*)?)(.*)", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Quantity:
    """A non-negative number, with its kind: exact, an upper or lower bound, or an estimate.

    Magic norms and bounds are given as such records. ``float()`` gives the value, and ``str()``
    puts ``=``, ``≤``, ``≥`` or ``≈`` in front of it. So does a format such as ``:.2f``, which
    rounds a bound outwards. Quantities are ordered by their values, among themselves and numbers.

    Attributes:
        value: The number; ``inf`` where it overflows a float.
        log2: Its base-2 logarithm, which stays finite where ``value`` overflows.
        kind: ``"exact"``, ``"upper"`` (a proved upper bound), ``"lower"`` or ``"estimate"``.
        error: The standard error of an estimate, and otherwise ``None``.

    >>> print(Quantity.from_log2(2000, "upper"))
    ≤ 1.149e+602
    >>> third = Quantity.of(1 / 3, "upper")
    >>> f"{third:.2f}", third < 0.5
    ('≤ 0.34', True)
    """

    value: float
    log2: float
    kind: Kind
    error: float | None = None

    @classmethod
    def of(cls, value: float, kind: Kind, error: float | None = None) -> Quantity:
        """Make a quantity from its value.

        Args:
            value: The number.
            kind: ``"exact"``, ``"upper"``, ``"lower"`` or ``"estimate"``.
            error: The standard error of an estimate.

        Returns:
            A quantity of that kind, with the value unchanged.

        >>> print(Quantity.of(0.25, "estimate", error=0.01))
        ≈ 0.25 ± 0.01
        """
        log2 = -math.inf if value <= 0 else math.log2(value)
        return cls(float(value), log2, kind, None if error is None else float(error))

    @classmethod
    def from_log2(cls, log2: float, kind: Kind) -> Quantity:
        """Make a quantity from its base-2 logarithm.

        Args:
            log2: The logarithm, which may be that of a number too large for a float.
            kind: ``"exact"``, ``"upper"``, ``"lower"`` or ``"estimate"``.

        Returns:
            The number ``2**log2``, of that kind.

        >>> Quantity.from_log2(3, "exact").value
        8.0
        """
        log2 = float(log2)
        return cls(math.inf if log2 >= 1024 else 2.0**log2, log2, kind)

    @classmethod
    def upper(cls, value: float) -> Quantity:
        """Make an upper bound that allows for the rounding in its computation.

        Args:
            value: The bound, as computed in floating point.

        Returns:
            A quantity of kind ``"upper"``, larger than ``value`` by a share of ``2**-40``.

        >>> bound = Quantity.upper(4)
        >>> bound.value > 4, str(bound)
        (True, '≤ 4')
        """
        return cls.of(value * (1 + _ROUNDING), "upper")

    @classmethod
    def upper_from_log2(cls, log2: float) -> Quantity:
        """Make an upper bound from its base-2 logarithm, allowing for rounding.

        Args:
            log2: The logarithm of the bound, as computed in floating point.

        Returns:
            A quantity of kind ``"upper"``, slightly larger than ``2**log2``.

        >>> print(Quantity.upper_from_log2(10))
        ≤ 1024
        """
        padding = _ROUNDING * max(2.0, abs(log2)) if math.isfinite(log2) else 0.0
        return cls.from_log2(log2 + padding, "upper")

    def __float__(self) -> float:
        return self.value

    def __lt__(self, other: Quantity | float) -> bool:
        return self._compare(operator.lt, other)

    def __le__(self, other: Quantity | float) -> bool:
        return self._compare(operator.le, other)

    def __gt__(self, other: Quantity | float) -> bool:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Quantity | float) -> bool:
        return self._compare(operator.ge, other)

    def _compare(self, holds: Callable[[Any, Any], Any], other: Any) -> Any:
        if isinstance(other, Quantity):
            value, log2 = other.value, other.log2
        elif hasattr(other, "__float__") and not getattr(other, "ndim", 0):
            value, log2 = other, math.log2(other) if other > 0 else -math.inf
        else:
            return NotImplemented
        if self.value == math.inf:  # the logarithm still tells overflowing numbers apart
            return bool(holds(self.log2, log2))
        return bool(holds(self.value, value))

    def __format__(self, spec: str) -> str:
        parts = _FORMAT.fullmatch(spec)
        assert parts is not None
        layout, number = parts.groups()
        if not number:
            return format(str(self), layout)
        with decimal.localcontext(decimal.Context(prec=11)) as context:
            # Eleven digits keep the padding of an upper bound from turning 4 into 4.01.
            finite = self.value < math.inf
            value = +Decimal(self.value) if finite else Decimal(2) ** Decimal(self.log2)
            context.rounding = _OUTWARDS.get(self.kind, decimal.ROUND_HALF_EVEN)
            text = f"{SIGNS[self.kind]} {value:{number}}"
        if self.error is not None:
            text += f" ± {self.error:{number}}"
        return format(re.sub(r"(?<=[eE][+-])(\d)\b", r"0\1", text), layout)  # as floats do

    def __str__(self) -> str:
        text = f"{SIGNS[self.kind]} {self.digits()}"
        return text if self.error is None else f"{text} ± {self.error:.2g}"

    def digits(self) -> str:
        """Write the value with four significant digits.

        Returns:
            The text. An upper bound is rounded up and a lower bound down, so each is still a bound.

        >>> Quantity.of(1 / 3, "upper").digits(), Quantity.of(1 / 3, "lower").digits()
        ('0.3334', '0.3333')
        """
        if not math.isfinite(self.log2):
            return f"{self.value:g}"
        log10 = self.log2 * math.log10(2)
        exponent = math.floor(log10)
        scaled = 10 ** (log10 - exponent + 3)
        # The slack keeps the padding of an upper bound from turning 4 into 4.001.
        if self.kind == "upper":
            leading = math.ceil(scaled - 1e-7)
        else:
            leading = math.floor(scaled + (1e-7 if self.kind == "lower" else 0.5))
        if leading == 10_000:
            leading, exponent = 1000, exponent + 1
        if -4 <= exponent < 6:
            return f"{leading * 10.0 ** (exponent - 3):g}"
        return f"{leading / 1000:g}e{exponent:+03d}"
