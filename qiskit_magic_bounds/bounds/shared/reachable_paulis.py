"""The Pauli strings that an observable can become in the Heisenberg picture, at any weights.

``reachable`` lists this set ``V``, and ``capacity`` bounds ``Σ ⟨P⟩²`` over it in any state.
``orbit_curve`` combines them into a Rademacher bound that needs no data.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from itertools import islice
from typing import cast

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.bounds.shared.term_cones import (
    Cone,
    term_shapes,
    traceless,
    whole_cone,
)
from qiskit_magic_bounds.common.costs import PYTHON_STEP, STRING_COST
from qiskit_magic_bounds.lie.classify.components import Component, classify
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.pauli.arrays import anticommutation, close_strings
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString

_FIRST_LOOK = 64
_MOST_STRINGS = 2048
# The work allowed for recognising free fermions, however small the budget.
_FERMION_WORK = 2e7
# A bound of 2**_USELESS/√m needs over 10¹² samples to say anything.
_USELESS = 20


def turning_axes(step: Step) -> tuple[PauliString, ...]:
    """Give the strings by which a step can multiply others. Pauli noise has none."""
    return () if isinstance(step.part, Channel) and step.part.pauli else step.axes


def reachable(
    steps: Sequence[Step], strings: Collection[PauliString], limit: float
) -> set[PauliString] | None:
    """Give the set ``V`` of all that ``strings`` can become, or ``None`` if it exceeds ``limit``.

    Each rotation keeps both branches. An evolution may apply its terms any number of times, so
    the set is closed under them. The identity, which only damping can produce, is not added.
    """
    found = set(strings)
    for step in reversed(steps):
        axes = turning_axes(step)
        if axes and isinstance(step.part, Channel):
            # A channel can turn whatever acts on its qubits into any other string on them.
            local = Span(axes)
            fresh = {string for string in found if not local.commutes(string)}
            for a, b in axes:
                fresh |= {(x ^ a, z ^ b) for x, z in fresh}
            found |= fresh - {IDENTITY}
        elif len(axes) == 1:
            ((a, b),) = axes
            found |= {(x ^ a, z ^ b) for x, z in found if ((x & b) ^ (z & a)).bit_count() & 1}
        elif axes:
            found = set(close_strings(found, axes, limit + 1))
        if len(found) > limit:
            return None
    return found


def capacity(
    steps: Sequence[Step], strings: Collection[PauliString], span: Span, limit: float
) -> int:
    """Bound ``Σ ⟨P⟩²`` in any state, over all that ``strings`` can become.

    Args:
        steps: The unital steps that can change the strings.
        strings: Strings other than the identity.
        span: A span that holds all they can become.
        limit: The most strings to list.
    """
    least = (1 << sum(span.signature())) - 1
    if least <= 1:
        return least
    most = max(limit * 4 * PYTHON_STEP * (len(steps) + 1), _FERMION_WORK) / STRING_COST
    if components := fermion_components(steps, strings, most):
        least = min(least, sum(part.copies * max(1, part.size // 2) for part in components))
    if found := reachable(steps, strings, min(limit, _MOST_STRINGS, 4 * least + 4)):
        listed = list(found)
        fewest = min(row.bit_count() for row in anticommutation(listed, listed))
        least = min(least, len(listed) - fewest)
    return least


def fermion_components(
    steps: Sequence[Step], strings: Collection[PauliString], most: float = math.inf
) -> list[Component] | None:
    """Give the algebras that hold the strings, if each is of free fermions or of one string.

    It gives up where more than ``most`` distinct axes would have to be classified.
    """
    if any(isinstance(step.part, Channel) and not step.part.pauli for step in steps):
        return None
    own = set(strings)
    count = _FIRST_LOOK
    while True:  # part of a line graph is a line graph, so a few steps can rule one out
        axes = [axis for step in steps[-count:] for axis in turning_axes(step)]
        if len(set(axes)) > most:
            return None
        some = islice(strings, 4 * count)
        held = [part for part in classify([*some, *axes]) if not own.isdisjoint(part.strings)]
        if not all(part.free_fermion or part.dimension == 1 for part in held):
            return None
        if count >= len(steps) and 4 * count >= len(strings):
            return held
        count *= 4


def damping_step(problem: Problem) -> Step | None:
    """Find a channel that can affect the observable and is not unital."""
    steps = problem.cone[0]
    return next((s for s in steps if isinstance(s.part, Channel) and not s.part.unital), None)


def too_wide_for_noise(problem: Problem) -> bool:
    """Tell whether a noise model is not worth following, since the bound is useless without it.

    That holds if one term alone needs over 10¹² samples, and no error is likely enough to help.
    """
    steps, span = problem.cone
    if problem.data is not None or problem.model.form.reupload or len(span) <= 2 * _USELESS:
        return False
    noise = [step for step in steps if isinstance(step.part, Channel)]
    if not noise or not all(s.gate.noise and cast(Channel, s.part).fidelity > 0.9 for s in noise):
        return False
    form = problem.model.noiseless.form
    terms = traceless(problem.measured_in(form))
    if form.reupload or not terms:
        return False
    string = max(terms, key=lambda s: abs(terms[s]))
    return _log2_root(Cone({string: 1.0}, *form.cone([string])), 0) > _USELESS


def orbit_curve(problem: Problem) -> PowerLaw:
    """Give the ``orbit`` bound in the form that holds for any samples."""
    return PowerLaw(_log2_scale(problem), shift=abs(problem.measured.get(IDENTITY, 0.0)))


def _log2_scale(problem: Problem) -> float:
    """Bound ``log2(R·√m)`` for the traceless part: all terms together, or apart if that is less."""
    cone = whole_cone(problem)
    if not cone.terms:
        return -math.inf
    whole = math.log2(math.hypot(*cone.terms.values())) + _log2_root(cone, problem.work["orbit"])
    if len(cone.terms) == 1 or (scales := problem.fact(term_scales)) is None:
        return whole
    return min(whole, float(np.logaddexp2.reduce([math.log2(s) + log2 for s, log2 in scales])))


def term_scales(problem: Problem) -> list[tuple[float, float]] | None:
    """Give the size of each of the ``term_shapes``, and a bound on ``log2(R·√m)`` at size 1."""
    if (shapes := problem.fact(term_shapes)) is None:
        return None
    total = sum(shape.size for shape in shapes)
    work = problem.work["orbit"] / 2
    return [
        (shape.size, _log2_root(shape.cone, work * (shape.size / total + 1 / len(shapes))))
        for shape in shapes
    ]


def _log2_root(cone: Cone, work: float) -> float:
    """Give the logarithm of the root of the cone's ``capacity``."""
    limit = work / (4 * PYTHON_STEP * (len(cone.steps) + 1))
    return math.log2(capacity(cone.steps, cone.terms, cone.span, limit)) / 2
