"""From bounds on the supremum for some draws of the signs to a bound on its mean.

The proofs are in ``docs/spectral.md``.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.problem import Bound
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.quantity import Quantity

#: The probability that a bound from random draws is wrong.
FAILURE = 1e-6

_SIGNS_AT_ONCE = 2**21
# The rounding in each supremum is far below this fraction of the Cauchy-Schwarz bound.
_ROUNDING = 1e-9
_SLOPES = np.array([0.3, 0.55, 0.8])
_STAKES = np.array([0.1, 0.25, 0.5, 0.8, 0.97])


@dataclass(frozen=True, eq=False)
class Draws:
    """The sums ``a = Σᵢ εᵢ·rᵢ`` of the samples' feature vectors, for several draws of the signs.

    Attributes:
        sums: A row for each draw.
        num_samples: The number of samples.
        mean_square: ``Σᵢ ‖rᵢ‖²``, which is the mean of ``‖a‖²`` over all signs.
        exhaustive: Whether the rows are those of all signs, up to ``ε → −ε``.
    """

    sums: NDArray[Any]
    num_samples: int
    mean_square: float
    exhaustive: bool

    def bound(self, suprema: Floats, *, radius: float, norm: float) -> Bound:
        """Bound the complexity of a class of functions ``f(xᵢ) = ⟨w, rᵢ⟩``.

        Args:
            suprema: For each draw, an upper bound on ``sup |⟨w, a⟩|``, found in any way.
            radius: An upper bound on each ``‖w‖₂``.
            norm: An upper bound on each ``|f(xᵢ)|``.

        >>> draws = draw_sums([np.ones((2, 1))], 2, count=100, seed=0)  # one constant function
        >>> print(draws.bound(abs(draws.sums[:, 0]), radius=1, norm=1).value)
        ≤ 0.5001
        """
        lengths = np.linalg.norm(self.sums, axis=1)
        suprema = np.fmin(suprema, radius * lengths)
        scale = radius * math.sqrt(self.mean_square)
        count, mean = len(suprema), float(suprema.mean())
        if self.exhaustive or not scale:
            return Bound(value=Quantity.upper((mean + _ROUNDING * scale) / self.num_samples))
        mcdiarmid = mean + norm * math.sqrt(2 * self.num_samples * math.log(2 / FAILURE) / count)
        betting = scale * _betting(suprema / scale, lengths**2 / self.mean_square, FAILURE / 2)
        total = min(mcdiarmid, betting, scale) + _ROUNDING * scale
        return Bound(value=Quantity.upper(total / self.num_samples), failure=FAILURE)


def draw_sums(
    blocks: Iterable[NDArray[Any]], num_samples: int, *, count: int, seed: int, pilot: bool = False
) -> Draws:
    """Draw ``count`` vectors of signs, or list them all if they are no more.

    Args:
        blocks: The real or complex feature vectors, a row for each sample, in blocks of any size.
        num_samples: The number of rows in all the blocks.
        count: The number of draws. It must not depend on what is drawn.
        seed: The seed.
        pilot: Whether to use a second stream of signs, independent of the first, for making choices.
    """
    exhaustive = num_samples <= count.bit_length()
    if exhaustive:
        count = 1 << num_samples - 1
    generator = np.random.default_rng([seed, pilot])
    sums: Any = 0.0
    mean_square, done = 0.0, 0
    step = max(1, _SIGNS_AT_ONCE // count)
    for block in blocks:
        mean_square += float(np.vdot(block, block).real)
        for start in range(0, len(block), step):
            rows = block[start : start + step]
            if exhaustive:
                flips = np.arange(count) >> np.arange(done, done + len(rows))[:, None] & 1
            else:  # whole words for each sample, so that the blocks' sizes do not matter
                words = generator.bit_generator.random_raw((len(rows), (count + 63) // 64))
                flips = np.unpackbits(words.view(np.uint8), axis=1, count=count)
            sums = sums + (rows.sum(axis=0) - 2 * (flips.T.astype(float) @ rows))
            done += len(rows)
    return Draws(sums, num_samples, mean_square, exhaustive)


def _betting(suprema: Floats, squares: Floats, failure: float) -> float:
    """Bound the mean of a supremum that is at most ``√square``, where the squares have mean 1.

    Each ``gap = (slope·square + 1/slope)/2 − supremum`` is not negative. If its mean is ``μ``,
    ``Π(1 − stake + stake·gap/μ)`` has mean 1, so by Markov's inequality it is rarely large.
    """
    slopes = _SLOPES[:, None, None]
    gaps = ((slopes * squares + 1 / slopes) / 2 - suprema).clip(0)
    stakes = _STAKES[:, None]
    threshold = math.log(len(_SLOPES) * len(_STAKES) / failure)
    # The product's logarithm is convex and falling in ln μ, so Newton's method stays below the root.
    means = np.maximum(gaps.mean(axis=2, keepdims=True), 1e-300).repeat(len(_STAKES), axis=1)
    for _ in range(6):
        won = stakes * gaps / means
        factors = 1 - stakes + won
        excess = np.log(factors).sum(axis=2, keepdims=True) - threshold - 1e-6
        means = means * np.exp(excess / np.maximum((won / factors).sum(axis=2, keepdims=True), 1))
        means = means.clip(1e-300)
    refuted = np.log(1 - stakes + stakes * gaps / means).sum(axis=2, keepdims=True) >= threshold
    return float(((slopes + 1 / slopes) / 2 - np.where(refuted, means, 0.0)).min())
