"""A channel as its Pauli twirl and a remainder, and the complexity that the remainders add.

The twirl is the diagonal of the channel's transfer matrix. A string's *code* on a channel is as in
``transfer_matrices``. The proofs are in ``docs/proofs/noise.md``.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import PTM, Choi

from qiskit_magic_bounds.bounds.shared.term_cones import Cone
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.gate_parts import Channel, mean_diagonal
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.model.representation.transfer_matrices import by_code, code_order
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, products, support

# The Choi matrix of a wider channel is too costly to diagonalise.
_CHOI_SIZE = 4**3
_ROUNDED_UP = 1 + 1e-9


@dataclass(frozen=True)
class Remainder:
    """What a channel does beyond its twirl, to the observables whose codes lie in some subgroup.

    Attributes:
        norm: The most that it multiplies the operator norm by, with any other qubits beside it.
        length: The most that it multiplies ``‖α‖₂`` by.
        shifts: The codes by which it can multiply a string.
    """

    norm: float
    length: float
    shifts: tuple[int, ...]


def twirled(step: Step) -> Step:
    """Replace a channel by its Pauli twirl, and leave any other step as it is."""
    if not isinstance(step.part, Channel) or step.part.pauli:
        return step
    return Step(step.part.fact(_twirl).on(step.part.qubits), step.gate, step.axes, step.signs)


def _twirl(matrix: Floats) -> Channel:
    return Channel((), np.diag(matrix.diagonal()))


def harmless_probability(step: Step, kept: Iterable[PauliString] | None = None) -> float:
    """Give the probability that the twirl's error commutes with ``kept``, or else that it is ``I``.

    It is the mean of the twirl's eigenvalues over the group that those strings generate.
    """
    assert isinstance(step.part, Channel)
    if kept is None:
        return step.part.fidelity
    codes = _subgroup(kept, step.axes)
    return mean_diagonal(step.part.matrix, code_order(len(step.part.matrix))[codes])


def remainder(step: Step, strings: Iterable[PauliString] | None = None) -> Remainder:
    """Measure a channel's remainder on all products of ``strings``, or else on any observable."""
    assert isinstance(step.part, Channel)
    size = len(step.part.matrix)
    codes = range(size) if strings is None else _subgroup(strings, step.axes)
    return _remainder(step.part.fact(_as_bytes), size, tuple(codes))


def _as_bytes(matrix: Floats) -> bytes:
    return matrix.astype(float).tobytes()


@lru_cache(maxsize=4096)
def _remainder(entries: bytes, size: int, codes: tuple[int, ...]) -> Remainder:
    whole = np.frombuffer(entries).reshape(size, size) * (1 - np.eye(size))
    seen = whole * np.isin(code_order(size), codes)[:, None]
    rows, columns = np.nonzero(by_code(seen))
    if not len(rows):
        return Remainder(0.0, 0.0, ())
    norm = min(2.0, diamond_bound(seen), diamond_bound(whole))
    length = float(np.linalg.norm(seen, 2)) * _ROUNDED_UP
    return Remainder(norm, length, tuple(np.unique(rows ^ columns).tolist()))


def diamond_bound(matrix: Floats) -> float:
    """Bound the diamond norm of the map with this real transfer matrix, by ``‖Tr_out |J|‖``.

    >>> damping = np.zeros((4, 4))
    >>> damping[3, 0] = 0.1  # what amplitude damping of 0.1 adds to its twirl
    >>> round(diamond_bound(damping), 6)
    0.1
    """
    total = float(np.abs(matrix).sum())
    if len(matrix) <= _CHOI_SIZE:
        values, vectors = np.linalg.eigh(Choi(PTM(matrix / total)).data)
        side = round(len(matrix) ** 0.5)
        absolute = ((vectors * np.abs(values)) @ vectors.conj().T).reshape((side,) * 4)
        total *= min(1.0, float(np.linalg.eigvalsh(np.einsum("iaja->ij", absolute))[-1]))
    return total * _ROUNDED_UP


