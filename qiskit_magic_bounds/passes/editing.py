"""The edits with which the transformation passes simplify a circuit for an observable.

They change a circuit's *leaves*: its instructions, with subcircuits replaced by their gates. A
subcircuit in which nothing changes stays as it was.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit import ParameterExpression as Expression
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.synthesis import SuzukiTrotter

from qiskit_magic_bounds.dependencies import qiskit_core
from qiskit_magic_bounds.model.lowering.custom_gates import definition, evolution_parts
from qiskit_magic_bounds.model.lowering.standard_gates import ROTATIONS
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.reader import lowered
from qiskit_magic_bounds.model.representation.angles import Angle, quarter_turns
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.dead_weights import instructions_in_cone
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.matrices import spectrum_range
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum
from qiskit_magic_bounds.quantity import Quantity

#: How often the cones are found anew, after roundings that may have shrunk them.
_ROUNDS = 12


def keep_parameters(
    circuit: QuantumCircuit, parameters: Iterable[Parameter], *, from_zero: bool
) -> QuantumCircuit:
    """Give the circuit an RZ gate without effect, which holds the parameters that it has lost.

    The global phase will not do: Qiskit Machine Learning's gradients fail on a parameter there.

    Args:
        circuit: The circuit.
        parameters: Those that it must have.
        from_zero: Whether it starts in ``|0…0⟩``, to which the gate only gives a phase.
    """
    lost = [parameter for parameter in parameters if not circuit.has_parameter(parameter)]
    if not lost:
        return circuit
    uses = Counter(qubit for instruction in circuit.data for qubit in instruction.qubits)
    qubit = min(circuit.qubits, key=uses.__getitem__)
    result = circuit.copy_empty_like()
    result.rz(_sum(lost), qubit)
    if circuit.num_clbits or not from_zero:
        result.barrier(qubit)  # or the transpiler deletes it before a measurement or its inverse
    if not from_zero:
        result.rz(-_sum(lost), qubit)
    return _appended(result, circuit.data)


def _sum(terms: Sequence[Expression]) -> Expression:
    """Add by halves, since Qiskit walks an expression by recursion."""
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]


class Leaves:
    """The leaves of a circuit, where ``opens`` picks the operations that are subcircuits."""

    def __init__(self, circuit: QuantumCircuit, opens: Callable[[Any], bool]) -> None:
        self._circuit, self._opens = circuit, opens
        self.instructions: list[CircuitInstruction] = []
        # Each leaf and subcircuit with the positions of its leaves, the inner ones first.
        self._nodes: list[tuple[CircuitInstruction, range]] = []
        for instruction in circuit.data:
            self._add(instruction)

    def flat(self, changes: Mapping[int, CircuitInstruction]) -> QuantumCircuit:
        """Give the circuit of the leaves, with those at some positions replaced."""
        leaves = (changes.get(j, leaf) for j, leaf in enumerate(self.instructions))
        return _appended(self._circuit.copy_empty_like(), leaves)

    def edited(self, changes: Mapping[int, CircuitInstruction | None]) -> QuantumCircuit:
        """Give the circuit with the leaves at some positions replaced, or dropped for ``None``."""
        kept, end = [], len(self.instructions)
        for instruction, positions in reversed(self._nodes):
            first = positions.start
            if first >= end:  # it is inside a subcircuit that stays whole
                continue
            if changes.keys().isdisjoint(positions):
                kept.append(instruction)
                end = first
            elif instruction is self.instructions[first] and changes[first] is not None:
                kept.append(changes[first])
        return _appended(self._circuit.copy_empty_like(), reversed(kept))

    def _add(self, instruction: CircuitInstruction) -> None:
        first, inside = len(self.instructions), self._inside(instruction)
        for inner in inside:
            self._add(inner)
        if not inside:
            self.instructions.append(instruction)
        self._nodes.append((instruction, range(first, len(self.instructions))))

    def _inside(self, instruction: CircuitInstruction) -> list[CircuitInstruction]:
        if instruction.is_standard_gate():
            opens = instruction.name in ("t", "tdg")  # their definitions show their angles
        elif isinstance(operation := instruction.operation, PauliEvolutionGate):
            # Suzuki's formulas equal the exact exponential where that is read as rotations.
            parts = evolution_parts(operation, tuple(range(operation.num_qubits)), Angle(1.0))
            exact = not any(isinstance(part, Evolution) for part in parts)
            opens = exact and isinstance(operation.synthesis, SuzukiTrotter)
        else:
            # A labelled operation stays whole, since a noise model may know it by its label.
            opens = instruction.label is None and self._opens(operation)
        if not opens or (body := definition(instruction.operation)) is None:
            return []
        wires = (*instruction.qubits, *instruction.clbits)
        outer = dict(zip((*body.qubits, *body.clbits), wires, strict=True)).__getitem__
        return [
            inner.replace(qubits=[*map(outer, inner.qubits)], clbits=[*map(outer, inner.clbits)])
            for inner in body.data
        ]


def _appended(circuit: QuantumCircuit, data: Iterable[CircuitInstruction]) -> QuantumCircuit:
    for instruction in data:
        qiskit_core.append(circuit)(instruction)
    return circuit


def without_dead_gates(
    leaves: Leaves, parameters: Parameters, strings: Sequence[PauliString]
) -> QuantumCircuit:
    """Drop the leaves outside the light cone of ``strings``, and neighbours that then cancel."""
    model = lowered(leaves.flat({}), parameters)
    live = instructions_in_cone(model.gates, model.num_qubits, strings)
    dead: list[int] = []
    kept: dict[Any, list[int]] = defaultdict(list)  # the positions that are left on each qubit
    for position, leaf in enumerate(leaves.instructions):
        stays = leaf.clbits or leaf.is_directive() or leaf.name == "delay"
        before = {kept[qubit][-1] if kept[qubit] else None for qubit in leaf.qubits}
        last = before.pop() if len(before) == 1 else None
        if not stays and position not in live:
            dead.append(position)
        elif last is not None and _is_phase(leaves.instructions[last], leaf):
            dead += [position, *(kept[qubit].pop() for qubit in leaf.qubits)]
        else:
            for qubit in leaf.qubits:
                kept[qubit].append(position)
    return leaves.edited(dict.fromkeys(dead))


def _is_phase(*gates: CircuitInstruction) -> bool:
    """Tell whether these are bound standard gates on the same qubits, whose product is a phase."""
    for gate in gates:
        if not gate.is_standard_gate() or gate.is_parameterized() or gate.qubits != gates[0].qubits:
            return False
    product = reduce(np.matmul, [gate.matrix for gate in reversed(gates)])
    return bool(np.abs(product - product[0, 0] * np.eye(len(product))).max() < 1e-13)


class FreeAngles:
    """A circuit in which each angle that is not Clifford is a Clifford angle plus a new weight.

    Rotations that merge into Clifford gates keep their angles.

    Attributes:
        model: That circuit. The new weights follow its own.
        nearest: For the position of each new weight, the Clifford angle.
        remainders: For each, the value at which it gives the old circuit.
    """

    def __init__(self, leaves: Leaves, parameters: Parameters, *, symbolic: bool) -> None:
        """Free the bound angles, and with ``symbolic`` also the others, whose remainder is NaN."""
        self._leaves = leaves
        self._places: dict[int, tuple[int, int]] = {}
        self.nearest: dict[int, float] = {}
        self.remainders: dict[int, float] = {}
        gates = lowered(leaves.flat({}), parameters).layered_form.gates
        for position in dict.fromkeys(gate.instruction for gate in gates if not gate.clifford):
            for slot, (value, factor) in enumerate(_angles(leaves.instructions[position])):
                if not (isinstance(value, Expression) and value.parameters):
                    nearest, remainder = _split(float(value), factor)
                elif symbolic:
                    nearest, remainder = 0.0, math.nan
                else:
                    continue
                if remainder:
                    weight = len(parameters.weights) + len(self._places)
                    self._places[weight] = position, slot
                    self.nearest[weight], self.remainders[weight] = nearest, remainder
        # The reader knows parameters by name, and the user's may have any short one.
        longest = max((len(p.name) for p in (*parameters.inputs, *parameters.weights)), default=0)
        new = ParameterVector("δ" * (longest + 1), len(self._places))
        angles = {
            weight: free + nearest if nearest else free
            for (weight, nearest), free in zip(self.nearest.items(), new, strict=True)
        }
        extended = replace(parameters, weights=(*parameters.weights, *new))
        self.model = lowered(leaves.flat(self._changes(angles)), extended)

    def assigned(self, angles: Mapping[int, float]) -> QuantumCircuit:
        """Give the circuit with new values for some angles, less the gates that then do nothing."""
        changes = self._changes(angles).items()
        return self._leaves.edited({j: None if _is_phase(new) else new for j, new in changes})

    def _changes(self, angles: Mapping[int, Any]) -> dict[int, CircuitInstruction]:
        changes: dict[int, CircuitInstruction] = {}
        for weight, angle in angles.items():
            position, slot = self._places[weight]
            old = changes.get(position, self._leaves.instructions[position])
            params = [*old.params[:slot], angle, *old.params[slot + 1 :]]
            changes[position] = old.replace(params=params)
        return changes


def _angles(leaf: CircuitInstruction) -> list[tuple[Any, float]]:
    """Give a standard gate's angles, each with the factor by which it enters its rotations."""
    if not leaf.is_standard_gate():
        return []
    factors = {slot: abs(factor) for _, slot, factor in ROTATIONS.get(leaf.name, ())}
    return [(value, factors[slot]) for slot, value in enumerate(leaf.params)]


