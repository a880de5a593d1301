"""One row of a comparison: a trained model, its certificate, and what explains it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.diagnostics.gradients import gradient_variance
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.ml.certificates.evidence import Request
from qiskit_magic_bounds.ml.certificates.records import Certificate
from qiskit_magic_bounds.ml.comparison.advantage import Contender
from qiskit_magic_bounds.ml.fit_certified import train_and_certify
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.models.machines import KernelMachine
from qiskit_magic_bounds.ml.reading.live_weights import live_weights
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network, two_qubit_gates
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.pauli.strings import to_sparse
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.options import Options


@dataclass(frozen=True, eq=False)
class Measured:
    """A trained model, its certificate and its fit, and the other columns of its row by name."""

    model: Any
    certificate: Certificate
    contender: Contender
    columns: dict[str, Any]


def train(model: Any, sample: Sample, request: Request, tried: int, trust_rows: bool) -> Measured:
    """Train and certify ``model`` in place."""
    adapter = adapt(model)
    certificate, evidence = train_and_certify(adapter, sample, request, tried, trust_rows)
    contender = Contender.of(evidence, certificate.delta, tried)
    return Measured(model, certificate, contender, {"weights": adapter.num_weights})


@refusing_without_memory()
def train_and_measure(
    model: Any, sample: Sample, request: Request, tried: int, trust_rows: bool
) -> Measured:
    """Do :func:`train` with three quarters of the budget, and fill in the other columns."""
    adapter, options = adapt(model), request.options
    work = options.budget or 0

    def with_share(share: float) -> Request:
        return replace(request, options=replace(options, budget=share * work))

    measured = train(model, sample, with_share(0.75), tried, trust_rows)
    certificate, columns = measured.certificate, measured.columns

    def add(name: str, measure: Callable[[], Any]) -> None:
        """Leave a column empty where it cannot be had."""
        with suppress(MagicBoundsError, NotApplicableError, OverBudgetError):
            columns[name] = measure()

    if certificate.class_errors:
        rng = np.random.default_rng(int(options.seed))
        add("shuffled_accuracy", lambda: _shuffled_accuracy(adapter, sample, with_share(0.25), rng))
    part = adapter.quantum_part(sample)
    if isinstance(part.adapter, KernelMachine):
        columns["two_qubit_gates"] = two_qubit_gates(part.adapter.kernel.feature_map)
    if not isinstance(part.adapter, UserModel):
        return measured
    network, data = read_network(part.adapter.qnn), None
    if network.inputs and part.sample and not part.adapter.hybrid:
        data = part.sample.rows(len(network.inputs))
    columns["two_qubit_gates"] = two_qubit_gates(network.circuit)
    if network.rewritten or network.noise.unread:  # the rest would describe another model
        return measured
    classical = (columns["weights"] or 0) - len(network.weights)
    add("live_weights", lambda: classical + int(live_weights(network, network.noisy).sum()))
    add("gradient_variance", lambda: _gradient_variance(network, data, work / 20, options.seed))
    with suppress(MagicBoundsError, OverBudgetError):
        asked = Options(
            num_samples=certificate.num_samples, data=data, seed=options.seed, budget=work / 5
        )
        report = network.report(network.observable(0), asked)
        columns |= {"algebra": report.dla, "rademacher": report.best}
    return measured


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
    return 1 - min(fit.evidence(shuffled).scores.mean for fit in fits)
