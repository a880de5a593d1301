"""Exact arithmetic modulo a prime, for the Lie closure.

``Residues`` maps coefficients and angles to residues that obey the same relations.
"""

from __future__ import annotations

import math
import random
from fractions import Fraction
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.pauli.rounding import Multiples
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum

#: Below 2³¹, so that a product fits 64 bits, and with the roots of unity of order ``_TURN``.
PRIME, SECOND_PRIME = 2145064321, 2144983681
_PRIMITIVE_ROOTS = {PRIME: 51, SECOND_PRIME: 17}
_TURN = 2**7 * 3**2 * 5 * 7

#: The relative error that a quotient of two rounded numbers can have, with a little to spare.
_ROUNDING = 2.0**-51
_LARGEST_DENOMINATOR = 10**5
#: Qiskit's synthesis moves angles by up to about 1e-13.
_SAME_ANGLE = 1e-12

#: A Pauli sum with non-zero residues for coefficients.
ExactSum = dict[PauliString, int]


class Residues:
    """Maps the floats of one problem to residues. Numbers that differ get residues that differ."""

    def __init__(self, prime: int = PRIME) -> None:
        self.prime = prime
        self._root = pow(_PRIMITIVE_ROOTS[prime], (prime - 1) // _TURN, prime)
        self._i = pow(self._root, _TURN // 4, prime)
        self._random = random.Random(prime)
        self._turned = self._unsnapped = False
        self._multiples = Multiples()
        self._ratios: dict[tuple[float, float], int] = {}
        self._fractions = {Fraction(1): 1}
        self._taken = {0, 1, self.prime - 1}
        self._points: dict[int, int] = {}

    @property
    def small(self) -> bool:
        """Whether all numbers so far are small integers, up to a common denominator."""
        denominators = (ratio.denominator for ratio in self._fractions)
        common = accumulate(denominators, math.lcm)
        return not self._turned and all(value <= _LARGEST_DENOMINATOR for value in common)

    @property
    def rounded(self) -> bool:
        """Whether some number so far was taken as unrelated to the others, and may not be."""
        return self._unsnapped or bool(self._points)

    def sum(self, terms: PauliSum) -> ExactSum:
        """Give a sum, divided by its largest coefficient, or the multiple of it that came earlier.

        >>> list(Residues().sum({(1, 0): 0.1, (0, 1): 0.3}).values()) == [pow(3, -1, PRIME), 1]
        True
        """
        terms = self._multiples.first({string: value for string, value in terms.items() if value})
        scale = max(map(abs, terms.values()), default=0.0)
        return {
            string: self._ratio(value, scale)
            if value > 0
            else self.prime - self._ratio(-value, scale)
            for string, value in terms.items()
        }

    def cos_sin(self, angle: float) -> tuple[int, int]:
        """Give a point of the unit circle that obeys the relations that ``angle`` obeys.

        A rational multiple of π becomes a root of unity. Other angles become independent points,
        except that those which agree up to a sign and quarter turns stay related.
        """
        self._turned = True
        angle = math.atan2(math.sin(angle), math.cos(angle))
        steps = round(angle / math.tau * _TURN)
        if abs(angle - steps / _TURN * math.tau) <= _SAME_ANGLE:
            point = pow(self._root, steps, self.prime)
        else:
            quarters = round(angle / (math.pi / 2))
            rest = angle - quarters * (math.pi / 2)
            point = pow(self._point(abs(rest)), 1 if rest > 0 else -1, self.prime)
            point = point * pow(self._i, quarters, self.prime) % self.prime
        inverse, half = pow(point, -1, self.prime), (self.prime + 1) // 2
        cos, sin = (point + inverse) * half, (inverse - point) * self._i * half
        return cos % self.prime, sin % self.prime

    def _point(self, angle: float) -> int:
        cell = round(angle / _SAME_ANGLE)
        for near in (cell, cell - 1, cell + 1):
            if near in self._points:
                return self._points[near]
        point = self._points[cell] = self._random.randrange(2, self.prime - 1)
        return point

    def _ratio(self, value: float, scale: float) -> int:
        if value == scale:
            return 1
        if (value, scale) not in self._ratios:
            ratio = _snap(Fraction(value) / Fraction(scale))
            if ratio.denominator > _LARGEST_DENOMINATOR:
                self._unsnapped = True
                ratio = _snap(Fraction(value)) / _snap(Fraction(scale))
            self._ratios[value, scale] = self._fractions.get(ratio) or self._new_residue(ratio)
        return self._ratios[value, scale]

    def _new_residue(self, ratio: Fraction) -> int:
        residue = ratio.numerator * pow(ratio.denominator, self.prime - 2, self.prime) % self.prime
        while residue in self._taken:  # an unrelated value can only enlarge the algebra
            residue = self._random.randrange(self.prime)
        self._taken |= {residue, self.prime - residue}
        self._fractions[ratio] = residue
        return residue


def _snap(number: Fraction) -> Fraction:
    """Give the small fraction of which ``number`` is a rounding, or else ``number``."""
    small = number.limit_denominator(_LARGEST_DENOMINATOR)
    close = small.numerator < 2**32 and abs(small / number - 1) <= _ROUNDING
    return small if close else number


#: Entries from 0 up to the prime.
Modular = NDArray[np.uint32]
