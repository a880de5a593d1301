"""Rewrite a circuit so that rotations about the same Pauli axis become one rotation.

Axes are compared in the Clifford frame, so rotations merge through Clifford gates.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from qiskit.circuit import CircuitInstruction, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping

from qiskit_magic_bounds.dependencies import qiskit_core
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.group_norm import Orders, product
from qiskit_magic_bounds.magic.per_layer import CircuitLayers
from qiskit_magic_bounds.magic.read_input import circuit_layers
from qiskit_magic_bounds.model.lowering.flatten import flatten
from qiskit_magic_bounds.model.lowering.standard_gates import ROTATIONS
from qiskit_magic_bounds.model.parameters import split_parameters
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame
from qiskit_magic_bounds.model.representation.gate_parts import LoweredGate
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, place, single_qubit_strings

# A gate of each family is exp(i·phase·θ) times commuting rotations by multiples of its angle θ.
_PHASES = {
    **dict.fromkeys(("rx", "ry", "rz", "rxx", "ryy", "rzz", "rzx", "crx", "cry", "crz"), 0.0),
    **dict.fromkeys(("p", "u1"), 0.5),
    **dict.fromkeys(("cp", "cu1"), 0.25),
}
_FIXED = {
    "t": ("p", math.pi / 4),
    "tdg": ("p", -math.pi / 4),
    "cs": ("cp", math.pi / 2),
    "csdg": ("cp", -math.pi / 2),
}
#: The default work of comparing the norms before and after merging.
CHECKING_WORK = 4e8


@dataclass
class _Open:
    """A rotation with which later ones can still be merged."""

    position: int
    family: str
    angle: Any
    sign: int
    axes: list[PauliString]


def merge_rotations(
    circuit: QuantumCircuit,
    orders: Orders,
    *,
    layers: str = "auto",
    inputs: Any = None,
    work: float = CHECKING_WORK,
) -> QuantumCircuit:
    """Merge rotations that Clifford gates and commuting gates keep apart.

    The unitary stays the same, with its global phase. The circuit itself comes back if nothing
    merges, or if merging would raise the product of the layers' norms.
    """
    names = {parameter.name for parameter in split_parameters(circuit.parameters, inputs).inputs}
    merged = circuit
    while merged.num_qubits and (shorter := _sweep(merged, names)) is not None:
        merged = shorter

    if merged is circuit:
        return circuit

    def size(candidate: QuantumCircuit) -> float:
        norms = rewritten_layers(candidate, work / 2, layers, names).norms(orders)
        return product([norm.quantity() for norm in norms]).log2

    try:
        rise = size(merged) - size(circuit)
    except MagicBoundsError:  # control flow has no measure, but the gates around it do
        rise = size(_fenced(merged)) - size(_fenced(circuit))
    return merged if rise <= 1e-9 else circuit


def rewritten_layers(
    circuit: QuantumCircuit, work: float, layers: str, inputs: Collection[str]
) -> CircuitLayers:
    """Cut a rewritten circuit into layers. Some of the original's ``inputs`` may have cancelled."""
    kept = [parameter for parameter in circuit.parameters if parameter.name in inputs]
    return circuit_layers(circuit, work, layers=layers, inputs=kept)


def _fenced(circuit: QuantumCircuit) -> QuantumCircuit:
    """Replace all but unlabelled standard gates with barriers. A label may call for noise."""
    fenced = QuantumCircuit(circuit.qubits)
    for instruction in circuit.data:
        if instruction.is_standard_gate() and instruction.label is None:
            qiskit_core.append(fenced)(instruction)
        else:
            fenced.barrier(instruction.qubits or circuit.qubits)
    return fenced


def _sweep(circuit: QuantumCircuit, inputs: set[str]) -> QuantumCircuit | None:
    """Move each rotation back to an earlier one about its axes; give ``None`` if none can move."""
    fenced, frame = _fenced(circuit), CliffordFrame(circuit.num_qubits)
    data: list[CircuitInstruction | None] = list(circuit.data)
    waiting: dict[Hashable, _Open] = {}
    phase: Any = 0.0
    gates = flatten(fenced, split_parameters(fenced.parameters, ()))
    for position, group in groupby(gates, key=lambda gate: gate.instruction):
        (gate,) = group
        instruction = fenced.data[position]
        key, new = None, None
        if not gate.clifford and (gate.name in _PHASES or gate.name in _FIXED):
            key, new = _rotation(gate, instruction, frame, inputs)
            if old := waiting.get(key):
                turn = old.sign * new.sign * new.angle
                old.angle += turn
                phase += _PHASES[new.family] * new.angle - _PHASES[old.family] * turn
                data[position] = None
                data[old.position] = _rewritten(fenced.data[old.position], old)
                continue
            axes = new.axes
        elif gate.name == "barrier":
            axes = [frame.pull(string)[0] for string in single_qubit_strings(gate.qubits)]
        else:
            axes = [axis for step in frame.dress([gate]) for axis in step.axes]
        if axes:
            waiting = {
                name: other
                for name, other in waiting.items()
                if not any(anticommute(a, b) for a in other.axes for b in axes)
            }
        if new:
            waiting[key] = new
    if None not in data:
        return None
    result = circuit.copy_empty_like()
    result.global_phase += _plain(phase)
    for kept in data:
        if kept is not None:
            qiskit_core.append(result)(kept)
    return result


def _rotation(
    gate: LoweredGate, instruction: CircuitInstruction, frame: CliffordFrame, inputs: set[str]
) -> tuple[Hashable, _Open]:
    """Give a gate's generator in the frame, up to its sign, and the gate as a rotation."""
    family, angle = _FIXED.get(gate.name) or (gate.name, instruction.params[0])
    terms = {}
    for axis, _, factor in ROTATIONS[family]:
        string, sign = frame.pull(place(axis, gate.qubits))
        terms[string] = sign * factor
    sign = 1 if terms[min(terms)] > 0 else -1
    generator = frozenset((string, sign * factor) for string, factor in terms.items())
    # An input in the angle of a weight's gate would make the model count as re-uploading.
    symbols = getattr(angle, "parameters", ())
    uploads = any(symbol.name in inputs for symbol in symbols)
    return (generator, uploads), _Open(gate.instruction, family, angle, sign, list(terms))


def _plain(angle: Any) -> Any:
    """Turn an expression whose parameters have cancelled into a number."""
    if isinstance(angle, ParameterExpression):
        try:
            return float(angle.numeric(strict=False))
        except TypeError:
            pass
    return angle


def _rewritten(instruction: CircuitInstruction, rotation: _Open) -> CircuitInstruction | None:
    angle = _plain(rotation.angle)
    if isinstance(angle, float) and abs(angle) < 1e-14:
        return None
    kind = get_standard_gate_name_mapping()[rotation.family].base_class
    return CircuitInstruction(kind(angle), instruction.qubits)
