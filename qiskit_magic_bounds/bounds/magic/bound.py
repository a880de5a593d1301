"""The four bounds from magic of Bu et al. (arXiv:2101.06154), for a model and its observable.

Each measure is a proved bound on its supremum over all weights (Proposition 25, Corollary 39).
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product as grid

from qiskit_magic_bounds.bounds.curves import PowerLaw
from qiskit_magic_bounds.bounds.magic.cone import MagicCone, magic_cone
from qiskit_magic_bounds.bounds.magic.theorems import (
    magic_curves,
    require_theorem,
    state_cap,
)
from qiskit_magic_bounds.bounds.problem import Bound, NotApplicableError, Problem
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.means import Measure, power_mean, product
from qiskit_magic_bounds.magic.meter import Meter, require_unital
from qiskit_magic_bounds.magic.norms import Orders, row_norms
from qiskit_magic_bounds.magic.paths import channel_norm, path_norm

# What a report spends on a measure of the whole circuit. With weights there are better bounds.
_WORK = 2e7
_WORK_WITHOUT_WEIGHTS = 5e8

_SEARCHED_P = (1.0, 1.05, 1.125, 1.25, 4 / 3, 1.5, 1.75, 2.0, 3.0, 4.0)


def magic_channel(problem: Problem) -> Bound:
    """Bound by the norm of the ansatz as one channel (Theorems 1 and 2)."""
    return _as_asked(problem, "channel")


def magic_product(problem: Problem) -> Bound:
    """Bound by the product of the layers' norms (Theorems 24 and 37)."""
    return _as_asked(problem, "product")


def magic_mean(problem: Problem) -> Bound:
    """Bound by their power mean of order ``problem.mean_order`` (Theorems 28 and 41)."""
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


def _log2_measure(cone: MagicCone, measure: Measure, orders: Orders) -> float:
    problem = cone.problem
    if measure in ("product", "mean"):
        norms = [norm.quantity() for norm in cone.norms(orders)]
        return (power_mean(norms, problem.mean_order) if measure == "mean" else product(norms)).log2
    work = _WORK if problem.model.parameters.weights else _WORK_WITHOUT_WEIGHTS
    meter = Meter(cone.gates, problem.budget(work).left)
    whole = channel_norm if measure == "channel" else path_norm
    return whole(meter, cone.layers, orders, 2 * cone.width, cone.norms).log2


def _bound(cone: MagicCone, measure: Measure, orders: Orders) -> Bound:
    log2 = _log2_measure(cone, measure, orders)
    widths = [cone.width] * (len(cone.layers) + 1)
    curves = magic_curves(measure, log2, widths, cone.terms, orders, state_cap(cone.width, orders))
    p, _, unital = orders
    data = cone.problem.data
    # At p = 1 the largest expectation is that of the identity, unless the identity is dropped.
    if data is None or not cone.wires or (p == 1 and not unital) or cone.expectations is None:
        return Bound(curves)
    norms = row_norms(cone.expectations[:, int(unital) :], p / (p - 1) if p > 1 else math.inf)
    on_data = magic_curves(measure, log2, widths, cone.terms, orders, float(norms.max()))
    return Bound(curves, min((curve.at(len(data)) for curve in on_data), key=lambda v: v.log2))
