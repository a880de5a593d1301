"""What it takes to try a copy of a model: a network that runs no circuit, and borrowed seeds."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.subclass import shallow_copy
from qiskit_magic_bounds.ml.training_set.verification import seeded_generators


def plain_copy(qnn: Any) -> Any:
    """Copy a network shallowly, as an object of the library's own class."""
    twin = shallow_copy(qnn, SamplerQNN if isinstance(qnn, SamplerQNN) else EstimatorQNN)
    for name in (*machine_learning.FORWARD_METHODS, *machine_learning.BACKWARD_METHODS):
        vars(twin).pop(name, None)
    return twin


def stand_in_network(qnn: Any) -> Any:
    """Copy a network. The copy checks its arguments, and gives random arrays of the right shape."""
    twin, rng = plain_copy(qnn), np.random.default_rng(0)
    least = 0.01 if isinstance(qnn, SamplerQNN) else -1.0

    def draw(rows: Floats | None, *last: int) -> Any:
        shape = (1 if rows is None else len(rows), *twin.output_shape)
        values = rng.uniform(least, 1, shape)
        if last:
            values = np.broadcast_to(values[..., None], (*shape, *last))
        if twin.sparse:
            from sparse import COO

            return COO.from_numpy(values)
        return values

    def backward(rows: Floats | None, _weights: Floats) -> tuple[Any, Any]:
        by_input = draw(rows, twin.num_inputs) if twin.input_gradients else None
        return by_input, draw(rows, twin.num_weights)

    machine_learning.raw_forward.set(twin, lambda rows, _weights: draw(rows))
    machine_learning.raw_backward.set(twin, backward)
    return twin


@contextmanager
def without_trace() -> Iterator[None]:
    """Seed the global generators for a trial and then put them back, and hide its warnings."""
    with seeded_generators(0), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


def quoted(error: BaseException) -> str:
    """Give the first line of another library's error, for a finding."""
    line = str(getattr(error, "message", error)).strip().partition("\n")[0]
    return f"{type(error).__name__}: {line[:200].rstrip('.')}"
