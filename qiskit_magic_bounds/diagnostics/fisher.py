"""The rank of the quantum Fisher information: the directions in which weights move the state."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats, InputsLike
from qiskit_magic_bounds.common.validation import checks_keywords
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble, generator, read_ensemble, refusing
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.final_states import FinalStates, unitary_steps

# A singular value above the first is a direction, and one below the second is rounding.
_CLEAR, _ROUNDING = 1e-9, 1e-12
# The most points at which the rank is taken.
_POINTS = 3


@checks_keywords
def fisher_rank(
    circuit: QuantumCircuit,
    *,
    data: ArrayLike | None = None,
    inputs: InputsLike | None = None,
    seed: int = 0,
    budget: float | None = None,
) -> Quantity:
    """Give the rank of the quantum Fisher information matrix at generic weights.

    It counts the independent directions in which the weights can move the state, other than its
    phase. Once more layers do not raise it, the ansatz is overparametrised (Larocca et al., 2023).

    Args:
        circuit: The circuit, which starts in ``|0…0⟩``.
        data: The samples, over which the matrix is averaged. Without them, it is that of one
            generic value of the inputs.
        inputs: The parameters that take the data; by default those named ``x``.
        seed: The seed of the weights at which the rank is taken.
        budget: The work allowed; ``1e9`` is about a second, and the default is ``2e10``.

    Returns:
        The rank. It is exact if a clear gap parts the singular values from rounding, and a lower
        bound if not, or if the budget covers only some of the samples.

    Raises:
        MagicBoundsError: If the state can be mixed, or its derivatives do not fit the budget.

    Real states of three qubits form a sphere of dimension 7, however many weights there are:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> [str(fisher_rank(real_amplitudes(3, reps=reps))) for reps in (1, 2, 5)]
    ['= 6', '= 7', '= 7']
    """
    rng, allowed = generator(seed), Budget.from_option(budget, costs.SIMULATION)
    with refusing("Fisher rank"):
        return generic_rank(read_ensemble(circuit, inputs, data), allowed, rng)


def generic_rank(
    ensemble: Ensemble, budget: Budget, rng: np.random.Generator, copies: int = 1
) -> Quantity:
    """Give :func:`fisher_rank`, with the ansatz run ``copies`` times on weights of their own.

    The rank at any point is a lower bound, and equals the generic one at almost every point.
    """
    model, steps = ensemble.model, unitary_steps(ensemble.model.form)
    if not any(step.trainable for step in steps):
        return Quantity.of(0, "exact")
    simulator = FinalStates(model.parameters, steps)
    data = ensemble.rows(1, rng) if ensemble.data is None else np.unique(ensemble.data, axis=0)
    data = data[rng.permutation(len(data))]
    count, size = copies * len(model.parameters.weights), 2 << simulator.width
    most = min(count, len(data) * (size - 2))
    best, settled = 0, 0
    for point in range(_POINTS):
        weights, done = ensemble.weights(copies, rng), 0
        factor, sizes = np.zeros((0, count)), np.zeros(count)
        while done < len(data) and best < most:
            rows = data[done : done + max(1, min(done, 2**20 // (count * size)))]
            height = len(factor) + len(rows) * size
            try:
                budget.spend(
                    copies * simulator.tangent_work(len(rows) * (1 + count))
                    + height * count * (20 + min(height, count))
                )
                more, scales = _projected(simulator, weights, rows)
            except OverBudgetError:
                if not (point or done):
                    raise
                return Quantity.of(best, "exact" if settled else "lower")
            factor = np.asarray(np.linalg.qr(np.vstack((factor, more)), mode="r"))
            done += len(rows)
            sizes = np.hypot(sizes, scales)
            values = np.linalg.svd(factor / np.where(sizes > 0, sizes, 1), compute_uv=False)
            rank = int(np.count_nonzero(values > _CLEAR))
            if rank > best:
                best, settled = rank, 0
        if best == most:
            return Quantity.of(best, "exact")
        gap = not ((values > _ROUNDING) & (values < 1e3 * _CLEAR)).any()
        if gap and rank == best:
            settled += 1
        if settled == 2:
            break
    return Quantity.of(best, "exact" if settled else "lower")


def _projected(simulator: FinalStates, weights: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """Give a real ``J`` for which the information is ``4·JᵀJ``, and the scale of each column."""
    vectors, sizes = simulator.tangents(weights, rows)
    state, slopes = vectors[:, :1], vectors[:, 1:]
    slopes -= state * (state.conj() * slopes).sum(axis=0)
    table = slopes.swapaxes(1, 2).reshape(-1, weights.size)
    return np.vstack((table.real, table.imag)), sizes
