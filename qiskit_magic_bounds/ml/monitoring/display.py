"""A monitor's history as a table and as a plot."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from qiskit_magic_bounds.common.validation import as_list
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.monitoring.steps import TrainingStep
from qiskit_magic_bounds.report.display import axes as canvas
from qiskit_magic_bounds.report.display.tables import Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: The label of each series, and its value at a step.
SERIES: dict[str, tuple[str, Callable[[TrainingStep], float]]] = {
    "loss": ("Loss", lambda step: step.loss),
    "training_error": ("Training error", lambda step: step.training_error),
    "holdout_error": ("Held-out error", lambda step: step.holdout_error),
    "certificate": ("Certificate", lambda step: getattr(step.certificate, "value", math.nan)),
    "magic_log2": ("log₂ magic", lambda step: step.magic.log2),
    "p_max": ("p_max", lambda step: step.p_max),
    "cr": ("CR", lambda step: step.cr),
}

_PANELS = ([*SERIES][:4], ["magic_log2"], ["p_max", "cr"])
_MOST_ROWS = 11


def history_blocks(steps: Sequence[TrainingStep]) -> list[Section]:
    """Tabulate evenly spaced steps."""
    if not steps:
        return ["No step is recorded yet. Call fit, or call the monitor in your training loop."]
    names = [name for name in SERIES if _has_values(steps, name)]
    shown = np.unique(np.linspace(0, len(steps) - 1, _MOST_ROWS).round().astype(int))
    rows = []
    for step in (steps[j] for j in shown):
        cells = {name: f"{SERIES[name][1](step):.4g}" for name in names}
        cells["certificate"] = str(step.certificate)  # it says whether it is a bound
        rows.append([str(step.index), *(cells[name] for name in names)])
    header = ["Step", *(SERIES[name][0] for name in names)]
    return [f"Steps of training: {len(steps)}", Table(header, rows)]


def plot_history(
    steps: Sequence[TrainingStep], ax: Axes | None, show: Sequence[str] | None, title: str | None
) -> Figure:
    """Draw what :meth:`~qiskit_magic_bounds.ml.TrainingMonitor.plot` describes."""
    from matplotlib.ticker import MaxNLocator

    if not steps:
        raise MagicBoundsError("The monitor has no steps to plot. Train the model first.")
    if show is None:
        panels = list(_PANELS if ax is None else _PANELS[:1])
    else:
        panels = [[show] if isinstance(show, str) else as_list(show) or []]
        if not panels[0] or not all(isinstance(n, str) and n in SERIES for n in panels[0]):
            raise MagicBoundsError(f"show={show!r}: choose among {', '.join(SERIES)}.")
    all_axes = [canvas.axes(ax, (7.0, 2.6 + 1.4 * len(panels)))]
    figure = canvas.figure_of(all_axes[0])
    if len(panels) > 1:
        grid = figure.add_gridspec(len(panels), 1, height_ratios=(2, 1, 1))
        all_axes[0].set_subplotspec(grid[0])
        all_axes += [figure.add_subplot(grid[j], sharex=all_axes[0]) for j in (1, 2)]
    for axes, names in zip(all_axes, panels, strict=True):
        entries = []
        for name in (name for name in names if _has_values(steps, name)):
            label, read = SERIES[name]
            if name == "certificate" and getattr(steps[-1].certificate, "kind", "") == "estimate":
                label += " (estimate)"
            color, marker = f"C{[*SERIES].index(name)}", "o" if len(steps) == 1 else ""
            (line,) = axes.plot([read(step) for step in steps], color=color, marker=marker)
            entries.append((line, label))
        canvas.legend(axes, entries)
        axes.grid(alpha=0.25)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if axes is not all_axes[-1]:
            axes.tick_params(labelbottom=False)
    all_axes[-1].set_xlabel("Step")
    if title is not None:
        canvas.title(all_axes[0], title)
    return figure


def _has_values(steps: Sequence[TrainingStep], name: str) -> bool:
    return any(not math.isnan(SERIES[name][1](step)) for step in steps)
