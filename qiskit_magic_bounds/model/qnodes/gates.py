"""PennyLane's operations as Qiskit's gates, and its measurements as observables.

The wires must already be the numbers of qubits.
"""

from __future__ import annotations

import sys
from itertools import pairwise, product
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit, library
from qiskit.quantum_info import Kraus, SparsePauliOp
from scipy.linalg import hadamard

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.qnodes.symbols import (
    Symbol,
    as_angle,
    contents,
    entries,
    is_built_in,
    parameters_of,
)
from qiskit_magic_bounds.pauli.from_pennylane import MAX_MATRIX_WIRES
from qiskit_magic_bounds.pauli.from_qiskit import read_operator
from qiskit_magic_bounds.pauli.strings import place, restrict, to_sparse

# Each pair has one matrix, global phase included, and one order of parameters and wires.
_GATES = {
    "Hadamard": library.HGate,
    "PauliX": library.XGate,
    "PauliY": library.YGate,
    "PauliZ": library.ZGate,
    "S": library.SGate,
    "T": library.TGate,
    "SX": library.SXGate,
    "CNOT": library.CXGate,
    "CY": library.CYGate,
    "CZ": library.CZGate,
    "CH": library.CHGate,
    "SWAP": library.SwapGate,
    "ISWAP": library.iSwapGate,
    "CSWAP": library.CSwapGate,
    "Toffoli": library.CCXGate,
    "RX": library.RXGate,
    "RY": library.RYGate,
    "RZ": library.RZGate,
    "PhaseShift": library.PhaseGate,
    "U3": library.UGate,
    "CRX": library.CRXGate,
    "CRY": library.CRYGate,
    "CRZ": library.CRZGate,
    "ControlledPhaseShift": library.CPhaseGate,
    "IsingXX": library.RXXGate,
    "IsingYY": library.RYYGate,
    "IsingZZ": library.RZZGate,
}
_AXES = {"RX": "X", "RY": "Y", "RZ": "Z", "IsingXX": "XX", "IsingYY": "YY", "IsingZZ": "ZZ"}
_ROTATIONS = {axis: _GATES[name] for name, axis in _AXES.items()}
_NO_EFFECT = ("Identity", "Snapshot", "WireCut")
#: A rotation with ``k`` controls becomes ``2**k`` rotations.
_MAX_CONTROLS = 10

#: The value that each control wire must have.
Controls = dict[int, bool]
#: ``probs`` of ``k`` wires gives ``2**k`` observables of ``2**k`` strings each.
_MAX_PROBS_WIRES = 10


