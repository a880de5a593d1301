"""Whether training will run and can learn: the checks that apply to each kind of model."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.optimizers import SPSA

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.ml.checks.callback_faults import callback_faults
from qiskit_magic_bounds.ml.checks.fit_trial import data_faults, own_fit_method
from qiskit_magic_bounds.ml.checks.flat_outputs import FlatOutputs
from qiskit_magic_bounds.ml.checks.gradient_faults import gradient_faults
from qiskit_magic_bounds.ml.checks.label_faults import (
    hidden_class_faults,
    label_faults,
    unlabelled_faults,
)
from qiskit_magic_bounds.ml.checks.loss_faults import loss_faults
from qiskit_magic_bounds.ml.checks.optimizer_faults import given_start, optimizer_faults
from qiskit_magic_bounds.ml.checks.primitive_faults import primitive_faults
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.torch_faults import torch_faults
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer, weight_tensors
from qiskit_magic_bounds.ml.reading.user_model import UserModel


def training_faults(
    user_model: UserModel,
    network: Network,
    given: tuple[Any, Any],
    read: tuple[Floats | None, NDArray[Any] | None],
    flat: FlatOutputs | None,
) -> list[Finding]:
    """Check a model on X and y, which come as the user has ``given`` them and as ``read``.

    ``flat`` is ``None`` for a network without live weights.
    """
    rows, labels = read
    hybrid = user_model.hybrid
    if labels is None or hybrid:
        findings = list(unlabelled_faults(user_model, network))
    else:
        findings = list(label_faults(user_model, network, labels))

    gradients: bool | None = None
    start = None
    if user_model.in_torch:
        findings += torch_faults(user_model, given[0])
        if any(tensor.requires_grad for tensor in weight_tensors(user_model.holder).values()):
            gradients, start = True, user_model.weights()
    elif user_model.task and (method := own_fit_method(user_model)):
        message = (
            f"{type(user_model.model).__name__} has its own {method}(), so its loss, optimizer "
            "and callback were not checked. Check a model of its base class for those."
        )
        findings.append(Finding("custom_fit", "warning", message))
    elif user_model.task:
        findings += loss_faults(user_model, network)
        explained = any(finding.severity == "error" for finding in findings)
        of_optimizer, gradients = optimizer_faults(user_model)
        if rows is not None and labels is not None:
            findings += data_faults(
                user_model, given, (rows, labels), gradients=bool(gradients), explained=explained
            )
        findings += [*of_optimizer, *callback_faults(user_model.model)]
        if not network.inputs:
            message = (
                "The network has no inputs, so the model predicts the same for all samples. Pass "
                "the feature map's parameters to the network as input_params=."
            )
            findings.append(Finding("dead_inputs", "error", message))
        if all(finding.code != "initial_point" for finding in of_optimizer):
            start = given_start(user_model)
    if not is_pennylane_layer(user_model.holder):  # that one runs on a device of its own
        findings += primitive_faults(user_model, network)
        findings += gradient_faults(user_model, network, gradients)

    if flat is not None:
        inputs = None if hybrid or not network.inputs else rows
        findings += flat.input_faults(inputs)
        explained = any(finding.severity == "error" for finding in findings)
        if inputs is not None and labels is not None and not explained:
            findings += hidden_class_faults(user_model, network, flat, inputs, labels)
        spsa = isinstance(getattr(user_model.holder, "optimizer", None), SPSA)
        if (gradients or spsa) and start is not None:
            point = np.asarray(start, float).ravel()
            if flat.is_stationary(point, inputs, by_differences=spsa):
                findings.append(_stationary_start(user_model, network))
    return findings


def _stationary_start(user_model: UserModel, network: Network) -> Finding:
    # Noise, or the training of other layers, may move the weights off the point.
    noise = network.noise
    may_leave = noise.shots or noise.deviation or noise.model or user_model.hybrid
    option = "initial_weights" if user_model.in_torch else "initial_point"
    return Finding(
        "stationary_start",
        "warning" if may_leave else "error",
        "At the initial weights the gradient of every output is zero, so an optimizer that "
        f"follows gradients stays there. Pass random numbers as {option}, or leave it out.",
    )
