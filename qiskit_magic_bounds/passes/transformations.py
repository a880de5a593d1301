"""The passes that simplify a circuit: they remove dead weights, round angles and merge them."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from typing import Any

from qiskit.circuit import AnnotatedOperation, ControlledGate, Gate, Instruction, QuantumCircuit
from qiskit.circuit.library import HamiltonianGate, StatePreparation, UnitaryGate
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler.basepasses import TransformationPass

from qiskit_magic_bounds.common.types import InputsLike, LayerMode, ObservableLike, QubitConvention
from qiskit_magic_bounds.common.validation import as_float, check_choice, checks_keywords
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.group_norm import product, read_orders
from qiskit_magic_bounds.magic.minimise.merge_rotations import merge_rotations
from qiskit_magic_bounds.magic.per_layer import layer_norms
from qiskit_magic_bounds.model.array_expressions import EXPRESSION_ERRORS
from qiskit_magic_bounds.model.observable import Observable, read_observable
from qiskit_magic_bounds.model.parameters import Parameters, describe, split_parameters
from qiskit_magic_bounds.model.reader import CircuitModel, lowered, read_circuit
from qiskit_magic_bounds.model.representation.dead_weights import dead_weights
from qiskit_magic_bounds.model.representation.layers import LAYER_MODES
from qiskit_magic_bounds.model.user_arrays import known_weights
from qiskit_magic_bounds.passes.analyses import PlacedPass
from qiskit_magic_bounds.passes.editing import (
    FreeAngles,
    Leaves,
    keep_parameters,
    round_angles,
    without_dead_gates,
)
from qiskit_magic_bounds.quantity import Quantity

#: How often the choice is made, each time without an angle whose rounding raised the magic.
_ATTEMPTS = 6


class SimplifyingPass(PlacedPass, TransformationPass):
    """A pass that gives a simpler circuit, which stands for the old one in some observables."""

    @checks_keywords
    def __init__(
        self,
        *,
        observable: ObservableLike | Sequence[ObservableLike] | None = None,
        inputs: InputsLike | None = None,
        observable_qubits: QubitConvention | None = None,
    ) -> None:
        super().__init__()
        if observable_qubits is not None:
            check_choice("observable_qubits", observable_qubits, ("virtual", "physical"))
        several = isinstance(observable, list | tuple)
        self._observables = list(observable) if several else [observable]  # type: ignore[arg-type]
        if not self._observables:
            raise MagicBoundsError("observable= is an empty list. Pass each output's observable.")
        self._inputs, self._observable_qubits = inputs, observable_qubits

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        """Give the simpler circuit."""
        circuit = dag_to_circuit(dag)
        model = lowered(circuit, split_parameters(circuit.parameters, self._inputs))
        outputs = [
            read_observable(
                given, model.num_qubits, self._positions(dag, given), self._observable_qubits
            )
            for given in self._observables
        ]
        simpler = self._simplified(circuit, model, outputs)
        if inner := _inner_measurements(model):
            for wire in inner - _inner_measurements(lowered(simpler, model.parameters)):
                if any(x >> wire & 1 for output in outputs for x, _ in output.terms):
                    raise MagicBoundsError(
                        f"The measurement of qubit {wire} would become a final one, and the "
                        "observable would be taken before it. Defer it with a CX gate."
                    )
        simpler.name = circuit.name
        return circuit_to_dag(simpler, copy_operations=False)

    def _simplified(
        self, circuit: QuantumCircuit, model: CircuitModel, outputs: list[Observable]
    ) -> QuantumCircuit:
        raise NotImplementedError


def _inner_measurements(model: CircuitModel) -> Counter[int]:
    return Counter(gate.qubits[0] for gate in model.gates if gate.name == "measure" and gate.parts)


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

    def _simplified(
        self, circuit: QuantumCircuit, model: CircuitModel, outputs: list[Observable]
    ) -> QuantumCircuit:
        parameters, weights = model.parameters, model.parameters.weights
        strings = [string for output in outputs for string in output.terms]
        dead = [weights[j] for j in dead_weights(model.form, strings, len(weights))]

        free = FreeAngles(Leaves(circuit, _is_subcircuit), parameters, symbolic=True)
        unused = dead_weights(free.model.form, strings, len(free.model.parameters.weights))
        smaller = free.assigned({j: 0.0 for j in unused if j in free.nearest})
        smaller = without_dead_gates(Leaves(smaller, _is_subcircuit), parameters, strings)
        if left := [weight for weight in dead if smaller.has_parameter(weight)]:
            try:
                smaller = smaller.assign_parameters(dict.fromkeys(left, 0.0))
            except EXPRESSION_ERRORS:
                raise MagicBoundsError(
                    f"A dead weight among {describe(w.name for w in left)} cannot be set to 0: it "
                    "stands in a denominator or a logarithm, in the global phase or in a gate that "
                    "stays. Assign it another value first."
                ) from None
            smaller = without_dead_gates(Leaves(smaller, _is_subcircuit), parameters, strings)
        if parameters.ambiguous and not parameters.inputs:
            return keep_parameters(smaller, weights, from_zero=False)
        doubtful = [weights[j] for j in sorted(parameters.doubtful)]
        return keep_parameters(smaller, [*parameters.inputs, *doubtful], from_zero=True)


def _is_subcircuit(operation: Any) -> bool:
    """Leave out the library's gates, whose definitions may cost more than a device needs."""
    return type(operation) in (Gate, Instruction)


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
        super().__init__(observable=observable, inputs=inputs, observable_qubits=observable_qubits)
        self._tolerance = as_float(tolerance)
        if not self._tolerance >= 0:
            raise MagicBoundsError(f"tolerance={tolerance!r}: pass a number that is at least 0.")

    def _simplified(
        self, circuit: QuantumCircuit, model: CircuitModel, outputs: list[Observable]
    ) -> QuantumCircuit:
        free = FreeAngles(Leaves(circuit, holds_angles), model.parameters, symbolic=False)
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
            # The magic need not rise steadily with the count. Bisection is still safe, since it
            # ends on a count that it has seen not to raise the magic, or on 0.
            count = bisect_left(range(1, count), True, key=rises)
            del remainders[chosen[count][0]]
        self.property_set["rounding_error"] = chosen[count - 1][1] if count else Quantity.upper(0)
        return rounded(count)


