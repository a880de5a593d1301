"""Row norms of a channel from its Kraus operators, without its transfer matrix.

Fix the X parts ``a`` of the row and ``b`` of the column, and let ``g[j, k]`` be the sum over the
operators of ``K[j⊕a, k⊕b]·conj(K[j, k])``. The two-dimensional Walsh-Hadamard transform of ``g``
holds that block of the matrix, each entry either real or imaginary, so that of ``Re g + Im g`` has
the same magnitudes. This takes ``O(n·16ⁿ)`` time and ``O(4ⁿ)`` memory.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import COMPILER_WORK
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.magic.group_norm import ZERO, row_norms
from qiskit_magic_bounds.pauli.matrices import walsh_hadamard

#: The work of one call of ``pow``, which takes several times as long as the rest of an entry.
POWER_WORK = 16

_CHUNK_ENTRIES = 2**20
_WITHOUT_POWER = (0.5, 1, 1.5, 2, 3, 4, np.inf)  # each has a compiled loop of its own


def power_work(p: float) -> int:
    """Give the further work for each entry that this ``p`` causes."""
    return 0 if p in _WITHOUT_POWER else POWER_WORK


def kraus_row_norms(operators: NDArray[np.complex128], p: float, budget: Budget) -> Floats:
    """Give the logarithm of each row's ``p``-norm, row I first, for a stack of Kraus operators."""
    count, rows, columns = operators.shape
    entries = (rows * columns) ** 2
    if entries < 16**5 or rows < 8 or not budget.affords(COMPILER_WORK):
        budget.spend(entries * (8 + 4 * count + power_work(p)))
        return _with_numpy(operators, p)
    budget.spend(entries * (2 + count + power_work(p)))
    return _compiled(operators, p)


def _compiled(operators: NDArray[np.complex128], p: float) -> Floats:
    from qiskit_magic_bounds.magic.jit import walsh_sums

    _, rows, columns = operators.shape
    real, imaginary = operators.real.transpose(0, 2, 1), operators.imag.transpose(0, 2, 1)
    parts = np.ascontiguousarray(np.concatenate((real, imaginary)))
    still = np.ascontiguousarray(np.concatenate((real - imaginary, real + imaginary)))
    sums, scales = np.zeros((rows, rows)), np.full((rows, rows), float(p <= 4))
    step = max(1, _CHUNK_ENTRIES // (rows * columns**2))

    def run(start: int) -> None:
        for a in range(start, min(start + step, rows)):
            walsh_sums(parts, still, a, p, ZERO * rows, sums[a], scales[a])

    with progress("Magic norm", rows) as advance:
        for _ in on_all_cores(run, range(0, rows, step)):
            advance(step)
    with np.errstate(divide="ignore"):
        return (np.log2(scales / rows) + (0 if p == np.inf else np.log2(sums) / p)).ravel()


def _with_numpy(operators: NDArray[np.complex128], p: float) -> Floats:
    _, rows, columns = operators.shape
    signs = walsh_hadamard(np.eye(max(rows, columns)))  # each smaller one is its corner
    left, right = signs[:rows, :rows] / rows, signs[:columns, :columns]
    shifted = operators[:, :, np.arange(columns)[:, None] ^ np.arange(columns)]
    conjugates = (1 - 1j) * operators.conj()
    result = []
    for a in range(rows):
        g = np.einsum("rjbk,rjk->jbk", shifted[:, np.arange(rows) ^ a], conjugates).real
        half = np.ascontiguousarray(g).reshape(-1, columns) @ right
        result.append(row_norms(left @ half.reshape(rows, -1), p))
    return np.concatenate(result)
