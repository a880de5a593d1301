"""Outputs that stay as they are: when an input changes, between samples, or at the first step."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.live_weights import steps_that_act
from qiskit_magic_bounds.ml.reading.qnn import Network, is_ambiguous
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Preparation, Rotation
from qiskit_magic_bounds.simulate.simulator import Simulator

# Each test takes some random weight vectors, and a few rows first: a sound model passes on those.
_DRAWS, _FIRST_ROWS, _ROUNDING = 2, 8, 1e-12
_FIX = (
    "Encode each input in a gate that changes the state (rz does nothing to |0⟩, nor rx to |+⟩), "
    "and entangle its qubit with one that is measured."
)


class FlatOutputs:
    """Tests on the noiseless circuit. Where it cannot be simulated, only its structure counts."""

    def __init__(self, network: Network, seed: int, work: float) -> None:
        self._work = work
        self._network, self._rng = network, np.random.default_rng(seed)
        self._weights = self._rng.uniform(-math.pi, math.pi, (_DRAWS, len(network.weights)))
        self._simulation: Simulator | None = None
        self._possible = not (network.rewritten or is_ambiguous(network.ideal))
        observables = () if network.readout else map(network.observable, range(network.num_outputs))
        sizes = (sum(map(abs, terms.values())) for terms in observables)
        self._rounding = _ROUNDING * max(sizes, default=1.0)

    def input_faults(self, rows: Floats | None) -> Iterator[Finding]:
        """Name the inputs that change no output, or else samples that all look alike."""
        inputs = self._network.inputs
        dead = self._dead_inputs(rows) if inputs else []
        if dead and len(dead) == len(inputs):
            found = "No input can change an output, so the model predicts the same for all samples."
            yield Finding("dead_inputs", "error", f"{found} {_FIX}")
            return
        if dead:
            names = describe(inputs[j].name for j in dead)
            found = f"{len(dead)} of {len(inputs)} inputs cannot change any output: {names}."
            yield Finding("dead_inputs", "warning", f"{found} {_FIX}")
        if rows is not None and len(rows) > 1 and self._look_alike(rows, dead):
            yield Finding(
                "identical_samples",
                "error",
                "All rows of X give the same outputs, whatever the weights: they are equal, or "
                "differ only in ways that the encoding loses, such as whole periods of an angle. "
                "Scale each feature into a part of its period, such as [0, 1].",
            )

    def hidden_outputs(self, outputs: Sequence[int], rows: Floats) -> list[int]:
        """Give the outputs that never exceed the rest: they are 0, or equal to an earlier one."""
        hidden = list(outputs)
        for some in (rows[:_FIRST_ROWS], rows):
            if not hidden or (simulation := self._on(some)) is None:
                return []
            values = simulation.values(self._weights, strict=False).reshape(
                -1, self._network.num_outputs
            )
            hidden = [output for output in hidden if self._never_wins(values, output)]
        return hidden

    def _never_wins(self, values: Floats, output: int) -> bool:
        own = values[:, [output]]
        if self._network.readout and np.abs(own).max() <= self._rounding:
            return True  # a probability of zero
        # argmax gives a tie to the earlier output.
        return bool((np.abs(values[:, :output] - own).max(axis=0) <= self._rounding).any())

    def is_stationary(self, weights: Floats, rows: Floats | None, *, by_differences: bool) -> bool:
        """Tell whether, at ``weights``, no output has a slope on any of the rows.

        SPSA takes slopes ``by_differences`` between opposite steps, which have a finite length.
        """
        if rows is None:
            rows = self._rng.uniform(0.1, 0.9, (_FIRST_ROWS, len(self._network.inputs)))
        for some in (rows[:_FIRST_ROWS], rows):
            if (simulation := self._on(some)) is None:
                return False
            if by_differences:
                steps = np.outer((1, -1), self._weights[0])
                slopes = np.diff(simulation.values(weights + steps, strict=False), axis=0)
            else:
                mix = self._rng.uniform(-1, 1, (len(some), self._network.num_outputs))
                slopes = simulation.weighted(weights, mix / len(some), strict=False)[1]
            if not np.abs(slopes).max() <= self._rounding:
                return False
        return True

    def _dead_inputs(self, data: Floats | None) -> list[int]:
        count = len(self._network.inputs)
        live: NDArray[np.bool_] = np.zeros(count, bool)
        tried = False
        # Feature maps scale their inputs in many ways, and some are defined on (0, 1) only.
        pairs = [scale * self._rng.uniform(0.1, 0.9, (2, count)) for scale in (1, 1, -3, 1e3, 1e6)]
        if data is not None:
            pairs.insert(1, np.array([data.max(axis=0), data.min(axis=0)]))
        for base, other in pairs:
            unsure = np.flatnonzero(~live)
            rows = np.tile(base, (1 + len(unsure), 1))
            rows[1 + np.arange(len(unsure)), unsure] = other[unsure]
            if (changes := self._changes(rows, max(1.0, np.abs(rows).max()))) is not None:
                live[unsure], tried = changes[1:], True
            if live.all():
                break
        return np.flatnonzero(~live).tolist() if tried else self._idle_inputs()

    def _idle_inputs(self) -> list[int]:
        """Give the inputs that the circuit's structure shows to be dead, at any width."""
        network = self._network
        if network.rewritten:
            return []
        parts = [step.part for step in steps_that_act(network, network.ideal)]
        if any(isinstance(part, Preparation) for part in parts):
            return []
        read = network.ideal.parameters.inputs
        turns = (part for part in parts if isinstance(part, Rotation | Evolution))
        acting = {read[j].name for part in turns for j in part.angle.inputs}
        return [j for j, feature in enumerate(network.inputs) if feature.name not in acting]

    def _look_alike(self, rows: Floats, dead: list[int]) -> bool:
        if not np.delete(np.ptp(rows, axis=0), dead).any():
            return True
        for some in (rows[:_FIRST_ROWS], rows):
            if (changes := self._changes(np.unique(some, axis=0), 1.0)) is None or changes.any():
                return False
        return True

    def _changes(self, rows: Floats, size: float) -> NDArray[np.bool_] | None:
        """Mark the rows whose outputs differ from the first row's; rounding grows with ``size``."""
        if (simulation := self._on(rows)) is None:
            return None
        outputs = simulation.values(self._weights, strict=False)
        changes = np.abs(outputs - outputs[:, :1]).max(axis=(0, 2))
        return ~(changes <= self._rounding * min(size**2, 1e9))

    def _on(self, rows: Floats) -> Simulator | None:
        work = self._work
        with suppress(MagicBoundsError):  # an angle is undefined on these rows
            if self._possible and self._simulation is None:
                self._simulation = self._network.simulator(rows, work, noiseless=True)
                self._possible = self._simulation is not None
            if self._simulation and (found := self._simulation.on(rows)).work(_DRAWS) <= work:
                return found
        return None
