"""The search for the weights at which a model correlates best with given signs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.estimate.batched_lbfgs import ascend
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.simulate.simulator import Simulator

#: About how many evaluations of the model one start takes, with its share of the random pool.
EVALUATIONS_PER_START = 170

_POOL_PER_START = 20
_VALUES_AT_ONCE = 2**22
# The stages of successive halving: the share of the starts that go on, and their steps.
_STAGES = ((1, 10), (1 / 3, 20), (1 / 10, 150))
# The starts of one round, for each draw, and the relative gain below which no round follows.
_ROUND, _LEAST_GAIN = 16, 1e-3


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


def maximise(
    simulator: Simulator,
    domain: WeightCoordinates,
    signs: Floats,
    starts: float,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> Floats:
    """Give the largest ``|Σ_i signs[d, i]·f(x_i)|`` that is found for each draw ``d``.

    The search goes on in rounds, until one gains little or each draw has had its ``starts``.
    Progress goes to ``advance``, in draws.
    """
    records, left = np.full(len(signs), -np.inf), starts
    while left >= 1:
        count, before = int(min(left, _ROUND)), records.sum()
        records = np.maximum(records, _round(simulator, domain, signs, count, rng))
        left -= count
        advance(len(signs) * count / starts)
        if records.sum() <= before * (1 + _LEAST_GAIN):
            break
    advance(len(signs) * left / starts)
    return records


def _round(
    simulator: Simulator,
    domain: WeightCoordinates,
    signs: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Climb from ``count`` starts for each draw, all together, and drop the worse on the way."""
    # One evaluation of the model scores a point for every draw, so all share one large pool.
    pool = domain.sample(rng, _POOL_PER_START * count * len(signs))
    scores = np.empty((len(signs), len(pool)))
    for some in chunks(len(pool), _VALUES_AT_ONCE // signs.shape[1]):
        values = simulator.values(domain.weights(pool[some]), strict=False)
        scores[:, some] = signs @ values[:, :, 0].T
    # Each start has a point, and the direction in which it pushes the signed sum.
    points = np.broadcast_to(pool, (len(signs), *pool.shape))
    ways, values = np.where(scores < 0, -1.0, 1.0), np.nan_to_num(np.abs(scores), nan=-np.inf)

    def objective(at: Floats, problems: Indices) -> tuple[Floats, Floats]:
        own = signs[problems // ways.shape[1]] * ways.reshape(-1, 1)[problems]
        totals, slopes = simulator.weighted(domain.weights(at), own[:, :, None], strict=False)
        return totals, domain.gradient(at, slopes)

    for share, steps in _STAGES:
        kept = math.ceil(share * count)
        best = np.arange(len(signs))[:, None], np.argpartition(-values, kept - 1)[:, :kept]
        points, ways = points[best], ways[best]
        found, values = ascend(objective, points.reshape(ways.size, len(domain.live)), steps)
        points, values = found.reshape(points.shape), values.reshape(ways.shape)
    return values.max(axis=1)
