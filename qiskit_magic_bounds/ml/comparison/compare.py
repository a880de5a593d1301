"""Training and certifying several models on the same rows."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

import dill
from numpy.typing import ArrayLike

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.executors import map_each
from qiskit_magic_bounds.common.validation import check_flag
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.copying import copy_model
from qiskit_magic_bounds.ml.certificates.evidence import Request
from qiskit_magic_bounds.ml.comparison.measures import train_and_measure
from qiskit_magic_bounds.ml.comparison.table import Comparison
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.report.options import Options


def compare(
    models: Mapping[str, Any],
    X: ArrayLike,
    y: ArrayLike | None,
    *,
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
    model gets a row with the reason, and loses no other row.

    Args:
        models: The candidates by name, as :func:`fit_certified` takes them. They are not changed.
        X: The samples, a row each.
        y: Their labels. A classifier with one output takes only the labels -1 and +1.
        delta: The probability with which any of the bounds may fail.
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
    work = costs.COMPARISON if budget is None else budget
    job = partial(
        train_and_measure,
        sample=Sample.read(X, y),
        request=Request(
            TaskOptions(task, loss, label_range), Options(delta=delta, seed=seed, budget=work)
        ),
        tried=len(models),
        trust_rows=check_flag("trust_rows", trust_rows),
    )
    copies = map_each(lambda model: copy_model(model)[0], list(models.values()), None, "Copying")
    outcomes = dict(zip(models, copies, strict=True))
    ready = {name: c for name, c in outcomes.items() if not isinstance(c, MagicBoundsError)}
    if executor is None:
        found = map_each(job, list(ready.values()), None, "Training the models")
    else:  # plain pickle cannot send a VQC to another process
        packed = map_each(dill.dumps, list(ready.values()), None, "Copying")
        sent = map_each(partial(_through_dill, job), packed, executor, "Training the models")
        found = [dill.loads(item) if isinstance(item, bytes) else item for item in sent]
    table = Comparison.of(outcomes | dict(zip(ready, found, strict=True)), float(delta))
    if table.refused:
        name, reason = next(iter(table.refused.items()))
        warnings.warn(
            f"{len(table.refused)} of {len(models)} models were refused. {name!r}: {reason}",
            stacklevel=2,
        )
    if table.unreachable:
        name, reason = next(iter(table.unreachable.items()))
        warnings.warn(f"{name!r}: {reason}", stacklevel=2)
    return table


def _through_dill(job: Any, packed: bytes | MagicBoundsError) -> bytes:
    if isinstance(packed, MagicBoundsError):
        raise packed
    return dill.dumps(job(dill.loads(packed)))
