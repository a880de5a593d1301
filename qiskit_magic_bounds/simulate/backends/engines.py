"""What every engine does, and the two that run a program one operation at a time.

Those two, on state vectors and on Pauli strings, take every kind of angle and need no compiler.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.simulate.backends.program import Program, flat
from qiskit_magic_bounds.simulate.backends.readout import FEW_ENTRIES, Measurement
from qiskit_magic_bounds.simulate.backends.statevector import numpy_work, vector_program
from qiskit_magic_bounds.simulate.binding import Batch, Binding, Samples

#: Gives a row for each sample, with the vector from which its runs start.
Start = Callable[[Samples], Floats]


class Engine:
    """One way to compute the outputs of a circuit. A *run* is one weight vector on one sample.

    Attributes:
        num_outputs: The number of outputs.
        kept: How many numbers the engine keeps for each sample.
        footprint: How many numbers it reads out of order, which ``work`` takes to be in the cache.
    """

    num_outputs: int
    kept = footprint = 0

    def work(self, vectors: int, samples: int, outputs: int = 0) -> float:
        """Give the cost of the values of some runs, with the derivatives of some ``outputs``."""
        raise NotImplementedError

    def run(
        self, binding: Binding, outputs: int = 0, coefficients: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Give the values, and the derivatives of the first ``outputs``.

        The axes are the weight vector, the sample, the output, and for derivatives the variable.

        With ``coefficients``, which have the axes of the values, one sum is differentiated instead:
        that of their products with the values. Its derivatives come added up over the samples,
        unless those in the inputs are wanted.
        """
        raise NotImplementedError


class BatchedEngine(Engine):
    """Cuts a call into batches of some weight vectors on some samples.

    Attributes:
        shares_runs: Whether one run serves all samples, unless each needs its own derivatives.
    """

    shares_runs = False

    def run(
        self, binding: Binding, outputs: int = 0, coefficients: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Give the values, and the derivatives of the first ``outputs``."""
        count, length = len(binding.weights), len(binding.samples)
        summed = coefficients is not None and not binding.inputs
        shared = self.shares_runs and (summed or not outputs)
        most, mapping = self._schedule(count * length)
        if shared:
            batches = [(vectors, slice(None)) for vectors in chunks(count, most)]
        else:
            batches = [
                (vectors, rows)
                for rows in chunks(length, most)
                for vectors in chunks(count, most // (rows.stop - rows.start))
            ]
        values = np.empty((count, length, self.num_outputs))
        slopes = np.zeros((count, 1 if summed else length, outputs, self._variables(binding)))

        def run(batch: Batch) -> list[Floats]:
            if coefficients is None:
                shape = values[batch].shape
                mixes = [np.broadcast_to(row, shape) for row in np.eye(outputs, shape[2])]
            else:
                mixes = [coefficients[batch]]
            values[batch], gradients = self._batch(binding, batch, mixes, shared)
            return gradients

        for batch, gradients in zip(batches, mapping(run, batches), strict=True):
            for k, gradient in enumerate(gradients):
                if summed:
                    slopes[batch[0], 0, k] += gradient.sum(axis=1)
                else:
                    slopes[batch][:, :, k] = gradient
        return values, slopes

    def _variables(self, binding: Binding) -> int:
        """Count the derivatives of one output."""
        return binding.num_variables

    def _schedule(self, runs: int) -> tuple[int, Callable[..., Iterable[Any]]]:
        """Give the most runs in a batch, and what takes the place of ``map`` over the batches."""
        raise NotImplementedError

    def _batch(
        self, binding: Binding, batch: Batch, mixes: Sequence[Floats], shared: bool
    ) -> tuple[Floats, list[Floats]]:
        """Give a batch's values, and for each mix the gradient of their sum with its coefficients.

        A gradient is by weight vector, sample and variable. ``shared`` runs count as one sample.
        """
        raise NotImplementedError


class StepwiseEngine(BatchedEngine):
    """Runs a program on batches that fit the cache.

    Attributes:
        program: The operations.
        compiled: Whether each rotation uses a compiled loop, and not NumPy.
    """

    program: Program
    compiled = False

    def _schedule(self, runs: int) -> tuple[int, Callable[..., Iterable[Any]]]:
        return self.program.columns, map

    def _work(self, operations: int, work: float) -> float:
        """Add the calls into NumPy to some work, and allow for compiled loops."""
        calls = costs.CALL_WORK * (1 + operations)
        return calls + (work / costs.COMPILED_SPEEDUP if self.compiled else work)


class VectorEngine(StepwiseEngine):
    """Carries state vectors forward through unitary steps.

    Args:
        steps: The steps, placed on a register.
        width: The register's width.
        measurement: The outputs. With ``None``, they are the components of the final vector.
        start: Gives the first vector of each sample. By default it is ``|0…0⟩``.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        width: int,
        measurement: Measurement | None,
        start: Start | None,
    ) -> None:
        self._steps, self._width, self._measurement, self._start = steps, width, measurement, start
        self.kept, self.run_work = 2 << width, numpy_work(steps, width)
        self.num_outputs = self.kept if measurement is None else measurement.num_outputs

    @cached_property
    def program(self) -> Program:  # type: ignore[override]
        """The steps. Their tables of indices are large, and another engine may well be chosen."""
        return vector_program(self._steps, self._width)

    def work(self, vectors: int, samples: int, outputs: int = 0) -> float:
        """Give the cost of the values of some runs, with the derivatives of some ``outputs``."""
        entries = self._measurement.entries if self._measurement else 1
        if entries > FEW_ENTRIES:  # they then take most of the time, and are never compiled
            entries *= 2 * costs.COMPILED_SPEEDUP
        each = self.run_work + entries * self.kept
        work = self._work(len(self._steps), vectors * samples * each)
        return 3 * outputs * work if outputs else work

    def _batch(
        self, binding: Binding, batch: Batch, mixes: Sequence[Floats], shared: bool
    ) -> tuple[Floats, list[Floats]]:
        some = binding[batch]
        state = np.zeros((self.program.size, len(some.weights), len(some.samples)))
        if self._start:
            state[:] = binding.samples.cached(self._start)[batch[1]].T[:, None]
        else:
            state[0] = 1
        self.program.run(state, some, self.compiled)
        if self._measurement is None:
            return state.transpose(1, 2, 0), []
        forms, gradients = self._measurement.forms, []
        for mix in mixes:
            adjoint = forms.gradient(flat(state), flat(mix.transpose(2, 0, 1))).reshape(state.shape)
            gradients.append(self.program.gradient(state.copy(), adjoint, some, self.compiled, []))
        return forms.values(flat(state)).T.reshape(*state.shape[1:], -1), gradients


