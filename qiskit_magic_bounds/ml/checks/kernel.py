"""Checks of quantum kernels, and of the support vector machines on them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.exceptions import QiskitError
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.kernels import (
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableKernel,
)

from qiskit_magic_bounds.bounds.certificates.margins import kernel_complexity
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.kernel_values import verified_fidelities
from qiskit_magic_bounds.ml.certificates.svm_bounds import kernel_margin_bound
from qiskit_magic_bounds.ml.checks.barren_plateaus import FLAT_SHOTS
from qiskit_magic_bounds.ml.checks.capacity import USUAL_GAP
from qiskit_magic_bounds.ml.checks.records import Check, Finding
from qiskit_magic_bounds.ml.checks.stand_ins import quoted, without_trace
from qiskit_magic_bounds.ml.models.machines import class_labels
from qiskit_magic_bounds.ml.reading.quantum_kernel import (
    Fidelities,
    is_plain_fidelity,
    kernel_base,
    kernel_noise,
    kernel_of,
    require_independent,
)
from qiskit_magic_bounds.ml.reading.svm import is_fitted_machine, pairwise_classifiers, read_machine
from qiskit_magic_bounds.ml.reading.tables import Sample, read_labels
from qiskit_magic_bounds.ml.reading.user_model import is_accelerated, overridden
from qiskit_magic_bounds.ml.training_set.labels import distinct
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.quantity import Quantity

# The most rows on which the kernel's spread is measured, and labels on which a solver is tried.
_MOST_ROWS = 500
_MOST_LABELS = 64


def check_kernel(model: Any, sample: Sample | None, delta: float, gap: float | None) -> Check:
    """Give the margin bound, and the findings that follow from it and from the kernel matrix."""
    kernel = kernel_of(model)
    rows = labels = None
    if sample is not None:
        rows = sample.rows(kernel.num_features)
        if sample.y is not None and not isinstance(model, QSVR):
            labels = class_labels(sample)
    bounds: dict[str, Quantity] = {}
    findings = list(_kernel_faults(model, kernel))
    if sample is not None:
        findings += _machine_faults(model, sample.x, sample.y, len(sample))
    fits = all(finding.code not in ("fit_fails", "forward_fails") for finding in findings)
    try:
        fidelities = Fidelities(kernel)
        findings += _sample_findings(None if rows is None else len(rows), delta, gap)
        if rows is not None:
            bounds["rademacher"] = Quantity.upper(kernel_complexity(len(rows)))
            findings += _concentration(fidelities(rows[:: 1 + len(rows) // _MOST_ROWS]))
        if fits and rows is not None and labels is not None:
            bounds["kernel_margin"], whose = _margin(model, fidelities, rows, labels, delta)
            message = (
                f"The kernel margin bound on the true error of {whose} is "
                f"{bounds['kernel_margin']}, with probability {1 - delta:.12g}. A smaller C gives "
                "wider margins; certify() with holdout= is often far tighter."
            )
            findings.append(Finding("kernel_margin", "info", message))
    except NotApplicableError as reason:
        message = f"There is no margin bound: {reason}. Pass holdout= to certify()."
        findings.append(Finding("no_kernel_bound", "warning", message))
    if left_out := kernel_noise(kernel).left_out:
        findings.append(Finding("accelerated", "info", left_out))
    words = f"{type(model).__name__} on {kernel.feature_map.num_qubits} qubits"
    return Check(
        f"{words}, with {kernel.num_features} inputs", tuple(findings), kernel_bounds=bounds
    )


def _margin(
    model: Any, fidelities: Fidelities, rows: Floats, labels: NDArray[Any], delta: float
) -> tuple[Quantity, str]:
    from sklearn.svm import SVC

    noise = kernel_noise(kernel_of(model))
    require_independent(noise)
    try:
        verified_fidelities(model, rows)
    except MagicBoundsError as error:
        raise NotApplicableError(str(error).removesuffix(".")) from None
    if is_fitted_machine(model):
        whose = "the fitted machine"
        support, pairs = read_machine(model)
        among, across = fidelities(support), fidelities(rows, support)
    else:
        matrix, strength = fidelities(rows), getattr(model, "C", 1.0)
        whose = f"a support vector machine with C = {strength}, fitted here"
        try:
            machine = SVC(kernel="precomputed", C=strength, random_state=0).fit(matrix, labels)
        except ValueError as error:
            raise MagicBoundsError(f"No classifier can be fitted to y: {error}") from None
        pairs, across = list(pairwise_classifiers(machine)), matrix[:, machine.support_]
        among = across[machine.support_]
    bound = kernel_margin_bound(pairs, among, across, labels, noise.shots, delta)
    return Quantity.of(bound, "upper"), whose


def _sample_findings(count: int | None, delta: float, asked: float | None) -> Iterator[Finding]:
    gap = asked or USUAL_GAP
    scale = 2 * kernel_complexity(1) + math.sqrt(-math.log(delta) / 2)
    needed = math.ceil((scale / gap) ** 2)
    message = (
        "For a machine of norm 1 and a 1-Lipschitz loss in [0, 1], the kernel margin bound needs "
        f"{needed:,} samples for a gap of {gap:g}"
    )
    if count is None:
        yield Finding("samples_needed", "info", f"{message}. Pass X and y for the bound itself.")
    elif count < needed and asked is None:
        yield Finding("samples_needed", "info", f"{message}, and X has {count:,}.")
    elif count < needed:
        yield Finding("too_few_samples", "warning", f"{message}, and X has {count:,}. Add data.")
    else:
        yield Finding("enough_samples", "info", f"{message}, and X has {count:,}.")


def _concentration(matrix: Floats) -> Iterator[Finding]:
    entries = matrix[np.triu_indices(len(matrix), 1)]
    if len(entries) and entries.min() >= 1 - 1e-12:
        yield Finding(
            "identical_samples",
            "error",
            "The feature map gives all rows of X the same state, so the kernel is 1 everywhere. "
            "Encode each input in a gate that changes the state (rz does nothing to |0⟩, nor rx "
            "to |+⟩), and scale each feature into a part of its period, such as [0, 1].",
        )
    # One shot of an entry K has variance K(1 − K).
    elif (
        len(entries) > 2 and entries.var() * FLAT_SHOTS <= (entries * (1 - entries)).mean() + 1e-12
    ):
        yield Finding(
            "kernel_concentration",
            "warning",
            f"The kernel between different samples is {entries.mean():.2g} ± {entries.std():.2g}, "
            "so it hardly tells them apart. Rescale the inputs, or use fewer qubits.",
        )


def _kernel_faults(model: Any, kernel: Any) -> Iterator[Finding]:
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
    uncomputes = isinstance(kernel, FidelityQuantumKernel) and is_plain_fidelity(kernel.fidelity)
    if not (on_vectors or uncomputes):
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


def _machine_faults(model: Any, x: Any, y: Any, count: int) -> Iterator[Finding]:
    """Check a machine on ``count`` samples, with X and y as the user has given them."""
    if not isinstance(model, QSVC | QSVR | PegasosQSVC):
        return
    if hasattr(x, "todense"):
        yield Finding("data_format", "error", "fit does not take a sparse X. Pass X.toarray().")
    elif np.ndim(x) != 2 or (isinstance(model, PegasosQSVC) and not isinstance(x, np.ndarray)):
        message = "fit needs X as a NumPy table. Pass np.asarray(X).reshape(len(X), -1)."
        yield Finding("data_format", "error", message)
    if y is None:
        return
    if isinstance(model, PegasosQSVC):
        yield from _pegasos_faults(y, count)
    else:
        yield from _solver_faults(model, read_labels(y, count))


def _pegasos_faults(y: Any, count: int) -> Iterator[Finding]:
    # It looks labels up by position, which a pandas series allows only if its index counts from 0.
    by_position = hasattr(y, "iloc") and y.index.tolist() == list(range(len(y)))
    if np.ndim(y) != 1 or not (isinstance(y, np.ndarray) or by_position):
        message = "PegasosQSVC needs y as a NumPy vector. Pass np.asarray(y).ravel()."
        yield Finding("data_format", "error", message)
    if (classes := len(distinct(read_labels(y, count)))) != 2:
        message = (
            f"PegasosQSVC tells two classes apart, and y has {classes}, so fit fails. Pass two "
            "classes, or use a QSVC for more."
        )
        yield Finding("fit_fails", "error", message)


def _solver_faults(model: Any, labels: Any) -> Iterator[Finding]:
    """Fit scikit-learn's machine with the same settings, on a row for each distinct label."""
    from sklearn.svm import SVC, SVR

    solver = SVC() if isinstance(model, QSVC) else SVR()
    settings = {name: getattr(model, name) for name in solver.get_params()}
    settings |= {"kernel": "precomputed", "verbose": False}
    if isinstance(model, QSVC):
        settings["random_state"] = 0
    some = np.unique(labels, axis=0)[:_MOST_LABELS].repeat(3, axis=0)
    if len(some) == 3 * _MOST_LABELS:
        settings.pop("class_weight", None)  # it may name a class that is left out
    try:
        with without_trace():
            solver.set_params(**settings).fit(np.eye(len(some)), some)
    except (TypeError, ValueError) as error:
        message = f"fit fails ({quoted(error)}). Correct that setting, or pass y as it needs."
        yield Finding("fit_fails", "error", message)
        return
    if isinstance(model, QSVR) and (span := np.ptp(labels.astype(float))) <= 2 * model.epsilon:
        message = (
            f"The labels span {span:.3g}, so one constant is within epsilon={model.epsilon:g} of "
            "them all, and the machine predicts that. Lower epsilon, or scale the labels up."
        )
        yield Finding("no_steps", "error", message)
