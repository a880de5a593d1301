"""Tables as users pass them: arrays, sparse arrays, tensors, lists and pandas objects."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.parameters import describe


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows with their labels, which are read and checked once.

    Attributes:
        x: The rows as the user holds them, since a pipeline may need their names or their text.
        y: The labels, likewise.
        checked: The labels as an array, or ``None`` if there are none.
        held_out: Whether these are the rows of ``holdout=``, which messages then say.
    """

    x: Any
    y: Any
    checked: NDArray[Any] | None
    held_out: bool = False

    @classmethod
    def read(cls, x: Any, y: Any, *, held_out: bool = False) -> Sample:
        """Check the user's rows and labels against each other."""
        sample = cls(x, y, None, held_out)
        if not len(sample):
            sample.rows()  # it says what is wrong with them
        if y is None:
            return sample
        return replace(sample, checked=read_labels(y, len(sample), sample.name("y")))

    def __len__(self) -> int:
        return count_rows(self.x)

    def name(self, part: str) -> str:
        """Give what messages call ``"X"`` or ``"y"``."""
        return f"The held-out {part}" if self.held_out else part

    @property
    def labels(self) -> NDArray[Any]:
        """The labels, for a model that needs some."""
        return (
            read_labels(None, len(self), self.name("y")) if self.checked is None else self.checked
        )

    def rows(self, num_inputs: int | None = None) -> Floats:
        """Give the rows as floats, with ``num_inputs`` columns if that is set."""
        return read_rows(self.x, num_inputs, self.name("X"))

    def take(self, positions: Any) -> Sample:
        """Give some of the rows, with their labels."""
        x, y, checked = (take(table, positions) for table in (self.x, self.y, self.checked))
        return replace(self, x=x, y=y, checked=checked)

    def with_rows(self, x: Any) -> Sample:
        """Give the same labels on what some steps have made of the rows."""
        return replace(self, x=x)


def to_numpy(values: Any) -> Any:
    """Turn a torch tensor or a sparse array into a NumPy array, and leave the rest as it is."""
    if hasattr(values, "detach"):
        return values.detach().cpu().numpy()
    return np.asarray(values.todense()) if hasattr(values, "todense") else values


def read_rows(values: Any, num_inputs: int | None, name: str = "X") -> Floats:
    """Copy samples into an array with a row for each, and ``num_inputs`` columns if that is set."""
    rows = real_array(to_numpy(values), name)
    if rows.ndim == 0 or not len(rows):
        raise MagicBoundsError(f"{name} has no samples. Pass an array with a row for each sample.")
    if rows.ndim == 1 and num_inputs == 1:
        rows = rows[:, None]
    if num_inputs is not None and rows.shape[1:] != (num_inputs,):
        raise MagicBoundsError(
            f"{name} has shape {rows.shape}, but the model has {num_inputs} inputs. Pass a row for "
            "each sample and a column for each input."
        )
    return rows


def read_labels(values: Any, num_samples: int, name: str = "y") -> NDArray[Any]:
    """Copy labels into an array of strings or finite floats, with an entry or a row a sample."""
    # In a list, NumPy would turn a NaN among strings into the class "nan".
    listed = isinstance(values, list | tuple)
    try:
        labels = np.array(to_numpy(values), dtype=object if listed else None)
    except (TypeError, ValueError):
        labels = np.array(None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim not in (1, 2) or len(labels) != num_samples or not labels.size:
        raise MagicBoundsError(
            f"{name} has shape {labels.shape}, but there are {num_samples} samples. Pass one "
            "label, or one row of labels, for each row of X."
        )
    if labels.ndim == 2 or labels.dtype.kind not in "OUT":
        return real_array(labels, name)
    is_text = [isinstance(label, str) for label in labels.tolist()]
    if any(is_text) and not all(is_text):
        index = is_text.index(False)
        raise MagicBoundsError(
            f"{name} holds {labels[index]!r} at index {index}, among strings. Give that sample a "
            "label of the same kind, or remove it."
        )
    return np.array(labels.tolist(), dtype=str) if all(is_text) else real_array(labels, name)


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
