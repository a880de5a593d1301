"""Plots of one report or several. Each takes an ``ax`` to draw on, and returns the figure."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from qiskit_magic_bounds.bounds.catalogue import THEOREMS
from qiskit_magic_bounds.common.validation import as_list, check_choice, check_count, check_flag
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.growth import Growth
from qiskit_magic_bounds.magic.group_norm import product
from qiskit_magic_bounds.quantity import Kind, Quantity
from qiskit_magic_bounds.report.display.axes import (
    PLAIN,
    LogScale,
    axes,
    figure_of,
    label_text,
    legend,
    title,
)
from qiskit_magic_bounds.report.display.summary import count_text
from qiskit_magic_bounds.report.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Bounds are shown up to this base-2 logarithm of their ratio to the trivial bound.
_HEADROOM = 13
#: The same, where only the best bounds are named.
_LOW_HEADROOM = 1

_DASHES = {"magic_channel": "-.", "magic_mean": "--", "magic_path": ":", "spectral": "--"}
#: One report, what ``sweep`` gives, or a mapping from names to its entries.
ReportsLike: TypeAlias = (
    Report | Mapping[str, Report | MagicBoundsError] | Iterable[Report | MagicBoundsError]
)

_MEASURES = {
    "bounds": "Rademacher complexity",
    "magic": "Product of the layers' magic",
    "dla": "Dimension of the Lie algebra",
}


def plot_layers(report: Report, *, ax: Axes | None = None) -> Figure:
    """Draw each layer's magic and Lie algebra dimension, and how both grow along the ansatz.

    The observable's magic and its number of terms grow the other way, as it is carried back.

    Args:
        report: What :func:`analyze` gives.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The Matplotlib figure. A circle is an exact value and a triangle an upper bound.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import analyze
    >>> plot_layers(analyze(real_amplitudes(4, reps=3))).axes[0].get_xlabel()
    'Layer'
    """
    layers = _check_report(report).layers
    magic = [row.magic for row in layers]
    series: list[tuple[str, list[Any], str]] = [
        ("Observable's magic", [row.observable_magic for row in layers], "C3-"),
        ("Its Pauli terms", [row.pauli_terms for row in layers], "C3:"),
        ("Magic of the layer", magic, "C1--"),
        ("Product of magic", list(accumulate(magic, lambda a, b: product([a, b]))), "C1-"),
        ("Dimension, own algebra", [_dimension(row.own, row.kind) for row in layers], "C0:"),
        ("Dimension, cumulative", [_dimension(row.cumulative, row.kind) for row in layers], "C0-"),
    ]
    # A report that an earlier release stored lacks the first two.
    series = [entry for entry in series if None not in entry[1]]
    ax = axes(ax)
    _draw_lines(ax, [(label, range(1, len(layers) + 1), ys, style) for label, ys, style in series])
    ax.set(xlabel="Layer", ylabel=f"({report.p:g}, {report.q:g}) norm, terms or dimension")
    title(ax, report.name)
    return figure_of(ax)


def plot_magic_map(report: Report, *, ax: Axes | None = None) -> Figure:
    """Draw where a trained circuit's magic sits, as a map of qubits against layers.

    Args:
        report: What :func:`analyze` gives for a trained circuit, or with ``weights=``.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The Matplotlib figure. Each cell is a :attr:`LayerRecord.qubit_magic`, and is blank where
        the layer has no rotation on that qubit.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import analyze
    >>> report = analyze(real_amplitudes(2, reps=1), weights=[0, 0.1, 0.7, 0])
    >>> plot_magic_map(report).axes[0].get_ylabel()
    'Qubit'
    """
    layers = _check_report(report).layers
    if any(layer.qubit_magic is None for layer in layers):
        raise MagicBoundsError(
            "The report has no values for its weights. Analyse a trained circuit, or pass weights=."
        )
    # A transpiled circuit leaves most of a device idle.
    qubits = sorted({qubit for layer in layers for qubit in layer.qubits or ()}) or [0]
    row_of = {qubit: row for row, qubit in enumerate(qubits)}
    cells = np.full((len(qubits), len(layers)), np.nan)
    for column, layer in enumerate(layers):
        cells[[row_of[qubit] for qubit in layer.qubits or ()], column] = layer.qubit_magic
    ax = axes(ax)
    extent = 0.5, len(layers) + 0.5, len(qubits) - 0.5, -0.5
    top = np.nanmax(cells, initial=0.5)
    image = ax.imshow(cells, "YlOrRd", aspect="auto", vmin=0, vmax=top, extent=extent)
    ax.figure.colorbar(image, ax=ax, label="log₂ magic of the rotations (½ for a T gate)")
    step = math.ceil(len(qubits) / 20)
    ax.set_yticks(range(0, len(qubits), step), map(str, qubits[::step]))
    _whole_ticks(ax)
    ax.set(xlabel="Layer", ylabel="Qubit")
    title(ax, report.name)
    return figure_of(ax)


def plot_bounds(
    report: Report,
    num_samples: Iterable[int] | None = None,
    *,
    every_bound: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Draw the best bounds against the number of samples, with the lower estimate.

    A line holds for any data. A triangle is the report's own value, which may use its data. The
    shaded region is vacuous. A bound has a colour and a name if it is the report's best, or the
    best for any data at some number of samples; the other lines are grey.

    Args:
        report: The report. Make it with ``estimate=True`` to see the lower estimate.
        num_samples: The sample counts; by default from 10 to a million, and the report's own.
        every_bound: Whether to name and mark all bounds, far into the vacuous region.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The Matplotlib figure.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import analyze
    >>> plot_bounds(analyze(real_amplitudes(2), num_samples=100)).axes[0].get_xlabel()
    'Samples'
    """
    own = _check_report(report).num_samples
    counts = _counts(num_samples, own)
    rows = [report.bounds_at(count) for count in counts]
    lines = {name: [row[name].log2 for row in rows] for name in report.curves}
    points = {name: bound.log2 for name, bound in report.bounds.items() if name != "trivial"}
    trivial = report.bounds["trivial"].log2
    trivial = trivial if math.isfinite(trivial) else 0.0
    every = [trivial, *points.values(), *(log2 for line in lines.values() for log2 in line)]
    every += [report.estimate.log2] if report.estimate else []
    headroom = _HEADROOM if check_flag("every_bound", every_bound) else _LOW_HEADROOM
    top = min(max(every), trivial + headroom) + 1
    leaders = [report.best_name, *(min(row, key=lambda name: row[name].log2) for row in rows)]
    named = [n for n in dict.fromkeys([*leaders, *lines, *points]) if every_bound or n in leaders]
    bottom = min(filter(math.isfinite, every)) - 1

    ax = axes(ax)
    positions = [*map(math.log2, counts)]
    x, y = (
        LogScale(ax.xaxis, [*positions, math.log2(own or 1)]),
        LogScale(ax.yaxis, (bottom, top)),
    )
    ax.axhspan(*y([trivial, top]), color="0.93", zorder=0)
    label = "trivial" if lines or points else "trivial (others skipped)"
    entries: list[tuple[Any, str]] = []
    for name in (name for name in named if name != "trivial"):
        line = np.array(lines.get(name, []))
        style = _bound_style(name)
        heights = y(line.clip(max=top + 99))
        dashes = _DASHES.get(name, "-")
        # A broken line lies on top, so that it shows where it equals a solid one.
        layer = 2 if dashes == "-" else 2.5
        (curve,) = ax.plot(x(positions[: len(line)]), heights, dashes, zorder=layer, **style)
        best, handle = name == report.best_name, curve
        if own and points.get(name, math.inf) <= top and (best or every_bound):
            (handle,) = ax.plot(x(math.log2(own)), y(points[name]), "v", zorder=3, **style)
        least = min([points.get(name, math.inf), *line])
        remark = ""
        if least > top:
            remark = " (off the top)"
        elif least == -math.inf:
            remark = " (zero)"
        if best and not every_bound:
            entries.append((handle, f"best: {name} {report.best}"))
        if every_bound or len(line):
            text = name if every_bound else f"{name}, on any data"
            entries.append((curve if len(line) else handle, text + remark))
    if own and (estimate := report.estimate):
        height, error = y.with_error(estimate)
        bar = ax.errorbar(x(math.log2(own)), height, yerr=error, fmt="k.", capsize=3, zorder=4)
        entries.append((bar, "lower estimate"))
    entries.append((ax.axhline(float(y(trivial)), color="k", lw=1), label))
    faint = [
        ax.plot(x(positions), y(np.minimum(line, top + 99)), color="0.8", lw=0.7, zorder=1)[0]
        for name, line in lines.items()
        if name not in named
    ]
    entries += [(handle, "other bounds") for handle in faint[:1]]
    ax.update_datalim(np.column_stack([x(positions), y([trivial] * len(counts))]))
    ax.autoscale_view()
    ax.set(ylim=y([bottom, top]), xlabel="Samples", ylabel="Rademacher complexity")
    title(ax, report.name)
    legend(ax, entries)
    return figure_of(ax)


