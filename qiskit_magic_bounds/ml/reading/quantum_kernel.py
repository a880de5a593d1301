"""Quantum kernels: their noise, and their exact entries."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from qiskit.quantum_info import Statevector
from qiskit_machine_learning.kernels import (
    BaseKernel,
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
    TrainableFidelityQuantumKernel,
    TrainableFidelityStatevectorKernel,
    TrainableKernel,
)
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, chunks, require_memory
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.ml.reading.departures import own_code
from qiskit_magic_bounds.ml.reading.primitive_noise import PrimitiveNoise, read_primitive
from qiskit_magic_bounds.ml.reading.qnn import has_one_result, read_in_order
from qiskit_magic_bounds.ml.reading.user_model import (
    is_accelerated,
    original_class,
    overridden,
    quantum_parts,
    sampling_of,
)
from qiskit_magic_bounds.simulate.encoded_states import Overlaps

#: The most entries of a kernel matrix that is handed to the user or to scikit-learn.
MOST_ENTRIES = 2**27
_BLOCK = 1024
_FIDELITY_KERNELS = (
    TrainableFidelityQuantumKernel,
    TrainableFidelityStatevectorKernel,
    FidelityQuantumKernel,
    FidelityStatevectorKernel,
)


def kernel_of(model: Any) -> Any:
    """Give the kernel of a machine, or a bare kernel itself."""
    kernel = model if isinstance(model, BaseKernel) else model.quantum_kernel
    if not isinstance(kernel, BaseKernel):
        raise MagicBoundsError(
            "The model takes a precomputed kernel matrix, so its feature map is unknown. Build it "
            "with quantum_kernel=."
        )
    return kernel


def kernels_in(model: Any) -> list[Any]:
    """List the quantum kernels anywhere in a model, such as among the candidates of a search."""
    return [part for part in quantum_parts(model) if isinstance(part, BaseKernel)]


def bound_feature_map(kernel: Any) -> Any:
    """Give a kernel's feature map, with any trainable parameters at their present values."""
    if not isinstance(kernel, TrainableKernel):
        return kernel.feature_map
    values = zip(kernel.training_parameters, kernel.parameter_values, strict=True)
    return kernel.feature_map.assign_parameters(dict(values))


def kernel_sampler(kernel: Any) -> Any:
    """Give the sampler on which a kernel runs, if it has one."""
    return machine_learning.fidelity_sampler.find(getattr(kernel, "fidelity", None))


def kernel_base(kernel: Any) -> type:
    """Give the class of Qiskit Machine Learning from which a fidelity kernel has its methods."""
    return next(kind for kind in _FIDELITY_KERNELS if isinstance(kernel, kind))


def is_plain_fidelity(fidelity: Any) -> bool:
    """Tell whether a fidelity is a ``ComputeUncompute`` with none of the user's code in it."""
    return type(fidelity) is ComputeUncompute and not own_code(fidelity)


def measures_fidelities(kernel: Any) -> bool:
    """Tell whether a fidelity kernel's entries, apart from shots, are fidelities of its states."""
    if overridden(kernel, kernel_base(kernel), machine_learning.KERNEL_METHODS):
        return False
    if isinstance(kernel, FidelityStatevectorKernel):
        return True
    noise = read_primitive(kernel_sampler(kernel))
    return _runs_as_written(kernel.fidelity) and not (noise.model or noise.unread)


def _runs_as_written(fidelity: Any) -> bool:
    local, passes = machine_learning.fidelity_is_local, machine_learning.fidelity_passes
    return is_plain_fidelity(fidelity) and not local(fidelity) and passes(fidelity) is None


def kernel_noise(kernel: Any) -> PrimitiveNoise:
    """Read how a kernel's entries differ from the fidelities of its feature map's states."""
    name, sampler = original_class(kernel).__name__, kernel_sampler(kernel)
    if isinstance(kernel, FidelityStatevectorKernel):
        noise = PrimitiveNoise(name, known=True, shots=machine_learning.kernel_shots(kernel) or 0)
    else:
        noise = read_primitive(sampler)
    if is_accelerated(kernel):
        asked, _ = sampling_of(kernel)
        noise = noise.as_accelerated(noise.shots if asked is True else int(asked))
        if measures_fidelities(kernel):
            return noise
        return replace(noise, primitive=f"This {name}", known=False)
    plain = type(kernel) in _FIDELITY_KERNELS and not own_code(kernel)
    if isinstance(kernel, FidelityStatevectorKernel):
        plain = plain and machine_learning.statevector_type(kernel) is Statevector
    else:
        plain = plain and _runs_as_written(kernel.fidelity) and kernel.feature_map.layout is None
        plain = plain and not vars(machine_learning.fidelity_options(kernel.fidelity))
    return noise if plain else PrimitiveNoise(f"This {name}", known=False, repeats=noise.repeats)


def require_independent(noise: PrimitiveNoise) -> None:
    """Rule out a kernel whose noise the margin bound cannot account for."""
    if not noise.independent:
        raise NotApplicableError(
            f"{noise}{' with a fixed seed' if noise.repeats else ''}, so the kernel's entries are "
            "not fidelities plus independent noise"
        )


class Fidelities:
    """The exact kernel of a feature map, from our simulator.

    Raises:
        NotApplicableError: If the kernel is not that of a fixed feature map that we can simulate.
    """

    def __init__(self, kernel: Any, *, trained: bool = False) -> None:
        if isinstance(kernel, TrainableKernel) and not trained:
            raise NotApplicableError(
                "the kernel is trainable, so its feature map was not fixed before the data"
            )
        circuit = bound_feature_map(kernel)
        self._model = read_in_order(circuit, circuit.parameters)
        if not has_one_result(self._model):
            raise NotApplicableError("the feature map holds a reset, or an ambiguous evolution")
        self._budget = Budget(costs.SIMULATION)

    def __call__(self, left: Floats, right: Floats | None = None) -> Floats:
        """Give the kernel between each row of ``left`` and each of ``right``, or of ``left``."""
        try:
            require_memory(len(left) * len(left if right is None else right))
            overlaps = Overlaps(self._model)
            self._budget.spend(overlaps.work(len(left), None if right is None else len(right)))
            return overlaps(left, right)
        except OverBudgetError:
            raise NotApplicableError("the kernel matrix is too large to simulate") from None

    def times(self, left: Floats, right: Floats, coefficients: Floats) -> Floats:
        """Multiply the kernel between the rows by ``coefficients``, without holding all of it."""
        return np.concatenate(
            [self(left[s], right) @ coefficients for s in chunks(len(left), _BLOCK)]
        )
