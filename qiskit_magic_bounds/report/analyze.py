"""``analyze`` and ``sweep``: apply every theorem to a circuit, and collect the results."""

from __future__ import annotations

import logging
import math
import re
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.bounds.catalogue import THEOREMS, apply_theorem, budget_notes, trivial
from qiskit_magic_bounds.bounds.magic.for_circuits import magic_search
from qiskit_magic_bounds.bounds.problem import Bound, Problem
from qiskit_magic_bounds.common.budget import refusing_without_memory
from qiskit_magic_bounds.common.executors import map_each
from qiskit_magic_bounds.common.types import (
    InputsLike,
    LayerMode,
    ObservableLike,
    QubitConvention,
    WeightRange,
    WeightsLike,
)
from qiskit_magic_bounds.common.validation import as_list
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.lie.algebra import at_output
from qiskit_magic_bounds.magic.group_norm import product, read_orders
from qiskit_magic_bounds.model.observable import final_positions, read_observable
from qiskit_magic_bounds.model.parameters import Parameters, describe, element_of, is_feature_name
from qiskit_magic_bounds.model.representation.clifford_frame import has_noise
from qiskit_magic_bounds.model.representation.dead_weights import dead_weights
from qiskit_magic_bounds.model.representation.gate_parts import Evolution
from qiskit_magic_bounds.model.user_arrays import (
    known_weights,
    read_data,
    read_ranges,
    read_weights,
)
from qiskit_magic_bounds.pauli.strings import support
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.cache import CircuitFacts, collector_paused
from qiskit_magic_bounds.report.display.summary import SAMPLING
from qiskit_magic_bounds.report.options import Options, keywords_of
from qiskit_magic_bounds.report.report import Report
from qiskit_magic_bounds.report.results import layer_records
from qiskit_magic_bounds.simulate.binding import check_data
from qiskit_magic_bounds.simulate.observable_magic import observable_magic

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

logger = logging.getLogger(__name__)

_NO_LAYOUT = "A pass sees no layout from an earlier transpile, so it takes the wires as they are."
# The names that Qiskit's library gives to the parts of a model.
_FEATURE_MAPS = ("PauliFeatureMap", "ZFeatureMap", "ZZFeatureMap")
_OTHER_PARTS = (
    "EfficientSU2",
    "EvolvedOps",
    "ExcitationPreserving",
    "HVA",
    "nlocal",
    "PauliTwoDesign",
    "QFT",
    "RealAmplitudes",
    "TwoLocal",
)