class PauliEngine(StepwiseEngine):
    """Carries each observable backward through the ansatz, to meet the encoded states.

    Args:
        program: The ansatz, from its last step to its first.
        start: Gives the expectations of the program's strings in the encoded states.
        observables: A row of coefficients on the first strings for each output.
        shares_runs: Whether the ansatz is free of inputs.
    """

    def __init__(
        self, program: Program, start: Start, observables: Floats, shares_runs: bool
    ) -> None:
        self.program, self.start, self.kept = program, start, program.size
        self.num_outputs, self.footprint = len(observables), program.size * program.columns
        self.observables, self.shares_runs = observables, shares_runs

    def work(self, vectors: int, samples: int, outputs: int = 0) -> float:
        """Give the cost of the values of some runs, with the derivatives of some ``outputs``."""
        runs = vectors if self.shares_runs and not outputs else vectors * samples
        meeting = self.num_outputs * vectors * samples * self.program.size / costs.BLAS_SPEEDUP
        turning = self.num_outputs * runs * self.program.work
        work = self._work(len(self.program.operations), turning) + meeting
        return 3 * work if outputs else work

    def _batch(
        self, binding: Binding, batch: Batch, mixes: Sequence[Floats], shared: bool
    ) -> tuple[Floats, list[Floats]]:
        some, starts = binding[batch], binding.samples.cached(self.start)[batch[1]].T
        runs = len(some.weights), 1 if shared else len(some.samples)
        values = np.empty((len(some.weights), len(some.samples), self.num_outputs))
        gradients = [np.zeros((*runs, some.num_variables)) for _ in mixes]
        for output, observable in enumerate(self.observables):
            state = np.zeros((self.program.size, *runs))
            state[: len(observable)] = observable[:, None, None]
            tape: list[Floats] = []
            self.program.run(state, some, self.compiled, tape if mixes else None)
            if shared:
                values[:, :, output] = state[:, :, 0].T @ starts
            else:
                values[:, :, output] = np.einsum("cws,cs->ws", state, starts)
            # The walk back uses up the state, which is safe since no output is in two mixes.
            for mix, gradient in zip(mixes, gradients, strict=True):
                factors = mix[:, :, output]
                if not factors.any():
                    continue
                if shared:
                    adjoint = (starts @ factors.T)[:, :, None]
                else:
                    adjoint = np.multiply(starts[:, None], factors, order="C")
                gradient += self.program.gradient(state, adjoint, some, self.compiled, tape)
        return values, gradients
