"""The layer of each gate under ``layers="auto"``, from the dressed axes.

Routing and the order of commuting gates change a circuit's depth, but not its dressed axes.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, LoweredGate, Rotation
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, support

# A block passes no more layers than this, which keeps the time linear in the gates.
_LOOK_BACK = 64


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


def with_neighbours(
    levels: dict[int, int], by_depth: Sequence[Sequence[LoweredGate]]
) -> dict[int, int]:
    """Extend the levels of a circuit without noise to the same with noise, cut by depth.

    Noise keeps some gates from cancelling, or from joining the encoding. Each of those takes the
    level of the one-qubit block that it is in, if that has one.
    """
    extended = dict(levels)
    for layer in by_depth:
        gates = [gate for gate in layer if not (gate.noise or gate.clifford)]
        first = {g.qubits: levels[g.index] for g in reversed(gates) if g.index in levels}
        for gate in gates:
            if gate.qubits in first:
                extended.setdefault(gate.index, first[gate.qubits])
    return extended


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
    _gather(blocks, levels, spans)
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


def _gather(blocks: list[_Block], levels: list[int], spans: list[Span]) -> None:
    """Move a block on to the layer that has most gates of its weight, if it commutes that far.

    The mixer of a vertex without edges would otherwise run ahead of its round.
    """
    counts: dict[frozenset[int], Counter[int]] = defaultdict(Counter)
    for block, level in zip(blocks, levels, strict=True):
        if block.weights:
            counts[block.weights][level] += 1
    homes = {key: max(count, key=lambda j: (count[j], j)) for key, count in counts.items()}
    for position, block in enumerate(blocks):
        level, home = levels[position], homes.get(block.weights, 0)
        if level < home <= level + _LOOK_BACK and all(
            span.commutes(axis) for span in spans[level + 1 : home + 1] for axis in block.axes
        ):
            levels[position] = home
            for axis in block.axes:
                spans[home].add(axis)
