"""How much a network's outputs vary over random weights: the risk of a barren plateau."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble
from qiskit_magic_bounds.diagnostics.gradients import ties_generators
from qiskit_magic_bounds.diagnostics.variances import Effort, Spread, estimate_variances
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.trainability.deep_variance import deep_variance
from qiskit_magic_bounds.trainability.sampled_variance import Variances

#: A plateau is flagged once it takes this many shots to see the signal above the shot noise.
FLAT_SHOTS = 1000

# The most rows for the deep limit, and the relative error at which sampling may stop.
_MOST_ROWS, _PRECISION = 256, 0.03
_FEW_TERMS, _SHARE_FOR_MANY = 64, 0.4


@dataclass(frozen=True)
class Landscape:
    """The variances of one output.

    Attributes:
        output: Which one.
        shot_variance: The variance of a single shot in the maximally mixed state.
        variances: Those at the real depth, if they could be estimated.
        how: How they were estimated, or why they were not.
    """

    output: int
    shot_variance: float
    variances: Variances | None
    how: str

    @property
    def signal(self) -> float:
        """The variance of the value, in units of that of one shot."""
        if self.variances is None:
            return -1.0
        return 0.0 if self.variances.unseen else self.variances.value.value / self.shot_variance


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
    tried = []
    for landscape in _landscapes(network, outputs, rows, seed, work):
        tried.append(landscape)
        if landscape.signal * FLAT_SHOTS >= 1:
            break
    best = max(tried, key=attrgetter("signal"), default=None)
    if best is None:
        return [], None, None
    stride = 1 if rows is None else 1 + (len(rows) - 1) // _MOST_ROWS
    some = None if rows is None else rows[::stride]

    def deep_limit(noiseless: bool) -> Quantity:
        if work["deep_variance"] < costs.CHECK["deep_variance"]:
            raise NotApplicableError("it needs a larger budget=")
        model = network.ideal if noiseless else network.noisy
        terms = network.observable(best.output, noiseless)
        value = deep_variance(model, terms, some, least_dimension)
        rough = ties_generators(network.ideal.form.ansatz) or (value.kind == "exact" and stride > 1)
        return replace(value, kind="estimate") if rough else value

    deep = guide = None
    try:
        deep = guide = deep_limit(noiseless=False)
        limit = f"At great depth the Lie algebra gives a variance {deep}."
    except NotApplicableError as reason:
        limit = f"The Lie algebra gives no deep limit: {reason}."
        if network.noise.model:
            with suppress(NotApplicableError):
                guide = deep_limit(noiseless=True)
                limit += f" Without the noise it would give a variance {guide}."
    if network.noise.unread:
        limit += f" These figures leave out the noise of {network.noise.primitive}."
    if best.variances is None:
        found = f"The variance at the real depth is unknown: {best.how}. {limit}"
        flat = guide is not None and guide.value * FLAT_SHOTS < best.shot_variance
    else:
        value, gradient = best.variances.value, best.variances.gradient
        sizes = f"variance {value}, and its steepest derivative {gradient}"
        if best.variances.unseen:
            sizes = f"a variance below about {value.value:.1g}, which the samples do not resolve"
        found = f"Over random weights, output {best.output} has {sizes} ({best.how}). {limit}"
        flat = best.signal * FLAT_SHOTS < 1
    if not flat:
        return [Finding("gradient_variance", "info", found)], best.variances, deep
    message = (
        f"{found} It takes over {FLAT_SHOTS:,} shots to see so small a signal. Use fewer layers, "
        "an observable on fewer qubits, an ansatz with a smaller algebra, or small weights."
    )
    if network.noise.model:
        message += " Noise flattens the outputs too, and more so with each noisy gate."
    return [Finding("barren_plateau", "warning", message)], best.variances, deep


def _spread(
    ensemble: Ensemble, terms: PauliSum, effort: Effort, rng: np.random.Generator
) -> Spread:
    """Estimate the variances. Each sample follows every term, so many terms get fewer samples."""
    if len(terms) > _FEW_TERMS:
        with suppress(NotApplicableError):
            fewer = replace(effort, sampled=_SHARE_FOR_MANY * effort.sampled)
            return estimate_variances(ensemble, terms, fewer, rng)
    return estimate_variances(ensemble, terms, effort, rng)


def _landscapes(
    network: Network,
    outputs: Sequence[int],
    rows: Floats | None,
    seed: int,
    work: Mapping[str, float],
) -> Iterator[Landscape]:
    ensemble = Ensemble(network.noisy, rows)
    simulated, sampled = (
        work[part] / max(len(outputs), 1) for part in ("simulated_variance", "sampled_variance")
    )
    effort = Effort(simulated, sampled, _PRECISION, quick=True)
    for output in outputs:
        terms = {s: v for s, v in network.observable(output).items() if s != IDENTITY}
        if not terms:
            continue
        shot_variance = math.fsum(v * v for v in terms.values())
        try:
            spread = _spread(ensemble, terms, effort, np.random.default_rng(seed))
        except (NotApplicableError, MagicBoundsError) as reason:
            yield Landscape(output, shot_variance, None, str(reason).rstrip("."))
            continue
        variances = Variances(spread.value, max(spread.gradients, key=float))
        if spread.limit is not None:
            below = Quantity.of(spread.limit, "estimate", spread.limit)
            variances = Variances(below, below, unseen=True)
        how = spread.how + (", under the noise model" if network.noise.model else "")
        yield Landscape(output, shot_variance, variances, how)
