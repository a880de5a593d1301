"""Half turns of weights that leave a model as it is, and so need no place in a code.

Adding π to a Pauli rotation inserts its Pauli string. Moved to the end of the circuit, the string
reverses each later rotation that it anticommutes with, and vanishes if it commutes with the
observables. Where it does not, half turns of later weights can often cancel it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from qiskit_magic_bounds.bounds.certificates.code import Fold
from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.commutation import anticommutation
from qiskit_magic_bounds.pauli.strings import PauliString, bits

_MOST_STEPS = 4096


def half_turn_folds(
    steps: Sequence[Step], measured: Sequence[PauliString], position: Mapping[int, int]
) -> tuple[Fold, ...]:
    """Give a fold for each weight whose half turn can be undone by later weights, in order.

    Args:
        steps: The steps that can affect the observables.
        measured: Strings whose products include all those of the observables.
        position: For each weight of the model that is coded, its position in a code word.
    """
    if len(steps) > _MOST_STEPS:
        return ()
    free: list[PauliString] = []
    weights: list[int] = []
    # Strings that no symmetry may reverse, each after the number of free rotations before it.
    rigid: list[tuple[int, PauliString]] = []
    for step, weight in zip(steps, _own_weights(steps), strict=True):
        if weight is None:
            rigid += [(len(free), axis) for axis in step.axes]
        elif weight in position:
            free.append(step.axes[0])
            weights.append(position[weight])
    rigid += [(len(free), string) for string in measured]
    clashes = anticommutation(free, [string for _, string in rigid])
    reversals = anticommutation(free, free)
    folds = []
    basis: dict[int, tuple[int, int, int]] = {}
    for j in reversed(range(len(free))):
        passed = sum(before <= j for before, _ in rigid)
        clash, shifted, flipped = clashes[j] >> passed << passed, 1 << j, reversals[j] >> j << j
        while other := basis.get(clash.bit_length()):
            clash, shifted, flipped = clash ^ other[0], shifted ^ other[1], flipped ^ other[2]
        if clash:
            basis[clash.bit_length()] = clash, shifted, flipped
        else:
            lists = ([weights[k] for k in bits(mask)] for mask in (flipped, shifted))
            folds.append(Fold(weights[j], *lists))
    return tuple(reversed(folds))


def _own_weights(steps: Sequence[Step]) -> Iterator[int | None]:
    """Yield a step's weight if it is a rotation by a multiple of it, and no other step has it."""
    angles = [s.part.angle for s in steps if isinstance(s.part, Rotation | Evolution)]
    uses = Counter(weight for angle in angles for weight in angle.weights)
    for step in steps:
        angle = step.part.angle if isinstance(step.part, Rotation) else None
        if angle and angle.rest is None and not angle.offset and len(angle.slopes) == 1:
            yield angle.weights[0] if uses[angle.weights[0]] == 1 else None
        else:
            yield None
