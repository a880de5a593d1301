"""Unitary steps on state vectors, with only as many qubits as the steps can flip.

From ``|0…0⟩``, steps reach only the basis states in the F₂ span of the X parts of their axes. A
basis of that span gives a register whose width does not depend on idle qubits or on routing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import xor

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import Initialize, StatePreparation
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparsePauliOp

from qiskit_magic_bounds.common.costs import (
    CALL_WORK,
    COMPILED_SPEEDUP,
    MAX_NUMBERS,
    WORTH_COMPILING,
)
from qiskit_magic_bounds.common.types import Complexes
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.model.lowering.channels import DEPHASING, RESET
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step, has_noise
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    CliffordGate,
    Evolution,
    GatePart,
    LoweredGate,
    Preparation,
    Rotation,
    clifford_action,
)
from qiskit_magic_bounds.model.representation.normal_form import NormalForm, normal_form
from qiskit_magic_bounds.pauli.effective_qubits import Signed, align, signed_product
from qiskit_magic_bounds.pauli.matrices import apply_string
from qiskit_magic_bounds.pauli.span import Coordinates
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum, anticommute, pack
from qiskit_magic_bounds.simulate.backends.program import (
    LinearMap,
    PlaneRotations,
    Program,
    RowIndices,
    SparseExponential,
)
from qiskit_magic_bounds.simulate.binding import Samples

#: From this width on, one state fills the lanes of the compiled loops better than eight runs do.
FUSED_WIDTH = 9
#: No machine holds a wider state vector.
MOST_QUBITS = 40
# The fused engine's work for one rotation and one amplitude.
_FUSED_WORK = 0.08
_MAX_WIDTH = 22
_MAX_MATRIX_QUBITS = 5
# The work of binding one sample to a preparation.
_BINDING_WORK = 300_000


class Register:
    """The qubits on which some steps run. The X parts of ``strings`` are included too."""

    def __init__(self, steps: Iterable[Step], strings: Iterable[PauliString] = ()) -> None:
        axes = [*(axis for step in steps for axis in step.axes), *strings]
        self._flips = Coordinates(x for x, _ in axes)
        self.width = len(self._flips.basis)
        if FUSED_WIDTH <= self.width <= MOST_QUBITS:
            # The lowest three bits of an index select a lane of a cache line, and a rotation
            # within a line is slow. So they stand for flips of many qubits, which rarely occur.
            *basis, a, b, c = self._flips.basis
            lanes = [reduce(xor, basis[j::4] + basis[3::4], x) for j, x in enumerate((a, b, c))]
            # Lines that differ only in high bits compete for one set of the cache, so skew those.
            skewed = [x ^ basis[3 + j % 7] for j, x in enumerate(basis[10:])]
            self._flips = Coordinates(lanes + basis[:10] + skewed)

    def reaches(self, string: PauliString) -> bool:
        """Tell whether a string acts on the register. Any other has expectation 0."""
        return not self._flips.reduce(string[0])[0]

    def image(self, string: PauliString, sign: int = 1) -> Signed:
        """Give a signed string that the register reaches, on the register."""
        x = self._flips.reduce(string[0])[1]
        z = sum(((string[1] & v).bit_count() & 1) << j for j, v in enumerate(self._flips.basis))
        power = (string[0] & string[1]).bit_count() - (x & z).bit_count()
        return (x, z), sign * (1 - (power & 2))

    def image_sum(self, terms: PauliSum) -> PauliSum:
        """Give a sum on the register, without the terms whose expectation is 0."""
        local: PauliSum = {}
        for string in filter(self.reaches, terms):
            image, sign = self.image(string)
            local[image] = local.get(image, 0.0) + sign * terms[string]
        return local

    def place(self, steps: Iterable[Step]) -> list[Step]:
        """Give steps with their axes on the register."""
        placed = []
        for step in steps:
            axes, signs = zip(*map(self.image, step.axes, step.signs), strict=True)
            placed.append(replace(step, axes=axes, signs=signs))
        return placed

    def aligned(self, generators: Iterable[Signed]) -> tuple[list[Step], int]:
        """Give placed steps that carry effective qubits to the first, and the width they need."""
        rotations, width = align([self.image(*string) for string in generators], self.width)
        gate = LoweredGate("change of basis", (), (), 0, 0)
        steps = [Step(Rotation((), axis, Angle(by)), gate, (axis,), (1,)) for axis, by in rotations]
        return steps, width


def only_rotations(steps: Iterable[Step]) -> bool:
    """Tell whether each step is a rotation."""
    return all(isinstance(step.part, Rotation) for step in steps)


def numpy_work(steps: Sequence[Step], width: int) -> float:
    """Give the cost in NumPy of one run through unitary steps."""
    passes = 1.0
    for step in steps:
        if isinstance(step.part, Preparation):
            passes += 2 ** len(step.part.qubits)
        else:
            passes += 1 if isinstance(step.part, Rotation) else 20 * len(step.axes)
    return 8 * passes * 2.0**width


def stepwise_work(steps: Sequence[Step], width: int, runs: int) -> float:
    """Give the cost of running steps one at a time; infinite if that cannot be done."""
    if width > _MAX_WIDTH or has_noise(steps):
        return np.inf
    if len({axis for step in steps for axis in step.axes}) << width > MAX_NUMBERS:
        return np.inf  # each axis has a table of indices
    preparations = sum(isinstance(step.part, Preparation) for step in steps)
    calls = CALL_WORK * (1 + 4 * len(steps)) + _BINDING_WORK * runs * preparations
    work = numpy_work(steps, width) * (runs + 2)
    return calls + min(work, WORTH_COMPILING + work / COMPILED_SPEEDUP)


def vector_work(steps: Sequence[Step], width: int, runs: int) -> float:
    """Give the cost of the states after some steps; infinite if they cannot be had."""
    work = stepwise_work(steps, width, runs)
    if FUSED_WIDTH <= width <= _MAX_WIDTH and only_rotations(steps):
        calls = WORTH_COMPILING + 8 * CALL_WORK * len(steps)
        return min(work, calls + runs * 2.0**width * (10 + _FUSED_WORK * len(steps)))
    return work


def purified(form: NormalForm, steps: Iterable[Step]) -> NormalForm:
    """Give a circuit in which a further wire takes the place of each channel among ``steps``.

    A reset swaps its wire with a fresh one, and a measurement that nothing reads copies it there.

    Raises:
        OverBudgetError: If there is any other channel.
    """
    live = {(step.gate, step.part) for step in steps}
    gates, width = [], form.num_qubits
    for gate in form.gates:
        parts: list[GatePart] = []
        for part in gate.parts:
            if not isinstance(part, Channel):
                parts.append(part)
            elif (gate, part) in live:  # any other cannot affect an output
                resets = np.array_equal(part.matrix, RESET)
                if not (resets or np.array_equal(part.matrix, DEPHASING)):
                    raise OverBudgetError
                action = clifford_action("swap" if resets else "cx")
                parts.append(CliffordGate((part.qubits[0], width), action))
                width += 1
        gates.append(gate.with_parts(tuple(parts)))
    return normal_form(gates, width, form.has_inputs)


def vector_program(steps: Sequence[Step], width: int) -> Program:
    """Compile placed rotations and evolutions. A state has all real parts, then all imaginary."""
    planes = {axis: _planes(axis, width) for axis in {a for step in steps for a in step.axes}}
    operations: list[LinearMap] = []
    for step in steps:
        if isinstance(step.part, Evolution):
            terms = zip(step.axes, step.signs, step.part.terms.values(), strict=True)
            turns = [(*planes[axis], sign * value / 2) for axis, sign, value in terms]
            operations.append(SparseExponential(turns, 2 << width, step.part.angle))
        elif isinstance(step.part, Rotation):
            rows = planes[step.axes[0]]
            operations.append(PlaneRotations(*rows, step.part.angle, step.signs[0] / 2))
        else:
            raise OverBudgetError
    return Program(operations, 2 << width)


def _planes(axis: PauliString, width: int) -> tuple[RowIndices, RowIndices]:
    """Give the real components that ``−i·axis`` maps to others with a plus sign, and those."""
    x, z = axis
    rows = np.arange(2 << width, dtype=np.int32)
    power = (rows >> width) + 2 * np.bitwise_count(rows & z) + (x & z).bit_count() + 3
    first = rows[power & 2 == 0]
    return first, first ^ (x | (~(x & z).bit_count() & 1) << width)


def after_preparations(steps: Sequence[Step]) -> int:
    """Give the position behind the last preparation, or 0 if there is none."""
    return max((j + 1 for j, s in enumerate(steps) if isinstance(s.part, Preparation)), default=0)


def preparations_first(steps: Sequence[Step]) -> list[Step]:
    """Move each preparation in front of the steps that commute with it."""
    ordered: list[Step] = []
    for step in steps:
        position = len(ordered)
        while isinstance(step.part, Preparation) and position:
            if any(anticommute(a, b) for a in step.axes for b in ordered[position - 1].axes):
                break
            position -= 1
        ordered.insert(position, step)
    return ordered


def starts_from_zero(step: Step, earlier: Sequence[Step]) -> bool:
    """Tell whether the wires of a preparation are still in ``|0…0⟩``."""
    return all(
        not axis[0] and sign > 0 and not any(anticommute(axis, a) for s in earlier for a in s.axes)
        for axis, sign in zip(step.axes[1::2], step.signs[1::2], strict=True)
    )


def prepare(step: Step, earlier: Sequence[Step], samples: Samples, states: Complexes) -> Complexes:
    """Apply a placed preparation to the states of the samples, which are columns."""
    assert isinstance(step.part, Preparation)
    generators, after = list(zip(step.axes, step.signs, strict=True)), np.zeros_like(states)
    for local, values in _pauli_terms(step.part, samples, starts_from_zero(step, earlier)).items():
        string, sign = signed_product(generators, local)
        after += sign * values * apply_string(string, states)
    return after


def _pauli_terms(part: Preparation, samples: Samples, fresh: bool) -> dict[PauliString, Complexes]:
    """Write the instruction as a sum of strings on its own qubits, with coefficients by sample.

    If ``fresh``, the sum only has to act as the instruction does on ``|0…0⟩``.
    """
    circuit = QuantumCircuit(len(part.qubits))
    circuit.append(part.operation, circuit.qubits)
    column = {symbol.name: j for j, symbol in enumerate(samples.parameters.inputs)}
    columns = [column[symbol.name] for symbol in circuit.parameters]
    terms: dict[PauliString, Complexes] = {}
    for index, row in enumerate(samples.data[:, columns]):
        try:
            with np.errstate(all="ignore"):
                found = _terms(circuit.assign_parameters(row), fresh)
            if not np.isfinite(list(found.values())).all():
                raise ValueError("its state is not finite")
        except (QiskitError, ValueError, ArithmeticError) as error:
            raise MagicBoundsError(
                f"Gate '{part.operation.name}' is not defined for the sample {row.tolist()}: "
                f"{error}. Remove that sample."
            ) from None
        for string, value in found.items():
            if string not in terms:
                terms[string] = np.zeros(len(samples), complex)
            terms[string][index] = value
    return terms


def _terms(bound: QuantumCircuit, fresh: bool) -> dict[PauliString, complex]:
    body = bound.data[0].operation.definition
    if fresh and body is not None and len(body.data) == 1:
        (only,) = body.data
        loads = isinstance(only.operation, Initialize | StatePreparation)
        whole = list(only.qubits) == body.qubits and len(only.params) == 2**bound.num_qubits
        if loads and whole and not only.name.endswith("_dg"):
            return {(x, 0): complex(value) for x, value in enumerate(only.params)}
    if bound.num_qubits > _MAX_MATRIX_QUBITS:
        raise OverBudgetError
    try:
        operator = SparsePauliOp.from_operator(Operator(bound), atol=1e-15, rtol=1e-15)
    except QiskitError:  # it is opaque even when bound, or it is not unitary
        raise OverBudgetError from None
    strings = zip(pack(operator.paulis.x), pack(operator.paulis.z), strict=True)
    return dict(zip(strings, operator.coeffs.tolist(), strict=True))
