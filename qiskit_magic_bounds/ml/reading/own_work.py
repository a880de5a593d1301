"""The work of running a user's model on its own primitive, and the refusal of too much.

The figures are those of Qiskit's reference primitives, which spend most of their time in Python.
"""

from __future__ import annotations

from typing import Any

from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit_machine_learning.kernels import FidelityStatevectorKernel

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.ml.reading.quantum_kernel import kernel_noise, kernel_sampler
from qiskit_magic_bounds.ml.reading.user_model import is_accelerated

#: The most work that one step of a call may need, unless ``budget=`` is larger: about a minute.
MOST_WORK = 6e10

# One gate or Pauli term, one amplitude under it, one outcome listed exactly, and one shot.
_STEP, _AMPLITUDE, _OUTCOME, _SHOT = 8e4, 8, 1.4e5, 5e3
# One entry of a kernel whose states are known.
_OVERLAP = 2.5e4
# Any other primitive is taken to be compiled, and may not hold a state vector.
_OTHER_SPEEDUP = 10


def require_time(work: float, budget: float | None, what: str, fix: str) -> None:
    """Refuse a step that has no cheaper form, if it needs more than the limit and ``budget``."""
    limit = max(MOST_WORK, budget or 0)
    if work > limit:
        raise MagicBoundsError(
            f"{what} needs about {work:.1e} of work, and the limit is {limit:.1e}; 1e9 is about a "
            f"second. {fix}, or raise budget= above that need."
        )


def row_work(network: Network, primitive: Any) -> float:
    """Give the work of a network's own ``forward`` on one row, or 0 if it is accelerated."""
    if network.noise.accelerated:
        return 0.0
    terms = sum(map(len, network.outputs)) if isinstance(network.outputs, tuple) else 0
    steps = len(network.ideal.form.gates) + terms
    return _circuit_work(steps, network.circuit.num_qubits, primitive, network.noise.shots)


def require_kernel_time(kernel: Any, left: int, right: int, budget: float | None) -> None:
    """Refuse so many entries that the kernel's own ``evaluate`` would take too long."""
    require_time(
        _kernel_work(kernel, left, right),
        budget,
        f"Computing the kernel's own entries between {left:,} and {right:,} rows",
        "Pass accelerate(model), fewer rows, or a feature map with fewer qubits or gates",
    )


def _kernel_work(kernel: Any, left: int, right: int) -> float:
    """Give the work of a kernel's own entries between so many rows, or 0 if it is accelerated."""
    if is_accelerated(kernel) or not left:
        return 0.0
    circuit = kernel.feature_map
    gates, width = circuit.decompose().size(), circuit.num_qubits
    if isinstance(kernel, FidelityStatevectorKernel):
        states = (left + right) * gates * (_STEP + _AMPLITUDE * _size(width))
        return states + left * right * (_OVERLAP + _size(width))
    shots = kernel_noise(kernel).shots
    return left * right * _circuit_work(2 * gates, width, kernel_sampler(kernel), shots)


def _circuit_work(steps: int, width: int, primitive: Any, shots: int) -> float:
    if not isinstance(primitive, StatevectorEstimator | StatevectorSampler):
        return steps * _STEP / _OTHER_SPEEDUP
    work = steps * (_STEP + _AMPLITUDE * _size(width))
    if isinstance(primitive, StatevectorSampler):
        work += _SHOT * shots or _OUTCOME * _size(width)
    return work


def _size(width: int) -> float:
    return 2.0 ** min(width, 200)
