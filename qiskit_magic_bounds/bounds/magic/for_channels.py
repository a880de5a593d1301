"""The theorems of Bu et al. for layers that are given as channels, of any widths."""

from __future__ import annotations

import math

from qiskit_magic_bounds.bounds.magic.theorems import magic_curves, require_theorem, state_cap
from qiskit_magic_bounds.common.types import LayersLike, ObservableLike
from qiskit_magic_bounds.common.validation import check_count
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.magic.group_norm import Measure, check_mean_order, read_orders
from qiskit_magic_bounds.magic.measures import measure_work, take_measure
from qiskit_magic_bounds.magic.read_input import as_circuit, read_layers
from qiskit_magic_bounds.model.observable import read_observable
from qiskit_magic_bounds.model.parameters import describe, is_feature_name
from qiskit_magic_bounds.model.pruned import PRUNED, read_marks
from qiskit_magic_bounds.quantity import Quantity


def magic_bound(
    layers: LayersLike,
    num_samples: int,
    *,
    observable: ObservableLike | None = None,
    measure: Measure = "product",
    p: float = 1,
    q: float = math.inf,
    order: float = 1,
    unital: bool = False,
    budget: float | None = None,
) -> Quantity:
    """Bound the Rademacher complexity of all circuits of these widths with no more magic.

    This is Theorem 1, 24, 28 or 34 of arXiv:2101.06154, or its unital form, for any input states.
    For a circuit that encodes data, :func:`~qiskit_magic_bounds.analyze` gives these bounds and
    checks their assumptions.

    Args:
        layers: A circuit, or a list of layers in the order in which they act, each anything that
            :func:`~qiskit_magic_bounds.magic_norm` takes. They may change the number of qubits.
            All their parameters are weights.
        num_samples: The number of samples.
        observable: The observable on the output qubits; by default Z on each.
        measure: ``"channel"``, ``"product"``, ``"mean"`` or ``"path"``.
        p: The norm of each row, with ``1 ≤ p < ∞``.
        q: The order of the mean over the rows.
        order: The order of the mean over the layers, above 0.
        unital: Whether to use the unital theorem.
        budget: The work allowed for the measure.

    Returns:
        An upper bound on the Rademacher complexity.

    Two T gates have the product norm 2, so Theorem 24 gives ``2·√8/√3200``:

    >>> from qiskit.circuit.library import TGate
    >>> print(magic_bound([TGate(), TGate()], 3200))
    ≤ 0.1
    """
    orders = read_orders(p, q, unital)
    try:
        require_theorem(orders.p)
    except NotApplicableError as reason:
        raise MagicBoundsError(f"There is no such bound: {reason}. Pass another p.") from None
    if not check_mean_order(order) > 0:
        raise MagicBoundsError(f"order={order!r}: the theorem needs an order above 0.")
    count = check_count("num_samples", num_samples, least=1)
    listed = list(layers) if isinstance(layers, list | tuple) else [layers]
    for circuit in filter(None, map(as_circuit, listed)):
        if names := [item.name for item in circuit.parameters if is_feature_name(item.name)]:
            raise MagicBoundsError(
                f"A layer has a parameter named {describe(names)}, and these theorems do not hold "
                "for layers that depend on the data. Pass the whole circuit to analyze(), or "
                "rename the weight."
            )
    stack = read_layers(layers, measure_work(budget, measure, orders))
    if any(map(read_marks, filter(None, map(as_circuit, listed)))):
        raise MagicBoundsError(f"There is no such bound: {PRUNED}.")
    if min(stack.widths) < 1:
        raise MagicBoundsError("A layer has no qubits on one side. Keep at least one.")
    terms = read_observable(observable, stack.widths[-1]).terms
    log2 = take_measure(stack, measure, orders, order).log2
    state = state_cap(stack.widths[0], orders)
    curves = magic_curves(measure, log2, stack.widths, terms, orders, state)
    return min((curve.at(count) for curve in curves), key=lambda value: value.log2)
