"""The few kinds of operation into which every circuit is lowered.

Parts act on the wires of the circuit. Their Pauli strings span the whole circuit, so bit ``j`` is
wire ``j``; their matrices are on ``qubits``, with ``qubits[0]`` varying fastest, as in Qiskit.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Instruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Clifford

from qiskit_magic_bounds.model.representation.angles import Angle, quarter_turns
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum

_Fact = TypeVar("_Fact")


@dataclass(slots=True, eq=False)
class CliffordGate:
    """A Clifford gate on one or two wires."""

    qubits: tuple[int, ...]
    action: CliffordAction


@dataclass(slots=True, eq=False)
class QuarterTurn:
    """The Clifford gate ``exp(−i·turns·π·axis/4)``, for 1, 2 or 3 turns."""

    qubits: tuple[int, ...]
    axis: PauliString
    turns: int


@dataclass(slots=True, eq=False)
class Rotation:
    """``exp(−i·angle·axis/2)``, on the wires where ``axis`` acts.

    Multiples of π/2 are split off its offset, so a fixed rotation is never Clifford.
    """

    qubits: tuple[int, ...]
    axis: PauliString
    angle: Angle


@dataclass(slots=True, eq=False)
class Evolution:
    """``exp(−i·angle·H/2)`` for terms of ``H`` that do not commute, or a product formula for it.

    Simulators run the exact exponential and hardware runs ``operation.definition``, so whatever is
    derived from this part has to hold for both. ``size`` is the sum of the absolute coefficients
    as they were listed, before equal strings were added up.
    """

    qubits: tuple[int, ...]
    terms: PauliSum
    angle: Angle
    operation: Instruction
    size: float


@dataclass(slots=True, eq=False)
class Channel:
    """A fixed channel, as its real Pauli transfer matrix in the convention of Qiskit's ``PTM``.

    The matrix is never changed, so what follows from it is worked out once for all its uses.
    """

    qubits: tuple[int, ...]
    matrix: NDArray[np.float64]
    _facts: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False)

    def on(self, qubits: tuple[int, ...]) -> Channel:
        """Give another use of the same channel."""
        return Channel(qubits, self.matrix, self._facts)

    def fact(self, derive: Callable[[NDArray[np.float64]], _Fact]) -> _Fact:
        """Give ``derive(self.matrix)``."""
        try:
            found: _Fact = self._facts[derive]
        except KeyError:
            found = self._facts[derive] = derive(self.matrix)
        return found

    @property
    def unital(self) -> bool:
        """Whether the channel maps the identity to itself."""
        return self.fact(_is_unital)

    @property
    def pauli(self) -> bool:
        """Whether the channel only scales each Pauli string."""
        return self.fact(_is_diagonal)

    @property
    def fidelity(self) -> float:
        """The process fidelity to the identity: the probability that its twirl makes no error."""
        return self.fact(mean_diagonal)


def mean_diagonal(matrix: NDArray[np.float64], rows: NDArray[np.int64] | None = None) -> float:
    """Give the mean of a channel's diagonal over the rows of a group, which is a probability."""
    entries = (matrix.diagonal() if rows is None else matrix.diagonal()[rows]).tolist()
    return min(1.0, max(0.0, math.fsum(entries) / len(entries)))


def _is_unital(matrix: NDArray[np.float64]) -> bool:
    return bool(np.abs(matrix[1:, 0]).max() < 1e-13)


def _is_diagonal(matrix: NDArray[np.float64]) -> bool:
    large = np.abs(matrix) >= 1e-13
    return np.count_nonzero(large) == np.count_nonzero(large.diagonal())


@dataclass(slots=True, eq=False)
class Preparation:
    """An instruction that is not opened, and counts as any channel on its wires.

    It is a large state, or has no definition until its inputs are bound, as ``raw_feature_vector``.
    It never depends on a weight.
    """

    qubits: tuple[int, ...]
    operation: Instruction


CliffordPart = CliffordGate | QuarterTurn
GatePart = CliffordPart | Rotation | Evolution | Channel | Preparation

#: For hot loops: a look-up of ``type(part)`` is faster than ``isinstance`` with a union.
CLIFFORD_KINDS = frozenset(get_args(CliffordPart))


def rotation_parts(
    qubits: tuple[int, ...], axis: PauliString, angle: Angle
) -> tuple[GatePart, ...]:
    """Lower ``exp(−i·angle·axis/2)`` into its Clifford part and the rest."""
    turns = 0
    if angle.offset:
        turns, remainder = quarter_turns(angle.offset)
        angle = angle.with_offset(remainder)
    rest = () if angle.fixed and not angle.offset else (Rotation(qubits, axis, angle),)
    return (*rest, QuarterTurn(qubits, axis, turns)) if turns else rest


@dataclass(slots=True, eq=False)
class LoweredGate:
    """One gate of the flattened circuit, or the noise that a noise model attaches to it.

    Attributes:
        name: What messages call it.
        qubits: Its wires.
        parts: What it does, in order; nothing for barriers, delays and final measurements.
        index: Its position among the flattened gates. Noise has the index of its gate.
        instruction: The position in ``circuit.data`` of the instruction that holds it.
        noise: Whether it comes from a noise model.
    """

    name: str
    qubits: tuple[int, ...]
    parts: tuple[GatePart, ...]
    index: int
    instruction: int
    noise: bool = False

    @property
    def clifford(self) -> bool:
        """Whether each of its parts, if it has any, is Clifford."""
        return CLIFFORD_KINDS.issuperset(map(type, self.parts))

    def with_parts(self, parts: tuple[GatePart, ...]) -> LoweredGate:
        """Replace what the gate does, and add any wires that the new parts need."""
        qubits = dict.fromkeys((*self.qubits, *(q for part in parts for q in part.qubits)))
        return LoweredGate(
            self.name, tuple(qubits), parts, self.index, self.instruction, self.noise
        )


CLIFFORD_NAMES = frozenset(
    ["x", "y", "z", "h", "s", "sdg", "sx", "sxdg", "cx", "cy", "cz", "swap", "iswap", "dcx", "ecr"]
)


@dataclass(frozen=True, slots=True, eq=False)
class CliffordAction:
    """A standard Clifford gate ``G``, apart from its wires.

    The generators ``X₀, Z₀, X₁, Z₁`` are numbered 0 to 3.

    Attributes:
        name: Qiskit's name for the gate.
        matrix: Its unitary.
        table: A row ``(g, k, factors)`` for each generator that the gate changes, which says that
            ``G† g G`` is ``i^k`` times the product of the generators ``factors``, in that order.
    """

    name: str
    matrix: NDArray[np.complex128]
    table: tuple[tuple[int, int, tuple[int, ...]], ...]


@cache
def clifford_action(name: str) -> CliffordAction:
    """Describe the gate with one of the ``CLIFFORD_NAMES``."""
    gate = get_standard_gate_name_mapping()[name]
    width = gate.num_qubits
    tableau = Clifford(gate).adjoint().tableau.tolist()
    order = [qubit + width * is_z for qubit in range(width) for is_z in (0, 1)]
    table = []
    for generator, row in enumerate(tableau[index] for index in order):
        factors = tuple(factor for factor, index in enumerate(order) if row[index])
        power = (2 * row[-1] + sum(row[j] and row[j + width] for j in range(width))) % 4
        if power or factors != (generator,):
            table.append((generator, power, factors))
    return CliffordAction(name, gate.to_matrix(), tuple(table))
