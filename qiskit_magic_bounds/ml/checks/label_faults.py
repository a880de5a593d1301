"""Labels that the model cannot predict, and losses that do not suit its outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.utils.loss_functions import CrossEntropyLoss

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import Finding, Severity
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.labels import (
    distinct,
    looks_like_classes,
    read_classes,
    unreachable_classes,
)
from qiskit_magic_bounds.ml.training_set.losses import label_columns
from qiskit_magic_bounds.pauli.strings import IDENTITY

_ROUNDING = 1e-9


def label_faults(
    user_model: UserModel, network: Network, labels: NDArray[Any] | None
) -> Iterator[Finding]:
    """Check that the model can predict the labels, or without any, each class of a sampler."""
    task, outputs = user_model.task, network.num_outputs
    if labels is None:
        if network.readout and len(network.readout.reached) < outputs:
            unreached = np.setdiff1d(np.arange(outputs), network.readout.reached)[:8].tolist()
            severity: Severity = "error" if task == "classification" else "warning"
            yield finding("unreachable_class/interpret", severity, outputs=unreached)
    elif task == "classification" or (not task and looks_like_classes(labels, outputs)):
        yield from _class_faults(user_model, network, labels)
    elif not task or outputs == 1:  # a regressor with several outputs is a finding of its own
        for output, column in enumerate(label_columns(labels, outputs).T):
            low, high = network.output_ranges[output]
            if count := np.sum((column < low - _ROUNDING) | (column > high + _ROUNDING)):
                yield finding("labels_out_of_range", count=count, low=low, high=high, output=output)
                break


def _class_faults(
    user_model: UserModel, network: Network, labels: NDArray[Any]
) -> Iterator[Finding]:
    fits, one_hot = bool(user_model.task), machine_learning.one_hot.find(user_model.model)
    found, classes = distinct(labels), read_classes(user_model, labels, network.num_outputs)
    # A warm start may be given its classes a few at a time.
    in_batches = fits and user_model.model.warm_start and not classes.signed
    if fits and len(found) == 1 and not in_batches:
        yield finding("one_class", label=found[0])
    elif classes.signed:
        low, high = network.output_ranges[0]
        if (classes.targets(labels) < 0).any():
            yield finding("labels_not_signs", "error" if fits else "warning", labels=found[:8])
        elif low >= 0 or high <= 0:
            yield finding("unreachable_class/sign", low=low, high=high)
    elif message := unreachable_classes(user_model, classes, labels, network.readout):
        yield Finding("unreachable_class", "error", message)
    elif fits and not one_hot and labels.ndim == 2:
        yield finding("one_hot/missing", cause="one-hot labels")
    elif one_hot and not (in_batches and user_model.weights() is not None):
        count = labels.shape[1] if labels.ndim == 2 else len(found)
        used = 1 + max(network.readout.reached) if network.readout else network.num_outputs
        if used > count:
            yield finding("output_shape/classes", outputs=network.num_outputs, classes=count)


def loss_faults(user_model: UserModel, network: Network) -> Iterator[Finding]:
    """Check the objective that a classifier or a regressor will build."""
    entropy = isinstance(user_model.model.loss, CrossEntropyLoss)
    one_hot = machine_learning.one_hot.find(user_model.model)
    # A sampler's outputs are probabilities, so only an estimator's need a look.
    observables = () if network.readout else range(network.num_outputs)
    signed = any(network.output_ranges[output][0] < -_ROUNDING for output in observables)
    total: Counter[Any] = Counter()
    for output in observables:
        total.update(network.observable(output, noiseless=True))

    if network.num_outputs == 1:
        if one_hot:
            yield finding("one_hot/one_output")
        if entropy:
            yield finding("entropy_of_one_output")
    elif user_model.task == "regression":
        yield finding("regressor_outputs", outputs=network.num_outputs)
    elif one_hot:
        if entropy and signed:
            yield finding("entropy_of_signed_output")
    elif entropy:
        yield finding("one_hot/missing", cause="the cross-entropy")
    elif signed:
        yield finding("one_hot/signed")
    elif any(abs(value) > _ROUNDING for string, value in total.items() if string != IDENTITY):
        yield finding("one_hot/no_sum")
    elif network.num_outputs > 2:
        yield finding("ordered_classes")
