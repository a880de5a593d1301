"""The three ways to cut an ansatz into layers.

Under ``layers="auto"`` each gate gets its layer, or *level*, from the dressed axes. Routing and the
order of commuting gates change a circuit's depth, but not those axes.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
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
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, bits, support

#: Gates in the order in which they act. Noise from a noise model is in the layer of its gate.
Layer = list[LoweredGate]

# A block passes no more layers than this, which keeps the time linear in the gates.
_LOOK_BACK = 64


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


class _Block(NamedTuple):
    """Steps that stay in one layer, with their distinct axes and weights."""

    steps: list[Step]
    axes: list[PauliString]
    weights: frozenset[int]


def gate_levels(
    by_depth: Sequence[Sequence[LoweredGate]], ansatz: list[Step]
) -> dict[int, int] | None:
    """Give the level of each gate that is not Clifford, by its index; ``None`` for its depth.

    Args:
        by_depth: The gates of an ansatz without a noise model, cut by their depth.
        ansatz: Their dressed steps.
    """
    depths = {gate.index: depth for depth, layer in enumerate(by_depth) for gate in layer}
    runs: dict[tuple[int, tuple[int, ...]], list[Step]] = defaultdict(list)
    for step in ansatz:
        runs[depths[step.gate.index], step.gate.qubits].append(step)
    turned = Counter(depth for depth, qubits in runs if len(qubits) == 1)
    wires = len({q for layer in by_depth for gate in layer if gate.parts for q in gate.qubits})
    if all(turned[depth] == wires for depth in range(len(by_depth))):
        # Rotation blocks as they were written. Nothing can pass one, so no axis need be looked at.
        return None

    fused = [_block(runs[key]) for key in sorted(runs, key=lambda key: key[0])]
    blocks = _unfused(fused)
    levels, spans = _levels(blocks)
    # A gate that leaves its block adds magic, which the layers have to make up for.
    if len(blocks) > len(fused) and _bits(spans) > _bits(Span(block.axes) for block in fused):
        blocks = fused
        levels, _ = _levels(blocks)
    placed = zip(blocks, levels, strict=True)
    return {step.gate.index: level for block, level in placed for step in block.steps}


def _weights(step: Step) -> tuple[int, ...]:
    """Give the weights on which a step depends."""
    return step.part.angle.weights if isinstance(step.part, Rotation | Evolution) else ()


def _block(steps: list[Step]) -> _Block:
    axes = dict.fromkeys(axis for step in steps for axis in step.axes)
    return _Block(steps, list(axes), frozenset(j for step in steps for j in _weights(step)))


def _unfused(blocks: list[_Block]) -> list[_Block]:
    """Give each gate that shares a weight with another block a block of its own."""
    uses = Counter(weight for block in blocks for weight in block.weights)
    shared = {weight for weight, count in uses.items() if count > 1}
    result = []
    for block in blocks:
        if shared.isdisjoint(block.weights) or block.steps[0].gate is block.steps[-1].gate:
            result.append(block)
            continue
        apart = {step.gate for step in block.steps if not shared.isdisjoint(_weights(step))}
        pieces = groupby(block.steps, key=lambda step: step.gate if step.gate in apart else None)
        result += [_block(list(steps)) for _, steps in pieces]
    return result


def _bits(spans: Iterable[Span]) -> float:
    """Give the logarithm of the (1, ∞) magic of free rotations about each span's strings.

    It is exact for commuting rotations and one-qubit blocks. It only chooses between two cuts.
    """
    signatures = [span.signature() for span in spans]
    pairs, central = (sum(counts) for counts in zip(*signatures, strict=True))
    return (pairs * math.log2(3) + central) / 2


def _levels(blocks: list[_Block]) -> tuple[list[int], list[Span]]:
    """Give the level of each block, and for each level a span that holds its axes."""
    # Commutation alone would blur the rotation blocks of an ansatz, and put all those of rx and cx
    # gates into one layer. But the first of those turns every qubit. A cost Hamiltonian of ZZ terms
    # does not, and its cycles belong to one layer even if each edge has a weight of its own.
    levels, spans, waited = _place(blocks, products_wait=True)
    if waited and sum(spans[0].signature()) < support(spans[0].basis).bit_count():
        levels, spans, _ = _place(blocks, products_wait=False)
    return levels, spans


def _place(blocks: list[_Block], *, products_wait: bool) -> tuple[list[int], list[Span], bool]:
    """Put each block after the last layer that it cannot pass.

    It cannot pass a layer with which it does not commute. With ``products_wait``, nor can it pass
    one that has none of its weights, if one of its axes is a product of that layer's.

    Returns:
        The blocks' levels, the span of each level, and whether a product had to wait.
    """
    levels: list[int] = []
    spans: list[Span] = []
    weights: list[set[int]] = []
    waited = False
    for block in blocks:
        level = len(spans)
        while level > max(0, len(spans) - _LOOK_BACK):
            span = spans[level - 1]
            if not all(map(span.commutes, block.axes)):
                break
            foreign = products_wait and weights[level - 1].isdisjoint(block.weights)
            if foreign and any(axis in span for axis in block.axes):
                waited = True
                break
            level -= 1
        if level == len(spans):
            spans.append(Span())
            weights.append(set())
        for axis in block.axes:
            spans[level].add(axis)
        weights[level] |= block.weights
        levels.append(level)
    return levels, spans, waited
