"""The two meanings of an evolution whose terms do not commute."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from qiskit.circuit import Parameter
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.synthesis import MatrixExponential, SuzukiTrotter

from qiskit_magic_bounds.budget import OverBudgetError
from qiskit_magic_bounds.model.frame import Frame, Step
from qiskit_magic_bounds.model.parts import Evolution, Rotation
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.pauli.strings import bits, place, support

#: The exponential, which simulators compute, or the product formula, which hardware runs.
Meaning = Literal["exact", "definition"]


def meanings(steps: Iterable[Step]) -> tuple[Meaning, ...]:
    """Give the meanings in which these steps differ. A bound has to hold for each."""
    return ("exact", "definition") if any(map(_has_formula, steps)) else ("exact",)


def with_meaning(steps: Iterable[Step], meaning: Meaning) -> list[Step]:
    """Write out each product formula, if that is the meaning; evolutions that stay are exact."""
    if meaning == "exact":
        return list(steps)
    return [new for step in steps for new in (_formula(step) if _has_formula(step) else [step])]


def _has_formula(step: Step) -> bool:
    if not isinstance(step.part, Evolution):
        return False
    synthesis = getattr(step.part.operation, "synthesis", MatrixExponential())
    return not isinstance(synthesis, MatrixExponential)


def _formula(step: Step) -> Iterator[Step]:
    """Yield the rotations of a product formula. A random formula has no one meaning to give."""
    part = step.part
    assert isinstance(part, Evolution)
    gate = part.operation
    if not isinstance(gate.synthesis, SuzukiTrotter) or step.gate.name != gate.name:
        raise OverBudgetError
    timed = PauliEvolutionGate(gate.operator, Parameter("time"), synthesis=gate.synthesis)
    gates = read_circuit(timed.definition, inputs=()).gates
    dressed = dict(zip(part.terms, zip(step.axes, step.signs, strict=True), strict=True))
    for factor in Frame(gate.num_qubits).dress(gates):
        term = place(factor.axes[0], step.gate.qubits)
        if term not in dressed or not isinstance(factor.part, Rotation) or not factor.trainable:
            raise OverBudgetError
        angle = part.angle.times(factor.signs[0] * factor.part.angle.slopes[0][1] / 2)
        axis, sign = dressed[term]
        yield Step(Rotation(tuple(bits(support([term]))), term, angle), step.gate, (axis,), (sign,))
