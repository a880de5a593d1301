"""Whether training will run and can learn: the checks for each kind, and a trial of ``fit``."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier, NeuralNetworkRegressor
from qiskit_machine_learning.optimizers import ADAM, SPSA, OptimizerResult
from qiskit_machine_learning.utils.loss_functions import L2Loss

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.subclass import shallow_copy
from qiskit_magic_bounds.ml.checks.flat_outputs import FlatOutputs
from qiskit_magic_bounds.ml.checks.label_faults import (
    compares_one_hot,
    hidden_class_faults,
    label_faults,
    loss_faults,
    unlabelled_faults,
)
from qiskit_magic_bounds.ml.checks.optimizer_faults import (
    callback_faults,
    given_start,
    optimizer_faults,
)
from qiskit_magic_bounds.ml.checks.primitive_faults import primitive_faults
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted, stand_in_network, without_trace
from qiskit_magic_bounds.ml.checks.torch_faults import torch_faults
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import weight_tensors
from qiskit_magic_bounds.ml.reading.user_model import UserModel, overridden

# The most outputs, and the most entries in a table of them, with which fit is tried.
_MOST_OUTPUTS, _MOST_ENTRIES = 4096, 4e6


def training_faults(
    user_model: UserModel, network: Network, sample: Sample | None, flat: FlatOutputs | None
) -> list[Finding]:
    """Check that training will run and can learn. ``flat`` is ``None`` if no weight is live."""
    rows = labels = None
    if sample is not None and not user_model.hybrid:  # a hybrid's X and y are not the network's
        labels = sample.checked
        if network.inputs:
            rows = sample.rows(len(network.inputs))
    if labels is None:
        findings = list(unlabelled_faults(user_model, network))
    else:
        findings = list(label_faults(user_model, network, labels))

    model = user_model.model
    gradients: bool | None = None  # whether training asks for them, if that is known
    start = None
    if user_model.in_torch:
        findings += torch_faults(user_model, sample.x if sample else None)
        if any(tensor.requires_grad for tensor in weight_tensors(user_model.holder).values()):
            gradients, start = True, user_model.weights()
    elif user_model.task and (
        method := overridden(model, _library_class(user_model), machine_learning.FIT_METHODS)
    ):
        message = (
            f"{type(model).__name__} has its own {method}(), so its loss, optimizer and callback "
            "were not checked. Check a model of its base class for those."
        )
        findings.append(Finding("custom_fit", "warning", message))
    elif user_model.task:
        findings += loss_faults(user_model, network)
        of_optimizer, gradients = optimizer_faults(user_model)
        if sample is not None:
            findings += _data_faults(user_model, sample, bool(gradients), _has_error(findings))
        findings += [*of_optimizer, *callback_faults(model)]
        if not network.inputs:
            message = (
                "The network has no inputs, so the model predicts the same for all samples. Pass "
                "the feature map's parameters to the network as input_params=."
            )
            findings.append(Finding("dead_inputs", "error", message))
        if all(finding.code != "initial_point" for finding in of_optimizer):
            start = given_start(user_model)
    findings += primitive_faults(user_model, network, gradients)
    if flat is None:
        return findings

    findings += flat.input_faults(rows)
    if rows is not None and labels is not None and not _has_error(findings):
        findings += hidden_class_faults(user_model, network, flat, rows, labels)
    spsa = isinstance(getattr(user_model.holder, "optimizer", None), SPSA)
    if (gradients or spsa) and start is not None:
        point = np.asarray(start, float).ravel()
        if flat.is_stationary(point, rows, by_differences=spsa):
            findings.append(_stationary_start(user_model, network))
    return findings


def _has_error(findings: list[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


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


def _library_class(user_model: UserModel) -> type:
    if user_model.task == "regression":
        return NeuralNetworkRegressor
    return VQC if isinstance(user_model.model, VQC) else NeuralNetworkClassifier


def _data_faults(
    user_model: UserModel, sample: Sample, gradients: bool, explained: bool
) -> Iterator[Finding]:
    """Try ``fit`` on X and y as the user gave them. If it fails, find the change that mends it.

    ``explained`` says that another finding already names a fault of the labels or the loss.
    """
    rows, labels = sample.rows(user_model.qnn.num_inputs), sample.checked
    outputs = user_model.qnn.output_shape[0]
    if labels is None or outputs > _MOST_OUTPUTS or outputs * len(rows) > _MOST_ENTRIES:
        return
    failure = partial(_fit_failure, user_model, gradients)
    if failure(sample.x, sample.y) is None:
        return

    error = failure(rows, labels)
    if error is None:  # it runs on plain arrays, so the form of X or y is at fault
        if error := failure(sample.x, labels):
            fix = f"np.asarray(X, float).reshape(-1, {rows.shape[1]})"
            yield Finding("data_format", "error", f"fit rejects this X ({error}). Pass {fix}.")
        if error := failure(rows, sample.y):
            fix = f"np.asarray(y, {'str' if labels.dtype.kind == 'U' else 'float'})"
            if labels.ndim == 1:
                fix += ".ravel()"
            yield Finding("data_format", "error", f"fit rejects this y ({error}). Pass {fix}.")
        return
    if explained:
        return

    model, code = user_model.model, "fit_fails"
    if user_model.task == "classification" and labels.ndim > 1 and not compares_one_hot(user_model):
        code, fix = "one_hot", "y is one-hot, so pass one_hot=True, or else y.argmax(axis=1)."
    elif failure(rows, labels, loss=L2Loss()) is None:
        code = "loss_fails"
        fix = (
            f"The cause is the loss, a {type(model.loss).__name__}. Its evaluate() has to give a "
            "finite number for each sample, and its gradient() an array shaped as the predictions."
        )
    elif user_model.qnn.sparse:
        fix = "It may need dense outputs. Pass sparse=False to the network."
    elif model.warm_start and user_model.weights() is not None:
        fix = "With warm_start, y must hold the classes of the first fit. Set warm_start=False."
    else:
        fix = "Pass one label for each sample, and give the network an output for each class."
    yield Finding(code, "error", f"fit fails ({error}). {fix}")


def _fit_failure(
    user_model: UserModel, gradients: bool, x: Any, y: Any, loss: Any = None
) -> str | None:
    """Run the library's ``fit`` on a copy, up to the first gradient, and quote any error."""

    def minimize(fun: Any, x0: Floats, jac: Any) -> OptimizerResult:
        # The loss on sparse outputs may be a sparse number, which ADAM alone never looks at.
        value = to_numpy(fun(x0)) if isinstance(model.optimizer, ADAM) else fun(x0)
        found = [np.asarray(value, float).item()]
        if gradients:
            found += np.asarray(to_numpy(jac(x0)), float).reshape(x0.shape).tolist()
        if not np.isfinite(found).all():
            raise ValueError("the loss or its gradient is not finite")
        result = OptimizerResult()
        result.x = x0
        return result

    model = user_model.model
    twin, qnn = shallow_copy(model, _library_class(user_model)), stand_in_network(user_model.qnn)
    vars(twin).pop(machine_learning.minimize.name, None)  # a monitor's hook
    machine_learning.network.set(twin, qnn)
    machine_learning.loss.set(twin, loss or copy.deepcopy(model.loss))
    if user_model.task == "classification":
        encoder = machine_learning.target_encoder
        encoder.set(twin, copy.deepcopy(encoder(model)))
    twin.optimizer, twin.callback = minimize, None
    twin.initial_point = np.zeros(qnn.num_weights)
    try:
        with without_trace():
            twin.fit(x, y)
    except Exception as error:
        return quoted(error)
    return None
