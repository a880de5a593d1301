"""The encoded states taken together: their overlaps, and the sum of their squares."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget, chunks, require_memory
from qiskit_magic_bounds.common.costs import MAX_NUMBERS, PYTHON_STEP
from qiskit_magic_bounds.common.jit import memory
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.effective_qubits import EffectiveQubits
from qiskit_magic_bounds.pauli.matrices import BlockMatrices
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString
from qiskit_magic_bounds.simulate.backends.chain import Chain
from qiskit_magic_bounds.simulate.backends.statevector import Register, vector_work
from qiskit_magic_bounds.simulate.binding import Samples
from qiskit_magic_bounds.simulate.expectations import clusters, expectations
from qiskit_magic_bounds.simulate.final_states import FinalStates
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, with_semantics

# The most states in a block, which keeps the arrays of its inner products small.
_MOST_ROWS = 2048


def square_sum(
    model: CircuitModel,
    data: Floats,
    strings: Iterable[PauliString],
    budget: Budget,
    semantics: EvolutionSemantics = "exact",
) -> Complexes:
    """Give ``Σ_i ρ_i²`` for the encoded states, reduced to the effective qubits of ``strings``.

    Returns:
        A matrix for each value of the classical qubits, in which the states are block diagonal.

    Raises:
        OverBudgetError: If the states cannot be afforded.
    """
    qubits = EffectiveQubits(strings)
    generators = [string for string in qubits.generators if string != IDENTITY]
    steps = string_cone(with_semantics(model.form.encoding, semantics), generators)[0]
    register = Register(steps, generators)
    rotations, width = register.aligned((string, 1) for string in qubits.generators)
    work = vector_work(steps, width, len(data))
    if work == np.inf or not budget.affords(work):
        blocks = _from_expectations(model, data, qubits, budget, semantics)
        return _outer_sum(blocks, blocks)
    budget.spend(work + 8 * (len(rotations) + 2) * len(data) * 2**width)
    states = FinalStates(model.parameters, register.place(steps) + rotations, width)
    rank, side = 2 ** (width - qubits.num_qubits), 2**qubits.pairs
    total = np.zeros((2**qubits.classical, side, side), complex)
    for _, vectors in states.batches(data):
        # By sample and block, ρ is F·F†, with a column of F for each value of the other qubits.
        factors = vectors.reshape(rank, len(total), side, -1).transpose(3, 1, 2, 0).copy()
        if rank > side:
            blocks = factors @ factors.conj().mT
            total += _outer_sum(blocks, blocks)
        else:
            total += _outer_sum(factors @ (factors.conj().mT @ factors), factors)
    return total


class Overlaps:
    """The overlaps of pure encoded states, from the vectors of their unentangled parts or a chain.

    Args:
        model: The circuit, as read. Only its encoding is run.
        semantics: How to run an evolution whose terms do not commute.
        patient: Whether many calls are to come, and only the machine's memory limits them.

    Raises:
        OverBudgetError: If the states can be mixed, or are too large.
    """

    def __init__(
        self, model: CircuitModel, semantics: EvolutionSemantics = "exact", *, patient: bool = False
    ) -> None:
        self._samples = Samples(model.parameters, np.zeros((0, 0)))
        # The floats in a block of states. Two blocks are held while a third is being made.
        self._room = memory() / 3 if patient else MAX_NUMBERS / 2
        ways: list[list[Any]] = []
        with suppress(OverBudgetError):
            groups = clusters(with_semantics(model.form.encoding, semantics))
            ways.append([FinalStates(model.parameters, own, patient=patient) for _, own in groups])
        with suppress(NotApplicableError):
            ways.append([Chain(model)])
        ways = [parts for parts in ways if all(part.size <= self._room for part in parts)]
        if not ways:
            raise OverBudgetError
        self._parts = min(ways, key=lambda parts: sum(part.pair_work for part in parts))

    def work(self, left: int, right: int | None = None) -> float:
        """Give the cost of the overlaps between so many rows."""
        total, columns = 0.0, left if right is None else right
        for part in self._parts:
            blocks = math.ceil(left / self._most_rows(part))
            total += part.work(left + blocks * columns - (left if right is None else 0))
            total += left * columns * part.pair_work
        return total

    def __call__(
        self, left: Floats, right: Floats | None = None, *, amplitudes: bool = False
    ) -> NDArray[Any]:
        """Give the fidelities between two sets of rows or within one, or else ``⟨ψ_i|ψ_j⟩``."""
        other = left if right is None else right
        product = np.ones((len(left), len(other)), complex if amplitudes else float)
        with progress("Simulating", product.size * len(self._parts)) as advance:
            for part in self._parts:
                most = self._most_rows(part)
                for rows in chunks(len(left), most):
                    bras = part.components(self._samples.with_data(left[rows]))
                    for columns in chunks(len(other), most):
                        kets = bras
                        if right is not None or rows != columns:
                            kets = part.components(self._samples.with_data(other[columns]))
                        real, imaginary = part.inner_products(bras, kets)
                        found = real + 1j * imaginary if amplitudes else real**2 + imaginary**2
                        product[rows, columns] *= found
                        advance(found.size)
        return product

    def _most_rows(self, part: FinalStates | Chain) -> int:
        return min(_MOST_ROWS, int(self._room // part.size))


def gram(
    model: CircuitModel, data: Floats, budget: Budget, semantics: EvolutionSemantics = "exact"
) -> Complexes:
    """Give ``⟨ψ_i|ψ_j⟩`` within some rows, or raise ``OverBudgetError``."""
    require_memory(len(data) ** 2)
    overlaps = Overlaps(model, semantics)
    budget.spend(overlaps.work(len(data)))
    return overlaps(data, amplitudes=True)


def _outer_sum(left: Complexes, right: Complexes) -> Complexes:
    """Give the sum of ``left·right†`` over the samples, in one product for each block."""
    return np.concatenate(left, axis=2) @ np.concatenate(right, axis=2).conj().mT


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
