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
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import NotApplicableError, OverBudgetError
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.model.representation.gate_parts import Preparation, Rotation
from qiskit_magic_bounds.model.representation.light_cones import string_cone
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.simulate.backends.compiled import RotationEngine
from qiskit_magic_bounds.simulate.backends.engines import Engine, PauliEngine, Start, VectorEngine
from qiskit_magic_bounds.simulate.backends.pauli_propagation import propagate_sums
from qiskit_magic_bounds.simulate.backends.program import PlaneRotations, Program
from qiskit_magic_bounds.simulate.backends.readout import Forms, Measurement, Outcomes
from qiskit_magic_bounds.simulate.backends.statevector import vector_program, vector_work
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


class Pictures:
    """The engines for one circuit and its outputs. They serve any data.

    All give the same outputs, so one whose arrays would pass the size limit is left out.

    Args:
        model: The circuit, as read.
        measured: Observables on the circuit's wires, or outcomes.
        budget: The work that may go into preparing a picture, and into one evaluation.
        semantics: How to run an evolution whose terms do not commute.
        inputs: Whether derivatives in the inputs will be asked for.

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
    ) -> None:
        self._model, self._measured, self._budget = model, measured, budget
        self._semantics, self._inputs, form = semantics, inputs, model.form
        if isinstance(measured, Outcomes):
            strings = [(0, mask) for mask in measured.masks]
        else:
            strings = [string for terms in measured for string in terms]
        pulled = [form.frame.pull(string)[0] for string in strings]
        self.steps, span = string_cone(with_semantics(form.ansatz, semantics), pulled)
        self._encoding = string_cone(with_semantics(form.encoding, semantics), span.basis)[0]
        self._ansatz = self.steps
        if inputs:
            if any(isinstance(step.part, Preparation) for step in self._encoding):
                raise NotApplicableError("a state preparation has no derivative in its inputs")
            self._encoding, self._ansatz = [], [*self._encoding, *self.steps]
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
        self.runs, engines = runs, self._engines
        self._chosen.clear()
        if "vectors" not in engines:
            with suppress(OverBudgetError):
                engines["vectors"] = self._vectors(len(samples))
        if compiled:
            self._compiled = True
        if not self._compiled:
            self._try_strings(samples, runs)
            work = runs * self._run_work(len(samples)) if engines else math.inf
            self._compiled = work > costs.WORTH_COMPILING
        if self._compiled:
            self._compile()
            self._try_network(len(samples), runs)
            self._try_strings(samples, runs)
            self._compile()
        if not engines:
            raise OverBudgetError

    def cheapest(self, vectors: int, samples: int, outputs: int = 0) -> Engine:
        """Choose the engine for some values, or for the derivatives of ``outputs`` by sample."""
        key = vectors, samples, outputs
        chosen = self._chosen.get(key)  # another thread may clear the table at any time
        if chosen is None:
            if len(self._chosen) > 64:
                self._chosen.clear()
            chosen = self._chosen[key] = min(self._engines.values(), key=lambda e: e.work(*key))
        return chosen

    def log_use(self, engine: Engine) -> None:
        """Log an engine the first time that it runs."""
        if engine not in self._logged:
            self._logged.add(engine)
            name = next(name for name, own in list(self._engines.items()) if own is engine)
            logger.info("The simulator chose the engine '%s'.", name)

    def _run_work(self, samples: int) -> float:
        """Give the least cost of one run so far."""
        count = max(samples, 64) if self._compiled else samples
        works = [e.work(64, count) / (64 * count) for e in self._engines.values()]
        return min(works, default=math.inf)

    def _allowance(self, samples: int, runs: float) -> float:
        """Give the work that trying another picture may take."""
        if not self._engines:
            return self._budget.left if self._compiled else min(self._budget.left, _FIRST_TRIAL)
        return min(_TRIAL_SHARE * runs * self._run_work(samples), _LONGEST_TRIAL, self._budget.left)

    def _vectors(self, samples: int) -> VectorEngine:
        placed = self._placed
        work = vector_work([*self._encoding, *self._ansatz], placed.width, samples)
        if placed.width < 20 and all(isinstance(step.part, Rotation) for step in self._ansatz):
            work = min(work, costs.WORTH_COMPILING + work / 4)
        if work == math.inf or not self._budget.affords(work):
            raise OverBudgetError
        forms = placed.forms  # built first, since its size can rule this picture out
        encoded = FinalStates(self._model.parameters, placed.encoding, placed.width)

        def start(some: Samples) -> Floats:
            return encoded.components(some, self._compiled)

        return VectorEngine(vector_program(placed.ansatz, placed.width), start, forms)

    def _try_strings(self, samples: Samples, runs: float) -> None:
        allowance = self._allowance(len(samples), runs)
        if self._engines and allowance > _FIRST_TRIAL / 3:  # many strings rarely beat the others
            allowance = max(_FIRST_TRIAL / 3, self._allowance(len(samples), runs / 16))
        # A trial that failed is repeated only with more work: far more, if another picture serves.
        needed = max(4 * self._tried, _CHEAP) if self._engines else self._tried
        if "strings" in self._engines or not allowance > needed or self._too_many_terms():
            return
        self._tried, budget = allowance, Budget(allowance)

        def start(some: Samples) -> Floats:
            if self._inputs:
                return np.tile([[float(not x)] for x, _ in strings], len(some))
            found = expectations(self._model, some.data, strings, budget, self._semantics)
            return np.ascontiguousarray(found.T)

        with suppress(OverBudgetError):
            pulled = [self._model.form.frame.pull_sum(terms) for terms in self._sums]
            program, strings, observables = propagate_sums(self._ansatz, pulled, budget)
            samples[: max(1, costs.MAX_NUMBERS // 2 // program.size)].cached(start)
            shared = not any(step.uploads for step in self._ansatz)
            self._engines["strings"] = PauliEngine(program, start, observables, shared)
            budget.left = math.inf  # the trial is over, and later rows must not be refused

    def _too_many_terms(self) -> bool:
        """Tell whether the outputs start with about as many strings as there are amplitudes."""
        vectors = self._engines.get("vectors")
        if not isinstance(vectors, VectorEngine):
            return False
        try:
            return sum(map(len, self._sums)) >= max(_MANY_TERMS, vectors.program.size // 4)
        except OverBudgetError:
            return True

    def _try_network(self, samples: int, runs: float) -> None:
        allowance, model = self._allowance(samples, runs), self._model
        affordable = allowance > _CHEAP and self._budget.affords(costs.WORTH_COMPILING)
        if "network" in self._engines or not affordable:
            return
        rival = min(self._run_work(samples), self._budget.left / samples)
        with suppress(NotApplicableError, OverBudgetError):
            self._engines["network"] = NetworkEngine(
                model.parameters, model.form.gates, self._sums, Budget(allowance), rival
            )

    def _compile(self) -> None:
        for name, engine in list(self._engines.items()):
            if isinstance(engine, VectorEngine | PauliEngine) and not engine.compiled:
                engine.compiled = True
                with suppress(NotApplicableError):
                    if isinstance(engine, VectorEngine):
                        program, forms, start = self._whole_vectors(engine)
                    else:
                        program, forms, start = _strings_forward(engine)
                    self._engines[f"compiled {name}"] = RotationEngine(
                        self._model.parameters, program, forms, start, inputs=self._inputs
                    )

    def _whole_vectors(self, engine: VectorEngine) -> tuple[Program, Forms, Start | None]:
        """Put the encoding in front of the program, unless its states are worth keeping."""
        placed, own = self._placed, engine.program
        rotations = all(isinstance(step.part, Rotation) for step in placed.encoding)
        # From |0…0⟩, the first rotation on each qubit costs next to nothing.
        if rotations and len(placed.encoding) - placed.width <= len(own.operations) / 8:
            first = vector_program(placed.encoding, placed.width).operations
            return Program([*first, *own.operations], own.size), placed.forms, None
        return own, placed.forms, engine.start

    @cached_property
    def _placed(self) -> Measurement:
        """The circuit and its outputs on a register."""
        many = isinstance(self._measured, Outcomes) and len(self._measured.masks) > 3
        measured = self._measured if many else self._sums
        return Measurement(self._encoding, self._ansatz, self._model.form.frame, measured)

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
        return np.vstack((samples.cached(engine.start), np.ones(len(samples))))

    backward = [replace(turn, rate=-turn.rate) for turn in reversed(turns)]
    forms = Forms(engine.num_outputs, entries.astype(np.int32), heights)
    return Program(backward, engine.program.size + 1), forms, start
