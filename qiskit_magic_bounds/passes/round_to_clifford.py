"""The transformation pass that trades magic for a proved change of the outputs."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from qiskit.circuit import AnnotatedOperation, ControlledGate, Gate, Instruction, QuantumCircuit
from qiskit.circuit.library import HamiltonianGate, StatePreparation, UnitaryGate

from qiskit_magic_bounds.common.types import InputsLike, ObservableLike, QubitConvention
from qiskit_magic_bounds.common.validation import as_float, checks_keywords
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.group_norm import product
from qiskit_magic_bounds.magic.per_layer import layer_norms
from qiskit_magic_bounds.model.observable import Observable
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit
from qiskit_magic_bounds.model.representation.dead_weights import dead_weights
from qiskit_magic_bounds.model.representation.rounding_angles import round_angles
from qiskit_magic_bounds.model.user_arrays import known_weights
from qiskit_magic_bounds.passes.editing import FreeAngles, Leaves, SimplifyingPass, keep_parameters
from qiskit_magic_bounds.quantity import Quantity

#: How often the choice is made, each time without an angle whose rounding raised the magic.
_ATTEMPTS = 6


class RoundToClifford(SimplifyingPass):
    """A transformation pass that rounds bound angles to multiples of π/2, within a tolerance.

    It rounds the cheapest angles first, for as long as no output can move by more than
    ``tolerance``, on any input and at any values of the weights that are still free. Gates that
    become identities go, every parameter stays, and :attr:`Report.magic` does not rise.
    ``property_set["rounding_error"]`` is the proved change, as an upper :class:`Quantity`.

    Args:
        observable: As in :func:`analyze`. For a model with several outputs pass a list.
        tolerance: The most by which an output may change. With 0, only dead angles are rounded.
        inputs: The parameters that take the data; by default those named ``x``. A circuit without
            inputs may act on any state.
        observable_qubits: ``"virtual"`` or ``"physical"``, as in :func:`analyze`.

    >>> from qiskit import QuantumCircuit
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.ry(0.02, 0), circuit.rx(0.7, 0)
    >>> rounding = RoundToClifford(observable="Z", tolerance=0.05)
    >>> dict(rounding(circuit).count_ops()), str(rounding.property_set["rounding_error"])
    ({'rx': 1}, '≤ 0.02')
    """

    @checks_keywords
    def __init__(
        self,
        *,
        observable: ObservableLike | Sequence[ObservableLike] | None,
        tolerance: float,
        inputs: InputsLike | None = None,
        observable_qubits: QubitConvention | None = None,
    ) -> None:
        super().__init__(observable, inputs, observable_qubits)
        self._tolerance = as_float(tolerance)
        if not self._tolerance >= 0:
            raise MagicBoundsError(f"tolerance={tolerance!r}: pass a number that is at least 0.")

    def _simplified(
        self, circuit: QuantumCircuit, model: CircuitModel, outputs: list[Observable]
    ) -> QuantumCircuit:
        free = FreeAngles(Leaves(circuit, _holds_angles), model.parameters, symbolic=False)
        form = free.model.form
        strings = [string for output in outputs for string in output.terms]
        dead = set(dead_weights(form, strings, len(free.model.parameters.weights)))
        steps = [*form.encoding, *form.ansatz]
        measured = [form.frame.pull_sum(output.terms) for output in outputs]
        remainders = dict(free.remainders)
        limit = _log_magic(circuit, model.parameters) + 1e-9

        def rounded(count: int) -> QuantumCircuit:
            result = free.assigned({weight: free.nearest[weight] for weight, _ in chosen[:count]})
            return keep_parameters(result, circuit.parameters, from_zero=form.has_inputs)

        # Angles that nearly cancel have little magic, and rounding only one of them adds some.
        def rises(count: int) -> bool:
            return _log_magic(rounded(count), model.parameters) > limit

        for _ in range(_ATTEMPTS):
            chosen = round_angles(steps, measured, remainders, self._tolerance, dead)
            count = len(chosen)
            if not (count and rises(count)):
                break
            # Bisection ends on a count that it has seen not to rise, or on 0.
            count = bisect_left(range(1, count), True, key=rises)
            del remainders[chosen[count][0]]
        self.property_set["rounding_error"] = chosen[count - 1][1] if count else Quantity.upper(0)
        return rounded(count)


def _holds_angles(operation: Any) -> bool:
    """Leave out what has no angle of its own, since its synthesis may add magic."""
    if isinstance(operation, ControlledGate):
        return bool(operation.params)
    if isinstance(operation, HamiltonianGate | StatePreparation | UnitaryGate):
        return False
    return isinstance(operation, Gate | AnnotatedOperation) or type(operation) is Instruction


def _log_magic(circuit: QuantumCircuit, parameters: Parameters) -> float:
    model = read_circuit(circuit, inputs=parameters.inputs)
    weights = known_weights(None, model.parameters)
    return product(layer_norms(model, 1, math.inf, weights=weights)).log2
