"""Outputs that stay as they are: when an input changes, between samples, or at the first step."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.live_weights import as_searched
from qiskit_magic_bounds.ml.reading.qnn import Network, is_ambiguous
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.representation.dead_weights import acting_steps
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Preparation, Rotation
from qiskit_magic_bounds.pauli.strings import support
from qiskit_magic_bounds.simulate.simulator import Simulator

# Each test takes some random weight vectors, and a few rows first: a sound model passes on those.
_DRAWS, _FIRST_ROWS, _ROUNDING = 2, 8, 1e-12


class FlatOutputs:
    """Tests on the noiseless circuit and on ``rows``, or on random rows if there are none."""

    def __init__(self, network: Network, rows: Floats | None, seed: int, work: float) -> None:
        self._network, self._work, self._rng = network, work, np.random.default_rng(seed)
        self._weights = self._rng.uniform(-math.pi, math.pi, (_DRAWS, len(network.weights)))
        self._has_data = rows is not None
        if rows is None:
            rows = self._rng.uniform(0.1, 0.9, (_FIRST_ROWS, len(network.inputs)))
        self._rows, self._simulation = rows, None
        if not (network.rewritten or is_ambiguous(network.ideal)):
            with suppress(MagicBoundsError):  # an angle is undefined on these rows
                self._simulation = network.simulator(rows[:_FIRST_ROWS], work, noiseless=True)
        observables = () if network.readout else map(network.observable, range(network.num_outputs))
        sizes = (sum(map(abs, terms.values())) for terms in observables)
        self._rounding = _ROUNDING * max(sizes, default=1.0)

    def input_faults(self) -> Iterator[Finding]:
        """Name the inputs that change no output, and samples that all look alike."""
        inputs, dead = self._network.inputs, _dead_inputs(self._network)
        alike = not np.delete(np.ptp(self._rows, axis=0), dead).any() or self._vanishes(
            lambda simulation: np.ptp(simulation.values(self._weights, strict=False), axis=1)
        )
        if len(dead) == len(inputs) or (alike and not self._has_data):
            yield finding("dead_inputs/all")
            return
        if dead:
            names = describe(inputs[j].name for j in dead)
            yield finding("dead_inputs", count=len(dead), total=len(inputs), names=names)
        if alike and len(self._rows) > 1:
            yield finding("identical_samples")

    def never_wins(self, output: int) -> bool:
        """Tell whether an output is a probability of 0, or equals an earlier one that wins ties."""

        def lead(simulation: Simulator) -> Floats:
            values = simulation.values(self._weights, strict=False)
            rivals = values[..., :output] - values[..., [output]]
            if self._network.readout:
                rivals = np.append(rivals, values[..., [output]], axis=-1)
            return np.abs(rivals).max(axis=(0, 1)).min(initial=np.inf)

        return self._vanishes(lead)

    def is_stationary(self, weights: Floats, *, by_differences: bool) -> bool:
        """Tell whether, at ``weights``, no output has a slope on any of the rows.

        SPSA takes slopes ``by_differences`` between opposite steps, which have a finite length.
        """
        if by_differences:
            ends = weights + np.outer((1, -1), self._weights[0])
            return self._vanishes(lambda on: np.diff(on.values(ends, strict=False), axis=0))

        def slopes(simulation: Simulator) -> Floats:
            mix = self._rng.uniform(-1, 1, simulation.values(weights, strict=False).shape)
            return simulation.weighted(weights, mix / len(mix), strict=False)[1]

        return self._vanishes(slopes)

    def _vanishes(self, measure: Callable[[Simulator], Floats]) -> bool:
        """Tell whether a simulation on all rows is affordable, and shows ``measure`` to be zero."""
        for rows in (self._rows[:_FIRST_ROWS], self._rows):
            simulation = self._simulation and self._simulation.on(rows)
            if not simulation or simulation.work(_DRAWS) > self._work:
                return False
            if not np.abs(measure(simulation)).max() <= self._rounding:
                return False
        return True


def _dead_inputs(network: Network) -> list[int]:
    """Give the inputs that the circuit's structure shows to be dead, at any width."""
    read = network.ideal.parameters.inputs
    steps = acting_steps(*as_searched(network, network.ideal))
    if network.rewritten or any(isinstance(step.part, Preparation) for step in steps):
        return []
    acting, flipped = set[str](), 0
    for step in steps:
        # A diagonal gate on qubits that are still in |0⟩ only gives a phase.
        turns = any(x or z & flipped for x, z in step.axes)
        flipped |= support((x, 0) for x, _ in step.axes)
        if turns and isinstance(step.part, Rotation | Evolution):
            acting |= {read[j].name for j in step.part.angle.inputs}
    return [j for j, feature in enumerate(network.inputs) if feature.name not in acting]
