"""What one output costs a classical computer, counted without simulating anything.

The counts are derived in docs/guide/simulation-cost.md. They are Python integers, which hold
``4**1000`` exactly.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from qiskit.circuit import QuantumCircuit
from qiskit.converters import circuit_to_dag, dag_to_circuit

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import (
    InputsLike,
    ObservableLike,
    QubitConvention,
    WeightsLike,
)
from qiskit_magic_bounds.common.validation import checks_keywords
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.lie.classify import classify
from qiskit_magic_bounds.model.observable import final_positions, read_observable
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.representation.clifford_frame import Step, has_noise
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    Evolution,
    LoweredGate,
    Preparation,
    Rotation,
)
from qiskit_magic_bounds.model.representation.light_cones import string_cone, wire_cone
from qiskit_magic_bounds.model.user_arrays import read_weights
from qiskit_magic_bounds.pauli.components import mask_of
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, bits, support
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.backends.contraction_order import Path, orders
from qiskit_magic_bounds.simulate.backends.statevector import Register, starts_from_zero
from qiskit_magic_bounds.simulate.binding import with_weights
from qiskit_magic_bounds.simulate.expectations import clusters

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

_Item = TypeVar("_Item")
#: Steps or gates, and the strings whose expectations are wanted after them.
_Piece = tuple[list[_Item], list[PauliString]]
#: Pieces that give the output, and the operations that put their expectations together.
_Plan = tuple[list[_Piece[_Item]], int]

# The operations that a laptop does in a second, and the seconds up to which a circuit is easy.
_PER_SECOND, _PATIENCE = 1e9, 1000
# So that counting takes about a second: the most steps that are looked at for the light cones of
# single terms, and the most gates on several qubits in networks, and in one greedy search.
_MOST_SCANNED, _MOST_CONTRACTED, _MOST_SEARCHED = 250_000, 20_000, 600


@dataclass(frozen=True)
class SimulationCost:
    """The work of computing one output on one input, as :func:`simulation_cost` gives it.

    An *operation* is one real multiplication and one addition. A small count proves that the
    circuit is easy. A large one does not prove that it is hard.

    Attributes:
        method: The cheapest of ``methods``.
        operations: An upper bound on its operations.
        methods: An upper bound for each method that applies, by name, cheapest first.

    >>> print(simulation_cost(QuantumCircuit(1000)).operations)
    ≤ 1
    """

    method: str
    operations: Quantity
    methods: Mapping[str, Quantity]

    def __str__(self) -> str:
        found = f"One output takes {self.operations} operations ({self.method})."
        seconds = self.operations.value / _PER_SECOND
        if seconds > _PATIENCE:
            return f"{found} That does not prove the circuit hard: a better method may exist."
        time = "under a second" if seconds < 1 else f"about {math.ceil(seconds)} seconds"
        return f"{found} That is easy: {time} at a laptop's 1e9 operations a second."


@checks_keywords
def simulation_cost(
    circuit: QuantumCircuit,
    *,
    observable: ObservableLike | None = None,
    weights: WeightsLike | None = None,
    noise_model: NoiseModel | None = None,
    inputs: InputsLike | None = None,
    observable_qubits: QubitConvention | None = None,
) -> SimulationCost:
    """Bound the work of computing one output on one input exactly, on a classical computer.

    Nothing is simulated, so the circuit may have any width. The bound holds for every input.

    Args:
        circuit: The circuit, which starts in ``|0…0⟩``. It may be trained or transpiled.
        observable: What is measured; by default Z on every qubit.
        weights: A value for each weight. Those at Clifford angles then cost nothing. Without
            values, the bound holds for all weights.
        noise_model: An Aer ``NoiseModel``.
        inputs: The parameters that take the data; by default those named ``x``.
        observable_qubits: ``"virtual"`` or ``"physical"``, as in :func:`analyze`.

    Returns:
        A :class:`SimulationCost`, with an upper bound for each method.

    Forty qubits that no gate joins are simulated one by one:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> cost = simulation_cost(real_amplitudes(40, reps=0))
    >>> cost.method, str(cost.operations)
    ('Pauli propagation', '≤ 281')
    """
    positions = None
    if isinstance(circuit, QuantumCircuit):
        positions = final_positions(circuit.layout, observable)
        # The counts depend a little on the order of commuting gates. A pass sees this one.
        circuit = dag_to_circuit(circuit_to_dag(circuit), copy_operations=False)
    return placed_cost(
        circuit,
        positions,
        observable=observable,
        weights=weights,
        noise_model=noise_model,
        inputs=inputs,
        observable_qubits=observable_qubits,
    )


def placed_cost(
    circuit: QuantumCircuit,
    positions: Sequence[int] | None,
    *,
    observable: Any,
    weights: Any,
    noise_model: Any,
    inputs: Any,
    observable_qubits: str | None,
) -> SimulationCost:
    """Give :func:`simulation_cost` for a circuit whose qubits end on the wires ``positions``."""
    model = read_circuit(circuit, inputs=inputs, noise_model=noise_model)
    terms = read_observable(observable, model.num_qubits, positions, observable_qubits).terms
    if weights is not None:
        bound = with_weights(circuit, model.parameters, read_weights(weights, model.parameters))
        model = read_circuit(bound, inputs=bound.parameters, noise_model=noise_model)
    form, strings = model.form, list(terms) or [IDENTITY]
    pulled = [form.frame.pull(string)[0] for string in strings]
    steps = _step_cone([*form.encoding, *form.ansatz], pulled)
    for j, step in enumerate(steps):
        if isinstance(step.part, Preparation) and not starts_from_zero(step, steps[:j]):
            raise MagicBoundsError(
                f"Gate '{step.gate.name}' prepares a state on qubits that are already in use, so "
                "its cost is not known. Put it first, or write it with standard gates."
            )
    in_frame = [_in_factors(pieces) for pieces in _groupings(_step_cone, steps, pulled)]
    on_wires = [
        (pieces, len(strings))
        for pieces in _groupings(_gate_cone, form.gates, strings)
        if sum(len(gate.qubits) > 1 for gates, _ in pieces for gate in gates) <= _MOST_CONTRACTED
    ]
    noisy = has_noise(steps)
    # A tie goes to the first. Of a Clifford circuit, only the observable's strings are followed.
    counts = {
        "Pauli propagation": _least(_propagation, in_frame),
        "density matrix" if noisy else "state vector": _least(_on_register, in_frame),
        "small Lie algebra": _least(_in_algebra, in_frame),
        "tensor network": _least(_contraction, on_wires),
    }
    known = {name: count for name, count in counts.items() if count is not None}
    methods = {name: _upper(known[name]) for name in sorted(known, key=known.__getitem__)}
    return SimulationCost(*next(iter(methods.items())), methods)


def _upper(count: int) -> Quantity:
    if count < 2**53:
        return Quantity.of(count, "upper")
    return Quantity.upper_from_log2(math.log2(count))


def _least(
    count: Callable[[list[_Item], list[PauliString]], int],
    plans: Sequence[_Plan[_Item]],
) -> int | None:
    """Give a method's count on the best plan, or ``None`` if it applies to none."""
    totals = []
    for pieces, joining in plans:
        with suppress(NotApplicableError):
            totals.append(joining + sum(count(*piece) for piece in pieces))
    return min(totals, default=None)


