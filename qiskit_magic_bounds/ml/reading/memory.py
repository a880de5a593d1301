"""Refusing what does not fit in memory."""

from __future__ import annotations

from qiskit_magic_bounds.errors import MagicBoundsError

#: The most entries of a kernel matrix that is handed to the user or to scikit-learn.
MOST_ENTRIES = 2**27


def require_numbers(numbers: int, most: int, what: str, fix: str) -> None:
    """Refuse an array of more than ``most`` numbers, before it is made."""
    if numbers > most:
        raise MagicBoundsError(
            f"{what} would hold {numbers:,} numbers, and the limit is {most:,}. {fix}."
        )
