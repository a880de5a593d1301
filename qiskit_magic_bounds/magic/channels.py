"""Magic norms of channels that are given as matrices, which may change the number of qubits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import PTM, Chi, Choi, Kraus, Operator, Stinespring, SuperOp

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import COMPILER_WORK
from qiskit_magic_bounds.common.jit import on_all_cores
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.magic.group_norm import (
    ZERO,
    Norm,
    Orders,
    cap,
    from_rows,
    log_norm,
    row_norms,
)
from qiskit_magic_bounds.model.lowering.channels import (
    TOLERANCE,
    checked_transfer_matrix,
    transfer_matrix,
)
from qiskit_magic_bounds.pauli.matrices import walsh_hadamard

CHANNEL_TYPES = (Kraus, Stinespring, SuperOp, Choi, Chi, PTM)

#: The most qubits, in and out together, for which a transfer matrix is built.
DENSE_QUBITS = 12

_MAX_OPERATOR_QUBITS = 12
_FEW_OPERATORS = 16
# Checking complete positivity takes the eigenvalues of a matrix with 4ⁿ rows. On more qubits than
# this, the only check is that no row is longer than the first, which is all that the bounds need.
_POSITIVITY_QUBITS = 8

#: The work of one call of ``pow``, which takes several times as long as the rest of an entry.
POWER_WORK = 16

_CHUNK_ENTRIES = 2**20
_WITHOUT_POWER = (0.5, 1, 1.5, 2, 3, 4, np.inf)  # each has a compiled loop of its own


@dataclass(frozen=True, eq=False)
class MatrixChannel:
    """A channel from ``n_in`` to ``n_out`` qubits: a stack of Kraus operators, or its matrix."""

    n_in: int
    n_out: int
    operators: Complexes | None = None
    transfer: Floats | None = None

    def matrix(self) -> Floats:
        """Give the transfer matrix, for at most ``DENSE_QUBITS`` qubits in and out."""
        if self.operators is None:
            assert self.transfer is not None
            return self.transfer
        products = np.tensordot(self.operators.conj(), self.operators, (0, 0))
        superoperator = products.transpose(0, 2, 1, 3).reshape(4**self.n_out, -1)
        return transfer_matrix(superoperator, "The channel")

    def require_unital(self) -> None:
        """Refuse the channel unless it maps the identity to the identity."""
        if self.operators is None:
            unital = np.abs(self.matrix()[1:, 0]).max(initial=0) < TOLERANCE
        else:
            unital = _complete(self.operators.conj().transpose(0, 2, 1))
        if not unital or self.n_in != self.n_out or not self.n_in:
            raise MagicBoundsError(
                "The channel is not unital: it does not map the identity to the identity, so it "
                "has no unital norm. Pass unital=False."
            )

    def norm(self, orders: Orders, budget: Budget) -> Norm:
        """Give the norm, or past the budget the most that any channel of these widths has."""
        p, q, unital = orders
        if unital:
            self.require_unital()
        count = 0 if self.operators is None else len(self.operators)
        unitary = count == 1 and self.n_in == self.n_out
        longest, rank = float(self.n_in - self.n_out), 2 * self.n_out
        if (p == 2 and unitary) or (p >= 2 and q == math.inf and not unital):
            return Norm(longest, rank, True)
        size = self.n_in + self.n_out
        try:
            if self.operators is not None and (count <= _FEW_OPERATORS or size > DENSE_QUBITS):
                rows = kraus_row_norms(self.operators, p, budget)
            else:
                budget.spend(4**size * count)
                rows = row_norms(self.matrix(), p)
        except OverBudgetError:
            return Norm(longest + cap(4**self.n_in - unitary, p), rank, False)
        return from_rows(rows, orders, True)[0]


def read_matrices(thing: Any) -> MatrixChannel:
    """Read one of Qiskit's channels, or a unitary or isometry that ``Operator`` takes."""
    role = f"The {type(thing).__name__}"
    if not isinstance(thing, (*CHANNEL_TYPES, Operator)):
        if (getattr(thing, "num_qubits", None) or 0) > _MAX_OPERATOR_QUBITS:
            raise MagicBoundsError(f"{role} is too wide for a matrix. Pass it as a circuit.")
        try:
            thing = Operator(thing)
        except (QiskitError, TypeError, ValueError, IndexError):
            thing = None
    if thing is None or (isinstance(thing, Operator) and thing.data.ndim != 2):
        raise MagicBoundsError(
            f"{role} is not a channel. Pass a gate, a circuit, an Operator, one of Qiskit's "
            "channels or an Aer error."
        )
    n_in, n_out = (size.bit_length() - 1 for size in thing.dim)
    if thing.dim != (2**n_in, 2**n_out):
        raise MagicBoundsError(
            f"{role} maps dimension {thing.dim[0]} to {thing.dim[1]}. Pass a channel on qubits."
        )
    if isinstance(thing, Operator | Kraus | Stinespring):
        data = [thing.data] if isinstance(thing, Operator) else Kraus(thing).data
        if not isinstance(data, tuple):  # which holds left and right operators that differ
            operators = np.array(data, dtype=complex)
            if not _complete(operators):
                raise MagicBoundsError(
                    f"{role} does not preserve the trace, so it is not a channel. Pass a unitary, "
                    "or a complete set of Kraus operators."
                )
            return MatrixChannel(n_in, n_out, operators)
    if isinstance(thing, PTM):
        matrix = checked_transfer_matrix(thing.data, role)
    else:
        matrix = transfer_matrix(SuperOp(thing).data, role)
    if np.linalg.norm(matrix, axis=1).max() > matrix[0, 0] * (1 + TOLERANCE) or (
        n_in + n_out <= _POSITIVITY_QUBITS and not thing.is_cp(atol=TOLERANCE)
    ):
        raise MagicBoundsError(f"{role} is not completely positive. Pass a channel.")
    return MatrixChannel(n_in, n_out, transfer=matrix)


def _complete(operators: Complexes) -> bool:
    stacked = operators.reshape(-1, operators.shape[2])
    if not np.isfinite(stacked).all():
        return False
    return bool(np.abs(stacked.conj().T @ stacked - np.eye(stacked.shape[1])).max() < TOLERANCE)


def matrix_path_norm(matrices: Sequence[Floats], orders: Orders) -> Norm:
    """Give the path norm (Bu et al., Eq. 20) of layers with these transfer matrices."""
    logs = np.zeros(matrices[0].shape[1])
    for matrix in matrices:
        entries = np.abs(matrix)
        if orders.p < 1:  # a small power would magnify rounding errors
            entries[entries < ZERO] = 0
        with np.errstate(divide="ignore"):
            terms = np.log2(entries) + logs
        logs = log_norm(terms, orders.p)
    return from_rows(logs, orders, True)[0]


def power_work(p: float) -> int:
    """Give the further work for each entry that this ``p`` causes."""
    return 0 if p in _WITHOUT_POWER else POWER_WORK


def kraus_row_norms(operators: NDArray[np.complex128], p: float, budget: Budget) -> Floats:
    """Give the logarithm of each row's ``p``-norm, row I first, without the transfer matrix.

    Fix the X parts ``a`` of the row and ``b`` of the column, and let ``g[j, k]`` be the sum over
    the Kraus operators of ``K[j⊕a, k⊕b]·conj(K[j, k])``. The two-dimensional Walsh-Hadamard
    transform of ``g`` holds that block of the matrix, each entry either real or imaginary, so that
    of ``Re g + Im g`` has the same magnitudes. This takes ``O(n·16ⁿ)`` time and ``O(4ⁿ)`` memory.
    """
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
