"""Circuits from QPY and OpenQASM files, which are told apart by their contents."""

from __future__ import annotations

import gzip
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path

from qiskit import QuantumCircuit, qasm2, qasm3, qpy

from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.limits import MAX_GATES, MAX_QUBITS

_GZIP = b"\x1f\x8b"
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_VERSION_2 = re.compile(r"\s*(OPENQASM\s+2|include\s+.qelib1\.inc)")
_POSITION = re.compile(r"(?:<input>:|line |L)?(\d+)[,:]C?\d+:? ")
_REGISTER = re.compile(r"\b(?:(qreg|creg)\s+\w+|(qubit|bit))\s*\[\s*(\d{1,99})\s*\]")
# Comments and strings come first, so that nothing inside one is taken for a statement.
_GLOBAL_PHASE = re.compile(
    r"""//[^\n]*|"[^"\n]*"|(?P<phase>
    (?:\bif\s*\([^();]*\)\s*)? \bgphase\s* \( (?:[^();]|\((?:[^();]|\([^();]*\))*\))+ \) \s*
    (?: \w+(?:\[\d+\])? \s* (?:,\s*\w+(?:\[\d+\])?\s*)* )? ;)""",
    re.VERBOSE,
)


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
    _check_registers(code)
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


def _check_registers(code: str) -> None:
    """Refuse a huge register before the parser builds each of its bits."""
    for old, new, size in _REGISTER.findall(code):
        limit = MAX_QUBITS if (old or new).startswith("q") else MAX_GATES
        if int(size) > limit:
            raise MagicBoundsError(
                f"The file declares a {old or new} of size {size}. Pass one with 1 to {limit}."
            )


def _from_qasm2(text: str, code: str, path: Path) -> QuantumCircuit:
    """Parse OpenQASM 2, supplying the gates that Qiskit and PennyLane write without a definition.

    A file's own definition of such a gate takes precedence.
    """
    defined = set(re.findall(r"\bgate\s+(\w+)", code))
    parse = partial(
        qasm2.loads,
        include_path=(path.parent, *qasm2.LEGACY_INCLUDE_PATH),
        custom_instructions=[g for g in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if g.name not in defined],
        custom_classical=qasm2.LEGACY_CUSTOM_CLASSICAL,
    )
    try:
        return parse(text)
    except qasm2.QASM2ParseError as error:
        if "'gphase' is not defined" not in error.message or "gphase" in defined:
            raise
    # PennyLane writes it on any number of qubits, which no declaration allows. OpenQASM 2 cannot
    # control a gate, so the phase has no effect. Its line breaks stay, for the lines in messages.
    return parse(_GLOBAL_PHASE.sub(lambda m: "\n" * m[0].count("\n") if m["phase"] else m[0], text))


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Prefix each ``MagicBoundsError`` with ``path``, and turn an ``OSError`` into one."""
    try:
        yield
    except MagicBoundsError as error:
        raise MagicBoundsError(f"{path}: {error}") from None
    except OSError as error:
        raise MagicBoundsError(f"{path}: {error.strerror or error}. Check the path.") from None
