"""Bounds from the frequencies of a model, which also hold with re-uploading and any noise.

The proofs are in docs/proofs/fourier.md, and for trainable input scales in docs/proofs/scales.md.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from qiskit_magic_bounds.bounds.fourier.band import band_parseval, find_band
from qiskit_magic_bounds.bounds.fourier.frequencies import (
    FourierBasis,
    box,
    num_exponentials,
    pruned_basis,
    whole_basis,
)
from qiskit_magic_bounds.bounds.fourier.input_angles import (
    InputAngle,
    find_coordinates,
    num_frequencies,
)
from qiskit_magic_bounds.bounds.fourier.per_draw import FourierPlan, by_band, by_masses, by_weights
from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import NOTHING, PowerLaw
from qiskit_magic_bounds.bounds.shared.input_scales import has_scales
from qiskit_magic_bounds.bounds.shared.sign_draws import FAILURE, draw_sums
from qiskit_magic_bounds.bounds.shared.weight_moments import moment_bound
from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.quantity import Quantity

logger = logging.getLogger(__name__)

_PRUNING_SHARE = 0.2
_NARROW_SPAN = 12
_MAX_PRUNED_STEPS = 1000
_MAX_BOX = 2**20
_PILOT_DRAWS = 3
_FEW_SAMPLES = 12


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
    coordinates = find_coordinates(steps, problem.model.parameters)
    alone = any(step.uploads for step in ansatz)
    # Under re-uploading no other bound uses the data, so this one gets the share of spectral.
    work = problem.work["spectral" if alone else "fourier"]
    pruning = (work if len(span) <= _NARROW_SPAN else problem.work["fourier"]) * _PRUNING_SHARE
    basis = _basis(problem, steps, coordinates, Budget(pruning))
    log2_count = math.fsum(math.log2(num_frequencies(coordinate)) for coordinate in coordinates)
    constant = basis is None or bool(basis.flat[0])
    if basis is not None:
        log2_count = math.log2(max(1, num_exponentials(basis)))
    curves = parseval(log2_count, *problem.observable.range, constant)
    unitary = not any(isinstance(step.part, Channel) for step in ansatz)
    # The eigenvalues of a few qubits, which spectral uses, say more than the frequencies do.
    outdone = (
        unitary and not alone and len(span) <= _NARROW_SPAN and work <= costs.REPORT["fourier"]
    )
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
    band, (low, high) = find_band(problem, steps), problem.observable.range
    centred = (high - low) / 2 * (band_parseval(band.points) + band.slack)
    certain = Bound(value=Quantity.upper(centred + abs(low + high) / 2 / len(band.points) ** 0.5))
    methods = []
    with suppress(OverBudgetError):
        methods.append(by_band(problem, band, problem.work["spectral"]))
    drawn = _with_data(problem, methods)
    best = min(certain, drawn, key=lambda bound: float(bound.value or math.inf))
    notes = ("fourier holds for input scales in weight_range only.",)
    return replace(best, failure=drawn.failure, notes=notes)


def _basis(
    problem: Problem, steps: Sequence[Step], coordinates: Sequence[InputAngle], budget: Budget
) -> FourierBasis | None:
    """Give the pruned basis if that is affordable, else the full one if it is small, else none."""
    if len(coordinates) > 10 or math.prod(box(coordinates)) > min(_MAX_BOX, 1e3 + budget.left / 50):
        return None
    with suppress(OverBudgetError):
        if problem.measured and len(steps) <= _MAX_PRUNED_STEPS:
            return pruned_basis(steps, list(problem.measured), coordinates, budget)
    return whole_basis(coordinates)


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
    rival = 1.2 * float(moment_bound(problem) or math.inf)
    # With few samples the forecast is rough, and the work is little.
    if min(forecasts) > count * min(norm, rival) and count > _FEW_SAMPLES:
        return Bound()
    method = methods[forecasts.index(min(forecasts))]
    draws = draw_sums(method.features(), count, count=method.draws, seed=problem.seed)
    logger.info("fourier bounds %d draws by %s.", len(draws.sums), method.name)
    suprema = []
    with progress("Computing the Fourier bound", len(draws.sums)) as advance:
        for some in chunks(len(draws.sums), max(8, len(draws.sums) // 16)):
            suprema.append(method.suprema(draws.sums[some]))
            advance(some.stop - some.start)
    norm += method.error
    capped = np.minimum(np.concatenate(suprema), norm * count)
    bound = draws.bound(capped, radius=method.radius, norm=norm)
    if method.error and bound.value is not None:
        return replace(bound, value=Quantity.upper(bound.value.value + method.error))
    return bound
