"""Channels, and the instructions that apply them, as Pauli transfer matrices."""

from __future__ import annotations

import math
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import CircuitInstruction
from qiskit.circuit.library import PauliGate, UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Kraus, Pauli, SuperOp

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import aer
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.pauli.matrices import apply_matrix

#: A measurement whose outcome nothing reads.
DEPHASING = np.diag([1.0, 0.0, 0.0, 1.0])
RESET = np.array([[1.0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]])

#: The widest channel that a circuit or a noise model may hold.
MAX_CHANNEL_QUBITS = 5

#: How far a user's channel may be from preserving the trace; Qiskit allows as much.
TOLERANCE = 1e-7

_PAULIS = np.array([Pauli(letter).to_matrix().ravel() for letter in "IXYZ"])
_ROUNDING = 2e-15


def transfer_matrix(superoperator: NDArray[np.complex128], role: str) -> Floats:
    """Give ``Tr[P_z Φ(P_x)] / 2**n_out`` from the data of a ``SuperOp``, of any two widths."""
    matrix = _to_paulis(_to_paulis(superoperator).conj().T).T / math.sqrt(len(superoperator))
    return checked_transfer_matrix(matrix, role)


def checked_transfer_matrix(matrix: NDArray[Any], role: str) -> Floats:
    """Give a real copy without rounding noise, or refuse a map that is plainly no channel."""
    first = np.zeros(matrix.shape[1])
    first[0] = math.sqrt(matrix.shape[1] / len(matrix))
    if not (np.abs(matrix.imag).max() < TOLERANCE and np.abs(matrix[0] - first).max() < TOLERANCE):
        raise MagicBoundsError(
            f"{role} does not preserve the trace, so it is not a channel. Pass a unitary, or a "
            "complete set of Kraus operators."
        )
    real = np.where(np.abs(matrix.real) < _ROUNDING, 0.0, matrix.real)
    real[0] = first
    return real


def _to_paulis(matrix: NDArray[np.complex128]) -> NDArray[np.complex128]:
    """Turn each column, a stacked operator, into its traces with the Pauli strings."""
    width = (len(matrix).bit_length() - 1) // 2
    pairs = [axis for j in range(width) for axis in (j, width + j)]
    result = matrix.reshape(*[2] * (2 * width), -1).transpose(*pairs, -1)
    for j in range(width):
        result = _PAULIS @ result.reshape(4**j, 4, -1)
    return result.reshape(matrix.shape)


def instruction_channels(operation: Any, qubits: tuple[int, ...]) -> tuple[Channel, ...] | None:
    """Give the channels that a noise instruction applies, or ``None`` for any other instruction."""
    role = f"The '{operation.name}' instruction on qubits {list(qubits)}"
    if operation.name == "quantum_channel" and type(operation).__module__.startswith("qiskit_aer"):
        return error_channels(aer.quantum_error(operation), qubits, role)
    if not _holds_channel(operation):
        return None
    _check_width(len(qubits), role)
    return (Channel(qubits, _operation_matrix(operation, role)),)


def _holds_channel(operation: Any) -> bool:
    """Tell a channel's instruction from a custom gate that has its name."""
    if operation.name not in ("kraus", "superop"):
        return False
    return bool(operation.params) and isinstance(operation.params[0], np.ndarray)


def _check_width(width: int, role: str) -> None:
    if width > MAX_CHANNEL_QUBITS:
        raise MagicBoundsError(
            f"{role} acts on {width} qubits at once, and the limit for a channel is "
            f"{MAX_CHANNEL_QUBITS}. Write it as several errors on fewer qubits."
        )


def _operation_matrix(operation: Any, role: str) -> Floats:
    try:
        if not _holds_channel(operation):
            channel = SuperOp(operation)
        elif operation.name == "kraus":
            channel = SuperOp(Kraus(list(operation.params)))
        elif not (channel := SuperOp(operation.params[0])).is_cp():
            raise QiskitError("it is not completely positive")
        if channel.num_qubits != operation.num_qubits:
            raise QiskitError("its matrices do not fit its qubits")
    except (QiskitError, TypeError, ValueError) as error:
        raise MagicBoundsError(
            f"{role} cannot be read: {error}. Build it from gates with fixed angles, resets and "
            "Kraus operators."
        ) from None
    return transfer_matrix(channel.data, role)


