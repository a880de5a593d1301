"""The record that :func:`~qiskit_magic_bounds.ml.certify` returns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_DOWN, Decimal

from qiskit_magic_bounds.bounds.certificates.confidence_limits import mean_upper
from qiskit_magic_bounds.bounds.sample_size import least_samples
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.ml.training_set.labelled_model import LabelledModel
from qiskit_magic_bounds.ml.training_set.losses import (
    Classification,
    LastOutput,
    Loss,
    Regression,
)
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display.tables import Bullets, Printable, Section, Table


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
        return self.method == "trivial" or self.error_bound >= self.guessing_error > 0

    @property
    def no_better_than_guessing(self) -> bool:
        """Whether the best constant prediction does at least as well on the training rows."""
        return self.training_error >= self.guessing_error > 0

    @property
    def loss(self) -> str:
        """The ``risk`` that is bounded, with the cap on a regressor's loss."""
        if self.risk in (Classification.risk, LastOutput.RISK):
            return self.risk
        cap = self.guarantees["trivial"].error_bound
        return f"{self.risk} (capped at {cap:.4g} a sample)"

    @property
    def statement(self) -> str:
        """The claim and the source of its method, to be quoted with the ``assumptions``."""
        drawn = "the samples and their split" if self.method == "split" else "the samples"
        sentences = [
            f"With probability at least {_confidence(self.delta)} over the draw of {drawn}, the "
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
        if self.method in ("holdout", "split", "code", "rounding") and not self.binary:
            sentences.append(_HOEFFDING)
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
        if error >= (guess or cap):
            return (
                f"The model is no better than guessing: its {self.risk} is {error:.3g}, and that "
                f"of a constant prediction is {guess:.3g}. Add rows, or try another encoding or "
                "ansatz; check_qnn() names faults in the set-up."
            )
        goal = (error + (guess or cap)) / 2
        nats, binary = math.log(2 * self.tried / self.delta), self.binary
        rows = least_samples(
            lambda m: m > 1e9 or cap * mean_upper(error / cap, m, nats, binary=binary) <= goal
        )
        return (
            "The bound does not show that the model beats a constant prediction. If the model does "
            f"as well on new rows, about {rows:,} held-out ones would prove {goal:.2g}. Pass them "
            "as holdout=, or let fit_certified() hold rows out."
        )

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
        ]
        blocks: list[Section] = [
            f"True {self.loss} {_upper(self.error_bound)} with probability "
            f"{_confidence(self.delta)}.",
            self.statement,
            *([self.advice] if self.advice else []),
            Table(("Method", "Bound", "δ", "Detail"), rows),
        ]
        if self.quantum_complexity:
            listed = [f"output {j}: {bound}" for j, bound in enumerate(self.quantum_complexity)]
            blocks.append(Bullets("Rademacher complexity of the quantum part alone", listed))
        if self.skipped:
            blocks.append(Bullets("Skipped", [f"{k}: {v}" for k, v in self.skipped.items()]))
        return [*blocks, Bullets("Assumptions", self.assumptions)]


_LANGFORD = "Langford, J. Mach. Learn. Res. 6, 273, 2005"
_OCCAM = f"Occam's razor ({_LANGFORD}, Section 4)"
_HOEFFDING = (
    "Where a loss takes other values than 0 and 1, Hoeffding's inequality replaces the binomial "
    "tail (J. Am. Stat. Assoc. 58, 13, 1963, Theorem 1)."
)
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


def _bound(guarantee: Guarantee) -> float:
    return guarantee.error_bound


def _confidence(delta: float) -> str:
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
