"""What a printed report says, from its verdict to its tables, and the comparison of several."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.quantity import SIGNS, Kind, Quantity
from qiskit_magic_bounds.report.display.tables import Bullets, Section, Table
from qiskit_magic_bounds.report.results import Results

_SHOWN_LAYERS = 24
_PER_TABLE = 3
#: The first of the assumptions that only the bounds make.
SAMPLING = "The samples are independent, and the circuit was chosen without looking at them."
#: The start of an assumption that is advice, and so stands beside the answer.
BUDGET_HINT = "A larger budget="
_TARGET_GAP = 0.1
# Guessing between two classes errs half of the time, so a larger gap proves nothing.
_USEFUL_GAP = 0.5
# Data tighten a bound only where the light cone can be simulated, up to about 12 qubits.
_MOST_TERMS = 4**12


def summary(report: Results) -> list[Section]:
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


def _layers(report: Results) -> Table:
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


def _dead_weights(report: Results) -> list[Section]:
    dead = report.dead_weights
    if not report.weights or dead == ():
        return []
    if dead is None:
        return ["Dead weights: unknown, since the stored report does not list them."]
    return [
        f"Dead weights: {len(dead):,} of {len(report.weights):,} cannot affect the observable "
        f"({describe(report.weights[j] for j in dead)}). RemoveDeadWeights takes them out."
    ]


def _bounds(report: Results) -> list[Section]:
    """Give a table of the bounds that say something, least first, and why others are skipped."""
    trivial = report.bounds["trivial"]
    others = [(name, bound) for name, bound in report.bounds.items() if name != "trivial"]
    others.sort(key=lambda entry: entry[1].log2)
    rows = [
        (name, str(bound), "best" if name == report.best_name else "")
        for name, bound in others
        if bound.log2 < trivial.log2
    ]
    rows.append(("trivial", str(trivial), "the observable's norm"))
    if report.estimate is not None:
        rows.insert(0, ("lower estimate", str(report.estimate), "not a bound; ± a standard error"))
    blocks: list[Section] = [Table(("Bound", "Rademacher complexity", ""), rows)]
    if report.skipped:
        blocks.append(Bullets("Skipped", [f"{names}: {why}." for names, why in _skipped(report)]))
    return blocks


def _skipped(report: Results) -> Iterator[tuple[str, str]]:
    """Yield the names of the bounds that are skipped for one reason, and that reason."""
    for reason in dict.fromkeys(report.skipped.values()):
        yield ", ".join(name for name, text in report.skipped.items() if text == reason), reason


def comparison(reports: Mapping[str, Results]) -> list[Section]:
    """Give tables with a column for each report, and the reason for each skipped bound."""
    # A bound gets a row if it beats the trivial one in some report.
    useful: dict[str, bool] = {}
    for report in reports.values():
        for name, bound in report.bounds.items():
            beats = name == "trivial" or bound.log2 < report.bounds["trivial"].log2
            useful[name] = useful.get(name, False) or beats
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
        for entry in _skipped(report):
            skipped.setdefault(entry, []).append(label)
    items = [f"{names} for {', '.join(who)}: {why}." for (names, why), who in skipped.items()]
    return [*blocks, Bullets("Skipped", items)] if items else blocks


def _column(report: Results, bounds: list[str]) -> dict[str, str]:
    counted, dead = report.num_samples is not None, report.dead_weights
    if len(report.bounds) == 1:
        remark = "others skipped"
    else:
        remark = "vacuous" if report.vacuous else report.best_name
    return {
        "Best": f"{report.best} ({remark})",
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


def verdict(report: Results) -> str:
    """Say whether the bound is useful, how large the algebra is, and what would help most."""
    sentences = _bound(report), _algebra(report), _magic(report), _next_step(report)
    return " ".join(filter(None, sentences))


def shows_bounds(report: Results) -> bool:
    """Tell whether the model learns from samples, or the user has asked about some."""
    return not report.trained and (bool(report.inputs) or report.num_samples is not None)


def digits(count: int) -> str:
    """Write an integer of any size, rounded up."""
    return (
        f"{count:,}" if count < 10**15 else Quantity.from_log2(math.log2(count), "upper").digits()
    )


def count_digits(count: Quantity) -> str:
    """Write a quantity that counts something in full, unless it is huge."""
    return f"{math.floor(count.value):,}" if count < 10**9 else count.digits()


def _bound(report: Results) -> str:
    if report.trained:
        return "A trained circuit has no Rademacher bound, since it does not show its class."
    if not shows_bounds(report):
        return ""
    if report.num_samples is None:
        return "Without samples, every bound but the trivial one is skipped."
    if len(report.bounds) == 1:
        return "Every bound but the trivial one is skipped, for the reasons below."
    samples = f"With {_plural(report.num_samples, 'sample')}"
    if report.vacuous:
        return f"{samples} no bound is useful: none is below the one that holds for any model."
    complexity = f"the Rademacher complexity is at most {report.best.digits()} ({report.best_name})"
    if not report.inputs:
        return f"{samples} of any states, {complexity}."
    gap = report.gap()
    return (
        f"{samples} the bound is {'useful' if gap < _USEFUL_GAP else 'too weak to be useful'}: "
        f"{complexity}, so with probability {1 - report.delta:.10g} true risk exceeds training "
        f"risk by at most {gap.digits()}, for a 1-Lipschitz loss in [0, 1]."
    )


def _algebra(report: Results) -> str:
    algebra, width = report.dla, report.ansatz_qubits
    if not report.weights:
        return ""
    if algebra.kind == "exact":
        size = digits(algebra.dimension)
    elif 1 < algebra.lower < 10**15:
        size = f"between {algebra.lower:,} and {digits(algebra.dimension)}"
    else:
        size = f"at most {digits(algebra.dimension)}"
    if not width:
        return f"The Lie algebra's dimension is {size}."
    full = 4**width - 1
    # Real or symplectic gates reach about half of all dimensions, and a symmetry halves that.
    if 4 * algebra.lower >= full:
        judgement = "full" if algebra.lower == full else "nearly full"
    elif algebra.dimension <= 2 * width**2 and 4 * algebra.dimension < full:  # as free fermions
        judgement = "small"
    elif algebra.kind == "exact":
        judgement = "neither small nor nearly full"
    else:
        judgement = "not settled"
    text = f"The Lie algebra is {judgement}: its dimension is {size}, of {digits(full)} possible"
    if algebra.kind != "exact":
        text += "; lie_algebra() or a larger budget= may narrow that"
    return f"{text}."


def _magic(report: Results) -> str:
    """Name the layer across which the observable's magic grows most, on its way back."""
    magics = [*(layer.observable_magic for layer in report.layers), report.observable_magic]
    known, terms = [magic for magic in magics if magic is not None], report.layers[0].pauli_terms
    if terms is None or len(known) < len(magics):
        return ""
    count = count_digits(terms) if terms.kind == "exact" else f"at most {count_digits(terms)}"
    text = f"Carried back through the ansatz, the observable has {count} Pauli term"
    text += "" if terms.value == 1 else "s"
    growth = [round(own.log2 - later.log2, 6) for own, later in pairwise(known)]
    if len(growth) == 1 or not max(growth) > 0:
        return f"{text}."
    whose = "its" if all(magic.kind == "exact" for magic in known) else "the bound on its"
    return f"{text}, and {whose} magic grows most in layer {growth.index(max(growth)) + 1}."


