"""What every function may ask of a model, whatever its kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.fitting.splits import Learner
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows, find_void_rows
from qiskit_magic_bounds.report.options import Options


@dataclass(frozen=True, eq=False)
class Request:
    """The keywords of a call.

    Attributes:
        task: Those that choose the loss.
        options: ``delta``, ``seed``, ``budget`` and ``weight_range``.
        weights: The user's ``weights=``.
    """

    task: TaskOptions
    options: Options
    weights: Any = None


@dataclass(frozen=True, eq=False)
class QuantumPart:
    """The model on a network or a kernel, as it lies inside any pipelines and searches.

    Attributes:
        adapter: That model.
        sample: The rows as they reach it, if there are any.
        learnt: What has learnt from the rows on their way, if anything.
    """

    adapter: Adapter
    sample: Sample | None
    learnt: str = ""


class Adapter(ABC):
    """A user's model.

    Args:
        model: The user's object, which only a candidate's ``install`` changes.
        adapt: Gives the adapter of a model inside it.
    """

    def __init__(self, model: Any, adapt: Callable[[Any], Adapter]) -> None:
        self.model, self.adapt = model, adapt

    @staticmethod
    @abstractmethod
    def takes(model: Any) -> bool:
        """Tell whether ``model`` is of this kind."""

    @abstractmethod
    def evidence(self, sample: Sample, request: Request) -> Evidence:
        """Run the model, as it stands, on its training rows."""

    @abstractmethod
    def learner(self, sample: Sample, request: Request, rng: np.random.Generator) -> Learner:
        """Give what trains fresh copies of the model on parts of the rows."""

    def quantum_part(self, sample: Sample | None) -> QuantumPart:
        """Give the innermost model, and the rows as they reach it."""
        return QuantumPart(self, sample)

    def void_rows(self, sample: Sample, held: Sample | None = None) -> VoidRows:
        """Look for signs that the rows were prepared on themselves."""
        return find_void_rows(sample, held)

    def saved_state(self) -> Callable[[], None]:
        """Give the function that undoes a candidate's ``install``."""
        attributes = dict(vars(self.model))

        def put_back() -> None:
            vars(self.model).clear()
            vars(self.model).update(attributes)

        return put_back
