"""Read circuits, data and weights from files, and match the data's columns to the inputs.

A file's format is told from its contents.
"""

from __future__ import annotations

import gzip
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, qasm2, qasm3, qpy

from qiskit_magic_bounds.cli.csv_table import Dialect, Sheet, is_value, read_sheet
from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.common.validation import real_array
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.limits import MAX_GATES, MAX_QUBITS
from qiskit_magic_bounds.model.parameters import Parameters, describe, element_of, in_numeric_order
from qiskit_magic_bounds.model.user_arrays import columns_out_of_order, family, stem

_GZIP = b"\x1f\x8b"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_VERSION_2 = re.compile(r"\s*(OPENQASM\s+2|include\s+.qelib1\.inc)")
_REGISTER = re.compile(r"\b(?:([qc]reg)\s+\w+|(qubit|bit))\s*\[\s*(\d+)\s*\]")
_POSITION = re.compile(r"(?:<input>:|line |L)?(\d+)[,:]C?\d+:? ")
# PennyLane writes a global phase on any number of qubits, which no declaration allows.
_GLOBAL_PHASE = re.compile(r"^gphase\([^;\n]*\) ?[\w\[\],]*;", re.MULTILINE)


class NumberFile:
    """A .npy file or a table of text, which is read once and serves every circuit."""

    def __init__(self, path: Path, dialect: Dialect, columns: str | None = None) -> None:
        self.path = path
        with naming(path):
            raw = path.read_bytes()
            is_array = raw.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix == ".npy"
            self.table = _read_array(raw) if is_array else read_sheet(raw, dialect)
            table = self.table
            self.names = table.names if isinstance(table, Sheet) else [""] * table.shape[1]
            if columns is not None and isinstance(table, Sheet):
                asked = {item.strip().casefold() for item in columns.split(",")}
                self.names = max(table.headings, key=lambda n: len(asked & {*map(str.casefold, n)}))
            self.columns = None if columns is None else chosen_columns(columns, self.names)

    @property
    def width(self) -> int:
        """The number of columns that were chosen, or else of all."""
        return len(self.columns or self.names)

    def samples(self, parameters: Parameters) -> tuple[Floats, str]:
        """Give a row for each sample, and a sentence that says where they were found."""
        table, columns = self.table, self.columns
        if not parameters.inputs:
            raise MagicBoundsError(
                "The circuit has no inputs for --data. Name them with --inputs, or pass --samples."
            )
        if parameters.ambiguous:
            raise MagicBoundsError(f"The inputs for --data are not known: {parameters.doubt}.")
        with naming(self.path):
            if columns is None and isinstance(table, Sheet):
                columns = input_columns(table, parameters)
            columns = columns or list(range(len(self.names)))
            if len(columns) not in parameters.columns:
                mismatch = width_mismatch(len(columns), parameters)
                raise MagicBoundsError(f"{mismatch}. Name the inputs' columns with --columns.")
            array = self._numbers(columns)
        place = f"{len(array):,} rows"
        if isinstance(table, Sheet):
            place = f"lines {table.rows[0].line} to {table.rows[-1].line}"
        taken = ", ".join(self.names[j] or str(j + 1) for j in columns[:8])
        if len(columns) > 8:
            taken += " …"
        return array, f"Data: {place} of {self.path.name}; columns {taken}"

    def weights(self, parameters: Parameters) -> dict[str, float]:
        """Give the weights by name. They are in the order that they had before OpenQASM 3."""
        names = sorted((parameter.name for parameter in parameters.weights), key=element_of)
        with naming(self.path):
            if not in_numeric_order(names):
                raise MagicBoundsError(
                    "Its values have two orders: the weights' names sort one way as text and "
                    "another by their numbers. Make the weights a ParameterVector, pad their "
                    "numbers with zeros, or give analyze() a mapping."
                )
            array = self._numbers(list(range(len(self.names))))
            if array.size != len(names) or 1 not in array.shape:
                raise MagicBoundsError(
                    f"It holds {array.shape[0]} × {array.shape[1]} numbers. Give one row or column "
                    f"with the circuit's {len(names)} weights."
                )
        return dict(zip(names, array.ravel().tolist(), strict=True))

    def _numbers(self, columns: list[int]) -> Floats:
        if isinstance(self.table, Sheet):
            return self.table.numbers(columns)
        return real_array(self.table[:, columns], "The array")


def _read_array(raw: bytes) -> Floats:
    try:
        array = np.lib.format.read_array(io.BytesIO(raw), allow_pickle=False)
    except Exception as error:
        raise MagicBoundsError(
            f"The .npy file is cut short, damaged or pickled ({str(error)[:100]}). Write an array "
            "of floats with numpy.save."
        ) from None
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2) or not array.size:
        raise MagicBoundsError(
            f"The array has type {array.dtype} and shape {array.shape}. Save real numbers, with a "
            "row for each sample."
        )
    return array.reshape(len(array), -1).astype(float)


