"""The observable, placed on the wires of a circuit that may have been transpiled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from qiskit.transpiler import TranspileLayout

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.checks import check_choice
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.pauli.spectrum import spectrum_range
from qiskit_magic_bounds.pauli.strings import PauliSum, place


@dataclass(frozen=True, eq=False)
class Observable:
    """An observable on the wires, with a sentence that says how it got there."""

    terms: PauliSum
    reading: str

    @cached_property
    def range(self) -> tuple[float, float]:
        """An interval that holds every eigenvalue."""
        return spectrum_range(self.terms)

    @property
    def norm(self) -> float:
        """An upper bound on the operator norm."""
        return max(map(abs, self.range))


def final_positions(layout: TranspileLayout | None) -> list[int] | None:
    """Give the wire on which each qubit as written ends, if there is a layout."""
    # OpenQASM 3 does not store a layout. Its importer makes one up, without the original width.
    if layout is None or layout._input_qubit_count is None:
        return None
    return list(layout.final_index_layout())


def read_observable(
    observable: Any,
    num_qubits: int,
    positions: Sequence[int] | None = None,
    observable_qubits: str | None = None,
) -> Observable:
    """Place an observable on a circuit's wires.

    Args:
        observable: The user's operator, or ``None`` for Z on each qubit of the circuit as written.
        num_qubits: The circuit's width.
        positions: The wire on which each qubit as written ends, if the circuit was transpiled.
        observable_qubits: ``"virtual"``, ``"physical"``, or ``None`` to decide by the width.
    """
    if observable_qubits is not None:
        check_choice("observable_qubits", observable_qubits, ("virtual", "physical"))
    wires = range(num_qubits) if positions is None else positions
    if observable is None:
        mask = sum(1 << wire for wire in wires)
        return Observable({(0, mask): 1.0}, "The observable is Z on every qubit as written.")
    terms, width = read_operator(observable, "The observable")
    readings = {}
    if width == len(wires):
        readings["virtual"] = {place(string, wires): value for string, value in terms.items()}
    if width == num_qubits:
        readings["physical"] = terms
    if not readings or observable_qubits not in (None, *readings):
        widths = f"{num_qubits}"
        if len(wires) != num_qubits:
            widths = f"{len(wires)} as written (virtual) and {num_qubits} on the device (physical)"
        raise MagicBoundsError(
            f"The observable acts on {width} qubits, but the circuit has {widths}. Write it for "
            "that width, with I on each qubit that is not measured."
        )
    if observable_qubits is None and readings.get("virtual", terms) != terms and len(readings) > 1:
        raise MagicBoundsError(
            "The circuit was transpiled and its qubits have moved, so the observable has two "
            "readings. Pass observable_qubits='virtual' if it is written for the original circuit, "
            "or 'physical' if apply_layout() has already mapped it."
        )
    chosen = observable_qubits or next(iter(readings))
    mapped = positions is not None and chosen == "virtual"
    where = "is mapped through the latest layout" if mapped else "acts on the wires as they are"
    return Observable(readings[chosen], f"The observable {where}.")


def fix_idle(terms: PauliSum, idle: int) -> PauliSum:
    """Put the state ``|0⟩`` of the qubits in the mask ``idle`` into a sum: Z → 1 and X, Y → 0."""
    reduced: PauliSum = {}
    for (x, z), value in terms.items():
        if not x & idle:
            reduced[x, z & ~idle] = reduced.get((x, z & ~idle), 0.0) + value
    return {string: value for string, value in reduced.items() if value}
