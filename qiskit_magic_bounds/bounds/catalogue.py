"""The table of all bounds by name, and ``apply_theorem``, which runs one of them on a problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from qiskit_magic_bounds.bounds.covering import dla_covering, parameter_covering
from qiskit_magic_bounds.bounds.fourier.bound import fourier
from qiskit_magic_bounds.bounds.magic.for_circuits import magic
from qiskit_magic_bounds.bounds.orbit import orbit
from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import Covering, scaled_bound
from qiskit_magic_bounds.bounds.spectral.bound import spectral
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.pruned import PRUNED
from qiskit_magic_bounds.model.reader import TRAINED
from qiskit_magic_bounds.quantity import Quantity

Theorem = Callable[[Problem], Bound]

THEOREMS: dict[str, Theorem] = {
    "magic_channel": partial(magic, "channel"),
    "magic_product": partial(magic, "product"),
    "magic_mean": partial(magic, "mean"),
    "magic_path": partial(magic, "path"),
    "dla_covering": dla_covering,
    "parameter_covering": parameter_covering,
    "orbit": orbit,
    "spectral": spectral,
    "fourier": fourier,
}


def trivial(problem: Problem) -> Quantity:
    """Give ``‖O‖``, which no value of the model exceeds."""
    return Quantity.of(problem.observable.norm, "upper")


def apply_theorem(theorem: Theorem, problem: Problem) -> Bound:
    """Give a theorem's answer, with its best value for the problem's samples in ``value``.

    The theorem sees an observable of size about 1, and its answer is scaled back.

    Raises:
        NotApplicableError: If the theorem does not hold for the problem.
    """
    if problem.model.parameters.pruned:
        raise NotApplicableError(PRUNED)
    if problem.model.parameters.ambiguous:
        raise NotApplicableError(problem.model.parameters.doubt)
    if problem.model.parameters.trained is not None:
        raise NotApplicableError(TRAINED)
    scale = problem.observable.scale
    if max(map(abs, problem.measured.values()), default=scale) / scale < 1e-12:
        raise NotApplicableError(
            "the observable's largest terms vanish on idle qubits, and the rest is lost in their "
            "rounding; leave those terms out"
        )
    bound = theorem(problem.normalised)
    curves = tuple(curve.scaled(scale) for curve in bound.curves)
    if any(isinstance(c, Covering) and math.inf in (s for _, s in c.terms) for c in curves):
        raise NotApplicableError("its covering numbers overflow; scale the observable down")
    values = [] if bound.value is None else [scaled_bound(bound.value, scale)]
    if problem.num_samples is not None:
        values += [curve.at(problem.num_samples) for curve in curves]
    value = min(values, key=lambda v: v.log2, default=None)
    return replace(bound, curves=curves, value=value)


def budget_notes(problem: Problem, answers: Mapping[str, Bound]) -> list[str]:
    """Say which tasks a budget stopped, if it stopped any and there is a bound to tighten."""
    if not problem.stopped or all(answer.value is None for answer in answers.values()):
        return []
    return [f"A larger budget= may tighten the bounds: it stopped {' and '.join(problem.stopped)}."]
