"""The least measure over the circuits that realise one unitary (Bu et al., Remark 6)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np
from qiskit import transpile
from qiskit.circuit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Operator, random_statevector
from qiskit.transpiler import PassManager, passes

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, share_out
from qiskit_magic_bounds.common.types import LayerMode, UnitaryLike
from qiskit_magic_bounds.common.validation import check_choice, check_count
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.group_norm import Measure, check_mean_order, read_orders
from qiskit_magic_bounds.magic.measures import take_measure
from qiskit_magic_bounds.magic.minimise.merge_rotations import (
    CHECKING_WORK,
    merge_rotations,
    rewritten_layers,
)
from qiskit_magic_bounds.magic.read_input import as_circuit
from qiskit_magic_bounds.model.parameters import split_parameters
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution
from qiskit_magic_bounds.pauli.matrices import same_state
from qiskit_magic_bounds.quantity import Quantity

_CLIFFORDS = ["h", "s", "sdg", "sx", "x", "y", "z", "cx", "cz", "swap"]
_BASES = {
    "rz, sx and cx": ["rz", "sx", "x", "cx"],
    "one-qubit rotations and Clifford gates": ["rx", "ry", "rz", *_CLIFFORDS],
    "Pauli rotations and Clifford gates": ["rx", "ry", "rz", "rxx", "ryy", "rzz", *_CLIFFORDS],
    "u and rzz": ["u", "rzz"],
}
_CHECKED_QUBITS = 14


@dataclass(frozen=True)
class Realisation:
    """The circuit with the least magic that :func:`least_magic` found for a unitary.

    Attributes:
        circuit: A circuit with the same unitary, up to a global phase.
        norm: Its measure, which is an upper bound on the least over all circuits.
        original: The measure of the circuit as given, exact or an upper bound.
        method: How the circuit was found.

    Two T gates are the Clifford gate S, which has norm 1:

    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.t(0), circuit.t(0)
    >>> found = least_magic(circuit, layers="dag")
    >>> print(found.original, found.norm, found.method)
    = 2 ≤ 1 merging rotations
    """

    circuit: QuantumCircuit
    norm: Quantity
    original: Quantity
    method: str


def least_magic(
    circuit: UnitaryLike,
    p: float = 1,
    q: float = math.inf,
    *,
    measure: Measure = "product",
    order: float = 1,
    unital: bool = False,
    layers: LayerMode = "auto",
    depth: int | None = None,
    seed: int = 0,
    budget: float | None = None,
) -> Realisation:
    """Search equal circuits for the least magic (Remark 6 and Eq. 22 of arXiv:2101.06154).

    The search tries Qiskit's synthesis into several gate sets at each optimisation level, the
    merging of rotations, and the fusing of blocks into two-qubit gates. Qiskit may round angles, so
    up to 14 qubits each result is compared with the original; wider circuits get only the steps
    that round nothing.

    Args:
        circuit: A unitary circuit, a gate or an ``Operator``. A trained circuit is measured
            without its encoding, as by :func:`analyze`. In any other, all parameters are free.
        p: As in :func:`~qiskit_magic_bounds.magic_norm`.
        q: As in :func:`~qiskit_magic_bounds.magic_norm`.
        measure: ``"product"``, ``"mean"`` or ``"path"``.
        order: The order of the mean.
        unital: Whether to take the unital form.
        layers: How to cut each circuit into layers.
        depth: The most layers that a circuit may have. Added layers dilute a mean, so for that
            measure the default is the depth as given; otherwise there is no limit.
        seed: The seed of the transpiler.
        budget: The work allowed for the measures of all circuits together, in equal parts. By
            default each gets ``2e9``.

    Returns:
        A :class:`Realisation`, whose ``norm`` is an upper bound on the least over all circuits.

    Raises:
        MagicBoundsError: If the circuit is not unitary, or none is found within ``depth``.

    Both rotations commute with the control of the CX, so they merge into one:

    >>> from qiskit import QuantumCircuit
    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.t(0), circuit.cx(0, 1), circuit.rz(0.3, 0)
    >>> found = least_magic(circuit)
    >>> print(found.original, found.norm)
    = 1.769 ≤ 1.352
    """
    orders, order = read_orders(p, q, unital), check_mean_order(order)
    check_choice("measure", measure, get_args(Measure))
    depth = None if depth is None else check_count("depth", depth, least=1)
    seed = check_count("seed", seed, least=0) % 2**63  # the transpiler takes 64 bits
    Budget.from_option(budget, 0)
    unitary = isinstance(circuit, Operator) and circuit.num_qubits and circuit.is_unitary()
    given = as_circuit(circuit.to_instruction() if unitary else circuit)
    if given is None:
        raise MagicBoundsError(
            f"Expected a circuit, but got a {type(circuit).__name__}. Pass a circuit, a gate or a "
            "unitary Operator."
        )
    gates = read_circuit(given, inputs=(), layers=layers).gates
    inputs = _trained_inputs(given)
    kinds = {type(part) for gate in gates for part in gate.parts}
    if Channel in kinds or any(gate.name == "measure" for gate in gates):
        raise MagicBoundsError(
            "Only a unitary can be synthesised, and the circuit holds a measurement, a reset or a "
            "channel. Remove it, as with circuit.remove_final_measurements()."
        )
    starts = list(_starts(given, layers, seed, Evolution in kinds))
    fuses = Evolution not in kinds and given.num_qubits <= _CHECKED_QUBITS
    count = 1 + len(starts) * (1 + fuses)
    defaults = {
        "measures": count * costs.REPORT["layer_magic"],
        "merging": len(starts) * CHECKING_WORK,
    }
    work = share_out(budget, defaults)

    def measured(candidate: QuantumCircuit) -> tuple[Quantity, int]:
        cut = rewritten_layers(candidate, work["measures"] / count, layers, inputs)
        return take_measure(cut, measure, orders, order), len(cut.widths) - 1

    original, own_depth = measured(given)
    limit = depth or (own_depth if measure == "mean" else math.inf)
    best = (original, given.copy(), "as given") if own_depth <= limit else None
    merging = work["merging"] / len(starts)
    merge = partial(merge_rotations, orders=orders, layers=layers, inputs=inputs, work=merging)
    for method, candidate in _candidates(starts, merge, fuses=fuses):
        norm, size = measured(candidate)
        better = size <= limit and (best is None or norm.log2 < best[0].log2 - 1e-9)
        if better and _equal(candidate, given, seed):
            best = norm, candidate, method
    if best is None:
        raise MagicBoundsError(
            f"No circuit of at most {depth} layers was found; the one given has {own_depth}. "
            "Allow more with depth=."
        )
    return Realisation(best[1], Quantity.from_log2(best[0].log2, "upper"), original, best[2])


def _trained_inputs(circuit: QuantumCircuit) -> list[str]:
    """Name the inputs of a trained circuit. A feature map alone is measured as an ansatz."""
    parameters = split_parameters(circuit.parameters, None)
    if parameters.weights or not read_circuit(circuit, layers="dag").parameters.trained:
        return []
    return [parameter.name for parameter in parameters.inputs]


def _starts(
    circuit: QuantumCircuit, layers: str, seed: int, has_evolution: bool
) -> Iterator[tuple[str, QuantumCircuit]]:
    """Yield the circuit and its syntheses, which would replace an evolution with a product."""
    bare = passes.RemoveBarriers()(circuit) if layers != "barriers" else circuit
    yield "", bare
    levels = range(0 if has_evolution else 4 if circuit.num_qubits <= _CHECKED_QUBITS else 1)
    for name, basis in _BASES.items():
        for level in levels:
            try:
                lowered = transpile(
                    bare,
                    basis_gates=basis,
                    optimization_level=level,
                    seed_transpiler=seed,
                    routing_method="none",  # or else swaps are moved into a layout
                    qubits_initially_zero=False,
                )
            except QiskitError:  # not every gate can be written in every basis
                continue
            yield f"synthesis into {name} at level {level}, then ", lowered


def _candidates(
    starts: list[tuple[str, QuantumCircuit]],
    merge: Callable[[QuantumCircuit], QuantumCircuit],
    *,
    fuses: bool,
) -> Iterator[tuple[str, QuantumCircuit]]:
    """Yield each start with its rotations merged, and then with its blocks fused."""
    fuse = PassManager([passes.Collect2qBlocks(), passes.ConsolidateBlocks(force_consolidate=True)])
    for prefix, start in starts:
        merged = merge(start)
        yield f"{prefix}merging rotations", merged
        if fuses and not merged.num_parameters:
            yield f"{prefix}fusing two-qubit blocks", fuse.run(merged)


def _equal(candidate: QuantumCircuit, circuit: QuantumCircuit, seed: int) -> bool:
    """Compare on a generic state at generic parameters."""
    if circuit.num_qubits > _CHECKED_QUBITS:
        return True
    rng = np.random.default_rng(seed)
    values = {parameter: rng.uniform(0.1, 0.9) for parameter in circuit.parameters}
    state = random_statevector(2**circuit.num_qubits, seed=rng)
    first, second = (
        state.evolve(one.assign_parameters(values, strict=False)).data
        for one in (candidate, circuit)
    )
    return same_state(first, second, 1e-9)