def append_operation(circuit: QuantumCircuit, op: Any, controls: Controls) -> None:
    """Append an operation under some controls. Without controls its global phase is dropped."""
    qml = sys.modules["pennylane"]
    wires = [int(wire) for wire in op.wires]
    name = op.name if is_built_in(op) else None
    if name in _NO_EFFECT:
        return
    # An operator may decompose a power inside it without ever handing it over.
    for inner in contents(op):
        if isinstance(inner, qml.ops.Pow):
            _check_power(inner)
    if name == "Barrier":
        circuit.barrier(*wires)
    elif name in _GATES and not (controls and op.data):
        _append_controlled(circuit, _GATES[name](*map(as_angle, op.data)), wires, controls)
    elif name == "GlobalPhase":
        _append_rotation(circuit, {}, 2 * as_angle(op.data[0]), controls)
    elif name in (*_AXES, "MultiRZ", "PauliRot"):
        word = _AXES.get(name) or op.hyperparameters.get("pauli_word", "Z" * len(wires))
        axis = {wire: letter for wire, letter in zip(wires, word, strict=True) if letter != "I"}
        _append_rotation(circuit, axis, as_angle(op.data[0]), controls)
    elif isinstance(op, qml.ops.op_math.Adjoint):
        # PennyLane's own adjoints may need values: that of U3 takes its angles modulo 2π.
        forward = QuantumCircuit(circuit.num_qubits)
        append_operation(forward, op.base, controls)
        circuit.compose(forward.inverse(), inplace=True)
    elif isinstance(op, qml.BasisState) and parameters_of(op.data):
        for wire, bit in zip(wires, map(as_angle, entries(op.data)), strict=True):
            # X to the power of the bit, with the phase that a control would show.
            _append_rotation(circuit, {wire: "X"}, np.pi * bit, controls)
            _append_rotation(circuit, {}, -np.pi * bit, controls)
    elif isinstance(op, qml.StatePrep) and parameters_of(op.data):
        _append_amplitudes(circuit, op, controls)
    elif isinstance(op, qml.ops.op_math.Controlled) and not op.base.name.startswith("QubitUnit"):
        more = dict(zip(map(int, op.control_wires), map(bool, op.control_values), strict=True))
        append_operation(circuit, op.base, controls | more)
    elif isinstance(op, qml.ops.Evolution) and not parameters_of(op.base.data):
        _append_evolution(circuit, op, controls)
    elif isinstance(op, qml.operation.Channel) and not (controls or parameters_of(op.data)):
        kraus = Kraus([np.array(matrix, dtype=complex) for matrix in op.kraus_matrices()])
        circuit.append(kraus.to_instruction(), wires[::-1])
    elif _is_matrix(op):
        # PennyLane's first wire is the most significant, and Qiskit's first qubit the least.
        gate = library.UnitaryGate(np.array(op.matrix(), dtype=complex))
        _append_controlled(circuit, gate, wires[::-1], controls)
    elif op.has_decomposition:
        for part in op.decomposition():
            append_operation(circuit, part, controls)
    else:
        raise MagicBoundsError(
            f"PennyLane's {op.name} on the wires {wires} has no decomposition into gates. Write it "
            "with standard gates; a noise channel needs a fixed strength, and postselection is "
            "not supported."
        )


def _append_amplitudes(circuit: QuantumCircuit, op: Any, controls: Controls) -> None:
    """Append the instruction of ``raw_feature_vector``, which resets its qubits and normalises."""
    from qiskit_machine_learning.circuit.library.raw_feature_vector import ParameterizedInitialize

    qubits = [circuit.qubits[wire] for wire in op.wires]
    used = {qubit for gate in circuit.data if gate.name != "barrier" for qubit in gate.qubits}
    if controls or used.intersection(qubits):
        raise MagicBoundsError(
            f"The QNode's {op.name} is controlled, or acts on wires that are in use, where it is "
            "more than a state. Put it first on its wires, without controls."
        )
    # The instruction neither normalises nor accepts a norm that is nearly 1, as that of a unit
    # vector in single precision is. The factor moves such norms away, and changes no state.
    amplitudes = [np.pi * (a.expression if isinstance(a, Symbol) else a) for a in entries(op.data)]
    circuit.append(ParameterizedInitialize(amplitudes), qubits[::-1])


def _check_power(power: Any) -> None:
    """Refuse a fractional power that has two meanings.

    Its matrix takes the eigenphases between −π and π, and its decomposition multiplies the angle
    as it stands. PennyLane runs the one or the other, depending on what is being trained. For a
    fixed gate the comparison of the outputs shows a difference, but an argument may grow later.
    """
    if isinstance(power.z, Symbol) or (float(power.z) % 1 and parameters_of(power.base.data)):
        raise MagicBoundsError(
            f"The QNode takes a fractional power of {power.base.name}, for which PennyLane has two "
            "meanings once the angle passes half a turn. Multiply the angle instead, as in "
            "qml.RX(0.5 * x, 0)."
        )


def _is_matrix(op: Any) -> bool:
    """Tell whether an operation is a fixed unitary that is best taken as its matrix."""
    given = op.name.endswith("QubitUnitary") or not op.has_decomposition
    small = 0 < len(op.wires) <= MAX_MATRIX_WIRES
    return (
        given and small and op.has_matrix and op.name != "Projector" and not parameters_of(op.data)
    )


def _append_controlled(
    circuit: QuantumCircuit, gate: Any, qubits: list[int], controls: Controls
) -> None:
    flipped = [wire for wire, value in controls.items() if not value]
    for wire in flipped:
        circuit.x(wire)
    controlled = gate.control(len(controls), annotated=False) if controls else gate
    circuit.append(controlled, [*controls, *qubits])
    for wire in flipped:
        circuit.x(wire)


