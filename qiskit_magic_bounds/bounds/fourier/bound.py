"""Bounds from the frequencies of a model, which also hold with re-uploading and any noise.

Their number gives a bound for any data. With data, there are three ways to bound the supremum for
one draw of the signs. ``by_masses`` treats the model as any bounded polynomial in its inputs, and
``by_band`` as any bounded function with its band of frequencies. ``by_weights`` simulates it on a
grid of weights, which is affordable only if they are few.

The proofs are in docs/proofs/fourier.md, and for trainable input scales in docs/proofs/scales.md.
"""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from qiskit_magic_bounds.bounds.fourier import band, frequencies
from qiskit_magic_bounds.bounds.fourier.frequencies import FourierBasis, InputAngle
from qiskit_magic_bounds.bounds.fourier.l1_dual import ROUND, expand
from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import NOTHING, PowerLaw
from qiskit_magic_bounds.bounds.shared.input_scales import has_scales
from qiskit_magic_bounds.bounds.shared.sign_draws import FAILURE, draw_sums
from qiskit_magic_bounds.bounds.shared.weight_moments import moment_curves, weight_degrees
from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.costs import MAX_NUMBERS, REPORT, WORTH_COMPILING
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step, has_noise
from qiskit_magic_bounds.model.representation.gate_parts import Evolution
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.simulator import Simulator
from qiskit_magic_bounds.simulate.trotter import evolution_semantics

logger = logging.getLogger(__name__)

_PRUNING_SHARE = 0.2
_NARROW_SPAN = 12
_MAX_PRUNED_STEPS = 1000
_MAX_BOX = 2**20
_PILOT_DRAWS = 3
_FEW_SAMPLES = 12

_FEWEST_DRAWS = 32
_MOST_DRAWS = 8192
# Draws times features. At this product, McDiarmid's term is about 3% of a typical bound.
_ENOUGH = 120_000
_BLOCK = 2**20
_MAX_GRID = 2**22
# From the best to the cheapest: the grid's density, and the rounds of the search.
_MASS_PLANS = ((4.0, 5), (3.0, 5), (2.4, 5), (2.0, 4), (1.7, 3), (1.4, 3))
_BAND_PLANS = ((5.0, 5), (4.0, 4), (3.0, 3), (2.5, 3), (2.0, 2), (1.6, 2))
_USUAL_ROUNDS, _MOST_ROUNDS = 6, 40
_MAX_FEATURES = 2**15
# From the best to the cheapest: the points on a weight's period for each unit of its degree.
_SIDES = (32, 24, 16, 12, 10, 8, 6, 5)


def parseval(log2_count: float, low: float, high: float, constant: bool) -> tuple[PowerLaw, ...]:
    """Bound polynomials with values in ``[low, high]`` and ``2**log2_count`` frequencies.

    ``constant`` tells whether the frequency 0 is among those counted.

    >>> print(parseval(math.log2(9), -1, 1, True)[0].at(400))
    ≤ 0.15
    """

    def curve(norm: float, log2_count: float, shift: float) -> PowerLaw:
        return PowerLaw(math.log2(norm) + log2_count / 2 if norm else NOTHING, shift=shift)

    plain = curve(max(-low, high), log2_count, 0.0)
    if low == -high:
        return (plain,)
    with_constant = log2_count if constant else math.log2(2**log2_count + 1)
    return plain, curve((high - low) / 2, with_constant, abs(low + high) / 2)


