"""An interval for the difference of two true risks. docs/proofs/certificates.md has the proof."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.certificates.scores import Scores


@dataclass(frozen=True, eq=False)
class Contender:
    """The fit that was chosen for one model.

    Attributes:
        share: Its share among the fits of all models on its side, which was fixed beforehand.
        held: The positions of the rows that it was not trained on, if there are any.
        scores: Its scores on those.
        bound: Without any, a bound on its risk that takes half of its share of delta.
    """

    share: float
    held: Indices | None = None
    scores: Scores | None = None
    bound: float = 0.0

    @classmethod
    def of(cls, evidence: Evidence, delta: float, tried: int) -> Contender:
        """Keep what is needed of the evidence for the chosen fit of one of ``tried`` models."""
        share = sum(own for own, _ in evidence.methods.values()) / tried
        if evidence.tested is None:
            return cls(share, bound=evidence.certify(delta / tried / 2).error_bound)
        return cls(share, evidence.held_out, evidence.tested)

    def limits(self, delta: float) -> tuple[float, float]:
        """Limit its true risk from both sides."""
        if self.scores is None:
            return 0.0, self.bound
        if not delta:  # no method covers the other fit, so the pair has no share
            return 0.0, self.scores.cap
        return self.scores.lower(delta / 2), self.scores.upper(delta / 2)


def advantage(
    model: Contender, baselines: Iterable[Contender], delta: float
) -> tuple[float, float]:
    """Limit the least true risk among the ``baselines``, less that of ``model``."""
    lows, highs = zip(*(_difference(other, model, delta) for other in baselines), strict=True)
    return min(lows), min(highs)


def _difference(first: Contender, second: Contender, delta: float) -> tuple[float, float]:
    """Limit the first risk less the second, paying for every pair that could have been picked."""
    own = delta * first.share * second.share
    if first.scores is None or second.scores is None:
        (low, high), (other_low, other_high) = first.limits(own / 2), second.limits(own / 2)
        return low - other_high, high - other_low
    assert first.held is not None and second.held is not None
    _, in_first, in_second = np.intersect1d(first.held, second.held, return_indices=True)
    ours, theirs = first.scores.take(in_first), second.scores.take(in_second)
    return -theirs.excess_over(ours, own / 2), ours.excess_over(theirs, own / 2)
