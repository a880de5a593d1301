"""The values of angles, for many samples and many weight vectors at once.

Arrays have an axis for the weight vectors and then one for the samples. An axis on which nothing
depends has length 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.exceptions import QiskitError

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.array_expressions import Formula
from qiskit_magic_bounds.model.parameters import Parameters
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.angles import Angle
from qiskit_magic_bounds.model.representation.gate_parts import Evolution, Rotation

#: Some weight vectors and some samples.
Batch = tuple[slice, slice]


class Samples:
    """Some rows of the data, with what has been computed from them alone."""

    def __init__(self, parameters: Parameters, data: Floats) -> None:
        self.parameters = parameters
        self.data = data
        #: What an engine holds on to from one call to the next.
        self.held: dict[object, Any] = {}
        self._formulas: dict[Angle, Formula] = {}
        self._rests: dict[Angle, Floats] = {}
        self._cache: dict[object, Floats] = {}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: slice) -> Samples:
        if rows.indices(len(self)) == (0, len(self), 1):
            return self
        return self.with_data(self.data[rows])

    def with_data(self, data: Floats) -> Samples:
        """Give other rows for the same circuit."""
        other = Samples(self.parameters, data)
        other._formulas = self._formulas
        return other

    def cached(self, compute: Callable[[Samples], Floats]) -> Floats:
        """Give ``compute(self)``, which is kept as long as these rows are."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        return self._cache[compute]

    def formula(self, angle: Angle) -> Formula:
        """Give ``angle.rest`` as a function of arrays."""
        if angle not in self._formulas:
            self._formulas[angle] = Formula(angle.rest)
        return self._formulas[angle]

    def columns(self, angle: Angle) -> dict[str, Floats]:
        """Give the inputs of an angle by name."""
        return {self.parameters.inputs[j].name: self.data[None, :, j] for j in angle.inputs}

    def rest(self, angle: Angle) -> Floats:
        """Give ``angle.rest``, which must hold only inputs."""
        if angle not in self._rests:
            self._rests[angle] = self.formula(angle)(self.columns(angle))
        return self._rests[angle]


class Binding:
    """Samples and weight vectors: every pair of the two is one run of the circuit.

    Args:
        samples: The samples.
        weights: A row for each weight vector; none are needed for an encoding.
        strict: Whether weights at which an angle is undefined are refused, or else give NaN.
        inputs: Whether there are derivatives in the inputs too, numbered after the weights.
    """

    def __init__(
        self,
        samples: Samples,
        weights: Floats | None = None,
        *,
        strict: bool = True,
        inputs: bool = False,
    ) -> None:
        self.samples = samples
        self.weights = np.zeros((1, 0)) if weights is None else weights
        self._strict, self.inputs = strict, inputs
        #: Whether a long pass over one vector shows a progress bar.
        self.watched = False

    @property
    def num_variables(self) -> int:
        """The number of weights, with that of the inputs if they have derivatives."""
        return self.weights.shape[1] + (self.samples.data.shape[1] if self.inputs else 0)

    def __getitem__(self, batch: Batch) -> Binding:
        samples, weights = self.samples[batch[1]], self.weights[batch[0]]
        return Binding(samples, weights, strict=self._strict, inputs=self.inputs)

    def value(self, angle: Angle) -> Floats:
        """Give the angle."""
        total = np.array([[angle.offset]])
        for weight, slope in angle.slopes:
            total = total + slope * self.weights[:, weight, None]
        if angle.rest is None:
            return total
        if not angle.nonlinear:
            return total + angle.scale * self.samples.rest(angle)
        rest = self.samples.formula(angle)(self._arguments(angle), strict=self._strict)
        return total + angle.scale * rest

    def slopes(self, angle: Angle) -> list[tuple[int, Floats | float]]:
        """Give each variable of the angle, with the angle's derivative in it."""
        slopes: list[tuple[int, Floats | float]] = list(angle.slopes)
        parameters = self.samples.parameters
        variables = [(j, parameters.weights[j]) for j in angle.nonlinear]
        if self.inputs:
            variables += [(len(parameters.weights) + j, parameters.inputs[j]) for j in angle.inputs]
        for number, symbol in variables:
            slope = self.samples.formula(angle).slope(symbol.name, self._arguments(angle))
            slopes.append((number, angle.scale * slope))
        return slopes

    def _arguments(self, angle: Angle) -> dict[str, Floats]:
        symbols = self.samples.parameters.weights
        weights = {symbols[j].name: self.weights[:, j, None] for j in angle.nonlinear}
        return self.samples.columns(angle) | weights


def angle_values(angle: Angle, parameters: Parameters, data: Floats) -> Floats:
    """Give an angle on each sample, with all weights 0."""
    row = np.zeros(len(parameters.weights))
    values = Binding(Samples(parameters, data), row[None]).value(angle)
    return np.broadcast_to(values[0], len(data)).copy()


def with_weights(
    circuit: QuantumCircuit, parameters: Parameters, weights: Floats
) -> QuantumCircuit:
    """Give the circuit with its weights bound. A trained circuit holds them already."""
    if parameters.trained is not None:
        return circuit
    try:
        return circuit.assign_parameters(dict(zip(parameters.weights, weights, strict=True)))
    except (QiskitError, ArithmeticError, ValueError, RuntimeError) as error:
        raise MagicBoundsError(
            f"A gate is undefined at these weights ({error}). Change them."
        ) from None


def check_data(model: CircuitModel, data: Floats) -> None:
    """Refuse data on which an angle of the circuit is undefined, whatever the weights."""
    samples = Samples(model.parameters, data)
    for gate in model.gates:
        for part in gate.parts:
            if isinstance(part, Rotation | Evolution):
                angle = part.angle
                if angle.rest is not None and not angle.nonlinear and not angle.rest.is_symbol():
                    samples.formula(angle)(samples.columns(angle))
