"""Torch modules in which classical layers surround the network."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.exceptions import QiskitError

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.certificates.records import SAMPLING, assumptions_of_loss
from qiskit_magic_bounds.ml.reading.own_work import require_time, row_work
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network
from qiskit_magic_bounds.ml.reading.user_model import (
    UserModel,
    copy_module,
    read_rows,
    read_user_model,
    takes_indices,
    to_numpy,
)
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions, read_task
from qiskit_magic_bounds.ml.training_set.holdout import read_holdout
from qiskit_magic_bounds.ml.training_set.labels import read_labels, unreachable_classes
from qiskit_magic_bounds.ml.training_set.losses import Classification, Task, require_within_range
from qiskit_magic_bounds.ml.training_set.verification import (
    POOLED,
    evenly_spaced,
    mismatch,
    random_state_kept,
)
from qiskit_magic_bounds.report.options import Options

#: Why the theorems stop at the quantum part.
HYBRID = (
    "the model is a hybrid, and classical layers that also train are outside these theorems, so "
    "only the quantum part is bounded, on inputs that are fixed"
)

_MOST_OUTPUTS = 16
# The work of one call of a small module, without its circuit.
_MODULE_CALL = 3e5


def hybrid_task(
    user_model: UserModel, labels: NDArray[Any], num_outputs: int, options: TaskOptions
) -> Task:
    """Fix the loss of a module, whose outputs have no known range."""
    return read_task(user_model, labels, np.full((num_outputs, 2), math.nan), 0.0, options)


def hybrid_evidence(
    user_model: UserModel, x: Any, y: Any, task_options: TaskOptions, options: Options
) -> Evidence:
    """Run a module, which only held-out rows can certify, and bound its quantum part."""
    network, weights = read_network(user_model.qnn), user_model.weights()
    assert weights is not None
    if network.readout and network.readout.pooled:
        raise MagicBoundsError(f"No guarantee holds for this module: {POOLED}.")
    rows, whole = read_rows(x, None), takes_indices(user_model.model, x)
    require_module_time(user_model, len(rows), options.budget)
    labels, outputs = read_labels(y, len(rows)), module_outputs(user_model, rows, whole)
    task = hybrid_task(user_model, labels, outputs.shape[1], task_options)
    require_within_range(task, "training", outputs)
    _require_row_by_row(user_model, network, rows, whole)

    def losses_on(held: Floats, held_labels: NDArray[Any]) -> Floats:
        require_module_time(user_model, len(held), options.budget)
        held_task, held_outputs = task.on(held_labels), module_outputs(user_model, held, whole)
        require_within_range(held_task, "held-out", held_outputs)
        return held_task.losses(held_outputs)

    counted = Options(
        num_samples=len(rows), weight_range=options.weight_range, budget=options.budget
    )
    shown = range(min(network.num_outputs, _MOST_OUTPUTS))
    alone = network.rewritten or (network.noise.repeats and not network.noise.exact)
    return Evidence(
        risk=task.risk,
        cap=task.cap,
        guess=task.guess,
        weights=weights,
        rows=rows,
        labels=labels,
        losses=task.losses(outputs),
        binary=isinstance(task, Classification),
        seeded=False,
        losses_on=losses_on,
        read_holdout=lambda pair: read_holdout(pair, rows, labels, None),
        assumptions=(
            *SAMPLING,
            *["The module gets one row a call, since it has a fixed seed or its own network."]
            * alone,
            *filter(None, [network.noise.left_out]),
            *assumptions_of_loss(task),
        ),
        skipped={
            "code, margin, magic": f"{HYBRID}. Pass holdout=, or call fit_certified(). If the "
            "classical layers never saw these rows, certify the TorchConnector on their features"
        },
        unreachable=(
            unreachable_classes(user_model, task.classes, labels)
            if isinstance(task, Classification)
            else ""
        ),
        quantum_complexity=tuple(
            network.report(network.observable(j), counted.divided(len(shown))).best for j in shown
        ),
    )


def require_module_time(user_model: UserModel, rows: int, budget: float | None) -> None:
    """Refuse so many rows that :func:`module_outputs` would take too long."""
    each = _MODULE_CALL + row_work(read_network(user_model.qnn), user_model.primitive)
    what = f"Running the module on {rows:,} rows, one at a time,"
    require_time(rows * each, budget, what, "Pass accelerate(module) or fewer rows")


def module_outputs(user_model: UserModel, rows: Floats, whole: bool) -> Floats:
    """Run a copy of the module, one row at a time: many hybrids are written for no more."""
    try:
        return _run(copy_module(user_model.model).eval(), rows[:, None], user_model, whole)
    except Exception as error:
        raise MagicBoundsError(
            f"The torch module fails on a row of shape {rows.shape[1:]}: {error}. Pass X as the "
            "module takes it, with the samples along the first axis."
        ) from error


def _require_row_by_row(user_model: UserModel, network: Network, rows: Floats, whole: bool) -> None:
    """Refuse a module that, as it stands, does not give each row what it gives that row alone.

    If the primitive is noisy, a fixed function stands in for it, so that shots hide no difference.
    """
    module = copy_module(user_model.model)
    if network.noise.shots or network.noise.deviation or not network.rewritten:
        qnn = read_user_model(module).qnn

        def stand_in(inputs: Floats | None, weights: Floats) -> Floats:
            sums = np.zeros((1, 1)) if inputs is None else inputs.sum(axis=-1, keepdims=True)
            phases = sums * np.arange(1, 1 + network.num_outputs)
            return (0.5 + 0.4 * np.sin(phases)).reshape(-1, *qnn.output_shape)

        machine_learning.raw_forward.set(qnn, stand_in)
    some = rows[evenly_spaced(len(rows), 64)]
    alone = _run(copy_module(module).eval(), some[:, None], user_model, whole)
    for batches in (some[None], some[:, None]):
        try:
            found = _run(module, batches, user_model, whole).reshape(alone.shape)
        except (RuntimeError, ValueError, IndexError, QiskitError):
            continue  # the module does not take batches of this size, so no user passes them
        if not np.allclose(found, alone, rtol=0, atol=1e-4 * np.abs(alone).max(), equal_nan=True):
            cause = "it is in training mode, or mixes the rows of a batch. Call model.eval()"
            raise mismatch(user_model.model, "outputs", cause)


def _run(module: Any, batches: Floats, user_model: UserModel, whole: bool) -> Floats:
    """Give a row of outputs for each batch. With ``whole``, the inputs are passed as integers."""
    import torch

    like = next(module.parameters())
    with (
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
        random_state_kept(user_model.primitive),
    ):
        tensors = torch.as_tensor(
            batches, dtype=torch.long if whole else like.dtype, device=like.device
        )
        return np.array(
            [to_numpy(module(batch).to_dense()).ravel() for batch in tensors], dtype=float
        )
