"""The sines and cosines that can occur in a model, found by backward propagation.

The basis functions are products with one factor ``cos(k·t)`` or ``sin(k·t)`` for each coordinate.
A set of them is a boolean array with an axis for each coordinate, which lists the cosines for
``k = 0, …, degree`` and then the sines.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.bounds.fourier.input_angles import InputAngle, InputRotation, degree
from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Evolution
from qiskit_magic_bounds.pauli.strings import PauliString
from qiskit_magic_bounds.simulate.backends.pauli_propagation import propagate
from qiskit_magic_bounds.simulate.backends.program import PlaneRotations, SparseExponential

FourierBasis = NDArray[np.bool_]


def box(coordinates: Sequence[InputAngle]) -> tuple[int, ...]:
    """Give the shape of the boolean array that holds a set of basis functions."""
    return tuple(2 * degree(coordinate) + 2 for coordinate in coordinates)


def whole_basis(coordinates: Sequence[InputAngle]) -> FourierBasis:
    """Give every function up to the degree of each coordinate."""
    basis = np.ones(box(coordinates), bool)
    for axis, size in enumerate(basis.shape):
        basis.swapaxes(0, axis)[size // 2] = False  # sin 0
    return basis


def pruned_basis(
    steps: Sequence[Step],
    strings: Sequence[PauliString],
    coordinates: Sequence[InputAngle],
    budget: Budget,
) -> FourierBasis:
    """Give the functions that occur in the expectations of ``strings`` after ``steps``.

    Each string of the propagated observable carries the set that its coefficient can hold.
    """
    shape = box(coordinates)
    if not budget.affords(CALL_WORK * (2 * len(steps) + 4 * len({step.axes for step in steps}))):
        raise OverBudgetError
    program, reached = propagate(list(map(_with_all_terms, steps)), strings, budget)
    require_memory(program.size * math.prod(shape))
    budget.spend(program.work * math.prod(shape) / 8 + 2 * CALL_WORK * len(program.operations))
    uses = {use.angle: (j + 1, use) for j, found in enumerate(coordinates) for use in found}
    sets = np.zeros((program.size, *shape), bool)
    rows = sets.reshape(program.size, -1)
    rows[: len(strings), 0] = True
    for operation in program.operations:
        if isinstance(operation, PlaneRotations):
            first, second = sets[operation.first], sets[operation.second]
            if operation.angle in uses:
                pair = _upload(first, second, *uses[operation.angle])
            else:
                pair = (first | second,) * 2
            sets[operation.first], sets[operation.second] = pair
        elif isinstance(operation, SparseExponential):
            links, before = operation.generator != 0, -1
            while before < (before := int(np.count_nonzero(rows))):
                budget.spend(links.nnz * rows.shape[1])
                rows[: links.shape[0]] |= links @ rows[: links.shape[0]]
        else:
            links = operation.matrix != 0
            rows[: links.shape[0]] = links @ rows[: links.shape[1]]
    return np.asarray(sets[[not x for x, _ in reached]].any(axis=0))


def num_exponentials(basis: FourierBasis) -> int:
    """Count the functions ``exp(i·ω·t)`` that the basis needs."""
    counts = basis.astype(np.int64)
    for _ in range(basis.ndim):
        cosines, sines = np.split(counts, 2)
        counts = np.moveaxis(cosines | sines, 0, -1)
    for _ in range(basis.ndim):
        counts = 2 * counts.sum(axis=0) - counts[0]
    return int(counts)


def basis_values(basis: FourierBasis, points: Floats) -> Floats:
    """Evaluate the functions, scaled to be orthonormal on the torus, with a row for each point."""
    values = np.ones((len(points), np.count_nonzero(basis)))
    for column, indices, size in zip(points.T, np.argwhere(basis).T, basis.shape, strict=True):
        values *= axis_values(column, size)[:, indices]
    return values


def axis_values(angles: Floats, size: int) -> Floats:
    """Evaluate the ``size`` orthonormal factors of one coordinate."""
    # Reducing through the sine and cosine is exact for large angles too.
    phases = np.outer(np.arctan2(np.sin(angles), np.cos(angles)), np.arange(size // 2))
    table = math.sqrt(2) * np.hstack((np.cos(phases), np.sin(phases)))
    table[:, 0] = 1
    return table


def _with_all_terms(step: Step) -> Step:
    """Give every term of an evolution the coefficient 1.

    A product formula applies even the terms that cancel in the sum, so none may be dropped.
    """
    if not isinstance(step.part, Evolution):
        return step
    return replace(step, part=replace(step.part, terms=dict.fromkeys(step.part.terms, 1.0)))


def _upload(
    first: FourierBasis, second: FourierBasis, axis: int, use: InputRotation
) -> tuple[FourierBasis, FourierBasis]:
    """Update the basis functions of two strings that a rotation by an input angle mixes.

    Each string keeps its own functions times the cosine, and gets its partner's times the sine.
    """
    half = first.shape[axis] // 2

    def times_cosine(sets: FourierBasis) -> FourierBasis:
        k, shift = np.arange(half), abs(use.multiple)
        below = np.tile(np.abs(k - shift), 2) + np.repeat([0, half], half)
        inside = np.tile(k + shift < half, 2)
        above = np.where(inside, np.arange(2 * half) + shift, half)  # sin 0 is never in a set
        return sets.take(below, axis) | sets.take(above, axis)

    if use.shifted:
        kept = (times_cosine(first | second),) * 2
    else:
        kept = times_cosine(first), times_cosine(second)
    # A sine shifts frequencies as a cosine does, and turns each of the two into the other.
    pair = kept[0] | np.roll(kept[1], half, axis), kept[1] | np.roll(kept[0], half, axis)
    for sets in pair:
        sets.swapaxes(0, axis)[half] = False
    return pair
