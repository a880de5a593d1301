"""Which rows train and which certify, and what a fit on some of them gives."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.reading.tables import Sample, digest
from qiskit_magic_bounds.ml.training_set.labels import is_one_hot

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
    count, labels = len(sample), sample.y
    if sample.checked is not None and is_one_hot(sample.checked):
        labels = sample.checked.argmax(axis=1)  # as a baseline takes them, on the same splits
    order = np.random.default_rng([seed, *digest(sample.x, labels)]).permutation(count)
    generators = np.random.default_rng(seed).spawn(len(FRACTIONS))
    found = []
    for (fraction, share), rng in zip(FRACTIONS.items(), generators, strict=True):
        size = math.ceil(fraction * count)
        if size < count:
            found.append(Split(order[:size], order[size:], share, rng))
    return found


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained copy of a model. The user's own is not changed until ``install`` is called.

    Attributes:
        evidence: Runs the copy on any rows, quickly. That only ranks fits: the certificate is made
            from the user's model. It raises ``NotApplicableError`` if the copy cannot take them.
        install: Makes the copy the user's model. For a bare network, it gives the weights instead.
        work: The work that training took, if it was counted.
        kept: A warning about the parts of the model that were not trained again, if there are any.
    """

    evidence: Callable[[Sample], Evidence]
    install: Callable[[], Floats | None]
    work: float = 0.0
    kept: str = ""
