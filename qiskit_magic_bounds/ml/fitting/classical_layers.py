"""A hybrid module as a function of the outputs of its quantum layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.fitting.torch_modules import forward
from qiskit_magic_bounds.ml.reading.tables import to_numpy
from qiskit_magic_bounds.ml.reading.torch_modules import as_batch, copy_module, quantum_layers


class ClassicalLayers:
    """A copy of a module on fixed rows ``x``, whose quantum layer looks its outputs up.

    Attributes:
        rows: What reaches the quantum layer.
    """

    def __init__(self, module: Any, qnn: Any, x: Any) -> None:
        self._module = copy_module(module, {id(qnn): qnn}).eval().requires_grad_(False)
        self._batch, self._shape = as_batch(module, x), qnn.output_shape
        [layer] = quantum_layers(self._module)
        seen: list[Floats] = []

        def record(inputs: Any) -> Any:
            seen.extend(_rows(inputs))
            return inputs.new_zeros(*inputs.shape[:-1], *self._shape)

        layer.forward = record
        forward(self._module, self._batch)
        layer.forward = self._look_up
        self.rows = np.array(seen)
        self._positions = {row.tobytes(): j for j, row in enumerate(seen)}

    def __call__(self, outputs: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Give the module's outputs, and what turns slopes in those into slopes in ``outputs``."""
        import torch

        with torch.enable_grad():
            self._outputs = leaf = next(self._module.parameters()).new_tensor(outputs)
            leaf.requires_grad_()
            final = forward(self._module, self._batch)

        def carried_back(slopes: Floats) -> Floats:
            return to_numpy(torch.autograd.grad(final, leaf, final.new_tensor(slopes))[0])

        return to_numpy(final).astype(float), carried_back

    def _look_up(self, inputs: Any) -> Any:
        positions = [self._positions.get(row.tobytes()) for row in _rows(inputs)]
        if None in positions:
            raise MagicBoundsError(
                "The quantum layer's inputs are random, or depend on its own outputs. Pass the "
                "layer on its own, with the rows that reach it."
            )
        return self._outputs[positions].reshape(*inputs.shape[:-1], *self._shape)


def _rows(inputs: Any) -> Floats:
    return to_numpy(inputs).astype(float).reshape(-1, inputs.shape[-1])
