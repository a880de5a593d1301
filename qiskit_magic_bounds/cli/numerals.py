"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

from __future__ import annotations

import math
import re

_SPACES = r"[ \u00a0\u202f'’]"


def _numeral(mark: str, separator: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{separator}]|{_SPACES})\d{{3}})+)"
    return re.compile(rf"[+\-−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(f"{separator} \u00a0\u202f'’"))
    for mark, separator in (".,", ",.")
}
_MISSING = re.compile(
    r"[+-]?(nan|inf|infinity)|n/?a|<na>|null|none|#[\w/]+[!?]|#n/a|#{3,}|[-–—?.]|true|false",
    re.IGNORECASE,
)


def marks_of(cell: str) -> str:
    """Give the decimal marks with which ``cell`` is a number.

    >>> [marks_of(cell) for cell in ("0.5", "0,5", "1,234", "12", "1.234,5", "twelve")]
    ['.', ',', '.,', '.,', ',', '']
    """
    return "".join(mark for mark, numeral in _NUMERALS.items() if numeral.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Tell whether ``cell`` belongs to a sample: a number, however garbled, or a missing one."""
    lettered = any(character.isalpha() for character in cell)
    if not lettered and any(character.isdigit() for character in cell):
        return True
    return bool(marks_of(cell) or _MISSING.fullmatch(cell))


def to_number(cell: str, mark: str) -> float:
    """Give the value of ``cell`` with the decimal mark ``mark``, or NaN if it has none."""
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMERALS[mark].fullmatch(cell) else math.nan
