"""The largest circuits that are analysed.

The size of a library gate is estimated without synthesising it, since some syntheses take minutes,
or all memory, for a gate that is described by one number.
"""

from __future__ import annotations

import math
from typing import Any

from qiskit.circuit import AnnotatedOperation, ControlModifier, PowerModifier, library

from qiskit_magic_bounds.errors import MagicBoundsError

MAX_QUBITS = 4096
MAX_GATES = 2_000_000
MAX_NESTING = 100
#: The most gates that a loop, an annotated operation or a library gate may stand for.
MAX_EXPANSION = 100_000

_MANY_CONTROLS = (
    library.AndGate,
    library.MCMTGate,
    library.MCPhaseGate,
    library.MCXGate,
    library.OrGate,
)
# These have a gate for each entry of a truth table.
_TABULATED = (
    library.BitFlipOracleGate,
    library.ExactReciprocalGate,
    library.IntegerComparatorGate,
    library.MCXGrayCode,
    library.PhaseOracleGate,
)


def check_width(num_qubits: int) -> None:
    """Refuse a circuit that is too wide, or has no qubits."""
    if not 1 <= num_qubits <= MAX_QUBITS:
        raise MagicBoundsError(
            f"The circuit has {num_qubits} qubits. Pass one with 1 to {MAX_QUBITS}."
        )


def check_progress(gates: int, depth: int) -> None:
    """Refuse a circuit once the gates counted so far, or their nesting, pass the limits."""
    if gates > MAX_GATES:
        raise MagicBoundsError(
            f"The circuit has more than {MAX_GATES:,} gates once its loops and custom gates are "
            "opened. Analyse fewer repetitions."
        )
    if depth > MAX_NESTING:
        raise MagicBoundsError(
            f"Custom gates are nested more than {MAX_NESTING} deep. Build the circuit with "
            "compose() instead of append()."
        )


def check_expansion(operation: Any, gates: float) -> None:
    """Refuse an operation that stands for too many ``gates``, before it is opened."""
    if gates > MAX_EXPANSION:
        raise MagicBoundsError(
            f"'{operation.name}' on {operation.num_qubits} qubits stands for more than "
            f"{MAX_EXPANSION:,} gates, the limit for one instruction. Make it narrower or repeat "
            f"it less, or write its gates out: a circuit may have {MAX_GATES:,} gates."
        )


def synthesised_gates(operation: Any) -> int:
    """Estimate the gates of a library gate that grows fast with its width; 0 for any other.

    >>> synthesised_gates(library.QFTGate(1000))
    500000
    """
    width: int = operation.num_qubits
    if isinstance(operation, _TABULATED):
        return 1 << width
    if isinstance(operation, _MANY_CONTROLS):
        return 2 * int(getattr(operation, "num_ctrl_qubits", width)) ** 2
    if isinstance(operation, library.QFTGate):
        return width**2 // 2
    if isinstance(operation, library.MultiplierGate):
        return int(11 * operation.num_state_qubits**2 * operation.num_result_qubits)
    if isinstance(operation, library.PolynomialPauliRotationsGate):
        return 10 * math.comb(width + len(operation.coeffs) - 2, width - 1)
    return 0


def annotated_gates(operation: AnnotatedOperation, base: int) -> int:
    """Estimate the gates of an annotated operation whose base has ``base`` gates."""
    controls, power = 0, 1
    for modifier in operation.modifiers:
        if isinstance(modifier, ControlModifier):
            controls += modifier.num_ctrl_qubits
        elif isinstance(modifier, PowerModifier):
            power *= max(1, math.ceil(abs(modifier.power)))
            if modifier.power % 1:  # a root is taken of the matrix
                base = max(base, 4**operation.base_op.num_qubits)
    return max(1, base) * power * max(1, controls * (controls + 12))
