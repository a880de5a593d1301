"""Faults on the way from a network's circuit to its outputs."""

from __future__ import annotations

from collections.abc import Iterator

from qiskit.primitives import StatevectorEstimator
from qiskit_machine_learning.algorithms import VQC

from qiskit_magic_bounds.ml.certificates.records import HYBRID
from qiskit_magic_bounds.ml.checks.records import Finding
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.sampler_readout import (
    DROPPED,
    OUTSIDE,
    TABULATED_QUBITS,
    Readout,
)
from qiskit_magic_bounds.ml.reading.user_model import UserModel
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.pauli.strings import PauliSum, bits, place, support


def setup_faults(user_model: UserModel, network: Network) -> Iterator[Finding]:
    """Check the way from the circuit to the outputs."""
    if network.readout:
        yield from _readout_faults(user_model, network, network.readout)
    else:
        yield from _observable_faults(user_model, network)
    if network.rewritten:
        yield Finding(
            "custom_forward",
            "warning",
            f"{type(user_model.qnn).__name__} has its own forward(). The reports describe its "
            "circuit and observables, not what it does with them; certify() runs it.",
        )
    if user_model.hybrid:
        yield Finding(
            "hybrid_model",
            "warning",
            f"The reports do not cover the whole module: {HYBRID}. For the whole model, call "
            "fit_certified(), or pass holdout= to certify().",
        )
    elif user_model.in_torch and user_model.qnn.input_gradients:
        yield Finding(
            "hybrid_model",
            "info",
            "The network computes input gradients. If classical layers before it also train, they "
            "are outside these theorems, and the reports cover the quantum part only.",
        )
    yield from _noise_notes(network)


def _readout_faults(user_model: UserModel, network: Network, readout: Readout) -> Iterator[Finding]:
    if readout.wires != readout.intended:
        yield Finding(
            "measurement_ignores_layout",
            "error",
            "The circuit was measured before it was transpiled, and SamplerQNN applies the layout "
            f"to the classical bits again: it reads wires {_wires(readout.wires)} in place of "
            f"{_wires(readout.intended)}. Transpile without measurements and let a SamplerQNN add "
            "them; VQC(pass_manager=...) is right only on the trivial layout.",
        )
    if readout.pooled:
        names = [register.name for register in network.circuit.cregs]
        yield Finding(
            "pooled_batch",
            "error" if network.inputs else "info",
            f"The classical registers are named {names}, so SamplerQNN gives every row of a batch "
            "the average over the batch. Name the register 'meas', as measure_all() does. The "
            "reports describe one sample at a time.",
        )
    if (readout.table == OUTSIDE).any():
        yield Finding(
            "output_shape",
            "error",
            f"interpret gives values outside output_shape {user_model.qnn.output_shape}, so "
            "forward() fails there. Enlarge output_shape, or change interpret.",
        )
    if (readout.table == DROPPED).any():
        yield Finding(
            "dropped_outcomes",
            "warning",
            "The circuit has more classical bits than qubits, and SamplerQNN drops each outcome "
            "that sets one of the extra bits. Measure into the first bits only.",
        )
    if not readout.tabulated:
        yield Finding(
            "interpret_sampled",
            "info",
            f"More than {TABULATED_QUBITS} qubits are measured, so interpret was recognised from a "
            "sample of outcomes. The reports assume that it follows that pattern on all of them.",
        )
    one_wire = len(readout.masks) == 1 and readout.masks[0].bit_count() == 1
    if isinstance(user_model.model, VQC) and one_wire and len(readout.wires) > 1:
        yield Finding(
            "reads_one_qubit",
            "info",
            "The prediction depends on one measured qubit: VQC's default interpret is x % 2, not "
            "the parity. To read all qubits, pass both interpret= and output_shape=.",
        )


def _wires(wires: tuple[int | None, ...]) -> str:
    return f"[{', '.join('none' if wire is None else str(wire) for wire in wires[:12])}]"


def _observable_faults(user_model: UserModel, network: Network) -> Iterator[Finding]:
    positions = final_positions(network.circuit.layout)
    used = set(bits(support(network.strings)))
    if positions is not None and (stray := sorted(used - set(positions))):
        yield Finding(
            "observable_ignores_layout",
            "error",
            f"The circuit's qubits end on wires {positions[:12]}, but the observable acts on wires "
            f"{stray[:12]}, which hold none of them: EstimatorQNN never applies the layout. Pass "
            "observables=observable.apply_layout(circuit.layout).",
        )
    elif positions is not None and max(used, default=0) < len(positions):
        observables = map(network.observable, range(network.num_outputs))
        if any(_moved(terms, positions) for terms in observables):
            yield Finding(
                "layout_permutes_qubits",
                "info",
                f"The circuit's qubits end on wires {positions[:12]}, and the observable is taken "
                "on the wires as they are. Make sure that it went through apply_layout().",
            )
    measures = "measure" in network.circuit.count_ops()
    if measures and isinstance(user_model.qnn.estimator, StatevectorEstimator):
        yield Finding(
            "measured_estimator_circuit",
            "error",
            f"The circuit holds measurements, which {network.noise.primitive} rejects, so "
            "forward() fails. Remove them; VQR(pass_manager=...) adds them, so transpile the "
            "circuit yourself and use a NeuralNetworkRegressor.",
        )


def _moved(terms: PauliSum, positions: list[int]) -> bool:
    return terms != {place(string, positions): value for string, value in terms.items()}


def _noise_notes(network: Network) -> Iterator[Finding]:
    noise = network.noise
    if noise.unread:
        yield Finding(
            "unread_noise",
            "warning",
            f"We cannot read the noise of {noise.primitive}. {noise.caveat} The reports, the dead "
            "weights and the variances describe the noiseless circuit. Run on one of Aer's "
            "primitives with a noise model to include it; certify() runs the network itself.",
        )
        return
    if noise.caveat:
        yield Finding("unread_noise", "warning", noise.caveat)
    if noise.left_out:
        yield Finding("accelerated", "info", noise.left_out)
    if noise.shots or noise.deviation:
        fix = "Leave out sampler=" if network.readout else "Leave out estimator="
        if noise.known and noise.deviation:
            fix = "Pass default_precision=0"
        yield Finding(
            "noisy_outputs",
            "info",
            f"{noise}. The reports describe the mean of the outputs, and certify() includes the "
            f"noise. {fix} for exact outputs in a simulation.",
        )
