"""The analysis passes for what a report leaves out: diagnostics, and the cost of simulating."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from qiskit.converters import dag_to_circuit
from qiskit.dagcircuit import DAGCircuit

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.validation import as_list, check_choice, check_count
from qiskit_magic_bounds.diagnostics.by_layer import MEASURES, Request, diagnose
from qiskit_magic_bounds.diagnostics.ensemble import with_data
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.observable import read_observable
from qiskit_magic_bounds.model.user_arrays import known_weights
from qiskit_magic_bounds.passes.analyses import _Analysis
from qiskit_magic_bounds.report.analyze import analyze
from qiskit_magic_bounds.report.options import Options, keywords_of
from qiskit_magic_bounds.simulate.cost import placed_cost, simulation_cost

_SHARED = "observable observable_qubits inputs data weights noise_model layers seed budget"


class DiagnosticsAnalysis(_Analysis):
    """An analysis pass that writes :class:`Diagnostics` to ``property_set["diagnostics"]``.

    It takes each measure that suits the circuit, for the whole of it and up to each layer, and
    gives a reason for each that it skips. The layout is the one that the running pass manager has
    applied, if it has. Otherwise every wire counts as a qubit of the circuit.

    Args:
        measures: The names of the functions to call; by default all six.
        observable: What is measured, for the gradient variance and the Fourier series; by default Z
            on every qubit.
        observable_qubits: ``"virtual"`` or ``"physical"``, as in :func:`analyze`.
        inputs: The parameters that take the data; by default those named ``x``.
        data: The samples. Without them, the inputs are uniform in ``[0, 2π)``.
        weights: The values at which to take the stabilizer entropy and the Fourier series. A
            trained circuit brings its own.
        noise_model: An Aer ``NoiseModel``. The measures of pure states are skipped if it acts.
        layers: ``"auto"``, ``"dag"`` or ``"barriers"``, as in :func:`analyze`.
        draws: The draws for the expressibility and the entangling capability.
        bins: The bins of the expressibility.
        seed: The seed of the draws.
        budget: The work of the whole pass, which the measures share equally; ``1e9`` is about a
            second. By default each gets ``2e10``.

    The rank grows until the circuit reaches every real state:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> results = {}
    >>> _ = DiagnosticsAnalysis(measures=["fisher_rank"])(real_amplitudes(3, reps=3), results)
    >>> [str(layer.measures["fisher_rank"]) for layer in results["diagnostics"].layers]
    ['= 3', '= 6', '= 7', '= 7']
    """

    @keywords_of(analyze, _SHARED)
    def __init__(
        self,
        *,
        measures: Collection[str] | None = None,
        draws: int = 5000,
        bins: int = 75,
        **options: Any,
    ) -> None:
        super().__init__(options)
        chosen = MEASURES if measures is None else measures
        names = [chosen] if isinstance(chosen, str) else as_list(chosen)
        if not names:
            raise MagicBoundsError(f"measures={measures!r}: pass a list of names of measures.")
        for name in names:
            check_choice("measures", name, MEASURES)
        self._names = [name for name in MEASURES if name in names]
        self._draws = check_count("draws", draws, least=2)
        self._bins = check_count("bins", bins, least=2)

    def run(self, dag: DAGCircuit) -> None:
        """Write the diagnostics of ``dag`` to the property set, and leave the circuit as it is."""
        facts, options = self._shared(dag).facts, Options(**self._given)
        observable = options.observable
        positions = self._positions(dag, observable)
        model = facts.model(options)
        ensemble = with_data(model, options.data, positions)
        measured = read_observable(
            observable, model.num_qubits, positions, options.observable_qubits
        )
        weights = known_weights(options.weights, model.parameters)
        count = len(self._names)
        work = Budget.from_option(options.budget, count * costs.SIMULATION).left / count
        request = Request(
            self._names,
            measured.terms,
            weights,
            options.noise_model,
            self._draws,
            self._bins,
            int(options.seed),
            work,
        )
        self.property_set["diagnostics"] = diagnose(facts.circuit, ensemble, request)


class SimulationCostAnalysis(_Analysis):
    """A pass that writes a :class:`SimulationCost` to ``property_set["simulation_cost"]``.

    It takes the keywords of :func:`simulation_cost`. The layout is the one that the running pass
    manager has applied, if it has. Otherwise every wire counts as a qubit of the circuit.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> results = {}
    >>> _ = SimulationCostAnalysis()(real_amplitudes(100, reps=2), results)
    >>> results["simulation_cost"].method
    'tensor network'
    """

    @keywords_of(simulation_cost)
    def __init__(self, **options: Any) -> None:
        super().__init__(options)

    def run(self, dag: DAGCircuit) -> None:
        """Write the cost of ``dag`` to the property set, and leave the circuit as it is."""
        circuit = dag_to_circuit(dag, copy_operations=False)
        positions = self._positions(dag, self._given["observable"])
        self.property_set["simulation_cost"] = placed_cost(circuit, positions, **self._given)
