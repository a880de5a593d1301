"""Carry bounds for simpler noise, or for none, over to a noisy model.

A noisy model is close to the one with its channels twirled. That is a mixture over Pauli errors,
most of which do no harm. So ``R ≤ p·R′ + excess``, where ``R′`` is the complexity of a simpler
model and the excess vanishes with the noise. The proofs are in ``docs/proofs/noise.md``.

A channel is its Pauli twirl, which is the diagonal of its transfer matrix, plus a remainder. A
string's *code* on a channel is as in ``transfer_matrices``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from qiskit.quantum_info import PTM, Choi

from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.bounds.sample_size import PowerLaw
from qiskit_magic_bounds.bounds.shared.cones import (
    Cone,
    middle_cone,
    orbit_curve,
    shape_scales,
    term_cones,
    too_wide_for_noise,
    whole_cone,
)
from qiskit_magic_bounds.common.costs import PYTHON_STEP
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.clifford_frame import Step, has_noise
from qiskit_magic_bounds.model.representation.gate_parts import (
    Channel,
    Evolution,
    Rotation,
    mean_diagonal,
)
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.model.representation.transfer_matrices import by_code, code_order
from qiskit_magic_bounds.pauli.span import Span
from qiskit_magic_bounds.pauli.strings import PauliString, anticommute, products, support
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.simulate.expectations import clusters

# These thresholds only choose which of several valid bounds get the data and the work.
# Probabilities that no error occurs:
_FAINT, _WEAK, _LIKELY = 0.9995, 0.99, 0.5
# Distances from Pauli noise, as fractions of the observable's size:
_NEARLY_PAULI, _FAR_FROM_PAULI = 0.02, 0.5
_NARROW_SPAN, _NOISY_QUBITS = 16, 6
# A curve with a constant keeps its factor as a float, which has to survive any rescaling.
_LARGEST_LOG2 = 12
_WITH_DATA = ("encoded_samples", "encoded_terms", "spectral")

# The Choi matrix of a wider channel is too costly to diagonalise.
_CHOI_SIZE = 4**3
_ROUNDED_UP = 1 + 1e-9


class Excess(NamedTuple):
    """A part of a model whose complexity is at most ``size``, and at most ``scale/√m``."""

    size: float
    scale: float

    def at(self, num_samples: int) -> float:
        """Give the lesser of the two bounds."""
        return min(self.size, self.scale * 2.0 ** (-math.log2(num_samples) / 2))


@dataclass(frozen=True, eq=False)
class Reduction:
    """The inequality ``R ≤ probability·R′ + excess``, for the complexity ``R′`` of ``problem``.

    Attributes:
        problem: A model that does not re-upload. It has no data if they are not worth the work.
        probability: The share of that model in the mixture.
        excess: The parts that make up the rest.
    """

    problem: Problem
    probability: float = 1.0
    excess: Sequence[Excess] = ()

    def carry(self, bound: Bound) -> Bound:
        """Turn a bound for the simpler model into one for the noisy model."""
        if self.probability == 1 and not self.excess:
            return bound
        count = self.problem.num_samples
        added = sum(part.at(count) for part in self.excess) if count else math.inf
        laws = [curve for curve in bound.curves if isinstance(curve, PowerLaw)]
        value = bound.value
        return Bound(
            tuple(dict.fromkeys(curve for law in laws for curve in self._curves(law))),
            None if value is None else Quantity.upper(self.probability * value.value + added),
            bound.failure,
            bound.notes,
        )

    def _curves(self, law: PowerLaw) -> Iterable[PowerLaw]:
        """Take each part's ``scale/√m``, or else its ``size`` where that is less at some ``m``."""
        assert law.exponent == 0.5
        own = law.log2_scale + math.log2(self.probability)
        for count in (math.inf, self.problem.num_samples or 1000):
            flat = [p.scale == math.inf or p.scale > p.size * count**0.5 for p in self.excess]
            floor = sum(part.size for part, f in zip(self.excess, flat, strict=True) if f)
            shift = sum(part.scale for part, f in zip(self.excess, flat, strict=True) if not f)
            shift += self.probability * law.shift
            log2 = float(np.logaddexp2(own, math.log2(shift))) if shift else own
            if not floor:
                yield PowerLaw(log2)
            elif log2 < _LARGEST_LOG2:
                yield PowerLaw(math.log2(floor), exponent=0.0, shift=2.0**log2)


