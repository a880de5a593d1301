"""Noisy circuits on all ``4^n`` Pauli coefficients of their density matrix.

Each gate on two wires takes in its noise and the gates on one wire around it. That gives a *block*
with a 16×16 transfer matrix, and the sum ``Σ adjoint·stateᵀ`` gives all derivatives within it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import xor
from typing import Any

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.gate_parts import GatePart, LoweredGate
from qiskit_magic_bounds.model.representation.light_cones import wire_cone
from qiskit_magic_bounds.pauli.gf2 import Echelon
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, bits, support
from qiskit_magic_bounds.simulate.backends.dense import Backward, DenseEngine, Slot, jumps_over, vectors
from qiskit_magic_bounds.simulate.backends.engines import Batch
from qiskit_magic_bounds.simulate.backends.program import loops
from qiskit_magic_bounds.simulate.backends.tensor_network import transfer_matrices
from qiskit_magic_bounds.simulate.binding import Binding

# A string's *code* has two bits for each wire, which count I, X, Y, Z. The codes in one cache line
# differ by these, each of which acts on three wires or more. So no block mixes the lanes of a line.
_LANES = np.array([0, 0x51, 0xA2, 0xF3, 0x94, 0xC5, 0x36, 0x67])
# No machine holds the coefficients of more wires.
_MOST_WIRES = 20
# Undoing noise magnifies rounding errors. Past this factor, the state is restored and not undone.
_WORST_CONDITION = 1e4
# The most numbers in the copies from which states are restored.
_KEPT_NUMBERS = costs.MAX_NUMBERS // 2
# The work of a block for one coefficient, and that of its matrices for one run.
_BLOCK_WORK, _MATRIX_WORK = 0.35, 3000


@dataclass(eq=False)
class _Block:
    """The product of ``first`` and then of ``still + cos·turning + sin·crossing`` for each slot."""

    wires: tuple[int, ...]
    first: Floats = field(default_factory=lambda: np.eye(16))
    slots: list[int] = field(default_factory=list)
    turns: list[Floats] = field(default_factory=list)
    condition: float = 1.0

    def append(self, wires: tuple[int, ...], matrices: Floats, slot: int) -> None:
        """Add a gate on some of the wires, with one fixed matrix or the three of a rotation."""
        if len(wires) == 1:
            matrices = np.einsum("ab,kcd->kacbd", np.eye(4), matrices)
        matrices = matrices.reshape(-1, 4, 4, 4, 4)
        if wires[0] != self.wires[0]:
            matrices = matrices.transpose(0, 2, 1, 4, 3)
        matrices = matrices.reshape(-1, 16, 16)
        if len(matrices) == 3:
            self.slots.append(slot)
            self.turns.append(matrices)
            return
        sizes = np.linalg.svd(matrices[0], compute_uv=False)
        self.condition *= float(sizes[0] / max(sizes[-1], 1e-9))
        if self.turns:
            self.turns[-1] = matrices[0] @ self.turns[-1]
        else:
            self.first = matrices[0] @ self.first

    def products(self, waves: Floats) -> list[Floats]:
        """Give the matrix up to each rotation, and the whole, from ``(1, cos, sin)`` by run."""
        products = [np.broadcast_to(self.first, (len(waves), 16, 16))]
        for slot, turn in zip(self.slots, self.turns, strict=True):
            products.append(_mixed(waves[:, slot], turn) @ products[-1])
        return products

    def differentiate(
        self, waves: Floats, products: list[Floats], sums: Floats, slopes: Floats
    ) -> None:
        """Turn the gradient in the whole matrix, ``sums``, into ``slopes`` in the angles."""
        for slot, turn, before in reversed([*zip(self.slots, self.turns, products, strict=False)]):
            by_wave = (sums @ before.mT).reshape(-1, 256) @ turn.reshape(3, 256).T
            slopes[:, slot] = by_wave[:, 2] * waves[:, slot, 1] - by_wave[:, 1] * waves[:, slot, 2]
            sums = _mixed(waves[:, slot], turn).mT @ sums


def _mixed(waves: Floats, turn: Floats) -> Floats:
    return (waves @ turn.reshape(3, 256)).reshape(-1, 16, 16)


class DensityEngine(DenseEngine):
    """Gates and channels on at most two wires each, within the light cone of the observables.

    Args:
        parameters: The circuit's inputs and weights.
        gates: The circuit, on its wires.
        observables: The observables, on those wires.

    Raises:
        NotApplicableError: If a gate has no such matrix, or the cone is far too wide.
    """

    def __init__(
        self, parameters: Parameters, gates: Sequence[LoweredGate], observables: Sequence[PauliSum]
    ) -> None:
        cone, wires = wire_cone(gates, bits(support(s for terms in observables for s in terms)))
        parts = [part for gate in cone for part in gate.parts]
        if len(wires) > _MOST_WIRES or any(len(part.qubits) > 2 for part in parts):
            raise NotApplicableError("the circuit or one of its gates is too wide")
        self._places = {wire: place for place, wire in enumerate(sorted(wires))}
        self._width, self._observables = max(len(wires), 4), observables
        self._blocks, slots = _blocks(parts, self._places)
        super().__init__(parameters, slots or [[]])
        self.size, self.num_outputs = 4**self._width, len(observables)
        self.run_work = len(self._blocks) * (_BLOCK_WORK * self.size + _MATRIX_WORK) + self.size
        self.batch_work = costs.CALL_WORK * (2 + len(self._blocks) / 2 + len(slots) / 4)
        self._first = next((j for j, b in enumerate(self._blocks) if b.slots), len(self._blocks))
        # The blocks in front of which the state is restored, the last one first.
        self._restored, condition = [], 1.0
        for position in reversed(range(self._first, len(self._blocks))):
            condition *= self._blocks[position].condition
            if condition > _WORST_CONDITION:
                self._restored.append(position)
                condition = 1.0

    @property
    def memory(self) -> float:
        """The numbers that one run holds: the state, the adjoint, and the copies."""
        return 2.0 * self.size + min(len(self._restored) * self.size, _KEPT_NUMBERS)

    def _forward(
        self, angles: Floats, binding: Binding, batch: Batch, shares: int
    ) -> tuple[Floats, Backward]:
        runs, kernels = len(angles), loops("dense_jit")
        waves = np.stack((np.ones_like(angles), np.cos(angles), np.sin(angles)), axis=-1)
        products = [block.products(waves) for block in self._blocks]
        # A number of threads that is no power of two would need other jumps for each.
        tables = vectors(1 << shares.bit_length() - 1, 2048, 2)

        def on_block(position: int, loop: Any, given: Sequence[tuple[Floats, ...]]) -> None:
            masks, *layout = self._layouts[position]
            inner = len(masks) - (len(tables).bit_length() - 1)

            def run(share: int) -> None:
                index = reduce(xor, [masks[inner + bit] for bit in bits(share)], 0)
                loop(*given[share], tables[share], index, 1 << inner, *layout)

            list(on_all_cores(run, range(len(tables))))

        def apply(position: int, target: Floats, matrices: Floats) -> None:
            given = target, np.array(matrices, order="C")
            on_block(position, kernels.apply_block, [given] * len(tables))

        # Copies are kept as far as they fit, and any other state is computed again.
        copies: dict[int, Floats] = {}
        worth_keeping = self._restored[: _KEPT_NUMBERS // (runs * self.size)]

        def advance(target: Floats, stop: int) -> None:
            start = max((position for position in copies if position <= stop), default=0)
            if start in copies:
                target[:] = copies[start]
            else:
                target[:], target[:, self._zero_state] = 0, 1
            for position in range(start, stop):
                if position in worth_keeping and position not in copies:
                    copies[position] = target.copy()
                apply(position, target, products[position][-1])

        states, (places, heights) = vectors(runs, self.size), self._readout
        advance(states, len(self._blocks))
        values = (heights @ states[:, places].T).T
        walks = 0

        def backward(coefficients: Floats, last: bool) -> Floats:
            nonlocal walks
            if walks:  # the walk before has undone the state
                advance(states, len(self._blocks))
            walks += 1
            adjoints, slopes = vectors(runs, self.size, 1), np.zeros(angles.shape)
            adjoints[:], adjoints[:, places] = 0, (heights.T @ coefficients.T).T
            for position in reversed(range(self._first, len(self._blocks))):
                block, whole = self._blocks[position], products[position][-1]
                if position in self._restored:
                    advance(states, position)
                else:
                    apply(position, states, np.linalg.inv(whole))
                if block.slots:
                    sums = np.zeros((len(tables), runs, 16, 16))
                    given = [(states, adjoints, own) for own in sums]
                    on_block(position, kernels.correlate_block, given)
                    block.differentiate(waves, products[position], sums.sum(axis=0), slopes)
                apply(position, adjoints, whole.mT)
            return slopes

        return values, backward

    @cached_property
    def _layouts(self) -> list[tuple[Any, ...]]:
        """For each block, the masks that lead to all its sets of bundles, and the loops' tables."""
        layouts = {}
        for low, high in {block.wires for block in self._blocks}:
            local = np.arange(16)
            corners, lines = _stored((local & 3) << 2 * low | local >> 2 << 2 * high), Echelon()
            for corner in corners.tolist():
                lines.add(corner >> 3)
            others = [1 << bit for bit in range(2 * self._width) if bit // 2 not in (low, high)]
            masks = [m for m in _stored(np.array(others)).tolist() if lines.add(m >> 3)[0]]
            roles = _LANES >> 2 * low & 3 | (_LANES >> 2 * high & 3) << 2
            layouts[low, high] = masks, np.array(jumps_over(masks)), corners, roles
        return [layouts[block.wires] for block in self._blocks]

    @cached_property
    def _zero_state(self) -> Any:
        """The places of the strings of I and Z, whose coefficients in ``|0…0⟩`` are 1."""
        codes = np.zeros(1, np.int64)
        for place in range(self._width):
            codes = np.append(codes, codes | 3 << 2 * place)
        return _stored(codes)

    @cached_property
    def _readout(self) -> tuple[Any, Any]:
        """The places of the measured strings, and a sparse row of coefficients for each output."""
        from scipy.sparse import csr_array

        terms = [(k, *term) for k, own in enumerate(self._observables) for term in own.items()]
        codes = np.array([self._code(string) for _, string, _ in terms], np.int64)
        distinct, columns = np.unique(codes, return_inverse=True)
        entries = [value for *_, value in terms], ([k for k, *_ in terms], columns)
        return _stored(distinct), csr_array(entries, (self.num_outputs, len(distinct)), float)

    def _code(self, string: PauliString) -> int:
        x, z = string
        return sum((x >> w & 1 ^ 3 * (z >> w & 1)) << 2 * self._places[w] for w in bits(x | z))


def _stored(codes: Any) -> Any:
    """Give the index at which the coefficient of each code is stored."""
    return codes ^ (_LANES[codes & 7] & ~7)


def _blocks(parts: Sequence[GatePart], places: dict[int, int]) -> tuple[list[_Block], list[Slot]]:
    """Join each part to the last block on its wires, or else to the first that is to come."""
    blocks: list[_Block] = []
    slots: list[Slot] = []
    last: dict[int, _Block] = {}
    waiting: dict[int, list[tuple[tuple[int, ...], Floats, int]]] = {}

    def open_block(wires: tuple[int, ...]) -> None:
        blocks.append(_Block(wires))
        for wire in wires:
            last[wire] = blocks[-1]
            for earlier in waiting.pop(wire, []):
                blocks[-1].append(*earlier)

    for part in parts:
        wires, (matrices, angle) = tuple(places[q] for q in part.qubits), transfer_matrices(part)
        gate = wires, matrices, len(slots)
        if angle is not None:
            slots.append([(angle, 1.0)])
        if len(wires) == 2 and (wires[0] not in last or last[wires[0]] is not last.get(wires[1])):
            open_block(wires)
        if wires[0] in last:
            last[wires[0]].append(*gate)
        else:
            waiting.setdefault(wires[0], []).append(gate)
    while waiting:  # wires that no gate joins to another
        wire, *others = waiting
        open_block((wire, others[0] if others else int(wire == 0)))
    return blocks, slots