def _append_rotation(
    circuit: QuantumCircuit, axis: dict[int, str], angle: Any, controls: Controls
) -> None:
    """Append ``exp(−i·angle·axis/2)``. Each control multiplies the axis by ``(1 ± Z)/2``."""
    if len(controls) > _MAX_CONTROLS:
        raise MagicBoundsError(
            f"A rotation has more than {_MAX_CONTROLS} controls. Compute their AND on a spare "
            "wire, and control on that."
        )
    for chosen in product((False, True), repeat=len(controls)):
        wires = [wire for wire, taken in zip(controls, chosen, strict=True) if taken]
        factor = (-1) ** sum(controls[wire] for wire in wires) / 2 ** len(controls)
        string = axis | dict.fromkeys(wires, "Z")
        if string:
            _append_pauli_rotation(circuit, string, angle if factor == 1 else angle * factor)


def _append_pauli_rotation(circuit: QuantumCircuit, axis: dict[int, str], angle: Any) -> None:
    wires = list(axis)
    if gate := _ROTATIONS.get("".join(axis.values())):
        circuit.append(gate(angle), wires)
        return
    to_z = {"X": library.HGate(), "Y": library.SXGate()}
    change = [(to_z[letter], [wire]) for wire, letter in axis.items() if letter != "Z"]
    change += [(library.CXGate(), list(pair)) for pair in pairwise(wires)]
    for clifford, qubits in change:
        circuit.append(clifford, qubits)
    circuit.rz(angle, wires[-1])
    for clifford, qubits in reversed(change):
        circuit.append(clifford.inverse(), qubits)


def _append_evolution(circuit: QuantumCircuit, op: Any, controls: Controls) -> None:
    """Append ``exp(−i·time·H)``, whose controls become projectors in ``H``."""
    qml = sys.modules["pennylane"]
    generator = op.base
    with qml.QueuingManager.stop_recording():
        for wire, value in controls.items():
            generator = generator @ ((qml.I(wire) + (-1 if value else 1) * qml.Z(wire)) / 2)
    qubits = sorted(map(int, generator.wires))
    terms = read_operator(generator, "The generator of an evolution")[0]
    local = to_sparse({restrict(s, qubits): value for s, value in terms.items()}, len(qubits))
    circuit.append(library.PauliEvolutionGate(local, as_angle(op.data[0])), qubits)


def read_measurement(measurement: Any, all_qubits: list[int], width: int) -> list[SparsePauliOp]:
    """Give the observables of a measurement whose wires are the numbers of qubits.

    Args:
        measurement: What ``qml.expval`` or ``qml.probs`` gave.
        all_qubits: What ``probs()`` measures if it names no wires.
        width: The circuit's width.
    """
    kinds = sys.modules["pennylane"].measurements
    observable = measurement.obs
    if isinstance(measurement, kinds.ExpectationMP) and observable is not None:
        if parameters_of(observable.data):
            raise MagicBoundsError(
                "The QNode's observable depends on its arguments, and the bounds are for a fixed "
                "one. Return the expectation of each of its terms, and weigh them outside."
            )
        return [to_sparse(read_operator(observable, "The QNode's observable")[0], width)]
    plain = observable is None and measurement.mv is None
    if not (isinstance(measurement, kinds.ProbabilityMP) and plain):
        raise MagicBoundsError(
            f"The QNode returns a {type(measurement).__name__}, which cannot be read as the "
            "expectation of an observable. Return qml.expval(observable) or qml.probs(wires=...)."
        )
    qubits = [int(wire) for wire in measurement.wires] or all_qubits
    if len(qubits) > _MAX_PROBS_WIRES:
        raise MagicBoundsError(
            f"The QNode returns the probabilities of {len(qubits)} wires, and the limit is "
            f"{_MAX_PROBS_WIRES}. Measure only the wires that the model uses."
        )
    # The first wire is the most significant bit of an outcome.
    size = 2 ** len(qubits)
    strings = to_sparse({place((0, z), qubits[::-1]): 1.0 for z in range(size)}, width).paulis
    return [SparsePauliOp(strings, signs / size) for signs in np.asarray(hadamard(size), float)]
