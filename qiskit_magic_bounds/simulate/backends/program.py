"""Circuits as real linear maps, applied to many vectors at once.

A Pauli rotation is a set of plane rotations, both on the real and imaginary parts of amplitudes
and on the coefficients of Pauli strings. So one interpreter serves both pictures. A state has
three axes: its components, the weight vectors and the samples.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.costs import MAX_NUMBERS
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.simulate.binding import Binding

RowIndices = NDArray[np.int32]

# The work of turning one pair of components.
_PAIR_WORK = 8
# A batch fits the cache, unless it would then have too few runs to be worth a call into NumPy.
_CACHE_NUMBERS, _MIN_COLUMNS = 2**16, 32
# Generators up to the first size are always diagonalised; up to the second, for long series only.
_SMALL, _DENSE = 128, 1024
_LONG_SERIES, _LONGEST_SERIES = 200, 2000


class SparseExponential:
    """``exp(angle·generator)``, where the generator is a sum of generators of plane rotations.

    Args:
        planes: For each term, the rows that it turns, those that it turns them to, and its rate.
        size: The number of rows.
        angle: The angle.
    """

    def __init__(
        self, planes: Sequence[tuple[RowIndices, RowIndices, float]], size: int, angle: Angle
    ) -> None:
        from scipy.sparse import csr_array

        first, second = (np.concatenate([plane[side] for plane in planes]) for side in (0, 1))
        rates = np.concatenate([np.full(len(rows), rate) for rows, _, rate in planes])
        half = csr_array((rates, (second, first)), shape=(size, size))
        self.generator = (half - half.T).tocsr()
        self.angle = angle
        self._size = size
        self._norm = sum(abs(plane[2]) for plane in planes)

    @property
    def work(self) -> float:
        """The cost of one run, at an angle of a few radians."""
        if self._size <= _SMALL:
            return self._size * (40 + self._size / 2)
        return (20 + 4 * self._norm) * (self.generator.nnz + 4 * self._size)

    def apply(self, state: Floats, angles: Floats) -> None:
        """Act in place on a state with the axes component, weight vector and sample."""
        rows = state[: self._size]
        reach = self._norm * float(np.abs(np.nan_to_num(angles)).max())
        if self._size <= (_DENSE if reach > _LONG_SERIES else _SMALL):
            rates, modes = self._modes
            amplitudes = np.tensordot(modes.conj().T, rows, 1)
            amplitudes *= np.exp(-1j * rates[:, None, None] * angles) - 1
            rows += 2 * np.tensordot(modes, amplitudes, 1).real
        elif reach > _LONGEST_SERIES:
            raise OverBudgetError
        elif reach:
            self._sum_series(rows, self._norm * angles, int(reach + 12 * reach ** (1 / 3) + 6))

    def slope(self, state: Floats, adjoint: Floats) -> Floats:
        """Give ``adjoint·generator·state`` for each column."""
        return np.einsum("ij,ij->j", adjoint[: self._size], self.generator @ state[: self._size])

    @cached_property
    def _modes(self) -> tuple[Floats, NDArray[np.complex128]]:
        """The positive half of the spectrum of ``i·generator``; the other is its conjugate."""
        rates, modes = np.linalg.eigh(1j * self.generator.toarray())
        positive = rates > 1e-14 * self._norm
        return rates[positive], modes[:, positive]

    def _sum_series(self, rows: Floats, arguments: Floats, terms: int) -> None:
        """Sum the Chebyshev series, whose coefficients are Bessel functions of each run's angle."""
        from scipy.special import jv

        generator = self.generator * (2 / self._norm)
        before = rows.copy()
        current = (generator @ rows.reshape(len(rows), -1)).reshape(rows.shape) / 2
        rows *= jv(0, arguments)
        for order in range(1, terms):
            rows += 2 * jv(order, arguments) * current
            before += (generator @ current.reshape(len(rows), -1)).reshape(rows.shape)
            before, current = current, before


@dataclass(slots=True, eq=False)
class PlaneRotations:
    """Rotates each row of ``first`` towards its row of ``second``, by ``rate`` times the angle."""

    first: RowIndices
    second: RowIndices
    angle: Angle
    rate: float

    def slope(self, state: Floats, adjoint: Floats) -> Floats:
        """Give ``adjoint·generator·state`` for each column."""
        gain = np.einsum("ij,ij->j", adjoint.take(self.second, 0), state.take(self.first, 0))
        loss = np.einsum("ij,ij->j", adjoint.take(self.first, 0), state.take(self.second, 0))
        return self.rate * (gain - loss)


