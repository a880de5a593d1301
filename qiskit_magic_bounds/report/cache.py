"""A cache of a circuit's model, magic norms and Lie algebra, shared by passes and reports."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.lie.algebra import LieAlgebra
from qiskit_magic_bounds.lie.per_layer import LayerDimension, layer_dimensions
from qiskit_magic_bounds.magic.per_layer import layer_norms
from qiskit_magic_bounds.model.parameters import split_parameters
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit
from qiskit_magic_bounds.model.user_arrays import count_columns, known_weights
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.options import Options

_Fact = TypeVar("_Fact")


class CircuitFacts:
    """A circuit and the results computed for it, keyed by the options on which each depends."""

    def __init__(self, circuit: QuantumCircuit) -> None:
        self.circuit = circuit
        self._known: list[tuple[str, tuple[Any, ...], Any]] = []

    def model(self, options: Options) -> CircuitModel:
        """Read the circuit."""
        chosen = {name: getattr(options, name) for name in ("inputs", "layers", "noise_model")}
        read = partial(read_circuit, self.circuit, **chosen)
        key = tuple(chosen.values())
        if options.data is None or not isinstance(self.circuit, QuantumCircuit):
            return self._recall("model", key, read)
        # The data matter only where they settle a doubt, so other passes share the model otherwise.
        if split_parameters(self.circuit.parameters, options.inputs).ambiguous:
            key += (count_columns(options.data),)
        return self._recall("model", key, partial(read, data=options.data))

    def norms(self, options: Options, work: float | None = None) -> tuple[Quantity, ...]:
        """Give each layer's magic: at ``options.weights``, or else its supremum."""
        work = costs.REPORT["layer_magic"] if work is None else work

        model = self.model(options)
        weights = known_weights(options.weights, model.parameters)
        orders = float(options.p), float(options.q)
        unital = bool(options.unital)
        compute = partial(layer_norms, model, *orders, unital=unital, weights=weights, budget=work)
        return self._recall("norms", (model, *orders, unital, options.weights, work), compute)

    def dimensions(
        self, options: Options, work: float | None = None
    ) -> tuple[tuple[LayerDimension, ...], LieAlgebra]:
        """Give each layer's Lie algebra dimensions, and the algebra of the entire ansatz."""
        work = costs.REPORT["lie_algebra"] if work is None else work

        model = self.model(options)

        def compute() -> tuple[tuple[LayerDimension, ...], LieAlgebra]:
            count = len(model.layers)
            return layer_dimensions(model.generators, model.num_qubits, count, work)

        return self._recall("dimensions", (model, work), compute)

    def _recall(self, fact: str, key: tuple[Any, ...], compute: Callable[[], _Fact]) -> _Fact:
        for known, known_key, value in self._known:
            if known == fact and len(key) == len(known_key) and all(map(_same, key, known_key)):
                return value
        with refusing_without_memory(), collector_paused():
            value = compute()
        self._known.append((fact, key, value))
        return value


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which is slow on a model's many objects and finds no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _same(a: Any, b: Any) -> bool:
    """Compare options. Arrays and noise models count as equal only if they are one object."""
    return a is b or (all(isinstance(x, str | int | float) for x in (a, b)) and a == b)
