"""``PerDrawBound``, the interface of every method that bounds one draw of the signs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.types import Floats

# A batch of draws should keep its arrays in the cache.
_BATCH_WORK, _BATCH_NUMBERS = 4e7, 2**20


@dataclass(frozen=True, eq=False)
class PerDrawBound:
    """A bound on ``g(θ) = Tr[O(θ)·A]`` at all weights, for the traceless part of an observable.

    Attributes:
        name: What the report calls it.
        work: The work for one draw.
        batch: The map from the sums of some draws to a row of bounds on ``g`` and a row of bounds
            on ``−g``, or to one row of bounds on both.
    """

    name: str
    work: float
    batch: Callable[[Floats], Floats]

    def __call__(self, sums: Floats, advance: Callable[[float], None] | None = None) -> Floats:
        """Give rows of bounds on ``g`` and on ``−g``, and report the work done to ``advance``."""
        bounds = np.empty((2, len(sums)))
        step = min(int(_BATCH_WORK / self.work), _BATCH_NUMBERS // sums.shape[1])
        step = min(max(4, step), 512)
        for start in range(0, len(sums), step):
            part = sums[start : start + step]
            bounds[:, start : start + step] = self.batch(part)
            if advance:
                advance(len(part) * self.work)
        return bounds


def eigenvalue_work(size: int) -> float:
    """Give the work for the eigenvalues of one real symmetric matrix; a complex one takes twice."""
    return 100 + 35 * size**2 + size**3 / 12


def paired(first: Floats, second: Floats) -> Floats:
    """Bound ``Tr[X·Y]`` and ``−Tr[X·Y]``, given sorted eigenvalues along the last axis."""
    return np.stack(((first * second).sum(axis=-1), -(first * second[..., ::-1]).sum(axis=-1)))
