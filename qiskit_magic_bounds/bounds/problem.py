"""The input of every theorem, ``Problem``, and its output, ``Bound``."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar, cast

from qiskit_magic_bounds.bounds.sample_size import Curve
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.model.observable import Observable, fix_idle
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum, support
from qiskit_magic_bounds.quantity import Quantity

logger = logging.getLogger(__name__)

_Fact = TypeVar("_Fact")


@dataclass(frozen=True)
class Bound:
    """The answer of one theorem. The report takes the least of ``value`` and the ``curves``.

    Attributes:
        curves: Bounds that hold for any samples, as functions of their number.
        value: A bound for the data at hand.
        failure: The probability that ``value`` is wrong, where it rests on random draws.
        notes: Assumptions for the report to list.
    """

    curves: tuple[Curve, ...] = ()
    value: Quantity | None = None
    failure: float = 0.0
    notes: tuple[str, ...] = ()

    @classmethod
    def least(cls, bounds: Sequence[Bound]) -> Bound:
        """Keep the best of several bounds. It is wrong if any is, so their failures add up."""
        values = [bound.value for bound in bounds if bound.value is not None]
        ranked = sorted(bounds, key=lambda b: math.inf if b.value is None else b.value.log2)
        return cls(
            tuple(dict.fromkeys(curve for bound in bounds for curve in bound.curves)),
            min(values, key=lambda value: value.log2, default=None),
            math.fsum(bound.failure for bound in bounds),
            next((bound.notes for bound in ranked if bound.notes), ()),
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """A model, its observable, and the checked options of ``analyze``.

    Attributes:
        model: The circuit, as read.
        observable: The observable, on its wires.
        algebra: The dynamical Lie algebra of the whole ansatz.
        layer_norms: The supremum of each layer's norm over all weights, at ``p, q, unital``.
        data: A row for each sample and a column for each input.
        num_samples: The number of samples, which is the length of ``data`` if that is given.
        ranges: ``(low, high)`` for the weights whose range is stated, by position.
        p: The norm of each row of a transfer matrix.
        q: The order of the mean over its rows.
        unital: Whether the identity's row and column are dropped.
        mean_order: The order of the power mean of the layers' norms.
        seed: The seed of all random draws.
        work: The work that each part of the report may do.
        risk: The fraction of a theorem's probability of failure that this problem may use.
        stopped: The tasks that a budget has stopped. Problems derived from this one share the list.
    """

    model: CircuitModel
    observable: Observable
    algebra: LieAlgebra
    layer_norms: tuple[Quantity, ...]
    data: Floats | None
    num_samples: int | None
    ranges: dict[int, tuple[float, float]]
    p: float
    q: float
    unital: bool
    mean_order: float
    seed: int
    work: Mapping[str, float]
    risk: float = 1.0
    stopped: list[str] = field(default_factory=list)
    _facts: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False, repr=False)

    def budget(self, part: str) -> Budget:
        """Give one part of the report its share of the work."""
        return Budget(self.work[part])

    def note_stop(self, task: str) -> None:
        """Record that a budget stopped a task, for the report and the log."""
        if task not in self.stopped:
            logger.info("The budget stopped %s.", task)
            self.stopped.append(task)

    def fact(self, derive: Callable[[Problem], _Fact]) -> _Fact:
        """Give ``derive(self)``, computed once for all the bounds that ask for it."""
        if derive not in self._facts:
            self._facts[derive] = derive(self)
        return cast(_Fact, self._facts[derive])

    @cached_property
    def normalised(self) -> Problem:
        """The problem for the observable divided by its ``scale``."""
        return replace(self, observable=self.observable.normalised())

    @cached_property
    def measured(self) -> PauliSum:
        """The observable in the Clifford frame, with idle qubits evaluated in ``|0⟩``."""
        return self.measured_in(self.model.form)

    def measured_in(self, form: NormalForm) -> PauliSum:
        """Give what ``measured`` is for another form of the circuit."""
        terms = form.frame.pull_sum(self.observable.terms)
        if not form.has_inputs:
            return terms
        used = support(axis for step in (*form.encoding, *form.ansatz) for axis in step.axes)
        return fix_idle(terms, ~used)

    @property
    def has_data(self) -> bool:
        """Whether there are samples, and inputs that take them."""
        return self.data is not None and self.model.form.has_inputs

    @property
    def constant(self) -> float:
        """The coefficient of the identity in ``measured``."""
        return self.measured.get(IDENTITY, 0.0)

    @cached_property
    def cone(self) -> tuple[list[Step], Span]:
        """The light cone of ``measured``: its steps, and a span of the strings it can reach."""
        return self.model.form.cone(self.measured)

    def require_weights(self) -> None:
        """Raise ``NotApplicableError`` if the circuit has no weights."""
        if not self.model.parameters.weights:
            raise NotApplicableError("the circuit has no weights, so there is no class to bound")

    def require_single_upload(self, form: NormalForm | None = None) -> None:
        """Rule out re-uploading, under which the model is not one channel applied to ``ρ(x)``."""
        form = form or self.model.form
        if (step := form.reupload) is None:
            return
        how = "has a weight in its angle" if step.trainable else "cannot be moved before them"
        earlier = form.ansatz[: form.ansatz.index(step)]
        if not step.trainable and any(other.gate.noise for other in earlier):
            how += (
                " (nothing moves across noise; if routing has mixed the feature map with the "
                "ansatz, put a barrier between them before you transpile)"
            )
        raise NotApplicableError(
            f"the circuit re-uploads its inputs among the weights: gate '{step.gate.name}' on "
            f"qubits {list(step.gate.qubits)} depends on an input and {how}"
        )

    def require_data(self) -> Floats:
        """Give the data, for a bound that needs it."""
        if not self.model.form.has_inputs:
            raise NotApplicableError("it needs a circuit with inputs, and data=")
        if self.data is None:
            raise NotApplicableError("it needs data=")
        return self.data
