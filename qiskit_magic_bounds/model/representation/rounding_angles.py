"""Which angles can be rounded to Clifford angles, and how far that can move the outputs.

In the Clifford frame, rounding an angle deletes its steps and leaves all others as they are. The
proofs are in ``docs/proofs/rounding-angles.md``.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution, Rotation
from qiskit_magic_bounds.pauli.matrices import spectrum_range
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    PauliString,
    PauliSum,
    anticommute,
    bits,
    pack,
    support,
    unpack,
)
from qiskit_magic_bounds.quantity import Quantity

#: How often the cones are found anew, after roundings that may have shrunk them.
_ROUNDS = 12


def round_angles(
    steps: Sequence[Step],
    outputs: Sequence[PauliSum],
    remainders: Mapping[int, float],
    tolerance: float,
    dead: Collection[int] = (),
) -> list[tuple[int, Quantity]]:
    """Choose weights to move from their remainders to 0, the cheapest first.

    Args:
        steps: The circuit. Each of the weights is alone in the angles that hold it.
        outputs: The observables, in the Clifford frame.
        remainders: The value of each weight that may be moved.
        tolerance: The most by which any output may change, in any state.
        dead: Weights on which no output depends.

    Returns:
        The weights, each with a bound on the change once it and all before it have been moved.
    """
    costs = _Costs(steps, outputs, remainders, dead)
    chosen: dict[int, Quantity] = {}
    grew = True
    for round_ in range(_ROUNDS + 1):
        cost = costs.after(chosen)
        spent = sum((cost[weight] for weight in chosen), np.zeros(len(outputs)))
        if chosen:
            chosen[next(reversed(chosen))] = Quantity.upper(spent.max())
        if round_ == _ROUNDS or not grew:
            break
        grew = False
        for weight in sorted(cost.keys() - chosen.keys(), key=lambda j: (cost[j].max(), j)):
            total = spent + cost[weight]
            if (error := Quantity.upper(total.max())).value <= tolerance:
                chosen[weight], spent, grew = error, total, True
    return list(chosen.items())


def _half_range(terms: PauliSum) -> float:
    # A large identity term would round the difference.
    low, high = spectrum_range({**terms, IDENTITY: 0.0})
    return (high - low) / 2


@dataclass
class _Move:
    """Neighbouring steps of one weight that commute, and so are rounded at once."""

    weight: int
    mask: int
    turns: PauliSum

    @property
    def chord(self) -> float:
        """The most by which the move changes an observable whose eigenvalues lie in [−1, 1]."""
        return 2 * math.sin(min(_half_range(self.turns), math.pi) / 2)


class _Costs:
    """What each rounding can change in each output.

    A set of axes is a mask, whose lowest bit is that of the last step.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        outputs: Sequence[PauliSum],
        remainders: Mapping[int, float],
        dead: Collection[int],
    ) -> None:
        self._outputs, self._weights = outputs, list(remainders)
        self._half_ranges = list(map(_half_range, outputs))
        axes: list[PauliString] = []
        masks: list[int] = []  # for each axis, all those of its step
        self._moves: list[_Move] = []
        for step in reversed(steps):
            if isinstance(step.part, Channel) and step.part.pauli:  # it turns no string
                continue
            mask = (1 << len(step.axes)) - 1 << len(axes)
            self._add_to_moves(step, mask, remainders)
            axes += step.axes
            masks += [mask] * len(step.axes)
        self._chords = [0.0 if move.weight in dead else move.chord for move in self._moves]
        self._move_of = np.full(len(axes), -1)
        for j, move in enumerate(self._moves):
            self._move_of[list(bits(move.mask))] = j
        # For each qubit, the axes with an X part there; then those with a Z part.
        width = support(axes).bit_length()
        self._columns = [
            dict(enumerate(pack(unpack([axis[side] for axis in axes], width).T))) for side in (0, 1)
        ]
        # An axis in a cone brings in the rest of its step, and the earlier axes that it can turn.
        self._brought = [
            mask | self._anticommuting(axis) >> j << j
            for j, (axis, mask) in enumerate(zip(axes, masks, strict=True))
        ]

    def after(self, rounded: Collection[int]) -> dict[int, Floats]:
        """Give each weight's cost by output, in the circuit in which ``rounded`` are Clifford."""
        gone = sum(move.mask for move in self._moves if move.weight in rounded)
        strings = {string for terms in self._outputs for string in terms}
        seen = {string: self._moves_in_cone(string, gone) for string in strings}
        table = np.zeros((len(self._outputs), len(self._moves)))
        for row, terms, half_range in zip(table, self._outputs, self._half_ranges, strict=True):
            for string, value in terms.items():
                row[seen[string]] += abs(value)
            np.minimum(row, half_range, out=row)
        costs = {weight: np.zeros(len(table)) for weight in self._weights}
        for move, column in zip(self._moves, (table * self._chords).T, strict=True):
            costs[move.weight] += column
        return costs

    def _add_to_moves(self, step: Step, mask: int, remainders: Mapping[int, float]) -> None:
        part, axis = step.part, step.axes[0]
        if not (isinstance(part, Rotation | Evolution) and part.angle.slopes):
            return
        weight, slope = part.angle.slopes[0]
        if weight not in remainders:
            return
        # An evolution counts as the worst rotation, since a product formula may overshoot.
        turn = math.pi if isinstance(part, Evolution) else slope * remainders[weight]
        last = self._moves[-1] if self._moves else None
        if (
            last is None
            or last.weight != weight
            or not last.mask << 1 & mask
            or any(anticommute(axis, other) for other in last.turns)
        ):
            self._moves.append(last := _Move(weight, 0, {}))
        last.mask |= mask
        last.turns[axis] = last.turns.get(axis, 0.0) + step.signs[0] * turn

    def _moves_in_cone(self, string: PauliString, gone: int) -> Indices:
        cone, passed = self._anticommuting(string), gone
        while waiting := cone & ~passed:
            latest = waiting & -waiting
            cone |= self._brought[latest.bit_length() - 1]
            passed |= latest
        moves = np.unique(self._move_of[unpack([cone], len(self._move_of))[0]])
        return moves[moves >= 0]

    def _anticommuting(self, string: PauliString) -> int:
        mask = 0
        for columns, half in zip(self._columns, string[::-1], strict=True):
            for qubit in bits(half):
                mask ^= columns.get(qubit, 0)
        return mask
