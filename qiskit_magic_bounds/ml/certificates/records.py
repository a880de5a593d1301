"""The record that :func:`~qiskit_magic_bounds.ml.certify` returns."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal
from typing import Any

import msgspec
import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import mean_upper
from qiskit_magic_bounds.bounds.sample_size import least_samples
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.training_set.labelled_model import LabelledModel
from qiskit_magic_bounds.ml.training_set.losses import (
    BALANCED,
    ERROR_RATE,
    Classification,
    LastOutput,
    Loss,
    Regression,
)
from qiskit_magic_bounds.ml.training_set.pruned_rows import UNSEEN
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display.tables import Bullets, Printable, Section, Table
from qiskit_magic_bounds.report.report import plain


@dataclass(frozen=True, eq=False)
class Guarantee:
    """The answer of one method.

    Attributes:
        method: Its name.
        error_bound: An upper bound on the true error, or risk, at ``weights``.
        training_error: The error, or risk, on the training rows at ``weights``.
        weights: The model's weights.
        delta: Its share of the probability of failure.
        detail: What went into it, in words.
    """

    method: str
    error_bound: float
    training_error: float
    weights: Floats
    delta: float
    detail: str


@dataclass(frozen=True)
class ClassError:
    """The ``error`` rate on the training ``rows`` of one class."""

    name: int | float | str
    rows: int
    error: float


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Printable):
    """Guarantees on the true error, which all hold together with probability ``1 − delta``.

    All are for the model as it stands. ``error_bound`` and ``method`` are those of the least one.

    Attributes:
        guarantees: The answer of each method that applies, by name.
        skipped: The reason for each method that does not.
        risk: What is bounded, such as ``"error rate"`` or ``"mean squared error"``.
        delta: The probability, over the samples, that any of the guarantees fails.
        num_samples: The number of training rows.
        assumptions: What the guarantees take for granted.
        quantum_complexity: For a hybrid model, a bound on the Rademacher complexity of each output
            of its quantum part alone, on inputs that are fixed.
        guessing_error: The error, or risk, of the best constant prediction on the training rows.
        holdout_error: The error, or risk, on the held-out rows, if there are any.
        held_out: The positions in ``X`` of the rows that :func:`fit_certified` held out, if any.
        binary: Whether each loss is 0 or 1, so that the bounds use the binomial tail.
        tried: The number of models from which this one was picked. ``delta`` is for the pick.
        trusted: The sign of preparation in the rows that ``trust_rows=True`` set aside, if any.
        unreachable: The classes that the model can never predict, with the fix, if there are any.
        class_errors: The number of training rows of each class, and the error rate on them.
        class_limits: The items of :attr:`class_bounds`.
        seed: The ``seed`` of the call.
        digest: The SHA-256 hash of the rows and labels, those of ``holdout=`` included.
        version: The release of this package that gave the certificate.
    """

    guarantees: dict[str, Guarantee]
    skipped: dict[str, str]
    risk: str
    delta: float
    num_samples: int
    assumptions: tuple[str, ...]
    quantum_complexity: tuple[Quantity, ...] = ()
    guessing_error: float = math.inf
    holdout_error: float | None = None
    held_out: Indices | None = None
    binary: bool = False
    tried: int = 1
    trusted: str = ""
    unreachable: str = ""
    class_errors: tuple[ClassError, ...] = ()
    class_limits: tuple[tuple[int | float | str, float], ...] = ()
    seed: int | None = None
    digest: str = ""
    version: str = ""

    @property
    def class_bounds(self) -> dict[Any, float]:
        """An upper bound on the true error rate of each class; empty without held-out rows.

        They hold together with probability ``1 − delta``, as a statement apart from the others.
        """
        return dict(self.class_limits)

    @property
    def best(self) -> Guarantee:
        """The least guarantee; of equal ones, the first."""
        return min(self.guarantees.values(), key=_bound)

    @property
    def error_bound(self) -> float:
        """An upper bound on the true error, or risk, of the model."""
        return self.best.error_bound

    @property
    def method(self) -> str:
        """The method that gave the bound."""
        return self.best.method

    @property
    def weights(self) -> Floats:
        """The model's weights, for which every guarantee holds."""
        return self.best.weights.copy()

    @property
    def training_error(self) -> float:
        """The error, or risk, on the training rows."""
        return self.best.training_error

    @property
    def vacuous(self) -> bool:
        """Whether the bound fails to show that the model beats the best constant prediction."""
        return self._is_vacuous(self.best)

    def _is_vacuous(self, guarantee: Guarantee) -> bool:
        if guarantee.error_bound >= self.guarantees["trivial"].error_bound:
            return True
        return self.guessing_error > 0 and guarantee.error_bound >= self.guessing_error

    @property
    def no_better_than_guessing(self) -> bool:
        """Whether the best constant prediction does at least as well on the training rows."""
        return self.guessing_error > 0 and self.training_error >= self.guessing_error - 1e-12

    @property
    def loss(self) -> str:
        """The ``risk`` that is bounded, with the cap on a regressor's loss."""
        if self.risk in (ERROR_RATE, BALANCED, LastOutput.RISK):
            return self.risk
        cap = self.guarantees["trivial"].error_bound
        return f"{self.risk} (capped at {cap:.4g} a sample)"

    @property
    def statement(self) -> str:
        """The claim and the source of its method, to be quoted with the ``assumptions``."""
        drawn = "the samples and their split" if self.method == "split" else "the samples"
        sentences = [
            f"With probability at least {confidence(self.delta)} over the draw of {drawn}, the "
            f"true {self.loss} of this model is at most {_upper(self.error_bound)[2:]}.",
            f"On the {self.num_samples} training samples it is {self.training_error:.4g}.",
        ]
        if self.tried > 1:
            sentences.append(f"The bound allows for picking it from {self.tried} models.")
        if self.trusted:
            sentences.append(
                f"The samples were taken on trust as independent (trust_rows=True), although "
                f"{self.trusted}."
            )
        sentences.append(f"The bound is {_SOURCES[self.method]} ({self.best.detail}).")
        if self.risk == BALANCED:
            names = list(self.class_bounds) or [own.name for own in self.class_errors]
            sentences.append(f"The error rates of the classes {names} count equally.")
        if self.method in ("holdout", "split") and not self.binary and self.version:
            sentences.append(_BETTING)
        elif self.method in ("holdout", "split", "code", "rounding") and not self.binary:
            sentences.append(_HOEFFDING)  # as in every certificate of releases up to 0.2
        return " ".join([*sentences, "The manual of qiskit-magic-bounds proves it in this form."])

    @property
    def advice(self) -> str:
        """What would help a vacuous certificate, or a model that misses a class; else empty."""
        if self.unreachable:
            return self.unreachable
        cap, error = self.guarantees["trivial"].error_bound, self.holdout_error
        error, guess = max(self.training_error, error or 0), min(self.guessing_error, cap)
        if not self.vacuous and not self.no_better_than_guessing:
            return ""
        if error < (guess or cap) - 1e-12:
            goal = (error + (guess or cap)) / 2
            advice = (
                "The bound does not show that the model beats a constant prediction. If the model "
                f"does as well on new rows, about {self._rows_needed(error, goal):,} held-out ones "
                f"would prove {goal:.2g}. Pass them as holdout="
            )
            advice += (
                "." if UNSEEN in self.assumptions else ", or let fit_certified() hold rows out."
            )
        elif self._finds_rare_classes:
            advice = (
                f"The model's error rate, {error:.3g}, is no lower than that of a constant "
                f"prediction, {guess:.3g}."
            )
        else:
            advice = (
                f"The model is no better than guessing: its {self.risk} is {error:.3g}, and that "
                f"of a constant prediction is {guess:.3g}. Add rows, or try another encoding or "
                "ansatz; check_qnn() names faults in the set-up."
            )
        if self._finds_rare_classes:
            advice += f" But it tells uneven classes apart. {_TRY_BALANCED}"
        elif self._is_uneven:
            advice += f" The classes are uneven, so a constant does well. {_TRY_BALANCED}"
        return advice

    @property
    def _is_uneven(self) -> bool:
        """Whether all rows count equally, although one class has thrice the rows of another."""
        counts = [own.rows for own in self.class_errors]
        return self.risk == ERROR_RATE and max(counts, default=0) > 3 * min(counts, default=0)

    @property
    def _finds_rare_classes(self) -> bool:
        """Whether the classes are uneven, and the balanced error is well below that of chance."""
        errors = [own.error for own in self.class_errors]
        return self._is_uneven and sum(errors) < 0.8 * (len(errors) - 1)

    def _rows_needed(self, error: float, goal: float) -> int:
        """Estimate the held-out rows that prove ``goal``, if they have this ``error``."""
        cap, shares = self.guarantees["trivial"].error_bound, [1.0]
        if self.risk == BALANCED:
            shares = [own.rows / self.num_samples for own in self.class_errors]
        nats = math.log(2 * len(shares) * self.tried / self.delta)

        def is_enough(rows: int) -> bool:
            counts = [math.ceil(share * rows) for share in shares]
            limits = [mean_upper(error / cap, m, nats, binary=self.binary) for m in counts]
            return rows > 1e9 or cap * sum(limits) / len(limits) <= goal

        return least_samples(is_enough) or 0

    def to_json(self) -> str:
        """Write the certificate in a format that every later release reads.

        Returns:
            JSON with every field, and with ``error_bound`` and ``statement`` for other programs.
        """
        stored = msgspec.to_builtins(self, enc_hook=lambda array: array.tolist())
        derived = {"error_bound": self.error_bound, "statement": self.statement}
        return json.dumps(plain({"certificate_format": _FORMAT, **derived, **stored}), indent=1)

    @classmethod
    def from_json(cls, text: str | bytes) -> Certificate:
        """Read a certificate from JSON.

        Args:
            text: What :meth:`to_json` wrote.

        Returns:
            The certificate, with every field as it was.

        Raises:
            MagicBoundsError: If the text is damaged, or has an unknown format.
        """
        try:
            stored = json.loads(text.encode() if isinstance(text, str) else text)
            if stored["certificate_format"] != _FORMAT:
                raise ValueError(f"this release reads only format {_FORMAT}")
            found = msgspec.convert(stored, cls, strict=False, dec_hook=_array)
            if found.error_bound != stored["error_bound"] or "trivial" not in found.guarantees:
                raise ValueError("its error_bound is not the least of its guarantees")
        except (ValueError, TypeError, KeyError) as error:
            raise MagicBoundsError(
                f"This is no whole certificate ({error!r}). Pass the text that to_json() gave, or "
                "upgrade qiskit-magic-bounds if a later release wrote it."
            ) from None
        return found

    def __repr__(self) -> str:
        return f"<Certificate: {self.risk} {_upper(self.error_bound)} ({self.method})>"

    def _blocks(self) -> list[Section]:
        rows = [
            (
                guarantee.method,
                _upper(guarantee.error_bound),
                f"{guarantee.delta:.3g}",
                guarantee.detail,
            )
            for guarantee in sorted(self.guarantees.values(), key=_bound)
            if not self._is_vacuous(guarantee)
        ]
        blocks: list[Section] = [
            f"True {self.loss} {_upper(self.error_bound)} with probability "
            f"{confidence(self.delta)}.",
            self.statement,
            *([self.advice] if self.advice else []),
        ]
        if rows:
            blocks.append(Table(("Method", "Bound", "δ", "Detail"), rows))
        if self.class_limits:
            title = (
                "The true error rate of each class, as a separate statement with probability "
                f"{confidence(self.delta)}"
            )
            blocks.append(Bullets(title, [f"{k}: {_upper(v)}" for k, v in self.class_limits]))
        if self.quantum_complexity:
            listed = [f"output {j}: {bound}" for j, bound in enumerate(self.quantum_complexity)]
            blocks.append(Bullets("Rademacher complexity of the quantum part alone", listed))
        if self.skipped:
            blocks.append(Bullets("Skipped", [f"{k}: {v}" for k, v in self.skipped.items()]))
        return [*blocks, Bullets("Assumptions", self.assumptions)]


