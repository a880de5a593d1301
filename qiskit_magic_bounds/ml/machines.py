"""Fitted support vector machines, read as duels between pairs of classes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import QSVC, PegasosQSVC

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.values import Floats

# The methods through which a machine predicts.
_RULE = ("predict", "decision_function", "_compute_kernel", "_compute_weighted_kernel_sum")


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
