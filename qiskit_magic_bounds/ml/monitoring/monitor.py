"""``TrainingMonitor``, and its history as a table and as a plot."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any, cast

from qiskit_magic_bounds.common.validation import as_list, check_count, check_flag, check_number
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.records import HYBRID
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.models.searches import Search
from qiskit_magic_bounds.ml.monitoring import migration
from qiskit_magic_bounds.ml.monitoring.fit_hook import FitHook, users_callback, weights_and_loss
from qiskit_magic_bounds.ml.monitoring.steps import Recorder, TrainingStep
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.holdout import read_holdout
from qiskit_magic_bounds.ml.training_set.verification import evenly_spaced
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display import axes as canvas
from qiskit_magic_bounds.report.display.tables import Printable, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_LABELS = {
    "loss": "Loss",
    "training_error": "Training error",
    "holdout_error": "Held-out error",
    "certificate": "Certificate",
    "magic_log2": "log₂ magic",
    "p_max": "p_max",
    "cr": "CR",
}
# Ohno's indices rest on a formula that we reconstructed, so they are drawn only on request.
_PANELS = ["loss"], ["training_error", "holdout_error", "certificate"], ["magic_log2"]
_MOST_ROWS = 11


class TrainingMonitor(Printable):
    """Records the loss, magic, Ohno's indices and a certificate at each step of training.

    Constructing it attaches it to a model that has ``fit``, in place of any earlier monitor, and
    the user's callback is still called. In a torch loop, or with an optimizer of your own, call
    it: ``monitor(loss)`` or ``monitor(weights, loss)``. The call returns whether to stop.

    It never runs the network, and draws no random numbers. Unless a stopping rule needs them, the
    measurements are made when ``history`` is read. Each certificate is for the weights of its
    step. Those of all steps hold together, so it is sound to stop on them.

    Args:
        model: A classifier, a regressor, a QNN, a torch module with a quantum layer, or a
            pipeline that ends in one of these.
        X: The training samples, as they reach the model. ``fit`` may get any part of them.
        y: Their labels.
        delta: The probability with which the certificates may fail.
        trust_rows: As for :func:`certify`. Without it, rows that look prepared on themselves get
            the trivial certificate.
        holdout: ``(X_test, y_test)``, on which to record the error too.
        patience: Stop once this many steps in a row lower neither the loss nor the certificate.
            ``fit`` then keeps the weights with the least loss.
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
        trust_rows: bool = False,
        holdout: tuple[Any, Any] | None = None,
        patience: int | None = None,
        stop_when: Callable[[TrainingStep], bool] | None = None,
        task: str | None = None,
        loss: str | None = None,
        label_range: tuple[float, float] | None = None,
    ) -> None:
        adapter, given = adapt(model), Sample.read(X, y)
        part, held_out = adapter.quantum_part(given), read_holdout(holdout, given)
        if not isinstance(part.adapter, UserModel) or isinstance(adapter, Search):
            raise MagicBoundsError(
                f"A {type(model).__name__} has no steps of one network to watch. Fit it, then "
                "call certify()."
            )
        if held_out is not None and part.adapter is not adapter:
            raise MagicBoundsError(
                "The held-out rows cannot pass through a Pipeline before it is fitted. Watch its "
                "last step, with both sets of rows as they reach it."
            )
        assert part.sample is not None
        if TaskOptions(task, loss, label_range).balanced:
            raise MagicBoundsError(
                "Only held-out rows bound the balanced error, so the monitor cannot. Leave loss= "
                "out, and pass it to certify() or fit_certified()."
            )
        if stop_when is not None and not callable(stop_when):
            raise MagicBoundsError("stop_when is not callable. Pass a function of one step.")
        recorder = self._recorder = Recorder(
            model=part.adapter.model,
            training=(part.sample.x, part.sample.y),
            held=None if held_out is None else (held_out.x, held_out.y),
            delta=check_number("delta", delta, below=1),
            task_options=asdict(TaskOptions(task, loss, label_range)),
            patience=None if patience is None else check_count("patience", patience, least=1),
            stop_when=stop_when,
            trust_rows=check_flag("trust_rows", trust_rows),
            learnt=part.learnt,
        )
        labelled, held = recorder.metrics.labelled, recorder.metrics.held
        recorder.training = (labelled.rows, labelled.labels) if labelled else (None, None)
        recorder.held = (held.rows, held.labels) if held else None
        if patience and not (labelled and labelled.simulation):
            raise MagicBoundsError(
                f"patience= needs a certificate, but {self._gap}. Use stop_when=."
            )
        if recorder.user_model.task:
            own = users_callback(self.model)
            if isinstance(own, TrainingMonitor):  # an earlier monitor, assigned as the callback
                own = own._recorder.own_callback  # noqa: SLF001
            recorder.own_callback = own
            machine_learning.minimize.set(self.model, self._hook)

    @classmethod
    def of(cls, model: Any) -> TrainingMonitor:
        """Give the monitor that is attached to ``model``, such as one that was saved with it."""
        hook = machine_learning.minimize.find(model)
        if not isinstance(hook, FitHook) or hook.recorder.model is not model:
            raise MagicBoundsError("No monitor is attached. Call TrainingMonitor(model, X, y).")
        return cast(TrainingMonitor, hook.watcher)

    @property
    def model(self) -> Any:
        """The model that is watched."""
        return self._recorder.model

    @property
    def history(self) -> list[TrainingStep]:
        """The steps so far, of every ``fit`` since the monitor was made."""
        return list(self._recorder.history())

    @property
    def stopped(self) -> bool:
        """Whether a stopping rule has fired, in the last ``fit`` or loop."""
        return self._recorder.stop is not None

    def __call__(self, *arguments: Any) -> bool:
        """Record a step, from the arguments of any optimizer's callback; tell whether to stop."""
        recorder = self._recorder
        if not recorder.in_fit:
            holds_weights = recorder.user_model.in_torch
            recorder.record(*weights_and_loss(arguments, holds_weights=holds_weights))
        if recorder.own_callback is not None and users_callback(self.model) is self:
            recorder.own_callback(*arguments)
        return self.stopped

    def detach(self) -> None:
        """Leave the model as it was before the monitor was made. The history stays."""
        model = self.model
        if getattr(machine_learning.minimize.find(model), "watcher", None) is self:
            delattr(model, machine_learning.minimize.name)
        for holder in (model, getattr(model, "optimizer", None)):
            if getattr(holder, "callback", None) is self:
                holder.callback = self._recorder.own_callback  # type: ignore[union-attr]

    def rows(self) -> list[dict[str, float]]:
        """Give a row of plain numbers for each step, for ``pandas.DataFrame``."""
        return [
            {"step": step.index} | {name: _number(step, name) for name in _LABELS}
            for step in self.history
        ]

    def plot(
        self, ax: Axes | None = None, *, show: Sequence[str] | None = None, title: str | None = None
    ) -> Figure:
        """Plot the history, and return the figure.

        Args:
            ax: The axes to draw on. Without them, a new figure has a panel for the loss, one for
                the errors and the certificate, and one for magic.
            show: The series to draw on one panel, from the keys of :meth:`rows`, such as Ohno's
                ``"p_max"`` and ``"cr"``. On given axes, the default is all of the first two panels.
                The loss keeps the left axis to itself.
            title: Plain text to put above the plot.
        """
        steps, panels = self.history, list(_PANELS)
        if not steps:
            raise MagicBoundsError("The monitor has no steps to plot. Train the model first.")
        if show is not None:
            panels = [[show] if isinstance(show, str) else as_list(show) or []]
            if not panels[0] or not all(isinstance(n, str) and n in _LABELS for n in panels[0]):
                raise MagicBoundsError(f"show={show!r}: choose among {', '.join(_LABELS)}.")
        elif ax is not None:
            panels = [_PANELS[0] + _PANELS[1]]
        panels = [known for names in panels if (known := _with_values(steps, names))] or [[]]
        first = canvas.axes(ax, (7.0, 2.6 + 1.2 * len(panels)))
        figure, all_axes = canvas.figure_of(first), [first]
        if len(panels) > 1:
            first.remove()
            all_axes = figure.subplots(len(panels), sharex=True)
        for axes, names in zip(all_axes, panels, strict=True):
            _draw_panel(axes, steps, names)
        all_axes[-1].set_xlabel("Step")
        if title is not None:
            canvas.title(all_axes[0], title)
        return figure

    def __repr__(self) -> str:
        return f"<TrainingMonitor: {self._recorder.count} steps>"

    def __getstate__(self) -> dict[str, Any]:
        """Give plain data, so that a saved model opens whatever becomes of our internals."""
        steps = [asdict(step) for step in self.history]  # first, since it may find faults
        state = {field.name: getattr(self._recorder, field.name) for field in fields(Recorder)}
        return state | {"steps": steps}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "steps" in state:
            self._recorder = Recorder(**state)
            self._recorder.steps = [_step_of(step) for step in state["steps"]]
        else:
            self._recorder = migration.recorder_of(state)

    @property
    def _hook(self) -> FitHook:
        return FitHook(self)

    @property
    def _gap(self) -> str:
        metrics = self._recorder.metrics
        if metrics.labelled is None:
            return HYBRID
        if metrics.network.noise.unread:
            return f"the primitive cannot be simulated ({metrics.network.noise.caveat.rstrip('.')})"
        return "the circuit is too large to simulate"

    def _blocks(self) -> list[Section]:
        blocks, metrics = _history_blocks(self.history), self._recorder.metrics
        if not (metrics.labelled and metrics.labelled.simulation):
            blocks.append(f"There is no certificate: {self._gap}.")
        elif metrics.void:
            blocks.append(f"The certificates are trivial, since {metrics.void}.")
        elif not (metrics.labelled.faithful or metrics.fault):
            blocks.append(
                "The simulation may differ from the network, in its noise or its interpret, so the "
                "certificates are estimates. certify() runs the network itself."
            )
        if self._recorder.trust_rows and (void := self._recorder.void_rows):
            blocks.append(f"The rows were taken on trust, although {void.cause}.")
        if metrics.labelled and metrics.labelled.unreachable:
            blocks.append(metrics.labelled.unreachable)
        faults = (fault for fault in self._recorder.faults if fault != metrics.void)
        blocks += [f"Some steps have no guarantee: {fault}." for fault in faults]
        if self.stopped:
            blocks.append(f"The stopping rule chose step {self._recorder.stop}.")
        return blocks


