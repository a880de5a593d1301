"""What a pass can know about where the qubits are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import PropertySet, TranspileLayout

from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.report.analyze import build_report
from qiskit_magic_bounds.report.facts import CircuitFacts
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.report.report import Report

_NO_LAYOUT = "A pass sees no layout from an earlier transpile, so it takes the wires as they are."


def running_positions(dag: DAGCircuit, property_set: PropertySet) -> list[int] | None:
    """Give the final position of each qubit, if the running pass manager has chosen a layout."""
    return final_positions(TranspileLayout.from_property_set(dag, property_set))


def pass_report(facts: CircuitFacts, options: Options, positions: Sequence[int] | None) -> Report:
    """Make a report that says so if it knows of no layout."""
    report = build_report(facts, options, positions)
    if positions is not None:
        return report
    return replace(report, assumptions=(*report.assumptions, _NO_LAYOUT))
