"""Users' Hermitian operators, from Qiskit or PennyLane, read as Pauli sums.

PennyLane's wire ``k`` is qubit ``k``. It is never imported here: whoever holds one of its objects
has imported it.
"""

from __future__ import annotations

import numbers
import re
import sys
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, Pauli, SparseObservable, SparsePauliOp

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.pauli.rounding import DENOMINATOR, net
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum, pack

#: The most Pauli strings into which we expand a product of projectors, or a matrix.
MAX_TERMS = 2**16
#: The widest operator that is read from its matrix.
MAX_OPERATOR_QUBITS = 11
#: The most wires of a PennyLane operator that is known only by its matrix.
MAX_MATRIX_WIRES = 10
#: The highest wire that is read, which is that of the widest circuit.
_LAST_WIRE = 4095


def read_operator(
    operator: Any, role: str, *, generator: bool = False, width: int = 1
) -> tuple[PauliSum, int]:
    """Give a Hermitian operator's non-zero terms and its width, or refuse it.

    Args:
        operator: A label, a mapping from labels to coefficients, a ``Pauli``, a
            ``SparsePauliOp``, a ``SparseObservable``, an ``Operator``, a matrix, or an operator
            of PennyLane.
        role: What error messages call the operator, such as ``"The observable"``.
        generator: Whether it stands for an element of a Lie algebra. Then ``i·H`` is read as ``H``,
            and the identity and terms that cancel up to rounding are left out.
        width: The least width of a PennyLane operator, which names its wires and has no width.
    """
    if is_pennylane_operator(operator):
        operator = _from_pennylane(operator, role, width)
    sparse = _as_sparse(operator, role)
    try:
        coefficients = np.asarray(sparse.coeffs, dtype=complex)
    except (TypeError, RuntimeError):
        raise MagicBoundsError(
            f"{role} has unbound coefficients. Give them values with assign_parameters()."
        ) from None
    if not np.isfinite(coefficients).all():
        raise MagicBoundsError(f"{role} has a NaN or infinite coefficient. Pass finite ones.")
    addends: dict[PauliString, list[complex]] = {}
    strings = zip(pack(sparse.paulis.x), pack(sparse.paulis.z), strict=True)
    for string, coefficient in zip(strings, coefficients.tolist(), strict=True):
        addends.setdefault(string, []).append(coefficient)
    totals = {s: sum(values) for s, values in addends.items()}
    advice = "Pass real coefficients, or (operator + operator.adjoint()) / 2."
    if generator:
        totals = {s: net(values) for s, values in addends.items() if s != IDENTITY}
        largest = max(totals.values(), key=abs, default=0j)
        if abs(largest.imag) > abs(largest.real):
            totals = {s: -1j * total for s, total in totals.items()}
        advice = "Pass H or i·H for a Hermitian H; for A + i·B, pass A and B as two generators."
    scale = max((abs(total) for s, total in totals.items() if s != IDENTITY), default=0.0)
    if any(abs(total.imag) > 1e-12 * max(scale, abs(total)) for total in totals.values()):
        raise MagicBoundsError(
            f"{role} is not Hermitian: a Pauli coefficient has an imaginary part. {advice}"
        )
    return {s: total.real for s, total in totals.items() if total.real}, sparse.num_qubits


def _as_sparse(operator: Any, role: str) -> SparsePauliOp:
    if isinstance(operator, SparsePauliOp):
        return operator
    if isinstance(operator, SparseObservable):
        size = sum(2 ** len(re.sub("[XYZ]", "", term.bit_labels())) for term in operator)
        if size > MAX_TERMS:
            raise MagicBoundsError(
                f"{role} expands into more than {MAX_TERMS} Pauli strings. Project on fewer qubits."
            )
        return SparsePauliOp.from_sparse_observable(operator)
    try:
        if isinstance(operator, str | Pauli):
            return SparsePauliOp(operator)
        if isinstance(operator, Mapping):
            return SparsePauliOp(list(operator), list(operator.values()))
        if isinstance(operator, Operator | np.ndarray):
            return _from_matrix(operator, role)
    except MagicBoundsError:
        raise
    except (QiskitError, TypeError, ValueError, IndexError, OverflowError) as error:
        raise MagicBoundsError(
            f"{role} cannot be read: {error}. Pass a label of the letters IXYZ or a SparsePauliOp."
        ) from None
    raise MagicBoundsError(
        f"{role} is a {type(operator).__name__}. Pass one Pauli label, Pauli, SparsePauliOp, "
        "SparseObservable, Operator or PennyLane operator."
    )


