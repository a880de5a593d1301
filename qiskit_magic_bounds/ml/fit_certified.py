"""Training a model for a small guarantee."""

from __future__ import annotations

import logging
import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qiskit_magic_bounds.bounds.certificates.confidence_limits import kl_inverse
from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import check_count, check_flag
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.acceleration.estimator import make_estimator
from qiskit_magic_bounds.ml.certificates.candidate import Candidate, remember
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.certificates.records import Certificate
from qiskit_magic_bounds.ml.fitting.splits import Fit, Split, splits
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.reading.tables import Sample, numeric_columns
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.holdout import row_keys
from qiskit_magic_bounds.ml.training_set.pruned_rows import SEEN, marks_in
from qiskit_magic_bounds.report.options import Options

logger = logging.getLogger(__name__)


def fit_certified(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None,
    *,
    delta: float = 0.05,
    tried: int = 1,
    trust_rows: bool = False,
    seed: int = 0,
    weights: ArrayLike | None = None,
    task: str | None = None,
    loss: str | None = None,
    label_range: tuple[float, float] | None = None,
    budget: float | None = None,
) -> Certificate:
    """Train a model for the least guarantee that we can prove, and leave it in that state.

    The model is trained from fresh random starts on 30%, 55% and 80% of the rows, and tested on
    the rest. It is also trained on all rows, where a theorem covers that. The candidate with the
    least bound is kept, and the bound allows for that choice. Training runs on the package's
    simulator with its own optimizer; the certificate is for the model on its own primitives.
    The model remembers its split, for :func:`certify`.

    Args:
        model: Anything that :func:`certify` takes, fitted or not. A bare ``EstimatorQNN`` or
            ``SamplerQNN`` holds no weights, so pass ``certificate.weights`` to its ``forward``.
        X: The samples, a row each.
        y: Their labels, as for :func:`certify`.
        delta: The probability with which the certificate may fail.
        tried: As for :func:`certify`. Each seed that you try counts as a model.
        trust_rows: As for :func:`certify`.
        seed: The seed of the training. With a hash of the rows, it also seeds the split.
        weights: Where the search for short weights starts; by default at the model's.
        task: As for :func:`certify`.
        loss: As for :func:`certify`.
        label_range: As for :func:`certify`.
        budget: The work of training a network; ``1e9`` is about a second. With 0, its weights are
            only rounded.

    Returns:
        The certificate of the model as it then stands.

    Raises:
        MagicBoundsError: As :func:`certify` does. The model is then left as it was.

    Warns:
        UserWarning: If the model that is left is no better than guessing or can never predict
            some class, if a torch module has frozen layers, or if many rows repeat.

    >>> import numpy as np
    >>> from qiskit.circuit import Parameter, QuantumCircuit
    >>> from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
    >>> from qiskit_machine_learning.neural_networks import EstimatorQNN
    >>> circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    >>> _ = circuit.ry(x, 0), circuit.ry(w, 0)
    >>> qnn = EstimatorQNN(circuit=circuit, input_params=[x], weight_params=[w])
    >>> X = np.random.default_rng(0).uniform(-3, 3, (60, 1))
    >>> model = NeuralNetworkClassifier(qnn)
    >>> certificate = fit_certified(model, X, np.sign(X[:, 0]))
    >>> (model.weights / np.pi % 2).round(1), round(certificate.error_bound, 1)
    (array([1.5]), 0.1)
    """
    options = Options(delta=delta, seed=seed, budget=budget)
    tried, trust_rows = check_count("tried", tried, least=1), check_flag("trust_rows", trust_rows)
    request = Request(TaskOptions(task, loss, label_range), options, weights)
    adapter, sample = adapt(model), Sample.read(X, y)
    certificate, _ = train_and_certify(adapter, sample, request, tried, trust_rows)
    if certificate.no_better_than_guessing or certificate.unreachable:
        warnings.warn(certificate.advice, stacklevel=2)
    return certificate