_FORMAT = 1
_LANGFORD = "Langford, J. Mach. Learn. Res. 6, 273, 2005"
_OCCAM = f"Occam's razor ({_LANGFORD}, Section 4)"
_HOEFFDING = (
    "Where a loss takes other values than 0 and 1, Hoeffding's inequality replaces the binomial "
    "tail (J. Am. Stat. Assoc. 58, 13, 1963, Theorem 1)."
)
_BETTING = (
    "Since the loss takes other values than 0 and 1, a betting bound replaces the binomial tail "
    "(after Waudby-Smith and Ramdas, arXiv:2010.09686)."
)
_TRY_BALANCED = "If the rare ones matter as much as the others, pass loss='balanced'."
_RADEMACHER = (
    "from the Rademacher complexity (after Mohri, Rostamizadeh and Talwalkar, Foundations of "
    "Machine Learning, 2018, Theorem 3.3)"
)
_SOURCES = {
    "trivial": "trivial",
    "holdout": f"the test-set bound ({_LANGFORD}, Section 3)",
    "split": f"the test-set bound ({_LANGFORD}, Section 3), shared among the splits",
    "code": f"{_OCCAM}, for a code of the weights",
    "rounding": f"{_OCCAM}, for a code word whose outputs are close to the model's on every input",
    "margin": _RADEMACHER,
    "lipschitz": _RADEMACHER,
    "magic": (
        f"{_RADEMACHER} of circuits with as much magic (Bu et al., arXiv:2101.06154, Theorem 1)"
    ),
    "kernel_margin": "a PAC-Bayes margin bound (after Langford and Shawe-Taylor, NeurIPS 2002)",
    "compression": (
        "the sample compression bound (Graepel, Herbrich and Shawe-Taylor, Mach. Learn. 59, 55, "
        "2005)"
    ),
}


