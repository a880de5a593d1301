"""The ``spectral`` bound for a sum of local terms, whose light cones share their work by shape.

Each draw picks one term of a shape as well as the signs, so a hundred terms of one shape need no
more draws than one. The proof is in ``docs/proofs/spectral.md``.
"""

from __future__ import annotations

import math
from itertools import islice

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.shared.reachable_paulis import term_scales
from qiskit_magic_bounds.bounds.shared.sign_draws import FAILURE
from qiskit_magic_bounds.bounds.shared.signed_samples import SIMULATION_ERROR
from qiskit_magic_bounds.bounds.shared.term_cones import Shape, term_shapes
from qiskit_magic_bounds.bounds.shared.term_samples import ShapeSamples, term_samples
from qiskit_magic_bounds.bounds.spectral.average import Sizes, bound_mean, unital_methods, worst
from qiskit_magic_bounds.bounds.spectral.observable_terms import ObservableTerms
from qiskit_magic_bounds.pauli.strings import IDENTITY
from qiskit_magic_bounds.quantity import Quantity


def by_terms(problem: Problem, work: float, risk: float) -> Bound:
    """Add up a bound for each shape. One that could not be simulated gets that of ``orbit``."""
    count = len(problem.require_data())
    shapes, scales = problem.fact(term_shapes) or [], problem.fact(term_scales) or []
    total = sum(shape.size for shape in shapes)
    value = abs(problem.measured.get(IDENTITY, 0.0)) / math.sqrt(count)
    failure = 0.0
    found = problem.fact(term_samples)
    for shape, (_, log2), samples in zip(shapes, scales, found, strict=True):
        own = 2.0 ** min(0.0, log2 - math.log2(count) / 2)
        if samples is not None:
            fraction = shape.size / total
            allowed = risk * fraction * (1 - 1e-12)  # rounding must not take the sum past risk
            bound = _for_shape(problem, shape, samples, work * fraction, allowed)
            own = min(own, float(bound.value or 0) + SIMULATION_ERROR)
            failure += bound.failure
        value += shape.size * own
    note = (
        "spectral bounds the observable term by term. It rests on random draws of the terms and "
        f"the signs, and is wrong with probability at most {FAILURE:g}."
    )
    return Bound((), Quantity.upper(value), failure, (note,) if failure else ())


def _for_shape(
    problem: Problem, shape: Shape, samples: ShapeSamples, work: float, risk: float
) -> Bound:
    """Bound the weighted mean of the complexities of a shape's members, each at size 1."""
    work /= len(samples.draws)
    cone, columns = shape.cone, samples.columns
    part = ObservableTerms(
        cone.steps, cone.terms, dict(islice(columns.items(), 1, None)), work / 6, cone.steps
    )
    sizes = Sizes(shift=0.0, radius=1.0, norm=math.inf, reach=len(columns))
    bounds = []
    for draws in samples.draws:
        methods = unital_methods(problem, part, columns, draws, work)
        bounds.append(bound_mean(problem, methods, draws, sizes, work, risk))
    return worst(bounds)
