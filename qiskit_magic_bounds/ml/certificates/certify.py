"""From a trained model to a guarantee on its true error."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from qiskit_machine_learning.algorithms import QSVR
from sklearn.pipeline import Pipeline

from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.common.types import WeightRange
from qiskit_magic_bounds.common.validation import check_count, check_flag
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.certificates.kernel import machine_evidence
from qiskit_magic_bounds.ml.certificates.kernel_regressor import regressor_evidence
from qiskit_magic_bounds.ml.certificates.pipelines import is_search, void_rows_of, wrapped_evidence
from qiskit_magic_bounds.ml.certificates.qnn import network_evidence
from qiskit_magic_bounds.ml.certificates.records import Certificate
from qiskit_magic_bounds.ml.certificates.torch_hybrid import hybrid_evidence
from qiskit_magic_bounds.ml.monitoring.fit_hook import rows_stopped_on
from qiskit_magic_bounds.ml.reading.user_model import is_kernel_model, read_user_model
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.holdout import read_pair
from qiskit_magic_bounds.ml.training_set.labelled_model import read_labelled
from qiskit_magic_bounds.ml.training_set.tables import in_column_order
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

    Args:
        model: A fitted ``VQC``, ``VQR``, ``NeuralNetworkClassifier``, ``NeuralNetworkRegressor``,
            ``QSVC``, ``QSVR`` or ``PegasosQSVC``; a ``Pipeline`` or a search that ends in one; a
            ``TorchConnector`` or a torch module that holds one; or an ``EstimatorQNN`` or
            ``SamplerQNN`` with ``weights``.
        X: The training samples, a row each.
        y: Their labels, as ``fit`` takes them. With ``None``, the loss of a bare network or a
            ``TorchConnector`` is its last output, as in an autoencoder.
        delta: The probability with which the certificate may fail.
        tried: The number of models from which this one was picked, all listed before any was
            scored on these rows. ``delta`` and the statement are for the pick.
        trust_rows: Whether to take rows that look scaled on themselves or oversampled as
            independent draws all the same. The statement then says so.
        holdout: ``(X_test, y_test)``, unseen so far. It adds the exact binomial bound, which
            takes half of ``delta``.
        weights: The trained weights, by name or in the order of ``weight_params``; by default the
            model's.
        task: ``"classification"`` or ``"regression"``, for a model without ``predict``. By default
            the labels decide.
        loss: ``"squared_error"`` or ``"absolute_error"``; by default a regressor's own.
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
            it, does not fit the data, or would take too much time or memory; or if the rows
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
    with refusing_without_memory():
        evidence = evidence_of(model, X, y, weights, TaskOptions(task, loss, label_range), options)
        pair = read_pair(holdout, X, y)
        held = None if pair is None else evidence.losses_on(*evidence.read_holdout(pair))
        void = void_rows_of(model, X, y, pair)
        certificate = evidence.certify(float(delta) / tried, held, None if trust_rows else void)
    if void and not trust_rows and len(certificate.guarantees) == 1:  # only the trivial one
        raise void.error()
    return replace(
        certificate, delta=float(delta), tried=tried, trusted=void.cause if trust_rows else ""
    )


def evidence_of(
    model: Any, x: Any, y: Any, weights: Any, task_options: TaskOptions, options: Options
) -> Evidence:
    """Run any kind of model, as it stands, on its training rows."""
    if isinstance(model, Pipeline) or is_search(model):
        return wrapped_evidence(
            model,
            x,
            y,
            lambda last, rows: evidence_of(last, rows, y, weights, task_options, options),
        )
    if is_kernel_model(model):
        if isinstance(model, QSVR) and weights is None:
            return regressor_evidence(model, x, y, task_options, options.budget)
        if weights is not None or task_options.asks_regression:
            raise MagicBoundsError(
                "weights=, loss= and label_range= do not apply to this machine. Leave them out."
            )
        return machine_evidence(model, x, y, options.budget)
    user_model = read_user_model(model)
    if user_model.kind == "hybrid":
        if weights is not None:
            raise MagicBoundsError("A hybrid model is certified as it stands. Leave out weights=.")
        return hybrid_evidence(user_model, x, y, task_options, options)
    if user_model.own_predict and user_model.weights() is None:
        raise MagicBoundsError(
            f"{type(model).__name__} has its own predict(), and is not fitted. Call fit first."
        )
    values = user_model.weights(weights)
    if values is None:
        cause = (
            "holds no weights" if user_model.kind == "network" else "is not fitted. Call fit first"
        )
        raise MagicBoundsError(
            f"The {type(model).__name__} {cause}: a certificate is for trained weights. You can "
            "also pass them as weights=."
        )
    labelled = read_labelled(user_model, x, y, task_options, budget=options.budget)
    return network_evidence(labelled, values, options, rows_stopped_on(model))
