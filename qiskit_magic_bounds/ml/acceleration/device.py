"""A model's circuits as a device would run them: routed, noisy and timed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from qiskit.circuit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.primitives import BackendEstimatorV2
from qiskit.providers import BackendV2
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning.kernels import FidelityQuantumKernel
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.estimator_readout import as_measured
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.pauli.strings import place

# The seconds between two shots on IBM's devices, for a backend that does not give its own.
_DELAY = 250e-6


class Device:
    """A backend, with the transpiler's default pass manager for it."""

    def __init__(self, backend: BackendV2, seed: int) -> None:
        if not isinstance(backend, BackendV2):
            raise MagicBoundsError(
                f"backend is a {type(backend).__name__}. Pass a BackendV2, such as "
                "FakeSherbrooke()."
            )
        self._backend = backend
        self._manager = generate_preset_pass_manager(2, backend, seed_transpiler=seed)

    def routed(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """Transpile a circuit for the device."""
        try:
            return self._manager.run(circuit)
        except QiskitError as error:
            raise MagicBoundsError(
                f"The circuit cannot be routed on that backend: {error}. Pass another, or none."
            ) from error

    def network(self, network: Network) -> tuple[Network, float]:
        """Give a network as it runs on the device, and the seconds of one shot."""
        circuit, noise_model = self.routed(network.circuit), self._noise_model()
        wires = circuit.layout.final_index_layout() if circuit.layout else range(circuit.num_qubits)
        network = replace(network, noise=replace(network.noise, model=noise_model, unread=False))
        if readout := network.readout:
            masks = tuple(place((0, mask), wires)[1] for mask in readout.masks)
            moved = replace(network, circuit=circuit, outputs=replace(readout, masks=masks))
            return moved, self._seconds(circuit)
        seconds = self._seconds(circuit.measure_active(inplace=False))
        observables = tuple(
            {place(string, wires): value for string, value in network.observable(j, True).items()}
            for j in range(network.num_outputs)
        )
        estimator = BackendEstimatorV2(backend=self._backend)
        circuit, ideal, noisy = as_measured(estimator, noise_model, circuit, observables)
        return replace(network, circuit=circuit, outputs=noisy, ideal_outputs=ideal), seconds

    def kernel(self, feature_map: QuantumCircuit) -> tuple[Any, float]:
        """Give the kernel of a feature map on the device, and the seconds of one shot."""
        sampler = SamplerV2(options={"backend_options": {"noise_model": self._noise_model()}})
        fidelity = ComputeUncompute(sampler, pass_manager=self._manager)
        self.routed(feature_map)  # for its error message
        [circuit] = machine_learning.build_circuits(fidelity)(feature_map, feature_map)
        kernel = FidelityQuantumKernel(feature_map=feature_map, fidelity=fidelity)
        return kernel, self._seconds(circuit)

    def _noise_model(self) -> NoiseModel:
        own = self._backend.options.get("noise_model")  # a simulator's, which its target lacks
        return own or NoiseModel.from_backend(self._backend)

    def _seconds(self, circuit: QuantumCircuit) -> float:
        try:
            duration = circuit.estimate_duration(self._backend.target)
        except QiskitError as error:
            raise MagicBoundsError(
                f"The backend does not say how long its gates take: {error}. Pass a device, or a "
                "fake one."
            ) from error
        return duration + (getattr(self._backend, "default_rep_delay", None) or _DELAY)