_INDEX = re.compile(r"unnamed: \d+|index|idx|(\w+[ _])?id|row|no\.?", re.IGNORECASE)
_LABEL = re.compile(r"(\w+[ _])?(labels?|targets?|class)|species|outcome", re.IGNORECASE)


def chosen_columns(choice: str, names: Sequence[str]) -> list[int]:
    """Read ``--columns``: names, numbers from 1 and ranges of numbers, between commas.

    >>> chosen_columns("c,1-2", ["a", "b", "c"])
    [2, 0, 1]
    """
    columns: list[int] = []
    folded = [name.casefold() for name in names]
    for item in map(str.strip, choice.split(",")):
        if span := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", item):
            first, last = int(span[1]), int(span[2] or span[1])
            if not 1 <= first <= last <= len(names):
                raise MagicBoundsError(
                    f"--columns holds {item}, and the columns are numbered 1 to {len(names)}."
                )
            columns += range(first - 1, last)
        elif item and names.count(item) == 1:
            columns.append(names.index(item))
        elif item and folded.count(item.casefold()) == 1:
            columns.append(folded.index(item.casefold()))
        else:
            raise MagicBoundsError(
                f"--columns holds {item!r}, which is not the name of one column. Use numbers from "
                f"1 to {len(names)}, or the names: {describe(filter(None, names))}."
            )
    if len(set(columns)) < len(columns):
        raise MagicBoundsError("--columns names a column twice. List each once.")
    return columns


def input_columns(sheet: Sheet, parameters: Parameters) -> list[int]:
    """Give the columns that bear the inputs' names, or else all, if each can be an input."""
    wanted = [stem(parameter.name) for parameter in parameters.inputs]
    for heading in sheet.headings:
        stems = [stem(name) for name in heading]
        alike = [name for name in stems if family(name) in map(family, wanted)]
        if len(set(wanted)) == len(wanted) and sorted(alike) == sorted(wanted):
            return [stems.index(name) for name in wanted]
    stems = [stem(name) for name in sheet.names]
    columns = [j for j in range(len(stems)) if stems[j] or any(row.cell(j) for row in sheet.rows)]
    doubts = {j: doubt for j in columns if (doubt := _doubt(sheet, j, columns))}
    if len(columns) in parameters.columns and not doubts:
        orders = ([heading[j] for j in columns] for heading in sheet.headings)
        if any(columns_out_of_order(names, parameters) for names in orders):
            raise MagicBoundsError(
                "The numbers in the columns' names are out of order, so the columns have two "
                "orders. List them in the order of the inputs with --columns."
            )
        return columns
    rest = [j for j in columns if j not in doubts]
    causes = [f"{sheet.title(j)} {doubt}" for j, doubt in doubts.items()][:3]
    if len(columns) not in parameters.columns:
        causes.insert(0, width_mismatch(len(columns), parameters))
    fix = "Name the inputs' columns with --columns"
    if len(rest) in parameters.columns:
        fix = f"To use the other columns, pass --columns {_spans(rest)}"
    elif len(columns) in parameters.columns:
        fix = f"If every column is an input, pass --columns {_spans(columns)}"
    if sheet.delimiter == "," and len(columns) == 2 and len(wanted) == 1:
        fix += "; for one column with decimal commas, pass --decimal comma"
    raise MagicBoundsError(f"from line {sheet.rows[0].line}, {'; '.join(causes)}. {fix}.")


def width_mismatch(width: int, parameters: Parameters) -> str:
    """Say that a table is not as wide as the circuit's input."""
    names = describe(parameter.name for parameter in parameters.inputs)
    return f"the columns number {width} and the inputs {len(parameters.inputs)} ({names})"


