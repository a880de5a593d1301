"""Trained circuits, whose inputs are free and whose weights are bound.

Each rotation by other than a Clifford angle becomes a weight with a known value. So a trained
circuit needs no code of its own: it is read as a circuit with free weights and ``weights=``.
"""

from __future__ import annotations

from dataclasses import replace

from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.gate_parts import (
    Evolution,
    GatePart,
    LoweredGate,
    Rotation,
)

#: Why such a circuit has no Rademacher complexity.
TRAINED = (
    "a trained circuit does not show the class of models that it was trained in; pass the circuit "
    "with its weights unassigned, and their values in weights="
)


def free_angles(
    gates: list[LoweredGate], non_clifford: set[int]
) -> tuple[list[LoweredGate], tuple[float, ...]]:
    """Give the gates with a weight for each fixed angle, and the values of those weights.

    Only gates whose indices are in ``non_clifford`` count. A transpiler writes some Clifford gates
    as runs of arbitrary angles, which are no weights.
    """
    values: list[float] = []

    def freed(part: GatePart) -> GatePart:
        if not (isinstance(part, Rotation | Evolution) and part.angle.fixed):
            return part
        values.append(part.angle.offset)
        return replace(part, angle=Angle(0.0, ((len(values) - 1, 1.0),)))

    result = []
    for gate in gates:
        if gate.index in non_clifford and not gate.noise:
            gate = gate.with_parts(tuple(map(freed, gate.parts)))
        result.append(gate)
    return result, tuple(values)
