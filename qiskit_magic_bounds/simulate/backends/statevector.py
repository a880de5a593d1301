"""Unitary steps on state vectors, with only as many qubits as the steps can flip.

From ``|0…0⟩``, steps reach only the basis states in the F₂ span of the X parts of their axes. A
basis of that span gives a register whose width does not depend on idle qubits or on routing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import Initialize, StatePreparation
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparsePauliOp

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.costs import (
    CALL_WORK,
    COMPILED_SPEEDUP,
    MAX_NUMBERS,
    WORTH_COMPILING,
)
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    Evolution,
    Preparation,
    Rotation,
)
from qiskit_magic_bounds.pauli.effective_qubits import Signed, signed_product
from qiskit_magic_bounds.pauli.gf2 import Coordinates
from qiskit_magic_bounds.pauli.matrices import apply_string
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, pack
from qiskit_magic_bounds.simulate.backends.compiled import RotationEngine, state_engine
from qiskit_magic_bounds.simulate.backends.program import (
    LinearMap,
    PlaneRotations,
    Program,
    RowIndices,
    SparseExponential,
)
from qiskit_magic_bounds.simulate.binding import Binding, Samples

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

    def reaches(self, string: PauliString) -> bool:
        """Tell whether a string acts on the register. Any other has expectation 0."""
        return not self._flips.reduce(string[0])[0]

    def image(self, string: PauliString, sign: int = 1) -> Signed:
        """Give a signed string that the register reaches, on the register."""
        x = self._flips.reduce(string[0])[1]
        z = sum(((string[1] & v).bit_count() & 1) << j for j, v in enumerate(self._flips.basis))
        power = (string[0] & string[1]).bit_count() - (x & z).bit_count()
        return (x, z), sign * (1 - (power & 2))

    def images(self, step: Step) -> list[Signed]:
        """Give a step's signed axes on the register."""
        return list(map(self.image, step.axes, step.signs))


def vector_work(steps: Sequence[Step], width: int, runs: int) -> float:
    """Give the cost of running steps on state vectors; infinite if that cannot be done."""
    noisy = any(isinstance(step.part, Channel) for step in steps)
    if noisy or width > _MAX_WIDTH:
        return np.inf
    if len({axis for step in steps for axis in step.axes}) << width > MAX_NUMBERS:
        return np.inf
    passes, calls = 1.0, CALL_WORK * (1 + 4 * len(steps))
    for step in steps:
        if isinstance(step.part, Preparation):
            passes += 2 ** len(step.part.qubits)
            calls += _BINDING_WORK * runs
        else:
            passes += 1 if isinstance(step.part, Rotation) else 20 * len(step.axes)
    work = 8 * passes * 2**width * (runs + 2)
    return calls + min(work, WORTH_COMPILING + work / COMPILED_SPEEDUP)


def vector_program(steps: Sequence[Step], register: Register, width: int) -> Program:
    """Compile rotations and evolutions. A state holds all real parts, then all imaginary ones."""
    planes: dict[PauliString, tuple[RowIndices, RowIndices]] = {}
    operations: list[LinearMap] = []
    for step in steps:
        images = register.images(step)
        planes.update({axis: planes_of(axis, width) for axis, _ in images if axis not in planes})
        if isinstance(step.part, Evolution):
            terms = zip(images, step.part.terms.values(), strict=True)
            turns = [(*planes[axis], sign * value / 2) for (axis, sign), value in terms]
            operations.append(SparseExponential(turns, 2 << width, step.part.angle))
        elif isinstance(step.part, Rotation):
            operations.append(
                PlaneRotations(*planes[images[0][0]], step.part.angle, images[0][1] / 2)
            )
        else:
            raise OverBudgetError
    return Program(operations, 2 << width)


def planes_of(axis: PauliString, width: int) -> tuple[RowIndices, RowIndices]:
    """Give the real components that ``−i·axis`` maps to others with a plus sign, and those."""
    x, z = axis
    rows = np.arange(2 << width, dtype=np.int32)
    power = (rows >> width) + 2 * np.bitwise_count(rows & z) + (x & z).bit_count() + 3
    first = rows[power & 2 == 0]
    return first, first ^ (x | (~(x & z).bit_count() & 1) << width)


class Encoder:
    """Runs steps without weights from ``|0…0⟩``.

    Args:
        steps: The steps, none of which is a channel.
        register: A register that holds them.
        runs: How many samples will be run in all.
        width: The register's width, if qubits were added to it.
    """

    def __init__(
        self, steps: Sequence[Step], register: Register, runs: int, width: int | None = None
    ) -> None:
        self._width = register.width if width is None else width
        self._engines: dict[Program, RotationEngine | None] = {}
        self._stages: list[Program | tuple[Preparation, list[Signed], bool]] = []
        for prepares, group in groupby(steps, lambda step: isinstance(step.part, Preparation)):
            if not prepares:
                self._stages.append(vector_program(list(group), register, self._width))
                continue
            for step in group:
                assert isinstance(step.part, Preparation)
                fresh = starts_from_zero(step, steps[: steps.index(step)])
                self._stages.append((step.part, register.images(step), fresh))
        self._compiled = 8 * len(steps) * runs * 2**self._width > WORTH_COMPILING
        #: How many samples to pass at a time.
        self.columns = Program((), 2 << self._width).columns

    def append(self, operations: Sequence[LinearMap]) -> None:
        """Add operations on the register at the end."""
        self._stages.append(Program(operations, 2 << self._width))

    def components(self, samples: Samples) -> Floats:
        """Give the states as columns, with all real parts before all imaginary ones."""
        state = np.zeros((2 << self._width, 1, len(samples)))
        state[0] = 1
        for stage in self._stages:
            if isinstance(stage, Program):
                if stage is self._stages[0] and (engine := self._engine(stage, samples)):
                    weights = np.zeros((1, len(samples.parameters.weights)))
                    state[:, 0] = engine.states(samples, weights)[0].T
                else:
                    stage.run(state, Binding(samples), self._compiled)
                continue
            part, generators, fresh = stage
            before = _as_complex(state[:, 0])
            after = np.zeros_like(before)
            for local, values in pauli_terms(part, samples, fresh).items():
                string, sign = signed_product(generators, local)
                after += sign * values * apply_string(string, before)
            state[:, 0] = np.concatenate((after.real, after.imag))
        return state[:, 0]

    def _engine(self, program: Program, samples: Samples) -> RotationEngine | None:
        """Give the compiled engine for the first stage, if it has one and that pays."""
        if self._compiled and program not in self._engines:
            self._engines[program] = state_engine(samples.parameters, program)
        return self._engines.get(program)

    def vectors(self, samples: Samples) -> Iterable[tuple[slice, Complexes]]:
        """Yield the states as columns, a few samples at a time."""
        for rows in chunks(len(samples), self.columns):
            yield rows, _as_complex(self.components(samples[rows]))


def _as_complex(components: Floats) -> Complexes:
    half = len(components) // 2
    return components[:half] + 1j * components[half:]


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


def pauli_terms(part: Preparation, samples: Samples, fresh: bool) -> dict[PauliString, Complexes]:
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
