"""What is measured at the end of a circuit, as quadratic forms of a state vector."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import chunks
from qiskit_magic_bounds.common.costs import MAX_NUMBERS
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.model.representation.clifford_frame import CliffordFrame, Step
from qiskit_magic_bounds.pauli.matrices import matrix_entries
from qiskit_magic_bounds.pauli.strings import IDENTITY, PauliSum, bits, restrict_sum, support
from qiskit_magic_bounds.simulate.backends.statevector import MOST_QUBITS, Register

_MANY_STRINGS = 64
#: An observable is dense if its form has more entries than this for each component of the state.
FEW_ENTRIES = 16


@runtime_checkable
class Outcomes(Protocol):
    """Outputs that are each the probability of some outcomes of measuring Z."""

    @property
    def masks(self) -> tuple[int, ...]:
        """Disjoint sets of wires. Bit ``j`` of an outcome is the parity of set ``j``."""

    @property
    def table(self) -> Indices:
        """The output to which each outcome counts, or a negative number for none."""

    @property
    def num_outputs(self) -> int:
        """The number of outputs."""

    def projector(self, output: int) -> PauliSum:
        """Give the observable whose expectation is one output."""


@dataclass(frozen=True, eq=False)
class Forms:
    """A symmetric sparse matrix ``M`` for each output, which is ``v·M·v`` on a real vector ``v``.

    Attributes:
        count: The number of outputs.
        entries: A row ``(output, row, column)`` for each entry, in the order of the outputs.
        heights: The value of each entry.
    """

    count: int
    entries: NDArray[np.int32]
    heights: Floats

    def values(self, states: Floats) -> Floats:
        """Give the outputs of vectors, both as columns."""
        totals = np.zeros((self.count, states.shape[1]))
        for heights, outputs, rows, columns in self._pieces(states):
            _add_rows(totals, outputs, heights, states[rows] * states[columns])
        return totals

    def gradient(self, states: Floats, factors: Floats) -> Floats:
        """Give the gradient of the sum of the outputs, each times its row of ``factors``."""
        total = np.zeros_like(states)
        for heights, outputs, rows, columns in self._pieces(states):
            _add_rows(total, rows, 2 * heights, factors[outputs] * states[columns])
        return total

    def _pieces(self, states: Floats) -> Iterator[tuple[Any, ...]]:
        """Yield the heights and the three indices of the entries, a few at a time."""
        for some in chunks(len(self.heights), MAX_NUMBERS // 64 // states.shape[1]):
            yield self.heights[some], *self.entries[some].T


class Measurement:
    """Unitary steps and the outputs that follow them, on the register that they need.

    As Pauli sums, the probabilities of ``2^n`` outcomes would have ``4^n`` terms. So for
    :class:`Outcomes` the state is rotated into the measured basis, where each form is diagonal.
    So it is for long sums of Z strings, such as projectors.

    Args:
        encoding: The steps that prepare the encoded states.
        ansatz: The other steps.
        frame: The Clifford gates that follow them.
        measured: Observables on the circuit's wires, or outcomes.

    Attributes:
        encoding: The encoding, placed on the register.
        ansatz: The ansatz, placed, and then any change of basis.
        width: The number of qubits.
        num_outputs: The number of outputs.
        diagonal: Whether the state is rotated into the measured basis.
        sums: The observables on the register; none for outcomes.
        entries: The most entries that ``forms`` has for each component of the state.
        has_forms: Whether ``forms`` fits in memory.

    Raises:
        OverBudgetError: If the register would be too wide.
    """

    def __init__(
        self,
        encoding: Sequence[Step],
        ansatz: Sequence[Step],
        frame: CliffordFrame,
        measured: Sequence[PauliSum] | Outcomes,
    ) -> None:
        masks = measured.masks if isinstance(measured, Outcomes) else _diagonal_masks(measured)
        parities = [frame.pull((0, mask)) for mask in masks]
        register = Register([*encoding, *ansatz], [string for string, _ in parities])
        if register.width > MOST_QUBITS:
            raise OverBudgetError
        change, self.width = register.aligned(a for z in parities for a in ((IDENTITY, 1), z))
        self.encoding, self.ansatz = register.place(encoding), register.place(ansatz) + change
        self._measured, self.diagonal = measured, bool(masks)
        self.sums: list[PauliSum] = []
        if isinstance(measured, Outcomes):
            self.num_outputs, self.entries = measured.num_outputs, 1
        else:
            if masks:
                wires = [mask.bit_length() - 1 for mask in masks]
                self.sums = [restrict_sum(terms, wires) for terms in measured]
            else:
                self.sums = [register.image_sum(frame.pull_sum(terms)) for terms in measured]
            self.num_outputs = len(measured)
            self.entries = sum(len({x for x, _ in terms}) for terms in self.sums)
        # Building the table from sums takes several copies of each entry and of its indices.
        copies = 8 if self.sums else 1
        self.has_forms = copies * self.entries * (2 << self.width) <= MAX_NUMBERS

    @cached_property
    def forms(self) -> Forms:
        """The outputs, on the real parts of the amplitudes and then their imaginary parts."""
        if isinstance(self._measured, Outcomes):
            outputs = np.resize(self._measured.table, 2 << self.width)
            rows = np.argsort(outputs, kind="stable")[np.count_nonzero(outputs < 0) :]
            entries = np.column_stack((outputs[rows], rows, rows)).astype(np.int32)
            return Forms(self.num_outputs, entries, np.ones(len(rows)))
        parts = [_real_entries(k, terms, self.width) for k, terms in enumerate(self.sums)]
        entries, heights = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Forms(self.num_outputs, entries, heights)


def _diagonal_masks(sums: Sequence[PauliSum]) -> tuple[int, ...]:
    """Give a mask for each wire of the sums, if they hold a fair share of all Z strings there."""
    strings = {string for terms in sums for string in terms}
    wires = list(bits(support(strings)))
    if any(x for x, _ in strings) or len(strings) < max(_MANY_STRINGS, 2 ** len(wires) // 64):
        return ()
    return tuple(1 << wire for wire in wires)


def _real_entries(output: int, terms: PauliSum, width: int) -> tuple[NDArray[np.int32], Floats]:
    """Give the entries of an observable as a matrix on real and imaginary parts."""
    size = 1 << width
    row, column, data = matrix_entries(terms, width)
    heights = np.concatenate((data.real, data.real, data.imag, -data.imag))
    rows = np.concatenate((row, row + size, row + size, row))
    columns = np.concatenate((column, column + size, column, column + size))
    entries = np.column_stack((np.full(len(rows), output), rows, columns))
    return entries[heights != 0].astype(np.int32), heights[heights != 0]


def _add_rows(totals: Floats, places: Indices, factors: Floats, rows: Floats) -> None:
    """Add each of ``rows``, times its factor, to its place in ``totals``."""
    from scipy.sparse import coo_array

    totals += coo_array((factors, (places, np.arange(len(rows)))), (len(totals), len(rows))) @ rows
