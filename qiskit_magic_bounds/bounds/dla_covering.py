"""Ohno's bound, from the dimension of the dynamical Lie algebra."""

from __future__ import annotations

import math

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import Covering
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.lie.classify import classify
from qiskit_magic_bounds.model.representation.gate_parts import Channel, Evolution
from qiskit_magic_bounds.model.representation.generators import Generator


def ohno_covering(num_gates: int, dimension: int, norm: float, kappa: float = 1.0) -> Covering:
    """Give Ohno's bound on the Rademacher complexity, from the size of the Lie algebra ``g``.

    The covering numbers obey ``ln N(ε) ≤ N_t · dim g · ln(1 + 4π·κ·N_t·‖O‖/ε)``: Ohno,
    arXiv:2504.09771, Eq. 23 and Theorem 1. It assumes that each of the ``N_t`` trainable gates is
    the exponential of an element of norm at most π.

    Args:
        num_gates: The number ``N_t`` of trainable gates.
        dimension: The dimension of the dynamical Lie algebra, or an upper bound on it.
        norm: The operator norm ``‖O‖`` of the observable.
        kappa: The constant ``κ``. The paper's grows with the dimension of the Hilbert space;
            Hölder's inequality allows 1.

    Returns:
        A :class:`Covering`, whose ``at(num_samples)`` is the upper bound.

    >>> print(ohno_covering(num_gates=1, dimension=1, norm=1.0).at(10_000))
    ≤ 0.2471
    """
    # A count past 1e300 gives the same bound, 4·norm, for any number of samples that fits a float.
    count = float(min(num_gates * dimension, 10**300))
    return Covering("ball", ((count, 4 * math.pi * kappa * num_gates * norm),), norm)


def dla_covering(problem: Problem) -> Bound:
    """Apply :func:`ohno_covering` where each trainable gate is a product of Pauli rotations."""
    problem.require_weights()
    problem.require_single_upload()
    for step in problem.model.form.ansatz:
        if isinstance(step.part, Channel):
            raise NotApplicableError(
                f"the theorem is about unitary circuits, and '{step.gate.name}' on qubits "
                f"{list(step.gate.qubits)} is noisy or not unitary"
            )
        if isinstance(step.part, Evolution) and step.trainable:
            raise NotApplicableError(
                f"the terms of '{step.gate.name}' do not commute, so the gate can leave the ball "
                "that the proof covers; decompose() it to bound its product formula"
            )
    sequence = problem.model.generators
    sizes = [len(item.terms) for item in sequence if isinstance(item, Generator)]
    dimension = problem.algebra.dimension
    if max(sizes, default=1) > 1:
        # The exponential of a sum need not lie in the ball, but that of each of its terms does.
        strings = (item.terms if isinstance(item, Generator) else [item.axis] for item in sequence)
        dimension = sum(part.dimension for part in classify(s for item in strings for s in item))
    return Bound((ohno_covering(sum(sizes), dimension, problem.observable.norm),))
