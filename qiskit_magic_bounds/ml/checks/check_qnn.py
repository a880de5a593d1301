"""From a model, trained or not, to its reports and findings."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import refusing_without_memory, share_out
from qiskit_magic_bounds.common.validation import as_list, check_choice, check_number
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.checks.barren_plateaus import plateau_findings
from qiskit_magic_bounds.ml.checks.capacity import (
    dead_findings,
    ohno_findings,
    parametrisation_findings,
    sample_findings,
)
from qiskit_magic_bounds.ml.checks.flat_outputs import FlatOutputs
from qiskit_magic_bounds.ml.checks.kernel import check_kernel
from qiskit_magic_bounds.ml.checks.records import SEVERITIES, Check, Finding, OutputReports
from qiskit_magic_bounds.ml.checks.setup_faults import setup_faults
from qiskit_magic_bounds.ml.checks.training_faults import training_faults
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.models.machines import KernelMachine
from qiskit_magic_bounds.ml.reading.live_weights import live_weights
from qiskit_magic_bounds.ml.reading.qnn import read_network
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.simulate.binding import check_data

# Reports are costly, so a network with more than a few outputs is judged on a sample of them.
_FEW_OUTPUTS, _SAMPLED_OUTPUTS = 4, 2
_PARTS = (
    "dead_weights",
    "dead_inputs",
    "simulated_variance",
    "sampled_variance",
    "deep_variance",
    "fisher_rank",
)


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
        check = check_kernel(part.adapter.model, part.sample, float(delta), gap)
    elif isinstance(part.adapter, UserModel):
        check = _check_network(part.adapter, part.sample, weights, gap, options)
    else:
        raise MagicBoundsError(
            f"The {type(part.adapter.model).__name__} has no quantum network or kernel that we can "
            "read, so there is nothing to check. certify() takes it, with holdout=."
        )
    if part.learnt and part.sample is not None:
        message = f"The bounds here are for the last model on fixed rows, but {part.learnt}."
        check = replace(check, findings=(*check.findings, Finding("pipeline", "info", message)))
    kept = (finding for finding in check.findings if finding.code not in ignored)
    findings = sorted(kept, key=lambda finding: SEVERITIES.index(finding.severity))
    if raise_on is not None:
        fatal = SEVERITIES[: SEVERITIES.index(raise_on) + 1]
        if failed := [f"\n- {finding}" for finding in findings if finding.severity in fatal]:
            raise MagicBoundsError(f"check_qnn found faults in the model:{''.join(failed)}")
    return replace(check, findings=tuple(findings))


def _shares(budget: float | None, num_outputs: int, reported: int) -> dict[str, float]:
    """Share out the work of a check that makes full reports on ``reported`` of the outputs."""
    if num_outputs > _FEW_OUTPUTS:
        reports = reported * costs.CHECK["one_of_many_reports"]
    else:
        reports = reported * sum(Options().work(has_weights=True).values())
    defaults = {part: costs.CHECK[part] for part in _PARTS} | {"reports": reports}
    defaults["simulated_variance"] *= reported
    return share_out(budget, defaults)


@refusing_without_memory()
def _check_network(
    user_model: UserModel, sample: Sample | None, weights: Any, gap: float | None, options: Options
) -> Check:
    model, seed = user_model.model, int(options.seed)
    network = read_network(user_model.qnn)
    values, hybrid = user_model.weights(weights), user_model.hybrid
    rows = None
    if sample is not None:
        samples = sample.rows(None if hybrid else len(network.inputs))
        options = replace(options, num_samples=len(samples))
        if network.inputs and not hybrid:
            rows = samples
            check_data(network.ideal, rows)
    dead = np.flatnonzero(~live_weights(network, network.noisy)).tolist()
    live = len(network.weights) - len(dead)
    outputs = list(range(network.num_outputs))
    if len(outputs) > _FEW_OUTPUTS:
        if network.readout and network.readout.reached:
            outputs = list(network.readout.reached)
        outputs = outputs[:_SAMPLED_OUTPUTS]
    work = _shares(options.budget, network.num_outputs, len(outputs))
    flat = FlatOutputs(network, seed, work["dead_inputs"]) if live else None
    findings = [
        *setup_faults(user_model, network),
        *training_faults(user_model, network, sample, flat),
    ]

    if options.budget is not None or network.num_outputs > _FEW_OUTPUTS:
        options = replace(options, budget=work["reports"])
    options = replace(options.divided(len(outputs)), data=rows)
    reports = OutputReports(network, options)
    # A finding on a gap that the user asks for has to rest on the best bounds.
    made = reports.draft(outputs) if gap is None else [reports[output] for output in outputs]
    algebra = made[0].dla
    if algebra.lower < algebra.dimension:  # a quick report may have stopped short
        algebra = network.facts.dimensions(
            replace(options, inputs=network.inputs, noise_model=network.noise.model),
            options.work(has_weights=True)["lie_algebra"],
        )[1]
    plateau, variances, deep = plateau_findings(
        network, outputs if live else [], rows, seed, algebra.lower, work
    )
    findings += [
        *dead_findings(network, dead),
        *plateau,
        *sample_findings(made, gap, live),
        *parametrisation_findings(network, rows, seed, algebra, live, work["fisher_rank"]),
        *ohno_findings(network, values),
    ]
    words = (
        f"{type(model).__name__} on {network.circuit.num_qubits} qubits (inputs: "
        f"{len(network.inputs)}, weights: {len(network.weights)}, outputs: {network.num_outputs})"
    )
    return Check(words, tuple(findings), reports, dead, variances, deep)