@dataclass(frozen=True, eq=False)
class _Rewritten(CircuitModel):
    """A model with other steps. Only the steps and the frame of its ``form`` describe it."""

    rewritten: NormalForm

    @cached_property
    def form(self) -> NormalForm:
        """The steps as rewritten."""
        return self.rewritten


def least_bound(problem: Problem, theorem: Callable[[Problem], Bound]) -> Bound:
    """Apply a theorem to each of the ``reductions``, and keep the best of what they give."""
    bounds = [each.carry(theorem(each.problem)) for each in problem.fact(reductions)]
    return Bound.least(bounds)


def reductions(problem: Problem) -> list[Reduction]:
    """List the models to bound in place of this one, which is among them unless it re-uploads.

    Raises:
        NotApplicableError: If the circuit re-uploads, and not merely through its noise.
    """
    form = problem.model.form
    if problem.fact(too_wide_for_noise):
        return [Reduction(problem)]
    wide = has_noise(form.encoding) and _is_wide(problem)
    if not (wide or has_noise(form.ansatz)):
        problem.require_single_upload()
        return [Reduction(problem)]
    twirl = _Twirl(problem, with_encoding=wide)
    pauli, error = twirl.problem, twirl.error
    distance = sum(part.size for part in error) / (sum(cone.size for cone in twirl.cones) or 1.0)
    clean = twirl.least_probability(harmless_probability)
    noisy = form.reupload is not None or any(map(has_noise, twirl.live))
    faint = noisy and clean >= _FAINT and distance < _NEARLY_PAULI
    near = distance < _FAR_FROM_PAULI

    # Up to three models, each with whether it is worth the data: the twirled one, the noiseless
    # one, and the noisy one itself.
    found: list[tuple[Reduction, bool]] = []
    if near and not pauli.model.form.reupload:
        harmless = {step: harmless_probability(step, by) for step, by in twirl.tangled.items()}
        share = twirl.least_probability(lambda step: harmless.get(step, 1.0))
        if share >= _LIKELY:
            rest = twirl.any_errors(1 - share)
            found.append((Reduction(pauli, share, [*error, *rest]), not faint))
    gains = clean >= _WEAK or form.reupload or not all(map(_has_own_weights, twirl.live))
    if near and noisy and gains and clean >= _LIKELY:
        quiet = _without_noise(problem, twirl.twirls)
        if not quiet.model.form.reupload:
            found.append((Reduction(quiet, clean, [*error, *twirl.any_errors(1 - clean)]), True))
    if pauli is not problem and not form.reupload:
        narrow = len(problem.cone[1]) <= _NARROW_SPAN and not wide
        found.append((Reduction(problem), not found or (narrow and distance > _NEARLY_PAULI)))
    if not found:
        problem.require_single_upload()
    return _share_work(found)


