"""An accelerated ``EstimatorQNN`` or ``SamplerQNN``: the methods that it replaces."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient, ParamShiftSamplerGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.ml.acceleration.refusals import (
    OUT_OF_REACH,
    probe_rows,
    refusal,
    require_agreement,
    require_numbers,
    require_sound,
    require_standard,
    simulator_for,
    within_reach,
)
from qiskit_magic_bounds.ml.acceleration.shots import Draws, with_shifts
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated, shallow_copy
from qiskit_magic_bounds.ml.reading.primitive_noise import drawn_noise, read_primitive
from qiskit_magic_bounds.ml.reading.qnn import (
    Network,
    has_channels,
    is_ambiguous,
    network_draws,
    read_network,
)
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.ml.reading.user_model import original_class, sampling_of
from qiskit_magic_bounds.simulate.simulator import Simulator

_NO_GRADIENTS = "With shots=, train it with an optimizer that needs no gradients, such as SPSA"


class NetworkMethods(Accelerated):
    """The two methods that ``NeuralNetwork`` leaves to its subclasses, on our simulator."""

    sparse: bool
    _follows = machine_learning.NETWORK_SETTINGS

    @staticmethod
    def _serves(original: type) -> bool:
        return issubclass(original, EstimatorQNN | SamplerQNN)

    def _prepare(self) -> NetworkOutputs:
        self._prepared = DrawnOutputs(self) if self._sampling[0] else NetworkOutputs(self)
        return self._prepared

    def _forward(self, input_data: Floats | None, weights: Floats | None) -> Any:
        values = self._simulate("values", input_data, weights)
        return _sparse(values) if self.sparse else values

    def _backward(self, input_data: Floats | None, weights: Floats | None) -> Any:
        slopes = self._simulate("slopes", input_data, weights)
        return tuple(map(_sparse, slopes)) if self.sparse else slopes

    def _simulate(self, method: str, *arrays: Floats | None) -> Any:
        """Call a method of :class:`NetworkOutputs`. ``within_reach`` is too slow for this."""
        try:
            return getattr(self._prepared or self._prepare(), method)(*arrays)
        except (OverBudgetError, MemoryError):
            raise refusal(self, OUT_OF_REACH) from None
        except NotApplicableError as reason:
            raise refusal(self, f"{reason}. {_NO_GRADIENTS}") from None

    def _validate_backward_output(self, input_grad: Any, weight_grad: Any, shape: Any) -> Any:
        # The inherited method takes as long as a small simulation, to leave a table as it is.
        if shape is None or len(shape) <= 2:
            return input_grad, weight_grad
        return super()._validate_backward_output(input_grad, weight_grad, shape)  # type: ignore[misc]


def _sparse(array: Floats | None) -> Any:
    from sparse import COO

    return None if array is None else COO.from_numpy(array)


class NetworkOutputs:
    """The simulator of one network as it stands.

    Raises:
        MagicBoundsError: If it would not compute what the network does.
    """

    def __init__(self, qnn: Any) -> None:
        base = SamplerQNN if isinstance(qnn, SamplerQNN) else EstimatorQNN
        methods = *machine_learning.FORWARD_METHODS, *machine_learning.BACKWARD_METHODS
        require_standard(qnn, base, methods)
        self._network = network = read_network(qnn, needs_weights=False)
        require_sound(qnn, network)
        self._shape = tuple(qnn.output_shape)
        self._inputs, self._weights = len(network.inputs), len(network.weights)
        self._input_slopes = bool(qnn.input_gradients and self._inputs)
        self._kept: list[tuple[bytes, Simulator]] = []
        with within_reach(qnn, "Set input_gradients=False"):
            inputs = self._input_slopes
            self._simulator = simulator_for(network.noisy, network.outputs, inputs=inputs)
            self._compare(qnn, network, probe_rows(1, self._inputs))

    def values(self, rows: Floats | None, weights: Floats | None) -> Floats:
        """Give the outputs, with an axis for the rows and then the network's output shape."""
        if rows is not None and not len(rows):
            return np.zeros((0, *self._shape))
        values = self._on(rows, 1).values(() if weights is None else weights)
        if self._network.readout:
            values = np.maximum(values, 0.0)
        return values if len(self._shape) == 1 else values.reshape(-1, *self._shape)

    def slopes(
        self, rows: Floats | None, weights: Floats | None
    ) -> tuple[Floats | None, Floats | None]:
        """Give the derivatives in the inputs and in the weights; ``None`` where there are none."""
        if not (self._weights or self._input_slopes) or (rows is not None and not len(rows)):
            return None, None
        variables = self._weights + self._input_slopes * self._inputs
        _, slopes = self._on(rows, variables).jacobian(() if weights is None else weights)
        if len(self._shape) > 1:
            slopes = slopes.reshape(len(slopes), *self._shape, -1)
        by_input = None
        if self._input_slopes:
            by_input, slopes = slopes[..., self._weights :], slopes[..., : self._weights]
        return by_input, slopes if self._weights else None

    def pull_back(
        self, rows: Floats, weights: Floats, factors: Floats
    ) -> tuple[Floats | None, Floats]:
        """Differentiate the outputs' sum with ``factors``, in the inputs and in the weights."""
        by_weight, by_input = self._on(rows, 1).backward(weights, factors.reshape(len(rows), -1))
        return by_input if self._input_slopes else None, by_weight

    def _checked(self, rows: Floats | None, each: int) -> Floats:
        if not self._inputs:
            rows = np.zeros((1 if rows is None else len(rows), 0))
        elif rows is None or rows.shape[1] != self._inputs:
            raise MagicBoundsError(
                f"The network has {self._inputs} inputs. Pass input_data with a column for each."
            )
        numbers = len(rows) * math.prod(self._shape) * each
        require_numbers(numbers, costs.MAX_NUMBERS, "The network's result")
        return rows

    def _on(self, rows: Floats | None, each: int) -> Simulator:
        """Give the simulator on some rows, for a result with ``each`` numbers for an output."""
        rows = self._checked(rows, each)
        # Rows are known by their values, type and number, so an edit in place is never missed.
        content = rows.tobytes() + rows.dtype.char.encode() * len(rows)
        for known, simulator in self._kept:
            if known == content:
                return simulator
        simulator = self._simulator.on(real_array(rows, "input_data"))
        # The two latest sets stay, and the two largest others, which cost most to encode again.
        largest = sorted(self._kept[1:], key=lambda entry: -len(entry[0]))
        self._kept = [(content, simulator), *self._kept[:1], *largest[:2]]
        return simulator

    def _compare(self, qnn: Any, network: Network, row: Floats) -> None:
        plain = shallow_copy(qnn, original_class(qnn))
        if network.readout:
            # The exact sampler numbers unmeasured bits otherwise, so it stands in only if it must.
            needed = is_ambiguous(network.ideal) or read_primitive(qnn.sampler).exact
            runs, plain.sampler = (
                needed and isinstance(qnn.sampler, StatevectorSampler),
                QMLSampler(),
            )
        else:
            runs, plain.estimator = isinstance(qnn.estimator, StatevectorEstimator), QMLEstimator()
        weights = np.random.default_rng(1).uniform(0.1, 0.9, self._weights)

        def own() -> Any:
            return to_numpy(plain.forward(row, weights))

        require_agreement(
            qnn,
            network.ideal,
            lambda: self._on(row, 1).values(weights),
            own if runs and not has_channels(network.ideal) else None,
            "its own outputs are not those of its circuit as read. Run check_qnn() on it",
            1.0 if network.readout else _sizes(network),
        )


