"""The part of an ansatz that the magic bounds have to count."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qiskit_magic_bounds.bounds.problem import Problem
from qiskit_magic_bounds.budget import OverBudgetError
from qiskit_magic_bounds.magic.layers import LAYER_WORK
from qiskit_magic_bounds.magic.meter import Meter, parts_of
from qiskit_magic_bounds.magic.norms import Norm, Orders
from qiskit_magic_bounds.magic.paths import layer_meter
from qiskit_magic_bounds.model.cones import wire_cone
from qiskit_magic_bounds.model.frame import Frame
from qiskit_magic_bounds.model.parts import Gate, Part
from qiskit_magic_bounds.model.values import Floats
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum, bits, support

_STATE_WORK = 5e8
_STATE_ENTRIES = 2**24


@dataclass(frozen=True, eq=False)
class MagicCone:
    """The backward light cone of the observable, along wires.

    Attributes:
        problem: The problem.
        terms: The observable, with the state of idle qubits put in.
        gates: The gates of the ansatz in the cone.
        layers: Their parts, by layer. Layers that the cone misses are left out.
        levels: The position of each of those layers in the model's.
        wires: The qubits whose state the cone reads, as a mask.
        after_prefix: Whether ``wires`` are taken after the Clifford gates that end the encoding,
            and not in the frame of the steps.
        width: The number of qubits in the theorems.
    """

    problem: Problem
    terms: PauliSum
    gates: list[Gate]
    layers: list[list[Part]]
    levels: list[int]
    wires: int
    after_prefix: bool
    width: int

    def norms(self, orders: Orders) -> list[Norm]:
        """Bound each layer's norm over all weights."""
        if orders not in self._norms:
            self._norms[orders] = self._measure(orders)
        return self._norms[orders]

    @cached_property
    def expectations(self) -> Floats | None:
        """``f_I`` for each sample, identity first, or ``None`` if it is out of reach.

        Without inputs the state is any state, so the samples say nothing about it.
        """
        problem, form = self.problem, self.problem.model.layered_form
        size = 4 ** self.wires.bit_count()
        if problem.data is None or not form.has_inputs:
            return None
        if size * max(len(problem.data), 256) > _STATE_ENTRIES:
            return None
        from qiskit_magic_bounds.simulate.expectations import expectations
        from qiskit_magic_bounds.simulate.meanings import meanings

        frame = Frame(form.num_qubits)
        frame.dress(form.prefix if self.after_prefix else [])
        strings: list[PauliString] = [IDENTITY]
        for wire in bits(self.wires):
            for x, z in (frame.pull((1 << wire, 0))[0], frame.pull((0, 1 << wire))[0]):
                strings += [(x ^ a, z ^ b) for a, b in strings]
        budget = problem.budget(_STATE_WORK)
        try:
            return np.concatenate(
                [
                    expectations(problem.model, problem.data, strings, budget, meaning, form)
                    for meaning in meanings(form.encoding)
                ]
            )
        except OverBudgetError:
            return None

    @cached_property
    def _norms(self) -> dict[Orders, list[Norm]]:
        return {}

    def _measure(self, orders: Orders) -> list[Norm]:
        problem, rank = self.problem, 2 * self.width
        model, asked = problem.model, Orders(problem.p, problem.q, problem.unital)
        if orders == asked and (self.width == model.num_qubits or not orders.unital):
            kept = set(self.gates)
            if all(gate in kept or gate.clifford for gate in model.layered_form.body):
                known = [problem.layer_norms[level] for level in self.levels]
                return [Norm(norm.log2, rank, norm.kind == "exact") for norm in known]
        meter = Meter(self.gates, problem.budget(LAYER_WORK).left)
        return list(layer_meter(meter, self.layers, rank)(orders))


def magic_cone(problem: Problem) -> MagicCone:
    """Find the cone. Qubits that routing only passes through do not count in its width."""
    model, form = problem.model, problem.model.layered_form
    terms = problem.observable.terms
    pulled = problem.measured_in(form)
    if pulled != form.frame.pull_sum(terms):
        pushed = [(form.frame.push(string), value) for string, value in pulled.items()]
        terms = {string: sign * value for (string, sign), value in pushed}
    gates, reached = wire_cone(form.body, bits(support(terms)))
    kept = set(gates)
    by_layer = [parts_of(gate for gate in layer if gate in kept) for layer in model.layers]
    levels = [level for level, parts in enumerate(by_layer) if parts] or [0]
    inside = {part for parts in by_layer for part in parts}
    wires = support(pulled) | support(
        axis for step in form.ansatz if step.part in inside for axis in step.axes
    )
    if after_prefix := len(reached) < wires.bit_count():
        wires = sum(1 << wire for wire in reached)
    width = max(1, wires.bit_count(), 0 if form.has_inputs else support(terms).bit_count())
    layers = [by_layer[level] for level in levels]
    return MagicCone(problem, terms, gates, layers, levels, wires, after_prefix, width)