def error_channels(error: Any, qubits: tuple[int, ...], role: str) -> tuple[Channel, ...]:
    """Give a ``QuantumError``, ``PauliError`` or ``PauliLindbladError`` on ``qubits``."""
    from qiskit_aer.noise import PauliError, PauliLindbladError, QuantumError

    if isinstance(error, QuantumError):
        _check_width(len(qubits), role)
        return (Channel(qubits, _mixture(error, role)),)
    if not isinstance(error, PauliError | PauliLindbladError) or not error.is_cptp():
        raise MagicBoundsError(
            f"{role} is a {type(error).__name__} that is not known to be a channel. Pass a "
            "QuantumError, or Pauli errors whose probabilities and rates are not negative."
        )
    if isinstance(error, PauliError):
        _check_width(len(qubits), role)
        signs = [_signs(pauli) for pauli in error.paulis]
        return (Channel(qubits, np.diag(np.average(signs, 0, error.probabilities))),)
    # The generators of a Lindblad error commute as channels, so each acts on its own qubits.
    exponents: dict[tuple[int, ...], Any] = {}
    for pauli, rate in zip(error.generators, error.rates, strict=True):
        if used := np.flatnonzero(pauli.x | pauli.z).tolist():
            _check_width(len(used), role)
            wires = tuple(qubits[j] for j in used)
            exponents[wires] = exponents.get(wires, 0) + rate * (_signs(pauli[used]) - 1)
    return tuple(Channel(wires, np.diag(np.exp(total))) for wires, total in exponents.items())


def _mixture(error: Any, role: str) -> Floats:
    """Average an error's circuits. Those of a device are many, and made of the same few steps."""
    width = error.num_qubits
    identity = np.eye(4**width)
    total = np.zeros_like(identity)
    for circuit, probability in zip(error.circuits, error.probabilities, strict=True):
        position = {qubit: j for j, qubit in enumerate(circuit.qubits)}.__getitem__
        matrix = identity
        for instruction in circuit.data:
            if (key := _identity_of(instruction)) == ("id",):
                continue
            step = _Step((key, tuple(map(position, instruction.qubits)), width))
            step.instruction, step.role = instruction, role
            placed = (_placed if width <= 2 and key else _placed.__wrapped__)(step)
            matrix = placed.dot(matrix)
        total += probability * matrix
    return checked_transfer_matrix(total, role)


class _Step(tuple[Any, ...]):
    """An instruction's identity, its qubits and the error's width, which alone are compared."""

    instruction: CircuitInstruction
    role: str


def _identity_of(instruction: CircuitInstruction) -> Hashable:
    """Give a key that only equal operations share, or ``None``."""
    if instruction.is_standard_gate():
        return instruction.name, *instruction.params
    if instruction.name == "reset":  # SuperOp goes by this name too
        return "reset"
    operation = instruction.operation
    if _holds_channel(operation) or isinstance(operation, PauliGate | UnitaryGate):
        return type(operation).__name__, operation.name, np.array(operation.params).tobytes()
    return None


@lru_cache(maxsize=1024)
def _placed(step: _Step) -> Floats:
    """Give the transfer matrix on all of an error's qubits of a step on some of them."""
    _, qubits, width = step
    matrix = _operation_matrix(step.instruction.operation, step.role)
    # The index of a string has two bits for each qubit, as if it were two qubits of a state.
    places = [2 * qubit + bit for qubit in qubits for bit in (0, 1)]
    placed = apply_matrix(matrix.astype(complex), places, np.eye(4**width, dtype=complex))
    return placed.real.copy()


def _signs(pauli: Pauli) -> Floats:
    """Give 1 for each string that commutes with ``pauli``, and -1 for the others."""
    signs: Any = np.ones(1)
    for x, z in zip(pauli.x, pauli.z, strict=True):
        signs = np.kron(np.where([False, z, x ^ z, x], -1.0, 1.0), signs)
    return signs
