"""The search for a good way to put each angle on one of two sides. Any way gives a bound."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from qiskit_magic_bounds.bounds.spectral.rotations import Turn
from qiskit_magic_bounds.budget import PYTHON_STEP, Budget
from qiskit_magic_bounds.pauli.strings import PauliString, support

_WIDEST_BEAM = 256

#: The left and the right strings of a branch, each string packed into one integer.
_Branch = tuple[set[int], set[int]]


class Candidate(NamedTuple):
    """A side for each angle, with the number of strings in all its branches."""

    size: int
    sides: tuple[int, ...]
    branches: list[_Branch]


def search_cuts(
    turns: Sequence[Turn], strings: Collection[PauliString], limit: int, budget: Budget
) -> list[Candidate]:
    """Find cuts of at most ``limit`` strings, smallest first, by a beam search."""
    width = support([*strings, *(turn.axis for turn in turns)]).bit_length()
    beam = [Candidate(0, (), [({x << width | z for x, z in strings}, {0})])]
    for done, turn in enumerate(turns):
        x, z = turn.axis
        grown = []
        share = budget.left / (len(turns) - done)
        for size, sides, branches in beam:
            work = PYTHON_STEP * (size + 12 * len(branches))
            if (share := share - work) < 0:
                break
            budget.spend(work)
            new = turn.angle == len(sides)
            # The two sides are alike for one string, so the first angle may as well go left.
            for side in (
                (0, 1)[: 1 + (done > 0 or len(strings) > 1)] if new else [sides[turn.angle]]
            ):
                after = _advance(branches, x << width | z, z << width | x, side)
                count = sum(len(left) + len(right) for left, right in after)
                if count <= limit:
                    grown.append(Candidate(count, (*sides, side) if new else sides, after))
        beam = sorted(grown, key=lambda candidate: candidate.size)[:_WIDEST_BEAM]
    return beam


def _advance(branches: list[_Branch], axis: int, mirror: int, side: int) -> list[_Branch]:
    after = []
    for branch in branches:
        own, other = branch[side], branch[1 - side]
        odd = {string for string in other if (string & mirror).bit_count() & 1}
        for parity, part in enumerate((other - odd if odd else other, odd)):
            if part:
                grown = own | {s ^ axis for s in own if (s & mirror).bit_count() & 1 != parity}
                after.append((part, grown) if side else (grown, part))
    return after
