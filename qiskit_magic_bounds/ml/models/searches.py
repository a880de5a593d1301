"""scikit-learn's searches over the settings of a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.models.adapter import QuantumPart
from qiskit_magic_bounds.ml.models.predictors import Predictor
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows


class Search(Predictor):
    """A ``GridSearchCV``, a ``RandomizedSearchCV`` or anything like them."""

    @staticmethod
    def takes(model: Any) -> bool:
        return all(hasattr(model, name) for name in ("estimator", "refit", "cv"))

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        if not hasattr(self.model, "best_estimator_"):
            raise MagicBoundsError("The search has no best_estimator_. Fit it, with refit=True.")
        evidence = self.adapt(self.model.best_estimator_).evidence(sample, request)
        if type(self.model) not in (GridSearchCV, RandomizedSearchCV):
            return evidence.held_out_only("the search may have chosen its candidates by these rows")
        count = len(self.model.cv_results_["params"])
        methods = {name: (share / count, own) for name, (share, own) in evidence.methods.items()}
        note = f"The bounds from the training rows cover all {count} candidates of the search."
        return replace(evidence, methods=methods, assumptions=(*evidence.assumptions, note))

    def admit(self, blank: Sample | None) -> None:
        if isinstance(self.model.cv, list | tuple):
            raise MagicBoundsError(
                "The search lists its folds, which index all rows, but it runs on a part of them. "
                "Pass cv= as a number or a splitter, such as KFold(5)."
            )
        super().admit(blank)

    def in_place_of_last(self, other: Any) -> Any:
        return self.adapt(self.model.estimator).in_place_of_last(other)

    @property
    def num_weights(self) -> int | None:
        return self.quantum_part(None).adapter.num_weights

    def quantum_part(self, sample: Sample | None) -> QuantumPart:
        inner = getattr(self.model, "best_estimator_", self.model.estimator)
        part = self.adapt(inner).quantum_part(sample)
        return replace(part, learnt=part.learnt or "the search chooses a model by these rows")

    def void_rows(self, sample: Sample, held: Sample | None = None) -> VoidRows:
        return self.adapt(self.model.estimator).void_rows(sample, held)
