"""The stabilizer Rényi entropy: how far a pure state is from every stabilizer state."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import StabilizerState, Statevector

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.jit import even_shares, on_all_cores
from qiskit_magic_bounds.common.types import Complexes, Floats, InputsLike
from qiskit_magic_bounds.common.validation import check_number, checks_keywords
from qiskit_magic_bounds.diagnostics.ensemble import read_ensemble, refusing
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.gate_parts import Preparation
from qiskit_magic_bounds.model.representation.normal_form import normal_form
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.expectations import clusters
from qiskit_magic_bounds.simulate.final_states import FinalStates, unitary_steps

# The expectations from which threads pay, and the most in one call, for which Ctrl-C has to wait.
_WORTH_THREADS, _LONGEST_CALL = 2**17, 2**24


@checks_keywords
def stabilizer_entropy(
    state: Statevector | StabilizerState | QuantumCircuit | ArrayLike,
    order: float = 2,
    *,
    data: ArrayLike | None = None,
    inputs: InputsLike | None = None,
    budget: float | None = None,
) -> Quantity:
    """Give the stabilizer Rényi entropy of a pure state, in bits (Leone, Oliviero and Hamma, 2022).

    It is ``log₂(Σ_P ⟨P⟩^(2·order) / 2^n) / (1 − order)``, over all Pauli strings. It is 0 exactly
    for stabilizer states, does not change under Clifford gates, and adds over product states.

    Args:
        state: A ``Statevector`` or its amplitudes, or a circuit without free weights, which
            starts in ``|0…0⟩``. Only the parts that a circuit's non-Clifford gates join count
            towards the cost, so a wide circuit with few of them is cheap.
        order: Any number above 0. Order 1 is the limit, a Shannon entropy.
        data: The samples of a trained circuit. The entropy is taken at each and averaged.
        inputs: The parameters that take the data; by default those named ``x``.
        budget: The work allowed; ``1e9`` is about a second. The default, ``2e10``, covers 16 qubits
            at order 2, and 14 at any other.

    Returns:
        The entropy, which is exact.

    Raises:
        MagicBoundsError: If the state is not pure and normalised, or does not fit the budget.

    Each T gate on ``|+⟩`` gives ``log₂(4/3)``:

    >>> circuit = QuantumCircuit(100)
    >>> _ = circuit.h(range(100)), circuit.t(range(100)), circuit.cx(0, range(1, 100))
    >>> print(stabilizer_entropy(circuit))
    = 41.5
    """
    order, allowed = check_number("order", order), Budget.from_option(budget, costs.SIMULATION)
    if not isinstance(state, QuantumCircuit) and not (data is None and inputs is None):
        raise MagicBoundsError("data= and inputs= are for a circuit. Leave them out for a state.")
    with refusing("stabilizer entropy"):
        if isinstance(state, StabilizerState):
            return Quantity.of(0, "exact")
        if not isinstance(state, QuantumCircuit):
            vector = _read_vector(state)
            allowed.spend(_work(len(vector).bit_length() - 1, order))
            return Quantity.of(_entropy(vector, order), "exact")
        ensemble = read_ensemble(state, inputs, data)
        trained = ensemble.model.parameters.trained
        if state.parameters and (trained is None or data is None):
            raise MagicBoundsError(
                f"The circuit has free parameters ({describe(p.name for p in state.parameters)}), "
                "so it prepares no one state. Bind them with assign_parameters(), or bind only the "
                "weights and pass data=."
            )
        return circuit_entropy(
            ensemble.model, np.array(trained or ()), ensemble.data, order, allowed
        )


def circuit_entropy(
    model: CircuitModel, weights: Floats, data: Floats | None, order: float, budget: Budget
) -> Quantity:
    """Give :func:`stabilizer_entropy` at some weights. Only a circuit with inputs needs data."""
    # A state that is too large to be opened into gates can only be read as an encoding.
    loads = any(isinstance(part, Preparation) for gate in model.gates for part in gate.parts)
    form = normal_form(model.gates, model.num_qubits, True) if loads else model.form
    parts = [FinalStates(model.parameters, steps) for _, steps in clusters(unitary_steps(form))]
    rows = np.zeros((1, 0)) if data is None else data
    budget.spend(len(rows) * sum(part.work(1) + _work(part.width, order) for part in parts))
    vectors = (part.states(weights[None], row[None])[0] for part in parts for row in rows)
    return Quantity.of(
        math.fsum(_entropy(vector, order) for vector in vectors) / len(rows), "exact"
    )


def _read_vector(state: object) -> Complexes:
    try:
        vector = np.asarray(state.data if isinstance(state, Statevector) else state, complex)
    except (TypeError, ValueError):
        vector = np.zeros(0, complex)
    qubits = not isinstance(state, Statevector) or state.num_qubits is not None
    if vector.ndim != 1 or len(vector).bit_count() != 1 or not qubits:
        raise MagicBoundsError(
            f"The state, a {type(state).__name__}, is not a vector of 2^n amplitudes on qubits. "
            "Pass a Statevector or a circuit; for a pure DensityMatrix, call its to_statevector()."
        )
    if not abs((norm := np.linalg.norm(vector)) - 1) < 1e-6:
        raise MagicBoundsError(f"The state has the norm {norm:.6g}. Normalise it to 1.")
    return vector


def _work(width: int, order: float) -> float:
    return 4.0**width * (2 if order == 2 else 20)


def _entropy(vector: Complexes, order: float) -> float:
    from qiskit_magic_bounds.magic.jit import power_sum

    size, vector = len(vector), vector / np.linalg.norm(vector)
    real, imag = vector.real.copy(), vector.imag.copy()
    if size**2 < _WORTH_THREADS:
        parts: Iterable[slice] = [slice(0, size)]
    else:
        parts = even_shares(size, size**2, _LONGEST_CALL)
    sums = on_all_cores(lambda some: power_sum(real, imag, some.start, some.stop, order), parts)
    mean = math.fsum(sums) / size
    if order == 1:
        nats = -mean
    else:
        nats = (math.log1p(mean) if abs(order - 1) < 0.5 else math.log(mean)) / (1 - order)
    return nats / math.log(2) if nats > 1e-14 else 0.0