class _Twirl:
    """A model with the channels of its ansatz twirled, and perhaps those of its encoding.

    Attributes:
        twirls: What each of those parts' steps becomes.
        tangled: The twirls that input gates cross or take along, with the axes that cross each.
        problem: The twirled model, in which those gates have moved into the encoding.
        cones: The terms, apart if that can be afforded, with their cones under the true noise.
        live: For each of those, the twirled steps that can change it.
        error: A bound on the complexity of what twirling leaves out.
    """

    def __init__(self, problem: Problem, *, with_encoding: bool) -> None:
        form = problem.model.form
        early = [twirled(step) for step in form.encoding] if with_encoding else []
        late = [twirled(step) for step in form.ansatz]
        self.twirls = dict(
            zip([*form.encoding[: len(early)], *form.ansatz], early + late, strict=True)
        )
        originals = self._originals = {
            new: old for old, new in self.twirls.items() if new is not old
        }
        moved, self.tangled = _untangle(late) if form.reupload else ({}, {})
        self.problem = problem
        if originals or moved:
            encoding = [*(early or form.encoding), *moved]
            self.problem = _with_steps(problem, encoding, [s for s in late if s not in moved])
        cones = problem.fact(term_cones)
        self.cones = [whole_cone(problem)] if cones is None else cones

        # The remainders of these twirls depend on the inputs, so they do not average out.
        self._crossed: Collection[Step] = (
            originals if self.problem.model.form.reupload else self.tangled
        )
        self._reuploads = form.reupload is not None
        count = problem.num_samples or 1000
        self.live: list[list[Step]] = []
        self.error: list[Excess] = []
        for cone in self.cones:
            own = [self.twirls[step] for step in cone.steps]
            live, span = string_cone(own, cone.terms)
            before = string_cone(early, span.basis)[0]
            self.live.append(before + live)
            ways = self._ansatz_error(cone, own, live, span)
            self.error += min(ways, key=lambda parts: sum(part.at(count) for part in parts))
            distance = sum(left.norm for *_, left in _remainders(span.basis, before, originals))
            if size := cone.size * distance:  # what twirling the encoding leaves out
                scale = math.inf if form.reupload else size * self._root(cone)
                self.error.append(Excess(size, scale))

    def _ansatz_error(
        self, cone: Cone, twirls: list[Step], live: list[Step], whole: Span
    ) -> list[list[Excess]]:
        """Bound what twirling a cone leaves out: all at once, and perhaps order by order.

        ``twirls`` are the cone's steps, twirled. Of those, ``live`` change it, within ``whole``.
        """
        channels = {step: self._originals[step] for step in live if step in self._originals}
        if not channels:
            return [[]]
        root = math.inf if self._reuploads else _root_dimension(cone.span)
        norms = {s: remainder(self._originals[s]).norm for s in twirls if s in self._originals}
        sums = [0.0, *accumulate(norms[step] for step in channels)]
        work = self.problem.work["twirl"] / len(self.cones)
        if len(channels) * len(twirls) * 10 * PYTHON_STEP > work:
            total = cone.size * sums[-1]
            return [[Excess(total, total * root)] if total else []]
        before = dict(zip(channels, sums, strict=False))
        length, dimension = math.hypot(*cone.terms.values()), _root_dimension(whole)
        first, second = [], 0.0
        for here, span, left in _remainders(cone.terms, twirls, channels):
            if not left.norm:
                continue
            step = twirls[here]
            shifts = list(map(products(step.axes).__getitem__, left.shifts))
            others, reach = before[step], dimension
            if len(span) == 1 or not all(shift in span for shift in shifts):
                # The images have a cone of their own. Those of one string are known: that of Z
                # under a readout error is I.
                (x, z), *more = span.basis
                images = [*span.basis, *shifts] if more else [(x ^ a, z ^ b) for a, b in shifts]
                earlier, reached = string_cone(twirls[:here], images)
                others, reach = sum(norms.get(s, 0.0) for s in earlier), _root_dimension(reached)
            scale = math.inf if step in self._crossed else length * left.length * reach
            first.append(Excess(cone.size * left.norm, scale))
            second += cone.size * left.norm * others
        if not (total := sum(part.size for part in first)):
            return [[]]
        return [
            [Excess(total, total * root)],
            [*first, Excess(second, second * root if second else 0)],
        ]

    def least_probability(self, probability: Callable[[Step], float]) -> float:
        """Give the least probability, over the cones, that none of a cone's channels does harm."""
        channels = [[s for s in steps if isinstance(s.part, Channel)] for steps in self.live]
        known = {step: probability(step) for step in {step for own in channels for step in own}}
        return min((math.prod(map(known.__getitem__, own)) for own in channels), default=1.0)

    def any_errors(self, share: float) -> list[Excess]:
        """Bound ``share`` times a sum in which each term has Pauli errors of its own."""
        if share <= 0:
            return []
        constant = share * abs(self.problem.constant)
        parts = [Excess(share * c.size, share * c.size * self._root(c)) for c in self.cones]
        return [*parts, Excess(constant, constant)]

    def _root(self, cone: Cone) -> float:
        """Bound ``R·√m`` for the terms at size 1, in any states and with any Pauli errors."""
        log2 = max(self._log2_roots.get(string, math.inf) for string in cone.terms)
        return 2.0**log2 if log2 < 500 else math.inf

    @cached_property
    def _log2_roots(self) -> dict[PauliString, float]:
        problem = self.problem
        if problem.model.form.reupload:
            return {}
        if problem.fact(term_cones) is None:
            log2 = problem.fact(orbit_curve).log2_scale - math.log2(whole_cone(problem).size)
            return dict.fromkeys(problem.measured, log2) if len(self.cones) == 1 else {}
        scales = problem.fact(shape_scales).items()
        return {member.string: log2 for shape, log2 in scales for member in shape.members}


