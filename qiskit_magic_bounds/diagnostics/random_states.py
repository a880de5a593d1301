"""The states that random weights give: their spread, their entanglement and their dimension."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.types import Floats, InputsLike
from qiskit_magic_bounds.common.validation import check_count, checks_keywords
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble, generator, read_ensemble, refusing
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.final_states import FinalStates, unitary_steps
from qiskit_magic_bounds.simulate.simulator import Simulator

# The most numbers in one batch: weights, and amplitudes or expectations.
_BATCH = 2**20
# The most qubits whose dimension fits a float.
_MOST_QUBITS = 1000
# A singular value above the first is a direction, and one below the second is rounding.
_CLEAR, _ROUNDING = 1e-9, 1e-12
# The most points at which the rank is taken.
_POINTS = 3


@checks_keywords
def expressibility(
    circuit: QuantumCircuit,
    *,
    draws: int = 5000,
    bins: int = 75,
    data: ArrayLike | None = None,
    inputs: InputsLike | None = None,
    seed: int = 0,
    budget: float | None = None,
) -> Quantity:
    """Estimate the expressibility of Sim, Johnson and Aspuru-Guzik (2019); 0 is the most.

    It is the Kullback-Leibler divergence, in nats, of the histogram of ``|⟨ψ(w)|ψ(w′)⟩|²`` from
    that of Haar-random states, for weights uniform in ``[0, 2π)``. Haar-random states themselves
    score up to about ``bins/(2·draws)``, so compare values only at equal ``draws`` and ``bins``.

    Args:
        circuit: The circuit, which starts in ``|0…0⟩``. Idle qubits count, and those that
            transpiling added do not.
        draws: The number of pairs of weight vectors.
        bins: The number of equal bins on ``[0, 1]``.
        data: The samples. Both states of a pair get the same one, drawn at random. Without them,
            the inputs are uniform in ``[0, 2π)``.
        inputs: The parameters that take the data; by default those named ``x``.
        seed: The seed of the draws.
        budget: The work allowed; ``1e9`` is about a second, and the default is ``2e10``.

    Returns:
        An estimate with its standard error; exact for a circuit without weights.

    Raises:
        MagicBoundsError: If the state can be mixed, or the draws do not fit the budget.

    An idle qubit has the largest value, ``ln 75``, and three rotations come close to 0:

    >>> from qiskit.circuit.library import efficient_su2
    >>> print(expressibility(QuantumCircuit(1)))
    = 4.317
    >>> expressibility(efficient_su2(1, reps=2)).value < 0.02
    True
    """
    draws, bins = check_count("draws", draws, least=2), check_count("bins", bins, least=2)
    rng, allowed = generator(seed), Budget.from_option(budget, costs.SIMULATION)
    with refusing("expressibility"):
        return haar_divergence(read_ensemble(circuit, inputs, data), draws, bins, allowed, rng)


def haar_divergence(
    ensemble: Ensemble, draws: int, bins: int, budget: Budget, rng: np.random.Generator
) -> Quantity:
    """Give :func:`expressibility` for a circuit that has been read."""
    model, steps = ensemble.model, unitary_steps(ensemble.model.form)
    if len(ensemble.wires) > _MOST_QUBITS:
        raise NotApplicableError(f"it does not fit a float. Use at most {_MOST_QUBITS} qubits")
    require_memory(4 * max(draws, bins))
    haar = _haar_logs(len(ensemble.wires), bins)
    if not any(step.trainable for step in steps):
        return Quantity.of(-haar[-1], "exact")
    simulator = FinalStates(model.parameters, steps)
    budget.spend(simulator.work(2 * draws) + 20 * draws * len(model.parameters.weights))
    found = []
    most = max(costs.LANES, _BATCH // (2**simulator.width + len(model.parameters.weights)))
    for count, row in ensemble.batches(draws, most, rng):
        states = simulator.states(ensemble.weights(2 * count, rng), row, 2 * draws)
        fidelities = np.abs(np.einsum("ij,ij->i", states[:count].conj(), states[count:])) ** 2
        found.append(np.minimum((fidelities * bins).astype(int), bins - 1))
    counts = np.bincount(np.concatenate(found), minlength=bins)
    ratios = np.log(np.maximum(counts, 1) / draws) - haar
    estimate = ensemble.mean([ratios[places] for places in found])
    # If one bin gets every draw, the error is what a single draw in the next bin would change.
    top = int(counts.argmax())
    other = top + (1 if top + 1 < bins else -1)
    floor = abs(ratios[other] - ratios[top]) / draws if counts[top] == draws else 0.0
    return Quantity.of(estimate.value, "estimate", max(estimate.error or 0.0, floor))


def _haar_logs(num_qubits: int, bins: int) -> Floats:
    """Give each bin's log-probability, from ``Pr[fidelity > F] = (1 − F)^(2^n − 1)``."""
    above = (2.0**num_qubits - 1) * np.log1p(-np.arange(bins) / bins)
    return above + np.log(-np.expm1(np.append(np.diff(above), -math.inf)))


