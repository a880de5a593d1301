"""Preparing the pictures in which a circuit can be simulated, and choosing the cheapest."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.jit import memory
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.clifford_frame import Step, has_noise
from qiskit_magic_bounds.model.representation.gate_parts import Preparation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.model.representation.normal_form import NormalForm
from qiskit_magic_bounds.pauli.string_table import MAX_STRINGS
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.simulate.backends.compiled import RotationEngine
from qiskit_magic_bounds.simulate.backends.dense import DenseEngine
from qiskit_magic_bounds.simulate.backends.density import DensityEngine
from qiskit_magic_bounds.simulate.backends.engines import (
    Engine,
    PauliEngine,
    Start,
    StepwiseEngine,
    VectorEngine,
)
from qiskit_magic_bounds.simulate.backends.fused import FusedEngine
from qiskit_magic_bounds.simulate.backends.pauli_propagation import likely_exceeds, propagate_sums
from qiskit_magic_bounds.simulate.backends.program import PlaneRotations, Program
from qiskit_magic_bounds.simulate.backends.readout import Forms, Measurement, Outcomes
from qiskit_magic_bounds.simulate.backends.statevector import (
    FUSED_WIDTH,
    only_rotations,
    purified,
    stepwise_work,
    vector_program,
)
from qiskit_magic_bounds.simulate.backends.tensor_network import NetworkEngine
from qiskit_magic_bounds.simulate.binding import Samples
from qiskit_magic_bounds.simulate.expectations import expectations
from qiskit_magic_bounds.simulate.final_states import FinalStates
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics, with_semantics

logger = logging.getLogger(__name__)

# Building a further picture may fail, so it gets only this share of the work that the coming runs
# would take without it. It is not tried if that share is below _CHEAP.
_TRIAL_SHARE, _CHEAP = 1 / 8, 3e6
# The most that goes into a trial before the compiled pictures are tried, and once one works.
_FIRST_TRIAL, _LONGEST_TRIAL = 3e8, 1.5e9
# The most Pauli strings, over all outputs, in which outcomes are written out.
_MOST_TERMS = 2**17
# Outputs with fewer terms than this are tried as Pauli strings, however small the state vector is.
_MANY_TERMS = 2**10
# For more outputs than this, it can be cheaper to carry each derivative forward.
_FEW_OUTPUTS = 16
# The numbers that fit the cache, and how much slower an engine gets as it outgrows them.
_CACHE, _MISSES = 2**17, 16
# The widest register whose encoded states are worth keeping.
_WIDEST_KEPT = 16


class Pictures:
    """The engines for one circuit and its outputs. They serve any data.

    All give the same outputs. The size of a state vector or a density matrix is known before it is
    built, and one that is too large is left out. How many Pauli strings or products of a tensor
    network there are shows only on trial, so those get a share of the work that they could save.

    Args:
        model: The circuit, as read.
        measured: Observables on the circuit's wires, or outcomes.
        budget: The work that may go into preparing a picture, and into one evaluation.
        semantics: How to run an evolution whose terms do not commute.
        inputs: Whether derivatives in the inputs will be asked for.
        patient: Whether only the machine's memory limits an evaluation.

    Attributes:
        steps: The steps of the ansatz that can affect an output.
        runs: The number of runs that the engines were prepared for.
    """

    def __init__(
        self,
        model: CircuitModel,
        measured: Sequence[PauliSum] | Outcomes,
        budget: Budget,
        semantics: EvolutionSemantics,
        inputs: bool,
        patient: bool,
    ) -> None:
        self._model, self._measured, self._budget = model, measured, budget
        self._semantics, self._inputs, self._patient = semantics, inputs, patient
        self._encoding, self.steps = self._cones(model.form)
        if inputs and any(isinstance(step.part, Preparation) for step in self._encoding):
            raise NotApplicableError("a state preparation has no derivative in its inputs")
        self._noisy = has_noise([*self._encoding, *self.steps])
        self.runs, self._tried = -1.0, 0.0
        self._engines: dict[str, Engine] = {}
        self._logged: set[Engine] = set()
        self._compiled = False
        self._chosen: dict[tuple[int, int, int], Engine] = {}

    def prepare(self, runs: float, samples: Samples, *, compiled: bool = False) -> None:
        """Build the pictures that are worth it for this many runs, and try them on ``samples``.

        Raises:
            OverBudgetError: If none can be afforded.
        """
        self.runs, rows = runs, len(samples)
        self._chosen.clear()
        # Loading compiled loops takes a while, so first see whether NumPy is quick enough.
        if "vectors" not in self._engines:
            with suppress(OverBudgetError):
                self._add_vectors(rows)
        if not (self._compiled or compiled):
            self._try_strings(samples, runs)
            if self._engines and runs * self._run_work(rows) <= costs.WORTH_COMPILING:
                return
        if not self._compiled:
            self._compiled = True
            for add in (self._add_compiled_vectors, self._add_density):
                with suppress(NotApplicableError, OverBudgetError):
                    add(rows)
            self._compile()
        # The trials come last, since each engine that is there leaves them less to gain.
        self._try_network(rows, runs)
        self._try_strings(samples, runs)
        self._compile()
        if not self._engines:
            raise OverBudgetError

    def cheapest(self, vectors: int, samples: int, outputs: int = 0) -> Engine:
        """Choose the engine for some values, with the derivatives of ``outputs`` by sample."""
        key = vectors, samples, outputs
        chosen = self._chosen.get(key)  # another thread may clear the table at any time
        if chosen is None:
            if len(self._chosen) > 64:
                self._chosen.clear()
            chosen = self._chosen[key] = min(
                self._engines.values(), key=lambda e: self._time(e, key)
            )
        return chosen

    def log_use(self, engine: Engine) -> None:
        """Log an engine the first time that it runs."""
        if engine not in self._logged:
            self._logged.add(engine)
            name = next(name for name, own in list(self._engines.items()) if own is engine)
            logger.info("The simulator chose the engine '%s'.", name)

    def _time(self, engine: Engine, call: tuple[int, int, int]) -> float:
        """Give an engine's work, with misses of the cache where they can decide the choice."""
        if not (isinstance(engine, NetworkEngine) or "density matrix" in self._engines):
            return engine.work(*call)
        return engine.work(*call) * min(max(1, engine.footprint / _CACHE), _MISSES)

    def _cones(self, form: NormalForm) -> tuple[list[Step], list[Step]]:
        """Give the steps of the encoding and of the ansatz that can affect an output."""
        if isinstance(self._measured, Outcomes):
            strings = [(0, mask) for mask in self._measured.masks]
        else:
            strings = [string for terms in self._measured for string in terms]
        pulled = [form.frame.pull(string)[0] for string in strings]
        ansatz, span = string_cone(with_semantics(form.ansatz, self._semantics), pulled)
        return string_cone(with_semantics(form.encoding, self._semantics), span.basis)[0], ansatz

    def _run_work(self, samples: int) -> float:
        """Give the least cost of one run so far."""
        count = max(samples, 64) if self._compiled else samples
        works = [e.work(64, count) / (64 * count) for e in self._engines.values()]
        return min(works, default=math.inf)

    def _allowance(self, samples: int, runs: float) -> float:
        """Give the work that trying another picture may take."""
        if not self._engines:
            return self._budget.left if self._compiled else min(self._budget.left, _FIRST_TRIAL)
        each = self._run_work(samples)
        return min(_TRIAL_SHARE * runs * each, max(_LONGEST_TRIAL, 4 * each), self._budget.left)

    def _add_vectors(self, samples: int) -> None:
        placed = self._placed
        work = stepwise_work([*placed.encoding, *placed.ansatz], placed.width, samples)
        if work == math.inf or not placed.has_forms:
            return
        if placed.width < 20 and only_rotations(placed.ansatz):  # a compiled engine will take over
            work = min(work, costs.WORTH_COMPILING + work / 4)
        if self._patient or self._budget.affords(work):
            self._engines["vectors"] = VectorEngine(
                placed.ansatz, placed.width, placed, self._encoded
            )

    def _add_compiled_vectors(self, samples: int) -> None:
        placed, parameters, inputs = self._placed, self._model.parameters, self._inputs
        if not only_rotations(placed.ansatz):
            return
        # Running a light encoding again is faster than reading its states from memory. From |0…0⟩,
        # the first rotation on each qubit costs next to nothing.
        light = len(placed.encoding) - placed.width <= len(placed.ansatz) / 8
        steps, start = [*placed.encoding, *placed.ansatz], None
        if not only_rotations(steps) or not (light or placed.width > _WIDEST_KEPT):
            steps, start = placed.ansatz, self._encoded
        wide = placed.width >= FUSED_WIDTH
        if wide and (placed.has_forms or placed.sums):
            fused = FusedEngine(parameters, steps, placed.width, placed, start, inputs=inputs)
            self._admit("fused vectors", fused, samples)
        if "vectors" in self._engines and (not wide or placed.num_outputs > _FEW_OUTPUTS):
            program = vector_program(steps, placed.width)
            engine = RotationEngine(parameters, program, placed.forms, start, inputs=inputs)
            self._engines["compiled vectors"] = engine

    def _add_density(self, samples: int) -> None:
        if self._noisy:
            engine = DensityEngine(self._model.parameters, self._model.form.gates, self._sums)
            self._admit("density matrix", engine, samples)

    def _admit(self, name: str, engine: DenseEngine, samples: int) -> None:
        """Add an engine, which has built nothing large yet, unless it is too large or too slow."""
        if self._patient:
            fits = engine.memory <= memory()
        else:  # the same on every machine, since a bound may depend on it
            work = costs.WORTH_COMPILING + engine.work(1, samples)
            affordable = "vectors" in self._engines or self._budget.affords(work)
            fits = engine.size <= costs.MAX_NUMBERS and affordable
        if fits:
            self._engines[name] = engine

    def _try_strings(self, samples: Samples, runs: float) -> None:
        allowance = self._allowance(len(samples), runs)
        if self._engines and allowance > _FIRST_TRIAL / 3:  # many strings rarely beat the others
            allowance = max(_FIRST_TRIAL / 3, self._allowance(len(samples), runs / 16))
        # A trial that failed is repeated only with more work: far more, if another picture serves.
        needed = max(4 * self._tried, _CHEAP) if self._engines else self._tried
        if "strings" in self._engines or not allowance > needed or self._too_many_terms():
            return
        self._tried, budget = allowance, Budget(allowance)
        steps = [*self._encoding, *self.steps] if self._inputs else self.steps

        def start(some: Samples) -> Floats:
            if self._inputs:
                return np.tile([[float(not x)] for x, _ in strings], len(some)).T
            return expectations(self._model, some.data, strings, budget, self._semantics)

        with suppress(OverBudgetError):
            pulled = [self._model.form.frame.pull_sum(terms) for terms in self._sums]
            # A long trial is spared if the strings would not fit, or would fill a density matrix.
            density = self._engines.get("density matrix")
            most = density.size // 4 if isinstance(density, DenseEngine) else MAX_STRINGS
            if allowance > _FIRST_TRIAL and likely_exceeds(steps, pulled, min(most, MAX_STRINGS)):
                return
            program, strings, observables = propagate_sums(steps, pulled, budget)
            samples[: max(1, costs.MAX_NUMBERS // 2 // program.size)].cached(start)
            shared = not any(step.uploads for step in steps)
            self._engines["strings"] = PauliEngine(program, start, observables, shared)
            budget.left = math.inf  # the trial is over, and later rows must not be refused

    def _too_many_terms(self) -> bool:
        """Tell whether the outputs start with about as many strings as there are amplitudes."""
        if "vectors" not in self._engines:
            return False
        try:
            return sum(map(len, self._sums)) >= max(_MANY_TERMS, 2**self._placed.width // 2)
        except OverBudgetError:
            return True

    def _try_network(self, samples: int, runs: float) -> None:
        allowance, model = self._allowance(samples, runs), self._model
        affordable = allowance > _CHEAP and self._budget.affords(costs.WORTH_COMPILING)
        if "network" in self._engines or not affordable:
            return
        rival = min(self._run_work(samples), self._budget.left / samples)
        if "density matrix" in self._engines:  # a network of that size overflows every cache
            rival /= _MISSES
        with suppress(NotApplicableError, OverBudgetError):
            self._engines["network"] = NetworkEngine(
                model.parameters, model.form.gates, self._sums, Budget(allowance), rival
            )

    def _compile(self) -> None:
        """Let the stepwise engines use compiled loops, and compile a program on strings whole."""
        for engine in list(self._engines.values()):
            if not isinstance(engine, StepwiseEngine) or engine.compiled:
                continue
            engine.compiled = True
            if isinstance(engine, PauliEngine):
                with suppress(NotApplicableError):
                    self._engines["compiled strings"] = RotationEngine(
                        self._model.parameters, *_strings_forward(engine), inputs=self._inputs
                    )

    @cached_property
    def _placed(self) -> Measurement:
        """The circuit and its outputs on a register, unless there is noise or it is too wide."""
        form, encoding, ansatz = self._model.form, self._encoding, self.steps
        if self._noisy:
            form = purified(form, [*encoding, *ansatz])
            encoding, ansatz = self._cones(form)
        if self._inputs:
            encoding, ansatz = [], [*encoding, *ansatz]
        # A few outcomes are cheaper as observables, since those need no change of basis.
        many = isinstance(self._measured, Outcomes) and len(self._measured.masks) > 3
        measured = self._measured if many else self._sums
        return Measurement(encoding, ansatz, form.frame, measured)

    @cached_property
    def _encoded(self) -> Start:
        """Gives the encoded state vectors. Engines that use this one share what it keeps."""
        states = FinalStates(self._model.parameters, self._placed.encoding, self._placed.width)
        return lambda samples: states.components(samples, self._compiled)

    @cached_property
    def _sums(self) -> Sequence[PauliSum]:
        """The outputs as observables on the wires."""
        measured = self._measured
        if not isinstance(measured, Outcomes):
            return measured
        reached = set(measured.table[measured.table >= 0].tolist())
        if len(measured.table) * len(reached) > _MOST_TERMS:
            raise OverBudgetError
        return [measured.projector(j) if j in reached else {} for j in range(measured.num_outputs)]


def _strings_forward(engine: PauliEngine) -> tuple[Program, Forms, Start]:
    """Turn a program round, so that it carries each sample's expectations forward.

    One more component, which is always 1, makes each output a quadratic form.
    """
    turns = [op for op in engine.program.operations if isinstance(op, PlaneRotations)]
    if len(turns) < len(engine.program.operations):
        raise NotApplicableError("the circuit holds more than rotations")
    outputs, rows = np.nonzero(engine.observables)
    one = np.full(len(rows), engine.program.size)
    entries = np.column_stack((outputs, rows, one, outputs, one, rows)).reshape(-1, 3)
    heights = np.repeat(engine.observables[outputs, rows] / 2, 2)

    def start(samples: Samples) -> Floats:
        return np.column_stack((samples.cached(engine.start), np.ones(len(samples))))

    backward = [replace(turn, rate=-turn.rate) for turn in reversed(turns)]
    forms = Forms(engine.num_outputs, entries.astype(np.int32), heights)
    return Program(backward, engine.program.size + 1), forms, start
