"""Turn bounds for random draws of the Rademacher signs into a bound on the complexity.

The complexity is a mean over all signs. With few samples all are listed, and the bound is certain.
Otherwise McDiarmid's inequality or a betting argument gives a confidence limit, which is wrong with
probability at most ``FAILURE``.

The proofs are in ``docs/proofs/spectral.md``.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.problem import Bound
from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.quantity import Quantity

#: The probability that a bound from random draws is wrong.
FAILURE = 1e-6

# People make their data with ``default_rng(seed)``, and the signs must not depend on the data.
_SALT = 0x5167_6E73
_SIGNS_AT_ONCE, _SUMS_AT_ONCE = 2**21, 2**20
# The rounding in each supremum is far below this fraction of the Cauchy-Schwarz bound.
_ROUNDING = 1e-9
_SLOPES = (0.25, 0.5, 0.8)
_STAKES = np.array([[0.15], [0.4], [0.75], [0.97]])


@dataclass(frozen=True, eq=False)
class Draws:
    """The sums ``a = Σᵢ εᵢ·rᵢ`` of the samples' feature vectors, for several draws of the signs.

    Attributes:
        sums: A row for each draw.
        num_samples: The number of samples.
        squares: ``Σᵢ |rᵢ|²`` for each feature, which is the mean of ``|a|²`` over all signs.
        exhaustive: Whether the rows are those of all signs, up to ``ε → −ε``, in random order.
    """

    sums: NDArray[Any]
    num_samples: int
    squares: Floats
    exhaustive: bool

    def rows(self, part: slice) -> Draws:
        """Keep some draws. The choice must not depend on their values."""
        sums = self.sums[part]
        return replace(self, sums=sums, exhaustive=self.exhaustive and len(sums) == len(self.sums))

    def set_aside(self, count: int) -> tuple[NDArray[Any], Draws]:
        """Give a few pilot sums, on which to choose methods, and draws independent of those."""
        if not self.exhaustive:
            return self.sums[-count:], self.rows(slice(-count))
        ordered = sorted(self.sums, key=np.ndarray.tobytes)  # and so free of the random order
        return np.array(ordered[:: math.ceil(len(ordered) / count)]), self

    def features(self, part: slice) -> Draws:
        """Keep some features."""
        return replace(self, sums=self.sums[:, part], squares=self.squares[part])

    def bound(
        self,
        suprema: Floats,
        *,
        radius: float,
        norm: float,
        refined: Floats | None = None,
        risk: float = 1.0,
    ) -> Bound:
        """Bound the complexity of a class of functions ``f(xᵢ) = ⟨w, rᵢ⟩``.

        Args:
            suprema: For each draw, an upper bound on ``sup |⟨w, a⟩|``, found in any way.
            radius: An upper bound on each ``‖w‖₂``.
            norm: An upper bound on each ``|f(xᵢ)|``. Infinity turns McDiarmid's inequality off, as
                draws that pick a member of a mixture require.
            refined: Costlier bounds for the first few draws. With these, ``suprema`` must be the
                values of one function of a draw that was fixed without a look at any.
            risk: The fraction of ``FAILURE`` that the bound may use.

        >>> draws = draw_sums([np.ones((2, 1))], 2, count=100, seed=0)  # one constant function
        >>> round(draws.bound(abs(draws.sums[:, 0]), radius=1, norm=1).value.value, 6)
        0.5
        """
        scale = radius * math.sqrt(self.squares.sum())
        if not scale:
            return Bound(value=Quantity.upper(0.0))
        parts = chunks(len(self.sums), _SUMS_AT_ONCE // self.sums.shape[1])
        lengths = np.concatenate([np.linalg.norm(self.sums[part], axis=1) for part in parts])
        lengths *= radius / scale
        suprema = np.fmin(suprema / scale, lengths)
        gains = np.zeros(0)
        if refined is not None:
            gains = np.fmax(suprema[: len(refined)] - refined / scale, 0)
        count = len(suprema)
        mean = float(suprema.mean()) - float(gains.sum()) / count
        failure, allowed = 0.0, risk * FAILURE
        if not self.exhaustive:
            spread = math.sqrt(2 * self.num_samples * math.log(8 / allowed) / count)
            mean, failure = mean + norm * spread / scale, allowed
            # Each (slope·length² + 1/slope)/2 is at least the supremum, and its mean is known.
            betting = min(
                (s + 1 / s) / 2 - mean_floor((s * lengths**2 + 1 / s) / 2 - suprema, allowed / 8)
                for s in _SLOPES
            )
            mean = min(mean, betting - mean_floor(gains, allowed / 2))
        elif 0 < len(gains) < count:
            mean = min(mean, float(suprema.mean()) - mean_floor(gains, allowed))
            failure = allowed
        total = scale * (min(mean, 1.0) + _ROUNDING)
        return Bound(value=Quantity.upper(total / self.num_samples), failure=failure)


def draw_sums(blocks: Iterable[NDArray[Any]], num_samples: int, *, count: int, seed: int) -> Draws:
    """Sum the feature vectors with ``count`` random sign patterns, or with all if they are fewer.

    Args:
        blocks: The real or complex feature vectors, a row for each sample, in blocks of any size.
        num_samples: The number of rows in all the blocks.
        count: The number of draws.
        seed: The seed.
    """
    generator = np.random.default_rng([seed, _SALT])
    exhaustive = num_samples <= count.bit_length()
    if exhaustive:
        count = 1 << num_samples - 1
        patterns = generator.permutation(count)
    sums: Any = 0.0
    squares: Any = 0.0
    done = 0
    step = max(1, _SIGNS_AT_ONCE // count)
    for block in blocks:
        squares += np.einsum("ij,ij->j", block, block.conj()).real
        for start in range(0, len(block), step):
            rows = block[start : start + step]
            if exhaustive:
                flips: NDArray[Any] = patterns >> np.arange(done, done + len(rows))[:, None] & 1
            else:  # whole words for each sample, so that the blocks' sizes do not matter
                words = generator.bit_generator.random_raw((len(rows), (count + 63) // 64))
                flips = np.unpackbits(words.view(np.uint8), axis=1, count=count)
            signs = (1 - 2 * flips.astype(np.int8)).astype(float).T
            if not done:
                sums = np.zeros((count, rows.shape[1]), np.result_type(float, rows))
            for part in chunks(count, max(32, _SUMS_AT_ONCE // max(1, rows.shape[1]))):
                sums[part] += signs[part] @ rows
            done += len(rows)
    return Draws(sums, num_samples, squares, exhaustive)


def draw_mixture(
    tables: Iterable[Floats], probabilities: Floats, count: int, seed: Sequence[int]
) -> Draws:
    """Let each draw pick a table of feature vectors at random, and sum its rows with signs.

    The mean of a supremum over such draws is the weighted mean of the tables' complexities.

    Args:
        tables: The tables, each with a row for each sample, and all with the same shape.
        probabilities: The probability of each.
        count: The number of draws.
        seed: The seed.
    """
    generator = np.random.default_rng([*seed, _SALT, 1])
    picks = generator.choice(len(probabilities), count, p=probabilities)
    sums, squares, num_samples = np.zeros(0), np.zeros(0), 0
    for number, (table, probability) in enumerate(zip(tables, probabilities, strict=True)):
        if not number:
            num_samples, width = table.shape
            sums, squares = np.empty((count, width)), np.zeros(width)
        squares += probability * np.einsum("ij,ij->j", table, table)
        own = np.flatnonzero(picks == number)
        for part in chunks(len(own), _SIGNS_AT_ONCE // num_samples):
            flips = generator.integers(2, size=(len(own[part]), num_samples), dtype=np.int8)
            sums[own[part]] = (1.0 - 2 * flips) @ table
    return Draws(sums, num_samples, squares, exhaustive=False)


def mean_floor(values: Floats, failure: float) -> float:
    """Give a lower confidence limit on the mean of a non-negative variable, from its samples.

    The limit is wrong with probability at most ``failure``. If the mean is ``μ``, then
    ``Π(1 − stake + stake·value/μ)`` has mean 1, so by Markov's inequality it is rarely large. Each
    ``μ`` for which it is large is too small.
    """
    if not (values > 0).any():
        return 0.0
    won = _STAKES * values.clip(0)
    threshold = math.log(len(_STAKES) / failure)
    means = np.full(_STAKES.shape, values.clip(0).mean())
    for _ in range(6):  # Newton's method in ln μ, where the product's logarithm is convex
        factors = 1 - _STAKES + won / means
        excess = np.log(factors).sum(axis=1, keepdims=True) - threshold - 1e-6
        slopes = (1 - (1 - _STAKES) / factors).sum(axis=1, keepdims=True)
        means *= np.exp((excess / slopes.clip(1e-9)).clip(-20, 20))
    refuted = np.log(1 - _STAKES + won / means).sum(axis=1, keepdims=True) >= threshold
    return float(np.where(refuted, means, 0.0).max())
