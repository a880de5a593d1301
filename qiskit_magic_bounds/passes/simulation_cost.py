"""The analysis pass that bounds the work of simulating a circuit classically."""

from __future__ import annotations

from typing import TYPE_CHECKING

from qiskit.converters import dag_to_circuit
from qiskit.dagcircuit import DAGCircuit

from qiskit_magic_bounds.common.types import (
    InputsLike,
    ObservableLike,
    QubitConvention,
    WeightsLike,
)
from qiskit_magic_bounds.common.validation import checks_keywords
from qiskit_magic_bounds.passes.analyses import _Analysis
from qiskit_magic_bounds.simulate.cost import placed_cost

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel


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

    @checks_keywords
    def __init__(
        self,
        *,
        observable: ObservableLike | None = None,
        weights: WeightsLike | None = None,
        noise_model: NoiseModel | None = None,
        inputs: InputsLike | None = None,
        observable_qubits: QubitConvention | None = None,
    ) -> None:
        super().__init__(
            {"observable": observable, "weights": weights, "noise_model": noise_model}
            | {"inputs": inputs, "observable_qubits": observable_qubits}
        )

    def run(self, dag: DAGCircuit) -> None:
        """Write the cost of ``dag`` to the property set, and leave the circuit as it is."""
        circuit = dag_to_circuit(dag, copy_operations=False)
        positions = self._positions(dag, self._given["observable"])
        self.property_set["simulation_cost"] = placed_cost(circuit, positions, **self._given)
