"""Merging of fixed rotations, which undoes what synthesis does to Clifford gates.

At optimisation levels 2 and 3, Qiskit writes Clifford blocks with arbitrary angles that cancel
only some gates later, often on another wire. In the Clifford frame those rotations share an axis,
or lie in the three axes of one qubit, so they can be pulled together and multiplied out.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from qiskit_magic_bounds.model.representation.angles import CLIFFORD_TOLERANCE, Angle, quarter_turns
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    CLIFFORD_KINDS,
    CliffordPart,
    GatePart,
    LoweredGate,
    Rotation,
    rotation_parts,
)
from qiskit_magic_bounds.pauli.components import DisjointSets
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, support


def merge_fixed(
    gates: list[LoweredGate], num_qubits: int, frozen: Collection[int] = ()
) -> tuple[list[LoweredGate], set[int]]:
    """Merge the fixed rotations of all gates but those whose indices are in ``frozen``.

    Returns:
        An equal circuit, which is ``gates`` itself if nothing merged; and the indices of the gates
        that were merged into something that is not Clifford.
    """
    fixed = sum(isinstance(p, Rotation) and p.angle.fixed for gate in gates for p in gate.parts)
    if fixed < 2:
        return gates, set()
    merger = _Merger(num_qubits)
    for gate in gates:
        early = _followed(gate.parts) if len(gate.parts) > 2 else ()
        for part in gate.parts:
            merger.add(part, gate, gate.index not in frozen, may_pull=part not in early)
    roots = {merger.merged.find(step.gate.index) for step in merger.steps if step is not None}
    blended = {j for j in merger.merged.parent if merger.merged.find(j) in roots}
    return [merger.rewrite(gate) for gate in gates] if merger.replaced else gates, blended


def _followed(parts: Sequence[GatePart]) -> set[GatePart]:
    """Find the parts that a fixed rotation follows on their one wire, and will pull anyway."""
    found: set[GatePart] = set()
    wires = None
    for part in reversed(parts):
        fixed = isinstance(part, Rotation) and part.angle.fixed
        if part.qubits == wires and (fixed or type(part) in CLIFFORD_KINDS):
            found.add(part)
        else:
            wires = part.qubits if fixed and len(part.qubits) == 1 else None
    return found


class _Merger:
    def __init__(self, num_qubits: int) -> None:
        self.frame = CliffordFrame(num_qubits)
        self.steps: list[Step | None] = []  # None where a rotation was pulled forward
        self.movable: dict[PauliString, list[int]] = {}  # positions in steps, by axis
        self.replaced: dict[GatePart, tuple[GatePart, ...]] = {}
        self.merged = DisjointSets()  # the indices of the gates that were merged together

    def add(
        self, part: GatePart, gate: LoweredGate, may_move: bool, *, may_pull: bool = True
    ) -> None:
        if isinstance(part, CliffordPart):
            self.frame.apply(part)
            return
        step = self.frame.step(part, gate)
        if may_move and isinstance(part, Rotation) and part.angle.fixed:
            if may_pull and self._pull_into(part, gate):
                return
            self.movable.setdefault(step.axes[0], []).append(len(self.steps))
        self.steps.append(step)

    def rewrite(self, gate: LoweredGate) -> LoweredGate:
        if not any(part in self.replaced for part in gate.parts):
            return gate
        parts = (self.replaced.get(part, (part,)) for part in gate.parts)
        return self.rewrite(gate.with_parts(sum(parts, ())))

    def _pull_into(self, rotation: Rotation, gate: LoweredGate) -> bool:
        """Multiply earlier rotations into this one, if that leaves fewer; tell whether it did."""
        bit = 1 << rotation.qubits[0]
        local = [(bit, 0), (bit, bit), (0, bit)] if len(rotation.qubits) == 1 else [rotation.axis]
        axes = {axis: (j, sign) for j, (axis, sign) in enumerate(map(self.frame.pull, local))}
        pulled = self._reachable(axes)
        if not pulled:
            return False
        turns = [
            (axes[step.axes[0]][0], axes[step.axes[0]][1] * (step.fixed_angle or 0.0))
            for step in pulled.values()
        ]
        turns.append((local.index(rotation.axis), rotation.angle.offset))
        if len({axis for axis, _ in turns}) == 1:
            turns = [(turns[0][0], sum(angle for _, angle in turns))]
        else:
            turns = shortest(turns)
        if sum(bool(quarter_turns(angle)[1]) for _, angle in turns) > len(pulled):
            return False
        for position, step in pulled.items():
            self.steps[position] = None
            self.movable[step.axes[0]].pop()
            self.replaced[step.part] = ()
            self.merged.unite(gate.index, step.gate.index)
        lowered = (rotation_parts(rotation.qubits, local[j], Angle(angle)) for j, angle in turns)
        self.replaced[rotation] = sum(lowered, ())
        for part in self.replaced[rotation]:
            self.add(part, gate, True, may_pull=False)
        return True

    def _reachable(self, axes: Collection[PauliString]) -> dict[int, Step]:
        """Find the movable rotations about ``axes`` that can be brought to the end, in order."""
        found: list[tuple[int, Step]] = []
        left = {axis: len(self.movable[axis]) for axis in axes if self.movable.get(axis)}
        position, reach = len(self.steps), support(left)
        while left:
            position -= 1
            if (step := self.steps[position]) is None:
                continue
            axis = step.axes[0]
            if not (axis[0] | axis[1]) & reach and len(step.axes) == 1:
                continue
            if axis in left and self.movable[axis][left[axis] - 1] == position:
                found.append((position, step))
                left[axis] -= 1
                if not left[axis]:
                    del left[axis]
                continue
            for blocked in {a for a in left for b in step.axes if anticommute(a, b)}:
                count = left.pop(blocked)
                if step.fixed_angle is None:  # this step never goes away
                    del self.movable[blocked][:count]
        return dict(reversed(found))


#: An axis (0, 1, 2 for X, Y, Z) and an angle.
AxisAngle = tuple[int, float]

_Matrix = list[list[float]]


def shortest(turns: list[AxisAngle]) -> list[AxisAngle]:
    """Rewrite one qubit's rotations, in the order in which they act, with few non-Clifford ones."""
    matrix = _product(turns)
    result: list[AxisAngle] = []
    # Each Givens rotation below uses what zeros there are, and leaves more of them.
    for _ in range(3):
        zeros = [[j for j in range(3) if abs(row[j]) < CLIFFORD_TOLERANCE] for row in matrix]
        fixed = [i for i in range(3) if len(zeros[i]) == 2]
        if len(fixed) > 1:
            break
        if fixed:
            row, axis = (fixed[0] + 1) % 3, 3 - sum(zeros[fixed[0]])
        elif any(zeros):
            row, axis = next((i, found[0]) for i, found in enumerate(zeros) if found)
        else:
            row, axis = min(range(3), key=lambda i: abs(matrix[i][2])), 2
        angle = math.atan2(-matrix[row][(axis + 2) % 3], matrix[row][(axis + 1) % 3])
        result.append((axis, angle))
        _turn_first(matrix, axis, -angle)
    return result + _clifford_words()[_rounded(matrix)]


def _turn_first(matrix: _Matrix, axis: int, angle: float) -> None:
    """Multiply a rotation matrix on the right by the rotation about ``axis``."""
    cos, sin, j, k = math.cos(angle), math.sin(angle), (axis + 1) % 3, (axis + 2) % 3
    for row in matrix:
        row[j], row[k] = cos * row[j] + sin * row[k], cos * row[k] - sin * row[j]


def _product(turns: list[AxisAngle]) -> _Matrix:
    matrix = [[float(i == j) for j in range(3)] for i in range(3)]
    for axis, angle in reversed(turns):
        _turn_first(matrix, axis, angle)
    return matrix


def _rounded(matrix: Iterable[list[float]]) -> tuple[int, ...]:
    return tuple(round(entry) for row in matrix for entry in row)


@cache
def _clifford_words() -> dict[tuple[int, ...], list[AxisAngle]]:
    """Spell each of the 24 Clifford rotations with at most two rotations about the axes."""
    singles = [[(axis, turns * math.pi / 2)] for axis in range(3) for turns in (1, 2, 3)]
    words = [[], *singles, *(first + second for first in singles for second in singles)]
    return {_rounded(_product(word)): word for word in reversed(words)}
