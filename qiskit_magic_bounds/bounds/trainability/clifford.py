"""Variances of a model's value and gradient at its real depth, by sampling Clifford circuits.

For a Pauli rotation, second moments over a uniform angle equal those over the four quarter turns.
At such angles every Pauli string stays one string, so the cost is polynomial in the width. A known
angle ``a`` is replaced by an odd number of quarter turns with probability ``sin² a``, which gives
the second moments over ``±a`` and ``π ± a``.

All samples advance together: each is one bit, or *lane*, of a Python integer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, bits, pack, support, unpack
from qiskit_magic_bounds.quantity import Quantity


@dataclass(frozen=True)
class Variances:
    """Variances over random weights, averaged over the inputs.

    Attributes:
        value: The variance of the model's value.
        gradient: The largest variance of one derivative.
        unseen: Whether every sample was 0. Both numbers are then 95% upper limits, and the true
            variances may be far smaller.
    """

    value: Quantity
    gradient: Quantity
    unseen: bool = False


def sample_mean(samples: Floats) -> Quantity:
    """Estimate a mean, with its standard error."""
    return Quantity.of(samples.mean(), "estimate", samples.std(ddof=1) / np.sqrt(len(samples)))


def clifford_variances(
    steps: Sequence[Step],
    observable: PauliSum,
    odd_chances: Sequence[float | Floats],
    *,
    num_samples: int,
    rng: np.random.Generator,
) -> Variances:
    """Estimate the variances, with an independent uniform angle in each trainable rotation.

    Args:
        steps: Pauli rotations, which act on ``|0…0⟩``.
        observable: The sum that is measured after them.
        odd_chances: For each step, the probability of an odd number of quarter turns, for all
            samples or for each: 1/2 for a uniform angle.
        num_samples: The number of Clifford circuits.
        rng: The source of the angles.
    """
    lanes = _Lanes(list(observable), num_samples, support(step.axes[0] for step in steps))
    turning = []
    for step, chance in zip(reversed(steps), reversed(odd_chances), strict=True):
        if anticommuting := lanes.anticommuting(step.axes[0]):
            odd, half = pack(np.array([rng.random(num_samples) < p for p in (chance, 0.5)]))
            lanes.turn(step.axes[0], anticommuting, odd, half)
            if step.trainable:
                turning.append(anticommuting)

    shape = len(observable), num_samples
    surviving = lanes.diagonal()
    signs = 1.0 - 2 * unpack([lanes.twos], shape[0] * shape[1]).reshape(shape)
    terms = signs * np.array(list(observable.values()))[:, None]

    def squares(mask: int) -> Floats:
        chosen = unpack([mask & surviving], terms.size).reshape(shape)
        return np.einsum("ts,ts->s", chosen, terms) ** 2

    # A term that no trainable rotation turns is the mean over the weights. The derivative by an
    # angle is the part that it turns, a quarter turn further on, which has the same distribution.
    moved = 0
    for mask in turning:
        moved |= mask
    if not moved & surviving:
        limit = 3 * sum(map(abs, observable.values())) ** 2 / num_samples
        below = Quantity.of(limit, "estimate", limit)
        return Variances(below, below, unseen=True)
    steepest = max(turning, key=lambda mask: (mask & surviving).bit_count() and squares(mask).sum())
    return Variances(sample_mean(squares(moved)), sample_mean(squares(steepest)))


class _Lanes:
    """One string ``i^(ones + 2·twos)·X^x·Z^z`` for each term and sample, with a mask a qubit."""

    def __init__(self, strings: list[PauliString], num_samples: int, wires: int) -> None:
        width = (support(strings) | wires).bit_length()
        self.x, self.z = [0] * width, [0] * width
        self.ones = self.twos = 0
        self.starts = [term * num_samples for term in range(len(strings))]
        self.all = (1 << len(strings) * num_samples) - 1
        for start, (x, z) in zip(self.starts, strings, strict=True):
            block = (1 << num_samples) - 1 << start
            for wire in bits(x):
                self.x[wire] |= block
            for wire in bits(z):
                self.z[wire] |= block
            self._times_i(block, (x & z).bit_count())

    def anticommuting(self, axis: PauliString) -> int:
        return _parity(self.z, axis[0]) ^ _parity(self.x, axis[1])

    def turn(self, axis: PauliString, anticommuting: int, odd: int, half: int) -> None:
        """Conjugate by ``odd + 2·half`` quarter turns; one of them maps ``P`` to ``i·axis·P``."""
        odd, half = (sum(mask << start for start in self.starts) for mask in (odd, half))
        odd &= anticommuting
        self.twos ^= (half & anticommuting) ^ (odd & _parity(self.x, axis[1]))
        self._times_i(odd, 1 + (axis[0] & axis[1]).bit_count())
        for wire in bits(axis[0]):
            self.x[wire] ^= odd
        for wire in bits(axis[1]):
            self.z[wire] ^= odd

    def diagonal(self) -> int:
        """Give the lanes whose string has an expectation, of ±1, in ``|0…0⟩``."""
        lanes = self.all
        for mask in self.x:
            lanes &= ~mask
        return lanes

    def _times_i(self, lanes: int, power: int) -> None:
        for _ in range(power & 3):
            self.twos ^= self.ones & lanes
            self.ones ^= lanes


def _parity(masks: list[int], wires: int) -> int:
    total = 0
    for wire in bits(wires):
        total ^= masks[wire]
    return total
