"""``prune``: the least magic, and the fewest two-qubit gates, that a trained model needs."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import as_float, check_count
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.ml.acceleration.device import Device
from qiskit_magic_bounds.ml.models.kinds import adapt
from qiskit_magic_bounds.ml.pruning.objective import Objective, read_loss
from qiskit_magic_bounds.ml.pruning.rebuild import fitted_copy, install, written_circuit
from qiskit_magic_bounds.ml.pruning.result import Pruning
from qiskit_magic_bounds.ml.pruning.search import Search
from qiskit_magic_bounds.ml.pruning.template import Template
from qiskit_magic_bounds.ml.reading.qnn import read_network, two_qubit_gates
from qiskit_magic_bounds.ml.reading.tables import Sample, in_column_order
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.pruned_rows import marks_for
from qiskit_magic_bounds.pauli.strings import to_sparse

# The most rows on which weights are refitted. The errors are always those of all rows.
_GUIDING_ROWS = 512


@refusing_without_memory()
def prune(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None,
    *,
    tolerance: float = 0.01,
    weights: ArrayLike | None = None,
    backend: BackendV2 | None = None,
    seed: int = 0,
) -> Pruning:
    """Remove two-qubit gates and fix angles at Clifford values, while the training error allows.

    The other weights are refitted on our simulator. The search is greedy, so a smaller model may
    exist. The circuit is marked as chosen on these rows: only others can certify the result, and
    it has no Rademacher bound.

    Args:
        model: A fitted classifier or regressor on a QNN, such as a ``VQC``; a ``Pipeline`` that
            ends in one; a ``TorchConnector`` or a torch module that holds one; or an
            ``EstimatorQNN`` or ``SamplerQNN`` with ``weights``. It is not changed.
        X: All rows on which the model was trained. The mark knows of no others.
        y: Their labels, as for :func:`certify`.
        tolerance: The most by which the error rate may rise; for a regressor, the mean squared
            error, as a share of the labels' variance.
        weights: The trained weights; by default the model's.
        backend: A device. Two-qubit gates are then counted as routed on it, and those that cost
            most there go first.
        seed: The seed of the routing, and of the choice of 512 rows to refit on if there are more.

    Returns:
        The pruned model, its trained circuit, and every model on the way.

    Raises:
        MagicBoundsError: If the model is unfitted, is not on a network that we can simulate, or
            does not fit the data.

    Two of these eight weights suffice:

    >>> from qiskit.circuit.library import real_amplitudes, z_feature_map
    >>> from qiskit_machine_learning.algorithms import VQC
    >>> from qiskit_magic_bounds.ml import accelerate
    >>> X = np.random.default_rng(0).uniform(0, np.pi / 2, (80, 2))
    >>> parts = {"feature_map": z_feature_map(2, reps=1), "ansatz": real_amplitudes(2, reps=3)}
    >>> vqc = accelerate(VQC(**parts, initial_point=np.ones(8))).fit(X, X[:, 0] > 0.8)
    >>> small = prune(vqc, X, X[:, 0] > 0.8)
    >>> small.circuit.num_nonlocal_gates(), small.model.score(X, X[:, 0] > 0.8) > 0.95
    (0, True)
    """
    if not as_float(tolerance) >= 0:
        raise MagicBoundsError(f"tolerance={tolerance!r}: pass a number that is at least 0.")
    rng = np.random.default_rng(check_count("seed", seed, least=0))
    count_gates = partial(_count_gates, None if backend is None else Device(backend, seed))
    X = in_column_order(X, getattr(model, "feature_names_in_", None), "X", "the fitted model")
    adapter, given = adapt(model), Sample.read(X, y)
    part = adapter.quantum_part(given)
    values = _trained_weights(part.adapter, weights)
    inner, sample = fitted_copy(model, part)[1], part.sample
    assert sample is not None
    network = read_network(inner.qnn)
    task, unit = read_loss(inner, network, sample)
    original = written_circuit(inner.qnn)
    template = Template(network, original, marks_for(adapter.row_forms(given)))
    guide = judge = Objective(inner, network, task, sample)
    if len(sample) > _GUIDING_ROWS:
        some = sample.take(rng.permutation(len(sample))[:_GUIDING_ROWS])
        guide = Objective(inner, network, task, some)
    allowance = (as_float(tolerance) + 1e-12) * unit
    try:
        search = Search(template, guide, judge, count_gates if backend else None)
        path = search.path(values, allowance)
    except OverBudgetError:
        raise MagicBoundsError(
            "The circuit is too large to simulate on these rows. Use fewer qubits, or simplify "
            "it with RoundToClifford, which simulates nothing."
        ) from None

    # The search leaves out the primitive's noise model, for which the original may have been
    # trained. So go back along the path until a model passes under that noise too.
    limit = _noisy_error(inner, values, judge) + allowance
    for chosen in reversed([j for j, step in enumerate(path) if step.passes]):
        step = path[chosen]
        twin, inner = fitted_copy(model, part)
        kept = install(inner, template.circuit(step.removed, step.values, step.free), step.values)
        if _noisy_error(inner, kept, judge) <= limit:
            break
    else:
        raise MagicBoundsError(
            "Under its noise model, the model relies on gates that do nothing without noise, so "
            "no pruned one keeps to the tolerance. Raise tolerance=, or prune it without noise."
        )
    trained = template.circuit(step.removed, step.values)
    first = partial(original.assign_parameters, dict(zip(network.weights, values, strict=True)))
    way = [(partial(template.circuit, s.removed, s.values), len(s.free), s.error) for s in path]
    way.insert(0, (first, len(values), path[0].error))
    observable = to_sparse(network.observable(0, noiseless=True), trained.num_qubits)
    return Pruning(twin, trained, kept, way, chosen + 1, count_gates, observable)


def _trained_weights(inner: Any, given: ArrayLike | None) -> Floats:
    """Give the weights to start from. Refuse a model whose circuit we cannot read or replace."""
    name = type(inner.model).__name__
    if not isinstance(inner, UserModel) or is_pennylane_layer(inner.holder):
        raise MagicBoundsError(
            f"A {name} has no Qiskit network to prune. Pass a model on an EstimatorQNN or a "
            "SamplerQNN; from_pennylane() gives the circuit for one."
        )
    network, layer = read_network(inner.qnn), adapt(inner.holder)
    assert isinstance(layer, UserModel)
    if network.rewritten or layer.own_predict or layer.hybrid:
        raise MagicBoundsError(
            f"The {name} has its own forward() or predict(), so its error does not follow from its "
            "circuit. Prune the same network in one of Qiskit's own classes."
        )
    return inner.trained_weights(given)


def _noisy_error(model: UserModel, weights: Floats, judge: Objective) -> float:
    """Give the error under the primitive's noise model, or 0 if there is none that we can apply."""
    network = read_network(model.qnn)
    simulator = network.noise.model and network.simulator(judge.rows, costs.SIMULATION)
    return float(judge.errors(simulator.values(weights))[0]) if simulator else 0.0


def _count_gates(device: Device | None, circuit: QuantumCircuit) -> int:
    routed = device.routed(circuit) if device else circuit
    count = two_qubit_gates(routed)
    return routed.num_nonlocal_gates() if count is None else count