@refusing_without_memory()
def train_and_certify(
    adapter: Adapter, sample: Sample, request: Request, tried: int, trust_rows: bool
) -> tuple[Certificate, Evidence]:
    """Do what :func:`fit_certified` does, without its advice as a warning."""
    delta = float(request.options.delta) / tried
    adapter.admit(None)
    if adapter.pruned_on(sample):
        raise MagicBoundsError(f"No guarantee holds, since {SEEN}.")
    share_of_all_rows = adapter.all_rows_share(sample, request)
    if request.task.balanced:  # only held-out rows bound that
        share_of_all_rows = 0.0
    void = adapter.void_rows(sample)
    if void and not trust_rows:
        raise void.error()
    fit, chosen = _choose(adapter, sample, request, delta, share_of_all_rows)
    put_back = adapter.saved_state()
    try:
        evidence = adapter.evidence(sample, replace(request, weights=fit.install()))
    except BaseException:
        put_back()
        raise
    if marks_in(adapter.model):
        evidence = evidence.after_pruning(on_these_rows=False)
    make_estimator(adapter.quantum_part(None).adapter.model)
    doubts = tuple(filter(None, (fit.kept, _repeats(numeric_columns(sample.x)))))
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    chosen = replace(chosen, doubts=doubts)
    remember(adapter.model, evidence.weights, adapter.rows_inside(sample), chosen, tried)
    evidence = chosen.evidence(evidence, sample)
    certificate = evidence.certify(delta)
    return request.stamped(certificate, tried, void.cause, (sample.x, sample.y)), evidence


def _choose(
    adapter: Adapter, sample: Sample, request: Request, delta: float, share_of_all_rows: float
) -> tuple[Fit, Candidate]:
    """Train on each split, and on all rows. Give the least bound, of those that beat guessing."""
    seed, work_left = int(request.options.seed), request.training_work
    plan: list[tuple[Split | None, float]] = [
        (split, (1 - share_of_all_rows) * split.share) for split in splits(sample, seed)
    ]
    plan = [step for step in (*plan, (None, share_of_all_rows)) if step[1]]
    refusal = MagicBoundsError(
        "There are too few rows, or too few of some class, to train on a part of them and certify "
        "on the rest. Pass more rows."
    )
    # The best so far has these: whether it fails to beat guessing, its scaled bound and its error.
    best, rank = None, (True, math.inf, 0.0)
    with progress("Training", len(plan)) as advance:
        for split, share in plan:
            advance(1)
            rival, error = (1.0, 0.0) if rank[0] else rank[1:]
            if best and work_left < 0:
                logger.info("The budget stopped fit_certified before it had tried every split.")
                break
            # A larger training part leaves fewer rows to test on. Skip it if its bound would lose
            # to the best so far, even with a third of the error.
            if split and kl_inverse(error / 3, -math.log(share * delta) / len(split.held)) > rival:
                continue
            try:
                if split:
                    fits = adapter.fits(sample.take(split.training), request, split.rng)
                else:
                    own = replace(request, options=replace(request.options, delta=share * delta))
                    fits = adapter.fits_on_all_rows(sample, own, np.random.default_rng(seed), rival)
            except MagicBoundsError as cause:
                refusal = cause  # a larger part may have enough rows, of a rare class too
                continue
            for fit in fits:
                work_left -= fit.work
                held = split.held if split else None
                candidate = Candidate(held, share / len(fits), frozen=bool(fit.kept))
                try:
                    evidence = fit.evidence(sample)
                except NotApplicableError as reason:
                    refusal = MagicBoundsError(f"No fit can be certified, since {reason}.")
                    continue
                found, cap = candidate.evidence(evidence, sample).certify(delta), evidence.task.cap
                own_rank = found.no_better_than_guessing, found.error_bound / cap
                if own_rank < rank[:2]:
                    best, rank = (fit, candidate), (*own_rank, found.training_error / cap)
    if best is None:
        raise refusal
    return best


def _repeats(rows: Floats) -> str:
    """Point out rows that repeat earlier ones, unless the inputs are discrete.

    Draws from a small population do that too, so it is no reason to refuse them.
    """
    if all(len(np.unique(column)) <= 20 for column in rows.T):
        return ""
    repeats = len(rows) - len(set(row_keys(rows)))
    if repeats <= len(rows) / 10:
        return ""
    return (
        f"{repeats} of the {len(rows)} rows repeat earlier ones. If X was oversampled, the bound "
        "is false: pass the rows as they were drawn."
    )
