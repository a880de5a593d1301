"""A model with its training set, as the certificate and the monitor both need it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.weight_prior import WeightCode
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.live_weights import weight_code
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions, label_free_task, read_task
from qiskit_magic_bounds.ml.training_set.labels import unreachable_classes
from qiskit_magic_bounds.ml.training_set.losses import Classification, LastOutput, Task
from qiskit_magic_bounds.ml.training_set.verification import (
    POOLED,
    RUNNABLE_QUBITS,
    evenly_spaced,
    in_pieces,
    is_row_by_row,
    mismatch,
    outputs_agree,
    run_model,
)
from qiskit_magic_bounds.simulate.simulator import Simulator

#: A network with more outputs is a sampler of many outcomes.
MANY_OUTPUTS = 64
# The most values that such a network may have on all rows. A loss copies them often.
_MOST_VALUES = 2**22
# The most outputs, over all rows and weight vectors, to work on at once.
_VALUES_AT_ONCE = 2**19
# The work of a loss for one output, and for one of many, which overflow the caches.
_LOSS_WORK, _UNCACHED_LOSS_WORK = 20.0, 100.0
# The most rows, and about the most seconds, for comparing a simulation with the model itself.
_COMPARED_ROWS, _COMPARED_SECONDS = 1024, 0.5


@dataclass(frozen=True, eq=False)
class LabelledModel:
    """A model on some labelled rows.

    Attributes:
        user_model: The user's model.
        network: Its network, as read.
        rows: The samples.
        labels: Their labels.
        task: The loss on those.
    """

    user_model: UserModel
    network: Network
    rows: Floats
    labels: NDArray[Any]
    task: Task

    def __post_init__(self) -> None:
        outputs = self.network.num_outputs
        if outputs > MANY_OUTPUTS and outputs * len(self.rows) > _MOST_VALUES:
            raise MagicBoundsError(
                f"The network has {outputs:,} outputs on each of {len(self.rows):,} rows, and the "
                f"limit is {_MOST_VALUES:,} in all. Give it one output for each class, as a "
                "SamplerQNN's interpret= and output_shape= do, or pass fewer rows."
            )

    def on(self, sample: Sample) -> LabelledModel:
        """Give the same model and loss on other rows. They share a simulator, if one is built."""
        rows = sample.rows(len(self.network.inputs))
        labels = np.zeros(len(rows)) if isinstance(self.task, LastOutput) else sample.labels
        other = replace(self, rows=rows, labels=labels, task=self.task.on(labels))
        if simulation := vars(self).get("simulation"):
            vars(other)["simulation"] = simulation.on(rows)
        return other

    @cached_property
    def code(self) -> WeightCode:
        """The code for the weights."""
        return weight_code(self.network)

    @cached_property
    def simulation(self) -> Simulator | None:
        """The exact outputs on the rows, unless the circuit is out of reach."""
        return self.network.simulator(self.rows, costs.SIMULATION / 2)

    def batches(self, count: int) -> Iterator[slice]:
        """Cut ``count`` weight vectors into batches whose outputs are few enough."""
        return chunks(count, _VALUES_AT_ONCE // (len(self.rows) * self.network.num_outputs))

    @property
    def loss_work(self) -> float:
        """The work of the losses of one weight vector, once its outputs are known."""
        outputs = self.network.num_outputs
        each = _UNCACHED_LOSS_WORK if outputs > MANY_OUTPUTS else _LOSS_WORK
        return each * outputs * len(self.rows)

    @property
    def unreachable(self) -> str:
        """Name the classes that the model can never predict, with the fix; empty if none."""
        if not isinstance(self.task, Classification):
            return ""
        classes, readout = self.task.classes, self.network.readout
        return unreachable_classes(self.user_model, classes, self.labels, readout)

    @property
    def pools(self) -> bool:
        """Whether the network gives each row of a batch the average over the batch."""
        pooled = self.network.readout and self.network.readout.pooled and self.network.inputs
        return bool(pooled) and not isinstance(self.task, LastOutput)  # pooling keeps a mean

    @property
    def faithful(self) -> bool:
        """Whether the simulation, with the noise as read, bounds the model's expected loss."""
        readout = self.network.readout
        if (readout and not readout.tabulated) or self.user_model.own_predict or self.pools:
            return False
        return self.task.models(self.network.noise) and self.simulation is not None

    @property
    def runnable(self) -> bool:
        """Whether the network can be run: it is accelerated, or narrow enough for its primitive."""
        narrow = self.network.circuit.num_qubits <= RUNNABLE_QUBITS
        return narrow or self.network.noise.accelerated

    @property
    def averages(self) -> bool:
        """Whether :meth:`losses` are means over the noise, not those of one run."""
        return not self.network.noise.exact and self.faithful

    @property
    def counts_errors(self) -> bool:
        """Whether a loss of simulated outputs is 0 or 1, so that the binomial tail applies."""
        noise = self.network.noise
        return isinstance(self.task, Classification) and not (noise.shots or noise.deviation)

    def representable(self, weights: Floats) -> Floats:
        """Round weights as the model would on storing them."""
        return weights.astype(np.float32).astype(float) if self.user_model.in_torch else weights

    def runs(self, weights: Floats) -> list[Floats]:
        """Give the outputs, for each way of calling the model that gives others.

        :meth:`losses` follow from them, and they are checked against the model itself.

        Raises:
            MagicBoundsError: If the model does not compute what we read from it.
        """
        if self.pools:
            raise MagicBoundsError(f"No guarantee holds for this model: {POOLED}.")
        if self.faithful and self.simulation:
            outputs = self.simulation.values(weights, strict=False)
            if self.runnable:
                self._verify(weights, outputs)
            return [outputs]
        run = partial(self._run, weights)
        outputs = run(self.rows)
        if self.network.noise.seeded:
            # A seed fixes the noise at each position of a batch. One row alone gets the first.
            return [outputs, in_pieces(run, self.rows, 1)]
        has_own_code = self.network.rewritten or self.user_model.own_predict
        if has_own_code and not is_row_by_row(run, self.rows, outputs):
            # Noise explains that too, and then the whole batch does not repeat either.
            draws = isinstance(
                getattr(self.user_model.primitive, "seed", None), np.random.Generator
            )
            if not draws and np.array_equal(run(self.rows), outputs):
                cause = "it treats a row alone otherwise than in a batch. Make it work row by row"
                raise mismatch(self.user_model.model, "outputs", cause)
        return [outputs]

    def _run(self, weights: Floats, rows: Floats) -> Floats:
        """Give the model's own outputs, with a call for each row if a batch would pool them."""
        run = partial(run_model, self.user_model, self.task, weights=weights)
        if self.network.readout and self.network.readout.pooled:
            return in_pieces(run, rows, 1)
        return run(rows)

    def _verify(self, weights: Floats, simulated: Floats) -> None:
        """Compare simulated outputs with the model's own, on as many rows as it runs quickly."""
        some = evenly_spaced(len(self.rows), _COMPARED_ROWS)
        if self.network.noise.accelerated:
            own = self._run(weights, self.rows[some])
        else:
            # The first and the last row show how fast it is. No result depends on that.
            ends, begun = evenly_spaced(len(self.rows), 2), time.perf_counter()
            own = self._run(weights, self.rows[ends])
            affordable = int(2 * _COMPARED_SECONDS / (time.perf_counter() - begun))
            some = some[evenly_spaced(len(some), affordable)]
            if len(some) > len(ends):
                own = self._run(weights, self.rows[some])
            else:
                some = ends
        if not outputs_agree(self.user_model, self.network, own, simulated[some]):
            cause = "the network or its primitive was changed after it was built. Build it again"
            raise mismatch(self.user_model.model, "outputs", cause)

    def losses(self, outputs: Floats, task: Task | None = None) -> Floats:
        """Give each row's loss, or that of another ``task``. Its expectation is no smaller."""
        task = task or self.task
        if self.averages:
            return task.expected(outputs, self.network.noise)
        return task.losses(outputs)


def read_labelled(
    user_model: UserModel, sample: Sample, options: TaskOptions, *, fitting: bool = False
) -> LabelledModel:
    """Check a training set against a model, which may be ``fitting`` right now."""
    network = read_network(user_model.qnn)
    rows, ranges = sample.rows(len(network.inputs)), network.output_ranges
    if sample.checked is None and not user_model.task and options.is_default:
        free = label_free_task(ranges, len(rows))
        return LabelledModel(user_model, network, rows, np.zeros(len(rows)), free)
    labels = sample.labels
    task = read_task(user_model, labels, ranges, network.noise.deviation, options, fitting=fitting)
    return LabelledModel(user_model, network, rows, labels, task)
