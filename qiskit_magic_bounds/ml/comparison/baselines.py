"""The classical models that a comparison measures the quantum ones against."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import dill
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from qiskit_magic_bounds.ml.models.adapter import Adapter

# The work of a support vector machine grows at least as the square of its rows.
_TUNING_ROWS, _MACHINE_ROWS = 600, 4000


class Tuned(BaseEstimator):
    """A classical model on standardised columns, with its settings chosen by cross-validation.

    Args:
        model: The estimator.
        grid: The settings to try. Of equally good ones, the first is kept.
        most_rows: The most rows to fit it on.
        scoring: As for ``GridSearchCV``.

    Attributes:
        scaler_: The fitted scaler.
        model_: The fitted estimator.
    """

    def __init__(
        self, model: Any, grid: Any, most_rows: int | None = None, scoring: str | None = None
    ) -> None:
        self.model, self.grid, self.most_rows, self.scoring = model, grid, most_rows, scoring

    def fit(self, X: ArrayLike, y: NDArray[Any]) -> Tuned:
        """Tune and fit on the first rows, which a split has put in a random order."""
        self.scaler_ = StandardScaler()
        rows = self.scaler_.fit_transform(_flat(X))
        search = GridSearchCV(self.model, self.grid, scoring=self.scoring, cv=3, refit=False)
        with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
            # A fold may lack a rare class. That only makes the choice of settings a poorer one.
            warnings.simplefilter("ignore")
            search.fit(rows[:_TUNING_ROWS], y[:_TUNING_ROWS])
            self.model_ = clone(self.model).set_params(**search.best_params_)
            self.model_.fit(rows[: self.most_rows], y[: self.most_rows])
        return self

    def predict(self, X: ArrayLike) -> Any:
        """Give a label for each row."""
        return self.model_.predict(self.scaler_.transform(_flat(X)))


def _flat(X: ArrayLike) -> NDArray[Any]:
    rows = np.asarray(X)
    return rows.reshape(len(rows), -1)


def default_baselines(labels: NDArray[Any], *, classifies: bool) -> dict[str, Any]:
    """Give a linear model, and a support vector machine with a Gaussian kernel."""
    if classifies:
        linear = Tuned(LogisticRegression(max_iter=300), {"C": [1, 0.1, 10, 100]})
        machine, prefix = SVC(), ""
    else:
        linear = Tuned(Ridge(), {"alpha": [1, 0.01, 10, 100]})
        machine, prefix = SVR(), "regressor__"
        if labels.ndim == 2:
            machine, prefix = MultiOutputRegressor(machine), "regressor__estimator__"
        machine = TransformedTargetRegressor(machine, transformer=StandardScaler())
    grid = {f"{prefix}C": [1, 10, 100], f"{prefix}gamma": ["scale", 0.03, 1]}
    return {"linear": linear, "SVM": Tuned(machine, grid, _MACHINE_ROWS)}


def behind_the_same_steps(
    baselines: Mapping[Any, Any], models: Mapping[Any, Adapter]
) -> dict[Any, Any]:
    """Put each baseline behind each preprocessing among the models. A ``Pipeline`` has its own."""
    first_with: dict[bytes, Any] = {}
    for name, adapter in models.items():
        first_with.setdefault(dill.dumps(adapter.in_place_of_last(None)), name)
    found = {}
    for name, baseline in baselines.items():
        if isinstance(baseline, Pipeline):
            found[name] = baseline
            continue
        for owner in first_with.values():
            own_name = name if len(first_with) == 1 else f"{name}, as {owner}"
            found[own_name] = models[owner].in_place_of_last(baseline)
    return found
