"""Observables written as text."""

from __future__ import annotations

import re

from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.errors import MagicBoundsError

_TERM = re.compile(
    r"""\s*(?P<sign>[+-])?\s*
    (?:(?P<size>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*\*?\s*)?
    (?:(?P<sparse>[IXYZ]\d+(?:[\s*]*[IXYZ]\d+)*)|(?P<label>[IXYZ]+))\s*""",
    re.VERBOSE | re.ASCII,
)


def parse_observable(text: str, width: int) -> SparsePauliOp:
    """Read a sum of Pauli labels. A term with numbered qubits is padded to ``width``.

    >>> parse_observable("0.5*ZZI - X0 Y2", 3).to_list()
    [('ZZI', (0.5+0j)), ('YIX', (-1+0j))]
    """
    terms: list[tuple[str, float]] = []
    position = 0
    while position < len(text) or not terms:
        term = _TERM.match(text, position)
        if term is None or (terms and not term["sign"]):
            raise MagicBoundsError(
                f"--observable cannot be read from {text[position:]!r} on. Write a sum such as "
                "'ZZII', '0.5*ZZ - XI' or 'Z0 Z3'."
            )
        size = float((term["sign"] or "") + (term["size"] or "1"))
        terms.append((term["label"] or _label(term["sparse"], width), size))
        position = term.end()
    if len({len(label) for label, _ in terms}) > 1:
        raise MagicBoundsError("The terms of --observable differ in length. Pad them with I.")
    return SparsePauliOp.from_list(terms)


def _label(factors: str, width: int) -> str:
    pairs = re.findall(r"([IXYZ])(\d+)", factors)
    letters = {int(qubit): letter for letter, qubit in pairs}
    if len(letters) < len(pairs) or max(letters) >= width:
        raise MagicBoundsError(
            f"--observable holds {factors!r}. Name each qubit once, from 0 to {width - 1}."
        )
    return "".join(letters.get(qubit, "I") for qubit in reversed(range(width)))
