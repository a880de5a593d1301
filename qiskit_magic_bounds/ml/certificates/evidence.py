"""What is known about a model on its training rows, and how that becomes a certificate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from qiskit_magic_bounds import __version__
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.ml.certificates.records import HELD_OUT, Certificate, ClassError, Guarantee
from qiskit_magic_bounds.ml.certificates.scores import Scores
from qiskit_magic_bounds.ml.reading.tables import Sample, digest
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.labels import rows_by_class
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

    def stamped(
        self, certificate: Certificate, tried: int, trusted: str, tables: tuple[Any, ...]
    ) -> Certificate:
        """Write the call into its certificate, whose methods have shared ``delta/tried``."""
        return replace(
            certificate,
            delta=float(self.options.delta),
            tried=tried,
            trusted=trusted,
            seed=int(self.options.seed),
            digest=digest(*tables).hex(),
            version=__version__,
        )


@dataclass(frozen=True, eq=False)
class Evidence:
    """One model, as it stands, on its training rows. Losses are scaled to ``[0, 1]``.

    Attributes:
        task: The loss, on those rows.
        weights: The model's weights.
        runs: The loss on each row, in each of the runs that :class:`Scores` describes.
        binary: Whether each loss is 0 or 1, so that the binomial tail applies.
        seeded: Whether a row's loss depends on its position in the batch.
        runs_on: Gives the same on other rows.
        assumptions: What every guarantee takes for granted.
        methods: Each method that uses the training rows, by name, with its share of delta.
        skipped: The reason for each method that cannot apply to this kind of model.
        quantum_complexity: As in a :class:`Certificate`.
        unreachable: As in a :class:`Certificate`.
        require_new: Refuses held-out rows that the model itself shows to have seen.
        held_out: The positions of the rows that the model was not trained on, if there are any.
        tested: Its scores on those.
    """

    task: Loss
    weights: Floats
    runs: Floats
    binary: bool
    seeded: bool
    runs_on: Callable[[Sample], Floats]
    assumptions: tuple[str, ...]
    methods: Methods = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)
    quantum_complexity: tuple[Quantity, ...] = ()
    unreachable: str = ""
    require_new: Callable[[Sample], None] = lambda held: None
    held_out: Indices | None = None
    tested: Scores | None = None

    @property
    def scores(self) -> Scores:
        """The scores on the training rows."""
        task = self.task
        return Scores(self.runs, task.members, task.balanced, self.binary, task.cap)

    def scores_on(self, sample: Sample) -> Scores:
        """Run the model on other rows. A class that they lack is still a class."""
        runs, members = self.runs_on(sample), {}
        if self.task.members:
            members = dict.fromkeys(self.task.members, np.arange(0)) | rows_by_class(sample.labels)
        return replace(self.scores, runs=runs, members=members)

    def split(self, sample: Sample, held: Indices, share: float, note: str) -> Evidence:
        """Replace the methods by a test on the rows ``held``, which did not train the model."""
        tested = self.scores_on(sample.take(held)) if self.seeded else self.scores.take(held)
        how = f", after training on the other {len(sample) - len(held)}{note}"
        methods = {"split": (share, _test(tested, how))}
        return replace(self, methods=methods, skipped={}, held_out=held, tested=tested)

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
        self, delta: float, held: Scores | None = None, void: VoidRows | None = None
    ) -> Certificate:
        """Apply every method. Held-out rows take half of ``delta``, or all if nothing else can.

        The shares are fixed before the rows are looked at, so a method that turns out ``void`` or
        refuted leaves its own unused.

        Args:
            delta: The probability with which the guarantees may fail.
            held: The scores on the rows of ``holdout=``.
            void: The rows that no method may use.
        """
        if self.task.balanced and self.methods and self.tested is None:
            return self.held_out_only("the loss is balanced").certify(delta, held, void)
        methods, skipped = dict(self.methods), dict(self.skipped)
        if void and void.training:
            skipped |= dict.fromkeys(methods, void.reason)
            methods = {}
        if held is None and "split" in methods:
            assert self.tested is not None and self.held_out is not None
            certificate = self._certificate(delta, methods, skipped)
            certificate = _with_test(certificate, self.tested, methods["split"][0] * delta)
            return replace(certificate, held_out=np.sort(self.held_out))
        if held is None:
            return self._certificate(delta, methods, skipped)
        methods = {name: (share / 2, method) for name, (share, method) in methods.items()}
        if void and void.held:
            skipped["holdout"] = void.reason
            return self._certificate(delta, methods, skipped)
        test = {"holdout": (0.5 if self.methods else 1.0, _test(held))}
        certificate = self._certificate(delta, test | methods, skipped)
        if certificate.error_bound < held.lower(delta):
            reason = (
                f"the held-out rows refute the {certificate.method} bound, so an assumption on the "
                "training rows fails. Were they resampled, selected or prepared on themselves?"
            )
            certificate = self._certificate(delta, test, skipped | dict.fromkeys(methods, reason))
        certificate = replace(certificate, assumptions=(*self.assumptions, HELD_OUT))
        return _with_test(certificate, held, delta)

    def _certificate(
        self, delta: float, methods: Methods, skipped: Mapping[str, str]
    ) -> Certificate:
        error, skipped = self.scores.mean, dict(skipped)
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
        classes = [
            ClassError(name, len(rows), float(self.runs[:, rows].mean(axis=1).max()))
            for name, rows in self.task.members.items()
            if len(rows)
        ]
        return Certificate(
            guarantees=found,
            skipped=skipped,
            risk=self.task.risk,
            delta=delta,
            num_samples=len(self.scores),
            assumptions=self.assumptions,
            quantum_complexity=self.quantum_complexity,
            guessing_error=self.task.guess,
            binary=self.binary,
            unreachable=self.unreachable,
            class_errors=tuple(classes),
        )


def _test(held: Scores, note: str = "") -> Method:
    detail = f"{held.mean:.4g} on {len(held)} held-out samples{note}"
    return lambda delta: (held.upper(delta) / held.cap, detail)


def _with_test(certificate: Certificate, held: Scores, delta: float) -> Certificate:
    """Add what held-out rows show. The classes' bounds are a statement of their own."""
    class_limits = tuple(held.class_bounds(delta).items())
    return replace(certificate, holdout_error=held.mean, class_limits=class_limits)
