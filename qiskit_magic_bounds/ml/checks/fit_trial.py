"""Whether ``fit`` takes the data: its own code runs on a copy, up to the first gradient."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import VQC, NeuralNetworkClassifier, NeuralNetworkRegressor
from qiskit_machine_learning.optimizers import ADAM, OptimizerResult
from qiskit_machine_learning.utils.loss_functions import L2Loss

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.subclass import shallow_copy
from qiskit_magic_bounds.ml.checks.loss_faults import compares_one_hot
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted, stand_in_network, without_trace
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.ml.reading.user_model import UserModel, overridden

# The most outputs, and the most entries in a table of them, with which fit is tried.
_MOST_OUTPUTS, _MOST_ENTRIES = 4096, 4e6


def own_fit_method(user_model: UserModel) -> str | None:
    """Name a step of ``fit`` that the user's subclass replaces."""
    return overridden(user_model.model, _library_class(user_model), machine_learning.FIT_METHODS)


def _library_class(user_model: UserModel) -> type:
    if user_model.task == "regression":
        return NeuralNetworkRegressor
    return VQC if isinstance(user_model.model, VQC) else NeuralNetworkClassifier


def data_faults(
    user_model: UserModel,
    given: tuple[Any, Any],
    read: tuple[Floats, NDArray[Any]],
    *,
    gradients: bool,
    explained: bool,
) -> Iterator[Finding]:
    """Try ``fit`` on X and y as ``given``. If it fails, find the change that makes it run.

    Args:
        user_model: A classifier or a regressor.
        given: The user's X and y.
        read: The same, as arrays.
        gradients: Whether the optimizer asks for gradients.
        explained: Whether another finding already says why the labels or the loss are wrong.
    """
    (x, y), (rows, labels) = given, read
    outputs = user_model.qnn.output_shape[0]
    if outputs > _MOST_OUTPUTS or outputs * len(rows) > _MOST_ENTRIES:
        return
    if (error := _failure(user_model, x, y, gradients)) is None:
        return
    if (remaining := _failure(user_model, rows, labels, gradients)) is not None:
        if not explained:
            yield _other_fault(user_model, read, gradients, remaining)
        return
    forms = (
        ("X", x, x, labels, f"np.asarray(X).reshape(-1, {rows.shape[1]})"),
        ("y", y, rows, y, "np.asarray(y)" + (".ravel()" if labels.ndim == 1 else "")),
    )
    for name, value, some_x, some_y, fix in forms:
        if (error := _failure(user_model, some_x, some_y, gradients)) is not None:
            shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
            if getattr(value, "dtype", None) == np.dtype(object):
                fix += (
                    ".astype(str)" if name == "y" and labels.dtype.kind == "U" else ".astype(float)"
                )
            yield Finding(
                "data_format",
                "error",
                f"fit does not take this {name}, of type {type(value).__name__}{shape} "
                f"({quoted(error)}). Pass {fix}.",
            )


def _other_fault(
    user_model: UserModel, read: tuple[Floats, NDArray[Any]], gradients: bool, error: Exception
) -> Finding:
    model, code = user_model.model, "fit_fails"
    fix = "Pass one label for each sample, and give the network an output for each class."
    if (
        user_model.task == "classification"
        and read[1].ndim == 2
        and not compares_one_hot(user_model)
    ):
        code, fix = "one_hot", "y is one-hot, so pass one_hot=True, or else y.argmax(axis=1)."
    elif _failure(user_model, *read, gradients, loss=L2Loss()) is None:
        code = "loss_fails"
        fix = (
            f"The cause is the loss, a {type(model.loss).__name__}. Its evaluate() has to give a "
            "finite number for each sample, and its gradient() an array shaped as the predictions."
        )
    elif model.warm_start and user_model.weights() is not None:
        fix = "With warm_start, y must hold the classes of the first fit. Set warm_start=False."
    if user_model.qnn.sparse and _failure(user_model, *read, gradients, sparse=False) is None:
        code, fix = "fit_fails", "It needs dense outputs. Pass sparse=False to the network."
    return Finding(code, "error", f"fit fails ({quoted(error)}). {fix}")


def _failure(
    user_model: UserModel, x: Any, y: Any, gradients: bool, loss: Any = None, sparse: bool = True
) -> Exception | None:
    """Fit a copy whose network runs no circuit and whose optimizer takes no step."""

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
    machine_learning.sparse_outputs.set(qnn, qnn.sparse and sparse)
    machine_learning.loss.set(twin, loss or _own_copy(model.loss))
    if user_model.task == "classification":
        encoder = machine_learning.target_encoder
        encoder.set(twin, copy.deepcopy(encoder(model)))
    twin.optimizer, twin.callback = minimize, None
    twin.initial_point = np.zeros(qnn.num_weights)
    try:
        with without_trace():
            twin.fit(x, y)
    except Exception as error:
        return error
    return None


def _own_copy(loss: Any) -> Any:
    try:
        return copy.deepcopy(loss)
    except (TypeError, RuntimeError, copy.Error):  # it holds something like an open file
        return copy.copy(loss)