def _history_blocks(steps: Sequence[TrainingStep]) -> list[Section]:
    """Tabulate evenly spaced steps."""
    if not steps:
        return ["No step is recorded yet. Call fit, or call the monitor in your training loop."]
    names = _with_values(steps, list(_LABELS))
    rows = []
    for step in (steps[j] for j in evenly_spaced(len(steps), _MOST_ROWS)):
        cells = {name: f"{_number(step, name):.4g}" for name in names}
        cells["certificate"] = str(step.certificate)  # it says whether it is a bound
        rows.append([str(step.index), *(cells[name] for name in names)])
    header = ["Step", *(_LABELS[name] for name in names)]
    return [f"Steps of training: {len(steps)}", Table(header, rows)]


def _draw_panel(axes: Axes, steps: Sequence[TrainingStep], names: list[str]) -> None:
    """Draw some series. A loss can be far larger than an error, so it shares its axis with none."""
    others = axes.twinx() if "loss" in names and len(names) > 1 else axes
    entries = []
    for name in names:
        label = _LABELS[name]
        if name == "certificate" and getattr(steps[-1].certificate, "kind", "") == "estimate":
            label += " (estimate)"
        color, marker = f"C{[*_LABELS].index(name)}", "o" if len(steps) == 1 else ""
        own = axes if name == "loss" else others
        (line,) = own.plot([_number(step, name) for step in steps], color=color, marker=marker)
        entries.append((line, label))
    canvas.legend(axes, entries)
    if others is not axes:
        axes.set_ylabel("Loss", color="C0")
        cast(Any, axes.get_legend()).set_bbox_to_anchor((1.12, 1))  # clear of the right ticks
    axes.grid(alpha=0.25)
    axes.locator_params("x", integer=True, min_n_ticks=1)


def _step_of(stored: dict[str, Any]) -> TrainingStep:
    nested: dict[str, Any] = {k: Quantity(**v) for k, v in stored.items() if type(v) is dict}
    return TrainingStep(**stored | nested)


def _number(step: TrainingStep, name: str) -> float:
    value = step.magic.log2 if name == "magic_log2" else getattr(step, name)
    return math.nan if value is None else float(value)


def _with_values(steps: Sequence[TrainingStep], names: list[str]) -> list[str]:
    return [name for name in names if any(not math.isnan(_number(s, name)) for s in steps)]


migration.register(TrainingMonitor)
