"""Choosing, checking, training and certifying the models of Qiskit Machine Learning."""

from qiskit_magic_bounds.ml.acceleration.accelerate import accelerate, restore
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated
from qiskit_magic_bounds.ml.certificates.records import Certificate, Guarantee
from qiskit_magic_bounds.ml.certify import certify
from qiskit_magic_bounds.ml.checks.check_qnn import check_qnn
from qiskit_magic_bounds.ml.checks.records import Check, Finding
from qiskit_magic_bounds.ml.comparison.compare import compare
from qiskit_magic_bounds.ml.comparison.table import Comparison
from qiskit_magic_bounds.ml.fit_certified import fit_certified
from qiskit_magic_bounds.ml.monitoring.monitor import TrainingMonitor
from qiskit_magic_bounds.ml.monitoring.steps import TrainingStep
from qiskit_magic_bounds.ml.pruning.prune import prune
from qiskit_magic_bounds.ml.pruning.result import Pruning
from qiskit_magic_bounds.ml.shots.needed import ShotPlan, shots_needed

# Saved models name these classes by their public paths.
Accelerated.__module__ = TrainingMonitor.__module__ = __name__
Accelerated.blank.__module__ = __name__

__all__ = [
    "Accelerated",
    "Certificate",
    "Check",
    "Comparison",
    "Finding",
    "Guarantee",
    "Pruning",
    "ShotPlan",
    "TrainingMonitor",
    "TrainingStep",
    "accelerate",
    "certify",
    "check_qnn",
    "compare",
    "fit_certified",
    "prune",
    "restore",
    "shots_needed",
]
