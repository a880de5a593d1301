"""The dimension of the Lie algebra, layer by layer."""

from __future__ import annotations

from dataclasses import dataclass

from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.lie.names import name_of
from qiskit_magic_bounds.lie.strings import StringAlgebra
from qiskit_magic_bounds.pauli.generators import FixedRotation, GeneratorSequence
from qiskit_magic_bounds.pauli.strings import PauliString
from qiskit_magic_bounds.quantity import Kind


@dataclass(frozen=True, slots=True)
class LayerDimension:
    """The dimensions of the algebras of one layer.

    Attributes:
        own: The dimension that the layer's dressed generators give alone.
        cumulative: The dimension that they give with those of all earlier layers.
        kind: ``"exact"`` if both are exact, and otherwise ``"upper"``.
    """

    own: int
    cumulative: int
    kind: Kind


def layer_dimensions(
    sequence: GeneratorSequence, num_qubits: int, num_layers: int, budget: float | None = None
) -> tuple[tuple[LayerDimension, ...], LieAlgebra]:
    """Give the dimensions of each layer, and the whole algebra."""
    own: list[list[PauliString]] = [[] for _ in range(num_layers)]
    axes: list[PauliString] = []
    kind: Kind = "exact"
    for item in sequence:
        if isinstance(item, FixedRotation):
            axes.append(item.axis)
            continue
        if axes or item.loose or len(item.terms) > 1:
            kind = "upper"
        for layer in item.layers:
            own[layer] += [*item.terms, *axes]
    whole = StringAlgebra(own)
    layers = tuple(
        LayerDimension(StringAlgebra([strings]).dimensions[0], cumulative, kind)
        for strings, cumulative in zip(own, whole.dimensions, strict=True)
    )
    size = whole.dimensions[-1] if layers else 0
    if kind == "upper":
        return layers, LieAlgebra(size, min(size, 1), kind)
    name = name_of((part.factor, part.copies) for part in whole.components())
    return layers, LieAlgebra(size, size, kind, name)
