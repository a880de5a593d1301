"""Which angles can be rounded to Clifford angles, and how far that can move the outputs.

In the Clifford frame, rounding an angle deletes its steps and leaves all others as they are. The
proofs are in ``docs/proofs/rounding-angles.md``.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.matrices import spectrum_range
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum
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
        steps: The circuit. The weights are in rotations only, and alone in their angles.
        outputs: The observables, in the Clifford frame.
        remainders: The value of each weight that may be moved.
        tolerance: The most by which any output may change, in any state.
        dead: Weights on which no output depends.

    Returns:
        The weights, each with a bound on the change once it and all before it have been moved.
    """
    moves: dict[Step, tuple[int, float]] = {}  # each step's weight, and the chord of its turn
    for step in steps:
        if isinstance(step.part, Rotation) and step.part.angle.slopes:
            weight, slope = step.part.angle.slopes[0]
            if weight in remainders:
                turn = min(abs(slope * remainders[weight]), math.pi)
                moves[step] = weight, 0.0 if weight in dead else 2 * math.sin(turn / 2)
    half_ranges = list(map(_half_range, outputs))
    cones = {string: steps for terms in outputs for string in terms}
    chosen: dict[int, Quantity] = {}
    grew = True
    for round_ in range(_ROUNDS + 1):
        # Rounding only shrinks a cone, so the last one holds the next.
        gone = {step for step, (weight, _) in moves.items() if weight in chosen}
        cones = {string: string_cone(cone, [string], gone)[0] for string, cone in cones.items()}
        cost = {weight: np.zeros(len(outputs)) for weight in remainders}
        for output, terms in enumerate(outputs):
            sizes: dict[Step, float] = defaultdict(float)  # of the terms whose cone holds the step
            for string, value in terms.items():
                for step in cones[string]:
                    sizes[step] += abs(value)
            for step, (weight, chord) in moves.items():
                cost[weight][output] += chord * min(sizes[step], half_ranges[output])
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
