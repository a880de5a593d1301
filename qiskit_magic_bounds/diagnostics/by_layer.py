"""Every measure that suits a circuit, for the whole of it and up to each of its layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.diagnostics.ensemble import Ensemble, refusing
from qiskit_magic_bounds.diagnostics.gradients import PRECISION
from qiskit_magic_bounds.diagnostics.random_states import (
    generic_rank,
    haar_divergence,
    meyer_wallach,
)
from qiskit_magic_bounds.diagnostics.spectrum import circuit_spectrum
from qiskit_magic_bounds.diagnostics.stabilizer import circuit_entropy
from qiskit_magic_bounds.diagnostics.variances import Effort, estimate_variances
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.model.representation.layers import first_layers
from qiskit_magic_bounds.pauli.strings import PauliSum
from qiskit_magic_bounds.report.display.tables import Bullets, Printable, Section, Table

#: The name of each measure's function, and what a table calls it.
MEASURES = {
    "expressibility": "expressibility",
    "entangling_capability": "entangling capability",
    "fisher_rank": "Fisher rank",
    "gradient_variance": "gradient variance",
    "stabilizer_entropy": "stabilizer entropy",
    "fourier_coefficients": "Fourier series",
}


@dataclass(frozen=True)
class Diagnostics(Printable):
    """The measures of a circuit, as :class:`DiagnosticsAnalysis` writes them. It prints as a table.

    Attributes:
        measures: What each measure's function returns, by the function's name.
        skipped: The reason for each measure that is missing, by the same names.
        layers: The same record for the circuit up to the end of each layer of its ansatz. These
            have no Fourier series, and no layers of their own.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> from qiskit_magic_bounds import DiagnosticsAnalysis
    >>> results = {}
    >>> _ = DiagnosticsAnalysis()(real_amplitudes(2, reps=1), results)
    >>> print(results["diagnostics"].measures["fisher_rank"])
    = 3
    >>> list(results["diagnostics"].skipped)
    ['stabilizer_entropy', 'fourier_coefficients']
    """

    measures: Mapping[str, Any]
    skipped: Mapping[str, str]
    layers: tuple[Diagnostics, ...] = ()

    def _blocks(self) -> list[Section]:
        records = {str(j): layer for j, layer in enumerate(self.layers, 1)} or {"all": self}
        columns = [name for name in MEASURES if name != "fourier_coefficients"]
        shown = [n for n in columns if any(n in r.measures for r in records.values())]
        header = [("largest " if n == "gradient_variance" else "") + MEASURES[n] for n in shown]
        rows = [
            [label, *(_cell(r.measures.get(name, "skipped")) for name in shown)]
            for label, r in records.items()
        ]
        blocks: list[Section] = [Table(["up to layer", *header], rows)] if shown else []
        if (series := self.measures.get("fourier_coefficients")) is not None:
            blocks.append(f"The Fourier series has {len(series):,} frequencies.")
        reasons = (reason for r in (self, *self.layers) for reason in r.skipped.values())
        if distinct := list(dict.fromkeys(reasons)):
            blocks.append(Bullets("Skipped", distinct))
        return blocks


def _cell(found: object) -> str:
    return str(max(found, key=float) if isinstance(found, list) else found)


@dataclass(frozen=True, eq=False)
class Request:
    """What is to be measured, and how.

    Attributes:
        names: The measures.
        terms: The observable, on the wires.
        weights: Values of the weights, for the measures that are taken at one point.
        noise_model: The user's noise model.
        draws: The draws for the expressibility and the entangling capability.
        bins: The bins of the expressibility.
        seed: The seed with which each measure starts.
        work: The work for each measure, of which the whole circuit may take half.
    """

    names: Sequence[str]
    terms: PauliSum
    weights: Floats | None
    noise_model: Any
    draws: int
    bins: int
    seed: int
    work: float


def diagnose(circuit: QuantumCircuit, ensemble: Ensemble, request: Request) -> Diagnostics:
    """Measure the circuit, and each circuit that is left when its last layers are taken away."""
    model = ensemble.model
    whole = _measure(circuit, ensemble, request, request.work / 2)
    series = "fourier_coefficients"
    inner = replace(request, names=[name for name in request.names if name != series])
    layers = [
        Diagnostics(
            {name: value for name, value in whole.measures.items() if name != series},
            {name: reason for name, reason in whole.skipped.items() if name != series},
        )
    ]
    for count in range(len(model.layers) - 1, 0, -1):
        gates = first_layers(model.layered_form, model.layers, count)
        shorter = replace(ensemble, model=replace(model, gates=gates))
        layers.append(_measure(circuit, shorter, inner, request.work / (2 * len(model.layers) - 2)))
    return replace(whole, layers=tuple(layers[::-1]))


def _measure(
    circuit: QuantumCircuit, ensemble: Ensemble, request: Request, work: float
) -> Diagnostics:
    model, terms, draws = ensemble.model, request.terms, request.draws
    parameters = model.parameters

    def point() -> Floats:
        if request.weights is None and parameters.weights:
            raise NotApplicableError("it is taken at one value of the weights. Pass weights=")
        return np.zeros(0) if request.weights is None else request.weights

    def variances(budget: Budget, rng: np.random.Generator) -> object:
        if not parameters.weights:
            raise NotApplicableError("the circuit has no weights. Leave them unbound")
        effort = Effort(budget.left / 2, budget.left / 2, PRECISION)
        return estimate_variances(ensemble, terms, effort, rng).gradients

    def entropy(budget: Budget, _: np.random.Generator) -> object:
        if parameters.inputs and (parameters.trained is None or ensemble.data is None):
            raise NotApplicableError(
                "the state depends on the inputs. Bind them to one sample, or pass a trained "
                "circuit with data="
            )
        return circuit_entropy(model, point(), ensemble.data, 2.0, budget)

    def series(budget: Budget, _: np.random.Generator) -> object:
        weights = point() if parameters.inputs else np.zeros(0)
        return circuit_spectrum(circuit, parameters, weights, terms, request.noise_model, budget)

    calls: dict[str, Callable[[Budget, np.random.Generator], object]] = {
        "expressibility": lambda b, rng: haar_divergence(ensemble, draws, request.bins, b, rng),
        "entangling_capability": lambda b, rng: meyer_wallach(ensemble, draws, b, rng),
        "fisher_rank": lambda b, rng: generic_rank(ensemble, b, rng),
        "gradient_variance": variances,
        "stabilizer_entropy": entropy,
        "fourier_coefficients": series,
    }
    measures, skipped = {}, {}
    for name in request.names:
        try:
            with refusing(MEASURES[name]):
                measures[name] = calls[name](Budget(work), np.random.default_rng(request.seed))
        except MagicBoundsError as error:
            skipped[name] = str(error)
    return Diagnostics(measures, skipped)
