"""From a trained model to a guarantee on its true error."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.common.types import WeightRange
from qiskit_magic_bounds.common.validation import check_count, check_flag
from qiskit_magic_bounds.ml.certificates.candidate import recall
from qiskit_magic_bounds.ml.certificates.evidence import Request
from qiskit_magic_bounds.ml.certificates.records import Certificate
from qiskit_magic_bounds.ml.models.adapter import QuantumPart
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.monitoring.fit_hook import rows_stopped_on
from qiskit_magic_bounds.ml.reading.tables import Sample, in_column_order
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.holdout import read_holdout, require_unseen
from qiskit_magic_bounds.ml.training_set.pruned_rows import marks_in
from qiskit_magic_bounds.report.options import Options


def certify(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None,
    *,
    delta: float = 0.05,
    tried: int = 1,
    trust_rows: bool = False,
    holdout: tuple[ArrayLike, ArrayLike | None] | None = None,
    weights: ArrayLike | None = None,
    task: str | None = None,
    loss: str | None = None,
    label_range: tuple[float, float] | None = None,
    weight_range: WeightRange | None = None,
    seed: int = 0,
    budget: float | None = None,
) -> Certificate:
    """Bound the true error of a classifier, or the true risk of a regressor.

    Every number is for the model as it stands, which is not changed. The model runs on the rows,
    to check that it computes what we read from it. :func:`fit_certified` trains for a small bound.
    A model that it left gets that bound again on the same rows, on another primitive too.

    Args:
        model: A fitted ``VQC``, ``VQR``, ``NeuralNetworkClassifier``, ``NeuralNetworkRegressor``,
            ``QSVC``, ``QSVR`` or ``PegasosQSVC``; a ``Pipeline`` or a search that ends in one; a
            ``TorchConnector``, a ``TorchLayer`` or a torch module that holds one; an
            ``EstimatorQNN`` or ``SamplerQNN`` with ``weights``; or, for a held-out bound, anything
            with ``predict``.
        X: The training samples, a row each.
        y: Their labels, as ``fit`` takes them. With ``None``, the loss of a bare network or a
            ``TorchConnector`` is its last output, as in an autoencoder.
        delta: The probability with which the certificate may fail.
        tried: The number of models from which this one was picked, all listed before any was
            scored on these rows. ``delta`` and the statement are for the pick. It multiplies the
            number that a model remembers from :func:`fit_certified`.
        trust_rows: Whether to take rows that look scaled on themselves or oversampled as
            independent draws all the same. The statement then says so.
        holdout: ``(X_test, y_test)``, unseen so far. It adds the test-set bound, which takes
            half of ``delta``, and a bound for each class.
        weights: The trained weights, by name or in the order of ``weight_params``; by default the
            model's.
        task: ``"classification"`` or ``"regression"``, for a model without ``predict``. By default
            the labels decide.
        loss: ``"squared_error"`` or ``"absolute_error"``; by default a regressor's own. For a
            classifier, ``"balanced"`` bounds the mean of the classes' error rates.
        label_range: ``(low, high)`` of a regressor's labels, chosen without looking at them. By
            default it is the range of the outputs.
        weight_range: As for :func:`~qiskit_magic_bounds.analyze`. Only ``"margin"`` and
            ``"lipschitz"`` use it.
        seed: The seed of the bounds that draw signs, and of the search for a code word.
        budget: As for :func:`~qiskit_magic_bounds.analyze`.

    Returns:
        Upper bounds from every method that applies, which hold together.

    Raises:
        MagicBoundsError: If the model is unknown or unfitted, does not compute what we read from
            it, does not fit the data, or would take too much memory; or if the rows
            were prepared on themselves, so that no method holds.

    >>> import numpy as np
    >>> from qiskit.circuit import Parameter, QuantumCircuit
    >>> from qiskit_machine_learning.neural_networks import EstimatorQNN
    >>> circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    >>> _ = circuit.ry(x, 0), circuit.ry(w, 0)
    >>> qnn = EstimatorQNN(circuit=circuit, input_params=[x], weight_params=[w])
    >>> X = np.random.default_rng(0).uniform(-3, 3, (200, 1))
    >>> certificate = certify(qnn, X, np.sign(X[:, 0]), weights=[-1.5])
    >>> certificate.weights, certificate.training_error, round(certificate.error_bound, 2)
    (array([-1.5]), 0.015, 0.09)
    """
    options = Options(delta=delta, seed=seed, budget=budget, weight_range=weight_range)
    tried, trust_rows = check_count("tried", tried, least=1), check_flag("trust_rows", trust_rows)
    X = in_column_order(X, getattr(model, "feature_names_in_", None), "X", "the fitted model")
    request = Request(TaskOptions(task, loss, label_range), options, weights)
    with refusing_without_memory():
        adapter, sample = adapt(model), Sample.read(X, y)
        evidence = adapter.evidence(sample, request)
        held, scores = read_holdout(holdout, sample), None
        if marks_in(model):
            evidence = evidence.after_pruning(on_these_rows=adapter.pruned_on(sample, held))
        evidence, picked_from = recall(model, evidence, adapter.rows_inside(sample), held)
        tried *= picked_from
        if held is not None:
            evidence.require_new(held)
            _require_unwatched(adapter.quantum_part(held))
            scores = evidence.scores_on(held)
        void = adapter.void_rows(sample, held)
        certificate = evidence.certify(float(delta) / tried, scores, None if trust_rows else void)
    if void and not trust_rows and len(certificate.guarantees) == 1:  # only the trivial one
        raise void.error()
    tables = (sample.x, sample.y) if held is None else (sample.x, sample.y, held.x, held.y)
    return request.stamped(certificate, tried, void.cause if trust_rows else "", tables)


def _require_unwatched(held: QuantumPart) -> None:
    """Refuse held-out rows on which a monitor has stopped the model's training."""
    watched = rows_stopped_on(held.adapter.model)
    if watched is not None and held.sample is not None:
        source = "rows on which the monitor stopped training"
        require_unseen(held.sample.rows(watched.shape[1]), watched, source)
