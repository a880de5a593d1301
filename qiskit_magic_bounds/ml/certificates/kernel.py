"""The evidence for a support vector classifier on a quantum kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import QSVC, PegasosQSVC
from qiskit_machine_learning.kernels import TrainableKernel

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Method
from qiskit_magic_bounds.ml.certificates.records import SAMPLING
from qiskit_magic_bounds.ml.certificates.svm_bounds import (
    ROUNDING,
    compression_bound,
    kernel_margin_bound,
    same_labels,
    trained_kernel_nats,
)
from qiskit_magic_bounds.ml.reading.memory import MOST_ENTRIES
from qiskit_magic_bounds.ml.reading.own_work import require_kernel_time
from qiskit_magic_bounds.ml.reading.primitive_noise import PrimitiveNoise
from qiskit_magic_bounds.ml.reading.quantum_kernel import (
    Fidelities,
    kernel_noise,
    kernel_of,
    kernel_sampler,
    require_independent,
)
from qiskit_magic_bounds.ml.reading.svm import (
    PairwiseClassifier,
    decision_values,
    is_fitted_machine,
    own_rule,
    read_machine,
    training_rows,
)
from qiskit_magic_bounds.ml.reading.user_model import read_rows
from qiskit_magic_bounds.ml.training_set.holdout import read_holdout, require_unseen
from qiskit_magic_bounds.ml.training_set.labels import read_labels
from qiskit_magic_bounds.ml.training_set.verification import (
    RUNNABLE_QUBITS,
    agrees,
    evenly_spaced,
    mismatch,
    random_state_kept,
)


def kernel_assumptions(noise: PrimitiveNoise) -> Iterator[str]:
    """Say what a guarantee for a machine on this kernel takes for granted."""
    yield from SAMPLING
    if not noise.exact:
        yield f"{noise}. The bounds include that noise; the training error is one run."
    if noise.left_out:
        yield noise.left_out


def machine_evidence(model: Any, x: Any, y: Any, budget: float | None) -> Evidence:
    """Run a fitted ``QSVC`` or ``PegasosQSVC``. Its weights are its dual coefficients."""
    if not is_fitted_machine(model):
        fits = isinstance(model, QSVC | PegasosQSVC)
        raise MagicBoundsError(
            f"The {type(model).__name__} is not "
            + ("fitted. Call fit first." if fits else "a classifier. Fit a QSVC on the kernel.")
        )
    kernel = kernel_of(model)
    noise, rows = kernel_noise(kernel), read_rows(x, kernel.num_features)
    labels, (support, pairs) = class_labels(y, len(rows)), read_machine(model)
    trained, seeded = isinstance(kernel, TrainableKernel), noise.repeats and not noise.exact
    methods: dict[str, tuple[float, Method]] = {}
    skipped, fidelities = {}, None

    def by_margin(delta: float) -> tuple[float, str]:
        nats = trained_kernel_nats(kernel) if trained and kernel.num_training_parameters else 0.0
        bound = kernel_margin_bound(pairs, among, across, labels, noise.shots, delta, nats)
        return bound, f"{len(support)} support vectors"

    def by_compression(delta: float) -> tuple[float, str]:
        if not np.array_equal(training_rows(model), rows):
            raise NotApplicableError("the machine was fitted on other rows than X")
        bound = compression_bound(pairs, model.support_, model.C, across, labels, delta)
        return bound, f"{len(support)} support vectors"

    try:
        require_independent(noise)
        require_kernel_time(kernel, compared_rows(model, len(rows)), _partners(model), budget)
        fidelities = verified_fidelities(model, rows, trained=trained)
        among, across = fidelities(support), fidelities(rows, support)
        methods = {"kernel_margin": (1.0, by_margin)}
        if isinstance(model, QSVC) and noise.exact and not trained:
            methods = {"kernel_margin": (0.5, by_margin), "compression": (0.5, by_compression)}
    except NotApplicableError as reason:
        skipped["kernel_margin"] = str(reason)
    own = partial(own_predictions, model, seeded=seeded, budget=budget)

    def losses_on(samples: Floats, truth: NDArray[Any]) -> Floats:
        with random_state_kept(kernel_sampler(kernel)):
            runs = [_predict(model, samples, fidelities if noise.exact else None, own)]
            if seeded:  # a seed fixes the noise at each position
                runs.append(np.concatenate([model.predict(row[None]) for row in samples]))
        return max((np.where(same_labels(run, truth), 0.0, 1.0) for run in runs), key=np.mean)

    def read_held(pair: Any) -> tuple[Floats, NDArray[Any]]:
        held, held_labels = read_holdout(pair, rows, labels, kernel.num_features)
        require_unseen(held, training_rows(model))
        return held, class_labels(held_labels, len(held))

    return Evidence(
        risk="error rate",
        cap=1.0,
        guess=1 - np.unique(labels, return_counts=True)[1].max() / len(labels),
        weights=np.array([pair.coefficients for pair in pairs]).squeeze(),
        rows=rows,
        labels=labels,
        losses=losses_on(rows, labels),
        binary=True,
        seeded=seeded,
        losses_on=losses_on,
        read_holdout=read_held,
        assumptions=tuple(kernel_assumptions(noise)),
        methods=methods,
        skipped=skipped,
    )


def verified_fidelities(model: Any, rows: Floats, *, trained: bool = False) -> Fidelities:
    """Give the simulated kernel of a model, once the model's own values agree with it on ``rows``.

    A fitted machine's decision values are compared, and otherwise the kernel's entries. With
    ``trained``, a trainable kernel is taken at its present parameters.

    Raises:
        NotApplicableError: If the kernel cannot be simulated, or the machine has its own rule.
        MagicBoundsError: If the values differ by more than shot noise explains.
    """
    kernel = kernel_of(model)
    fidelities, shots = Fidelities(kernel, trained=trained), kernel_noise(kernel).shots
    fitted = is_fitted_machine(model)
    method = own_rule(model) if fitted else None
    if not (count := compared_rows(model, len(rows))):
        return fidelities
    # In reverse, since a kernel between equal arrays is made positive, which moves its entries.
    some = rows[evenly_spaced(len(rows), count)[::-1]]
    if fitted:
        support, pairs = read_machine(model)
        coefficients = np.array([pair.coefficients for pair in pairs]).T
        intercepts = np.array([pair.intercept for pair in pairs])
    else:
        support = rows[:3]
        coefficients, intercepts = np.eye(len(support)), np.zeros(len(support))
    expected = fidelities(some, support) @ coefficients + intercepts
    with random_state_kept(kernel_sampler(kernel)):
        # A copy runs, since a fidelity keeps the first circuit that it meets.
        own = decision_values(model, some) if fitted else deepcopy(kernel).evaluate(some, support)
        voted = not (method and not shots) or _follows_vote(model.predict(some), pairs, expected)
    scale = np.linalg.norm(coefficients, axis=0) / (2 * math.sqrt(shots)) if shots else 0.0
    rounding = 1e-6 * np.abs(coefficients).sum(axis=0)
    if not (voted and own.shape == expected.shape and agrees(own - expected, scale, rounding)):
        cause = (
            "its fidelity served another feature map first, and still runs that one, or it was "
            "fitted on a pandas object with a shuffled index. Give each kernel a fidelity of its "
            "own, and fit on NumPy arrays"
        )
        raise mismatch(model, "values", f"it has its own {method}()" if method else cause)
    if method:
        raise NotApplicableError(
            f"the machine has its own {method}(), which may differ on new rows"
        )
    return fidelities


def compared_rows(model: Any, count: int) -> int:
    """Tell on how many of ``count`` rows :func:`verified_fidelities` runs the model itself."""
    kernel = kernel_of(model)
    if is_fitted_machine(model) and own_rule(model):
        return count
    if kernel.feature_map.num_qubits > RUNNABLE_QUBITS:
        return 0
    return min(count, 48 if kernel_noise(kernel).shots else 4)


def own_predictions(model: Any, rows: Floats, seeded: bool, budget: float | None) -> NDArray[Any]:
    """Run a machine's own ``predict``. If it is ``seeded``, allow for a second run, row by row."""
    partners = _partners(model)
    require_kernel_time(kernel_of(model), len(rows) * (1 + seeded), partners, budget)
    pieces = chunks(len(rows), MOST_ENTRIES // partners)
    return np.concatenate([np.ravel(model.predict(rows[some])) for some in pieces])


def _partners(model: Any) -> int:
    """Count the rows with which a machine's own ``predict`` compares each new one."""
    pegasos = isinstance(model, PegasosQSVC)
    return max(1, len(read_machine(model)[0] if pegasos else training_rows(model)))


def class_labels(y: Any, num_samples: int) -> NDArray[Any]:
    """Read one class label for each sample."""
    labels = read_labels(y, num_samples)
    if labels.ndim != 1:
        raise MagicBoundsError(f"y has shape {labels.shape}. Pass one class label for each sample.")
    return labels


def _vote(
    pairs: list[PairwiseClassifier], values: Floats
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Give the class that wins the most pairs, and mark the rows where rounding may decide one."""
    classes = list({c: None for pair in pairs for c in (pair.first, pair.second)})
    votes = np.zeros((len(values), len(classes)))
    close = np.zeros(len(values), bool)
    for pair, column in zip(pairs, values.T, strict=True):
        close |= np.abs(column) <= ROUNDING * np.abs(pair.coefficients).sum()
        votes[:, classes.index(pair.first)] += column > 0
        votes[:, classes.index(pair.second)] += column <= 0
    close |= (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1
    return np.array(classes, dtype=object)[votes.argmax(axis=1)], close


def _follows_vote(predicted: Any, pairs: list[PairwiseClassifier], values: Floats) -> bool:
    winners, close = _vote(pairs, values)
    return bool((close | same_labels(winners, np.ravel(predicted))).all())


def _predict(
    model: Any, rows: Floats, fidelities: Fidelities | None, own: Callable[[Floats], NDArray[Any]]
) -> NDArray[Any]:
    """Predict by the machine's own rule; on our kernel if that is given, which is far faster."""
    if fidelities is None:
        return own(rows)
    support, pairs = read_machine(model)
    try:
        values = fidelities.times(rows, support, np.array([d.coefficients for d in pairs]).T)
    except NotApplicableError:
        return own(rows)
    predicted, close = _vote(pairs, values + [d.intercept for d in pairs])
    if close.any():
        predicted[close] = own(rows[close])
    return predicted
