"""A model's outputs and their gradients, for all samples and many weight vectors at once."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, chunks
from qiskit_magic_bounds.common.jit import cores
from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.reader import CircuitModel
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.simulate.backends.engines import Engine
from qiskit_magic_bounds.simulate.backends.readout import Outcomes
from qiskit_magic_bounds.simulate.binding import Binding, Samples, check_data
from qiskit_magic_bounds.simulate.pictures import Pictures
from qiskit_magic_bounds.simulate.trotter import EvolutionSemantics

# A patient simulator reports its progress after about this much work.
_PIECE_WORK = 2e9


class Simulator:
    """Evaluates ``Tr[O_k Φ_θ(ρ(x_i))]`` exactly, within the light cone of the observables.

    Each call uses the cheapest of four pictures: state vectors, a density matrix, the Pauli strings
    that the observables can become, or a tensor network. The last three take any noise. A *run* is
    one weight vector on one sample. A few runs use NumPy, and many use compiled loops.

    Args:
        model: The circuit, as read.
        observables: The observables on the circuit's wires, or a sampler's outcomes.
        data: A row for each sample; ``None`` runs a circuit without inputs once, from ``|0…0⟩``.
        budget: The work that may go into the preparation, and into one evaluation.
        semantics: How to run an evolution whose terms do not commute.
        runs: How many runs are to come. All preparation is then done now, and none later. By
            default the simulator prepares more as the calls add up.
        inputs: Whether :meth:`jacobian` and :meth:`backward` also differentiate in the inputs.
        patient: Whether only the machine's memory limits an evaluation. The budget then holds for
            the preparation alone, and a long call shows a progress bar.

    Raises:
        OverBudgetError: If no picture can be afforded.
        NotApplicableError: If the encoding has no derivative in the ``inputs``.

    >>> from qiskit.circuit import Parameter, QuantumCircuit
    >>> from qiskit_magic_bounds.model.reader import read_circuit
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.ry(Parameter("x"), 0), circuit.ry(Parameter("w"), 0)
    >>> simulator = Simulator(read_circuit(circuit), [{(0, 1): 1.0}], np.array([[0.0], [np.pi]]))
    >>> simulator.values([np.pi / 3]).round(3).tolist()
    [[0.5], [-0.5]]
    """

    def __init__(
        self,
        model: CircuitModel,
        observables: Sequence[PauliSum] | Outcomes,
        data: Floats | None,
        budget: Budget | None = None,
        semantics: EvolutionSemantics = "exact",
        *,
        runs: float | None = None,
        inputs: bool = False,
        patient: bool = False,
    ) -> None:
        data = np.zeros((1, 0)) if data is None else data
        check_data(model, data)
        self._parameters, self._inputs = model.parameters, inputs
        self._samples = Samples(model.parameters, data)
        budget = budget or Budget(costs.SIMULATION)
        self._pictures = Pictures(model, observables, budget, semantics, inputs, patient)
        self._patient = patient
        self._pictures.prepare(runs or 0, self._samples, compiled=runs is not None)
        # The runs so far. If their number was announced, they never add up to more preparation.
        self._done = 0.0 if runs is None else -math.inf
        #: The steps of the ansatz that can affect an output.
        self.steps = self._pictures.steps
        if isinstance(observables, Outcomes):
            self._outputs = observables.num_outputs
            # Where probabilities add up to 1, the last one's derivative follows from the others'.
            self._complete = bool(observables.table.min() >= 0) and 1 < self._outputs <= 8
        else:
            self._outputs, self._complete = len(observables), False

    def on(self, data: Floats) -> Simulator:
        """Give the simulator for other rows. It shares all that depends on the circuit alone."""
        twin = object.__new__(Simulator)
        vars(twin).update(vars(self), _samples=self._samples.with_data(data))
        return twin

    def work(self, count: int = 1) -> float:
        """Give the cost of :meth:`values` for ``count`` weight vectors; gradients take thrice."""
        return self._engine(count).work(count, len(self._samples))

    def jacobian_work(self, count: int = 1) -> float:
        """Give the cost of :meth:`jacobian` for ``count`` weight vectors."""
        outputs = self._outputs - self._complete
        return self._engine(count, outputs).work(count, len(self._samples), outputs)

    def values(self, weights: ArrayLike, *, strict: bool = True) -> Floats:
        """Give the outputs by sample and observable, after any leading axes of ``weights``.

        Weights at which an angle is undefined are refused if ``strict``, and else give NaN.
        """
        return self._run(weights, strict=strict)[0]

    def jacobian(self, weights: ArrayLike) -> tuple[Floats, Floats]:
        """Give :meth:`values` and their derivatives.

        Those have a last axis for the weights, followed by the inputs if they were asked for.
        """
        values, slopes = self._run(weights, self._outputs - self._complete, inputs=self._inputs)
        if self._complete:
            slopes = np.concatenate((slopes, -slopes.sum(axis=-2, keepdims=True)), axis=-2)
        return values, slopes

    def weighted(
        self, weights: ArrayLike, coefficients: ArrayLike, *, strict: bool = True
    ) -> tuple[Floats, Floats]:
        """Give the sum of :meth:`values` times ``coefficients``, and its gradient."""
        values, slopes = self._run(weights, 1, coefficients, strict=strict)
        return (values * np.asarray(coefficients)).sum(axis=(-2, -1)), slopes.sum(axis=(-3, -2))

    def backward(self, weights: ArrayLike, coefficients: ArrayLike) -> tuple[Floats, Floats]:
        """Differentiate the sum of :meth:`values` times ``coefficients``, in one pass for all.

        Returns:
            The gradient in the weights, and that in the inputs with a row for each sample. The
            second is empty unless the inputs were asked for.
        """
        slopes = self._run(weights, 1, coefficients, inputs=self._inputs)[1][..., 0, :]
        count = len(self._parameters.weights)
        return slopes[..., :count].sum(axis=-2), slopes[..., count:]

    def _run(
        self,
        weights: ArrayLike,
        outputs: int = 0,
        coefficients: ArrayLike | None = None,
        *,
        strict: bool = True,
        inputs: bool = False,
    ) -> tuple[Floats, Floats]:
        """Give ``Engine.run`` of the cheapest engine, behind the leading axes of ``weights``."""
        table, lead = self._weight_vectors(weights)
        count, samples, factors = len(table), self._samples, None
        apart = outputs  # the outputs whose derivatives are needed sample by sample
        if coefficients is not None:
            shape, apart = (len(samples), self._outputs), 0
            factors = np.broadcast_to(np.asarray(coefficients, float), lead + shape)
            factors = factors.reshape(count, *shape)
        engine = self._engine(count, apart)
        self._done += count * len(samples) * (3 if apart else 1)
        self._pictures.log_use(engine)
        binding = Binding(samples, table, strict=strict, inputs=inputs)
        most = self._most_samples(engine, count, outputs)
        if len(samples) <= most:
            binding.watched = self._patient
            values, slopes = engine.run(binding, outputs, factors)
        else:
            found = []
            with progress("Simulating", len(samples)) as advance:
                for rows in chunks(len(samples), most):
                    own = None if factors is None else factors[:, rows]
                    found.append(engine.run(binding[:, rows], outputs, own))
                    if self._patient:  # other callers have bars of their own
                        advance(rows.stop - rows.start)
            values, slopes = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
        return values.reshape(lead + values.shape[1:]), slopes.reshape(lead + slopes.shape[1:])

    def _most_samples(self, engine: Engine, count: int, outputs: int) -> int:
        """Count the samples whose encoded states fit in memory, and after which a bar moves."""
        most, rows = costs.MAX_NUMBERS // 2 // max(1, engine.kept), len(self._samples)
        if self._patient and rows > cores():
            pieces = engine.work(count, rows, outputs) / _PIECE_WORK
            return min(most, cores() * math.ceil(rows / cores() / pieces))
        return most

    def _weight_vectors(self, weights: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        array, count = real_array(weights, "weights"), len(self._parameters.weights)
        if array.shape[-1:] != (count,):
            raise MagicBoundsError(
                f"weights has shape {array.shape}, but the circuit has {count} weights. Pass one "
                "number for each along the last axis."
            )
        lead = array.shape[:-1]
        return np.ascontiguousarray(array.reshape(math.prod(lead), count)), lead

    def _engine(self, count: int, outputs: int = 0) -> Engine:
        """Give the cheapest engine for a call, after preparing more if the calls have added up."""
        rows = len(self._samples)
        runs = self._done + count * rows * (3 if outputs else 1)
        if runs > self._pictures.runs:
            self._pictures.prepare(2 * runs, self._samples)
        return self._pictures.cheapest(count, rows, outputs)