class DrawnOutputs(NetworkOutputs):
    """The same, with the shots or the Gaussian noise of ``accelerate(shots=...)``."""

    def __init__(self, qnn: Any) -> None:
        super().__init__(qnn)
        network, (asked, self._rng) = self._network, sampling_of(qnn)
        self._gradient = qnn.gradient
        primitive = machine_learning.gradient_sampler.find(qnn.gradient)
        primitive = primitive or machine_learning.gradient_estimator(qnn.gradient)
        # A gradient runs its estimator at the default precision, and not at the network's.
        self._gradient_noise = drawn_noise(asked, primitive)
        shots, deviation = network_draws(qnn)
        with within_reach(qnn):
            if shots and network.ideal_outputs and network.ideal_outputs != network.outputs:
                raise NotApplicableError(
                    "it measures a qubit in several bases, with errors that we know only on "
                    "average. Leave out shots=, or measure each qubit in one basis"
                )
            self._draws = Draws(network.noisy, network.outputs, shots, deviation)

    def values(self, rows: Floats | None, weights: Floats | None) -> Floats:
        """Draw the outputs."""
        if rows is not None and not len(rows):
            return super().values(rows, weights)
        drawn = self._draws(self._checked(rows, 1), () if weights is None else weights, self._rng)
        return drawn.reshape(-1, *self._shape)

    def slopes(
        self, rows: Floats | None, weights: Floats | None
    ) -> tuple[Floats | None, Floats | None]:
        """Draw the derivatives, from two circuits for each rotation that trains."""
        if not any(self._gradient_noise) or weights is None or (rows is not None and not len(rows)):
            return super().slopes(rows, weights)
        (draws, rates), rows = self._shift_rule, self._checked(rows, self._weights)
        slopes = np.zeros((len(rows), math.prod(self._shape), self._weights))
        for shift, rate in zip(np.eye(len(rates)) * math.pi / 2, rates, strict=True):
            up, down = draws(rows, [[*weights, *shift], [*weights, *-shift]], self._rng)
            slopes += (up - down)[..., None] / 2 * rate
        return None, slopes.reshape(len(rows), *self._shape, -1)

    @cached_property
    def _shift_rule(self) -> tuple[Draws, Floats]:
        if not isinstance(self._gradient, ParamShiftEstimatorGradient | ParamShiftSamplerGradient):
            raise NotApplicableError("shots are drawn only for the parameter-shift gradient")
        if self._input_slopes:
            raise NotApplicableError("shots are not drawn for the gradients in its inputs")
        model, rates = with_shifts(self._network.noisy)
        return Draws(model, self._network.outputs, *self._gradient_noise), rates


def _sizes(network: Network) -> Floats:
    observables = map(network.observable, range(network.num_outputs))
    return np.array([1 + sum(map(abs, terms.values())) for terms in observables])
