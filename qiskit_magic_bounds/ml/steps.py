"""What the monitor records at each step of training."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_magic_bounds.bounds.certificates.tails import kl_inverse, mean_upper
from qiskit_magic_bounds.bounds.trainability.ohno import generator_norms, ohno_indices
from qiskit_magic_bounds.magic.layers import LayerNorms
from qiskit_magic_bounds.magic.means import product
from qiskit_magic_bounds.ml.case import Case
from qiskit_magic_bounds.ml.network import Network
from qiskit_magic_bounds.ml.search import roundings
from qiskit_magic_bounds.ml.tasks import Classification, exceeds_cap
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.quantity import Kind, Quantity

_MOST_DIGITS = 7


@dataclass(frozen=True, eq=False)
class TrainingStep:
    """One step of training.

    Attributes:
        index: Its position in the history.
        weights: The weights, in the order of ``weight_params``.
        loss: The optimizer's objective, or NaN if it was not given.
        magic: The product of the layers' (1, ∞) norms at these weights.
        p_max: The largest ``‖θG‖`` of a gate, for Ohno's Corollary 1.
        cr: The share of the weights with ``‖θG‖ < ln 2``.
        training_error: The simulated error, or risk, on the training rows.
        holdout_error: The same on the held-out rows.
        certificate: A bound on the true error at ``certified_weights``. Its kind is
            ``"estimate"`` if the model has noise that the simulation does not account for.
        certified_weights: These weights, rounded to the grid that gives the least bound.

    The errors are NaN, and the last two fields ``None``, where the model cannot be simulated.
    """

    index: int
    weights: Floats
    loss: float
    magic: Quantity
    p_max: float
    cr: float
    training_error: float
    holdout_error: float
    certificate: Quantity | None
    certified_weights: Floats | None


@dataclass(frozen=True, eq=False)
class Gauge:
    """Measures a network at any weights, without running the network itself.

    Attributes:
        network: The network, as read.
        case: The training set, or ``None`` if the network's inputs are not the user's rows.
        held: The held-out set.
        delta: The probability with which the certificates, all together, may fail.
    """

    network: Network
    case: Case | None
    held: Case | None
    delta: float

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def measure(self, index: int, weights: Floats, loss: float) -> TrainingStep:
        """Make the record of one step."""
        ordered = weights[self.network.order]
        indices = ohno_indices(self._generator_norms, ordered)
        risk, certificate, certified = self._certify(weights)
        held_risk = math.nan
        if (held := self.held) and held.simulation:
            losses = held.task.expected(held.simulation.outputs(weights), self.network.noise)
            held_risk = held.task.cap * float(losses.mean())
        magic = product(self._layer_norms(ordered))
        return TrainingStep(
            index, weights, loss, magic, indices.p_max, indices.cr,
            risk, held_risk, certificate, certified,
        )  # fmt: skip

    def _certify(self, weights: Floats) -> tuple[float, Quantity | None, Floats | None]:
        case, noise = self.case, self.network.noise
        if case is None or case.simulation is None:
            return math.nan, None, None
        task, count = case.task, len(case.rows)
        words = roundings(case.code, weights, _MOST_DIGITS)
        candidates = case.representable(case.code.weights(words))
        outputs = case.simulation.outputs(np.vstack((candidates, weights)))
        *risks, own = task.expected(outputs, noise).mean(axis=-1).tolist()
        nats = case.code.nats(words) - math.log(self.delta)
        best = int(kl_inverse(risks, nats / count, 10).argmin())
        classifies = isinstance(task, Classification)
        binary = classifies and not (noise.shots or noise.deviation)
        bound = task.cap * mean_upper(risks[best], count, nats[best], binary=binary)
        if exceeds_cap(task, outputs[best]):
            bound = math.inf  # labels lie far outside their range
        kind: Kind = "upper" if case.faithful else "estimate"
        return task.cap * own, Quantity.of(bound, kind), candidates[best]

    @cached_property
    def _layer_norms(self) -> LayerNorms:
        return LayerNorms(self.network.ideal, 1.0, math.inf)

    @cached_property
    def _generator_norms(self) -> Floats:
        return generator_norms(self.network.ideal)
