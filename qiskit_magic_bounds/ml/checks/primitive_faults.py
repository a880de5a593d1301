"""Networks on which the primitive fails, or whose ``backward`` fails or is wrong."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit.primitives.containers import ObservablesArray
from qiskit.providers import BackendV2
from qiskit_machine_learning.gradients import BaseSamplerGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.network import probe_rows
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.checks.stand_ins import plain_copy, quoted, without_trace
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer
from qiskit_magic_bounds.ml.reading.user_model import UserModel, is_accelerated, overridden
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.pauli.strings import bits

# The random outcomes on which ``interpret`` is compared with and without the layout.
_OUTCOMES = 64
# The library's time to build a gradient's circuits grows with the square of their parameters.
_FEW_PARAMETERS = 128


def primitive_faults(
    user_model: UserModel, network: Network, needs_gradients: bool | None
) -> Iterator[Finding]:
    """Check ``forward``, and ``backward`` unless training is known not to call it."""
    qnn = user_model.qnn
    if is_accelerated(qnn) or is_pennylane_layer(user_model.holder):
        return  # neither runs on a primitive
    if not network.rewritten and (cause := _forward_fault(user_model, network)):
        yield Finding("forward_fails", "error", f"The network's forward() fails. {cause}")

    base = SamplerQNN if network.readout else EstimatorQNN
    if needs_gradients is False or overridden(qnn, base, machine_learning.BACKWARD_METHODS):
        return
    if cause := _backward_fault(qnn, network):
        if not user_model.in_torch:
            cause += " An optimizer without gradients, such as COBYLA or SPSA, works as well."
        if needs_gradients:
            yield Finding("no_gradient", "error", f"Training needs gradients, but {cause}")
        else:
            yield Finding("no_gradient", "warning", f"Training may need gradients, but {cause}")


def _forward_fault(user_model: UserModel, network: Network) -> str | None:
    primitive = user_model.primitive
    other, role = (BaseEstimatorV2, "sampler") if network.readout else (BaseSamplerV2, "estimator")
    if isinstance(primitive, other | type) or not hasattr(primitive, "run"):
        return f"Its {role} is a {type(primitive).__name__}. Pass an instance of a V2 {role}."
    for observable in () if network.readout else user_model.qnn.observables:
        try:
            ObservablesArray.coerce(observable)
        except (TypeError, ValueError) as error:
            return (
                f"Estimators reject its observable ({quoted(error)}). Pass a SparsePauliOp with "
                "real coefficients; SparsePauliOp.from_operator converts a matrix."
            )
    if unknown := _unknown_gates(primitive, network):
        return (
            f"{type(primitive).__name__} does not transpile, and its backend does not know "
            f"{describe(unknown)}. Build the network on the transpiled circuit, or leave out "
            f"{role}=, as raw_feature_vector needs."
        )
    return None


def _unknown_gates(primitive: Any, network: Network) -> list[str]:
    """List what neither the backend nor Aer, on which fake devices run, can execute."""
    backend = getattr(primitive, "backend", None)
    if not (isinstance(backend, BackendV2) or type(primitive).__module__.startswith("qiskit_aer.")):
        return []
    from qiskit_aer import AerSimulator

    known = {"barrier", *(backend.operation_names if isinstance(backend, BackendV2) else ())}
    known.update(AerSimulator().operation_names)
    names = network.circuit.count_ops()  # an open control adds a suffix such as _o0
    return sorted(name for name in names if re.sub(r"_o\d+$", "", name) not in known)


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
        if isinstance(circuits, list | tuple):
            return [self.run(circuits[0])] * len(circuits)
        passes = copy.deepcopy(self._passes)
        self.failed = True  # stays so if the passes raise
        result = passes.run(circuits)
        self.failed = False
        return result


def _backward_fault(qnn: Any, network: Network) -> str | None:
    if not type(qnn.gradient).__module__.startswith("qiskit_machine_learning."):
        return None  # the user's own code is not run
    name = type(qnn.gradient).__name__
    if not network.readout and any(isinstance(op, str) for op in qnn.observables):
        return f"{name} does not take strings as observables. Pass SparsePauliOp(label)."
    # Standard gates have derivatives, so a large circuit of them is spared the slow trial.
    spared = (
        network.circuit.num_parameters > _FEW_PARAMETERS
        and machine_learning.gradient_passes(qnn.gradient) is None
        and all(item.is_standard_gate() for item in network.circuit if item.is_parameterized())
    )
    if not spared and (cause := _preparation_fault(qnn)):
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


def _preparation_fault(qnn: Any) -> str | None:
    """Run ``backward`` on a copy, as far as the gradient's primitive."""
    own_passes = machine_learning.gradient_passes(qnn.gradient)
    primitive, passes, twin = _Unreached(), _FirstCircuit(own_passes), plain_copy(qnn)
    if isinstance(qnn.gradient, BaseSamplerGradient):
        own_primitive = machine_learning.gradient_sampler(qnn.gradient)
    else:
        own_primitive = machine_learning.gradient_estimator(qnn.gradient)
    # deepcopy puts the stand-ins wherever the gradient holds the user's primitive and passes.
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
