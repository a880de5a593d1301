"""The function that an ``EstimatorQNN`` or a ``SamplerQNN`` really computes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, OverBudgetError
from qiskit_magic_bounds.ml.reading.estimator_readout import after_measurements, as_measured
from qiskit_magic_bounds.ml.reading.primitive_noise import (
    PrimitiveNoise,
    drawn_noise,
    read_primitive,
)
from qiskit_magic_bounds.ml.reading.sampler_readout import Readout, read_readout
from qiskit_magic_bounds.ml.reading.user_model import is_accelerated, overridden, sampling_of
from qiskit_magic_bounds.model.parameters import split_parameters
from qiskit_magic_bounds.model.reader import CircuitModel, lowered
from qiskit_magic_bounds.model.representation.clifford_frame import has_noise
from qiskit_magic_bounds.pauli.matrices import spectrum_range
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliString, PauliSum, to_sparse
from qiskit_magic_bounds.report.analyze import build_report
from qiskit_magic_bounds.report.cache import CircuitFacts
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.report.report import Report
from qiskit_magic_bounds.simulate.simulator import Simulator
from qiskit_magic_bounds.simulate.trotter import evolution_semantics


@dataclass(frozen=True, eq=False)
class Network:
    """A network as read. It holds no reference to the network itself, and pickles.

    Attributes:
        circuit: What the network runs, with the noisy measurements that its estimator adds.
        inputs: The inputs, in the order of the data's columns.
        weights: The weights, in the order that ``forward`` takes them.
        outputs: An observable on the wires for each output, or a sampler's readout.
        noise: What the primitive adds.
        rewritten: Whether a subclass has its own ``forward``, so that the rest may be wrong.
        ideal_outputs: The observables without an estimator's measurement errors, if ``outputs``
            has any in it.
    """

    circuit: QuantumCircuit
    inputs: tuple[Parameter, ...]
    weights: tuple[Parameter, ...]
    outputs: tuple[PauliSum, ...] | Readout
    noise: PrimitiveNoise
    rewritten: bool
    ideal_outputs: tuple[PauliSum, ...] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def readout(self) -> Readout | None:
        """The readout of a sampler network."""
        return self.outputs if isinstance(self.outputs, Readout) else None

    @property
    def num_outputs(self) -> int:
        """The number of outputs, flattened."""
        return self.outputs.num_outputs if isinstance(self.outputs, Readout) else len(self.outputs)

    def observable(self, output: int, noiseless: bool = False) -> PauliSum:
        """Give the observable whose expectation is one output, by default under the noise."""
        outputs = self.ideal_outputs if noiseless and self.ideal_outputs else self.outputs
        return outputs.projector(output) if isinstance(outputs, Readout) else outputs[output]

    @cached_property
    def output_ranges(self) -> Floats:
        """For each output, an interval that holds its exact values."""
        if isinstance(self.outputs, Readout):
            return np.tile([0.0, 1.0], (self.num_outputs, 1))
        return np.array([spectrum_range(terms) for terms in self.outputs])

    @cached_property
    def strings(self) -> list[PauliString]:
        """Strings whose products include every string of every output."""
        if isinstance(self.outputs, Readout):
            return [(0, mask) for mask in self.outputs.masks]
        return list({string: None for terms in self.outputs for string in terms})

    @cached_property
    def facts(self) -> CircuitFacts:
        """What is known about the circuit, shared by the reports of all outputs."""
        return CircuitFacts(self.circuit)

    @cached_property
    def ideal(self) -> CircuitModel:
        """The circuit without the backend's noise model."""
        return read_in_order(self.circuit, self.inputs, self.weights)

    @cached_property
    def noisy(self) -> CircuitModel:
        """The circuit with the backend's noise model, if it has one."""
        if self.noise.model is None:
            return self.ideal
        return read_in_order(self.circuit, self.inputs, self.weights, self.noise.model)

    def simulator(
        self,
        rows: Floats,
        work: float,
        observables: list[PauliSum] | None = None,
        *,
        noiseless: bool = False,
    ) -> Simulator | None:
        """Give the exact outputs on some rows, unless the circuit or its noise is out of reach.

        Args:
            rows: The samples.
            work: The work that the preparation may take.
            observables: What to measure instead of the outputs.
            noiseless: Whether to leave the primitive's noise model out.
        """
        if self.noise.unread and not noiseless:
            return None
        noisy = self.noise.model is not None and not noiseless
        outputs = self.ideal_outputs if noiseless and self.ideal_outputs else self.outputs
        try:
            model = self.noisy if noisy else self.ideal
            return Simulator(model, observables or outputs, rows, Budget(work))
        except OverBudgetError:
            return None
        except MagicBoundsError:
            if noisy:  # the noise model holds an error that we cannot apply
                return None
            raise

    def report(self, terms: PauliSum, options: Options) -> Report:
        """Report on one observable, with the other ``options`` as given."""
        options = replace(
            options,
            observable=to_sparse(terms, self.circuit.num_qubits),
            inputs=self.inputs,
            noise_model=self.noise.model,
        )
        return build_report(self.facts, options, None)


def read_in_order(
    circuit: QuantumCircuit,
    inputs: Iterable[Parameter],
    weights: tuple[Parameter, ...] = (),
    noise_model: Any = None,
) -> CircuitModel:
    """Read a circuit with its weights in a given order, or with none, unlike ``read_circuit``."""
    parameters = replace(split_parameters(circuit.parameters, list(inputs)), weights=weights)
    return lowered(circuit, parameters, noise_model)


