"""The exact closure of some seeds under the generators, by the method that suits it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qiskit_magic_bounds.budget import PYTHON_STEP
from qiskit_magic_bounds.lie.dense import DenseClosure
from qiskit_magic_bounds.lie.modular import Matrix, product, reduced
from qiskit_magic_bounds.lie.space import Space
from qiskit_magic_bounds.lie.sparse import SparseClosure

#: About the least work for one coordinate of a dense closure.
_DENSE_COORDINATE = 10_000
#: Past this length, an inner product of limbs would not be exact.
_LONGEST = 2**21


class Closure:
    """Starts sparse, and starts again dense if the elements fill up.

    Args:
        space: The seeds and the generators.
        coordinates: About how many coordinates the space can reach.
    """

    def __init__(self, space: Space, coordinates: int) -> None:
        self._space, self._coordinates = space, coordinates
        self._sparse = SparseClosure(space)
        self._dense: DenseClosure | None = None

    def run(self) -> Iterator[int]:
        """Yield dimensions that have been reached. The last is that of the closure."""
        length = self._coordinates
        affordable = length <= _LONGEST and self._space.budget.affords(_DENSE_COORDINATE * length)
        terms = sum(map(len, self._space.generators))
        for rank in self._sparse.run():
            yield rank
            work = self._sparse.steps * PYTHON_STEP
            filling = affordable and self._sparse.longest > terms
            if filling and work > 1e5 + rank * (8000 + length * (5 + length / 200)):
                self._dense = DenseClosure(self._space)
                yield from self._dense.run()
                return

    def echelon_form(self) -> Matrix:
        """Give the finished closure in reduced echelon form, on the space's coordinates."""
        size = len(self._space.keys)
        if self._dense:
            blocks = []
            for places, basis in zip(self._dense.places, self._dense.bases, strict=True):
                block = np.zeros((len(basis.pivots), size))
                if len(block):
                    block[:, places] = basis.reduced_rows()
                blocks.append(block)
            return np.vstack(blocks)
        pivots = list(reversed(self._sparse.rows))
        matrix = np.zeros((len(pivots), size))
        for row, pivot in zip(matrix, pivots, strict=True):
            entries = self._sparse.rows[pivot]
            row[list(entries)] = list(entries.values())
        reduced(matrix)
        for index, row in enumerate(matrix):
            factors = row[pivots[:index]]
            if len(used := np.flatnonzero(factors)):
                row[:] = reduced(row - product(factors[None, used], matrix[used])[0])
        return matrix
