"""The lower estimate of the Rademacher complexity: fit the weights to random signs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, chunks, refusing_without_memory
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import (
    Floats,
    Indices,
    InputsLike,
    ObservableLike,
    QubitConvention,
    WeightRange,
)
from qiskit_magic_bounds.common.validation import check_count
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.estimate.batched_lbfgs import ascend
from qiskit_magic_bounds.model.observable import Observable, final_positions, read_observable
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.reader import TRAINED, CircuitModel, read_circuit
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.user_arrays import read_data, read_ranges
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.simulator import Simulator

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

# Draws are given up, down to the fewest, until each can have a good number of starts.
_DEFAULT_DRAWS, _FEWEST_DRAWS, _GOOD_STARTS = 64, 12, 12
_DRAWS_AT_ONCE, _SIGNS_AT_ONCE = 64, 2**20
# About how many evaluations of the model one start takes, with its share of the random pool.
_EVALUATIONS_PER_START = 170
_POOL_PER_START = 20
_VALUES_AT_ONCE = 2**22
# The stages of successive halving: the share of the starts that go on, and their steps.
_STAGES = ((1, 10), (1 / 3, 20), (1 / 10, 150))
# The starts of one round, for each draw, and the relative gain below which no round follows.
_ROUND, _LEAST_GAIN = 16, 1e-3


@refusing_without_memory()
def estimate_rademacher(
    circuit: QuantumCircuit,
    data: ArrayLike,
    *,
    observable: ObservableLike | None = None,
    observable_qubits: QubitConvention | None = None,
    inputs: InputsLike | None = None,
    weight_range: WeightRange | None = None,
    noise_model: NoiseModel | None = None,
    draws: int | None = None,
    seed: int = 0,
    budget: float | None = None,
) -> Quantity:
    """Estimate the empirical Rademacher complexity from below.

    For each draw of the signs ``ε``, this maximises ``|Σ ε_i f(x_i)|/m`` over the weights. No
    maximum found exceeds the true one, so the mean is below the complexity, up to its standard
    error. It is not a guarantee; use it to see how tight the bounds of ``analyze`` are.

    Args:
        circuit: The model, with its weights unassigned. It may have been transpiled.
        data: A row for each sample and a column for each input.
        observable: The operator that is measured; by default Z on every qubit.
        observable_qubits: ``"virtual"`` or ``"physical"``, for a transpiled circuit.
        inputs: The inputs, as parameters, a vector or names; by default those named ``x``.
        weight_range: ``(low, high)`` for all weights, or a mapping from weights to such pairs.
        noise_model: An Aer ``NoiseModel``.
        draws: The number of sign draws; the error falls as its square root. By default 64, or
            fewer for a costly model. If that many cover all sign patterns, each pattern is used
            once and the error is 0.
        seed: The seed of the signs and of the search.
        budget: The most work, beyond one start for each draw; ``1e9`` is about a second, and the
            default is ``2.5e9``. The search stops earlier once further starts gain little.

    Returns:
        A quantity of kind ``"estimate"``, with its standard error.

    Raises:
        MagicBoundsError: For bad input, a trained circuit, or a model too large to simulate.

    The two samples below give opposite outputs, so only unequal signs can be fitted:

    >>> from qiskit.circuit import Parameter
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.ry(Parameter("x"), 0), circuit.ry(Parameter("w"), 0)
    >>> round(estimate_rademacher(circuit, [0, math.pi]).value, 4)
    0.5
    """
    model = read_circuit(circuit, inputs=inputs, noise_model=noise_model, data=data)
    if not model.parameters.inputs:
        raise MagicBoundsError(
            "The circuit has no inputs to take the data. Name them with inputs=; its parameters "
            f"are: {describe(parameter.name for parameter in model.parameters.weights)}."
        )
    positions = final_positions(circuit.layout, observable)
    return lower_estimate(
        model,
        read_observable(observable, circuit.num_qubits, positions, observable_qubits),
        read_data(data, model.parameters),
        read_ranges(weight_range, model.parameters),
        draws=None if draws is None else check_count("draws", draws, least=2),
        seed=check_count("seed", seed, least=0),
        budget=budget,
    )


def lower_estimate(
    model: CircuitModel,
    observable: Observable,
    data: Floats,
    ranges: Mapping[int, tuple[float, float]],
    *,
    draws: int | None = None,
    seed: int = 0,
    budget: float | None = None,
) -> Quantity:
    """Do :func:`estimate_rademacher` on a model that has been read."""
    if model.parameters.trained is not None:
        raise MagicBoundsError(f"There is no estimate: {TRAINED}.")
    work = Budget.from_option(budget, costs.REPORT["estimate"]).left
    limit = max(work, costs.ESTIMATE_LIMIT)  # for the least search that gives an answer
    # The search has absolute tolerances, so it sees an observable of size 1.
    size = max(map(abs, observable.terms.values()), default=1.0)
    terms = {string: value / size for string, value in observable.terms.items()}
    try:
        preparation = Budget(max(work, costs.SIMULATION))
        simulator = Simulator(model, [terms], data, preparation, runs=2e3 * len(data))
        per_start = simulator.work(1000 * _EVALUATIONS_PER_START) / 1000
        if draws is None:
            draws = max(_FEWEST_DRAWS, int(min(work / (per_start * _GOOD_STARTS), _DEFAULT_DRAWS)))
        exhaustive = len(data) <= draws.bit_length()
        if exhaustive:  # a pattern of signs and its negative have the same maximum
            draws = 2 ** (len(data) - 1)
        if draws * per_start > limit:
            raise OverBudgetError
        starts = min(max(work / (draws * per_start), 1), 1e6)
        domain = _WeightCoordinates(simulator, len(model.parameters.weights), ranges)
        # The signs depend on the seed alone, and not on the budget.
        sign_rng, search_rng = np.random.default_rng(seed).spawn(2)
        maxima = np.empty(draws)
        with progress("Estimating the Rademacher complexity", draws) as advance:
            for some in chunks(draws, min(_DRAWS_AT_ONCE, _SIGNS_AT_ONCE // len(data))):
                if exhaustive:
                    flips = np.arange(some.start, some.stop)[:, None] >> np.arange(len(data)) & 1
                else:
                    flips = sign_rng.integers(2, size=(some.stop - some.start, len(data)))
                maxima[some] = _maximise(
                    simulator, domain, 1.0 - 2 * flips, starts, search_rng, advance
                )
    except OverBudgetError:
        raise MagicBoundsError(
            "The estimate simulates the model many times, and this one is too large for that. "
            "Pass an observable with a smaller light cone, fewer samples or draws, a narrower "
            f"weight_range for evolution gates, or a budget above {limit:.0e}."
        ) from None
    if not np.isfinite(maxima).all():
        raise MagicBoundsError(
            "Some angle is undefined at all the weights that were tried. Pass a weight_range on "
            "which every angle is real."
        )
    maxima = np.abs(maxima) / len(data)
    error = 0.0 if exhaustive else maxima.std(ddof=1) / math.sqrt(draws)
    return Quantity.of(maxima.mean() * size, "estimate", error * size)


class _WeightCoordinates:
    """Unconstrained coordinates of similar scale, for the weights that can affect the output.

    A weight with a range is ``middle + radius·sin(u / radius)``, so the optimiser cannot leave the
    range, and any other is ``u``. Both are in units in which the weight's fastest gate rotates at
    rate 1.
    """

    def __init__(
        self, simulator: Simulator, num_weights: int, ranges: Mapping[int, tuple[float, float]]
    ) -> None:
        rates: dict[int, list[float]] = {}
        irregular: set[int] = set()
        for step in simulator.steps:
            if isinstance(step.part, Rotation | Evolution):
                size = step.part.size if isinstance(step.part, Evolution) else 1.0
                for weight, rate in step.part.angle.rates(size):
                    rates.setdefault(weight, []).append(rate)
                if isinstance(step.part, Rotation):  # an evolution costs more at large angles
                    irregular.update(step.part.angle.nonlinear)
        self.live = sorted(rates)
        self._middles = np.array([sum(ranges.get(j, (0, 0))) / 2 for j in range(num_weights)])
        self._units = np.array([1 / max(rates[j]) for j in self.live])
        self._limited = np.array([j in ranges for j in self.live], bool)
        self._irregular = np.array([j in irregular for j in self.live], bool) & ~self._limited
        halves = [
            (ranges[j][1] - ranges[j][0]) / 2 if j in ranges else math.pi / min(rates[j])
            for j in self.live
        ]
        self._radii = np.array(halves) / self._units
        self._bends = np.where(self._radii > 0, self._radii, 1.0)

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw points. A weight with no period and no range is tried on several scales."""
        uniform = rng.uniform(-1, 1, (count, len(self.live)))
        spread = 10 ** rng.uniform(-1.5, 2.5, (count, 1)).clip(0)
        free = uniform * self._radii * np.where(self._irregular, spread, 1)
        return np.where(self._limited, self._radii * np.arcsin(uniform), free)

    def weights(self, points: Floats) -> Floats:
        """Give all the weights at each point."""
        folded = np.where(self._limited, self._radii * np.sin(points / self._bends), points)
        weights = np.tile(self._middles, (len(points), 1))
        weights[:, self.live] += self._units * folded
        return weights

    def gradient(self, points: Floats, slopes: Floats) -> Floats:
        """Turn gradients in the weights into gradients in the coordinates."""
        stretch = np.where(self._limited, np.cos(points / self._bends) * (self._radii > 0), 1)
        return slopes[:, self.live] * self._units * stretch


