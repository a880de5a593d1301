"""The loss of a model's own prediction rule on given labels, as a function of its outputs.

Outputs have any leading axes, then one for the samples and one for the outputs. Losses are scaled
to ``[0, 1]``; times ``cap`` they are in the user's units.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.confidence_limits import (
    gaussian_error,
    noisy_loss,
    shot_error,
)
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.primitive_noise import PrimitiveNoise
from qiskit_magic_bounds.ml.training_set.labels import (
    Classes,
    rows_by_class,
    same_labels,
)

#: The risks of a classifier.
ERROR_RATE, BALANCED = "error rate", "balanced error rate"


@dataclass(frozen=True, eq=False)
class Labelling:
    """Predicting the labels themselves, as scikit-learn's classifiers do.

    Attributes:
        labels: The label of each sample.
        balanced: Whether the risk is the mean of the classes' error rates.
    """

    labels: NDArray[Any]
    balanced: bool

    cap = 1.0

    @property
    def risk(self) -> str:
        """What the loss averages to."""
        return BALANCED if self.balanced else ERROR_RATE

    @cached_property
    def members(self) -> dict[Any, Indices]:
        """The rows of each class."""
        return rows_by_class(self.labels)

    @cached_property
    def row_weights(self) -> Floats:
        """How much each row counts. Their mean is 1."""
        weights = np.ones(len(self.labels))
        if self.balanced:
            for rows in self.members.values():
                weights[rows] = 1 / max(1, len(rows))
        return weights / weights.mean()

    def on(self, labels: NDArray[Any]) -> Labelling:
        """Give the same loss on other labels."""
        return replace(self, labels=labels)

    def losses(self, outputs: NDArray[Any]) -> Floats:
        """Give the loss of a row of predictions for each sample."""
        right = same_labels(outputs, self.labels.reshape(len(self.labels), -1))
        return np.where(right.all(axis=1), 0.0, 1.0)

    @property
    def guess(self) -> float:
        """The risk of always predicting the class that counts most."""
        most = max(self.row_weights[rows].sum() for rows in self.members.values())
        return 1 - float(most) / len(self.labels)


@dataclass(frozen=True, eq=False)
class Classification(Labelling):
    """Predicting the sign of one output, or the position of the largest.

    Attributes:
        classes: The label of each prediction.
        targets: The right prediction for each sample, or -1 if there is none.
        num_outputs: The number of outputs.
        tie: A margin up to this may be rounding noise, and counts as an error.
    """

    classes: Classes
    targets: NDArray[np.intp]
    num_outputs: int
    tie: float

    def on(self, labels: NDArray[Any]) -> Classification:
        """Give the same rule on other labels."""
        return replace(self, labels=labels, targets=self.classes.targets(labels))

    def models(self, noise: PrimitiveNoise) -> bool:
        """Tell whether :meth:`expected` accounts for this noise."""
        return noise.independent and not (noise.shots and self.classes.signed)

    def margins(self, outputs: Floats) -> Floats:
        """Give the lead of the right prediction, which is minus infinity if there is none."""
        if self.classes.signed:
            leads = (outputs[..., 0] - self.classes.cut) * (2 * self.targets - 1)
        elif self.num_outputs == 2:
            leads = (outputs[..., 1] - outputs[..., 0]) * (2 * self.targets - 1)
        else:
            own, rivals = (
                (..., np.arange(len(self.targets)), self.targets),
                np.array(outputs, float),
            )
            rivals[own] = -np.inf
            leads = outputs[own] - rivals.max(axis=-1)
        return np.where(self.targets < 0, -np.inf, leads)

    def losses(self, outputs: Floats) -> Floats:
        """Give the loss of outputs as they are."""
        return np.where(self.margins(outputs) > self.tie, 0.0, 1.0)

    def expected(self, outputs: Floats, noise: PrimitiveNoise) -> Floats:
        """Bound the mean loss once ``noise`` is added to exact outputs."""
        if not noise.deviation and (self.classes.signed or not noise.shots):
            return self.losses(outputs)
        own, rivals = self._split(outputs)
        if noise.deviation:
            deviation = noise.deviation * (1 if self.classes.signed else math.sqrt(2))
            errors = gaussian_error(own[..., None] - rivals - self.tie, deviation)
        else:
            errors = shot_error(own - self.tie, rivals + self.tie, noise.shots)
        return np.where((self.targets < 0) | np.isnan(errors), 1.0, errors)

    def rival(self, outputs: Floats) -> Classification:
        """Give the same rule, with each row's strongest wrong class in place of the right one.

        Where that class wins the model surely errs, which limits its error from below.
        """
        if self.classes.signed:
            return replace(self, targets=(self.targets == 0).astype(np.intp))
        wrong = np.where(self.targets[:, None] == np.arange(self.num_outputs), -np.inf, outputs)
        return replace(self, targets=wrong.argmax(axis=1))

    def is_prediction(self, outputs: Floats) -> bool:
        """Tell whether the rule turns ``outputs`` into these labels, apart from ties."""
        tied = self.classes.signed & (np.abs(outputs[:, 0]) <= self.tie)
        return bool((tied | (self.margins(outputs) >= -self.tie)).all())

    def worsened(self, outputs: Floats, slack: Floats) -> Floats:
        """Move each output by its ``slack``, in the direction that raises the loss."""
        if self.classes.signed:
            return outputs - slack * (2 * self.targets[:, None] - 1)
        return outputs + slack * (1 - 2 * (self.targets[:, None] == np.arange(self.num_outputs)))

    def doubtful(self, outputs: Floats) -> NDArray[np.bool_]:
        """Mark the samples on which the loss may differ from the one that users would compute."""
        return np.abs(self.margins(outputs)) <= self.tie

    def smooth(self, outputs: Floats, width: float | None = None) -> tuple[Floats, Floats]:
        """Give the logistic loss of the margin in units of ``width``, and its slopes.

        By default the width is a share of the mean margin of each set of outputs.
        """
        own, rivals = self._split(outputs)
        leads = own[..., None] - rivals
        unit = width or 0.2 * np.abs(leads.min(axis=-1)).mean(axis=-1)[..., None, None] + self.tie
        exponents = -leads / unit
        top = np.maximum(exponents.max(axis=-1, keepdims=True), 0)
        odds = np.exp(exponents - top)
        total = np.exp(-top) + odds.sum(axis=-1, keepdims=True)
        known = self.targets >= 0
        pulls = odds / total / unit * known[:, None]
        losses = (top + np.log(total))[..., 0] * known
        if self.classes.signed:
            return losses, -pulls * (2 * self.targets[:, None] - 1)
        ranked = np.concatenate((-pulls.sum(axis=-1, keepdims=True), pulls), axis=-1)
        place = (np.arange(self.num_outputs) - self.targets[:, None]) % self.num_outputs
        return losses, ranked[..., np.arange(len(place))[:, None], place]

    def _split(self, outputs: Floats) -> tuple[Floats, Floats]:
        if self.classes.signed:
            own = (outputs[..., 0] - self.classes.cut) * (2 * self.targets - 1)
            return own, np.zeros((*own.shape, 1))
        ranked = outputs[..., np.arange(len(self.targets))[:, None], self._own_first]
        return ranked[..., 0], ranked[..., 1:]

    @cached_property
    def _own_first(self) -> NDArray[np.intp]:
        return (self.targets[:, None] + np.arange(self.num_outputs)) % self.num_outputs


@dataclass(frozen=True, eq=False)
class Regression:
    """Predicting the outputs themselves.

    Attributes:
        labels: A row for each sample and a column for each output.
        power: 2 for the squared error and 1 for the absolute error, summed over the outputs.
        cap: The most that one sample's loss counts. It is fixed before the data.
        limits: The least and the largest label of each output, from which ``cap`` follows.
    """

    labels: Floats
    power: int
    cap: float
    limits: Floats

    balanced = False

    @property
    def risk(self) -> str:
        """What the loss averages to."""
        return f"mean {'squared' if self.power == 2 else 'absolute'} error"

    @property
    def members(self) -> dict[Any, Indices]:
        """The rows of each class, of which there are none."""
        return {}

    @property
    def row_weights(self) -> Floats:
        """How much each row counts."""
        return np.ones(len(self.labels))

    @property
    def lipschitz(self) -> float:
        """The largest slope of the scaled loss in a single output."""
        return (2 * math.sqrt(self.cap) if self.power == 2 else 1.0) / self.cap

    def on(self, labels: NDArray[Any]) -> Regression:
        """Give the same loss on other labels."""
        return replace(self, labels=label_columns(labels, self.labels.shape[1]))

    def models(self, noise: PrimitiveNoise) -> bool:
        """Tell whether :meth:`expected` accounts for this noise."""
        return noise.independent and not noise.shots

    def losses(self, outputs: Floats) -> Floats:
        """Give the loss of outputs as they are."""
        return np.fmin(self._uncapped(outputs, 0.0), 1.0)

    def expected(self, outputs: Floats, noise: PrimitiveNoise) -> Floats:
        """Bound the mean loss once ``noise`` is added to exact outputs."""
        return np.fmin(self._uncapped(outputs, noise.deviation), 1.0)

    def is_prediction(self, outputs: Floats) -> bool:
        """Tell whether these labels are ``outputs``."""
        return np.allclose(self.labels, outputs, rtol=1e-9, atol=0)

    def worsened(self, outputs: Floats, slack: Floats) -> Floats:
        """Move each output by its ``slack``, away from its label."""
        return outputs + np.copysign(slack, outputs - self.labels)

    def doubtful(self, outputs: Floats) -> NDArray[np.bool_]:
        """Mark the samples on which the loss may differ from the one that users would compute."""
        return self._uncapped(outputs, 0.0) > 1 + 1e-5

    def smooth(self, outputs: Floats, width: float | None = None) -> tuple[Floats, Floats]:
        """Give the loss with its corner, if it has one, rounded off, and its slopes."""
        residuals = outputs - self.labels
        if self.power == 2:
            return (residuals**2).sum(axis=-1), 2 * residuals
        sizes = np.hypot(residuals, 0.01 * self.cap)
        return sizes.sum(axis=-1), residuals / sizes

    @property
    def guess(self) -> float:
        """The risk of always predicting the best constant."""
        centre = (np.mean if self.power == 2 else np.median)(self.labels, axis=0)
        return self.cap * float(self.losses(np.broadcast_to(centre, self.labels.shape)).mean())

    def _uncapped(self, outputs: Floats, deviation: float) -> Floats:
        losses = noisy_loss(outputs - self.labels, deviation, power=self.power)
        return losses.sum(axis=-1) / self.cap


@dataclass(frozen=True, eq=False)
class LastOutput(Regression):
    """A loss without labels, as an autoencoder has: the network's last output itself.

    ``labels`` holds only zeros.
    """

    RISK = "mean output"

    @property
    def risk(self) -> str:
        """What the loss averages to."""
        return self.RISK

    def on(self, labels: NDArray[Any]) -> LastOutput:
        """Give the same loss on as many rows as there are ``labels``."""
        return replace(self, labels=np.zeros((len(labels), len(self.limits))))

    def models(self, noise: PrimitiveNoise) -> bool:
        """Tell whether :meth:`expected` accounts for this noise. Shots leave a mean as it is."""
        return noise.independent

    def worsened(self, outputs: Floats, slack: Floats) -> Floats:
        """Raise each output by its ``slack``."""
        return outputs + slack

    def smooth(self, outputs: Floats, width: float | None = None) -> tuple[Floats, Floats]:
        """Give the last output, and its slopes."""
        return outputs[..., -1], np.zeros_like(outputs) + np.eye(outputs.shape[-1])[-1]

    @property
    def guess(self) -> float:
        """The risk of an output in the middle of its range."""
        return self.cap / 2

    def _uncapped(self, outputs: Floats, deviation: float) -> Floats:
        return np.maximum(outputs[..., -1], 0) / self.cap


#: The loss on a network's outputs, and that on anything that a model may give.
Task = Classification | Regression
Loss = Labelling | Regression


def outside_range(task: Loss, values: Floats | None = None) -> int:
    """Count the rows on which a regressor's labels, or else ``values``, leave the label range."""
    if not isinstance(task, Regression):
        return 0
    low, high = task.limits.T
    values = task.labels if values is None else values
    slack = 1e-6 * (high - low)  # labels may have passed through single precision
    return int(((values < low - slack) | (values > high + slack)).any(axis=1).sum())


