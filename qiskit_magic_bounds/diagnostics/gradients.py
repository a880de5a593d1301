"""The variance of each derivative over random weights: the measure of a barren plateau."""

from __future__ import annotations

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
from qiskit_magic_bounds.model.observable import read_observable
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.quantity import Quantity

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

#: The relative standard error at which sampling stops by default.
PRECISION = 0.05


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
