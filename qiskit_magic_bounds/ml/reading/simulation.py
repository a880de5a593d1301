"""A network's outputs: from our simulator, which is fast, or from the network itself."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import numpy as np

from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.simulate.simulator import Simulator

#: The most outputs or derivatives, over all rows and weight vectors, to work on at once.
VALUES_AT_ONCE = 2**19
#: A network with more outputs is a sampler of many outcomes.
MANY_OUTPUTS = 64
# The work of a loss for one output, and for one of many.
_LOSS_WORK, _UNCACHED_LOSS_WORK = 20.0, 100.0


class Simulation:
    """The exact outputs of a network on fixed rows, with weights in the network's order.

    Args:
        network: The network, as read. Its primitive's noise model applies.
        rows: The samples.
        work: The work that the preparation may take.
        observables: What to measure instead of the outputs.
        noiseless: Whether to leave the noise model out, and simulate the ideal circuit.

    Raises:
        OverBudgetError: If the circuit is out of reach, or its noise cannot be read or applied.
    """

    def __init__(
        self,
        network: Network,
        rows: Floats,
        work: float,
        observables: list[PauliSum] | None = None,
        noiseless: bool = False,
    ) -> None:
        if network.noise.unread and not noiseless:
            raise OverBudgetError
        own = network.ideal_outputs if noiseless and network.ideal_outputs else network.outputs
        measured = own if observables is None else observables
        data = rows if network.inputs else None
        noisy = network.noise.model is not None and not noiseless
        try:
            circuit = network.noisy if noisy else network.ideal
            self._simulator = Simulator(circuit, measured, data, Budget(work))
        except MagicBoundsError as error:
            if noisy:
                raise OverBudgetError from error
            raise
        self._order, self._has_inputs = network.order, bool(network.inputs)
        self._shape = len(rows), network.num_outputs if observables is None else len(observables)

    def on(self, rows: Floats) -> Simulation:
        """Give the same simulation on other rows."""
        twin = copy.copy(self)
        simulator = self._simulator.on(rows) if self._has_inputs else self._simulator
        vars(twin).update(_simulator=simulator, _shape=(len(rows), self._shape[1]))
        return twin

    def batches(self, count: int) -> Iterator[slice]:
        """Cut ``count`` weight vectors into batches whose outputs are few enough."""
        return chunks(count, VALUES_AT_ONCE // math.prod(self._shape))

    def jacobian(self, weights: Floats) -> tuple[Floats, Floats]:
        """Give the outputs, and their derivatives, which have a last axis for the weights."""
        values, slopes = self._simulator.jacobian(weights[..., self._order])
        values = np.broadcast_to(values, (*weights.shape[:-1], *self._shape))
        return values, slopes[..., np.argsort(self._order)]

    def work(self, count: int) -> float:
        """Give the cost of the outputs for ``count`` weight vectors, with that of their losses."""
        each = _UNCACHED_LOSS_WORK if self._shape[1] > MANY_OUTPUTS else _LOSS_WORK
        return self._simulator.work(count) + each * count * math.prod(self._shape)

    def jacobian_work(self, count: int) -> float:
        """Give the cost of :meth:`jacobian` for ``count`` weight vectors."""
        return self._simulator.jacobian_work(count)

    def outputs(self, weights: Floats) -> Floats:
        """Give the outputs by sample, after any leading axes; NaN where an angle is undefined."""
        values = self._simulator.values(weights[..., self._order], strict=False)
        return np.broadcast_to(values, (*weights.shape[:-1], *self._shape))

    def gradients(self, weights: Floats, coefficients: Floats) -> Floats:
        """Give the gradient of the outputs' sum with ``coefficients``, for each weight vector."""
        gradients = np.empty_like(weights)
        ordered = weights[..., self._order]
        if not self._has_inputs:  # one run stands for all rows
            coefficients = coefficients.sum(axis=-2, keepdims=True)
        _, slopes = self._simulator.weighted(ordered, coefficients, strict=False)
        gradients[..., self._order] = slopes
        return gradients


def try_simulation(
    network: Network,
    rows: Floats,
    work: float,
    observables: list[PauliSum] | None = None,
    noiseless: bool = False,
) -> Simulation | None:
    """Give a :class:`Simulation`, or ``None`` if the circuit is out of reach."""
    try:
        return Simulation(network, rows, work, observables, noiseless)
    except OverBudgetError:
        return None