def analyze(
    circuit: QuantumCircuit,
    *,
    observable: ObservableLike | None = None,
    observable_qubits: QubitConvention | None = None,
    inputs: InputsLike | None = None,
    data: ArrayLike | None = None,
    num_samples: int | None = None,
    weights: WeightsLike | None = None,
    weight_range: WeightRange | None = None,
    noise_model: NoiseModel | None = None,
    layers: LayerMode = "auto",
    p: float = 1,
    q: float = math.inf,
    unital: bool = False,
    mean_order: float = 1,
    search: bool = False,
    estimate: bool = False,
    delta: float = 0.05,
    seed: int = 0,
    budget: float | None = None,
) -> Report:
    """Give the magic, the Lie algebra and the Rademacher bounds of a circuit.

    The model is ``f(x) = ⟨observable⟩``, for a circuit whose parameters are inputs ``x`` and
    trainable weights. Its Rademacher complexity on ``m`` samples is the mean, over random signs
    ``ε``, of the largest ``|Σ ε_i f(x_i)|/m`` that any weights reach. It measures how well the
    model can fit noise, and so bounds how far the true risk can exceed the training risk.

    Args:
        circuit: The model. It may have been transpiled. A trained one, with its inputs free and its
            weights bound, gets exact magic and its algebra, but no Rademacher bound.
        observable: A Pauli label, ``SparsePauliOp``, ``SparseObservable``, ``Operator`` or
            PennyLane operator. By default it is Z on every qubit of the circuit as written.
        observable_qubits: For a transpiled circuit as wide as the original, ``"virtual"`` maps the
            observable through the layout, which has to be known, and ``"physical"`` takes it as it
            is.
        inputs: The inputs, as parameters, a vector or names, or ``()`` for none. By default they
            are the parameters named ``x`` or ``x[i]``. All others are weights. Where the names
            leave a doubt, such as ``y`` beside ``x``, the bounds are skipped until this is given or
            the columns of ``data`` settle it.
        data: A row for each training sample and a column for each input. It tightens the bounds.
        num_samples: The number of training samples, if there is no ``data``.
        weights: Values at which to take the magic: a mapping, or a sequence in the order of
            ``circuit.parameters`` without the inputs. A sequence is refused where that order puts
            ``w10`` before ``w2``. The bounds still cover all weights.
        weight_range: ``(low, high)`` for all weights, or a mapping to such pairs. It is needed
            where a weight multiplies an input.
        noise_model: An Aer ``NoiseModel``.
        layers: How to cut the ansatz into layers: ``"auto"`` into blocks of commuting rotations,
            ``"dag"`` by the depth in instructions, or ``"barriers"`` at its barriers.
        p: The norm taken of each row of a Pauli transfer matrix.
        q: The order of the mean over its rows.
        unital: Whether to drop the identity's row and column.
        mean_order: The order of the power mean in ``magic_mean``.
        search: Whether to add ``magic_search``, the least magic bound over a grid of (p, q).
        estimate: Whether to add the lower estimate of the complexity, which needs ``data``.
        delta: The probability with which the generalisation gap may fail.
        seed: The seed of all random draws.
        budget: The work of the whole call; ``1e9`` is about a second. A part that runs out of its
            share gives a looser upper bound.

    Returns:
        A :class:`Report`. Its bounds are upper bounds. Each magic norm and dimension says whether
        it is exact or an upper bound, and only ``estimate`` is an estimate.

    Raises:
        MagicBoundsError: For any input that cannot be analysed soundly.

    On four qubits the best bound without data is ``√((2⁴ − 1)/120)``:

    >>> from qiskit.circuit.library import real_amplitudes, zz_feature_map
    >>> circuit = zz_feature_map(4, reps=1).compose(real_amplitudes(4, reps=3))
    >>> report = analyze(circuit, num_samples=120)
    >>> report.dla.name, report.magic.value, report.best_name, report.best.digits()
    ('so(16)', 256.0, 'orbit', '0.3536')
    """
    keywords = dict(locals())
    del keywords["circuit"]
    return analyze_circuit(circuit, Options(**keywords))


def analyze_circuit(circuit: QuantumCircuit, options: Options) -> Report:
    """Do what :func:`analyze` does, with its options in one object."""
    layout = circuit.layout if isinstance(circuit, QuantumCircuit) else None
    return build_report(CircuitFacts(circuit), options, final_positions(layout, options.observable))


def pose_problem(facts: CircuitFacts, options: Options, positions: Sequence[int] | None) -> Problem:
    """Check the options against the circuit, and collect what the theorems need.

    ``positions`` holds the wire on which each qubit as written ends, if the circuit has a layout.
    """
    model = facts.model(options)
    data, count = options.data, options.num_samples
    if data is not None:
        data = read_data(data, model.parameters, any_width=not options.estimate)
        if count not in (None, len(data)):
            raise MagicBoundsError(
                f"num_samples={count}, but data has {len(data)} rows. Leave it out, and ask "
                "report.gap(num_samples) about other counts."
            )
        if not model.parameters.ambiguous:
            check_data(model, data)
        count = len(data)
    ranges = read_ranges(options.weight_range, model.parameters)
    if ranges and options.weights is not None:
        values = read_weights(options.weights, model.parameters)
        if outside := [j for j, (low, high) in ranges.items() if not low <= values[j] <= high]:
            raise MagicBoundsError(
                f"weights= puts {describe(model.parameters.weights[j].name for j in outside)} "
                "outside weight_range=, so the bounds would not cover that model. Widen the range."
            )
    work = options.work(has_weights=bool(model.parameters.weights))
    return Problem(
        model=model,
        observable=read_observable(
            options.observable, model.num_qubits, positions, options.observable_qubits
        ),
        data=data,
        num_samples=None if count is None else int(count),
        ranges=ranges,
        layer_norms=facts.norms(replace(options, weights=None), work["layer_magic"]),
        algebra=facts.dimensions(options, work["lie_algebra"])[1],
        orders=read_orders(options.p, options.q, options.unital),
        mean_order=float(options.mean_order),
        seed=int(options.seed),
        work=work,
    )


