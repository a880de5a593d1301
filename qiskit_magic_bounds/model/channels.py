"""Instructions that are channels and not gates."""

from __future__ import annotations

from typing import Any

import numpy as np
from qiskit.quantum_info import PTM, Kraus

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.parts import Channel

#: A measurement whose outcome nothing reads.
DEPHASING = np.diag([1.0, 0.0, 0.0, 1.0])
RESET = np.array([[1.0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]])


def instruction_channels(operation: Any, qubits: tuple[int, ...]) -> tuple[Channel, ...] | None:
    """Give the channels that a noise instruction applies, or ``None`` for any other instruction."""
    if operation.name != "kraus":
        return None
    channel = Kraus(list(operation.params))
    if not channel.is_cptp():
        raise MagicBoundsError(
            "A 'kraus' instruction does not preserve the trace. Pass a complete set of operators."
        )
    return (Channel(qubits, PTM(channel).data.real),)
