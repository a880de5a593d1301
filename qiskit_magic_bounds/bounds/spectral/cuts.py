"""Write the model as a bilinear form, and bound it by Cauchy-Schwarz. This suits shallow circuits.

The ansatz is first written as Pauli rotations whose angles may take any value. That only enlarges
the class of functions, so a bound on it holds for the model. The order of those rotations does not
depend on the wires, and so not on routing.

A *cut* assigns each angle to the left or the right *side*. Then ``U†OU = Σⱼ Lⱼ·Rⱼ``, where the
Pauli sums ``Lⱼ`` depend only on the left angles and ``Rⱼ`` only on the right ones. Each ``j`` is a
*branch*, with the matrix ``Cⱼ[P, Q] = Tr[P·Q·A]``. ``find_cuts`` looks for a cut with few
strings.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from qiskit_magic_bounds.bounds.shared.cones import Cone, standard_order, turning_axes
from qiskit_magic_bounds.bounds.spectral.methods import Columns, eigenvalue_work
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    PauliString,
    PauliSum,
    anticommute,
    multiply,
    support,
)

_WIDEST_BEAM = 256
_MANY_TERMS = 1024


@dataclass(frozen=True, slots=True)
class FreeRotation:
    """The rotation ``exp(−i·sign·t·axis/2)``, where ``t`` is free angle number ``angle``.

    If ``fixed`` is given, that is the angle, and ``angle`` only numbers the rotation.
    """

    axis: PauliString
    angle: int
    sign: float
    fixed: float | None


def free_rotations(steps: Sequence[Step]) -> list[FreeRotation] | None:
    """Give rotations, last first, that cover the steps; ``None`` if a step has no such form.

    Rotations share an angle if theirs are the same multiple of one weight, up to the sign. Any
    other gets an angle of its own, which only enlarges the class. Pauli noise is left out, and
    since it flips signs between the rotations, all their angles are then free and apart.
    """
    rotations = [step for step in reversed(steps) if turning_axes(step)]
    angles = [step.part.angle for step in rotations if isinstance(step.part, Rotation)]
    if len(angles) < len(rotations):
        return None
    noisy = len(rotations) < len(steps)
    numbers: dict[Hashable, int] = {}
    turns = []
    for index in standard_order([(s.axes[0], a) for s, a in zip(rotations, angles, strict=True)]):
        step, angle = rotations[index], angles[index]
        key: Hashable = index
        sign = 1.0
        if len(angle.slopes) == 1 and angle.rest is None and not angle.offset and not noisy:
            ((weight, slope),) = angle.slopes
            key, sign = (weight, abs(slope)), math.copysign(1, step.signs[0] * slope)
        fixed = None if noisy else step.fixed_angle
        turns.append(FreeRotation(step.axes[0], numbers.setdefault(key, len(numbers)), sign, fixed))
    return turns


#: For each string ``P`` of one side of a branch: the ``k`` for which ``iᵏ·P`` has a real
#: coefficient, and the row that holds this coefficient.
_Factor = dict[PauliString, tuple[int, int]]


@dataclass(eq=False)
class Side:
    """The coefficients of one side in all branches, as functions of its angles.

    Attributes:
        start: Their values before any rotation.
        moves: For each rotation, a table with a column for each coefficient after it: the row it
            was in, the row it mixes with, and the sign of the mixing, which is 0 if it stays. The
            row -1 holds zero.
        strings: The string of each coefficient.
        shares: A weight for each coefficient, under which their squares keep their sum.
    """

    start: list[float]
    moves: list[tuple[FreeRotation, Indices]] = field(default_factory=list)
    strings: list[PauliString] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)

    def evaluate(
        self,
        start: Floats,
        circle: Callable[[FreeRotation], tuple[Floats, Floats]],
        tidy: Callable[[Floats], Floats] = np.asarray,
    ) -> Floats:
        """Give a row of values for each coefficient, from the cosines and sines of ``circle``."""
        values = start
        for turn, (rows, partners, signs) in self.moves:
            cos, sin = circle(turn)
            values = np.concatenate((values, np.zeros_like(values[:1])))
            turned = np.where(signs[:, None], cos, 1) * values[rows]
            values = tidy(turned + signs[:, None] * sin * values[partners])
        return values


@dataclass(frozen=True, eq=False)
class Branch:
    """One branch: ``Tr[Lⱼ·Rⱼ·A] = u[left] @ (signs * a[columns]) @ v[right]``."""

    left: Indices
    right: Indices
    columns: Indices
    signs: Floats

    def matrices(self, sums: Floats) -> Floats:
        """Give the matrix ``Cⱼ`` for each draw."""
        return sums[:, self.columns] * self.signs


class Cut:
    """The branches of an observable, for one way to put the angles on two sides.

    Args:
        turns: The rotations, last first.
        sides: 0 or 1 for each angle.
        terms: The observable, without the identity.
        columns: The column of each string in a draw's sums.
    """

    def __init__(
        self, turns: Sequence[FreeRotation], sides: Sequence[int], terms: PauliSum, columns: Columns
    ) -> None:
        self.turns, self._choices, self.terms, self.columns = turns, sides, terms, columns
        self.radius = math.hypot(*terms.values())
        self.sides = Side(list(terms.values())), Side([1.0])
        first: _Factor = {string: (0, row) for row, string in enumerate(terms)}
        branches: list[Any] = [([first, {IDENTITY: (0, 0)}], [1.0, 1.0])]
        for turn in turns:
            branches = self._advance(branches, turn, sides[turn.angle])
        for index, side in enumerate(self.sides):
            listed = {
                row: (string, shares[index])
                for factors, shares in branches
                for string, (_, row) in factors[index].items()
            }
            side.strings += [listed[row][0] for row in range(len(listed))]
            side.shares += [listed[row][1] for row in range(len(listed))]
        self.blocks = [_block(left, right, columns) for (left, right), _ in branches]
        shapes = [sorted(block.signs.shape) for block in self.blocks]
        #: The work for one draw.
        self.work = sum(few * many * (4 + few / 8) + eigenvalue_work(few) for few, many in shapes)

    def untied(self) -> Cut:
        """Give the same cut, with a free angle of its own for each rotation."""
        turns = [FreeRotation(turn.axis, j, 1, None) for j, turn in enumerate(self.turns)]
        return Cut(turns, [self._choices[t.angle] for t in self.turns], self.terms, self.columns)

    def __call__(self, sums: Floats) -> Floats:
        """Give ``‖α‖₂·√(Σⱼ ‖Cⱼ‖²)`` for each draw."""
        total = np.zeros(len(sums))
        for block in self.blocks:
            matrices = block.matrices(sums)
            if len(block.left) > len(block.right):
                matrices = matrices.swapaxes(1, 2)
            total += np.linalg.eigvalsh(matrices @ matrices.swapaxes(1, 2))[:, -1]
        return self.radius * np.sqrt(total)

    def _advance(self, branches: list[Any], turn: FreeRotation, side: int) -> list[Any]:
        """Split the other side by how it commutes with the axis, and rotate this side in each."""
        after = []
        table: list[tuple[int, int, int]] = []
        for factors, shares in branches:
            parts: tuple[_Factor, _Factor] = {}, {}
            for string, entry in factors[1 - side].items():
                parts[anticommute(string, turn.axis)][string] = entry
            if all(parts):
                shares = [share / 2 if j == side else share for j, share in enumerate(shares)]
            for parity, part in enumerate(parts):
                if part:
                    own = _rotate(factors[side], turn.axis, side, parity, table)
                    after.append(([part, own] if side else [own, part], shares))
        self.sides[side].moves.append((turn, np.array(table).T))
        return after


def _rotate(
    factor: _Factor, axis: PauliString, side: int, parity: int, table: list[tuple[int, int, int]]
) -> _Factor:
    """Rotate one side: by ``exp(it·axis)`` from the left, or by its inverse from the right."""
    entries = dict(factor)
    mixing: dict[PauliString, tuple[int, int]] = {}
    for string, (power, row) in factor.items():
        if anticommute(string, axis) != parity:
            image, phase = multiply(string, axis) if side else multiply(axis, string)
            phase += power + 1 + 2 * side
            sign = 1 - (phase - entries.setdefault(image, (phase, -1))[0] & 2)
            mixing[image] = row, sign
            mixing.setdefault(string, (-1, 1))
    rotated = {}
    for string, (power, row) in entries.items():
        rotated[string] = power, len(table)
        table.append((row, *mixing.get(string, (-1, 0))))
    return rotated


def _block(left: _Factor, right: _Factor, columns: Columns) -> Branch:
    """Multiply each left string by each right one."""
    entries = []
    for first, (a, _) in left.items():
        for second, (b, _) in right.items():
            string, phase = multiply(first, second)
            entries.append((columns[string], 1 - (phase + a + b & 2)))
    table = np.array(entries).reshape(len(left), len(right), 2)
    rows = [np.array([row for _, row in factor.values()]) for factor in (left, right)]
    return Branch(rows[0], rows[1], table[..., 0], table[..., 1].astype(float))


#: Strings in ascending order, each packed into one integer. A beam holds millions of them, which
#: take several times the memory in sets.
_Packed = tuple[int, ...]
#: The left and the right strings of a branch.
_BranchStrings = tuple[_Packed, _Packed]


def find_cuts(cone: Cone, columns: Columns, work: float) -> tuple[Cut | None, Cut | None]:
    """Give the cut with all angles on the left, and the smallest other that ``work`` finds."""
    if len(cone.steps) * (len(cone.steps) + 10 * len(columns)) * PYTHON_STEP > work:
        return None, None
    # The left side of a cut starts with all the terms. If those are already most of the strings
    # that they can become, no cut is small enough to gain anything.
    dense = len(cone.terms) > max(_MANY_TERMS, len(columns) / 2)
    if dense or not (turns := free_rotations(cone.steps)):
        return None, None
    budget = Budget(min(work, work * (len(columns) + 100) / 4000))
    sides = _search(turns, cone.terms, 2 * len(columns), budget)
    one_sided = Cut(turns, [0] * len(turns), cone.terms, columns)
    return one_sided, Cut(turns, sides, cone.terms, columns) if sides else None


def _search(
    turns: Sequence[FreeRotation], strings: Collection[PauliString], limit: int, budget: Budget
) -> tuple[int, ...] | None:
    """Find the sides of a small cut, of at most ``limit`` strings, by a beam search."""
    width = support([*strings, *(turn.axis for turn in turns)]).bit_length()
    # Each member has its number of strings, a side for each angle so far, and its branches.
    beam: list[tuple[int, tuple[int, ...], list[_BranchStrings]]]
    beam = [(0, (), [(tuple(sorted(x << width | z for x, z in strings)), (0,))])]
    for done, turn in enumerate(turns):
        rotated = _branch_rotation(turn.axis, width)
        grown = []
        share = budget.left / (len(turns) - done)
        for size, sides, branches in beam:
            work = PYTHON_STEP * (size + 12 * len(branches))
            if (share := share - work) < 0:
                break
            budget.spend(work)
            if turn.angle < len(sides):
                choices = [sides]
            elif done == 0 and len(strings) <= 1:
                choices = [(0,)]  # for one string the sides are alike, so the first angle goes left
            else:
                choices = [(*sides, 0), (*sides, 1)]
            for own in choices:
                after = [new for branch in branches for new in rotated(branch, own[turn.angle])]
                count = sum(len(left) + len(right) for left, right in after)
                if count <= limit:
                    grown.append((count, own, after))
        beam = sorted(grown, key=lambda member: member[0])[:_WIDEST_BEAM]
    return next((sides for _, sides, _ in beam if any(sides)), None)


def _branch_rotation(
    axis: PauliString, width: int
) -> Callable[[_BranchStrings, int], list[_BranchStrings]]:
    """Give the map from a branch, and the side that turns about ``axis``, to the new branches."""
    packed, mirror = axis[0] << width | axis[1], axis[1] << width | axis[0]

    # The members of a beam have most sets of strings in common, so each is worked on once.
    @cache
    def part(strings: _Packed, parity: int) -> _Packed:
        return tuple([s for s in strings if (s & mirror).bit_count() & 1 == parity])

    @cache
    def grown(strings: _Packed, parity: int) -> _Packed:
        return tuple(sorted({*strings, *[s ^ packed for s in part(strings, 1 - parity)]}))

    def rotated(branch: _BranchStrings, side: int) -> list[_BranchStrings]:
        after = []
        for parity in (0, 1):
            if other := part(branch[1 - side], parity):
                own = grown(branch[side], parity)
                after.append((other, own) if side else (own, other))
        return after

    return rotated
