"""Limits on memory, and on work that can grow exponentially.

A method takes its work from a ``Budget`` before doing it. If too little is left, its caller falls
back to a cheaper method with a looser result. ``costs`` has the figures.
"""

from __future__ import annotations

import logging
import math
import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from qiskit_magic_bounds.common.costs import MAX_NUMBERS
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError

logger = logging.getLogger(__name__)


class Budget:
    """The work that a computation may still do, ``left``, and what it has ``spent`` itself.

    ``ran_out`` tells whether it has turned a step down. Limits on memory and size raise the same
    error, and a larger budget does not lift those.
    """

    def __init__(self, work: float) -> None:
        self.left, self.spent = work, 0.0
        self.ran_out = False

    @classmethod
    def from_option(cls, budget: float | None, default: float) -> Budget:
        """Check a user's ``budget=``, where ``None`` stands for ``default``."""
        if budget is None:
            return cls(default)
        if isinstance(budget, bool) or not isinstance(budget, numbers.Real) or not budget >= 0:
            raise MagicBoundsError(
                f"budget={budget!r} is not an amount of work. Pass a number that is at least 0; "
                "1e9 is about a second."
            )
        return cls(math.inf if budget >= 2**1000 else float(budget))

    def affords(self, work: float) -> bool:
        """Tell whether ``work`` is left, without taking it."""
        if work <= self.left:
            return True
        self.ran_out = True
        return False

    def spend(self, work: float) -> None:
        """Take ``work`` before doing it, or take nothing and raise :class:`OverBudgetError`."""
        if work > self.left:
            self.ran_out = True
            logger.debug("A budget stopped a step, with %.3g of its work left.", self.left)
            raise OverBudgetError
        work = min(work, 1e300)  # an integer such as 4**1000 does not fit a float
        self.left -= work
        self.spent += work

    @contextmanager
    def share(self, work: float) -> Iterator[Budget]:
        """Lend at most ``work`` to a step that may fail, and take what it used."""
        allowed = min(work, self.left, 1e300)
        loan = Budget(allowed)
        try:
            yield loan
        finally:
            self.left -= min(allowed - loan.left, self.left)
            self.ran_out |= loan.ran_out


def share_out(budget: float | None, defaults: Mapping[str, float]) -> dict[str, float]:
    """Divide the ``budget=`` of a whole call among its parts. No part loses as the budget grows.

    A budget above the sum of the defaults raises them all in proportion. A smaller one cuts the
    costliest parts first, down to a common level.

    >>> share_out(5, {"a": 1, "b": 3, "c": 6}), share_out(20, {"a": 1, "b": 3, "c": 6})
    ({'a': 1, 'b': 2.0, 'c': 2.0}, {'a': 2.0, 'b': 6.0, 'c': 12.0})
    """
    total = sum(defaults.values())
    left = Budget.from_option(budget, total).left
    if left >= total:
        return {part: work * (left / total) for part, work in defaults.items()}
    shares: dict[str, float] = {}
    for part in sorted(defaults, key=defaults.__getitem__):
        shares[part] = min(defaults[part], left / (len(defaults) - len(shares)))
        left -= shares[part]
    return shares


def chunks(total: int, size: int) -> Iterator[slice]:
    """Cut ``range(total)`` into nearly equal slices of at most ``size``."""
    count = math.ceil(total / max(1, size))
    return (slice(j * total // count, (j + 1) * total // count) for j in range(count))


def require_memory(numbers: float) -> None:
    """Give up on an array of more than :data:`MAX_NUMBERS` floats."""
    if numbers > MAX_NUMBERS:
        raise OverBudgetError


@contextmanager
def refusing_without_memory() -> Iterator[None]:
    """Refuse a call that is within the limits, in a process that may use less than they assume."""
    try:
        yield
    except MemoryError:
        raise MagicBoundsError(
            "The process has too little memory for this call. Pass fewer rows, or a model with "
            "fewer qubits, gates or outputs, or allow the process more memory."
        ) from None
