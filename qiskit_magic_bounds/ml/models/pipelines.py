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
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.fitting.splits import Fit
from qiskit_magic_bounds.ml.models.adapter import Adapter, QuantumPart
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

        evidence = replace(_evidence_behind(steps, inner), require_new=require_new)
        return evidence.held_out_only(self.learnt) if self.learnt else evidence

    def fits(self, sample: Sample, request: Request, rng: np.random.Generator) -> list[Fit]:
        fitted, behind = self._fitted_anew(sample)
        return [self._after(fitted, fit) for fit in self.last.fits(behind, request, rng)]

    def admit(self, blank: Sample | None) -> None:
        steps = transformers(self.model)
        require_refittable(steps)
        self.last.admit(None if steps else blank)  # a step may change the number of columns

    def in_place_of_last(self, other: Any) -> Any:
        name, last = self.model.steps[-1][0], self.last.in_place_of_last(other)
        return type(self.model)([*clone(self.model.steps[:-1], safe=False), (name, last)])

    @property
    def num_weights(self) -> int | None:
        return self.last.num_weights

    def all_rows_share(self, sample: Sample, request: Request) -> float:
        if self.learnt:
            return 0.0
        return self.last.all_rows_share(self._fitted_anew(sample)[1], request)

    def fits_on_all_rows(
        self, sample: Sample, request: Request, rng: np.random.Generator, rival: float
    ) -> list[Fit]:
        fitted, behind = self._fitted_anew(sample)
        fits = self.last.fits_on_all_rows(behind, request, rng, rival)
        return [self._after(fitted, fit) for fit in fits]

    def _fitted_anew(self, sample: Sample) -> tuple[list[Any], Sample]:
        return fitted_anew(transformers(self.model), sample)

    def _after(self, fitted: list[Any], fit: Fit) -> Fit:
        """Put newly fitted steps in front of a fit of the last model."""

        def install() -> Any:
            new = dict(zip(map(id, transformers(self.model)), fitted, strict=True))
            self.model.steps = [(name, new.get(id(step), step)) for name, step in self.model.steps]
            return fit.install()

        def evidence(sample: Sample) -> Evidence:
            return _evidence_behind(fitted, fit.evidence(_behind(fitted, sample)))

        return replace(fit, evidence=evidence, install=install)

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


def _evidence_behind(steps: Sequence[Any], inner: Evidence) -> Evidence:
    """Let the evidence on the last model take other rows as the pipeline does."""
    return replace(inner, runs_on=lambda some: inner.runs_on(_behind(steps, some)))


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


def _behind(steps: Sequence[Any], sample: Sample) -> Sample:
    """Pass rows through some fitted steps, and refuse steps that mix the rows of a batch."""
    try:
        whole = _through(steps, sample.x)
        row_by_row = is_row_by_row(partial(_through, steps), sample.x, whole)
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
    return sample.with_rows(whole)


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
