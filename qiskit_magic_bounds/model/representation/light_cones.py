"""Backward light cones: what can affect an observable."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from itertools import filterfalse

from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, LoweredGate
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString


def wire_cone(
    gates: Sequence[LoweredGate], wires: Iterable[int]
) -> tuple[list[LoweredGate], set[int]]:
    """Give the gates in the backward light cone of ``wires``, in order, and the wires they use."""
    reached = set(wires)
    kept = []
    for gate in reversed(gates):
        if gate.parts and not reached.isdisjoint(gate.qubits):
            reached.update(gate.qubits)
            kept.append(gate)
    return kept[::-1], reached


def string_cone(
    steps: Sequence[Step], strings: Iterable[PauliString] | Span, inert: Container[Step] = ()
) -> tuple[list[Step], Span]:
    """Give the steps that can change ``strings``, and a span that holds all they can become.

    A step that commutes with the whole span at its point has no effect on the observable. Unlike
    the cone of wires, this one does not change under routing. A step in ``inert`` is listed like
    any other, but is taken to make no new string.
    """
    span = strings.copy() if isinstance(strings, Span) else Span(strings)
    live = []
    # Axes recur, above all those of noise, and neither set ever loses a member.
    turning: set[PauliString] = set()
    held: set[PauliString] = set()
    for step in reversed(steps):
        if turning.isdisjoint(step.axes):
            if (axis := next(filterfalse(span.commutes, step.axes), None)) is None:
                continue
            turning.add(axis)
        live.append(step)
        if held.issuperset(step.axes) or step in inert:
            continue
        if not (isinstance(step.part, Channel) and step.part.pauli):
            for axis in filterfalse(held.__contains__, step.axes):
                span.add(axis)
            held.update(step.axes)
    return live[::-1], span