def _array(kind: Any, values: Any) -> Any:
    """Read an array of floats or of positions, as its field's type says."""
    return np.array(values, dtype=np.int64 if kind == Indices else float)


def _bound(guarantee: Guarantee) -> float:
    return guarantee.error_bound


def confidence(delta: float) -> str:
    """Write ``1 − delta``, rounded down, with two digits of ``delta``."""
    places = 1 - math.floor(math.log10(delta))
    return str(
        (1 - Decimal(str(delta))).quantize(Decimal(10) ** -min(places, 25), ROUND_DOWN).normalize()
    )


def _upper(value: float) -> str:
    return str(Quantity.of(value, "upper"))


#: What every guarantee from the training rows needs.
SAMPLING = (
    "The samples are independent, so not oversampled, and come from the distribution of future "
    "ones.",
    "The circuit, the set of classes, and whatever prepared X were fixed without the training "
    "rows. That includes a scaler or PCA outside a Pipeline, and the numbers in a "
    "FunctionTransformer. If you tried several models, tried= is their number.",
)

#: What a held-out bound needs besides.
HELD_OUT = "The held-out samples played no part in training or in choosing the model."


def assumptions_of_loss(task: Loss) -> Iterator[str]:
    """Say what counts as a loss."""
    if isinstance(task, LastOutput):
        yield "The loss is the network's last output, within the range of its exact values."
    elif isinstance(task, Regression):
        yield (
            f"The bound is for the loss capped at {task.cap:.4g} a sample. That is the loss itself "
            "while labels, and the outputs of anything but a network, stay in label_range, which "
            "by default is the range of the network's outputs."
        )
    elif isinstance(task, Classification):
        rule = "the sign of the output" if task.classes.signed else "the largest output"
        if task.classes.cut:
            rule = f"whether the output is above {task.classes.cut}"
        yield f"The prediction is {rule}. A margin of {task.tie:.0e} or less counts as an error."


