"""Circuits cut into the tensor factors that they have up to Clifford gates.

Clifford gates on either side change no norm (Bu et al., Lemma 10). So steps are moved in front of
them, and sets of steps whose strings commute and are independent go to separate qubits.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame
from qiskit_magic_bounds.model.representation.gate_parts import (
    CLIFFORD_KINDS,
    Channel,
    CliffordGate,
    Evolution,
    GatePart,
    LoweredGate,
    QuarterTurn,
    Rotation,
)
from qiskit_magic_bounds.pauli.arrays import anticommutation, to_key
from qiskit_magic_bounds.pauli.components import DisjointSets, components, mask_of
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.span import Coordinates, Span
from qiskit_magic_bounds.pauli.strings import PauliString, restrict, support


class LocalStep(NamedTuple):
    """A step on the qubits of a tensor factor.

    Attributes:
        slot: Its position among the parts that are not Clifford.
        part: The part. Factors are shared by circuits that differ in angles and noise.
        axes: Its strings, as in :class:`~.clifford_frame.Step`.
        signs: Their signs.
    """

    slot: int
    part: GatePart
    axes: tuple[PauliString, ...]
    signs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TensorFactor:
    """Steps that no Clifford gate can separate, and a ``basis`` of the span of their strings."""

    steps: list[LocalStep]
    basis: list[PauliString]

    @property
    def rank(self) -> int:
        """The dimension of the span."""
        return len(self.basis)

    @cached_property
    def entries(self) -> int:
        """The most entries in a row. No row but I of a unitary has one in column I."""
        return 2**self.rank - (self.unitary and self.rank < 64 and self.rank == 2 * self.width)

    @cached_property
    def unitary(self) -> bool:
        """Whether the factor holds no channel."""
        return not any(isinstance(step.part, Channel) for step in self.steps)

    @cached_property
    def fills_a_row(self) -> bool:
        """Whether free rotations about its strings can give some row all its ``entries``.

        They can on one qubit, and if they commute. No search then finds less than the cap.
        """
        return self.rank <= 2 or not any(anticommutation(self.basis, self.basis))

    @cached_property
    def width(self) -> int:
        """The fewest qubits that hold the factor."""
        return self.qubits.num_qubits

    @cached_property
    def ops(self) -> list[LocalStep]:
        """The steps, moved by one Clifford gate to ``width`` qubits."""
        moved, image = [], cache(self.qubits.map)
        for slot, part, axes, signs in self.steps:
            local, flips = zip(*map(image, axes), strict=True)
            moved.append(LocalStep(slot, part, local, tuple(map(int.__mul__, signs, flips))))
        return moved

    @cached_property
    def qubits(self) -> EffectiveQubits:
        """The factor's effective qubits."""
        return EffectiveQubits(self.basis)

    def ops_for(self, copies: Sequence[Sequence[GatePart]]) -> list[LocalStep]:
        """Give ``ops`` with the channels of a copy, which has a part for each step.

        On a device each qubit has its own noise, so that no two factors are equal but many are
        alike. For several copies, each channel's matrix becomes the stack of theirs.
        """
        if self.unitary:
            return self.ops
        ops = []
        for op, parts in zip(self.ops, zip(*copies, strict=True), strict=True):
            matrices = [part.matrix for part in parts if isinstance(part, Channel)]
            part = Channel(parts[0].qubits, np.array(matrices)) if len(matrices) > 1 else parts[0]
            ops.append(op._replace(part=part))
        return ops


def local_steps(parts: Sequence[GatePart], frame: CliffordFrame | None = None) -> list[LocalStep]:
    """Move the parts that are not Clifford in front of those that are, which go into ``frame``."""
    frame = frame or CliffordFrame(1 + max((max(part.qubits) for part in parts), default=0))
    steps = frame.dress([LoweredGate("", (), tuple(parts), 0, 0)])
    return [LocalStep(slot, step.part, step.axes, step.signs) for slot, step in enumerate(steps)]


def split(steps: list[LocalStep]) -> list[TensorFactor]:
    """Split steps into tensor factors, which one Clifford gate moves to separate qubits."""
    if len(steps) < 2:
        return [TensorFactor(steps, Span(step.axes).basis) for step in steps]
    basis = Span(axis for step in steps for axis in step.axes).basis
    links = [mask | 1 << j for j, mask in enumerate(anticommutation(basis, basis))]
    if len(components(links, links)) == 1:
        return [TensorFactor(steps, basis)]
    shift = support(basis).bit_length()
    coordinates = Coordinates(to_key(string, shift) for string in basis)
    masks = [
        reduce(or_, [coordinates.reduce(to_key(axis, shift))[1] for axis in step.axes])
        for step in steps
    ]
    return [
        TensorFactor(
            [steps[j] for j in group if j < len(steps)],
            [basis[j - len(steps)] for j in group if j >= len(steps)],
        )
        for group in components(range(len(steps) + len(basis)), masks + links)
    ]


def strip(parts: Sequence[GatePart], *, pauli_noise: bool = False) -> list[GatePart]:
    """Drop the Clifford parts at both ends, and on request the Pauli channels among them."""
    kept = list(parts)
    for _ in range(2):
        live: set[int] = set()
        parts, kept = kept, []
        for part in reversed(parts):
            harmless = pauli_noise and isinstance(part, Channel) and part.pauli
            if (harmless or type(part) in CLIFFORD_KINDS) and live.isdisjoint(part.qubits):
                continue
            live.update(part.qubits)
            kept.append(part)
    return kept


def by_wires(parts: Sequence[GatePart]) -> Iterable[list[GatePart]]:
    """Group the parts that wires connect."""
    sets = DisjointSets(map(mask_of, {part.qubits for part in parts if len(part.qubits) > 1}))
    return sets.groups(parts, [part.qubits[0] for part in parts])


def structure(parts: Sequence[GatePart]) -> Hashable:
    """Describe parts without their numbers and their place, so that equal ones are split once."""
    low = min([part.qubits[0] for part in parts])
    key: list[Hashable] = []
    for part in parts:
        qubits = part.qubits
        if isinstance(part, Rotation | QuarterTurn):
            x, z = part.axis
            shift = qubits[0]
            axis = (x >> shift, z >> shift) if len(qubits) == 1 else restrict(part.axis, qubits)
            what: Hashable = axis if isinstance(part, Rotation) else (axis, part.turns)
        elif isinstance(part, CliffordGate):
            what = part.action.name
        elif isinstance(part, Evolution):
            what = frozenset(restrict(string, qubits) for string in part.terms)
        else:
            what = part.fact(_pattern) if isinstance(part, Channel) else part
        key += what, qubits[0] - low if len(qubits) == 1 else tuple([q - low for q in qubits])
    return tuple(key)


def _pattern(matrix: Floats) -> bytes:
    return matrix.astype(bool).tobytes()
