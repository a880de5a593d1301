"""A circuit with the distribution of its weights and inputs, as every measure reads it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common.budget import chunks, refusing_without_memory
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import check_count
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit
from qiskit_magic_bounds.model.user_arrays import read_data, read_ranges
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.binding import check_data
from qiskit_magic_bounds.trainability.sampled_variance import sample_mean

#: The draws of weights that share one draw of the inputs.
GROUP = 8

#: Why a measure that runs out of work or memory is refused.
TOO_LARGE = (
    "it needs more work than the budget, or too much memory. Raise budget= (1e9 is about a "
    "second), or pass a circuit with fewer qubits or gates"
)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A circuit whose weights are independent and uniform.

    Attributes:
        model: The circuit, as read.
        data: The rows from which its inputs are drawn. With ``None``, they are uniform too.
        positions: The wire on which each qubit as written ends, if the circuit was transpiled.
        ranges: ``(low, high)`` by position, for the weights whose range is not ``[0, 2π)``.
    """

    model: CircuitModel
    data: Floats | None = None
    positions: Sequence[int] | None = None
    ranges: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    @property
    def wires(self) -> Sequence[int]:
        """The wires that hold the qubits as written, idle or not."""
        return range(self.model.num_qubits) if self.positions is None else self.positions

    @property
    def fixed_rows(self) -> Floats | None:
        """All the values of the inputs, if they are so few that each draw can take them all."""
        if not self.model.parameters.inputs:
            return np.zeros((1, 0))
        return self.data if self.data is not None and len(self.data) <= GROUP else None

    def weights(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw weight vectors."""
        ends = np.tile([0.0, math.tau], (len(self.model.parameters.weights), 1))
        for weight, pair in self.ranges.items():
            ends[weight] = pair
        return rng.uniform(ends[:, 0], ends[:, 1], (count, len(ends)))

    def whole_turns(self, weight: int, slope: float) -> bool:
        """Tell whether ``slope`` times a weight is uniform on the circle."""
        low, high = self.ranges.get(weight, (0.0, math.tau))
        turns = abs(slope) * (high - low) / math.tau
        return turns > 0 and math.isclose(turns, round(turns), rel_tol=1e-12)

    def rows(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw values of the inputs, independently."""
        if self.data is not None:
            return self.data[rng.integers(len(self.data), size=count)]
        rows = rng.uniform(0, math.tau, (count, len(self.model.parameters.inputs)))
        try:
            check_data(self.model, rows)
        except MagicBoundsError:
            raise NotApplicableError(
                "an angle is not defined for all inputs in [0, 2π). Pass the samples, as data= or X"
            ) from None
        return rows

    def batches(
        self, draws: int, most: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, Floats]]:
        """Cut draws into batches of at most ``most``; yield each one's size and row of inputs."""
        if not self.model.parameters.inputs:
            rows = np.zeros((1, 0))
            return ((some.stop - some.start, rows) for some in chunks(draws, most))
        parts = list(chunks(draws, min(most, GROUP, 1 + draws // 32)))
        rows = self.rows(len(parts), rng)
        return ((some.stop - some.start, row[None]) for some, row in zip(parts, rows, strict=True))

    def mean(self, batches: Sequence[Floats]) -> Quantity:
        """Average a number over :meth:`batches`. Draws that share inputs are not independent."""
        estimate = sample_mean(np.concatenate(batches))
        if not self.model.parameters.inputs:
            return estimate
        error = sample_mean(np.array([batch.mean() for batch in batches])).error
        return Quantity.of(estimate.value, "estimate", error)


def read_ensemble(
    circuit: QuantumCircuit,
    inputs: Any,
    data: Any,
    noise_model: Any = None,
    observable: Any = None,
    weight_range: Any = None,
) -> Ensemble:
    """Read a user's circuit and data, as ``analyze`` does."""
    model = read_circuit(circuit, inputs=inputs, noise_model=noise_model, data=data)
    ensemble = with_data(model, data, final_positions(circuit.layout, observable))
    return replace(ensemble, ranges=read_ranges(weight_range, model.parameters))


def with_data(model: CircuitModel, data: Any, positions: Sequence[int] | None) -> Ensemble:
    """Check a user's data against a circuit that has been read."""
    model.parameters.require_all_inputs()
    if not model.num_qubits:
        raise MagicBoundsError("The circuit has no qubits. Pass one with at least one.")
    if data is None:
        return Ensemble(model, None, positions)
    rows = read_data(data, model.parameters)
    check_data(model, rows)
    return Ensemble(model, rows, positions)


def generator(seed: Any) -> np.random.Generator:
    """Check a user's ``seed=``."""
    return np.random.default_rng(check_count("seed", seed, least=0))


@contextmanager
def refusing(measure: str) -> Iterator[None]:
    """Turn the reasons for which a measure cannot be had into the error that users see."""
    try:
        with refusing_without_memory():
            yield
    except (NotApplicableError, OverBudgetError) as error:
        reason = error if isinstance(error, NotApplicableError) else TOO_LARGE
        raise MagicBoundsError(f"The {measure} cannot be computed: {reason}.") from None
