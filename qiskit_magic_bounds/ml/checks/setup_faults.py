"""Faults on the way from a network's circuit to its outputs and their gradients."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2, StatevectorEstimator
from qiskit.primitives.containers import ObservablesArray
from qiskit.providers import BackendV2

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.checks.messages import finding
from qiskit_magic_bounds.ml.checks.records import Finding, Severity
from qiskit_magic_bounds.ml.checks.stand_ins import TrialOver, failure_of, library_class, plain_copy
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.sampler_readout import DROPPED, OUTSIDE, TABULATED_QUBITS
from qiskit_magic_bounds.ml.reading.user_model import UserModel, overridden
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.pauli.strings import bits, place, support

# The library's time to build a gradient's circuits grows with the square of their parameters.
_FEW_PARAMETERS = 128


def readout_faults(qnn: Any, network: Network) -> Iterator[Finding]:
    """Check how a sampler's outcomes or an estimator's observables become the outputs."""
    positions = final_positions(network.circuit.layout)
    if readout := network.readout:
        if readout.wires != readout.intended:
            read, meant = list(readout.wires[:12]), list(readout.intended[:12])
            yield finding("measurement_ignores_layout", read=read, meant=meant)
        if readout.pooled:
            yield finding("pooled_batch", "error" if network.inputs else "info")
        if (readout.table == OUTSIDE).any():
            yield finding("output_shape", shape=qnn.output_shape)
        if (readout.table == DROPPED).any():
            yield finding("dropped_outcomes")
        if not readout.tabulated:
            yield finding("interpret_sampled", qubits=TABULATED_QUBITS)
        by_default = getattr(qnn.interpret, "__qualname__", "").startswith("VQC.")
        if by_default and len(readout.wires) > 1 and sum(map(int.bit_count, readout.masks)) == 1:
            yield finding("reads_one_qubit")
        return
    if "measure" in network.circuit.count_ops() and isinstance(qnn.estimator, StatevectorEstimator):
        yield finding("measured_estimator_circuit")
    if positions is not None:
        used = set(bits(support(network.strings)))
        if stray := sorted(used - set(positions)):
            yield finding("observable_ignores_layout", stray=stray[:12])
        elif max(used, default=0) < len(positions) and any(
            terms != {place(string, positions): value for string, value in terms.items()}
            for terms in map(network.observable, range(network.num_outputs))
        ):
            yield finding("layout_permutes_qubits", wires=positions[:12])


def coverage_notes(user_model: UserModel, network: Network) -> Iterator[Finding]:
    """Say which parts of the model and of its noise the figures leave out."""
    if network.rewritten:
        yield finding("custom_forward")
    if user_model.hybrid:
        yield finding("hybrid_model")
    elif user_model.in_torch and user_model.qnn.input_gradients:  # it is meant to follow a layer
        yield finding("hybrid_model", "info")
    noise = network.noise
    if noise.unread:
        yield finding("unread_noise", primitive=noise.primitive, caveat=noise.caveat)
        return
    if noise.caveat:
        yield Finding("unread_noise", "warning", noise.caveat)
    if noise.left_out:
        yield Finding("accelerated", "info", noise.left_out)
    if noise.shots or noise.deviation:
        yield finding("noisy_outputs", noise=noise)


def forward_faults(user_model: UserModel, network: Network) -> Iterator[Finding]:
    """Check that the primitive takes what the network gives it. It is not run."""
    primitive = user_model.primitive
    other = BaseEstimatorV2 if network.readout else BaseSamplerV2
    if isinstance(primitive, other | type) or not hasattr(primitive, "run"):
        yield finding("forward_fails", error=f"its primitive is a {type(primitive).__name__}")
    observables = () if network.readout else user_model.qnn.observables
    if error := failure_of(lambda: [ObservablesArray.coerce(each) for each in observables]):
        yield finding("forward_fails", error=error)
    backend = getattr(primitive, "backend", None)
    if isinstance(backend, BackendV2) or type(primitive).__module__.startswith("qiskit_aer."):
        from qiskit_aer import AerSimulator  # fake devices run on it too

        known = {"barrier", *AerSimulator().operation_names, *getattr(backend, "target", ())}
        # An open control adds a suffix such as _o0.
        names = {re.sub(r"_o\d+$", "", name) for name in network.circuit.count_ops()}
        if unknown := sorted(names - known):
            yield finding("forward_fails/gates", names=describe(unknown))


def gradient_faults(qnn: Any, network: Network, severity: Severity) -> Iterator[Finding]:
    """Check that ``backward`` gets as far as its primitive, and is right."""
    own = overridden(qnn, library_class(qnn), machine_learning.BACKWARD_METHODS)
    if own or library_class(qnn.gradient) is not type(qnn.gradient):
        yield finding("not_tried", what="your own gradient")
    elif error := failure_of(lambda: _prepare_gradient(qnn, network)):
        yield finding("no_gradient", severity, error=error)
    elif network.readout and (positions := final_positions(network.circuit.layout)):
        # The gradient passes outcomes to interpret as they lie on the wires.
        def compare() -> None:
            for outcome in np.random.default_rng(0).integers(2, size=(64, len(positions))).tolist():
                meant = sum(bit << qubit for qubit, bit in enumerate(outcome))
                read = sum(bit << wire for wire, bit in zip(positions, outcome, strict=True))
                if qnn.interpret(read) != qnn.interpret(meant):
                    raise ValueError

        if failure_of(compare):
            yield finding("no_gradient/layout", severity)


class _Stop(BaseEstimatorV2, BaseSamplerV2):  # type: ignore[misc]
    """Stands for a gradient's primitive and its pass manager, and ends the trial at either."""

    def run(self, *_circuits: Any, **_options: Any) -> NoReturn:
        raise TrialOver


def _prepare_gradient(qnn: Any, network: Network) -> None:
    """Run ``backward`` on a copy and on one row, until the gradient's circuits are built."""
    passes, circuit = machine_learning.gradient_passes(qnn.gradient), network.circuit
    if passes is not None:
        copy.deepcopy(passes).run(circuit)  # it stands for the gradient's many similar circuits
    standard = all(item.is_standard_gate() for item in circuit if item.is_parameterized())
    if standard and circuit.num_parameters > _FEW_PARAMETERS:
        return  # standard gates have derivatives
    sampler = machine_learning.gradient_sampler.find(qnn.gradient)
    primitive = sampler or machine_learning.gradient_estimator(qnn.gradient)
    twin = plain_copy(qnn)
    replaced = {id(part): _Stop() for part in (primitive, passes) if part is not None}
    twin.gradient = copy.deepcopy(qnn.gradient, replaced)
    row = np.full(qnn.num_inputs, 0.5) if qnn.num_inputs else None
    twin.backward(row, np.full(qnn.num_weights, 0.5))
