"""The dimension of the Lie algebra, layer by layer."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Hashable
from dataclasses import dataclass
from heapq import merge
from itertools import accumulate

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import PYTHON_STEP, STRING_COST
from qiskit_magic_bounds.lie.algebra import LieAlgebra, record
from qiskit_magic_bounds.lie.classify import StringAlgebra
from qiskit_magic_bounds.lie.conjugate_generators import trim_back, trim_front
from qiskit_magic_bounds.lie.dimension import DimensionRange, dimension_range, range_of_strings
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    GeneratorSequence,
    strings_of,
)
from qiskit_magic_bounds.pauli.strings import PauliString
from qiskit_magic_bounds.quantity import Kind

#: The fixed cost of setting up one closure.
_CALL = 1000 * PYTHON_STEP


@dataclass(frozen=True, slots=True)
class LayerDimension:
    """The dimensions of the Lie algebra at one layer, as :class:`DLAAnalysis` gives them.

    Attributes:
        own: The dimension that the layer's generators give alone, each conjugated by the fixed
            gates before it.
        cumulative: The dimension that they give with those of all earlier layers.
        kind: ``"exact"`` if both are exact, and otherwise ``"upper"``.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import DLAAnalysis
    >>> results = {}
    >>> _ = DLAAnalysis()(real_amplitudes(2), results)
    >>> results["dla_dimensions"][-1]  # two RY gates complete so(4)
    LayerDimension(own=2, cumulative=6, kind='exact')
    """

    own: int
    cumulative: int
    kind: Kind


def layer_dimensions(
    sequence: GeneratorSequence, num_qubits: int, num_layers: int, budget: float | None = None
) -> tuple[tuple[LayerDimension, ...], LieAlgebra]:
    """Give the dimensions of each layer, and the algebra of all layers together.

    Single strings cost no budget. For sums it goes to that algebra first, and then to the layers
    in order. The algebra acts at the front of the sequence; ``at_output`` moves it for the user.

    >>> x, z = Generator({(1, 0): 1.0}, (0,)), Generator({(0, 1): 1.0}, (1,))
    >>> layers, algebra = layer_dimensions([x, z], 1, 2)
    >>> layers[1], algebra.name
    (LayerDimension(own=1, cumulative=3, kind='exact'), 'su(2)')
    """
    allowed = Budget.from_option(budget, costs.REPORT["lie_algebra"])
    work = allowed.left
    ledger = _LayerAlgebras(trim_front(trim_back(sequence)), max(num_layers, 1), allowed)
    cumulative = ledger.cumulative()
    layers = []
    loose = False
    for layer, total in enumerate(cumulative[:num_layers]):
        own = ledger.own(layer, total.upper)
        loose = loose or layer in ledger.loose
        exact = own.lower == own.upper and total.lower == total.upper and not loose
        layers.append(LayerDimension(own.upper, total.upper, "exact" if exact else "upper"))
    return tuple(layers), record(cumulative[-1], sequence, num_qubits, work)


class _LayerAlgebras:
    """Where each layer's generators are in the sequence, and the algebras found so far."""

    def __init__(self, sequence: GeneratorSequence, num_layers: int, budget: Budget) -> None:
        self._sequence, self._budget = sequence, budget
        self._members: list[list[int]] = [[] for _ in range(num_layers)]
        self._rotations: list[int] = []
        self._sums: set[int] = set()
        self.loose: set[int] = set()
        self._known: dict[Hashable, DimensionRange] = {}
        for position, item in enumerate(sequence):
            if isinstance(item, FixedRotation):
                self._rotations.append(position)
                continue
            for layer in item.layers:
                self._members[layer].append(position)
            if len(item.terms) > 1:
                self._sums.update(item.layers)
            if item.loose:
                self.loose.update(item.layers)

    def cumulative(self) -> list[DimensionRange]:
        """Bound the dimension after each layer, between the layers around it and the envelope."""
        batches: list[list[PauliString]] = []
        plain, passed = 0, 0
        for layer, members in enumerate(self._members):
            reached = max(passed, bisect(self._rotations, members[-1]) if members else 0)
            batches.append(self._strings(members + self._rotations[passed:reached]))
            passed = reached
            # Count the first layers that hold single strings only, whose envelope is exact.
            if plain == layer and not passed and layer not in self._sums:
                plain += 1
        envelope = StringAlgebra(batches)
        sizes = envelope.dimensions
        ranges = [DimensionRange(size, size) for size in sizes[:plain]]
        if plain == len(sizes) or (plain and sizes[plain - 1] == sizes[-1]):
            ranges += ranges[-1:] * (len(sizes) - plain)
            return [*ranges[:-1], range_of_strings(envelope.components())]

        whole = dimension_range(self._sequence, self._budget)
        self._known[self._key(self._sequence)] = whole
        positions = {position for members in self._members[:plain] for position in members}
        last = ranges[-1] if ranges else DimensionRange(0, 0)
        for members, size in zip(self._members[plain:-1], sizes[plain:], strict=False):
            if not positions.issuperset(members):
                positions.update(members)
                last = DimensionRange(max(last.lower, 1), min(size, whole.upper))
                if last.lower < last.upper and self._budget.affords(STRING_COST * len(positions)):
                    self._budget.spend(PYTHON_STEP * len(positions))
                    last = self._narrow(sorted(positions), last)
            ranges.append(last)
        uppers = list(accumulate((found.upper for found in reversed(ranges)), min))
        ranges = [DimensionRange(found.lower, uppers.pop()) for found in ranges]
        if whole.lower < last.lower:
            whole = DimensionRange(last.lower, whole.upper)
        return [*ranges, whole]

    def own(self, layer: int, ceiling: int) -> DimensionRange:
        """Bound the dimension of one layer's generators."""
        members = self._members[layer]
        if len(members) < 2:
            return DimensionRange(len(members), len(members))
        rotations = self._rotations_among(members)
        found = DimensionRange(1, ceiling)
        if len(rotations) <= 4 * len(members):
            strings = frozenset(self._strings(members + [self._rotations[j] for j in rotations]))
            if strings not in self._known:
                self._known[strings] = DimensionRange(1, StringAlgebra([strings]).dimensions[0])
            found = DimensionRange(1, min(ceiling, self._known[strings].upper))
        if not rotations and layer not in self._sums:
            return DimensionRange(found.upper, found.upper)
        return self._narrow(members, found)

    def _narrow(self, members: list[int], known: DimensionRange) -> DimensionRange:
        """Tighten a range by closing the generators at some positions, if work is left."""
        rotations = self._rotations_among(members)
        if len(rotations) > 4 * len(members):
            if not self._budget.affords(STRING_COST * len(rotations)):
                return known
            self._budget.spend(PYTHON_STEP * len(rotations))
        positions = merge(members, (self._rotations[j] for j in rotations))
        sequence = [self._sequence[position] for position in positions]
        key = self._key(sequence)
        if key not in self._known:
            work = _CALL + STRING_COST * sum(len([*strings_of(item)]) for item in sequence)
            if not self._budget.affords(work):
                return known
            self._budget.spend(work)
            self._known[key] = dimension_range(sequence, self._budget)
        found = self._known[key]
        return DimensionRange(max(known.lower, found.lower), min(known.upper, found.upper))

    def _rotations_among(self, members: list[int]) -> range:
        return range(bisect(self._rotations, members[0]), bisect(self._rotations, members[-1]))

    def _strings(self, positions: list[int]) -> list[PauliString]:
        return [s for position in positions for s in strings_of(self._sequence[position])]

    @staticmethod
    def _key(sequence: GeneratorSequence) -> Hashable:
        """Give a cache key. Sequences with equal keys have the same algebra."""
        sums = [frozenset(item.terms.items()) for item in sequence if isinstance(item, Generator)]
        return frozenset(sums) if len(sums) == len(sequence) else tuple(sequence)
