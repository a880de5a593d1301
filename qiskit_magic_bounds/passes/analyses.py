"""The three analysis passes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

from qiskit.circuit import CircuitInstruction, QuantumCircuit
from qiskit.converters import dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import TranspileLayout
from qiskit.transpiler.basepasses import AnalysisPass, MetaPass

from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.report.analyze import build_report
from qiskit_magic_bounds.report.facts import CircuitFacts
from qiskit_magic_bounds.report.options import Options

_SHARED_KEY = "_magic_bounds_shared"
_NO_LAYOUT = "A pass sees no layout from an earlier transpile, so it takes the wires as they are."


@dataclass
class _Shared:
    """What the passes have found out about one circuit, and the options that each was given."""

    facts: CircuitFacts
    given: dict[type, dict[str, Any]] = field(default_factory=dict)


class _NoArgumentHash(MetaPass):
    """Qiskit hashes a pass's arguments, which fails for arrays and confuses noise models."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return type.__call__(cls, *args, **kwargs)


class _Analysis(AnalysisPass, metaclass=_NoArgumentHash):
    """A pass that is equal to no other, so that a pass manager never skips it for another."""

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__()
        Options.from_mapping(given)
        self._given = given

    def _shared(self, dag: DAGCircuit) -> _Shared:
        circuit = dag_to_circuit(dag, copy_operations=False)
        shared = self.property_set[_SHARED_KEY]
        if shared is None or not _same_circuit(shared.facts.circuit, circuit):
            shared = self.property_set[_SHARED_KEY] = _Shared(CircuitFacts(circuit))
        return shared

    def _offer(self, dag: DAGCircuit) -> tuple[CircuitFacts, Options]:
        """Leave this pass's options for a later report."""
        shared = self._shared(dag)
        shared.given.pop(type(self), None)
        shared.given[type(self)] = self._given
        return shared.facts, Options(**self._given)


class MagicNormAnalysis(_Analysis):
    """Write each ansatz layer's magic, as a ``Quantity``, to ``property_set["magic_norms"]``.

    The arguments are those of :func:`~qiskit_magic_bounds.analyze`.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> results = {}
    >>> _ = MagicNormAnalysis()(real_amplitudes(4, reps=1), results)
    >>> [str(norm) for norm in results["magic_norms"]]
    ['≤ 4', '≤ 4']
    """

    def __init__(
        self,
        p: float = 1,
        q: float = math.inf,
        *,
        inputs: Any = None,
        layers: str | None = None,
        weights: Any = None,
        noise_model: Any = None,
        unital: bool = False,
        budget: float | None = None,
    ) -> None:
        given = _given(inputs=inputs, layers=layers, weights=weights, noise_model=noise_model)
        super().__init__(given | _given(p=p, q=q, unital=unital, budget=budget))

    def run(self, dag: DAGCircuit) -> None:
        """Analyse ``dag`` and leave it as it is."""
        facts, options = self._offer(dag)
        self.property_set["magic_norms"] = list(facts.norms(options))


class DLAAnalysis(_Analysis):
    """Write each layer's ``own`` and ``cumulative`` dimension to the key ``"dla_dimensions"``.

    The arguments are those of :func:`~qiskit_magic_bounds.analyze`.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> results = {}
    >>> _ = DLAAnalysis()(real_amplitudes(4, reps=3), results)
    >>> [layer.cumulative for layer in results["dla_dimensions"]]
    [4, 63, 120, 120]
    """

    def __init__(
        self, *, inputs: Any = None, layers: str | None = None, budget: float | None = None
    ) -> None:
        super().__init__(_given(inputs=inputs, layers=layers, budget=budget))

    def run(self, dag: DAGCircuit) -> None:
        """Analyse ``dag`` and leave it as it is."""
        facts, options = self._offer(dag)
        self.property_set["dla_dimensions"] = list(facts.dimensions(options)[0])


class RademacherReport(_Analysis):
    """Write a :class:`~qiskit_magic_bounds.Report` to ``property_set["rademacher_report"]``.

    It takes the options of :func:`~qiskit_magic_bounds.analyze`. Those that are not given come from
    the other two passes, if they ran on this very circuit; where they differ, from the later one.
    The layout is the one that the running pass manager has chosen, if it has.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(options)

    def run(self, dag: DAGCircuit) -> None:
        """Analyse ``dag`` and leave it as it is."""
        shared = self._shared(dag)
        inherited = {name: v for given in shared.given.values() for name, v in given.items()}
        positions = final_positions(TranspileLayout.from_property_set(dag, self.property_set))
        report = build_report(shared.facts, Options(**inherited | self._given), positions)
        if positions is None:
            report = replace(report, assumptions=(*report.assumptions, _NO_LAYOUT))
        self.property_set["rademacher_report"] = report


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _same_circuit(a: QuantumCircuit, b: QuantumCircuit) -> bool:
    """Tell whether no pass has changed the circuit; Qiskit's ``==`` is slow and ignores labels."""
    alike = a.name == b.name and a.qubits == b.qubits and len(a.data) == len(b.data)
    return alike and all(map(_same_instruction, a.data, b.data))


def _same_instruction(a: CircuitInstruction, b: CircuitInstruction) -> bool:
    if a.is_standard_gate() or a.name in ("barrier", "measure", "delay", "reset"):
        return bool(a == b and a.label == b.label)
    return a.operation is b.operation and a.qubits == b.qubits
