"""The theorems of Bu, Koh, Li, Luo and Zhang (arXiv:2101.06154), for numbers and channels.

All have the form ``measure · widths · c(m) · ‖α‖_p · max_i ‖f_I(x_i)‖_p*``. Here ``f_I`` holds the
Pauli expectations of the encoded state. The paper's Eq. 4 would divide them by ``2ⁿ``, but its
proofs use ``f = α·M·f_I``, which needs them as they are, and the bound is false otherwise.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from qiskit_magic_bounds.bounds.sample_size import NOTHING, PowerLaw
from qiskit_magic_bounds.common.types import LayersLike, ObservableLike
from qiskit_magic_bounds.common.validation import check_count
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.magic.group_norm import (
    Measure,
    Orders,
    check_mean_order,
    log_norm,
    read_orders,
)
from qiskit_magic_bounds.magic.measures import measure_work, take_measure
from qiskit_magic_bounds.magic.read_input import as_circuit, read_layers
from qiskit_magic_bounds.model.observable import read_observable
from qiskit_magic_bounds.model.parameters import describe, is_feature_name
from qiskit_magic_bounds.model.pruned import PRUNED, read_marks
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum
from qiskit_magic_bounds.quantity import Quantity


def require_theorem(p: float) -> None:
    """Raise ``NotApplicableError`` for a ``p`` at which the norm is defined but gives no bound."""
    if not 1 <= p < math.inf:
        raise NotApplicableError(f"the theorems of Bu et al. need 1 ≤ p < ∞, and p is {p:g}")


def state_cap(num_qubits: int, orders: Orders) -> float:
    """Bound ``log2 ‖f_I‖_p*`` for any state: entries are at most 1, and squares sum to ``2ⁿ``."""
    dual = 1 - 1 / orders.p
    squares = _log2_count(num_qubits, orders.unital)
    if orders.p <= 2:
        return squares * dual
    return squares / 2 + _log2_count(2 * num_qubits, orders.unital) * (dual - 0.5)


def magic_curves(
    measure: Measure,
    log2_measure: float,
    widths: Sequence[int],
    terms: PauliSum,
    orders: Orders,
    log2_state: float,
) -> tuple[PowerLaw, ...]:
    """Bound the complexity of all circuits of these widths that have no more magic.

    These are Theorems 1 (channel), 24 (product), 28 (mean) and 34 (path), and their unital forms
    2, 37, 41 and 45. The unital ones need a traceless observable, so its identity term is taken
    out and bounded apart; for the others that is a second way.

    Args:
        measure: Which measure bounds the class.
        log2_measure: Its logarithm.
        widths: The qubits that enter the first layer, and those that leave each layer.
        terms: The observable.
        orders: The orders of the measure.
        log2_state: The logarithm of a bound on ``‖f_I‖_p*``.
    """
    p, q, unital = orders
    require_theorem(p)
    dual = 1 - 1 / p
    *inner, last = [_log2_count(2 * width, unital) for width in widths[1:]]
    last_power = max(dual, 1 / q)
    inner_power = {"channel": 0.0, "path": dual}.get(measure, last_power)
    scale = log2_measure * (len(inner) + 1 if measure == "mean" else 1)
    scale += last * last_power + math.fsum(inner) * inner_power + log2_state
    scale += widths[-1] - widths[0]  # expectations go through 2^(n_out − n_in)·M
    conjugate = 1 / dual if dual else math.inf
    scale += math.log2(min(conjugate, 8 * widths[0]) if p <= 2 else conjugate) / 2  # Lemma 14

    def curve(coefficients: list[float], shift: float) -> PowerLaw:
        if not coefficients:
            return PowerLaw(NOTHING, 0.5, shift)
        alpha = float(log_norm(np.log2(np.abs(coefficients)), p))
        return PowerLaw(max(scale + alpha, NOTHING), min(0.5, 1 / p), shift)

    traceless = [value for string, value in terms.items() if string != IDENTITY]
    shifted = curve(traceless, abs(terms.get(IDENTITY, 0.0)))
    return (shifted,) if unital or not shifted.shift else (shifted, curve([*terms.values()], 0.0))


def _log2_count(bits: int, without_identity: bool) -> float:
    return math.log2(2**bits - without_identity)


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
