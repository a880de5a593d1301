"""Which rows train and which certify, and the trained candidates among which the bound chooses."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import mean_upper
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.ml.reading.tables import Sample, digest

#: The share of the rows that train in each split, with its share of the splits' delta. The later
#: ones are for models that need many rows.
FRACTIONS = {0.3: 0.94, 0.55: 0.04, 0.8: 0.02}


@dataclass(frozen=True, eq=False)
class Split:
    """A division of the rows.

    Attributes:
        training: The positions of the rows that train.
        held: Those of the rows that are held out.
        share: Its share of the splits' delta.
        rng: Its own random numbers, so that its training depends on nothing that others saw.
    """

    training: Indices
    held: Indices
    share: float
    rng: np.random.Generator


def splits(sample: Sample, seed: int) -> list[Split]:
    """Split the rows at random. Stratifying would make the held-out rows depend on each other.

    With the seed alone, the held-out positions would be constants, and rows that are stored sorted
    would give a biased test. A hash of all rows makes the order new for each data set. Both parts
    keep that order, so nothing downstream sees how the rows were stored.
    """
    count = len(sample)
    order = np.random.default_rng([seed, *digest(sample.x, sample.y)]).permutation(count)
    generators = np.random.default_rng(seed).spawn(len(FRACTIONS))
    found = []
    for (fraction, share), rng in zip(FRACTIONS.items(), generators, strict=True):
        size = math.ceil(fraction * count)
        if size < count:
            found.append(Split(order[:size], order[size:], share, rng))
    return found


@dataclass(frozen=True, eq=False)
class Candidate:
    """A trained model that the user's has not yet been set to.

    Attributes:
        bound: What its guarantee is expected to be, as a share of the largest loss.
        error: Its loss on all rows, in the same unit.
        guess: That of the best constant prediction.
        install: Makes it the user's model. For a bare network, it gives the weights instead.
        share: Its share of delta, which was fixed without the rows that certify it.
        held: Those rows, or ``None`` if it was trained on all and is certified on all.
        how: How it was trained, in words.
        kept: A warning about the parts of the model that were not trained again, if there are any.
    """

    bound: float
    error: float
    guess: float
    install: Callable[[], Floats | None]
    share: float
    held: Indices | None = None
    how: str = ""
    kept: str = ""

    @property
    def beats_guessing(self) -> bool:
        """Whether it errs less than the best constant prediction, unless that never errs."""
        return self.error < self.guess or self.guess == 0


class Learner(Protocol):
    """Trains one kind of model, and leaves the user's object alone until ``install`` is called."""

    @property
    def all_rows_share(self) -> float:
        """The share of delta for training on all rows. It must not depend on the rows."""

    def on_split(self, split: Split, share: float, delta: float) -> Candidate | None:
        """Train from a fresh start, on the training part alone."""

    def on_all_rows(self, share: float, delta: float, rival: float) -> Candidate | None:
        """Train on all rows, unless that cannot give a bound below ``rival``."""


def best_of(means: Floats, count: int, nats: Floats | float, *, binary: bool) -> tuple[int, float]:
    """Pick the least held-out bound, from some mean losses on ``count`` rows; give it too."""
    bounds = [
        mean_upper(float(mean), count, float(own), binary=binary)
        for mean, own in np.broadcast(means, nats)
    ]
    return int(np.argmin(bounds)), min(bounds)
