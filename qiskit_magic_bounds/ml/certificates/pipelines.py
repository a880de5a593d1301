"""scikit-learn's pipelines and searches: what they have learnt from the rows besides the model."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.reading.user_model import to_numpy
from qiskit_magic_bounds.ml.training_set.tables import count_rows, take
from qiskit_magic_bounds.ml.training_set.verification import evenly_spaced
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows, find_void_rows

# Steps whose fit learns nothing but the number of columns.
_STATELESS = (
    preprocessing.Binarizer,
    preprocessing.FunctionTransformer,
    preprocessing.Normalizer,
    preprocessing.PolynomialFeatures,
)


def is_search(model: Any) -> bool:
    """Tell whether ``model`` is one of scikit-learn's searches over parameters."""
    return hasattr(model, "estimator") and hasattr(model, "refit") and hasattr(model, "cv")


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


def is_frozen(step: Any) -> bool:
    """Tell whether a step holds something fitted that its own ``fit`` leaves as it is."""
    if type(step).__name__ == "FrozenEstimator":
        return True
    if isinstance(step, preprocessing.FunctionTransformer):
        return any(map(_holds_estimator, (step.func, *(step.kw_args or {}).values())))
    inner = step.get_params(deep=True).values() if hasattr(step, "get_params") else ()
    return any(is_frozen(part) for part in inner if isinstance(part, BaseEstimator))


def _holds_estimator(thing: Any, depth: int = 3) -> bool:
    """Tell whether ``thing`` is an estimator, or a function that refers to one."""
    if isinstance(thing, BaseEstimator):
        return True
    if isinstance(thing, partial):
        parts = [thing.func, *thing.args, *thing.keywords.values()]
    elif inspect.isfunction(thing):
        seen = inspect.getclosurevars(thing)
        parts = [*seen.nonlocals.values(), *seen.globals.values(), *(thing.__defaults__ or ())]
    else:
        parts = [thing.__self__] if inspect.ismethod(thing) else []
    return depth > 0 and any(_holds_estimator(part, depth - 1) for part in parts)


def transform(steps: Sequence[Any], x: Any) -> Any:
    """Pass rows through some fitted steps, and refuse steps that mix the rows of a batch."""
    some = evenly_spaced(count_rows(x), 4)
    try:
        whole, *alone = (
            _through(steps, part) for part in (x, *(take(x, some[[j]]) for j in range(len(some))))
        )
    except NotFittedError:
        raise MagicBoundsError("The Pipeline is not fitted. Call fit first.") from None
    except (TypeError, ValueError, KeyError) as error:
        raise MagicBoundsError(
            f"The Pipeline fails on X: {error}. Pass X as fit takes it."
        ) from error
    if not np.allclose(np.vstack(alone), whole[some], atol=1e-6):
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


def fitted_anew(steps: Sequence[Any], x: Any, y: Any) -> list[Any]:
    """Fit a fresh copy of each step on what the ones before it give."""
    fitted = []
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
    return fitted


def void_rows_of(model: Any, x: Any, y: Any, held: tuple[Any, Any] | None = None) -> VoidRows:
    """Check the rows as they are given, and behind a pipeline's first steps that learn nothing.

    The numbers in such a step may have been taken from the rows.
    """
    if is_search(model):
        return void_rows_of(model.estimator, x, y, held)
    void = find_void_rows(x, y, held)
    steps = transformers(model) if isinstance(model, Pipeline) else []
    if fixed := list(takewhile(lambda step: not learns(step), steps)):
        fixed = fitted_anew(fixed, x, y)
        held = held and (transform(fixed, held[0]), held[1])
        void |= find_void_rows(transform(fixed, x), y, held)
    return void


def wrapped_evidence(model: Any, x: Any, y: Any, inner: Callable[[Any, Any], Evidence]) -> Evidence:
    """Give the evidence for a pipeline or a search, from ``inner(last model, its rows)``."""
    if isinstance(model, Pipeline):
        steps = transformers(model)
        evidence = inner(model.steps[-1][1], transform(steps, x))
        evidence = replace(evidence, read_holdout=partial(_read_holdout, evidence, steps, x, y))
        if name := next((type(step).__name__ for step in steps if learns(step)), None):
            return _held_out_only(
                evidence, f"the Pipeline's {name} may have been fitted on these rows"
            )
        return evidence
    if not hasattr(model, "best_estimator_"):
        raise MagicBoundsError("The search has no best_estimator_. Fit it, with refit=True.")
    evidence = inner(model.best_estimator_, x)
    if type(model) not in (GridSearchCV, RandomizedSearchCV):
        return _held_out_only(evidence, "the search may have chosen its candidates by these rows")
    count = len(model.cv_results_["params"])
    methods = {name: (share / count, method) for name, (share, method) in evidence.methods.items()}
    note = f"The bounds from the training rows cover all {count} candidates of the search."
    return replace(evidence, methods=methods, assumptions=(*evidence.assumptions, note))


def _held_out_only(evidence: Evidence, cause: str) -> Evidence:
    reason = (
        f"{cause}, which no theorem here covers. Pass holdout=, or call fit_certified(), which "
        "fits every step on one part of the rows and certifies on the rest"
    )
    skipped = {**evidence.skipped, **dict.fromkeys(evidence.methods, reason)}
    return replace(evidence, methods={}, skipped=skipped)


def _read_holdout(evidence: Evidence, steps: Sequence[Any], x: Any, y: Any, pair: Any) -> Any:
    """Transform the held-out rows, and refuse them if a step was fitted on them too."""
    found = evidence.read_holdout((transform(steps, pair[0]), pair[1]))
    if any(map(learns, steps)) and y is not None:
        both = [
            np.concatenate((np.asarray(to_numpy(a)), np.asarray(to_numpy(b))))
            for a, b in zip((x, y), pair, strict=True)
        ]
        if _reproduces(steps, both[0], both[1], x) and not _reproduces(steps, x, y, x):
            raise MagicBoundsError(
                "The Pipeline's steps were fitted on the held-out rows too, so their bound would "
                "be false. Fit the whole Pipeline on the training rows alone."
            )
    return found


def _reproduces(steps: Sequence[Any], x: Any, y: Any, probe: Any) -> bool:
    """Tell whether fitting on ``x`` gives the steps as they are. Frozen steps are fitted too."""
    thawed = [s.estimator if type(s).__name__ == "FrozenEstimator" else s for s in steps]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            again = _through(fitted_anew(thawed, x, y), probe)
    except (MagicBoundsError, ValueError):
        return False
    return bool(np.allclose(again, _through(steps, probe), rtol=1e-9, atol=1e-12))
