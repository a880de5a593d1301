"""Pipelines, and what their steps have learnt from the rows besides the model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.fitting.splits import FRACTIONS, Candidate, Learner, Split
from qiskit_magic_bounds.ml.models.adapter import Adapter, QuantumPart, Request
from qiskit_magic_bounds.ml.models.predictors import is_frozen, require_refittable
from qiskit_magic_bounds.ml.reading.tables import Sample, count_rows, to_numpy
from qiskit_magic_bounds.ml.training_set.verification import is_row_by_row
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows, find_void_rows

# Steps whose fit learns nothing but the number of columns.
_STATELESS = (
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
)


class Steps(Adapter):
    """A ``Pipeline``, of scikit-learn or of imbalanced-learn."""

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, Pipeline)

    def __init__(self, model: Any, adapt: Callable[[Any], Adapter]) -> None:
        super().__init__(model, adapt)
        self.last = adapt(model.steps[-1][1])

    @property
    def learnt(self) -> str:
        """Name a step that may depend on the rows; empty if there is none."""
        step = next(filter(learns, transformers(self.model)), None)
        if step is None:
            return ""
        return f"the Pipeline's {type(step).__name__} may have been fitted on these rows"

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        steps = transformers(self.model)
        inner = self.last.evidence(_behind(steps, sample), request)

        def require_new(held: Sample) -> None:
            inner.require_new(_behind(steps, held))
            if not self.learnt or sample.y is None:
                return
            both = _joined(sample, held)
            if _reproduces(steps, both, sample.x) and not _reproduces(steps, sample, sample.x):
                raise MagicBoundsError(
                    "The Pipeline's steps were fitted on the held-out rows too, so their bound "
                    "would be false. Fit the whole Pipeline on the training rows alone."
                )

        evidence = replace(
            inner,
            losses_on=lambda some: inner.losses_on(_behind(steps, some)),
            require_new=require_new,
        )
        return evidence.held_out_only(self.learnt) if self.learnt else evidence

    def learner(self, sample: Sample, request: Request, rng: np.random.Generator) -> Learner:
        return PipelineLearner(
            self.model, sample, lambda rows: self.last.learner(rows, request, rng)
        )

    def quantum_part(self, sample: Sample | None) -> QuantumPart:
        if sample is not None:
            steps = transformers(self.model)
            try:
                sample = _behind(steps, sample)
            except MagicBoundsError:  # it is not fitted, so take the rows that fit would pass on
                sample = fitted_anew(steps, sample)[1]
        part = self.last.quantum_part(sample)
        return replace(part, learnt=self.learnt or part.learnt)

    def void_rows(self, sample: Sample, held: Sample | None = None) -> VoidRows:
        """Look behind the first steps that learn nothing too: their numbers may be the rows'."""
        void = super().void_rows(sample, held)
        if fixed := list(takewhile(lambda step: not learns(step), transformers(self.model))):
            fixed = fitted_anew(fixed, sample)[0]
            void |= find_void_rows(_behind(fixed, sample), held and _behind(fixed, held))
        return void

    def saved_state(self) -> Callable[[], None]:
        own, last = super().saved_state(), self.last.saved_state()

        def put_back() -> None:
            own()
            last()

        return put_back


class PipelineLearner:
    """Fits a pipeline's steps on the training part alone, and then trains its last model.

    Args:
        pipeline: The pipeline.
        sample: The rows and their labels.
        learner_for: Gives the last model's learner, for the rows that reach it.
    """

    def __init__(
        self, pipeline: Pipeline, sample: Sample, learner_for: Callable[[Sample], Learner]
    ) -> None:
        self._pipeline, self._sample, self._learner_for = pipeline, sample, learner_for
        self._steps = transformers(pipeline)
        require_refittable(self._steps)
        self.all_rows_share = 0.0
        if not any(map(learns, self._steps)):
            self._fixed = fitted_anew(self._steps, sample)[0]
            self._on_all = learner_for(_behind(self._fixed, sample))
            self.all_rows_share = self._on_all.all_rows_share

    def on_split(self, split: Split, share: float, delta: float) -> Candidate | None:
        """Fit the steps and the model on one part."""
        try:
            fitted, trained_on = fitted_anew(self._steps, self._sample.take(split.training))
        except MagicBoundsError:
            if len(split.training) >= max(FRACTIONS) * len(self._sample):
                raise
            return None  # a larger part may have enough rows, of a rare class too
        rows = _behind(fitted, self._sample)
        if any(map(resamples, fitted)):
            # The resampled rows train. They go after the others, whose positions stay as they are.
            split = replace(split, training=len(rows) + np.arange(len(trained_on)))
            rows = _joined(rows, trained_on)
        return self._with(fitted, self._learner_for(rows).on_split(split, share, delta))

    def on_all_rows(self, share: float, delta: float, rival: float) -> Candidate | None:
        """Train the model on all rows, behind steps that learn nothing."""
        return self._with(self._fixed, self._on_all.on_all_rows(share, delta, rival))

    def _with(self, fitted: list[Any], candidate: Candidate | None) -> Candidate | None:
        if candidate is None:
            return None

        def install() -> Any:
            new = dict(zip(map(id, self._steps), fitted, strict=True))
            self._pipeline.steps = [(name, new.get(id(s), s)) for name, s in self._pipeline.steps]
            return candidate.install()

        return replace(candidate, install=install)