def fourier(problem: Problem) -> Bound:
    """Apply :func:`parseval` to the model's frequencies, and tighten it with the data."""
    problem.require_weights()
    form = problem.model.form
    if not form.has_inputs:
        raise NotApplicableError("the circuit has no inputs, so ρ(x) can be any function of x")
    ansatz, span = problem.cone
    steps = [*string_cone(form.encoding, span)[0], *ansatz]
    if any(map(has_scales, steps)):
        return _with_scales(problem, steps)
    coordinates = frequencies.find_coordinates(steps, problem.model.parameters)
    alone = any(step.uploads for step in ansatz)
    # Under re-uploading no other bound uses the data, so this one gets the share of spectral.
    work = problem.work["spectral" if alone else "fourier"]
    pruning = (work if len(span) <= _NARROW_SPAN else problem.work["fourier"]) * _PRUNING_SHARE
    basis = _basis(problem, steps, coordinates, Budget(pruning))
    log2_count = math.fsum(math.log2(frequencies.num_frequencies(c)) for c in coordinates)
    constant = True
    if basis is not None:
        constant = bool(basis.flat[0])
        log2_count = math.log2(max(1, frequencies.num_exponentials(basis)))
    curves = parseval(log2_count, *problem.observable.range, constant)
    # The eigenvalues of a few qubits, which spectral uses, say more than the frequencies do.
    outdone = not has_noise(ansatz) and not alone and len(span) <= _NARROW_SPAN
    if problem.data is None or outdone:
        return Bound(curves)
    methods = []
    if basis is not None and coordinates:
        with suppress(OverBudgetError):
            methods.append(by_masses(problem, coordinates, basis, work))
    with suppress(OverBudgetError):
        methods.append(by_weights(problem, steps, work))
    return replace(_with_data(problem, methods), curves=curves)


def _with_scales(problem: Problem, steps: Sequence[Step]) -> Bound:
    """Bound a model with trainable input scales by its band of frequencies."""
    (points, slack), (low, high) = band.find_band(problem, steps), problem.observable.range
    centred = (high - low) / 2 * (band.band_parseval(points) + slack)
    certain = Bound(value=Quantity.upper(centred + abs(low + high) / 2 / len(points) ** 0.5))
    methods = []
    with suppress(OverBudgetError):
        methods.append(by_band(problem, points, slack, problem.work["spectral"]))
    notes = ("fourier holds for input scales in weight_range only.",)
    return replace(Bound.least([certain, _with_data(problem, methods)]), notes=notes)


def _basis(
    problem: Problem, steps: Sequence[Step], coordinates: Sequence[InputAngle], budget: Budget
) -> FourierBasis | None:
    """Give the pruned basis if that is affordable, else the full one if it is small, else none."""
    most = min(_MAX_BOX, 1e3 + budget.left / 50)
    if len(coordinates) > 10 or math.prod(frequencies.box(coordinates)) > most:
        return None
    with suppress(OverBudgetError):
        evolves = any(isinstance(step.part, Evolution) for step in steps)
        if problem.measured and len(steps) <= _MAX_PRUNED_STEPS and not evolves:
            return frequencies.pruned_basis(steps, list(problem.measured), coordinates, budget)
    return frequencies.whole_basis(coordinates)


