"""The lower estimate of the Rademacher complexity."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, chunks, refusing_without_memory
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import (
    Floats,
    InputsLike,
    ObservableLike,
    QubitConvention,
    WeightRange,
)
from qiskit_magic_bounds.common.validation import check_count
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.estimate.multistart import (
    EVALUATIONS_PER_START,
    WeightCoordinates,
    maximise,
)
from qiskit_magic_bounds.model.observable import Observable, final_positions, read_observable
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit
from qiskit_magic_bounds.model.trained import TRAINED
from qiskit_magic_bounds.model.user_arrays import read_data, read_ranges
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.simulator import Simulator
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

# Draws are given up, down to the fewest, until each can have a good number of starts.
_DEFAULT_DRAWS, _FEWEST_DRAWS, _GOOD_STARTS = 64, 12, 12
_DRAWS_AT_ONCE, _SIGNS_AT_ONCE = 64, 2**20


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
    semantics: EvolutionSemantics = "exact",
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
        simulator = Simulator(model, [terms], data, preparation, semantics, runs=2e3 * len(data))
        per_start = simulator.work(1000 * EVALUATIONS_PER_START) / 1000
        if draws is None:
            draws = max(_FEWEST_DRAWS, int(min(work / (per_start * _GOOD_STARTS), _DEFAULT_DRAWS)))
        exhaustive = len(data) <= draws.bit_length()
        if exhaustive:  # a pattern of signs and its negative have the same maximum
            draws = 2 ** (len(data) - 1)
        if draws * per_start > limit:
            raise OverBudgetError
        starts = min(max(work / (draws * per_start), 1), 1e6)
        domain = WeightCoordinates(simulator, len(model.parameters.weights), ranges)
        # The signs depend on the seed alone, and not on the budget.
        sign_rng, search_rng = np.random.default_rng(seed).spawn(2)
        maxima = np.empty(draws)
        with progress("Estimating the Rademacher complexity", draws) as advance:
            for some in chunks(draws, min(_DRAWS_AT_ONCE, _SIGNS_AT_ONCE // len(data))):
                if exhaustive:
                    flips = np.arange(some.start, some.stop)[:, None] >> np.arange(len(data)) & 1
                else:
                    flips = sign_rng.integers(2, size=(some.stop - some.start, len(data)))
                maxima[some] = maximise(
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
