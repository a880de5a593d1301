"""How far apart a model's outputs can be at two weight vectors, on any input at all.

Without re-uploading, an output is ``Tr[O(w)·ρ(x)]``, where ``O(w)`` is the observable carried back
through the ansatz and its noise. So two outputs differ by at most ``‖O(w) − O(r)‖``. A Pauli string
whose expectation is 0 in every encoded state can be left out of that difference.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.costs import CALL_WORK
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices
from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum
from qiskit_magic_bounds.simulate.backends.pauli_propagation import propagate, propagate_sums
from qiskit_magic_bounds.simulate.backends.program import PlaneRotations, SparseMap
from qiskit_magic_bounds.simulate.binding import Binding, Samples

_MOST_STRINGS, _MOST_QUBITS, _WORK = 2**13, 8, 2e8


class EvolvedObservables:
    """Some observables, carried back through the ansatz of a model that does not re-upload.

    Raises:
        OverBudgetError: If the model re-uploads, or the observables become too large.
    """

    def __init__(self, model: CircuitModel, observables: Sequence[PauliSum]) -> None:
        form = model.form
        if form.reupload:
            raise OverBudgetError
        pulled = [form.frame.pull_sum(terms) for terms in observables]
        self._program, strings, self._starts = propagate_sums(form.ansatz, pulled, Budget(_WORK))
        if len(strings) > _MOST_STRINGS:
            raise OverBudgetError
        self._seen = np.flatnonzero(_can_be_seen(form.encoding, strings))
        seen = [strings[j] for j in self._seen]
        qubits = EffectiveQubits(seen)
        if qubits.num_qubits > _MOST_QUBITS or not seen:
            raise OverBudgetError
        self._matrices = BlockMatrices(qubits, seen)
        self._samples = Samples(model.parameters, np.zeros((1, len(model.parameters.inputs))))

    def work(self, count: int) -> float:
        """Give the cost of :meth:`coefficients` for ``count`` weight vectors."""
        program = self._program
        return CALL_WORK * len(program.operations) + count * len(self._starts) * program.work

    def coefficients(self, weights: Floats) -> Floats:
        """Give the Pauli coefficients that matter, by weight vector, observable and string."""
        state = np.zeros((self._program.size, len(weights), len(self._starts)))
        state[: self._starts.shape[1]] = self._starts.T[:, None]
        self._program.run(state, Binding(self._samples, weights, strict=False), False)
        return state[self._seen].transpose(1, 2, 0)

    def norms(self, coefficients: Floats) -> Floats:
        """Give the operator norm of the Pauli sum along the last axis, or infinity for NaN."""
        table = coefficients.reshape(-1, coefficients.shape[-1])
        largest = [
            np.abs(np.linalg.eigvalsh(self._matrices(row[None]))).max()
            if np.isfinite(row).all()
            else np.inf
            for row in table
        ]
        return np.reshape(largest, coefficients.shape[:-1])


def _can_be_seen(encoding: Sequence[Step], strings: Sequence[PauliString]) -> NDArray[np.bool_]:
    """Mark the strings that the encoding can turn into one of Z and I only, whatever its angles."""
    try:
        program, reached = propagate(encoding, strings, Budget(_WORK))
    except OverBudgetError:
        return np.ones(len(strings), bool)
    seen = np.array([not x for x, _ in reached])
    for operation in reversed(program.operations):
        if isinstance(operation, PlaneRotations):
            either = seen[operation.first] | seen[operation.second]
            seen[operation.first] = seen[operation.second] = either
        elif isinstance(operation, SparseMap):
            rows, columns = operation.matrix.shape
            seen[:columns] = abs(operation.matrix).T @ seen[:rows] > 0
        else:
            return np.ones(len(strings), bool)
    return seen[: len(strings)]
