"""A code for weight vectors, fixed by the circuit alone.

The code is a prior: the probabilities ``exp(−nats)`` of all vectors sum to at most 1. Giving each
vector that share of ``δ`` makes one guarantee hold for all of them at once. This is the PAC-Bayes
bound for a posterior on one point, or Occam's razor (Langford, JMLR 6, 273, Section 4).

A weight is written in turns of its period. Its *level* is the number of binary digits that it has
after the point: 0 for a whole turn, 1 for a half, 2 for an odd quarter.

Half turns of weights that leave a model as it is, and so need no place in a code.

Adding π to a Pauli rotation inserts its Pauli string. Moved to the end of the circuit, the string
reverses each later rotation that it anticommutes with, and vanishes if it commutes with the
observables. Where it does not, half turns of later weights can often cancel it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.pauli.arrays import anticommutation
from qiskit_magic_bounds.pauli.span import Echelon
from qiskit_magic_bounds.pauli.strings import PauliString, bits

#: The most binary digits of a weight.
MAX_LEVEL = 20

_ZERO_SHARES = (0.0, 0.3, 0.55, 0.75, 0.9, 0.98)


class HalfTurnSymmetry(NamedTuple):
    """A change of a code word that leaves the model as it is.

    Attributes:
        position: The weight that it brings into ``[−1/4, 1/4)``.
        flipped: The weights whose sign it reverses.
        shifted: The weights to which it then adds half a turn; ``position`` is one.
    """

    position: int
    flipped: list[int]
    shifted: list[int]


@dataclass(frozen=True, eq=False)
class WeightCode:
    """The code of one model.

    Attributes:
        live: The positions of the weights that are coded. All others are 0.
        units: For each of them, the length of one turn.
        periodic: For each of them, whether the model repeats after one turn. If not, the number of
            whole turns is coded too.
        num_weights: The length of a whole weight vector.
        folds: Each leaves the weights of the earlier ones alone. Words outside a fold's range are
            not in the code, and their probability goes to the word half a turn away.
        fine: Whether the code favours the many digits of trained weights, and not few and zeros.

    >>> code = WeightCode(np.arange(4), np.full(4, 2 * math.pi), np.ones(4, bool), 4)
    >>> turns = code.rounded(np.array([0.1, 1.5, -3.0, 6.4]) / code.units, 2)
    >>> turns.tolist(), round(float(code.nats(turns)), 1)
    ([0.0, 0.25, -0.5, 0.0], 6.8)
    """

    live: NDArray[np.intp]
    units: Floats
    periodic: NDArray[np.bool_]
    num_weights: int
    folds: tuple[HalfTurnSymmetry, ...] = ()
    fine: bool = False

    def turns(self, weights: Floats) -> Floats:
        """Express the live weights in turns."""
        return weights[..., self.live] / self.units

    def weights(self, turns: Floats) -> Floats:
        """Give the whole weight vectors that ``turns`` stand for."""
        weights = np.zeros((*turns.shape[:-1], self.num_weights))
        weights[..., self.live] = turns * self.units
        return weights

    def rounded(self, turns: Floats, levels: int | NDArray[np.int64]) -> Floats:
        """Give the nearest weights with at most ``levels`` digits, within a turn if periodic."""
        scale = 2.0 ** np.minimum(levels, MAX_LEVEL)
        turns = np.round(turns * scale) / scale
        return turns - np.floor(turns + 0.5) * self.periodic + 0.0

    def words(self, turns: Floats, levels: int | NDArray[np.int64] = MAX_LEVEL) -> Floats:
        """Round, and give the code words of the same models."""
        turns = self.rounded(turns, levels)
        for position, flipped, shifted in self.folds:
            outside = ((turns[..., position, None] + 0.25) % 1 >= 0.5).astype(float)
            if outside.any():
                turns[..., flipped] *= 1 - 2 * outside
                turns[..., shifted] += outside / 2
        return self.rounded(turns, MAX_LEVEL)

    def nats(self, turns: Floats) -> Floats:
        """Give minus the logarithm of each word's prior probability; infinity for other vectors."""
        kinds = levels_of(turns) + (MAX_LEVEL + 1) * self.folded
        counts = (kinds[..., None] == np.arange(2 * MAX_LEVEL + 2)).sum(axis=-2)
        shares, table = _mixture(self.fine)
        terms = counts @ table + shares
        top = terms.max(axis=-1)
        nats = -top - np.log(np.exp(terms - top[..., None]).sum(axis=-1))
        # n whole turns have probability 1/2 for n = 0, and 1/(2(|n| + 1)(|n| + 2)) otherwise.
        whole = np.abs(np.floor(turns[..., ~self.periodic] + 0.5))
        nats = nats + np.log((whole + 1) * (whole + 2) * np.where(whole, 2, 1)).sum(axis=-1)
        outside = (turns != self.rounded(turns, MAX_LEVEL)) | self.folded & (
            (turns + 0.25) % 1 >= 0.5
        )
        return np.where(outside.any(axis=-1), np.inf, np.maximum(nats, 0) * (1 + 1e-12) + 1e-12)

    @cached_property
    def folded(self) -> NDArray[np.bool_]:
        """Whether each weight has a fold."""
        return np.isin(np.arange(len(self.live)), [fold.position for fold in self.folds])


