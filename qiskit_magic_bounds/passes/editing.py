"""The edits with which the transformation passes simplify a circuit for an observable.

They change a circuit's *leaves*: its instructions, with subcircuits replaced by their gates. A
subcircuit in which nothing changes stays as it was.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qiskit.circuit import CircuitInstruction, Parameter, ParameterVector, QuantumCircuit
from qiskit.circuit import ParameterExpression as Expression
from qiskit.circuit.library import PauliEvolutionGate, PhaseGate
from qiskit.quantum_info import Pauli

from qiskit_magic_bounds.dependencies import qiskit_core
from qiskit_magic_bounds.model.lowering.custom_gates import definition, evolution_parts
from qiskit_magic_bounds.model.lowering.flatten import flatten
from qiskit_magic_bounds.model.lowering.standard_gates import ROTATIONS
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import Angle, quarter_turns
from qiskit_magic_bounds.model.representation.dead_gates import is_identity
from qiskit_magic_bounds.model.representation.gate_parts import GatePart, Rotation, rotation_parts
from qiskit_magic_bounds.pauli.strings import restrict, to_label

_T_ANGLES = {"t": math.pi / 4, "tdg": -math.pi / 4}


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
    for instruction in circuit.data:
        qiskit_core.append(result)(instruction)
    return result


def _sum(terms: Sequence[Expression]) -> Expression:
    """Add by halves, since Qiskit walks an expression by recursion."""
    half = len(terms) // 2
    return _sum(terms[:half]) + _sum(terms[half:]) if half else terms[0]


@dataclass(frozen=True)
class _Node:
    instruction: CircuitInstruction
    children: list[_Node]


class Leaves:
    """The leaves of a circuit, where ``opens`` picks the operations that are subcircuits.

    A labelled operation stays whole, since a noise model may know it by its label. An evolution of
    commuting terms is opened into one for each term.
    """

    def __init__(self, circuit: QuantumCircuit, opens: Callable[[Any], bool]) -> None:
        self._circuit, self._opens = circuit, opens
        self.instructions: list[CircuitInstruction] = []
        self._roots = [self._node(instruction) for instruction in circuit.data]

    def flat(self, changes: Mapping[int, CircuitInstruction]) -> QuantumCircuit:
        """Give the circuit of the leaves, with those at some positions replaced."""
        return self._like(changes.get(j, leaf) for j, leaf in enumerate(self.instructions))

    def edited(self, changes: Mapping[int, CircuitInstruction | None]) -> QuantumCircuit:
        """Give the circuit with the leaves at some positions replaced, or dropped for ``None``."""
        leaves = (changes.get(j, leaf) for j, leaf in enumerate(self.instructions))
        return self._like(item for root in self._roots for item in _closed(root, leaves))

    def _like(self, instructions: Iterable[CircuitInstruction]) -> QuantumCircuit:
        circuit = self._circuit.copy_empty_like()
        for instruction in instructions:
            qiskit_core.append(circuit)(instruction)
        return circuit

    def _node(self, instruction: CircuitInstruction) -> _Node:
        if instruction.is_standard_gate():
            children = []
        elif isinstance(instruction.operation, PauliEvolutionGate):
            children = [_Node(term, []) for term in _terms(instruction)]
            self.instructions += [child.instruction for child in children]
        else:
            children = [self._node(inner) for inner in self._inside(instruction)]
        if not children:
            self.instructions.append(instruction)
        return _Node(instruction, children)

    def _inside(self, instruction: CircuitInstruction) -> Iterator[CircuitInstruction]:
        operation = instruction.operation
        if instruction.label is not None or not self._opens(operation):
            return
        if (body := definition(operation)) is None:
            return
        wires = (*instruction.qubits, *instruction.clbits)
        outer = dict(zip((*body.qubits, *body.clbits), wires, strict=True))
        for inner in body.data:
            yield inner.replace(
                qubits=[outer[q] for q in inner.qubits], clbits=[outer[c] for c in inner.clbits]
            )


def _closed(node: _Node, leaves: Iterator[CircuitInstruction | None]) -> list[CircuitInstruction]:
    """Take a node's new leaves, and give its own instruction if they are the old ones."""
    if not node.children:
        leaf = next(leaves)
        return [] if leaf is None else [leaf]
    inner = [item for child in node.children for item in _closed(child, leaves)]
    if list(map(id, inner)) == [id(child.instruction) for child in node.children]:
        return [node.instruction]
    return inner


