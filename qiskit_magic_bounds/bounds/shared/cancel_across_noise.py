"""Cancel the fixed rotations that synthesis leaves in Clifford gates, although noise lies between.

Each run of fixed gates on two wires is written as a Clifford gate, one channel, and a rotation of
each wire that is carried on into the next run. The outputs stay the same; see
``docs/proofs/noise.md``.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from qiskit.quantum_info import Clifford

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.bounds.shared.cones import too_wide_for_noise
from qiskit_magic_bounds.common.types import Floats, Qubits
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.representation.angles import CLIFFORD_TOLERANCE
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    CliffordAction,
    CliffordGate,
    Evolution,
    GatePart,
    LoweredGate,
    Preparation,
    QuarterTurn,
    Rotation,
    clifford_action,
)
from qiskit_magic_bounds.model.representation.light_cones import wire_cone
from qiskit_magic_bounds.model.representation.transfer_matrices import (
    clifford_matrix,
    code_order,
    rotation_matrix,
)
from qiskit_magic_bounds.pauli.strings import bits, restrict, support

#: Standard Clifford gates, each with the positions of its qubits.
_Spelling = list[tuple[CliffordAction, list[int]]]

_LETTERS: list[int] = code_order(4).tolist()
_IDENTITY = {4: np.eye(4), 16: np.eye(16)}
_SWAPPED = np.arange(16).reshape(4, 4).T.ravel()


@dataclass(eq=False)
class _Run:
    """Fixed gates on one or two wires, as transfer matrices without and with their noise."""

    wires: Qubits
    clean: Floats
    noisy: Floats


def without_fixed_rotations(problem: Problem) -> Problem:
    """Give a model with the same outputs and no fixed rotations, or else ``problem`` itself."""
    form = problem.model.form
    steps = [*form.encoding, *form.ansatz]
    noisy = any(isinstance(step.part, Channel) for step in steps)
    if not noisy or all(step.fixed_angle is None for step in steps):
        return problem
    if problem.fact(too_wide_for_noise):
        return problem
    measured = list(bits(support(problem.observable.terms)))
    cone = wire_cone(problem.model.gates, measured)[0]
    with suppress(NotApplicableError):
        model = replace(problem.model, gates=_Rewriter().rewrite(cone, measured))
        if form.reupload or not model.form.reupload:
            return replace(problem, model=model)
    return problem


class _Rewriter:
    """The circuit so far is always the gates that were written, followed by the open runs."""

    def __init__(self) -> None:
        self._runs: dict[int, _Run] = {}
        self._written: list[LoweredGate] = []

    def rewrite(self, gates: Sequence[LoweredGate], measured: Sequence[int]) -> list[LoweredGate]:
        """Give gates that leave the ``measured`` wires in the same state."""
        for gate in gates:
            for part in gate.parts:
                self._add(part, gate)
        for wire in filter(self._runs.__contains__, measured):
            self._write_clifford(_spell(self._close(wire, gates[-1])), (wire,), gates[-1])
        return self._written

    def _add(self, part: GatePart, gate: LoweredGate) -> None:
        if len(part.qubits) > 2 or isinstance(part, Evolution | Preparation):
            raise NotApplicableError("only runs of rotations on two wires are rewritten")
        if isinstance(part, Channel):
            self._extend(part.qubits, part.matrix, gate, noise=True)
        elif isinstance(part, CliffordGate):
            self._extend(part.qubits, clifford_matrix(part.action), gate)
        elif isinstance(part, Rotation) and not part.angle.fixed:
            self._write_rotation(part, gate)
        else:
            turn = part.turns * np.pi / 2 if isinstance(part, QuarterTurn) else part.angle.offset
            matrix = rotation_matrix(restrict(part.axis, part.qubits), len(part.qubits), turn)
            self._extend(part.qubits, matrix, gate)

    def _extend(
        self, wires: Qubits, matrix: Floats, gate: LoweredGate, noise: bool = False
    ) -> None:
        """Add a gate or a channel to the run on its wires. A new pair of wires starts a new run."""
        run = self._run(wires[0])
        if len(wires) == 2 and run is not self._run(wires[1]):
            both = _beside(*[self._close(wire, gate) for wire in wires])
            run = self._runs[wires[0]] = self._runs[wires[1]] = _Run(wires, both, both)
        matrix, quiet = _widened(matrix, wires, run.wires), run.noisy is run.clean
        run.noisy = matrix.dot(run.noisy)
        if not noise:
            run.clean = run.noisy if quiet else matrix.dot(run.clean)

    def _run(self, wire: int) -> _Run:
        if wire not in self._runs:
            self._runs[wire] = _Run((wire,), _IDENTITY[4], _IDENTITY[4])
        return self._runs[wire]

    def _close(self, wire: int, gate: LoweredGate) -> Floats:
        """Write out a wire's run but for one rotation on each wire, and give this wire's."""
        run = self._run(wire)
        frames, frame = [run.clean], run.clean
        if len(run.wires) == 2:
            frames, frame, spelling = _factorise(run.clean.tobytes())
            self._write_clifford(spelling, run.wires, gate)
        if run.noisy is not run.clean and (error := run.noisy - run.clean).any():
            change = frame.T.dot(error).dot(run.clean.T).dot(frame)
            change[0] = 0
            change[np.abs(change) <= 1e-14] = 0
            self._write(Channel(run.wires, _IDENTITY[len(frame)] + change), gate)
        for own, rotation in zip(run.wires, frames, strict=True):
            self._runs[own] = _Run((own,), rotation, rotation)
        return self._runs[wire].clean

    def _write_rotation(self, part: Rotation, gate: LoweredGate) -> None:
        """Move a rotation in front of those that its wires carry, which turn its axis."""
        x, z, sign = 0, 0, 1.0
        for wire in part.qubits:
            code = (part.axis[0] >> wire & 1) + 2 * (part.axis[1] >> wire & 1)
            index, own = _image(self._close(wire, gate)[_LETTERS[code]].tolist())
            x, z = x | (_LETTERS[index] & 1) << wire, z | _LETTERS[index] >> 1 << wire
            sign *= own
        self._write(Rotation(part.qubits, (x, z), part.angle.times(sign)), gate)

    def _write_clifford(self, spelling: _Spelling, wires: Qubits, gate: LoweredGate) -> None:
        for action, qubits in spelling:
            self._write(CliffordGate(tuple([wires[j] for j in qubits]), action), gate)

    def _write(self, part: GatePart, near: LoweredGate) -> None:
        index, noise = len(self._written), isinstance(part, Channel)
        gate = LoweredGate(near.name, part.qubits, (part,), index, near.instruction, noise)
        self._written.append(gate)


@lru_cache(maxsize=1024)
def _factorise(entries: bytes) -> tuple[list[Floats], Floats, _Spelling]:
    """Write a two-qubit gate as a Clifford gate, then rotations: each wire's, and their product."""
    matrix = np.frombuffer(entries).reshape(16, 16)
    images = matrix.T.reshape(16, 4, 4)
    frames = [_frame(images[:, :, 1:]), _frame(images.swapaxes(1, 2)[:, :, 1:])]
    frame = _beside(*frames)
    return frames, frame, _spell(frame.T.dot(matrix))


