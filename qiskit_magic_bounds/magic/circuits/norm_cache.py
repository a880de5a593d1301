"""The norm of any sequence of parts: a gate, a layer or an entire circuit.

The parts are split into tensor factors, whose norms multiply. Circuits repeat a few small factors
many times, so each is measured once.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.magic.circuits.path_vector import MAX_WIDTH
from qiskit_magic_bounds.magic.circuits.row_norms import (
    SUPPORT_WIDTH,
    Angles,
    bounded_rows,
    exact_rows,
    transfer_matrices,
)
from qiskit_magic_bounds.magic.circuits.tensor_factors import (
    TensorFactor,
    by_wires,
    local_steps,
    split,
    strip,
    structure,
)
from qiskit_magic_bounds.magic.group_norm import (
    Norm,
    Orders,
    cap,
    from_rows,
    row_norms,
    tensor,
)
from qiskit_magic_bounds.model.array_expressions import EXPRESSION_ERRORS
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.representation.gate_parts import (
    CLIFFORD_KINDS,
    Channel,
    GatePart,
    LoweredGate,
    Rotation,
)

#: A tensor factor as it was first met, perhaps with other angles and other noise; the parts from
#: which it was cut here; the part behind each of its steps; and the numbers in their channels.
PlacedFactor = tuple[TensorFactor, list[GatePart], list[GatePart], tuple[bytes, ...]]
#: All that decides a factor's norm: its shape, its angles and its noise.
_Key = tuple[TensorFactor, Angles, tuple[bytes, ...]]

# Factors this narrow take a constant time for each step, so they need no budget.
_NARROW = 2
# The share of the budget that may go into tightening what stays an upper bound anyway.
_TIGHTENING = 1 / 24
# Past this rank, a bound is not tightened if its noise, and its distance in bits from the norm
# without noise, are both this faint.
_WIDE_RANK, _FAINT = 8, 0.05


def parts_of(gates: Iterable[LoweredGate]) -> list[GatePart]:
    """List what the gates do, in order."""
    return [part for gate in gates for part in gate.parts]


def require_unital(gates: Iterable[LoweredGate]) -> None:
    """Refuse gates that hold a channel that is not unital."""
    for gate in gates:
        for part in gate.parts:
            if isinstance(part, Channel) and not part.unital:
                what = f"The noise on '{gate.name}'" if gate.noise else f"'{gate.name}'"
                raise MagicBoundsError(
                    f"{what} on qubits {list(gate.qubits)} is not unital: it does not keep the "
                    "identity, so it has no unital norm. Pass unital=False."
                )


class NormCache:
    """Measures parts of one circuit within a budget, and remembers the factors that it has seen."""

    def __init__(self, work: float) -> None:
        self._work = work
        self._shapes: dict[Hashable, list[TensorFactor]] = {}
        self.assign(None, None)

    def assign(self, parameters: Parameters | None, weights: Floats | None) -> None:
        """Start again with the full budget, at these weights or with all of them free."""
        self._parameters = parameters
        self._weights = None if weights is None else weights.tolist()
        self.budget, self.tightening = Budget(self._work), Budget(self._work * _TIGHTENING)
        self._known: dict[Orders, dict[_Key, Norm]] = {}

    def angle(self, part: GatePart) -> float | None:
        """Give a part's angle; 0 for a channel, and ``None`` where it is free."""
        if not isinstance(part, Rotation):
            return 0.0 if isinstance(part, Channel) else None
        angle, weights = part.angle, self._weights
        if weights is None or angle.inputs:
            return None if angle.slopes or angle.rest is not None else angle.offset
        value = angle.offset + sum([slope * weights[j] for j, slope in angle.slopes])
        if angle.rest is not None:
            assert self._parameters is not None
            named = {self._parameters.weights[j]: weights[j] for j in angle.nonlinear}
            try:
                value += angle.scale * float(angle.rest.bind_all(named))
            except EXPRESSION_ERRORS:
                value = math.nan
        if not math.isfinite(value):
            raise MagicBoundsError(
                f"At these weights the angle of the gate on qubits {list(part.qubits)} is not a "
                "finite real number. Pass weights at which it is defined."
            )
        return value

    def cut(self, parts: Sequence[GatePart]) -> list[PlacedFactor]:
        """Cut parts into tensor factors. The result serves for all weights and orders."""
        pieces = []
        for group in by_wires(strip(parts)):
            key = structure(group)
            if (shapes := self._shapes.get(key)) is None:
                shapes = self._shapes[key] = split(local_steps(group))
            slots = [part for part in group if type(part) not in CLIFFORD_KINDS]
            for shape in shapes:
                steps = slots if len(shapes) == 1 else [slots[step.slot] for step in shape.steps]
                noise = [part.fact(np.ndarray.tobytes) for part in steps if type(part) is Channel]
                pieces.append((shape, group, steps, tuple(noise)))
        return pieces

    def norms(self, cuts: Sequence[list[PlacedFactor]], orders: Orders, rank: int) -> list[Norm]:
        """Give the norm of each of the ``cuts``, as a channel on ``rank / 2`` qubits."""
        known = self._known.setdefault(orders, {})
        keys = [
            [(shape, tuple(map(self.angle, steps)), noise) for shape, _, steps, noise in cut]
            for cut in cuts
        ]
        batches: dict[Hashable, dict[_Key, list[GatePart]]] = {}
        for cut, line in zip(cuts, keys, strict=True):
            # With one free angle the result is a bound, however much goes into other factors.
            budget = self.tightening if any(None in key[1] for key in line) else self.budget
            for piece, key in zip(cut, line, strict=True):
                if key in known:
                    continue
                (shape, angles, _), steps = key, piece[2]
                if len(steps) == 1 and isinstance(part := steps[0], Channel):
                    known[key] = from_rows(row_norms(part.matrix, orders.p), orders, True)[0]
                elif orders.q == math.inf and set(angles) == {None} and shape.fills_a_row:
                    known[key] = Norm(cap(shape.entries, orders.p), shape.rank, False)
                elif _narrow(shape) and None not in angles:
                    batches.setdefault(shape, {})[key] = steps
                elif _narrow(shape) and orders.p < 2:
                    batches.setdefault((shape, angles), {})[key] = steps
                else:
                    known[key] = self._measure(piece, angles, orders, budget)
        for batch in batches.values():
            known.update(zip(batch, _narrow_norms(batch, orders), strict=True))
        return [tensor([known[key] for key in line], orders, rank) for line in keys]

    def norm(self, parts: Sequence[GatePart], orders: Orders, rank: int) -> Norm:
        """Give the norm of parts as one channel on ``rank / 2`` qubits."""
        return self.norms([self.cut(parts)], orders, rank)[0]

    def _measure(self, piece: PlacedFactor, angles: Angles, orders: Orders, budget: Budget) -> Norm:
        block, group, steps, _ = piece
        fixed = [angle for angle in angles if angle is not None]
        given = len(fixed) == len(angles)
        p, q, unital = orders
        if (p == 2 and block.unitary) or (p >= 2 and q == math.inf and not unital):
            return Norm(0.0, block.rank, given)  # Lemma 11
        own = set(steps)
        parts = [part for part in group if part in own or type(part) in CLIFFORD_KINDS]
        loose = cache(lambda: self._loose_norm(block, parts, orders))
        if budget is self.tightening and block.rank > _WIDE_RANK and _faintly_noisy(steps):
            # The noise makes the factor wide, so following it would take long and gain little.
            quiet = [part for part in parts if not isinstance(part, Channel)]
            if loose().log2 <= self.norm(quiet, orders, block.rank).log2 + _FAINT:
                return loose()
        if block.rank > 2 * MAX_WIDTH or block.width > MAX_WIDTH:
            return loose()
        ops = block.ops_for([steps])
        if given:
            with suppress(OverBudgetError):
                return from_rows(exact_rows(block, ops, fixed, p, budget), orders, True)[0]
        with suppress(OverBudgetError):
            budget = Budget(math.inf) if _narrow(block) else self.tightening
            found = from_rows(bounded_rows(block, ops, angles, p, budget), orders, False)[0]
            if block.width < SUPPORT_WIDTH:
                return found
            return found if found.log2 <= tensor([loose()], orders, found.rank).log2 else loose()
        return loose()

    def _loose_norm(self, block: TensorFactor, parts: list[GatePart], orders: Orders) -> Norm:
        """Bound the norm of a factor of any width, by the largest rows of a few parts at a time."""
        p, most = orders.p, cap(block.entries, orders.p)
        # The largest rows overstate a mean, so first drop noise that can only shrink entries.
        if orders.q < math.inf and len(inner := strip(parts, pauli_noise=True)) < len(strip(parts)):
            return self.norm(inner, orders, block.rank)._replace(exact=False)
        log2, clusters = most, _clusters(strip(parts))
        if p < 2 and len(clusters) > 1:
            # Products hold up to p = 1. From there to p = 2, where all norms are 1, we interpolate.
            log2, share, done = 0.0, min(2 / p - 1, 1.0), 0
            while done < len(clusters) and log2 < most:  # no norm is below 1, that of its row I
                count = 2 + int(done * (most - log2) / max(log2, 0.1))  # enough to reach the cap
                cuts = list(map(self.cut, clusters[done : done + count]))
                norms = self.norms(cuts, Orders(min(p, 1.0), math.inf), 0)
                log2, done = log2 + share * math.fsum(norm.log2 for norm in norms), done + count
        return Norm(min(log2, most), block.rank, False)


