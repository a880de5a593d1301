"""A cache of a circuit's model, magic norms and Lie algebra, shared by passes and reports."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar, cast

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
        self._known: dict[tuple[Any, ...], Any] = {}

    def model(self, options: Options) -> CircuitModel:
        """Read the circuit."""
        chosen = {name: getattr(options, name) for name in ("inputs", "layers", "noise_model")}
        columns = None
        # The data matter only where they settle a doubt, so other passes share the model otherwise.
        if options.data is not None and isinstance(self.circuit, QuantumCircuit):
            ambiguous = split_parameters(self.circuit.parameters, options.inputs).ambiguous
            columns = count_columns(options.data) if ambiguous else None
        read = partial(read_circuit, self.circuit, data=options.data, **chosen)
        return self._recall(read, "model", *chosen.values(), columns)

    def norms(self, options: Options, work: float | None = None) -> tuple[Quantity, ...]:
        """Give each layer's magic: at ``options.weights``, or else its supremum."""
        work = costs.REPORT["layer_magic"] if work is None else work
        model = self.model(options)
        weights = known_weights(options.weights, model.parameters)
        p, q, unital = float(options.p), float(options.q), bool(options.unital)
        compute = partial(layer_norms, model, p, q, unital=unital, weights=weights, budget=work)
        return self._recall(compute, "norms", model, p, q, unital, options.weights, work)

    def dimensions(
        self, options: Options, work: float | None = None
    ) -> tuple[tuple[LayerDimension, ...], LieAlgebra]:
        """Give each layer's Lie algebra dimensions, and the algebra of the entire ansatz."""
        work = costs.REPORT["lie_algebra"] if work is None else work
        model = self.model(options)

        def compute() -> tuple[tuple[LayerDimension, ...], LieAlgebra]:
            return layer_dimensions(model.generators, model.num_qubits, len(model.layers), work)

        return self._recall(compute, "dimensions", model, work)

    def _recall(self, compute: Callable[[], _Fact], *given: Any) -> _Fact:
        # Arrays and noise models count as equal only if they are one object. They are kept beside
        # the result, so that Python cannot reuse their ids.
        key = tuple(x if isinstance(x, str | int | float) else (id(x),) for x in given)
        if key not in self._known:
            with refusing_without_memory(), collector_paused():
                self._known[key] = compute(), given
        return cast(_Fact, self._known[key][0])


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
