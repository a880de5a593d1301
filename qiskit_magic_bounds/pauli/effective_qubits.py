"""Represent a group of Pauli strings on as few qubits as possible.

Strings on many wires often generate a small group. It acts faithfully on a few *effective qubits*,
where matrices are small enough to build.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from qiskit_magic_bounds.pauli.arrays import to_key
from qiskit_magic_bounds.pauli.span import Coordinates, Span
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    PauliString,
    PauliSum,
    anticommute,
    bits,
    conjugate,
    multiply,
)

Signed = tuple[PauliString, int]


def signed_product(
    generators: Sequence[Signed] | Mapping[int, Signed], string: PauliString
) -> Signed:
    """Substitute ``generators[2j]`` for ``X_j`` and ``generators[2j + 1]`` for ``Z_j``."""
    result, power = IDENTITY, (string[0] & string[1]).bit_count()
    for is_z in (0, 1):
        for qubit in bits(string[is_z]):
            factor, sign = generators[2 * qubit + is_z]
            result, phase = multiply(result, factor)
            power += phase + 1 - sign
    return result, 1 - (power & 2)


class EffectiveQubits:
    """The fewest qubits on which the span of some strings acts faithfully.

    Products and signs carry over, so the map is an isomorphism of algebras.

    Attributes:
        pairs: The number of qubits on which every Pauli operator occurs. They come first.
        classical: The number of qubits on which only ``I`` and ``Z`` occur.
        generators: The strings that become ``X_0, Z_0, X_1, …``; the identity stands in for the
            ``X`` of a classical qubit.

    >>> qubits = EffectiveQubits([(0b111, 0), (0, 0b100), (0, 0b011)])  # XXX, ZII, IZZ
    >>> qubits.pairs, qubits.classical
    (1, 1)
    """

    def __init__(self, strings: Iterable[PauliString]) -> None:
        pairs, radical = Span(strings).symplectic_basis()
        self.pairs, self.classical = len(pairs), len(radical)
        self.generators = [string for pair in pairs for string in pair]
        self.generators += [string for central in radical for string in (IDENTITY, central)]
        self._signed = [(string, 1) for string in self.generators]
        self._width = max((z.bit_length() for _, z in self.generators), default=0)
        basis = self.generators[: 2 * self.pairs : 2] + self.generators[1::2]
        self._coordinates = Coordinates(to_key(string, self._width) for string in basis)

    @property
    def num_qubits(self) -> int:
        """The number of effective qubits."""
        return self.pairs + self.classical

    def map(self, string: PauliString) -> Signed:
        """Give a string of the span as a string on the effective qubits, with its sign."""
        mask = self._coordinates.reduce(to_key(string, self._width))[1]
        virtual = mask & ((1 << self.pairs) - 1), mask >> self.pairs
        original, sign = self.original(virtual)
        if original != string:
            raise ValueError(f"The string {string} is not in the span.")
        return virtual, sign

    def original(self, virtual: PauliString) -> Signed:
        """Invert :meth:`map`."""
        return signed_product(self._signed, virtual)


def align(generators: Sequence[Signed], width: int) -> tuple[list[tuple[PauliString, float]], int]:
    """Find Clifford rotations that carry effective qubits to the first qubits of a register.

    Args:
        generators: As in :class:`EffectiveQubits`, on the register. Those of classical qubits need
            not be independent.
        width: The register's width.

    Returns:
        The axis and angle of each rotation, and the width after adding qubits in ``|0⟩``.
    """
    images: list[PauliSum] = [{string: float(sign)} for string, sign in generators]
    rotations: list[tuple[PauliString, float]] = []

    def rotate(axis: PauliString, angle: float) -> None:
        rotations.append((axis, angle))
        images[:] = [conjugate(image, axis, -angle, 0.5) for image in images]

    def carry(index: int, target: PauliString, via: PauliString, flip: PauliString) -> None:
        (string,) = images[index]
        if string != target:
            for stop in (target,) if anticommute(string, target) else (via, target):
                rotate(multiply(string, stop)[0], math.pi / 2)
                string = stop
        if images[index][target] < 0:
            rotate(flip, math.pi)

    for qubit in range(len(images) // 2):
        bit = 1 << qubit
        (((x, z), sign),) = images[2 * qubit + 1].items()
        if not (x | z) >> qubit:  # Z on a fresh qubit is 1, and makes the string independent
            z, width = z | 1 << width, width + 1
            images[2 * qubit + 1] = {(x, z): sign}
        last = 1 << (x | z).bit_length() - 1
        via = (bit, 0) if z & bit else (bit, last) if x & last else (bit | last, 0)
        carry(2 * qubit + 1, (0, bit), via, (bit, 0))
        if IDENTITY not in images[2 * qubit]:
            carry(2 * qubit, (bit, 0), (bit, bit), (0, bit))
    return rotations, width
