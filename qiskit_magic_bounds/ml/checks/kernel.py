"""Checks of quantum kernels, and of the support vector machines on them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableKernel
from sklearn.svm import SVC

from qiskit_magic_bounds.bounds.certificates.margins import kernel_complexity
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.kernel_values import verified_fidelities
from qiskit_magic_bounds.ml.certificates.svm_bounds import kernel_margin_bound
from qiskit_magic_bounds.ml.checks.figures import FLAT_SHOTS, USUAL_GAP
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import Check, Finding
from qiskit_magic_bounds.ml.checks.stand_ins import failure_of, library_class, plain_copy
from qiskit_magic_bounds.ml.models.machines import KernelMachine, KernelRegressor, class_labels
from qiskit_magic_bounds.ml.reading import quantum_kernel, svm
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import is_accelerated, overridden
from qiskit_magic_bounds.ml.training_set.pruned_rows import marks_in
from qiskit_magic_bounds.model.pruned import PRUNED
from qiskit_magic_bounds.quantity import Quantity

# The most rows on which the kernel's spread is measured, and on which a solver is tried.
_MOST_ROWS, _TRIAL_ROWS = 500, 100


def check_kernel(
    adapter: KernelMachine, sample: Sample | None, delta: float, gap: float | None
) -> Check:
    """Give the margin bound, and the findings that follow from it and from the kernel matrix."""
    model, kernel = adapter.model, adapter.kernel
    noise = quantum_kernel.kernel_noise(kernel)
    rows = labels = None
    findings = list(_kernel_faults(kernel, in_machine=model is not kernel))
    if sample is not None:
        rows = sample.rows(kernel.num_features)
        if sample.y is not None and not isinstance(adapter, KernelRegressor):
            labels = class_labels(sample)
        if sample.y is not None and model is not kernel:
            findings += _fit_faults(adapter, sample)
    fits = all(each.code not in ("fit_fails", "forward_fails") for each in findings)
    bounds: dict[str, Quantity] = {}
    try:
        if marks_in(kernel):
            raise NotApplicableError(PRUNED)
        fidelities = quantum_kernel.Fidelities(kernel)
        findings.append(_sample_finding(len(sample or ()), delta, gap))
        if rows is not None:
            bounds["rademacher"] = Quantity.upper(kernel_complexity(len(rows)))
            findings += _concentration(fidelities(rows[:: 1 + len(rows) // _MOST_ROWS]))
        if fits and rows is not None and labels is not None:
            quantum_kernel.require_independent(noise)
            machine, parts = _machine(model, rows, labels)
            bound = Quantity.of(kernel_margin_bound(*parts, labels, noise.shots, delta), "upper")
            bounds["kernel_margin"] = bound
            findings += [finding("kernel_margin", machine=machine, bound=bound, level=1 - delta)]
    except NotApplicableError as reason:
        findings.append(finding("no_kernel_bound", reason=reason))
    if noise.left_out:
        findings.append(Finding("accelerated", "info", noise.left_out))
    words = f"{type(model).__name__} on {kernel.feature_map.num_qubits} qubits"
    words += f", with {kernel.num_features} inputs"
    return Check(words, tuple(findings), kernel_bounds=bounds)


def _machine(
    model: Any, rows: Floats, labels: NDArray[Any]
) -> tuple[str, tuple[list[svm.PairwiseClassifier], Floats, Floats]]:
    """Name a machine; give its classifiers, and its support's kernel with itself and the rows."""
    try:
        fidelities = verified_fidelities(model, rows)
    except MagicBoundsError as error:
        raise NotApplicableError(str(error).removesuffix(".")) from None
    if svm.is_fitted_machine(model):
        support, pairs = svm.read_machine(model)
        return "the fitted machine", (pairs, fidelities(support), fidelities(rows, support))
    matrix, strength = fidelities(rows), getattr(model, "C", 1.0)
    try:
        machine = SVC(kernel="precomputed", C=strength, random_state=0).fit(matrix, labels)
    except ValueError as error:
        raise MagicBoundsError(f"No classifier can be fitted to y: {error}") from None
    pairs, across = list(svm.pairwise_classifiers(machine)), matrix[:, machine.support_]
    return f"a machine with C = {strength}, fitted here", (pairs, across[machine.support_], across)


