"""Return fixed rotations to the one-qubit blocks from which a transpiler has moved them.

It commutes an ``rz`` through the control of a CX, for one. The dressed axis is unchanged by that,
and is still an axis of the qubit on which the rest of the block acts.
"""

from __future__ import annotations

from dataclasses import dataclass

from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    CliffordPart,
    GatePart,
    LoweredGate,
    Rotation,
)
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute

# How many steps for each qubit a rotation may pass, which keeps the time linear in the gates.
_LOOK_BACK = 8


@dataclass(slots=True, eq=False)
class _Placed:
    """A step, the part in whose place it stands, and the axes that a rotation can have there.

    ``local`` maps each such dressed axis to the axis on the wire, and a sign.
    """

    step: Step
    site: GatePart
    local: dict[PauliString, tuple[PauliString, int]]
    settled: bool = False


def return_strays(gates: list[LoweredGate], num_qubits: int) -> list[LoweredGate]:
    """Give an equal circuit. A rotation joins the block before it if it can, or else the next."""
    frame = CliffordFrame(num_qubits)
    placed = []
    for gate in gates:
        for part in gate.parts:
            if isinstance(part, CliffordPart):
                frame.apply(part)
                continue
            placed.append(_Placed(frame.step(part, gate), part, {}))
            if len(gate.qubits) == 1 and placed[-1].step.fixed_angle is not None:
                bit = 1 << gate.qubits[0]
                for axis in (bit, 0), (bit, bit), (0, bit):
                    dressed, sign = frame.pull(axis)
                    placed[-1].local[dressed] = axis, sign
    reach = _LOOK_BACK * num_qubits
    parts: dict[GatePart, list[GatePart]] = {item.site: [] for item in placed if item.local}
    for item in reversed(_settle(_settle(placed, reach)[::-1], reach)):
        if item.local:
            axis, sign = item.local[item.step.axes[0]]
            angle = Angle(sign * (item.step.fixed_angle or 0.0))
            parts[item.site].append(Rotation(item.site.qubits, axis, angle))
    return [
        gate.with_parts(tuple(new for part in gate.parts for new in parts.get(part, [part])))
        for gate in gates
    ]


def _settle(placed: list[_Placed], reach: int) -> list[_Placed]:
    """Move each rotation up to the last step that it cannot pass, if it can stand there."""
    result: list[_Placed] = []
    for item in placed:
        position, axis = len(result), item.step.axes[0]
        for back in range(min(reach, len(result)) if item.local and not item.settled else 0):
            host = result[-1 - back]
            if any(anticommute(axis, other) for other in host.step.axes):
                if axis in host.local:
                    item.site, item.local = host.site, host.local
                    item.settled = host.settled = True
                    position -= back
                break
        result.insert(position, item)
    return result
