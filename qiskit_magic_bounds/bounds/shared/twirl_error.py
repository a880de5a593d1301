"""The complexity of the difference between a noisy model and the one with its channels twirled.

The proofs are in ``docs/proofs/noise.md``.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from qiskit_magic_bounds.bounds.shared.pauli_twirl import remainder
from qiskit_magic_bounds.bounds.shared.term_cones import Cone
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.model.representation.clifford_frame import Step
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, products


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