def _subgroup(strings: Iterable[PauliString], axes: Sequence[PauliString]) -> list[int]:
    """List the codes that products of the strings have on the channel with these dressed axes."""
    wires, codes = support(axes), {0}
    for string in strings:
        if (string[0] | string[1]) & wires:
            code = sum([anticommute(string, axis) << (j ^ 1) for j, axis in enumerate(axes)])
            codes |= {code ^ other for other in codes}
            if len(codes) == 1 << len(axes):
                break
    return sorted(codes)


class Excess(NamedTuple):
    """A part of a model whose complexity is at most ``size``, and at most ``scale/√m``."""

    size: float
    scale: float

    def at(self, num_samples: int) -> float:
        """Give the lesser of the two bounds."""
        return min(self.size, self.scale * 2.0 ** (-math.log2(num_samples) / 2))


def twirl_error(
    cone: Cone,
    twirls: Sequence[Step],
    originals: Mapping[Step, Step],
    tangled: Collection[Step] | None,
    work: float,
) -> list[list[Excess]]:
    """Bound the complexity of what twirling leaves out, in one or two ways, each a sum of parts.

    Args:
        cone: Some terms, with their light cone under the true noise.
        twirls: The steps of that cone, twirled.
        originals: The channel behind each twirl that differs from it.
        tangled: The twirls that an input's gate has to cross, or that go into the encoding with it.
            It is ``None`` if the circuit does not re-upload.
        work: The work that the finer way may take.
    """
    live, whole = string_cone(twirls, cone.terms)
    root = _root_dimension(cone.span) if tangled is None else math.inf
    channels = [step for step in live if step in originals]
    if len(channels) * len(twirls) * 10 * PYTHON_STEP > work:
        total = cone.size * sum(remainder(originals[step]).norm for step in channels)
        return [[Excess(total, total * root)] if total else []]
    position = {step: j for j, step in enumerate(twirls)}
    norms = {step: remainder(originals[step]).norm for step in twirls if step in originals}
    length = math.hypot(*cone.terms.values())
    first: list[Excess] = []
    second, span, end = 0.0, Span(cone.terms), len(twirls)
    before = dict(
        zip(channels, accumulate(map(norms.__getitem__, channels), initial=0.0), strict=False)
    )
    dimension = _root_dimension(whole)
    for step in reversed(channels):
        here = position[step]
        span, end = string_cone(twirls[here:end], span)[1], here
        if not (left := remainder(originals[step], span.basis)).norm:
            continue
        shifts = list(map(products(step.axes).__getitem__, left.shifts))
        shifts = [shift for shift in shifts if len(span) == 1 or shift not in span]
        others, reach = before[step], dimension
        if shifts:  # or else the images have the same cone as the observable
            if len(span) == 1:  # so the images are known: that of Z under a readout error is I
                ((x, z),) = span.basis
                images = Span((x ^ a, z ^ b) for a, b in shifts)
            else:
                images = span.copy()
                for shift in shifts:
                    images.add(shift)
            earlier, images = string_cone(twirls[:here], images)
            others, reach = sum(norms.get(s, 0.0) for s in earlier), _root_dimension(images)
        scale = math.inf if step in (tangled or ()) else length * left.length * reach
        first.append(Excess(cone.size * left.norm, scale))
        second += cone.size * left.norm * others
    if not (total := sum(part.size for part in first)):
        return [[]]
    return [[Excess(total, total * root)], [*first, Excess(second, second * root if second else 0)]]


def twirl_distance(
    strings: Sequence[PauliString], live: Sequence[Step], originals: Mapping[Step, Step]
) -> float:
    """Bound how far twirling moves an observable of norm 1 that is made of products of ``strings``.

    Args:
        strings: The strings.
        live: The twirled steps in their light cone.
        originals: The channel behind each twirl that differs from it.
    """
    total, end, span = 0.0, len(live), Span(strings)
    for here in reversed(range(len(live))):
        if live[here] in originals:
            span, end = string_cone(live[here:end], span)[1], here
            total += remainder(originals[live[here]], span.basis).norm
    return total


def _root_dimension(span: Span) -> float:
    """Give ``√d``, where ``d`` is the dimension on which the span acts faithfully."""
    qubits = sum(span.signature())
    return 2.0 ** (qubits / 2) if qubits < 1000 else math.inf
