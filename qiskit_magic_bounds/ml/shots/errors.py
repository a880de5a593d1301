"""The expected error of a network or a kernel machine on some rows, at any number of shots."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from qiskit_magic_bounds.bounds.certificates.confidence_limits import shot_error
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.accelerate import accelerate
from qiskit_magic_bounds.ml.acceleration.device import Device
from qiskit_magic_bounds.ml.acceleration.refusals import require_sound, simulator_for
from qiskit_magic_bounds.ml.acceleration.shots import Draws, measured_together
from qiskit_magic_bounds.ml.certificates.kernel_values import vote
from qiskit_magic_bounds.ml.models.machines import KernelMachine, KernelRegressor
from qiskit_magic_bounds.ml.pruning.objective import read_loss
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network
from qiskit_magic_bounds.ml.reading.quantum_kernel import bound_feature_map
from qiskit_magic_bounds.ml.reading.svm import is_fitted_machine, own_rule, read_machine
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.labels import same_labels
from qiskit_magic_bounds.ml.training_set.losses import Classification, Task, label_columns
from qiskit_magic_bounds.pauli.strings import IDENTITY
from qiskit_magic_bounds.quantity import Quantity

# The predictions that are drawn for an estimate, which gives an error rate to about 0.001; the
# most random numbers that they may take; and the fewest runs that show their own spread.
_PREDICTIONS, _MOST_NUMBERS, _FEWEST_RUNS = 2**15, 2**20, 12


@dataclass(frozen=True, eq=False)
class ShotErrors:
    """A model's error on some rows.

    Attributes:
        at: Gives the expected error with some shots of each circuit.
        limit: The error without shot noise.
        unit: What ``tolerance`` is a share of.
        circuits: The circuits that run for all rows.
        seconds: The time of one shot on the device, if there is one.
    """

    at: Callable[[int], Quantity]
    limit: float
    unit: float
    circuits: int
    seconds: float | None


def of_network(
    model: UserModel, sample: Sample, weights: Floats, device: Device | None, seed: int
) -> ShotErrors:
    """Follow the shots of a network, through any classical layers behind it."""
    network, layers = read_network(model.qnn), model.classical_layers(sample)
    if network.rewritten or (model.own_predict and not layers):
        raise MagicBoundsError(
            f"The {type(model.model).__name__} has its own forward() or predict(), so its error "
            "does not follow from its circuit. Pass the network in one of Qiskit's own classes."
        )
    ready = model.ready_for(sample) if model.own_weights() is None else model
    task, unit = read_loss(ready, network, sample)
    task = task.on(np.zeros(len(sample)) if sample.y is None else sample.labels)
    network, seconds = device.network(network) if device else (network, None)
    require_sound(model.qnn, network)
    rows = layers.rows if layers else sample.rows(len(network.inputs))
    means = simulator_for(network.noisy, network.outputs).on(rows).values(weights)

    def error(outputs: Floats) -> float:
        return float(_losses(task, layers(outputs)[0] if layers else outputs).mean())

    chances = None if layers else _chances(network, task, means)
    if chances is not None:
        assert isinstance(task, Classification)
        at = partial(_from_tails, task, chances)
    else:
        draws = Draws(network.noisy, network.outputs, 1, 0.0)
        exact = draws.exact(rows, weights)
        at = partial(_from_draws, draws.from_shots, exact, error, seed)
    circuits = 1
    if not network.readout:
        observables = (network.observable(j, noiseless=True) for j in range(network.num_outputs))
        circuits = sum(len(measured_together(terms)) for terms in observables)
    return ShotErrors(at, error(means), unit, circuits * len(rows), seconds)


def of_machine(
    machine: KernelMachine, sample: Sample, device: Device | None, seed: int
) -> ShotErrors:
    """Follow the shots of a kernel machine's predictions. Its coefficients stay as they are."""
    model, kernel, seconds = machine.model, machine.kernel, None
    if not is_fitted_machine(model) or own_rule(model):
        raise MagicBoundsError(
            f"The {type(model).__name__} is not fitted, or has its own predict(). Pass a fitted "
            "QSVC, QSVR or PegasosQSVC."
        )
    if device:
        kernel, seconds = device.kernel(bound_feature_map(kernel))
    support, pairs = read_machine(model)
    entries = accelerate(kernel).evaluate(sample.rows(kernel.num_features), support)
    coefficients = np.array([pair.coefficients for pair in pairs]).T
    regresses = isinstance(machine, KernelRegressor)
    labels = label_columns(sample.labels, 1) if regresses else sample.labels

    def error(matrix: Floats) -> float:
        values = matrix @ coefficients + [pair.intercept for pair in pairs]
        if regresses:
            return float(np.mean((values - labels) ** 2))
        return 1 - float(same_labels(vote(pairs, values)[0], labels).mean())

    def draw(exact: Floats, shots: int, rng: np.random.Generator) -> Floats:
        return rng.binomial(shots, np.clip(exact, 0, 1)) / shots

    at = partial(_from_draws, draw, entries, error, seed)
    unit = float(labels.var()) if regresses else 1.0
    return ShotErrors(at, error(entries), unit, len(sample) * machine.entries_per_row, seconds)


def _losses(task: Task, outputs: Floats) -> Floats:
    """Give each row's loss, without a cap. Of equal outputs, ``predict`` takes the first."""
    if not isinstance(task, Classification):
        return task.smooth(outputs)[0]
    if task.classes.signed:
        return task.losses(outputs)
    return 1.0 * (outputs.round(12).argmax(axis=1) != task.targets)


def _chances(network: Network, task: Task, means: Floats) -> Floats | None:
    """Give the probability that a shot is for the second class, if each is for one of two."""
    if not isinstance(task, Classification):
        return None
    if readout := network.readout:
        return means[:, 1] if readout.num_outputs == 2 and readout.table.min() >= 0 else None
    terms = network.observable(0)
    if task.classes.signed and not task.classes.cut and len(terms) == 1 and IDENTITY not in terms:
        return (1 + means[:, 0] / abs(sum(terms.values()))) / 2
    return None


def _from_tails(task: Classification, chances: Floats, shots: int) -> Quantity:
    """Sum the binomial tails. A tie goes to a sampler's first class, and has no sign."""
    second_fails = shot_error(chances, 1 - chances[:, None], shots)
    first_fails = 1 - second_fails
    if task.classes.signed:
        first_fails = shot_error(1 - chances, chances[:, None], shots)
    errors = np.select([task.targets == 0, task.targets == 1], [first_fails, second_fails], 1.0)
    return Quantity.of(float(errors.mean()), "exact")


def _from_draws(
    draw: Callable[[Floats, int, np.random.Generator], Floats],
    exact: Floats,
    error: Callable[[Floats], float],
    seed: int,
    shots: int,
) -> Quantity:
    runs = max(_FEWEST_RUNS, min(_PREDICTIONS // len(exact), _MOST_NUMBERS // exact.size))
    drawn = draw(np.broadcast_to(exact, (runs, *exact.shape)), shots, np.random.default_rng(seed))
    errors = np.array([error(run) for run in drawn])
    spread = float(errors.std(ddof=1)) / math.sqrt(runs)
    return Quantity.of(float(errors.mean()), "estimate", error=spread)
