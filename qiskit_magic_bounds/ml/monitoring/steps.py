"""What the monitor records at each step of training."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.confidence_limits import is_refuted
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.magic.group_norm import product
from qiskit_magic_bounds.magic.per_layer import LayerNorms
from qiskit_magic_bounds.ml.certificates.qnn import SHARES
from qiskit_magic_bounds.ml.certificates.rounding import Rounding
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.tables import read_labels, read_rows
from qiskit_magic_bounds.ml.training_set.holdout import row_keys
from qiskit_magic_bounds.ml.training_set.labelled_model import LabelledModel
from qiskit_magic_bounds.ml.training_set.losses import Regression, outside_range
from qiskit_magic_bounds.ml.training_set.verification import POOLED, outputs_agree
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.trainability.ohno_corollary import generator_norms, ohno_indices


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
        certificate: A bound on the true error at ``weights``. That of the last step of a ``fit``
            also covers the weights that ``fit`` keeps. Its kind is ``"estimate"`` if the model has
            noise that the simulation does not account for.

    The errors are NaN where the model cannot be simulated, and the certificate is then ``None``.
    They are NaN too where the model is not what the monitor read, and the certificate is then the
    largest loss.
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

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> TrainingStep:
        """Rebuild a step from what ``dataclasses.asdict`` gives."""
        nested: dict[str, Any] = {k: Quantity(**v) for k, v in fields.items() if type(v) is dict}
        return cls(**fields | nested)


class StepMetrics:
    """Measures a network at any weights, without running the network itself.

    Args:
        network: The network, as read.
        labelled: The training set, or ``None`` if the network's inputs are not the user's rows.
        held: The held-out set.
        delta: The probability with which the certificates, all together, may fail.
        void: Why the training rows give no guarantee; empty if they do.

    Attributes:
        fault: Why our reading does not describe the user's model, if it does not.
        fit_rows: The positions among the training rows of those that ``fit`` got.
        refutation: Set once the held-out rows have refuted a certificate.
    """

    def __init__(
        self,
        network: Network,
        labelled: LabelledModel | None,
        held: LabelledModel | None,
        delta: float,
        void: str,
    ) -> None:
        self.void, self.refutation = void, ""
        self.network, self.labelled, self.held = network, labelled, held
        # The share that certify() gives this method, so that its guarantee and ours are one event.
        self._delta = SHARES["rounding"] * delta
        self.fault: str | None = None
        self.fit_rows: NDArray[np.intp] | None = None
        if labelled and labelled.pools:
            self.fault = POOLED
        elif labelled and labelled.user_model.own_predict:
            self.fault = "the model has its own prediction rule, which the monitor never runs"

    def simulated(self, weights: Floats) -> Floats | None:
        """Give the exact outputs on the rows of this ``fit``, if they can be simulated."""
        simulation = self.labelled.simulation if self.labelled else None
        if simulation is None or self.fit_rows is None or self.fault:
            return None
        return simulation.values(weights, strict=False)[self.fit_rows]

    def compare(self, weights: Floats, outputs: Floats) -> None:
        """Set ``fault`` unless the network's own ``outputs`` in ``fit`` are the simulated ones."""
        labelled = self.labelled
        if not labelled or not labelled.faithful or (simulated := self.simulated(weights)) is None:
            return
        if not outputs_agree(labelled.user_model, self.network, outputs, simulated):
            self.fault = "the network's outputs in fit are not those of its circuit"

    def measure(self, index: int, weights: Floats, loss: float) -> TrainingStep:
        """Make the record of one step."""
        ohno = ohno_indices(self._generator_norms, weights)
        magic = product(self._layer_norms(weights))
        losses = self._losses(self.labelled, weights), self._losses(self.held, weights)
        cap = self.labelled.task.cap if self.labelled else math.nan
        own, held = (math.nan if each is None else cap * float(each.mean()) for each in losses)
        bound = self.certify(weights)
        return TrainingStep(index, weights, loss, magic, ohno.p_max, ohno.cr, own, held, bound)

    def certify(self, weights: Floats) -> Quantity | None:
        """Bound the true risk at ``weights``."""
        labelled = self.labelled
        if labelled is None or labelled.simulation is None:
            return None
        if any(outside_range(rows.task) for rows in (labelled, self.held) if rows):
            return Quantity.of(math.inf, "upper")
        # Such labels or outputs may leave the range from which a regressor's cap follows.
        if (self.fault or self.void) and isinstance(labelled.task, Regression):
            return Quantity.of(math.inf, "upper")
        if self.fault or self.void or self.refutation or isinstance(self.rounding, str):
            return Quantity.of(labelled.task.cap, "upper")
        bound = self.rounding(labelled.representable(weights), self._delta).value
        held = self._losses(self.held, weights)
        # The test is repeated at every step, and a false alarm ends the certificates.
        if held is not None and is_refuted(bound, held, self._delta / 100, binary=False):
            self.refutation = "the held-out rows refuted a certificate, so an assumption fails"
            bound = 1.0
        return Quantity.of(labelled.task.cap * bound, "upper" if labelled.faithful else "estimate")

    @cached_property
    def rounding(self) -> Rounding | str:
        """The method behind the certificates, or the reason that it does not apply."""
        assert self.labelled is not None
        try:
            return Rounding(self.labelled)
        except NotApplicableError as reason:
            return str(reason)

    def _losses(self, labelled: LabelledModel | None, weights: Floats) -> Floats | None:
        if self.fault or labelled is None or labelled.simulation is None:
            return None
        return labelled.task.expected(
            labelled.simulation.values(weights, strict=False), self.network.noise
        )

    @cached_property
    def _layer_norms(self) -> LayerNorms:
        return LayerNorms(self.network.ideal, 1.0, math.inf)

    @cached_property
    def _generator_norms(self) -> Floats:
        return generator_norms(self.network.ideal)


def find_rows(labelled: LabelledModel | None, rows: Any, targets: Any) -> NDArray[np.intp] | None:
    """Give the position in ``labelled`` of each row that ``fit`` got, or ``None`` if one is new.

    The ``targets`` are the labels as the objective has them: values, signs, positions or one-hot.
    """
    assert labelled is not None
    rows = read_rows(rows, len(labelled.network.inputs))
    given, task = read_labels(targets, len(rows)), labelled.task
    own: NDArray[Any]
    if isinstance(task, Regression):
        own = task.labels
    else:
        own = 2 * task.targets - 1 if task.classes.signed else task.targets
        given = given.argmax(axis=1) if given.ndim == 2 else given
    position = {key: j for j, key in enumerate(row_keys(labelled.rows, own))}
    found = np.array([position.get(key, -1) for key in row_keys(rows, given)])
    return None if (found < 0).any() else found
