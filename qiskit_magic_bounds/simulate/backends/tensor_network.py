"""A circuit as a tensor network, for wide circuits with little entanglement.

Each gate is its Pauli transfer matrix, so all numbers are real, and noise is one more tensor. The
cost grows with the number of legs that a cut has to cross, and only linearly with the width.

The network is contracted once, symbolically. An entry of a tensor is a multiple of a *slot*, which
stands for 1, for the cosine or the sine of an angle, or for a sum of products of earlier slots.
Entries that are always 0 are never stored. What is left is a list of products for a compiled loop.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    CliffordGate,
    GatePart,
    LoweredGate,
    QuarterTurn,
    Rotation,
)
from qiskit_magic_bounds.model.representation.light_cones import wire_cone
from qiskit_magic_bounds.model.representation.transfer_matrices import (
    clifford_matrix,
    rotation_matrices,
    rotation_matrix,
)
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, bits, restrict, to_label
from qiskit_magic_bounds.simulate.backends.compiled import AngleTable, CompiledEngine
from qiskit_magic_bounds.simulate.backends.contraction_order import Path, contraction_order
from qiskit_magic_bounds.simulate.backends.program import loops
from qiskit_magic_bounds.simulate.binding import Samples

_WIDEST_GATE, _MOST_LEGS, _MOST_PRODUCTS = 4, 30, 12_000_000
# The work of preparing one contraction, and one product in it.
_CONTRACTION_WORK, _PRODUCT_WORK = 150_000, 150


@dataclass(frozen=True, slots=True)
class _Tensor:
    """The entries that can be other than 0: ``multiples·slots`` at ``keys``.

    A key has two bits for each leg, the first leg lowest. They stand for I, X, Y or Z.
    """

    legs: tuple[int, ...]
    keys: Indices
    slots: Indices
    multiples: Floats

    def on(self, legs: Sequence[int]) -> Indices:
        """Give the keys for some of the legs."""
        shifts = np.array([2 * self.legs.index(leg) for leg in legs], np.int64)
        return (self.keys[:, None] >> shifts & 3) @ (1 << 2 * np.arange(len(legs)))


class NetworkEngine(CompiledEngine):
    """Contracts one network for each Pauli string of the observables, within its light cone.

    Args:
        parameters: The circuit's inputs and weights.
        gates: The circuit, on its wires.
        observables: The observables, on those wires.
        budget: The work that may go into the preparation.
        rival: The cost of a run in another picture. A network that cannot beat it is not built.

    Raises:
        NotApplicableError: If a gate or an angle has no tensor.
        OverBudgetError: If the network is too costly.
    """

    def __init__(
        self,
        parameters: Parameters,
        gates: Sequence[LoweredGate],
        observables: Sequence[PauliSum],
        budget: Budget,
        rival: float,
    ) -> None:
        self.angles, self.num_outputs = AngleTable(parameters), len(observables)
        strings = list(dict.fromkeys(string for terms in observables for string in terms))
        require_memory(len(strings) * len(observables))
        most = min(rival / costs.PRODUCT_WORK, _MOST_PRODUCTS)
        plans, tensors, estimate = [], cache(self._tensor), 0.0
        for string in strings:
            cone = wire_cone(gates, bits(string[0] | string[1]))[0]
            parts = [part for gate in cone for part in gate.parts]
            budget.spend(_CONTRACTION_WORK * (1 + len(parts) / 4))
            nodes = _nodes([(part.qubits, tensors(part)) for part in parts], string)
            path, cost = contraction_order([_open_legs(node) for node in nodes])
            plans.append((nodes, path))
            if (estimate := estimate + cost) > 8 * most:  # sparsity rarely saves more
                raise OverBudgetError
        self._terms = self.angles.tables()
        head = 3 + 2 * int(self._terms[0][-1, 0])
        networks, tables, multiples, total = [], [np.zeros((0, 3), np.int32)], [np.zeros(0)], 0
        for nodes, path in plans:
            products, factors = _Contraction(head, budget, 3 * most - total).run(nodes, path)
            networks.append((total, total + len(products), products[-1, 0]))
            tables.append(products)
            multiples.append(factors)
            total += len(products)
        mix = np.array([[terms.get(s, 0.0) for terms in observables] for s in strings], float)
        self._tables = (
            np.array(networks, np.int32).reshape(-1, 3),
            np.concatenate(tables),
            np.concatenate(multiples),
            mix.reshape(len(strings), len(observables)),
        )
        self.footprint = costs.LANES * int(self._tables[0][:, 2].max(initial=0))
        self.run_work = costs.PRODUCT_WORK * (total + head * len(strings) / 4) + head

    def _loop(self, samples: Samples, outputs: int) -> tuple[Callable[..., None], tuple[Any, ...]]:
        return loops("whole_circuit_jit").run_products, (*self._terms, *self._tables)

    def _tensor(self, part: GatePart) -> _Tensor:
        """Give a part's transfer matrix, with the input legs first. The legs are named later."""
        if len(part.qubits) > _WIDEST_GATE:
            raise NotApplicableError("a gate is too wide for a tensor")
        matrices, angle = transfer_matrices(part)
        if angle is None:
            return _entries([(0, matrices[0])])
        number = self.angles.number(angle)
        return _entries(list(zip((0, 1 + 2 * number, 2 + 2 * number), matrices, strict=True)))


