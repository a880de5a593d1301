"""What noise the primitive behind a network adds to its outputs."""

from __future__ import annotations

import copy
import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

from qiskit.circuit import QuantumCircuit
from qiskit.primitives import (
    BackendEstimatorV2,
    BackendSamplerV2,
    BaseEstimatorV2,
    StatevectorEstimator,
    StatevectorSampler,
)
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from qiskit_magic_bounds.dependencies import machine_learning, qiskit_core
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.departures import approximation, own_code
from qiskit_magic_bounds.model.lowering.custom_gates import aer_rewriting, open_controls

_ON_A_BACKEND = BackendEstimatorV2, BackendSamplerV2, EstimatorV2, SamplerV2
# The modules whose backends hand their circuits to Aer, with a device's noise model.
_FAKE_BACKENDS = ("qiskit.providers.fake_provider.", "qiskit_ibm_runtime.fake_provider.")
# Runtime's local mode rounds angles to so many decimals of π/2, unless it is told otherwise.
_ANGLE_DECIMALS = 5


@dataclass(frozen=True)
class PrimitiveNoise:
    """How a primitive's results differ from the exact ones.

    Attributes:
        primitive: The name of its class.
        known: Whether ``shots`` and ``deviation`` are all the noise that there is.
        shots: The number of shots, or 0 if it does not sample or we cannot tell.
        deviation: The standard deviation of the noise on each expectation value. If ``known``, the
            noise is Gaussian; otherwise this is the most that its known sources add up to.
        repeats: Whether a fixed seed makes it draw the same random numbers in every call.
        model: Its Aer noise model.
        unread: Whether it may have errors that we cannot apply. There is then no ``model``.
        caveat: Why they are unread, or which errors do not act as the user may expect.
        accelerated: Whether our simulator stands in for the primitive.
        left_out: If so, a sentence on what the results then do not cover.
    """

    primitive: str
    known: bool
    shots: int = 0
    deviation: float = 0.0
    repeats: bool = False
    model: Any = None
    unread: bool = False
    caveat: str = ""
    accelerated: bool = False
    left_out: str = ""

    @property
    def exact(self) -> bool:
        """Whether the results are the exact ones, up to rounding."""
        return self.known and not (self.shots or self.deviation)

    @property
    def seeded(self) -> bool:
        """Whether there is noise, and a fixed seed gives each position in a batch its own."""
        return self.repeats and not self.exact

    @property
    def independent(self) -> bool:
        """Whether the distribution of the noise is known, and each call draws from it afresh."""
        return self.exact or (self.known and not self.repeats)

    def as_unread(self, reason: str) -> PrimitiveNoise:
        """Give up on the noise model, and say why."""
        return replace(self, model=None, unread=True, caveat=reason)

    def as_accelerated(self, shots: int = 0, deviation: float = 0.0) -> PrimitiveNoise:
        """Give the noise of our simulator in the primitive's place: its model, and what we draw."""
        ours = PrimitiveNoise("The simulator", not self.unread, shots, deviation, accelerated=True)
        original = "" if self.exact else f", where {self}"
        drawn = "the simulator draws its noise" if shots or deviation else "no shots are drawn"
        left_out = (
            f"The model is accelerated, and {drawn}. This does not cover the shots of its original "
            f"primitive{original}. For that model, pass restore(model)."
        )
        return replace(
            ours, model=self.model, unread=self.unread, caveat=self.caveat, left_out=left_out
        )

    def __str__(self) -> str:
        if self.shots:
            return f"{self.primitive} takes {self.shots} shots"
        if self.deviation:
            return f"{self.primitive} adds noise of standard deviation {self.deviation:g}"
        return f"{self.primitive} {'is exact' if self.known else 'may differ from a simulation'}"


