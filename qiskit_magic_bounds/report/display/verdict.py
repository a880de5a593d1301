"""What follows from a report, in a few plain sentences."""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import pairwise
from typing import TYPE_CHECKING

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.quantity import Quantity

if TYPE_CHECKING:
    from qiskit_magic_bounds.report.report import Report

#: The start of an assumption that is advice, and so stands beside the answer.
BUDGET_HINT = "A larger budget="
_TARGET_GAP = 0.1
# Guessing between two classes errs half of the time, so a larger gap proves nothing.
_USEFUL_GAP = 0.5
# Data tighten a bound only where the light cone can be simulated, up to about 12 qubits.
_MOST_TERMS = 4**12


def verdict(report: Report) -> str:
    """Say whether the bound is useful, how large the algebra is, and what would help most."""
    sentences = _bound(report), _algebra(report), _magic(report), _next_step(report)
    return " ".join(filter(None, sentences))


def shows_bounds(report: Report) -> bool:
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


def _bound(report: Report) -> str:
    if report.trained:
        return "A trained circuit has no Rademacher bound, since it does not show its class."
    if not shows_bounds(report):
        return ""
    if report.num_samples is None:
        return "Without samples, every bound but the trivial one is skipped."
    if len(report.bounds) == 1:
        return "Every bound but the trivial one is skipped, for the reasons below."
    samples = f"With {report.num_samples:,} sample{'' if report.num_samples == 1 else 's'}"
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


def _algebra(report: Report) -> str:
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


def _magic(report: Report) -> str:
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


def _next_step(report: Report) -> str:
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


def _enough(report: Report, lead: str) -> str:
    """Say how many samples give a small gap, after ``lead``; empty if no number does."""
    if report.inputs:
        with suppress(MagicBoundsError):
            needed = digits(report.samples_needed(_TARGET_GAP))
            return f"{lead}for a gap of {_TARGET_GAP} on any data, {needed} samples are enough"
    return ""
