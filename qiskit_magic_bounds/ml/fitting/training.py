"""Training a network from many random starts at once, on a smooth stand-in for its loss."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.estimate.batched_lbfgs import ascend
from qiskit_magic_bounds.ml.reading.primitive_noise import PrimitiveNoise
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.ml.training_set.losses import Classification, Task

_MOST_STARTS, _STEPS, _FEWEST_STEPS = 16, 40, 40
# The logistic loss is steepest over this share of the outputs' range, or of the mean margin.
_RANGE_SHARE, _MARGIN_SHARE = 1 / 8, 1 / 4
#: The gradients that training takes however small its work, and the evaluations in each.
FEWEST_GRADIENTS, GRADIENT_PASSES = 2 * _FEWEST_STEPS, 4


class Differentiable(Protocol):
    """A network on fixed rows, with the methods of ``Simulation``."""

    def work(self, count: int) -> float:
        """Give the cost of the outputs for ``count`` weight vectors."""

    def batches(self, count: int) -> Iterator[slice]:
        """Cut ``count`` weight vectors into batches whose outputs are few enough."""

    def outputs(self, weights: Floats) -> Floats:
        """Give the outputs by weight vector, sample and output."""

    def gradients(self, weights: Floats, coefficients: Floats) -> Floats:
        """Give the gradient of the outputs' sum with ``coefficients``."""


class OwnNetwork:
    """The user's own ``forward`` and ``backward``, for a network that cannot be simulated."""

    def __init__(self, qnn: Any, rows: Floats) -> None:
        self._qnn, self._rows = qnn, rows

    def work(self, count: int) -> float:
        """Count every call as costly, so that as few as possible are made."""
        return math.inf

    def batches(self, count: int) -> Iterator[slice]:
        """Take the weight vectors one by one, as the network does."""
        return chunks(count, 1)

    def outputs(self, weights: Floats) -> Floats:
        """Give the outputs by weight vector, sample and output."""
        found = [to_numpy(self._qnn.forward(self._rows, w)) for w in weights]
        return np.reshape(found, (len(weights), len(self._rows), -1))

    def gradients(self, weights: Floats, coefficients: Floats) -> Floats:
        """Give the gradient of the outputs' sum with ``coefficients``."""
        found = [to_numpy(self._qnn.backward(self._rows, w)[1]) for w in weights]
        return np.einsum("wskp,wsk->wp", np.reshape(found, (*coefficients.shape, -1)), coefficients)


class Trainer:
    """Minimises a task's smooth loss on the rows of ``network``, and sees no others.

    Args:
        network: The network on the training rows.
        task: Their loss.
        size: The largest size that an output can have.
        noise: What the primitive adds, which margins have to overcome.
        work: The work that training may take.
        most_vectors: The most weight vectors whose outputs fit in memory together.
    """

    def __init__(
        self,
        network: Differentiable,
        task: Task,
        size: float,
        noise: PrimitiveNoise,
        work: float,
        most_vectors: int = _MOST_STARTS,
    ) -> None:
        self._network, self._task, self._most_vectors = network, task, most_vectors
        self._width = _RANGE_SHARE * size
        self._least_width = noise.deviation + (noise.shots**-0.5 if noise.shots else 0.0)
        #: How many gradients, each for one weight vector, can be afforded.
        self._gradients = work / (GRADIENT_PASSES * network.work(_MOST_STARTS) / _MOST_STARTS)
        #: The work that the gradients have taken so far.
        self.spent = 0.0

    def train(self, num_weights: int, rng: np.random.Generator) -> Floats:
        """Give the best of the weights that some random starts end at."""
        count = int(
            np.clip(self._gradients / (2 * _STEPS), 1, min(_MOST_STARTS, self._most_vectors))
        )
        steps = int(np.clip(self._gradients / (2 * count), _FEWEST_STEPS, 3 * _STEPS))
        # Every other start is near the identity, where a wide circuit still has gradients.
        spreads = np.where(np.arange(count) % 2, math.pi, 0.3)[:, None]
        points = spreads * rng.uniform(-1, 1, (count, num_weights))
        points, losses = self._descend(points, min(steps, _STEPS) if count > 3 else steps)
        points = points[np.argsort(losses)[: math.ceil(count / 3)]]
        if isinstance(self._task, Classification):  # small outputs classify as well as large ones
            margins = self._task.margins(self._network.outputs(points[:1]))
            typical = (
                np.abs(margins[np.isfinite(margins)]).mean() if np.isfinite(margins).any() else 0
            )
            self._width = min(self._width, max(_MARGIN_SHARE * typical, self._least_width, 1e-9))
        points, losses = self._descend(points, steps)
        return points[np.argsort(losses)[0]]

    def _descend(self, points: Floats, steps: int) -> tuple[Floats, Floats]:
        def objective(at: Floats, which: Indices) -> tuple[Floats, Floats]:
            means, gradients = np.empty(len(at)), np.empty_like(at)
            for some in self._network.batches(len(at)):
                losses, slopes = self._task.smooth(self._network.outputs(at[some]), self._width)
                self.spent += GRADIENT_PASSES * self._network.work(len(losses))
                means[some] = losses.mean(axis=1)
                factors = np.nan_to_num(slopes) / losses.shape[1]
                gradients[some] = self._network.gradients(at[some], factors)
            return -means, -gradients

        found, values = ascend(objective, points, steps)
        return found, -values
