"""The variance of a model's value when its ansatz is deep enough to be random in its Lie group.

The formulas, with their proofs, are in docs/proofs/trainability.md.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, product

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.lie.classify.components import classify
from qiskit_magic_bounds.lie.closure.float_basis import Subspace
from qiskit_magic_bounds.lie.conjugate_generators import float_generators
from qiskit_magic_bounds.lie.dimension import dimension_range
from qiskit_magic_bounds.lie.structure.ideals import ideals
from qiskit_magic_bounds.lie.structure.invariant_subspace import invariant_subspace
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    GeneratorSequence,
    generator_sequence,
)
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum, conjugate
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.trotter import evolution_semantics

_MOST_TERMS = 1024
# The share of an observable's norm that rounding can misplace.
_NORM_ERROR = 1e-11


def deep_variance(
    model: CircuitModel,
    observable: PauliSum,
    data: Floats | None,
    least_dimension: int = 0,
    work: float = costs.CHECK["deep_variance"],
) -> Quantity:
    """Give the variance over the group, averaged over ``data``; with none, often only a bound.

    Args:
        model: The circuit, as read.
        observable: The sum that is measured, on the wires.
        data: The samples.
        least_dimension: A proved lower bound on the dimension of the ansatz's Lie algebra.
        work: The work that each of the ways to the variance may take.

    Raises:
        NotApplicableError: If no formula holds, or none can be afforded.
    """
    if any(step.gate.noise for step in model.form.ansatz):
        raise NotApplicableError("noise acts after the weights, and the formulas hold without it")
    if model.form.reupload or not all(isinstance(s.part, Rotation) for s in model.form.ansatz):
        raise NotApplicableError("the ansatz is not a product of Pauli rotations without inputs")
    form = _with_fixed_start(model.form)
    sequence = generator_sequence(form.ansatz, {})
    axes = list(dict.fromkeys(step.axes[0] for step in form.ansatz))
    if least_dimension >= sum(component.dimension for component in classify(axes)):
        # The group is that of all the axes, so it holds the fixed rotations too.
        sequence = [Generator({axis: 1.0}, (0,)) for axis in axes]
    rows = data if model.form.has_inputs else np.zeros((1, 0))
    try:
        terms = _at_front(model.form.frame.pull_sum(observable), sequence)
        generators = float_generators(sequence, Budget(4 * work))
    except OverBudgetError:
        raise NotApplicableError("the generators are too large to dress") from None
    strings = [next(iter(g)) for g in generators] if all(len(g) == 1 for g in generators) else []
    pure = all(isinstance(step.part, Rotation | Evolution) for step in form.encoding)
    full = sum(part.dimension for part in classify(strings)) == 4**model.num_qubits - 1
    if pure and full and (size := math.hypot(*terms.values())):  # a uniformly random state
        return Quantity.from_log2(2 * math.log2(size) - math.log2(2**model.num_qubits + 1), "exact")
    if rows is not None:
        with suppress(OverBudgetError, NotApplicableError):
            parts = _orbits(sequence, strings, terms, Budget(work))
            return _from_parts(parts, terms, model, form, rows, Budget(2 * work))
        with suppress(OverBudgetError, NotApplicableError):
            parts = _ideals(sequence, terms, Budget(work))
            return _from_parts(parts, terms, model, form, rows, Budget(2 * work))
    if strings:
        return _cap(strings, terms)
    if rows is None:
        raise NotApplicableError("it needs the samples")
    raise NotApplicableError("the observable is not in it, or it is too large")


def _with_fixed_start(form: NormalForm) -> NormalForm:
    """Count the fixed rotations that commute to the front of the ansatz as part of the state."""
    encoding, ansatz, span = list(form.encoding), [], Span()
    for step in form.ansatz:
        if not step.trainable and span.commutes(step.axes[0]):
            encoding.append(step)
        else:
            ansatz.append(step)
            span.add(step.axes[0])
    return replace(form, encoding=encoding, ansatz=ansatz)


def _at_front(terms: PauliSum, sequence: GeneratorSequence) -> PauliSum:
    """Conjugate the traceless observable back through the ansatz's fixed rotations."""
    terms = {string: value for string, value in terms.items() if string != IDENTITY}
    floor = 1e-13 * math.hypot(*terms.values())
    for item in reversed(sequence):
        if len(terms) > _MOST_TERMS:
            break
        if isinstance(item, FixedRotation):
            terms = conjugate(terms, item.axis, item.angle, floor)
    if len(terms) > _MOST_TERMS:
        raise NotApplicableError("the observable has too many terms")
    return terms


