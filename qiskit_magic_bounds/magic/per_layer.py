"""The magic measures of a circuit that has been read and cut into layers."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.magic.circuits.norm_cache import (
    NormCache,
    PlacedFactor,
    parts_of,
    require_unital,
)
from qiskit_magic_bounds.magic.circuits.row_norms import transfer_matrix_on_wires
from qiskit_magic_bounds.magic.group_norm import Norm, Orders, read_orders
from qiskit_magic_bounds.magic.path_norm import channel_norm, layered_path_norm
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.gate_parts import CLIFFORD_KINDS
from qiskit_magic_bounds.quantity import Quantity


class CircuitLayers:
    """The layers of a model, split into tensor factors once and then measured at any weights."""

    def __init__(self, model: CircuitModel, work: float = costs.REPORT["layer_magic"]) -> None:
        self._parameters, self._rank = model.parameters, 2 * model.num_qubits
        self._gates = [gate for layer in model.layers for gate in layer]
        self._layers = [parts_of(layer) for layer in model.layers]
        self._norm_cache = NormCache(work)
        self.widths = [model.num_qubits] * (len(self._layers) + 1)

    def at(self, weights: Floats | None) -> CircuitLayers:
        """Measure from now on at these weights, or over all of them, with the full budget."""
        self._norm_cache.assign(self._parameters, weights)
        return self

    def norms(self, orders: Orders) -> list[Norm]:
        """Give each layer's norm."""
        self._check(orders)
        return self._norm_cache.norms(self._cuts, orders, self._rank)

    def channel(self, orders: Orders) -> Norm:
        """Give the norm of all layers as one channel."""
        self._check(orders)
        return channel_norm(self._norm_cache, self._layers, orders, self._rank, self.norms)

    def path(self, orders: Orders) -> Norm:
        """Give the path norm."""
        self._check(orders)
        return layered_path_norm(self._norm_cache, self._layers, orders, self._rank, self.norms)

    def matrix(self) -> Floats | None:
        """Give the transfer matrix in Qiskit's order, or ``None`` if an angle is free."""
        parts = [part for layer in self._layers for part in layer]
        angles = [self._norm_cache.angle(p) for p in parts if type(p) not in CLIFFORD_KINDS]
        if None in angles:
            return None
        return transfer_matrix_on_wires(parts, np.array(angles), self.widths[0])

    @cached_property
    def _cuts(self) -> list[list[PlacedFactor]]:
        return [self._norm_cache.cut(layer) for layer in self._layers]

    def _check(self, orders: Orders) -> None:
        if orders.unital:
            require_unital(self._gates)


def layer_norms(
    model: CircuitModel,
    p: float,
    q: float,
    *,
    unital: bool = False,
    weights: Floats | None = None,
    budget: float | None = None,
) -> tuple[Quantity, ...]:
    """Give the norm of each of ``model.layers``.

    A norm is exact if all angles in the layer are known and the budget suffices. Otherwise it is
    a proved upper bound on the supremum over the free angles.

    Args:
        model: The circuit, as read.
        p: The norm of each row of a transfer matrix.
        q: The order of the mean over its rows.
        unital: Whether to drop the identity's row and column. Layers must then be unital.
        weights: A value for each of ``model.parameters.weights``. Inputs stay free.
        budget: The work allowed for tensor factors of more than two qubits.
    """
    layers = CircuitLayers(model, Budget.from_option(budget, costs.REPORT["layer_magic"]).left)
    return tuple(norm.quantity() for norm in layers.at(weights).norms(read_orders(p, q, unital)))