def transfer_matrices(part: GatePart) -> tuple[Floats, Angle | None]:
    """Give a part's one matrix, or the factors of 1, the cosine and the sine of its angle."""
    if isinstance(part, CliffordGate):
        return clifford_matrix(part.action)[None], None
    if isinstance(part, Channel):
        return part.matrix[None], None
    if not isinstance(part, Rotation | QuarterTurn):
        raise NotApplicableError("an exact evolution or a state preparation has no transfer matrix")
    axis, width = restrict(part.axis, part.qubits), len(part.qubits)
    if isinstance(part, QuarterTurn):
        return rotation_matrix(axis, width, part.turns * math.pi / 2)[None], None
    if part.angle.fixed:
        return rotation_matrix(axis, width, part.angle.offset)[None], None
    return np.array(rotation_matrices(axis, width)), part.angle


def _entries(matrices: Sequence[tuple[int, Floats]]) -> _Tensor:
    """Give the sum of slots times matrices, which have no entry in common."""
    stack = np.array([matrix.ravel() for _, matrix in matrices])
    which, keys = np.nonzero(np.abs(stack) > 1e-15)
    return _Tensor((), keys, np.array([slot for slot, _ in matrices])[which], stack[which, keys])


def _nodes(
    parts: Sequence[tuple[Sequence[int], _Tensor]], string: PauliString
) -> list[list[_Tensor]]:
    """Name the legs, and group each gate on several wires with the one-wire tensors next to it."""
    nodes: list[list[_Tensor]] = []
    leg: dict[int, int] = {}
    waiting: dict[int, list[_Tensor]] = {}
    last: dict[int, list[_Tensor]] = {}
    names = iter(range(2**62))
    zero = _entries([(0, np.array([1.0, 0, 0, 1]))])

    def start(wire: int) -> int:
        if wire not in leg:
            leg[wire] = next(names)
            waiting[wire] = [replace(zero, legs=(leg[wire],))]
        return leg[wire]

    for wires, tensor in parts:
        before = [start(wire) for wire in wires]
        leg.update(zip(wires, names, strict=False))
        placed = replace(tensor, legs=(*before, *(leg[wire] for wire in wires)))
        if len(wires) == 1:
            waiting.setdefault(wires[0], []).append(placed)
        else:
            nodes.append([placed, *(t for wire in wires for t in waiting.pop(wire, []))])
            last.update(dict.fromkeys(wires, nodes[-1]))
    for wire in sorted({*leg, *bits(string[0] | string[1])}):
        letter = np.eye(4)["IXYZ".index(to_label(restrict(string, [wire]), 1))]
        end = replace(_entries([(0, letter)]), legs=(start(wire),))
        if wire not in last:
            nodes.append(last.setdefault(wire, []))
        last[wire] += [*waiting.get(wire, []), end]
    return nodes or [[_entries([(0, np.ones(1))])]]


def _open_legs(node: Sequence[_Tensor]) -> frozenset[int]:
    return reduce(frozenset.symmetric_difference, (t.legs for t in node), frozenset())


