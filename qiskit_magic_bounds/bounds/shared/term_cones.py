"""The light cone of each term of the observable, and the shapes that those cones have in common.

The complexity of a sum is at most the sum of those of its terms. On a wide, shallow circuit each
term has a small cone, and most cones are copies of a few, so each shape is worked on once.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.arrays import anticommutation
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
