"""Expectations of many Pauli strings in the encoded states, at any width."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from qiskit_magic_bounds.common.budget import Budget, chunks, require_memory
from qiskit_magic_bounds.common.costs import (
    BLAS_SPEEDUP,
    CALL_WORK,
    COMPILED_SPEEDUP,
    PYTHON_STEP,
    WORTH_COMPILING,
)
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.clifford_frame import Step, has_noise
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.pauli.components import components
from qiskit_magic_bounds.pauli.strings import PauliString, support
from qiskit_magic_bounds.simulate.backends.pauli_propagation import propagate
from qiskit_magic_bounds.simulate.backends.statevector import (
    Register,
    after_preparations,
    preparations_first,
    vector_work,
)
from qiskit_magic_bounds.simulate.binding import Binding, Samples
from qiskit_magic_bounds.simulate.final_states import FinalStates
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, with_semantics

#: Wires, as a mask, and the steps that act on them and on no others.
Cluster = tuple[int, list[Step]]

# Below this work, state vectors are used without a look at the alternatives.
_CHEAP = 3e7


def expectations(
    model: CircuitModel,
    data: Floats,
    strings: Sequence[PauliString],
    budget: Budget,
    semantics: EvolutionSemantics = "exact",
    form: NormalForm | None = None,
) -> Floats:
    """Give ``Tr[P·ρ(x)]``, with a row for each sample and a column for each string.

    The strings are in the frame of the steps, and ``ρ(x)`` is what the encoding of ``form``, by
    default ``model.form``, prepares, noise included. Unentangled parts are simulated apart, each
    within the light cone of the strings, on state vectors or by Pauli propagation.

    Raises:
        OverBudgetError: If no method can be afforded.
    """
    require_memory(len(strings) * len(data))
    budget.spend(len(strings) * (len(data) + 4 * PYTHON_STEP))
    parts = clusters(with_semantics((form or model.form).encoding, semantics))
    idle = ~sum(mask for mask, _ in parts)
    live = [j for j, (x, _) in enumerate(strings) if not x & idle]
    samples = Samples(model.parameters, data)
    found = _product(parts, [strings[j] for j in live], samples, budget)
    if len(live) == len(strings):
        return found.T
    values = np.zeros((len(strings), len(data)))
    values[live] = found
    return values.T


def clusters(steps: Sequence[Step]) -> list[Cluster]:
    """Split steps into groups on separate wires. From ``|0…0⟩`` they prepare a product state."""
    groups = components(steps, (support(step.axes) for step in steps))
    masks = (support(axis for step in group for axis in step.axes) for group in groups)
    return sorted(zip(masks, groups, strict=True), key=lambda cluster: cluster[0])


def _product(
    parts: Sequence[Cluster], strings: Sequence[PauliString], samples: Samples, budget: Budget
) -> Floats:
    """Multiply the expectations on two halves, on each of which many strings coincide."""
    mask = sum(wires for wires, _ in parts)
    numbers: dict[PauliString, int] = {}
    index = [numbers.setdefault((x & mask, z & mask), len(numbers)) for x, z in strings]
    distinct = list(numbers)
    budget.spend(2 * PYTHON_STEP * len(strings) + 2 * len(distinct) * len(samples))
    used = support(distinct)
    parts = [part for part in parts if part[0] & used]
    if not parts:
        return np.ones((len(strings), len(samples)))
    if len(parts) == 1:
        values = _entangled(parts[0][1], distinct, samples, budget)
    else:
        values = _product(parts[: len(parts) // 2], distinct, samples, budget)
        values *= _product(parts[len(parts) // 2 :], distinct, samples, budget)
    return values if len(distinct) == len(strings) else values[index]


def _entangled(
    steps: Sequence[Step], strings: Sequence[PauliString], samples: Samples, budget: Budget
) -> Floats:
    """Use state vectors, or else propagate the strings, or else give each half its own cone."""
    budget.spend(10 * PYTHON_STEP * (len(steps) + len(strings)))
    cone = preparations_first(string_cone(steps, strings)[0])
    register = Register(cone)
    work = vector_work(cone, register.width, len(samples))
    if work < np.inf:
        flips = len({x for x, _ in strings})
        work += 2**register.width * len(samples) * (4 * flips + len(strings) / BLAS_SPEEDUP)
    if work <= _CHEAP or not cone:
        budget.spend(work)
        return _from_vectors(cone, register, strings, samples)
    # Propagation spends its work even if it fails, so keep half for any method that can follow.
    has_fallback = work < np.inf or len(strings) > 1
    share = min(work / 4, budget.left / 2 if has_fallback else budget.left)
    with suppress(OverBudgetError), budget.share(share) as trial:
        return _from_propagation(cone, strings, samples, trial)
    if work < np.inf and budget.affords(work):
        budget.spend(work)
        return _from_vectors(cone, register, strings, samples)
    if len(strings) == 1:
        raise OverBudgetError
    order = np.array(sorted(range(len(strings)), key=lambda j: strings[j][0] | strings[j][1]))
    values = np.empty((len(strings), len(samples)))
    for half in np.array_split(order, 2):
        values[half] = _entangled(cone, [strings[j] for j in half], samples, budget)
    return values


def _from_propagation(
    steps: Sequence[Step], strings: Sequence[PauliString], samples: Samples, budget: Budget
) -> Floats:
    """Carry the strings back to ``|0…0⟩``, or to the state after the last preparation."""
    cut = after_preparations(steps)
    if cut == len(steps) or has_noise(steps[:cut]):
        raise OverBudgetError
    program, reached = propagate(steps[cut:], strings, budget)
    work = program.work * len(samples)
    budget.spend(min(work, WORTH_COMPILING + work / COMPILED_SPEEDUP))
    budget.spend(CALL_WORK * len(program.operations) * (1 + len(samples) // program.columns))
    if cut:
        require_memory(len(reached) * len(samples))
        start = _entangled(steps[:cut], reached, samples, budget)
    else:
        start = np.array([[not x] for x, _ in reached], float)
    values = np.empty((len(strings), len(samples)))
    for rows in chunks(len(samples), program.columns):
        state = np.empty((program.size, 1, rows.stop - rows.start))
        state[:, 0] = start[:, rows] if cut else start
        program.run_transposed(state, Binding(samples[rows]), work > WORTH_COMPILING)
        values[:, rows] = state[: len(strings), 0]
    return values


def _from_vectors(
    steps: Sequence[Step], register: Register, strings: Sequence[PauliString], samples: Samples
) -> Floats:
    by_flip: dict[int, list[tuple[int, int, int]]] = {}
    for number, string in enumerate(strings):
        if register.reaches(string):
            (x, z), sign = register.image(string)
            by_flip.setdefault(x, []).append((number, z, (x & z).bit_count() + 1 - sign))
    groups = {x: np.array(members).T for x, members in by_flip.items()}
    values = np.zeros((len(strings), len(samples)))
    for rows, vectors in FinalStates(samples.parameters, steps).batches(samples.data):
        basis = np.arange(len(vectors))
        for x, (numbers, zs, powers) in groups.items():
            products = vectors[basis ^ x].conj() * vectors
            # The real part of i^power times the sum of ±products.
            for odd, part in enumerate((products.real, products.imag)):
                chosen = np.flatnonzero(powers & 1 == odd)
                for some in chunks(len(chosen), 2**22 // len(basis)):
                    which = chosen[some]
                    parity = np.bitwise_count(zs[which, None] & basis) & 1
                    sums = (1.0 - 2.0 * parity) @ np.ascontiguousarray(part)
                    values[numbers[which], rows] = sums * (1 - (powers[which, None] + odd & 2))
    return values
