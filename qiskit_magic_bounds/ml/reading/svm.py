"""Fitted support vector machines, read as a classifier for each pair of classes."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning, scikit_learn
from qiskit_magic_bounds.ml.reading.user_model import overridden


@dataclass(frozen=True, eq=False)
class PairwiseClassifier:
    """The function ``Σ coefficients·K(support, x) + intercept``, which decides between two classes.

    A regressor is one such function, with ``None`` for both labels.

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
    """Tell whether ``model`` is a fitted machine on a quantum kernel."""
    if isinstance(model, PegasosQSVC):
        return bool(model.fit_status_ == PegasosQSVC.FITTED)
    return isinstance(model, QSVC | QSVR) and hasattr(model, "support_")


def pairwise_classifiers(machine: Any) -> Iterator[PairwiseClassifier]:
    """Yield the one-against-one functions of a fitted scikit-learn ``SVC``."""
    owner = np.repeat(np.arange(len(machine.classes_)), machine.n_support_)
    classes = machine.classes_.tolist()
    # With two classes scikit-learn flips both signs, so that positive means the second.
    sign = -1.0 if len(classes) == 2 else 1.0
    for pair, (i, j) in enumerate(combinations(range(len(classes)), 2)):
        values = machine.dual_coef_[j - 1] * (owner == i) + machine.dual_coef_[i] * (owner == j)
        intercept = float(machine.intercept_[pair])
        yield PairwiseClassifier(classes[i], classes[j], sign * values, sign * intercept)


def own_rule(model: Any) -> str | None:
    """Name a method of the machine's prediction rule that the user has replaced, if any."""
    base = next(kind for kind in (QSVC, QSVR, PegasosQSVC) if isinstance(model, kind))
    return overridden(model, base, machine_learning.MACHINE_METHODS)


def training_rows(model: Any) -> Floats:
    """Give the rows on which a machine was fitted."""
    if isinstance(model, PegasosQSVC):
        return np.asarray(machine_learning.pegasos_rows(model), float)
    return np.asarray(scikit_learn.fitted_rows(model), float)


def decision_values(model: Any, rows: Floats) -> Floats:
    """Run the machine's own ``decision_function``; give a column for each pair, in its sign."""
    if isinstance(model, QSVR):
        return model.predict(rows)[:, None]
    if isinstance(model, PegasosQSVC):
        return model.decision_function(rows)[:, None]
    twin = copy.copy(model)
    twin.decision_function_shape = "ovo"
    values = np.reshape(twin.decision_function(rows), (len(rows), -1))
    return -values if len(model.classes_) == 2 else values


def read_machine(model: Any) -> tuple[Floats, list[PairwiseClassifier]]:
    """Give a fitted machine's support vectors and its one-against-one classifiers."""
    if isinstance(model, QSVC):
        return training_rows(model)[model.support_], list(pairwise_classifiers(model))
    if isinstance(model, QSVR):
        function = PairwiseClassifier(None, None, model.dual_coef_[0], float(model.intercept_[0]))
        return training_rows(model)[model.support_], [function]
    alphas = machine_learning.pegasos_alphas(model)
    support = list(alphas)
    first = machine_learning.pegasos_positive(model)
    labels = np.asarray(machine_learning.pegasos_labels(model))[support]
    coefficients = np.where(labels == first, 1.0, -1.0) * list(alphas.values())
    intercept = machine_learning.pegasos_offset(model) * float(coefficients.sum())
    second = machine_learning.pegasos_negative(model)
    function = PairwiseClassifier(first, second, coefficients, intercept)
    return training_rows(model)[support], [function]
