"""The exact exponential of a sum of generators that do not commute."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.budget import OverBudgetError
from qiskit_magic_bounds.model.angles import Angle
from qiskit_magic_bounds.model.values import Floats

# Generators up to the first size are always diagonalised; up to the second, for long series only.
_SMALL, _DENSE = 128, 1024
_LONG_SERIES = 200
_LONGEST_SERIES = 2000


class Flow:
    """``exp(angle·generator)``, where the generator is a sum of generators of plane rotations.

    Args:
        planes: For each term, the rows that it turns, those that it turns them to, and its rate.
        size: The number of rows.
        angle: The angle.
    """

    def __init__(
        self,
        planes: Sequence[tuple[NDArray[np.int32], NDArray[np.int32], float]],
        size: int,
        angle: Angle,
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
