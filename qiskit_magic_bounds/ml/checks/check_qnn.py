"""From a model, trained or not, to its reports and findings."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.common.validation import as_list, check_choice, check_number
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.checks.kernel import check_kernel
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.network import check_network
from qiskit_magic_bounds.ml.checks.records import SEVERITIES, Check
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.models.machines import KernelMachine
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.report.options import Options


@refusing_without_memory()
def check_qnn(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    raise_on: str | None = None,
    ignore: Collection[str] = (),
    gap: float | None = None,
    delta: float = 0.05,
    weights: Any = None,
    weight_range: Any = None,
    seed: int = 0,
    budget: float | None = None,
) -> Check:
    """Check that a model is set up right, can be trained, and has enough data.

    It analyses the function that the model really computes, and tries the first steps of ``fit``
    on a copy. It does not change the model, run a network's primitive or call a callback.

    Args:
        model: An ``EstimatorQNN``, ``SamplerQNN``, ``VQC``, ``VQR``, ``NeuralNetworkClassifier``,
            ``NeuralNetworkRegressor``, ``TorchConnector`` or a module that holds one, a ``QSVC``,
            ``QSVR`` or ``PegasosQSVC``, a quantum kernel, PennyLane's ``TorchLayer``, or a
            pipeline or a search that ends in one of these; fitted or not, plain or transpiled.
        X: The training samples, a row each, as they will be passed to ``fit``.
        y: Their labels, likewise.
        raise_on: ``"error"`` or ``"warning"``, to raise if a finding is at least that serious.
        ignore: The codes of findings to leave out.
        gap: A generalisation gap for which the samples have to suffice. With it, the full reports
            are made at once, which can take seconds.
        delta: The probability with which the gap may fail.
        weights: The weights at which to take Ohno's indices; by default the model's, if it has any.
        weight_range: As for :func:`~qiskit_magic_bounds.analyze`.
        seed: The seed of all random draws.
        budget: A cap on the work of a network's reports, simulations and variances together;
            ``1e9`` is about a second.

    Raises:
        MagicBoundsError: If the model cannot be read, the data does not fit it, or a finding is as
            serious as ``raise_on``.

    >>> import numpy as np
    >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
    >>> from qiskit_machine_learning.algorithms import VQC
    >>> vqc = VQC(feature_map=zz_feature_map(2), ansatz=real_amplitudes(2))
    >>> X, y = np.array([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]), np.array(["a", "b", "c"])
    >>> check = check_qnn(vqc, X, y)
    >>> check.findings[0].code, check.dead_weights
    ('unreachable_class', [7])
    """
    options = Options(delta=delta, seed=seed, budget=budget, weight_range=weight_range)
    gap = None if gap is None else check_number("gap", gap)
    if raise_on is not None:
        check_choice("raise_on", raise_on, SEVERITIES)
    ignored = [ignore] if isinstance(ignore, str) else as_list(ignore)
    if ignored is None or not all(isinstance(code, str) for code in ignored):
        raise MagicBoundsError(f"ignore={ignore!r}: pass a list of the codes of findings.")
    if X is None and y is not None:
        raise MagicBoundsError("y was given without X. Pass the samples too.")
    part = adapt(model).quantum_part(None if X is None else Sample.read(X, y))
    if isinstance(part.adapter, KernelMachine):
        check = check_kernel(part.adapter, part.sample, float(delta), gap)
    elif isinstance(part.adapter, UserModel):
        check = check_network(part.adapter, part.sample, weights, gap, options)
    else:
        raise MagicBoundsError(
            f"The {type(part.adapter.model).__name__} has no quantum network or kernel that we can "
            "read, so there is nothing to check. certify() takes it, with holdout=."
        )
    findings = list(check.findings)
    if part.learnt and part.sample is not None:
        findings.append(finding("pipeline", learnt=part.learnt))
    findings = [each for each in findings if each.code not in ignored]
    findings.sort(key=lambda each: SEVERITIES.index(each.severity))
    if raise_on is not None:
        fatal = SEVERITIES[: SEVERITIES.index(raise_on) + 1]
        if failed := [f"\n- {each}" for each in findings if each.severity in fatal]:
            raise MagicBoundsError(f"check_qnn found faults in the model:{''.join(failed)}")
    return replace(check, findings=tuple(findings))
