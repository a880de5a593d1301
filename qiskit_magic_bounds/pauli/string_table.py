"""A growing set of Pauli strings in arrays, for following an operator through many steps.

Each string has a number, so that callers keep its coefficient, or whatever else they follow, at
that place of an array of their own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce, wraps
from operator import or_, xor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.budget import Budget, require_memory
from qiskit_magic_bounds.common.costs import CALL_WORK, PYTHON_STEP
from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.errors import OverBudgetError
from qiskit_magic_bounds.pauli.arrays import product_powers
from qiskit_magic_bounds.pauli.strings import PauliString, products, support

#: Strings as arrays: the last two axes are X or Z, and the 64-bit words.
Words = NDArray[np.uint64]
#: The numbers of some strings.
Numbers = NDArray[np.int32]

_Value = TypeVar("_Value", bound=np.generic)
_Question = TypeVar("_Question", bound=Hashable)
_Answer = TypeVar("_Answer")

MAX_STRINGS, _REMEMBERED = 2**20 + 2**16, 2**22
# Up to this width there is an array with a place for every string, which is faster than a dict.
_LISTED = 8


def _remembered(
    method: Callable[[StringTable, _Question], _Answer],
) -> Callable[[StringTable, _Question], _Answer]:
    """Keep a method's answers until the table grows. Circuits ask the same again and again."""

    @wraps(method)
    def ask(table: StringTable, question: _Question) -> _Answer:
        answers, size = table.answers, len(table.rows)
        answer: _Answer | None = answers.get((method, question))
        if answer is None:
            answer = method(table, question)
            if len(table.rows) == size and len(answers) * size < _REMEMBERED:
                answers[method, question] = answer
        return answer

    return ask


