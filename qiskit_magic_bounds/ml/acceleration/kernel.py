"""The methods that an accelerated fidelity kernel replaces.

``evaluate`` stays as it is, since machines hold it as a bound method and save it by its name.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from qiskit_machine_learning.kernels import (
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableKernel,
)

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.ml.acceleration.kernel_entries import KernelEntries
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated


class KernelMethods(Accelerated):
    """The steps of both kinds of ``evaluate``, on whole tables of rows and not on pairs."""

    feature_map: Any
    _follows = machine_learning.KERNEL_SETTINGS

    @staticmethod
    def _serves(original: type) -> bool:
        return issubclass(original, FidelityQuantumKernel | FidelityStatevectorKernel)

    def _prepare(self) -> KernelEntries:
        self._prepared = KernelEntries(self)
        return self._prepared

    def _evaluate(self, x_vec: Floats, y_vec: Floats, is_symmetric: bool) -> Floats:
        return self._matrix(self._bound(x_vec), None if is_symmetric else self._bound(y_vec))

    def _get_parameterization(self, x_vec: Floats, y_vec: Floats) -> tuple[Floats, Floats, None]:
        return self._bound(x_vec), self._bound(y_vec), None

    def _get_symmetric_parameterization(self, x_vec: Floats) -> tuple[Floats, None, None]:
        return self._bound(x_vec), None, None

    def _get_kernel_matrix(self, _: Any, left: Floats, right: Floats | None, __: None) -> Floats:
        return self._matrix(left, right)

    _get_symmetric_kernel_matrix = _get_kernel_matrix

    def _make_psd(self, matrix: Floats) -> Floats:
        if self._prepared.is_gram:
            return matrix
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            values, vectors = np.linalg.eigh(matrix)
            return (vectors * np.maximum(values, 0)) @ vectors.T
        return matrix

    def _bound(self, rows: Floats) -> Floats:
        """Give a value for each parameter of the feature map, the trainable ones included."""
        rows = real_array(rows, "The kernel's input")
        trains = isinstance(self, TrainableKernel)
        return machine_learning.with_training_values(self)(rows) if trains else rows

    def _matrix(self, left: Floats, right: Floats | None) -> Floats:
        entries = self._prepared
        if entries is None or not entries.describes(self.feature_map):
            entries = self._prepare()
        matrix = entries(left, right)
        duplicates = getattr(self, "evaluate_duplicates", "off_diagonal")
        if right is None and duplicates != "all":
            np.fill_diagonal(matrix, 1.0)
        if duplicates == "none" and not entries.is_gram:
            matrix[(left[:, None] == (left if right is None else right)).all(axis=2)] = 1.0
        return matrix