def _check_report(report: Any) -> Report:
    """Refuse anything but a report."""
    if not isinstance(report, Report):
        raise MagicBoundsError(
            f"A {type(report).__name__} cannot be plotted. Pass the Report that analyze() gives."
        )
    return report


def _bound_style(name: str) -> dict[str, Any]:
    """Give a bound the colour that it has in every plot."""
    order = dict.fromkeys(["orbit", "parameter_covering", "spectral", *THEOREMS, name])
    return {"color": f"C{list(order).index(name) % 10}"}


def _dimension(size: int, kind: Kind) -> Quantity:
    """Give a dimension, which may be 0 or too large for a float, as a quantity."""
    return Quantity.from_log2(math.log2(size) if size else -math.inf, kind)


def _draw_lines(ax: Axes, series: Sequence[tuple[str, Any, list[Quantity], str]]) -> None:
    """Draw each ``(label, xs, ys, style)``, with a circle where exact and else a triangle."""
    scale = LogScale(ax.yaxis, (y.log2 for _, _, ys, _ in series for y in ys))
    entries, marks = [], {}
    for label, xs, ys, style in series:
        heights, exact = scale([y.log2 for y in ys]), np.array([y.kind == "exact" for y in ys])
        (line,) = ax.plot(xs, heights, style)
        entries.append((line, label))
        # The marks are hollow, so that those of two lines with one value both show.
        colour, size = line.get_color(), 7 if len(xs) <= 40 else 2
        for kind, marker, chosen in ("exact", "o", exact), ("upper bound", "v", ~exact):
            if chosen.any():
                points = np.array(xs)[chosen], heights[chosen]
                ax.plot(*points, marker, color=colour, ms=size, mfc="none")
                marks[kind] = marker
    for kind, marker in sorted(marks.items()):
        entries.append((ax.plot([], [], marker, color="0.4", mfc="none")[0], kind))
    _whole_ticks(ax)
    legend(ax, entries)


