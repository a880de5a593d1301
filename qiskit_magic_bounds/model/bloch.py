"""Products of rotations of one qubit, rewritten with the fewest that are not Clifford."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache

from qiskit_magic_bounds.model.angles import CLIFFORD_TOLERANCE

#: An axis (0, 1, 2 for X, Y, Z) and an angle.
Turn = tuple[int, float]

_Matrix = list[list[float]]


def shortest(turns: list[Turn]) -> list[Turn]:
    """Rewrite rotations, listed in the order in which they act. Quarter turns cost nothing."""
    matrix = _product(turns)
    result: list[Turn] = []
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


def _product(turns: list[Turn]) -> _Matrix:
    matrix = [[float(i == j) for j in range(3)] for i in range(3)]
    for axis, angle in reversed(turns):
        _turn_first(matrix, axis, angle)
    return matrix


def _rounded(matrix: Iterable[list[float]]) -> tuple[int, ...]:
    return tuple(round(entry) for row in matrix for entry in row)


@cache
def _clifford_words() -> dict[tuple[int, ...], list[Turn]]:
    """Spell each of the 24 Clifford rotations with at most two rotations about the axes."""
    singles = [[(axis, turns * math.pi / 2)] for axis in range(3) for turns in (1, 2, 3)]
    words = [[], *singles, *(first + second for first in singles for second in singles)]
    return {_rounded(_product(word)): word for word in reversed(words)}
