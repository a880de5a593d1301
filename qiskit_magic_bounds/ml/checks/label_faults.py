"""Labels that the model cannot predict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import VQC

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.ml.checks.flat_outputs import FlatOutputs
from qiskit_magic_bounds.ml.checks.loss_faults import compares_one_hot
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.labels import (
    distinct,
    looks_like_classes,
    read_classes,
    unreachable_classes,
)
from qiskit_magic_bounds.ml.training_set.losses import label_columns


def label_faults(
    user_model: UserModel, network: Network, labels: NDArray[Any]
) -> Iterator[Finding]:
    """Check that the model can predict the labels."""
    own = None if user_model.task is None else user_model.task == "classification"
    if not (looks_like_classes(labels, network.num_outputs) if own is None else own):
        if own is None or network.num_outputs == 1:  # a regressor cannot fit several
            yield from _range_faults(network, labels)
        return
    # VQC.fit gives the network an output for each class, and keeps its interpret function.
    reshapes = isinstance(user_model.model, VQC)
    found = distinct(labels)
    count = labels.shape[1] if labels.ndim == 2 else len(found)
    classes = read_classes(user_model, labels, network.num_outputs)
    targets = classes.targets(labels)
    if own and len(found) == 1 and not (user_model.model.warm_start and not classes.signed):
        yield Finding(
            "one_class",
            "error",
            f"Every label is {found[0]!r}, so there is nothing to tell apart. Pass samples of at "
            "least two classes; if the data is sorted by class, shuffle it before splitting.",
        )
        return
    if classes.signed:
        if (targets < 0).any():
            yield Finding(
                "labels_not_signs",
                "error" if own else "warning",
                f"The labels are {found[:8]}, but a classifier with one output predicts its sign, "
                "-1 or +1. Map two classes to -1 and +1 (for 0 and 1: 2 * y - 1), or give the "
                "network an output for each class.",
            )
        elif (span := network.output_range(0))[0] >= 0 or span[1] <= 0:
            yield Finding(
                "unreachable_class",
                "error",
                f"The output lies in [{span[0]:g}, {span[1]:g}], so its sign can never predict "
                "both classes. Use an observable with eigenvalues of both signs, such as Z.",
            )
        return
    if unreachable := unreachable_classes(user_model, classes, labels, network.readout):
        yield Finding("unreachable_class", "error", unreachable)
        return
    reached = network.readout.reached if network.readout else range(network.num_outputs)
    encodes = compares_one_hot(user_model) and not (
        user_model.model.warm_start and user_model.weights() is not None
    )
    if encodes and (max(reached) >= count if reshapes else network.num_outputs != count):
        yield Finding(
            "output_shape",
            "error",
            f"The network has {network.num_outputs} outputs and y has {count} classes, so fit "
            "fails. Give it exactly one output for each class.",
        )


def hidden_class_faults(
    user_model: UserModel, network: Network, flat: FlatOutputs, rows: Floats, labels: NDArray[Any]
) -> Iterator[Finding]:
    """Check that the output of each class can be the largest one."""
    if user_model.task != "classification" or network.num_outputs == 1 or user_model.own_predict:
        return
    targets = read_classes(user_model, labels, network.num_outputs).targets(labels)
    if hidden := flat.hidden_outputs(np.unique(targets).tolist(), rows):
        missing = distinct(labels[np.isin(targets, hidden)])
        yield Finding(
            "unreachable_class",
            "error",
            f"The model can never predict class {', '.join(map(repr, missing[:8]))}: on X, "
            f"whatever the weights, output {hidden[0]} is zero or equal to an earlier one. Give "
            "each class an observable of its own, and let the weights act on each measured qubit.",
        )


def unlabelled_faults(user_model: UserModel, network: Network) -> Iterator[Finding]:
    """Without labels, check that each output of a sampler can be reached."""
    readout = network.readout
    if readout and (unreached := readout.num_outputs - len(readout.reached)):
        first = int(np.setdiff1d(np.arange(readout.num_outputs), readout.reached)[0])
        yield Finding(
            "unreachable_class",
            "error" if user_model.task == "classification" else "warning",
            f"No outcome counts towards {unreached} of the {readout.num_outputs} outputs, such as "
            f"output {first}, so the model can never predict that class. Pass an interpret that "
            "reaches every output; a VQC needs output_shape= as well.",
        )


def _range_faults(network: Network, labels: NDArray[Any]) -> Iterator[Finding]:
    for output, column in enumerate(label_columns(labels, network.num_outputs).T):
        low, high = network.output_range(output)
        if outside := int(((column < low - 1e-9) | (column > high + 1e-9)).sum()):
            yield Finding(
                "labels_out_of_range",
                "warning",
                f"{outside} of {len(column)} labels lie outside [{low:g}, {high:g}], the range of "
                f"output {output}, and cannot be fitted. Scale the labels or the observable.",
            )
            return
