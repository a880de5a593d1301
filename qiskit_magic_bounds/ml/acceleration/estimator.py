"""Qiskit's classifiers and regressors on a network, as estimators of scikit-learn."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier, TrainableModel
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.copying import copy_model


class _EstimatorMethods:
    """What scikit-learn's pipelines, searches and cross-validation ask of an estimator."""

    original_class: type

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the settings that can be changed after construction."""
        return {name: getattr(self, name) for name in ("optimizer", "initial_point", "warm_start")}

    def __sklearn_is_fitted__(self) -> bool:
        return machine_learning.fit_result(self) is not None

    def __sklearn_clone__(self) -> Any:
        twin = copy_model(self)[0]
        if twin.warm_start and twin.__sklearn_is_fitted__():
            twin.initial_point = None  # a warm start leaves trained weights there
        machine_learning.fit_result.set(twin, None)
        return twin

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return blank_estimator, (self.original_class,), vars(self)

    def __repr__(self) -> str:
        return f"{self.original_class.__name__}()"


class _ClassifierMethods(_EstimatorMethods, ClassifierMixin):
    @property
    def classes_(self) -> NDArray[Any]:
        """The labels that the outputs stand for, once the classifier is fitted."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError("classes_")
        encoder = machine_learning.target_encoder(self)
        if hasattr(encoder, "categories_"):
            return encoder.categories_[0]
        count = self.neural_network.output_shape[0]
        return getattr(encoder, "classes_", np.array([-1, 1]) if count == 1 else np.arange(count))


def make_estimator(model: Any) -> None:
    """Make a classifier or a regressor on a network an estimator. Leave anything else as it is."""
    if isinstance(model, TrainableModel) and not isinstance(model, BaseEstimator):
        model.__class__ = _estimator_class(model.__class__)


def blank_estimator(original: type) -> Any:
    """Give an estimator without any state. Loading a saved model calls this, by this name."""
    return object.__new__(_estimator_class(original))


@cache
def _estimator_class(original: type) -> type:
    if issubclass(original, NeuralNetworkClassifier):
        methods: tuple[type, ...] = (_ClassifierMethods,)
    else:
        methods = _EstimatorMethods, RegressorMixin
    body = {"original_class": original, "__doc__": original.__doc__, "__module__": __name__}
    return type(original.__name__, (original, *methods, BaseEstimator), body)
