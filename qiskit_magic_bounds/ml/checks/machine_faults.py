"""Data and settings on which the ``fit`` of a support vector machine fails."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from qiskit.exceptions import QiskitError
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.kernels import (
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableKernel,
)

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted, without_trace
from qiskit_magic_bounds.ml.reading.quantum_kernel import is_plain_fidelity, kernel_base
from qiskit_magic_bounds.ml.reading.tables import read_labels
from qiskit_magic_bounds.ml.reading.user_model import is_accelerated, overridden
from qiskit_magic_bounds.ml.training_set.labels import distinct
from qiskit_magic_bounds.model.parameters import describe

_ROWS = 64


def kernel_faults(model: Any, kernel: Any) -> Iterator[Finding]:
    """Check that the kernel of a machine, or a bare one, can be evaluated."""
    if model is not kernel and isinstance(kernel, TrainableKernel):
        values = zip(kernel.training_parameters, kernel.parameter_values, strict=True)
        if unbound := [parameter.name for parameter, value in values if value is None]:
            message = (
                f"The kernel has no values for {describe(unbound)}, so fit fails. Train it with a "
                "QuantumKernelTrainer first, or call assign_training_parameters()."
            )
            yield Finding("fit_fails", "error", message)
    if cause := _circuit_fault(kernel):
        yield Finding("forward_fails", "error", f"The kernel's evaluate() fails. {cause}")


def _circuit_fault(kernel: Any) -> str | None:
    on_vectors = isinstance(kernel, FidelityStatevectorKernel)
    if not (on_vectors or _uncomputes(kernel)):
        return None
    if is_accelerated(kernel) or overridden(
        kernel, kernel_base(kernel), machine_learning.KERNEL_METHODS
    ):
        return None
    if on_vectors:
        measures = "measure" in kernel.feature_map.count_ops()
        return "Remove the feature map's measurements." if measures else None
    try:
        kernel.feature_map.remove_final_measurements(inplace=False).inverse()
    except QiskitError as error:
        return (
            f"Its fidelity has to invert the feature map ({quoted(error)}). Use a "
            "FidelityStatevectorKernel, or write the feature map with rotations."
        )
    return None


def _uncomputes(kernel: Any) -> bool:
    return isinstance(kernel, FidelityQuantumKernel) and is_plain_fidelity(kernel.fidelity)


def machine_faults(model: Any, x: Any, y: Any, count: int) -> Iterator[Finding]:
    """Check a machine on ``count`` samples, with X and y as the user has given them."""
    if not isinstance(model, QSVC | QSVR | PegasosQSVC):
        return
    if hasattr(x, "todense"):
        yield Finding("data_format", "error", "fit does not take a sparse X. Pass X.toarray().")
    elif np.ndim(x) != 2 or (isinstance(model, PegasosQSVC) and not isinstance(x, np.ndarray)):
        message = "fit needs X as a NumPy table. Pass np.asarray(X).reshape(len(X), -1)."
        yield Finding("data_format", "error", message)
    if isinstance(model, PegasosQSVC):
        yield from _pegasos_faults(model, y, count)
    elif y is not None:
        yield from _solver_faults(model, read_labels(y, count))


def _pegasos_faults(model: Any, y: Any, count: int) -> Iterator[Finding]:
    if model.num_steps < 1:
        yield Finding("no_steps", "error", "PegasosQSVC takes no step. Raise num_steps.")
    if y is None:
        return
    if np.ndim(y) != 1 or not (isinstance(y, np.ndarray) or _counts_from_zero(y)):
        message = "PegasosQSVC needs y as a NumPy vector. Pass np.asarray(y).ravel()."
        yield Finding("data_format", "error", message)
    if (classes := len(distinct(read_labels(y, count)))) != 2:
        message = (
            f"PegasosQSVC tells two classes apart, and y has {classes}, so fit fails. Pass two "
            "classes, or use a QSVC for more."
        )
        yield Finding("fit_fails", "error", message)


def _counts_from_zero(y: Any) -> bool:
    """Tell whether ``y`` is a pandas series whose index gives each label's position."""
    return hasattr(y, "iloc") and y.index.tolist() == list(range(len(y)))


def _solver_faults(model: Any, labels: Any) -> Iterator[Finding]:
    """Fit scikit-learn's machine with the same settings, on a row for each distinct label."""
    from sklearn.svm import SVC, SVR

    solver = SVC() if isinstance(model, QSVC) else SVR()
    settings = {name: getattr(model, name) for name in solver.get_params()}
    settings |= {"kernel": "precomputed", "verbose": False}
    if isinstance(model, QSVC):
        settings["random_state"] = 0
    some = np.unique(labels, axis=0)[:_ROWS].repeat(3, axis=0)
    if len(some) == 3 * _ROWS:
        settings.pop("class_weight", None)  # it may name a class that is left out
    try:
        with without_trace():
            solver.set_params(**settings).fit(np.eye(len(some)), some)
    except (TypeError, ValueError) as error:
        message = f"fit fails ({quoted(error)}). Correct that setting, or pass y as it needs."
        yield Finding("fit_fails", "error", message)
        return
    if model.max_iter == 0:
        yield Finding("no_steps", "error", "With max_iter=0, fit takes no step. Leave it out.")
    elif isinstance(model, QSVR) and (span := np.ptp(labels.astype(float))) <= 2 * model.epsilon:
        message = (
            f"The labels span {span:.3g}, so one constant is within epsilon={model.epsilon:g} of "
            "them all, and the machine predicts that. Lower epsilon, or scale the labels up."
        )
        yield Finding("no_steps", "error", message)