def _from_matrix(matrix: Operator | NDArray[Any], role: str) -> SparsePauliOp:
    if np.asarray(matrix).size > 4**MAX_OPERATOR_QUBITS:
        raise MagicBoundsError(
            f"{role} is a matrix on more than {MAX_OPERATOR_QUBITS} qubits. Pass a SparsePauliOp."
        )
    operator = Operator(matrix)
    if not np.isfinite(operator.data).all():
        raise MagicBoundsError(f"{role} has a NaN or infinite entry. Pass finite ones.")
    # Qiskit's default tolerances would drop real terms; this one drops rounding noise alone.
    scale = float(np.abs(operator.data).max()) or 1.0
    sparse = SparsePauliOp.from_operator(operator / scale, atol=1e-15, rtol=1e-15)
    if len(sparse) > MAX_TERMS:
        raise MagicBoundsError(
            f"{role} is a matrix of {len(sparse):,} Pauli strings, and the limit is {MAX_TERMS:,}. "
            "Let it act on fewer qubits, or pass the terms that matter as a SparsePauliOp."
        )
    # The same noise hides the simple ratios among the coefficients of a matrix such as π·H.
    unit = np.abs(sparse.coeffs[(sparse.paulis.x | sparse.paulis.z).any(axis=1)]).max(initial=0)
    if unit:
        simple = np.round(sparse.coeffs / unit * DENOMINATOR) / DENOMINATOR * unit
        close = np.abs(simple - sparse.coeffs) <= 2.0**-51
        sparse.coeffs = np.where(close & (simple != 0), simple, sparse.coeffs)
    return sparse * scale


def is_pennylane_operator(thing: Any) -> bool:
    """Tell whether ``thing`` is PennyLane's ``Operator``, ``PauliWord`` or ``PauliSentence``."""
    qml = sys.modules.get("pennylane")
    return qml is not None and isinstance(
        thing, qml.operation.Operator | qml.pauli.PauliWord | qml.pauli.PauliSentence
    )


def is_qubit_number(wire: Any) -> bool:
    """Tell whether a wire's label can be the number of a qubit."""
    return isinstance(wire, numbers.Integral) and 0 <= int(wire) <= _LAST_WIRE


def wire_count(operator: Any) -> int:
    """Give the fewest qubits that hold an operator's wires, or refuse their labels."""
    if others := [wire for wire in operator.wires if not is_qubit_number(wire)]:
        raise MagicBoundsError(
            f"A PennyLane operator acts on the wire {others[0]!r}, which is not the number of a "
            f"qubit from 0 to {_LAST_WIRE}. Number the wires with its map_wires(), or take the "
            "observables that from_pennylane() gives."
        )
    return int(max(operator.wires, default=0)) + 1


def _from_pennylane(operator: Any, role: str, width: int) -> SparsePauliOp:
    """Convert an operator, on ``width`` qubits or as many as its wires need."""
    qml = sys.modules["pennylane"]
    width = max(width, wire_count(operator))

    def convert(op: Any) -> SparsePauliOp:
        if (sentence := op.pauli_rep) is not None:
            terms = [
                ("".join(word.values()), [*map(int, word)], complex(value))
                for word, value in sentence.items()
            ]
            return SparsePauliOp.from_sparse_list(terms, width)
        if isinstance(op, qml.ops.SProd):
            return convert(op.base) * complex(op.scalar)
        if isinstance(op, qml.ops.Sum):
            return SparsePauliOp.sum([*map(convert, op.operands)])
        if isinstance(op, qml.ops.Prod):
            return reduce(SparsePauliOp.dot, map(convert, op.operands))
        if len(op.wires) > MAX_MATRIX_WIRES:
            raise ValueError(f"{op.name} is a matrix on more than {MAX_MATRIX_WIRES} wires")
        # PennyLane's first wire is the most significant, and Qiskit's first qubit the least.
        matrix = np.array(qml.math.toarray(qml.matrix(op, wire_order=op.wires)), dtype=complex)
        qubits = [int(wire) for wire in op.wires][::-1]
        return _from_matrix(Operator(matrix), role).apply_layout(qubits, width)

    try:
        return convert(operator)
    except MagicBoundsError:
        raise
    except Exception as error:  # PennyLane's own errors have no common base
        raise MagicBoundsError(
            f"{role} cannot be read: {error!r}. Write it as a sum of Pauli operators with fixed "
            "coefficients."
        ) from None
