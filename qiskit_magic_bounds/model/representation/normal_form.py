"""The normal form of a circuit: an encoding, then an ansatz, then one Clifford gate."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import LoweredGate, Preparation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString


@dataclass(frozen=True, eq=False)
class NormalForm:
    """A circuit as ``frame · ansatz · encoding``, acting on ``|0…0⟩``.

    Attributes:
        num_qubits: The width.
        gates: The same circuit on its wires.
        encoding: The steps that can be moved in front of all weights; they prepare ``ρ(x)``. In a
            circuit without inputs there are none, and ``ρ(x)`` is any state.
        ansatz: The other steps, in order.
        frame: The product of all Clifford gates. ``frame.pull_sum`` of an observable is what is
            measured after the last step.
        has_inputs: Whether the circuit has inputs.
        reupload: The first step of the ansatz that depends on an input, if there is one.
    """

    num_qubits: int
    gates: list[LoweredGate]
    encoding: list[Step]
    ansatz: list[Step]
    frame: CliffordFrame
    has_inputs: bool
    reupload: Step | None
    _cones: dict[Hashable, tuple[list[Step], Span]] = field(default_factory=dict, init=False)

    def cone(self, strings: Iterable[PauliString]) -> tuple[list[Step], Span]:
        """Give the ``string_cone`` of the ansatz, which all callers share and none may change."""
        key = tuple(strings)
        if key not in self._cones:
            self._cones[key] = string_cone(self.ansatz, key)
        return self._cones[key]

    @property
    def prefix(self) -> list[LoweredGate]:
        """The Clifford gates that no step of the ansatz precedes on their wires."""
        return self._wire_view[0]

    @property
    def body(self) -> list[LoweredGate]:
        """The ansatz on its wires. The circuit is ``body · prefix · encoding``."""
        return self._wire_view[1]

    @cached_property
    def _wire_view(self) -> tuple[list[LoweredGate], list[LoweredGate]]:
        if not self.has_inputs:
            return [], self.gates
        moved = {(step.gate, step.part) for step in self.encoding}
        stripped = {step.gate for step in self.encoding}
        prefix, body = [], []
        started: set[int] = set()
        for gate in self.gates:
            if gate in stripped:
                gate = gate.with_parts(tuple(p for p in gate.parts if (gate, p) not in moved))
                if not gate.parts:
                    continue
            if started.isdisjoint(gate.qubits) and gate.clifford:
                prefix.append(gate)
            else:
                body.append(gate)
                if gate.parts:
                    started.update(gate.qubits)
        return prefix, body


def normal_form(gates: list[LoweredGate], num_qubits: int, has_inputs: bool) -> NormalForm:
    """Dress every step, and split off the encoding.

    What can be moved is decided by whether dressed strings commute, not by wires, because routing
    joins wires that do not interact.
    """
    frame = CliffordFrame(num_qubits)
    steps = frame.dress(gates)
    if not has_inputs:
        if step := next((step for step in steps if isinstance(step.part, Preparation)), None):
            raise MagicBoundsError(
                f"Gate '{step.gate.name}' prepares a state that is too large to be read as part of "
                "an ansatz. Remove it: in a circuit without inputs, the bounds hold for any state."
            )
        return NormalForm(num_qubits, gates, [], steps, frame, False, None)
    encoding: list[Step] = []
    ansatz: list[Step] = []
    span, spanned = Span(), 0

    def movable(step: Step) -> bool:
        nonlocal spanned
        if step.trainable or not all(map(span.commutes, step.axes)):
            return False
        for earlier in ansatz[spanned:]:
            for axis in earlier.axes:
                span.add(axis)
        grew, spanned = spanned < len(ansatz), len(ansatz)
        return not grew or all(map(span.commutes, step.axes))

    for _, group in groupby(steps, key=lambda step: step.gate):
        together = list(group)
        # The steps of a gate without inputs move together or not at all, so it keeps its magic.
        if len(together) > 1 and not any(step.uploads for step in together):
            (encoding if all(map(movable, together)) else ansatz).extend(together)
            continue
        for step in together:
            (encoding if movable(step) else ansatz).append(step)
    for step in ansatz:
        if isinstance(step.part, Preparation):
            raise MagicBoundsError(
                f"Gate '{step.gate.name}' on qubits {list(step.gate.qubits)} can only be read "
                "as an encoding, but it comes after weights that act on its qubits. Put it in "
                "front of them, or write it with standard gates."
            )
    reupload = next((step for step in ansatz if step.uploads), None)
    return NormalForm(num_qubits, gates, encoding, ansatz, frame, True, reupload)
