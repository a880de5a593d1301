"""Read a CSV or similar text table, detecting its delimiter, decimal mark and header.

A lost row or a misread number changes a bound. So a line is left out only if it cannot be a sample,
and anything ambiguous is refused.
"""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError

#: Commas and spaces come last, because they also occur inside numbers.
_DELIMITERS = "\t;|, "
#: The rows that are looked at to find the delimiter and the columns of numbers.
_GLANCE = 200
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|median|std)\W*", re.IGNORECASE)
_UNIT = re.compile(r"\[.*\]|\(.*\)|[-–—−%°]+")


class Row(NamedTuple):
    """One line of a table.

    ``cells`` leaves out the empty cells at its end, and ``size`` is the count that includes them.
    """

    line: int
    cells: list[str]
    size: int

    def cell(self, column: int) -> str:
        """Give a cell, which is empty past the end."""
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Dialect:
    """The user's options for reading a table; one that is ``None`` is detected from the table."""

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int = 0


@dataclass(frozen=True)
class Sheet:
    """The samples of a table, still as text, with the name of each column or ``""``.

    ``headings`` holds each line above the samples that may be the names, the likeliest first.
    """

    names: list[str]
    rows: list[Row]
    delimiter: str
    decimal: str | None
    headings: list[list[str]]

    def title(self, column: int) -> str:
        """Refer to a column in a message."""
        return f"column {column + 1}" + (f" ({self.names[column]!r})" if self.names[column] else "")

    def numbers(self, columns: Sequence[int]) -> Floats:
        """Read some of the columns, or refuse the first cell that is in doubt."""
        mark = self.decimal or self._decimal_mark(columns)
        array = np.array([[to_number(row.cell(j), mark) for j in columns] for row in self.rows])
        for i, k in np.argwhere(~np.isfinite(array))[:1]:
            line, cell = self.rows[i].line, self.rows[i].cell(columns[k])
            cause = f"holds {cell!r}, which is not a finite number" if cell else "has no value"
            if marks_of(cell) not in ("", mark, ".,"):
                cause += f" with the decimal mark {mark!r}"
            raise MagicBoundsError(
                f"line {line}: {self.title(columns[k])} {cause}. Correct it, or delete the line."
            )
        return array

    def _decimal_mark(self, columns: Sequence[int]) -> str:
        cells = [(row.line, row.cell(j)) for row in self.rows for j in columns]
        if self.delimiter != ";" and not any("," in cell for _, cell in cells):
            return "."
        marked = [(line, cell, marks_of(cell)) for line, cell in cells if re.search("[.,]", cell)]
        mark = next((marks for _, _, marks in marked if len(marks) == 1), None)
        for line, cell, marks in marked:
            if len(marks) == 2 and (mark is None or mark not in cell):
                low, high = sorted(to_number(cell, option) for option in marks)
                raise MagicBoundsError(
                    f"line {line}: {cell!r} can be {low:g} or {high:g}. Pass --decimal point or "
                    "--decimal comma."
                )
        return mark or "."


def read_sheet(raw: bytes, dialect: Dialect) -> Sheet:
    """Find the header and the samples among titles, comments, notes and blank lines."""
    text = from_bytes(raw, cp_isolation=["utf_8", "utf_16", "latin_1"], threshold=np.inf).best()
    if "\0" in str(text) or raw.startswith(b"PK\x03\x04"):
        raise MagicBoundsError("The file is neither .npy nor text. Save the data as CSV or .npy.")
    lines = io.StringIO(str(text or ""), newline=None).readlines()
    lines[: dialect.skip_rows] = ["\n"] * min(dialect.skip_rows, len(lines))
    delimiter = dialect.delimiter or _delimiter(lines, dialect.decimal)
    above, rows = _find_samples(_split(lines, delimiter))
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    headings = _headings(above, rows, width)
    names = headings[0] if headings else []
    if _starts_with_header(rows, dialect.header, named=bool(names)):
        names, rows, headings = rows[0].cells, rows[1:], []
    if not rows:
        raise MagicBoundsError("The file has a header and no samples. Check that it is complete.")
    width = max(width, len(names))
    for row in rows:
        if len(row.cells) > width:
            raise MagicBoundsError(
                f"line {row.line} has {len(row.cells)} cells, and the table has {width} columns. "
                f"Quote any number that holds a {delimiter!r}, or delete the line."
            )
        if row.size < width:
            raise MagicBoundsError(
                f"line {row.line} ends after {row.size} of {width} columns. Check that the file "
                "is complete, or delete the line."
            )
    if summary := next(filter(_SUMMARY.fullmatch, rows[-1].cells), None):
        raise MagicBoundsError(
            f"line {rows[-1].line} is marked {summary!r}, so it is not a sample. Delete the line."
        )
    padded = [(line + [""] * width)[:width] for line in headings or [names]]
    return Sheet(padded[0], rows, delimiter, dialect.decimal, padded)