def _frame(vectors: Floats) -> Floats:
    """Guess a rotation whose axes are the directions of these Bloch vectors."""
    vectors, axes = vectors.reshape(-1, 3), []
    for _ in range(2):
        axis = vectors[np.add.reduce(vectors * vectors, 1).argmax()]
        axis = axis / math.sqrt(axis.dot(axis))
        vectors = vectors - vectors.dot(axis)[:, None] * axis
        axes.append(axis.tolist())
    (a, b, c), (d, e, f) = axes
    rows = [0, a, d, b * f - c * e], [0, b, e, c * d - a * f], [0, c, f, a * e - b * d]
    return np.array([[1.0, 0, 0, 0], *rows])


def _image(vector: list[float]) -> tuple[int, float]:
    """Give the place and the sign of a unit vector's one entry, or refuse any other vector."""
    sizes = list(map(abs, vector))
    place = sizes.index(max(sizes))
    sizes[place] = abs(sizes[place] - 1)
    if not max(sizes) < CLIFFORD_TOLERANCE:
        raise NotApplicableError("a fixed rotation does not cancel")
    return place, math.copysign(1, vector[place])


def _beside(first: Floats, second: Floats) -> Floats:
    return (second[:, None, :, None] * first[:, None]).reshape(16, 16)


def _widened(matrix: Floats, own: Qubits, wires: Qubits) -> Floats:
    if len(own) < len(wires):
        other = _IDENTITY[4]
        return _beside(matrix, other) if own[0] == wires[0] else _beside(other, matrix)
    return matrix if own[0] == wires[0] else matrix[_SWAPPED[:, None], _SWAPPED]


def _spell(matrix: Floats) -> _Spelling:
    """Give standard gates for a transfer matrix, or refuse one that is not Clifford."""
    rounded = np.rint(matrix)
    if not np.abs(matrix - rounded).max() < CLIFFORD_TOLERANCE:
        raise NotApplicableError("a fixed rotation does not cancel")
    return _spell_clifford(rounded.astype(np.int8).tobytes())


@lru_cache(maxsize=1024)
def _spell_clifford(entries: bytes) -> _Spelling:
    width = len(entries).bit_length() // 4
    matrix = np.frombuffer(entries, np.int8).reshape(4**width, -1)
    rows = []
    for generator in (letter * 4**j for letter in (1, 3) for j in range(width)):
        index, sign = _image(matrix[:, generator].tolist())
        letters = [index >> 2 * j & 3 for j in range(width)]
        rows.append([*(k in (1, 2) for k in letters), *(k in (2, 3) for k in letters), sign < 0])
    circuit = Clifford(np.array(rows)).to_circuit()
    return [
        (clifford_action(item.name), [circuit.find_bit(qubit).index for qubit in item.qubits])
        for item in circuit.data
    ]