@checks_keywords
def entangling_capability(
    circuit: QuantumCircuit,
    *,
    draws: int = 1000,
    data: ArrayLike | None = None,
    inputs: InputsLike | None = None,
    seed: int = 0,
    budget: float | None = None,
) -> Quantity:
    """Estimate the mean Meyer-Wallach measure over weights uniform in ``[0, 2π)``.

    The measure is ``2·(1 − mean of Tr ρ_k²)`` over the states ``ρ_k`` of single qubits. It is 0 for
    a product state, and 1 where every qubit is maximally mixed.

    Args:
        circuit: The circuit, which starts in ``|0…0⟩``. Idle qubits count, and those that
            transpiling added do not.
        draws: The number of weight vectors.
        data: The samples, of which each draw takes one at random. Without them, the inputs are
            uniform in ``[0, 2π)``.
        inputs: The parameters that take the data; by default those named ``x``.
        seed: The seed of the draws.
        budget: The work allowed; ``1e9`` is about a second, and the default is ``2e10``.

    Returns:
        An estimate with its standard error; exact without weights, or if no gate joins two qubits.

    Raises:
        MagicBoundsError: If the state can be mixed, or the draws do not fit the budget.

    ``cos(w/2)|00⟩ + sin(w/2)|11⟩`` has the measure ``sin² w``, whose mean is 1/2:

    >>> from qiskit.circuit import Parameter
    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.ry(Parameter("w"), 0), circuit.cx(0, 1)
    >>> round(entangling_capability(circuit).value, 1)
    0.5
    """
    draws = check_count("draws", draws, least=2)
    rng, allowed = generator(seed), Budget.from_option(budget, costs.SIMULATION)
    with refusing("entangling capability"):
        return meyer_wallach(read_ensemble(circuit, inputs, data), draws, allowed, rng)


def meyer_wallach(
    ensemble: Ensemble, draws: int, budget: Budget, rng: np.random.Generator
) -> Quantity:
    """Give :func:`entangling_capability` for a circuit that has been read."""
    model, wires = ensemble.model, ensemble.wires
    unitary_steps(model.form)
    if len(wires) == 1 or all(len(p.qubits) < 2 for gate in model.gates for p in gate.parts):
        return Quantity.of(0, "exact")
    require_memory(draws)
    varies, count = bool(model.parameters.weights), len(model.parameters.weights)
    paulis = [{(x << wire, z << wire): 1.0} for wire in wires for x, z in ((1, 0), (1, 1), (0, 1))]
    # Choosing how to simulate gets a tenth of the budget, so a hopeless circuit is refused early.
    simulator = Simulator(
        model,
        paulis,
        ensemble.rows(1, rng),
        Budget(budget.left / 10),
        runs=draws if varies else None,
    )

    def measures(some: Simulator, weights: Floats) -> Floats:
        lengths = np.square(some.values(weights)).sum(axis=(1, 2))
        return np.where(lengths > len(wires) * (1 - 1e-14), 0.0, 1 - lengths / len(wires))

    if not varies:
        return Quantity.of(measures(simulator, np.zeros((1, 0)))[0], "exact")
    budget.spend(simulator.work(draws) + 10 * draws * count)
    batches = ensemble.batches(draws, _BATCH // (count + len(paulis)), rng)
    return ensemble.mean(
        [measures(simulator.on(row), ensemble.weights(n, rng)) for n, row in batches]
    )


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
