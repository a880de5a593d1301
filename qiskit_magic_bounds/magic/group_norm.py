"""The (p, q) group norm of Bu et al. (arXiv:2101.06154, Eq. A2), and how norms combine.

The norm of a matrix is the power mean of order ``q`` of its rows' ``p``-norms. This module takes it
from rows, over tensor products, and over layers as a product or a mean. Values are base-2
logarithms, since they overflow a float on large circuits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import as_float, check_flag
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.quantity import Kind, Quantity

#: Entries below this are rounding noise, which a power ``p < 1`` would amplify.
ZERO = 1e-12

_LN2 = math.log(2)


class Orders(NamedTuple):
    """Which norm is meant: ``p`` along rows, ``q`` over them, and whether row I is dropped."""

    p: float
    q: float
    unital: bool = False


class Norm(NamedTuple):
    """The norm of one tensor factor, whose rows fall into ``2**rank`` classes of equal size."""

    log2: float
    rank: int
    exact: bool

    def quantity(self) -> Quantity:
        """Give the norm as users see it."""
        return Quantity.from_log2(self.log2, "exact" if self.exact else "upper")


def read_orders(p: Any, q: Any, unital: Any) -> Orders:
    """Check the three options that choose a norm."""
    for name, order in (("p", p), ("q", q)):
        if not as_float(order) > 0:
            raise MagicBoundsError(
                f"{name}={order!r} is not the order of a norm. Pass a number above 0, or math.inf."
            )
    return Orders(float(p), float(q), check_flag("unital", unital))


def row_norms(matrix: Floats, p: float) -> Floats:
    """Give the logarithm of the ``p``-norm along the last axis."""
    entries = np.abs(matrix)
    with np.errstate(divide="ignore"):
        if p == 1:
            return np.log2(entries.sum(-1))
        if p < 1:
            entries[entries < ZERO] = 0
            return np.log2((entries**p).sum(-1)) / p
        largest = entries.max(-1, keepdims=True)
        if p == math.inf:
            return np.log2(largest[..., 0])
        entries /= np.where(largest > 0, largest, 1)
        return np.log2(largest[..., 0]) + np.log2((entries**p).sum(-1)) / p


def log_mean(logs: Floats, order: float, shares: Floats | None = None) -> Floats:
    """Give the logarithm of a power mean of positive order along the last axis.

    Args:
        logs: The logarithms of the numbers.
        order: The order of the mean.
        shares: The weight of each number, if they are not equal.
    """
    largest = logs.max(-1, keepdims=True)
    if order == math.inf:
        return largest[..., 0]
    with np.errstate(divide="ignore", over="ignore"):
        powers = logs - np.where(np.isfinite(largest), largest, 0)
        powers *= order * _LN2
        if order < 1e-3:  # the mean of the powers is so near 1 that it would lose its digits
            mean = np.log1p(np.average(np.expm1(powers, out=powers), -1, shares)) / _LN2
        else:
            mean = np.log2(np.average(np.exp(powers, out=powers), -1, shares))
    return largest[..., 0] + mean / order


def log_norm(logs: Floats, p: float) -> Floats:
    """Give the logarithm of the ``p``-norm along the last axis, from those of the entries."""
    return log_mean(logs, p) + math.log2(logs.shape[-1]) / p


def from_rows(rows: Floats, orders: Orders, exact: bool) -> list[Norm]:
    """Give a norm for each line of ``rows``, the logarithms of row norms with row I first."""
    rank = rows.shape[-1].bit_length() - 1
    logs = log_mean(np.atleast_2d(rows)[:, int(orders.unital) :], orders.q).tolist()
    return [Norm(0.0 if abs(log2) < 1e-14 else log2, rank, exact) for log2 in logs]


def tensor(norms: Sequence[Norm], orders: Orders, rank: int) -> Norm:
    """Give the norm of a tensor product, with identities added to bring it to ``rank``.

    The norm is multiplicative (Lemma 7). Its unital form is not: the rows other than I ⊗ I are
    those of the first factor, those of the second, and the products of the two.
    """
    exact = all(norm.exact for norm in norms)
    if not orders.unital:
        return Norm(math.fsum([norm.log2 for norm in norms]), rank, exact)
    total, count = 0.0, 0
    for log2, size, _ in (*norms, Norm(0.0, rank - sum(norm.rank for norm in norms), True)):
        if size and not count:
            total = log2
        elif size and orders.q == math.inf:
            total = max(total, log2, total + log2)
        elif size:
            old, new = 2.0 ** -min(count, 1000), 2.0 ** -min(size, 1000)
            shares = np.array([(1 - old) * new, old * (1 - new), (1 - old) * (1 - new)])
            total = float(log_mean(np.array([total, log2, total + log2]), orders.q, shares))
        count += size
    return Norm(total, rank, exact)


def cap(entries: int, p: float) -> float:
    """Bound the logarithm of the ``p``-norm of a row with this many entries.

    It uses that no row of a channel's transfer matrix has a 2-norm above 1.
    """
    return math.log2(entries) * max(1 / p - 0.5, 0.0)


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