def _doubt(sheet: Sheet, column: int, columns: list[int]) -> str | None:
    """Say why a column may not be an input."""
    name, cells = sheet.names[column], [row.cell(column) for row in sheet.rows]
    if not any(map(is_value, cells)):
        return "holds text" if any(cells) else "is empty"
    if len(columns) == 1:
        return None
    whole = _whole_numbers(cells)
    unnamed = not name and any(sheet.names)
    names = [heading[column] for heading in sheet.headings]
    if any(map(_INDEX.fullmatch, names)) or (column == columns[0] and (unnamed or _counts(whole))):
        return "looks like an index"
    few = whole and len(set(whole)) <= min(10, len(cells) // 2)
    at_edge = not name and column in (columns[0], columns[-1])
    others = ([row.cell(j) for row in sheet.rows] for j in columns if j != column)
    stands_out = few and (name.lower() == "y" or (at_edge and not any(map(_whole_numbers, others))))
    return "looks like labels" if any(map(_LABEL.fullmatch, names)) or stands_out else None


def _whole_numbers(cells: list[str]) -> list[int]:
    """Give the column's values if all are integers, also as ``1.0e+00``, and otherwise nothing."""
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []
    return [int(value) for value in values] if all(map(float.is_integer, values)) else []


def _counts(values: list[int]) -> bool:
    return len(values) > 2 and values == list(range(values[0], values[0] + len(values)))


def _spans(columns: list[int]) -> str:
    if len(columns) > 1 and _counts([columns[0] - 1, *columns]):
        return f"{columns[0] + 1}-{columns[-1] + 1}"
    return ",".join(str(column + 1) for column in columns)


def load_circuits(path: Path) -> list[QuantumCircuit]:
    """Give the circuits in a file. One from OpenQASM, which has no name, takes the file's."""
    raw = path.read_bytes()
    circuits = _from_qpy(raw) if raw.startswith((b"QISKIT", _GZIP)) else [_from_qasm(raw, path)]
    if not circuits:
        raise MagicBoundsError("The file holds no circuit. Save it again.")
    return circuits


def as_text(name: object) -> str:
    """Give a file's name, with an escape for each byte that is not UTF-8."""
    return os.fsencode(str(name)).decode(errors="backslashreplace")


def _from_qpy(raw: bytes) -> list[QuantumCircuit]:
    try:
        return qpy.load(io.BytesIO(gzip.decompress(raw) if raw.startswith(_GZIP) else raw))
    except Exception as error:
        cause = str(getattr(error, "message", error)).partition("\n")[0].strip(" :.")
        raise MagicBoundsError(
            f"The QPY file is cut short, damaged or from a newer Qiskit ({cause}). Save it again."
        ) from None


def _from_qasm(raw: bytes, path: Path) -> QuantumCircuit:
    # A byte that is not UTF-8 is harmless in a comment, and a syntax error anywhere else.
    text = io.TextIOWrapper(io.BytesIO(raw), encoding="utf-8-sig", errors="replace").read()
    code = _COMMENT.sub(" ", text)
    if not re.search(r"\b(OPENQASM|include|qubit|qreg)\b", code):
        cause = "is neither QPY nor OpenQASM in UTF-8" if code.strip() else "is empty"
        raise MagicBoundsError(f"The file {cause}. Write it with qpy.dump or qasm3.dump.")
    for old, new, size in _REGISTER.findall(code):  # the parser would build each of its bits
        most = MAX_QUBITS if (old or new).startswith("q") else MAX_GATES
        if float(size) > most:
            raise MagicBoundsError(
                f"The file declares a register of size {size:.30}. Pass one of at most {most}."
            )
    version = 2 if _VERSION_2.match(code) else 3
    complaints = io.StringIO()
    try:
        # The OpenQASM 3 parser prints the place of a syntax error, and raises without it.
        with redirect_stderr(complaints):
            circuit = _from_qasm2(text, code, path) if version == 2 else qasm3.loads(text)
    except Exception as error:
        cause = complaints.getvalue().partition("\n")[0] or str(getattr(error, "message", error))
        fix = "Correct it, or save the circuit with qpy.dump."
        if "'FunctionCall'" in cause or "'**'" in cause:
            fix = "Its importer takes no function or power in an angle. Save it with qpy.dump."
        elif version == 3:
            fix += " If qasm3.dump wrote the file, call decompose() on the circuit before export."
        if not code.rstrip().endswith((";", "}")) or code.count("{") > code.count("}"):
            cause = "it ends in the middle of a statement, so it was probably cut short"
            fix = "Save it again."
        elif position := _POSITION.match(cause):
            cause = f"line {position[1]}: {cause[position.end() :]}"
        raise MagicBoundsError(
            f"Qiskit cannot read this OpenQASM {version}: {cause[:200].rstrip('.')}. {fix}"
        ) from None
    if not circuit.data:
        raise MagicBoundsError("The circuit has no gates, so the file was probably cut short.")
    circuit.name = as_text(path.stem)
    return circuit


def _from_qasm2(text: str, code: str, path: Path) -> QuantumCircuit:
    """Parse OpenQASM 2, supplying the gates that Qiskit and PennyLane write without a definition.

    A file's own definition of such a gate takes precedence.
    """
    defined = set(re.findall(r"\bgate\s+(\w+)", code))
    if "gphase" not in defined:  # OpenQASM 2 cannot control a gate, so the phase has no effect
        text = _GLOBAL_PHASE.sub("", text)
    return qasm2.loads(
        text,
        include_path=(path.parent, *qasm2.LEGACY_INCLUDE_PATH),
        custom_instructions=[g for g in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if g.name not in defined],
        custom_classical=qasm2.LEGACY_CUSTOM_CLASSICAL,
    )


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Prefix each ``MagicBoundsError`` with ``path``, and turn an ``OSError`` into one."""
    try:
        yield
    except MagicBoundsError as error:
        raise MagicBoundsError(f"{path}: {error}") from None
    except OSError as error:
        raise MagicBoundsError(f"{path}: {error.strerror or error}. Check the path.") from None
