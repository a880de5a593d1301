"""The command's options: their parser, the syntax of ``--observable``, and flags in messages."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds.errors import MagicBoundsError

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", r"\t": "\t", "space": " ", "bar": "|"}
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_KEYWORD = re.compile(
    r"(?<![\w-])(inputs|data|num_samples|observable_qubits|observable|weights|weight_range|layers|"
    r"unital|mean_order|search|estimate|delta|seed|budget)=(\(\)|True|(?=[\w'(-]))?"
)
# A value that argparse would take for an option, such as -ZZ or -1e-3.
_NEGATIVE = re.compile(r"-(?![\d.]+$)([\d.IXYZ]|inf$)")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MagicBoundsError(f"{message}. See {self.prog} --help.")


def as_flags(message: str) -> str:
    """Name options as the command does, in a message that was written for ``analyze``.

    >>> as_flags("name them with inputs=, or pass inputs=() and num_samples=5")
    "name them with --inputs, or pass --inputs '' and --samples 5"
    """

    def flag(match: re.Match[str]) -> str:
        name = match[1].removeprefix("num_").replace("_", "-")
        return f"--{name}" + {"()": " ''", "": " "}.get(match[2], "")

    return _KEYWORD.sub(flag, message)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Read the options. One of ``analyze`` that is not given is absent from the result."""
    values = [f" {text}" if _NEGATIVE.match(text) else text for text in argv]
    return make_parser().parse_intermixed_args(values)


def make_parser() -> argparse.ArgumentParser:
    """Build the parser."""
    parser = _Parser(
        prog="magic-bounds",
        description="Report the magic, the Lie algebra and the Rademacher bounds of circuits.",
        epilog="Exit status: 0 on success; 1 if a limit is exceeded; 2 if an input is refused.",
        allow_abbrev=False,
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="QPY, OpenQASM 2 or 3")
    parser.add_argument("--version", action="version", version=version("qiskit-magic-bounds"))

    add = parser.add_argument_group("the model", argument_default=argparse.SUPPRESS).add_argument
    add("--observable", metavar="SUM", help="'ZZII', '0.5*ZZ - XI' or 'Z0 Z3' (default: all Z)")
    add(
        "--observable-qubits",
        choices=("virtual", "physical"),
        help="whether the observable is written for the original circuit or for the device",
    )
    add("--inputs", type=_names, metavar="A,B", help="parameters or vectors (default: x); '': none")
    add("--weight-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="for every weight")
    add("--weights", type=Path, metavar="FILE", help="trained values at which to take the magic")

    add = parser.add_argument_group("the samples").add_argument
    add("--samples", dest="num_samples", type=count, metavar="M", help="how many there are")
    add("--data", type=Path, metavar="FILE", help=".npy or CSV, with a row for each sample")
    add("--columns", metavar="LIST", help="the inputs' columns: '2-5' (from 1) or 'age,height'")
    add("--header", action=argparse.BooleanOptionalAction, help="whether line 1 names the columns")
    add("--skip-rows", type=count, default=0, metavar="N", help="lines to ignore at the top")
    add(
        "--delimiter", type=delimiter, metavar="D", help="comma, semicolon, tab, space, or one sign"
    )
    add("--decimal", type=decimal, metavar="MARK", help="point or comma")

    add = parser.add_argument_group("the analysis", argument_default=argparse.SUPPRESS).add_argument
    add("--layers", choices=("auto", "dag", "barriers"), help="how to cut the ansatz")
    add("-p", "--p", type=float, help="the norm of each row of a transfer matrix (default: 1)")
    add("-q", "--q", type=float, help="the order of the mean over rows (default: inf)")
    add("--unital", action="store_true", help="drop the identity's row and column")
    add("--mean-order", type=float, metavar="R", help="for magic_mean (default: 1)")
    add("--search", action="store_true", help="add the least magic bound over a grid of (p, q)")
    add("--estimate", action="store_true", help="add the lower estimate; needs --data")
    add("--delta", type=float, help="the probability that the gap fails (default: 0.05)")
    add("--seed", type=int, help="of all random draws (default: 0)")
    add(
        "--budget", type=float, metavar="WORK", help="for the whole analysis; 1e9 is about a second"
    )

    add = parser.add_argument_group("the result").add_argument
    add("--json", action="store_true", help="print JSON: a report, or a list for several circuits")
    add("--full", action="store_true", help="print each circuit's whole report as well")
    add("--plot", type=Path, metavar="FILE", help="draw the bounds to a .png, .svg or .pdf")
    add("--max-bound", type=limit, metavar="R", help="exit with 1 if a best bound is above R")
    add("--max-gap", type=limit, metavar="G", help="exit with 1 if a gap's bound is above G")
    return parser


# argparse quotes these functions' names: "invalid count value: 'many'".


def count(text: str) -> int:
    """Read a whole number that is not negative; ``1e6`` is one."""
    value = float(text)
    if not value.is_integer() or value < 0 or re.fullmatch(r"\d+\.\d{3}", text):
        raise ValueError
    return int(value)


def limit(text: str) -> float:
    """Read a limit, which NaN would turn off."""
    if not 0 <= float(text) <= math.inf:
        raise ValueError
    return float(text)


def delimiter(text: str) -> str:
    """Read a delimiter or its name."""
    sign = _DELIMITERS.get(text, text)
    if len(sign) != 1 or sign.isalnum() or sign in '"\r\n.+-':
        raise ValueError
    return sign


def decimal(text: str) -> str:
    """Read a decimal mark or its name."""
    if text not in _MARKS:
        raise ValueError
    return _MARKS[text]


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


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
