"""The pure state that a whole circuit prepares, and its derivatives in the weights.

States are in the Clifford frame, on the register that the steps can flip. So they differ from the
circuit's by one Clifford gate and some qubits in ``|0⟩``, which changes neither their overlaps nor
their stabilizer entropy.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import require_memory
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.simulate.backends.compiled import RotationEngine, state_engine
from qiskit_magic_bounds.simulate.backends.program import (
    PlaneRotations,
    Program,
    SparseExponential,
)
from qiskit_magic_bounds.simulate.backends.statevector import (
    Encoder,
    Register,
    after_preparations,
    starts_from_zero,
    vector_program,
    vector_work,
)
from qiskit_magic_bounds.simulate.binding import Binding, Samples

# The compiled engine is used where NumPy would take more work than this.
_WORTH_AN_ENGINE = 3e6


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

    Attributes:
        width: The number of qubits in the register.

    Raises:
        OverBudgetError: If the register is too wide to hold.
    """

    def __init__(self, parameters: Parameters, steps: Sequence[Step]) -> None:
        self._parameters, self._register = parameters, Register(steps)
        self.width = self._register.width
        if vector_work(steps, self.width, 1) == math.inf:
            raise OverBudgetError
        cut = after_preparations(steps)
        self._steps, self._loading, self._turning = steps, steps[:cut], steps[cut:]
        self._engine: RotationEngine | None = None
        self._engine_tried = False

    def work(self, runs: int) -> float:
        """Give the cost of ``runs`` states."""
        plain = all(len(step.axes) == 1 for step in self._steps) and self.width < 20
        if plain and self._parameters.weights and runs >= costs.LANES:
            passes = 2 * costs.rotation_work(2 << self.width) * len(self._steps) + 16
            calls = costs.CALL_WORK * len(self._steps)
            return calls + (passes * runs + 20 * passes) * 2**self.width
        return vector_work(self._steps, self.width, runs)

    def tangent_work(self, columns: int) -> float:
        """Give the cost of carrying ``columns`` states and derivatives through the steps once."""
        return vector_work(self._steps, self.width, columns)

    def states(self, weights: Floats, row: Floats, runs: int = 1) -> Complexes:
        """Give a state for each weight vector, on one row of inputs, out of ``runs`` in all."""
        program, samples = self._program, Samples(self._parameters, row)
        if not self._engine_tried and runs > 1 and runs * program.work > _WORTH_AN_ENGINE:
            self._engine_tried = True
            start = self._encoder.components if self._loading else None
            self._engine = state_engine(self._parameters, program, start)
        if self._engine:
            parts = self._engine.states(samples, weights)[:, 0]
        else:
            state = np.repeat(self._encoder.components(samples)[:, None], len(weights), axis=1)
            compiled = runs * program.work > costs.WORTH_COMPILING
            program.run(state, Binding(samples, weights), compiled)
            parts = state[:, :, 0].T
        return parts[:, : program.size // 2] + 1j * parts[:, program.size // 2 :]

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
        program, samples = self._program, Samples(self._parameters, rows)
        state = np.zeros((program.size, 1 + weights.size, len(rows)))
        state[:, 0], sizes = self._encoder.components(samples), np.zeros(weights.size)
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
        return state[: program.size // 2] + 1j * state[program.size // 2 :], sizes

    @cached_property
    def _program(self) -> Program:
        return vector_program(self._turning, self._register, self.width)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._loading, self._register, 1)


def _generated(operation: PlaneRotations | SparseExponential, state: Floats) -> Floats:
    """Multiply states, which are columns, by the generator of an operation."""
    if isinstance(operation, SparseExponential):
        return np.asarray(operation.generator @ state)
    moved = np.zeros_like(state)
    moved[operation.first] = -operation.rate * state[operation.second]
    moved[operation.second] = operation.rate * state[operation.first]
    return moved
