"""Training and certifying several models on the same rows."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import dill
import numpy as np
from numpy.typing import ArrayLike

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.executors import map_each
from qiskit_magic_bounds.common.validation import check_flag
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.copying import copy_model
from qiskit_magic_bounds.ml.certificates.evidence import Request
from qiskit_magic_bounds.ml.comparison.baselines import behind_the_same_steps, default_baselines
from qiskit_magic_bounds.ml.comparison.measures import Measured, train, train_and_measure
from qiskit_magic_bounds.ml.comparison.table import Comparison
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.reading.qnn import read_network
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.labels import is_one_hot
from qiskit_magic_bounds.ml.training_set.losses import BALANCED, ERROR_RATE
from qiskit_magic_bounds.report.options import Options


def compare(
    models: Mapping[str, Any],
    X: ArrayLike,
    y: ArrayLike | None,
    *,
    baselines: Mapping[str, Any] | None = None,
    delta: float = 0.05,
    trust_rows: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
    task: str | None = None,
    loss: str | None = None,
    label_range: tuple[float, float] | None = None,
    budget: float | None = None,
) -> Comparison:
    """Train and certify a copy of each model, and tabulate what tells them apart.

    Each goes through :func:`fit_certified`, on the same splits and with an equal share of
    ``delta``. So all bounds hold together, and choosing the best costs nothing more. A refused
    model gets a row with the reason, and loses no other row. The classical baselines are trained
    and certified in the same way, and the table ends with whether the best model beats them.

    Args:
        models: The candidates by name, as :func:`fit_certified` takes them. They are not changed.
        X: The samples, a row each.
        y: Their labels. A classifier with one output takes only the labels -1 and +1.
        baselines: Classical models by name; by default a linear model and a support vector
            machine, each tuned on the training part. Each gets the preprocessing of the
            candidates, unless it is a ``Pipeline`` itself. Pass ``{}`` for none.
        delta: The probability with which any of the models' bounds may fail. The baselines'
            bounds, and the advantage, are separate statements with the same probability.
        trust_rows: As for :func:`certify`.
        seed: The seed of the splits and of the training.
        executor: Any ``concurrent.futures.Executor``. By default all work is done in this process.
        task: As for :func:`certify`.
        loss: As for :func:`certify`.
        label_range: As for :func:`certify`.
        budget: The work for each model; ``1e9`` is about a second.

    Returns:
        The table, with the trained copies and their certificates.

    Raises:
        MagicBoundsError: If every model is refused, or their risks are of different kinds.

    >>> import numpy as np
    >>> from qiskit.circuit.library import real_amplitudes, z_feature_map
    >>> from qiskit_machine_learning.algorithms import VQC
    >>> X = np.random.default_rng(0).uniform(0, np.pi, (100, 2))
    >>> models = {
    ...     reps: VQC(feature_map=z_feature_map(2, reps=1), ansatz=real_amplitudes(2, reps=reps))
    ...     for reps in (0, 2)
    ... }
    >>> table = compare(models, X, np.cos(2 * X[:, 1]) > 0, budget=1e9)
    >>> table.best, [row["live_weights"] for row in table.rows()]
    (2, [1, 5])
    """
    if not isinstance(models, Mapping) or not models:
        raise MagicBoundsError(
            "models is not a dictionary of candidates. Pass one such as {'deep': a, 'shallow': b}."
        )
    if not isinstance(baselines, Mapping | None):
        raise MagicBoundsError(
            "baselines is not a dictionary. Pass one such as {'forest': RandomForestClassifier()}."
        )
    sample, work = Sample.read(X, y), costs.COMPARISON if budget is None else budget
    options = Options(delta=delta, seed=seed, budget=work)
    request = Request(TaskOptions(task, loss, label_range), options)
    shared = {"trust_rows": check_flag("trust_rows", trust_rows), "executor": executor}
    admitted = _admit(models, sample)
    outcomes = _train_each(train_and_measure, admitted, sample, request, **shared)
    table = Comparison.of(outcomes, float(delta))
    if not table.certificates:
        name, reason = next(iter(table.refused.items()))
        raise MagicBoundsError(f"Every model was refused. {name!r}: {reason}")
    if y is not None and (baselines is None or baselines):
        adapters = {name: own for name, own in admitted.items() if isinstance(own, Adapter)}
        sample, request = _for_baselines(sample, request, table, adapters)
        if baselines is None:
            classifies = request.task.task == "classification"
            baselines = default_baselines(sample.labels, classifies=classifies)
        rivals = _admit(behind_the_same_steps(baselines, adapters), sample)
        table = table.against(outcomes, _train_each(train, rivals, sample, request, **shared))
    for kind, own in (("models", table), ("baselines", table.baselines)):
        if own and own.refused:
            name, reason = next(iter(own.refused.items()))
            count = f"{len(own.refused)} of {len(own.columns)} {kind}"
            warnings.warn(f"{count} were refused. {name!r}: {reason}", stacklevel=2)
    if table.unreachable:
        name, reason = next(iter(table.unreachable.items()))
        warnings.warn(f"{name!r}: {reason}", stacklevel=2)
    return table


def _admit(models: Mapping[Any, Any], sample: Sample) -> dict[Any, Adapter | MagicBoundsError]:
    """Copy each model, or refuse it by the shape of the rows alone, so that it needs no delta."""
    blank = None
    with suppress(ValueError):  # rows of different lengths have no shape
        blank = Sample(np.broadcast_to(0.0, np.shape(sample.x)), None, None)

    def admit(model: Any) -> Adapter:
        adapter = adapt(copy_model(model)[0])
        adapter.admit(blank)
        return adapter

    return dict(zip(models, map_each(admit, list(models.values()), None, "Copying"), strict=True))


def _train_each(
    job: Callable[..., Measured],
    admitted: Mapping[Any, Adapter | MagicBoundsError],
    sample: Sample,
    request: Request,
    *,
    trust_rows: Any,
    executor: Any,
) -> dict[Any, Any]:
    """Give the result of ``job``, or the error, for each model."""
    ready = {name: own.model for name, own in admitted.items() if isinstance(own, Adapter)}
    job = partial(job, sample=sample, request=request, tried=len(ready), trust_rows=trust_rows)
    if executor is None:
        found = map_each(job, list(ready.values()), None, "Training the models")
    else:  # plain pickle cannot send a VQC to another process
        packed = map_each(dill.dumps, list(ready.values()), None, "Copying")
        sent = map_each(partial(_through_dill, job), packed, executor, "Training the models")
        found = [dill.loads(item) if isinstance(item, bytes) else item for item in sent]
    return {**admitted, **dict(zip(ready, found, strict=True))}


def _for_baselines(
    sample: Sample, request: Request, table: Comparison, models: Mapping[Any, Adapter]
) -> tuple[Sample, Request]:
    """Write the labels as scikit-learn takes them, and spell out the loss that the models had."""
    risk, labels = table.certificates[table.best].risk, sample.labels
    if risk in (ERROR_RATE, BALANCED):
        sample = Sample.read(sample.x, labels.argmax(axis=1) if is_one_hot(labels) else labels)
        return sample, replace(request, task=replace(request.task, task="classification"))
    limits = request.task.label_range
    if limits is None:  # only networks do without it, and take the range of their outputs
        parts = [adapter.quantum_part(None).adapter for adapter in models.values()]
        ranges = [read_network(p.qnn).output_ranges for p in parts if isinstance(p, UserModel)]
        limits = float(np.vstack(ranges).min()), float(np.vstack(ranges).max())
    loss = "squared_error" if "squared" in risk else "absolute_error"
    task = TaskOptions("regression", loss, limits)
    return Sample.read(sample.x, labels), replace(request, task=task)


def _through_dill(job: Any, packed: bytes | MagicBoundsError) -> bytes:
    if isinstance(packed, MagicBoundsError):
        raise packed
    return dill.dumps(job(dill.loads(packed)))
