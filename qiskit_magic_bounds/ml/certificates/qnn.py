"""Each method of certifying a network. docs/proofs/certificates.md has the proofs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import (
    gaussian_error,
    mean_upper,
    shot_tail,
)
from qiskit_magic_bounds.bounds.certificates.margins import (
    level_share,
    margin_bound,
    multiclass_complexity,
)
from qiskit_magic_bounds.bounds.certificates.weight_prior import MAX_LEVEL
from qiskit_magic_bounds.bounds.magic.theorems import magic_curves, state_cap
from qiskit_magic_bounds.bounds.sample_size import generalisation_gap
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.magic.group_norm import Orders, product
from qiskit_magic_bounds.magic.per_layer import layer_norms
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.certificates.records import assumptions_of_network
from qiskit_magic_bounds.ml.certificates.rounding import Rounding
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.labelled_model import LabelledModel
from qiskit_magic_bounds.ml.training_set.losses import (
    Classification,
    LastOutput,
    Regression,
    require_within_cap,
    require_within_range,
)
from qiskit_magic_bounds.model.user_arrays import read_ranges
from qiskit_magic_bounds.pauli.matrices import spectrum_range
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum
from qiskit_magic_bounds.report.options import Options

#: Each method's share of ``delta``. They are fixed, so the guarantees hold together.
SHARES = {"rounding": 0.7, "code": 0.2, "complexity": 0.08, "magic": 0.02}

# The margin of more outputs than this has a complexity that no sample size makes useful.
_MOST_OUTPUTS = 8


@dataclass(frozen=True, eq=False)
class Trained:
    """A model at its trained weights.

    Attributes:
        labelled: The model and its training set.
        weights: The trained weights.
        outputs: The outputs there, on the training rows.
        options: The user's ``seed``, ``budget`` and ``weight_range``.
    """

    labelled: LabelledModel
    weights: Floats
    outputs: Floats
    options: Options


def network_evidence(
    labelled: LabelledModel, weights: Floats, options: Options, outputs: Floats | None = None
) -> Evidence:
    """Run a network at ``weights``. To rank candidates, unchecked ``outputs`` may stand in."""
    task, noise = labelled.task, labelled.network.noise
    require_within_range(task, "training")
    weights = labelled.representable(weights)
    runs = _checked_runs(labelled, weights) if outputs is None else [outputs]
    worst = max(runs, key=lambda run: labelled.losses(run).mean())
    trained = Trained(labelled, weights, worst, options)

    def runs_on(sample: Sample) -> Floats:
        held = labelled.on(sample)
        require_within_range(held.task, "held-out")
        return _losses(held, _checked_runs(held, weights))

    by_class = "margin" if isinstance(task, Classification) else "lipschitz"
    return Evidence(
        task=task,
        weights=weights,
        runs=_losses(labelled, runs),
        binary=isinstance(task, Classification) and not labelled.averages,
        seeded=noise.seeded,
        runs_on=runs_on,
        assumptions=tuple(assumptions_of_network(labelled)),
        unreachable=labelled.unreachable,
        methods={
            by_class: (SHARES["complexity"], partial(by_complexity, trained)),
            "magic": (SHARES["magic"], partial(by_magic, trained)),
            "rounding": (SHARES["rounding"], partial(by_rounding, trained)),
            "code": (SHARES["code"], partial(by_code, trained)),
        },
    )


def _checked_runs(labelled: LabelledModel, weights: Floats) -> list[Floats]:
    runs = labelled.runs(weights)
    for outputs in runs:
        require_within_cap(labelled.task, outputs)
    return runs


def _losses(labelled: LabelledModel, runs: list[Floats]) -> Floats:
    """Give the losses of each run. A classifier's count ties as errors, so add their least too."""
    losses = [labelled.losses(outputs) for outputs in runs]
    if isinstance(task := labelled.task, Classification):
        losses += [1 - labelled.losses(outputs, task.rival(outputs)) for outputs in runs]
    return np.array(losses)


def by_code(trained: Trained, delta: float) -> tuple[float, str]:
    """Use Occam's razor, if the weights are a word of the code."""
    labelled, code = trained.labelled, trained.labelled.code
    _require_standard_rule(labelled)
    word = code.rounded(code.turns(trained.weights), MAX_LEVEL)
    length = float(code.nats(word))
    if length == math.inf or (labelled.representable(code.weights(word)) != trained.weights).any():
        raise NotApplicableError(
            "the weights have no short code; fit_certified() finds some that do"
        )
    binary = isinstance(labelled.task, Classification) and not labelled.averages
    risk = float(labelled.losses(trained.outputs).mean())
    bound = mean_upper(risk, len(labelled.rows), length - math.log(delta), binary=binary)
    detail = f"{len(word)} live weights in {length / math.log(2):.1f} bits"
    return bound, detail


def by_rounding(trained: Trained, delta: float) -> tuple[float, str]:
    """Use a code word close to the weights."""
    _require_known_outputs(trained.labelled)
    work = min(
        costs.ROUNDING_SEARCH,
        math.inf if trained.options.budget is None else trained.options.budget / 8,
    )
    rounding = Rounding(trained.labelled, trained.options.budget)
    bound = rounding(trained.weights, delta, work, int(trained.options.seed))
    detail = f"{bound.bits:.1f} bits, and a slack of {bound.slack:.2g}"
    return bound.value, detail


def _require_standard_rule(labelled: LabelledModel) -> None:
    if labelled.user_model.own_predict:
        raise NotApplicableError(
            "the model has its own prediction rule, which may differ from ours on new rows"
        )


