"""Which of many Pauli strings anticommute, for all pairs at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from qiskit_magic_bounds.pauli.strings import PauliString, support, unpack

_FEW_PAIRS = 400
_TABLES_AT_ONCE = 32


def anticommutation(rows: Sequence[PauliString], columns: Sequence[PauliString]) -> list[int]:
    """Give, for each string of ``rows``, the mask of the ``columns`` that anticommute with it.

    >>> anticommutation([(1, 0)], [(1, 0), (0, 1), (1, 1)])  # X against X, Z and Y
    [6]
    """
    if len(rows) * len(columns) <= _FEW_PAIRS:
        return [
            sum((((x & b) ^ (z & a)).bit_count() & 1) << j for j, (a, b) in enumerate(columns))
            for x, z in rows
        ]
    width = 8 * ((support(rows) | support(columns)).bit_length() // 8 + 1)
    size, words = width // 4, (len(columns) + 63) // 64
    raw = b"".join([(x << width | z).to_bytes(size, "little") for x, z in rows])
    left = np.frombuffer(raw, np.uint8).reshape(len(rows), size).T
    right = unpack([z << width | x for x, z in columns] + [0] * (-len(columns) % 64), 2 * width)
    by_bit = np.packbits(right.T.copy(), axis=1, bitorder="little").view("<u8")
    by_bit = by_bit.reshape(size, 8, words)

    # A matrix product over F₂ by the method of four Russians: one table for each byte of a row.
    product = np.zeros((len(rows), words), "<u8")
    for start in range(0, size, _TABLES_AT_ONCE):
        block = by_bit[start : start + _TABLES_AT_ONCE].transpose(1, 0, 2)
        tables = np.zeros((256, *block.shape[1:]), "<u8")
        for bit in range(8):
            np.bitwise_xor(tables[: 1 << bit], block[bit], out=tables[1 << bit : 2 << bit])
        for offset, keys in enumerate(left[start : start + _TABLES_AT_ONCE]):
            product ^= tables[:, offset].take(keys, axis=0)
    return [int.from_bytes(row, "little") for row in product.view(f"V{8 * words}")[:, 0].tolist()]
