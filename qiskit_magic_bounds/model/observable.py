"""The observable, placed on the wires of a circuit that may have been transpiled."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from qiskit.circuit import QuantumRegister
from qiskit.transpiler import TranspileLayout

from qiskit_magic_bounds.common.validation import check_choice
from qiskit_magic_bounds.dependencies import qiskit_core
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.pauli.matrices import spectrum_range
from qiskit_magic_bounds.pauli.operators import read_operator
from qiskit_magic_bounds.pauli.strings import PauliSum, place

# Past this size or its inverse, a bound may not fit a float.
_LARGEST = 1e304


@dataclass(frozen=True, eq=False)
class Observable:
    """An observable on the circuit's wires.

    Attributes:
        terms: Its Pauli strings with their coefficients.
        reading: A sentence for the report, on how it was mapped to the wires.
    """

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

    @cached_property
    def scale(self) -> float:
        """The greatest power of two that the largest coefficient reaches."""
        return 2.0 ** (math.frexp(max(map(abs, self.terms.values()), default=1.0))[1] - 1)

    def normalised(self) -> Observable:
        """Divide by ``scale``, so that squares stay in range and tolerances are relative."""
        terms = {string: value / self.scale for string, value in self.terms.items()}
        return replace(self, terms={string: value for string, value in terms.items() if value})


def final_positions(
    layout: TranspileLayout | None, observable: Any = None, *, pending: bool = False
) -> list[int] | None:
    """Give the wire on which each qubit as written ends, if a layout has been applied.

    Args:
        layout: The layout.
        observable: The user's observable, which is refused if the layout is chosen and not applied.
        pending: Whether the caller has seen signs that the layout is chosen and not applied.
    """
    # OpenQASM 3 does not store a layout. Its importer makes one up, without the original width.
    if layout is None or qiskit_core.input_qubit_count(layout) is None:
        return None
    chosen, wires = layout.initial_layout.get_virtual_bits(), qiskit_core.output_qubits(layout)
    if any(layout.input_qubit_mapping.get(qubit) != wire for qubit, wire in chosen.items()):
        # Applying a layout replaces the qubits by new objects, in a register named q.
        pending = pending and set(chosen) == set(wires)
        pending |= not {*map(id, chosen)}.isdisjoint(map(id, wires))
        pending |= set(chosen) == set(wires) != set(QuantumRegister(len(wires), "q"))
    else:
        pending = False
    if not pending and len(chosen) == len(wires):
        return list(layout.final_index_layout())
    if observable is not None:
        raise MagicBoundsError(
            "A layout has been chosen and not applied, so the observable's wires are not known. "
            "Analyse the circuit before the layout is chosen, or after ApplyLayout."
        )
    return None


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
    if observable_qubits == "virtual" and positions is None:
        raise MagicBoundsError(
            "observable_qubits='virtual' needs the circuit's layout, and no layout is known: "
            "decompose(), OpenQASM and a plain pass manager lose it. Analyse the circuit as "
            "transpile() gave it, or leave the option out and write the observable for the wires "
            "as they are, as observable.apply_layout(transpiled.layout) does."
        )
    wires = range(num_qubits) if positions is None else positions
    if observable is None:
        mask = sum(1 << wire for wire in wires)
        return Observable({(0, mask): 1.0}, "The observable is Z on every qubit as written.")
    least = num_qubits if observable_qubits == "physical" else len(wires)
    terms, width = read_operator(observable, "The observable", width=least)
    if terms and not 1 / _LARGEST <= sum(map(abs, terms.values())) <= _LARGEST:
        raise MagicBoundsError(
            f"The size of the observable is not between {1 / _LARGEST:.0e} and {_LARGEST:.0e}, so "
            "its bounds may not fit a float. Rescale it; every bound scales with it."
        )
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
    """Evaluate a sum on the qubits in the mask ``idle``, in ``|0⟩``: Z → 1 and X, Y → 0."""
    reduced: PauliSum = {}
    for (x, z), value in terms.items():
        if not x & idle:
            reduced[x, z & ~idle] = reduced.get((x, z & ~idle), 0.0) + value
    return {string: value for string, value in reduced.items() if value}
