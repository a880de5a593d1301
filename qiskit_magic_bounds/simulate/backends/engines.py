"""Engines that run a program one operation at a time, on state vectors or on Pauli strings.

They take every kind of gate and of angle. Where a program holds only rotations, ``compile`` gives
a much faster engine for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.costs import (
    BLAS_SPEEDUP,
    CALL_WORK,
    COMPILED_SPEEDUP,
    MAX_NUMBERS,
)
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum
from qiskit_magic_bounds.simulate.backends.compiled import FEW_ENTRIES, RotationEngine
from qiskit_magic_bounds.simulate.backends.pauli_propagation import propagate_sums
from qiskit_magic_bounds.simulate.backends.program import PlaneRotations, Program, flat
from qiskit_magic_bounds.simulate.backends.readout import VectorReadout
from qiskit_magic_bounds.simulate.backends.statevector import Encoder, vector_program
from qiskit_magic_bounds.simulate.binding import Binding, Samples

#: Takes a variable and one term of the derivative in it, by weight vector and sample.
Collect = Callable[[int, Floats], None]

# Up to this many outputs are differentiated one by one. More share one pass over all their entries.
_FEW_OUTPUTS = 4


@dataclass(frozen=True)
class Batch:
    """Some weight vectors and samples of a call, which are run together.

    Attributes:
        vectors: The rows of the call's weights.
        rows: The rows of the data.
        binding: Both, as values.
        encoded: The encoded states of those rows, as columns.
        by_sample: Whether derivatives are needed for each sample apart.
    """

    vectors: slice
    rows: slice
    binding: Binding
    encoded: Floats
    by_sample: bool


class StepwiseEngine:
    """Cuts a call into batches that fit the cache. The methods are those of ``CompiledEngine``.

    Attributes:
        program: The ansatz.
        num_outputs: The number of outputs.
        shares_runs: Whether one run serves all samples.
        compiled: Whether each operation uses a compiled loop, and not NumPy.
    """

    program: Program
    num_outputs: int
    shares_runs = False
    compiled = False

    def work(self, vectors: int, samples: int, by_sample: bool) -> float:
        """Give the cost of the values for some weight vectors on some samples."""
        calls = CALL_WORK * (1 + len(self.program.operations))
        speedup = COMPILED_SPEEDUP if self.compiled else 1
        return calls + vectors * self._work(samples, by_sample) / speedup

    def jacobian_passes(self, outputs: int) -> float:
        """Give the cost of the derivatives of some outputs, in units of that of the values."""
        return 3.0

    def most_samples(self) -> int:
        """Give the number of samples whose encoded states fit in memory."""
        return max(1, MAX_NUMBERS // 2 // self.program.size)

    def values(self, samples: Samples, weights: Floats, strict: bool) -> Floats:
        """Give the outputs, by weight vector, sample and output."""
        values = np.empty((len(weights), len(samples), self.num_outputs))
        for batch in self._batches(samples, weights, strict=strict):
            values[batch.vectors, batch.rows] = self._values(batch)
        return values

    def jacobian(
        self, samples: Samples, weights: Floats, outputs: int, inputs: bool
    ) -> tuple[Floats, Floats]:
        """Give the values, and the first ``outputs``' derivatives in the weights and ``inputs``."""
        count = weights.shape[1] + (samples.data.shape[1] if inputs else 0)
        slopes = np.zeros((outputs, count, len(weights), len(samples)))
        for batch in self._batches(samples, weights, by_sample=True, inputs=inputs):
            for output, block in enumerate(slopes[:, :, batch.vectors, batch.rows]):

                def collect(variable: int, term: Floats, block: Floats = block) -> None:
                    block[variable] += term

                self._differentiate(batch, {output: np.ones(block.shape[1:])}, collect)
        return self.values(samples, weights, True), slopes.transpose(2, 3, 0, 1)

    def weighted(
        self, samples: Samples, weights: Floats, coefficients: Floats, strict: bool
    ) -> tuple[Floats, Floats]:
        """Give the sum of the values times ``coefficients``, and its gradient, by weight vector."""
        totals, slopes = np.zeros(len(weights)), np.zeros(weights.shape[::-1])
        for batch in self._batches(samples, weights, strict=strict):

            def collect(weight: int, term: Floats, vectors: slice = batch.vectors) -> None:
                slopes[weight, vectors] += term.sum(axis=1)

            factors = dict(enumerate(np.moveaxis(coefficients[batch.vectors, batch.rows], 2, 0)))
            totals[batch.vectors] += self._differentiate(batch, factors, collect).sum(axis=1)
        return totals, slopes.T

    def _batches(
        self,
        samples: Samples,
        weights: Floats,
        *,
        by_sample: bool = False,
        strict: bool = True,
        inputs: bool = False,
    ) -> Iterator[Batch]:
        columns, shared = self.program.columns, self.shares_runs and not by_sample
        encoded = samples.cached(self, self._encode)
        for rows in chunks(len(samples), len(samples) if shared else columns):
            some = samples[rows]
            for vectors in chunks(len(weights), columns if shared else columns // len(some)):
                binding = Binding(some, weights[vectors], strict=strict, inputs=inputs)
                yield Batch(vectors, rows, binding, encoded[:, rows], by_sample)

    def _work(self, samples: int, by_sample: bool) -> float:
        """Give the cost in NumPy of the values for one weight vector."""
        raise NotImplementedError

    def _encode(self, samples: Samples) -> Floats:
        """Give the encoded states, as columns."""
        raise NotImplementedError

    def _values(self, batch: Batch) -> Floats:
        """Give the outputs, by weight vector, sample and output."""
        raise NotImplementedError

    def _differentiate(self, batch: Batch, factors: dict[int, Floats], collect: Collect) -> Floats:
        """Give ``Σ factors[k]·output_k`` by weight vector and sample, and collect its gradient.

        Unless ``batch.by_sample``, the samples may come summed.
        """
        raise NotImplementedError


class VectorEngine(StepwiseEngine):
    """Carries the encoded state vectors forward through a unitary ansatz."""

    def __init__(
        self, encoding: Sequence[Step], ansatz: Sequence[Step], readout: VectorReadout
    ) -> None:
        self._encoding, self._readout = encoding, readout
        own = vector_program(ansatz, readout.register, readout.width)
        self.program = Program([*own.operations, *readout.basis_change], own.size)
        self.num_outputs = readout.num_outputs

    def compile(self, parameters: Parameters, inputs: bool) -> RotationEngine:
        """Give the compiled engine. It runs the encoding too, unless that is worth keeping."""
        readout, operations, size = self._readout, self.program.operations, self.program.size
        rotations = all(isinstance(step.part, Rotation) for step in self._encoding)
        # From |0…0⟩, the first rotation on each qubit costs next to nothing.
        if rotations and len(self._encoding) - readout.width <= len(operations) / 8:
            first = vector_program(self._encoding, readout.register, readout.width).operations
            return RotationEngine(
                parameters, [*first, *operations], size, readout.forms, inputs=inputs
            )
        return RotationEngine(parameters, operations, size, readout.forms, self._encode)

    def jacobian_passes(self, outputs: int) -> float:
        """Give the cost of the derivatives of some outputs, in units of that of the values."""
        return 3.0 * outputs

    def _work(self, samples: int, by_sample: bool) -> float:
        entries, size = self._readout.forms.nnz, self.program.size
        if entries > FEW_ENTRIES * size:  # they then take most of the time, and are never compiled
            entries *= 2 * COMPILED_SPEEDUP
        return samples * (self.program.work + entries + size)

    @cached_property
    def _encoder(self) -> Encoder:
        runs = MAX_NUMBERS if self.compiled else 1
        return Encoder(self._encoding, self._readout.register, runs, self._readout.width)

    def _encode(self, samples: Samples) -> Floats:
        pieces = chunks(len(samples), self._encoder.columns)
        return np.hstack([self._encoder.components(samples[rows]) for rows in pieces])

    def _values(self, batch: Batch) -> Floats:
        state = self._run(batch)
        values = np.zeros((self.num_outputs, flat(state).shape[1]))
        for heights, outputs, rows, columns in self._entries(state):
            _add_rows(values, outputs, heights, flat(state)[rows] * flat(state)[columns])
        return values.T.reshape(*state.shape[1:], -1)

    def _entries(self, state: Floats) -> Iterator[tuple[Floats, Indices, Indices, Indices]]:
        """Yield the forms' values, outputs, rows and columns, in pieces that suit ``state``."""
        forms = self._readout.forms
        for some in chunks(forms.nnz, MAX_NUMBERS // 64 // flat(state).shape[1]):
            outputs, rows = np.divmod(forms.row[some], len(state))
            yield forms.data[some], outputs, rows, forms.col[some]

    def _differentiate(self, batch: Batch, factors: dict[int, Floats], collect: Collect) -> Floats:
        state = self._run(batch)
        adjoint = np.zeros_like(state)
        if len(factors) == self.num_outputs and self.num_outputs > _FEW_OUTPUTS:
            table = flat(np.array([factors[output] for output in range(len(factors))]))
            for heights, outputs, rows, columns in self._entries(state):
                _add_rows(flat(adjoint), rows, 2 * heights, table[outputs] * flat(state)[columns])
        else:
            for output, factor in factors.items():
                pulled = self._readout.form(output) @ flat(state)
                adjoint += 2 * factor * pulled.reshape(state.shape)
        total = _dot(state, adjoint) / 2
        self.program.differentiate(state, adjoint, batch.binding, self.compiled, [], collect)
        return total

    def _run(self, batch: Batch) -> Floats:
        state = np.repeat(batch.encoded[:, None], len(batch.binding.weights), axis=1)
        self.program.run(state, batch.binding, self.compiled)
        return state


class PauliEngine(StepwiseEngine):
    """Carries each observable backward through the ansatz, to meet the encoded states.

    Args:
        ansatz: The steps.
        observables: The observables, in their frame.
        expect: Gives the expectations of strings in the encoded states, with a row for each sample.
        budget: The work that may go into the preparation.
    """

    def __init__(
        self,
        ansatz: Sequence[Step],
        observables: Sequence[PauliSum],
        expect: Callable[[Samples, list[PauliString]], Floats],
        budget: Budget,
    ) -> None:
        self.program, self._strings, self._starts = propagate_sums(ansatz, observables, budget)
        self._expect = expect
        self.num_outputs = len(observables)
        self.shares_runs = not any(step.uploads for step in ansatz)

    def prepare(self, samples: Samples) -> None:
        """Encode some samples now, to find out whether that can be afforded."""
        samples[: self.most_samples()].cached(self, self._encode)

    def compile(self, parameters: Parameters, inputs: bool) -> RotationEngine:
        """Give the compiled engine, which carries each sample's expectations forward instead.

        One more component, which is always 1, makes each output a quadratic form.
        """
        turns = [op for op in self.program.operations if isinstance(op, PlaneRotations)]
        if len(turns) < len(self.program.operations):
            raise NotApplicableError("the circuit holds more than rotations")
        size = self.program.size + 1
        outputs, rows = np.nonzero(self._starts)
        one = np.full(len(rows), size - 1)
        forms = _sparse(
            np.tile(self._starts[outputs, rows] / 2, 2),
            np.tile(outputs * size, 2) + np.append(rows, one),
            np.append(one, rows),
            (size * self.num_outputs, size),
        )

        def start(samples: Samples) -> Floats:
            return np.vstack((samples.cached(self, self._encode), np.ones(len(samples))))

        backward = [replace(turn, rate=-turn.rate) for turn in reversed(turns)]
        return RotationEngine(parameters, backward, size, forms, start, inputs=inputs)

    def _work(self, samples: int, by_sample: bool) -> float:
        runs = 1 if self.shares_runs and not by_sample else samples
        meeting = samples * self.program.size / BLAS_SPEEDUP
        if self.compiled:  # a matrix product gains nothing, so undo the speed-up that work() gives
            meeting *= COMPILED_SPEEDUP
        return self.num_outputs * (runs * self.program.work + meeting)

    def _encode(self, samples: Samples) -> Floats:
        return np.ascontiguousarray(self._expect(samples, self._strings).T)

    def _values(self, batch: Batch) -> Floats:
        outputs = []
        for output in range(self.num_outputs):
            if self.shares_runs:
                outputs.append(self._run(output, batch, 1)[:, :, 0].T @ batch.encoded)
            else:
                state = self._run(output, batch, batch.encoded.shape[1])
                outputs.append(np.einsum("cws,cs->ws", state, batch.encoded))
        return np.stack(outputs, axis=-1)

    def _differentiate(self, batch: Batch, factors: dict[int, Floats], collect: Collect) -> Floats:
        totals = []
        for output, factor in factors.items():
            if self.shares_runs and not batch.by_sample:
                adjoint = (batch.encoded @ factor.T)[:, :, None]
            else:
                adjoint = np.multiply(batch.encoded[:, None], factor, order="C")
            tape: list[Floats] = []
            state = self._run(output, batch, adjoint.shape[2], tape)
            totals.append(_dot(state, adjoint))
            self.program.differentiate(state, adjoint, batch.binding, self.compiled, tape, collect)
        return np.sum(totals, axis=0)

    def _run(
        self, output: int, batch: Batch, runs: int, tape: list[Floats] | None = None
    ) -> Floats:
        state = np.zeros((self.program.size, len(batch.binding.weights), runs))
        state[: self._starts.shape[1]] = self._starts[output, :, None, None]
        self.program.run(state, batch.binding, self.compiled, tape)
        return state


def _add_rows(totals: Floats, places: Indices, factors: Floats, rows: Floats) -> None:
    """Add each of ``rows``, times its factor, to its place in ``totals``."""
    totals += _sparse(factors, places, np.arange(len(rows)), (len(totals), len(rows))) @ rows


def _sparse(values: Floats, rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import coo_array

    return coo_array((values, (rows, columns)), shape=shape)


def _dot(left: Floats, right: Floats) -> Floats:
    return np.einsum("cws,cws->ws", left, right)
