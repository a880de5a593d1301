"""The three ways to cut an ansatz into layers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Set
from itertools import groupby
from typing import NamedTuple

from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    CLIFFORD_KINDS,
    CliffordGate,
    CliffordPart,
    Evolution,
    GatePart,
    LoweredGate,
    Rotation,
)
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.pauli.strings import bits

#: Gates in the order in which they act. Noise from a noise model is in the layer of its gate.
Layer = list[LoweredGate]


class LayerContents(NamedTuple):
    """What a layer holds, each in ascending order.

    Attributes:
        weights: The positions of its weights in ``parameters.weights``.
        qubits: The wires of its gates that are not Clifford.
        gates: The positions in ``circuit.data`` of the instructions that hold its gates.
    """

    weights: tuple[int, ...]
    qubits: tuple[int, ...]
    gates: tuple[int, ...]


def contents(layer: Layer, encoding: Set[int]) -> LayerContents:
    """Describe a layer's gates, without their noise. ``encoding`` has the indices of its gates."""
    gates = [gate for gate in layer if not gate.noise and gate.name != "barrier"]
    # A rotation that joins the encoding leaves its quarter turns behind.
    gates = [gate for gate in gates if gate.index not in encoding or not gate.clifford]
    turning = [gate for gate in gates if not gate.clifford]
    angles = [
        p.angle for gate in turning for p in gate.parts if isinstance(p, Rotation | Evolution)
    ]
    return LayerContents(
        tuple(sorted({weight for angle in angles for weight in angle.weights})),
        tuple(sorted({wire for gate in turning for wire in gate.qubits})),
        tuple(sorted({gate.instruction for gate in gates if gate.parts or gate.name != "measure"})),
    )


def arrange(form: NormalForm, levels: Mapping[int, int]) -> tuple[list[Layer], list[Layer]]:
    """Cut a form's body at the ``levels`` of its gates. A gate without one joins the layer before.

    Routing can put a gate behind one of a later level on its wires. Its rotations are then moved
    back, through the Clifford gates between. Only rotations can be moved, so in a circuit with a
    channel or an evolution the gate that ran ahead joins the earlier layer instead.

    Returns:
        The layers, whose product is the body; and for each the body's gates that it stands for.
    """
    noisy = any(gate.noise for gate in form.gates)
    if noisy or any(type(step.part) is not Rotation for step in form.ansatz):
        levels = _ascending(form, levels)
    count = 1 + max(levels.values(), default=0)
    layers: list[Layer] = [[] for _ in range(count)]
    written: list[Layer] = [[] for _ in range(count)]
    late: dict[int, Layer] = {}
    reached = [0] * form.num_qubits
    for gate in form.body:
        here = max([reached[wire] for wire in gate.qubits], default=0)
        level = here if gate.noise else levels.get(gate.index, here)
        if level < here:
            late.setdefault(level, []).append(gate)
            written[level].append(gate)
            if cliffords := tuple(p for p in gate.parts if type(p) in CLIFFORD_KINDS):
                layers[here].append(gate.with_parts(cliffords))
            continue
        layers[level].append(gate)
        written[level].append(gate)
        if gate.parts:
            for wire in gate.qubits:
                reached[wire] = level
    if late:
        steps: dict[int, list[Step]] = {}
        for step in form.ansatz:
            steps.setdefault(step.gate.index, []).append(step)
        frame = CliffordFrame(form.num_qubits)
        frame.dress(form.prefix)
        for level, layer in enumerate(layers[: max(late) + 1]):
            frame.dress(layer)
            layer += [_moved(gate, steps[gate.index], frame) for gate in late.get(level, ())]
    used = [level for level in range(count) if written[level]] or [0]
    return [layers[level] for level in used], [written[level] for level in used]


def _ascending(form: NormalForm, levels: Mapping[int, int]) -> dict[int, int]:
    """Lower each level to the least of those that follow it on the wires."""
    lowered = {}
    top = max(levels.values(), default=0)
    ceiling = [top] * form.num_qubits
    for gate in reversed(form.body):
        if not gate.parts:
            continue
        level = min([ceiling[wire] for wire in gate.qubits], default=top)
        if gate.index in levels and not gate.noise:
            level = lowered[gate.index] = min(level, levels[gate.index])
        for wire in gate.qubits:
            ceiling[wire] = level
    return lowered


