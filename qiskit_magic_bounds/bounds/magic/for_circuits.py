"""The four bounds from magic of Bu et al. (arXiv:2101.06154), for a model and its observable.

They are applied to the observable's light cone, which has less magic and fewer qubits.

Each measure is a proved bound on its supremum over all weights (Proposition 25, Corollary 39).
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from qiskit_magic_bounds.bounds.magic.theorems import magic_curves, require_theorem, state_cap
from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.magic import group_norm, path_norm
from qiskit_magic_bounds.magic.circuits.norm_cache import NormCache, parts_of, require_unital
from qiskit_magic_bounds.magic.group_norm import Measure, Norm, Orders
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame
from qiskit_magic_bounds.model.representation.light_cones import wire_cone
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import bits, single_qubit_strings, support
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.trotter import evolution_semantics

_SEARCHED_P = (1.0, 1.05, 1.125, 1.25, 4 / 3, 1.5, 1.75, 2.0, 3.0, 4.0)
_STATE_ENTRIES = 2**24


def magic(measure: Measure, problem: Problem) -> Bound:
    """Bound by a measure of the ansatz, at the problem's orders.

    The measure is its norm as one channel (Theorems 1 and 2), the product of its layers' norms (24
    and 37), their power mean (28 and 41), or its path norm (34 and 45).
    """
    require_theorem(problem.orders.p)
    cone = problem.fact(_MagicCone)
    if problem.orders.unital and cone.not_unital:
        raise NotApplicableError(cone.not_unital)
    return cone.bound(measure, problem.orders)


def magic_search(problem: Problem) -> Bound:
    """Give the least magic bound over a grid of ``(p, q)``, in the plain and the unital form.

    Each bound holds with certainty, so taking the least costs no confidence. Exact measures do
    best at ``q = p*``, and the fallbacks for wide circuits at ``q = ∞``, so both are tried. The
    mean is left out: it is never below the product.
    """
    cone = problem.fact(_MagicCone)
    pairs = [(p, q) for p in _SEARCHED_P for q in (math.inf, _dual(p))]
    if 1 <= problem.orders.p < math.inf:
        pairs.append((problem.orders.p, problem.orders.q))
    measures: tuple[Measure, ...] = ("channel", "product", "path")
    found = {
        (measure, p, q, unital): cone.bound(measure, Orders(p, q, unital))
        for p, q in dict.fromkeys(pairs)
        for unital in ((False,) if cone.not_unital else (False, True))
        for measure in measures
    }

    def size(bound: Bound) -> float:
        values = [curve.at(problem.num_samples or 1) for curve in bound.curves]
        return min(value.log2 for value in (*values, bound.value) if value is not None)

    (measure, p, q, unital), best = min(found.items(), key=lambda item: size(item[1]))
    note = f"magic_search is magic_{measure} at p={p:.4g}, q={q:.4g}, unital={unital}."
    # The winner for these samples need not win for other numbers of them, so the other curves stay.
    laws = [law for bound in found.values() for law in bound.curves if isinstance(law, PowerLaw)]
    laws.sort(key=lambda law: -law.log2_scale)
    curves = {(law.exponent, law.shift): law for law in laws}
    return replace(best, curves=tuple(curves.values()), notes=(note,))


def _dual(p: float) -> float:
    return p / (p - 1) if p > 1 else math.inf


class _MagicCone:
    """The backward light cone of the observable, along wires.

    Attributes:
        terms: The observable, with idle qubits replaced by their expectations in ``|0⟩``.
        gates: The gates of the ansatz in the cone.
        wires: The qubits whose state the cone reads, as a mask.
        after_prefix: Whether ``wires`` are taken after the Clifford gates that end the encoding,
            and not in the frame of the steps.
        width: The number of qubits in the theorems, without those that routing only passes through.
        not_unital: Why the unital theorems do not hold, if they do not.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, form = problem, problem.model.layered_form
        problem.require_single_upload(form)
        self.terms, pulled = problem.observable.terms, problem.measured_in(form)
        if pulled != form.frame.pull_sum(self.terms):
            pushed = [(form.frame.push(string), value) for string, value in pulled.items()]
            self.terms = {string: sign * value for (string, sign), value in pushed}
        self.gates, reached = wire_cone(form.body, bits(support(self.terms)))
        inside = set(parts_of(self.gates))
        axes = [axis for step in form.ansatz if step.part in inside for axis in step.axes]
        self.wires = support([*pulled, *axes])
        self.after_prefix = len(reached) < self.wires.bit_count()
        if self.after_prefix:
            self.wires = sum(1 << wire for wire in reached)
        measured = 0 if form.has_inputs else support(self.terms).bit_count()
        self.width = max(1, self.wires.bit_count(), measured)
        self.not_unital = None
        try:
            require_unital(self.gates)
        except MagicBoundsError as error:
            self.not_unital = str(error)
        self._norms: dict[Orders, list[Norm]] = {}
        self._cut_into_layers()

    def _cut_into_layers(self) -> None:
        """Find the cone's gates in the model's layers, and leave out the layers that it misses."""
        problem, model, kept = self.problem, self.problem.model, set(self.gates)
        layers = [[gate for gate in layer if gate in kept] for layer in model.layers]
        self._moved = model.layers != model.written_layers
        if self._moved:
            # The axes of a moved gate are written behind all Clifford gates, in the cone or not.
            # A circuit with moved gates has no noise.
            indices = {gate.index for gate in self.gates}
            layers = [[g for g in own if g.clifford or g.index in indices] for own in model.layers]
            layers = [[] if all(gate.clifford for gate in layer) else layer for layer in layers]
        levels = [level for level, layer in enumerate(layers) if layer] or [0]
        self._layers = [parts_of(layers[level]) for level in levels]
        # The report has the norms of the model's layers already, if the cone leaves those whole.
        whole = all(gate in kept or gate.clifford for gate in model.layered_form.body)
        if whole and (self.width == model.num_qubits or not problem.orders.unital):
            norms = [Norm(n.log2, 2 * self.width, n.kind == "exact") for n in problem.layer_norms]
            self._norms[problem.orders] = [norms[level] for level in levels]

    def _layer_norms(self, orders: Orders) -> list[Norm]:
        """Bound each layer's norm over all weights."""
        if orders not in self._norms:
            norm_cache = NormCache(self.problem.work["cone_magic"])
            cuts = [norm_cache.cut(layer) for layer in self._layers]
            self._norms[orders] = norm_cache.norms(cuts, orders, 2 * self.width)
        return self._norms[orders]

    def _log2_measure(self, measure: Measure, orders: Orders) -> float:
        if measure in ("product", "mean"):
            norms = [norm.quantity() for norm in self._layer_norms(orders)]
            if measure == "product":
                return group_norm.product(norms).log2
            return group_norm.power_mean(norms, self.problem.mean_order).log2
        if measure == "path" and self._moved:
            return path_norm.chain(self._layer_norms, orders).log2
        norm_cache = NormCache(self.problem.work[f"magic_{measure}"])
        whole = path_norm.channel_norm if measure == "channel" else path_norm.layered_path_norm
        layers = [parts_of(self.gates)] if self._moved else self._layers
        return whole(norm_cache, layers, orders, 2 * self.width, self._layer_norms).log2

    def bound(self, measure: Measure, orders: Orders) -> Bound:
        """Apply the theorem for a measure, for any states and for those of the data."""
        p, _, unital = orders
        log2, widths = self._log2_measure(measure, orders), [self.width] * (len(self._layers) + 1)
        curves = partial(magic_curves, measure, log2, widths, self.terms, orders)
        any_states = curves(state_cap(self.width, orders))
        # At p = 1 the largest expectation is that of the identity, unless the identity is dropped.
        if (p == 1 and not unital) or self.expectations is None:
            return Bound(any_states)
        state = float(group_norm.row_norms(self.expectations[:, int(unital) :], _dual(p)).max())
        values = [curve.at(len(self.problem.require_data())) for curve in curves(state)]
        return Bound(any_states, min(values, key=lambda value: value.log2))

    @cached_property
    def expectations(self) -> Floats | None:
        """``f_I`` for each sample, identity first, or ``None`` if it is out of reach.

        Without inputs the state is any state, so the samples say nothing about it.
        """
        problem, form, data = self.problem, self.problem.model.layered_form, self.problem.data
        if data is None or not form.has_inputs or not self.wires:
            return None
        if 4 ** self.wires.bit_count() * max(len(data), 256) > _STATE_ENTRIES:
            return None
        frame = CliffordFrame(form.num_qubits)
        frame.dress(form.prefix if self.after_prefix else [])
        strings = Span(frame.pull(s)[0] for s in single_qubit_strings(bits(self.wires))).elements()
        table = partial(expectations, problem.model, data, strings, problem.budget("magic_states"))
        try:
            return np.concatenate([table(way, form) for way in evolution_semantics(form.encoding)])
        except OverBudgetError:
            return None
