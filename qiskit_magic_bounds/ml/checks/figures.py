"""The figures of a network: its variances, its Fisher rank, and the samples that it needs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble
from qiskit_magic_bounds.diagnostics.gradients import ties_generators
from qiskit_magic_bounds.diagnostics.random_states import generic_rank
from qiskit_magic_bounds.diagnostics.variances import Effort, estimate_variances
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display.summary import algebra_text, count_text
from qiskit_magic_bounds.report.report import Report
from qiskit_magic_bounds.trainability.deep_variance import deep_variance
from qiskit_magic_bounds.trainability.ohno_corollary import generator_norms, ohno_indices
from qiskit_magic_bounds.trainability.sampled_variance import Variances

#: A plateau is flagged once it takes this many shots to see the signal above the shot noise.
FLAT_SHOTS = 1000
#: The gap for which a number of samples is named, if the user asks for none.
USUAL_GAP = 0.1
# The most rows for the deep limit and for the Fisher information.
_MOST_ROWS, _FISHER_ROWS = 256, 64
# The relative error at which sampling may stop, and the share of its work for many terms.
_PRECISION, _FEW_TERMS, _SHARE_FOR_MANY = 0.03, 64, 0.4


def plateau_findings(
    network: Network,
    outputs: Sequence[int],
    rows: Floats | None,
    seed: int,
    least_dimension: int,
    work: Mapping[str, float],
) -> tuple[list[Finding], Variances | None, Quantity | None]:
    """Give the finding and the variances of the first output that is not flat, or the least flat.

    ``least_dimension`` is a proved lower bound on the dimension of the Lie algebra, and ``work``
    has the shares of the check's parts.
    """
    ensemble, rng, tried = Ensemble(network.noisy, rows), np.random.default_rng(seed), []
    simulated, sampled = work["simulated_variance"], work["sampled_variance"]
    effort = Effort(simulated / len(outputs), sampled / len(outputs), _PRECISION, quick=True)
    for output in outputs:
        # The variance that FLAT_SHOTS shots just resolve, in the maximally mixed state.
        terms = network.observable(output)
        if visible := math.fsum(v * v for s, v in terms.items() if s != IDENTITY) / FLAT_SHOTS:
            variances, figures = _at_real_depth(ensemble, terms, effort, rng)
            signal = -1.0
            if variances is not None:
                signal = 0.0 if variances.unseen else variances.value.value / visible
            tried.append((signal, output, visible, variances, figures))
            if signal >= 1:
                break
    if not tried:
        return [], None, None
    signal, output, visible, variances, figures = max(tried, key=lambda entry: entry[0])
    figures, deep = f"Over random weights, output {output} has {figures}.", None
    try:
        if work["deep_variance"] < costs.CHECK["deep_variance"]:
            raise NotApplicableError("it needs a larger budget=")
        some = None if rows is None else rows[:: 1 + (len(rows) - 1) // _MOST_ROWS]
        deep = deep_variance(network.noisy, network.observable(output), some, least_dimension)
        thinned = rows is not None and len(rows) > _MOST_ROWS
        if ties_generators(network.ideal.form.ansatz) or (deep.kind == "exact" and thinned):
            deep = replace(deep, kind="estimate")
        figures += f" At great depth the Lie algebra gives a variance {deep}."
    except NotApplicableError as reason:
        figures += f" The Lie algebra gives no deep limit: {reason}."
    flat = signal < 1 if variances else deep is not None and deep.value < visible
    key = "barren_plateau" if flat else "gradient_variance"
    return [finding(key, figures=figures, shots=FLAT_SHOTS)], variances, deep


def _at_real_depth(
    ensemble: Ensemble, terms: PauliSum, effort: Effort, rng: np.random.Generator
) -> tuple[Variances | None, str]:
    """Estimate the variances of one output, if that is affordable, and put them in words."""
    spread = None
    if len(terms) > _FEW_TERMS:  # each sample follows every term, so try with fewer samples first
        with suppress(NotApplicableError, MagicBoundsError):
            less = replace(effort, sampled=_SHARE_FOR_MANY * effort.sampled)
            spread = estimate_variances(ensemble, terms, less, rng)
    try:
        spread = spread or estimate_variances(ensemble, terms, effort, rng)
    except (NotApplicableError, MagicBoundsError) as error:
        return None, f"an unknown variance: {str(error).rstrip('.')}"
    how = spread.how + (", under the noise model" if ensemble.model.noise else "")
    if spread.limit is not None:
        below = Quantity.of(spread.limit, "estimate", spread.limit)
        words = f"a variance below about {below.value:.1g}, which the samples do not resolve"
        return Variances(below, below, unseen=True), f"{words} ({how})"
    steepest = max(spread.gradients, key=float)
    words = f"variance {spread.value}, and its steepest derivative {steepest}"
    return Variances(spread.value, steepest), f"{words} ({how})"


def parametrisation_findings(
    network: Network, rows: Floats | None, seed: int, algebra: LieAlgebra, live: int, work: float
) -> Iterator[Finding]:
    """Tell whether the Fisher rank has saturated, or else compare the weights with the algebra."""
    rng, saturated = np.random.default_rng(seed), None
    figures = f"The model has {live} live weights, and a Lie algebra of {algebra_text(algebra)}."
    with suppress(NotApplicableError, OverBudgetError):
        if rows is None:
            some = Ensemble(network.ideal).rows(_FISHER_ROWS, rng)
            where = " on random inputs" if network.inputs else ""
        else:
            some = rng.permutation(rows)[:_FISHER_ROWS]
            where = " on the samples" if len(some) == len(rows) else f" on {len(some)} samples"
        ensemble = Ensemble(network.ideal, some if network.inputs else None)
        if (once := generic_rank(ensemble, Budget(work / 4), rng)).kind == "exact":
            twice = generic_rank(ensemble, Budget(3 * work / 4), rng, copies=2)
            if twice.value > once.value or twice.kind == "exact":
                saturated = twice.value <= once.value
                where += ", without noise," if network.noise.model else ""
                ranks = f"{once}, and {twice} with the ansatz's rotations run twice"
                figures += f" Its Fisher rank{where} is {ranks.replace('= ', '')}."
    if saturated is None:
        if algebra.lower <= live < algebra.dimension:
            return
        saturated = live >= algebra.dimension
        figures += " Its Fisher rank is not known, so this rests on those two numbers."
    if not saturated:
        yield finding("underparametrised", figures=figures)
    elif network.ideal.form.reupload:
        yield finding("overparametrised/reuploads", figures=figures)
    else:
        yield finding("overparametrised", figures=figures)


def ohno_finding(network: Network, weights: Floats) -> Finding:
    """Give Ohno's Corollary 1 as a diagnostic."""
    indices = ohno_indices(generator_norms(network.ideal), weights)
    figures = f"Here p_max = {indices.p_max:.3g} and CR = {indices.cr:.3g}, "
    if math.isnan(indices.p_max):
        figures = "It does not apply, since no angle is affine in its weights."
    elif (limit := indices.gate_limit) is None:
        figures += "so its condition p_max < ln 2 fails. Smaller weights would meet it."
    else:
        figures += f"so it allows {limit:.3g} trainable gates, for {len(weights)} weights."
    return finding("ohno_corollary", figures=figures)


def sample_finding(reports: Sequence[Report], asked: float | None, live: int) -> Finding:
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
        return Finding("samples_needed", "info", f"{enough} That is {loss}; pass X for its gap.")
    worst = max((report.gap() for report in reports), key=float)
    figures = f"With {count:,} samples the generalisation gap is {worst}, {loss}."
    if worst.value <= gap:
        return Finding("enough_samples", "info", figures)
    if asked is not None:
        return finding("too_few_samples", figures=f"{figures} {enough}")
    if count < live and reports[0].inputs:
        return finding("too_few_samples/weights", live=live, count=count, figures=figures)
    later = "Training with fit_certified() often gives a far smaller bound."
    return Finding("samples_needed", "info", f"{figures} {enough} {later}")