def _next_step(report: Results) -> str:
    if report.trained or not report.weights:
        return "Next, simulation_cost() tells whether a laptop could run it."
    if not shows_bounds(report):
        return "Next, loss_variance() tells whether it has a barren plateau."
    reasons = " ".join(report.skipped.values())
    if len(report.bounds) == 1 and "inputs=" in reasons:
        return "Naming the inputs with inputs= would help most."
    if report.vacuous and "weight_range=" in reasons:
        return "A weight_range= would help most."
    terms = report.layers[0].pauli_terms
    if report.vacuous and terms is not None and terms > _MOST_TERMS:
        return "An observable on fewer qubits, or fewer entangling layers, would help most."
    if report.inputs and report.has_data is False:
        return f"Passing the samples as data= would help most{_enough(report, '; without them, ')}."
    if hints := [note for note in report.assumptions if note.startswith(BUDGET_HINT)]:
        return hints[0]
    if report.inputs and report.num_samples and report.gap() <= _TARGET_GAP:
        return "Next, ml.certify() bounds the error of the trained model."
    if enough := _enough(report, ": "):
        return f"More samples would help most{enough}."
    return "More samples, or an observable on fewer qubits, would help most."


def _enough(report: Results, lead: str) -> str:
    """Say how many samples give a small gap, after ``lead``; empty if no number does."""
    if report.inputs:
        with suppress(MagicBoundsError):
            needed = digits(report.samples_needed(_TARGET_GAP))
            return f"{lead}for a gap of {_TARGET_GAP} on any data, {needed} samples are enough"
    return ""
