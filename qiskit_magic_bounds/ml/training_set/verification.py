"""Running the user's model itself, to check that it computes what we read from it.

A guarantee is derived from our reading of a model: its circuit, its noise and its prediction rule.
Before one is given, the model runs on the rows, and a difference that its noise cannot explain is
refused.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.utils import algorithm_globals

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.quantum_kernel import kernel_sampler
from qiskit_magic_bounds.ml.reading.tables import count_rows, read_labels, take, to_numpy
from qiskit_magic_bounds.ml.reading.user_model import UserModel, sampling_of
from qiskit_magic_bounds.ml.training_set.losses import Task

#: Why a ``SamplerQNN`` without a register named ``meas`` has no guarantee.
POOLED = (
    "the SamplerQNN gives every row of a batch the average over the batch. Name its classical "
    "register 'meas', as measure_all() does"
)
#: A statevector primitive cannot run a wider circuit in good time, so nothing is compared there.
RUNNABLE_QUBITS = 22
# Honest noise fails each test of `agrees` with probability exp(−_NATS), which is below 1e-9.
_NATS = 21.0


def agrees(differences: Floats, scale: float | Floats, rounding: float | Floats) -> bool:
    """Tell whether noise and rounding explain the differences between two tables of values.

    It tests the largest difference, and the sum of the squares of each column (Hsu, Kakade and
    Zhang, Electron. Commun. Probab. 17, 52, Theorem 1).

    Args:
        differences: A row for each sample. The noise is independent between rows.
        scale: The sub-Gaussian scale of each column's noise: the standard deviation of Gaussian
            noise, ``1/(2√N)`` for a frequency over ``N`` shots, or 0.
        rounding: How far rounding may move an entry.

    >>> agrees(np.full((100, 1), 0.01), 0.01, 0), agrees(np.full((100, 1), 0.02), 0.01, 0)
    (True, False)
    """
    count, columns = differences.shape
    squares = np.maximum(np.abs(differences) - rounding, 0) ** 2
    nats = _NATS + math.log(2 * count * columns)
    largest = squares.max(axis=0) <= 2 * nats * scale**2
    total = squares.sum(axis=0) <= (count + 2 * math.sqrt(count * nats) + 2 * nats) * scale**2
    return bool(largest.all() and total.all())


def mismatch(model: Any, what: str, cause: str) -> MagicBoundsError:
    """Give the error for a model that does not compute what we read."""
    return MagicBoundsError(
        f"The {type(model).__name__}'s own {what} on these rows differ from those of the model as "
        f"we read it, so a certificate would be about another model. The likely cause: {cause}."
    )


def evenly_spaced(count: int, most: int) -> NDArray[np.intp]:
    """Choose at most ``most`` of ``count`` rows, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


@contextmanager
def random_state_kept(thing: Any) -> Iterator[None]:
    """Put back the random generators that a run of a network or a kernel may advance."""
    primitives = getattr(thing, "sampler", None), getattr(thing, "estimator", None)
    seeds = [getattr(own, "seed", None) for own in (*primitives, kernel_sampler(thing))]
    candidates = algorithm_globals.random, sampling_of(thing)[1], *seeds
    generators = [g.bit_generator for g in candidates if isinstance(g, np.random.Generator)]
    states = [generator.state for generator in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.state = state


@contextmanager
def seeded_generators(seed: int) -> Iterator[None]:
    """Seed the global random generators, from which some models draw, and then put them back."""
    qiskit_bits = algorithm_globals.random.bit_generator
    states = qiskit_bits.state, np.random.get_state(), random.getstate()
    try:
        qiskit_bits.state = type(qiskit_bits)(seed).state
        np.random.seed(seed)
        random.seed(seed)
        yield
    finally:
        qiskit_bits.state = states[0]
        np.random.set_state(states[1])
        random.setstate(states[2])


def run_model(user_model: UserModel, task: Task, rows: Floats, weights: Floats) -> Floats:
    """Give the outputs that the user gets for one batch, and check the predictions made from them.

    Raises:
        MagicBoundsError: If the model fails, or ``predict`` does not follow ``task``.
    """
    try:
        with random_state_kept(user_model.qnn):
            outputs, predicted = user_model.run(rows, weights)
        table = np.asarray(to_numpy(outputs), dtype=float).reshape(len(rows), -1)
        if predicted is not None:
            predicted = read_labels(np.reshape(to_numpy(predicted), (len(rows), -1)), len(rows))
    except MemoryError:
        raise
    except Exception as error:
        raise MagicBoundsError(
            f"The model's own forward() or predict() fails: {error}. check_qnn() names the common "
            "causes."
        ) from error
    if predicted is not None and not task.on(predicted).is_prediction(table):
        raise mismatch(
            user_model.model,
            "predictions",
            "it has its own predict(). To certify the network's standard rule, pass "
            "model.neural_network and weights=model.weights",
        )
    return table


def outputs_agree(user_model: UserModel, network: Network, own: Floats, simulated: Floats) -> bool:
    """Tell whether a network's own outputs are the simulated ones plus its known noise."""
    noise = network.noise
    scale = 0.5 / math.sqrt(noise.shots) if noise.shots else noise.deviation
    sizes = np.abs(network.output_ranges).max(axis=1)
    rounding = sizes * (1e-5 if user_model.in_torch else 1e-6)
    return own.shape == simulated.shape and agrees(own - simulated, scale, rounding)


def in_pieces(run: Callable[[Any], Any], x: Any, size: int) -> NDArray[Any]:
    """Give the results of ``run`` on at most ``size`` rows at a time, and show progress."""
    results = []
    with progress("Running the model", count_rows(x)) as advance:
        for some in chunks(count_rows(x), size):
            results.append(run(take(x, some)))
            advance(some.stop - some.start)
    return np.concatenate(results)


def is_row_by_row(run: Callable[[Any], Any], x: Any, results: Any) -> bool:
    """Tell whether ``run`` gives a few rows alone the ``results`` that they got in their batch."""
    some = evenly_spaced(count_rows(x), 8)
    alone = in_pieces(run, take(x, some), 1)
    if alone.dtype.kind != "f":
        return np.array_equal(alone, results[some])
    return np.allclose(alone, results[some], atol=1e-6, equal_nan=True)
