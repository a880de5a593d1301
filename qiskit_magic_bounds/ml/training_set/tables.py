"""Tables as users pass them: arrays, sparse arrays, tensors, lists and pandas objects."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.user_model import to_numpy
from qiskit_magic_bounds.model.parameters import describe


def count_rows(table: Any) -> int:
    """Count the rows of a table; 0 for anything else."""
    shape = getattr(table, "shape", None)
    if shape is not None:
        return shape[0] if shape else 0
    return len(table) if isinstance(table, Sized) else 0


def take(table: Any, rows: Any) -> Any:
    """Give some rows of a table, by position."""
    if table is None:
        return None
    return table.iloc[rows] if hasattr(table, "iloc") else np.asarray(to_numpy(table))[rows]


def numeric_columns(table: Any) -> Floats:
    """Give the columns that hold only finite numbers. A pipeline may take others too."""
    numeric = [c for c in _columns(table) if c.dtype == float and np.isfinite(c).all()]
    return np.reshape(numeric, (len(numeric), count_rows(table))).T


def digest(*tables: Any) -> bytes:
    """Hash the entries of some tables, whatever kind of object holds them."""
    hashed = hashlib.sha256()
    for table in tables:
        for column in _columns(table):
            if column.dtype == float:
                hashed.update((column + 0.0).astype("<f8").tobytes())  # the sum turns -0 into 0
            else:
                hashed.update(repr([*map(str, column)]).encode())
    return hashed.digest()


def _columns(table: Any) -> Iterator[NDArray[Any]]:
    """Yield each column, as floats if it holds numbers."""
    count = count_rows(table)
    if not count:
        return
    try:
        array = np.asarray(to_numpy(table))
    except ValueError:  # rows of different lengths, which whoever reads them refuses
        return
    for column in array.reshape(count, array.size // count).T:
        try:
            yield column if column.dtype.kind == "c" else column.astype(float)
        except (TypeError, ValueError, OverflowError):
            yield column


def in_column_order(table: Any, names: Any, what: str, source: str) -> Any:
    """Put the columns of ``table`` in the order of ``names``, if both name their columns.

    ``what`` and ``source`` say in an error whose columns and whose names these are.
    """
    if names is None or not hasattr(table, "columns"):
        return table
    own, wanted = list(table.columns), list(names)
    numbered = list(range(len(own)))  # pandas numbers the columns that have no names
    if own == wanted or (numbered in (own, wanted) and set(own) != set(wanted)):
        return table
    if len(set(own)) < len(own) or set(own) != set(wanted):
        raise MagicBoundsError(
            f"{what} has the columns {describe(map(str, own))}, but {source} has "
            f"{describe(map(str, wanted))}. Give both the same columns."
        )
    return table[wanted]