def read_primitive(
    primitive: Any,
    precision: float | None = None,
    circuit: QuantumCircuit | None = None,
    size: float = 1.0,
) -> PrimitiveNoise:
    """Read a sampler or an estimator. One that may compute something else is unread.

    Args:
        primitive: The sampler or estimator.
        precision: The precision with which a network calls the estimator.
        circuit: What the primitive runs.
        size: The largest sum of the absolute Pauli coefficients of an observable.

    Raises:
        MagicBoundsError: If the primitive runs other gates than those of ``circuit``.
    """
    name = type(primitive).__name__
    kind = None if own_code(primitive) else type(primitive)
    if kind in (QMLEstimator, QMLSampler) and machine_learning.exact_mode(primitive):
        return PrimitiveNoise(name, known=True)
    if kind in (QMLEstimator, QMLSampler, StatevectorEstimator, StatevectorSampler):
        repeats = isinstance(primitive.seed, numbers.Integral)
        if isinstance(primitive, StatevectorSampler):
            return PrimitiveNoise(
                name, known=True, shots=int(primitive.default_shots), repeats=repeats
            )
        deviation = primitive.default_precision if precision is None else precision
        return PrimitiveNoise(name, known=True, deviation=float(deviation), repeats=repeats)
    options = getattr(primitive, "options", None)
    backend = qiskit_core.backend.find(primitive)
    run_options = getattr(options, "run_options", None) or {}
    seeds = [getattr(primitive, "seed", None), run_options.get("seed_simulator")]
    for holder in (options, getattr(options, "simulator", None), getattr(backend, "options", None)):
        seeds.append(getattr(holder, "seed_simulator", None))
    noise = PrimitiveNoise(
        name, known=False, repeats=any(isinstance(s, numbers.Integral) for s in seeds)
    )
    noise = _with_model(noise, primitive, run_options)
    if circuit is not None and _runs_on_aer(backend):
        _check_gates(primitive, circuit)
        device = qiskit_core.target.find(backend) if noise.model else None
        if device and (lacking := sorted(set(circuit.count_ops()) - {"barrier", *device})):
            caveat = (
                f"The device lacks the gates {lacking}, so its noise model leaves them free of "
                "errors, here and in the primitive. Transpile the circuit for the device."
            )
            noise = replace(noise, caveat=f"{noise.caveat} {caveat}".strip())
    if kind in (EstimatorV2, SamplerV2) and circuit is not None and not noise.unread:
        measures = kind is EstimatorV2 and "measure" in circuit.count_ops()
        method = run_options.get("method", backend.options.get("method"))
        dense = method in ("automatic", "statevector", "density_matrix")
        noise = replace(noise, known=dense and not measures)
    if machine_learning.exact_mode.find(primitive):  # it ignores its shots and its precision
        return noise
    if precision is None and not isinstance(primitive, BaseEstimatorV2):
        counts = [getattr(holder, "default_shots", None) for holder in (primitive, options)]
        counts.append(1024 if _runtime(primitive) else 0)  # what its local mode falls back on
        return replace(noise, shots=next(int(n) for n in counts if isinstance(n, numbers.Integral)))
    if precision is None:
        precision = getattr(options, "default_precision", None)
    deviation = float(precision or 0)
    if isinstance(primitive, BackendEstimatorV2) or _runtime(primitive):
        deviation *= size  # each term is measured to that precision
    elif isinstance(primitive, EstimatorV2) and noise.model:
        # Unless Aer holds a density matrix, it averages over one random run for each shot.
        method, shots = (run_options.get(k, backend.options.get(k)) for k in ("method", "shots"))
        small = method == "automatic" and circuit is not None and 2**circuit.num_qubits < shots
        if small and circuit is not None:
            gates = {"barrier", *AerSimulator(method="density_matrix").operation_names}
            small = gates.issuperset(circuit.count_ops())
        if method != "density_matrix" and not small:
            deviation = math.hypot(deviation, size / math.sqrt(shots))
            noise = replace(noise, known=False)
    return replace(noise, deviation=deviation)


def drawn_noise(asked: int, primitive: Any, precision: float | None = None) -> tuple[int, float]:
    """Give the shots, and the deviation of the Gaussian noise, for ``accelerate(shots=asked)``."""
    if asked is not True:
        return int(asked), 0.0
    noise = read_primitive(primitive, precision)
    if isinstance(primitive, EstimatorV2):  # its deviation may also bound that of its trajectories
        return 0, float(primitive.options.default_precision if precision is None else precision)
    if noise.deviation and (isinstance(primitive, BackendEstimatorV2) or _runtime(primitive)):
        return math.ceil(1 / noise.deviation**2), 0.0
    return noise.shots, noise.deviation


def basis_change(estimator: Any, letter: str, width: int) -> QuantumCircuit | None:
    """Give the gates before a measurement of X, Y or Z on each qubit, if the estimator measures."""
    if _runtime(estimator):  # its local mode hands over to this one
        estimator = BackendEstimatorV2(backend=qiskit_core.backend(estimator))
    if not isinstance(estimator, BackendEstimatorV2):
        return None
    circuit = QuantumCircuit(width)
    if letter == "Y":
        circuit.sdg(circuit.qubits)
    if letter != "Z":
        circuit.h(circuit.qubits)
    return qiskit_core.basis_passes(estimator).run(circuit)