def _narrow(block: TensorFactor) -> bool:
    return block.rank <= 2 * _NARROW and block.width <= _NARROW


def _narrow_norms(batch: dict[_Key, list[GatePart]], orders: Orders) -> list[Norm]:
    """Measure factors of one shape together. Their angles are all given, or else the same."""
    shape, angles, noise = next(iter(batch))
    copies = list(batch.values())
    ops = shape.ops_for(copies[:1] if all(key[2] == noise for key in batch) else copies)
    if None in angles:
        rows = bounded_rows(shape, ops, angles, orders.p, Budget(math.inf))
        return from_rows(rows, orders, False)
    matrices = transfer_matrices(ops, shape.width, np.array([key[1] for key in batch]))
    return from_rows(row_norms(matrices, orders.p), orders, True)


def _faintly_noisy(parts: Iterable[GatePart]) -> bool:
    return 0 < sum(1 - part.fidelity for part in parts if isinstance(part, Channel)) <= _FAINT


def _clusters(parts: list[GatePart]) -> list[list[GatePart]]:
    """Fuse neighbouring parts into clusters of at most two wires, listed in an order of action."""
    clusters: dict[int, tuple[set[int], list[GatePart]]] = {}
    latest: dict[int, int] = {}
    for position, part in enumerate(parts):
        wires = set(part.qubits)
        earlier: list[GatePart] = []
        for before in sorted({latest[wire] for wire in wires if wire in latest}):
            reach = clusters[before][0]
            if len(wires | reach) <= _NARROW and all(latest[wire] == before for wire in reach):
                wires |= reach
                earlier += clusters.pop(before)[1]
        clusters[position] = wires, [*earlier, part]
        latest.update(dict.fromkeys(wires, position))
    return [cluster for _, cluster in clusters.values()]
