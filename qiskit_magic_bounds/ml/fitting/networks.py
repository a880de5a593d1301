"""Training a network from many random starts at once, on a smooth stand-in for its loss."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import gaussian_error, kl_inverse
from qiskit_magic_bounds.bounds.certificates.weight_prior import MAX_LEVEL
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.estimate.batched_lbfgs import ascend
from qiskit_magic_bounds.ml.certificates.weight_search import CHAINS, anneal
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.training_set.labelled_model import LabelledModel
from qiskit_magic_bounds.ml.training_set.losses import Classification
from qiskit_magic_bounds.ml.training_set.verification import evenly_spaced
from qiskit_magic_bounds.simulate.simulator import Simulator

_MOST_STARTS, _STEPS, _MOVES_PER_WEIGHT = 16, 40, 25
# The logistic loss is steepest over this share of the outputs' range, which is the noise of 64
# shots, and then over this share of the mean margin.
_RANGE_SHARE, _MARGIN_SHARE = 1 / 8, 1 / 4
# The work of a gradient, in units of that of the outputs, and the fewest rows worth training on.
_GRADIENT_PASSES, _FEWEST_ROWS = 4, 32


class _OwnNetwork:
    """The user's own ``forward`` and ``backward``, in place of a ``Simulator``."""

    def __init__(self, qnn: Any, rows: Floats) -> None:
        self._qnn, self._rows = qnn, rows

    def on(self, rows: Floats) -> _OwnNetwork:
        return _OwnNetwork(self._qnn, rows)

    def work(self, count: int) -> float:
        return math.inf  # so that as few calls as possible are made

    def values(self, weights: Floats, *, strict: bool) -> Floats:
        found = [to_numpy(self._qnn.forward(self._rows, w)) for w in weights]
        return np.reshape(found, (len(weights), len(self._rows), -1))

    def weighted(self, weights: Floats, factors: Floats, *, strict: bool) -> tuple[None, Floats]:
        found = [to_numpy(self._qnn.backward(self._rows, w)[1]) for w in weights]
        return None, np.einsum("wskp,wsk->wp", np.reshape(found, (*factors.shape, -1)), factors)