def read_network(qnn: Any, *, needs_weights: bool = True) -> Network:
    """Read a network, without changing it. An accelerated one is read as it computes."""
    base = next((kind for kind in (EstimatorQNN, SamplerQNN) if isinstance(qnn, kind)), None)
    if base is None:
        raise MagicBoundsError(
            f"The model's network is a {type(qnn).__name__}, which has no circuit that we can "
            "read. Build it on an EstimatorQNN or a SamplerQNN."
        )
    inputs, weights = tuple(qnn.input_params), tuple(qnn.weight_params)
    if needs_weights and not weights:
        raise MagicBoundsError(
            "The network has no weights, so there is nothing to train or to bound. Pass the "
            "trainable parameters to its constructor as weight_params=."
        )
    circuit = own_circuit(qnn)
    outputs: tuple[PauliSum, ...] | Readout
    ideal = None
    if base is SamplerQNN:
        noise = read_primitive(qnn.sampler, circuit=circuit)
        outputs = read_readout(qnn, circuit, packs_bits=noise.exact)
        wires = [wire for wire in outputs.wires if wire is not None]
        if noise.model and len(set(wires)) < len(wires):
            noise = noise.as_unread("It reads a qubit twice, with separate errors.")
    else:
        outputs = tuple(_observable(op, j, circuit) for j, op in enumerate(qnn.observables))
        size = max(sum(abs(v) for s, v in terms.items() if s != IDENTITY) for terms in outputs)
        noise = read_primitive(qnn.estimator, qnn.default_precision, circuit, size)
        if not noise.known and (noise.model or any(x for terms in outputs for x, _ in terms)):
            circuit = after_measurements(circuit)
        if noise.model:
            try:
                circuit, ideal, outputs = as_measured(qnn.estimator, noise.model, circuit, outputs)
            except OverBudgetError:
                noise = noise.as_unread(
                    "Its measurement errors give the observable too many terms."
                )
    rewritten = bool(overridden(qnn, base, machine_learning.FORWARD_METHODS))
    network = Network(circuit, inputs, weights, outputs, noise, rewritten, ideal)
    if is_accelerated(qnn):
        shots, deviation = network_draws(qnn)
        if shots and base is EstimatorQNN:  # a mean of outcomes has no distribution that we use
            noise = replace(noise.as_accelerated(0, size / math.sqrt(shots)), known=False)
        else:
            noise = noise.as_accelerated(shots, deviation)
        return replace(network, noise=replace(noise, known=noise.known and not rewritten))
    if rewritten or not has_one_result(network.ideal):
        return replace(network, noise=replace(noise, known=False))
    return network


def network_draws(qnn: Any) -> tuple[int, float]:
    """Give the shots, and the deviation of the noise, that an accelerated network draws."""
    asked, _ = sampling_of(qnn)
    if isinstance(qnn, SamplerQNN):
        return drawn_noise(asked, qnn.sampler)
    return drawn_noise(asked, qnn.estimator, qnn.default_precision)


def own_circuit(qnn: Any) -> QuantumCircuit:
    """Give the circuit that a network runs, with the user's parameters.

    The public circuit is the user's own object: it lacks the automatic measurements, and may have
    been edited since the network copied it.
    """
    own, parameters = machine_learning.circuit(qnn), (*qnn.input_params, *qnn.weight_params)
    return own.assign_parameters(dict(zip(own.parameters, parameters, strict=True)))


def two_qubit_gates(circuit: QuantumCircuit) -> int | None:
    """Count the gates on two qubits, or give ``None`` if they depend on the inputs' values."""
    try:
        return _opened_count(circuit)
    except QiskitError:  # an amplitude encoding has no definition until it is bound
        return None


def _opened_count(circuit: QuantumCircuit) -> int:
    """Count the gates on two qubits, with composite and wider gates opened up."""
    count = 0
    for instruction in circuit.data:
        width = len(instruction.qubits)
        if width == 2 and instruction.is_standard_gate():
            count += 1
        elif width >= 2 and not instruction.is_directive():
            body = getattr(instruction.operation, "definition", None)
            count += width == 2 if body is None else _opened_count(body)
    return count


def has_one_result(model: CircuitModel) -> bool:
    """Tell whether every statevector primitive computes what our simulator does.

    They follow one random branch of each reset, and may run an evolution exactly or by its
    product formula.
    """
    return not (is_ambiguous(model) or has_channels(model))


def is_ambiguous(model: CircuitModel) -> bool:
    """Tell whether the circuit holds an evolution that differs from its product formula."""
    return len(evolution_semantics([*model.form.encoding, *model.form.ansatz])) > 1


def has_channels(model: CircuitModel) -> bool:
    """Tell whether the circuit holds a step that is not unitary, such as a reset."""
    return has_noise([*model.form.encoding, *model.form.ansatz])


def _observable(operator: Any, output: int, circuit: QuantumCircuit) -> PauliSum:
    terms, width = read_operator(operator, f"The observable of output {output}")
    if width != circuit.num_qubits:
        raise MagicBoundsError(
            f"The observable of output {output} acts on {width} qubits, but the network's circuit "
            f"has {circuit.num_qubits}, so forward() fails. If the circuit was transpiled, pass "
            "observable.apply_layout(circuit.layout)."
        )
    return terms
