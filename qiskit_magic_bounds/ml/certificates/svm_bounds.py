"""Bounds on the error of a support vector machine. docs/proofs/certificates.md has the proofs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln
from sklearn.svm import SVC

from qiskit_magic_bounds.bounds.certificates.confidence_limits import binomial_upper
from qiskit_magic_bounds.bounds.certificates.margins import (
    gaussian_margin_bound,
    kernel_complexity,
    level_share,
)
from qiskit_magic_bounds.bounds.sample_size import generalisation_gap
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.ml.certificates.rounding import angle_rates
from qiskit_magic_bounds.ml.reading.svm import PairwiseClassifier, pairwise_classifiers
from qiskit_magic_bounds.ml.training_set.labels import same_labels
from qiskit_magic_bounds.ml.training_set.losses import Regression
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation

#: The most by which rounding moves one entry of an exact kernel.
ROUNDING = 1e-9
# The sizes of the constant feature that carries the intercept. They are fixed in advance.
_CONSTANTS = (0.2, 0.5, 1.0)
# A trained kernel's parameters are rounded so finely that its angles move by this much in all.
_TOTAL_ANGLE = 2e-3
# The most by which the rebuilt machine's decision values may differ from the user's.
_REBUILT_WITHIN = 0.5


def feature_norm(coefficients: Floats, gram: Floats) -> float:
    """Bound the norm of ``Σ coefficients·ρ(x)``, given the kernel among those rows."""
    return math.sqrt(
        max(coefficients @ gram @ coefficients, 0) + ROUNDING * np.abs(coefficients).sum() ** 2
    )


def _margins(pairs: list[PairwiseClassifier], across: Floats, labels: NDArray[Any]) -> Floats:
    """Give, by pair and row, the lead of the row's class, or infinity if the pair lacks it."""
    table = []
    for pair in pairs:
        values = across @ pair.coefficients + pair.intercept
        sides = [same_labels(labels, pair.first), same_labels(labels, pair.second)]
        table.append(
            np.select(sides, [values, -values], np.inf) - ROUNDING * np.abs(pair.coefficients).sum()
        )
    return np.where(np.isinf(table).all(axis=0), -np.inf, table)  # an unknown class is an error


def kernel_margin_bound(
    pairs: list[PairwiseClassifier],
    among: Floats,
    across: Floats,
    labels: NDArray[Any],
    shots: int,
    delta: float,
    kernel_nats: float = 0.0,
) -> float:
    """Bound the error of a vote among pairs of classes: a class that wins each pair wins it.

    Args:
        pairs: The one-against-one classifiers.
        among: The kernel among the support vectors.
        across: The kernel between the training rows and the support vectors.
        labels: The labels of the training rows.
        shots: The shots for each entry of the kernel, or 0 if it is exact.
        delta: The probability with which the bound may fail.
        kernel_nats: For a trained kernel, what :func:`trained_kernel_nats` gives.
    """
    margins, best = _margins(pairs, across, labels), 1.0
    norms = np.array([feature_norm(pair.coefficients, among) for pair in pairs])
    intercepts = np.array([pair.intercept for pair in pairs])
    sums, squares = (np.array([(np.abs(p.coefficients) ** k).sum() for p in pairs]) for k in (1, 2))
    drift = _TOTAL_ANGLE / math.sqrt(2) if kernel_nats else 0.0
    for constant in _CONSTANTS:
        scales = np.hypot(norms, intercepts / constant) * math.hypot(1, constant) + 1e-300
        exact = drift + float((ROUNDING * sums / scales).max())
        shifts = {exact: 0.0}
        if shots:  # Hoeffding's inequality over all the shots of one prediction
            rates = 2 * shots * scales**2 / np.maximum(squares, 1e-300)
            steps = (0.5 ** (j / 2) for j in range(4, 20))
            shifts = {exact + step: float(np.exp(-rates * step**2).sum()) for step in steps}
        nats = kernel_nats + math.log(len(_CONSTANTS) / delta)
        best = min(best, gaussian_margin_bound(margins / scales[:, None] - drift, nats, shifts))
    return best


