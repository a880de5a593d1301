"""Engines that run a program one operation at a time, on state vectors or on Pauli strings.

They take every kind of gate and of angle, and they need no compiler.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.simulate.backends.program import Program, flat
from qiskit_magic_bounds.simulate.backends.readout import FEW_ENTRIES, Measurement
from qiskit_magic_bounds.simulate.backends.statevector import numpy_work, vector_program
from qiskit_magic_bounds.simulate.binding import Binding, Samples

#: Gives the first vector of each sample, as columns.
Start = Callable[[Samples], Floats]
#: Some weight vectors and some samples.
Batch = tuple[slice, slice]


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

        With ``coefficients``, which have the axes of the values, there is one output: the sum of
        their products with the values. The samples may then come added up, as one, unless the
        derivatives in the inputs are wanted.
        """
        raise NotImplementedError


class BatchedEngine(Engine):
    """Cuts a call into batches of some weight vectors on some samples.

    Attributes:
        shares_runs: Whether one run serves all samples.
    """

    shares_runs = False

    def run(
        self, binding: Binding, outputs: int = 0, coefficients: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Give the values, and the derivatives of the first ``outputs``."""
        count, length = len(binding.weights), len(binding.samples)
        summed = coefficients is not None and not binding.inputs
        most, mapping = self._schedule(count * length)
        if self.shares_runs and (summed or not outputs):
            batches = [(vectors, slice(None)) for vectors in chunks(count, most)]
        else:
            batches = [
                (vectors, rows)
                for rows in chunks(length, most)
                for vectors in chunks(count, most // (rows.stop - rows.start))
            ]

        def run(batch: Batch) -> tuple[Floats, Floats]:
            factors = None if coefficients is None else coefficients[batch]
            return self._batch(binding, batch, outputs, factors)

        values = np.zeros((count, length, self.num_outputs if coefficients is None else 1))
        slopes = np.zeros((count, 1 if summed else length, outputs, self._variables(binding)))
        for batch, (found, rates) in zip(batches, mapping(run, batches), strict=True):
            values[batch][:, : found.shape[1]] = found
            if summed:
                slopes[batch[0]] += rates.sum(axis=1, keepdims=True)
            else:
                slopes[batch] = rates
        return values, slopes

    def _variables(self, binding: Binding) -> int:
        """Count the derivatives of one output."""
        return binding.num_variables

    def _schedule(self, runs: int) -> tuple[int, Callable[..., Iterable[Any]]]:
        """Give the most runs in a batch, and what takes the place of ``map`` over the batches."""
        raise NotImplementedError

    def _batch(
        self, binding: Binding, batch: Batch, outputs: int, coefficients: Floats | None
    ) -> tuple[Floats, Floats]:
        """Give :meth:`run` for one batch."""
        raise NotImplementedError


class StepwiseEngine(BatchedEngine):
    """Runs a program on batches that fit the cache.

    Attributes:
        program: The operations.
        start: Gives the encoded states.
        compiled: Whether each operation uses a compiled loop, and not NumPy.
    """

    program: Program
    start: Start
    compiled = False

    def _schedule(self, runs: int) -> tuple[int, Callable[..., Iterable[Any]]]:
        return self.program.columns, map

    def _batch(
        self, binding: Binding, batch: Batch, outputs: int, coefficients: Floats | None
    ) -> tuple[Floats, Floats]:
        starts = binding.samples.cached(self.start)[:, batch[1]]
        some = binding.on(binding.samples[batch[1]], batch[0])
        if coefficients is None:
            values = self._values(some, starts)
            slopes = np.zeros((outputs, binding.num_variables, *values.shape[:2]))
            ones = np.ones((1, *values.shape[:2]))
            for k in range(outputs):
                self._differentiate(some, starts, range(k, k + 1), ones, slopes[k])
        else:
            runs = 1 if self.shares_runs else starts.shape[1]
            slopes = np.zeros((1, binding.num_variables, len(some.weights), runs))
            every, factors = range(self.num_outputs), np.moveaxis(coefficients, 2, 0)
            values = self._differentiate(some, starts, every, factors, slopes[0])[:, :, None]
        return values, slopes.transpose(2, 3, 0, 1)

    def _work(self, operations: int, work: float) -> float:
        """Add the calls into NumPy to some work, and allow for compiled loops."""
        calls = costs.CALL_WORK * (1 + operations)
        return calls + (work / costs.COMPILED_SPEEDUP if self.compiled else work)

    def _values(self, batch: Binding, starts: Floats) -> Floats:
        """Give the outputs, by weight vector, sample and output."""
        raise NotImplementedError

    def _differentiate(
        self, batch: Binding, starts: Floats, chosen: range, factors: Floats, slopes: Floats
    ) -> Floats:
        """Sum the ``chosen`` outputs times ``factors``, and add the gradient to ``slopes``."""
        raise NotImplementedError


class VectorEngine(StepwiseEngine):
    """Carries the encoded state vectors forward through a unitary ansatz."""

    def __init__(self, placed: Measurement, start: Start) -> None:
        self._placed, self.start, self.num_outputs = placed, start, placed.num_outputs
        self.kept, self._run_work = 2 << placed.width, numpy_work(placed.ansatz, placed.width)

    @cached_property
    def program(self) -> Program:  # type: ignore[override]
        """The ansatz. Its tables of indices are large, and another engine may well be chosen."""
        return vector_program(self._placed.ansatz, self._placed.width)

    def work(self, vectors: int, samples: int, outputs: int = 0) -> float:
        """Give the cost of the values of some runs, with the derivatives of some ``outputs``."""
        entries = self._placed.entries
        if entries > FEW_ENTRIES:  # they then take most of the time, and are never compiled
            entries *= 2 * costs.COMPILED_SPEEDUP
        each = self._run_work + entries * self.kept
        work = self._work(len(self._placed.ansatz), vectors * samples * each)
        return 3 * outputs * work if outputs else work

    def _values(self, batch: Binding, starts: Floats) -> Floats:
        state = self._run(batch, starts)
        return self._placed.forms.values(flat(state)).T.reshape(*state.shape[1:], -1)

    def _differentiate(
        self, batch: Binding, starts: Floats, chosen: range, factors: Floats, slopes: Floats
    ) -> Floats:
        state = self._run(batch, starts)
        adjoint = self._placed.forms.gradient(flat(state), chosen, flat(factors)).reshape(
            state.shape
        )
        total = _dot(state, adjoint) / 2
        self.program.differentiate(state, adjoint, batch, self.compiled, [], slopes)
        return total

    def _run(self, batch: Binding, starts: Floats) -> Floats:
        state = np.repeat(starts[:, None], len(batch.weights), axis=1)
        self.program.run(state, batch, self.compiled)
        return state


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

    def _values(self, batch: Binding, starts: Floats) -> Floats:
        outputs = []
        for output in range(self.num_outputs):
            if self.shares_runs:
                outputs.append(self._run(output, batch, 1)[:, :, 0].T @ starts)
            else:
                state = self._run(output, batch, starts.shape[1])
                outputs.append(np.einsum("cws,cs->ws", state, starts))
        return np.stack(outputs, axis=-1)

    def _differentiate(
        self, batch: Binding, starts: Floats, chosen: range, factors: Floats, slopes: Floats
    ) -> Floats:
        totals = []
        for output, factor in zip(chosen, factors, strict=True):
            if slopes.shape[2] < starts.shape[1]:  # one run stands for the sum over the samples
                adjoint = (starts @ factor.T)[:, :, None]
            else:
                adjoint = np.multiply(starts[:, None], factor, order="C")
            tape: list[Floats] = []
            state = self._run(output, batch, adjoint.shape[2], tape)
            totals.append(_dot(state, adjoint))
            self.program.differentiate(state, adjoint, batch, self.compiled, tape, slopes)
        return np.sum(totals, axis=0)

    def _run(
        self, output: int, batch: Binding, runs: int, tape: list[Floats] | None = None
    ) -> Floats:
        state = np.zeros((self.program.size, len(batch.weights), runs))
        state[: self.observables.shape[1]] = self.observables[output, :, None, None]
        self.program.run(state, batch, self.compiled, tape)
        return state


def _dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("cws,cws->ws", left, right)