class StringTable:
    """Strings, numbered in the order in which they were found.

    Args:
        strings: The first strings, which must be distinct.
        axes: All strings by which they will be multiplied.
        budget: The work allowed, if it is limited.

    Attributes:
        rows: The strings.
        answers: What its methods have returned since it last grew.

    >>> table = StringTable([(1, 0)], [(0, 1)])  # X, to be turned about Z
    >>> [numbers.tolist() for numbers in table.moves(((0, 1),))], table.strings()
    ([[0], [[1]]], [(1, 0), (1, 1)])
    """

    def __init__(
        self,
        strings: Sequence[PauliString],
        axes: Iterable[PauliString],
        budget: Budget | None = None,
    ) -> None:
        self.budget = budget or Budget(math.inf)
        wires = support(strings) | support(axes) or 1
        self._low = (wires & -wires).bit_length() - 1
        self._width = wires.bit_length() - self._low
        self._words = self._width // 64 + 1
        places = 4**self._width if self._width <= _LISTED else 0
        self._listed = np.full(places, -1, np.int32)
        self._numbers: dict[int | bytes, int] = {}
        self._stored = 0
        self.answers: dict[Hashable, Any] = {}
        self.rows = self.pack(())
        self.number(self.pack(strings))

    @property
    def size(self) -> int:
        """The number of strings."""
        return len(self.rows)

    @property
    def full(self) -> bool:
        """Whether it holds every string on its wires, other perhaps than the identity."""
        return len(self._listed) > 0 and self.size + int(self._listed[0] < 0) == len(self._listed)

    @property
    def look_up_work(self) -> int:
        """About the work, for each string in the table, of multiplying half of them."""
        return 20 if len(self._listed) else PYTHON_STEP + 10 * self._words

    def pack(self, strings: Iterable[PauliString]) -> Words:
        """Turn strings into rows."""
        size, low = 8 * self._words, self._low
        raw = b"".join([(mask >> low).to_bytes(size, "little") for s in strings for mask in s])
        return np.frombuffer(raw, "<u8").reshape(-1, 2, self._words)

    def strings(self) -> list[PauliString]:
        """List the strings by their numbers."""
        if self._words == 1:
            masks = self.rows.ravel().tolist()
        else:
            raw = self.rows.view(f"V{8 * self._words}").ravel().tolist()
            masks = [int.from_bytes(mask, "little") for mask in raw]
        if self._low:
            masks = [mask << self._low for mask in masks]
        return list(zip(masks[::2], masks[1::2], strict=True))

    def padded(self, values: NDArray[_Value]) -> NDArray[_Value]:
        """Add zeros for the strings that are new to an array with a row for each string."""
        if len(values) == self.size:
            return values
        longer = np.zeros((self.size, *values.shape[1:]), values.dtype)
        longer[: len(values)] = values
        return longer

    def diagonal(self) -> NDArray[np.bool_]:
        """Tell for each string whether it holds only ``I`` and ``Z``."""
        return np.asarray(~self.rows[:, 0].any(axis=1))

    def number(self, rows: Words) -> Numbers:
        """Give the number of each string, and add those that are new."""
        self.budget.spend(CALL_WORK * 4 + 2 * PYTHON_STEP * len(rows))
        self._stored += len(rows)
        require_memory(self._stored)
        numbers, size = self._look_up(rows)
        if size > self.size:
            require_memory(size * 8 * self._words)
            if size > MAX_STRINGS:
                raise OverBudgetError
            grown = np.empty((size, 2, self._words), "<u8")
            grown[: self.size] = self.rows
            new = (numbers >= self.size).nonzero()[0]
            grown[numbers[new]] = rows.take(new, 0)
            self.rows = grown
            self.answers.clear()
        return numbers

    @_remembered
    def anticommuting(self, string: PauliString) -> NDArray[np.bool_]:
        """Tell for each string whether it anticommutes with ``string``, which is not ``I``."""
        parts = [
            self.rows[:, 1 - side, word] & part
            for side, mask in enumerate(string)
            for word in range(self._words)
            if (part := mask >> self._low + 64 * word & 2**64 - 1)
        ]
        self.budget.spend(CALL_WORK + 4 * self.size * len(parts))
        return (np.bitwise_count(reduce(xor, parts)) & 1).view(np.bool_)

    @_remembered
    def codes(self, axes: tuple[PauliString, ...]) -> Indices:
        """Give what each string is on the qubits whose ``X, Z, X, Z, …`` are ``axes``.

        A *code* has the bits ``x, z`` of the first qubit, then those of the second, and so on.
        """
        codes = np.zeros(self.size, np.int64)
        for position, axis in enumerate(axes):
            codes += self.anticommuting(axis) * (1 << (position ^ 1))
        return codes

    def products(self, numbers: Indices, factors: Words) -> Numbers:
        """Multiply some strings by ``factors``, which broadcast, and number the results."""
        return self.number((self.rows.take(numbers, 0) ^ factors).reshape(-1, 2, self._words))

    @_remembered
    def moves(self, axes: tuple[PauliString, ...]) -> tuple[Indices, Numbers]:
        """Give the strings that some of ``axes`` anticommutes with, and what they can become.

        The axes must be independent. There is a row of results for each product of them but ``I``.
        """
        turning = reduce(or_, map(self.anticommuting, axes)).nonzero()[0]
        factors = self.pack(products(axes)[1:])
        return turning, self.products(turning, factors[:, None]).reshape(len(factors), -1)

    @_remembered
    def planes(self, axis: PauliString) -> tuple[Numbers, Numbers]:
        """Give the strings ``P`` that ``i·axis·P`` maps to others with a plus sign, and those."""
        size = self.size
        turning, (partners,) = self.moves((axis,))
        plus = powers(self.pack([axis]), self.rows.take(turning, 0)) == 3
        once = (plus | (partners >= size)).nonzero()[0]
        first = np.where(plus, turning, partners)[once].astype(np.int32)
        return first, (turning[once] + partners[once] - first).astype(np.int32)

    def _look_up(self, rows: Words) -> tuple[Numbers, int]:
        """Give the numbers, and the size of the table with the new strings."""
        if self._width <= 32:
            keys = rows[:, 0, 0] << self._width | rows[:, 1, 0]
        else:
            keys = rows.reshape(len(rows), 2 * self._words).view(f"V{16 * self._words}")[:, 0]
        if not len(self._listed):
            known = self._numbers
            numbers = np.array([known.setdefault(k, len(known)) for k in keys.tolist()], np.int32)
            return numbers, len(known)
        places, listed = keys.view(np.int64), self._listed
        numbers = listed[places]
        if not len(new := places[numbers < 0]):
            return numbers, self.size
        listed[new] = order = np.arange(len(new))
        new = new[listed[new] == order]  # one of each
        listed[new] = self.size + order[: len(new)]
        return listed[places], self.size + len(new)


def powers(left: Words, right: Words) -> Indices:
    """Give each ``k`` in ``left·right = i^k c``."""
    if left.shape[-1] == 1:
        return product_powers(left[:, 0, 0], left[:, 1, 0], right[:, 0, 0], right[:, 1, 0])
    return product_powers(left[:, 0], left[:, 1], right[:, 0], right[:, 1], axis=-1)
