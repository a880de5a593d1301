"""The output of a circuit, where its algebra is given, since its observable is written there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.model.representation.generators import FixedRotation, GeneratorSequence
from qiskit_magic_bounds.pauli.span import Span


@dataclass(frozen=True, eq=False)
class Output:
    """What lies between a circuit's generators and the operators that the user holds.

    Attributes:
        frame: The product of the circuit's Clifford gates.
        channel: The name of a channel through which the generators cannot be moved, if any.
        positions: The wire on which each qubit as written ends.
    """

    frame: CliffordFrame
    channel: str | None
    positions: Sequence[int]

    def seen_from_here(self, sequence: GeneratorSequence) -> GeneratorSequence:
        """Give the sequence of the inverse circuit, whose front is this output."""
        mirrored: GeneratorSequence = []
        for item in reversed(sequence):
            if isinstance(item, FixedRotation):
                axis, sign = self.frame.push(item.axis)
                mirrored.append(FixedRotation(axis, -sign * item.angle))
            else:
                pushed = zip(map(self.frame.push, item.terms), item.terms.values(), strict=True)
                terms = {string: sign * value for (string, sign), value in pushed}
                mirrored.append(replace(item, terms=terms))
        return mirrored

    def require_unitary(self) -> None:
        """Refuse a question about operators if the generators do not reach the output."""
        if self.channel is not None:
            raise MagicBoundsError(
                f"'{self.channel}' acts after the weights and is not a gate, so the algebra has a "
                "dimension but no operators at the circuit's output. Call lie_algebra() on the "
                "circuit without its noise and resets, and with its measurements deferred."
            )

    def require_one_reading(self, num_qubits: int) -> None:
        """Refuse an operator or a state whose width does not tell which qubits it is on."""
        if len(self.positions) == num_qubits and list(self.positions) != list(range(num_qubits)):
            raise MagicBoundsError(
                "The circuit was transpiled and its qubits have moved, so an operator or a state "
                "has two readings. If it is written for the original circuit, call lie_algebra() "
                "on that. If apply_layout() has mapped it, call it on "
                f"QuantumCircuit({num_qubits}).compose(transpiled), which has no layout."
            )


def blocking_channel(ansatz: list[Step]) -> str | None:
    """Name the first channel that does not commute to the front, where it is part of the state."""
    if not any(isinstance(step.part, Channel) for step in ansatz):
        return None
    after_weights = Span()
    for step in ansatz:
        if step.trainable or not all(map(after_weights.commutes, step.axes)):
            if isinstance(step.part, Channel):
                return step.gate.name
            for axis in step.axes:
                after_weights.add(axis)
    return None
