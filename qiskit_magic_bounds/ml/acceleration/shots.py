"""Drawing a primitive's results from the exact ones, and the gradients that follow from those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import PauliList

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import NotApplicableError
from qiskit_magic_bounds.ml.acceleration.refusals import simulator_for
from qiskit_magic_bounds.ml.reading.sampler_readout import Readout
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, GatePart, Rotation
from qiskit_magic_bounds.pauli.matrices import walsh_hadamard
from qiskit_magic_bounds.pauli.strings import (
    PauliSum,
    bits,
    from_label,
    products,
    support,
    to_label,
)

# Terms that are measured together may tell at most 2 to this power of outcomes apart.
_MOST_PARITIES = 12


class Draws:
    """Some outputs of a circuit, as a primitive estimates them.

    Args:
        model: The circuit, as read.
        outputs: An estimator's observables, or a sampler's readout.
        shots: The shots of each circuit, or 0.
        deviation: Without shots, the standard deviation of the Gaussian noise on each output.

    Raises:
        NotApplicableError: If one circuit has too many outcomes.
    """

    def __init__(
        self,
        model: CircuitModel,
        outputs: Sequence[PauliSum] | Readout,
        shots: int,
        deviation: float,
    ) -> None:
        self._outputs, self._shots, self._deviation = outputs, shots, deviation
        # For each circuit of an estimator: its output, its strings, and the value of each outcome.
        self._circuits: list[tuple[int, slice, Floats]] = []
        strings: list[PauliSum] = []
        if shots and not isinstance(outputs, Readout):
            for output, terms in enumerate(outputs):
                for own, values in map(_outcomes, measured_together(terms)):
                    places = slice(len(strings), len(strings) + len(own))
                    self._circuits.append((output, places, values))
                    strings += own
        self._simulator = simulator_for(model, strings or outputs)

    def __call__(self, rows: Floats, weights: ArrayLike, rng: Any) -> Floats:
        """Draw the outputs by row, after any leading axes of ``weights``."""
        exact = self.exact(rows, weights)
        if not self._shots:
            return exact + rng.normal(0, self._deviation, exact.shape)
        return self.from_shots(exact, self._shots, rng)

    def exact(self, rows: Floats, weights: ArrayLike) -> Floats:
        """Give the expectations that fix the distribution of the shots."""
        return self._simulator.on(real_array(rows, "input_data")).values(weights)

    def from_shots(self, exact: Floats, shots: int, rng: np.random.Generator) -> Floats:
        """Draw the outputs from those, with any number of shots."""
        if isinstance(self._outputs, Readout):
            return _frequencies(exact, shots, rng)
        outputs = np.zeros((*exact.shape[:-1], len(self._outputs)))
        for output, places, values in self._circuits:
            probabilities = walsh_hadamard(exact[..., places]) / len(values)
            outputs[..., output] += _frequencies(probabilities, shots, rng) @ values
        return outputs


def _frequencies(probabilities: Floats, shots: int, rng: np.random.Generator) -> Floats:
    """Draw how often each outcome occurs. What they leave to 1 is an outcome that is dropped."""
    kept = np.maximum(probabilities, 0)
    total = kept.sum(axis=-1, keepdims=True)
    every = np.concatenate((kept, np.maximum(1 - total, 0)), axis=-1) / np.maximum(total, 1)
    return rng.multinomial(shots, every)[..., :-1] / shots


def measured_together(terms: PauliSum) -> list[PauliSum]:
    """Group the terms that agree on each qubit's basis, as ``BackendEstimatorV2`` does."""
    width = max(support(terms).bit_length(), 1)
    labels = PauliList(sorted(to_label(string, width) for string in terms) or ["I"])
    groups = (map(from_label, own.to_labels()) for own in labels.group_commuting(qubit_wise=True))
    return [{string: terms.get(string, 0.0) for string in group} for group in groups]


def _outcomes(group: PauliSum) -> tuple[list[PauliSum], Floats]:
    """Give the strings whose expectations fix a group's distribution, and each outcome's value.

    Qubits that lie in the same terms matter only by their parity. An outcome is a value for each
    such parity, and its probability is the Walsh-Hadamard transform of their products' means.
    """
    strings = list(group)
    parities: dict[tuple[int, ...], tuple[int, int]] = defaultdict(lambda: (0, 0))
    for wire in bits(support(strings)):
        holders = tuple(j for j, (x, z) in enumerate(strings) if (x | z) >> wire & 1)
        (x, z), (own_x, own_z) = parities[holders], strings[holders[0]]
        parities[holders] = x | own_x & 1 << wire, z | own_z & 1 << wire
    if len(parities) > _MOST_PARITIES:
        raise NotApplicableError(
            f"one of its observables measures {len(parities)} qubits together, and shots are drawn "
            f"for at most {_MOST_PARITIES}. Split the observable, or leave out shots="
        )
    coefficients = np.zeros(2 ** len(parities))
    for j, value in enumerate(group.values()):
        coefficients[sum(1 << bit for bit, holders in enumerate(parities) if j in holders)] = value
    return [{string: 1.0} for string in products(parities.values())], walsh_hadamard(coefficients)


def with_shifts(model: CircuitModel) -> tuple[CircuitModel, Floats]:
    """Give each rotation that trains one more weight, for the parameter-shift rule to move.

    Returns:
        That model, and by rotation and weight the slope of the rotation's angle.

    Raises:
        NotApplicableError: If the rule does not give some gate's derivative.
    """
    weights = model.parameters.weights
    slopes: list[Floats] = []

    def shifted(part: GatePart) -> GatePart:
        if not (isinstance(part, Rotation | Evolution) and part.angle.trainable):
            return part
        if isinstance(part, Evolution) or part.angle.nonlinear:
            raise NotApplicableError("some weight is not a multiple of a rotation's angle")
        own = (*part.angle.slopes, (len(weights) + len(slopes), 1.0))
        rates = dict(part.angle.slopes)
        slopes.append(np.array([rates.get(weight, 0.0) for weight in range(len(weights))]))
        return replace(part, angle=replace(part.angle, slopes=own))

    gates = [gate.with_parts(tuple(map(shifted, gate.parts))) for gate in model.gates]
    parameters = replace(model.parameters, weights=(*weights, *ParameterVector("", len(slopes))))
    rates = np.reshape(slopes, (len(slopes), len(weights)))
    return replace(model, parameters=parameters, gates=gates), rates
