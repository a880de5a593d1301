"""Every bound by name, and the rules that hold for all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from qiskit_magic_bounds.bounds.dla_covering import dla_covering
from qiskit_magic_bounds.bounds.fourier.bound import fourier
from qiskit_magic_bounds.bounds.magic.bound import (
    magic_channel,
    magic_mean,
    magic_path,
    magic_product,
)
from qiskit_magic_bounds.bounds.orbit.bound import orbit
from qiskit_magic_bounds.bounds.parameter_covering import parameter_covering
from qiskit_magic_bounds.bounds.problem import Bound, NotApplicableError, Problem
from qiskit_magic_bounds.bounds.spectral.bound import spectral
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.quantity import Quantity

Theorem = Callable[[Problem], Bound]

THEOREMS: dict[str, Theorem] = {
    "magic_channel": magic_channel,
    "magic_product": magic_product,
    "magic_mean": magic_mean,
    "magic_path": magic_path,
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

    Raises:
        NotApplicableError: If the theorem does not hold for the problem.
    """
    parameters = problem.model.parameters
    if parameters.ambiguous:
        raise NotApplicableError(
            f"no parameter is named x, so some of {describe(p.name for p in parameters.weights)} "
            "may be inputs; name them with inputs=, or pass inputs=() if all are weights"
        )
    bound = theorem(problem)
    if problem.num_samples is None:
        return bound
    values = [curve.at(problem.num_samples) for curve in bound.curves]
    values += [] if bound.value is None else [bound.value]
    return replace(bound, value=min(values, key=lambda value: value.log2))
