"""The magic measures of Bu, Koh, Li, Luo and Zhang (arXiv:2101.06154), one call each."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, get_args

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import (
    ChannelLike,
    InputsLike,
    LayerMode,
    LayersLike,
    WeightsLike,
)
from qiskit_magic_bounds.common.validation import check_choice, checks_keywords
from qiskit_magic_bounds.magic.channels import power_work
from qiskit_magic_bounds.magic.group_norm import (
    Measure,
    Orders,
    check_mean_order,
    power_mean,
    product,
    read_orders,
)
from qiskit_magic_bounds.magic.per_layer import CircuitLayers
from qiskit_magic_bounds.magic.read_input import ChannelLayers, read_layers, whole_norm
from qiskit_magic_bounds.quantity import Quantity

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel


def magic_norm(
    thing: ChannelLike,
    p: float = 1,
    q: float = math.inf,
    *,
    unital: bool = False,
    weights: WeightsLike | None = None,
    inputs: InputsLike | None = None,
    noise_model: NoiseModel | None = None,
    budget: float | None = None,
) -> Quantity:
    """Measure the magic of one channel: the (p, q) norm of its Pauli transfer matrix.

    This is the power mean of order ``q``, over the rows, of each row's ``p``-norm (Bu et al.,
    arXiv:2101.06154, Eq. A2). Rows are output Pauli strings. A Clifford gate has norm 1.

    Args:
        thing: A gate, a circuit, an ``Operator`` or a unitary matrix, any of Qiskit's channels, or
            an Aer error. A channel may change the number of qubits.
        p: The norm of each row: above 0, or ``math.inf``.
        q: The order of the mean over the rows: above 0, or ``math.inf``.
        unital: Whether to drop the identity's row and column (Eq. B2), for a unital channel.
        weights: Values for the parameters of a circuit, as a mapping or a sequence. If they leave
            out its inputs, the encoding is left out of the channel.
        inputs: Parameters whose encoding is to be left out. By default the entire circuit counts,
            except that a trained circuit is read as one with ``weights``.
        noise_model: An Aer ``NoiseModel`` for a circuit.
        budget: The work allowed; ``1e9`` is about a second. The default covers 8 qubits, and each
            further one takes 16 times as much.

    Returns:
        The norm, which is exact for given angles. With free parameters, or past the budget, it is a
        proved upper bound on the supremum.

    A T gate maps X to ``(X + Y)/√2``, whose 1-norm is ``√2``. Four free RY gates reach ``√2⁴``:

    >>> from qiskit.circuit.library import CCXGate, TGate, real_amplitudes
    >>> print(magic_norm(TGate()), magic_norm(CCXGate(), 1, 1))
    = 1.414 = 1.875
    >>> print(magic_norm(real_amplitudes(4, reps=0)))
    ≤ 4
    """
    orders = read_orders(p, q, unital)
    reading = {"inputs": inputs, "weights": weights, "noise_model": noise_model}
    return whole_norm(thing, orders, measure_work(budget, "channel", orders), **reading).quantity()


def path_norm(
    circuit: LayersLike,
    p: float = 1,
    q: float = math.inf,
    *,
    layers: LayerMode = "auto",
    unital: bool = False,
    weights: WeightsLike | None = None,
    inputs: InputsLike | None = None,
    noise_model: NoiseModel | None = None,
    budget: float | None = None,
) -> Quantity:
    """Give the (p, q) path norm ``γ`` of a layered circuit (Eq. 20, and D15 if ``unital``).

    A path is one Pauli string between each two layers, and its value is the product of the matrix
    entries along it. Each row's norm is taken over all paths that end in it. Equations are
    those of Bu et al., arXiv:2101.06154.

    Args:
        circuit: A circuit, or a list of layers in the order in which they act, each anything that
            :func:`magic_norm` takes. A circuit with inputs and weights is read as in a report: its
            encoding is left out.
        p: As in :func:`magic_norm`.
        q: As in :func:`magic_norm`.
        layers: How to cut a circuit: ``"auto"``, ``"dag"`` or ``"barriers"``.
        unital: Whether to drop the identity's row and column. Each layer has to be unital.
        weights: Values for the weights, as a mapping or a sequence.
        inputs: The inputs; by default those named ``x``. Pass ``()`` to count the entire circuit.
        noise_model: An Aer ``NoiseModel``.
        budget: The work allowed. The default covers 12 qubits, and each further one takes 4 times
            as much.

    Returns:
        The path norm, which is exact for given angles within the budget, and otherwise a proved
        upper bound on the supremum.

    Three paths end in X, with the absolute values 1/2, 1/2 and ``1/√2``:

    >>> from qiskit.circuit.library import HGate, TGate
    >>> print(path_norm([TGate(), HGate(), TGate()]))
    = 1.707
    """
    reading = {"layers": layers, "inputs": inputs, "weights": weights, "noise_model": noise_model}
    orders = read_orders(p, q, unital)
    return take_measure(
        read_layers(circuit, measure_work(budget, "path", orders), **reading), "path", orders
    )


@checks_keywords
def product_norm(
    circuit: LayersLike,
    p: float = 1,
    q: float = math.inf,
    *,
    unital: bool = False,
    budget: float | None = None,
    layers: LayerMode = "auto",
    weights: WeightsLike | None = None,
    inputs: InputsLike | None = None,
    noise_model: NoiseModel | None = None,
) -> Quantity:
    """Give the product ``μ`` of the layers' (p, q) norms (Eq. 18, and D1 if ``unital``).

    Equations are those of Bu et al., arXiv:2101.06154.

    Args:
        circuit: A circuit, or a list of layers, as for :func:`path_norm`.
        p: The norm of each row of a layer's Pauli transfer matrix.
        q: The order of the mean over the rows.
        unital: Whether to drop the identity's row and column. Each layer has to be unital.
        budget: The work allowed; ``1e9`` is about a second.
        layers: How to cut a circuit: ``"auto"``, ``"dag"`` or ``"barriers"``.
        weights: Values for the weights, as a mapping or a sequence.
        inputs: The inputs; by default those named ``x``. Pass ``()`` to count the entire circuit.
        noise_model: An Aer ``NoiseModel``.

    Returns:
        The product, which is exact if each layer's norm is, and otherwise an upper bound.

    Each of 16 free RY gates contributes at most ``√2``:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> print(product_norm(real_amplitudes(4, reps=3)))
    ≤ 256
    """
    orders = read_orders(p, q, unital)
    work = measure_work(budget, "product", orders)
    read = read_layers(
        circuit, work, layers=layers, inputs=inputs, weights=weights, noise_model=noise_model
    )
    return take_measure(read, "product", orders)


@checks_keywords
def mean_norm(
    circuit: LayersLike,
    p: float = 1,
    q: float = math.inf,
    *,
    order: float = 1,
    unital: bool = False,
    budget: float | None = None,
    layers: LayerMode = "auto",
    weights: WeightsLike | None = None,
    inputs: InputsLike | None = None,
    noise_model: NoiseModel | None = None,
) -> Quantity:
    """Give the power mean ``ν`` of the layers' (p, q) norms (Eq. C12, and D9 if ``unital``).

    Equations are those of Bu et al., arXiv:2101.06154. ``order`` is any number or infinity: 1 gives
    the average, and 0 the geometric mean. The other arguments are those of :func:`product_norm`.

    Returns:
        The mean, which is exact if each layer's norm is, and otherwise an upper bound.

    T has norm ``√2`` and H has norm 1, so their quadratic mean is ``√(3/2)``:

    >>> from qiskit.circuit.library import HGate, TGate
    >>> print(mean_norm([TGate(), HGate()], order=2))
    = 1.225
    """
    orders, order = read_orders(p, q, unital), check_mean_order(order)
    work = measure_work(budget, "mean", orders)
    read = read_layers(
        circuit, work, layers=layers, inputs=inputs, weights=weights, noise_model=noise_model
    )
    return take_measure(read, "mean", orders, order)


def measure_work(budget: float | None, measure: Measure, orders: Orders) -> float:
    """Check a user's ``measure=``, and the ``budget=`` for it."""
    check_choice("measure", measure, get_args(Measure))
    if measure == "path":
        return Budget.from_option(budget, costs.PATH_NORM).left
    return Budget.from_option(budget, costs.MAGIC_NORM + power_work(orders.p) * 16**8).left


def take_measure(
    layers: CircuitLayers | ChannelLayers, measure: Measure, orders: Orders, order: float = 1.0
) -> Quantity:
    """Take a measure by its name. ``order`` is that of the mean."""
    if measure == "channel":
        return layers.channel(orders).quantity()
    if measure == "path":
        return layers.path(orders).quantity()
    norms = [norm.quantity() for norm in layers.norms(orders)]
    return power_mean(norms, order) if measure == "mean" else product(norms)
