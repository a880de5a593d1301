"""The generators of a circuit, in the form in which its Lie algebra is computed."""

from __future__ import annotations

from dataclasses import dataclass

from qiskit_magic_bounds.pauli.strings import PauliString, PauliSum


@dataclass(slots=True, eq=False)
class FixedRotation:
    """``exp(−i·angle·axis/2)``, at an angle that is not Clifford."""

    axis: PauliString
    angle: float


@dataclass(slots=True, eq=False)
class Generator:
    """The generator of one free angle, dressed through all Clifford gates before it.

    Attributes:
        terms: A sum of commuting strings, without the identity.
        layers: The layers, counted from 0, that hold one of its gates.
        loose: Whether it is one term of an evolution whose terms do not commute. The algebra is
            then only known to lie inside the one computed.
    """

    terms: PauliSum
    layers: tuple[int, ...]
    loose: bool = False


#: Generators and fixed rotations in the order in which they act. A generator ``G`` that comes
#: after the fixed rotations ``R₁, …, Rₖ`` is dressed to ``R₁† ⋯ Rₖ† G Rₖ ⋯ R₁``.
GeneratorSequence = list[Generator | FixedRotation]
