"""Read the gate, circuit, channel or list of layers that a user passes to a magic measure.

``read_layers`` gives a ``CircuitLayers`` or a ``ChannelLayers``, which have the same methods for
the measures. ``whole_norm`` measures one channel by the quickest route: ``controlled_norm`` and
``unitary_factors`` skip lowering a circuit into Pauli rotations.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from qiskit.circuit import (
    Barrier,
    Delay,
    Gate,
    Instruction,
    Operation,
    ParameterVector,
    QuantumCircuit,
)
from qiskit.circuit.library import HamiltonianGate, MCPhaseGate, MCXGate, UnitaryGate
from qiskit.quantum_info import Pauli

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Complexes, Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic import path_norm as paths
from qiskit_magic_bounds.magic.channels import (
    DENSE_QUBITS,
    MatrixChannel,
    matrix_path_norm,
    read_matrices,
)
from qiskit_magic_bounds.magic.group_norm import ZERO, Norm, Orders, cap, log_mean, log_norm, tensor
from qiskit_magic_bounds.magic.per_layer import CircuitLayers
from qiskit_magic_bounds.model.lowering.custom_gates import MAX_MATRIX_QUBITS
from qiskit_magic_bounds.model.lowering.flatten import on_wires
from qiskit_magic_bounds.model.parameters import split_parameters
from qiskit_magic_bounds.model.reader import read_circuit
from qiskit_magic_bounds.model.representation.gate_parts import CLIFFORD_NAMES
from qiskit_magic_bounds.model.user_arrays import known_weights
from qiskit_magic_bounds.pauli.components import components, mask_of
from qiskit_magic_bounds.pauli.matrices import apply_matrix

_MAX_GATES = 100_000
# Up to this width the norm of a unitary costs less than finding its tensor factors.
_SMALL = 6


def as_circuit(thing: Any) -> QuantumCircuit | None:
    """Give a circuit as it is, wrap an operation or an Aer error, and give ``None`` otherwise."""
    if isinstance(thing, QuantumCircuit):
        return thing
    if isinstance(thing, type):
        raise MagicBoundsError(f"{thing.__name__} is a class. Pass an object: {thing.__name__}(…).")
    from_aer = any(kind.__name__ == "BaseQuantumError" for kind in type(thing).__mro__)
    if not (from_aer or isinstance(thing, Operation | Pauli)):
        return None
    circuit = QuantumCircuit(max(1, thing.num_qubits), getattr(thing, "num_clbits", 0))
    circuit.append(thing, circuit.qubits[: thing.num_qubits], circuit.clbits, copy=False)
    return circuit


def circuit_layers(
    circuit: QuantumCircuit,
    work: float,
    *,
    layers: str = "auto",
    inputs: Any = None,
    weights: Any = None,
    noise_model: Any = None,
) -> CircuitLayers:
    """Cut a circuit into layers. The arguments are those of :func:`~.measures.path_norm`."""
    if inputs is None and _covers(weights, circuit):
        inputs = ()
    read = partial(read_circuit, circuit, layers=layers, noise_model=noise_model)
    model = read(inputs=inputs)
    if inputs is None and model.parameters.trained == ():  # no weights: measure the feature map
        model = read(inputs=())
    return CircuitLayers(model, work).at(known_weights(weights, model.parameters))


def _covers(weights: Any, circuit: QuantumCircuit) -> bool:
    """Tell whether ``weights`` gives a value to every parameter, inputs included."""
    if isinstance(weights, Mapping):
        keys = [key if isinstance(key, ParameterVector) else [key] for key in weights]
        given = {getattr(item, "name", item) for key in keys for item in key}
        return all(parameter.name in given for parameter in circuit.parameters)
    return weights is not None and real_array(weights, "weights").size == circuit.num_parameters


def whole_norm(thing: Any, orders: Orders, work: float, **reading: Any) -> Norm:
    """Give the norm of a gate, circuit or channel as one channel."""
    circuit = as_circuit(thing)
    plain = all(value is None for value in reading.values())
    if circuit is None:
        _require_plain(thing, reading)
        return read_matrices(thing).norm(orders, Budget(work))
    if plain and (norm := controlled_norm(circuit, orders)):
        return norm
    if plain and (factors := unitary_factors(circuit)):
        budget = Budget(work)
        norms = [factor.norm(orders, budget) for factor in factors]
        return tensor(norms, orders, 2 * circuit.num_qubits)
    has_free_weights = split_parameters(circuit.parameters, None).weights
    if has_free_weights and reading.get("inputs") is None and reading.get("weights") is None:
        reading["inputs"] = ()
    return circuit_layers(circuit, work, **reading).channel(orders)


def _default(name: str, value: Any) -> bool:
    return value is None or (name == "layers" and isinstance(value, str) and value == "auto")


def _require_plain(thing: Any, reading: Mapping[str, Any]) -> None:
    if given := [name for name, value in reading.items() if not _default(name, value)]:
        raise MagicBoundsError(
            f"{given[0]}= applies to one circuit, and this is a {type(thing).__name__}. Leave it "
            "out, or pass a circuit."
        )


@dataclass(frozen=True, eq=False)
class ChannelLayers:
    """Layers that the user lists one by one, in the order in which they act."""

    things: list[Any]
    widths: list[int]
    work: float

    def norms(self, orders: Orders) -> list[Norm]:
        """Give each layer's norm."""
        return [whole_norm(thing, orders, self.work) for thing in self.things]

    def channel(self, orders: Orders) -> Norm:
        """Give the norm of all layers as one channel."""
        if len(self.things) == 1:
            return self.norms(orders)[0]
        if (matrices := self._matrices(orders)) is None:
            return paths.channel_cap(self.norms, orders, self.widths[0], self.widths[-1], False)
        product = MatrixChannel(
            self.widths[0], self.widths[-1], None, np.linalg.multi_dot(matrices[::-1])
        )
        return product.norm(orders, Budget(self.work))

    def path(self, orders: Orders) -> Norm:
        """Give the path norm."""
        matrices = self._matrices(orders)
        if matrices is None:
            return paths.chain(self.norms, orders)
        return matrix_path_norm(matrices, orders)

    def _matrices(self, orders: Orders) -> list[Floats] | None:
        sizes = [a + b for a, b in pairwise(self.widths)]
        if max(sizes) > DENSE_QUBITS or sum(300 * 4**size for size in sizes) > self.work:
            return None
        matrices = []
        for thing, (n_in, n_out) in zip(self.things, pairwise(self.widths), strict=True):
            matrix: Floats | None
            if (circuit := as_circuit(thing)) is None:
                matrix = read_matrices(thing).matrix()
            elif (matrix := circuit_layers(circuit, self.work, inputs=()).matrix()) is None:
                return None
            if orders.unital:
                MatrixChannel(n_in, n_out, None, matrix).require_unital()
            matrices.append(matrix)
        return matrices


