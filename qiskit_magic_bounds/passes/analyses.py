"""The passes that make a report. They share their options and results in the property set."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

from qiskit.circuit import CircuitInstruction, QuantumCircuit
from qiskit.converters import dag_to_circuit
from qiskit.dagcircuit import DAGCircuit
from qiskit.exceptions import QiskitError
from qiskit.passmanager import PassManagerState, WorkflowStatus
from qiskit.transpiler import PropertySet, TranspileLayout
from qiskit.transpiler.basepasses import AnalysisPass, BasePass, MetaPass
from qiskit.transpiler.passes import SetLayout

from qiskit_magic_bounds.dependencies import qiskit_core
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.lie.per_layer import LayerDimension
from qiskit_magic_bounds.magic.group_norm import product
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.report.analyze import analyze, build_report
from qiskit_magic_bounds.report.cache import CircuitFacts
from qiskit_magic_bounds.report.options import Options, keywords_of
from qiskit_magic_bounds.report.report import METADATA_KEY, fingerprint, to_builtins

_SHARED_KEY = "_magic_bounds_shared"
# The default of an option that an earlier pass may have been given. ``None`` overrides that one.
_INHERITED: Any = ...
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


@dataclass
class _Shared:
    """What the passes of one run have found out, and the options that each was given."""

    run: object
    facts: CircuitFacts
    given: dict[type, dict[str, Any]] = field(default_factory=dict)


class _NoArgumentHash(MetaPass):
    """A metaclass that skips Qiskit's hashing of a pass's arguments.

    That hash fails for arrays, and does not tell noise models apart.
    """

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        """Construct the pass."""
        return type.__call__(cls, *args, **kwargs)


class PlacedPass(BasePass, metaclass=_NoArgumentHash):
    """A pass that knows its run and the layout so far.

    It is equal to no other, so that a pass manager never skips it for another.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self) -> None:
        super().__init__()
        self._run: WorkflowStatus | None = None

    def execute(
        self, passmanager_ir: DAGCircuit, state: PassManagerState, callback: Any = None
    ) -> Any:
        """Run the pass, and remember the workflow status, which identifies this run.

        The property set does not identify it, since it can be reused in a later run.
        """
        self._run = state.workflow_status
        try:
            return super().execute(passmanager_ir, state, callback)
        finally:
            self._run = None

    def _positions(self, dag: DAGCircuit, observable: Any) -> list[int] | None:
        # A layout that was set since the circuit last changed has not been applied yet.
        latest = self._run.completed_passes if self._run else ()
        chosen = any(isinstance(task, SetLayout) for task in latest)
        return running_positions(dag, self.property_set, observable, just_chosen=chosen)


class _Analysis(PlacedPass, AnalysisPass):
    """An analysis pass that shares its options and results with the later ones."""

    def __init__(self, given: dict[str, Any]) -> None:
        super().__init__()
        Options(**given)
        self._given = given

    def _shared(self, dag: DAGCircuit) -> _Shared:
        circuit = dag_to_circuit(dag, copy_operations=False)
        run = self._run
        earlier = self.property_set[_SHARED_KEY]
        shared = _Shared(run, CircuitFacts(circuit))
        if earlier is not None:
            same_run = run is not None and run is earlier.run
            same_circuit = _same_circuit(earlier.facts.circuit, circuit)
            if same_run or same_circuit:
                shared.given = earlier.given
            if same_run and same_circuit:  # between runs, an option may have been changed in place
                shared.facts = earlier.facts
        self.property_set[_SHARED_KEY] = shared
        return shared

    def _offer(self, dag: DAGCircuit) -> tuple[CircuitFacts, Options]:
        """Give the cached facts and this pass's options, which a later report also inherits."""
        shared = self._shared(dag)
        shared.given.pop(type(self), None)  # the latest pass has to come last, so that it wins
        # The budget is not passed on: it limits one part, and a report's is for all its parts.
        shared.given[type(self)] = {k: v for k, v in self._given.items() if k != "budget"}
        return shared.facts, Options(**self._given)


class MagicNormAnalysis(_Analysis):
    """An analysis pass that measures the magic of each layer of the ansatz.

    It writes a list to ``property_set["magic_norms"]``, with a :class:`Quantity` for each layer:
    the (p, q) norm of its Pauli transfer matrix, exact or an upper bound. Their product goes to
    ``property_set["magic"]``.

    Args:
        p: The norm taken of each row of the matrix.
        q: The order of the mean over its rows.
        inputs: The parameters that take the data; by default those named ``x``.
        layers: ``"auto"`` (the default), ``"dag"`` or ``"barriers"``, as in :func:`analyze`.
        weights: Values at which to take the norms. By default they are those of a trained
            circuit, or else the norms are bounded over all weights.
        noise_model: An Aer ``NoiseModel``.
        unital: Whether to drop the identity's row and column.
        budget: The work allowed; ``1e9`` is about a second. Less gives looser upper bounds.

    Each of four RY gates contributes at most ``√2``:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> results = {}
    >>> _ = MagicNormAnalysis()(real_amplitudes(4, reps=1), results)
    >>> [str(norm) for norm in results["magic_norms"]]
    ['≤ 4', '≤ 4']
    """

    @keywords_of(analyze, "inputs layers weights noise_model budget", default=None)
    def __init__(
        self, p: float = 1, q: float = math.inf, *, unital: bool = False, **options: Any
    ) -> None:
        super().__init__(_given(p=p, q=q, unital=unital, **options))

    def run(self, dag: DAGCircuit) -> None:
        """Write the norms of ``dag`` to the property set, and leave the circuit as it is."""
        facts, options = self._offer(dag)
        norms = facts.norms(options, options.budget)
        self.property_set.update(magic_norms=list(norms), magic=product(norms))


