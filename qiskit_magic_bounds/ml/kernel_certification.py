"""The margin bound of a support vector machine on a quantum kernel, and its certificate."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import QSVC, PegasosQSVC

from qiskit_magic_bounds.bounds.certificates.margins import kernel_complexity, margin_bound
from qiskit_magic_bounds.bounds.problem import NotApplicableError
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.case import read_holdout
from qiskit_magic_bounds.ml.certificate import Certificate, Guarantee
from qiskit_magic_bounds.ml.guarantees import holdout_bound
from qiskit_magic_bounds.ml.kernels import Fidelities, kernel_noise, kernel_of, require_independent
from qiskit_magic_bounds.ml.labels import read_labels
from qiskit_magic_bounds.ml.machines import Duel, is_fitted_machine, read_machine
from qiskit_magic_bounds.ml.primitives import Noise
from qiskit_magic_bounds.ml.statements import HELD_OUT, SAMPLING
from qiskit_magic_bounds.ml.subject import read_rows
from qiskit_magic_bounds.model.values import Floats

# The most by which rounding moves one entry of an exact kernel.
_ROUNDING = 1e-9


def kernel_margin_bound(
    duels: list[Duel], among: Floats, across: Floats, labels: NDArray[Any], shots: int, delta: float
) -> float:
    """Bound the error of a vote among duels: a class that wins all its duels wins the vote.

    Args:
        duels: The duels.
        among: The kernel among the support vectors.
        across: The kernel between the training rows and the support vectors.
        labels: The labels of the training rows.
        shots: The shots for each entry of the kernel, or 0 if it is exact.
        delta: The probability with which the bound may fail.
    """
    total = 0.0
    for duel in duels:
        a = duel.coefficients
        slack = _ROUNDING * float(np.abs(a).sum())
        norm = math.sqrt(max(a @ among @ a, 0) + slack * np.abs(a).sum() + duel.intercept**2) or 1.0
        values = across @ a + duel.intercept
        margins = np.select(
            [_equal(labels, duel.first), _equal(labels, duel.second)], [values, -values], np.inf
        )
        if shots:  # Hoeffding's inequality over all the shots of one prediction
            rate = 2 * shots * norm**2 / max(float(a @ a), 1e-300)
            shifts = {step: math.exp(-rate * step**2) for step in (0.5**j for j in range(2, 10))}
            shifts = {step + 1e-4: chance for step, chance in shifts.items()}
        else:
            shifts = {1e-4: 0.0}
        if slack > 1e-4 * norm:
            return 1.0
        total += margin_bound(
            (margins - slack) / norm,
            kernel_complexity(len(labels)),
            scale=math.sqrt(2),
            delta=delta / len(duels),
            shifts=shifts,
            any_sample=True,
        )
    known = np.any([_equal(labels, c) for d in duels for c in (d.first, d.second)], axis=0)
    return min(total, 1.0) if known.all() else 1.0


def certify_kernel(model: Any, x: Any, y: Any, holdout: Any, delta: float) -> Certificate:
    """Certify a fitted ``QSVC`` or ``PegasosQSVC``. Its weights are its dual coefficients."""
    if not is_fitted_machine(model):
        fits = isinstance(model, QSVC | PegasosQSVC)
        raise MagicBoundsError(
            f"The {type(model).__name__} is not "
            + ("fitted. Call fit first." if fits else "a classifier. Fit a QSVC on the kernel.")
        )
    kernel = kernel_of(model)
    noise = kernel_noise(kernel)
    rows = read_rows(x, kernel.num_features)
    labels = class_labels(y, len(rows))
    support, duels = read_machine(model)
    weights = np.array([duel.coefficients for duel in duels]).squeeze()
    share = delta if holdout is None else delta / 2
    skipped, margin = {}, None
    try:
        require_independent(noise)
        fidelities = Fidelities(kernel)
        among, across = fidelities(support), fidelities(rows, support)
        margin = kernel_margin_bound(duels, among, across, labels, noise.shots, share)
    except NotApplicableError as reason:
        skipped["kernel_margin"] = str(reason)

    def errors(samples: Floats, truth: NDArray[Any]) -> Floats:
        return np.where(_equal(_predict(model, samples, noise, support), truth), 0.0, 1.0)

    risk = float(errors(rows, labels).mean())
    found = {"trivial": Guarantee("trivial", 1.0, risk, weights, 0.0, "the largest loss")}
    assumptions = [*SAMPLING]
    if margin is not None:
        detail = f"{len(support)} support vectors"
        found["kernel_margin"] = Guarantee("kernel_margin", margin, risk, weights, share, detail)
    if holdout is not None:
        held, held_labels = read_holdout(holdout, rows, kernel.num_features)
        losses = errors(held, class_labels(held_labels, len(held)))
        bound, detail = holdout_bound(losses, 1.0, delta - share, binary=True)
        found["holdout"] = Guarantee("holdout", bound, risk, weights, delta - share, detail)
        assumptions.append(HELD_OUT)
    if not noise.exact:
        assumptions.append(
            f"{noise}. The bounds include that noise; the training error is one run."
        )
    return Certificate(found, skipped, "error rate", delta, len(rows), tuple(assumptions))


def class_labels(y: Any, num_samples: int) -> NDArray[Any]:
    """Read one class label for each sample."""
    labels = read_labels(y, num_samples)
    if labels.ndim != 1:
        raise MagicBoundsError(f"y has shape {labels.shape}. Pass one class label for each sample.")
    return labels


def _equal(labels: NDArray[Any], other: Any) -> NDArray[np.bool_]:
    """Compare as Python does, so that a string never equals a number and nothing raises."""
    return np.asarray(labels.astype(object) == np.asarray(other).astype(object), dtype=bool)


def _predict(model: Any, rows: Floats, noise: Noise, support: Floats) -> NDArray[Any]:
    """Predict by the machine's own rule; on our kernel where that is the same, and far faster."""
    if noise.exact and not getattr(model, "break_ties", False):
        try:
            across = Fidelities(kernel_of(model))(rows, support)
        except NotApplicableError:
            pass
        else:
            duels = read_machine(model)[1]
            classes = list({c: None for duel in duels for c in (duel.first, duel.second)})
            votes = np.zeros((len(rows), len(classes)))
            close = np.zeros(len(rows), bool)
            for duel in duels:
                values = across @ duel.coefficients + duel.intercept
                close |= np.abs(values) <= _ROUNDING * np.abs(duel.coefficients).sum()
                votes[:, classes.index(duel.first)] += values > 0
                votes[:, classes.index(duel.second)] += values <= 0
            predicted = np.array(classes, dtype=object)[votes.argmax(axis=1)]
            if close.any():
                predicted[close] = model.predict(rows[close])
            return predicted
    return np.asarray(model.predict(rows))
