"""Networks whose ``backward`` fails, or gives the derivatives of something else."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from qiskit.circuit import ParameterExpression, QuantumCircuit
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit_machine_learning.gradients import (
    BaseEstimatorGradient,
    BaseSamplerGradient,
    ParamShiftEstimatorGradient,
    ParamShiftSamplerGradient,
)
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.network import probe_rows
from qiskit_magic_bounds.ml.checks.primitive_faults import wrong_primitive
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import plain_copy, quoted, without_trace
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.user_model import UserModel, is_accelerated, overridden
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.pauli.strings import bits

_OUTCOMES = 64
# The library's time to build a gradient's circuits grows with the square of their parameters.
_FEW_PARAMETERS = 128


class _Unreached(BaseEstimatorV2, BaseSamplerV2):  # type: ignore[misc]
    """A primitive that notes that the gradient's circuits were built, and runs none."""

    reached = False

    def run(self, *_pubs: Any, **_options: Any) -> NoReturn:
        self.reached = True
        raise NotImplementedError


class _FirstCircuit:
    """Runs a copy of a pass manager on one of the gradient's circuits, which are all alike."""

    def __init__(self, passes: Any) -> None:
        self._passes, self.failed = passes, False

    def run(self, circuits: Any) -> Any:
        several = isinstance(circuits, list | tuple)
        passes = copy.deepcopy(self._passes)
        self.failed = True
        result = passes.run(circuits[0] if several else circuits)
        self.failed = False
        return [result] * len(circuits) if several else result


def gradient_faults(
    user_model: UserModel, network: Network, needed: bool | None
) -> Iterator[Finding]:
    """Check ``backward``. ``needed`` says whether training calls it, if that is known."""
    qnn = user_model.qnn
    base = SamplerQNN if network.readout else EstimatorQNN
    if needed is False or overridden(qnn, base, machine_learning.BACKWARD_METHODS):
        return
    cause = _accelerated_cause(qnn) if is_accelerated(qnn) else _cause(qnn, network)
    if cause:
        effect = "Training needs them." if needed else "This matters if training asks for them."
        if not user_model.in_torch:
            cause += " An optimizer without gradients, such as COBYLA or SPSA, works as well."
        message = f"The network gives no usable gradients. {effect} {cause}"
        yield Finding("no_gradient", "error" if needed else "warning", message)


def _accelerated_cause(qnn: Any) -> str | None:
    # The simulator has derivatives in any weight, but not in the inputs of every encoding.
    if qnn.input_gradients and qnn.num_inputs:
        twin = copy.copy(qnn)
        twin.input_gradients = False  # so that the copy prepares a simulator of its own
        twin.input_gradients = True
        try:
            twin.backward(probe_rows(1, qnn.num_inputs), probe_rows(1, qnn.num_weights)[0])
        except MagicBoundsError as error:
            return str(error)
    return None


def _cause(qnn: Any, network: Network) -> str | None:
    kind = BaseSamplerGradient if network.readout else BaseEstimatorGradient
    name = type(qnn.gradient).__name__
    if isinstance(qnn.gradient, type):
        return f"Its gradient is the class {qnn.gradient.__name__}. Pass an instance, or none."
    if isinstance(qnn.gradient, BaseSamplerGradient | BaseEstimatorGradient):
        if not isinstance(qnn.gradient, kind):
            return f"A {name} does not suit this network. Leave out gradient=."
    elif not hasattr(qnn.gradient, "run"):
        return f"Its gradient is a {name}, which has no run(). Leave out gradient=."
    if not type(qnn.gradient).__module__.startswith("qiskit_machine_learning."):
        return None
    if not network.readout and any(isinstance(op, str) for op in qnn.observables):
        return f"{name} does not take strings as observables. Pass SparsePauliOp(label)."
    own = (
        machine_learning.gradient_sampler
        if network.readout
        else machine_learning.gradient_estimator
    )(qnn.gradient)
    shared = own is (qnn.sampler if network.readout else qnn.estimator)  # forward_fails covers it
    if not shared and (cause := wrong_primitive(own, network)):
        return f"{name} cannot run. {cause}"
    large = network.circuit.num_parameters > _FEW_PARAMETERS
    sure = large and _shifts_as_it_is(qnn.gradient, network.circuit)
    if not sure and (cause := _preparation_fault(qnn, own)):
        return f"{name} {cause}"
    if not network.readout:
        return None
    if not {"meas", "c"} & {register.name for register in network.circuit.cregs}:
        return f"{name} reads the register 'meas', which the circuit lacks. Use measure_all()."
    if _ignores_layout(qnn, network):
        return (
            "SamplerQNN applies the circuit's layout to its outputs but not to their gradients. "
            "Transpile onto the trivial layout without routing, or use accelerate()."
        )
    return None


def _shifts_as_it_is(gradient: Any, circuit: QuantumCircuit) -> bool:
    """Tell whether the parameter-shift rule knows each gate, and each angle has derivatives."""
    shifts = isinstance(gradient, ParamShiftEstimatorGradient | ParamShiftSamplerGradient)
    if not shifts or machine_learning.gradient_passes(gradient) is not None:
        return False
    turns = [item for item in circuit.data if item.is_parameterized()]
    if isinstance(circuit.global_phase, ParameterExpression) or not all(
        item.is_standard_gate() and item.name in gradient.SUPPORTED_GATES for item in turns
    ):
        return False
    try:
        for angle in (item.params[0] for item in turns):
            for parameter in angle.parameters:
                angle.gradient(parameter)
    except (RuntimeError, TypeError, ValueError):
        return False
    return True


def _preparation_fault(qnn: Any, own_primitive: Any) -> str | None:
    """Run ``backward`` on a copy, as far as the gradient's primitive."""
    own_passes = machine_learning.gradient_passes(qnn.gradient)
    primitive, passes, twin = _Unreached(), _FirstCircuit(own_passes), plain_copy(qnn)
    replaced: dict[int, Any] = {id(own_primitive): primitive}
    if own_passes is not None:
        replaced[id(own_passes)] = passes
    twin.gradient = copy.deepcopy(qnn.gradient, replaced)
    row = probe_rows(1, qnn.num_inputs) if qnn.num_inputs else None
    try:
        with without_trace():
            twin.backward(row, probe_rows(1, qnn.num_weights)[0])
    except Exception as error:
        reason = quoted(error.__cause__ or error)
        if passes.failed:
            return (
                f"transpiles the transpiled circuit again, which fails ({reason}). Give the pass "
                "manager no initial_layout, or give the network a gradient= with another one."
            )
        if not primitive.reached:
            inputs = " with input_gradients=False" if qnn.input_gradients else ""
            return (
                f"cannot differentiate the circuit ({reason}). Put the parameters in rotations, "
                f"or use accelerate(){inputs}, which has the weights' gradients for "
                "raw_feature_vector too."
            )
    return None


def _ignores_layout(qnn: Any, network: Network) -> bool:
    """Tell whether ``interpret`` gives another output for an outcome as it lies on the wires."""
    positions = final_positions(network.circuit.layout)
    if positions is None:
        return False
    width = len(positions)
    drawn = np.random.default_rng(0).integers(2, size=(_OUTCOMES, width))
    outcomes = [1 << bit for bit in range(width)]
    outcomes += [sum(1 << int(bit) for bit in np.flatnonzero(row)) for row in drawn]
    for outcome in outcomes:
        on_wires = sum(1 << positions[bit] for bit in bits(outcome))
        try:
            if on_wires != outcome and qnn.interpret(on_wires) != qnn.interpret(outcome):
                return True
        except (LookupError, ValueError):
            return True
    return False
