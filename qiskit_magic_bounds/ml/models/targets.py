"""scikit-learn's ``TransformedTargetRegressor``, the sound way to scale labels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.preprocessing import FunctionTransformer

from qiskit_magic_bounds.ml.acceleration.copying import copy_model
from qiskit_magic_bounds.ml.certificates.evidence import Request
from qiskit_magic_bounds.ml.models.adapter import QuantumPart
from qiskit_magic_bounds.ml.models.predictors import Predictor, require_refittable
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows


class ScaledTargets(Predictor):
    """A regressor on scaled labels. Its risk is that of its predictions, in the labels' units."""

    trains_kernel = True

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, TransformedTargetRegressor) and model.regressor is not None

    def admit(self, blank: Sample | None) -> None:
        functions = FunctionTransformer(self.model.func, self.model.inverse_func)
        require_refittable([self.model.transformer, functions])
        self.adapt(self.model.regressor).admit(blank)

    def fresh_copy(self) -> Any:
        return copy_model(self.model)[0]

    def fit(self, twin: Any, sample: Sample, request: Request, rng: np.random.Generator) -> None:
        """Fit the scaler, and then train the regressor as it would be trained on its own."""
        regressor, twin.regressor = twin.regressor, DummyRegressor()
        super().fit(twin, sample, request, rng)
        twin.regressor, twin.regressor_ = regressor, copy_model(regressor)[0]
        # The range is in the labels' own units, and training does not need it.
        own = replace(request, task=replace(request.task, task="regression", label_range=None))
        self.adapt(twin.regressor_).fits(_scaled(twin, sample), own, rng)[0].install()

    def quantum_part(self, sample: Sample | None) -> QuantumPart:
        fitted = self.model
        if sample is not None and sample.y is not None:
            if not hasattr(fitted, "transformer_"):
                fitted = clone(self._on(DummyRegressor())).fit(sample.x, sample.labels)
            sample = _scaled(fitted, sample)
        inner = getattr(self.model, "regressor_", self.model.regressor)
        part = self.adapt(inner).quantum_part(sample)
        return replace(part, learnt="the labels' scaler may have been fitted on these rows")

    def in_place_of_last(self, other: Any) -> Any:
        return self._on(self.adapt(self.model.regressor).in_place_of_last(other))

    @property
    def num_weights(self) -> int | None:
        return self.adapt(self.model.regressor).num_weights

    def void_rows(self, sample: Sample, held: Sample | None = None) -> VoidRows:
        return self.adapt(self.model.regressor).void_rows(sample, held)

    def _on(self, regressor: Any) -> Any:
        """Give the same scaling, unfitted, of another regressor."""
        settings = self.model.get_params(deep=False) | {"regressor": regressor}
        return TransformedTargetRegressor(**settings)


def _scaled(fitted: Any, sample: Sample) -> Sample:
    scaled = fitted.transformer_.transform(sample.labels.reshape(len(sample), -1))
    return Sample.read(sample.x, np.reshape(scaled, sample.labels.shape))
