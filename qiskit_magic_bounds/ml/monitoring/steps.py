"""The steps of training: what is measured at each, how they are kept, and when to stop."""

from __future__ import annotations

import math
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.confidence_limits import is_refuted
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.magic.group_norm import Orders
from qiskit_magic_bounds.magic.measures import take_measure
from qiskit_magic_bounds.magic.per_layer import CircuitLayers
from qiskit_magic_bounds.ml.certificates.qnn import SHARES
from qiskit_magic_bounds.ml.certificates.rounding import Rounding
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network
from qiskit_magic_bounds.ml.reading.tables import Sample, read_labels, read_rows, to_numpy
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.holdout import row_keys
from qiskit_magic_bounds.ml.training_set.labelled_model import LabelledModel, read_labelled
from qiskit_magic_bounds.ml.training_set.losses import Regression, outside_range
from qiskit_magic_bounds.ml.training_set.pruned_rows import SEEN
from qiskit_magic_bounds.ml.training_set.verification import POOLED, outputs_agree
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows, find_void_rows
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.trainability.ohno_corollary import generator_norms, ohno_indices

_OWN_RULE = "the model has its own prediction rule, which the monitor never runs"
_OTHER_ROWS = (
    "fit got other rows or labels than the monitor did. Give the monitor the rows as they reach "
    "the model, after any scaler"
)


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


@dataclass(eq=False)
class StepMetrics:
    """Measures a network at any weights, without running the network itself.

    Attributes:
        network: The network, as read.
        delta: The probability with which the certificates, all together, may fail.
        labelled: The training set, or ``None`` if the network's inputs are not the user's rows.
        held: The held-out set.
        void: Why the training rows give no guarantee; empty if they do.
        fault: Why our reading does not describe the user's model; empty if it does.
        fit_rows: The positions among the training rows of those that ``fit`` got.
    """

    network: Network
    delta: float
    labelled: LabelledModel | None = None
    held: LabelledModel | None = None
    void: str = ""
    fault: str = ""
    fit_rows: NDArray[np.intp] | None = None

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
        magic = take_measure(self._layers.at(weights), "product", Orders(1.0, math.inf))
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
        if self.fault or self.void:  # labels or outputs may then leave a regressor's range
            return Quantity.of(math.inf if isinstance(labelled.task, Regression) else 1, "upper")
        try:
            bound = self._rounding(labelled.representable(weights), self.delta).value
        except NotApplicableError as reason:
            self.void = str(reason)
            return self.certify(weights)
        held = self._losses(self.held, weights)
        # The test is repeated at every step, and a false alarm ends the certificates.
        if held is not None and is_refuted(bound, held, self.delta / 100, binary=False):
            self.void = "the held-out rows refuted a certificate, so an assumption fails"
            return self.certify(weights)
        return Quantity.of(labelled.task.cap * bound, "upper" if labelled.faithful else "estimate")

    @cached_property
    def _rounding(self) -> Rounding:
        return Rounding(cast(LabelledModel, self.labelled))

    def _losses(self, labelled: LabelledModel | None, weights: Floats) -> Floats | None:
        if self.fault or labelled is None or labelled.simulation is None:
            return None
        outputs = labelled.simulation.values(weights, strict=False)
        return labelled.task.expected(outputs, self.network.noise)

    @cached_property
    def _layers(self) -> CircuitLayers:
        return CircuitLayers(self.network.ideal)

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


