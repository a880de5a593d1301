"""Comparing a kernel machine's own values with those from our simulator."""

from __future__ import annotations

import math
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.ml.certificates.svm_bounds import ROUNDING
from qiskit_magic_bounds.ml.reading.quantum_kernel import (
    Fidelities,
    kernel_noise,
    kernel_of,
)
from qiskit_magic_bounds.ml.reading.svm import (
    PairwiseClassifier,
    decision_values,
    is_fitted_machine,
    own_rule,
    read_machine,
)
from qiskit_magic_bounds.ml.training_set.verification import (
    RUNNABLE_QUBITS,
    agrees,
    evenly_spaced,
    mismatch,
    random_state_kept,
)


def verified_fidelities(model: Any, rows: Floats, *, trained: bool = False) -> Fidelities:
    """Give the simulated kernel of a model, once the model's own values agree with it on ``rows``.

    A fitted machine's decision values are compared, and otherwise the kernel's entries. With
    ``trained``, a trainable kernel is taken at its present parameters.

    Raises:
        NotApplicableError: If the kernel cannot be simulated, or the machine has its own rule.
        MagicBoundsError: If the values differ by more than shot noise explains.
    """
    kernel, fitted = kernel_of(model), is_fitted_machine(model)
    if fitted and not len(read_machine(model)[0]):
        raise NotApplicableError("the machine has no support vectors, so it is a constant")
    if fitted and (method := own_rule(model)):
        raise NotApplicableError(f"the machine has its own {method}(), which may compute anything")
    fidelities, shots = Fidelities(kernel, trained=trained), kernel_noise(kernel).shots
    if kernel.feature_map.num_qubits > RUNNABLE_QUBITS:
        return fidelities
    # In reverse, since a kernel between equal arrays is made positive, which moves its entries.
    some = rows[evenly_spaced(len(rows), 48 if shots else 4)[::-1]]
    if fitted:
        support, pairs = read_machine(model)
        coefficients = np.array([pair.coefficients for pair in pairs]).T
        intercepts = np.array([pair.intercept for pair in pairs])
    else:
        support = rows[:3]
        coefficients, intercepts = np.eye(len(support)), np.zeros(len(support))
    expected = fidelities(some, support) @ coefficients + intercepts
    with random_state_kept(kernel):
        # A copy runs, since a fidelity keeps the first circuit that it meets.
        own = decision_values(model, some) if fitted else deepcopy(kernel).evaluate(some, support)
    scale = np.linalg.norm(coefficients, axis=0) / (2 * math.sqrt(shots)) if shots else 0.0
    rounding = 1e-6 * np.abs(coefficients).sum(axis=0)
    if not (own.shape == expected.shape and agrees(own - expected, scale, rounding)):
        cause = (
            "its kernel was replaced after fit, its fidelity served another feature map first and "
            "still runs that one, or it was fitted on a pandas object with a shuffled index. Give "
            "each kernel a fidelity of its own, and fit again on NumPy arrays"
        )
        raise mismatch(model, "values", cause)
    return fidelities


def vote(pairs: list[PairwiseClassifier], values: Floats) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Give the class that wins the most pairs, and mark the rows where rounding may decide one."""
    classes = list({c: None for pair in pairs for c in (pair.first, pair.second)})
    votes = np.zeros((len(values), len(classes)))
    close = np.zeros(len(values), bool)
    for pair, column in zip(pairs, values.T, strict=True):
        close |= np.abs(column) <= ROUNDING * np.abs(pair.coefficients).sum()
        votes[:, classes.index(pair.first)] += column > 0
        votes[:, classes.index(pair.second)] += column <= 0
    close |= (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1
    return np.array(classes, dtype=object)[votes.argmax(axis=1)], close
