"""The record that :func:`~qiskit_magic_bounds.ml.compare` returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.ml.certificates.records import Certificate, confidence
from qiskit_magic_bounds.ml.comparison.advantage import advantage
from qiskit_magic_bounds.ml.comparison.measures import Measured
from qiskit_magic_bounds.ml.training_set.losses import BALANCED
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


def _ranking(found: Mapping[Any, Certificate]) -> list[Any]:
    return sorted(found, key=lambda name: (found[name].error_bound, found[name].training_error))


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
        baselines: The same table for the classical models. Their bounds are a separate statement.
        advantage: ``(low, high)`` for the least true risk among the baselines, less that of
            :attr:`best`. It is a separate statement too, and ``None`` without a baseline.
    """

    models: dict[Any, Any]
    certificates: dict[Any, Certificate]
    refused: dict[Any, str]
    delta: float
    columns: dict[Any, dict[str, Any]]
    baselines: Comparison | None = None
    advantage: tuple[float, float] | None = None

    @classmethod
    def of(cls, outcomes: Mapping[Any, Measured | MagicBoundsError], delta: float) -> Comparison:
        """Gather each candidate's result, or the error that refused it."""
        done = {name: found for name, found in outcomes.items() if isinstance(found, Measured)}
        refused = {name: str(found) for name, found in outcomes.items() if name not in done}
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

    def against(self, outcomes: Mapping[Any, Any], rivals: Mapping[Any, Any]) -> Comparison:
        """Add the baselines, from what became of each model and of each baseline."""
        baselines = Comparison.of(rivals, self.delta)
        if not baselines.certificates:
            return replace(self, baselines=baselines)
        contenders = [rivals[name].contender for name in baselines.certificates]
        interval = advantage(outcomes[self.best].contender, contenders, self.delta)
        error = {"classical_error": baselines.certificates[baselines.best].holdout_error}
        columns = {name: own and own | error for name, own in self.columns.items()}
        return replace(self, columns=columns, baselines=baselines, advantage=interval)

    @property
    def verdict(self) -> str:
        """One sentence on whether :attr:`best` beats the baselines; empty without any."""
        if self.advantage is None or self.baselines is None:
            return ""
        low, high = self.advantage
        if low > 0:
            finding = "is better than"
        elif high < 0:
            finding = "is worse than"
        else:
            finding = "is not shown to differ from"
        # Each end is rounded outwards.
        unit = 10.0 ** (math.floor(math.log10(high - low)) - 2)
        ends = math.floor(low / unit) * unit, math.ceil(high / unit) * unit
        ours, theirs = (
            self.certificates[self.best],
            self.baselines.certificates[self.baselines.best],
        )
        difference = f"{theirs.loss} less the model's"
        if ours.loss != theirs.loss:
            difference += f" {ours.loss}"
        if ours.risk == BALANCED:
            difference += f", over the classes {list(ours.class_bounds)},"
        trust = ", if the rows are independent as was taken on trust" if ours.trusted else ""
        return (
            f"The fitted model {str(self.best)!r} {finding} the best fitted classical baseline (of "
            f"{'; '.join(map(str, self.baselines.certificates))}): with probability at least "
            f"{confidence(self.delta)}, that baseline's true {difference} lies in "
            f"[{ends[0]:.10g}, {ends[1]:.10g}]{trust}."
        )

    @property
    def best(self) -> Any:
        """The name with the least ``error_bound``; of equal ones, that with the least error."""
        return _ranking(self.certificates)[0]

    @property
    def unreachable(self) -> dict[Any, str]:
        """For each model that can never predict some class, which one and the fix."""
        return {name: c.unreachable for name, c in self.certificates.items() if c.unreachable}

    def rows(self) -> list[dict[str, Any]]:
        """Give a row of plain values for each model, in the order given, for ``pandas.DataFrame``.

        Returns:
            Dictionaries with ``name``, ``refused`` and each column, or ``None`` where it is empty.
            The errors and the numbers of weights and gates are counted. Each other column has
            its kind under a key such as ``rademacher_kind``, and ``gradient_variance_error`` is
            the standard error of that estimate.
        """
        rows = []
        for name, own in self.columns.items():
            row = {"name": name, **{key: own.get(key) for key in _COLUMNS}}
            row["refused"] = self.refused.get(name)
            for key in ("error_bound", "live_weights"):
                row[f"{key}_kind"] = "upper" if key in own else None
            row["algebra"] = getattr(own.get("algebra"), "dimension", None)
            row["algebra_kind"] = getattr(own.get("algebra"), "kind", None)
            for key in ("rademacher", "gradient_variance"):
                row[key] = getattr(own.get(key), "value", None)
                row[f"{key}_kind"] = getattr(own.get(key), "kind", None)
            row["gradient_variance_error"] = getattr(own.get("gradient_variance"), "error", None)
            rows.append(row)
        return rows

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the bound and the errors of each model and baseline, and the constant guess.

        Args:
            ax: The axes to draw on; by default those of a new figure.

        Returns:
            The figure.
        """
        names: list[Any] = []
        certificates, bars = [], []
        for table, color, label in (
            (self, "C0", "Certified bound"),
            (self.baselines, "C1", "Classical baseline's bound"),
        ):
            if table and table.certificates:
                places = range(len(names), len(names) + len(table.certificates))
                ranking = _ranking(table.certificates)
                names += ranking
                certificates += [table.certificates[name] for name in ranking]
                bars.append((places, color, label))
        axes = canvas.axes(ax, (7.0, 1.3 + 0.4 * len(names)))
        entries: list[tuple[Any, str]] = []
        for places, color, label in bars:
            bounds = [certificates[place].error_bound for place in places]
            entries.append((axes.barh(places, bounds, 0.6, color=color, alpha=0.35), label))
        for key, marker, label in (
            ("holdout_error", "o", "Held-out rows"),
            ("training_error", "|", "All rows"),
        ):
            values = np.array([getattr(own, key) for own in certificates], float)
            if not np.isnan(values).all():
                style: dict[str, Any] = {"marker": marker, "c": "k", "zorder": 3, "clip_on": False}
                entries.append((axes.scatter(values, range(len(names)), **style), label))
        guess = axes.axvline(certificates[0].guessing_error, color="grey", linestyle="--")
        axes.set_yticks(range(len(names)), map(canvas.label_text, names), **canvas.PLAIN)
        axes.invert_yaxis()
        axes.set_xlabel(certificates[0].risk.capitalize())
        canvas.legend(axes, [*entries, (guess, "Constant guess")])
        return canvas.figure_of(axes)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.columns)} models: {self.best!r} is best>"

    def _blocks(self) -> list[Section]:
        best, keys = self.certificates[self.best], list(_COLUMNS)
        blocks: list[Section] = [
            f"Best: {self.best}, whose true {best.loss} is "
            f"{Quantity.of(best.error_bound, 'upper')}. "
            f"The models' bounds hold together with probability {confidence(self.delta)}.",
            *filter(None, [best.advice]),
            self._table("Model", keys[:5]),
            self._table("Model", keys[5:]),
            "Classical: the best baseline on its held-out rows. Shuffled accuracy: what the model "
            "memorises of labels in a random order. The Rademacher bound and the median gradient "
            "variance are those of the first output.",
        ]
        refused = list(self.refused.items())
        if self.baselines:
            refused += self.baselines.refused.items()
        if self.baselines and self.baselines.certificates:
            blocks += [
                self.baselines._table("Baseline", keys[:3]),  # noqa: SLF001
                f"A constant guess has {best.guessing_error:.3f}. The baselines' bounds, and the "
                "interval below, are separate statements, each with the same probability.",
            ]
        if best.trusted:
            blocks.append(f"The rows were taken on trust, although {best.trusted}.")
        if others := [f"{k}: {v}" for k, v in self.unreachable.items() if k != self.best]:
            blocks.append(Bullets("Missing a class", others))
        if refused:
            blocks.append(Bullets("Refused", [f"{name}: {reason}" for name, reason in refused]))
        return [*blocks, *filter(None, [self.verdict])]

    def _table(self, heading: str, keys: list[str]) -> Table:
        def cell(name: Any, key: str) -> str:
            value = self.columns[name].get(key)
            return "" if value is None else _COLUMNS[key][1](value)

        rows = [
            [str(name), *(cell(name, key) for key in keys)] for name in _ranking(self.certificates)
        ]
        return Table([heading, *(_COLUMNS[key][0] for key in keys)], rows)
