"""The light cones of the observable and of its terms, and the strings that those can become.

The complexity of a sum is at most the sum of those of its terms. On a wide, shallow circuit each
term has a small cone, and most cones are copies of a few, so each *shape* is worked on once.

``reachable`` lists a cone's set ``V`` of strings, and ``capacity`` bounds ``Σ ⟨P⟩²`` over it in any
state. ``orbit_curve`` turns that into a Rademacher bound that needs no data.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from typing import cast

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.common.costs import PYTHON_STEP, STRING_COST
from qiskit_magic_bounds.lie.classify.components import Component, classify
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.arrays import anticommutation, close_strings
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    PauliString,
    PauliSum,
    bits,
    place,
    restrict,
    support,
)

# A cone with more rotations than this is not compared with others.
_MOST_ROTATIONS = 400
# The terms with more than this fraction of the observable's span are not local.
_LOCAL = 0.6
# A span of up to this dimension is cheap enough to treat whole.
_NARROW = 16
# A sum with more terms than this for each dimension of its span is best bounded whole.
_DENSE = 128
_FIRST_LOOK = 64
_MOST_STRINGS = 2048
# The work allowed for recognising free fermions, however small the budget.
_FERMION_WORK = 2e7
# A bound of 2**_USELESS/√m needs over 10¹² samples to say anything.
_USELESS = 20


@dataclass(frozen=True, eq=False)
class Cone:
    """Some traceless terms, the steps that can change them, and a span of all they can become."""

    terms: PauliSum
    steps: Sequence[Step]
    span: Span

    @cached_property
    def size(self) -> float:
        """The sum of the absolute coefficients, which bounds the operator norm."""
        return sum(map(abs, self.terms.values()))

    @cached_property
    def noisy(self) -> bool:
        """Whether a channel can change the terms."""
        return any(isinstance(step.part, Channel) for step in self.steps)


@dataclass(frozen=True, eq=False)
class Member:
    """A term whose cone has a given shape, with the wire that plays each qubit of the shape."""

    string: PauliString
    size: float
    wires: Sequence[int] | None

    def placed(self, strings: Sequence[PauliString]) -> list[PauliString]:
        """Move strings of the shape to the wires of this term."""
        if (wires := self.wires) is None:
            return list(strings)
        moved = cache(lambda mask: place((mask, 0), wires)[0])
        return [(moved(x), moved(z)) for x, z in strings]


@dataclass(frozen=True, eq=False)
class Shape:
    """A cone of one string with coefficient 1, whose functions cover those of each member."""

    cone: Cone
    members: list[Member] = field(default_factory=list)

    @property
    def size(self) -> float:
        """The sum of the members' absolute coefficients."""
        return sum(member.size for member in self.members)


def traceless(terms: PauliSum) -> PauliSum:
    """Drop the identity term."""
    return {string: value for string, value in terms.items() if string != IDENTITY}


def whole_cone(problem: Problem) -> Cone:
    """Give the cone of all traceless terms together."""
    return Cone(traceless(problem.measured), *problem.cone)


