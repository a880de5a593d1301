"""Unitary steps on state vectors, with only as many qubits as the steps can flip.

From ``|0…0⟩``, steps reach only the basis states in the F₂ span of the X parts of their axes. A
basis of that span gives a register whose width does not depend on idle qubits or on routing.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from qiskit_magic_bounds.budget import OverBudgetError
from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.parts import Channel, Evolution, Preparation, Rotation
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import PauliString
from qiskit_magic_bounds.pauli.virtual import Coordinates, Signed, signed_product
from qiskit_magic_bounds.simulate.angles import Binding, Complexes, Samples
from qiskit_magic_bounds.simulate.flows import Flow
from qiskit_magic_bounds.simulate.preparations import BINDING_WORK, pauli_terms, starts_from_zero
from qiskit_magic_bounds.simulate.program import (
    CALL_WORK,
    COMPILED_SPEEDUP,
    MAX_NUMBERS,
    WORTH_COMPILING,
    Operation,
    Program,
    Rows,
    Turn,
    chunks,
)

_MAX_WIDTH = 22
_POWERS_OF_I = np.array([1, 1j, -1, -1j])


class Register:
    """The qubits on which some steps run. The X parts of ``strings`` are included too."""

    def __init__(self, steps: Iterable[Step], strings: Iterable[PauliString] = ()) -> None:
        axes = [*(axis for step in steps for axis in step.axes), *strings]
        self._flips = Coordinates(x for x, _ in axes)
        self.width = len(self._flips.basis)

    def reaches(self, string: PauliString) -> bool:
        """Tell whether a string acts on the register. Any other has expectation 0."""
        return not self._flips.split(string[0])[0]

    def image(self, string: PauliString, sign: int = 1) -> Signed:
        """Give a signed string that the register reaches, on the register."""
        x = self._flips.split(string[0])[1]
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
            calls += BINDING_WORK * runs
        else:
            passes += 1 if isinstance(step.part, Rotation) else 20 * len(step.axes)
    work = 8 * passes * 2**width * (runs + 2)
    return calls + min(work, WORTH_COMPILING + work / COMPILED_SPEEDUP)


def vector_program(steps: Sequence[Step], register: Register, width: int) -> Program:
    """Compile rotations and evolutions. A state holds all real parts, then all imaginary ones."""
    planes: dict[PauliString, tuple[Rows, Rows]] = {}
    operations: list[Operation] = []
    for step in steps:
        images = register.images(step)
        planes.update({axis: planes_of(axis, width) for axis, _ in images if axis not in planes})
        if isinstance(step.part, Evolution):
            terms = zip(images, step.part.terms.values(), strict=True)
            turns = [(*planes[axis], sign * value / 2) for (axis, sign), value in terms]
            operations.append(Flow(turns, 2 << width, step.part.angle))
        elif isinstance(step.part, Rotation):
            operations.append(Turn(*planes[images[0][0]], step.part.angle, images[0][1] / 2))
        else:
            raise OverBudgetError
    return Program(operations, 2 << width)


def planes_of(axis: PauliString, width: int) -> tuple[Rows, Rows]:
    """Give the real components that ``−i·axis`` maps to others with a plus sign, and those."""
    x, z = axis
    rows = np.arange(2 << width, dtype=np.int32)
    power = (rows >> width) + 2 * np.bitwise_count(rows & z) + (x & z).bit_count() + 3
    first = rows[power & 2 == 0]
    return first, first ^ (x | (~(x & z).bit_count() & 1) << width)


def apply_string(string: PauliString, vectors: Complexes) -> Complexes:
    """Multiply vectors, which are columns, by a string."""
    x, z = string
    sources = np.arange(len(vectors)) ^ x
    power = 2 * np.bitwise_count(sources & z) + (x & z).bit_count()
    return _POWERS_OF_I[power & 3, None] * vectors[sources]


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

    def append(self, operations: Sequence[Operation]) -> None:
        """Add operations on the register at the end."""
        self._stages.append(Program(operations, 2 << self._width))

    def components(self, samples: Samples) -> Floats:
        """Give the states as columns, with all real parts before all imaginary ones."""
        state = np.zeros((2 << self._width, 1, len(samples)))
        state[0] = 1
        for stage in self._stages:
            if isinstance(stage, Program):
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

    def vectors(self, samples: Samples) -> Iterable[tuple[slice, Complexes]]:
        """Yield the states as columns, a few samples at a time."""
        for rows in chunks(len(samples), self.columns):
            yield rows, _as_complex(self.components(samples[rows]))


def _as_complex(components: Floats) -> Complexes:
    half = len(components) // 2
    return components[:half] + 1j * components[half:]
