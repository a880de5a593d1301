"""Candidates for a network, or for a classifier, a regressor or a torch layer on one."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import kl_inverse, mean_upper
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.weight_search import Scorer, roundings, search
from qiskit_magic_bounds.ml.fitting.splits import Candidate, Split, best_of
from qiskit_magic_bounds.ml.fitting.training import (
    FEWEST_GRADIENTS,
    GRADIENT_PASSES,
    Differentiable,
    OwnNetwork,
    Trainer,
)
from qiskit_magic_bounds.ml.reading.own_work import require_time
from qiskit_magic_bounds.ml.reading.simulation import (
    MANY_OUTPUTS,
    VALUES_AT_ONCE,
    Simulation,
    try_simulation,
)
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.labelled_model import read_labelled
from qiskit_magic_bounds.ml.training_set.labels import distinct, misses_a_class
from qiskit_magic_bounds.ml.training_set.losses import Classification, require_within_range
from qiskit_magic_bounds.ml.training_set.verification import evenly_spaced

_MOST_OUTPUTS = 2**12
# The fewest rows that are worth training on, and the fewest words that a search scores.
_FEWEST_ROWS, _FEWEST_WORDS = 32, 32


class NetworkLearner:
    """Trains on the simulator, or on the network itself where there is none.

    Args:
        user_model: The model.
        sample: The rows and their labels.
        options: The user's choice of loss.
        start: The user's ``weights=``. Only the search on all rows starts there.
        budget: The user's ``budget=``.
        rng: The random numbers of training on all rows.
        encoded_on: The rows from whose labels a classifier takes its classes anew.
    """

    def __init__(
        self,
        user_model: UserModel,
        sample: Sample,
        options: TaskOptions,
        start: Any,
        budget: float | None,
        rng: np.random.Generator,
        encoded_on: Indices | None = None,
    ) -> None:
        self._on_classes_of = partial(
            NetworkLearner, user_model, sample, options, start, budget, rng
        )
        self._encoded_on = encoded_on
        self._user_model, self._rng, self._start = user_model, rng, user_model.weights(start)
        self._work = Budget.from_option(budget, costs.TRAINING).left
        # Some steps cannot shrink with the budget, so a small one does not stop them.
        self._limit, self._spent = max(self._work, costs.TRAINING), 0.0
        if encoded_on is not None:
            self._ready = user_model.ready_for(sample.take(encoded_on))
        elif user_model.weights() is None:
            self._ready = user_model.ready_for(sample)
        else:
            self._ready = user_model
        self._labelled = labelled = read_labelled(self._ready, sample, options, budget=budget)
        if labelled.network.num_outputs > _MOST_OUTPUTS:
            raise MagicBoundsError(
                f"The network has {labelled.network.num_outputs:,} outputs, and fit_certified "
                f"trains at most {_MOST_OUTPUTS:,}. Give it one for each class, as a SamplerQNN's "
                "interpret= and output_shape= do."
            )
        require_within_range(labelled.task, "training")
        self._guide: Simulation | None = None
        if not labelled.network.rewritten:
            noiseless = partial(try_simulation, labelled.network, labelled.rows, costs.SIMULATION)
            self._guide = labelled.simulation or noiseless(noiseless=True)
        labelled.require_time()

    @property
    def all_rows_share(self) -> float:
        """A code for the weights beats a split only if there are very few."""
        if self._user_model.own_predict:
            return 0.0
        if not self._work:  # nothing is trained, and the weights are only rounded
            return 1.0
        return 0.6 if len(self._labelled.code.live) <= 3 else 0.02

    def on_split(self, split: Split, share: float, delta: float) -> Candidate | None:
        """Train on one part, and test on the other."""
        if self._spent >= self._limit:
            return None
        if self._sees_other_classes(split):
            return self._with_classes_of(split, share, delta)
        labelled, guide = self._labelled, self._guide
        trainer = self._trainer(split.training, self._work / 3)
        weights = labelled.representable(trainer.train(len(labelled.network.weights), split.rng))
        self._spent += trainer.spent + guide.work(1) if guide else 0.0
        (losses,) = self._losses(weights[None])
        held, nats = losses[split.held], -math.log(share * delta)
        bound = mean_upper(float(held.mean()), len(held), nats, binary=labelled.counts_errors)
        how = f"after training on the other {len(split.training)}"
        return self._candidate(weights, bound, losses.mean(), share, split, how)

    def _sees_other_classes(self, split: Split) -> bool:
        """Tell whether a class that only the held-out rows have decides what an output means."""
        task, labels = self._labelled.task, self._labelled.labels
        if self._encoded_on is not None or not isinstance(task, Classification):
            return False
        return misses_a_class(self._user_model, task.classes, labels, split.training)

    def _with_classes_of(self, split: Split, share: float, delta: float) -> Candidate | None:
        """Train a classifier on the classes of the training part, if its network allows that."""
        if not self._user_model.task:
            return None  # it has nowhere to keep other classes than those of y
        network = self._labelled.network
        reached = len(network.readout.reached) if network.readout else network.num_outputs
        if reached > len(distinct(self._labelled.labels[split.training])):
            return None  # some output would stand for no class
        return self._on_classes_of(split.training).on_split(split, share, delta)

    def on_all_rows(self, share: float, delta: float, rival: float) -> Candidate | None:
        """Search for weights that fit all rows and have a short code."""
        labelled, guide, start = self._labelled, self._guide, self._start
        code, count, nats = labelled.code, len(labelled.rows), -math.log(share * delta)
        if kl_inverse(0, (nats + len(code.live) / 2) / count) > rival:
            return None  # hardly any useful word is shorter than half a nat a weight
        if self._spent and guide and self._spent + guide.work(_FEWEST_WORDS) > self._limit:
            return None
        if start is None:
            trainer = self._trainer(np.arange(count), self._work / 6)
            start = trainer.train(len(labelled.network.weights), self._rng)
        words = roundings(code, start, 6)[1:]
        if guide is not None:
            score = Scorer(code, guide, labelled.task, labelled.network.noise, nats)
            best = search(score, start, self._work / 6, self._rng)
            words = best[None] if labelled.faithful else np.vstack((best, words[3]))
        weights = labelled.representable(code.weights(words))
        if labelled.faithful:
            errors = self._losses(weights).mean(axis=1)
        else:  # the simulation, if there is one, was only a guide, so the model itself picks
            errors = np.array([labelled.losses(labelled.outputs(own)).mean() for own in weights])
        lengths = code.nats(words) + nats
        pick, bound = best_of(errors, count, lengths, binary=labelled.counts_errors)
        return self._candidate(weights[pick], bound, errors[pick], share)

    def _trainer(self, rows: Any, work: float) -> Trainer:
        labelled, network = self._labelled, self._labelled.network
        size = np.abs([*map(network.output_range, range(network.num_outputs))]).max()
        rows = self._affordable(rows)
        task = labelled.task.on(labelled.labels[rows])
        trainer = partial(
            Trainer, self._network(labelled.rows[rows]), task, float(size), network.noise, work
        )
        if network.num_outputs <= MANY_OUTPUTS:
            return trainer()
        return trainer(max(1, VALUES_AT_ONCE // (len(rows) * network.num_outputs)))

    def _affordable(self, rows: Indices) -> Indices:
        """Thin out the training rows, if even the shortest training on all would take too long."""
        labelled, fewest = self._labelled, min(len(rows), _FEWEST_ROWS)
        if self._guide:
            each = GRADIENT_PASSES * self._guide.work(1) / len(labelled.rows)
        else:  # the parameter-shift rule runs two circuits for each weight
            each = (1 + 2 * len(labelled.network.weights)) * labelled.row_work
        how = "" if self._guide else " with its own backward()"
        require_time(
            FEWEST_GRADIENTS * each * fewest,
            labelled.budget,
            f"Training on as few as {fewest} rows{how}",
            "Pass a model with fewer qubits, gates or weights",
        )
        most = min(self._limit / 3 / (1 + FEWEST_GRADIENTS * each), len(rows))
        return rows[evenly_spaced(len(rows), max(fewest, int(most)))]

    def _network(self, rows: Floats) -> Differentiable:
        return self._guide.on(rows) if self._guide else OwnNetwork(self._ready.qnn, rows)

    def _losses(self, weights: Floats) -> Floats:
        """Give the loss of each weight vector on each row."""
        task, noise = self._labelled.task, self._labelled.network.noise
        network = self._guide or self._network(self._labelled.rows)
        batches = network.batches(len(weights))
        return np.vstack([task.expected(network.outputs(weights[some]), noise) for some in batches])

    def _candidate(
        self,
        weights: Floats,
        bound: float,
        error: float,
        share: float,
        split: Split | None = None,
        how: str = "",
    ) -> Candidate:
        def install() -> Floats | None:
            if self._ready is not self._user_model:
                vars(self._user_model.model).update(vars(self._ready.model))
            self._user_model.store(weights)
            return weights if self._user_model.weights() is None else None

        task, held = self._labelled.task, split.held if split else None
        return Candidate(
            bound, float(error), task.guess / task.cap, install, float(share), held, how
        )
