"""Variances of a model's value and gradient at its real depth, by sampling Clifford circuits.

For a Pauli rotation, second moments over a uniform angle equal those over the four quarter turns.
At such angles every Pauli string stays one string, so the cost is polynomial in the width. A known
angle ``a`` is replaced by an odd number of quarter turns with probability ``sin² a``, which gives
the second moments over ``±a`` and ``π ± a``.

A Pauli channel scales each string. Any other channel makes it a sum, of which one term is drawn,
with a factor that keeps the mean. A square is then the product of two independent draws.

The strings end on a product state, where their expectations are exact. Far more of them count
there than in ``|0…0⟩``, which is what resolves the variances of wide circuits.

All samples advance together: each is one bit, or *lane*, of a Python integer.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, bits, pack, support, unpack
from qiskit_magic_bounds.quantity import Quantity

# Coherent errors make the factors of the draws grow. Beyond this size, rare draws decide the mean.
_MOST_GROWTH = 4.0


@dataclass(frozen=True)
class Variances:
    """The variances of a model's value and gradient over random weights, averaged over inputs.

    Both are estimates, with standard errors. Variances that fall exponentially with the width are a
    barren plateau. ``ml.check_qnn`` gives them in ``Check.variances``.

    Attributes:
        value: The variance of the model's value.
        gradient: The largest variance of one derivative.
        unseen: Whether the variances are too small for the samples to resolve. Both numbers are
            then about 95% upper limits, and the true variances may be far smaller.

    The value ``cos(x + w)`` has variance 1/2 over a uniform ``w``:

    >>> from qiskit.circuit import Parameter, QuantumCircuit
    >>> from qiskit_machine_learning.neural_networks import EstimatorQNN
    >>> from qiskit_magic_bounds.ml import check_qnn
    >>> x, w, circuit = Parameter("x"), Parameter("w"), QuantumCircuit(1)
    >>> _ = circuit.ry(x, 0), circuit.ry(w, 0)
    >>> network = EstimatorQNN(circuit=circuit, input_params=[x], weight_params=[w])
    >>> variance = check_qnn(network, [[0.0], [1.0]]).variances.value
    >>> variance.kind, round(variance.value, 1)
    ('estimate', 0.5)
    """

    value: Quantity
    gradient: Quantity
    unseen: bool = False


def sample_mean(samples: Floats) -> Quantity:
    """Estimate a mean that is not negative, with its standard error."""
    error = samples.std(ddof=1) / np.sqrt(len(samples))
    return Quantity.of(max(samples.mean(), 0.0), "estimate", error)


def draws_per_term(steps: Sequence[Step]) -> int:
    """Give 2 if some channel makes a string a sum of strings, and otherwise 1."""
    return 2 if any(isinstance(s.part, Channel) and not s.part.pauli for s in steps) else 1


def clifford_moments(
    steps: Sequence[Step],
    observable: PauliSum,
    odd_chances: Sequence[float | Floats],
    *,
    num_samples: int,
    rng: np.random.Generator,
    start: Mapping[int, Floats] | None = None,
) -> Floats:
    """Sample the variances, with an independent uniform angle in each trainable rotation.

    Args:
        steps: Pauli rotations and channels, which act on a product state.
        observable: The sum that is measured after them.
        odd_chances: For each step, the probability of an odd number of quarter turns, for all
            samples or for each: 1/2 for a uniform angle. That of a channel is ignored.
        num_samples: The number of Clifford circuits.
        rng: The source of the angles.
        start: For each wire that does not start in ``|0⟩``, the expectations of ``I, X, Z, Y``,
            in one row for all samples or a row for each.

    Returns:
        The sum of the samples in one row, and that of their squares in another. Column 0 is for
        the value, and column ``1 + j`` for the derivative in the angle of step ``j``.

    Raises:
        NotApplicableError: If the channels are too far from Pauli noise and damping to be sampled.
    """
    draws = draws_per_term(steps)
    wires = support(axis for step in steps for axis in step.axes)
    lanes = _Lanes(list(observable) * draws, num_samples, wires)
    # Terms that commute with every trainable rotation make up the mean over the weights. The
    # derivative by an angle is the anticommuting part, shifted by π/2, so has its distribution.
    turning = {0: 0}
    for j in reversed(range(len(steps))):
        step = steps[j]
        if isinstance(step.part, Channel):
            lanes.cross(step, step.part, rng)
        elif anticommuting := lanes.anticommuting(step.axes[0]):
            odd, half = (_coins(chance, num_samples, rng) for chance in (odd_chances[j], 0.5))
            lanes.turn(step.axes[0], anticommuting, odd, half)
            if step.trainable:
                turning[1 + j] = anticommuting
                turning[0] |= anticommuting

    shape = draws, len(observable), num_samples
    factors = lanes.factors.reshape(shape)
    with np.errstate(over="ignore", invalid="ignore"):
        growth = np.sqrt(np.mean((factors[0] * factors[-1]) ** 2))
    if not growth <= _MOST_GROWTH:
        raise NotApplicableError("its coherent errors cannot be sampled")
    live, values = lanes.expectations(start or {}, num_samples)
    values *= np.tile(list(observable.values()), draws)[live // num_samples]
    # Few lanes of a wide circuit have an expectation, so only their samples are looked at.
    samples, places = np.unique(live % num_samples, return_inverse=True)
    places += len(samples) * (live // (num_samples * len(observable)))
    moments, read = np.zeros((2, 1 + len(steps))), lanes.reader(live)
    for column, mask in turning.items() if len(live) else ():
        sums = np.bincount(places, values * read(mask), draws * len(samples)).reshape(draws, -1)
        squares = sums[0] * sums[-1]
        moments[:, column] = squares.sum(), np.square(squares).sum()
    return moments


def _coins(chance: float | Floats, count: int, rng: np.random.Generator) -> int:
    """Give ``count`` bits, each of which is set with some chance."""
    if isinstance(chance, float) and chance == 0.5:
        words = rng.bit_generator.random_raw(-(-count // 64))
        return int.from_bytes(words.astype("<u8").tobytes(), "little") >> -count % 64
    return pack((rng.random(count) < chance)[None])[0]


class _Lanes:
    """A Pauli string ``i^(ones + 2·twos)·X^x·Z^z`` for each term and sample, stored by bit.

    ``ones``, ``twos`` and each qubit's entry in ``x`` and ``z`` are integers with one bit a lane.
    """

    def __init__(self, strings: list[PauliString], num_samples: int, wires: int) -> None:
        width = (support(strings) | wires).bit_length()
        self.x, self.z = [0] * width, [0] * width
        self.ones = self.twos = 0
        self.starts = [term * num_samples for term in range(len(strings))]
        self.factors = np.ones(len(strings) * num_samples)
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
        self.twos ^= half & anticommuting
        self._times_i(odd, 1)
        self._multiply(axis, odd)

    def cross(self, step: Step, channel: Channel, rng: np.random.Generator) -> None:
        """Carry the strings back through a channel."""
        count, masks = len(self.factors), [self.anticommuting(axis) for axis in step.axes]
        if not any(masks):
            return
        # Each string's row of the transfer matrix, with I, X, Y, Z as 0, 1, 2, 3 on each wire.
        rows = np.zeros(count, np.uint16)
        for j, (z, x) in enumerate(zip(masks[::2], masks[1::2], strict=True)):
            low, high = unpack([x ^ z, z], count).astype(np.uint16)
            rows |= (low | high << 1) << 2 * j
        if channel.pauli:
            self.factors *= channel.matrix.diagonal().take(rows)
            return
        sums = np.abs(channel.matrix).cumsum(axis=1)
        lanes = np.flatnonzero(rows)
        old = rows[lanes]
        points = rng.random(len(lanes)) * sums[old, -1]
        new = np.empty_like(old)
        for row in np.flatnonzero(np.bincount(old)):
            new[old == row] = sums[row, :-1].searchsorted(points[old == row], side="right")
        with np.errstate(over="ignore", invalid="ignore"):
            self.factors[lanes] *= np.sign(channel.matrix[old, new]) * sums[old, -1]
        # The old letter on each wire cancels itself, and the new one takes its place.
        changed = new != old
        for letters in (old[changed], new[changed]):
            for j in range(len(channel.qubits)):
                table = np.zeros((2, count), bool)
                table[:, lanes[changed]] = letters >> 2 * j & 1, letters >> 2 * j & 2
                low, z = pack(table)
                for side, mask in ((1, z), (0, low ^ z)):
                    self._multiply(step.axes[2 * j + side], mask)
                    self._times_i(mask, 1 - step.signs[2 * j + side])
                self._times_i(z & ~low, 1)

    def reader(self, lanes: Indices) -> Callable[[int], NDArray[np.uint8]]:
        """Give a function that reads the bits of some lanes from a mask."""
        size, places, shifts = (len(self.factors) + 7) // 8, lanes >> 3, (lanes & 7).astype("u1")
        return lambda mask: np.frombuffer(mask.to_bytes(size, "little"), "u1")[places] >> shifts & 1

    def expectations(self, start: Mapping[int, Floats], num_samples: int) -> tuple[Indices, Floats]:
        """Give the lanes whose string has an expectation in a product state, and those."""
        alive = self.all
        for wire, (x, z) in enumerate(zip(self.x, self.z, strict=True)):
            seen = np.abs(start[wire][:, 1:]).max(axis=0) > 1e-15 if wire in start else (0, 1, 0)
            for letter, kept in zip((x & ~z, z & ~x, x & z), seen, strict=True):
                alive &= self.all if kept else ~letter
        live = np.flatnonzero(unpack([alive], len(self.factors))[0])
        read = self.reader(live)
        values, power = self.factors[live], read(self.ones) + 2 * read(self.twos)
        for wire, table in start.items():
            if wire < len(self.x):
                xs, zs = read(self.x[wire]), read(self.z[wire])
                values *= table[live % num_samples if len(table) > 1 else 0, xs + 2 * zs]
                power += 3 * (xs & zs)  # X·Z is −i·Y
        return live, values * (1.0 - (power & 2))

    def _multiply(self, axis: PauliString, lanes: int) -> None:
        """Multiply some lanes by ``axis`` from the left."""
        self.twos ^= lanes & _parity(self.x, axis[1])
        self._times_i(lanes, (axis[0] & axis[1]).bit_count())
        for wire in bits(axis[0]):
            self.x[wire] ^= lanes
        for wire in bits(axis[1]):
            self.z[wire] ^= lanes

    def _times_i(self, lanes: int, power: int) -> None:
        for _ in range(power & 3):
            self.twos ^= self.ones & lanes
            self.ones ^= lanes


def _parity(masks: list[int], wires: int) -> int:
    total = 0
    for wire in bits(wires):
        total ^= masks[wire]
    return total
