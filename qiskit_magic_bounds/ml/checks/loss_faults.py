"""Losses that do not suit the network's outputs, or the model's ``one_hot``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from qiskit_machine_learning.utils.loss_functions import CrossEntropyLoss

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString

_TOLERANCE = 1e-9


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
    return any(network.output_range(output)[0] < -_TOLERANCE for output in outputs)


def _has_constant_sum(network: Network) -> bool:
    total: dict[PauliString, float] = defaultdict(float)
    for output in () if network.readout else range(network.num_outputs):
        for string, value in network.observable(output, noiseless=True).items():
            total[string] += value
    return all(abs(value) <= _TOLERANCE for string, value in total.items() if string != IDENTITY)
