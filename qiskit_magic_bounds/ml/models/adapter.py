"""What every function may ask of a model, whatever its kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.fitting.splits import Fit
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set import pruned_rows
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows, find_void_rows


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
        model: The user's object, which only a fit's ``install`` changes.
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
    def fits(self, sample: Sample, request: Request, rng: np.random.Generator) -> list[Fit]:
        """Train one or more copies on ``sample``, from fresh starts that have seen no row."""

    def admit(self, blank: Sample | None) -> None:  # noqa: B027
        """Refuse a model that cannot be trained, whatever values the rows of ``blank`` had."""

    def all_rows_share(self, sample: Sample, request: Request) -> float:
        """Give the share of delta for a fit on all rows. It must not depend on their values."""
        return 0.0

    def fits_on_all_rows(
        self, sample: Sample, request: Request, rng: np.random.Generator, rival: float
    ) -> list[Fit]:
        """Train for the methods that need no other rows, unless that cannot beat ``rival``.

        The ``delta`` of the ``request`` is the share that those methods get.
        """
        return self.fits(sample, request, rng)

    def quantum_part(self, sample: Sample | None) -> QuantumPart:
        """Give the innermost model, and the rows as they reach it."""
        return QuantumPart(self, sample)

    def rows_inside(self, sample: Sample) -> tuple[Sample, Any]:
        """Give the rows with what the steps make of them, in which a change to a step shows."""
        inner = self.quantum_part(sample).sample
        return sample, None if inner is None else inner.x

    def in_place_of_last(self, other: Any) -> Any:
        """Give ``other`` behind fresh copies of the steps that prepare this model's rows."""
        return other

    @property
    def num_weights(self) -> int | None:
        """The number of weights, classical ones included, if the model has a fixed number."""
        return None

    def void_rows(self, sample: Sample, held: Sample | None = None) -> VoidRows:
        """Look for signs that the rows were prepared on themselves."""
        return find_void_rows(sample, held)

    def row_forms(self, sample: Sample) -> list[Any]:
        """Give the rows as the user holds them, and as they reach the circuit."""
        part = self.quantum_part(sample)
        assert part.sample is not None
        inner = part.adapter
        layers = inner.classical_layers(part.sample) if isinstance(inner, UserModel) else None
        return [sample.x, layers.rows if layers else part.sample.x]

    def pruned_on(self, sample: Sample, held: Sample | None = None) -> bool:
        """Tell whether a circuit in the model was pruned on ``sample``; refuse if on ``held``."""
        marks = pruned_rows.marks_in(self.model)
        if marks and held is not None:
            for table in self.row_forms(held):
                pruned_rows.require_held_out(marks, table)
        return bool(marks) and any(pruned_rows.were_seen(marks, t) for t in self.row_forms(sample))

    def saved_state(self) -> Callable[[], None]:
        """Give the function that undoes a fit's ``install``."""
        attributes = dict(vars(self.model))

        def put_back() -> None:
            vars(self.model).clear()
            vars(self.model).update(attributes)

        return put_back
