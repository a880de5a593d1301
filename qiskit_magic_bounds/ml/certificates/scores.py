"""A model's losses on some rows, and the limits that follow if it never saw them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import difference_upper, loss_upper
from qiskit_magic_bounds.common.types import Floats, Indices


@dataclass(frozen=True, eq=False)
class Scores:
    """The losses of one fixed model. Means and limits are in the user's units.

    Attributes:
        runs: Losses in ``[0, 1]``, with a column for each row. There are several runs where the
            loss depends on how the model is called, or is known only from above and from below.
            An upper limit holds for the worst, and a lower one for the best.
        members: The columns of each class, which may be none. A regressor has no classes.
        balanced: Whether the risk is the mean of the classes' error rates.
        binary: Whether each loss is 0 or 1.
        cap: The loss, in the user's units, that 1 stands for.
    """

    runs: Floats
    members: dict[Any, Indices]
    balanced: bool
    binary: bool
    cap: float

    def __len__(self) -> int:
        return self.runs.shape[1]

    def take(self, columns: Indices) -> Scores:
        """Give the scores on some of the rows."""
        members = {
            name: np.flatnonzero(np.isin(columns, rows)) for name, rows in self.members.items()
        }
        return replace(self, runs=self.runs[:, columns], members=members)

    @property
    def _groups(self) -> list[Indices]:
        """The sets of rows whose risks are averaged."""
        return list(self.members.values()) if self.balanced else [np.arange(len(self))]

    @property
    def mean(self) -> float:
        """The risk on these rows, in the worst run."""
        means = [self.runs[:, rows].mean(axis=1) for rows in self._groups if len(rows)]
        return self.cap * float(np.mean(means, axis=0).max())

    def upper(self, delta: float) -> float:
        """Limit the true risk from above."""
        return self.cap * float(np.mean(self._limits(self._groups, delta)))

    def lower(self, delta: float) -> float:
        """Limit the true risk from below."""
        return self.cap - replace(self, runs=1 - self.runs).upper(delta)

    def class_bounds(self, delta: float) -> dict[Any, float]:
        """Limit the error rate of every class at once."""
        limits = self._limits(list(self.members.values()), delta) if self.members else []
        return dict(zip(self.members, limits, strict=True))

    def _limits(self, groups: list[Indices], delta: float) -> list[float]:
        """Share ``delta`` equally. Given the labels, a class's rows are draws from that class."""
        nats = math.log(len(groups) / delta)
        return [
            max(loss_upper(run[rows], nats, binary=self.binary) for run in self.runs)
            for rows in groups
        ]

    def excess_over(self, other: Scores, delta: float) -> float:
        """Limit by how much the true risk exceeds that of ``other``, which has the same rows."""
        nats, caps = math.log(len(self._groups) / delta), (self.cap, other.cap)
        binary = self.binary and other.binary
        limits = [
            max(
                difference_upper(own[rows], theirs[rows], nats, caps=caps, binary=binary)
                for own in self.runs
                for theirs in other.runs
            )
            for rows in self._groups
        ]
        return float(np.mean(limits))
