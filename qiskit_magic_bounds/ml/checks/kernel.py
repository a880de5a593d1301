"""Checks of quantum kernels, and of the machines on them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import QSVR

from qiskit_magic_bounds.bounds.certificates.margins import kernel_complexity
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.kernel_values import verified_fidelities
from qiskit_magic_bounds.ml.certificates.svm_bounds import kernel_margin_bound
from qiskit_magic_bounds.ml.checks.barren_plateaus import FLAT_SHOTS
from qiskit_magic_bounds.ml.checks.machine_faults import kernel_faults, machine_faults
from qiskit_magic_bounds.ml.checks.records import Check, Finding
from qiskit_magic_bounds.ml.checks.sample_count import USUAL_GAP
from qiskit_magic_bounds.ml.models.machines import class_labels
from qiskit_magic_bounds.ml.reading.quantum_kernel import (
    Fidelities,
    kernel_noise,
    kernel_of,
    require_independent,
)
from qiskit_magic_bounds.ml.reading.svm import is_fitted_machine, pairwise_classifiers, read_machine
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.quantity import Quantity

_MOST_ROWS = 500


def check_kernel(model: Any, sample: Sample | None, delta: float, gap: float | None) -> Check:
    """Give the margin bound, and the findings that follow from it and from the kernel matrix."""
    kernel = kernel_of(model)
    rows = labels = None
    if sample is not None:
        rows = sample.rows(kernel.num_features)
        if sample.y is not None and not isinstance(model, QSVR):
            labels = class_labels(sample)
    bounds: dict[str, Quantity] = {}
    findings = list(kernel_faults(model, kernel))
    findings += machine_faults(model, sample.x, sample.y, len(sample)) if sample else ()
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
