"""The search for the weights at which a model correlates best with given signs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.estimate.batched_lbfgs import ascend
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.simulate.simulator import Simulator

#: About how many evaluations of the model one start takes, with its share of the random pool.
EVALUATIONS_PER_START = 170
#: The most starts that are worth making for one draw.
MAX_STARTS = 96

_POOL_PER_START = 20
_VALUES_AT_ONCE = 2**22
# Rounds of successive halving: the share of the starts that go on, and their steps.
_ROUNDS = ((1, 10), (1 / 3, 20), (1 / 10, 60))
_GENERATIONS = 4
_POLISH_STEPS = 150


class WeightCoordinates:
    """Unconstrained coordinates of similar scale, for the weights that can affect the output.

    A weight with a range is ``middle + radius·sin(u / radius)``, so the optimiser cannot leave the
    range, and any other is ``u``. Both are in units in which the weight's fastest gate rotates at
    rate 1.
    """

    def __init__(
        self, simulator: Simulator, num_weights: int, ranges: Mapping[int, tuple[float, float]]
    ) -> None:
        rates: dict[int, list[float]] = {}
        irregular: set[int] = set()
        for step in simulator.steps:
            if isinstance(step.part, Rotation | Evolution):
                size = step.part.size if isinstance(step.part, Evolution) else 1.0
                for weight, rate in step.part.angle.rates(size):
                    rates.setdefault(weight, []).append(rate)
                if isinstance(step.part, Rotation):  # an evolution costs more at large angles
                    irregular.update(step.part.angle.nonlinear)
        self.live = sorted(rates)
        self._middles = np.array([sum(ranges.get(j, (0, 0))) / 2 for j in range(num_weights)])
        self._units = np.array([1 / max(rates[j]) for j in self.live])
        self._limited = np.array([j in ranges for j in self.live], bool)
        self._irregular = np.array([j in irregular for j in self.live], bool) & ~self._limited
        halves = [
            (ranges[j][1] - ranges[j][0]) / 2 if j in ranges else math.pi / min(rates[j])
            for j in self.live
        ]
        self._radii = np.array(halves) / self._units
        self._bends = np.where(self._radii > 0, self._radii, 1.0)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw points. A weight with no period and no range is tried on several scales."""
        uniform = rng.uniform(-1, 1, (count, len(self.live)))
        spread = 10 ** rng.uniform(-1.5, 2.5, (count, 1)).clip(0)
        free = uniform * self._radii * np.where(self._irregular, spread, 1)
        return np.where(self._limited, self._radii * np.arcsin(uniform), free)

    def weights(self, points: Floats) -> Floats:
        """Give all the weights at each point."""
        folded = np.where(self._limited, self._radii * np.sin(points / self._bends), points)
        weights = np.tile(self._middles, (len(points), 1))
        weights[:, self.live] += self._units * folded
        return weights

    def gradient(self, points: Floats, slopes: Floats) -> Floats:
        """Turn gradients in the weights into gradients in the coordinates."""
        stretch = np.where(self._limited, np.cos(points / self._bends) * (self._radii > 0), 1)
        return slopes[:, self.live] * self._units * stretch


class MultistartSearch:
    """Maximises ``|Σ_i signs[d, i]·f(x_i)|`` for each draw ``d``, all draws together.

    One evaluation of the model scores a point for every draw, so each draw starts from the best
    points of a large common pool. Successive halving drops the worse starts. Later generations
    restart from each draw's best point, with some weights drawn anew.
    """

    def __init__(
        self,
        simulator: Simulator,
        domain: WeightCoordinates,
        signs: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._simulator, self._domain, self._signs, self._rng = simulator, domain, signs, rng
        self._draws = np.arange(len(signs))[:, None]
        self._points = np.zeros((len(signs), 1, len(domain.live)))
        self._ways = np.ones((len(signs), 1))
        self._records = np.full((len(signs), 1), -np.inf)

    def run(self, starts: int, advance: Callable[[float], None]) -> Floats:
        """Give the largest value found for each draw. Progress goes to ``advance``, in draws."""
        first = math.ceil(starts / 2)
        pool = self._domain.sample(self._rng, _POOL_PER_START * starts * len(self._signs))
        self._compete(*self._best_of(pool, first))
        advance(0.5 * len(self._signs))
        later = round((starts - first) / _GENERATIONS)
        for _ in range(_GENERATIONS):
            if later:
                self._compete(self._mutants(later), self._ways.repeat(later, axis=1))
            advance(0.1 * len(self._signs))
        records = self._climb(self._points, self._ways, _POLISH_STEPS)[1]
        advance(0.1 * len(self._signs))
        return records[:, 0]

    def _best_of(self, pool: Floats, count: int) -> tuple[Floats, Floats]:
        """Give the best points for each draw, and the sign of each one's correlation."""
        scores = np.empty((len(self._signs), len(pool)))
        for some in chunks(len(pool), _VALUES_AT_ONCE // self._signs.shape[1]):
            values = self._simulator.values(self._domain.weights(pool[some]), strict=False)
            scores[:, some] = self._signs @ values[:, :, 0].T
        ranks = np.nan_to_num(-np.abs(scores), nan=1.0)
        best = np.argpartition(ranks, count - 1, axis=1)[:, :count]
        return pool[best], np.where(scores[self._draws, best] < 0, -1.0, 1.0)

    def _mutants(self, count: int) -> Floats:
        """Copy each draw's best point, with some weights redrawn and the rest jittered."""
        rng, size = self._rng, len(self._domain.live)
        shape = len(self._signs), count, size
        share, start, style = rng.random((3, *shape[:2], 1))
        rank = np.where(
            style < 0.6, (np.arange(size) / max(size, 1) - start) % 1, rng.random(shape)
        )
        fresh = self._domain.sample(rng, shape[0] * count).reshape(shape)
        return np.where(rank < 0.15 + 0.4 * share, fresh, self._points + rng.normal(0, 0.1, shape))

    def _compete(self, points: Floats, ways: Floats) -> None:
        """Optimise by successive halving, and keep each draw's result if it is its best so far."""
        values, count = np.zeros(ways.shape), ways.shape[1]
        for share, steps in _ROUNDS:
            best = self._draws, np.argsort(-values, axis=1)[:, : math.ceil(share * count)]
            ways = ways[best]
            points, values = self._climb(points[best], ways, steps)
        best = self._draws, values.argmax(axis=1)[:, None]
        better = values[best] > self._records
        self._points[better] = points[best][better]
        self._ways[better], self._records[better] = ways[best][better], values[best][better]

    def _climb(self, points: Floats, ways: Floats, steps: int) -> tuple[Floats, Floats]:
        def objective(at: Floats, problems: NDArray[np.intp]) -> tuple[Floats, Floats]:
            signs = self._signs[problems // ways.shape[1]] * ways.reshape(-1, 1)[problems]
            weights = self._domain.weights(at)
            totals, slopes = self._simulator.weighted(weights, signs[:, :, None], strict=False)
            return totals, self._domain.gradient(at, slopes)

        found, values = ascend(objective, points.reshape(ways.size, points.shape[2]), steps)
        return found.reshape(points.shape), values.reshape(ways.shape)