def _behind(steps: Sequence[Any], sample: Sample) -> Sample:
    return sample.with_rows(transform(steps, sample.x))


def _joined(first: Sample, second: Sample) -> Sample:
    x, y = (
        np.concatenate([np.asarray(to_numpy(table)) for table in tables])
        for tables in ((first.x, second.x), (first.y, second.y))
    )
    return Sample.read(x, y)


def transformers(pipeline: Pipeline) -> list[Any]:
    """Give the steps before the last, without those that do nothing."""
    return [step for _, step in pipeline.steps[:-1] if step not in (None, "passthrough")]


def resamples(step: Any) -> bool:
    """Tell whether a step is a sampler of imbalanced-learn, which acts only during ``fit``."""
    return hasattr(step, "fit_resample")


def learns(step: Any) -> bool:
    """Tell whether fitting a step may make it depend on the rows."""
    if isinstance(step, Pipeline):
        return any(learns(inner) for _, inner in step.steps if inner not in (None, "passthrough"))
    return type(step) not in _STATELESS or is_frozen(step)


def transform(steps: Sequence[Any], x: Any) -> Any:
    """Pass rows through some fitted steps, and refuse steps that mix the rows of a batch."""
    try:
        whole = _through(steps, x)
        row_by_row = is_row_by_row(partial(_through, steps), x, whole)
    except NotFittedError:
        raise MagicBoundsError("The Pipeline is not fitted. Call fit first.") from None
    except (TypeError, ValueError, KeyError) as error:
        raise MagicBoundsError(
            f"The Pipeline fails on X: {error}. Pass X as fit takes it."
        ) from error
    if not row_by_row:
        raise MagicBoundsError(
            "A step of the Pipeline treats a row alone otherwise than in a batch, so the model is "
            "no function of one row. Use a fitted scaler, such as MinMaxScaler, in its place."
        )
    return whole


def _through(steps: Sequence[Any], x: Any) -> Any:
    for step in steps:
        if not resamples(step):
            x = step.transform(x)
    return np.asarray(to_numpy(x))


def fitted_anew(steps: Sequence[Any], sample: Sample) -> tuple[list[Any], Sample]:
    """Fit a fresh copy of each step in turn; give them, and what the last model would train on."""
    fitted, x, y = [], sample.x, sample.y
    try:
        for step in steps:
            fitted.append(clone(step))
            if resamples(step):
                x, y = fitted[-1].fit_resample(x, y)
            else:
                x = fitted[-1].fit_transform(x, y)
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise MagicBoundsError(
            f"The Pipeline's steps cannot be fitted on {count_rows(x)} of the rows: {error}. Pass "
            "more rows, or call certify() with holdout=."
        ) from error
    return fitted, Sample.read(x, y)


def _reproduces(steps: Sequence[Any], sample: Sample, probe: Any) -> bool:
    """Tell whether a fit on ``sample`` gives the steps as they are. Frozen ones are fitted too."""
    thawed = [s.estimator if type(s).__name__ == "FrozenEstimator" else s for s in steps]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            again = _through(fitted_anew(thawed, sample)[0], probe)
    except (MagicBoundsError, ValueError):
        return False
    return bool(np.allclose(again, _through(steps, probe), rtol=1e-9, atol=1e-12))
