"""``lie_algebra``, which reads a circuit or a list of generators, and its ``LieAlgebra``."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import Operator, Pauli, PauliList, SparseObservable, SparsePauliOp

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import (
    Floats,
    GeneratorsLike,
    InputsLike,
    ObservableLike,
    StateLike,
)
from qiskit_magic_bounds.common.validation import as_list
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.dimension import DimensionRange, dimension_range
from qiskit_magic_bounds.lie.structure.ideals import Ideal
from qiskit_magic_bounds.lie.structure.queries import Output, Structure, blocking_channel
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit, refuse_qnode
from qiskit_magic_bounds.model.representation.generators import Generator, GeneratorSequence
from qiskit_magic_bounds.pauli.from_pennylane import is_pennylane_operator, wire_count
from qiskit_magic_bounds.pauli.from_qiskit import read_operator
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum, from_label, pack
from qiskit_magic_bounds.quantity import Kind


class _LazyName:
    """A field that is worked out when it is read, since a name can cost more than a dimension."""

    def __get__(self, algebra: LieAlgebra | None, owner: type) -> Any:
        if algebra is None:
            return None
        given = vars(algebra).get("name")
        structure = vars(algebra).get("_structure")
        return structure.name if given is None and structure else given

    def __set__(self, algebra: LieAlgebra, name: str | None) -> None:
        vars(algebra)["name"] = name


@dataclass(frozen=True)
class LieAlgebra:
    """A dynamical Lie algebra, or a range for its dimension.

    :func:`lie_algebra` gives one, and ``Report.dla`` holds one.

    Elements are written as Hermitian operators ``B``, which stand for ``iB``. For a circuit they
    act at its output, on its wires: the observable is as written, and the state is the circuit's at
    zero weights. The methods need an exact algebra that was not read from JSON.

    Attributes:
        dimension: The dimension, or the upper end of its range unless ``kind`` is ``"exact"``.
        lower: The lower end of the range.
        kind: ``"exact"`` or ``"upper"``.
        name: A name such as ``"u(1) + 2 su(8)"``, or ``None`` where it is not known.

    >>> from qiskit_magic_bounds import lie_algebra
    >>> algebra = lie_algebra(["IX", "IZ", "ZI"])
    >>> algebra.name, "IY" in algebra, algebra.purities("ZI")
    ('u(1) + su(2)', True, (4.0, 0.0))
    """

    dimension: int
    lower: int
    kind: Kind
    name: str | None = _LazyName()  # type: ignore[assignment]
    _structure: Any = field(default=None, compare=False, repr=False)

    def ideals(self) -> tuple[Ideal, ...]:
        """Split the algebra into a direct sum of its centre and its simple ideals.

        Returns:
            The centre, if there is one, and then the simple ideals from the smallest up. Their
            dimensions are exact.

        >>> lie_algebra(["IX", "IZ", "ZI"]).ideals()
        (Ideal(name='u(1)', dimension=1), Ideal(name='su(2)', dimension=3))
        """
        return self._known().ideals

    def basis(self, ideal: Ideal | None = None) -> list[SparsePauliOp]:
        """Give a basis of the algebra, or of one of its ideals.

        Args:
            ideal: One of :meth:`ideals`; by default the entire algebra.

        Returns:
            Hermitian operators whose vectors of Pauli coefficients are orthonormal, up to rounding.

        >>> sorted(str(element.paulis[0]) for element in lie_algebra(["X", "Z"]).basis())
        ['X', 'Y', 'Z']
        """
        return self._known().basis(ideal)

    def structure_constants(self) -> Floats:
        """Give the commutators of the elements ``B`` of :meth:`basis`, in that basis.

        Returns:
            The array ``f`` with ``[B_a, B_b] = i Σ_c f[a, b, c] B_c``, exact up to rounding.

        For one qubit, ``[Y, X] = −2iZ``:

        >>> algebra = lie_algebra(["X", "Y"])
        >>> [str(element.paulis[0]) for element in algebra.basis()]
        ['Y', 'X', 'Z']
        >>> float(algebra.structure_constants()[0, 1, 2])
        -2.0
        """
        return self._known().constants()

    def purities(self, thing: ObservableLike | StateLike) -> tuple[float, ...]:
        """Give the squared Hilbert-Schmidt norm of an operator's projection on each ideal.

        These purities of the state and the observable set the variance of a deep circuit's value.
        For the algebra of a circuit, pass the state that the entire circuit gives at zero weights.

        Args:
            thing: An observable, or a ``Statevector``, ``DensityMatrix`` or ``StabilizerState``.

        Returns:
            A number for each of :meth:`ideals`, exact up to rounding.

        The state ``|0⟩`` is ``(I + Z)/2``, whose part ``Z/2`` in ``su(2)`` has the squared norm
        1/2:

        >>> from qiskit.quantum_info import Statevector
        >>> lie_algebra(["X", "Z"]).purities(Statevector.from_label("0"))
        (0.5,)
        """
        return self._known().purities(thing)

    def __contains__(self, operator: ObservableLike) -> bool:
        """Tell whether ``H`` or ``i·H``, less its trace, lies in the algebra, up to rounding."""
        return self._known().contains(operator)

    def _known(self) -> Structure:
        if self.kind != "exact":
            raise MagicBoundsError(
                "Only a range is known for this algebra. Call lie_algebra() with a larger budget; "
                "for an evolution gate whose terms do not commute, with the generators; or, if "
                "rounding has broken a relation, in a basis with rational coefficients."
            )
        if self._structure is None:
            raise MagicBoundsError(
                "This record holds the algebra's size but not its generators. Call lie_algebra() "
                "on the circuit or the generators."
            )
        return self._structure


def record(
    found: DimensionRange, sequence: GeneratorSequence, num_qubits: int, work: float
) -> LieAlgebra:
    """Make the record of a sequence's algebra, which may spend ``work`` on each later question."""
    if any(isinstance(item, Generator) and item.loose for item in sequence):
        return LieAlgebra(found.upper, min(found.upper, 1), "upper")
    if found.lower < found.upper:
        return LieAlgebra(found.upper, found.lower, "upper")
    structure = Structure(sequence, num_qubits, found.upper, work)
    return LieAlgebra(found.upper, found.upper, "exact", found.name, structure)