def levels_of(turns: Floats) -> NDArray[np.int64]:
    """Give the level of each weight of a code word.

    >>> levels_of(np.array([0, -0.5, 0.25, 2.375])).tolist()
    [0, 1, 2, 3]
    """
    digits = np.round(turns % 1 * 2**MAX_LEVEL).astype(np.int64) | 1 << MAX_LEVEL
    return MAX_LEVEL - np.log2(digits & -digits).round().astype(np.int64)


@cache
def _mixture(fine: bool) -> tuple[Floats, Floats]:
    """Give each component's log share, and its log probability of one point of each level.

    A component draws the weights independently. Each is 0 with some probability, and otherwise
    uniform on a grid: always that of ``digits`` digits, or a coarser one with falling probability.
    The table lists the levels twice, the second time for a folded weight.
    """
    levels = np.arange(MAX_LEVEL + 1)
    grids = np.where(levels <= levels[:, None], 0.5 ** levels[:, None], 0.0)
    rows, shares = [], []
    for digits in range(1, MAX_LEVEL + 1):
        falling = 0.6 ** (digits - levels[1 : digits + 1])
        for grid in (grids[digits], falling @ grids[1 : digits + 1] / falling.sum()):
            for zero in _ZERO_SHARES:
                rows.append((1 - zero) * grid + zero * grids[0])
                dense, typical = (30.0, 7.0) if fine else (3.0, 2.5)
                shares.append((dense if zero == 0 else 1.0) / (4 + (digits - typical) ** 2))
    table = np.array(rows).T
    table = np.vstack((table, table[0] + table[1], 0 * table[1], 2 * table[2:]))
    # A large finite number stands for minus infinity, since a count of 0 multiplies it.
    logs = np.log(table, where=table > 0, out=np.full_like(table, -1e30))
    return np.log(np.array(shares) / math.fsum(shares)), logs


_MOST_STEPS = 4096


def half_turn_folds(
    steps: Sequence[Step], measured: Sequence[PauliString], position: Mapping[int, int]
) -> tuple[HalfTurnSymmetry, ...]:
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
    basis, count = Echelon(), len(free)
    for j in reversed(range(count)):
        passed = sum(before <= j for before, _ in rigid)
        # The tag holds the rotations that are reversed, above those that get a half turn.
        clash, tag = basis.add(
            clashes[j] >> passed << passed, reversals[j] >> j << j + count | 1 << j
        )
        if not clash:
            lists = ([weights[k] for k in bits(mask)] for mask in divmod(tag, 1 << count))
            folds.append(HalfTurnSymmetry(weights[j], *lists))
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