def _require_known_outputs(labelled: LabelledModel) -> None:
    """Rule out a model whose outputs are not those of its circuit plus known noise."""
    network = labelled.network
    _require_standard_rule(labelled)
    if network.readout and not network.readout.tabulated:
        raise NotApplicableError("interpret was read from a sample of the outcomes only")
    if not labelled.task.models(network.noise) or not (network.noise.exact or labelled.faithful):
        seeded = " with a fixed seed" if network.noise.repeats else ""
        raise NotApplicableError(
            f"{network.noise}{seeded}, so the outputs are not those of the circuit plus "
            "independent noise that we can account for"
        )


def by_complexity(trained: Trained, delta: float) -> tuple[float, str]:
    """Use the Rademacher complexity of the class of all weights."""
    labelled, network = trained.labelled, trained.labelled.network
    observables, combine = _margin_observables(trained)
    ranges = read_ranges(trained.options.weight_range, network.ideal.parameters)
    if any(not low <= trained.weights[j] <= high for j, (low, high) in ranges.items()):
        raise NotApplicableError("the trained weights lie outside weight_range")
    count = len(labelled.rows)
    options = replace(
        trained.options, num_samples=count, data=labelled.rows if network.inputs else None
    )
    options = options.divided(len(observables))
    reports = [network.report(terms, options) for terms in observables]
    allowance = delta / 20  # the failure of random draws may depend on the rows, and this must not
    if math.fsum(report.failure for report in reports) <= allowance:
        complexities = [report.best.value for report in reports]
    else:
        complexities = [min(map(float, r.bounds_at(count).values())) for r in reports]
    complexity = combine(complexities)
    bound = _from_complexity(trained, complexity, delta - allowance, any_sample=False)
    detail = f"Rademacher complexity ≤ {complexity:.3g}"
    return bound, detail


def by_magic(trained: Trained, delta: float) -> tuple[float, str]:
    """Use the class of all channels whose magic is at most that at the trained weights."""
    network, count = trained.labelled.network, len(trained.labelled.rows)
    observables, combine = _margin_observables(trained)
    model, orders = network.noisy, Orders(1.0, math.inf, False)
    if model.layered_form.reupload:
        raise NotApplicableError("the circuit re-uploads its inputs among the weights")
    magic = product(layer_norms(model, 1.0, math.inf, weights=trained.weights))
    level, share = level_share(magic.log2, delta)
    widths, state = [model.num_qubits] * 2, state_cap(model.num_qubits, orders)
    curves = (magic_curves("channel", level, widths, o, orders, state)[0] for o in observables)
    complexity = combine([curve.at(count).value for curve in curves])
    bound = _from_complexity(trained, complexity, share, any_sample=True)
    return bound, f"magic {magic}, level {level}"


def _margin_observables(trained: Trained) -> tuple[list[PauliSum], Callable[[list[float]], float]]:
    """Give observables, and the complexity that the loss sees as a function of theirs.

    Their identity terms are left out: a constant does not change the one-sided complexity.
    """
    labelled, network, task = trained.labelled, trained.labelled.network, trained.labelled.task
    _require_known_outputs(labelled)
    most = _MOST_OUTPUTS
    if isinstance(task, Regression):
        most = 2 if isinstance(task, LastOutput) else 1
    if network.num_outputs > most:
        raise NotApplicableError(f"the network has {network.num_outputs} outputs, more than {most}")
    outputs = [network.observable(j) for j in range(network.num_outputs)]
    if isinstance(task, LastOutput):
        outputs = outputs[-1:]
    elif len(outputs) == 2:
        first, second = outputs
        outputs = [{s: first.get(s, 0.0) - second.get(s, 0.0) for s in first | second}]
    centred = [{s: v for s, v in terms.items() if v and s != IDENTITY} for terms in outputs]
    combine = math.fsum if len(centred) == 1 else multiclass_complexity
    return [terms for terms in centred if terms], combine


def _from_complexity(
    trained: Trained, complexity: float, delta: float, *, any_sample: bool
) -> float:
    labelled, task, noise = trained.labelled, trained.labelled.task, trained.labelled.network.noise
    if isinstance(task, Regression):
        risk, count = float(labelled.losses(trained.outputs).mean()), len(labelled.rows)
        gap = generalisation_gap(
            complexity, num_samples=count, delta=delta, lipschitz=task.lipschitz
        )
        return risk + gap.value
    ends = np.array(
        [spectrum_range(labelled.network.observable(j)) for j in range(task.num_outputs)]
    )
    scale = float(np.abs(ends).max() if task.classes.signed else np.ptp(ends))
    rivals = max(1, task.num_outputs - 1)
    shifts = {0.0: 0.0}
    if noise.shots:
        steps = (z / math.sqrt(noise.shots) for z in (2.5, 3, 3.5, 4))
        shifts = {step: shot_tail(step, noise.shots, rivals) for step in steps}
    elif noise.deviation:
        spread = noise.deviation * (1 if task.classes.signed else math.sqrt(2))
        steps = (z * spread for z in (2, 2.5, 3, 3.5))
        shifts = {step: float(gaussian_error(np.full(rivals, step), spread)) for step in steps}
    # Twice the tie: the margins at hand are rounded, and so are those of new samples.
    margins = task.margins(trained.outputs) - 2 * task.tie
    return margin_bound(
        margins, complexity, scale=scale or 1.0, delta=delta, shifts=shifts, any_sample=any_sample
    )
