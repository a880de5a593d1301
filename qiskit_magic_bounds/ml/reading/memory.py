"""Refusing what does not fit in memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from qiskit_magic_bounds.errors import MagicBoundsError

#: The most entries of a kernel matrix that is handed to the user or to scikit-learn.
MOST_ENTRIES = 2**27


def require_numbers(numbers: int, most: int, what: str, fix: str) -> None:
    """Refuse an array of more than ``most`` numbers, before it is made."""
    if numbers > most:
        raise MagicBoundsError(
            f"{what} would hold {numbers:,} numbers, and the limit is {most:,}. {fix}."
        )


@contextmanager
def refusing_without_memory() -> Iterator[None]:
    """Refuse a call that is within the limits, in a process that may use less than they assume."""
    try:
        yield
    except MemoryError:
        raise MagicBoundsError(
            "The process has too little memory for this model on these rows. Pass fewer rows, or a "
            "model with fewer qubits or outputs, or allow the process more memory."
        ) from None