def _split(lines: list[str], delimiter: str) -> list[Row]:
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any("\n" in cell and re.search(r"\n\W*\d", cell) for cell in cells):
                raise csv.Error("a quotation mark is not closed")
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(line, cells, len(record)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise MagicBoundsError(f"line {line} cannot be read as CSV: {error}. Correct it.") from None
    return rows


def _delimiter(lines: list[str], decimal: str | None) -> str:
    """Give the first delimiter that cuts a number out of most of the last lines."""
    sample = [line for line in lines[-_GLANCE:] if re.match(r"[^#]*\d", line)]
    for delimiter in _DELIMITERS.replace(",", "") if decimal == "," else _DELIMITERS:
        records = [next(csv.reader([line[:10_000]], delimiter=delimiter)) for line in sample]
        cut = [r for r in records if len(r) > 1 and any(marks_of(cell.strip()) for cell in r)]
        if cut and 2 * len(cut) >= len(sample):
            return delimiter
    return "," if any('"' in line for line in sample) else "\t"


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith("#") and not is_value(row.cells[0])


def _is_prose(row: Row) -> bool:
    return _is_comment(row) or not any(map(is_value, row.cells))


def _is_units(row: Row, numeric: list[int]) -> bool:
    """Tell whether a line under the names holds units, with a dash for a column that has none.

    Dashes beside a label are a sample whose numbers are missing.
    """
    others = [j for j, cell in enumerate(row.cells) if cell not in ("", "-", "–", "—")]
    if any(is_value(row.cells[j]) for j in others):
        return False
    return not others or not set(others).isdisjoint(numeric)


def _find_samples(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Give the lines above the samples, and the samples."""
    glance = [row for row in rows[-_GLANCE:] if not _is_prose(row)]
    counts = Counter(j for row in glance for j, cell in enumerate(row.cells) if marks_of(cell))
    numeric = [j for j, count in counts.items() if 2 * count > len(glance)] or list(counts)
    if not numeric:
        raise MagicBoundsError("The file holds no rows of numbers. Check it, or pass --delimiter.")
    complete = (i for i, row in enumerate(rows) if all(is_value(row.cell(j)) for j in numeric))
    first = next(complete, len(rows) - 1)
    # A line with some numbers is a title only if a header follows it. Else it is a faulty sample.
    headers = [
        i + 1
        for i, row in enumerate(rows[:first])
        if _is_prose(row) and all(row.cell(j) for j in numeric[1:])
    ]
    start = max(headers, default=0)
    while _is_prose(rows[start]):
        start += 1
    above, rest = rows[:start], rows[start:]
    if start and start in headers and _is_units(rest[0], numeric):
        rest = list(dropwhile(_is_comment, rest[1:]))
    body = [row for row in rest if not _is_comment(row) or row.cells[0][1:2].isdigit()]
    while len(numeric) > 1 and len(body[-1].cells) == 1 and _is_prose(body[-1]):
        body.pop()
    return above, body


def _headings(above: list[Row], rows: list[Row], width: int) -> list[list[str]]:
    """Give the lines above the samples that have a name for each column, the likeliest first."""
    widest = max(row.size for row in rows)
    candidates = []
    for row in above:
        names = [row.cells[0].lstrip("# "), *row.cells[1:]] if _is_comment(row) else row.cells
        if _is_comment(row) and not names[0] and len(names) > width:
            names = names[1:]
        if width <= len(names) <= widest:
            candidates.append(names)
    # A line of units under the names repeats itself, or has brackets and dashes.
    candidates.sort(key=lambda names: len({name for name in names if not _UNIT.fullmatch(name)}))
    return candidates[::-1]


def _starts_with_header(rows: list[Row], header: bool | None, *, named: bool) -> bool:
    """Tell whether a first line of numbers is a header, as pandas writes for unnamed columns."""
    first, rest = rows[0], rows[1:]
    if header is False or not rest:
        return bool(header) and not named
    if len(first.cells) > 1 and first.cells == ["", *map(str, range(len(first.cells) - 1))]:
        return not named
    columns = [j for j, cell in enumerate(first.cells) if marks_of(cell)]
    numbers = [int(first.cells[j]) for j in columns if re.fullmatch("[0-9]{1,9}", first.cells[j])]
    rising = len(numbers) == len(columns) and numbers == sorted(set(numbers))
    counting = rising and numbers in ([*range(len(numbers))], [*range(1, len(numbers) + 1)])
    alone = not any(all(row.cell(j).isdigit() for j in columns) for row in rest)
    if named:
        doubtful = counting and alone and len(numbers) > 1
    else:
        words = (j for j, cell in enumerate(first.cells) if cell and not is_value(cell))
        doubtful = any(marks_of(rest[0].cell(j)) for j in words)
        doubtful |= (counting or (rising and alone)) if len(numbers) > 1 else counting and alone
    if doubtful and header is None:
        raise MagicBoundsError(
            f"line {first.line} ({', '.join(first.cells)[:40]}) can be a sample or the columns' "
            "names. Pass --header or --no-header."
        )
    return bool(header) and (doubtful or not named)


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