def read_layers(thing: Any, work: float, **reading: Any) -> CircuitLayers | ChannelLayers:
    """Read a circuit or a gate, one channel, or a list of any of those."""
    if (circuit := as_circuit(thing)) is not None:
        return circuit_layers(circuit, work, **reading)
    _require_plain(thing, reading)
    things = list(thing) if isinstance(thing, list | tuple) else [thing]
    if not things:
        raise MagicBoundsError("The list of layers is empty. Pass at least one.")
    widths: list[int] = []
    for position, layer in enumerate(things):
        if (circuit := as_circuit(layer)) is None:
            channel = read_matrices(layer)
            n_in, n_out = channel.n_in, channel.n_out
        else:
            n_in = n_out = circuit.num_qubits
        if widths and widths[-1] != n_in:
            raise MagicBoundsError(
                f"Layer {position} takes {n_in} qubits, but the one before it gives {widths[-1]}. "
                "List the layers in the order in which they act, each on all the qubits."
            )
        if not widths:
            widths.append(n_in)
        widths.append(n_out)
    return ChannelLayers(things, widths, work)


def unitary_factors(circuit: QuantumCircuit) -> list[MatrixChannel] | None:
    """Give the unitary on each set of connected wires, or ``None`` where lowering does better.

    Multiplying out fixed gates is quicker for a dense circuit, and spares a matrix gate its
    synthesis.
    """
    if circuit.num_parameters or len(circuit) > _MAX_GATES:
        return None
    gates: list[tuple[str | None, tuple[int, ...], Complexes]] = []
    waiting, seen = list(on_wires(circuit, range(circuit.num_qubits)))[::-1], 0
    while waiting:
        instruction, wires = waiting.pop()
        if (seen := seen + 1) > _MAX_GATES:
            return None
        if instruction.is_standard_gate():
            if (matrix := instruction.matrix) is None or not np.isfinite(matrix[0]).all():
                return None
            if wires:
                gates.append((instruction.name, wires, matrix))
        elif isinstance(operation := instruction.operation, UnitaryGate | HamiltonianGate):
            gates.append((None, wires, operation.to_matrix()))
        elif type(operation) in (Gate, Instruction) and operation.definition is not None:
            waiting += list(on_wires(operation.definition, wires))[::-1]
        elif not isinstance(operation, Barrier | Delay):
            return None
    groups = components(gates, (mask_of(wires) for _, wires, _ in gates))
    registers = [sorted({wire for _, wires, _ in group for wire in wires}) for group in groups]
    widest = max(map(len, registers), default=0)
    if any(name is None and len(wires) > 1 for name, wires, _ in gates):
        if widest > max(MAX_MATRIX_QUBITS, *(len(wires) for _, wires, _ in gates)):
            return None
    elif widest > _SMALL or sum(name not in CLIFFORD_NAMES for name, _, _ in gates) <= widest:
        return None
    factors = []
    for group, register in zip(groups, registers, strict=True):
        product = np.eye(2 ** len(register), dtype=complex)
        for _, wires, matrix in group:
            product = apply_matrix(matrix, list(map(register.index, wires)), product)
        factors.append(read_matrices(product))
    return factors


