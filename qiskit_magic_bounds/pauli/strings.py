"""Pauli strings and sums of any width.

A string is a pair of integers ``(x, z)`` whose bit ``j`` belongs to qubit ``j``. It stands for the
Hermitian operator ``i^|x & z| X^x Z^z``, so ``(1, 1)`` is ``Y``. A sum maps strings to real
coefficients.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import PauliList, SparsePauliOp

PauliString = tuple[int, int]
PauliSum = dict[PauliString, float]

IDENTITY: PauliString = (0, 0)
#: How many recent strings ``shortened`` needs.
LOOK_BACK = 8

_X_BITS = str.maketrans("IXYZ", "0110")
_Z_BITS = str.maketrans("IXYZ", "0011")


def anticommute(a: PauliString, b: PauliString) -> int:
    """Give 1 if the strings anticommute, and 0 if they commute."""
    return ((a[0] & b[1]) ^ (a[1] & b[0])).bit_count() & 1


def multiply(a: PauliString, b: PauliString) -> tuple[PauliString, int]:
    """Give ``(c, k)`` with ``a·b = i^k c`` and ``0 ≤ k < 4``.

    >>> multiply(from_label("X"), from_label("Y")) == (from_label("Z"), 1)
    True
    """
    (ax, az), (bx, bz) = a, b
    x, z = ax ^ bx, az ^ bz
    power = (ax & az).bit_count() + (bx & bz).bit_count() - (x & z).bit_count()
    return (x, z), (power + 2 * (az & bx).bit_count()) & 3


def products(factors: Iterable[PauliString]) -> list[PauliString]:
    """List all products of some strings, up to phases. The bits of ``j`` select entry ``j``'s."""
    strings = [IDENTITY]
    for a, b in factors:
        strings += [(x ^ a, z ^ b) for x, z in strings]
    return strings


def shortened(string: PauliString, recent: Sequence[PauliString]) -> tuple[PauliString, int]:
    """Multiply by the recent string that cancels most letters, and say how far back it is.

    Ladders of Clifford gates make long strings, but those of qubits 1, 2, 4 or 8 apart differ in
    few letters. The distance is 0 if the string is best left alone.

    >>> shortened((0b0111, 0), [(0b1111, 0), (0b1000, 0)])
    ((8, 0), 2)
    """
    best, back, least = string, 0, string[0].bit_count() + string[1].bit_count()
    for distance in (1, 2, 4, LOOK_BACK):
        if least <= 2 or distance > len(recent):
            break
        x, z = string[0] ^ recent[-distance][0], string[1] ^ recent[-distance][1]
        if (weight := x.bit_count() + z.bit_count()) < least:
            best, back, least = (x, z), distance, weight
    return best, back


def bits(mask: int) -> Iterator[int]:
    """Yield the positions of the set bits of ``mask``, lowest first."""
    while mask:
        low = mask & -mask
        yield low.bit_length() - 1
        mask ^= low


def support(strings: Iterable[PauliString]) -> int:
    """Give the mask of the qubits on which any of the strings acts."""
    mask = 0
    for x, z in strings:
        mask |= x | z
    return mask


def place(string: PauliString, qubits: Sequence[int]) -> PauliString:
    """Move qubit ``j`` of ``string`` to ``qubits[j]``."""
    x, z = string
    if isinstance(qubits, range) and qubits.step == 1:
        return x << qubits.start, z << qubits.start
    return sum(1 << qubits[j] for j in bits(x)), sum(1 << qubits[j] for j in bits(z))


def restrict(string: PauliString, qubits: Sequence[int]) -> PauliString:
    """Move qubit ``qubits[j]`` of ``string`` to ``j`` and drop the others."""
    x, z = string
    return (
        sum((x >> qubit & 1) << j for j, qubit in enumerate(qubits)),
        sum((z >> qubit & 1) << j for j, qubit in enumerate(qubits)),
    )


def restrict_sum(terms: PauliSum, qubits: Sequence[int]) -> PauliSum:
    """Apply :func:`restrict` to a sum that acts on no other qubits."""
    if len(terms) < 16 or not qubits:
        return {restrict(string, qubits): value for string, value in terms.items()}
    width = max(qubits) + 1
    x, z = (pack(unpack(half, width)[:, list(qubits)]) for half in zip(*terms, strict=True))
    return dict(zip(zip(x, z, strict=True), terms.values(), strict=True))


def from_label(label: str) -> PauliString:
    """Read a label of the letters ``IXYZ``, in Qiskit's order: qubit 0 comes last."""
    return int(label.translate(_X_BITS), 2), int(label.translate(_Z_BITS), 2)


def to_label(string: PauliString, num_qubits: int) -> str:
    """Write the label that :func:`from_label` reads."""
    x, z = string
    return "".join("IXZY"[(x >> j & 1) + 2 * (z >> j & 1)] for j in reversed(range(num_qubits)))


def pack(table: NDArray[np.bool_]) -> list[int]:
    """Turn each row of bits into an integer, with column 0 as its lowest bit."""
    rows = np.packbits(table, axis=1, bitorder="little")
    if 0 < rows.shape[1] < 8:
        return list((rows @ 256 ** np.arange(rows.shape[1], dtype=np.int64)).tolist())
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


def unpack(masks: Sequence[int], width: int) -> NDArray[np.bool_]:
    """Turn integers into the rows of bits that :func:`pack` reads."""
    size = (width + 7) // 8
    raw = np.frombuffer(b"".join(mask.to_bytes(size, "little") for mask in masks), np.uint8)
    table = np.unpackbits(raw.reshape(len(masks), size), axis=1, count=width, bitorder="little")
    return table.view(np.bool_)


def to_sparse(terms: PauliSum, num_qubits: int) -> SparsePauliOp:
    """Give a sum as Qiskit's operator."""
    terms = terms or {IDENTITY: 0.0}
    x = unpack([string[0] for string in terms], num_qubits)
    z = unpack([string[1] for string in terms], num_qubits)
    return SparsePauliOp(PauliList.from_symplectic(z, x), list(terms.values()))


def conjugate(terms: PauliSum, axis: PauliString, angle: float, floor: float = 0.0) -> PauliSum:
    """Give ``R† · terms · R`` for ``R = exp(−i·angle·axis/2)``, without terms of at most ``floor``.

    The result is ``terms`` itself, not a copy, if every term commutes with the axis.
    """
    a, b = axis
    cos, sin = math.cos(angle), math.sin(angle)
    result = terms
    for string, value in terms.items():
        x, z = string
        if (x & b ^ z & a).bit_count() & 1:
            product, power = multiply(axis, string)
            if result is terms:
                result = dict(terms)
            partner, turned = terms.get(product), (power - 2) * sin
            if partner is None:
                result[string], result[product] = cos * value, turned * value
            else:
                result[string] = cos * value - turned * partner
    return terms if result is terms else {s: c for s, c in result.items() if abs(c) > floor}


def single_qubit_strings(qubits: Iterable[int]) -> list[PauliString]:
    """List ``X`` and ``Z`` of the first qubit, then those of the second, and so on."""
    return [string for j in qubits for string in ((1 << j, 0), (0, 1 << j))]