@refusing_without_memory()
@collector_paused()
def build_report(
    facts: CircuitFacts, options: Options, positions: Sequence[int] | None, in_pass: bool = False
) -> Report:
    """Make a report. Those for several observables of one circuit can share their ``facts``."""
    problem = pose_problem(facts, options, positions)
    norms = facts.norms(options, problem.work.get("magic_at_weights", problem.work["layer_magic"]))
    dimensions, algebra = facts.dimensions(options, problem.work["lie_algebra"])
    answers: dict[str, Bound] = {}
    skipped: dict[str, str] = {}
    theorems = THEOREMS | ({"magic_search": magic_search} if options.search else {})
    for name, theorem in theorems.items():
        start = time.perf_counter()
        try:
            answers[name] = apply_theorem(theorem, problem)
        except NotApplicableError as reason:
            skipped[name] = str(reason)
            continue
        if (value := answers[name].value) is None:
            skipped[name] = "it needs data= or num_samples="
        logger.info("The bound %s gives %s, in %.2f s.", name, value, time.perf_counter() - start)
    notes = list(assumptions(problem, at_weights=options.weights is not None))
    if in_pass and positions is None:
        notes.append(_NO_LAYOUT)
    notes += [SAMPLING, *(note for answer in answers.values() for note in answer.notes)]
    notes += budget_notes(problem, answers)
    parameters = problem.model.parameters
    values = known_weights(options.weights, parameters)
    work = problem.work["observable_magic"]
    seen = observable_magic(problem.model, problem.observable, values, work)
    axes = (axis for step in problem.model.noiseless.form.ansatz for axis in step.axes)
    physical = options.observable_qubits == "physical"
    return Report(
        name=_title(str(facts.circuit.name), parameters),
        num_qubits=problem.model.num_qubits,
        inputs=tuple(parameter.name for parameter in parameters.inputs),
        weights=tuple(parameter.name for parameter in parameters.weights),
        num_samples=problem.num_samples,
        p=problem.orders.p,
        q=problem.orders.q,
        unital=problem.orders.unital,
        delta=float(options.delta),
        layers=layer_records(problem.model, values, norms, dimensions, seen),
        magic=product(norms),
        dla=at_output(algebra, problem.model, None if physical else positions),
        bounds={"trivial": trivial(problem)}
        | {name: answer.value for name, answer in answers.items() if answer.value is not None},
        skipped=skipped,
        curves={name: answer.curves for name, answer in answers.items() if answer.curves},
        failure=math.fsum(answer.failure for answer in answers.values()),
        estimate=_estimate(problem, options) if options.estimate else None,
        assumptions=tuple(dict.fromkeys(notes)),
        dead_weights=dead_weights(
            problem.model.form, problem.observable.terms, len(parameters.weights)
        ),
        has_data=problem.data is not None,
        trained=parameters.trained is not None,
        ansatz_qubits=support(axes).bit_count(),
        observable_magic=Quantity.of(
            math.fsum(map(abs, problem.observable.terms.values())), "exact"
        ),
    )


def _title(name: str, parameters: Parameters) -> str:
    """Give the circuit's name, unless ``compose`` has handed on that of one library part."""
    # Each part has at most one vector of parameters, and a trained circuit's angles make another.
    vectors = {element_of(p.name)[0] for p in (*parameters.inputs, *parameters.weights)}
    part = re.sub(r"(-\d+)+$", "", name)  # assign_parameters numbers its copies
    if part in _FEATURE_MAPS:
        composed = len(vectors) != 1 or not is_feature_name(vectors.pop())
    else:
        composed = part in _OTHER_PARTS and (len(vectors) > 1 or bool(parameters.inputs))
    return "Model" if composed else name


