"""The exact closure of some seeds under the generators, by the method that suits it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qiskit_magic_bounds.budget import PYTHON_STEP
from qiskit_magic_bounds.lie.dense import DenseClosure, compiles
from qiskit_magic_bounds.lie.modular import Modular, subtract_product
from qiskit_magic_bounds.lie.space import Space
from qiskit_magic_bounds.lie.sparse import SparseClosure

#: About the least work for one coordinate of a dense closure.
_DENSE_COORDINATE = 10_000
_SHORT, _LONGEST = 2000, 2**21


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
        length = min(self._coordinates, _LONGEST + 1)
        affordable = length <= _LONGEST and self._space.budget.affords(_DENSE_COORDINATE * length)
        terms = sum(map(len, self._space.generators))
        compiled = compiles(length, self._space.budget)
        for rank in self._sparse.run():
            yield rank
            work = self._sparse.steps * PYTHON_STEP
            if self._sparse.longest > terms:
                start, element = (2e4, 1000 + 2 * length) if compiled else (1e5, 8000 + 5 * length)
                faster = work > start + rank * (element + length**2 / (1000 if compiled else 200))
            else:  # short elements gain only from compiled loops on short rows
                faster = compiled and length <= _SHORT and work > 1e6 + rank * 2000
            if affordable and faster:
                self._dense = DenseClosure(self._space)
                yield from self._dense.run()
                return

    def echelon_form(self) -> Modular:
        """Give the finished closure in reduced echelon form, on the space's coordinates."""
        if self._dense:
            return self._dense.echelon_form()
        size = len(self._space.keys)
        pivots = list(reversed(self._sparse.rows))
        matrix = np.zeros((len(pivots), size), np.uint32)
        for index, pivot in enumerate(pivots):
            entries, row = self._sparse.rows[pivot], matrix[index : index + 1]
            row[0, list(entries)] = list(entries.values())
            factors = row[:, pivots[:index]]
            if len(used := np.flatnonzero(factors)):
                subtract_product(row, factors[:, used], matrix[used], size, self._space.prime)
        return matrix
