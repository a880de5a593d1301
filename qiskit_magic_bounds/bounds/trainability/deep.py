"""The variance of a model's value when its ansatz is deep enough to be random in its Lie group.

The formulas, with their proofs, are in docs/training.md.
"""

from __future__ import annotations

import math
from collections import defaultdict
from contextlib import suppress

import numpy as np

from qiskit_magic_bounds.bounds.problem import NotApplicableError
from qiskit_magic_bounds.budget import Budget, OverBudgetError
from qiskit_magic_bounds.lie.closure import invariant_subspace
from qiskit_magic_bounds.lie.dressing import float_generators
from qiskit_magic_bounds.lie.ideals import ideals
from qiskit_magic_bounds.lie.strings import classify
from qiskit_magic_bounds.lie.subspace import Subspace
from qiskit_magic_bounds.model.parts import Rotation
from qiskit_magic_bounds.model.reader import Model
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.commutation import anticommutation
from qiskit_magic_bounds.pauli.generators import FixedRotation, GeneratorSequence
from qiskit_magic_bounds.pauli.rotate import conjugate
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.expectations import expectations

#: The work that each of the ways to the variance may take.
WORK = 1.5e8

_MOST_TERMS = 1024


def deep_variance(model: Model, observable: PauliSum, data: Floats | None) -> Quantity:
    """Give the variance over the group, averaged over ``data``; with none, only an upper bound.

    Raises:
        NotApplicableError: If no formula holds, or none can be afforded.
    """
    if model.form.reupload or not all(isinstance(s.part, Rotation) for s in model.form.ansatz):
        raise NotApplicableError("the ansatz is not a product of Pauli rotations without inputs")
    sequence = model.generators
    rows = data if model.form.has_inputs else np.zeros((1, 0))
    try:
        terms = _at_front(model.form.frame.pull_sum(observable), sequence)
        generators = float_generators(sequence, Budget(4 * WORK))
    except OverBudgetError:
        raise NotApplicableError("the generators are too large to dress") from None
    strings = [next(iter(g)) for g in generators] if all(len(g) == 1 for g in generators) else []
    if rows is not None:
        for split in (_orbits, _ideals):
            with suppress(OverBudgetError, NotApplicableError):
                return _from_parts(
                    split(sequence, strings, terms, Budget(WORK)), terms, model, rows
                )
    if strings:
        return _cap(strings, terms)
    raise NotApplicableError(
        "it needs X" if rows is None else "the observable is not in it, or it is too large to split"
    )


def _at_front(terms: PauliSum, sequence: GeneratorSequence) -> PauliSum:
    terms = {string: value for string, value in terms.items() if string != IDENTITY}
    for item in reversed(sequence):
        if len(terms) > _MOST_TERMS:
            break
        if isinstance(item, FixedRotation):
            terms = conjugate(terms, item.axis, item.angle, floor=1e-13)
    if len(terms) > _MOST_TERMS:
        raise NotApplicableError("the observable has too many terms")
    return terms


def _orbits(
    sequence: GeneratorSequence, strings: list[PauliString], terms: PauliSum, budget: Budget
) -> list[Subspace]:
    """Give the orbits of the terms under string generators, if no two terms move in step."""
    patterns = anticommutation(list(terms), strings)
    moving = [string for string, pattern in zip(terms, patterns, strict=True) if pattern]
    if not strings or len(set(patterns) - {0}) < len(moving):
        raise NotApplicableError
    orbits: list[Subspace] = []
    while moving:
        orbits.append(invariant_subspace(sequence, [{moving[0]: 1.0}], budget))
        found = set(orbits[-1].strings)
        moving = [string for string in moving if string not in found]
    return orbits


def _ideals(
    sequence: GeneratorSequence, strings: list[PauliString], terms: PauliSum, budget: Budget
) -> list[Subspace]:
    """Give the simple ideals, if the observable is in the algebra (Ragone et al., Theorem 1)."""
    found = ideals(sequence, budget)
    inside = math.fsum(ideal.weight(terms) for ideal in found)
    if inside < (1 - 1e-9) * math.fsum(value**2 for value in terms.values()):
        raise NotApplicableError
    return [ideal for ideal in found if not ideal.is_centre]


def _from_parts(parts: list[Subspace], terms: PauliSum, model: Model, rows: Floats) -> Quantity:
    """Sum ``P(ρ)·P(O)/dimension``, where ``P`` is the squared norm of a projection on a part."""
    total, budget = 0.0, Budget(2 * WORK)
    for part in parts:
        if weight := part.weight(terms):
            values = expectations(model, rows, part.strings, budget)
            projected = values if part.rows is None else values @ part.rows.T
            total += weight * float(np.square(projected).sum(axis=1).mean()) / part.dimension
    return Quantity.of(total, "exact")


def _cap(strings: list[PauliString], terms: PauliSum) -> Quantity:
    """Bound the variance for any state, from the large components that turn each term."""
    shrink = dict.fromkeys(terms, 1.0)
    for component in classify(strings):
        if component.family != "u" and not component.free_fermion:
            size = 2 ** Span(component.strings).signature()[0]
            factor = size / (size * (size - 1) // 2 - 1)
            for string, pattern in zip(
                terms, anticommutation(list(terms), component.strings), strict=True
            ):
                shrink[string] = min(shrink[string], factor if pattern else 1.0)
    # Terms with different patterns are uncorrelated; those with one pattern add at most in step.
    deviations: dict[int, float] = defaultdict(float)
    for string, pattern in zip(terms, anticommutation(list(terms), strings), strict=True):
        if pattern:
            deviations[pattern] += abs(terms[string]) * math.sqrt(max(shrink[string], 1e-300))
    if any(deviations) and min(shrink.values()) == 1:
        raise NotApplicableError("it needs X, and an orbit that is small enough to list")
    return Quantity.upper(math.fsum(deviation**2 for deviation in deviations.values()))
