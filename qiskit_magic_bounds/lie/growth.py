"""How the dimension of the Lie algebra grows over a family of widths."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from math import log
from typing import Literal

import numpy as np

from qiskit_magic_bounds.common.types import Floats, GeneratorsLike, InputsLike
from qiskit_magic_bounds.common.validation import as_list
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.algebra import LieAlgebra, lie_algebra

Law = Literal["constant", "linear", "polynomial", "exponential", "unknown"]

_LEAST_WIDTHS, _MOST_SKIPPED = 3, 2
_PERIODS = 1, 2, 3, 4
_SHIFTS = np.linspace(-0.75, 2.5, 14)


@dataclass(frozen=True)
class Growth:
    """The Lie algebras of a family of circuits, and the law that fits their exact dimensions.

    :func:`dla_growth` gives it. The law is an estimate from the widths given, not a proof for
    larger ones.

    Attributes:
        widths: The widths, in increasing order.
        algebras: The algebra at each.
        law: ``"constant"``, ``"linear"``, ``"polynomial"`` or ``"exponential"``; ``"unknown"`` if
            fewer than three dimensions are exact.
        degree: The ``d`` of ``n^d``, where the growth is not exponential.
        base: The ``b`` of ``b^n``, where it is.
        exact_from: The width from which all exact dimensions lie on a polynomial of that degree,
            whose coefficients may depend on the width modulo 2, 3 or 4. ``None`` if the degree or
            the base is a least-squares fit.

    One RY gate on each qubit gives ``n`` commuting generators:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> growth = dla_growth(lambda n: real_amplitudes(n, reps=0), [2, 3, 4])
    >>> growth.dimensions, growth.law
    ((2, 3, 4), 'linear')
    """

    widths: tuple[int, ...]
    algebras: tuple[LieAlgebra, ...]
    law: Law
    degree: float | None = None
    base: float | None = None
    exact_from: int | None = None

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The dimension at each width: the upper end where it is not exact."""
        return tuple(algebra.dimension for algebra in self.algebras)

    def __str__(self) -> str:
        if self.base is not None:
            return f"{self.law}, about {self.base:.3g}^n"
        if self.exact_from is not None:
            since = f"at the widths given from {self.exact_from} on"
            return f"{self.law}, of degree {self.degree} exactly {since}"
        return self.law if self.degree is None else f"{self.law}, about n^{self.degree:.3g}"


def dla_growth(
    family: Callable[[int], GeneratorsLike],
    widths: Iterable[int],
    *,
    inputs: InputsLike | None = None,
    budget: float | None = None,
) -> Growth:
    """Compute the Lie algebra of a family of circuits at each width, and fit a law of growth.

    Exponential growth suggests a barren plateau once the circuits are deep.

    Args:
        family: Gives a circuit, or a list of generators, for a width.
        widths: At least three widths. Five or more tell the laws apart far better.
        inputs: The names of the circuits' inputs; by default those named ``x``.
        budget: The work allowed at each width.

    Returns:
        A :class:`Growth`. Each dimension is exact or an upper bound, and the law is an estimate.

    The algebra ``so(2ⁿ)`` has a dimension of about ``4ⁿ/2``:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> print(dla_growth(lambda n: real_amplitudes(n, reps=n), range(3, 9)))
    exponential, about 4.07^n
    """
    given = as_list(widths) or []
    whole = all(isinstance(n, numbers.Integral) and int(n) > 0 for n in given)
    if not callable(family) or not whole or len(set(given)) < _LEAST_WIDTHS:
        raise MagicBoundsError(
            "Growth needs a function of the width and at least three positive whole widths, as in "
            "dla_growth(efficient_su2, range(2, 8))."
        )
    ordered = tuple(sorted(set(map(int, given))))
    algebras = tuple(lie_algebra(family(n), inputs=inputs, budget=budget) for n in ordered)
    points = [(n, a.dimension) for n, a in zip(ordered, algebras, strict=True) if a.kind == "exact"]
    return Growth(ordered, algebras, *_fit(points))


def _fit(points: list[tuple[int, int]]) -> tuple[Law, float | None, float | None, int | None]:
    if len(points) < _LEAST_WIDTHS:
        return "unknown", None, None, None
    # Small widths often follow a law of their own. They may be left out, at the price of a further
    # point that confirms the polynomial, and they weigh less in a fit.
    found = [
        (exact, points[skipped][0])
        for skipped, period in product(range(_MOST_SKIPPED + 1), _PERIODS)
        if (exact := _exact_degree(points[skipped:], period, 2 if skipped else 1)) is not None
    ]
    if found:
        exact, since = min(found)  # a symmetry can confirm a high degree by chance
        return _law(exact), exact, None, since
    widths = np.array([n for n, _ in points], float)
    logs = [log(max(size, 1)) for _, size in points]

    def line(xs: Floats) -> tuple[float, float]:
        (slope, _), miss = np.polyfit(xs, logs, 1, w=widths, full=True)[:2]
        return float(miss.sum()), float(slope)

    (power_miss, power), (rate_miss, rate) = line(np.log(widths)), line(widths)
    # Polynomials with positive lower terms bend upwards too, but only as far as their degree.
    last = (logs[-1] - logs[-2]) / log(widths[-1] / widths[-2])
    steep = rate > 0.6 and last > 3
    if rate > 0 and (steep or power > 3) and rate_miss < power_miss:
        return "exponential", None, float(np.exp(rate)), None
    # In (n + c)^d the shift takes up the second term, which would otherwise bias the degree.
    degree = max(min(line(np.log(widths + shift)) for shift in _SHIFTS)[1], 0.0)
    return _law(degree), degree, None, None


def _law(degree: float) -> Law:
    return "constant" if degree < 0.3 else "linear" if degree < 1.3 else "polynomial"


def _exact_degree(points: Sequence[tuple[int, int]], period: int, spare: int) -> int | None:
    """Give the degree, if the widths of each remainder modulo ``period`` lie on a polynomial.

    Any points lie on some polynomial, so ``spare`` of them have to be left over to confirm it: in
    each class of widths, or in one if all have the same leading coefficient.
    """
    classes = [[point for point in points if point[0] % period == rest] for rest in range(period)]
    classes = [own for own in classes if own]
    tables = [[Fraction(size) for _, size in own] for own in classes]
    for degree in range(min(map(len, classes))):
        if all(len(set(values)) == 1 for values in tables):
            left = [len(values) - 1 for values in tables]
            alike = len({values[0] for values in tables}) == 1
            return degree if (max(left) if alike else min(left)) >= spare else None
        tables = [
            [
                (values[j + 1] - values[j]) / (own[j + degree + 1][0] - own[j][0])
                for j in range(len(values) - 1)
            ]
            for own, values in zip(classes, tables, strict=True)
        ]
    return None
