"""From a trained model to a guarantee on its true error."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qiskit_magic_bounds.bounds.problem import NotApplicableError
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.case import read_case
from qiskit_magic_bounds.ml.certificate import Certificate, Guarantee
from qiskit_magic_bounds.ml.guarantees import (
    Trained,
    by_code,
    by_complexity,
    by_holdout,
    by_magic,
    complexity_method,
)
from qiskit_magic_bounds.ml.hybrid import certify_hybrid
from qiskit_magic_bounds.ml.kernel_certification import certify_kernel
from qiskit_magic_bounds.ml.statements import HELD_OUT, assumptions_of_case
from qiskit_magic_bounds.ml.subject import is_kernel_model, read_subject
from qiskit_magic_bounds.ml.tasks import TaskOptions, require_within_cap
from qiskit_magic_bounds.report.options import Options

#: The shares of ``delta`` for the code, the Rademacher complexity and magic.
CODE_SHARE, COMPLEXITY_SHARE, MAGIC_SHARE = 0.8, 0.15, 0.05


def certify(
    model: Any,
    X: Any,
    y: Any,
    *,
    delta: float = 0.05,
    holdout: tuple[Any, Any] | None = None,
    weights: Any = None,
    task: str | None = None,
    loss: str | None = None,
    label_range: tuple[float, float] | None = None,
    weight_range: Any = None,
    seed: int = 0,
    budget: float | None = None,
) -> Certificate:
    """Bound the true error of a classifier, or the true risk of a regressor.

    The least bound is usually for weights with a short code, found by a search from the trained
    ones. It holds for ``certificate.weights``, so deploy those; ``certificate.as_trained`` is the
    least bound for the trained weights themselves. The model is not changed.

    Args:
        model: A fitted ``VQC``, ``VQR``, ``NeuralNetworkClassifier``, ``NeuralNetworkRegressor``,
            ``QSVC`` or ``PegasosQSVC``; a ``TorchConnector`` or a torch module that holds one; or
            an ``EstimatorQNN`` or ``SamplerQNN`` with ``weights``.
        X: The training samples, a row each.
        y: Their labels, as ``fit`` takes them.
        delta: The probability with which the certificate may fail.
        holdout: ``(X_test, y_test)``, unseen so far. It adds the exact binomial bound for the
            trained weights, which takes half of ``delta``.
        weights: The trained weights, in the order of ``weight_params``; by default the model's.
        task: ``"classification"`` or ``"regression"``, for a model without ``predict``. By default
            the labels decide.
        loss: ``"squared_error"`` or ``"absolute_error"``; by default a regressor's own.
        label_range: ``(low, high)`` of a regressor's labels, chosen without looking at them. By
            default it is the range of the outputs.
        weight_range: As for :func:`~qiskit_magic_bounds.analyze`. Only ``"margin"`` and
            ``"lipschitz"`` use it.
        seed: The seed of the search, and of the bounds that draw signs.
        budget: The work of the search, and of each costly bound; ``1e9`` is about a second. With
            0 the weights are only rounded.

    Raises:
        MagicBoundsError: If the model is unknown or unfitted, or the data does not fit it.

    >>> import numpy as np
    >>> from qiskit.circuit import Parameter, QuantumCircuit
    >>> from qiskit_machine_learning.neural_networks import EstimatorQNN
    >>> circuit, x, w = QuantumCircuit(1), Parameter("x"), Parameter("w")
    >>> _ = circuit.ry(x, 0), circuit.ry(w, 0)
    >>> qnn = EstimatorQNN(circuit=circuit, input_params=[x], weight_params=[w])
    >>> X = np.random.default_rng(0).uniform(-3, 3, (200, 1))
    >>> certificate = certify(qnn, X, np.sign(X[:, 0]), weights=[-1.5])
    >>> certificate.weights / np.pi, certificate.training_error, round(certificate.error_bound, 2)
    (array([-0.5]), 0.0, 0.03)
    """
    options = Options(delta=delta, seed=seed, budget=budget, weight_range=weight_range)
    task_options = TaskOptions(task, loss, label_range)
    delta = float(delta)
    if is_kernel_model(model):
        if task == "regression" or any(o is not None for o in (weights, loss, label_range)):
            raise MagicBoundsError(
                "weights=, loss= and label_range= do not apply to a kernel model. Leave them out."
            )
        return certify_kernel(model, X, y, holdout, delta)
    subject = read_subject(model)
    if subject.kind == "hybrid":
        if weights is not None:
            raise MagicBoundsError("A hybrid model is certified as it stands. Leave out weights=.")
        return certify_hybrid(subject, X, y, holdout, task_options, options)
    if subject.own_predict:
        raise MagicBoundsError(
            f"{type(model).__name__} has its own predict(), whose rule we cannot read. To certify "
            "the network's standard rule, pass model.neural_network and weights=model.weights."
        )
    values = subject.weights(weights)
    if values is None:
        cause = "holds no weights" if subject.kind == "network" else "is not fitted. Call fit first"
        raise MagicBoundsError(
            f"The {type(model).__name__} {cause}: a certificate is for trained weights. You can "
            "also pass them as weights=."
        )
    case = read_case(subject, X, y, task_options)
    held = None if holdout is None else case.on(holdout)
    values = case.representable(values)
    trained = Trained(case, values, case.outputs(values), options)
    require_within_cap(case.task, trained.outputs, "training")

    found = {"trivial": trained.guarantee("trivial", 1.0, 0.0, "the largest loss")}
    skipped: dict[str, str] = {}
    rest = delta if held is None else delta / 2
    if held is not None:
        found["holdout"] = by_holdout(trained, held, delta - rest)
    methods: dict[str, tuple[Callable[[Trained, float], Guarantee], float]] = {
        complexity_method(case.task): (by_complexity, COMPLEXITY_SHARE),
        "magic": (by_magic, MAGIC_SHARE),
        "code": (by_code, CODE_SHARE),
    }
    for name, (method, share) in methods.items():
        try:
            found[name] = method(trained, share * rest)
        except NotApplicableError as reason:
            skipped[name] = str(reason)
    assumptions = (*assumptions_of_case(case), *([] if held is None else [HELD_OUT]))
    return Certificate(found, skipped, case.task.risk, delta, len(case.rows), assumptions)
