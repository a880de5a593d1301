"""The rows that a pruned circuit was chosen on, and that may therefore never certify it."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.tables import numeric_columns
from qiskit_magic_bounds.ml.reading.user_model import contents, quantum_parts
from qiskit_magic_bounds.ml.training_set.holdout import require_unseen
from qiskit_magic_bounds.model.pruned import read_marks

#: Why some rows give no guarantee, and what a guarantee from other rows takes for granted.
SEEN = (
    "the circuit was pruned on some of these rows, so only other rows can certify it. Pass those "
    "to certify() as holdout="
)
UNSEEN = (
    "The circuit was pruned. The rows that certify it played no part in that, or in training the "
    "model before it was pruned."
)
# QPY stores at most 65,535 characters of a label, and a row takes eight.
_ROWS_IN_A_MARK = 8000


def _hashes(table: Any) -> NDArray[np.uint16]:
    """Hash each row into three numbers, from about 48 bits of its leading digits.

    That tells rows apart, and knows them again in single precision or after a trip through text.
    """
    columns = numeric_columns(table)
    with np.errstate(over="ignore"):
        fractions, exponents = np.frexp(columns.astype(np.float32).astype(float))
    bits = max(48 // max(columns.shape[1], 1), 10)
    rounded = np.ldexp(np.round(fractions * 2.0**bits), exponents) + 0.0  # the sum turns -0 into 0
    found = (
        hashlib.blake2b(row.tobytes(), digest_size=6).digest() for row in rounded.astype("<f8")
    )
    return np.frombuffer(b"".join(found), "<u2").reshape(-1, 3)


def marks_for(tables: Iterable[Any]) -> set[str]:
    """Give the marks of a circuit that was chosen on the rows of these tables."""
    return {
        base64.b64encode(hashes[some].tobytes()).decode()
        for hashes in map(_hashes, tables)
        for some in chunks(len(hashes), _ROWS_IN_A_MARK)
    }


def marks_in(model: Any) -> set[str]:
    """Give the marks of all circuits anywhere in a model, those of its kernels too."""
    parts = quantum_parts(model, also=QuantumCircuit)
    things = [*parts, *(thing for part in parts for _, thing in contents(part))]
    return {mark for c in things if isinstance(c, QuantumCircuit) for mark in read_marks(c)}


def were_seen(marks: Iterable[str], table: Any) -> bool:
    """Tell whether pruning saw some of the rows."""
    hashes = _hashes(table)
    return any(_overlap(hashes, _decoded(mark)) for mark in marks)


def require_held_out(marks: Iterable[str], table: Any) -> None:
    """Refuse held-out rows that pruning saw."""
    hashes, source = _hashes(table), "rows on which the circuit was pruned"
    for seen in map(_decoded, marks):
        # Where rows repeat, as discrete ones do, new draws have twins too, and only counts tell.
        require_unseen(hashes.astype(float), seen.astype(float), source)
        if len(np.unique(seen, axis=0)) == len(seen) and _overlap(hashes, seen):
            raise MagicBoundsError(
                f"holdout= holds some {source}, on which its bound would be false. Leave them out."
            )


def _decoded(mark: str) -> NDArray[np.uint16]:
    return np.frombuffer(base64.b64decode(mark), "<u2").reshape(-1, 3)


def _overlap(rows: NDArray[np.uint16], seen: NDArray[np.uint16]) -> bool:
    """Allow for a stray twin among many rows, which even Iris has."""
    known = set(map(bytes, seen))
    return sum(bytes(row) in known for row in rows) > min(len(rows) // 40, 1 + len(rows) // 1000)
