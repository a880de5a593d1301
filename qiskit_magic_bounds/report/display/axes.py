"""What all plots share: their axes, plain text, and a scale for numbers of any size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display.tables import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

#: Text properties that keep ``$`` and ``_`` in a name from being read as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

#: Matplotlib's logarithmic axes overflow well before a float does.
_LARGEST_LOG2 = 300


def axes(ax: Axes | None, size: tuple[float, float] = (7.0, 4.0)) -> Axes:
    """Give ``ax``, or the axes of a new figure of ``size`` inches."""
    from matplotlib import get_backend, pyplot
    from matplotlib.axes import Axes

    if ax is not None and not isinstance(ax, Axes):
        raise MagicBoundsError(f"ax is a {type(ax).__name__}. Pass one Matplotlib Axes.")
    if ax is None:
        figure, ax = pyplot.subplots(figsize=size, layout="constrained")
        if "inline" in get_backend():
            # A notebook would show it twice: as an open figure, and as the cell's value.
            pyplot.close(figure)
    return ax


def figure_of(ax: Axes) -> Figure:
    """Give the figure that can be saved, also when ``ax`` is in a subfigure."""
    return ax.figure.figure


def label_text(name: object, longest: int = 48) -> str:
    """Make a name fit a plot."""
    text = printable(str(name))
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 + 1 :]}"


def title(ax: Axes, text: object) -> None:
    """Set a title that is shown as it is written."""
    ax.set_title(label_text(text), **PLAIN)


def legend(ax: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """Put a legend of ``(handle, label)`` beside the axes, with labels as they are written."""
    # Matplotlib leaves out a label that starts with an underscore, so the text is set afterwards.
    box = ax.legend(
        [handle for handle, _ in entries],
        ["label"] * len(entries),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        fontsize="small",
        frameon=False,
    )
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label_text(label), **PLAIN)


class LogScale:
    """A logarithmic axis for numbers that are given by their base-2 logarithms.

    If all fit a float, the axis is Matplotlib's own, and coordinates are the numbers. Otherwise
    coordinates are base-10 exponents, labelled as powers of ten.
    """

    def __init__(self, axis: Axis, log2s: Iterable[float]) -> None:
        from matplotlib import ticker

        finite = [log2 for log2 in log2s if math.isfinite(log2)] or [0.0]
        self._exponents = max(map(abs, finite)) > _LARGEST_LOG2
        if self._exponents:
            axis.set_major_locator(ticker.MaxNLocator(6, integer=True))
            axis.set_major_formatter(lambda exponent, _: f"$10^{{{exponent:.0f}}}$")
        else:
            axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
        axis.grid(True, alpha=0.25)
        axis.axes.set_axisbelow(True)

    def __call__(self, log2s: ArrayLike) -> NDArray[np.float64]:
        """Give the coordinates. Zero and infinity have none, and are left out of a line."""
        finite = np.where(np.isfinite(log2s), log2s, np.nan)
        return finite * math.log10(2) if self._exponents else np.exp2(finite)

    def with_error(self, estimate: Quantity) -> tuple[float, float]:
        """Give the coordinate of an estimate, and the half-length of its error bar."""
        top = Quantity.of(estimate.value + (estimate.error or 0.0), "estimate")
        middle, end = self([estimate.log2, top.log2])
        return middle, end - middle
