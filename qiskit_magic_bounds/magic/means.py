"""Measures of a circuit that follow from the norms of its layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.norms import log_mean
from qiskit_magic_bounds.model.checks import as_float
from qiskit_magic_bounds.quantity import Kind, Quantity

#: The four measures of a layered circuit.
Measure = Literal["channel", "product", "mean", "path"]


def product(norms: Sequence[Quantity]) -> Quantity:
    """Give the product ``μ`` of the layers' norms (Bu et al., arXiv:2101.06154, Eq. 18).

    >>> print(product([Quantity.of(4, "exact"), Quantity.of(2, "upper")]))
    ≤ 8
    """
    return Quantity.from_log2(math.fsum(norm.log2 for norm in norms), _kind(norms))


def check_mean_order(order: Any) -> float:
    """Give the order of a power mean as a float, or refuse it."""
    if math.isnan(as_float(order)):
        raise MagicBoundsError(
            f"{order!r} is not the order of a mean. Pass a number, such as 1 for the average."
        )
    return float(order)


def power_mean(norms: Sequence[Quantity], order: float) -> Quantity:
    """Give the power mean ``ν`` of the layers' norms (Eq. C12); order 0 is the geometric mean.

    >>> print(power_mean([Quantity.of(4, "exact"), Quantity.of(2, "exact")], 1))
    = 3
    """
    order = check_mean_order(order)
    logs = np.array([norm.log2 for norm in norms])
    sign = math.copysign(1, order)
    log2 = sign * log_mean(sign * logs, abs(order)) if order else logs.mean()
    return Quantity.from_log2(float(log2), _kind(norms))


def _kind(norms: Sequence[Quantity]) -> Kind:
    return "exact" if all(norm.kind == "exact" for norm in norms) else "upper"
