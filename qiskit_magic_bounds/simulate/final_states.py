"""The pure state that a whole circuit prepares, and its derivatives in the weights.

States are in the Clifford frame, on the register that the steps can flip. So they differ from the
circuit's by one Clifford gate and some qubits in ``|0⟩``, which changes neither their overlaps nor
their stabilizer entropy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import chunks, require_memory
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Preparation
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.simulate.backends.compiled import RotationEngine
from qiskit_magic_bounds.simulate.backends.engines import Engine, VectorEngine
from qiskit_magic_bounds.simulate.backends.fused import FusedEngine
from qiskit_magic_bounds.simulate.backends.program import (
    PlaneRotations,
    Program,
    SparseExponential,
)
from qiskit_magic_bounds.simulate.backends.statevector import (
    FUSED_WIDTH,
    MOST_QUBITS,
    Register,
    after_preparations,
    only_rotations,
    prepare,
    starts_from_zero,
    stepwise_work,
    vector_program,
    vector_work,
)
from qiskit_magic_bounds.simulate.binding import Binding, Samples

# Many weight vectors go to a compiled engine where NumPy would take more work than this.
_WORTH_AN_ENGINE = 3e6
# From this width on, a few states are reason enough to compile, if more are to come.
_WIDE = 12
# The amplitudes in a batch of states.
_BATCH = 2**18


def unitary_steps(form: NormalForm) -> list[Step]:
    """Give all steps, without the channels that find ``|0…0⟩`` and leave it, as first resets do.

    Raises:
        NotApplicableError: If there is any other channel.
    """
    steps: list[Step] = []
    for step in (*form.encoding, *form.ansatz):
        if not isinstance(step.part, Channel):
            steps.append(step)
            continue
        zero = reduce(np.kron, [np.array([1.0, 0, 0, 1])] * len(step.part.qubits))
        moves_zero = np.abs(step.part.matrix @ zero - zero).max() > 1e-13
        if moves_zero or not starts_from_zero(step, steps):
            raise NotApplicableError(
                f"it is defined for pure states, and '{step.gate.name}' on qubits "
                f"{list(step.gate.qubits)} can make the state mixed. Remove the noise, resets and "
                "measurements in mid-circuit"
            )
    return steps


class FinalStates:
    """Runs unitary steps from ``|0…0⟩``, with each evolution as an exact exponential.

    Nothing large is built until a state is asked for, so the cost can be looked at first.

    Args:
        parameters: The circuit's inputs and weights.
        steps: The steps. No weight comes before a preparation.
        width: The width of the register, if the steps are placed on one already.
        patient: Whether many states are to come, and the caller sees to it that they fit.

    Attributes:
        width: The number of qubits in the register.
        size: The floats in one state.
        pair_work: The cost of the inner product of two states.

    Raises:
        OverBudgetError: If the register is too wide to hold.
    """

    def __init__(
        self,
        parameters: Parameters,
        steps: Sequence[Step],
        width: int | None = None,
        *,
        patient: bool = False,
    ) -> None:
        if width is None:
            register = Register(steps)
            steps, width = register.place(steps), register.width
        # Kernels evaluate many states, so there only memory limits the width.
        always_fused = patient and _WIDE <= width <= MOST_QUBITS and only_rotations(steps)
        if not always_fused and vector_work(steps, width, 1) == math.inf:
            raise OverBudgetError
        self.size, self.pair_work = 2 << width, 4 + 4 * 2**width / costs.BLAS_SPEEDUP
        cut = after_preparations(steps)
        self._parameters, self.width = parameters, width
        self._steps, self._loading, self._turning = steps, steps[:cut], steps[cut:]
        self._start = self._loaded if cut else None
        self._stepwise = VectorEngine(self._turning, width, None, self._start)
        self._needs_engine = always_fused or stepwise_work(steps, width, 1) == math.inf

    def work(self, runs: int) -> float:
        """Give the cost of ``runs`` states."""
        trains = any(step.trainable for step in self._steps)
        if trains and only_rotations(self._steps) and runs >= costs.LANES:
            # An ansatz at many weight vectors fills the lanes of a compiled engine.
            each = 2 * costs.rotation_work(2 << min(self.width, 8)) * len(self._steps) + 16
            return costs.CALL_WORK * len(self._steps) + each * (runs + 20) * 2**self.width
        return vector_work(self._steps, self.width, runs)

    def tangent_work(self, columns: int) -> float:
        """Give the cost of carrying ``columns`` states and derivatives through the steps once."""
        return stepwise_work(self._steps, self.width, columns)

    def states(self, weights: Floats, row: Floats, runs: int = 1) -> Complexes:
        """Give a state for each weight vector, on one row of inputs, out of ``runs`` in all."""
        worth = _WORTH_AN_ENGINE if runs > 1 else costs.WORTH_COMPILING
        binding = Binding(Samples(self._parameters, row), weights)
        return _as_complex(self._run(binding, runs * self._stepwise.run_work > worth)[:, 0].T).T

    def components(self, samples: Samples, compiled: bool = False) -> Floats:
        """Run steps without weights. Each sample gets a row: real parts, then imaginary ones."""
        compiled = compiled or len(samples) * self._stepwise.run_work > costs.WORTH_COMPILING
        weights = np.zeros((1, len(self._parameters.weights)))
        return np.asarray(self._run(Binding(samples, weights), compiled)[0])

    @staticmethod
    def inner_products(bras: Floats, kets: Floats) -> tuple[Floats, Floats]:
        """Give the real and the imaginary parts. Within one set, half the products suffice."""
        half = bras.shape[1] // 2
        crossed = bras[:, :half] @ kets[:, half:].T
        opposite = crossed.T if kets is bras else bras[:, half:] @ kets[:, :half].T
        return bras @ kets.T, crossed - opposite

    def batches(self, data: Floats) -> Iterator[tuple[slice, Complexes]]:
        """Yield the same states as complex columns, for a few samples at a time."""
        samples = Samples(self._parameters, data)
        compiled = len(data) * self._stepwise.run_work > costs.WORTH_COMPILING
        for rows in chunks(len(data), _BATCH >> self.width):
            found = self.components(samples[rows], compiled)
            yield rows, _as_complex(np.ascontiguousarray(found.T))

    def tangents(self, weights: Floats, rows: Floats) -> tuple[Complexes, Floats]:
        """Differentiate the state, carrying every derivative forward beside it.

        Args:
            weights: A weight vector. With more rows, the trainable part of the circuit, from its
                first weight on, is repeated with each.
            rows: The inputs.

        Returns:
            The state and then its derivative in each entry of ``weights``, with the axes amplitude,
            that number and row. Also the size that each derivative would have if nothing cancelled.
        """
        require_memory(4 * (1 + weights.size) * len(rows) * 2 ** (self.width + 1))
        program, samples = self._stepwise.program, Samples(self._parameters, rows)
        state = np.zeros((program.size, 1 + weights.size, len(rows)))
        state[:, 0], sizes = self._loaded(samples).T, np.zeros(weights.size)
        compiled = state[0].size * len(weights) * program.work > costs.WORTH_COMPILING
        first = next((j for j, step in enumerate(self._turning) if step.trainable), 0)
        for copy, vector in enumerate(weights):
            binding = Binding(samples, vector[None])
            for operation in program.operations[first if copy else 0 :]:
                assert isinstance(operation, PlaneRotations | SparseExponential)
                Program([operation], program.size).run(state, binding, compiled)
                if slopes := binding.slopes(operation.angle):
                    moved = _generated(operation, state[:, 0])
                    for weight, slope in slopes:
                        change = moved * slope
                        state[:, 1 + copy * len(vector) + weight] += change
                        sizes[copy * len(vector) + weight] += np.linalg.norm(change)
        return _as_complex(state), sizes

    def _run(self, binding: Binding, compiled: bool) -> Floats:
        """Give the states, by weight vector, sample and component."""
        if (compiled or self._needs_engine) and self._engine:
            return self._engine.run(binding)[0]
        self._stepwise.compiled = compiled
        return self._stepwise.run(binding)[0]

    def _loaded(self, samples: Samples) -> Floats:
        """Give each sample's state behind the last preparation, as a row of components."""
        state = np.zeros((2 << self.width, 1, len(samples)))
        state[0] = 1
        for position, step in enumerate(self._loading):
            if isinstance(step.part, Preparation):
                found = prepare(step, self._loading[:position], samples, _as_complex(state[:, 0]))
                state[:, 0] = np.concatenate((found.real, found.imag))
            else:
                vector_program([step], self.width).run(state, Binding(samples), False)
        return state[:, 0].T

    @cached_property
    def _engine(self) -> Engine | None:
        """The compiled engine, if the steps have one."""
        if self.width >= FUSED_WIDTH and only_rotations(self._turning):
            return FusedEngine(self._parameters, self._turning, self.width, None, self._start)
        with suppress(NotApplicableError):
            return RotationEngine(self._parameters, self._stepwise.program, None, self._start)
        return None


def _as_complex(components: Floats) -> Complexes:
    half = len(components) // 2
    return components[:half] + 1j * components[half:]


def _generated(operation: PlaneRotations | SparseExponential, state: Floats) -> Floats:
    """Multiply states, which are columns, by the generator of an operation."""
    if isinstance(operation, SparseExponential):
        return np.asarray(operation.generator @ state)
    moved = np.zeros_like(state)
    moved[operation.first] = -operation.rate * state[operation.second]
    moved[operation.second] = operation.rate * state[operation.first]
    return moved
