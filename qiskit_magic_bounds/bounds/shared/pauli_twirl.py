"""One channel as its Pauli twirl, which is the diagonal of its transfer matrix, and a remainder.

A string's *code* on a channel is as in ``transfer_matrices``. The proofs are in
``docs/proofs/noise.md``.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from qiskit.quantum_info import PTM, Choi

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, mean_diagonal
from qiskit_magic_bounds.model.representation.transfer_matrices import by_code, code_order
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, support

# The Choi matrix of a wider channel is too costly to diagonalise.
_CHOI_SIZE = 4**3
_ROUNDED_UP = 1 + 1e-9


@dataclass(frozen=True)
class Remainder:
    """What a channel does beyond its twirl, to the observables whose codes lie in some subgroup.

    Attributes:
        norm: The most that it multiplies the operator norm by, with any other qubits beside it.
        length: The most that it multiplies ``‖α‖₂`` by.
        shifts: The codes by which it can multiply a string.
    """

    norm: float
    length: float
    shifts: tuple[int, ...]


def twirled(step: Step) -> Step:
    """Replace a channel by its Pauli twirl, and leave any other step as it is."""
    if not isinstance(step.part, Channel) or step.part.pauli:
        return step
    return Step(step.part.fact(_twirl).on(step.part.qubits), step.gate, step.axes, step.signs)


def _twirl(matrix: Floats) -> Channel:
    return Channel((), np.diag(matrix.diagonal()))


def harmless_probability(step: Step, kept: Iterable[PauliString] | None = None) -> float:
    """Give the probability that the twirl's error commutes with ``kept``, or else that it is ``I``.

    It is the mean of the twirl's eigenvalues over the group that those strings generate.
    """
    assert isinstance(step.part, Channel)
    if kept is None:
        return step.part.fidelity
    codes = _subgroup(kept, step.axes)
    return mean_diagonal(step.part.matrix, code_order(len(step.part.matrix))[codes])


def remainder(step: Step, strings: Iterable[PauliString] | None = None) -> Remainder:
    """Measure a channel's remainder on all products of ``strings``, or else on any observable."""
    assert isinstance(step.part, Channel)
    size = len(step.part.matrix)
    codes = range(size) if strings is None else _subgroup(strings, step.axes)
    return _remainder(step.part.fact(_as_bytes), size, tuple(codes))


def _as_bytes(matrix: Floats) -> bytes:
    return matrix.astype(float).tobytes()


@lru_cache(maxsize=4096)
def _remainder(entries: bytes, size: int, codes: tuple[int, ...]) -> Remainder:
    whole = np.frombuffer(entries).reshape(size, size) * (1 - np.eye(size))
    seen = whole * np.isin(code_order(size), codes)[:, None]
    rows, columns = np.nonzero(by_code(seen))
    if not len(rows):
        return Remainder(0.0, 0.0, ())
    norm = min(2.0, diamond_bound(seen), diamond_bound(whole))
    length = float(np.linalg.norm(seen, 2)) * _ROUNDED_UP
    return Remainder(norm, length, tuple(np.unique(rows ^ columns).tolist()))


def diamond_bound(matrix: Floats) -> float:
    """Bound the diamond norm of the map with this real transfer matrix, by ``‖Tr_out |J|‖``.

    >>> damping = np.zeros((4, 4))
    >>> damping[3, 0] = 0.1  # what amplitude damping of 0.1 adds to its twirl
    >>> round(diamond_bound(damping), 6)
    0.1
    """
    total = float(np.abs(matrix).sum())
    if len(matrix) <= _CHOI_SIZE:
        values, vectors = np.linalg.eigh(Choi(PTM(matrix / total)).data)
        side = round(len(matrix) ** 0.5)
        absolute = ((vectors * np.abs(values)) @ vectors.conj().T).reshape((side,) * 4)
        total *= min(1.0, float(np.linalg.eigvalsh(np.einsum("iaja->ij", absolute))[-1]))
    return total * _ROUNDED_UP


def _subgroup(strings: Iterable[PauliString], axes: Sequence[PauliString]) -> list[int]:
    """List the codes that products of the strings have on the channel with these dressed axes."""
    wires, codes = support(axes), {0}
    for string in strings:
        if (string[0] | string[1]) & wires:
            code = sum([anticommute(string, axis) << (j ^ 1) for j, axis in enumerate(axes)])
            codes |= {code ^ other for other in codes}
            if len(codes) == 1 << len(axes):
                break
    return sorted(codes)
