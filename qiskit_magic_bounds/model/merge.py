"""Merging of fixed rotations, which undoes what synthesis does to Clifford gates.

At optimisation levels 2 and 3, Qiskit writes Clifford blocks with arbitrary angles that cancel
only some gates later, often on another wire. In the Clifford frame those rotations share an axis,
or lie in the three axes of one qubit, so they can be pulled together and multiplied out.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from qiskit_magic_bounds.model.angles import Angle, quarter_turns
from qiskit_magic_bounds.model.bloch import shortest
from qiskit_magic_bounds.model.frame import Frame, Step
from qiskit_magic_bounds.model.parts import (
    CliffordPart,
    Gate,
    Part,
    Rotation,
    rotation_parts,
)
from qiskit_magic_bounds.model.runs import collapse_clifford_runs
from qiskit_magic_bounds.pauli.forest import find_root
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, support


@dataclass(frozen=True)
class Merged:
    """An equal circuit with fewer fixed rotations.

    Attributes:
        gates: The circuit; the list that was passed, if nothing merged.
        blended: The indices of the gates that were merged into something that is not Clifford.
    """

    gates: list[Gate]
    blended: frozenset[int]


def merge_fixed(gates: list[Gate], num_qubits: int, frozen: Collection[int] = ()) -> Merged:
    """Merge the fixed rotations of all gates but those whose indices are in ``frozen``."""
    fixed = sum(isinstance(p, Rotation) and p.angle.fixed for gate in gates for p in gate.parts)
    if fixed < 2:
        return Merged(gates, frozenset())
    merger = _Merger(num_qubits)
    for gate in gates:
        for part in gate.parts:
            merger.add(part, gate, gate.index not in frozen)
    survivors = [step for step in merger.steps if step is not None]
    roots = {find_root(merger.parent, step.gate.index) for step in survivors}
    blended = frozenset(
        index for index in merger.parent if find_root(merger.parent, index) in roots
    )
    if merger.replaced:
        gates = [merger.rewrite(gate) for gate in gates]
    return Merged(collapse_clifford_runs(gates, survivors, num_qubits), blended)


class _Merger:
    def __init__(self, num_qubits: int) -> None:
        self.frame = Frame(num_qubits)
        self.steps: list[Step | None] = []  # None where a rotation was pulled forward
        self.movable: dict[PauliString, list[int]] = {}  # positions in steps, by axis
        self.replaced: dict[Part, tuple[Part, ...]] = {}
        self.parent: dict[int, int] = {}  # a union-find forest of the gates merged together

    def add(self, part: Part, gate: Gate, may_move: bool, *, may_pull: bool = True) -> None:
        if isinstance(part, CliffordPart):
            self.frame.apply(part)
            return
        step = self.frame.step(part, gate)
        if may_move and isinstance(part, Rotation) and part.angle.fixed:
            if may_pull and self._pull_into(part, gate):
                return
            self.movable.setdefault(step.axes[0], []).append(len(self.steps))
        self.steps.append(step)

    def rewrite(self, gate: Gate) -> Gate:
        if not any(part in self.replaced for part in gate.parts):
            return gate
        parts = (self.replaced.get(part, (part,)) for part in gate.parts)
        return self.rewrite(gate.with_parts(sum(parts, ())))

    def _pull_into(self, rotation: Rotation, gate: Gate) -> bool:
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
        root = find_root(self.parent, gate.index)
        self.parent[root] = root
        for position, step in pulled.items():
            self.steps[position] = None
            self.movable[step.axes[0]].pop()
            self.replaced[step.part] = ()
            self.parent[find_root(self.parent, step.gate.index)] = root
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