class Trainer:
    """Trains a network on the rows of ``labelled``, and sees no others.

    Attributes:
        labelled: The model and its training rows.
        spent: The work that training has taken on the simulator so far.
    """

    def __init__(self, labelled: LabelledModel) -> None:
        self.labelled, self.spent = labelled, 0.0

    @cached_property
    def engine(self) -> Simulator | _OwnNetwork:
        """What guides training: the simulator, even without the noise, or else the network."""
        labelled, network = self.labelled, self.labelled.network
        found = None
        if not network.rewritten:
            found = labelled.simulation
            found = found or network.simulator(labelled.rows, costs.SIMULATION, noiseless=True)
        return found or _OwnNetwork(labelled.user_model.qnn, labelled.rows)

    def work(self, count: int) -> float:
        """Give the work of the losses of ``count`` weight vectors."""
        return self.engine.work(count) + count * self.labelled.loss_work

    def on(self, sample: Sample) -> Trainer:
        """Give the same network on other rows."""
        other = Trainer(self.labelled.on(sample))
        other.engine = self.engine.on(other.labelled.rows)
        return other

    def affordable(self, work: float) -> Trainer:
        """Thin out the rows, if even the shortest training on all would take more than ``work``."""
        rows, labels = self.labelled.rows, self.labelled.labels
        shortest = 2 * _STEPS * _GRADIENT_PASSES * self.work(1)
        some = evenly_spaced(len(rows), max(_FEWEST_ROWS, int(len(rows) * work / shortest)))
        return self.on(Sample.read(rows[some], labels[some]))

    def train(self, work: float, rng: np.random.Generator) -> Floats:
        """Give the best of the weights that some random starts end at, within about ``work``."""
        network, task = self.labelled.network, self.labelled.task
        gradients = work / (_GRADIENT_PASSES * self.work(_MOST_STARTS) / _MOST_STARTS)
        count = int(np.clip(gradients / (2 * _STEPS), 1, _MOST_STARTS))
        steps = int(np.clip(gradients / (2 * count), _STEPS, 3 * _STEPS))
        # Every other start is near the identity, where a wide circuit still has gradients.
        spreads = np.where(np.arange(count) % 2, math.pi, 0.3)[:, None]
        points = spreads * rng.uniform(-1, 1, (count, len(network.weights)))
        width = _RANGE_SHARE * float(np.abs(network.output_ranges).max())
        points = self._descend(points, _STEPS if count > 3 else steps, width)
        points = points[: math.ceil(count / 3)]
        if not isinstance(task, Classification):
            return self.labelled.representable(self._descend(points, steps, width)[0])
        # Small outputs classify as well as large ones, unless noise overturns their margins.
        margins = task.margins(self.engine.values(points[:1], strict=False))
        typical = np.abs(np.ma.masked_invalid(margins)).mean() or 0.0
        noise = network.noise
        spread = noise.deviation + (noise.shots**-0.5 if noise.shots else 0.0)
        narrow = min(width, max(_MARGIN_SHARE * typical, spread, 1e-9))
        ends = np.concatenate((self._descend(points, steps, narrow), points))
        return self.labelled.representable(self._largest_margins(task, ends, width))

    def _largest_margins(self, task: Classification, ends: Floats, width: float) -> Floats:
        """Of the fits that are as good as the first, give that which best withstands some noise.

        The rows cannot tell errors apart that are within half of their standard error.
        """
        outputs, count = self.engine.values(ends, strict=False), len(self.labelled.rows)
        errors = task.expected(outputs, self.labelled.network.noise) @ task.row_weights / count
        allowed = errors[0] + math.sqrt(max(errors[0], 1 / count) / count) / 2
        blurred = gaussian_error(task.margins(outputs)[..., None], width) @ task.row_weights
        # An error without noise counts double, since that is what the bound pays for.
        scores = 2 * errors + np.nan_to_num(blurred) / count
        return ends[np.argmin(np.where(errors <= allowed, scores, np.inf))]

    def _descend(self, points: Floats, steps: int, width: float) -> Floats:
        """Minimise the smooth loss from each point. Give the ends, the best one first."""
        shares = self.labelled.task.row_weights / len(self.labelled.rows)

        def objective(at: Floats, which: Indices) -> tuple[Floats, Floats]:
            means, gradients = np.empty(len(at)), np.empty_like(at)
            for some in self.labelled.batches(len(at)):
                outputs = self.engine.values(at[some], strict=False)
                losses, slopes = self.labelled.task.smooth(outputs, width)
                means[some] = losses @ shares
                factors = np.nan_to_num(slopes) * shares[:, None]
                _, gradients[some] = self.engine.weighted(at[some], factors, strict=False)
            if isinstance(self.engine, Simulator):
                self.spent += _GRADIENT_PASSES * self.work(len(at))
            return -means, -gradients

        found, values = ascend(objective, points, steps)
        return found[np.argsort(-values)]

    def shorten(self, start: Floats, nats: float, work: float, rng: np.random.Generator) -> Floats:
        """Give weights near ``start`` with a small ``code`` bound, at a confidence of ``nats``."""
        labelled, code = self.labelled, self.labelled.code

        def score(words: Floats) -> Floats:
            risks, tied = np.empty((2, len(words)))
            for some in labelled.batches(len(words)):
                outputs = self.engine.values(code.weights(words[some]), strict=False)
                risks[some] = labelled.task.expected(outputs, labelled.network.noise).mean(axis=-1)
                tied[some] = labelled.task.doubtful(outputs).any(axis=-1)
            # A word with a tie would be reported with more errors than its user counts.
            return tied + kl_inverse(risks, (code.nats(words) + nats) / len(labelled.rows), 18)

        finest = MAX_LEVEL if isinstance(self.engine, Simulator) else 6
        words = code.words(code.turns(start), np.arange(finest + 1)[:, None])
        moves = int(min(_MOVES_PER_WEIGHT * len(code.live), work / self.work(CHAINS)))
        best = anneal(score, code, words, moves, len(labelled.rows), rng)[0]
        return labelled.representable(code.weights(best))
