"""A model with its training set, as the certificate and the monitor both need it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.certificates.code import WeightCode
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.evaluation import Simulation, own_outputs, try_simulation
from qiskit_magic_bounds.ml.labels import read_labels
from qiskit_magic_bounds.ml.liveness import weight_code
from qiskit_magic_bounds.ml.network import Network, read_network
from qiskit_magic_bounds.ml.subject import Subject, read_rows
from qiskit_magic_bounds.ml.tasks import Task, TaskOptions, read_task
from qiskit_magic_bounds.model.values import Floats

# The work that may go into preparing the simulator, and into one evaluation.
_WORK = 1e10


@dataclass(frozen=True, eq=False)
class Case:
    """A model on some labelled rows.

    Attributes:
        subject: The user's model.
        network: Its network, as read.
        rows: The samples.
        task: The loss on their labels.
    """

    subject: Subject
    network: Network
    rows: Floats
    task: Task

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def on(self, pair: Any) -> Case:
        """Give the same model and loss on the user's ``holdout=``."""
        rows, labels = read_holdout(pair, self.rows, len(self.network.inputs))
        return Case(self.subject, self.network, rows, self.task.on(labels))

    @cached_property
    def code(self) -> WeightCode:
        """The code for the weights."""
        return weight_code(self.network)

    @cached_property
    def simulation(self) -> Simulation | None:
        """The exact outputs on the rows, unless the circuit is out of reach."""
        return try_simulation(self.network, self.rows, _WORK)

    @property
    def faithful(self) -> bool:
        """Whether the simulation, with the noise as read, bounds the model's expected loss."""
        readout = self.network.readout
        if readout and not readout.tabulated:
            return False
        return self.task.models(self.network.noise) and self.simulation is not None

    @property
    def averages(self) -> bool:
        """Whether :meth:`losses` are means over the noise, not those of one run."""
        return not self.network.noise.exact and self.faithful

    def representable(self, weights: Floats) -> Floats:
        """Round weights as the model would on storing them."""
        return (
            weights.astype(np.float32).astype(float) if self.subject.single_precision else weights
        )

    def outputs(self, weights: Floats) -> Floats:
        """Give the outputs from which :meth:`losses` follow."""
        if self.averages and self.simulation:
            return self.simulation.outputs(weights)
        return own_outputs(self.subject.qnn, self.network, self.rows, weights)

    def losses(self, outputs: Floats) -> Floats:
        """Give each row's loss. Its expectation is at least the model's true risk."""
        if self.averages:
            return self.task.expected(outputs, self.network.noise)
        return self.task.losses(outputs)


def read_case(subject: Subject, x: Any, y: Any, options: TaskOptions) -> Case:
    """Check a training set against a model."""
    network = read_network(subject.qnn)
    rows = read_rows(x, len(network.inputs))
    labels = read_labels(y, len(rows))
    ranges = np.array([network.output_range(j) for j in range(network.num_outputs)])
    task = read_task(subject, labels, ranges, network.noise.deviation, options)
    return Case(subject, network, rows, task)


def read_holdout(
    pair: Any, training: Floats, num_inputs: int | None
) -> tuple[Floats, NDArray[Any]]:
    """Check a held-out set."""
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        raise MagicBoundsError("holdout= is not a pair. Pass holdout=(X_test, y_test).")
    rows = read_rows(pair[0], num_inputs, "The held-out X")
    if rows.size and np.array_equal(rows, training):
        raise MagicBoundsError(
            "holdout= holds the training rows, on which its bound would be false. Pass rows that "
            "the model has not seen."
        )
    return rows, read_labels(pair[1], len(rows), "The held-out y")
