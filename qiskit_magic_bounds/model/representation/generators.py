"""The generators of a circuit, in the form in which its Lie algebra is computed.

Commuting rotations that share a weight are merged into one generator, a sum of Pauli strings.
Counting them apart would give a larger algebra.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from qiskit_magic_bounds.model.array_expressions import CONSTANT, Formula
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.rounding import Multiples, net, proportional
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum


@dataclass(slots=True, eq=False)
class FixedRotation:
    """``exp(−i·angle·axis/2)``, at an angle that is not Clifford."""

    axis: PauliString
    angle: float


@dataclass(slots=True, eq=False)
class Generator:
    """The generator of one free angle, dressed through all Clifford gates before it.

    Attributes:
        terms: A sum of commuting strings, without the identity.
        layers: The layers, counted from 0, that hold one of its gates.
        loose: Whether it is one term of an evolution whose terms do not commute. The algebra is
            then only known to lie inside the one computed.
    """

    terms: PauliSum
    layers: tuple[int, ...]
    loose: bool = False


#: Generators and fixed rotations in the order in which they act. A generator ``G`` that comes
#: after the fixed rotations ``R₁, …, Rₖ`` is dressed to ``R₁† ⋯ Rₖ† G Rₖ ⋯ R₁``.
GeneratorSequence = list[Generator | FixedRotation]


# How far back, on average, a gate looks for others of its weight. Past it, they count apart.
_LOOK_BACK = 100

#: A step, its factor on the angle of its group, and its offset.
_Member = tuple[Step, float, float]


@dataclass(slots=True, eq=False)
class _Group:
    """Commuting steps that have been brought together, and that share one free angle."""

    key: Hashable
    members: list[_Member]
    loose: bool
    span: Span | None = None

    def axes(self) -> Sequence[PauliString]:
        return self.members[0][0].axes if self.span is None else self.span.basis

    def join(self, member: _Member) -> None:
        self.span = self.span or Span(self.axes())
        self.span.add(member[0].axes[0])
        self.members.append(member)


def strings_of(item: Generator | FixedRotation) -> Iterable[PauliString]:
    """Give a generator's strings, or a rotation's axis."""
    return item.terms if isinstance(item, Generator) else (item.axis,)


def generator_sequence(
    steps: list[Step], layer_of: Mapping[int, int], doubtful: Set[int] = frozenset()
) -> GeneratorSequence:
    """List the generators of an ansatz. Inputs count as free angles, and channels are left out.

    Args:
        steps: The ansatz.
        layer_of: The layer of each gate, by its index; 0 for those that are missing.
        doubtful: The weights that may be inputs. Their gates count apart, as those of inputs do,
            and may belong to the encoding, so the algebra is only known to lie inside this one.
    """
    sequence: GeneratorSequence = []
    for group in _grouped(steps, doubtful):
        step = group.members[0][0]
        layers = tuple(sorted({layer_of.get(s.gate.index, 0) for s, _, _ in group.members}))
        if group.key is not None:
            sequence += _merged(group, layers)
        elif isinstance(step.part, Evolution):
            sequence += [Generator({axis: 1.0}, layers, loose=True) for axis in step.axes]
        elif (angle := step.fixed_angle) is not None:
            sequence.append(FixedRotation(step.axes[0], angle))
    return sequence


def _merged(group: _Group, layers: tuple[int, ...]) -> GeneratorSequence:
    """Give a group's generator, and fixed rotations for the offsets that it cannot absorb."""
    factors: dict[PauliString, list[float]] = {}
    shifts: dict[PauliString, list[float]] = {}
    for step, factor, offset in group.members:
        axis, sign = step.axes[0], step.signs[0]
        factors.setdefault(axis, []).append(sign * factor)
        if offset:
            shifts.setdefault(axis, []).append(sign * offset)
    terms = {axis: net(values) for axis, values in factors.items()}
    if len(group.members) > 1:
        terms = {axis: value for axis, value in terms.items() if value}
    sequence: GeneratorSequence = [Generator(terms, layers, group.loose)] if terms else []
    offsets = {axis: value for axis, values in shifts.items() if (value := net(values))}
    # An offset about the generator itself is a shift of its angle.
    if len(terms) == 1:
        offsets.pop(next(iter(terms)), None)
    elif offsets and proportional(terms, offsets):
        return sequence
    return sequence + [FixedRotation(axis, offset) for axis, offset in offsets.items()]


def _split_angle(step: Step, multiples: Multiples) -> tuple[Hashable, float, float]:
    """Write a step's angle as ``factor · function + offset``, with a key for the function.

    Steps can be merged only if they share that key. It is ``None`` for all but free rotations.
    """
    if not isinstance(step.part, Rotation) or step.part.angle.fixed:
        return None, 0.0, 0.0
    angle = step.part.angle
    if angle.rest is None and len(angle.slopes) == 1:
        return *angle.slopes[0], angle.offset
    shape: dict[Hashable, float] = {weight: slope for weight, slope in angle.slopes if slope}
    if angle.rest is not None:
        # The rotations of one gate share their expression, so an input's need not be read.
        terms = {} if angle.inputs else Formula(angle.rest).terms()
        rest = {term: angle.scale * value.real for term, value in terms.items()}
        constant = rest.pop(CONSTANT, 0.0)
        if rest and all(rest.values()) and not any(value.imag for value in terms.values()):
            shape.update(rest.items())
            angle = angle.with_offset(angle.offset + constant)
        else:
            shape["whole", id(angle.rest)] = angle.scale
    first = multiples.first(shape)
    lead = next(iter(first), None)
    function = lead if len(first) == 1 else tuple(first.items())
    # An angle with an input is a free angle of its own gate.
    return (step.gate.index if angle.inputs else None, function), shape.get(lead, 1.0), angle.offset


def _grouped(steps: list[Step], doubtful: Set[int]) -> list[_Group]:
    groups: list[_Group] = []
    counts: Counter[Hashable] = Counter()
    looks = _LOOK_BACK * (len(steps) + 10_000)
    multiples = Multiples()
    for step in steps:
        key, factor, offset = _split_angle(step, multiples)
        if doubtful and isinstance(step.part, Rotation) and doubtful & {*step.part.angle.weights}:
            groups.append(_Group(step, [(step, factor, offset)], loose=True))
            continue
        shared = key is not None and key in counts
        if shared and looks > 0:
            home, looked = _bring_together(groups, step, key, counts[key])
            looks -= looked
            if home is not None:
                home.join((step, factor, offset))
                continue
            shared = False
        groups.append(_Group(key, [(step, factor, offset)], loose=shared))
        counts[key] += 1
    return groups


def _bring_together(
    groups: list[_Group], step: Step, key: Hashable, count: int
) -> tuple[_Group | None, int]:
    """Find the earliest group of ``key`` that ``step`` can join, and count the groups looked at.

    The groups that have to stay before the step are moved in front of that group.
    """
    before = Span(step.axes)
    stays: set[int] = set()
    home = None
    position = len(groups)
    while count:
        position -= 1
        group = groups[position]
        if group.span is not None and not stays:
            free = group.span.commutes(step.axes[0])
        else:
            free = all(map(before.commutes, group.axes()))
        if group.key == key:
            if not free:
                break
            home, count = position, count - 1
        elif not free:
            stays.add(position)
            for axis in group.axes():
                before.add(axis)
    looked = len(groups) - position
    if home is None:
        return None, looked
    joined = groups[home]
    order = sorted(range(home, len(groups)), key=lambda index: index not in stays)
    groups[home:] = [groups[index] for index in order]
    return joined, looked
