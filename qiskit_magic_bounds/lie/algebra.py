"""The record of a dynamical Lie algebra."""

from __future__ import annotations

from dataclasses import dataclass

from qiskit_magic_bounds.quantity import Kind


@dataclass(frozen=True)
class LieAlgebra:
    """A dynamical Lie algebra, or a range for its dimension.

    Attributes:
        dimension: The dimension, or the upper end of its range unless ``kind`` is ``"exact"``.
        lower: The lower end of the range.
        kind: ``"exact"`` or ``"upper"``.
        name: A name such as ``"u(1) + 2 su(8)"``, or ``None`` where it is not known.
    """

    dimension: int
    lower: int
    kind: Kind
    name: str | None = None
