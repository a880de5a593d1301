"""Refusals that name the file which caused them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from qiskit_magic_bounds.errors import MagicBoundsError


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put ``path`` in front of each refusal, and make one of each error of the file system."""
    try:
        yield
    except MagicBoundsError as error:
        raise MagicBoundsError(f"{path}: {error}") from None
    except OSError as error:
        raise MagicBoundsError(f"{path}: {error.strerror or error}. Check the path.") from None
