"""The computations behind the methods of ``LieAlgebra``, each run when it is first needed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import DensityMatrix, Pauli, SparsePauliOp, StabilizerState, Statevector

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import STORED_ENTRY
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.lie.classify.components import classify
from qiskit_magic_bounds.lie.closure.despite_rounding import NOISE
from qiskit_magic_bounds.lie.closure.float_basis import Subspace, unit
from qiskit_magic_bounds.lie.closure.prime_field import Residues
from qiskit_magic_bounds.lie.conjugate_generators import dress
from qiskit_magic_bounds.lie.dimension import dimension_range, range_of_strings
from qiskit_magic_bounds.lie.structure.ideals import (
    AdjointRepresentation,
    Ideal,
    algebra_name,
    ideals,
    span_of,
    summands,
)
from qiskit_magic_bounds.lie.structure.invariant_subspace import UnstableError
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.model.representation.generators import (
    FixedRotation,
    Generator,
    GeneratorSequence,
    strings_of,
)
from qiskit_magic_bounds.pauli.from_qiskit import read_operator
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, to_label, to_sparse

#: An operator of norm 1 that is this close to the algebra is a rounded element of it.
_INSIDE = 1e-13
#: A term below this is too small to be the rounding error of the others.
_DELIBERATE = 1e-18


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


class Structure:
    """The generators of an algebra whose dimension is exact, and the work for each question."""

    # Set by at() alone. They stand on the class, so that a pickle without them opens.
    _output: Output | None = None
    _at_front: Structure | None = None

    def __init__(
        self, sequence: GeneratorSequence, num_qubits: int, dimension: int, work: float
    ) -> None:
        self._given, self._num_qubits = sequence, num_qubits
        self._dimension, self._work = dimension, work

    def at(self, output: Output) -> Structure:
        """Give the same algebra at the output of the circuit whose generators these are."""
        moved = Structure(self._given, self._num_qubits, self._dimension, self._work)
        moved._output, moved._at_front = output, self
        return moved

    @cached_property
    def _sequence(self) -> GeneratorSequence:
        return self._output.seen_from_here(self._given) if self._output else self._given

    @cached_property
    def name(self) -> str | None:
        """The name, or ``None`` if finding it is over the budget."""
        if self._at_front:  # the name is the same there, and several reports share it
            return self._at_front.name
        with suppress(OverBudgetError):
            return algebra_name(self._sequence, Budget(self._work))
        return None

    @cached_property
    def ideals(self) -> tuple[Ideal, ...]:
        """The centre and the simple ideals."""
        with self._budget("the ideals") as budget:
            return tuple(ideals(self._sequence, budget))

    @cached_property
    def _spans(self) -> list[Subspace]:
        with self._budget("a basis") as budget:
            return [span_of(part, budget) for part in summands(self._sequence, budget)]

    def basis(self, ideal: Ideal | None) -> list[SparsePauliOp]:
        """Give an orthonormal basis of the algebra or of one ideal."""
        if not isinstance(ideal, Ideal | None):
            raise MagicBoundsError(f"{ideal!r} is not an ideal. Pass one of ideals(), or nothing.")
        if self._output:
            self._output.require_unitary()
        spans = self._spans if ideal is None else [ideal]
        return [to_sparse(terms, self._num_qubits) for span in spans for terms in span.sums()]

    def constants(self) -> Floats:
        """Give the structure constants in the algebra's basis."""
        with self._budget("the structure constants") as budget:
            budget.spend(STORED_ENTRY * self._dimension**3)
            constants = np.zeros((self._dimension,) * 3)
            start = 0
            for span in self._spans:
                adjoint = AdjointRepresentation(span, budget)
                own = slice(start, start + span.dimension)
                constants[own, own, own] = [adjoint(row).T for row in np.eye(span.dimension)]
                start = own.stop
        return constants

    def contains(self, operator: Any) -> bool:
        """Tell whether the dimension stays the same when the operator joins the generators."""
        terms = self._read(operator, "The operator", generator=True)
        if not terms:
            return True
        with self._budget("the answer") as budget:
            sequence = [Generator(terms, (0,)), *self._sequence]
            found = dimension_range(sequence, budget, self._dimension + 1)
        if not found.lower <= self._dimension < found.upper:
            return found.upper == self._dimension
        # Rounding, or want of work, has left it open. Measure the distance from the algebra.
        known = [string for item in self._sequence for string in strings_of(item)]
        rest = dict(zip(terms, unit(list(terms.values())), strict=True))
        meant = [string for string, value in rest.items() if not _DELIBERATE < abs(value) < _INSIDE]
        without, within = (range_of_strings(classify(known + new)).upper for new in ([], meant))
        if within > without:
            return False
        squares = 0.0
        for span in self._spans:
            part = np.array([rest.pop(string, 0.0) for string in span.strings])
            if span.rows is not None:
                squares += np.square(part - span.rows @ part @ span.rows).sum()
        distance = math.hypot(squares**0.5, *rest.values())
        # A basis for rounded generators is itself only that accurate.
        if _INSIDE < distance <= 10 * NOISE and self._rounded():
            raise MagicBoundsError(
                f"The operator is a relative {distance:.0e} from the algebra, which may or may not "
                "be rounding. Pass generators whose coefficients are small fractions."
            )
        return distance <= _INSIDE

    def purities(self, thing: Any) -> tuple[float, ...]:
        """Give the squared Hilbert-Schmidt norm of the projection on each ideal."""
        n = self._num_qubits
        if isinstance(thing, QuantumCircuit):
            raise MagicBoundsError("Purities are of a state. Pass Statevector(circuit).")
        if not isinstance(thing, Statevector | DensityMatrix | StabilizerState):
            terms = self._read(thing, "The observable")
            return tuple(float(np.ldexp(ideal.weight(terms), n)) for ideal in self.ideals)
        self._check_qubits(thing.num_qubits, "The state")
        if not thing.is_valid():
            raise MagicBoundsError("The state is not normalised or not positive. Pass a valid one.")
        known: dict[PauliString, float] = {}

        def expectations(strings: list[PauliString]) -> list[float]:
            for string in set(strings).difference(known):
                known[string] = np.real(thing.expectation_value(Pauli(to_label(string, n))))
            return [known[string] for string in strings]

        return tuple(float(np.ldexp(i.state_weight(expectations), -n)) for i in self.ideals)

    def _rounded(self) -> bool:
        residues = Residues()
        with self._budget("the answer") as budget:
            list(dress(self._sequence, residues, budget))
        return residues.rounded

    def _read(self, operator: Any, role: str, generator: bool = False) -> PauliSum:
        # PennyLane's operators have no width, and are written for the original circuit.
        least = len(self._output.positions) if self._output else self._num_qubits
        terms, width = read_operator(operator, role, generator=generator, width=least)
        self._check_qubits(width, role)
        return terms

    def _check_qubits(self, width: int | None, role: str) -> None:
        if self._output:
            self._output.require_unitary()
            self._output.require_one_reading(self._num_qubits)
        if self._sequence and width != self._num_qubits:
            raise MagicBoundsError(
                f"{role} is on {width} qubits and the algebra on {self._num_qubits}. Pass one of "
                "the algebra's width; for a transpiled circuit, apply_layout() maps an operator."
            )

    @contextmanager
    def _budget(self, goal: str) -> Iterator[Budget]:
        try:
            yield Budget(self._work)
        except UnstableError:
            raise MagicBoundsError(
                f"Rounding errors hide {goal}, although the dimension is exact. Pass generators "
                "whose coefficients are closer in size, or are small fractions."
            ) from None
        except OverBudgetError:
            raise MagicBoundsError(
                f"Finding {goal} takes more than budget={self._work:g}. Call lie_algebra() with a "
                "larger budget or on fewer qubits."
            ) from None
