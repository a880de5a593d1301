"""Noisy circuits on all ``4^n`` Pauli coefficients of their density matrix.

Each gate on two wires takes in its noise and the gates on one wire around it. That gives a *block*
with a 16×16 transfer matrix, and the sum ``Σ adjoint·stateᵀ`` gives all derivatives within it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.gate_parts import GatePart, LoweredGate
from qiskit_magic_bounds.model.representation.light_cones import wire_cone
from qiskit_magic_bounds.pauli.span import Echelon
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, bits, support
from qiskit_magic_bounds.simulate.backends.dense import Backward, DenseEngine, Slot, vectors
from qiskit_magic_bounds.simulate.backends.program import loops
from qiskit_magic_bounds.simulate.backends.tensor_network import transfer_matrices
from qiskit_magic_bounds.simulate.binding import Batch, Binding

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
_BLOCK_WORK, _MATRIX_WORK = 0.6, 6000


@dataclass(eq=False)
class _Block:
    """The matrix ``first``, and then some rotations, each with the fixed gates that follow it.

    A rotation has the slot of its angle, its generator, and the factors of 1, the cosine and the
    sine in its matrix.
    """

    wires: tuple[int, ...]
    first: Floats = field(default_factory=lambda: np.eye(16))
    turns: list[tuple[int, Floats, Floats]] = field(default_factory=list)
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
            self.turns.append((slot, matrices[2].copy(), matrices.copy()))
            return
        sizes = np.linalg.svd(matrices[0], compute_uv=False)
        self.condition *= float(sizes[0] / max(sizes[-1], 1e-9))
        latest = self.turns[-1][2] if self.turns else self.first
        latest[:] = matrices[0] @ latest

    def products(self, waves: Floats) -> list[Floats]:
        """Give the matrix up to each rotation, and the whole, from ``(1, cos, sin)`` by run."""
        products = [self.first[None].repeat(len(waves), axis=0)]
        for slot, _, factors in self.turns:
            products.append(_mixed(waves[:, slot], factors) @ products[-1])
        return products

    def differentiate(
        self, waves: Floats, products: list[Floats], sums: Floats, slopes: Floats
    ) -> None:
        """Turn the gradient in the whole matrix, ``sums``, into ``slopes`` in the angles."""
        for (slot, generator, factors), before in zip(
            self.turns[::-1], products[-2::-1], strict=True
        ):
            sums = _mixed(waves[:, slot], factors).mT @ sums
            slopes[:, slot] = np.einsum("rij,rij->r", sums, generator @ before)


def _mixed(waves: Floats, factors: Floats) -> Floats:
    return (waves @ factors.reshape(3, 256)).reshape(-1, 16, 16)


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
        self._first = next((j for j, b in enumerate(self._blocks) if b.turns), len(self._blocks))
        # The blocks in front of which the state is restored, the last one first.
        self._restored, condition = [], 1.0
        for position in reversed(range(self._first, len(self._blocks))):
            condition *= self._blocks[position].condition
            if condition > _WORST_CONDITION:
                self._restored.append(position)
                condition = 1.0
        # One run holds the state, the adjoint, the copies, and the matrices within the blocks.
        copies = min(len(self._restored) * self.size, _KEPT_NUMBERS)
        self.memory = 2 * self.size + copies + 256 * (len(slots) + len(self._blocks))

    def _forward(
        self, angles: Floats, binding: Binding, batch: Batch, shares: int
    ) -> tuple[Floats, Backward]:
        runs = len(angles)
        waves = np.stack((np.ones_like(angles), np.cos(angles), np.sin(angles)), axis=-1)
        products = [block.products(waves) for block in self._blocks]
        states, tables = vectors(runs, self.size), vectors(3 * shares, 2048, 2)
        # Copies are kept as far as they fit, and any other state is computed again.
        copies: dict[int, Floats] = {}
        worth_keeping = self._restored[: _KEPT_NUMBERS // (runs * self.size)]

        def advance(stop: int) -> None:
            start = max((position for position in copies if position <= stop), default=0)
            if start in copies:
                states[:] = copies[start]
            else:
                states[:], states[:, self._zero_state] = 0, 1
            for position in self._watched(range(start, stop), binding, shares):
                if position in worth_keeping and position not in copies:
                    copies[position] = states.copy()
                self._apply(position, (states, states), products[position][-1:], tables)

        def backward(coefficients: Floats, last: bool) -> Floats:
            adjoints, slopes = vectors(runs, self.size, 1), np.zeros(angles.shape)
            adjoints[:], adjoints[:, places] = 0, (heights.T @ coefficients.T).T
            undone = range(self._first, len(self._blocks))[::-1]
            for position in self._watched(undone, binding, shares):
                whole = products[position][-1]
                if position in self._restored:
                    advance(position)
                    undo = np.broadcast_to(np.eye(16), whole.shape)
                else:
                    undo = np.linalg.inv(whole)
                sums = self._apply(position, (states, adjoints), [undo, whole.mT], tables)
                self._blocks[position].differentiate(waves, products[position], sums, slopes)
            if not last:
                advance(len(self._blocks))
            return slopes

        places, heights = self._readout
        advance(len(self._blocks))
        return (heights @ states[:, places].T).T, backward

    def _apply(
        self, position: int, pair: tuple[Floats, Floats], matrices: list[Floats], tables: Floats
    ) -> Floats:
        """Call ``run_block`` and give its sums, on a thread for each three rows of ``tables``."""
        sets, *layout = self._layouts[self._blocks[position].wires]
        flat = np.array(matrices, order="C").reshape(len(matrices), -1, 256)

        def run(task: tuple[int, slice]) -> Floats:
            (share, twos), sums = task, np.zeros(flat.shape[1:])
            own = tables[3 * share : 3 * share + 3], sets[2 * twos.start : 2 * twos.stop + 2]
            loops("dense_jit").run_block(pair, flat, sums, *own, *layout)
            return sums.reshape(-1, 16, 16)

        twos, shares = self.size // 256, len(tables) // 3  # the loop takes two sets at a time
        if shares == 1:
            return run((0, slice(0, twos)))
        tasks = enumerate(chunks(twos, math.ceil(twos / shares)))
        return np.asarray(np.sum(list(on_all_cores(run, tasks)), axis=0))

    @cached_property
    def _layouts(self) -> dict[tuple[int, ...], tuple[Any, ...]]:
        """The ``sets``, ``corners`` and ``entries`` of ``run_block``, for each pair of wires."""
        layouts: dict[tuple[int, ...], tuple[Any, ...]] = {}
        for low, high in {block.wires for block in self._blocks}:
            local = np.arange(16)
            corners, lines = _stored((local & 3) << 2 * low | local >> 2 << 2 * high), Echelon()
            for corner in corners.tolist():
                lines.add(corner >> 3)
            others = [1 << bit for bit in range(2 * self._width) if bit // 2 not in (low, high)]
            masks = [m for m in _stored(np.array(others)).tolist() if lines.add(m >> 3)[0]]
            # In lane l, the bundle at corners[c] holds the component c ^ roles[l].
            roles = _LANES >> 2 * low & 3 | (_LANES >> 2 * high & 3) << 2
            entries = (np.arange(256)[:, None] ^ (roles << 4 | roles)).astype(np.uint8)
            layouts[low, high] = np.append(_combinations(masks), [0, 0]), corners, entries.ravel()
        return layouts

    @cached_property
    def _zero_state(self) -> Any:
        """The places of the strings of I and Z, whose coefficients in ``|0…0⟩`` are 1."""
        return _stored(_combinations([3 << 2 * place for place in range(self._width)]))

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
        letters = {wire: (x >> wire & 1) ^ 3 * (z >> wire & 1) for wire in bits(x | z)}  # Y = X·Z
        return sum(letter << 2 * self._places[wire] for wire, letter in letters.items())


def _combinations(masks: Sequence[int]) -> Indices:
    """Give all exclusive ors of some masks."""
    found = np.zeros(1, np.int64)
    for mask in masks:
        found = np.append(found, found ^ mask)
    return found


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
