"""Bounds from the frequencies of a model, which also hold with re-uploading and any noise.

The proofs are in docs/fourier.md.
"""

from __future__ import annotations

import math

from qiskit_magic_bounds.bounds.curves import PowerLaw
from qiskit_magic_bounds.bounds.fourier_coordinates import (
    find_coordinates,
    num_frequencies,
    uploaded_angles,
)
from qiskit_magic_bounds.bounds.problem import Bound, NotApplicableError, Problem
from qiskit_magic_bounds.model.cones import string_cone


def fourier(problem: Problem) -> Bound:
    """Bound the complexity of all bounded polynomials with the model's frequencies."""
    problem.require_weights()
    form = problem.model.form
    if not form.has_inputs:
        raise NotApplicableError("the circuit has no inputs, so ρ(x) can be any function of x")
    ansatz, span = problem.cone
    steps = [*string_cone(form.encoding, span.basis)[0], *ansatz]
    coordinates = find_coordinates(uploaded_angles(steps), problem.model.parameters)
    log2_count = sum(math.log2(num_frequencies(coordinate)) for coordinate in coordinates)
    norm = problem.observable.norm
    return Bound((PowerLaw(math.log2(norm) + log2_count / 2 if norm else -math.inf),))
