"""The transformation pass that removes the weights and gates which cannot affect the observable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qiskit.circuit import Gate, Instruction, QuantumCircuit
from qiskit.exceptions import QiskitError

from qiskit_magic_bounds.common.types import InputsLike, ObservableLike, QubitConvention
from qiskit_magic_bounds.common.validation import checks_keywords
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.array_expressions import EXPRESSION_ERRORS
from qiskit_magic_bounds.model.observable import Observable
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.dead_gates import dead_instructions
from qiskit_magic_bounds.model.representation.dead_weights import dead_weights
from qiskit_magic_bounds.passes.editing import (
    FreeAngles,
    Leaves,
    SimplifyingPass,
    keep_parameters,
    lowered,
)
from qiskit_magic_bounds.pauli.strings import PauliString


class RemoveDeadWeights(SimplifyingPass):
    """A transformation pass that removes the weights and gates which cannot affect the observable.

    The weights of :attr:`Report.dead_weights` go, and so do dead fixed gates, dead gates of the
    encoding and the dead rotations of a trained circuit. The observable's noiseless expectation
    stays the same at all values. The state, and with it any other observable, may change.

    Every input stays a parameter, if only of an RZ gate without effect, and so does every parameter
    whose name leaves it in doubt.

    Args:
        observable: As in :func:`analyze`; by default Z on every qubit. For a model with several
            outputs pass a list, and a gate goes only if it is dead for all of them.
        inputs: The parameters that take the data; by default those named ``x``. A circuit without
            inputs is taken for an ansatz, which may act on any state.
        observable_qubits: ``"virtual"`` or ``"physical"``, as in :func:`analyze`.

    The last layer of RZ gates commutes with the observable:

    >>> from qiskit.circuit.library import efficient_su2
    >>> circuit = efficient_su2(2, reps=1)
    >>> circuit.num_parameters, RemoveDeadWeights(observable="ZZ")(circuit).num_parameters
    (8, 6)
    """

    @checks_keywords
    def __init__(
        self,
        *,
        observable: ObservableLike | Sequence[ObservableLike] | None = None,
        inputs: InputsLike | None = None,
        observable_qubits: QubitConvention | None = None,
    ) -> None:
        super().__init__(observable, inputs, observable_qubits)

    def _simplified(
        self, circuit: QuantumCircuit, model: CircuitModel, outputs: list[Observable]
    ) -> QuantumCircuit:
        parameters, weights = model.parameters, model.parameters.weights
        strings = [string for output in outputs for string in output.terms]
        dead = [weights[j] for j in dead_weights(model.form, strings, len(weights))]

        # A subcircuit can commute with the observable although none of its gates does.
        gone = _dead_positions(circuit, model, strings)
        whole = circuit.copy_empty_like()
        for position, instruction in enumerate(circuit.data):
            if position not in gone:
                whole.append(instruction, copy=False)

        free = FreeAngles(Leaves(whole, _is_subcircuit), parameters, symbolic=True)
        unused = dead_weights(free.model.form, strings, len(free.model.parameters.weights))
        smaller = free.assigned({j: 0.0 for j in unused if j in free.nearest})
        try:
            smaller = smaller.assign_parameters(dict.fromkeys(dead, 0.0), strict=False)
            leaves = Leaves(smaller, _is_subcircuit)
            flat = leaves.flat({})
            gone = _dead_positions(flat, lowered(flat, parameters), strings)
        except (QiskitError, *EXPRESSION_ERRORS) as error:
            raise MagicBoundsError(
                f"The dead weights {describe(weight.name for weight in dead)} cannot all be 0 "
                f"({error}). Give any that is in a divisor or a logarithm a value first."
            ) from None
        smaller = leaves.edited(dict.fromkeys(gone))

        if parameters.ambiguous and not parameters.inputs:
            return keep_parameters(smaller, weights, from_zero=False)
        doubtful = [weights[j] for j in sorted(parameters.doubtful)]
        return keep_parameters(smaller, [*parameters.inputs, *doubtful], from_zero=True)


def _is_subcircuit(operation: Any) -> bool:
    """Leave out the library's gates, whose definitions may cost more than a device needs."""
    return type(operation) in (Gate, Instruction)


def _dead_positions(
    circuit: QuantumCircuit, model: CircuitModel, strings: list[PauliString]
) -> set[int]:
    staying = {
        position
        for position, instruction in enumerate(circuit.data)
        if instruction.clbits or instruction.is_directive() or instruction.name == "delay"
    }
    return dead_instructions(model.gates, model.num_qubits, strings, staying)
