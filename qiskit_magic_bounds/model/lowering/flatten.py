"""From a Qiskit circuit to a flat list of gates, each lowered into parts."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import Any

from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    BoxOp,
    CircuitInstruction,
    ControlFlowOp,
    ControlledGate,
    Delay,
    ForLoopOp,
    Measure,
    Parameter,
    ParameterExpression,
    QuantumCircuit,
    Reset,
    Store,
    library,
)

from qiskit_magic_bounds.common.types import Qubits
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model import limits
from qiskit_magic_bounds.model.array_expressions import (
    CONSTANT,
    EXPRESSION_ERRORS,
    Formula,
    bare_term,
)
from qiskit_magic_bounds.model.lowering.aer_noise import AerNoise
from qiskit_magic_bounds.model.lowering.channels import DEPHASING, RESET, instruction_channels
from qiskit_magic_bounds.model.lowering.custom_gates import (
    aer_rewriting,
    alone,
    definition,
    evolution_parts,
)
from qiskit_magic_bounds.model.lowering.standard_gates import ROTATIONS
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle, quarter_turns
from qiskit_magic_bounds.model.representation.gate_parts import (
    CLIFFORD_NAMES,
    Channel,
    CliffordGate,
    Evolution,
    GatePart,
    LoweredGate,
    Preparation,
    clifford_action,
    rotation_parts,
)
from qiskit_magic_bounds.pauli.strings import place

# These stay one gate, and so lie in one layer. Other composite instructions are opened.
_WHOLE = (
    ControlledGate,
    library.DiagonalGate,
    library.Initialize,
    library.PauliGate,
    library.StatePreparation,
    library.UCGate,
    library.UnitaryGate,
)

# Aer looks up the errors of these by name, even if they have a label.
_UNLABELLED = (Measure, Reset, library.DiagonalGate, library.Initialize, library.UCGate)

# A state with more amplitudes is not synthesised, and can only be part of an encoding.
_AMPLITUDES = 2**10


def flatten(
    circuit: QuantumCircuit, parameters: Parameters, noise: AerNoise | None = None
) -> list[LoweredGate]:
    """Lower a circuit. Final measurements stay as gates without parts."""
    limits.check_width(circuit.num_qubits)
    limits.check_progress(len(circuit.data), 0)
    flattener = _Flattener(_AngleReader(parameters), noise)
    gates = flattener.gates
    for position, (instruction, qubits) in enumerate(on_wires(circuit, range(circuit.num_qubits))):
        flattener.position = position
        flattener.add(instruction, qubits, 0)
    measures = any(gate.name == "measure" for gate in gates)
    return _end_at_measurements(gates, noise) if measures else gates


def on_wires(
    circuit: QuantumCircuit, wires: Sequence[int]
) -> Iterator[tuple[CircuitInstruction, Qubits]]:
    """Yield each instruction with its qubits, where qubit ``j`` of the circuit is ``wires[j]``."""
    wire = dict(zip(circuit.qubits, wires, strict=True)).__getitem__
    return ((instruction, tuple(map(wire, instruction.qubits))) for instruction in circuit.data)


class _Flattener:
    def __init__(self, read_angle: _AngleReader, noise: AerNoise | None) -> None:
        self.read_angle = read_angle
        self.noise = noise
        self.gates: list[LoweredGate] = []
        self.position = 0
        self.visited = 0

    def add(self, instruction: CircuitInstruction, qubits: Qubits, depth: int) -> None:
        """Append the gates of one instruction, and their noise."""
        self.visited += 1
        limits.check_progress(self.visited, depth)
        rewrites = self.noise and not instruction.is_standard_gate()
        if rewrites and (body := aer_rewriting(instruction.operation)) is not None:
            self._open(body, qubits, depth)
            return
        name = instruction.name
        parts: tuple[GatePart, ...] | None
        if instruction.is_standard_gate():
            parts = self._standard(instruction, name, qubits, depth)
        else:
            name, parts = self._other(instruction.operation, qubits, depth)
        gate = LoweredGate(name, qubits, parts or (), self.visited, self.position)
        if parts is not None:
            self.gates.append(gate)
        if self.noise and (errors := _errors(self.noise, instruction, qubits)):
            if name == "measure":  # its errors come before it
                self.gates.insert(-1, _noise_gate(gate, errors))
            else:
                self.gates.append(_noise_gate(gate, errors))
        elif self.noise and parts and not isinstance(parts[-1], Channel):
            self.noise.spare(name)

    def _standard(
        self, instruction: CircuitInstruction, name: str, qubits: Qubits, depth: int
    ) -> tuple[GatePart, ...]:
        if name in CLIFFORD_NAMES:
            return (CliffordGate(qubits, clifford_action(name)),)
        recipe = ROTATIONS.get(name)
        if recipe is None:
            return self._whole(instruction.operation.definition, qubits, depth)
        angles = [self.read_angle(value, name) for value in instruction.params]
        parts: tuple[GatePart, ...] = ()
        for (x, z), parameter, factor in recipe:
            angle = Angle(factor) if parameter is None else angles[parameter].times(factor)
            wires = qubits if x | z == 3 else (qubits[(x | z) >> 1],)
            parts += rotation_parts(wires, place((x, z), qubits), angle)
        return parts

    def _other(
        self, operation: Any, qubits: Qubits, depth: int
    ) -> tuple[str, tuple[GatePart, ...] | None]:
        """Give a name and the parts, or ``None`` after appending the gates inside."""
        if isinstance(operation, Barrier):
            return "barrier", ()
        if isinstance(operation, Measure):
            return "measure", (Channel(qubits, DEPHASING),)
        # Later steps recognise barriers and measurements by name, so rename any lookalike.
        name = operation.name
        if name in ("barrier", "measure"):
            name += "_"
        if isinstance(operation, Reset):
            return name, (Channel(qubits, RESET),)
        if isinstance(operation, Delay | Store) or _is_aer_snapshot(operation):
            return name, ()
        if isinstance(operation, library.PauliEvolutionGate | library.HamiltonianGate):
            time = self.read_angle(operation.params[-1], name)
            return name, evolution_parts(operation, qubits, time)
        if (channels := instruction_channels(operation, qubits)) is not None:
            return name, channels
        if isinstance(operation, ControlFlowOp):
            for body in _unrolled(operation):
                self._open(body, qubits, depth)
            return name, None
        if isinstance(operation, AnnotatedOperation):
            self._check_annotated(operation, depth)
        if isinstance(operation, library.StatePreparation) and len(operation.params) > _AMPLITUDES:
            return name, (Preparation(qubits, alone(operation).to_instruction()),)
        limits.check_expansion(operation, limits.synthesised_gates(operation))
        body = definition(operation)
        if body is None:
            return name, (self._opaque(operation, qubits),)
        if isinstance(operation, _WHOLE):
            return name, self._whole(body, qubits, depth)
        self._open(body, qubits, depth)
        return name, None

    def _open(self, body: QuantumCircuit, qubits: Qubits, depth: int) -> None:
        for instruction, wires in on_wires(body, qubits):
            self.add(instruction, wires, depth + 1)

    def _whole(self, body: QuantumCircuit, qubits: Qubits, depth: int) -> tuple[GatePart, ...]:
        """Give the parts of a definition as those of one gate, with no noise inside it."""
        start, noise, self.noise = len(self.gates), self.noise, None
        self._open(body, qubits, depth)
        parts = tuple(part for gate in self.gates[start:] for part in gate.parts)
        del self.gates[start:]
        self.noise = noise
        return parts

    def _check_annotated(self, operation: AnnotatedOperation, depth: int) -> None:
        """Refuse one that is huge, or that Qiskit simulates and synthesises differently."""
        base = alone(operation.base_op)
        parts = self._whole(base, tuple(range(base.num_qubits)), depth)
        limits.check_expansion(operation, limits.annotated_gates(operation, len(parts)))
        if any(isinstance(part, Evolution) for part in parts):
            raise MagicBoundsError(
                f"An annotated '{operation.base_op.name}' holds an evolution whose terms do not "
                "commute. Call its inverse(), power() or control() with annotated=False."
            )

    def _opaque(self, operation: Any, qubits: Qubits) -> Preparation:
        angles = [
            self.read_angle(value, operation.name)
            for value in getattr(operation, "params", ())
            if isinstance(value, ParameterExpression)
        ]
        if not any(angle.inputs for angle in angles) or any(angle.trainable for angle in angles):
            raise MagicBoundsError(
                f"Gate '{operation.name}' on qubits {list(qubits)} has no definition and no "
                "matrix. Give it a definition, or replace it with standard gates. If it only "
                "loads data, name its parameters with inputs=."
            )
        return Preparation(qubits, operation)


def _is_aer_snapshot(operation: Any) -> bool:
    return "save_instructions" in str(type(operation).__module__)


def _unrolled(operation: ControlFlowOp) -> Iterator[QuantumCircuit]:
    if isinstance(operation, BoxOp):
        yield operation.body
    elif isinstance(operation, ForLoopOp) and hasattr(operation.params[0], "__len__"):
        indices, variable, body = operation.params
        limits.check_expansion(operation, len(indices) * max(1, len(body.data)))
        uses_index = variable is not None and variable in body.parameters
        for index in indices:
            yield body.assign_parameters({variable: index}) if uses_index else body
    else:
        raise MagicBoundsError(
            f"The circuit holds '{operation.name}', whose effect depends on measurement results. "
            "Defer the measurement, and replace the branch with controlled gates."
        )


def _errors(
    noise: AerNoise, instruction: CircuitInstruction, qubits: Qubits
) -> tuple[Channel, ...]:
    """Look an instruction up as Aer does."""
    key = instruction.label or instruction.name
    if instruction.is_standard_gate():
        return noise.errors(key, qubits)
    operation = instruction.operation
    if isinstance(operation, Barrier) or instruction_channels(operation, qubits) is not None:
        return ()
    if isinstance(operation, _UNLABELLED):
        key = operation.name
    elif isinstance(operation, library.PauliGate):
        key = operation.params[0]
    relaxation = noise.idle(operation, qubits) if isinstance(operation, Delay) else ()
    return noise.errors(key, qubits) + relaxation


def _noise_gate(gate: LoweredGate, errors: tuple[Channel, ...]) -> LoweredGate:
    empty = LoweredGate(gate.name, gate.qubits, (), gate.index, gate.instruction, noise=True)
    return empty.with_parts(errors)


def _end_at_measurements(gates: list[LoweredGate], noise: AerNoise | None) -> list[LoweredGate]:
    """Turn each measurement that no gate follows into a readout, and drop the noise after it."""
    used: set[int] = set()
    final: dict[int, LoweredGate] = {}
    for gate in reversed(gates):
        if gate.noise:
            continue
        if gate.name == "measure":
            if gate.qubits[0] not in used:
                final[gate.qubits[0]] = gate
            if noise:  # an earlier measurement of the qubit has errors that this one sees
                used.update(gate.qubits)
        elif gate.parts:
            used.update(gate.qubits)
    kept: list[LoweredGate] = []
    read: set[int] = set()
    for gate in gates:
        if not gate.noise and gate.name == "measure" and final.get(gate.qubits[0]) is gate:
            if noise and (errors := noise.readout(gate.qubits[0])):
                kept.append(_noise_gate(gate, errors))
            read.add(gate.qubits[0])
            kept.append(gate.with_parts(()))
        elif not (gate.parts and read.issuperset(gate.qubits)):
            kept.append(gate)
    return kept


class _AngleReader:
    """Reads a gate's parameter as a constant, slopes in the weights, and a remainder."""

    def __init__(self, parameters: Parameters) -> None:
        self._weights = {weight.name: j for j, weight in enumerate(parameters.weights)}
        self._inputs = {input_.name: j for j, input_ in enumerate(parameters.inputs)}

    def __call__(self, value: Any, gate: str) -> Angle:
        """Read ``value``, which is a parameter of the gate called ``gate``."""
        if type(value) is float and math.isfinite(value):
            return Angle(value)
        if isinstance(value, Parameter):
            name = value.name
            if name in self._weights:
                return Angle(0.0, ((self._weights[name], 1.0),))
        if not isinstance(value, ParameterExpression) or not (symbols := value.parameters):
            return Angle(_real(value, gate))
        named = {symbol.name: symbol for symbol in symbols}
        inputs = tuple(sorted(self._inputs[name] for name in named if name in self._inputs))
        if len(inputs) == len(named):
            offset = _clifford_offset(value)
            return Angle(offset, rest=value - offset if offset else value, inputs=inputs)
        weights = sorted(name for name in named if name not in self._inputs)
        if unknown := [name for name in weights if name not in self._weights]:
            raise MagicBoundsError(
                f"Gate '{gate}' uses the parameter '{unknown[0]}', which the circuit does not "
                "list. Pass it to the gate's constructor, or call circuit.decompose() first."
            )
        terms = Formula(value).terms()
        offset = _real(terms.pop(CONSTANT, 0.0), gate)
        slopes = {name: _real(terms.pop(bare_term(name), 0.0), gate) for name in weights}
        # The angle is affine in a weight that occurs in no other term. Derivatives could not tell:
        # that of arctan(tan(w)) is constant between its jumps.
        nonlinear = [name for name in weights if any(name in names for _, names in terms)]
        pairs = tuple((self._weights[w], s) for w, s in slopes.items() if s and w not in nonlinear)
        if not (terms or inputs):
            return Angle(offset, pairs)
        affine = {named[name]: 0.0 for name in weights if name not in nonlinear}
        input_names = self._inputs.keys()
        return Angle(
            0.0,
            pairs,
            rest=value.bind(affine) if affine else value,
            inputs=inputs,
            nonlinear=tuple(self._weights[name] for name in nonlinear),
            separable=all(names <= input_names or not names & input_names for _, names in terms),
        )


def _real(value: Any, gate: str) -> float:
    try:
        number = complex(value)
    except EXPRESSION_ERRORS:
        number = math.nan
    if number.imag or not cmath.isfinite(number):
        raise MagicBoundsError(
            f"Gate '{gate}' has {value} in its angle. Give it a real, finite angle."
        )
    return number.real


def _clifford_offset(expression: ParameterExpression) -> float:
    """Find the multiple of π/2 that transpiling adds to an angle, as in ``rz(π + x)``."""
    try:
        origin = complex(expression.bind_all(dict.fromkeys(expression.parameters, 0.0)))
    except EXPRESSION_ERRORS:
        return 0.0
    whole = abs(origin) < 100 and not origin.imag and not quarter_turns(origin.real)[1]
    return origin.real if whole else 0.0
