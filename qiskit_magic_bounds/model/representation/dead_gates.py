"""The instructions that leave an observable as it is, in any state.

The proofs are in ``docs/proofs/dead-weights.md``.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from itertools import groupby

import numpy as np
from qiskit.quantum_info import SparsePauliOp, random_statevector

from qiskit_magic_bounds.common.types import Complexes
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    CliffordAction,
    CliffordGate,
    CliffordPart,
    GatePart,
    LoweredGate,
    QuarterTurn,
    Rotation,
)
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.matrices import apply_matrix, apply_string, rotation_product
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, from_label, place, restrict

# A Clifford gate is in the frame already, so in a cone it acts as a Pauli channel does: it may
# change a string, and adds none.
_IN_FRAME = Channel((), np.eye(1))
#: The most qubits of an instruction that is multiplied out.
_WIDEST = 5
_ROUNDING = 1e-13


def dead_instructions(
    gates: Sequence[LoweredGate],
    num_qubits: int,
    strings: Sequence[PauliString],
    staying: Collection[int],
) -> set[int]:
    """Give the positions of instructions without which ``strings`` have the same expectations.

    None is in ``staying``, which must hold the measurements.
    """
    live = _in_cone(gates, num_qubits, strings)
    dead = set()
    later: dict[int, list[_Block]] = defaultdict(list)  # what is kept on each wire, the last first
    rng = random.Random(0)
    for position, group in groupby(reversed(gates), key=lambda gate: gate.instruction):
        block = _Block(position, list(group)[::-1], rng)
        if position not in staying:
            met = (other for wire in block.wires for other in reversed(later[wire]))
            if position not in live or (all(map(block.commutes, met)) and block.keeps(strings)):
                dead.add(position)
                continue
            following, *others = {later[wire][-1] if later[wire] else None for wire in block.wires}
            adjacent = following and not others and following.position not in staying
            if following and adjacent and block.undoes(following):
                dead |= {position, following.position}
                for wire in block.wires:
                    later[wire].pop()
                continue
        for wire in block.wires:
            later[wire].append(block)
    return dead


def _in_cone(
    gates: Sequence[LoweredGate], num_qubits: int, strings: Sequence[PauliString]
) -> set[int]:
    """Give the instructions with a part, Clifford or not, in the light cone of the strings."""
    frame, steps = CliffordFrame(num_qubits), []
    for gate in gates:
        for part in gate.parts:
            if not isinstance(part, CliffordPart):
                steps.append(frame.step(part, gate))
                continue
            if isinstance(part, QuarterTurn):
                terms = [part.axis]
            else:
                terms = [place(term, part.qubits) for term in _expansion(part.action)]
            axes, signs = zip(*map(frame.pull, terms), strict=True)
            steps.append(Step(_IN_FRAME, gate, axes, signs))
            frame.apply(part)
    measured = [frame.pull(string)[0] for string in strings]
    return {step.gate.instruction for step in string_cone(steps, measured)[0]}


@cache
def _expansion(action: CliffordAction) -> list[PauliString]:
    return list(map(from_label, SparsePauliOp.from_operator(action.matrix).paulis.to_labels()))


@cache
def _generic_state(width: int) -> Complexes:
    return np.asarray(random_statevector(2**width, seed=0).data[:, None])


class _Block:
    """An instruction as a matrix, with a random number for each angle that is not bound."""

    def __init__(self, position: int, gates: list[LoweredGate], rng: random.Random) -> None:
        self.position = position
        self.wires = sorted({wire for gate in gates for wire in gate.qubits})
        self.parts: list[GatePart] = []
        for gate in gates:
            if gate.name == "measure" and gate.parts:  # what commutes with Z commutes with it
                self.parts.append(Rotation(gate.qubits, (0, 1 << gate.qubits[0]), Angle(1.0)))
            else:
                self.parts += gate.parts
        self._values: dict[object, float] = defaultdict(lambda: rng.uniform(0.3, 1.3))

    def commutes(self, other: _Block) -> bool:
        match self.parts, other.parts:
            case _, []:
                return True
            case [Rotation(axis=first)], [Rotation(axis=second)]:
                return not anticommute(first, second)
        if self.matrix is None or other.matrix is None:
            return False
        wires = sorted({*self.wires, *other.wires})
        ours = self.matrix, list(map(wires.index, self.wires))
        theirs = other.matrix, list(map(wires.index, other.wires))
        state = _generic_state(len(wires))
        return _close(
            apply_matrix(*ours, apply_matrix(*theirs, state)),
            apply_matrix(*theirs, apply_matrix(*ours, state)),
        )

    def keeps(self, strings: Sequence[PauliString]) -> bool:
        if (matrix := self.matrix) is None:
            return False
        state = _generic_state(len(self.wires))
        return all(
            _close(matrix @ apply_string(local, state), apply_string(local, matrix @ state))
            for local in {restrict(string, self.wires) for string in strings}
        )

    def undoes(self, other: _Block) -> bool:
        if self.wires != other.wires or self.matrix is None or other.matrix is None:
            return False
        return is_identity(other.matrix @ self.matrix)

    @cached_property
    def matrix(self) -> Complexes | None:
        if len(self.wires) > _WIDEST:
            return None
        matrix = np.eye(2 ** len(self.wires), dtype=complex)
        for part in self.parts:
            if isinstance(part, CliffordGate):
                local = list(map(self.wires.index, part.qubits))
                matrix = apply_matrix(part.action.matrix, local, matrix)
                continue
            if isinstance(part, QuarterTurn):
                angle = part.turns * math.pi / 2
            elif isinstance(part, Rotation):
                angle = self._generic(part.angle)
            else:
                return None
            matrix = rotation_product([(restrict(part.axis, self.wires), angle)], matrix)
        return matrix

    def _generic(self, angle: Angle) -> float:
        """Draw each term anew unless it recurs up to its sign, so that no small slope hides it."""
        terms: list[tuple[object, float]] = [*angle.slopes]
        if angle.rest is not None:
            terms.append((("rest", id(angle.rest)), angle.scale))
        drawn = (math.copysign(self._values[name, abs(slope)], slope) for name, slope in terms)
        return angle.offset + sum(drawn)


def _close(first: Complexes, second: Complexes) -> bool:
    return bool(np.abs(first - second).max() < _ROUNDING)


def is_identity(matrix: Complexes) -> bool:
    """Tell whether a unitary is a multiple of the identity."""
    return _close(matrix, matrix[0, 0] * np.eye(len(matrix)))