def trained_kernel_nats(kernel: Any) -> float:
    """Give the length of a code for a trainable kernel's parameters, finely rounded.

    Raises:
        NotApplicableError: If an angle is not affine in them with constant slopes.
    """
    trained = dict(zip(kernel.training_parameters, kernel.parameter_values, strict=True))
    circuit = kernel.feature_map
    model = read_circuit(circuit, inputs=[p for p in circuit.parameters if p not in trained])
    steps = model.layered_form.ansatz
    if any(isinstance(s.part, Rotation | Evolution) and s.part.angle.nonlinear for s in steps):
        raise NotApplicableError("a trained parameter of the kernel multiplies an input")
    (rates,) = angle_rates(model, steps, np.zeros((1, len(model.parameters.inputs))))
    # Each turn has this many cells, and turn t on either side has the probability 1/(2(t+1)(t+2)).
    cells = np.ceil(math.pi * len(rates) * rates / _TOTAL_ANGLE) + 1
    turns = np.abs([float(trained[weight]) for weight in model.parameters.weights]) // math.tau
    return float(np.log(2 * cells * (turns + 1) * (turns + 2)).sum())


def compression_bound(
    pairs: list[PairwiseClassifier],
    support: Indices,
    strength: float,
    across: Floats,
    labels: NDArray[Any],
    delta: float,
) -> float:
    """Bound the error of a machine that can be rebuilt from its support vectors alone.

    Args:
        pairs: The one-against-one classifiers.
        support: The positions of the support vectors among the training rows.
        strength: The machine's ``C``.
        across: The kernel between the training rows and the support vectors.
        labels: The labels of the training rows.
        delta: The probability with which the bound may fail.

    Raises:
        NotApplicableError: If a machine fitted on the support vectors is not close to this one.
    """
    count, size, order = len(labels), len(support), np.argsort(support)
    if size > count / 2:
        raise NotApplicableError("most rows are support vectors")
    if len(np.unique(labels[support])) < 2:
        raise NotApplicableError("y gives all support vectors one class")
    rounded = float(f"{np.clip(strength, 1e-3, 1e6):.1e}")
    strength_nats = math.log(2 * (10 if math.log10(rounded).is_integer() else 811))
    among = across[support[order]][:, order]
    machine = SVC(kernel="precomputed", C=rounded, tol=1e-5, max_iter=10**6)
    machine.fit(among, labels[support[order]])
    rebuilt = list(pairwise_classifiers(machine))
    far = NotApplicableError("the support vectors alone give another machine")
    if [(p.first, p.second) for p in rebuilt] != [(p.first, p.second) for p in pairs]:
        raise far
    for own, other in zip(pairs, rebuilt, strict=True):
        change = own.coefficients[order]
        change[machine.support_] -= other.coefficients
        distance = feature_norm(change, among) + abs(own.intercept - other.intercept)
        if distance + ROUNDING * np.abs(own.coefficients).sum() >= _REBUILT_WITHIN:
            raise far
    margins = _margins(rebuilt, across[:, order[machine.support_]], labels)
    errors = int(np.delete(margins.min(axis=0) <= _REBUILT_WITHIN, support).sum())
    subsets = gammaln(count + 1) - gammaln(size + 1) - gammaln(count - size + 1)
    nats = float(subsets) + strength_nats + math.log(count / delta)
    return binomial_upper(errors, count - size, nats * (1 + 1e-12))


def lipschitz_bound(
    coefficients: Floats, intercept: float, among: Floats, task: Regression, delta: float
) -> tuple[float, float]:
    """Bound a kernel regressor's true risk less its training risk; give its norm too."""
    norm = math.hypot(feature_norm(coefficients, among), intercept)
    level, share = level_share(
        4 * math.log2(max(8 * norm / task.cap ** (1 / task.power), 1)), delta
    )
    radius = 2 ** (level / 4) / 8 * task.cap ** (1 / task.power)
    gap = generalisation_gap(
        radius * kernel_complexity(len(task.labels)),
        num_samples=len(task.labels),
        delta=share,
        lipschitz=task.lipschitz,
        any_sample=True,
    )
    return gap.value + 2 * task.lipschitz * ROUNDING * float(np.abs(coefficients).sum()), norm
