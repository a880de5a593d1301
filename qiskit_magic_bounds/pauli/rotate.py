"""Pauli sums under Pauli rotations, in floating point."""

from __future__ import annotations

import math

from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, anticommute, multiply


def conjugate(terms: PauliSum, axis: PauliString, angle: float, floor: float = 0.0) -> PauliSum:
    """Give ``R† · terms · R`` for ``R = exp(−i·angle·axis/2)``.

    Coefficients of at most ``floor`` are dropped. The result is ``terms`` itself, not a copy, if
    every term commutes with the axis.
    """
    turning = [string for string in terms if anticommute(string, axis)]
    if not turning:
        return terms
    cos, sin = math.cos(angle), math.sin(angle)
    result = dict(terms)
    for string in turning:
        result[string] *= cos
    for string in turning:
        product, power = multiply(axis, string)
        result[product] = result.get(product, 0.0) + (power - 2) * sin * terms[string]
    return {string: value for string, value in result.items() if abs(value) > floor}
