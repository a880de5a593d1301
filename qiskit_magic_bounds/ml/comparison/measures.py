"""One row of a comparison: a trained model, its certificate, and what explains it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.diagnostics.gradients import gradient_variance
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.ml.certificates.evidence import Request
from qiskit_magic_bounds.ml.certificates.records import Certificate
from qiskit_magic_bounds.ml.fit_certified import train_and_certify
from qiskit_magic_bounds.ml.fitting.splits import splits
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.models.machines import KernelMachine
from qiskit_magic_bounds.ml.reading.live_weights import live_weights
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network, two_qubit_gates
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.verification import evenly_spaced
from qiskit_magic_bounds.pauli.strings import to_sparse
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.options import Options

# A support vector machine's work grows at least as the square of its training rows.
_MOST_CLASSICAL_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Measured:
    """A trained model, its certificate, and the other columns of its row by name."""

    model: Any
    certificate: Certificate
    columns: dict[str, Any]


@refusing_without_memory()
def train_and_measure(
    model: Any, sample: Sample, request: Request, tried: int, trust_rows: bool
) -> Measured:
    """Train ``model`` in place. Three quarters of the budget go into that."""
    adapter, options = adapt(model), request.options
    work = options.budget or 0

    def with_share(share: float) -> Request:
        return replace(request, options=replace(options, budget=share * work))

    certificate = train_and_certify(adapter, sample, with_share(0.75), tried, trust_rows)
    columns: dict[str, Any] = {}

    def add(name: str, measure: Callable[[], Any]) -> None:
        """Leave a column empty where it cannot be had."""
        with suppress(MagicBoundsError, NotApplicableError, OverBudgetError):
            columns[name] = measure()

    rng, classifies = np.random.default_rng(int(options.seed)), certificate.risk == "error rate"
    first_split = splits(sample, int(options.seed))[:1]
    if sample.y is not None and (certificate.held_out is not None or first_split):
        held = first_split[0].held if certificate.held_out is None else certificate.held_out
        add("classical_error", lambda: _classical_error(sample, held, certificate.risk))
    if classifies:
        add("shuffled_accuracy", lambda: _shuffled_accuracy(adapter, sample, with_share(0.25), rng))
    part = adapter.quantum_part(sample)
    if isinstance(part.adapter, KernelMachine):
        columns["two_qubit_gates"] = two_qubit_gates(part.adapter.kernel.feature_map)
    if not isinstance(part.adapter, UserModel):
        return Measured(model, certificate, columns)
    network, data = read_network(part.adapter.qnn), None
    if network.inputs and part.sample and not part.adapter.hybrid:
        data = part.sample.rows(len(network.inputs))
    columns |= {
        "weights": len(network.weights),
        "two_qubit_gates": two_qubit_gates(network.circuit),
    }
    if network.rewritten or network.noise.unread:  # the rest would describe another model
        return Measured(model, certificate, columns)
    add("live_weights", lambda: int(live_weights(network, network.noisy).sum()))
    add("gradient_variance", lambda: _gradient_variance(network, data, work / 20, options.seed))
    with suppress(MagicBoundsError, OverBudgetError):
        asked = Options(
            num_samples=certificate.num_samples, data=data, seed=options.seed, budget=work / 5
        )
        report = network.report(network.observable(0), asked)
        columns |= {"algebra": report.dla, "rademacher": report.best}
    return Measured(model, certificate, columns)


def _gradient_variance(network: Network, data: Any, work: float, seed: int) -> Quantity:
    """Give the median, over the weights that have one, of the first output's gradient variance."""
    found = gradient_variance(
        network.circuit,
        observable=to_sparse(network.observable(0), network.circuit.num_qubits),
        observable_qubits="physical",
        data=data,
        noise_model=network.noise.model,
        inputs=network.inputs,
        precision=0.1,
        seed=seed,
        budget=work,
    )
    ranked = sorted((v for v in found if v.value > 1e-24), key=lambda v: v.value) or found
    return ranked[len(ranked) // 2]


def _shuffled_accuracy(
    adapter: Adapter, sample: Sample, request: Request, rng: np.random.Generator
) -> float:
    """Train on labels in a random order, and give the accuracy on those: it is all memorised."""
    shuffled = sample.take(rng.permutation(len(sample))).with_rows(sample.x)
    fits = adapter.fits(shuffled, request, rng)
    return 1 - min(float(fit.evidence(shuffled).losses.mean()) for fit in fits)


def _classical_error(sample: Sample, held: Any, risk: str) -> float:
    """Fit scikit-learn's default support vector machine on the rest, and test on ``held``."""
    rows, labels = sample.rows().reshape(len(sample), -1), sample.labels
    training = np.setdiff1d(np.arange(len(rows)), held)
    training = training[evenly_spaced(len(training), _MOST_CLASSICAL_ROWS)]
    held = held[evenly_spaced(len(held), 4 * _MOST_CLASSICAL_ROWS)]
    if risk == "error rate":
        classes = (
            labels.argmax(axis=1) if labels.ndim == 2 else np.unique(labels, return_inverse=True)[1]
        )
        if len(set(classes[training])) < 2:
            raise NotApplicableError("the training part has one class")
        machine = make_pipeline(StandardScaler(), SVC()).fit(rows[training], classes[training])
        return float(np.mean(machine.predict(rows[held]) != classes[held]))
    total = 0.0
    for column in labels.reshape(len(rows), -1).T:
        machine = make_pipeline(StandardScaler(), SVR()).fit(rows[training], column[training])
        misses = np.abs(machine.predict(rows[held]) - column[held])
        total += float(np.mean(misses**2 if "squared" in risk else misses))
    return total
