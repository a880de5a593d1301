"""Aer's noise models, matched to instructions as Aer matches them."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from qiskit.circuit import Delay
from qiskit.exceptions import QiskitError

from qiskit_magic_bounds.common.types import Qubits
from qiskit_magic_bounds.dependencies import aer
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.lowering.channels import error_channels
from qiskit_magic_bounds.model.parameters import describe
from qiskit_magic_bounds.model.representation.gate_parts import Channel


class AerNoise:
    """The errors of a ``NoiseModel``, each read when an instruction first meets it.

    The model's tables are read directly. Its ``to_dict()`` leaves out relaxation during delays,
    keeps only the names of gates, and writes out every error of a device whether it is used or not.
    """

    def __init__(self, model: Any) -> None:
        from qiskit_aer.noise import RelaxationNoisePass

        self._everywhere = aer.default_errors(model)
        self._local = aer.local_errors(model)
        self._readout = aer.default_readout_error(model)
        self._local_readout = aer.local_readout_errors(model)
        self._relaxations = aer.noise_passes(model)
        for step in self._relaxations:
            if type(step) is not RelaxationNoisePass or aer.pass_operations(step) != (Delay,):
                raise MagicBoundsError(
                    f"The noise model adds errors through a {type(step).__name__}, which cannot be "
                    "read. Run that pass on the circuit, and take it out of the noise model."
                )
        self._read: dict[Hashable, tuple[Channel, ...]] = {}
        self._matched: set[str] = set()
        self._spared: set[str] = set()
        self._read_out = False

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the report has to know, once the circuit has been read."""
        notes = [
            f"The noise model puts errors on {describe(sorted(self._matched))}; other gates, and "
            "time that a qubit idles outside a delay, are free of noise."
            if self._matched
            else "No error of the noise model matches a gate of the circuit. If the model is "
            "that of a device, transpile the circuit for it first."
        ]
        if self._matched and self._spared:
            notes.append(
                f"Some gates get no error: {describe(sorted(self._spared))}. If the device has to "
                "build them from other gates, transpile the circuit for it first."
            )
        if self._read_out:
            notes.append("Readout errors act on the measured qubits, as they do in a sampler.")
        elif self._readout is not None or self._local_readout:
            notes.append(
                "Readout errors do not act, as in Aer's estimator: the circuit ends in no "
                "measurement that has one."
            )
        return tuple(notes)

    def errors(self, key: str, qubits: Qubits) -> tuple[Channel, ...]:
        """Give the error of the instruction whose label, or else name, is ``key``."""
        error = self._local.get(key, {}).get(qubits, self._everywhere.get(key))
        if error is None:
            return ()
        if error.num_qubits > len(qubits):
            raise MagicBoundsError(
                f"The error on '{key}' acts on {error.num_qubits} qubits, and the instruction on "
                f"{len(qubits)}. Give it the width of the instruction."
            )
        if error.id not in self._read:
            role = f"The error on '{key}' on qubits {list(qubits)}"
            self._read[error.id] = error_channels(error, (*range(error.num_qubits),), role)
        self._matched.add(key)
        return _on(self._read[error.id], qubits)

    def idle(self, delay: Delay, qubits: Qubits) -> tuple[Channel, ...]:
        """Give the relaxation during a delay, which comes after any error on ``delay`` itself."""
        key = delay.duration, delay.unit, qubits
        if key not in self._read:
            role = f"The relaxation during the delay on qubits {list(qubits)}"
            relaxations = [aer.pass_function(step) for step in self._relaxations]
            try:
                errors = [relax(delay, list(qubits)) for relax in relaxations]
            except (QiskitError, TypeError, ValueError, RuntimeError, IndexError) as error:
                raise MagicBoundsError(
                    f"{role} cannot be read: {error}. Give the delay a fixed duration, on a qubit "
                    "of the device."
                ) from None
            self._read[key] = tuple(
                channel
                for error in errors
                if error is not None
                for channel in error_channels(error, (0,), role)
            )
        if self._read[key]:
            self._matched.add("delay")
        return _on(self._read[key], qubits)

    def spare(self, name: str) -> None:
        """Take note of a gate that gets no error."""
        self._spared.add(name)

    def readout(self, qubit: int) -> tuple[Channel, ...]:
        """Give the readout error of a qubit, as a channel that comes before an ideal readout."""
        for qubits in self._local_readout:
            if qubit in qubits and len(qubits) > 1:
                raise MagicBoundsError(
                    f"The noise model has one readout error for qubits {list(qubits)}, which Aer "
                    "matches to no measurement of a single qubit. Give each qubit its own."
                )
        error = self._local_readout.get((qubit,), self._readout)
        if error is None:
            return ()
        self._read_out = True
        (_, up), (down, _) = np.clip(error.probabilities, 0, 1).tolist()
        # The readout sees I and Z only. Flips that keep X and Y otherwise complete the channel.
        kept = math.sqrt((1 - up) * (1 - down))
        matrix = np.diag([1, kept, kept, 1 - up - down])
        matrix[3, 0] = down - up
        return (Channel((qubit,), matrix),)


def _on(channels: tuple[Channel, ...], qubits: Qubits) -> tuple[Channel, ...]:
    """Place an error on an instruction's qubits. One that is narrower acts on the first ones."""
    return tuple([channel.on(tuple([qubits[j] for j in channel.qubits])) for channel in channels])


def read_noise(noise_model: Any) -> AerNoise:
    """Read an Aer ``NoiseModel``, without changing it."""
    from qiskit_aer.noise import NoiseModel

    if not isinstance(noise_model, NoiseModel):
        raise MagicBoundsError(
            f"noise_model= is a {type(noise_model).__name__}. Pass an Aer NoiseModel; "
            "NoiseModel.from_backend(backend) gives that of a device."
        )
    return AerNoise(noise_model)
