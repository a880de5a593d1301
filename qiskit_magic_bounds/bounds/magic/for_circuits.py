"""The four bounds from magic of Bu et al. (arXiv:2101.06154), for a model and its observable.

They are applied to the observable's light cone, which has less magic and fewer qubits.

Each measure is a proved bound on its supremum over all weights (Proposition 25, Corollary 39).
The theorems hold for any cut into layers. Neither the model's layers nor its cut by depth is always
the better one, so each bound is the lesser of the two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product as grid

import numpy as np

from qiskit_magic_bounds.bounds.magic.theorems import magic_curves, require_theorem, state_cap
from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.magic.circuits.norm_cache import NormCache, parts_of, require_unital
from qiskit_magic_bounds.magic.group_norm import (
    Measure,
    Norm,
    Orders,
    power_mean,
    product,
    row_norms,
)
from qiskit_magic_bounds.magic.path_norm import (
    chain,
    channel_cap,
    channel_norm,
    layer_norms_at,
    layered_path_norm,
)
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame
from qiskit_magic_bounds.model.representation.gate_parts import Channel, GatePart, LoweredGate
from qiskit_magic_bounds.model.representation.light_cones import wire_cone
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliSum, bits, single_qubit_strings, support
from qiskit_magic_bounds.quantity import Quantity

_SEARCHED_P = (1.0, 1.05, 1.125, 1.25, 4 / 3, 1.5, 1.75, 2.0, 3.0, 4.0)


def magic_channel(problem: Problem) -> Bound:
    """Bound by the norm of the ansatz as one channel (Theorems 1 and 2)."""
    return _as_asked(problem, "channel")


def magic_product(problem: Problem) -> Bound:
    """Bound by the product of the layers' norms (Theorems 24 and 37)."""
    return _as_asked(problem, "product")


def magic_mean(problem: Problem) -> Bound:
    """Bound by the power mean of the layers' norms, of order ``mean_order`` (Theorems 28, 41)."""
    if not problem.mean_order > 0:
        raise NotApplicableError("it needs a mean of an order above 0")
    return _as_asked(problem, "mean")


def magic_path(problem: Problem) -> Bound:
    """Bound by the path norm (Theorems 34 and 45)."""
    return _as_asked(problem, "path")


def magic_search(problem: Problem) -> Bound:
    """Give the least magic bound over a grid of ``(p, q)``, in the plain and the unital form.

    Each bound holds with certainty, so taking the least costs no confidence. Exact measures do
    best at ``q = p*``, and the fallbacks for wide circuits at ``q = ∞``, so both are tried. The
    mean is left out: it is never below the product.
    """
    cone = _cone(problem)
    pairs = [(p, q) for p in _SEARCHED_P for q in (math.inf, p / (p - 1) if p > 1 else math.inf)]
    if 1 <= problem.p < math.inf:
        pairs.append((problem.p, problem.q))
    forms = (False,) if _not_unital(cone) else (False, True)
    measures: tuple[Measure, ...] = ("channel", "product", "path")
    found = {
        (measure, orders): _bound(cone, measure, orders)
        for orders in (Orders(p, q, form) for (p, q), form in grid(dict.fromkeys(pairs), forms))
        for measure in measures
    }

    def size(bound: Bound) -> float:
        values = [curve.at(problem.num_samples or 1) for curve in bound.curves]
        return min(value.log2 for value in (*values, bound.value) if value is not None)

    (measure, (p, q, unital)), best = min(found.items(), key=lambda item: size(item[1]))
    note = f"magic_search is magic_{measure} at p={p:.4g}, q={q:.4g}, unital={unital}."
    # The winner for these samples need not win for other numbers of them, so the other curves stay.
    laws = [law for bound in found.values() for law in bound.curves if isinstance(law, PowerLaw)]
    laws.sort(key=lambda law: -law.log2_scale)
    curves = {(law.exponent, law.shift): law for law in laws}
    return replace(best, curves=tuple(curves.values()), notes=(note,))