def _sample_finding(count: int, delta: float, asked: float | None) -> Finding:
    gap = asked or USUAL_GAP
    needed = math.ceil(((2 * kernel_complexity(1) + math.sqrt(-math.log(delta) / 2)) / gap) ** 2)
    figures = (
        "For a machine of norm 1 and a 1-Lipschitz loss in [0, 1], the kernel margin bound needs "
        f"{needed:,} samples for a gap of {gap:g}, and the check was given {count:,}."
    )
    if count >= needed:
        return Finding("enough_samples", "info", figures)
    if count and asked is not None:
        return finding("too_few_samples", figures=figures)
    return Finding("samples_needed", "info", figures)


def _concentration(matrix: Floats) -> Iterator[Finding]:
    entries = matrix[np.triu_indices(len(matrix), 1)]
    shot_noise = entries * (1 - entries)  # the variance of one shot of each entry
    if len(entries) and entries.min() >= 1 - 1e-12:
        yield finding("identical_samples")
    elif len(entries) > 2 and entries.var() * FLAT_SHOTS <= shot_noise.mean() + 1e-12:
        yield finding("kernel_concentration", mean=entries.mean(), spread=entries.std())


def _kernel_faults(kernel: Any, *, in_machine: bool) -> Iterator[Finding]:
    """Check that the kernel can be evaluated. It is not run, since it may be on a device."""
    if in_machine and isinstance(kernel, TrainableKernel) and None in kernel.parameter_values:
        yield finding("fit_fails/untrained")
    own = overridden(kernel, library_class(kernel), machine_learning.KERNEL_METHODS)
    if own or is_accelerated(kernel):
        return
    circuit = kernel.feature_map
    if isinstance(kernel, FidelityStatevectorKernel):
        if "measure" in circuit.count_ops():
            yield finding("forward_fails/kernel", error="the feature map holds measurements")
    elif quantum_kernel.is_plain_fidelity(getattr(kernel, "fidelity", None)):
        error = failure_of(circuit.remove_final_measurements(inplace=False).inverse)
        if error:
            yield finding("forward_fails/kernel", error=error)


def _fit_faults(adapter: KernelMachine, sample: Sample) -> Iterator[Finding]:
    """Run the library's ``fit`` on a copy of a machine whose kernel is constant."""
    model, labels = adapter.model, sample.labels
    regression = isinstance(adapter, KernelRegressor) and labels.dtype == float
    if regression and np.ptp(labels) <= 2 * model.epsilon:
        yield finding("no_steps/epsilon", span=np.ptp(labels))
    if hasattr(model, "num_steps"):  # Pegasos, which looks labels up by their index
        if hasattr(sample.y, "iloc") and sample.y.index.tolist() != list(range(len(sample))):
            yield finding("data_format/y", error="Pegasos takes a pandas index for the positions")
            return
    elif len(sample) > _TRIAL_ROWS:  # libsvm needs the whole matrix, so take a row of each label
        sample = sample.take(np.unique(labels, axis=0, return_index=True)[1][:_TRIAL_ROWS])

    def constant(left: Any, right: Any) -> Floats:
        return np.ones([len(np.atleast_2d(np.asarray(side, float))) for side in (left, right)])

    def fit(x: Any, y: Any) -> None:
        twin = plain_copy(model)
        twin.quantum_kernel = SimpleNamespace(evaluate=constant)
        twin.num_steps, twin.verbose, twin.random_state = 2, False, 0
        twin.fit(x, y)

    rows = sample.rows(adapter.kernel.num_features)
    if not failure_of(lambda: fit(sample.x, sample.y)):
        return
    if error := failure_of(lambda: fit(rows, sample.labels)):
        yield finding("fit_fails", error=error)
    elif error := failure_of(lambda: fit(sample.x, sample.labels)):
        yield finding("data_format/X", error=error)
    else:
        yield finding("data_format/y", error=failure_of(lambda: fit(rows, sample.y)))
