"""Support vector machines on quantum kernels, and their margin bound."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import QSVC, PegasosQSVC
from qiskit_machine_learning.kernels import (
    BaseKernel,
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableKernel,
)
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from qiskit_magic_bounds.bounds.certificates.margins import kernel_complexity, margin_bound
from qiskit_magic_bounds.bounds.problem import NotApplicableError
from qiskit_magic_bounds.budget import Budget, OverBudgetError
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.case import read_holdout
from qiskit_magic_bounds.ml.certificate import Certificate, Guarantee
from qiskit_magic_bounds.ml.guarantees import holdout_bound
from qiskit_magic_bounds.ml.labels import read_labels
from qiskit_magic_bounds.ml.network import has_one_result
from qiskit_magic_bounds.ml.primitives import Noise, read_noise
from qiskit_magic_bounds.ml.statements import HELD_OUT, SAMPLING
from qiskit_magic_bounds.ml.subject import read_rows
from qiskit_magic_bounds.model.flatten import flatten
from qiskit_magic_bounds.model.parameters import split_parameters
from qiskit_magic_bounds.model.reader import Model
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.simulate.states import gram

_WORK = 2e10
_BLOCK = 1024
# The methods through which a machine predicts.
_RULE = ("predict", "decision_function", "_compute_kernel", "_compute_weighted_kernel_sum")
# The most by which rounding moves one entry of an exact kernel.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Duel:
    """The function ``Σ coefficients·K(support, x) + intercept``, which decides between two classes.

    Attributes:
        first: The label for which it is positive.
        second: The label for which it is negative.
        coefficients: One for each support vector of the machine.
        intercept: The constant.
    """

    first: Any
    second: Any
    coefficients: Floats
    intercept: float


def kernel_of(model: Any) -> Any:
    """Give the kernel of a machine, or a bare kernel itself."""
    kernel = model if isinstance(model, BaseKernel) else model.quantum_kernel
    if not isinstance(kernel, BaseKernel):
        raise MagicBoundsError(
            "The model takes a precomputed kernel matrix, so its feature map is unknown. Build it "
            "with quantum_kernel=."
        )
    return kernel


def kernel_noise(kernel: Any) -> Noise:
    """Read how a kernel's entries differ from the fidelities of its feature map's states."""
    kind = type(kernel)
    if kind is FidelityStatevectorKernel:
        return Noise(kind.__name__, known=True, shots=kernel._shots or 0)
    fidelity: Any = getattr(kernel, "fidelity", None)
    if kind is FidelityQuantumKernel and type(fidelity) is ComputeUncompute:
        plain = not (fidelity._local or fidelity._pass_manager or vars(fidelity._default_options))
        if plain and kernel.feature_map.layout is None:
            return read_noise(fidelity._sampler)
    return Noise(f"This {kind.__name__}", known=False)


def require_independent(noise: Noise) -> None:
    """Rule out a kernel whose noise the margin bound cannot account for."""
    if not noise.independent:
        raise NotApplicableError(
            f"{noise}{' with a fixed seed' if noise.repeats else ''}, so the kernel's entries are "
            "not fidelities plus independent noise"
        )


class Fidelities:
    """The exact kernel of a feature map, from our simulator.

    Raises:
        NotApplicableError: If the kernel is not that of a fixed feature map that we can simulate.
    """

    def __init__(self, kernel: Any) -> None:
        if isinstance(kernel, TrainableKernel):
            raise NotApplicableError(
                "the kernel is trainable, so its feature map was not fixed before the data"
            )
        circuit = kernel.feature_map
        parameters = split_parameters(circuit.parameters, list(circuit.parameters))
        gates = flatten(circuit, parameters)
        self._model = Model(circuit.num_qubits, parameters, gates, "auto", None)
        if not has_one_result(self._model):
            raise NotApplicableError("the feature map holds a reset, or an ambiguous evolution")
        self._budget = Budget(_WORK)

    def __call__(self, left: Floats, right: Floats | None = None) -> Floats:
        """Give the kernel between each row of ``left`` and each of ``right``, or of ``left``."""
        try:
            if right is None:
                return gram(self._model, left, self._budget)
            blocks = (left[start : start + _BLOCK] for start in range(0, len(left), _BLOCK))
            return np.vstack([self(np.vstack((b, right)))[: len(b), len(b) :] for b in blocks])
        except OverBudgetError:
            raise NotApplicableError("the kernel matrix is too large to simulate") from None


def is_fitted_machine(model: Any) -> bool:
    """Tell whether ``model`` is a fitted classifier on a kernel."""
    if isinstance(model, PegasosQSVC):
        return bool(model.fit_status_ == PegasosQSVC.FITTED)
    return isinstance(model, QSVC) and hasattr(model, "support_")


def svc_duels(machine: Any) -> Iterator[Duel]:
    """Yield the one-against-one functions of a fitted scikit-learn ``SVC``."""
    owner = np.repeat(np.arange(len(machine.classes_)), machine.n_support_)
    classes = machine.classes_.tolist()
    # With two classes scikit-learn flips both signs, so that positive means the second.
    sign = -1.0 if len(classes) == 2 else 1.0
    for (i, j), intercept in zip(
        combinations(range(len(classes)), 2), machine.intercept_, strict=True
    ):
        coefficients = machine.dual_coef_[j - 1] * (owner == i) + machine.dual_coef_[i] * (
            owner == j
        )
        yield Duel(classes[i], classes[j], sign * coefficients, sign * float(intercept))


def read_machine(model: Any) -> tuple[Floats, list[Duel]]:
    """Give a fitted machine's support vectors and its duels."""
    base = QSVC if isinstance(model, QSVC) else PegasosQSVC
    for name in _RULE:
        if name in vars(model) or getattr(type(model), name, None) is not getattr(base, name, None):
            raise MagicBoundsError(
                f"{type(model).__name__} has its own {name}(), whose rule we cannot read. Fit a "
                f"plain {base.__name__} to certify the standard rule."
            )
    if base is QSVC:
        return np.asarray(model._BaseLibSVM__Xfit, float)[model.support_], list(svc_duels(model))
    support = list(model._alphas)
    signs = np.where(np.asarray(model._y_train)[support] == model._label_pos, 1.0, -1.0)
    coefficients = signs * list(model._alphas.values())
    intercept = model._kernel_offset * float(coefficients.sum())
    duel = Duel(model._label_pos, model._label_neg, coefficients, intercept)
    return np.asarray(model._x_train, float)[support], [duel]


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