def _cone(problem: Problem) -> MagicCone:
    problem.require_single_upload(problem.model.layered_form)
    return problem.fact(magic_cone)


def _not_unital(cone: MagicCone) -> str | None:
    try:
        require_unital(cone.gates)
    except MagicBoundsError as error:
        return str(error)
    return None


def _as_asked(problem: Problem, measure: Measure) -> Bound:
    require_theorem(problem.p)
    cone = _cone(problem)
    if problem.unital and (reason := _not_unital(cone)):
        raise NotApplicableError(reason)
    return _bound(cone, measure, Orders(problem.p, problem.q, problem.unital))


def _log2_measure(cone: MagicCone, cut: _Cut, measure: Measure, orders: Orders) -> float:
    problem = cone.problem
    if measure in ("product", "mean"):
        norms = [norm.quantity() for norm in cut.norms(orders)]
        return (power_mean(norms, problem.mean_order) if measure == "mean" else product(norms)).log2
    if cut is not cone.cuts[0]:  # the budget is spent once, and this cut adds what its norms give
        if measure == "path":
            return chain(cut.norms, orders).log2
        unitary = Channel not in map(type, parts_of(cone.gates))
        return channel_cap(cut.norms, orders, cone.width, cone.width, unitary).log2
    norm_cache = NormCache(cone.gates, problem.work[f"magic_{measure}"])
    whole = channel_norm if measure == "channel" else layered_path_norm
    return whole(norm_cache, cut.layers, orders, 2 * cone.width, cut.norms).log2


def _bound(cone: MagicCone, measure: Measure, orders: Orders) -> Bound:
    measured = [
        (_log2_measure(cone, cut, measure, orders), [cone.width] * (len(cut.layers) + 1))
        for cut in cone.cuts
    ]

    def least_curves(log2_state: float) -> tuple[PowerLaw, ...]:
        # The cuts' curves differ by one factor, so the first curve decides for all.
        found = (magic_curves(measure, *cut, cone.terms, orders, log2_state) for cut in measured)
        return min(found, key=lambda curves: [curve.log2_scale for curve in curves])

    curves = least_curves(state_cap(cone.width, orders))
    p, _, unital = orders
    data = cone.problem.data
    # At p = 1 the largest expectation is that of the identity, unless the identity is dropped.
    if data is None or not cone.wires or (p == 1 and not unital) or cone.expectations is None:
        return Bound(curves)
    norms = row_norms(cone.expectations[:, int(unital) :], p / (p - 1) if p > 1 else math.inf)
    on_data = least_curves(float(norms.max()))
    return Bound(curves, min((curve.at(len(data)) for curve in on_data), key=lambda v: v.log2))


_STATE_ENTRIES = 2**24


class _Cut:
    """The parts of a cone by layer. Layers that the cone misses are left out.

    Args:
        cone: The cone.
        layers: The gates of each layer that are in the cone, and any further Clifford gates.
        known: The layers' norms at the problem's orders, if the cone leaves them whole.
    """

    def __init__(
        self, cone: MagicCone, layers: list[list[LoweredGate]], known: Sequence[Quantity] | None
    ) -> None:
        problem = self._problem = cone.problem
        self._gates, self._rank = [gate for layer in layers for gate in layer], 2 * cone.width
        by_layer = [parts_of(layer) for layer in layers]
        levels = [level for level, parts in enumerate(by_layer) if parts] or [0]
        self.layers: list[list[GatePart]] = [by_layer[level] for level in levels]
        self._norms: dict[Orders, list[Norm]] = {}
        if known and (cone.width == problem.model.num_qubits or not problem.unital):
            self._norms[Orders(problem.p, problem.q, problem.unital)] = [
                Norm(known[j].log2, self._rank, known[j].kind == "exact") for j in levels
            ]

    def norms(self, orders: Orders) -> list[Norm]:
        """Bound each layer's norm over all weights."""
        if orders not in self._norms:
            norm_cache = NormCache(self._gates, self._problem.work["cone_magic"])
            self._norms[orders] = list(layer_norms_at(norm_cache, self.layers, self._rank)(orders))
        return self._norms[orders]