def holds_angles(operation: Any) -> bool:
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


class MergeRotations(PlacedPass, TransformationPass):
    """Merge rotations about one axis, through Clifford gates and gates that commute with them.

    Angles may be numbers or parameter expressions. The unitary stays the same, with its global
    phase, and the product of the layers' norms does not rise. No rotation moves across a barrier, a
    measurement, a channel, a labelled gate or a custom gate on the qubits that it rotates.

    Args:
        p: The norm taken of each row of a layer's Pauli transfer matrix.
        q: The order of the mean over its rows.
        layers: ``"auto"``, ``"dag"`` or ``"barriers"``, as in :func:`analyze`.
        inputs: The inputs, by default those named ``x``. Their gates merge only with each other.

    A T gate cancels its inverse on the other side of a swap:

    >>> from qiskit import QuantumCircuit
    >>> circuit = QuantumCircuit(2)
    >>> _ = circuit.t(0), circuit.swap(0, 1), circuit.tdg(1)
    >>> dict(MergeRotations()(circuit).count_ops())
    {'swap': 1}
    """

    def __init__(
        self,
        p: float = 1,
        q: float = math.inf,
        *,
        layers: LayerMode = "auto",
        inputs: InputsLike | None = None,
    ) -> None:
        super().__init__()
        check_choice("layers", layers, LAYER_MODES)
        self._orders, self._layers, self._inputs = read_orders(p, q, False), layers, inputs

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        """Give the circuit ``dag`` with its rotations merged, or ``dag`` itself if none are."""
        circuit = dag_to_circuit(dag, copy_operations=False)
        merged = merge_rotations(circuit, self._orders, layers=self._layers, inputs=self._inputs)
        return dag if merged is circuit else circuit_to_dag(merged, copy_operations=False)