def _orbits(
    sequence: GeneratorSequence, strings: list[PauliString], terms: PauliSum, budget: Budget
) -> list[Subspace]:
    """Give the orbits of the terms under generators that are single Pauli strings.

    The formula needs uncorrelated terms, so no two may anticommute with the same generators.
    """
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


def _ideals(sequence: GeneratorSequence, terms: PauliSum, budget: Budget) -> list[Subspace]:
    """Give the simple ideals of the algebra, if it holds the observable."""
    size = dimension_range(sequence, Budget(budget.left))
    if size.lower < size.upper:  # rounding may have broken a relation
        raise NotApplicableError
    parts = ideals(sequence, budget)
    # Measure what the projections leave. A difference of squared norms would hide a small term.
    rest = defaultdict(float, terms)
    for part in parts:
        values = np.array([terms.get(string, 0.0) for string in part.strings])
        inside = values if part.rows is None else part.rows @ values @ part.rows
        for string, value in zip(part.strings, inside, strict=True):
            rest[string] -= value
    if math.hypot(*rest.values()) > _NORM_ERROR * math.hypot(*terms.values()):
        raise NotApplicableError
    # The group leaves the centre as it is, so that only adds to the mean.
    return [part for part in parts if not part.is_centre]


def _from_parts(
    parts: Sequence[Subspace],
    terms: PauliSum,
    model: CircuitModel,
    form: NormalForm,
    rows: Floats,
    budget: Budget,
) -> Quantity:
    """Sum ``P(ρ)·P(O)/dimension``, where ``P`` is the squared norm of a projection on a part.

    If evolutions in the encoding can run in several ways, give the largest sum as a bound.
    """
    totals = dict.fromkeys(evolution_semantics(form.encoding), 0.0)
    for part, way in product(parts, totals):
        if weight := part.weight(terms):
            values = expectations(model, rows, part.strings, budget, way, form)
            projected = values if part.rows is None else values @ part.rows.T
            totals[way] += weight * np.square(projected).sum(axis=1).mean() / part.dimension
    largest = max(totals.values())
    return Quantity.upper(largest) if len(totals) > 1 else Quantity.of(largest, "exact")


def _cap(strings: list[PauliString], terms: PauliSum) -> Quantity:
    """Bound the variance for any state, from the large components that anticommute with a term."""
    shrink = dict.fromkeys(terms, 1.0)
    for component in classify(strings):
        if component.family != "u" and not component.free_fermion:
            size = 2 ** Span(component.strings).signature()[0]
            for string in compress(terms, anticommutation(list(terms), component.strings)):
                shrink[string] = min(shrink[string], size / (size * (size - 1) // 2 - 1))
    # Terms with different commutation patterns are uncorrelated. Within one, deviations may add.
    deviations: dict[int, float] = defaultdict(float)
    for string, pattern in zip(terms, anticommutation(list(terms), strings), strict=True):
        if pattern:
            deviations[pattern] += abs(terms[string]) * math.sqrt(max(shrink[string], 1e-300))
    if any(deviations) and min(shrink.values()) == 1:
        raise NotApplicableError(
            "it needs the samples, and uncorrelated terms whose orbits are small enough to list"
        )
    return Quantity.upper(math.fsum(deviation**2 for deviation in deviations.values()))
