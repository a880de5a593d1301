"""A number that says how far it can be trusted."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

Kind = Literal["exact", "upper", "lower", "estimate"]

#: What stands in front of a number of each kind in print.
SIGNS: dict[Kind, str] = {"exact": "=", "upper": "≤", "lower": "≥", "estimate": "≈"}

_ROUNDING = 2.0**-40


@dataclass(frozen=True, slots=True)
class Quantity:
    """A non-negative number, with its kind.

    Attributes:
        value: The number; ``inf`` where it overflows a float.
        log2: Its base-2 logarithm, which stays finite where ``value`` overflows.
        kind: ``"exact"``, ``"upper"`` (a proved upper bound), ``"lower"`` or ``"estimate"``.
        error: The standard error of an estimate, and otherwise ``None``.

    >>> print(Quantity.from_log2(2000, "upper"))
    ≤ 1.149e+602
    """

    value: float
    log2: float
    kind: Kind
    error: float | None = None

    @classmethod
    def of(cls, value: float, kind: Kind, error: float | None = None) -> Quantity:
        """Wrap ``value`` as it is."""
        log2 = -math.inf if value <= 0 else math.log2(value)
        return cls(float(value), log2, kind, None if error is None else float(error))

    @classmethod
    def from_log2(cls, log2: float, kind: Kind) -> Quantity:
        """Wrap the number ``2**log2``."""
        log2 = float(log2)
        return cls(math.inf if log2 >= 1024 else 2.0**log2, log2, kind)

    @classmethod
    def upper(cls, value: float) -> Quantity:
        """Wrap an upper bound, padded upwards to cover the rounding in its computation."""
        return cls.of(value * (1 + _ROUNDING), "upper")

    @classmethod
    def upper_from_log2(cls, log2: float) -> Quantity:
        """Wrap the upper bound ``2**log2``, padded as :meth:`upper` pads."""
        padding = _ROUNDING * max(2.0, abs(log2)) if math.isfinite(log2) else 0.0
        return cls.from_log2(log2 + padding, "upper")

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        text = f"{SIGNS[self.kind]} {self.digits()}"
        return text if self.error is None else f"{text} ± {self.error:.2g}"

    def digits(self) -> str:
        """Give four significant digits, rounded so that a bound in print is still a bound."""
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