class _Contraction:
    """Writes down the products of one network. Its own slots start at ``head``."""

    def __init__(self, head: int, budget: Budget, most: float) -> None:
        self._head = self._next = head
        self._budget, self._left = budget, most
        self._products: list[tuple[Indices, Floats]] = []

    def run(self, nodes: Sequence[list[_Tensor]], path: Path) -> tuple[np.ndarray, Floats]:
        """Give a row ``(sum, left, right)`` of slots for each product, and its multiple.

        The last row adds to the slot that holds the result.
        """
        held: list[list[_Tensor]] = [self._without_vectors(node) for node in nodes]
        for a, b in path:
            large, small = sorted((held[a], held[b]), key=len)
            held.append([self._take_in(self._take_in(large[0], large[1:]), small)])
            held[a] = held[b] = []
        result = self._take_in(held[-1][0], held[-1][1:])
        slot, multiple = result.slots.sum(), result.multiples.sum()  # it has one entry, or none
        self._products.append((np.array([[self._next, slot, 0]]), np.array([multiple])))
        return self._needed()

    def _without_vectors(self, node: list[_Tensor]) -> list[_Tensor]:
        """Contract each end of a wire into its neighbour, which only makes that smaller."""
        node = list(node)
        while len(node) > 1 and (vector := next((t for t in node if len(t.legs) == 1), None)):
            near = [j for j, t in enumerate(node) if t is not vector and vector.legs[0] in t.legs]
            if not near:
                break
            node[near[0]] = self._contract(node[near[0]], vector)
            node = [t for t in node if t is not vector]
        return node

    def _take_in(self, tensor: _Tensor, others: Sequence[_Tensor]) -> _Tensor:
        """Contract a node's tensors into a large one, singly, since each is sparse."""
        rest = list(others)
        while rest:
            shared = [len(set(t.legs) & set(tensor.legs)) for t in rest]
            # Take the one that adds the fewest legs, and those that share no leg last.
            growth = [len(t.legs) - 2 * n + 99 * (not n) for t, n in zip(rest, shared, strict=True)]
            tensor = self._contract(tensor, rest.pop(growth.index(min(growth))))
        return tensor

    def _contract(self, a: _Tensor, b: _Tensor) -> _Tensor:
        shared = [leg for leg in a.legs if leg in b.legs]
        own_a, own_b = ([leg for leg in t.legs if leg not in shared] for t in (a, b))
        link_a, link_b = a.on(shared), b.on(shared)
        order = np.argsort(link_b)
        starts = np.searchsorted(link_b[order], link_a, "left")
        stops = np.searchsorted(link_b[order], link_a, "right")
        counts = stops - starts
        total = int(counts.sum())
        self._budget.spend(_CONTRACTION_WORK + _PRODUCT_WORK * total)
        if total > self._left or len(own_a) + len(own_b) > _MOST_LEGS:
            raise OverBudgetError
        i = np.repeat(np.arange(len(counts)), counts)
        j = order[np.arange(total) + np.repeat(stops - np.cumsum(counts), counts)]
        keys = a.on(own_a)[i] | b.on(own_b)[j] << 2 * len(own_a)
        by_key = np.argsort(keys, kind="stable")
        i, j, keys = i[by_key], j[by_key], keys[by_key]
        left, right, multiples = a.slots[i], b.slots[j], a.multiples[i] * b.multiples[j]
        first = np.diff(keys, prepend=-1) != 0
        # A lone product with the number 1 needs no slot of its own.
        lone = first & np.append(first[1:], True) & ((left == 0) | (right == 0))
        sums = self._next - 1 + np.cumsum(first & ~lone)
        self._products.append((np.column_stack((sums, left, right))[~lone], multiples[~lone]))
        self._next += int((first & ~lone).sum())
        self._left -= len(self._products[-1][1])
        slots, multiples = np.where(lone, left + right, sums), np.where(lone, multiples, 1.0)
        return _Tensor((*own_a, *own_b), keys[first], slots[first], multiples[first])

    def _needed(self) -> tuple[np.ndarray, Floats]:
        """Drop the products that the result does not depend on, and close the gaps in the slots."""
        needed = np.arange(self._next + 1) < self._head
        needed[-1] = True

        def backwards() -> Iterator[tuple[Indices, Floats]]:
            while self._products:
                rows, multiples = self._products.pop()
                kept = needed[rows[:, 0]]
                needed[rows[kept, 1:]] = True
                yield rows[kept].astype(np.int32), multiples[kept]

        rows, multiples = zip(*reversed(list(backwards())), strict=True)
        renumbered = np.cumsum(needed, dtype=np.int32) - 1
        return renumbered[np.concatenate(rows)], np.concatenate(multiples)