def _split(angle: float, factor: float) -> tuple[float, float]:
    """Split an angle into the nearest that makes its rotations Clifford, and the rest."""
    turns, remainder = quarter_turns(angle * factor)
    if abs(angle) < 100:  # a larger multiple of π/2 is not accurate, so it is reduced
        turns = round(angle * factor / (math.pi / 2))
    return turns * (math.pi / 2) / factor, remainder / factor


def round_angles(
    steps: Sequence[Step],
    outputs: Sequence[PauliSum],
    remainders: Mapping[int, float],
    tolerance: float,
    dead: Collection[int] = (),
) -> list[tuple[int, Quantity]]:
    """Choose weights to move from their remainders to 0, the cheapest first.

    In the Clifford frame, that deletes their steps and leaves all others as they are. The proofs
    are in ``docs/proofs/rounding-angles.md``.

    Args:
        steps: The circuit. The weights are in rotations only, and alone in their angles.
        outputs: The observables, in the Clifford frame.
        remainders: The value of each weight that may be moved.
        tolerance: The most by which any output may change, in any state.
        dead: Weights on which no output depends.

    Returns:
        The weights, each with a bound on the change once it and all before it have been moved.
    """
    moves: dict[Step, tuple[int, float]] = {}  # each step's weight, and the chord of its turn
    for step in steps:
        if isinstance(step.part, Rotation) and step.part.angle.slopes:
            weight, slope = step.part.angle.slopes[0]
            if weight in remainders:
                turn = min(abs(slope * remainders[weight]), math.pi)
                moves[step] = weight, 0.0 if weight in dead else 2 * math.sin(turn / 2)
    half_ranges = list(map(_half_range, outputs))
    cones = {string: steps for terms in outputs for string in terms}
    chosen: dict[int, Quantity] = {}
    grew = True
    for round_ in range(_ROUNDS + 1):
        # Rounding only shrinks a cone, so the last one holds the next.
        gone = {step for step, (weight, _) in moves.items() if weight in chosen}
        cones = {string: string_cone(cone, [string], gone)[0] for string, cone in cones.items()}
        cost = {weight: np.zeros(len(outputs)) for weight in remainders}
        for output, terms in enumerate(outputs):
            sizes: dict[Step, float] = defaultdict(float)  # of the terms whose cone holds the step
            for string, value in terms.items():
                for step in cones[string]:
                    sizes[step] += abs(value)
            for step, (weight, chord) in moves.items():
                cost[weight][output] += chord * min(sizes[step], half_ranges[output])
        spent = sum((cost[weight] for weight in chosen), np.zeros(len(outputs)))
        if chosen:
            chosen[next(reversed(chosen))] = Quantity.upper(spent.max())
        if round_ == _ROUNDS or not grew:
            break
        grew = False
        for weight in sorted(cost.keys() - chosen.keys(), key=lambda j: (cost[j].max(), j)):
            total = spent + cost[weight]
            if (error := Quantity.upper(total.max())).value <= tolerance:
                chosen[weight], spent, grew = error, total, True
    return list(chosen.items())


def _half_range(terms: PauliSum) -> float:
    # A large identity term would round the difference.
    low, high = spectrum_range({**terms, IDENTITY: 0.0})
    return (high - low) / 2