def assumptions_of_network(labelled: LabelledModel) -> Iterator[str]:
    """Say how the model was evaluated."""
    network = labelled.network
    yield from SAMPLING
    yield from assumptions_of_loss(labelled.task)
    if labelled.averages:
        yield (
            f"{network.noise}. Training error and bound are averages over that noise, and hold "
            "for this amount of it."
        )
    elif network.noise.seeded:
        yield (
            f"{network.noise} with a fixed seed, so each position in a batch has noise of its own "
            "that never changes. The bound holds for one row a call, and for batches of as many "
            "rows as were certified. The training error is the worse of the two."
        )
    elif not network.noise.exact:
        yield (
            f"{network.noise}. The training error is that of one run of the network itself. The "
            "bound includes its noise, taken to be independent between samples and not to drift."
        )
    if network.noise.accelerated:
        yield network.noise.left_out
    if labelled.faithful and not labelled.runnable and not network.noise.accelerated:
        yield "The circuit is too wide for its own primitive, so it was simulated but never run."
    if labelled.user_model.in_torch:
        yield "X reaches the quantum layer as it is, not through classical layers trained on it."


#: Why the theorems stop at the quantum part.
HYBRID = (
    "the model is a hybrid, and classical layers that also train are outside these theorems, so "
    "only the quantum part is bounded, on inputs that are fixed"
)
