"""The pass with which the plugin puts a report in the property set and the metadata."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

from qiskit.converters import dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import AnalysisPass

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.per_layer import LayerDimension
from qiskit_magic_bounds.passes.analyses import pass_report, running_positions
from qiskit_magic_bounds.report.cache import CircuitFacts
from qiskit_magic_bounds.report.json_format import fingerprint, to_builtins
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.report.report import METADATA_KEY

OPTIONS_KEY = "magic_bounds_options"
_FIRST_RUN = "_magic_bounds_first_run"
# What the three analysis passes write.
_KEYS = (
    "magic_norms",
    "magic",
    "dla_dimensions",
    "dla_dimension",
    "rademacher_report",
    "rademacher_bound",
)


class AttachReport(AnalysisPass):
    """Store a report, or the reason why there is none. It never fails a transpile."""

    def __init__(self, stage: str) -> None:
        super().__init__()
        self.stage = stage

    def run(self, dag: DAGCircuit) -> None:
        """Analyse ``dag`` with the options in its metadata, and leave its gates as they are."""
        metadata = dict(dag.metadata or {})
        for key in _KEYS:  # a refusal must not leave those of an earlier stage
            self.property_set.pop(key, None)
        try:
            stored = self._report(dag, metadata.get(OPTIONS_KEY, {}))
        except Exception as error:
            cause = str(error) if isinstance(error, MagicBoundsError) else repr(error)
            warnings.warn(f"magic_bounds made no report for '{dag.name}'. {cause}", stacklevel=2)
            stored = {"stage": self.stage, "error": cause}
        dag.metadata = metadata | {METADATA_KEY: stored}

    def _report(self, dag: DAGCircuit, given: Any) -> dict[str, Any]:
        circuit = dag_to_circuit(dag, copy_operations=False)
        options = Options.from_mapping(given)
        # With both plugins in one transpile, the report that is there is from this very run.
        again = METADATA_KEY in (dag.metadata or {}) and not self.property_set[_FIRST_RUN]
        self.property_set[_FIRST_RUN] = not again
        if again and options.observable is not None and options.observable_qubits != "physical":
            raise MagicBoundsError(
                "The circuit has been transpiled before, so the observable in its options may name "
                "qubits that have since moved. Transpile the original circuit, or give the "
                "observable on the wires with observable_qubits='physical'."
            )
        positions = running_positions(dag, self.property_set, options.observable)
        if positions is None and options.observable_qubits == "virtual":
            # No qubit has moved since this transpile began.
            options = replace(options, observable_qubits=None)
        if options.observable_qubits is None and len(positions or ()) == circuit.num_qubits:
            # The options were written before there was a layout.
            options = replace(options, observable_qubits="virtual")
        report = replace(pass_report(CircuitFacts(circuit), options, positions), stage=self.stage)
        dimensions = [LayerDimension(row.own, row.cumulative, row.kind) for row in report.layers]
        norms = [row.magic for row in report.layers]
        values = norms, report.magic, dimensions, report.dla.dimension, report, report.best
        self.property_set.update(zip(_KEYS, values, strict=True))
        checked = {"fingerprint": fingerprint(circuit)} if self.stage == "scheduling" else {}
        return to_builtins(report) | checked
