"""A model with its training set, as the certificate and the monitor both need it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.weight_prior import WeightCode
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.live_weights import weight_code
from qiskit_magic_bounds.ml.reading.own_work import MOST_WORK, require_time, row_work
from qiskit_magic_bounds.ml.reading.qnn import Network, read_network
from qiskit_magic_bounds.ml.reading.simulation import MANY_OUTPUTS, Simulation, try_simulation
from qiskit_magic_bounds.ml.reading.tables import Sample
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions, label_free_task, read_task
from qiskit_magic_bounds.ml.training_set.labels import unreachable_classes
from qiskit_magic_bounds.ml.training_set.losses import Classification, LastOutput, Task
from qiskit_magic_bounds.ml.training_set.verification import (
    POOLED,
    RUNNABLE_QUBITS,
    evenly_spaced,
    is_row_by_row,
    mismatch,
    outputs_agree,
    run_model,
)

# The most values that a network of many outputs may have on all rows. A loss copies them often.
_MOST_VALUES = 2**22
# The work of comparing a simulation with the model's own outputs, unless two rows take more.
_COMPARISON = 2e9


@dataclass(frozen=True, eq=False)
class LabelledModel:
    """A model on some labelled rows.

    Attributes:
        user_model: The user's model.
        network: Its network, as read.
        rows: The samples.
        labels: Their labels.
        task: The loss on those.
        budget: The user's ``budget=``, which may raise the limit on the model's own runs.
    """

    user_model: UserModel
    network: Network
    rows: Floats
    labels: NDArray[Any]
    task: Task
    budget: float | None = None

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
    def simulation(self) -> Simulation | None:
        """The exact outputs on the rows, unless the circuit is out of reach."""
        return try_simulation(self.network, self.rows, costs.SIMULATION / 2)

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

    @cached_property
    def row_work(self) -> float:
        """The work of the model's own run on one row."""
        return row_work(self.network, self.user_model.primitive)

    def require_time(self) -> None:
        """Refuse a model whose own runs in :meth:`outputs` would take too long."""
        noise, readout = self.network.noise, self.network.readout
        if self.faithful:
            runs = min(2, len(self.rows)) if self.runnable else 0
        else:
            again = (readout and readout.pooled) or (noise.seeded)
            runs = len(self.rows) * (2 if again else 1)
        fix = "Pass accelerate(model), fewer rows,"
        if runs * self.row_work > MOST_WORK and self.simulation is None:
            fix = "Our simulator cannot stand in for it. Pass fewer rows"
        require_time(
            runs * self.row_work,
            self.budget,
            f"Running the model's own primitive on {runs:,} rows",
            f"{fix} or a model with fewer qubits or gates",
        )

    def representable(self, weights: Floats) -> Floats:
        """Round weights as the model would on storing them."""
        return weights.astype(np.float32).astype(float) if self.user_model.in_torch else weights

    def outputs(self, weights: Floats) -> Floats:
        """Give the outputs from which :meth:`losses` follow, checked against the model itself.

        Raises:
            MagicBoundsError: If the model does not compute what we read from it.
        """
        if self.pools:
            raise MagicBoundsError(f"No guarantee holds for this model: {POOLED}.")
        self.require_time()
        if self.faithful and self.simulation:
            outputs = self.simulation.outputs(weights)
            self._verify(weights, outputs)
            return outputs
        outputs = run_model(self.user_model, self.task, self.rows, weights)
        if self.network.readout and self.network.readout.pooled:
            outputs = self._one_at_a_time(self.rows, weights)
        if self.network.noise.seeded:
            # A seed fixes the noise at each position of a batch. One row alone gets the first.
            alone = self._one_at_a_time(self.rows, weights)
            return max(outputs, alone, key=lambda found: self.task.losses(found).mean())
        if self.network.rewritten or self.user_model.own_predict:
            self._require_row_by_row(weights, outputs)
        return outputs

    def _verify(self, weights: Floats, simulated: Floats) -> None:
        """Compare simulated outputs with the model's own, on as many rows as it runs quickly."""
        if not self.runnable:
            return
        most = 2**20 >> max(self.network.circuit.num_qubits, 10)
        most = min(most, int(_COMPARISON / (1 + self.row_work)))
        some = evenly_spaced(len(self.rows), max(2, most))
        if self.network.readout and self.network.readout.pooled:
            own = self._one_at_a_time(self.rows[some], weights)
        else:
            own = run_model(self.user_model, self.task, self.rows[some], weights)
        if not outputs_agree(self.user_model, self.network, own, simulated[some]):
            cause = "the network or its primitive was changed after it was built. Build it again"
            raise mismatch(self.user_model.model, "outputs", cause)

    def _require_row_by_row(self, weights: Floats, outputs: Floats) -> None:
        """Refuse user code whose output for a row depends on the rest of the batch."""
        run = partial(run_model, self.user_model, self.task, weights=weights)
        if is_row_by_row(run, self.rows, outputs):
            return
        if self._repeatable(weights, outputs):
            cause = "it treats a row alone otherwise than in a batch. Make it work row by row"
            raise mismatch(self.user_model.model, "outputs", cause)

    def _repeatable(self, weights: Floats, outputs: Floats) -> bool:
        """Tell whether the outputs are free of noise."""
        if isinstance(getattr(self.user_model.primitive, "seed", None), np.random.Generator):
            return False
        return np.array_equal(run_model(self.user_model, self.task, self.rows, weights), outputs)

    def _one_at_a_time(self, rows: Floats, weights: Floats) -> Floats:
        return np.vstack(
            [run_model(self.user_model, self.task, row[None], weights) for row in rows]
        )

    def losses(self, outputs: Floats) -> Floats:
        """Give each row's loss. Its expectation is at least the model's true risk."""
        if self.averages:
            return self.task.expected(outputs, self.network.noise)
        return self.task.losses(outputs)


def read_labelled(
    user_model: UserModel,
    sample: Sample,
    options: TaskOptions,
    *,
    fitting: bool = False,
    budget: float | None = None,
) -> LabelledModel:
    """Check a training set against a model, which may be ``fitting`` right now."""
    network = read_network(user_model.qnn)
    rows = sample.rows(len(network.inputs))
    ranges = np.array([network.output_range(j) for j in range(network.num_outputs)])
    if sample.checked is None and not (user_model.task or options.task or options.asks_regression):
        free = label_free_task(ranges, len(rows))
        return LabelledModel(user_model, network, rows, np.zeros(len(rows)), free, budget)
    labels = sample.labels
    task = read_task(user_model, labels, ranges, network.noise.deviation, options, fitting=fitting)
    return LabelledModel(user_model, network, rows, labels, task, budget)
