"""The methods that an accelerated ``EstimatorQNN`` or ``SamplerQNN`` replaces."""

from __future__ import annotations

from typing import Any

from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.ml.acceleration.network_outputs import NetworkOutputs
from qiskit_magic_bounds.ml.acceleration.refusals import OUT_OF_REACH, refusal
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated


class NetworkMethods(Accelerated):
    """The two methods that ``NeuralNetwork`` leaves to its subclasses, on our simulator."""

    sparse: bool
    _follows = machine_learning.NETWORK_SETTINGS

    @staticmethod
    def _serves(original: type) -> bool:
        return issubclass(original, EstimatorQNN | SamplerQNN)

    def _prepare(self) -> NetworkOutputs:
        self._prepared = NetworkOutputs(self)
        return self._prepared

    def _forward(self, input_data: Floats | None, weights: Floats | None) -> Any:
        try:
            values = (self._prepared or self._prepare()).values(input_data, weights)
        except (OverBudgetError, MemoryError):
            raise refusal(self, OUT_OF_REACH) from None
        return _sparse(values) if self.sparse else values

    def _backward(self, input_data: Floats | None, weights: Floats | None) -> tuple[Any, ...]:
        try:
            slopes = (self._prepared or self._prepare()).slopes(input_data, weights)
        except (OverBudgetError, MemoryError):
            raise refusal(self, OUT_OF_REACH) from None
        return tuple(map(_sparse, slopes)) if self.sparse else slopes

    def _validate_backward_output(self, input_grad: Any, weight_grad: Any, shape: Any) -> Any:
        # The inherited method takes as long as a small simulation, to leave a table as it is.
        if shape is None or len(shape) <= 2:
            return input_grad, weight_grad
        return super()._validate_backward_output(input_grad, weight_grad, shape)  # type: ignore[misc]


def _sparse(array: Floats | None) -> Any:
    from sparse import COO

    return None if array is None else COO.from_numpy(array)
