"""Watching a model while it trains."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.case import read_case
from qiskit_magic_bounds.ml.certification import CODE_SHARE
from qiskit_magic_bounds.ml.history import SERIES, history_blocks, plot_history
from qiskit_magic_bounds.ml.hooks import FitHook, users_callback, weights_and_loss
from qiskit_magic_bounds.ml.hybrid import HYBRID
from qiskit_magic_bounds.ml.network import read_network
from qiskit_magic_bounds.ml.steps import Gauge, TrainingStep
from qiskit_magic_bounds.ml.subject import is_kernel_model, plain, read_subject
from qiskit_magic_bounds.ml.tasks import TaskOptions
from qiskit_magic_bounds.model.checks import check_count, check_number
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.progress import progress
from qiskit_magic_bounds.report.render import Block, Printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TrainingMonitor(Printable):
    """Records the loss, magic, Ohno's indices and a certificate at each step of training.

    Constructing it attaches it to a model that has ``fit``, in place of any earlier monitor, and
    the user's callback is still called. In a torch loop, or with an optimizer of your own, call
    it: ``monitor(loss)`` or ``monitor(weights, loss)``. The call returns whether to stop.

    It never runs the network, and draws no random numbers. Unless a stopping rule needs them, the
    measurements are made when ``history`` is read. The certificates of all steps hold together, so
    it is sound to stop on them.

    Args:
        model: A classifier, a regressor, a ``TorchConnector``, a module that holds one, or a QNN.
        X: The training samples.
        y: Their labels.
        delta: The probability with which the certificates may fail.
        holdout: ``(X_test, y_test)``, on which to record the error too.
        patience: Stop once this many steps bring no lower certificate. ``fit`` then keeps the
            weights of the step that had the lowest.
        stop_when: Stop, at the current weights, once this is true of a :class:`TrainingStep`.
        task: As for :func:`certify`.
        loss: As for :func:`certify`.
        label_range: As for :func:`certify`.

    >>> import numpy as np
    >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
    >>> from qiskit_machine_learning.algorithms import VQC
    >>> from qiskit_machine_learning.optimizers import COBYLA
    >>> X, y = np.array([[0.1, 0.2], [0.8, 0.9]]), np.array([0, 1])
    >>> circuits = {"feature_map": zz_feature_map(2), "ansatz": real_amplitudes(2)}
    >>> model = VQC(**circuits, optimizer=COBYLA(maxiter=12), initial_point=np.ones(8))
    >>> monitor = TrainingMonitor(model, X, y)
    >>> _ = model.fit(X, y)
    >>> len(monitor.history), monitor.history[0].p_max
    (12, 0.5)
    """

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        *,
        delta: float = 0.05,
        holdout: tuple[Any, Any] | None = None,
        patience: int | None = None,
        stop_when: Callable[[TrainingStep], bool] | None = None,
        task: str | None = None,
        loss: str | None = None,
        label_range: tuple[float, float] | None = None,
    ) -> None:
        if is_kernel_model(model):
            raise MagicBoundsError("A kernel model has no steps to watch. Fit it, then certify().")
        if stop_when is not None and not callable(stop_when):
            raise MagicBoundsError("stop_when is not callable. Pass a function of one step.")
        # The share that certify() gives the code, so that its guarantee and ours are one event.
        share = CODE_SHARE * check_number("delta", delta, below=1)
        options = TaskOptions(task, loss, label_range)
        self._subject = subject = read_subject(model)
        if subject.kind == "hybrid":
            self._gauge = Gauge(read_network(subject.qnn), None, None, share)
        else:
            case = read_case(subject, X, y, options)
            held = None if holdout is None else case.on(holdout)
            self._gauge = Gauge(case.network, case, held, share)
        self._patience = None if patience is None else check_count("patience", patience, least=1)
        if self._patience and not (self._gauge.case and self._gauge.case.simulation):
            raise MagicBoundsError(
                f"patience= needs a certificate, but {self._gap}. Use stop_when=."
            )
        self._stop_when = stop_when
        self._steps: list[TrainingStep] = []
        self._pending: list[tuple[Floats, float]] = []
        self._lowest: TrainingStep | None = None
        self._stop: TrainingStep | None = None
        self._in_fit = False
        self._kept: Any = None
        if subject.kind in ("classifier", "regressor"):
            kept = users_callback(model)
            self._kept = kept._kept if isinstance(kept, TrainingMonitor) else kept
            model._minimize = FitHook(model, self)

    @property
    def history(self) -> list[TrainingStep]:
        """The steps so far, of every ``fit`` since the monitor was made."""
        if self._pending:
            with progress("Measuring the steps", len(self._pending)) as advance:
                for point in list(self._pending):
                    self._steps.append(self._gauge.measure(len(self._steps), *point))
                    del self._pending[0]
                    advance(1)
        return list(self._steps)

    @property
    def stopped(self) -> bool:
        """Whether a stopping rule has fired, in the last ``fit`` or loop."""
        return self._stop is not None

    def __call__(self, *arguments: Any) -> bool:
        """Record a step, from the arguments of any optimizer's callback; tell whether to stop."""
        subject = self._subject
        if not self._in_fit:
            self._record(*weights_and_loss(arguments, holds_weights=subject.single_precision))
        if self._kept is not None and users_callback(subject.model) is self:
            self._kept(*arguments)
        return self.stopped

    def detach(self) -> None:
        """Leave the model as it was before the monitor was made. The history stays."""
        model = self._subject.model
        if getattr(vars(model).get("_minimize"), "watcher", None) is self:
            del model._minimize
        for holder in (model, getattr(model, "optimizer", None)):
            if getattr(holder, "callback", None) is self:
                holder.callback = self._kept  # type: ignore[union-attr]

    def rows(self) -> list[dict[str, float]]:
        """Give a row of plain numbers for each step, for ``pandas.DataFrame``."""
        return [
            {"step": step.index} | {name: read(step) for name, (_, read) in SERIES.items()}
            for step in self.history
        ]

    def plot(
        self, ax: Axes | None = None, *, show: Sequence[str] | None = None, title: str | None = None
    ) -> Figure:
        """Plot the history, and return the figure.

        Args:
            ax: The axes to draw on. Without them, a new figure has a panel for the loss and the
                errors, one for magic, and one for Ohno's indices.
            show: The series to draw on one panel, from the keys of :meth:`rows`. On given axes,
                the default is the loss and the errors.
            title: Plain text to put above the plot.
        """
        return plot_history(self.history, ax, show, title)

    def __repr__(self) -> str:
        return f"<TrainingMonitor: {len(self._steps) + len(self._pending)} steps>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_in_fit": False}  # a callback may save the model during fit

    @property
    def _gap(self) -> str:
        return HYBRID if self._gauge.case is None else "the circuit is too large to simulate"

    def _blocks(self) -> list[Block]:
        case, notes = self._gauge.case, []
        if case is None or case.simulation is None:
            notes.append(f"There is no certificate: {self._gap}.")
        elif not case.faithful:
            notes.append(
                "The simulation may differ from the network, in its noise or its interpret, so the "
                "certificates are estimates. certify() runs the network itself."
            )
        if self._stop:
            notes.append(f"The stopping rule chose step {self._stop.index}.")
        return [*history_blocks(self.history), *notes]

    def _record(self, weights: Any, loss: Any) -> None:
        if self._in_fit and not np.isfinite(weights).all():
            return  # a diverged optimizer fails, or recovers, as it would without the monitor
        values = self._subject.weights(weights)
        if values is None:
            raise MagicBoundsError("The monitor got no weights. Call it as monitor(weights, loss).")
        try:
            value = math.nan if loss is None else float(np.asarray(plain(loss)).item())
        except (TypeError, ValueError, OverflowError):
            raise MagicBoundsError(f"The loss is {loss!r}. Pass one number.") from None
        if not (self._patience or self._stop_when):
            self._pending.append((values, value))
            return
        step = self._gauge.measure(len(self._steps), values, value)
        self._steps.append(step)
        lowest = self._lowest
        if lowest is None or _certified(step) < _certified(lowest):
            lowest = self._lowest = step
        if self._stop is None and self._stop_when and self._stop_when(step):
            self._stop = step
        elif self._stop is None and self._patience and step.index - lowest.index >= self._patience:
            self._stop = lowest

    def _simulated(self, weights: Floats) -> Floats | None:
        simulation = self._gauge.case and self._gauge.case.simulation
        return simulation.outputs(weights) if simulation else None

    def _stopping_point(self) -> tuple[Floats, float] | None:
        return (self._stop.weights.copy(), self._stop.loss) if self._stop else None

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        self._in_fit, self._stop, self._lowest = True, None, None
        try:
            yield
        finally:
            self._in_fit = False


def _certified(step: TrainingStep) -> float:
    return math.inf if step.certificate is None else step.certificate.value
