"""The Clifford frame, in which all Clifford gates have been moved to the end of the circuit.

A rotation about ``P`` that follows the Clifford gates ``C`` equals one about ``C†·P·C`` that
precedes them. So a circuit is a list of such *dressed* steps, followed by one Clifford gate.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    CliffordGate,
    CliffordPart,
    Evolution,
    LoweredGate,
    Preparation,
    Rotation,
)
from qiskit_magic_bounds.pauli.arrays import count
from qiskit_magic_bounds.pauli.strings import (
    IDENTITY,
    PauliString,
    PauliSum,
    bits,
    multiply,
    single_qubit_strings,
)

# (x, z, k) stands for i^k X^x Z^z, a form whose products need one bit count.
_Image = tuple[int, int, int]
# From this many terms on, a sum is pulled in arrays.
_MANY_TERMS = 128


@dataclass(slots=True, eq=False)
class Step:
    """A part that is not Clifford, moved in front of all Clifford gates.

    Attributes:
        part: The part, on its wires.
        gate: The gate that holds it.
        axes: What its strings have become: a rotation's axis, an evolution's terms in order, or
            else ``X, Z`` of the first wire, ``X, Z`` of the second, and so on. Whatever commutes
            with them all commutes with the step.
        signs: The sign, 1 or -1, that goes with each axis.
    """

    part: Rotation | Evolution | Channel | Preparation
    gate: LoweredGate
    axes: tuple[PauliString, ...]
    signs: tuple[int, ...]

    @property
    def trainable(self) -> bool:
        """Whether the step depends on a weight."""
        return isinstance(self.part, Rotation | Evolution) and self.part.angle.trainable

    @property
    def weights(self) -> tuple[int, ...]:
        """The weights on which the step depends."""
        return self.part.angle.weights if isinstance(self.part, Rotation | Evolution) else ()

    @property
    def uploads(self) -> bool:
        """Whether the step loads data, that is, depends on an input."""
        if isinstance(self.part, Rotation | Evolution):
            return bool(self.part.angle.inputs)
        return isinstance(self.part, Preparation)

    @property
    def fixed_angle(self) -> float | None:
        """The angle about ``axes[0]`` if the step is a fixed rotation, and otherwise ``None``."""
        if isinstance(self.part, Rotation) and self.part.angle.fixed:
            return self.signs[0] * self.part.angle.offset
        return None


def has_noise(steps: Iterable[Step]) -> bool:
    """Tell whether some step is a channel."""
    return any(isinstance(step.part, Channel) for step in steps)


def strings_by_code(
    axes: Sequence[PauliString], signs: Sequence[int]
) -> tuple[list[PauliString], list[int]]:
    """List the dressed strings of a channel's wires, and their signs, in the order of their codes.

    >>> strings_by_code([(0, 1), (1, 0)], [1, 1])  # a Hadamard gate negates Y
    ([(0, 0), (0, 1), (1, 0), (1, 1)], [1, 1, 1, -1])
    """
    strings, phases = [IDENTITY], [0]
    for position, (axis, sign) in enumerate(zip(axes, signs, strict=True)):
        for earlier in range(len(strings)):
            image, phase = multiply(strings[earlier], axis)
            is_y = position & 1 and earlier >> position - 1 & 1
            strings.append(image)
            phases.append(phases[earlier] + phase + 1 - sign + is_y)
    return strings, [1 - (phase & 2) for phase in phases]


class CliffordFrame:
    """The product ``C`` of the Clifford gates applied so far."""

    def __init__(self, num_qubits: int) -> None:
        # C† X_j C is at 2j, and C† Z_j C at 2j + 1.
        self._images: list[_Image] = [
            image for j in range(num_qubits) for image in ((1 << j, 0, 0), (0, 1 << j, 0))
        ]

    def apply(self, part: CliffordPart) -> None:
        """Apply one more Clifford gate."""
        images = self._images
        if isinstance(part, CliffordGate):
            first, last = 2 * part.qubits[0], 2 * part.qubits[-1]
            slots = first, first + 1, last, last + 1
            old = images[first], images[first + 1], images[last], images[last + 1]
            for generator, power, factors in part.action.table:
                x = z = 0
                for factor in factors:
                    fx, fz, fk = old[factor]
                    power += fk + 2 * (z & fx).bit_count()
                    x, z = x ^ fx, z ^ fz
                images[slots[generator]] = x, z, power & 3
            return
        ax, az, ak = self._image(part.axis) if part.turns & 1 else (0, 0, 0)
        for wire in part.qubits:
            for is_z in (0, 1):
                if part.axis[1 - is_z] >> wire & 1:  # this generator anticommutes with the axis
                    x, z, k = images[2 * wire + is_z]
                    power = part.turns + ak + k + 2 * (az & x).bit_count()
                    images[2 * wire + is_z] = ax ^ x, az ^ z, power & 3

    def pull(self, string: PauliString) -> tuple[PauliString, int]:
        """Give ``C† · string · C`` as a string and a sign."""
        x, z, power = self._image(string)
        return (x, z), 1 - ((power - (x & z).bit_count()) & 2)

    def pull_sum(self, terms: PauliSum) -> PauliSum:
        """Give ``C† · terms · C``."""
        if len(terms) < _MANY_TERMS or len(self._images) > 2 * 63:
            pulled = ((self.pull(string), value) for string, value in terms.items())
            return {string: sign * value for (string, sign), value in pulled}
        halves = np.array(list(terms), np.int64).T
        x, z = np.zeros_like(halves)
        power = count(halves[0] & halves[1])
        for is_z, half in enumerate(halves):
            for wire in bits(int(np.bitwise_or.reduce(half))):
                fx, fz, fk = self._images[2 * wire + is_z]
                held = half >> wire & 1
                power += held * (fk + 2 * count(z & fx))
                x, z = x ^ held * fx, z ^ held * fz
        values = (1 - ((power - count(x & z)) & 2)) * np.array(list(terms.values()))
        return dict(zip(zip(x.tolist(), z.tolist(), strict=True), values.tolist(), strict=True))

    def push(self, string: PauliString) -> tuple[PauliString, int]:
        """Give ``C · string · C†`` as a string and a sign."""
        a, b = string
        flips = [j for j, (x, z, _) in enumerate(self._images) if (a & z ^ b & x).bit_count() & 1]
        x = sum(1 << j // 2 for j in flips if j % 2)
        z = sum(1 << j // 2 for j in flips if not j % 2)
        return (x, z), self.pull((x, z))[1]

    def step(self, part: Rotation | Evolution | Channel | Preparation, gate: LoweredGate) -> Step:
        """Move a part in front of the gates applied so far."""
        if isinstance(part, Rotation):
            axis, sign = self.pull(part.axis)
            return Step(part, gate, (axis,), (sign,))
        strings = part.terms if isinstance(part, Evolution) else single_qubit_strings(part.qubits)
        axes, signs = zip(*map(self.pull, strings), strict=True)
        return Step(part, gate, axes, signs)

    def dress(self, gates: Iterable[LoweredGate]) -> list[Step]:
        """Apply the Clifford parts of the gates, and give a step for each other part."""
        steps = []
        for gate in gates:
            for part in gate.parts:
                if isinstance(part, CliffordPart):
                    self.apply(part)
                else:
                    steps.append(self.step(part, gate))
        return steps

    def _image(self, string: PauliString) -> _Image:
        sx, sz = string
        x = z = 0
        power = (sx & sz).bit_count()
        for is_z in (0, 1):
            for wire in bits(string[is_z]):
                fx, fz, fk = self._images[2 * wire + is_z]
                power += fk + 2 * (z & fx).bit_count()
                x, z = x ^ fx, z ^ fz
        return x, z, power & 3
