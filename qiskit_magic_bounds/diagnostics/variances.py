"""The variances of a model's value and of each derivative, by the method that suits the circuit."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.diagnostics.ensemble import GROUP, Ensemble
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum, bits, support
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.binding import angle_values
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.simulator import Simulator
from qiskit_magic_bounds.simulate.trotter import evolution_semantics
from qiskit_magic_bounds.trainability.sampled_variance import clifford_moments, draws_per_term

# The fewest groups of simulated draws, and the fewest Clifford circuits.
_LEAST_GROUPS, _LEAST_CLIFFORDS = 16, 4096
# A mean that rests on fewer samples than this has no standard error that can be trusted.
_RESOLVED = 25
# The variance that rounding alone gives, for an observable of size 1.
_ROUNDING = 1e-28


@dataclass(frozen=True)
class Effort:
    """How hard to try.

    Attributes:
        simulated: The work that simulation may take.
        sampled: The work that Clifford circuits may take.
        precision: The relative standard error at which to stop.
        quick: Whether a first look is enough. It takes few samples, waits for no compiler, and as
            a last resort samples Clifford circuits whose variances only resemble the model's.
        gradients: Whether the derivatives' variances are wanted, beside that of the value.
    """

    simulated: float
    sampled: float
    precision: float
    quick: bool = False
    gradients: bool = True


@dataclass(frozen=True)
class Spread:
    """Variances over the weights, averaged over the inputs.

    Attributes:
        value: That of the model's value.
        gradients: That of each derivative, if they were wanted.
        limit: If the samples do not resolve ``value``, about a 95% upper limit on it.
        how: The method, with anything in which it departs from the model.
    """

    value: Quantity
    gradients: tuple[Quantity, ...]
    limit: float | None
    how: str


@dataclass
class _Tally:
    """Sums of independent samples and of their squares, for the value and for each weight."""

    simulated: bool
    moments: Floats = field(default_factory=lambda: np.zeros((2, 1)))
    count: int = 0
    how: str = ""

    def fill(
        self, draw: Callable[[int], Floats], least: int, most: float, batch: int, precision: float
    ) -> None:
        """Draw ``least`` samples, and then more until they are precise or number ``most``."""
        goal = least
        while self.count < goal:
            count = min(batch, goal - self.count)
            self.moments, self.count = self.moments + draw(count), self.count + count
            if self.count == goal and self.precision > precision:
                growth = max(min(self.precision / precision, 1.8) ** 2, 1.25)
                goal = int(min(goal * growth, most))

    @property
    def means(self) -> Floats:
        return np.maximum(self.moments[0] / self.count, 0)

    @property
    def errors(self) -> Floats:
        scatter = self.moments[1] / self.count - (self.moments[0] / self.count) ** 2
        return np.sqrt(np.maximum(scatter, 0) / (self.count - 1))

    @property
    def precision(self) -> float:
        """The worst relative error, where a variance below the median counts as the median."""
        wanted = self.means[1:] if len(self.means) > 1 else self.means
        seen = wanted[wanted > _ROUNDING]
        if not len(seen):
            return 0.0 if self.simulated else math.inf
        means = np.maximum(self.means, np.median(seen))
        return float((self.errors / means).max())


def estimate_variances(
    ensemble: Ensemble, observable: PauliSum, effort: Effort, rng: np.random.Generator
) -> Spread:
    """Sample Clifford circuits where that is unbiased and precise, and otherwise simulate.

    Raises:
        NotApplicableError: If neither can be afforded.
    """
    form, count = ensemble.model.form, len(ensemble.model.parameters.weights)
    size = math.fsum(abs(value) for string, value in observable.items() if string != IDENTITY)
    terms = {s: value / size for s, value in observable.items() if s != IDENTITY and value}
    measured = form.frame.pull_sum(terms)
    steps = string_cone([*form.encoding, *form.ansatz], measured)[0]
    rates = _rates(steps, count)
    if not rates.any():
        zero = Quantity.of(0, "exact")
        return Spread(zero, (zero,) * count, None, "no weight is in the light cone")
    cliffords = _Cliffords(ensemble, steps, measured)
    found: list[_Tally] = []
    reason = "is not made of Pauli rotations by independent uniform angles, on a product state"
    if cliffords.possible and not cliffords.departures:
        try:
            found.append(cliffords.run(effort, rng))
        except NotApplicableError as error:
            reason = str(error)
    if not found or found[0].precision > 2 * effort.precision:
        with suppress(OverBudgetError):
            found.append(_simulate(ensemble, terms, effort, rng))
    if not found and effort.quick and cliffords.possible and cliffords.departures:
        try:
            found.append(cliffords.run(effort, rng))
        except NotApplicableError as error:
            reason = str(error)
    if not found:
        fix = "" if effort.quick else ". Raise budget= (1e9 is about a second), or use fewer qubits"
        raise NotApplicableError(f"the circuit is too large to simulate, and {reason}{fix}")
    best = min(found, key=lambda tally: tally.precision)
    return _spread(best, rates if effort.gradients else rates[:0], size)


def _rates(steps: Sequence[Step], count: int) -> Floats:
    """Give the largest size of each derivative; a nonlinear angle counts with the slope 1."""
    rates = np.zeros(count)
    for part in (step.part for step in steps):
        if isinstance(part, Rotation | Evolution):
            for weight, rate in part.angle.rates():
                rates[weight] += rate * (part.size if isinstance(part, Evolution) else 1)
    return rates


def _spread(tally: _Tally, rates: Floats, size: float) -> Spread:
    """Give the estimates. Where a few samples decide one, its error is what one more could add."""
    means, errors = tally.means, tally.errors
    few = tally.moments[0] ** 2 <= min(_RESOLVED, tally.count / 4) * tally.moments[1]
    largest = np.append(1.0, rates**2)
    if tally.simulated:
        few &= means > _ROUNDING * largest
        errors = np.maximum(errors, _ROUNDING * largest)
    step = largest / (tally.count * (GROUP if tally.simulated else 1))
    errors = np.where(few, np.maximum(errors, step), errors)
    value, *gradients = (
        Quantity.of(mean * size * size, "estimate", error * size * size)
        if bound
        else Quantity.of(0, "exact")
        for mean, error, bound in zip(means, errors, largest, strict=True)
    )
    limit = 3 * float(step[0]) * size * size if few[0] and means[0] < step[0] else None
    return Spread(value, tuple(gradients), limit, tally.how)


def _simulate(
    ensemble: Ensemble, terms: PauliSum, effort: Effort, rng: np.random.Generator
) -> _Tally:
    """Take each sample from a group of weight vectors, on a few rows of inputs that they share."""
    model, fixed = ensemble.model, ensemble.fixed_rows
    rows = ensemble.rows(GROUP, rng) if fixed is None else fixed
    least = 2 * _LEAST_GROUPS if effort.quick else _LEAST_GROUPS
    runs = None if effort.quick else 3 * least * GROUP * len(rows)
    simulator = Simulator(model, [terms], rows, Budget(effort.simulated), runs=runs)
    together = 1 if fixed is None else least
    each = (4 if effort.gradients else 1) * simulator.work(together * GROUP) / together
    each += 20 * GROUP * len(rows) * len(model.parameters.weights)
    if least * each > effort.simulated:
        raise OverBudgetError

    def draw(groups: int) -> Floats:
        chosen = simulator.on(ensemble.rows(GROUP, rng)) if fixed is None else simulator
        weights = ensemble.weights(groups * GROUP, rng)
        if effort.gradients:
            values, slopes = chosen.jacobian(weights)
            values = np.concatenate((values, slopes[:, :, 0]), axis=2)
        else:
            values = chosen.values(weights)
        samples = values.reshape(groups, GROUP, len(rows), -1).var(axis=1, ddof=1).mean(axis=1)
        return np.array([samples.sum(axis=0), np.square(samples).sum(axis=0)])

    most = least if effort.quick else min(effort.simulated / each, 2**40)
    tally = _Tally(simulated=True)
    tally.fill(draw, least, most, 1 if fixed is None else 256, effort.precision)
    tally.how = f"{tally.count * GROUP:,} simulated draws"
    if ensemble.data is None and model.parameters.inputs:
        tally.how += ", on random inputs"
    if len(evolution_semantics([*model.form.encoding, *model.form.ansatz])) > 1:
        tally.how += ", with each evolution as an exact exponential"
    return tally


class _Cliffords:
    """A circuit as a product state and the steps after it, to be sampled at Clifford angles.

    Attributes:
        possible: Whether those steps are rotations and channels.
        departures: The ways in which the sampled variances differ from the circuit's.
    """

    def __init__(self, ensemble: Ensemble, steps: Sequence[Step], measured: PauliSum) -> None:
        self._ensemble, self._measured = ensemble, measured
        self._first: list[Step] = []
        self._steps: list[Step] = []
        begun = turned = 0
        for step in steps:
            wires = support(step.axes)
            leading = not wires & begun and wires.bit_count() == 1
            if leading and not step.trainable:
                self._first.append(step)
                turned |= wires
                continue
            if leading and not wires & turned and isinstance(step.part, Rotation):
                # A uniform angle stays uniform when shifted. An eighth of a turn gives more strings
                # an expectation than |0⟩ does, so the samples scatter less.
                shift = replace(step.part, angle=Angle(math.pi / 4))
                self._first.append(replace(step, part=shift))
            begun |= wires
            self._steps.append(step)
        self.possible = all(isinstance(step.part, Rotation | Channel) for step in self._steps)
        self._angles = {
            j: step.part.angle
            for j, step in enumerate(self._steps)
            if isinstance(step.part, Rotation)
        }
        angles = self._angles.values()
        uses = Counter(weight for angle in angles for weight in angle.weights)
        whole = [any(ensemble.whole_turns(*use) for use in a.slopes) for a in angles]
        faults = {
            "with a free angle for each use of a shared weight": max(uses.values(), default=0) > 1,
            "with each trainable angle uniform": any(
                a.nonlinear or (a.trainable and not w) for a, w in zip(angles, whole, strict=True)
            ),
            "without interference among the other angles": not all(a.trainable for a in angles),
        }
        self.departures = [words for words, found in faults.items() if found]

    def run(self, effort: Effort, rng: np.random.Generator) -> _Tally:
        """Sample until the variances are precise, or the work is done."""
        steps, inputs = self._steps, bool(self._ensemble.model.parameters.inputs)
        lanes = len(self._measured) * draws_per_term(steps)
        wires = sum(x.bit_count() + z.bit_count() for step in steps for x, z in step.axes)
        width = support(axis for step in steps for axis in step.axes).bit_count()
        # A string has an expectation in about one sample of 2^width, or more on a product state.
        share = 2.0 ** -(min(width, 60) / (4 if self._first else 2))
        each = lanes * (wires / 12 + len(steps) * (0.6 + lanes / 60 + 8 * share) + 20)
        each += lanes * sum(2 * len(s.axes) for s in steps if isinstance(s.part, Channel))
        each += 8 * sum(not angle.trainable for angle in self._angles.values())
        each += len(self._first) * ((30 if inputs else 0) + 4 * lanes * share)
        most = min(effort.sampled / each, _LEAST_CLIFFORDS << (2 if effort.quick else width + 8))
        batch = min(
            2**13 if inputs else 2**17, 8 * costs.MAX_NUMBERS // (lanes * (len(steps) + 64))
        )
        if most < _LEAST_CLIFFORDS or batch < 64:
            raise NotApplicableError("has too many gates or terms")
        wanted = slice(None) if effort.gradients else slice(1)  # column 0 is for the value
        tally, least = _Tally(simulated=False), _LEAST_CLIFFORDS
        tally.fill(lambda n: self._draw(n, rng)[:, wanted], least, most, batch, effort.precision)
        notes = ["on random inputs"] if inputs and self._ensemble.data is None else []
        tally.how = ", ".join([f"{tally.count:,} Clifford circuits", *notes, *self.departures])
        return tally

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        model = self._ensemble.model
        rows = self._ensemble.rows(count, rng) if model.parameters.inputs else np.zeros((1, 0))
        chances: list[float | Floats] = [0.5] * len(self._steps)
        for j, angle in self._angles.items():
            if not angle.trainable:
                chances[j] = np.sin(angle_values(angle, model.parameters, rows)) ** 2
        # The expectations of I, X, Z, Y on each wire of the product state.
        wires = list(bits(support(axis for step in self._first for axis in step.axes)))
        strings = [(x << wire, z << wire) for wire in wires for z in (0, 1) for x in (0, 1)]
        form = replace(model.form, encoding=self._first)
        table = expectations(model, rows, strings, Budget(math.inf), form=form)
        start = {wire: table[:, 4 * j : 4 * j + 4] for j, wire in enumerate(wires)}
        by_step = clifford_moments(
            self._steps, self._measured, chances, num_samples=count, rng=rng, start=start
        )
        # The variances of a weight's angles add, and at worst so do their errors.
        sums = np.zeros((2, 1 + len(model.parameters.weights)))
        by_step[1] = np.sqrt(by_step[1])
        sums[:, 0] = by_step[:, 0]
        for j, angle in self._angles.items():
            for weight, rate in angle.rates():
                sums[:, 1 + weight] += rate**2 * by_step[:, 1 + j]
        sums[1] **= 2
        return sums
