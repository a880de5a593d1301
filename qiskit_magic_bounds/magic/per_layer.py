"""The (p, q) norm of each layer of an ansatz."""

from __future__ import annotations

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.magic.circuits.norm_cache import NormCache, parts_of, require_unital
from qiskit_magic_bounds.magic.group_norm import read_orders
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.quantity import Quantity


class LayerNorms:
    """The layers of a model, split into tensor factors once and then measured at any weights.

    The arguments are those of :func:`layer_norms`.
    """

    def __init__(
        self,
        model: CircuitModel,
        p: float,
        q: float,
        *,
        unital: bool = False,
        budget: float | None = None,
    ) -> None:
        self._orders = read_orders(p, q, unital)
        gates = [gate for layer in model.layers for gate in layer]
        if unital:
            require_unital(gates)
        self._parameters, self._rank = model.parameters, 2 * model.num_qubits
        self._norm_cache = NormCache(
            gates, Budget.from_option(budget, costs.REPORT["layer_magic"]).left
        )
        self._cuts = [self._norm_cache.cut(parts_of(layer)) for layer in model.layers]

    def __call__(self, weights: Floats | None = None) -> tuple[Quantity, ...]:
        """Give each layer's norm at ``weights``, or a bound on its supremum."""
        self._norm_cache.assign(self._parameters, weights)
        norms = self._norm_cache.norms(self._cuts, self._orders, self._rank)
        return tuple(norm.quantity() for norm in norms)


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
    return LayerNorms(model, p, q, unital=unital, budget=budget)(weights)
