"""Instructions that have a meaning only once a sample is bound, such as amplitude encodings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import Initialize, StatePreparation
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, SparsePauliOp

from qiskit_magic_bounds.budget import OverBudgetError
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.frame import Step
from qiskit_magic_bounds.model.parts import Preparation
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, pack
from qiskit_magic_bounds.simulate.angles import Complexes, Samples

#: The work of binding one sample.
BINDING_WORK = 300_000

_MAX_MATRIX_QUBITS = 5


def preparations_first(steps: Sequence[Step]) -> list[Step]:
    """Move each preparation in front of the steps that commute with it."""
    ordered: list[Step] = []
    for step in steps:
        position = len(ordered)
        while isinstance(step.part, Preparation) and position:
            if any(anticommute(a, b) for a in step.axes for b in ordered[position - 1].axes):
                break
            position -= 1
        ordered.insert(position, step)
    return ordered


def starts_from_zero(step: Step, earlier: Sequence[Step]) -> bool:
    """Tell whether the wires of a preparation are still in ``|0…0⟩``."""
    return all(
        not axis[0] and sign > 0 and not any(anticommute(axis, a) for s in earlier for a in s.axes)
        for axis, sign in zip(step.axes[1::2], step.signs[1::2], strict=True)
    )


def pauli_terms(part: Preparation, samples: Samples, fresh: bool) -> dict[PauliString, Complexes]:
    """Write the instruction as a sum of strings on its own qubits, with coefficients by sample.

    If ``fresh``, the sum only has to act as the instruction does on ``|0…0⟩``.
    """
    circuit = QuantumCircuit(len(part.qubits))
    circuit.append(part.operation, circuit.qubits)
    column = {symbol.name: j for j, symbol in enumerate(samples.parameters.inputs)}
    columns = [column[symbol.name] for symbol in circuit.parameters]
    terms: dict[PauliString, Complexes] = {}
    for index, row in enumerate(samples.data[:, columns]):
        try:
            with np.errstate(all="ignore"):
                found = _terms(circuit.assign_parameters(row), fresh)
            if not np.isfinite(list(found.values())).all():
                raise ValueError("its state is not finite")
        except (QiskitError, ValueError, ArithmeticError) as error:
            raise MagicBoundsError(
                f"Gate '{part.operation.name}' is not defined for the sample {row.tolist()}: "
                f"{error}. Remove that sample."
            ) from None
        for string, value in found.items():
            if string not in terms:
                terms[string] = np.zeros(len(samples), complex)
            terms[string][index] = value
    return terms


def _terms(bound: QuantumCircuit, fresh: bool) -> dict[PauliString, complex]:
    body = bound.data[0].operation.definition
    if fresh and body is not None and len(body.data) == 1:
        (only,) = body.data
        loads = isinstance(only.operation, Initialize | StatePreparation)
        whole = list(only.qubits) == body.qubits and len(only.params) == 2**bound.num_qubits
        if loads and whole and not only.name.endswith("_dg"):
            return {(x, 0): complex(value) for x, value in enumerate(only.params)}
    if bound.num_qubits > _MAX_MATRIX_QUBITS:
        raise OverBudgetError
    try:
        operator = SparsePauliOp.from_operator(Operator(bound), atol=1e-15, rtol=1e-15)
    except QiskitError:  # it is opaque even when bound, or it is not unitary
        raise OverBudgetError from None
    strings = zip(pack(operator.paulis.x), pack(operator.paulis.z), strict=True)
    return dict(zip(strings, operator.coeffs.tolist(), strict=True))