def at_output(
    algebra: LieAlgebra, model: CircuitModel, positions: Sequence[int] | None
) -> LieAlgebra:
    """Move the algebra of ``model.generators`` from the front of the ansatz to the output.

    ``positions`` holds the wire on which each qubit as written ends, if the circuit has a layout.
    """
    fields = vars(algebra)  # reading the name as an attribute would work it out
    if fields["_structure"] is None:
        return algebra
    form = model.noiseless.form
    output = Output(form.frame, blocking_channel(form.ansatz), positions or range(form.num_qubits))
    return replace(algebra, name=fields["name"], _structure=fields["_structure"].at(output))


_LABEL = re.compile("[IXYZ]+")


def lie_algebra(
    thing: GeneratorsLike, *, inputs: InputsLike | None = None, budget: float | None = None
) -> LieAlgebra:
    """Give the dynamical Lie algebra of a circuit or of some generators.

    This is the span of the generators and all their nested commutators. A circuit's generators are
    those of its trainable gates, each moved to its output through the fixed gates after it.

    Pauli strings are classified, at any size. Sums are closed exactly, modulo a prime. Where
    rounding may have broken a relation among the coefficients, as for √3 in a spin matrix, the
    result is a range whose lower end holds with the relation. Identity terms are dropped.

    Args:
        thing: A circuit, or a list of generators, each written as ``H`` or as ``i·H``: labels,
            ``Pauli`` or ``SparsePauliOp`` objects, matrices, mappings from labels to
            coefficients, or PennyLane's operators, whose wire ``k`` is qubit ``k``.
        inputs: A circuit's inputs, as parameters, a vector or names; by default those named ``x``.
        budget: The work allowed for sums; 1e9 is about a second. Past it the result is a range.

    Returns:
        A :class:`LieAlgebra`. Its dimension is exact if ``kind`` is ``"exact"``, and otherwise an
        upper bound, with a lower bound in ``lower``.

    >>> lie_algebra(["XI", "IX", "ZZ", "YI", "IY"])
    LieAlgebra(dimension=15, lower=15, kind='exact', name='su(4)')
    >>> lie_algebra([{"XII": 1, "IXI": 1, "IIX": 1}, {"ZZI": 1, "IZZ": 1}]).name
    'u(1) + su(3)'
    """
    allowed = Budget.from_option(budget, costs.LIE_ALGEBRA)
    work = allowed.left
    refuse_qnode(thing)
    if isinstance(thing, QuantumCircuit):
        model = read_circuit(thing, inputs=inputs)
        sequence = model.generators
        algebra = record(dimension_range(sequence, allowed), sequence, model.num_qubits, work)
        return at_output(algebra, model, final_positions(thing.layout))
    if inputs is not None:
        raise MagicBoundsError("inputs= names parameters of a circuit. Leave it out for a list.")
    sequence, num_qubits = _read_generators(thing)
    return record(dimension_range(sequence, allowed), sequence, num_qubits, work)


def _read_generators(things: Any) -> tuple[GeneratorSequence, int]:
    if isinstance(things, PauliList):
        strings = zip(pack(things.x), pack(things.z), strict=True)
        return [Generator({s: 1.0}, (0,)) for s in strings if s != IDENTITY], things.num_qubits
    single = isinstance(things, str | Pauli | SparsePauliOp | SparseObservable | Operator | Mapping)
    listed = None if single or is_pennylane_operator(things) else as_list(things)
    if listed is None:
        raise MagicBoundsError(
            f"Expected a circuit or a list of generators, but got a {type(things).__name__}. "
            "Pass [operator] for one generator, or list(operator) for a sum's terms apart."
        )
    sequence: GeneratorSequence = []
    num_qubits = 0
    # PennyLane's operators have no width, so they take that of the others, or of their last wire.
    widths = [wire_count(thing) for thing in listed if is_pennylane_operator(thing)]
    others = [(j, thing) for j, thing in enumerate(listed) if not is_pennylane_operator(thing)]
    if widths and others:
        widths.append(_read_generator(others[0][1], others[0][0], 1)[1])
    least = max(widths, default=1)
    for index, thing in enumerate(listed):
        terms, width = _read_generator(thing, index, least)
        if index and width != num_qubits:
            raise MagicBoundsError(
                f"Generator {index} is on {width} qubits and generator 0 on {num_qubits}. "
                "Pad them with I to one width."
            )
        num_qubits = width
        terms.pop(IDENTITY, None)
        if terms:
            sequence.append(Generator(terms, (0,)))
    return sequence, num_qubits


def _read_generator(thing: Any, index: int, width: int) -> tuple[PauliSum, int]:
    if isinstance(thing, str) and _LABEL.fullmatch(thing):
        return {from_label(thing): 1.0}, len(thing)
    if isinstance(thing, Pauli):
        [x, z] = pack([thing.x, thing.z])  # type: ignore[arg-type]
        return {(x, z): 1.0}, thing.num_qubits
    return read_operator(thing, f"Generator {index}", generator=True, width=width)
