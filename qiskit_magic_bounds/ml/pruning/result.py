"""The record that :func:`~qiskit_magic_bounds.ml.prune` returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qiskit.circuit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.group_norm import product
from qiskit_magic_bounds.report.cache import CircuitFacts
from qiskit_magic_bounds.report.display import axes as canvas
from qiskit_magic_bounds.report.display.tables import Printable, Section, Table
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.simulate.cost import simulation_cost
from qiskit_magic_bounds.simulate.effective_observable import effective_observable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_HEADINGS = {
    "non_clifford": "Non-Clifford angles",
    "two_qubit_gates": "Two-qubit gates",
    "weights": "Weights",
    "magic": "Magic",
    "training_error": "Training error",
}
_TERMS_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class Pruning(Printable):
    """A pruned model, and the path to it. It prints as a summary and a table.

    Attributes:
        model: A fitted copy of the model, whose weights are those that stayed free.
        circuit: Its trained circuit, with the inputs free and the weights bound.
        weights: Its weights, for the ``forward`` of a bare network.
    """

    model: Any
    circuit: QuantumCircuit
    weights: Floats
    # For each model: what builds its trained circuit, its number of weights, and its error.
    _path: Sequence[tuple[Callable[[], QuantumCircuit], int, float]]
    _chosen: int
    _count_gates: Callable[[QuantumCircuit], int]
    _observable: SparsePauliOp

    @cached_property
    def _measured(self) -> list[dict[str, Any]]:
        found = []
        for build, weights, error in self._path:
            circuit = build()
            facts, options = CircuitFacts(circuit), Options(inputs=circuit.parameters)
            angles = len(facts.model(options).parameters.weights)
            row = angles, self._count_gates(circuit), weights, product(facts.norms(options)), error
            found.append(dict(zip(_HEADINGS, row, strict=True)))
        return found

    def rows(self) -> list[dict[str, Any]]:
        """Give a row of plain values for each model on the way, for ``pandas.DataFrame``.

        Returns:
            Dictionaries, from the original model to some way past the ``chosen`` one. ``magic`` is
            an upper bound, and usually exact. ``non_clifford``, ``two_qubit_gates`` and
            ``weights`` are counted, and ``training_error`` is exact without noise.
        """
        return [
            row | {"magic": row["magic"].value, "chosen": j == self._chosen}
            for j, row in enumerate(self._measured)
        ]

    def plot(self, ax: Axes | None = None) -> Figure:
        """Draw the training error against the non-Clifford angles and the two-qubit gates.

        Each model is a dot, and a line joins the least errors at each count.

        Args:
            ax: The axes to draw on; by default those of a new figure.

        Returns:
            The figure.
        """
        ax, rows, entries = canvas.axes(ax), self.rows(), []
        errors = [row["training_error"] for row in rows]
        for name in ("non_clifford", "two_qubit_gates"):
            counts = [row[name] for row in rows]
            least = dict(sorted(zip(counts, errors, strict=True), reverse=True))
            [line] = ax.plot(list(least), list(least.values()))
            ax.plot(counts, errors, ".", color=line.get_color())
            entries.append((line, _HEADINGS[name]))
            [ring] = ax.plot(counts[self._chosen], errors[self._chosen], "ko", ms=11, mfc="none")
        original = ax.axhline(errors[0], color="grey", linestyle=":")
        ax.set(xlabel="Number left", ylabel="Training error", ylim=(0, None))
        ax.locator_params("x", integer=True)
        canvas.legend(ax, [*entries, (ring, "Pruned model"), (original, "Original's error")])
        return canvas.figure_of(ax)

    def __repr__(self) -> str:
        return f"<Pruning: {self._path[0][1]} weights to {self._path[self._chosen][1]}>"

    def _blocks(self) -> list[Section]:
        old, new = self._measured[0], self._measured[self._chosen]
        summary = (
            f"Pruning kept {new['non_clifford']} of {old['non_clifford']} non-Clifford angles, and "
            f"{new['two_qubit_gates']} of {old['two_qubit_gates']} two-qubit gates. The training "
            f"error, exact and without noise, went from {old['training_error']:.3g} to "
            f"{new['training_error']:.3g}. Only rows that pruning never saw can certify the model."
        )
        cells = [
            [
                *(f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values()),
                "chosen" if row is new else "",
            ]
            for row in self._measured
        ]
        return [summary, self._first_output(), Table([*_HEADINGS.values(), ""], cells)]

    def _first_output(self) -> str:
        """Say what the first output now measures, and what it costs to simulate."""
        given: dict[str, Any] = {"observable": self._observable, "observable_qubits": "physical"}
        given["inputs"] = self.circuit.parameters
        cost: Any = ""
        try:
            cost = simulation_cost(self.circuit, **given)
            operator = effective_observable(self.circuit, budget=1e9, **given)[1]
        except MagicBoundsError as reason:
            return f"It has no effective observable to show. {reason} {cost}"
        terms = sorted(operator.to_sparse_list(), key=lambda term: -abs(term[2]))
        shown = [
            f"{value.real:+.3f} {''.join(map('{}{}'.format, letters, qubits)) or 'I'}"
            for letters, qubits, value in terms[:_TERMS_SHOWN]
        ]
        return (
            f"On the encoded state, the first output measures {len(terms):,} Pauli terms: "
            f"{' '.join(shown)}{' …' if len(terms) > len(shown) else '.'} {cost}"
        )
