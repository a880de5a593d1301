"""The content of a printed report, and of the table that compares several reports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.quantity import SIGNS, Kind
from qiskit_magic_bounds.report.display.tables import Bullets, Section, Table
from qiskit_magic_bounds.report.display.verdict import (
    BUDGET_HINT,
    count_digits,
    digits,
    shows_bounds,
    verdict,
)

if TYPE_CHECKING:
    from qiskit_magic_bounds.report.report import Report

_SHOWN_LAYERS = 24
#: The first of the assumptions that only the bounds make.
SAMPLING = "The samples are independent, and the circuit was chosen without looking at them."


def summary(report: Report) -> list[Section]:
    """Give the paragraphs, tables and lists of the printed report, with its answer first."""
    counts = [
        _plural(report.num_qubits, "qubit"),
        _plural(len(report.inputs), "input"),
        _plural(len(report.weights), "trained angle" if report.trained else "weight"),
    ]
    if report.num_samples is not None:
        counts.append(_plural(report.num_samples, "sample"))
    stage = f", at the '{report.stage}' stage" if report.stage else ""
    answer = verdict(report)
    hints = [note for note in report.assumptions if note.startswith(BUDGET_HINT)]
    notes = [note for note in report.assumptions if note not in hints]
    blocks: list[Section] = [
        f"{report.name}{stage}: {', '.join(counts)}",
        answer,
        *(hint for hint in hints if hint not in answer),
        *_dead_weights(report),
        _layers(report),
        f"Product of the layers' magic {report.magic}. Lie algebra: {algebra_text(report.dla)}.",
    ]
    if shows_bounds(report):
        blocks += _bounds(report)
    elif SAMPLING in notes:
        # From here on the notes are those of the bounds.
        notes = notes[: notes.index(SAMPLING)]
    return [*blocks, Bullets("Assumptions", notes)]


def count_text(count: int, kind: Kind) -> str:
    """Write an integer of any size with its kind.

    >>> count_text(120, "exact"), count_text(4**100 - 1, "upper")
    ('= 120', '≤ 1.607e+60')
    """
    return f"{SIGNS[kind]} {digits(count)}"


def algebra_text(algebra: LieAlgebra) -> str:
    """Give an algebra's dimension or its range, and its name."""
    text = f"dimension {count_text(algebra.dimension, algebra.kind)}"
    if algebra.kind != "exact":
        return f"{text} and {count_text(algebra.lower, 'lower')}"
    return f"{text}, {algebra.name}" if algebra.name and len(algebra.name) < 80 else text


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _layers(report: Report) -> Table:
    def row(index: int) -> list[str]:
        layer = report.layers[index]
        names = layer.weights or ()
        weights = describe(names) if names else ""
        if report.trained or len(weights) > 18:
            weights = _plural(len(names), "angle" if report.trained else "weight")
        return [
            str(index + 1),
            weights,
            str(layer.magic),
            str(layer.observable_magic or ""),
            f"{SIGNS[terms.kind]} {count_digits(terms)}" if (terms := layer.pauli_terms) else "",
            *(count_text(size, layer.kind) for size in (layer.own, layer.cumulative)),
        ]

    norm = f"({report.p:g}, {report.q:g}){', unital' if report.unital else ''}"
    header = ["Layer", "Weights", f"Magic {norm}", "Observable's magic", "Its terms"]
    header += ["Own algebra", "Cumulative"]
    count, half = len(report.layers), _SHOWN_LAYERS // 2
    if count <= _SHOWN_LAYERS:
        return Table(header, [*map(row, range(count))])
    gap = ["…"] * len(header)
    return Table(header, [*map(row, range(half)), gap, *map(row, range(count - half, count))])


def _dead_weights(report: Report) -> list[Section]:
    dead = report.dead_weights
    if not report.weights or dead == ():
        return []
    if dead is None:
        return ["Dead weights: unknown, since the stored report does not list them."]
    return [
        f"Dead weights: {len(dead):,} of {len(report.weights):,} cannot affect the observable "
        f"({describe(report.weights[j] for j in dead)}). RemoveDeadWeights takes them out."
    ]


def _bounds(report: Report) -> list[Section]:
    """Give a table of the bounds that say something, least first, and why others are skipped."""
    trivial = report.bounds["trivial"]
    others = [(name, bound) for name, bound in report.bounds.items() if name != "trivial"]
    others.sort(key=lambda entry: entry[1].log2)
    rows = [
        (name, str(bound), "best" * (name == report.best_name))
        for name, bound in others
        if bound.log2 < trivial.log2
    ]
    rows.append(("trivial", str(trivial), "the observable's norm"))
    if report.estimate is not None:
        rows.insert(0, ("lower estimate", str(report.estimate), "not a bound; ± a standard error"))
    blocks: list[Section] = [Table(("Bound", "Rademacher complexity", ""), rows)]
    by_reason: dict[str, list[str]] = {}
    for name, reason in report.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        items = [f"{', '.join(names)}: {reason}." for reason, names in by_reason.items()]
        blocks.append(Bullets("Skipped", items))
    return blocks


_PER_TABLE = 3


def comparison(reports: Mapping[str, Report]) -> list[Section]:
    """Give tables with a column for each report, and the reason for each skipped bound."""
    useful: dict[str, bool] = {}
    for report in reports.values():
        for name, bound in report.bounds.items():
            says = name == "trivial" or bound.log2 < report.bounds["trivial"].log2
            useful[name] = useful.get(name, False) or says
    bounds = [name for name in useful if useful[name]]
    columns = {label: _column(report, bounds) for label, report in reports.items()}
    labels = list(columns)
    titles = [title for title in columns[labels[0]] if any(c[title] for c in columns.values())]
    blocks: list[Section] = []
    for start in range(0, len(labels), _PER_TABLE):
        shown = labels[start : start + _PER_TABLE]
        rows = [(title, *(columns[label][title] for label in shown)) for title in titles]
        blocks.append(Table(("", *shown), rows))
    skipped: dict[tuple[str, str], list[str]] = {}
    for label, report in reports.items():
        for reason in dict.fromkeys(report.skipped.values()):
            names = ", ".join(name for name, text in report.skipped.items() if text == reason)
            skipped.setdefault((names, reason), []).append(label)
    items = [f"{names} for {', '.join(who)}: {why}." for (names, why), who in skipped.items()]
    return [*blocks, Bullets("Skipped", items)] if items else blocks


def _column(report: Report, bounds: list[str]) -> dict[str, str]:
    counted, dead = report.num_samples is not None, report.dead_weights
    verdict = "vacuous" if report.vacuous else report.best_name
    return {
        "Best": f"{report.best} ({verdict if len(report.bounds) > 1 else 'others skipped'})",
        "Gap": str(report.gap()) if counted else "",
        "Lower estimate": str(report.estimate or ""),
        "Qubits": f"{report.num_qubits:,}",
        "Inputs": describe(report.inputs),
        "Weights": f"{len(report.weights):,}",
        "Dead weights": "unknown" if dead is None else f"{len(dead):,}",
        "Samples": f"{report.num_samples:,}" if counted else "",
        "Layers": f"{len(report.layers):,}",
        "Magic": str(report.magic),
        "Algebra dimension": count_text(report.dla.dimension, report.dla.kind),
        **{name: str(report.bounds.get(name, "skipped")) for name in bounds},
    }
