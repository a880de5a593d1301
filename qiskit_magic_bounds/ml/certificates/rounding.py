"""A guarantee for weights as they are, from a code word close to them.

On no input does an output of the model differ from that of the code word by more than a known
slack. So the model can err only where the code word's margin is within that slack, and Occam's
razor bounds how often that happens. docs/proofs/certificates.md has the proof.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import kl_inverse, mean_upper
from qiskit_magic_bounds.bounds.certificates.weight_prior import MAX_LEVEL
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.ml.certificates.weight_search import CHAINS, anneal
from qiskit_magic_bounds.ml.reading.live_weights import weight_code
from qiskit_magic_bounds.ml.training_set.labelled_model import MANY_OUTPUTS, LabelledModel
from qiskit_magic_bounds.model.array_expressions import affine_in, evaluate
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.simulate.evolved_observables import EvolvedObservables

# The distance between the weights and a code word is rounded up to one of these. Each has a share
# of delta, which is largest near 0.1. All are fixed in advance.
_DISTANCES = 2.0 ** (np.arange(-63, 1) / 4)
_ODDS = 1 / (16 + (np.arange(-63, 1) + 13.0) ** 2)
_DISTANCE_NATS = -np.log(_ODDS / _ODDS.sum()) + 1e-12
# Finer roundings than the first that comes this close only cost bits.
_CLOSE = 2e-3
_MOST_OUTPUTS, _MOVES_PER_WEIGHT, _FINALISTS = 8, 50, 48
# About how many roundings of one weight vector are tried.
_USUAL_WORDS = 8
_SLOPES_AT_ONCE = 2**21


@dataclass(frozen=True)
class RoundingBound:
    """A bound on the scaled risk, with the length of its code word and the mean slack."""

    value: float
    bits: float
    slack: float


class Rounding:
    """Bounds the risk of one model at any weights. All its bounds hold together.

    The circuit alone decides what the distance is: the operator norm between the two evolved
    observables if those are small, and otherwise the Euclidean distance between the weights.

    Raises:
        NotApplicableError: If there is no limit on how fast the outputs change with the weights.
    """

    def __init__(self, labelled: LabelledModel, budget: float | None = None) -> None:
        if labelled.simulation is None:
            raise NotApplicableError("the circuit is too large to simulate")
        network, outputs = labelled.network, range(labelled.network.num_outputs)
        self.labelled, self._simulation = labelled, labelled.simulation
        self.code = replace(weight_code(network, whole_cone=True), fine=True)
        self._half_ranges = np.ptp(network.output_ranges, axis=1) / 2
        self._evolved: EvolvedObservables | None = None
        try:
            if len(outputs) > _MOST_OUTPUTS:
                raise OverBudgetError
            self._evolved = EvolvedObservables(network.noisy, [*map(network.observable, outputs)])
        except OverBudgetError:
            self._rates = self._rate_lengths()
            work = max(costs.SIMULATION, budget or 0)
            # The slopes take a pass over the circuit for each output.
            self._uses_slopes = (
                len(outputs) <= MANY_OUTPUTS
                and self._simulation.jacobian_work(_USUAL_WORDS) <= work
            )
            if self._simulation.work(_USUAL_WORDS) > work:
                raise NotApplicableError(
                    "the circuit is too large to simulate at many weights; raise budget="
                ) from None

    def _rate_lengths(self) -> Floats:
        """Give, for each row, how fast all angles together change with the weights in turns."""
        network, rows, code = self.labelled.network, self.labelled.rows, self.code
        pieces = chunks(len(rows), _SLOPES_AT_ONCE // len(network.weights))
        form = network.noisy.form
        cone, _ = form.cone(form.frame.pull(string)[0] for string in network.strings)
        rates = (angle_rates(network.noisy, cone, rows[some])[:, code.live] for some in pieces)
        return np.concatenate([np.linalg.norm(r * code.units / math.tau, axis=1) for r in rates])

    def __call__(
        self, weights: Floats, delta: float, work: float = 0, seed: int = 0
    ) -> RoundingBound:
        """Give the least bound over the roundings of ``weights``, and a search of ``work``."""
        code, count = self.code, len(self.labelled.rows)
        turns, scales = code.turns(weights), 2.0 ** np.arange(MAX_LEVEL + 1)[:, None]
        nearest = np.round(turns * scales) / scales
        # The last term covers the rounding of a weight of many turns, as it is divided.
        radii = math.tau * np.linalg.norm(np.abs(nearest - turns) + 1e-15 * np.abs(turns), axis=1)
        useful = np.cumsum(radii < _CLOSE) <= 1
        useful &= radii < (4 if self._evolved else 1)
        words, distances = code.words(nearest[useful]), radii[useful]
        if self._evolved and len(words):
            words, distances = self._closest(self._evolved, words, weights, delta, work, seed)
        levels = np.searchsorted(_DISTANCES, distances * (1 + 1e-9) + 1e-12)
        words, levels = words[levels < len(_DISTANCES)], levels[levels < len(_DISTANCES)]
        if not len(words):
            return RoundingBound(1.0, 0.0, math.inf)
        risks, slacks = self._risks(words, _DISTANCES[levels])
        lengths = code.nats(words)
        nats = lengths + _DISTANCE_NATS[levels] - math.log(delta)
        best = int(kl_inverse(risks, nats / count, 12).argmin())
        value = mean_upper(risks[best], count, nats[best], binary=self.labelled.counts_errors)
        return RoundingBound(value, lengths[best] / math.log(2), float(slacks[best]))

    def _risks(self, words: Floats, distances: Floats) -> tuple[Floats, Floats]:
        """Give each word's training risk with its outputs moved by their slacks, and their mean."""
        task, risks, means = self.labelled.task, np.empty(len(words)), np.empty(len(words))
        for some in self.labelled.batches(len(words)):
            outputs, slacks = self._slacks(
                self.code.weights(words[some]), distances[some, None, None]
            )
            losses = task.expected(task.worsened(outputs, slacks), self.labelled.network.noise)
            risks[some], means[some] = losses.mean(axis=-1), slacks.mean(axis=(1, 2))
        return risks, means

    def _slacks(self, weights: Floats, distances: Floats) -> tuple[Floats, Floats]:
        """Give the outputs, and how far they can move within these distances of the weights."""
        if self._evolved:
            return self._simulation.values(weights, strict=False), distances * self._half_ranges
        angles = distances * self._rates[:, None]
        if not self._uses_slopes:
            return self._simulation.values(weights, strict=False), self._half_ranges * angles
        code, rows = self.code, self.labelled.rows
        outputs, steepness = np.empty((2, len(weights), len(rows), len(self._half_ranges)))
        pieces = list(chunks(len(rows), _SLOPES_AT_ONCE // (weights.size * outputs.shape[2])))
        for some in pieces:
            simulation = self._simulation.on(rows[some]) if len(pieces) > 1 else self._simulation
            outputs[:, some], slopes = simulation.jacobian(weights)
            scaled = slopes[..., code.live] * code.units / math.tau
            steepness[:, some] = np.linalg.norm(scaled, axis=-1)
        taylor = distances * steepness + self._half_ranges * angles**2 / 2
        return outputs, np.minimum(taylor, self._half_ranges * angles)

    def _closest(
        self,
        evolved: EvolvedObservables,
        words: Floats,
        weights: Floats,
        delta: float,
        work: float,
        seed: int,
    ) -> tuple[Floats, Floats]:
        """Add the words that a search finds, and give all with their exact distances."""
        code, count = self.code, len(self.labelled.rows)
        own = evolved.coefficients(weights[None])
        scale = np.where(self._half_ranges > 0, self._half_ranges, np.inf)[:, None]

        def differences(some: Floats) -> Floats:
            return (evolved.coefficients(code.weights(some)) - own) / scale

        def lengths(some: Floats) -> Floats:
            return np.linalg.norm(differences(some), axis=2).max(axis=1)

        distances = evolved.norms(differences(words)).max(axis=1)
        each = evolved.work(CHAINS) + self._simulation.work(CHAINS)
        affordable = work / (each + CHAINS * self.labelled.loss_work)
        moves = int(min(_MOVES_PER_WEIGHT * (len(code.live) - 1), affordable))
        if not moves or not np.isfinite(distances).all() or not distances.all():
            return words, distances
        # The search sees the Euclidean norm of the coefficients, which is far cheaper.
        ratio = float(np.median(distances / lengths(words)))

        def score(some: Floats) -> Floats:
            risks = self._risks(some, np.nan_to_num(ratio * lengths(some), nan=1.0))[0]
            return kl_inverse(risks, (code.nats(some) + 3 - math.log(delta)) / count, 16)

        found = anneal(score, code, words, moves, count, np.random.default_rng(seed))[:_FINALISTS]
        exact = evolved.norms(differences(found)).max(axis=1)
        return np.vstack((words, found)), np.append(distances, exact)


def angle_rates(model: CircuitModel, steps: Iterable[Step], rows: Floats) -> Floats:
    """Give, by row and weight, the sum over some steps of how fast their angles change."""
    parameters = model.parameters
    rates = np.zeros((len(rows), len(parameters.weights)))
    for step in steps:
        if not (isinstance(step.part, Rotation | Evolution) and step.trainable):
            continue
        angle, size = step.part.angle, step.part.size if isinstance(step.part, Evolution) else 1.0
        for weight, slope in angle.slopes:
            rates[:, weight] += size * abs(slope)
        if angle.nonlinear:
            parts = affine_in(angle.rest, [parameters.weights[j] for j in angle.nonlinear])
            if parts is None:
                raise NotApplicableError(
                    f"the angle of gate '{step.gate.name}' is not affine in its weights"
                )
            for weight, part in zip(angle.nonlinear, parts[1:], strict=True):
                factor = (
                    part if isinstance(part, float) else evaluate(part, parameters.inputs, rows)
                )
                rates[:, weight] += size * np.abs(angle.scale * factor)
    return rates
