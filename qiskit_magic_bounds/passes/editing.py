"""The edits with which the transformation passes simplify a circuit for an observable.

They change a circuit's *leaves*: its instructions, with subcircuits replaced by their gates. A
subcircuit in which nothing changes stays as it was.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit import ParameterExpression as Expression
from qiskit.circuit.library import PauliEvolutionGate, UnitaryGate
from qiskit.quantum_info import Pauli

from qiskit_magic_bounds.common.types import Complexes, Qubits
from qiskit_magic_bounds.dependencies import qiskit_core
from qiskit_magic_bounds.model.lowering.custom_gates import definition, evolution_parts
from qiskit_magic_bounds.model.lowering.flatten import flatten, on_wires
from qiskit_magic_bounds.model.lowering.standard_gates import ROTATIONS
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import Angle, quarter_turns
from qiskit_magic_bounds.model.representation.dead_weights import instructions_in_cone
from qiskit_magic_bounds.model.representation.gate_parts import Evolution
from qiskit_magic_bounds.pauli.matrices import apply_matrix
from qiskit_magic_bounds.pauli.strings import PauliString, restrict, to_label

_ROUNDING = 1e-13


def lowered(circuit: QuantumCircuit, parameters: Parameters) -> CircuitModel:
    """Read a circuit with its angles as they are. It may use only some of ``parameters``."""
    return CircuitModel(circuit.num_qubits, parameters, flatten(circuit, parameters), "auto", None)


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
            # Its definition equals the exact exponential if it is read as rotations.
            parts = evolution_parts(operation, tuple(range(operation.num_qubits)), Angle(1.0))
            opens = not any(isinstance(part, Evolution) for part in parts)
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
    """Drop the leaves that cannot affect ``strings``, and neighbours that then cancel."""
    circuit = leaves.flat({})
    gates = lowered(circuit, parameters).gates
    live = instructions_in_cone(gates, circuit.num_qubits, strings)
    acting = {gate.instruction for gate in gates if gate.parts}
    wires = [qubits for _, qubits in on_wires(circuit, range(circuit.num_qubits))]
    matrices = list(map(_matrix, leaves.instructions))
    later: dict[int, list[int]] = defaultdict(list)  # what is kept on each wire, the last first

    def commutes_to_the_end(j: int) -> bool:
        met = (k for wire in wires[j] for k in reversed(later[wire]) if k in acting)
        if not all(_commute(matrices[j], wires[j], matrices[k], wires[k]) for k in met):
            return False
        labels = {to_label(restrict(string, wires[j]), len(wires[j])) for string in strings}
        return all(_commute(matrices[j], wires[j], Pauli(p).to_matrix(), wires[j]) for p in labels)

    def undoes(j: int, k: int) -> bool:
        adjacent = wires[j] == wires[k] and all(later[wire][-1] == k for wire in wires[j])
        known = matrices[j] is not None and matrices[k] is not None
        return adjacent and known and _is_phase(matrices[k] @ matrices[j])

    dead = []
    for j, leaf in reversed(list(enumerate(leaves.instructions))):
        stays = leaf.clbits or leaf.is_directive() or leaf.name == "delay"
        if not stays and (j not in live or commutes_to_the_end(j)):
            dead.append(j)
        elif not stays and later[wires[j][0]] and undoes(j, later[wires[j][0]][-1]):
            dead += [j, *(later[wire].pop() for wire in wires[j])]
        else:
            for wire in wires[j]:
                later[wire].append(j)
    return leaves.edited(dict.fromkeys(dead))


def _matrix(leaf: CircuitInstruction) -> Any:
    """Give the matrix of a bound standard gate or a small unitary, and ``None`` for all else."""
    if leaf.is_standard_gate():
        return None if leaf.is_parameterized() else leaf.matrix
    return leaf.matrix if isinstance(leaf.operation, UnitaryGate) and len(leaf.qubits) < 5 else None


def _commute(first: Any, first_wires: Qubits, second: Any, second_wires: Qubits) -> bool:
    if first is None or second is None:
        return False
    wires = sorted({*first_wires, *second_wires})
    identity = np.eye(2 ** len(wires), dtype=complex)
    a = apply_matrix(first, [*map(wires.index, first_wires)], identity)
    b = apply_matrix(second, [*map(wires.index, second_wires)], identity)
    return bool(np.abs(a @ b - b @ a).max() < _ROUNDING)


def _is_phase(matrix: Complexes) -> bool:
    return bool(np.abs(matrix - matrix[0, 0] * np.eye(len(matrix))).max() < _ROUNDING)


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
        changes = self._changes(angles)
        bound = (j for j, new in changes.items() if not new.is_parameterized())
        idle = [j for j in bound if _is_phase(changes[j].matrix)]
        return self._leaves.edited({**changes, **dict.fromkeys(idle)})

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
