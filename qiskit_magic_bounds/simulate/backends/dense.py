"""What the engines share that hold one long vector for each run, and walk back for derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.jit import cores, memory, on_all_cores
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.simulate.backends.compiled import AngleTable
from qiskit_magic_bounds.simulate.backends.engines import BatchedEngine
from qiskit_magic_bounds.simulate.binding import Batch, Binding

#: Angles, each with a factor, that add up to the angle of one rotation.
Slot = list[tuple[Angle, float]]
#: Walks back from final vectors. It takes a coefficient for each run and output, and whether this
#: is its last call. It gives the derivatives of the outputs' sum with those in the angles.
Backward = Callable[[Floats, bool], Floats]

# The most components in a batch of runs, and the most numbers that the batch holds in all.
_BATCH, _BATCH_MEMORY = 2**17, 2**22
# The fewest components of a run that is worth sharing among cores.
_SHARED = 2**18
# Less work than this runs faster on one thread.
_WORTH_THREADS = 1e5


class DenseEngine(BatchedEngine):
    """Evaluates the angles, and their share of the derivatives. Subclasses handle the vectors.

    Args:
        parameters: The circuit's inputs and weights.
        slots: The angles of the rotations.

    Attributes:
        size: The number of components of a vector.
        memory: The numbers that one run holds.
        run_work: The cost of the values of one run.
        batch_work: The cost of the calls for one batch.
    """

    size: int
    memory: int
    run_work: float
    batch_work: float

    def __init__(self, parameters: Parameters, slots: Sequence[Slot]) -> None:
        self._table, self._slots, self._trains = AngleTable(parameters), len(slots), False
        self._curved: list[tuple[int, Angle, float]] = []  # those that are not affine in weights
        terms = [(0, 0, 0, 0.0)]
        for position, slot in enumerate(slots):
            for angle, rate in slot:
                try:
                    terms += [(position, *term) for term in self._table.terms(angle, rate)]
                except NotApplicableError:
                    self._curved.append((position, angle, rate))
        # One entry for each product scale·weight·feature that goes into a slot.
        columns = map(np.array, zip(*terms, strict=True))
        self._to_slot, self._weight, self._feature, self._scales = columns

    def work(self, vectors: int, samples: int, outputs: int = 0) -> float:
        """Give the cost of the values of some runs, with the derivatives of some ``outputs``."""
        return (self.batch_work + vectors * samples * self.run_work) * (1 + 3 * outputs)

    def run(
        self, binding: Binding, outputs: int = 0, coefficients: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Give the values, and the derivatives of the first ``outputs``."""
        values, slopes = super().run(binding, outputs, coefficients)
        return values, self._table.to_inputs(slopes, binding.samples) if binding.inputs else slopes

    def _variables(self, binding: Binding) -> int:
        features = binding.samples.cached(self._table.features)
        return binding.weights.shape[1] + (features.shape[1] if binding.inputs else 0)

    def _shares(self, runs: int) -> int:
        """Count the threads that work on one run, where there is no run or no room for each."""
        crowded = cores() * self.memory > min(costs.MAX_NUMBERS, memory())
        return cores() if self.size >= _SHARED and (runs < cores() or crowded) else 1

    def _schedule(self, runs: int) -> tuple[int, Callable[..., Iterable[Any]]]:
        most = max(1, min(_BATCH // self.size, _BATCH_MEMORY // self.memory))
        if self._shares(runs) > 1 or runs * self.run_work < _WORTH_THREADS:
            return most, map
        return min(most, math.ceil(runs / cores())), on_all_cores

    def _batch(
        self, binding: Binding, batch: Batch, mixes: Sequence[Floats], shared: bool
    ) -> tuple[Floats, list[Floats]]:
        some = binding[batch]
        features = binding.samples.cached(self._table.features)[batch[1]]
        shape, cut = (len(some.weights), len(features)), 1 + some.weights.shape[1]
        # Each run gets a row of factors: the number 1, its weights and its features.
        factors = np.ones((*shape, cut + features.shape[1]))
        factors[:, :, 1:cut], factors[:, :, cut:] = some.weights[:, None], features
        factors = factors.reshape(-1, factors.shape[2])
        weight = factors.take(self._weight, axis=1)
        feature = self._scales * factors.take(self._feature, axis=1)
        angles = _sums(weight * feature, self._to_slot, self._slots)
        for slot, angle, rate in self._curved:
            angles.reshape(*shape, -1)[:, :, slot] += rate * some.value(angle)

        values, backward = self._forward_once(angles, binding, batch, bool(mixes))
        gradients = []
        for mix in mixes:
            by_slot = backward(np.array(mix, order="C").reshape(values.shape), mix is mixes[-1])
            by_term = by_slot.take(self._to_slot, axis=1)
            by_factor = _sums(by_term * feature, self._weight, factors.shape[1])
            if binding.inputs:
                by_factor += _sums(by_term * self._scales * weight, self._feature, factors.shape[1])
            gradient = by_factor.reshape(*shape, -1)[:, :, 1 : 1 + self._variables(binding)]
            for slot, angle, rate in self._curved:
                for variable, slope in some.slopes(angle):
                    gradient[:, :, variable] += rate * slope * by_slot[:, slot].reshape(shape)
            gradients.append(gradient)
        return values.reshape(*shape, -1), gradients

    def _forward_once(
        self, angles: Floats, binding: Binding, batch: Batch, differentiates: bool
    ) -> tuple[Floats, Backward]:
        """Give :meth:`_forward`. In training, one forward pass serves values and derivatives."""
        runs, rows = len(binding.weights) * len(binding.samples), batch[1]
        key = self, rows.start, rows.stop
        held = binding.samples.held.pop(key, None)  # walking back uses them up
        self._trains |= differentiates
        if differentiates and held is not None and np.array_equal(held[0], angles):
            return held[1], held[2]
        del held  # makes room
        found = self._forward(angles, binding, batch, self._shares(runs))
        fits = len(binding.weights) == 1 and runs * self.memory <= costs.MAX_NUMBERS
        if self._trains and fits and not differentiates:
            binding.samples.held[key] = angles, *found
        return found

    def _forward(
        self, angles: Floats, binding: Binding, batch: Batch, shares: int
    ) -> tuple[Floats, Backward]:
        """Give the outputs for each row of ``angles``, with ``shares`` threads on each run."""
        raise NotImplementedError

    def _watched(self, steps: Any, binding: Binding, shares: int) -> Iterator[Any]:
        """Yield the steps of a pass, with a progress bar if it is large and has all the cores."""
        if not (binding.watched and shares == cores() and self.size >= _SHARED):
            yield from steps
            return
        with progress("Simulating one row", len(steps)) as advance:
            for step in steps:
                yield step
                advance(1)


def _sums(terms: Floats, places: Any, count: int) -> Floats:
    """Add up the entries of each row by their ``places``, which are below ``count``."""
    flat = places + count * np.arange(len(terms))[:, None]
    sums = np.bincount(flat.ravel(), terms.ravel(), count * len(terms))
    return np.asarray(sums, float).reshape(-1, count)


def vectors(runs: int, size: int, number: int = 0) -> Floats:
    """Give empty rows that begin on a cache line.

    Arrays with different numbers begin on different lines of a page, or else those that a loop
    reads side by side would keep evicting each other.
    """
    numbers = np.empty(runs * size + 512)
    start = (168 * number - numbers.ctypes.data // 8) % 512
    return numbers[start : start + runs * size].reshape(runs, size)
