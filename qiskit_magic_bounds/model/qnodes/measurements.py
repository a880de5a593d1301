"""A quantum function's measurements as observables, one for each number that it returns."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from scipy.linalg import hadamard

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.qnodes.symbols import parameters_of
from qiskit_magic_bounds.pauli.from_qiskit import read_operator
from qiskit_magic_bounds.pauli.strings import place, to_sparse

#: ``probs`` of ``k`` wires gives ``2**k`` observables of ``2**k`` strings each.
_MAX_PROBS_WIRES = 10


def read_measurement(measurement: Any, all_qubits: list[int], width: int) -> list[SparsePauliOp]:
    """Give the observables of a measurement whose wires are the numbers of qubits.

    Args:
        measurement: What ``qml.expval`` or ``qml.probs`` gave.
        all_qubits: What ``probs()`` measures if it names no wires.
        width: The circuit's width.
    """
    kinds = sys.modules["pennylane"].measurements
    observable = measurement.obs
    if isinstance(measurement, kinds.ExpectationMP) and observable is not None:
        if parameters_of(observable.data):
            raise MagicBoundsError(
                "The QNode's observable depends on its arguments, and the bounds are for a fixed "
                "one. Return the expectation of each of its terms, and weigh them outside."
            )
        return [to_sparse(read_operator(observable, "The QNode's observable")[0], width)]
    plain = observable is None and measurement.mv is None
    if not (isinstance(measurement, kinds.ProbabilityMP) and plain):
        raise MagicBoundsError(
            f"The QNode returns a {type(measurement).__name__}, which cannot be read as the "
            "expectation of an observable. Return qml.expval(observable) or qml.probs(wires=...)."
        )
    qubits = [int(wire) for wire in measurement.wires] or all_qubits
    if len(qubits) > _MAX_PROBS_WIRES:
        raise MagicBoundsError(
            f"The QNode returns the probabilities of {len(qubits)} wires, and the limit is "
            f"{_MAX_PROBS_WIRES}. Measure only the wires that the model uses."
        )
    # The first wire is the most significant bit of an outcome.
    size = 2 ** len(qubits)
    strings = to_sparse({place((0, z), qubits[::-1]): 1.0 for z in range(size)}, width).paulis
    return [SparsePauliOp(strings, signs / size) for signs in np.asarray(hadamard(size), float)]