def _estimate(problem: Problem, options: Options) -> Quantity:
    if problem.data is None:
        raise MagicBoundsError("estimate=True needs the samples themselves. Pass data=.")
    from qiskit_magic_bounds.estimate.rademacher import lower_estimate

    model, observable, ranges = problem.model, problem.observable, problem.ranges
    budget = None if options.budget is None else problem.work["estimate"]
    return lower_estimate(model, observable, problem.data, ranges, seed=problem.seed, budget=budget)


def assumptions(problem: Problem, *, at_weights: bool) -> Iterator[str]:
    """Say how the circuit was read, and what that means for the numbers."""
    model, form = problem.model, problem.model.form
    inputs, weights = model.parameters.inputs, model.parameters.weights
    names = [describe(parameter.name for parameter in group) for group in (inputs, weights)]
    yield f"Inputs: {names[0]}. Weights: {names[1]}."
    yield problem.observable.reading
    if model.parameters.ambiguous and inputs:
        yield "Some weights may be inputs, so the magic and the algebra are upper bounds."
    if model.parameters.trained is not None:
        yield (
            "The circuit is taken as trained: its rotations by other than Clifford angles count as "
            "its weights. To analyse a feature map itself, pass inputs=()."
        )
    elif not weights:
        yield "With no weights, the magic bounds speak of all circuits that have no more magic."
    elif at_weights:
        yield "Magic is taken at the given weights. The bounds still cover all weights."
    else:
        yield "Each layer's magic is bounded over all weights."
    if not inputs:
        yield "With no inputs, the whole circuit is the ansatz and may act on any states."
    if form.reupload:
        yield "The circuit re-uploads; its later input gates count as free angles in each layer."
    if has_noise(form.ansatz):
        yield "The algebra is that of the gates alone, without noise, resets and measurements."
    if any(isinstance(step.part, Evolution) for step in (*form.encoding, *form.ansatz)):
        yield (
            "The bounds hold whichever evolution gates run exactly and whichever as a product "
            "formula. An estimate is for the exact ones."
        )
    if any(gate.name == "measure" and not gate.parts for gate in model.gates):
        yield "The observable is taken just before the final measurements."
    yield from model.noise.notes if model.noise else ["There is no noise model."]


@keywords_of(analyze)
def sweep(
    circuits: Iterable[QuantumCircuit], *, executor: Executor | None = None, **keywords: Any
) -> list[Report | MagicBoundsError]:
    """Analyse each circuit with the same options, and give the reports in order.

    One circuit's failure loses no other result: its place holds the :class:`MagicBoundsError`, and
    a warning counts the failures. A killed worker breaks a ``ProcessPoolExecutor`` for good, so the
    circuits that it left undone are then analysed in a new process.

    ``circuits`` is a list or any other iterable of circuits. ``executor`` is any
    ``concurrent.futures.Executor``, such as ``client.get_executor()`` of a Dask client. It is left
    running. By default all work is done in this process. The other keywords are those of
    :func:`analyze`, and ``budget`` is for each circuit.

    Returns:
        A :class:`Report`, or the error, for each circuit.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> [report.dla.dimension for report in sweep(real_amplitudes(n) for n in (2, 4))]
    [6, 120]
    """
    options = Options(**keywords)
    listed = None if isinstance(circuits, QuantumCircuit | Mapping) else as_list(circuits)
    if listed is None:
        raise MagicBoundsError("sweep takes a list of circuits. For one circuit, call analyze().")
    ordered = map_each(
        partial(analyze_circuit, options=options), listed, executor, "Analysing circuits"
    )
    if failed := [j for j, outcome in enumerate(ordered) if not isinstance(outcome, Report)]:
        warnings.warn(
            f"{len(failed)} of {len(ordered)} circuits have an error in place of a report. "
            f"The first is at index {failed[0]}: {ordered[failed[0]]}",
            stacklevel=2,
        )
    return ordered
