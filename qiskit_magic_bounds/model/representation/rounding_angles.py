"""Which angles can be rounded to Clifford angles, and how far that can move the outputs.

In the Clifford frame, rounding an angle deletes its steps and leaves all others as they are. The
proofs are in ``docs/proofs/rounding-angles.md``.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.matrices import spectrum_range
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum, anticommute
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
    moves = _moves(steps, remainders)
    chords = [0.0 if move.weight in dead else move.chord for move in moves]
    half_ranges = np.array([_half_range(terms) for terms in outputs])
    cones = {string: steps for terms in outputs for string in terms}
    chosen: dict[int, Quantity] = {}
    grew = True
    for round_ in range(_ROUNDS + 1):
        # Rounding only shrinks a cone, so the last one holds the next.
        gone = {step for move in moves if move.weight in chosen for step in move.steps}
        cones = {string: string_cone(cone, [string], gone)[0] for string, cone in cones.items()}
        sizes = np.minimum(_sizes_seen(moves, outputs, cones), half_ranges)
        cost = {weight: np.zeros(len(outputs)) for weight in remainders}
        for move, chord, size in zip(moves, chords, sizes, strict=True):
            cost[move.weight] += chord * size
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
    steps: list[Step]
    turns: PauliSum

    @property
    def chord(self) -> float:
        """The most by which the move changes an observable whose eigenvalues lie in [−1, 1]."""
        return 2 * math.sin(min(_half_range(self.turns), math.pi) / 2)


def _moves(steps: Sequence[Step], remainders: Mapping[int, float]) -> list[_Move]:
    moves: list[_Move] = []
    for j, step in enumerate(steps):
        part, axis = step.part, step.axes[0]
        if not (isinstance(part, Rotation | Evolution) and part.angle.slopes):
            continue
        weight, slope = part.angle.slopes[0]
        if weight not in remainders:
            continue
        follows = moves and moves[-1].weight == weight and moves[-1].steps[-1] is steps[j - 1]
        if not follows or any(anticommute(axis, other) for other in moves[-1].turns):
            moves.append(_Move(weight, [], {}))
        # An evolution counts as the worst rotation, since a product formula may overshoot.
        turn = math.pi if isinstance(part, Evolution) else slope * remainders[weight]
        move = moves[-1]
        move.steps.append(step)
        move.turns[axis] = move.turns.get(axis, 0.0) + step.signs[0] * turn
    return moves


def _sizes_seen(
    moves: list[_Move], outputs: Sequence[PauliSum], cones: Mapping[PauliString, Sequence[Step]]
) -> Floats:
    """For each move and output, add up the sizes of the terms whose cones hold the move."""
    move_of = {step: j for j, move in enumerate(moves) for step in move.steps}
    seen = {s: list({move_of[step] for step in cones[s] if step in move_of}) for s in cones}
    sizes = np.zeros((len(moves), len(outputs)))
    for output, terms in enumerate(outputs):
        for string, value in terms.items():
            sizes[seen[string], output] += abs(value)
    return sizes
