"""A model's Fourier series in its inputs, from its values on a grid.

Each input is split into *coordinates*: one for each set of its rotations whose rates are small
multiples of one unit. The model is a trigonometric polynomial of these, so a discrete Fourier
transform gives its coefficients exactly, also where rates such as 1 and √2 have no common period.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, chunks, require_memory
from qiskit_magic_bounds.common.types import (
    Complexes,
    Floats,
    InputsLike,
    ObservableLike,
    QubitConvention,
    WeightsLike,
)
from qiskit_magic_bounds.common.validation import checks_keywords
from qiskit_magic_bounds.diagnostics.ensemble import refusing
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.model.observable import final_positions, read_observable
from qiskit_magic_bounds.model.parameters import Parameters, split_parameters
from qiskit_magic_bounds.model.reader import CircuitModel, read_circuit
from qiskit_magic_bounds.model.representation.angles import Angle, common_period
from qiskit_magic_bounds.model.representation.gate_parts import (
    Evolution,
    GatePart,
    Rotation,
    rotation_parts,
)
from qiskit_magic_bounds.model.user_arrays import read_weights
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum
from qiskit_magic_bounds.simulate.binding import with_weights
from qiskit_magic_bounds.simulate.simulator import Simulator

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

#: Frequencies, with an entry for each input, and their coefficients.
Spectrum = dict[tuple[float, ...], complex]

# A coefficient below this share of the observable's size is rounding.
_ROUNDING = 1e-14
# The most points of the grid in one call.
_BATCH = 2**15


@checks_keywords
def fourier_coefficients(
    circuit: QuantumCircuit,
    weights: WeightsLike | None = None,
    *,
    observable: ObservableLike | None = None,
    inputs: InputsLike | None = None,
    noise_model: NoiseModel | None = None,
    observable_qubits: QubitConvention | None = None,
    budget: float | None = None,
) -> Spectrum:
    """Give the coefficients ``c`` of a model ``f(x) = Σ c·exp(iω·x)``, at some weights.

    Each input has to enter through Pauli rotations whose angles are affine in the inputs once the
    weights are bound, such as ``x/2``, ``w·x + b`` or ``x₀ − x₁``. Frequencies need not be whole.

    Args:
        circuit: The circuit, which starts in ``|0…0⟩``.
        weights: A value for each free weight. A trained circuit has none.
        observable: What is measured; by default Z on every qubit.
        inputs: The parameters that take the data; by default those named ``x``.
        noise_model: An Aer ``NoiseModel``.
        observable_qubits: ``"virtual"`` or ``"physical"``, as in :func:`analyze`.
        budget: The work allowed; ``1e9`` is about a second, and the default is ``2e10``.

    Returns:
        The coefficients, in a dictionary by ``ω``, which is a tuple with an entry for each
        input. They are exact up to rounding, and those that are 0 are left out.

    Raises:
        MagicBoundsError: If an input enters in another way, as in ``zz_feature_map``, or the
            frequencies are too many for the budget.

    With ``w = 1/2``, this model is ``cos(x/2)``:

    >>> from qiskit.circuit import Parameter
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.rx(Parameter("w") * Parameter("x"), 0)
    >>> {omega: round(c.real, 9) for omega, c in fourier_coefficients(circuit, [0.5]).items()}
    {(-0.5,): 0.5, (0.5,): 0.5}
    """
    allowed = Budget.from_option(budget, costs.SIMULATION)
    if not isinstance(circuit, QuantumCircuit):
        raise MagicBoundsError(
            f"Expected a QuantumCircuit, but got a {type(circuit).__name__}. Pass one circuit."
        )
    parameters = split_parameters(circuit.parameters, inputs)
    parameters.require_all_inputs()
    values = read_weights(() if weights is None else weights, parameters)
    positions = final_positions(circuit.layout, observable)
    terms = read_observable(observable, circuit.num_qubits, positions, observable_qubits).terms
    with refusing("Fourier series"):
        return circuit_spectrum(circuit, parameters, values, terms, noise_model, allowed)


@dataclass(frozen=True)
class _Coordinate:
    """The rotations by one input that have some ``rates``, with a rate for each rotation."""

    source: int
    rates: list[float]

    @property
    def unit(self) -> float:
        """The lowest frequency, or 0 if the rates have no common period."""
        return math.tau / common_period(self.rates)

    @property
    def points(self) -> float:
        """The number of frequencies."""
        return 2 * round(sum(self.rates) / self.unit) + 1 if self.unit else math.inf


def circuit_spectrum(
    circuit: QuantumCircuit,
    parameters: Parameters,
    weights: Floats,
    terms: PauliSum,
    noise_model: NoiseModel | None,
    budget: Budget,
) -> Spectrum:
    """Give :func:`fourier_coefficients`, once its arguments have been read."""
    if not parameters.inputs:
        raise NotApplicableError("the circuit has no inputs. Name them with inputs=")
    bound = with_weights(circuit, parameters, weights)
    # With the inputs read as weights, each affine angle lists its slopes.
    model = read_circuit(bound, inputs=(), noise_model=noise_model)
    rotations = _input_rotations(model, terms)
    coordinates = _coordinates(rotations)
    shape = [int(coordinate.points) for coordinate in coordinates]
    total = math.prod(shape)
    width, columns = next(iter(parameters.columns.items()))
    require_memory(total * (8 + 2 * width))
    budget.spend(total * 5 * costs.PYTHON_STEP)
    split = _in_coordinates(model, rotations, coordinates)
    simulator = Simulator(split, [terms], None, budget, runs=total if total > 64 else None)
    budget.spend(simulator.work(total))
    grid = np.indices(shape, np.int32).reshape(len(shape), total).T
    values = [simulator.values(grid[some] * math.tau / shape) for some in chunks(total, _BATCH)]
    table = np.concatenate(values).reshape(shape or 1)
    found = np.fft.fftshift(np.fft.fftn(table, norm="forward")).ravel()
    column = {symbol.name: j for symbol, j in zip(parameters.inputs, columns, strict=True)}
    units = np.zeros((len(shape), width))
    for row, coordinate in zip(units, coordinates, strict=True):
        row[column[model.parameters.weights[coordinate.source].name]] = coordinate.unit
    size = math.fsum(abs(value) for string, value in terms.items() if string != IDENTITY)
    floor = _ROUNDING * (size + abs(terms.get(IDENTITY, 0.0)) / 10)
    kept = np.abs(found) > floor
    return _collected((grid[kept] - np.array(shape) // 2) @ units, found[kept], floor)


def _input_rotations(model: CircuitModel, terms: PauliSum) -> list[Rotation]:
    """Give the rotations by inputs that can affect the observable."""
    rotations = []
    for step in model.form.cone(model.form.frame.pull_sum(terms))[0]:
        if not step.trainable:
            continue
        if not isinstance(step.part, Rotation) or step.part.angle.nonlinear:
            fault = "has an angle that is not affine in the inputs"
            fix = "Give each nonlinear feature an input of its own"
            if not isinstance(step.part, Rotation):
                fault = "evolves by an input under terms that do not commute"
                fix = "Decompose it into its product formula"
            raise NotApplicableError(
                f"gate '{step.gate.name}' on qubits {list(step.gate.qubits)} {fault}. {fix}"
            )
        rotations.append(step.part)
    return rotations


def _coordinates(rotations: Sequence[Rotation]) -> list[_Coordinate]:
    """Let rates of one input share a coordinate wherever that makes the grid no larger."""
    uses = sorted((source, abs(rate)) for part in rotations for source, rate in part.angle.slopes)
    found: list[_Coordinate] = []
    for use in dict.fromkeys(uses):
        new = _Coordinate(use[0], [use[1]] * uses.count(use))
        for j, old in enumerate(found):
            joined = _Coordinate(old.source, old.rates + new.rates)
            if old.source == new.source and joined.points <= old.points * new.points:
                found[j] = joined
                break
        else:
            found.append(new)
            require_memory(3 ** len(found))
    return found


def _in_coordinates(
    model: CircuitModel, rotations: Sequence[Rotation], coordinates: Sequence[_Coordinate]
) -> CircuitModel:
    """Make each coordinate a weight of period 2π, and drop the gates that affect nothing."""
    slopes = {
        (coordinate.source, sign * rate): (j, float(sign * round(rate / coordinate.unit)))
        for j, coordinate in enumerate(coordinates)
        for rate in set(coordinate.rates)
        for sign in (1, -1)
    }
    live = set(rotations)

    def rewritten(part: GatePart) -> tuple[GatePart, ...]:
        if not isinstance(part, Rotation | Evolution) or part.angle.fixed:
            return (part,)
        if not isinstance(part, Rotation) or part not in live:
            return ()
        angle = Angle(part.angle.offset, tuple(slopes[use] for use in part.angle.slopes))
        return rotation_parts(part.qubits, part.axis, angle)

    gates = [
        gate.with_parts(tuple(new for part in gate.parts for new in rewritten(part)))
        for gate in model.form.gates
    ]
    symbols = tuple(ParameterVector("t", len(coordinates)))
    return replace(model, parameters=replace(model.parameters, weights=symbols), gates=gates)


def _collected(frequencies: Floats, coefficients: Complexes, floor: float) -> Spectrum:
    """Add up the coefficients of frequencies that differ only by rounding."""
    for column in frequencies.T:
        if largest := np.abs(column).max(initial=0):
            column[:] = column.round(13 - math.ceil(math.log10(largest)))
    distinct, places = np.unique(frequencies + 0.0, axis=0, return_inverse=True)
    sums = np.zeros(len(distinct), complex)
    np.add.at(sums, places.ravel(), coefficients)
    return {
        tuple(int(entry) if entry.is_integer() else entry for entry in omega): value
        for omega, value in zip(distinct.tolist(), sums.tolist(), strict=True)
        if abs(value) > floor
    }