def _moved(gate: LoweredGate, steps: list[Step], frame: CliffordFrame) -> LoweredGate:
    """Write a gate's rotations on the wires, at the point where the frame stands."""
    parts: list[GatePart] = []
    for step in steps:
        assert isinstance(step.part, Rotation)
        (x, z), sign = frame.push(step.axes[0])
        angle = step.part.angle.times(sign * step.signs[0])
        parts.append(Rotation(tuple(bits(x | z)), (x, z), angle))
    return LoweredGate(gate.name, (), (), gate.index, gate.instruction).with_parts(tuple(parts))


def first_layers(form: NormalForm, layers: list[Layer], count: int) -> list[LoweredGate]:
    """Give the circuit that is the encoding and the first ``count`` of a form's ``layers``.

    Routing can put gates of the encoding behind Clifford gates of the body. So those gates stay in
    place while the encoding lasts, and are then undone.
    """
    encoding = {(step.gate, step.part) for step in form.encoding}
    end = 1 + form.gates.index(form.encoding[-1].gate) if encoding else 0
    front = [
        gate.with_parts(
            tuple(p for p in gate.parts if type(p) in CLIFFORD_KINDS or (gate, p) in encoding)
        )
        for gate in form.gates[:end]
    ]
    placed = {part for gate in front for part in gate.parts}
    undo = tuple(
        inverse
        for gate in reversed(form.body)
        for part in reversed(gate.parts)
        if isinstance(part, CliffordPart) and part in placed
        for inverse in _inverse(part)
    )
    return [
        *[gate for gate in front if gate.parts],
        LoweredGate("undo", (), (), 0, 0).with_parts(undo),
        *[gate for gate in form.prefix if placed.isdisjoint(gate.parts)],
        *[gate for layer in layers[:count] for gate in layer],
    ]


def _inverse(part: CliffordPart) -> list[CliffordPart]:
    """Invert by repeating: the fourth power of each is the identity, and the third of ``dcx``."""
    if isinstance(part, CliffordGate) and part.action.name == "dcx":
        return [part] * 2
    return [part] * 3


def cut_layers(gates: list[LoweredGate], num_qubits: int, mode: str) -> list[Layer]:
    """Cut gates across their wires into at least one layer. ``"auto"`` cuts them by depth."""
    by_level: dict[int, Layer] = {}
    for gate, level in zip(gates, LAYER_MODES[mode](gates, [0] * num_qubits), strict=True):
        by_level.setdefault(level, []).append(gate)
    layers = [by_level[level] for level in sorted(by_level)]
    if mode == "barriers":
        layers = [layer for layer in layers if any(gate.parts for gate in layer)]
    return layers or [[]]


def _join(depth: list[int], qubits: tuple[int, ...], extra: int) -> int:
    level = max([depth[wire] for wire in qubits], default=0) + extra
    for wire in qubits:
        depth[wire] = level
    return level


def _by_depth(gates: list[LoweredGate], depth: list[int]) -> Iterator[int]:
    """Give each gate's depth in non-Clifford gates.

    A run of one-qubit gates on a wire counts once. Clifford gates and noise join the layer before.
    """
    fusing: set[int] = set()
    for gate in gates:
        qubits = gate.qubits
        if not gate.parts:
            level = max([depth[wire] for wire in qubits], default=0)
        elif len(qubits) > 1:
            fusing.difference_update(qubits)
            level = _join(depth, qubits, not (gate.noise or gate.clifford))
        else:
            wire = qubits[0]
            if wire not in fusing and not (gate.noise or gate.clifford):
                fusing.add(wire)
                depth[wire] += 1
            level = depth[wire]
        yield level or 1


def _dag(gates: list[LoweredGate], depth: list[int]) -> Iterator[int]:
    """Place each instruction as early as it can go."""
    for _, group in groupby(gates, key=lambda gate: gate.instruction):
        together = list(group)
        level = _join(depth, tuple({wire for gate in together for wire in gate.qubits}), 1)
        yield from [level] * len(together)


def _barriers(gates: list[LoweredGate], depth: list[int]) -> Iterator[int]:
    """Count the barriers on the longest path."""
    for gate in gates:
        yield _join(depth, gate.qubits, gate.name == "barrier" and not gate.noise)


LAYER_MODES: dict[str, Callable[[list[LoweredGate], list[int]], Iterator[int]]] = {
    "auto": _by_depth,
    "dag": _dag,
    "barriers": _barriers,
}