@dataclass(eq=False)
class Recorder:
    """Takes in the steps of training, and measures each when it is first needed.

    The fields are what a saved model stores. They hold only the user's objects and plain data.

    Attributes:
        model: The user's model.
        training: The training rows and their labels.
        held: The held-out rows and their labels.
        delta: The probability with which the certificates may fail.
        task_options: The fields of :class:`TaskOptions`.
        patience: The steps without progress after which to stop.
        stop_when: The user's stopping rule.
        own_callback: The callback that the monitor replaced.
        steps: The steps that have been measured.
        stop: The index of the step that a stopping rule chose.
        faults: Why some steps have no guarantee.
        trust_rows: Whether rows that look prepared on themselves count as independent.
        learnt: What has learnt from the rows on their way to the model, if anything.
    """

    model: Any
    training: tuple[Any, Any]
    held: tuple[Any, Any] | None
    delta: float
    task_options: dict[str, Any]
    patience: int | None
    stop_when: Callable[[TrainingStep], bool] | None
    own_callback: Any = None
    steps: list[TrainingStep] = field(default_factory=list)
    stop: int | None = None
    faults: list[str] = field(default_factory=list)
    trust_rows: bool = False
    learnt: str = ""

    def __post_init__(self) -> None:
        #: The measurements that are still to be made, in order.
        self.pending: deque[Callable[[], None]] = deque()
        #: The number of steps, measured or not.
        self.count = self._first = len(self.steps)
        self.in_fit = False
        # The steps of this fit with the least loss and with the least certificate, once it has any.
        self._best: list[TrainingStep] = []

    @cached_property
    def user_model(self) -> UserModel:
        """The parts of the model."""
        return cast(UserModel, adapt(self.model))

    @cached_property
    def _samples(self) -> tuple[Sample, Sample | None]:
        sample = Sample.read(*self.training)
        return sample, None if self.held is None else Sample.read(*self.held, held_out=True)

    @cached_property
    def metrics(self) -> StepMetrics:
        """What measures a step."""
        return self._read(fitting=False)

    @cached_property
    def void_rows(self) -> VoidRows:
        """The signs of preparation in the rows. A hybrid model's rows are not kept."""
        if self.user_model.hybrid:
            return VoidRows()
        return find_void_rows(*self._samples)

    def _read(self, *, fitting: bool) -> StepMetrics:
        if self.user_model.hybrid:
            return StepMetrics(read_network(self.user_model.qnn), self.delta)
        options = TaskOptions(**self.task_options)
        sample, held_out = self._samples
        labelled = read_labelled(self.user_model, sample, options, fitting=fitting)
        held = None if held_out is None else labelled.on(held_out)
        # The certificates use the training rows alone.
        void = VoidRows() if self.trust_rows or not self.void_rows.training else self.void_rows
        pruned = SEEN if adapt(self.model).pruned_on(sample, held_out) else ""
        reason = pruned or self.learnt or void.reason
        fault = _OWN_RULE if self.user_model.own_predict else ""
        if labelled.pools:
            fault = POOLED
        # The share that certify() gives this method, so that its guarantee and ours are one event.
        delta = SHARES["rounding"] * self.delta
        return StepMetrics(labelled.network, delta, labelled, held, reason, fault)

    def history(self) -> list[TrainingStep]:
        """Measure what is pending, and give all steps."""
        with progress("Measuring the steps", len(self.pending)) as advance:
            while self.pending:
                self.pending[0]()
                self.pending.popleft()
                advance(1)
        return self.steps

    def record(self, weights: Any, loss: Any) -> None:
        """Take in one step, and apply the stopping rules to it."""
        if self.in_fit and not np.isfinite(weights).all():
            return  # a diverged optimizer fails, or recovers, as it would without the monitor
        values = self.user_model.weights(weights)
        if values is None:
            raise MagicBoundsError("The monitor got no weights. Call it as monitor(weights, loss).")
        try:
            value = math.nan if loss is None else float(np.asarray(to_numpy(loss)).item())
        except (TypeError, ValueError, OverflowError):
            raise MagicBoundsError(f"The loss is {loss!r}. Pass one number.") from None
        self.pending.append(partial(self.measure, values, value, self.metrics))
        self.count += 1
        if self.stop is None and (self.patience or self.stop_when):
            step = self.history()[-1]
            steps = *self._best, step
            self._best = [min(steps, key=_loss_then_bound), min(steps, key=_bound)]
            waited = step.index - max(best.index for best in self._best)
            if self.stop_when and self.stop_when(step):
                self.stop = step.index
            elif self.patience and waited >= self.patience:
                self.stop = self._best[0].index

    def measure(self, weights: Floats, loss: float, metrics: StepMetrics | None = None) -> None:
        """Append the step at ``weights``, as measured by the reading that was current then."""
        metrics = metrics or self.metrics
        self.steps.append(metrics.measure(len(self.steps), weights, loss))
        for fault in (metrics.fault, metrics.void):
            if fault and fault not in self.faults:
                self.faults.append(fault)

    def start_fit(self, rows: Any, targets: Any) -> None:
        """Read the model again, as ``fit`` has set it up, and find its rows among ours."""
        self._first, self.stop, self._best = self.count, None, []
        try:
            self.metrics = self._read(fitting=True)
            self.metrics.fit_rows = find_rows(self.metrics.labelled, rows, targets)
        except MagicBoundsError:
            self.metrics = replace(self.metrics, fit_rows=None)  # earlier steps keep their reading
        if self.metrics.fit_rows is None:
            unseen = "the model has an objective of its own, whose rows the monitor cannot see"
            self.metrics.fault = unseen if rows is None else _OTHER_ROWS
            warnings.warn(f"The monitor gives no guarantee: {self.metrics.fault}.", stacklevel=5)
        self.in_fit = True

    def finish_fit(self, kept: Floats | None) -> None:
        """Note the weights that ``fit`` keeps, which the last step's certificate has to cover."""
        self.in_fit = False
        if kept is not None and self.count > self._first and np.isfinite(kept).all():
            self.pending.append(partial(self._cover, self.metrics, np.ravel(kept).astype(float)))

    def _cover(self, metrics: StepMetrics, kept: Floats) -> None:
        last, bound = self.steps[-1], metrics.certify(kept)
        if bound and bound.value > _bound(last):
            self.steps[-1] = replace(last, certificate=bound)


def _bound(step: TrainingStep) -> float:
    return math.inf if step.certificate is None else step.certificate.value


def _loss_then_bound(step: TrainingStep) -> tuple[float, float]:
    return math.inf if math.isnan(step.loss) else step.loss, _bound(step)
