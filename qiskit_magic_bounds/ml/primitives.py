"""What noise the primitive behind a network adds to its outputs."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any

from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler


@dataclass(frozen=True)
class Noise:
    """How a primitive's results differ from the exact ones.

    Attributes:
        primitive: The name of its class.
        known: Whether ``shots`` and ``deviation`` are all the noise that there is.
        shots: The number of shots, or 0 if it does not sample or we cannot tell.
        deviation: The standard deviation of the Gaussian noise on each expectation value.
        repeats: Whether a fixed seed makes it draw the same random numbers in every call.
        model: Its Aer noise model.
        unread: Whether it runs on a backend whose noise we cannot read.
    """

    primitive: str
    known: bool
    shots: int = 0
    deviation: float = 0.0
    repeats: bool = False
    model: Any = None
    unread: bool = False

    @property
    def exact(self) -> bool:
        """Whether the results are the exact ones, up to rounding."""
        return self.known and not (self.shots or self.deviation)

    @property
    def independent(self) -> bool:
        """Whether the distribution of the noise is known, and each call draws from it afresh."""
        return self.exact or (self.known and not self.repeats)

    def __str__(self) -> str:
        if self.shots:
            return f"{self.primitive} takes {self.shots} shots"
        if self.deviation:
            return f"{self.primitive} adds noise of standard deviation {self.deviation:g}"
        return f"{self.primitive} {'is exact' if self.known else 'may differ from a simulation'}"


def read_noise(primitive: Any, precision: float | None = None) -> Noise:
    """Read a sampler, or an estimator that a network calls with ``precision``.

    Subclasses count as unknown: they may compute anything.
    """
    kind = type(primitive)
    name = kind.__name__
    if kind in (QMLEstimator, QMLSampler) and primitive._exact_mode:
        return Noise(name, known=True)
    if kind in (QMLEstimator, QMLSampler, StatevectorEstimator, StatevectorSampler):
        repeats = isinstance(primitive.seed, numbers.Integral)
        if isinstance(primitive, StatevectorSampler):
            return Noise(name, known=True, shots=int(primitive.default_shots), repeats=repeats)
        deviation = primitive.default_precision if precision is None else precision
        return Noise(name, known=True, deviation=float(deviation), repeats=repeats)
    options = getattr(primitive, "options", None)
    shots = getattr(primitive, "default_shots", None) or getattr(options, "default_shots", None)
    shots = shots if isinstance(shots, int) else 0
    rough = Noise(name, known=False, shots=shots, deviation=float(precision or 0))
    backend: Any = getattr(primitive, "_backend", None)
    if not type(backend).__module__.startswith("qiskit_aer."):
        return replace(rough, unread=True)
    run_options = getattr(options, "run_options", None) or {}
    model = run_options.get("noise_model", getattr(backend.options, "noise_model", None))
    return rough if model is None or model.is_ideal() else replace(rough, model=model)