def _runtime(primitive: Any) -> bool:
    return any(kind.__module__.startswith("qiskit_ibm_runtime.") for kind in type(primitive).mro())


def _executor(primitive: Any) -> bool:
    """Tell Runtime's newer primitives, whose local mode uses Aer's sampler, from the older ones."""
    return _runtime(primitive) and hasattr(primitive, "finalize_options")


def _runs_on_aer(backend: Any) -> bool:
    modules = ("qiskit_aer.", *_FAKE_BACKENDS)
    return isinstance(backend, BackendV2) and type(backend).run.__module__.startswith(modules)


def _departure(primitive: Any, run_options: dict[str, Any]) -> str | None:
    """Say why a primitive's means may not be those of its circuit under an Aer noise model."""
    backend = qiskit_core.backend.find(primitive)
    if method := own_code(primitive):
        return f"It has its own {method}(), which may compute anything."
    if not (isinstance(primitive, _ON_A_BACKEND) or _runtime(primitive)):
        return "It is not one of the classes of Qiskit, Aer or Runtime that we know."
    if not _runs_on_aer(backend):
        return "It does not run on Aer or on a fake backend."
    if method := own_code(backend):
        return f"Its backend has its own {method}(), which may compute anything."
    if option := approximation({**backend.options, **run_options}):
        return f"Aer's option {option} may change its results; leave it out."
    options = getattr(primitive, "options", None)
    simulator, resilience = (getattr(options, k, None) for k in ("simulator", "resilience"))
    if any(getattr(holder, "layer_noise_model", None) for holder in (simulator, resilience)):
        return "It has a layer_noise_model, which acts on twirled layers."
    if getattr(simulator, "angle_decimals", _ANGLE_DECIMALS) < _ANGLE_DECIMALS:
        return "Its option angle_decimals rounds the circuit's angles; leave it out."
    return None


def _with_model(
    noise: PrimitiveNoise, primitive: Any, run_options: dict[str, Any]
) -> PrimitiveNoise:
    """Find the noise model with which Aer runs the primitive's circuits."""
    if reason := _departure(primitive, run_options):
        return noise.as_unread(reason)
    backend = qiskit_core.backend.find(primitive)
    if type(backend).run.__module__.startswith(_FAKE_BACKENDS):
        if _executor(primitive):
            backend = AerSimulator.from_backend(backend)
        elif (qiskit_core.simulator.find(backend) or getattr(backend, "sim", None)) is None:
            backend = copy.copy(backend)  # it sets its noise model at the first run
            qiskit_core.options.set(backend, copy.copy(backend.options))
            qiskit_core.set_up_simulator(backend)()
    model = run_options.get("noise_model", backend.options.get("noise_model"))
    simulator = getattr(getattr(primitive, "options", None), "simulator", None)
    estimates = isinstance(primitive, BaseEstimatorV2)
    if _runtime(primitive) and (given := getattr(simulator, "noise_model", None)):
        if estimates:
            caveat = (
                "Runtime's estimator ignores options.simulator.noise_model in local mode, and so "
                "do the reports. Pass mode=AerSimulator(noise_model=...) to apply it."
            )
            noise = replace(noise, caveat=caveat)
        else:
            model = given
    if model is None or (hasattr(model, "is_ideal") and model.is_ideal()):
        return noise
    if _executor(primitive):
        chosen = primitive.finalize_options()
        twirls = chosen.twirling.enable_gates or chosen.twirling.enable_measure
        if estimates or twirls or chosen.dynamical_decoupling.enable:
            return noise.as_unread("It rewrites the circuit to twirl, decouple or mitigate errors.")
    return replace(noise, model=model)


def _check_gates(primitive: Any, circuit: QuantumCircuit) -> None:
    """Refuse the gates for which Aer computes something else, with or without noise."""
    aer_binds = isinstance(primitive, EstimatorV2 | SamplerV2) or _executor(primitive)
    for instruction in circuit.data:
        if not instruction.is_standard_gate():
            aer_rewriting(operation := instruction.operation)
            if aer_binds and open_controls(operation) and instruction.is_parameterized():
                raise MagicBoundsError(
                    f"{type(primitive).__name__} runs '{operation.name}' at the angle 0, because "
                    "Aer binds no parameter of a gate with an open control. Close the control, "
                    "and put an X gate on it before and after."
                )