class DLAAnalysis(_Analysis):
    """An analysis pass that measures the dynamical Lie algebra of the ansatz, layer by layer.

    It writes a list to ``property_set["dla_dimensions"]``, with a :class:`LayerDimension` for each
    layer, whose dimensions are exact or upper bounds. ``property_set["dla_dimension"]`` gets the
    whole algebra's, which is an upper bound unless the last layer's are exact.

    Args:
        inputs: The parameters that take the data; by default those named ``x``.
        layers: ``"auto"`` (the default), ``"dag"`` or ``"barriers"``, as in :func:`analyze`.
        budget: The work allowed; ``1e9`` is about a second. Less gives looser upper bounds.

    The algebra grows from four commuting generators to ``so(16)``:

    >>> from qiskit.circuit.library import real_amplitudes
    >>> results = {}
    >>> _ = DLAAnalysis()(real_amplitudes(4, reps=3), results)
    >>> [layer.cumulative for layer in results["dla_dimensions"]]
    [4, 63, 120, 120]
    """

    @keywords_of(analyze, "inputs layers budget", default=None)
    def __init__(self, **options: Any) -> None:
        super().__init__(_given(**options))

    def run(self, dag: DAGCircuit) -> None:
        """Write the dimensions of ``dag`` to the property set, and leave the circuit as it is."""
        facts, options = self._offer(dag)
        layers, algebra = facts.dimensions(options, options.budget)
        self.property_set.update(dla_dimensions=list(layers), dla_dimension=algebra.dimension)


class RademacherReport(_Analysis):
    """An analysis pass that writes a :class:`Report` to ``property_set["rademacher_report"]``.

    Its least bound goes to ``property_set["rademacher_bound"]``.

    It takes the keywords of :func:`analyze`. Those that are not given come from
    :class:`MagicNormAnalysis` and :class:`DLAAnalysis`, if they ran on this circuit; where they
    differ, from the later one. ``budget`` is never inherited. The layout is the one that the
    running pass manager has applied, if it has.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> results = {}
    >>> _ = RademacherReport(num_samples=300)(real_amplitudes(2), results)
    >>> print(results["rademacher_report"].best)  # √(3/300)
    ≤ 0.1
    """

    @keywords_of(analyze, default=_INHERITED)
    def __init__(self, **options: Any) -> None:
        super().__init__({name: v for name, v in options.items() if v is not _INHERITED})

    def run(self, dag: DAGCircuit) -> None:
        """Write the report on ``dag`` to the property set, and leave the circuit as it is."""
        shared = self._shared(dag)
        inherited = {name: v for given in shared.given.values() for name, v in given.items()}
        options = Options(**inherited | self._given)
        positions = self._positions(dag, options.observable)
        report = build_report(shared.facts, options, positions, in_pass=True)
        self.property_set.update(rademacher_report=report, rademacher_bound=report.best)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _same_circuit(a: QuantumCircuit, b: QuantumCircuit) -> bool:
    """Tell whether no pass has changed the circuit; Qiskit's ``==`` is slow and ignores labels."""
    alike = a.name == b.name and a.qubits == b.qubits and len(a.data) == len(b.data)
    return alike and all(map(_same_instruction, a.data, b.data))


def _same_instruction(a: CircuitInstruction, b: CircuitInstruction) -> bool:
    if not a.is_standard_gate() and a.operation is b.operation:
        return bool(a.qubits == b.qubits)
    try:
        return bool(a == b and a.label == b.label)
    except QiskitError:  # Qiskit compares definitions, and some gates have none until bound
        return (a.name, a.qubits, a.params) == (b.name, b.qubits, b.params)


def running_positions(
    dag: DAGCircuit, property_set: PropertySet, observable: Any, *, just_chosen: bool = False
) -> list[int] | None:
    """Give the final position of each qubit, if the running pass manager has applied a layout."""
    layout = TranspileLayout.from_property_set(dag, property_set)
    # A layout that has been applied knows its registers, and one made from a list does not.
    bare = layout is not None and not qiskit_core.registers(layout.initial_layout)
    return final_positions(layout, observable, pending=just_chosen or bare)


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
        # A report in the metadata shows an earlier transpile, unless the init plugin of this
        # same transpile put it there.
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
        report = build_report(CircuitFacts(circuit), options, positions, in_pass=True)
        report = replace(report, stage=self.stage)
        dimensions = [LayerDimension(row.own, row.cumulative, row.kind) for row in report.layers]
        norms = [row.magic for row in report.layers]
        values = norms, report.magic, dimensions, report.dla.dimension, report, report.best
        self.property_set.update(zip(_KEYS, values, strict=True))
        checked = {"fingerprint": fingerprint(circuit)} if self.stage == "scheduling" else {}
        return to_builtins(report) | checked
