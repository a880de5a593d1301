"""The record that :func:`~qiskit_magic_bounds.ml.compare` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.ml.certificates.records import Certificate
from qiskit_magic_bounds.ml.comparison.measures import Measured
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display import axes as canvas
from qiskit_magic_bounds.report.display.tables import Bullets, Printable, Section, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def _dimension(algebra: LieAlgebra) -> str:
    if algebra.dimension >= 1e300:
        return "> 1e300"
    return f"{'=' if algebra.kind == 'exact' else '≤'} {algebra.dimension:.6g}"


_RATE = "{:.3f}".format
#: The heading of each column, and how it shows a value.
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "error_bound": ("Bound", lambda value: str(Quantity.of(value, "upper"))),
    "training_error": ("All rows", _RATE),
    "holdout_error": ("Held out", _RATE),
    "classical_error": ("Classical", _RATE),
    "shuffled_accuracy": ("Shuffled accuracy", _RATE),
    "weights": ("Weights", str),
    "live_weights": ("Live", str),
    "two_qubit_gates": ("2q gates", str),
    "algebra": ("Algebra", _dimension),
    "rademacher": ("Rademacher", str),
    "gradient_variance": ("Gradient variance", str),
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """Trained models with bounds that all hold together. It prints as a table.

    Attributes:
        models: The trained copies by name, on the primitives that they were given. A bare QNN holds
            no weights, so take those from its certificate.
        certificates: The certificate of each.
        refused: The reason for each model that has none.
        delta: The probability that any of the bounds fails.
        columns: For each name, in the order given, the measures that could be had.
    """

    models: dict[Any, Any]
    certificates: dict[Any, Certificate]
    refused: dict[Any, str]
    delta: float
    columns: dict[Any, dict[str, Any]]

    @classmethod
    def of(cls, outcomes: Mapping[Any, Measured | MagicBoundsError], delta: float) -> Comparison:
        """Gather each candidate's result, or the error that refused it."""
        done = {name: found for name, found in outcomes.items() if isinstance(found, Measured)}
        refused = {name: str(found) for name, found in outcomes.items() if name not in done}
        if not done:
            name = next(iter(refused))
            raise MagicBoundsError(f"Every model was refused. {name!r}: {refused[name]}")
        if len(risks := {found.certificate.risk for found in done.values()}) > 1:
            raise MagicBoundsError(
                f"The models' risks cannot be compared: {', '.join(sorted(risks))}. Pass models of "
                "one kind, or choose with task= or loss=."
            )
        columns: dict[Any, dict[str, Any]] = {name: {} for name in outcomes}
        for name, found in done.items():
            errors = "error_bound", "training_error", "holdout_error"
            columns[name] = {key: getattr(found.certificate, key) for key in errors} | found.columns
        certificates = {name: found.certificate for name, found in done.items()}
        return cls(
            {name: found.model for name, found in done.items()},
            certificates,
            refused,
            delta,
            columns,
        )

    @property
    def best(self) -> Any:
        """The name with the least ``error_bound``; of equal ones, that with the least error."""
        return self._ranking[0]

    @property
    def unreachable(self) -> dict[Any, str]:
        """For each model that can never predict some class, which one and the fix."""
        return {name: c.unreachable for name, c in self.certificates.items() if c.unreachable}

    @property
    def _ranking(self) -> list[Any]:
        found = self.certificates
        return sorted(found, key=lambda name: (found[name].error_bound, found[name].training_error))

    def rows(self) -> list[dict[str, Any]]:
        """Give a row of plain values for each model, in the order given, for ``pandas.DataFrame``.

        Returns:
            Dictionaries with ``name``, ``refused`` and each column, or ``None`` where it is empty.
            ``error_bound``, ``rademacher``, ``algebra`` and ``live_weights`` are upper bounds,
            ``gradient_variance`` is an estimate, and the rest are counted.
        """

        def plain(value: Any) -> Any:
            return (
                value.value if isinstance(value, Quantity) else getattr(value, "dimension", value)
            )

        return [
            {
                "name": name,
                **{key: plain(own.get(key)) for key in _COLUMNS},
                "refused": self.refused.get(name),
            }
            for name, own in self.columns.items()
        ]

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw each model's bound as a bar, with its errors and the classical baseline's.

        Args:
            ax: The axes to draw on; by default those of a new figure.

        Returns:
            The figure.
        """
        names = self._ranking[::-1]
        axes = canvas.axes(ax, (7.0, 1.3 + 0.4 * len(names)))
        bounds = [self.certificates[name].error_bound for name in names]
        entries: list[Any] = [
            (axes.barh(range(len(names)), bounds, 0.6, alpha=0.35), "Certified bound")
        ]
        for key, marker, color, label in (
            ("holdout_error", "o", "C0", "Held-out rows"),
            ("training_error", "|", "k", "All rows"),
            ("classical_error", "x", "C1", "Classical SVM, held out"),
        ):
            values = np.array([self.columns[name].get(key) for name in names], float)
            if not np.isnan(values).all():
                style: dict[str, Any] = {
                    "marker": marker,
                    "c": color,
                    "zorder": 3,
                    "clip_on": False,
                }
                entries.append((axes.scatter(values, range(len(names)), **style), label))
        axes.set_yticks(range(len(names)), map(canvas.label_text, names), **canvas.PLAIN)
        axes.set_xlabel(self.certificates[self.best].risk.capitalize())
        canvas.legend(axes, entries)
        return canvas.figure_of(axes)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.columns)} models: {self.best!r} is best>"

    def _blocks(self) -> list[Section]:
        best, keys = self.certificates[self.best], list(_COLUMNS)
        blocks: list[Section] = [
            f"Best: {self.best}, whose true {best.loss} is "
            f"{Quantity.of(best.error_bound, 'upper')}. "
            f"All bounds hold together with probability {1 - self.delta:.12g}.",
            *filter(None, [best.advice]),
            self._table(keys[:5]),
            self._table(keys[5:]),
            "Classical: a support vector machine on the same split. Shuffled accuracy: what the "
            "model memorises of labels in a random order. The Rademacher bound and the median "
            "gradient variance are those of the first output.",
        ]
        if best.trusted:
            blocks.append(f"The rows were taken on trust, although {best.trusted}.")
        if others := [f"{k}: {v}" for k, v in self.unreachable.items() if k != self.best]:
            blocks.append(Bullets("Missing a class", others))
        if self.refused:
            blocks.append(Bullets("Refused", [f"{k}: {v}" for k, v in self.refused.items()]))
        return blocks

    def _table(self, keys: list[str]) -> Table:
        def cell(name: Any, key: str) -> str:
            value = self.columns[name].get(key)
            return "" if value is None else _COLUMNS[key][1](value)

        rows = [[str(name), *(cell(name, key) for key in keys)] for name in self._ranking]
        return Table(["Model", *(_COLUMNS[key][0] for key in keys)], rows)
