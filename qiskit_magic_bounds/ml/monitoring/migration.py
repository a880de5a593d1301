"""Opening a model that version 0.1 saved with ``to_dill`` while a monitor was attached.

Such a file names internal classes of that version. Stand-ins take in their fields, from which
:func:`recorder_of` rebuilds the monitor's state.
"""

from __future__ import annotations

import re
import sys
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from qiskit_magic_bounds.ml.monitoring.fit_hook import FitHook, Listener
from qiskit_magic_bounds.ml.monitoring.steps import Recorder
from qiskit_magic_bounds.pauli.matrices import spectrum_range

_MODULE = re.compile("case|hooks|labels|monitor|network|primitives|readout|steps|subject|tasks")
# The share of delta that those files store.
_SHARE = 0.8


class _LeftListener(Listener):
    """What a file saved during ``fit`` holds as the optimizer's callback. It records nothing."""

    def __call__(self, *arguments: Any) -> Any:
        return self.own(*arguments) if self.own else False


class _OldModules(MetaPathFinder, Loader):
    """Makes a module that those files name, when one of them asks for it."""

    def __init__(self, monitor: type) -> None:
        self._kept = {"FitHook": FitHook, "_Listener": _LeftListener, "TrainingMonitor": monitor}

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.rpartition(".")
        is_old = package == "qiskit_magic_bounds.ml" and _MODULE.fullmatch(module)
        return ModuleSpec(name, self) if is_old else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._kept, __getattr__=_record)


def _record(name: str) -> type:
    """Stand in for any other class, since its instances only hold fields."""
    if name.startswith("_"):  # such as __path__, for which the import system asks
        raise AttributeError(name)
    return SimpleNamespace


def register(monitor: type) -> None:
    """Make the module names in those files importable."""
    sys.meta_path.append(_OldModules(monitor))


def recorder_of(state: dict[str, Any]) -> Recorder:
    """Rebuild a monitor's state.

    A stored certificate is for rounded weights, which the user does not hold. So each step is
    measured again, at its own weights, when the history is first read.
    """
    gauge, stop = state["_gauge"], state["_stop"]
    recorder = Recorder(
        model=state["_subject"].model,
        training=_rows_and_labels(gauge.case),
        held=gauge.held and _rows_and_labels(gauge.held),
        delta=gauge.delta / _SHARE,
        task_options=_task_options(gauge.case),
        patience=state["_patience"],
        stop_when=state["_stop_when"],
        own_callback=state["_kept"],
        stop=stop and stop.index,
    )
    points = [*((step.weights, step.loss) for step in state["_steps"]), *state["_pending"]]
    recorder.pending.extend(partial(recorder.measure, *point) for point in points)
    recorder.count = len(points)
    return recorder


def _rows_and_labels(case: Any) -> tuple[Any, Any]:
    task = case.task
    if not hasattr(task, "classes"):
        return case.rows, task.labels
    names = list(task.classes.names)
    # The target -1 stands for a label that the model cannot predict.
    unknown = max(names) + ("?" if isinstance(names[0], str) else 1)
    return case.rows, np.array([*names, unknown])[task.targets]


def _task_options(case: Any) -> dict[str, Any]:
    """Give a regressor's loss, and the widest range of labels that its stored cap allows."""
    task, outputs = case.task, case.network.outputs
    if hasattr(task, "classes"):
        return {}
    ends = np.array([*map(spectrum_range, outputs)] if isinstance(outputs, tuple) else [(0, 1)])
    reach = (task.cap / task.labels.shape[1]) ** (1 / task.power)
    return {
        "loss": "squared_error" if task.power == 2 else "absolute_error",
        "label_range": (float(ends[:, 1].min() - reach), float(ends[:, 0].max() + reach)),
    }
