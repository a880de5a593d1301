"""Magic norms, dynamical Lie algebras and Rademacher bounds for Qiskit circuits.

:func:`analyze` gives all three for one circuit, in a :class:`Report`. :func:`magic_norm` and
:func:`lie_algebra` give the first two alone, and :class:`RademacherReport` makes the report inside
a pass manager. ``qiskit_magic_bounds.ml`` checks, monitors and certifies the models of Qiskit
Machine Learning.

Every ``transpile`` imports this package for its plugin, so each name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiskit_magic_bounds.bounds.dla_covering import ohno_covering as ohno_covering
    from qiskit_magic_bounds.bounds.magic.for_channels import magic_bound as magic_bound
    from qiskit_magic_bounds.bounds.sample_size import Covering as Covering
    from qiskit_magic_bounds.bounds.sample_size import PowerLaw as PowerLaw
    from qiskit_magic_bounds.diagnostics.by_layer import Diagnostics as Diagnostics
    from qiskit_magic_bounds.diagnostics.entanglement import (
        entangling_capability as entangling_capability,
    )
    from qiskit_magic_bounds.diagnostics.expressibility import expressibility as expressibility
    from qiskit_magic_bounds.diagnostics.fisher import fisher_rank as fisher_rank
    from qiskit_magic_bounds.diagnostics.gradients import gradient_variance as gradient_variance
    from qiskit_magic_bounds.diagnostics.loss_variance import loss_variance as loss_variance
    from qiskit_magic_bounds.diagnostics.plots import (
        plot_gradient_variance as plot_gradient_variance,
    )
    from qiskit_magic_bounds.diagnostics.plots import plot_spectrum as plot_spectrum
    from qiskit_magic_bounds.diagnostics.spectrum import (
        fourier_coefficients as fourier_coefficients,
    )
    from qiskit_magic_bounds.diagnostics.stabilizer import stabilizer_entropy as stabilizer_entropy
    from qiskit_magic_bounds.errors import MagicBoundsError as MagicBoundsError
    from qiskit_magic_bounds.estimate.rademacher import estimate_rademacher as estimate_rademacher
    from qiskit_magic_bounds.lie.algebra import LieAlgebra as LieAlgebra
    from qiskit_magic_bounds.lie.algebra import lie_algebra as lie_algebra
    from qiskit_magic_bounds.lie.growth import Growth as Growth
    from qiskit_magic_bounds.lie.growth import dla_growth as dla_growth
    from qiskit_magic_bounds.lie.per_layer import LayerDimension as LayerDimension
    from qiskit_magic_bounds.lie.structure.ideals import Ideal as Ideal
    from qiskit_magic_bounds.magic.measures import magic_norm as magic_norm
    from qiskit_magic_bounds.magic.measures import mean_norm as mean_norm
    from qiskit_magic_bounds.magic.measures import path_norm as path_norm
    from qiskit_magic_bounds.magic.measures import product_norm as product_norm
    from qiskit_magic_bounds.magic.minimise.least_magic import Realisation as Realisation
    from qiskit_magic_bounds.magic.minimise.least_magic import least_magic as least_magic
    from qiskit_magic_bounds.model.qnodes.convert import from_pennylane as from_pennylane
    from qiskit_magic_bounds.passes.analyses import DLAAnalysis as DLAAnalysis
    from qiskit_magic_bounds.passes.analyses import MagicNormAnalysis as MagicNormAnalysis
    from qiskit_magic_bounds.passes.analyses import RademacherReport as RademacherReport
    from qiskit_magic_bounds.passes.diagnostics import DiagnosticsAnalysis as DiagnosticsAnalysis
    from qiskit_magic_bounds.passes.merge_rotations import MergeRotations as MergeRotations
    from qiskit_magic_bounds.passes.remove_dead_weights import (
        RemoveDeadWeights as RemoveDeadWeights,
    )
    from qiskit_magic_bounds.passes.round_to_clifford import RoundToClifford as RoundToClifford
    from qiskit_magic_bounds.passes.simulation_cost import (
        SimulationCostAnalysis as SimulationCostAnalysis,
    )
    from qiskit_magic_bounds.quantity import Quantity as Quantity
    from qiskit_magic_bounds.report.analyze import analyze as analyze
    from qiskit_magic_bounds.report.display.comparison_plots import (
        plot_comparison as plot_comparison,
    )
    from qiskit_magic_bounds.report.display.comparison_plots import plot_growth as plot_growth
    from qiskit_magic_bounds.report.display.plots import plot_bounds as plot_bounds
    from qiskit_magic_bounds.report.display.plots import plot_layers as plot_layers
    from qiskit_magic_bounds.report.display.plots import plot_magic_map as plot_magic_map
    from qiskit_magic_bounds.report.layer_records import LayerRecord as LayerRecord
    from qiskit_magic_bounds.report.report import Report as Report
    from qiskit_magic_bounds.report.sweep import sweep as sweep
    from qiskit_magic_bounds.simulate.cost import SimulationCost as SimulationCost
    from qiskit_magic_bounds.simulate.cost import simulation_cost as simulation_cost
    from qiskit_magic_bounds.simulate.effective_observable import (
        effective_observable as effective_observable,
    )
    from qiskit_magic_bounds.trainability.ohno_corollary import OhnoIndices as OhnoIndices
    from qiskit_magic_bounds.trainability.ohno_corollary import ohno_indices as ohno_indices
    from qiskit_magic_bounds.trainability.sampled_variance import Variances as Variances

_HOMES = {
    "Covering": "bounds.sample_size",
    "DLAAnalysis": "passes.analyses",
    "Diagnostics": "diagnostics.by_layer",
    "DiagnosticsAnalysis": "passes.diagnostics",
    "Growth": "lie.growth",
    "Ideal": "lie.structure.ideals",
    "LayerDimension": "lie.per_layer",
    "LayerRecord": "report.layer_records",
    "LieAlgebra": "lie.algebra",
    "MagicBoundsError": "errors",
    "MagicNormAnalysis": "passes.analyses",
    "MergeRotations": "passes.merge_rotations",
    "OhnoIndices": "trainability.ohno_corollary",
    "PowerLaw": "bounds.sample_size",
    "Quantity": "quantity",
    "RademacherReport": "passes.analyses",
    "Realisation": "magic.minimise.least_magic",
    "RemoveDeadWeights": "passes.remove_dead_weights",
    "Report": "report.report",
    "RoundToClifford": "passes.round_to_clifford",
    "SimulationCost": "simulate.cost",
    "SimulationCostAnalysis": "passes.simulation_cost",
    "Variances": "trainability.sampled_variance",
    "analyze": "report.analyze",
    "dla_growth": "lie.growth",
    "effective_observable": "simulate.effective_observable",
    "entangling_capability": "diagnostics.entanglement",
    "estimate_rademacher": "estimate.rademacher",
    "expressibility": "diagnostics.expressibility",
    "fisher_rank": "diagnostics.fisher",
    "fourier_coefficients": "diagnostics.spectrum",
    "from_pennylane": "model.qnodes.convert",
    "gradient_variance": "diagnostics.gradients",
    "least_magic": "magic.minimise.least_magic",
    "lie_algebra": "lie.algebra",
    "loss_variance": "diagnostics.loss_variance",
    "magic_bound": "bounds.magic.for_channels",
    "magic_norm": "magic.measures",
    "mean_norm": "magic.measures",
    "ohno_covering": "bounds.dla_covering",
    "ohno_indices": "trainability.ohno_corollary",
    "path_norm": "magic.measures",
    "plot_bounds": "report.display.plots",
    "plot_comparison": "report.display.comparison_plots",
    "plot_gradient_variance": "diagnostics.plots",
    "plot_growth": "report.display.comparison_plots",
    "plot_layers": "report.display.plots",
    "plot_magic_map": "report.display.plots",
    "plot_spectrum": "diagnostics.plots",
    "product_norm": "magic.measures",
    "simulation_cost": "simulate.cost",
    "stabilizer_entropy": "diagnostics.stabilizer",
    "sweep": "report.sweep",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
