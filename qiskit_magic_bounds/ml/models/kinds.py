"""The one place that tells the kinds of model apart."""

from __future__ import annotations

from typing import Any

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.models.adapter import Adapter
from qiskit_magic_bounds.ml.models.hybrids import Hybrid
from qiskit_magic_bounds.ml.models.machines import KernelClassifier, KernelRegressor
from qiskit_magic_bounds.ml.models.modules import Module
from qiskit_magic_bounds.ml.models.networks import BareNetwork, NetworkEstimator, QuantumLayer
from qiskit_magic_bounds.ml.models.pipelines import Steps
from qiskit_magic_bounds.ml.models.predictors import Predictor
from qiskit_magic_bounds.ml.models.searches import Search
from qiskit_magic_bounds.ml.models.targets import ScaledTargets

#: A model gets the first that takes it.
ADAPTERS: tuple[type[Adapter], ...] = (
    BareNetwork,
    NetworkEstimator,
    QuantumLayer,
    Hybrid,
    Module,
    KernelRegressor,
    KernelClassifier,
    Steps,
    Search,
    ScaledTargets,
    Predictor,
)


def adapt(model: Any) -> Adapter:
    """Give the adapter of a user's model."""
    for kind in ADAPTERS:
        if kind.takes(model):
            return kind(model, adapt)
    raise MagicBoundsError(
        f"The model is a {type(model).__name__}. Pass an EstimatorQNN, a SamplerQNN, a model of "
        "Qiskit Machine Learning, a torch module, or anything with predict(). "
        "For a plain circuit, call analyze()."
    )
