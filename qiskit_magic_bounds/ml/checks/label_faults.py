"""Labels that the model cannot predict, and losses that do not suit its outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.utils.loss_functions import CrossEntropyLoss

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.checks.flat_outputs import FlatOutputs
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
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString

_TOLERANCE = 1e-9


def label_faults(
    user_model: UserModel, network: Network, labels: NDArray[Any]
) -> Iterator[Finding]:
    """Check that the model can predict the labels."""
    if user_model.task is None:  # a bare network or a torch module: only the labels can tell
        if not looks_like_classes(labels, network.num_outputs):
            yield from _range_faults(network, labels)
            return
    elif user_model.task == "regression":
        if network.num_outputs == 1:  # several outputs are a finding of their own
            yield from _range_faults(network, labels)
        return
    classifier = user_model.task == "classification"
    # VQC.fit gives the network an output for each class, and keeps its interpret function.
    reshapes = isinstance(user_model.model, VQC)
    found = distinct(labels)
    count = labels.shape[1] if labels.ndim == 2 else len(found)
    classes = read_classes(user_model, labels, network.num_outputs)
    targets = classes.targets(labels)
    if classifier and len(found) == 1 and not (user_model.model.warm_start and not classes.signed):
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
                "error" if classifier else "warning",
                f"The labels are {found[:8]}, but a classifier with one output predicts its sign, "
                "-1 or +1. Map two classes to -1 and +1 (for 0 and 1: 2 * y - 1), or give the "
                "network an output for each class.",
            )
        elif (span := network.output_ranges[0])[0] >= 0 or span[1] <= 0:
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
        low, high = network.output_ranges[output]
        if outside := int(((column < low - 1e-9) | (column > high + 1e-9)).sum()):
            yield Finding(
                "labels_out_of_range",
                "warning",
                f"{outside} of {len(column)} labels lie outside [{low:g}, {high:g}], the range of "
                f"output {output}, and cannot be fitted. Scale the labels or the observable.",
            )
            return


def compares_one_hot(user_model: UserModel) -> bool:
    """Tell whether ``fit`` compares the outputs with one-hot rows."""
    return user_model.task == "classification" and bool(machine_learning.one_hot(user_model.model))


def loss_faults(user_model: UserModel, network: Network) -> Iterator[Finding]:
    """Check the objective that a classifier or a regressor will build."""
    entropy = isinstance(user_model.model.loss, CrossEntropyLoss)
    if network.num_outputs == 1:
        yield from _single_output_faults(user_model, entropy)
    elif user_model.task == "regression":
        yield Finding(
            "regressor_outputs",
            "error",
            f"The network has {network.num_outputs} outputs. A NeuralNetworkRegressor takes them "
            "as the probabilities of the numbers 0, 1, …, and fails on a y with several columns. "
            "Fit a regressor with one observable to each column, or train a TorchConnector.",
        )
    elif not compares_one_hot(user_model):
        yield from _expected_loss_faults(network, entropy)
    elif entropy and _can_be_negative(network):
        yield Finding(
            "entropy_of_signed_output",
            "warning",
            "The loss is the cross-entropy, but an output can be negative, where that loss is "
            "flat. Use loss='squared_error', or a SamplerQNN.",
        )


def _single_output_faults(user_model: UserModel, entropy: bool) -> Iterator[Finding]:
    if compares_one_hot(user_model):
        yield Finding(
            "one_hot",
            "error",
            "one_hot=True needs an output for each class, and the network has one output, so fit "
            "fails. Pass one_hot=False and the labels -1 and +1, or add outputs.",
        )
    if entropy:
        yield Finding(
            "entropy_of_one_output",
            "error",
            "On one output f, the cross-entropy is -y·log f, which is not least at f = y and is "
            "flat where f < 0. Use loss='squared_error', or a classifier with one_hot=True on a "
            "SamplerQNN with an output for each class.",
        )


def _expected_loss_faults(network: Network, entropy: bool) -> Iterator[Finding]:
    """Without ``one_hot``, the objective is the sum over k of output k times loss(k, y)."""
    weighs = "Without one_hot, fit weighs the loss of each class by its output, as a probability"
    if entropy:
        yield Finding(
            "one_hot",
            "error",
            "The cross-entropy compares rows of probabilities, so fit fails without one-hot "
            "labels. Pass one_hot=True to the classifier, which then encodes y itself.",
        )
    elif _can_be_negative(network):
        yield Finding(
            "one_hot",
            "error",
            f"{weighs}. These outputs can be negative, so the loss goes below zero, and nothing "
            "raises the output of the right class. Pass one_hot=True, or use a SamplerQNN.",
        )
    elif not _has_constant_sum(network):
        yield Finding(
            "one_hot",
            "warning",
            f"{weighs}. These outputs have no fixed sum, so the loss falls when all of them do. "
            "Pass one_hot=True, or use a SamplerQNN.",
        )
    elif network.num_outputs > 2:
        yield Finding(
            "ordered_classes",
            "info",
            f"{weighs}, and that loss grows with the distance between the classes' numbers. If "
            "the classes have no order, pass one_hot=True.",
        )


def _can_be_negative(network: Network) -> bool:
    outputs = () if network.readout else range(network.num_outputs)
    return any(network.output_ranges[output][0] < -_TOLERANCE for output in outputs)


def _has_constant_sum(network: Network) -> bool:
    total: dict[PauliString, float] = defaultdict(float)
    for output in () if network.readout else range(network.num_outputs):
        for string, value in network.observable(output, noiseless=True).items():
            total[string] += value
    return all(abs(value) <= _TOLERANCE for string, value in total.items() if string != IDENTITY)
