"""Which of the user's rows are void for a guarantee, why, and how to fix that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.tables import Sample, numeric_columns
from qiskit_magic_bounds.ml.training_set import preparation


@dataclass(frozen=True)
class Sign:
    """What shows that rows were prepared on themselves, and what to do instead."""

    cause: str
    fix: str


_IN_A_PIPELINE = (
    "Pass the rows as they were drawn, and put that step in the model, as in "
    "fit_certified(make_pipeline({}, model), X, y)"
)
_NO_RESAMPLING = (
    "Pass the rows as they were drawn, and put the sampler in a Pipeline of imbalanced-learn"
)
_EXTREMES = Sign(
    "each column reaches the same limits, as after min-max or max-abs scaling",
    _IN_A_PIPELINE.format("MinMaxScaler()"),
)
_MOMENTS = Sign(
    "columns have an exact centre, spread or lack of correlation, as after standardising or PCA",
    _IN_A_PIPELINE.format("StandardScaler()"),
)
_LABELS = Sign(
    "the labels have exact limits or moments, as after a scaler was fitted on them",
    "Scale them by limits that you chose without looking at them, as in y / 100",
)
_COPIES = Sign("rows were copied, as in random oversampling", _NO_RESAMPLING)
_INTERPOLATED = Sign("rows lie between two others of their class, as after SMOTE", _NO_RESAMPLING)


@dataclass(frozen=True)
class VoidRows:
    """The sign, if any, that voids the ``training`` rows, and the one that voids those ``held``."""

    training: Sign | None = None
    held: Sign | None = None

    def __bool__(self) -> bool:
        return bool(self.training or self.held)

    def __or__(self, other: VoidRows) -> VoidRows:
        return VoidRows(self.training or other.training, self.held or other.held)

    @property
    def cause(self) -> str:
        """Say which rows show what; empty if none does."""
        if self.held:
            rows = "the training and the held-out rows" if self.training else "the held-out rows"
            return f"{rows} look prepared on themselves: {self.held.cause}"
        if self.training:
            return f"the training rows look prepared on themselves: {self.training.cause}"
        return ""

    @property
    def reason(self) -> str:
        """Give the cause with its fix."""
        sign = self.held or self.training
        if sign is None:
            return ""
        return f"{self.cause}. {sign.fix}. If they are independent draws, pass trust_rows=True"

    def error(self) -> MagicBoundsError:
        """Give the error for rows on which no method holds."""
        return MagicBoundsError(f"No guarantee holds, since {self.reason}.")


def find_void_rows(sample: Sample, held: Sample | None = None) -> VoidRows:
    """Look for signs of preparation in the training ``sample``, and in those ``held``."""
    rows, labels = _read(sample)
    training = _signs(rows, labels)
    void = VoidRows(training=next(iter(training), None))
    if held is None:
        return void
    held_rows, held_labels = _read(held)
    if held_rows.shape[1] == rows.shape[1]:
        both = np.vstack((rows, held_rows)), np.concatenate((labels, held_labels))
        if preparation.has_interpolated_rows(both[0], _classes(both[1]), first=len(rows)):
            return VoidRows(_INTERPOLATED, _INTERPOLATED)
        # A scaler that was fitted on the training rows alone leaves the others independent. Ranks
        # from those rows lie on a grid, which hides their segments until other rows join them.
        excused = [*training, _INTERPOLATED]
        if np.array_equal(np.ptp(both[0], axis=0), np.ptp(rows, axis=0)):
            excused.append(_EXTREMES)  # the training rows alone give the same limits
        for sign in _signs(*both):
            if sign not in excused:
                return VoidRows(sign, sign)
            void |= VoidRows(training=sign)
    return void | VoidRows(held=next(iter(_signs(held_rows, held_labels)), None))


def _read(sample: Sample) -> tuple[Floats, NDArray[Any]]:
    labels = np.zeros(len(sample)) if sample.checked is None else sample.checked
    return numeric_columns(sample.x), labels


def _classes(labels: NDArray[Any]) -> NDArray[np.intp]:
    """Number the distinct labels. A regressor's hardly repeat, so its classes show nothing."""
    return np.unique(labels, axis=0, return_inverse=True)[1].ravel()


def _signs(rows: Floats, labels: NDArray[Any]) -> list[Sign]:
    columns, classes = preparation.varied_columns(rows), _classes(labels)
    numbers = (
        [] if labels.dtype.kind == "U" else preparation.varied_columns(numeric_columns(labels))
    )
    shown = {
        _EXTREMES: preparation.has_scaled_extremes(columns),
        _MOMENTS: preparation.has_exact_moments(columns),
        _LABELS: preparation.has_scaled_extremes(numbers) or preparation.has_exact_moments(numbers),
        _COPIES: preparation.has_copies(rows, classes),
        _INTERPOLATED: preparation.has_interpolated_rows(rows, classes),
    }
    return [sign for sign, is_shown in shown.items() if is_shown]