def _maximise(
    simulator: Simulator,
    domain: _WeightCoordinates,
    signs: Floats,
    starts: float,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> Floats:
    """Give the largest ``|Σ_i signs[d, i]·f(x_i)|`` that is found for each draw ``d``.

    The search goes on in rounds, until one gains little or each draw has had its ``starts``.
    Progress goes to ``advance``, in draws.
    """
    records, left = np.full(len(signs), -np.inf), starts
    while left >= 1:
        count, before = int(min(left, _ROUND)), records.sum()
        records = np.maximum(records, _round(simulator, domain, signs, count, rng))
        left -= count
        advance(len(signs) * count / starts)
        if records.sum() <= before * (1 + _LEAST_GAIN):
            break
    advance(len(signs) * left / starts)
    return records


def _round(
    simulator: Simulator,
    domain: _WeightCoordinates,
    signs: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """Climb from ``count`` starts for each draw, all together, and drop the worse on the way."""
    # One evaluation of the model scores a point for every draw, so all share one large pool.
    pool = domain.sample(rng, _POOL_PER_START * count * len(signs))
    scores = np.empty((len(signs), len(pool)))
    for some in chunks(len(pool), _VALUES_AT_ONCE // signs.shape[1]):
        values = simulator.values(domain.weights(pool[some]), strict=False)
        scores[:, some] = signs @ values[:, :, 0].T
    # Each start has a point, and the direction in which it pushes the signed sum.
    points = np.broadcast_to(pool, (len(signs), *pool.shape))
    ways, values = np.where(scores < 0, -1.0, 1.0), np.nan_to_num(np.abs(scores), nan=-np.inf)

    def objective(at: Floats, problems: Indices) -> tuple[Floats, Floats]:
        own = signs[problems // ways.shape[1]] * ways.reshape(-1, 1)[problems]
        totals, slopes = simulator.weighted(domain.weights(at), own[:, :, None], strict=False)
        return totals, domain.gradient(at, slopes)

    for share, steps in _STAGES:
        kept = math.ceil(share * count)
        best = np.arange(len(signs))[:, None], np.argpartition(-values, kept - 1)[:, :kept]
        points, ways = points[best], ways[best]
        found, values = ascend(objective, points.reshape(ways.size, len(domain.live)), steps)
        points, values = found.reshape(points.shape), values.reshape(ways.shape)
    return values.max(axis=1)
