"""Torch modules in which classical layers surround the network."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.case import read_holdout
from qiskit_magic_bounds.ml.certificate import Certificate, Guarantee
from qiskit_magic_bounds.ml.guarantees import holdout_bound
from qiskit_magic_bounds.ml.labels import read_labels
from qiskit_magic_bounds.ml.network import read_network
from qiskit_magic_bounds.ml.statements import assumptions_of_loss
from qiskit_magic_bounds.ml.subject import Subject, plain, read_rows
from qiskit_magic_bounds.ml.tasks import Classification, TaskOptions, read_task, require_within_cap
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.report.options import Options

#: Why the theorems stop at the quantum part.
HYBRID = (
    "the model is a hybrid, and classical layers that also train are outside these theorems, so "
    "only the quantum part is bounded, on inputs that are fixed"
)

_MOST_OUTPUTS = 16


def certify_hybrid(
    subject: Subject, x: Any, y: Any, holdout: Any, task_options: TaskOptions, options: Options
) -> Certificate:
    """Bound the quantum part's complexity, and the whole model's risk on held-out rows only."""
    network, weights = read_network(subject.qnn), subject.weights()
    assert weights is not None
    if network.readout and network.readout.pooled:
        raise MagicBoundsError(
            "The module's SamplerQNN gives every row of a batch the average over the batch, so no "
            "guarantee holds for it. Name its classical register 'meas', as measure_all() does."
        )
    rows = read_rows(x, None)
    labels = read_labels(y, len(rows))
    outputs = _module_outputs(subject, rows)
    unknown = np.full((outputs.shape[1], 2), math.nan)
    task = read_task(subject, labels, unknown, 0.0, task_options)
    require_within_cap(task, outputs, "training")
    risk = task.cap * float(task.losses(outputs).mean())
    found = {"trivial": Guarantee("trivial", task.cap, risk, weights, 0.0, "the largest loss")}
    skipped = {
        "code, margin, magic": f"{HYBRID}. Pass holdout= for the whole model. If the classical "
        "layers never saw these rows, certify the TorchConnector on the features that they give"
    }
    if holdout is not None:
        held, held_labels = read_holdout(holdout, rows, None)
        held_task, held_outputs = task.on(held_labels), _module_outputs(subject, held)
        require_within_cap(held_task, held_outputs, "held-out")
        losses = held_task.losses(held_outputs)
        binary = isinstance(task, Classification)
        bound, detail = holdout_bound(losses, task.cap, options.delta, binary=binary)
        found["holdout"] = Guarantee(
            "holdout", task.cap * bound, risk, weights, options.delta, detail
        )
    counted = Options(
        num_samples=len(rows), weight_range=options.weight_range, budget=options.budget
    )
    complexity = tuple(
        network.report(network.observable(j), counted).best
        for j in range(min(network.num_outputs, _MOST_OUTPUTS))
    )
    assumptions = (
        "The held-out samples are independent, come from the distribution of future ones, and "
        "played no part in training or in choosing the model.",
        "The module is in eval mode, and treats each row of a batch on its own.",
        *assumptions_of_loss(task),
    )
    return Certificate(found, skipped, task.risk, options.delta, len(rows), assumptions, complexity)


def _module_outputs(subject: Subject, rows: Floats) -> Floats:
    """Run a copy of the module, one row at a time: many hybrids are written for no more."""
    import torch

    try:
        module = copy.deepcopy(subject.model).eval()
        like = next(module.parameters())
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            batch = torch.as_tensor(rows, dtype=like.dtype, device=like.device)
            return np.array([plain(module(row[None])).ravel() for row in batch], dtype=float)
    except Exception as error:
        raise MagicBoundsError(
            f"The torch module fails on a row of shape {rows.shape[1:]}: {error}. Pass X as the "
            "module takes it, with the samples along the first axis."
        ) from error
