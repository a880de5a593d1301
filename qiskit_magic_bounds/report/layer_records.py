"""``LayerRecord``, which a report holds for each layer of the ansatz, and how it is filled."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.lie.per_layer import LayerDimension
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation
from qiskit_magic_bounds.model.representation.layers import Layer
from qiskit_magic_bounds.quantity import Kind, Quantity
from qiskit_magic_bounds.simulate.observable_magic import angle_evaluator


@dataclass(frozen=True)
class LayerRecord:
    """What one layer of the ansatz holds, with its magic and its algebra, in ``Report.layers``.

    The fields from ``weights`` on are ``None`` in a report that an earlier release stored.

    Attributes:
        magic: The (p, q) norm of its Pauli transfer matrix, exact or an upper bound.
        own: The dimension of the Lie algebra of its own generators, each conjugated by the fixed
            gates before it.
        cumulative: The same for all layers up to and including it.
        kind: Whether the two dimensions are ``"exact"`` or ``"upper"``.
        weights: The names of its weights, in the order of ``Report.weights``.
        qubits: The qubits of its non-Clifford gates.
        gates: The positions of its gates in the analysed circuit's ``data``.
        observable_magic: The sum of the sizes of the observable's Pauli coefficients, once it is
            carried back from the end through this layer. It is exact at given weights, and an
            upper bound over all weights or past the budget.
        pauli_terms: The number of those coefficients, likewise.
        qubit_magic: At given weights, a number for each of ``qubits``: the sum over its rotations
            of ``log₂(|cos θ| + |sin θ|)``. The qubits of a gate share its part equally, and an
            angle that holds an input counts as the most, ½.

    Two RY gates have two commuting generators, and a norm of at most ``√2`` each:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import analyze
    >>> layer = analyze(real_amplitudes(2)).layers[0]
    >>> layer.weights, str(layer.magic), layer.own, layer.kind
    (('θ[0]', 'θ[1]'), '≤ 2', 2, 'exact')
    """

    magic: Quantity
    own: int
    cumulative: int
    kind: Kind
    weights: tuple[str, ...] | None = None
    qubits: tuple[int, ...] | None = None
    gates: tuple[int, ...] | None = None
    observable_magic: Quantity | None = None
    pauli_terms: Quantity | None = None
    qubit_magic: tuple[float, ...] | None = None


def layer_records(
    model: CircuitModel,
    values: Floats | None,
    norms: Sequence[Quantity],
    dimensions: Sequence[LayerDimension],
    seen: Sequence[tuple[Quantity, Quantity]],
) -> tuple[LayerRecord, ...]:
    """Gather each layer's measures. ``seen`` has the observable's magic and its terms."""
    names = [weight.name for weight in model.parameters.weights]
    value = None if values is None else angle_evaluator(model.parameters, values)
    records = []
    for layer, contents, norm, size, (magic, terms) in zip(
        model.written_layers, model.layer_contents, norms, dimensions, seen, strict=True
    ):
        records.append(
            LayerRecord(
                magic=norm,
                own=size.own,
                cumulative=size.cumulative,
                kind=size.kind,
                weights=tuple(names[position] for position in contents.weights),
                qubits=contents.qubits,
                gates=contents.gates,
                observable_magic=magic,
                pauli_terms=terms,
                qubit_magic=None if value is None else _by_qubit(layer, contents.qubits, value),
            )
        )
    return tuple(records)


def _by_qubit(
    layer: Layer, qubits: Sequence[int], value: Callable[[Angle], float]
) -> tuple[float, ...]:
    totals = dict.fromkeys(qubits, 0.0)
    for gate in layer:
        bits = 0.0
        for part in gate.parts:
            if isinstance(part, Rotation | Evolution) and not gate.noise:
                # An evolution counts as one step of its product formula.
                for factor in part.terms.values() if isinstance(part, Evolution) else [1.0]:
                    turn = math.pi / 4 if part.angle.inputs else factor * value(part.angle)
                    bits += math.log2(abs(math.cos(turn)) + abs(math.sin(turn)))
        for qubit in gate.qubits if bits else ():
            totals[qubit] += bits / len(gate.qubits)
    return tuple(totals.values())
