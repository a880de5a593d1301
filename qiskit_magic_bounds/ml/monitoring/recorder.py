"""The state behind a monitor: the steps so far, and when to stop."""

from __future__ import annotations

import copy
import math
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.monitoring.steps import StepMetrics, TrainingStep, find_rows
from qiskit_magic_bounds.ml.reading.qnn import read_network
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.labelled_model import read_labelled
from qiskit_magic_bounds.ml.training_set.pruned_rows import SEEN
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows, find_void_rows

_OTHER_ROWS = (
    "fit got other rows or labels than the monitor did. Give the monitor the rows as they reach "
    "the model, after any scaler"
)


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
        adapter = adapt(self.model)
        assert isinstance(adapter, UserModel)
        return adapter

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
            return StepMetrics(read_network(self.user_model.qnn), None, None, self.delta, "")
        options = TaskOptions(**self.task_options)
        sample, held_out = self._samples
        labelled = read_labelled(self.user_model, sample, options, fitting=fitting)
        held = None if held_out is None else labelled.on(held_out)
        # The certificates use the training rows alone.
        void = VoidRows() if self.trust_rows or not self.void_rows.training else self.void_rows
        pruned = SEEN if adapt(self.model).pruned_on(sample, held_out) else ""
        reason = pruned or self.learnt or void.reason
        return StepMetrics(labelled.network, labelled, held, self.delta, reason)

    def history(self) -> list[TrainingStep]:
        """Measure what is pending, and give all steps."""
        if self.pending:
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
        for fault in (metrics.fault, metrics.refutation):
            if fault and fault not in self.faults:
                self.faults.append(fault)

    def start_fit(self, rows: Any, targets: Any) -> None:
        """Read the model again, as ``fit`` has set it up, and find its rows among ours."""
        self._first, self.stop, self._best = self.count, None, []
        try:
            self.metrics = self._read(fitting=True)
            self.metrics.fit_rows = find_rows(self.metrics.labelled, rows, targets)
        except MagicBoundsError:
            self.metrics = copy.copy(self.metrics)  # earlier steps keep their own reading
            self.metrics.fit_rows = None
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
