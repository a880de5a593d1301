"""The generators of an ansatz, with gates that share a weight merged into one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping

from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.generators import FixedRotation, Generator, GeneratorSequence
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliSum

# How far back, on average, a gate looks for others of its weight. Past it, they count apart.
_LOOK_BACK = 100


class _Group:
    """Commuting steps that have been brought together, each with its factor on their one angle."""

    __slots__ = ("key", "loose", "members", "span")

    def __init__(self, key: Hashable, step: Step, factor: float, loose: bool = False) -> None:
        self.key, self.loose = key, loose
        self.members = [(step, factor)]
        self.span: Span | None = None

    def axes(self) -> tuple[tuple[int, int], ...] | list[tuple[int, int]]:
        return self.members[0][0].axes if self.span is None else self.span.basis

    def join(self, step: Step, factor: float) -> None:
        self.span = self.span or Span(self.axes())
        self.span.add(step.axes[0])
        self.members.append((step, factor))


def generator_sequence(steps: list[Step], layer_of: Mapping[int, int]) -> GeneratorSequence:
    """List the generators of an ansatz. Inputs count as free angles, and channels are left out.

    Args:
        steps: The ansatz.
        layer_of: The layer of each gate, by its index; 0 for those that are missing.
    """
    sequence: GeneratorSequence = []
    for group in _grouped(steps):
        step = group.members[0][0]
        layers = tuple(sorted({layer_of.get(s.gate.index, 0) for s, _ in group.members}))
        if group.key is not None:
            sequence += _merged(group, layers)
        elif isinstance(step.part, Evolution):
            sequence += [Generator({axis: 1.0}, layers, loose=True) for axis in step.axes]
        elif (angle := step.fixed_angle) is not None:
            sequence.append(FixedRotation(step.axes[0], angle))
    return sequence


def _merged(group: _Group, layers: tuple[int, ...]) -> GeneratorSequence:
    terms: PauliSum = {}
    offsets: PauliSum = {}
    for step, factor in group.members:
        assert isinstance(step.part, Rotation)
        axis, sign = step.axes[0], step.signs[0]
        terms[axis] = terms.get(axis, 0.0) + sign * factor
        if step.part.angle.offset:
            offsets[axis] = offsets.get(axis, 0.0) + sign * step.part.angle.offset
    if len(group.members) > 1:
        terms = {axis: value for axis, value in terms.items() if value}
    sequence: GeneratorSequence = [Generator(terms, layers, group.loose)] if terms else []
    for axis, offset in offsets.items():
        # An offset about the generator's only string is a shift of its angle.
        if offset and (len(terms) != 1 or axis not in terms):
            sequence.append(FixedRotation(axis, offset))
    return sequence


def _key(step: Step) -> tuple[Hashable, float]:
    """Give what steps must share to be merged, and this step's factor on it."""
    if not isinstance(step.part, Rotation) or step.part.angle.fixed:
        return None, 0.0
    angle = step.part.angle
    if angle.rest is None and len(angle.slopes) == 1:
        return angle.slopes[0]
    lead = angle.slopes[0][1] if angle.slopes else angle.scale
    shape = tuple((weight, slope / lead) for weight, slope in angle.slopes)
    rest = None if angle.rest is None else (str(angle.rest), angle.nonlinear, angle.scale / lead)
    # An angle with an input is a free angle of its own gate.
    return (step.gate.index if angle.inputs else None, rest, shape), lead


def _grouped(steps: list[Step]) -> list[_Group]:
    groups: list[_Group] = []
    counts: Counter[Hashable] = Counter()
    looks = _LOOK_BACK * (len(steps) + 10_000)
    for step in steps:
        key, factor = _key(step)
        shared = key is not None and key in counts
        if shared and looks > 0:
            home, looked = _bring_together(groups, step, key, counts[key])
            looks -= looked
            if home is not None:
                home.join(step, factor)
                continue
            shared = False
        groups.append(_Group(key, step, factor, loose=shared))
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