def _is_wide(problem: Problem) -> bool:
    """Tell whether a term depends on more entangled qubits than can be simulated with noise."""
    if not whole_cone(problem).terms:
        return False
    cone = problem.fact(middle_cone)
    span = string_cone([twirled(step) for step in cone.steps], cone.terms)[1]
    parts = clusters(string_cone(problem.model.form.encoding, span.basis)[0])
    return any(wires.bit_count() > _NOISY_QUBITS and has_noise(steps) for wires, steps in parts)


def _share_work(found: list[tuple[Reduction, bool]]) -> list[Reduction]:
    """Divide the work and the probability of failure among those that are worth the data."""
    if not any(worth for _, worth in found):
        found = [(each, True) for each, _ in found]
    count = sum(worth for _, worth in found)
    shared = []
    for each, worth in found:
        problem = each.problem
        if not worth:
            problem = replace(problem, data=None)
        elif count > 1:
            work = {**problem.work, **{part: problem.work[part] / count for part in _WITH_DATA}}
            problem = replace(problem, work=work, risk=problem.risk / count)
        shared.append(replace(each, problem=problem))
    return shared


def _untangle(steps: Sequence[Step]) -> tuple[dict[Step, None], dict[Step, list[PauliString]]]:
    """Find the steps that only Pauli noise keeps from the encoding.

    Also give the channels that are moved, and those that are crossed, the latter with the axes of
    the rotations that cross them.
    """
    moved: dict[Step, None] = {}
    tangled: dict[Step, list[PauliString]] = {}
    span, waiting = Span(), []
    last = max(j for j, step in enumerate(steps) if step.uploads)
    for step in steps[: last + 1]:
        noise = isinstance(step.part, Channel)
        if step.trainable or not all(map(span.commutes, step.axes)):
            if noise:
                waiting.append((step, Span(step.axes)))
            elif step.uploads:
                break
            else:
                for axis in step.axes:
                    span.add(axis)
            continue
        moved[step] = None
        if noise:
            tangled[step] = []
        for channel, wires in waiting:
            if not all(map(wires.commutes, step.axes)):
                tangled.setdefault(channel, []).extend(() if noise else step.axes)
    return moved, tangled


def _with_steps(problem: Problem, encoding: list[Step], ansatz: list[Step]) -> Problem:
    model = problem.model
    reupload = next((step for step in ansatz if step.uploads), None)
    form = replace(model.form, encoding=encoding, ansatz=ansatz, reupload=reupload)
    arguments = model.num_qubits, model.parameters, model.gates, model.layer_mode, model.noise
    return replace(problem, model=_Rewritten(*arguments, form))


def _without_noise(problem: Problem, steps: Iterable[Step]) -> Problem:
    """Take out the channels among ``steps``. Fixed rotations that they held apart then cancel."""
    noise = {step.part for step in steps if isinstance(step.part, Channel)}
    gates = []
    for gate in problem.model.form.gates:
        parts = tuple(part for part in gate.parts if part not in noise)
        if len(parts) == len(gate.parts):
            gates.append(gate)
        elif parts:
            gates.append(gate.with_parts(parts))
    return replace(problem, model=replace(problem.model, gates=gates))


def _has_own_weights(steps: Sequence[Step]) -> bool:
    """Tell whether each gate has a weight of its own, so that Pauli noise loosens no bound."""
    parts = (step.part for step in steps if not step.uploads)
    angles = [part.angle for part in parts if isinstance(part, Rotation | Evolution)]
    weights = [weight for angle in angles for weight in angle.weights]
    return len(set(weights)) == len(weights) and all(angle.trainable for angle in angles)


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


def _remainders(
    strings: Iterable[PauliString], steps: Sequence[Step], originals: Mapping[Step, Step]
) -> Iterator[tuple[int, Span, Remainder]]:
    """Carry strings back; give each of the ``originals``' place, the span there, and remainder."""
    span, end = Span(strings), len(steps)
    for here in reversed(range(len(steps))):
        if steps[here] in originals:
            span, end = string_cone(steps[here:end], span)[1], here
            yield here, span, remainder(originals[steps[here]], span.basis)


def _root_dimension(span: Span) -> float:
    """Give ``√d``, where ``d`` is the dimension on which the span acts faithfully."""
    qubits = sum(span.signature())
    return 2.0 ** (qubits / 2) if qubits < 1000 else math.inf
