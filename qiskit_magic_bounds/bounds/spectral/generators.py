"""An ansatz of rotations as periodic generators, with gates that share a weight merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from qiskit_magic_bounds.bounds.spectral.rotations import whole_multiples
from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.generators import generator_sequence
from qiskit_magic_bounds.model.parts import Rotation
from qiskit_magic_bounds.pauli.generators import FixedRotation
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum

#: Commuting strings with whole coefficients, so that a rotation about their sum has period 2π.
Whole = tuple[tuple[PauliString, int], ...]


class Gate(NamedTuple):
    """``exp(−i·angle·generator/2)``, where an angle of ``None`` is free."""

    generator: Whole
    angle: float | None


def live_gates(ansatz: Sequence[Step], terms: PauliSum) -> list[Gate]:
    """List the gates that can affect ``terms``, last first, if only rotations can.

    Rotations outside the cone change nothing, but are kept where they complete a symmetric sum.
    """
    span = Span(terms)
    gates = []
    rotations = [step for step in ansatz if isinstance(step.part, Rotation)]
    for item in reversed(generator_sequence(rotations, {})):
        if isinstance(item, FixedRotation):
            listed = [Gate(((item.axis, 1),), item.angle)]
        else:
            listed = [Gate(tuple(sorted(g.items())), None) for g in whole_multiples(item.terms)]
        for gate in listed:
            if not all(span.commutes(axis) for axis, _ in gate.generator):
                gates.append(gate)
                for axis, _ in gate.generator:
                    span.add(axis)
    return gates
