"""Findings on the size of a model: its weights, its algebra, and the samples that it needs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble
from qiskit_magic_bounds.diagnostics.fisher import generic_rank
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.report.display.summary import algebra_text, count_text
from qiskit_magic_bounds.report.report import Report
from qiskit_magic_bounds.trainability.ohno_corollary import generator_norms, ohno_indices

# The most samples over which the Fisher information is averaged.
_FISHER_ROWS = 64

#: The gap for which a number of samples is named, if the user asks for none.
USUAL_GAP = 0.1


def dead_findings(network: Network, dead: Sequence[int]) -> Iterator[Finding]:
    """Name the dead weights."""
    if len(dead) == len(network.weights):
        yield Finding(
            "dead_weights",
            "error",
            "No weight can change an output, so training does nothing. Measure the qubits on "
            "which the weights act, in a basis that their gates turn.",
        )
    elif dead:
        names = describe(network.weights[j].name for j in dead)
        yield Finding(
            "dead_weights",
            "warning",
            f"{len(dead)} of {len(network.weights)} weights cannot change any output: {names}. "
            "Remove their gates to save gradient evaluations, or measure more qubits.",
        )


def parametrisation_findings(
    network: Network, rows: Floats | None, seed: int, algebra: LieAlgebra, live: int, work: float
) -> Iterator[Finding]:
    """Tell whether the Fisher rank has saturated, or else compare the weights with the algebra."""
    if not live:
        return
    facts = f"The model has {live} live weights, and a Lie algebra of {algebra_text(algebra)}."
    if found := _saturation(network, rows, seed, work):
        saturated, ranks = found
        facts += f" {ranks}"
    elif algebra.lower <= live < algebra.dimension:
        return
    else:
        saturated = live >= algebra.dimension
        facts += " Its Fisher rank is not known, so this rests on those two numbers."
    if not saturated:
        advice = (
            "Training may end in a local minimum. Try several initial points, add layers, or "
            "choose an ansatz with a smaller algebra."
        )
    elif network.ideal.form.reupload:
        advice = (
            "The circuit re-uploads its inputs, so each further layer that encodes them again adds "
            "frequencies, and can fit more."
        )
    else:
        advice = (
            "At this size spurious local minima tend to vanish (Larocca et al. 2023), and more "
            "layers of the same kind add nothing."
        )
    code = "overparametrised" if saturated else "underparametrised"
    yield Finding(code, "info", f"{facts} {advice}")


def _saturation(
    network: Network, rows: Floats | None, seed: int, work: float
) -> tuple[bool, str] | None:
    """Tell whether a second copy of the ansatz keeps the Fisher rank, if that is known."""
    rng = np.random.default_rng(seed)
    try:
        if rows is None:
            some = Ensemble(network.ideal).rows(_FISHER_ROWS, rng)
            where = " on random inputs" if network.inputs else ""
        else:
            some = rows[rng.permutation(len(rows))[:_FISHER_ROWS]]
            where = (
                f" on {len(some)} of the samples" if len(some) < len(rows) else " on the samples"
            )
        ensemble = Ensemble(network.ideal, some if network.inputs else None)
        once = generic_rank(ensemble, Budget(work / 4), rng)
        if once.kind != "exact":
            return None
        twice = generic_rank(ensemble, Budget(3 * work / 4), rng, copies=2)
    except (NotApplicableError, OverBudgetError):
        return None
    if twice.value <= once.value and twice.kind != "exact":
        return None
    where += ", without noise," if network.noise.model else ""
    words = f"Its Fisher rank{where} is {once}, and {twice} with the ansatz's rotations run twice."
    return twice.value <= once.value, words.replace("= ", "")


def ohno_findings(network: Network, weights: Floats | None) -> Iterator[Finding]:
    """Give Ohno's Corollary 1 as a diagnostic, at the current weights if there are any."""
    count = len(network.weights)
    if weights is None:
        found = (
            "It needs ‖θG‖ < ln 2 for each gate, and then allows 2/((2 − e^p)·p) trainable gates "
            f"at p = p_max, never fewer than 9. The model has {count} weights; TrainingMonitor "
            "records p_max and CR."
        )
    else:
        indices = ohno_indices(generator_norms(network.ideal), weights)
        found = f"Here p_max = {indices.p_max:.3g} and CR = {indices.cr:.3g}, "
        if math.isnan(indices.p_max):
            found = "It does not apply, since no angle is affine in its weights."
        elif (limit := indices.gate_limit) is None:
            found += "so its condition p_max < ln 2 fails. Smaller weights would meet it."
        else:
            found += f"for which it allows {limit:.3g} trainable gates; there are {count} weights."
    yield Finding(
        "ohno_corollary", "info", f"Ohno's Corollary 1 is a diagnostic, not a guarantee. {found}"
    )


def sample_findings(reports: Sequence[Report], asked: float | None, live: int) -> Iterator[Finding]:
    """Give the gap. Warn if it misses the ``asked`` one, or if weights outnumber the samples.

    Few data sets are large enough for a small gap before training, so that alone is no fault.
    """
    count, gap = reports[0].num_samples, asked or USUAL_GAP
    loss = "for a loss in [0, 1] that is 1-Lipschitz in an output"
    try:
        needed = count_text(max(report.samples_needed(gap) for report in reports), "exact")
        enough = f"{needed.removeprefix('= ')} samples guarantee a gap of {gap:g}."
    except MagicBoundsError as error:
        enough = str(error)
    if count is None:
        yield Finding("samples_needed", "info", f"{enough} That is {loss}; pass X for its own gap.")
        return
    worst = max((report.gap() for report in reports), key=float)
    found = f"With {count:,} samples the generalisation gap is {worst}, {loss}."
    later = "fit_certified() often gives a far smaller bound."
    if worst.value <= gap:
        yield Finding("enough_samples", "info", found)
    elif asked is not None:
        message = f"{found} {enough} Add data, or shrink the ansatz; {later}"
        yield Finding("too_few_samples", "warning", message)
    elif count < live and reports[0].inputs:
        yield Finding(
            "too_few_samples",
            "warning",
            f"The model has {live:,} live weights for {count:,} samples, so it may fit them and "
            f"fail on others. Use at least {live:,} samples or at most {count:,} weights, and "
            f"test on held-out rows. {found}",
        )
    else:
        yield Finding("samples_needed", "info", f"{found} {enough} Training with {later}")
