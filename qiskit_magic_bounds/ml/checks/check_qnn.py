"""From a model, trained or not, to its findings: which tests run, and on how much work."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit_machine_learning.optimizers import SPSA

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import refusing_without_memory, share_out
from qiskit_magic_bounds.common.validation import as_list, check_choice, check_number
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.checks import setup_faults
from qiskit_magic_bounds.ml.checks.figures import (
    ohno_finding,
    parametrisation_findings,
    plateau_findings,
    sample_finding,
)
from qiskit_magic_bounds.ml.checks.fit_trial import fit_faults
from qiskit_magic_bounds.ml.checks.flat_outputs import FlatOutputs
from qiskit_magic_bounds.ml.checks.kernel import check_kernel
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import (
    SEVERITIES,
    Check,
    Finding,
    OutputReports,
    Severity,
)
from qiskit_magic_bounds.ml.checks.stand_ins import library_class
from qiskit_magic_bounds.ml.checks.torch_trial import torch_faults
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.models.machines import KernelMachine
from qiskit_magic_bounds.ml.reading.live_weights import live_weights
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer
from qiskit_magic_bounds.ml.reading.user_model import UserModel, is_accelerated, overridden
from qiskit_magic_bounds.ml.training_set.labels import distinct, read_classes
from qiskit_magic_bounds.ml.training_set.pruned_rows import marks_in
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.pruned import PRUNED
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.simulate.binding import check_data

# Reports are costly, so a network with more than a few outputs is judged on a sample of them.
_FEW_OUTPUTS, _SAMPLED_OUTPUTS = 4, 2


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
        weights: Weights, such as a fitted model's, at which to add Ohno's indices to the findings.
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
        check = _check_network(part.adapter, part.sample, weights, gap, options)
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


def _check_network(
    user_model: UserModel, sample: Sample | None, weights: Any, gap: float | None, options: Options
) -> Check:
    """Give the faults of a model on a network, and its figures."""
    network, seed = read_network(user_model.qnn), int(options.seed)
    values = None if weights is None else user_model.weights(weights)
    rows = None
    if sample is not None:
        samples = sample.rows(None if user_model.hybrid else len(network.inputs))
        options = replace(options, num_samples=len(samples))
        if network.inputs and not user_model.hybrid:  # a hybrid's X is not the network's
            rows = samples
            check_data(network.ideal, rows)
    dead = np.flatnonzero(~live_weights(network, network.noisy)).tolist()
    live, outputs = len(network.weights) - len(dead), list(range(network.num_outputs))
    if len(outputs) > _FEW_OUTPUTS:
        reached = network.readout.reached if network.readout else ()
        outputs = list(reached or outputs)[:_SAMPLED_OUTPUTS]

    defaults = dict(costs.CHECK)
    del defaults["quick_reports"]  # they come out of the share of the full reports
    defaults["reports"] = len(outputs) * sum(Options().work(has_weights=True).values())
    defaults["simulated_variance"] *= len(outputs)
    work = share_out(options.budget, defaults)

    findings = list(setup_faults.readout_faults(user_model.qnn, network))
    findings += setup_faults.coverage_notes(user_model, network)
    flat = FlatOutputs(network, rows, seed, work["dead_inputs"]) if live else None
    findings += _training_faults(user_model, network, sample, flat)

    if options.budget is not None:
        options = replace(options, budget=work["reports"])
    options = replace(options.divided(len(outputs)), data=rows)
    reports = OutputReports(network, options)
    # A finding on a gap that the user asks for has to rest on the best bounds.
    made = reports.draft(outputs) if gap is None else [reports[output] for output in outputs]
    variances = deep = None
    if live:
        if dead:
            names, total = describe(network.weights[j].name for j in dead), len(network.weights)
            findings.append(finding("dead_weights", count=len(dead), total=total, names=names))
        algebra = made[0].dla
        if algebra.lower < algebra.dimension:  # a quick report may have stopped short
            algebra = network.facts.dimensions(
                replace(options, inputs=network.inputs, noise_model=network.noise.model),
                options.work(has_weights=True)["lie_algebra"],
            )[1]
        found, variances, deep = plateau_findings(network, outputs, rows, seed, algebra.lower, work)
        findings += found
        findings += parametrisation_findings(
            network, rows, seed, algebra, live, work["fisher_rank"]
        )
    else:
        findings.append(finding("dead_weights/all"))
    if marks_in(user_model.qnn):
        findings.append(Finding("samples_needed", "info", f"No gap is known: {PRUNED}."))
    else:
        findings.append(sample_finding(made, gap, live))
    if values is not None:  # only on request, since the formula is our reconstruction
        findings.append(ohno_finding(network, values))
    words = (
        f"{type(user_model.model).__name__} on {network.circuit.num_qubits} qubits (inputs: "
        f"{len(network.inputs)}, weights: {len(network.weights)}, outputs: {network.num_outputs})"
    )
    return Check(words, tuple(findings), reports, dead, variances, deep)


def _training_faults(
    user_model: UserModel, network: Network, sample: Sample | None, flat: FlatOutputs | None
) -> list[Finding]:
    """Check that training will run and can learn. ``flat`` is ``None`` if no weight is live."""
    model, qnn = user_model.model, user_model.qnn
    labels = sample.checked if sample is not None and not user_model.hybrid else None
    findings = list(setup_faults.label_faults(user_model, network, labels))
    start, gradients = None, None  # whether training asks for gradients, if that is known
    if user_model.in_torch:
        findings += torch_faults(user_model, sample.x if sample else None)
        if all(each.code != "frozen_weights" for each in findings):
            start, gradients = user_model.weights(), True
    elif user_model.task:
        if not network.inputs:
            findings.append(finding("dead_inputs/none"))
        if method := overridden(model, library_class(model), machine_learning.FIT_METHODS):
            findings.append(finding("custom_fit", method=method))
        else:
            findings += setup_faults.loss_faults(user_model, network)
            fitted = user_model.weights() if model.warm_start else None
            start = model.initial_point if fitted is None else fitted
            failures, gradients = fit_faults(user_model, sample, start)
            if _has_error(findings):  # it explains a failure better than the library's message
                failures = [f for f in failures if f.code not in ("fit_fails", "loss_fails")]
            findings += failures
    if not (is_accelerated(qnn) or is_pennylane_layer(user_model.holder)):  # it has a primitive
        if not network.rewritten:
            findings += setup_faults.forward_faults(user_model, network)
        if gradients is not False:
            severity: Severity = "error" if gradients else "warning"
            findings += setup_faults.gradient_faults(qnn, network, severity)
    if flat is not None and network.inputs:
        findings += flat.input_faults()
    if flat is None or _has_error(findings):
        return findings

    by_argmax = user_model.task == "classification" and not user_model.own_predict
    if labels is not None and by_argmax and network.num_outputs > 1:
        targets = read_classes(user_model, labels, network.num_outputs).targets(labels)
        if hidden := [output for output in np.unique(targets) if flat.never_wins(output)]:
            classes = describe(map(repr, distinct(labels[np.isin(targets, hidden)])))
            findings.append(finding("unreachable_class/hidden", classes=classes))
    spsa = isinstance(getattr(user_model.holder, "optimizer", None), SPSA)
    if start is not None and (gradients or spsa):
        point = np.asarray(start, float).ravel()
        if len(point) == qnn.num_weights and flat.is_stationary(point, by_differences=spsa):
            # Noise, or the training of other layers, may move the weights off the point.
            noise = network.noise
            may_leave = noise.shots or noise.deviation or noise.model or user_model.hybrid
            findings.append(finding("stationary_start", "warning" if may_leave else "error"))
    return findings


def _has_error(findings: list[Finding]) -> bool:
    return any(each.severity == "error" for each in findings)
