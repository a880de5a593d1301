"""The states of a wide, shallow circuit as matrix product states, with a tensor for each wire.

A tensor has the axes sample, left bond, qubit and right bond. The tensors stay in right-canonical
form, so the singular values at a bond are Schmidt coefficients. Only those that are 0 up to
rounding are dropped.
"""

from __future__ import annotations

import math

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.gate_parts import (
    CliffordGate,
    GatePart,
    QuarterTurn,
    Rotation,
    clifford_action,
)
from qiskit_magic_bounds.pauli.matrices import apply_string
from qiskit_magic_bounds.pauli.strings import restrict
from qiskit_magic_bounds.simulate.binding import Binding, Samples

_ROUNDING = 1e-13
_SWAP = clifford_action("swap").matrix


class Chain:
    """Runs a circuit without weights, whose gates act on at most two wires, from ``|0…0⟩``.

    Attributes:
        size: The most floats in one state.
        pair_work: The most that the inner product of two states costs.

    Raises:
        NotApplicableError: If the circuit has weights, noise or other gates.
    """

    def __init__(self, model: CircuitModel) -> None:
        self._parts = [part for gate in model.gates for part in gate.parts]
        self._width, doublings = model.num_qubits, np.zeros(model.num_qubits)
        for part in self._parts:
            unitary = isinstance(part, CliffordGate | QuarterTurn | Rotation)
            if model.parameters.weights or not unitary or len(part.qubits) > 2:
                raise NotApplicableError("the circuit is no chain")
            # A gate at most doubles each bond that it crosses, unless it moves both of its qubits.
            swaps = isinstance(part, CliffordGate) and part.action.name in ("swap", "iswap", "dcx")
            doublings[min(part.qubits) : max(part.qubits)] += 2 if swaps else 1
        bonds = 2 ** np.minimum(doublings, 64)
        self.size = 4 * float(np.sum(bonds**2))
        self.pair_work = float(np.sum(costs.PYTHON_STEP + bonds**3))

    def work(self, runs: int) -> float:
        """Give the cost of ``runs`` states."""
        return costs.CALL_WORK * len(self._parts) * (1 + runs / 8) + 10 * runs * self.pair_work

    def components(self, samples: Samples) -> list[Complexes]:
        """Give the tensors."""
        binding, count = Binding(samples), len(samples)
        tensors = [np.tile([[[1 + 0j], [0]]], (count, 1, 1, 1))] * self._width
        schmidt = [np.ones((count, 1))] * self._width  # at the left of each wire

        def join(wire: int, gate: Complexes) -> None:
            """Apply a gate to a wire, which varies slowest in it, and to the next."""
            left, right = tensors[wire : wire + 2]
            a, b, c = left.shape[1], left.shape[3], right.shape[3]
            both = left.reshape(count, 2 * a, b) @ right.reshape(count, b, 2 * c)
            both = gate[..., None, :, :] @ both.reshape(count, a, 4, c)
            weighted = (schmidt[wire][:, :, None, None] * both).reshape(count, 2 * a, 2 * c)
            _, values, basis = np.linalg.svd(weighted, full_matrices=False)
            rank = np.count_nonzero(values.max(axis=0) > _ROUNDING)
            schmidt[wire + 1], basis = values[:, :rank], basis[:, :rank]
            left = both.reshape(count, 2 * a, 2 * c) @ basis.conj().mT
            tensors[wire] = left.reshape(count, a, 2, rank)
            tensors[wire + 1] = basis.reshape(count, rank, 2, c)

        for part in self._parts:
            gate, low, high = _unitaries(part, binding), min(part.qubits), max(part.qubits)
            if low == high:
                tensors[low] = gate[..., None, :, :] @ tensors[low]
                continue
            between = range(low, high - 1)  # swaps take the low qubit past these, and back again
            for wire in between:
                join(wire, _SWAP)
            join(high - 1, _SWAP @ gate @ _SWAP if part.qubits[0] == low else gate)
            for wire in reversed(between):
                join(wire, _SWAP)
        return tensors

    @staticmethod
    def inner_products(bras: list[Complexes], kets: list[Complexes]) -> tuple[Floats, Floats]:
        """Give the real and the imaginary parts, with a row for each bra."""
        found = np.empty((len(bras[0]), len(kets[0])), complex)
        for row in range(len(found)):
            # By ket, the product of all tensors so far, with the bra's bond and then the ket's.
            edge = np.ones((len(kets[0]), 1, 1), complex)
            for bra, ket in zip(bras, kets, strict=True):
                edge = (edge @ ket.reshape(*ket.shape[:2], -1)).reshape(len(ket), -1, ket.shape[3])
                edge = bra[row].reshape(-1, bra.shape[3]).conj().T @ edge
            found[row] = edge[:, 0, 0]
        return found.real, found.imag


def _unitaries(part: GatePart, binding: Binding) -> Complexes:
    """Give a gate's matrix, by sample if it depends on one."""
    if isinstance(part, CliffordGate):
        return part.action.matrix
    assert isinstance(part, Rotation | QuarterTurn)
    angle = binding.value(part.angle)[0] if isinstance(part, Rotation) else part.turns * math.pi / 2
    half, one = np.reshape(angle, (-1, 1, 1)) / 2, np.eye(2 ** len(part.qubits), dtype=complex)
    pauli = apply_string(restrict(part.axis, part.qubits), one)
    return np.cos(half) * one - 1j * np.sin(half) * pauli
