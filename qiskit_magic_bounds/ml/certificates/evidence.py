"""What is known about a model on its training rows, and how that becomes a certificate."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import is_refuted, mean_upper
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.ml.certificates.records import HELD_OUT, Certificate, Guarantee
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.losses import Loss
from qiskit_magic_bounds.ml.training_set.pruned_rows import SEEN, UNSEEN
from qiskit_magic_bounds.ml.training_set.void_rows import VoidRows
from qiskit_magic_bounds.model.pruned import PRUNED
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.options import Options

#: Takes a share of delta, and gives a bound on the scaled risk and what went into it. It raises
#: ``NotApplicableError`` where its assumptions fail.
Method = Callable[[float], tuple[float, str]]
#: Methods by name, each with its share of delta.
Methods = Mapping[str, tuple[float, Method]]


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

    @property
    def training_work(self) -> float:
        """The work that ``fit_certified`` may take to train a network."""
        return min(Budget.from_option(self.options.budget, costs.TRAINING).left, 1e30)


@dataclass(frozen=True, eq=False)
class Evidence:
    """One model, as it stands, on its training rows. Losses are scaled to ``[0, 1]``.

    Attributes:
        task: The loss, on those rows.
        weights: The model's weights.
        losses: The loss on each row.
        binary: Whether each loss is 0 or 1, so that the binomial tail applies.
        seeded: Whether a row's loss depends on its position in the batch.
        losses_on: Gives the losses on other rows.
        assumptions: What every guarantee takes for granted.
        methods: Each method that uses the training rows, by name, with its share of delta.
        skipped: The reason for each method that cannot apply to this kind of model.
        quantum_complexity: As in a :class:`Certificate`.
        unreachable: As in a :class:`Certificate`.
        require_new: Refuses held-out rows that the model itself shows to have seen.
    """

    task: Loss
    weights: Floats
    losses: Floats
    binary: bool
    seeded: bool
    losses_on: Callable[[Sample], Floats]
    assumptions: tuple[str, ...]
    methods: Methods = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)
    quantum_complexity: tuple[Quantity, ...] = ()
    unreachable: str = ""
    require_new: Callable[[Sample], None] = lambda held: None

    def held_out_only(self, cause: str) -> Evidence:
        """Leave out the methods that use the training rows, for ``cause``."""
        reason = (
            f"{cause}, which no theorem here covers. Pass holdout=, or call fit_certified(), which "
            "fits every step on one part of the rows and certifies on the rest"
        )
        skipped = {**self.skipped, **dict.fromkeys(self.methods, reason)}
        return replace(self, methods={}, skipped=skipped)

    def after_pruning(self, *, on_these_rows: bool) -> Evidence:
        """Allow for a circuit that was chosen by looking at rows: at these, or at others."""
        evidence = replace(self, assumptions=(*self.assumptions, UNSEEN), quantum_complexity=())
        if on_these_rows:  # the other reasons advise fit_certified(), which refuses these rows
            skipped = dict.fromkeys([*self.skipped, *self.methods], SEEN)
            return replace(evidence, methods={}, skipped=skipped)
        refused = {"margin", "lipschitz", "magic"} & self.methods.keys()  # Rademacher bounds
        methods = {name: entry for name, entry in self.methods.items() if name not in refused}
        skipped = {**self.skipped, **dict.fromkeys(sorted(refused), PRUNED)}
        return replace(evidence, methods=methods, skipped=skipped)

    def certify(
        self, delta: float, held: Floats | None = None, void: VoidRows | None = None
    ) -> Certificate:
        """Apply every method. Held-out rows take half of ``delta``, or all if nothing else can.

        The shares are fixed before the rows are looked at, so a method that turns out ``void`` or
        refuted leaves its own unused.

        Args:
            delta: The probability with which the guarantees may fail.
            held: The losses on the held-out rows.
            void: The rows that no method may use.
        """
        methods, skipped = dict(self.methods), dict(self.skipped)
        if void and void.training:
            skipped |= dict.fromkeys(methods, void.reason)
            methods = {}
        if held is None:
            return self._certificate(delta, methods, skipped)
        methods = {name: (share / 2, method) for name, (share, method) in methods.items()}
        if void and void.held:
            skipped["holdout"] = void.reason
            return self._certificate(delta, methods, skipped)
        test = {"holdout": (0.5 if self.methods else 1.0, self._test(held))}
        certificate = self._certificate(delta, test | methods, skipped)
        if is_refuted(certificate.error_bound / self.task.cap, held, delta, binary=self.binary):
            reason = (
                f"the held-out rows refute the {certificate.method} bound, so an assumption on the "
                "training rows fails. Were they resampled, selected or prepared on themselves?"
            )
            certificate = self._certificate(delta, test, skipped | dict.fromkeys(methods, reason))
        return replace(
            certificate,
            assumptions=(*self.assumptions, HELD_OUT),
            holdout_error=self.task.cap * float(held.mean()),
        )

    def certify_split(self, sample: Sample, delta: float, held: Indices, note: str) -> Certificate:
        """Test the model on the rows ``held``, which it was not trained on."""
        losses = self.losses[held]
        if self.seeded:
            losses = self.losses_on(sample.take(held))
        how = f", after training on the other {len(sample) - len(held)}{note}"
        methods = {"split": (1.0, self._test(losses, how))}
        return replace(
            self._certificate(delta, methods, {}),
            holdout_error=self.task.cap * float(losses.mean()),
            held_out=np.sort(held),
        )

    def _test(self, losses: Floats, note: str = "") -> Method:
        def method(delta: float) -> tuple[float, str]:
            mean = float(losses.mean())
            bound = mean_upper(mean, len(losses), -math.log(delta), binary=self.binary)
            return bound, f"{self.task.cap * mean:.4g} on {len(losses)} held-out samples{note}"

        return method

    def _certificate(
        self, delta: float, methods: Methods, skipped: Mapping[str, str]
    ) -> Certificate:
        error, skipped = self.task.cap * float(self.losses.mean()), dict(skipped)
        found = {
            "trivial": Guarantee(
                "trivial", self.task.cap, error, self.weights, 0.0, "the largest loss"
            )
        }
        for name, (share, method) in methods.items():
            try:
                bound, detail = method(share * delta)
            except NotApplicableError as reason:
                skipped[name] = str(reason)
            else:
                bound = self.task.cap * min(bound, 1.0)
                found[name] = Guarantee(name, bound, error, self.weights, share * delta, detail)
        return Certificate(
            guarantees=found,
            skipped=skipped,
            risk=self.task.risk,
            delta=delta,
            num_samples=len(self.losses),
            assumptions=self.assumptions,
            quantum_complexity=self.quantum_complexity,
            guessing_error=self.task.guess,
            binary=self.binary,
            unreachable=self.unreachable,
        )