def _whole_ticks(ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _counts(num_samples: Any, own: int | None) -> list[int]:
    if num_samples is None:
        low, high = math.log10(min(10, own or 10)), math.log10(max(10**6, own or 1))
        return sorted({round(10.0**exponent) for exponent in np.linspace(low, high, 60).tolist()})
    given = as_list(num_samples) or []
    if len(given) < 2:
        raise MagicBoundsError("num_samples needs two counts or more, such as [10, 100, 1000].")
    return sorted(check_count("num_samples", count, least=1) for count in given)


def plot_comparison(
    reports: ReportsLike,
    measure: str | None = None,
    *,
    every_bound: bool = False,
    ax: Axes | None = None,
) -> Figure:
    """Compare the bounds, the magic or the Lie algebras of several models, in one row each.

    Args:
        reports: A mapping from names to reports, or the list that :func:`sweep` gives. An error in
            place of a report leaves its row empty.
        measure: ``"bounds"`` for the best bound and the lower estimate; ``"magic"``; or ``"dla"``.
            By default it is ``"bounds"``, or ``"dla"`` if no report has samples.
        every_bound: Whether to mark the other bounds too.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The Matplotlib figure.

    >>> from qiskit.circuit.library import efficient_su2, real_amplitudes
    >>> from qiskit_magic_bounds import sweep
    >>> figure = plot_comparison(sweep([real_amplitudes(3), efficient_su2(3)]))
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['RealAmplitudes', 'EfficientSU2']
    """
    if isinstance(reports, Mapping):
        named = list(reports.items())
    else:
        listed = as_list(reports)
        listed = [reports] if listed is None else listed
        named = [(getattr(report, "name", "refused"), report) for report in listed]
    rows = {
        row: _check_report(report)
        for row, (_, report) in enumerate(named)
        if not isinstance(report, MagicBoundsError)
    }
    if not rows:
        raise MagicBoundsError("There is no report to plot. Pass the list that sweep() gives.")
    if measure is None:
        measure = "bounds" if any(report.num_samples for report in rows.values()) else "dla"
    check_choice("measure", measure, _MEASURES)
    ax = axes(ax, (7.5, max(3.0, 1 + 0.5 * min(len(named), 60))))
    if measure == "bounds":
        _draw_bounds(ax, rows, every_bound=check_flag("every_bound", every_bound))
    elif measure == "magic":
        _draw_sizes(ax, {row: (r.magic.log2, str(r.magic)) for row, r in rows.items()}, "C1")
    else:
        sizes = {row: (report.dla.dimension, report.dla.kind) for row, report in rows.items()}
        _draw_sizes(ax, {j: (_dimension(*s).log2, count_text(*s)) for j, s in sizes.items()}, "C0")
    ax.set_yticks(range(len(named)), [label_text(name, 32) for name, _ in named], **PLAIN)
    ax.set(xlabel=_MEASURES[measure], ylim=(len(named) - 0.5, -0.7))
    return figure_of(ax)


def plot_growth(growths: Growth | Mapping[str, Growth], *, ax: Axes | None = None) -> Figure:
    """Draw the dimension of the Lie algebra against the width, and name each law of growth.

    Args:
        growths: What :func:`dla_growth` gives, or a mapping from names to such records.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The Matplotlib figure. A circle is an exact dimension and a triangle an upper bound.

    >>> from qiskit.circuit.library import efficient_su2
    >>> from qiskit_magic_bounds import dla_growth
    >>> figure = plot_growth({"SU(2)": dla_growth(efficient_su2, range(2, 8))})
    >>> figure.axes[0].get_legend().get_texts()[0].get_text()
    'SU(2): exponential'
    """
    named = growths if isinstance(growths, Mapping) else {"Growth": growths}
    if not named or not all(isinstance(growth, Growth) for growth in named.values()):
        raise MagicBoundsError("Pass what dla_growth() gives, or a mapping from names to those.")
    series = []
    for name, growth in named.items():
        sizes = [_dimension(algebra.dimension, algebra.kind) for algebra in growth.algebras]
        series.append((f"{name}: {growth.law}", growth.widths, sizes, "-"))
    ax = axes(ax)
    _draw_lines(ax, series)
    ax.set(xlabel="Qubits", ylabel=_MEASURES["dla"])
    return figure_of(ax)


def _draw_sizes(ax: Axes, sizes: dict[int, tuple[float, str]], colour: str) -> None:
    finite = [0.0, *(log2 for log2, _ in sizes.values() if math.isfinite(log2))]
    low, high = min(finite) - 1, max(finite) + 1
    limits = low, high + 0.45 * (high - low)
    scale = LogScale(ax.xaxis, limits)
    for row, (log2, text) in sizes.items():
        start, end = scale([low, min(max(log2, low), high)])
        ax.barh(row, end - start, left=start, height=0.6, color=colour)
        ax.annotate(text, (end, row), (4, 0), textcoords="offset points", va="center", **PLAIN)
    ax.set_xlim(*scale(limits))


def _draw_bounds(ax: Axes, rows: dict[int, Report], *, every_bound: bool) -> None:
    shown = {
        row: {n: b for n, b in r.bounds.items() if every_bound or n in ("trivial", r.best_name)}
        for row, r in rows.items()
    }
    every = [
        quantity.log2
        for row, report in rows.items()
        for quantity in (*shown[row].values(), report.estimate)
        if quantity is not None and math.isfinite(quantity.log2)
    ] or [0.0]
    trivial = max(min(every), *(report.bounds["trivial"].log2 for report in rows.values()))
    high = min(max(every), trivial + _HEADROOM)
    low = min(every) - 0.2 * max(high - min(every), 2)  # room for the text
    scale = LogScale(ax.xaxis, (low, high))
    # Each bound has its own height in a row, so that equal ones both show.
    names = dict.fromkeys(name for report in rows.values() for name in report.bounds)
    spread = 0.35 if every_bound else 0.0
    drops = {name: spread * (1 - j / len(names)) for j, name in enumerate(names)}
    handles: dict[str, Any] = {}
    for row, report in rows.items():
        for name, bound in shown[row].items():
            spot = float(scale(min(max(bound.log2, low), high)))
            if name == "trivial":
                (handles[name],) = ax.plot([spot, spot], [row - 0.5, row + 0.5], "k", linewidth=1)
            elif bound.log2 <= high:
                (handles[name],) = ax.plot(spot, row + drops[name], "<", **_bound_style(name))
            else:
                (handles["off the scale"],) = ax.plot(spot, row, "x", color="0.4")
        best = float(scale(max(report.best.log2, low))), row
        text = str(report.best)
        if report.vacuous:
            text += " (others skipped)" if len(report.bounds) == 1 else " (vacuous)"
        side = "right" if every_bound or report.vacuous else "center"
        ax.annotate(text, best, (-2, 6), textcoords="offset points", ha=side, size=8)
        if estimate := report.estimate:
            spot, error = scale.with_error(estimate)
            bar = ax.errorbar(spot, row, xerr=error, fmt="k.", capsize=3)
            handles["lower estimate"] = bar
    ax.set_xlim(*scale([low, high + 0.5]))
    legend(ax, [(handle, name) for name, handle in handles.items()])