@dataclass(slots=True, eq=False)
class SparseMap:
    """A fixed sparse matrix on the leading rows. The rows that it has no column for hold 0."""

    matrix: Any


LinearMap = PlaneRotations | SparseExponential | SparseMap


@dataclass(frozen=True, eq=False)
class Program:
    """Operations on vectors with ``size`` components."""

    operations: Sequence[LinearMap]
    size: int

    @cached_property
    def work(self) -> float:
        """The cost of one run, in NumPy."""
        total = float(self.size)
        for operation in self.operations:
            if isinstance(operation, PlaneRotations):
                total += _PAIR_WORK * (len(operation.first) + 1)
            elif isinstance(operation, SparseExponential):
                total += operation.work
            else:
                total += operation.matrix.nnz + 2 * self.size
        return total

    @cached_property
    def columns(self) -> int:
        """How many runs to do together: few enough for the cache, or at least for the memory."""
        kept = self.size * (4 + sum(isinstance(op, SparseMap) for op in self.operations))
        return max(1, min(max(_CACHE_NUMBERS // self.size, _MIN_COLUMNS), MAX_NUMBERS // 4 // kept))

    def run(
        self, state: Floats, binding: Binding, compiled: bool, tape: list[Floats] | None = None
    ) -> None:
        """Apply the operations in place. ``tape`` receives what :meth:`gradient` needs."""
        for operation in self.operations:
            if tape is not None and isinstance(operation, SparseMap):
                tape.append(state[: operation.matrix.shape[0]].copy())
            _apply(operation, [state], binding, compiled, 1)

    def run_transposed(self, state: Floats, binding: Binding, compiled: bool) -> None:
        """Apply the transpose of the whole program in place."""
        for operation in reversed(self.operations):
            _apply(operation, [state], binding, compiled, -1)

    def gradient(
        self, state: Floats, adjoint: Floats, binding: Binding, compiled: bool, tape: list[Floats]
    ) -> Floats:
        """Walk back from a final state and a function's gradient in it, overwriting both.

        Returns:
            The function's derivatives, by weight vector, sample and variable.
        """
        slopes = np.zeros((binding.num_variables, *state.shape[1:]))
        first = 0 if binding.inputs else self._first_trainable
        for operation in reversed(self.operations[first:]):
            if isinstance(operation, SparseMap):
                before = tape.pop()
                state[: len(before)] = before
                _apply(operation, [adjoint], binding, compiled, -1)
                continue
            if variables := binding.slopes(operation.angle):
                slope = operation.slope(flat(state), flat(adjoint)).reshape(state.shape[1:])
                for variable, factor in variables:
                    slopes[variable] += factor * slope
            _apply(operation, [state, adjoint], binding, compiled, -1)
        return slopes.transpose(1, 2, 0)

    @cached_property
    def _first_trainable(self) -> int:
        trainable = (not isinstance(op, SparseMap) and op.angle.trainable for op in self.operations)
        return next((j for j, found in enumerate(trainable) if found), len(self.operations))


def flat(state: Floats) -> Floats:
    """View a state with one column for each run."""
    return state.reshape(len(state), -1)


@cache
def loops(name: str) -> Any:
    """Import a module of compiled loops. That is put off, since it takes numba a while."""
    return import_module(f"{__package__}.{name}")


def _apply(
    operation: LinearMap, states: list[Floats], binding: Binding, compiled: bool, way: int
) -> None:
    """Apply an operation to some states if ``way`` is 1, and its transpose if it is -1."""
    if isinstance(operation, PlaneRotations):
        angles = way * operation.rate * binding.value(operation.angle)
        cos, sin = np.empty((2, *states[0].shape[1:]))
        cos[:], sin[:] = np.cos(angles), np.sin(angles)
        turn = loops("whole_circuit_jit").turn if compiled else _turn
        for state in states:
            turn(flat(state), operation.first, operation.second, cos.ravel(), sin.ravel())
    elif isinstance(operation, SparseExponential):
        for state in states:
            operation.apply(state, way * binding.value(operation.angle))
    else:
        matrix = operation.matrix if way > 0 else operation.matrix.T
        for state in states:
            flat(state)[: matrix.shape[0]] = matrix @ flat(state)[: matrix.shape[1]]


def _turn(state: Floats, first: RowIndices, second: RowIndices, cos: Floats, sin: Floats) -> None:
    a, b = state.take(first, axis=0), state.take(second, axis=0)
    state[first] = cos * a - sin * b
    state[second] = sin * a + cos * b
