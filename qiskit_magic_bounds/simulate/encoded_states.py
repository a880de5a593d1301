"""The encoded states as matrices, reduced to the effective qubits that some strings need."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import BLAS_SPEEDUP, PYTHON_STEP
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString
from qiskit_magic_bounds.simulate.backends.statevector import Register, vector_work
from qiskit_magic_bounds.simulate.expectations import clusters, expectations
from qiskit_magic_bounds.simulate.final_states import FinalStates
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, with_semantics


@dataclass(frozen=True, eq=False)
class States:
    """One state for each sample, block diagonal in the classical effective qubits.

    Attributes:
        qubits: The effective qubits, with the map from strings to them.
        factors: ``F`` with the axes sample, block, row and rank: block ``b`` of state ``i`` is
            ``F[i, b] @ F[i, b]†``. It is ``None`` where the states are held as matrices.
        blocks: The matrices, with the axes sample, block, row and column, or else ``None``.
    """

    qubits: EffectiveQubits
    factors: Complexes | None
    blocks: Complexes | None = None

    def square_sum(self) -> Complexes:
        """Give ``Σ_i ρ_i²``."""
        if self.factors is None:
            assert self.blocks is not None
            left = right = np.concatenate(self.blocks, axis=2)
        else:
            roots = self.factors @ _outer(self.factors.conj().swapaxes(2, 3))
            left, right = np.concatenate(roots, axis=2), np.concatenate(self.factors, axis=2)
        return left @ right.conj().swapaxes(1, 2)


def reduced_states(
    model: CircuitModel,
    data: Floats,
    strings: Iterable[PauliString],
    budget: Budget,
    semantics: EvolutionSemantics = "exact",
) -> States:
    """Give the states that ``model.form.encoding`` prepares, as the span of ``strings`` sees them.

    Raises:
        OverBudgetError: If they cannot be afforded.
    """
    qubits = EffectiveQubits(strings)
    require_memory(len(data) * 2 ** (qubits.num_qubits + 1))
    generators = [string for string in qubits.generators if string != IDENTITY]
    steps = string_cone(with_semantics(model.form.encoding, semantics), generators)[0]
    register = Register(steps, generators)
    rotations, width = register.aligned((string, 1) for string in qubits.generators)
    shape = 2**qubits.classical, 2**qubits.pairs
    work = vector_work(steps, width, len(data))
    if work == np.inf or not budget.affords(work):
        return States(qubits, None, _from_expectations(model, data, qubits, budget, semantics))
    rank = 2 ** (width - qubits.num_qubits)
    require_memory(2 * len(data) * shape[0] * shape[1] * min(rank, shape[1]))
    budget.spend(work + 8 * (len(rotations) + 2) * len(data) * 2**width)
    states = FinalStates(model.parameters, register.place(steps) + rotations, width)
    held = np.empty((len(data), *shape, min(rank, shape[1])), complex)
    for rows, vectors in states.batches(data):
        factors = vectors.reshape(rank, *shape, -1).transpose(3, 1, 2, 0)
        held[rows] = _outer(np.ascontiguousarray(factors)) if rank > shape[1] else factors
    return States(qubits, None, held) if rank > shape[1] else States(qubits, held)


def gram(
    model: CircuitModel,
    data: Floats,
    budget: Budget,
    semantics: EvolutionSemantics = "exact",
    *,
    amplitudes: bool = False,
) -> NDArray[Any]:
    """Give the fidelities of the encoded states, or their ``amplitudes`` ``⟨ψ_i|ψ_j⟩``.

    Raises:
        OverBudgetError: If the states can be mixed, or cannot be afforded.
    """
    require_memory(len(data) ** 2)
    product = np.ones((len(data), len(data)), complex if amplitudes else float)
    for _, steps in clusters(with_semantics(model.form.encoding, semantics)):
        states = FinalStates(model.parameters, steps)
        size = 2**states.width
        require_memory(2 * size * len(data))
        budget.spend(vector_work(steps, states.width, len(data)))
        budget.spend(len(data) ** 2 * (4 + 4 * size / BLAS_SPEEDUP))
        vectors = np.hstack([found for _, found in states.batches(data)])
        overlaps = vectors.conj().T @ vectors
        product *= overlaps if amplitudes else np.abs(overlaps) ** 2
    return product


def _outer(factors: Complexes) -> Complexes:
    adjoint = factors.conj().swapaxes(2, 3)
    return factors * adjoint if factors.shape[3] == 1 else factors @ adjoint


def _from_expectations(
    model: CircuitModel,
    data: Floats,
    qubits: EffectiveQubits,
    budget: Budget,
    semantics: EvolutionSemantics,
) -> Complexes:
    """Sum ``⟨P⟩·P / 2^n`` over the span."""
    side, size = 2**qubits.pairs, 2**qubits.num_qubits
    require_memory(2 * len(data) * side * size)
    budget.spend(side * size * (PYTHON_STEP + 4 * len(data)) * 3 * (qubits.num_qubits + 1))
    strings = [qubits.original((x, z))[0] for x in range(side) for z in range(size)]
    values = expectations(model, data, strings, budget, semantics)
    return BlockMatrices(qubits, strings)(values / size)
