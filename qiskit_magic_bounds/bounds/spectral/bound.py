"""The ``spectral`` bound of a problem."""

from __future__ import annotations

import math

from qiskit_magic_bounds.bounds.curves import PowerLaw
from qiskit_magic_bounds.bounds.problem import Bound, Problem


def spectral(problem: Problem) -> Bound:
    """Give the trace bound at its largest, ``‖O‖·√(d/m)``."""
    problem.require_weights()
    problem.require_single_upload()
    data = problem.require_data()
    log2_scale = math.log2(problem.observable.norm or 1) + sum(problem.cone[1].signature()) / 2
    return Bound(value=PowerLaw(log2_scale).at(len(data)))