def controlled_norm(circuit: QuantumCircuit, orders: Orders) -> Norm | None:
    """Give the norm of one multi-controlled X or phase gate among Clifford gates, or ``None``.

    It is a closed form, which serves at any width.
    """
    others = (
        instruction.operation
        for instruction in circuit.data
        if not (instruction.is_standard_gate() and instruction.name in CLIFFORD_NAMES)
    )
    gate = next(others, None)
    if getattr(gate, "base_class", None) not in (MCXGate, MCPhaseGate):
        return None
    assert gate is not None
    if gate.num_qubits < 2 or next(others, None) is not None:
        return None
    (angle,) = gate.params or [math.pi]
    if free := bool(getattr(angle, "parameters", ())):
        even, odd = 4.0, 2.0
    elif math.isfinite(angle := float(angle)):
        even, odd = 4 * math.sin(angle / 2) ** 2, 2 * abs(math.sin(angle))
    else:
        return None
    width, (p, q, unital) = gate.num_qubits, orders
    share = 2.0**-width
    sizes = np.array([1.0 if free else abs(1 - even * share), even, odd])
    counts = np.array([0, math.log2(2 ** (width - 1) - 1), width - 1])
    if p < 1:  # a small power would magnify rounding errors
        sizes[sizes < ZERO] = 0
    with np.errstate(divide="ignore"):
        logs = np.log2(sizes) - [0, width, width] + counts / p
    row = min(float(log_norm(logs, p)), cap(2**width, p))
    if not unital:
        row = float(log_mean(np.array([0.0, row]), q, np.array([share, 1 - share])))
    return tensor([Norm(row, width, not free)], orders, 2 * circuit.num_qubits)
