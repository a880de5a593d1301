"""The analysis pass that bounds the work of simulating a circuit classically."""

from __future__ import annotations

from typing import Any

from qiskit.converters import dag_to_circuit
from qiskit.dagcircuit import DAGCircuit

from qiskit_magic_bounds.passes.analyses import _Analysis
from qiskit_magic_bounds.report.options import keywords_of
from qiskit_magic_bounds.simulate.cost import placed_cost, simulation_cost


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
