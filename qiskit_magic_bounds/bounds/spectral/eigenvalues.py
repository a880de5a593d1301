"""Bounds from the spectrum of ``A = Σᵢ εᵢ·ρ(xᵢ)``, whole or projected on some strings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from qiskit_magic_bounds.bounds.spectral.matrices import Matrices
from qiskit_magic_bounds.bounds.spectral.method import Method, eigenvalue_work, paired
from qiskit_magic_bounds.budget import PYTHON_STEP, Budget, OverBudgetError
from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.parts import Channel
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum
from qiskit_magic_bounds.pauli.virtual import VirtualQubits

_MOST_QUBITS = 9


def eigenvalue_method(
    steps: Sequence[Step], terms: PauliSum, columns: Mapping[PauliString, int], budget: Budget
) -> Method:
    """Give von Neumann's ``λ(O)·λ(A)``, for unital steps and ``A`` projected on ``columns``."""
    matrices, indices, work = _prepare(columns, budget)
    # Pauli noise can flip a classical qubit, and then the blocks trade eigenvalues.
    noisy = any(isinstance(step.part, Channel) for step in steps)

    def spectra(coefficients: Floats) -> Floats:
        values = np.asarray(np.linalg.eigvalsh(matrices(coefficients)), float)
        return np.sort(values.reshape(len(values), 1, -1)) if noisy else values

    own = spectra(np.array([[terms.get(string, 0.0) for string in columns]])) / matrices.size
    return Method("eigenvalues", work, lambda a: paired(own, spectra(a[:, indices])).sum(axis=-1))


def range_method(
    low: float, high: float, columns: Mapping[PauliString, int], budget: Budget
) -> Method:
    """Bound ``Tr[X·A]`` over all ``X`` with eigenvalues from ``low`` to ``high``."""
    matrices, indices, work = _prepare(columns, budget)

    def batch(sums: Floats) -> Floats:
        values = np.linalg.eigvalsh(matrices(sums[:, indices])) / matrices.size
        above, below = values.clip(0).sum(axis=(1, 2)), values.clip(None, 0).sum(axis=(1, 2))
        return np.stack((high * above + low * below, -low * above - high * below))

    return Method("trace norms", work, batch)


def _prepare(
    columns: Mapping[PauliString, int], budget: Budget
) -> tuple[Matrices, list[int], float]:
    budget.spend(40 * PYTHON_STEP * len(columns))
    qubits = VirtualQubits(columns)
    if qubits.num_qubits > _MOST_QUBITS:
        raise OverBudgetError
    work = 2 * eigenvalue_work(1 << qubits.pairs) * (1 << qubits.classical)
    budget.spend(work + 20 * 4**qubits.num_qubits)
    matrices = Matrices(qubits, list(columns))
    return matrices, list(columns.values()), work + matrices.work