def middle_cone(problem: Problem) -> Cone:
    """Give the cone of one term, which stands for the others when work is predicted."""
    terms = list(traceless(problem.measured).items())
    string, value = terms[len(terms) // 2]
    return Cone({string: value}, *string_cone(problem.cone[0], [string]))


def term_cones(problem: Problem) -> list[Cone] | None:
    """Give a cone for each traceless term, or ``None`` if that is over the budget."""
    whole = whole_cone(problem)
    if len(whole.terms) < 2:
        return [whole] if whole.terms else []
    if len(whole.terms) > _DENSE * len(whole.span):
        return None
    middle = problem.fact(middle_cone)
    each = PYTHON_STEP * (2 * len(whole.steps) + len(middle.steps) * (20 + len(middle.span)))
    if not problem.budget("term_cones").affords(len(whole.terms) * each):
        problem.note_stop("finding each term's light cone")
        return None
    return [Cone({s: value}, *string_cone(whole.steps, [s])) for s, value in whole.terms.items()]


def is_local_sum(problem: Problem) -> bool:
    """Tell whether the observable's light cone is wide, and that of most of its weight is not."""
    width = len(problem.cone[1])
    if width <= _NARROW or len(problem.measured) < 2 or not (cones := problem.fact(term_cones)):
        return False
    return sum(cone.size * (len(cone.span) - _LOCAL * width) for cone in cones) <= 0


def term_shapes(problem: Problem) -> list[Shape]:
    """Group the ``term_cones``, if there are any, by their shapes. The heaviest come first."""
    shapes: dict[Hashable, Shape] = {}
    for cone in problem.fact(term_cones) or []:
        (string,) = cone.terms
        if (standard := _standard_form(string, cone.steps)) is None:
            own = Cone({string: 1.0}, cone.steps, cone.span)
            shapes[string] = Shape(own, [Member(string, cone.size, None)])
            continue
        local, steps, wires = standard
        angles = (step.part.angle for step in steps if isinstance(step.part, Rotation))
        key = local, tuple(s.axes for s in steps), tuple((a.offset, a.slopes) for a in angles)
        if key not in shapes:
            shapes[key] = Shape(Cone({local: 1.0}, *string_cone(steps, [local])))
        shapes[key].members.append(Member(string, cone.size, wires))
    return sorted(shapes.values(), key=lambda shape: -shape.size)


def _standard_form(
    string: PauliString, steps: Sequence[Step]
) -> tuple[PauliString, list[Step], list[int]] | None:
    """Renumber the wires and weights of a cone of rotations and Pauli noise; give the wires too.

    A Pauli error only negates some angles and the string. So the noise is left out, and in return
    every angle is free.
    """
    rotations = [(step, step.part.angle) for step in steps if isinstance(step.part, Rotation)]
    noise = sum(isinstance(step.part, Channel) and step.part.pauli for step in steps)
    if len(rotations) + noise < len(steps) or len(rotations) > _MOST_ROTATIONS:
        return None
    weights = [weight for _, angle in rotations for weight in angle.weights]
    free = bool(noise) or (
        len(set(weights)) == len(weights) and all(a.slopes for _, a in rotations)
    )
    if free:
        order = standard_order([(step.axes[0], angle) for step, angle in rotations])
        rotations = [rotations[j] for j in order]
    strings = [string, *(step.axes[0] for step, _ in rotations)]
    wires = sorted(
        bits(support(strings)), key=lambda j: [(x >> j & 1, z >> j & 1) for x, z in strings]
    )
    numbers: dict[Hashable, int] = {}
    local = []
    for step, angle in rotations:
        if free or angle.rest is not None:
            own = Angle(0.0, ((numbers.setdefault(step, len(numbers)), 1.0),))
        else:
            slopes = tuple((numbers.setdefault(w, len(numbers)), s) for w, s in angle.slopes)
            own = Angle(angle.offset, slopes).times(step.signs[0])
        axis = restrict(step.axes[0], wires)
        local.append(
            Step(Rotation(tuple(bits(support([axis]))), axis, own), step.gate, (axis,), (1,))
        )
    return restrict(string, wires), local, wires


def standard_order(rotations: Sequence[tuple[PauliString, Angle]]) -> list[int]:
    """Order rotations so that, among those that commute, the transpiler's order does not matter.

    A rotation's level is one more than that of any earlier one with which it anticommutes.
    """
    axes = [axis for axis, _ in rotations]
    levels: list[int] = []
    for index, row in enumerate(anticommutation(axes, axes)):
        levels.append(1 + max((levels[j] for j in bits(row & (1 << index) - 1)), default=0))
    return sorted(range(len(axes)), key=lambda j: (levels[j], rotations[j][1].weights))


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


def capacity(cone: Cone, work: float) -> int:
    """Bound ``Σ ⟨P⟩²`` in any state, over all that the terms of a unital cone can become."""
    steps, strings, span = cone.steps, cone.terms, cone.span
    least = (1 << sum(span.signature())) - 1
    if least <= 1:
        return least
    most = max(work, _FERMION_WORK) / STRING_COST
    if components := fermion_components(steps, strings, most):
        least = min(least, sum(part.copies * max(1, part.size // 2) for part in components))
    limit = work / (4 * PYTHON_STEP * (len(steps) + 1))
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
    # Any subset of free-fermion strings is free-fermion too. So look at the last few steps first,
    # which rule out most circuits cheaply, and then at more and more.
    while True:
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
    """Give the ``orbit`` bound for any samples: of all terms together, or apart if that is less."""
    cone, log2 = whole_cone(problem), -math.inf
    if cone.terms:
        log2 = math.log2(math.hypot(*cone.terms.values())) + _log2_root(cone, problem.work["orbit"])
    if len(cone.terms) > 1 and (scales := problem.fact(shape_scales)):
        apart = [math.log2(shape.size) + own for shape, own in scales.items()]
        log2 = min(log2, float(np.logaddexp2.reduce(apart)))
    return PowerLaw(log2, shift=abs(problem.constant))


def shape_scales(problem: Problem) -> dict[Shape, float]:
    """Bound ``log2(R·√m)`` for each of the ``term_shapes``, at size 1."""
    shapes = term_shapes(problem)
    total, work = sum(shape.size for shape in shapes), problem.work["orbit"] / 2
    return {s: _log2_root(s.cone, work * (s.size / total + 1 / len(shapes))) for s in shapes}


def _log2_root(cone: Cone, work: float) -> float:
    return math.log2(capacity(cone, work)) / 2
