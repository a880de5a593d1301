"""What pruning minimises, and the errors that it must keep, on some rows."""

from __future__ import annotations

from typing import cast

import numpy as np
from scipy.special import ndtr

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.models.modules import Module
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.labelled_model import read_labelled
from qiskit_magic_bounds.ml.training_set.labels import looks_like_classes
from qiskit_magic_bounds.ml.training_set.losses import (
    Classification,
    Regression,
    Task,
    label_columns,
)
from qiskit_magic_bounds.ml.training_set.verification import POOLED

# Margins count in this share of the original's mean margin. At a usual mean of 1/2, that is the
# noise of 256 shots. The logistic loss is twice as wide.
_BLUR = 1 / 8


def read_loss(model: UserModel, network: Network, sample: Sample) -> tuple[Task, float]:
    """Give the model's loss, and the unit of ``tolerance``. A regressor's is the squared error."""
    layers, outputs = model.classical_layers(sample.take([0])), network.num_outputs
    if layers:
        outputs = layers(np.zeros((len(layers.rows), outputs)))[0].shape[1]
    if sample.y is None and not layers:  # the last output is the loss, as in an autoencoder
        return read_labelled(model, sample, TaskOptions()).task, 1.0
    if network.readout and network.readout.pooled:
        raise MagicBoundsError(f"The model has no error by row: {POOLED}.")
    if not TaskOptions().classifies(model.task, looks_like_classes(sample.labels, outputs)):
        # Nothing is bounded here, so the loss needs neither a cap nor a range of the labels.
        labels = label_columns(sample.labels, outputs)
        return Regression(labels, 2, 1.0, np.zeros((outputs, 2))), float(labels.var(axis=0).sum())
    if layers:
        return cast(Module, model).task_on(sample, TaskOptions()), 1.0
    return read_labelled(model, sample, TaskOptions()).task, 1.0


class Objective:
    """The loss of a model on a sample, as a function of its network's outputs on ``rows``.

    Attributes:
        rows: What reaches the network.
        blur: The size of the noise that a classifier's margins should withstand.
    """

    def __init__(self, model: UserModel, network: Network, task: Task, sample: Sample) -> None:
        layers = model.classical_layers(sample)
        self._final = layers or (lambda outputs: (outputs, np.asarray))
        self.rows = layers.rows if layers else sample.rows(len(network.inputs))
        self.task = task.on(np.zeros(len(sample)) if sample.y is None else sample.labels)
        self.blur = 1.0

    def set_blur(self, outputs: Floats) -> None:
        """Take the scale of the margins from the original model's ``outputs``."""
        if isinstance(self.task, Classification):
            margins = np.ma.masked_invalid(self.task.margins(self._final(outputs)[0]))
            self.blur = _BLUR * float(np.abs(margins).mean()) + self.task.tie

    def errors(self, outputs: Floats) -> Floats:
        """Give the error, and the error that is expected once noise has blurred the margins."""
        final = self._final(outputs)[0]
        if not isinstance(self.task, Classification):
            return np.full(2, self.task.smooth(final)[0].mean())
        blurred = ndtr(-self.task.margins(final) / self.blur)
        return np.array([self.task.losses(final).mean(), blurred.mean()])

    def quadratic(self, outputs: Floats, jacobian: Floats) -> tuple[float, Floats, Floats]:
        """Give the smooth loss, its gradient and its Gauss-Newton matrix.

        Each row's loss is treated as a square, so that its first derivatives suffice.
        """
        final, carried_back = self._final(outputs)
        losses, slopes = self.task.smooth(final, 2 * self.blur)
        gradients = np.einsum("sk,skw->sw", carried_back(slopes), jacobian) / len(losses)
        # A module may run its quantum layer on several parts of each sample.
        own = losses[:, None] if len(losses) == len(gradients) else losses.mean()
        matrix = len(losses) * (gradients / (2 * np.abs(own) + 1e-12)).T @ gradients
        return float(losses.mean()), gradients.sum(axis=0), matrix