def _step_cone(steps: list[Step], strings: list[PauliString]) -> list[Step]:
    return string_cone(steps, strings)[0]


def _gate_cone(gates: list[LoweredGate], strings: list[PauliString]) -> list[LoweredGate]:
    return wire_cone(gates, bits(support(strings)))[0]


def _groupings(
    cone: Callable[[list[_Item], list[PauliString]], list[_Item]],
    items: list[_Item],
    strings: list[PauliString],
) -> list[list[_Piece[_Item]]]:
    """Give all strings in their joint light cone, and if that is quick, each in its own."""
    joint, budget = cone(items, strings), Budget(_MOST_SCANNED)

    # Neighbouring terms have much the same cone, so halving spares each a look at every gate.
    def apart(outer: list[_Item], some: list[PauliString]) -> Iterator[_Piece[_Item]]:
        if len(some) == 1:
            yield outer, some
            return
        for half in (some[: len(some) // 2], some[len(some) // 2 :]):
            budget.spend(len(outer))
            yield from apart(cone(outer, half), half)

    groupings = [[(joint, strings)]]
    if len(strings) > 1:
        with suppress(OverBudgetError):
            groupings.append(list(apart(joint, sorted(strings, key=lambda s: s[0] | s[1]))))
    return groupings


def _in_factors(pieces: list[_Piece[Step]]) -> _Plan[Step]:
    """Split each piece where its state is a product, so that expectations multiply."""
    factors, joining = [], 0
    for steps, strings in pieces:
        parts = clusters(steps)
        joining += len(strings) * (1 + len(parts))
        for mask, own in parts:
            seen = list({(x & mask, z & mask) for x, z in strings} - {IDENTITY})
            factors.append((own, seen))
    return factors, joining


def _spread(step: Step) -> int:
    """Bound the number of strings that a step makes of one, or of which its matrix is a sum."""
    part = step.part
    if isinstance(part, Rotation):
        return 2
    if isinstance(part, Channel) and part.pauli:
        return 1
    if isinstance(part, Preparation):  # on |0…0⟩ it is a sum of strings of I and X
        return 1 << len(part.qubits)
    return 1 << 2 * len(part.qubits)


def _rate(step: Step) -> int:
    """Give a step's operations for each Pauli coefficient of the operator that it leaves."""
    if isinstance(step.part, Rotation | Channel):
        return _spread(step)
    return 8 * _spread(step)  # a complex sum of strings, from the left and from the right


def _exponentials(steps: list[Step]) -> int:
    """Count 64 products of complex matrices for each evolution: a series, and then squarings."""
    return sum(256 << 3 * len(s.part.qubits) for s in steps if isinstance(s.part, Evolution))


def _on_register(steps: list[Step], strings: list[PauliString]) -> int:
    """Count a state vector, or with noise a density matrix, on the qubits that can be flipped."""
    size = 1 << Register(steps).width
    if has_noise(steps):
        return _exponentials(steps) + size**2 * sum(map(_rate, steps)) + len(strings)
    passes = sum(4 if isinstance(s.part, Rotation) else 4 * _spread(s) for s in steps)
    return _exponentials(steps) + size * (passes + 2 * len(strings))


def _propagation(steps: list[Step], strings: list[PauliString]) -> int:
    """Count carrying each string back. It becomes itself times products of the axes it has met."""
    span, held, total = Span(), 1, 0
    for step in reversed(steps):
        if _spread(step) > 1:
            for axis in step.axes:
                span.add(axis)
            held = min(held * _spread(step), 1 << len(span))
        total += _rate(step) * held
    return _exponentials(steps) + len(strings) * (total + held)


def _in_algebra(steps: list[Step], strings: list[PauliString]) -> int:
    """Count carrying each string back within the Lie algebra that it generates with the axes.

    A product of strings stays among the products of what they become. For free fermions, that
    can be far fewer where the factors are taken qubit by qubit.
    """
    if not all(isinstance(step.part, Rotation) or _spread(step) == 1 for step in steps):
        raise NotApplicableError
    axes = [step.axes[0] for step in steps if isinstance(step.part, Rotation)]

    def reached(products: list[list[PauliString]]) -> int:
        parts = classify([*axes, *(factor for factors in products for factor in factors)])
        sizes = {string: part.dimension for part in parts for string in part.strings}
        return sum(math.prod(sizes[factor] for factor in factors) for factors in products)

    letters = [[(x & 1 << j, z & 1 << j) for j in bits(x | z)] for x, z in strings]
    held = min(reached([[string] for string in strings]), reached(letters))
    return held * (1 + sum(map(_rate, steps)))


def _contraction(gates: list[LoweredGate], strings: list[PauliString]) -> int:
    """Count contracting the gates' dense transfer matrices, once for each string."""
    legs: list[set[int]] = []
    last: dict[int, int] = {}
    widths, names = Counter[int](), itertools.count()
    for part in (part for gate in gates for part in gate.parts):
        if isinstance(part, Evolution | Preparation):
            raise NotApplicableError
        widths[len(part.qubits)] += 1
        if len(part.qubits) > 1:
            legs.append(set())
            for wire in part.qubits:
                if wire in last:
                    leg = next(names)
                    legs[last[wire]].add(leg)
                    legs[-1].add(leg)
                last[wire] = len(legs) - 1
    # One-qubit gates multiply as 4×4 matrices, which each wider gate takes in on each of its legs.
    total = 64 * widths.pop(1, 0) + sum(n * 8 * k * 16**k for k, n in widths.items())
    if legs:
        paths = orders([frozenset(own) for own in legs], greedy=len(legs) <= _MOST_SEARCHED)
        total += min(_along(path, [mask_of(own) for own in legs]) for path in paths)
    return len(strings) * total


def _along(path: Path, legs: list[int]) -> int:
    """Count the contractions of a path, for tensors whose legs are given as masks."""
    total = 0
    for a, b in path:
        total += 1 << 2 * (legs[a] | legs[b]).bit_count()
        legs.append(legs[a] ^ legs[b])
    return total
