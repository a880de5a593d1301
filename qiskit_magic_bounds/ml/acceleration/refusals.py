"""The models that cannot be accelerated, each with its reason and its fix."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qiskit.primitives import StatevectorEstimator
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.gradients import DerivativeType
from scipy.sparse import SparseEfficiencyWarning

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError, OverBudgetError
from qiskit_magic_bounds.ml.reading.departures import own_code
from qiskit_magic_bounds.ml.reading.primitive_noise import PrimitiveNoise, read_primitive
from qiskit_magic_bounds.ml.reading.qnn import Network, is_ambiguous
from qiskit_magic_bounds.ml.reading.sampler_readout import OUTSIDE, TABULATED_QUBITS, Readout
from qiskit_magic_bounds.ml.reading.user_model import original_class, overridden
from qiskit_magic_bounds.ml.training_set.verification import agrees
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.simulate.simulator import Simulator

# The runs of a typical fit, for which every picture is prepared at once.
_RUNS = 4e5
# The widest circuit that is compared with Qiskit's own result, and the widest that has to be.
_COMPARED_QUBITS, _AMBIGUOUS_QUBITS = 10, 16
OUT_OF_REACH = (
    "its circuit is out of the simulator's reach: it does not fit in memory. Use fewer qubits or "
    "layers, observables on fewer qubits, fewer outputs, or fewer rows at a time"
)
AMBIGUOUS = (
    "it holds an evolution whose terms do not commute, and we cannot tell that its primitive runs "
    "the exact exponential. Decompose the circuit, which fixes the product formula"
)


def probe_rows(count: int, columns: int) -> Floats:
    """Give fixed rows within (0, 1), where the usual feature maps are all defined."""
    return np.random.default_rng(0).uniform(0.1, 0.9, (count, columns))


def simulator_for(model: CircuitModel, outputs: Any, *, inputs: bool = False) -> Simulator:
    """Prepare the simulator of a circuit that will be trained. Only memory limits it."""
    rows = probe_rows(16, len(model.parameters.inputs))
    return Simulator(model, outputs, rows, runs=_RUNS, inputs=inputs, patient=True)


def refusal(thing: Any, reason: str) -> MagicBoundsError:
    """Give the error for a network or a kernel that our simulator cannot stand in for."""
    return MagicBoundsError(
        f"The {original_class(thing).__name__} cannot be accelerated: {reason}."
    )


@contextmanager
def within_reach(thing: Any, fix: str = "") -> Iterator[None]:
    """Refuse a network or a kernel if the simulator runs out of memory, or does not apply."""
    try:
        yield
    except (OverBudgetError, MemoryError):
        raise refusal(thing, OUT_OF_REACH) from None
    except NotApplicableError as reason:
        raise refusal(thing, f"{reason}. {fix}" if fix else str(reason)) from None


def require_numbers(numbers: int, most: int, what: str) -> None:
    """Refuse an array of more than ``most`` numbers, before it is made."""
    if numbers > most:
        raise MagicBoundsError(
            f"{what} would hold {numbers:,} numbers, and the limit is {most:,}. Pass fewer rows."
        )


def require_agreement(
    thing: Any,
    model: CircuitModel,
    ours: Callable[[], Floats],
    own: Callable[[], Floats] | None,
    differs: str,
    sizes: float | Floats = 1.0,
) -> None:
    """Run the original once without shots, where that is quick or decides an ambiguity.

    Args:
        thing: A network or a kernel.
        model: Its circuit, as read.
        ours: Gives our results on a probe.
        own: Gives Qiskit's, or is ``None`` if the primitive has no exact form.
        differs: The reason to give if they differ.
        sizes: The size of each result.
    """
    ambiguous = is_ambiguous(model)
    try:
        found = ours()
    except MagicBoundsError:  # an angle is undefined at the probe
        own = None
    if own is None or model.num_qubits > (_AMBIGUOUS_QUBITS if ambiguous else _COMPARED_QUBITS):
        if ambiguous:
            raise refusal(thing, AMBIGUOUS)
        return
    try:
        with warnings.catch_warnings():  # Qiskit's exact evolution gates make SciPy warn
            warnings.simplefilter("ignore", SparseEfficiencyWarning)
            expected = own()
    except Exception as error:
        method = "forward" if hasattr(thing, "forward") else "evaluate"
        raise refusal(
            thing, f"its own {method}() fails: {error}. check_qnn() names the common causes"
        ) from error
    if not agrees(np.reshape(expected, (1, -1)) - found.reshape(1, -1), 0.0, 1e-8 * sizes):
        raise refusal(thing, AMBIGUOUS if ambiguous else differs)


def require_standard(thing: Any, base: type, methods: Iterable[str]) -> None:
    """Refuse an object that replaces one of the ``methods`` of ``base``."""
    if method := overridden(thing, base, methods):
        raise refusal(
            thing,
            f"it has its own {method}(), which may compute anything. Accelerate a plain "
            f"{base.__name__}, and apply your own code to its results",
        )


def require_readable(thing: Any, noise: PrimitiveNoise) -> None:
    """Refuse a primitive whose errors we cannot apply."""
    if noise.unread:
        raise refusal(
            thing,
            f"we cannot read the noise of its primitive. {noise.caveat} Build the model on the "
            "default primitive, or on one of Aer's with a noise model",
        )


def require_sound(qnn: Any, network: Network) -> None:
    """Refuse a network whose own ``forward`` or ``backward`` is faulty, or is not wholly known."""
    require_readable(qnn, network.noise)
    if reason := _gradient_fault(qnn.gradient):
        raise refusal(
            qnn,
            f"{reason} We would replace it with the exact derivatives of the outputs. If you want "
            "those, build the network without gradient=, on the primitive that you mean to use",
        )
    if network.readout:
        if reason := _readout_fault(qnn, network.readout):
            raise refusal(qnn, reason)
    elif isinstance(qnn.estimator, StatevectorEstimator) and "measure" in qnn.circuit.count_ops():
        raise refusal(
            qnn, "its circuit holds measurements, which its estimator rejects. Remove them"
        )


def _gradient_fault(gradient: Any) -> str | None:
    """Say why a gradient may be something other than an estimate of the derivatives."""
    if gradient is None:
        return None
    if method := own_code(gradient):
        return f"its gradient has its own {method}(), which may compute anything."
    if getattr(gradient, "derivative_type", DerivativeType.REAL) != DerivativeType.REAL:
        return f"its gradient has the derivative_type {gradient.derivative_type.name}."
    for attribute in (machine_learning.gradient_estimator, machine_learning.gradient_sampler):
        primitive = attribute.find(gradient)
        if primitive is not None and (noise := read_primitive(primitive)).unread:
            return f"we cannot read the noise of its gradient's primitive. {noise.caveat}"
    return None


def _readout_fault(qnn: Any, readout: Readout) -> str | None:
    if readout.pooled and qnn.num_inputs:
        return (
            "its own forward() gives every row of a batch the average over the batch. Name its "
            "classical register 'meas', as measure_all() does"
        )
    if readout.wires != readout.intended:
        return (
            "its circuit was measured before it was transpiled, so its own forward() reads the "
            "wrong qubits. Transpile without measurements, and let a SamplerQNN add them"
        )
    if (readout.table == OUTSIDE).any():
        return (
            f"interpret gives values outside output_shape {qnn.output_shape}. Enlarge "
            "output_shape, or change interpret"
        )
    if not (readout.tabulated or _reads_low_bits(qnn.interpret)):
        return (
            f"it measures more than {TABULATED_QUBITS} qubits, so interpret cannot be tried on "
            "every outcome. Measure only the qubits that it reads, or use an EstimatorQNN, where "
            "a parity is a string of Z"
        )
    return None


def _reads_low_bits(interpret: Any) -> bool:
    """Tell whether ``interpret`` is VQC's default, ``x % n``, for a small power of two."""
    default = machine_learning.default_interpret(VQC)(None, 2)
    code = getattr(interpret, "__code__", None)
    return code == default.__code__ and interpret.__defaults__[0] in (2, 4, 8, 16)
