"""The measures of a barren plateau: how each derivative, and the output, vary over weights."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import (
    InputsLike,
    ObservableLike,
    QubitConvention,
    WeightRange,
)
from qiskit_magic_bounds.common.validation import check_number, checks_keywords
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble, generator, read_ensemble, refusing
from qiskit_magic_bounds.diagnostics.variances import Effort, estimate_variances
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.lie.dimension import dimension_range
from qiskit_magic_bounds.model.observable import read_observable
from qiskit_magic_bounds.model.representation.angles import common_period, slopes_by_weight
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Rotation
from qiskit_magic_bounds.model.representation.generators import Generator, generator_sequence
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.trainability.deep_variance import deep_variance
from qiskit_magic_bounds.trainability.sampled_variance import sample_mean

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

#: The relative standard error at which sampling stops by default.
PRECISION = 0.05
# Without data, the deep limit is averaged over this many batches of this many random inputs.
_BATCHES, _ROWS = 16, 64


@checks_keywords
def gradient_variance(
    circuit: QuantumCircuit,
    *,
    observable: ObservableLike | None = None,
    data: ArrayLike | None = None,
    weight_range: WeightRange | None = None,
    noise_model: NoiseModel | None = None,
    inputs: InputsLike | None = None,
    observable_qubits: QubitConvention | None = None,
    precision: float = PRECISION,
    seed: int = 0,
    budget: float | None = None,
) -> list[Quantity]:
    """Estimate the variance of each derivative ``∂⟨O⟩/∂w`` over random weights.

    Variances that fall exponentially with the width are a barren plateau (McClean et al., 2018).

    Args:
        circuit: The circuit, which starts in ``|0…0⟩``.
        observable: What is measured; by default Z on every qubit.
        data: The samples. The variance is taken at each and averaged. Without them, it is averaged
            over inputs uniform in ``[0, 2π)``.
        weight_range: ``(low, high)`` for all weights, or a mapping from weights to such pairs.
            Each weight is uniform in its range, by default ``[0, 2π)``.
        noise_model: An Aer ``NoiseModel``.
        inputs: The parameters that take the data; by default those named ``x``.
        observable_qubits: ``"virtual"`` or ``"physical"``, as in :func:`analyze`.
        precision: Sampling stops once each standard error is this share of its variance, or of the
            median variance if that is larger. It also stops when the budget is spent.
        seed: The seed of the draws.
        budget: The work allowed; ``1e9`` is about a second, and the default is ``2e10``.

    Returns:
        A quantity for each weight, in the order of ``circuit.parameters``: an estimate with its
        standard error, or exactly 0 for a weight outside the observable's light cone. For a
        trained circuit there is one for each rotation by other than a Clifford angle, in order.

    Raises:
        MagicBoundsError: If no unbiased estimate fits the budget.

    The derivative of ``cos w0`` has variance 1/2, and ``w1`` does not reach the measured qubit:

    >>> from qiskit.circuit import Parameter
    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.ry(Parameter("w0"), 0), circuit.ry(Parameter("w1"), 1)
    >>> first, second = gradient_variance(circuit, observable="IZ")
    >>> first.kind, round(first.value, 1), str(second)
    ('estimate', 0.5, '= 0')
    """
    precision, rng = check_number("precision", precision, below=1), generator(seed)
    allowed = Budget.from_option(budget, costs.SIMULATION)
    ensemble = read_ensemble(circuit, inputs, data, noise_model, observable, weight_range)
    measured = read_observable(
        observable, circuit.num_qubits, ensemble.positions, observable_qubits
    )
    with refusing("gradient variance"):
        return weight_variances(ensemble, measured.terms, precision, allowed, rng)


def weight_variances(
    ensemble: Ensemble, terms: PauliSum, precision: float, budget: Budget, rng: np.random.Generator
) -> list[Quantity]:
    """Give :func:`gradient_variance` for a circuit that has been read."""
    effort = Effort(budget.left / 2, budget.left / 2, precision)
    return list(estimate_variances(ensemble, terms, effort, rng).gradients)


@checks_keywords
def loss_variance(
    circuit: QuantumCircuit,
    *,
    observable: ObservableLike | None = None,
    data: ArrayLike | None = None,
    weight_range: WeightRange | None = None,
    noise_model: NoiseModel | None = None,
    deep: bool = False,
    inputs: InputsLike | None = None,
    observable_qubits: QubitConvention | None = None,
    precision: float = PRECISION,
    seed: int = 0,
    budget: float | None = None,
) -> Quantity:
    """Give the variance of the output ``⟨O⟩`` over random weights.

    A variance that falls exponentially with the width is a barren plateau.

    Args:
        circuit: The circuit, which starts in ``|0…0⟩``.
        observable: What is measured; by default Z on every qubit.
        data: The samples. The variance is taken at each and averaged. Without them, it is averaged
            over inputs uniform in ``[0, 2π)``.
        weight_range: ``(low, high)`` for all weights, or a mapping from weights to such pairs.
            Each weight is uniform in its range, by default ``[0, 2π)``.
        noise_model: An Aer ``NoiseModel``.
        deep: Whether to give the limit at great depth, where the ansatz is uniformly random in the
            group of this circuit's Lie algebra.
        inputs: The parameters that take the data; by default those named ``x``.
        observable_qubits: ``"virtual"`` or ``"physical"``, as in :func:`analyze`.
        precision: Sampling stops once the standard error is this share of the variance, or when
            the budget is spent.
        seed: The seed of the draws.
        budget: The work allowed; ``1e9`` is about a second, and the default is ``2e10``.

    Returns:
        An estimate with its standard error, or exactly 0 if no weight is in the light cone. The
        deep limit is exact or an upper bound, or an estimate if it is averaged over random inputs.

    Raises:
        MagicBoundsError: If no unbiased estimate fits the budget, or with ``deep=True`` if no
            theorem applies.

    Deep real circuits on four qubits give ``2/(16 + 2)``:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> print(loss_variance(real_amplitudes(4), deep=True))
    = 0.1111
    >>> round(loss_variance(real_amplitudes(4, reps=20)).value, 1)
    0.1
    """
    precision, rng = check_number("precision", precision, below=1), generator(seed)
    work = Budget.from_option(budget, costs.SIMULATION).left
    ensemble = read_ensemble(circuit, inputs, data, noise_model, observable, weight_range)
    measured = read_observable(
        observable, circuit.num_qubits, ensemble.positions, observable_qubits
    )
    with refusing("loss variance"):
        if not (deep and ensemble.model.parameters.weights):
            effort = Effort(work / 2, work / 2, precision, gradients=False)
            return estimate_variances(ensemble, measured.terms, effort, rng).value
        try:
            return _deep_limit(ensemble, measured.terms, work / 10, rng)
        except NotApplicableError as reason:
            raise MagicBoundsError(
                f"The Lie algebra gives no deep limit: {reason}. Leave out deep=True, for the "
                "variance at the real depth."
            ) from None


def _deep_limit(
    ensemble: Ensemble, terms: PauliSum, work: float, rng: np.random.Generator
) -> Quantity:
    model = ensemble.model
    # Every range has the same limit at great depth. But users choose a narrow range in order to
    # stay far from that limit, so giving it would mislead.
    angles = (step.part.angle for step in model.form.ansatz if isinstance(step.part, Rotation))
    periods = {weight: common_period(own) for weight, own in slopes_by_weight(angles).items()}
    for weight, (low, high) in ensemble.ranges.items():
        if high - low < min(periods.get(weight, math.tau), math.tau) * (1 - 1e-12):
            raise NotApplicableError("the formulas are for weights that range over a whole turn")
    if ties_generators(model.form.ansatz):
        raise NotApplicableError(
            "a weight is shared by gates that do not make one generator, so the circuit may not "
            "fill the algebra's group"
        )
    least = dimension_range(model.generators, Budget(work)).lower
    limit = partial(deep_variance, model, terms, least_dimension=least, work=work)
    if ensemble.data is not None or not model.parameters.inputs:
        return limit(ensemble.data)
    with suppress(NotApplicableError):
        if (found := limit(None)).kind == "exact":  # it does not depend on the inputs
            return found
    values = []
    for _ in range(_BATCHES):
        found = limit(ensemble.rows(_ROWS, rng))
        if found.kind != "exact":  # a bound on some rows says nothing of the others
            return limit(None)
        values.append(found.value)
    return sample_mean(np.array(values))


def ties_generators(steps: list[Step]) -> bool:
    """Tell whether some weight turns more than one of the algebra's generators."""
    # With each step as a gate and a layer of its own, a generator's layers name its steps.
    alone = [replace(step, gate=replace(step.gate, index=j)) for j, step in enumerate(steps)]
    used: list[int] = []
    for item in generator_sequence(alone, {j: j for j in range(len(steps))}):
        if isinstance(item, Generator) and isinstance(part := steps[item.layers[0]].part, Rotation):
            used += set(part.angle.weights)
    return len(set(used)) < len(used)