def _rotations(evolution: PauliEvolutionGate) -> list[Rotation]:
    """Give an evolution's rotations, with the time as weight 0; none unless its terms commute."""
    parts = evolution_parts(evolution, tuple(range(evolution.num_qubits)), Angle(0.0, ((0, 1.0),)))
    return [part for part in parts if isinstance(part, Rotation)]


def _terms(instruction: CircuitInstruction) -> Iterator[CircuitInstruction]:
    for part in _rotations(instruction.operation):
        pauli = Pauli(to_label(restrict(part.axis, part.qubits), len(part.qubits)))
        gate = PauliEvolutionGate(pauli, instruction.params[0] * (part.angle.slopes[0][1] / 2))
        yield CircuitInstruction(gate, [instruction.qubits[j] for j in part.qubits])


class FreeAngles:
    """A circuit in which each angle that is not Clifford is a Clifford angle plus a new weight.

    The gates of a run whose product is Clifford keep their angles.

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
        model = lowered(
            leaves.flat(self._changes(dict(zip(self._places, new, strict=True)))),
            replace(parameters, weights=(*parameters.weights, *new)),
        )
        shifted = [gate.with_parts(sum(map(self._shifted, gate.parts), ())) for gate in model.gates]
        self.model = replace(model, gates=shifted)

    def assigned(self, angles: Mapping[int, float]) -> QuantumCircuit:
        """Give the circuit with new values for some angles, less the gates that then do nothing."""
        changes = self._changes(angles).items()
        return self._leaves.edited({j: None if _is_idle(new) else new for j, new in changes})

    def _changes(self, angles: Mapping[int, Any]) -> dict[int, CircuitInstruction]:
        changes: dict[int, CircuitInstruction] = {}
        for weight, angle in angles.items():
            position, slot = self._places[weight]
            old = changes.get(position, self._leaves.instructions[position])
            if not old.is_standard_gate():
                evolution = old.operation
                gate = PauliEvolutionGate(evolution.operator, angle, synthesis=evolution.synthesis)
                changes[position] = old.replace(operation=gate)
            elif old.name in _T_ANGLES:
                changes[position] = old.replace(operation=PhaseGate(angle))
            else:
                params = [*old.params[:slot], angle, *old.params[slot + 1 :]]
                changes[position] = old.replace(params=params)
        return changes

    def _shifted(self, part: GatePart) -> tuple[GatePart, ...]:
        """Add the Clifford angle to a rotation by a new weight. An expression would be slow."""
        if isinstance(part, Rotation) and part.angle.slopes:
            weight, slope = part.angle.slopes[0]
            if offset := slope * self.nearest.get(weight, 0.0):
                return rotation_parts(part.qubits, part.axis, part.angle.with_offset(offset))
        return (part,)


def _angles(leaf: CircuitInstruction) -> list[tuple[Any, float]]:
    """Give a gate's angles, each with the factor by which it enters its rotations, or else 0."""
    if not leaf.is_standard_gate():
        if not isinstance(leaf.operation, PauliEvolutionGate):
            return []
        # The leaves have one term with a coefficient of 1, or terms that do not commute.
        return [(leaf.params[0], 2.0 if _rotations(leaf.operation) else 0.0)]
    if leaf.name in _T_ANGLES:
        return [(_T_ANGLES[leaf.name], 1.0)]
    factors = {slot: abs(factor) for _, slot, factor in ROTATIONS.get(leaf.name, ())}
    return [(value, factors[slot]) for slot, value in enumerate(leaf.params)]


def _split(angle: float, factor: float) -> tuple[float, float]:
    """Split an angle into the nearest that makes its rotations Clifford, and the rest."""
    if not factor:
        return 0.0, angle
    turns, remainder = quarter_turns(angle * factor)
    if abs(angle) < 100:  # a larger multiple of π/2 is not accurate, so it is reduced
        turns = round(angle * factor / (math.pi / 2))
    return turns * (math.pi / 2) / factor, remainder / factor


def _is_idle(leaf: CircuitInstruction) -> bool:
    if not leaf.is_standard_gate():
        return quarter_turns(2 * leaf.params[0]) == (0, 0.0)
    return not leaf.is_parameterized() and is_identity(leaf.matrix)