def require_within_range(task: Loss, rows: str, outputs: Floats | None = None) -> None:
    """Refuse ``"training"`` or ``"held-out"`` labels, or ``outputs``, outside the label range.

    The loss is capped by that range, so a bound would understate the risk without limit.
    """
    for name, values in (("labels", None), ("outputs", outputs)):
        if count := outside_range(task, values):
            assert isinstance(task, Regression)
            raise MagicBoundsError(
                f"{count} of the {rows} {name} lie outside [{task.limits.min():g}, "
                f"{task.limits.max():g}], the range that the bound assumes. Pass a "
                "label_range=(low, high) that holds all future labels, and a hybrid model's "
                "outputs, chosen without looking at the data; or scale the labels."
            )


def require_within_cap(task: Loss, outputs: Floats) -> None:
    """Refuse outputs so far outside their circuit's range that a row's loss passes the cap."""
    if isinstance(task, Regression) and task.doubtful(outputs).any():
        raise MagicBoundsError(
            f"Noise or a subclass's forward() takes the loss of some rows past {task.cap:.4g}, "
            "the most that the bound assumes. Pass a wider label_range=(low, high)."
        )


def label_columns(labels: NDArray[Any], num_outputs: int) -> Floats:
    """Give a regressor's labels with a column for each output."""
    columns = real_array(labels, "y").reshape(len(labels), -1)
    if columns.shape[1] != num_outputs:
        raise MagicBoundsError(
            f"y has shape {labels.shape}, but the model predicts {num_outputs} numbers for each "
            "sample. Pass a column for each output."
        )
    return columns