def _with_data(problem: Problem, methods: Sequence[FourierPlan]) -> Bound:
    """Bound the complexity on the data, by the method that does best on a few pilot draws.

    The pilot draws are not used again, so the choice does not raise the probability of failure.
    """
    count, norm = len(problem.require_data()), problem.observable.norm

    def forecast(method: FourierPlan) -> float:
        pilot = draw_sums(method.features(), count, count=_PILOT_DRAWS, seed=problem.seed + 1)
        excess = 0.0
        if count > method.draws.bit_length():  # with fewer samples, all signs are listed
            excess = math.sqrt(2 * count * math.log(1 / FAILURE) / method.draws)
        return float(method.suprema(pilot.sums).mean()) + norm * excess + count * method.error

    if not methods:
        return Bound()
    forecasts = list(map(forecast, methods))
    # The work is not worth it where parameter_covering will clearly do better.
    rival = min([norm, *(1.2 * curve.at(count).value for curve in moment_curves(problem))])
    # With few samples the forecast is rough, and the work is little.
    if min(forecasts) > count * rival and count > _FEW_SAMPLES:
        return Bound()
    method = methods[forecasts.index(min(forecasts))]
    draws = draw_sums(method.features(), count, count=method.draws, seed=problem.seed)
    task = f"{len(draws.sums)} draws by {method.name}"
    logger.info("fourier bounds %s.", task)
    suprema = []
    with progress(f"fourier: {task}", len(draws.sums)) as advance:
        for some in chunks(len(draws.sums), max(8, len(draws.sums) // 16)):
            suprema.append(method.suprema(draws.sums[some]))
            advance(some.stop - some.start)
    norm += method.error
    capped = np.minimum(np.concatenate(suprema), norm * count)
    bound = draws.bound(capped, radius=method.radius, norm=norm)
    if method.error and bound.value is not None:
        return replace(bound, value=Quantity.upper(bound.value.value + method.error))
    return bound


_Plan = TypeVar("_Plan")


@dataclass(frozen=True)
class FourierPlan:
    """A way to write ``f(x_i) = ⟨w, r_i⟩``, and to bound ``sup |⟨w, Σ ε_i r_i⟩|``.

    Attributes:
        name: What the log calls it.
        features: Yields the vectors ``r_i`` as rows, in blocks.
        suprema: Gives the bound for each row of signed sums.
        radius: An upper bound on ``‖w‖₂``.
        draws: How many draws can be afforded, or are enough.
        error: An upper bound on ``|f(x_i) − ⟨w, r_i⟩|``, where the two are not equal.
    """

    name: str
    features: Callable[[], Iterator[Floats]]
    suprema: Callable[[Floats], Floats]
    radius: float
    draws: int
    error: float = 0.0


def by_masses(
    problem: Problem, coordinates: Sequence[InputAngle], basis: FourierBasis, work: float
) -> FourierPlan:
    """Plan a bound over all polynomials in the inputs that stay in the observable's range."""
    data, (low, high) = problem.require_data(), problem.observable.range
    middle, half = (low + high) / 2, (high - low) / 2
    basis = basis.copy()
    if middle or not basis.any():
        basis.flat[0] = True  # the constant function comes first
    size = int(np.count_nonzero(basis))
    work -= 4 * len(data) * size * len(coordinates)
    plans = []
    for density, rounds in _MASS_PLANS:
        shape = frequencies.grid_shape(basis, density)
        if math.prod(shape) <= _MAX_GRID and max(shape) * max(basis.shape) <= _MAX_GRID:
            step = math.prod(shape) * (3 + max(basis.shape) / 12) + 3 * size
            each = (ROUND + 2) * rounds * step + len(data) * (3 + size / 10)
            plans.append(((shape, rounds), work / each))
    # Without re-uploading, spectral has the data, and this bound is only tried in passing.
    if problem.model.form.reupload and plans and max(n for _, n in plans) < _FEWEST_DRAWS:
        problem.note_stop("fitting fourier to the data")
    (shape, rounds), draws = _choose(plans, size, _ENOUGH // size)
    parameters = problem.model.parameters
    angles = np.array([frequencies.coordinate_values(c, parameters, data) for c in coordinates]).T
    if not np.isfinite(angles).all():
        raise OverBudgetError
    points = frequencies.torus_grid(basis, shape)
    blocks = list(chunks(len(data), _BLOCK // size))
    return FourierPlan(
        "masses on a grid",
        lambda: (frequencies.basis_values(basis, angles[rows]) for rows in blocks),
        lambda sums: half * points.suprema(sums, rounds) + abs(middle * sums[:, 0]),
        problem.observable.norm,
        draws,
    )


def by_band(problem: Problem, points: Floats, slack: float, work: float) -> FourierPlan:
    """Plan a bound over all functions with that band that stay in the observable's range."""
    count, (low, high) = len(points), problem.observable.range
    middle, half = (low + high) / 2, (high - low) / 2
    reaches = np.abs(points).max(axis=0).tolist()
    ranks = list(map(band.expected_rank, reaches))
    size, orders = math.ceil(math.prod(ranks)), max(map(band.num_orders, reaches), default=0)
    if not reaches or size > _MAX_FEATURES or (count + 4 * orders) * orders > MAX_NUMBERS / 8:
        raise OverBudgetError
    setup = len(reaches) * (count + 4 * orders) * orders * (100 + orders) + 6 * count * size
    summing = count * (3 + size / 10)
    each = {}
    for density, _ in _BAND_PLANS:
        nodes = math.prod(band.grid_size(reach, density) for reach in reaches)
        each[density] = ROUND * (nodes * (2 + max(ranks) / 30) + 3 * size)
    # The grid and the draws do not depend on the budget, which only buys further rounds of one
    # search. So a larger budget cannot give a looser bound.
    usual = max(
        REPORT["spectral"] - setup, 1.01 * _FEWEST_DRAWS * (3 * min(each.values()) + summing)
    )
    plans = [(d, usual / ((rounds + 1) * each[d] + summing)) for d, rounds in _BAND_PLANS]
    density, draws = _choose(plans, size, 6 * _ENOUGH // size)
    affordable = ((work - setup) / draws - summing) / each[density] - 1
    if affordable < 0:
        problem.note_stop("fitting fourier to the data")
        raise OverBudgetError
    rounds = int(min(affordable, _USUAL_ROUNDS * max(1, work / REPORT["spectral"]), _MOST_ROUNDS))
    grid = band.BandGrid(points, density)

    def features() -> Iterator[Floats]:
        for rows in chunks(count, _BLOCK // grid.size):
            found = grid.features(rows)
            yield np.column_stack((np.full(len(found), abs(middle)), half * found))

    return FourierPlan(
        "masses in a band",
        features,
        lambda sums: np.abs(sums[:, 0]) + grid.suprema(sums[:, 1:], rounds),
        math.sqrt(2) if middle else 1.0,
        draws,
        half * (slack + float(grid.errors.max())),
    )


def by_weights(problem: Problem, steps: Sequence[Step], work: float) -> FourierPlan:
    """Plan a bound from the model's values on a grid of weights, in which it is a polynomial."""
    data, degrees = problem.require_data(), weight_degrees(steps)
    if not degrees or len(degrees) > 10 or len(evolution_semantics(steps)) > 1:
        raise OverBudgetError
    size = math.prod(2 * degree + 1 for degree, _ in degrees.values())
    if len(data) * size > min(MAX_NUMBERS / 4, work / 20):
        raise OverBudgetError
    plans = []
    for sides in _SIDES:
        grid = math.prod(sides * degree for degree, _ in degrees.values())
        longest = max(degree for degree, _ in degrees.values())
        if max(grid, 2 * sides * longest**2) <= _MAX_GRID:
            each = grid * (3 + longest / 4) + len(data) * (3 + size / 10)
            plans.append((sides, 0.7 * work / each))
    sides, draws = _choose(plans, size, _ENOUGH // (12 * len(degrees)))
    simulator = Simulator(problem.model, [problem.observable.terms], data, Budget(work / 10))
    # A report should not wait for the compiler.
    if simulator.work(size) > min(0.3 * work, 0.9 * WORTH_COMPILING):
        raise OverBudgetError
    weights = np.zeros((size, len(problem.model.parameters.weights)))
    axes = [np.arange(2 * k + 1) * period / (2 * k + 1) for k, period in degrees.values()]
    weights[:, list(degrees)] = list(itertools.product(*axes))
    values = simulator.values(weights, strict=False)[:, :, 0].T
    if not np.isfinite(values).all():
        raise OverBudgetError
    tables = [_corners(degree, sides * degree) for degree, _ in degrees.values()]
    grid = math.prod(map(len, tables))

    def suprema(sums: Floats) -> Floats:
        corners = (expand(tables, sums[some].T) for some in chunks(len(sums), 2**17 // grid))
        return np.concatenate([np.abs(found, out=found).max(axis=1) for found in corners])

    return FourierPlan("a grid of weights", lambda: iter([values]), suprema, 1.0, draws)


def _choose(plans: Sequence[tuple[_Plan, float]], size: int, enough: int) -> tuple[_Plan, int]:
    """Take the best plan that affords nearly enough draws, or else the last that affords a few."""
    enough = min(max(enough, 4 * _FEWEST_DRAWS), _MOST_DRAWS)
    for needed in (enough / 2, enough / 4, enough / 16, _FEWEST_DRAWS):
        for plan, affordable in plans:
            if affordable >= max(needed, _FEWEST_DRAWS):
                return plan, int(min(affordable, enough, MAX_NUMBERS / 4 / size + 2))
    raise OverBudgetError


def _corners(degree: int, count: int) -> Floats:
    """Map a polynomial's values at ``2·degree + 1`` nodes to numbers whose largest bounds it.

    For degree 1 they are its values at the corners of a polygon around the circle. Otherwise they
    are its values at ``count`` points, enlarged by as much as it can rise between two of them.
    """
    nodes = 2 * degree + 1
    gaps = 2 * math.pi * np.subtract.outer(np.arange(count) / count, np.arange(nodes) / nodes)
    waves = 2 * sum(np.cos(k * gaps) for k in range(1, degree + 1))
    stretch = 1 / math.cos(degree * math.pi / count)
    return np.asarray((1 if degree == 1 else stretch) + stretch * waves) / nodes
