"""Choosing the loss, from the model, its labels and the user's options."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.utils.loss_functions import L1Loss, L2Loss

from qiskit_magic_bounds.bounds.certificates.confidence_limits import (
    noisy_loss,
)
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import check_choice, real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.training_set.labels import (
    Rule,
    distinct,
    looks_like_classes,
    read_classes,
)
from qiskit_magic_bounds.ml.training_set.losses import (
    Classification,
    LastOutput,
    Regression,
    Task,
    label_columns,
)

_POWERS = {"absolute_error": 1, "squared_error": 2}


@dataclass(frozen=True)
class TaskOptions:
    """The keyword arguments of :func:`~qiskit_magic_bounds.ml.certify` that choose the loss."""

    task: str | None = None
    loss: str | None = None
    label_range: Any = None

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("task", self.task, ("classification", "regression"))
        if self.loss is not None:
            check_choice("loss", self.loss, (*_POWERS, "balanced"))

    @property
    def balanced(self) -> bool:
        """Whether the risk is the mean of the classes' error rates."""
        return self.loss == "balanced"

    @property
    def is_default(self) -> bool:
        """Whether no option is given."""
        return self.task is None and self.loss is None and self.label_range is None

    def classifies(self, own: str | None, by_labels: bool) -> bool:
        """Tell whether the task is classification. The model's ``own`` may say; else the labels."""
        chosen = {own, self.task} - {None}
        if self.balanced:
            chosen.add("classification")
        if self.loss in _POWERS or self.label_range is not None:
            chosen.add("regression")
        if len(chosen) > 1:
            raise MagicBoundsError(
                "The model and the options task=, loss= and label_range= name different tasks. "
                "A classifier takes only loss='balanced', and the other losses and label_range= "
                "are for regression only. Leave out what does not apply."
            )
        return "classification" in chosen if chosen else by_labels


def read_task(
    rule: Rule,
    labels: NDArray[Any],
    ranges: Floats,
    deviation: float,
    options: TaskOptions,
    *,
    fitting: bool = False,
) -> Task:
    """Fix the loss.

    Args:
        rule: The model.
        labels: Its training labels.
        ranges: The least and the largest value of each output.
        deviation: The standard deviation of the noise on each output.
        options: The user's choices.
        fitting: Whether the model is inside ``fit``.
    """
    if options.classifies(rule.task, looks_like_classes(labels, len(ranges))):
        classes = read_classes(rule, labels, len(ranges), fitting=fitting)
        if classes.names == (0, 1) and classes.signed and ranges.min() >= 0 and ranges.max() <= 1:
            classes = replace(classes, cut=0.5)
        targets = classes.targets(labels)
        if (targets < 0).all() or (classes.signed and (targets < 0).any()):
            hint = "" if rule.task else " For regression, pass task='regression'."
            raise MagicBoundsError(
                f"y holds {distinct(labels)[:8]}, but the model predicts {list(classes.names[:8])}"
                f"{', the sign of its one output' if classes.signed else ''}. Train and certify "
                f"with those labels.{hint}"
            )
        size = float(np.abs(np.nan_to_num(ranges, nan=1.0)).max())
        tie = size * (1e-5 if rule.in_torch else 1e-9)
        return Classification(labels, options.balanced, classes, targets, len(ranges), tie)
    return regression_task(labels, ranges, deviation, options, _own_loss(rule, options))


def regression_task(
    labels: NDArray[Any], ranges: Floats, deviation: float, options: TaskOptions, own: str | None
) -> Regression:
    """Fix a regressor's loss, by default its ``own``. An unknown range of outputs is NaN."""
    power = _POWERS[options.loss or own or "squared_error"]
    columns = label_columns(labels, len(ranges))
    limits = _label_limits(ranges, options.label_range, columns)
    ranges = np.where(np.isnan(ranges), limits, ranges)  # a hybrid's outputs have no range
    reach = np.maximum(ranges[:, 1] - limits[:, 0], limits[:, 1] - ranges[:, 0])
    cap = float(noisy_loss(reach, deviation, power=power).sum())
    if not cap > 0:
        raise MagicBoundsError(
            "The model's outputs have no range from which to limit the loss. Pass "
            "label_range=(low, high), chosen without looking at the data."
        )
    return Regression(columns, power, cap, limits)


def label_free_task(ranges: Floats, num_samples: int) -> LastOutput:
    """Fix the loss of a network that has no labels, from the range of each of its outputs."""
    if len(ranges) > 2 or not -1e-9 <= ranges[-1, 0] < ranges[-1, 1]:
        raise MagicBoundsError(
            f"y is None, but there are {num_samples} samples. Pass a label for each. Only a "
            "network whose output is a loss needs none: it has one or two outputs, and the last "
            "cannot be negative, such as the probability that a swap test gives 1."
        )
    limits = np.column_stack((np.zeros(len(ranges)), np.abs(ranges).max(axis=1)))
    return LastOutput(np.zeros((num_samples, len(ranges))), 1, float(ranges[-1, 1]), limits)


def _own_loss(rule: Rule, options: TaskOptions) -> str | None:
    if options.loss is not None or rule.task is None:
        return None
    own = type(rule.model.loss)
    if own not in (L1Loss, L2Loss):
        raise MagicBoundsError(
            f"The regressor's loss is a {own.__name__}, whose range is not known. Pass "
            "loss='squared_error' or loss='absolute_error' to bound that one instead."
        )
    return "absolute_error" if own is L1Loss else "squared_error"


def _label_limits(ranges: Floats, label_range: Any, labels: Floats) -> Floats:
    """Give the range of each output's labels: the user's, or else that of the output."""
    if label_range is None:
        return ranges
    ends = real_array(label_range, "label_range")
    if ends.shape != (2,) or ends[0] > ends[1]:
        raise MagicBoundsError(f"label_range={label_range!r}: pass (low, high) with low ≤ high.")
    seen = np.array([labels.min(), labels.max()])
    if (ends == seen).all() and ends[0] != -ends[1] and (ends != ends.round(6)).all():
        raise MagicBoundsError(
            "label_range is the least and the largest label seen, which future labels will "
            "exceed. Pass limits that hold for all labels, chosen without looking at the data."
        )
    return np.broadcast_to(ends, ranges.shape)