@dataclass(frozen=True, eq=False)
class MagicCone:
    """The backward light cone of the observable, along wires.

    Attributes:
        problem: The problem.
        terms: The observable, with idle qubits replaced by their expectations in ``|0⟩``.
        gates: The gates of the ansatz in the cone.
        wires: The qubits whose state the cone reads, as a mask.
        after_prefix: Whether ``wires`` are taken after the Clifford gates that end the encoding,
            and not in the frame of the steps.
        width: The number of qubits in the theorems.
    """

    problem: Problem
    terms: PauliSum
    gates: list[LoweredGate]
    wires: int
    after_prefix: bool
    width: int

    @cached_property
    def cuts(self) -> list[_Cut]:
        """The cone as it is cut across the wires, and then by the model's layers if they differ."""
        model, kept = self.problem.model, set(self.gates)
        whole = all(gate in kept or gate.clifford for gate in model.layered_form.body)
        known = self.problem.layer_norms if whole else None
        by_wires = [[gate for gate in layer if gate in kept] for layer in model.wire_layers]
        if model.layers == model.wire_layers:
            return [_Cut(self, by_wires, known)]
        # The axes of a moved gate are written behind all Clifford gates, in the cone or not.
        moved = {gate.index for gate in self.gates if not gate.noise}
        own = [
            [g for g in layer if g in kept or g.clifford or (g.index in moved and not g.noise)]
            for layer in model.layers
        ]
        own = [[] if all(gate.clifford for gate in layer) else layer for layer in own]
        return [_Cut(self, by_wires, None), _Cut(self, own, known)]

    @cached_property
    def expectations(self) -> Floats | None:
        """``f_I`` for each sample, identity first, or ``None`` if it is out of reach.

        Without inputs the state is any state, so the samples say nothing about it.
        """
        problem, form = self.problem, self.problem.model.layered_form
        size = 4 ** self.wires.bit_count()
        if problem.data is None or not form.has_inputs:
            return None
        if size * max(len(problem.data), 256) > _STATE_ENTRIES:
            return None
        from qiskit_magic_bounds.simulate.expectations import expectations
        from qiskit_magic_bounds.simulate.trotter import evolution_semantics

        frame = CliffordFrame(form.num_qubits)
        frame.dress(form.prefix if self.after_prefix else [])
        strings = Span(frame.pull(s)[0] for s in single_qubit_strings(bits(self.wires))).elements()
        budget = problem.budget("magic_states")
        try:
            return np.concatenate(
                [
                    expectations(problem.model, problem.data, strings, budget, semantics, form)
                    for semantics in evolution_semantics(form.encoding)
                ]
            )
        except OverBudgetError:
            return None


def magic_cone(problem: Problem) -> MagicCone:
    """Find the cone. Qubits that routing only passes through do not count in its width."""
    form = problem.model.layered_form
    terms = problem.observable.terms
    pulled = problem.measured_in(form)
    if pulled != form.frame.pull_sum(terms):
        pushed = [(form.frame.push(string), value) for string, value in pulled.items()]
        terms = {string: sign * value for (string, sign), value in pushed}
    gates, reached = wire_cone(form.body, bits(support(terms)))
    inside = set(parts_of(gates))
    wires = support(pulled) | support(
        axis for step in form.ansatz if step.part in inside for axis in step.axes
    )
    if after_prefix := len(reached) < wires.bit_count():
        wires = sum(1 << wire for wire in reached)
    width = max(1, wires.bit_count(), 0 if form.has_inputs else support(terms).bit_count())
    return MagicCone(problem, terms, gates, wires, after_prefix, width)
