"""From the command's arguments to its output and its exit status."""

from __future__ import annotations

import io
import os
import sys
import textwrap
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from qiskit import QuantumCircuit

from qiskit_magic_bounds.cli.arguments import as_flags, parse_arguments, parse_observable
from qiskit_magic_bounds.cli.csv_table import Dialect
from qiskit_magic_bounds.cli.files import NumberFile, as_text, load_circuits, naming
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.model.observable import final_positions
from qiskit_magic_bounds.model.parameters import split_parameters
from qiskit_magic_bounds.report.analyze import analyze
from qiskit_magic_bounds.report.display.plots import plot_bounds, plot_comparison
from qiskit_magic_bounds.report.display.summary import comparison
from qiskit_magic_bounds.report.display.tables import printable, to_text
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.report.report import Report

EXCEEDED, REFUSED, INTERRUPTED = 1, 2, 130


class _Result(NamedTuple):
    label: str
    report: Report
    data_note: str | None


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``magic-bounds`` with ``argv``, by default the process's, and give its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain(f"warning: {message}")
            status = _attempt("error", partial(_run, argv), named=False)
    except KeyboardInterrupt:
        return INTERRUPTED
    return REFUSED if status is None else int(status)


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    except SystemExit:  # --help and --version have printed their text, and not flushed it
        _write("")
        raise
    outcomes = list(_outcomes(arguments))
    results = [outcome for outcome in outcomes if outcome is not None]
    _write(_json(outcomes) if arguments.json else _text(results, full=arguments.full))
    excesses = [excess for result in results for excess in _excesses(result, arguments)]
    for excess in excesses:
        _complain(excess)
    if arguments.plot and results:
        _plot(results, arguments.plot)
    if len(results) < len(outcomes):
        return REFUSED
    return EXCEEDED if excesses else 0


def _outcomes(arguments: Namespace) -> Iterator[_Result | None]:
    """Analyse each circuit. A refusal is printed, stands as ``None``, and stops no other."""
    given = vars(arguments)
    options = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    Options(**options)
    dialect = Dialect(**{field.name: given[field.name] for field in fields(Dialect)})
    if arguments.data is None and (arguments.columns is not None or dialect != Dialect()):
        raise MagicBoundsError("An option describes a data file, but there is none. Pass --data.")
    if arguments.max_gap is not None and arguments.data is None and not arguments.num_samples:
        raise MagicBoundsError("--max-gap needs --samples or --data.")
    data = arguments.data and NumberFile(arguments.data, dialect, arguments.columns)
    weights = given.get("weights") and NumberFile(given["weights"], Dialect(header=False))
    work = partial(_analyse, options=options, data=data, weights=weights)
    paths = list(dict.fromkeys(arguments.files))
    short = len({path.name for path in paths}) == len(paths)
    for path in paths:
        circuits = _attempt(path, partial(load_circuits, path))
        if circuits is None:
            yield None
        for index, circuit in enumerate(circuits or ()):
            suffix = f"[{index}]" if len(circuits) > 1 else ""
            found = _attempt(f"{path}{suffix}", partial(work, circuit))
            yield found and _Result(as_text(path.name if short else path) + suffix, *found)


def _attempt(place: object, work: partial[Any], *, named: bool = True) -> Any:
    """Give the result of ``work``, or print why it failed and give ``None``.

    Nothing may escape, since Python would exit with 1, which means that a limit is exceeded.
    """
    try:
        with naming(place) if named else nullcontext():
            return work()
    except MagicBoundsError as error:
        _complain(as_flags(str(error)))
    except (KeyboardInterrupt, SystemExit):
        raise
    except MemoryError:
        _complain(f"{place}: Memory ran out. Pass a smaller --budget, circuit or data file.")
    except BaseException as error:  # a panic in Qiskit's Rust code is no Exception
        _complain(f"{place}: The analysis failed with {error!r}. Call analyze() to see where.")
    return None


def _analyse(
    circuit: QuantumCircuit,
    options: dict[str, Any],
    data: NumberFile | None,
    weights: NumberFile | None,
) -> tuple[Report, str | None]:
    options, note = dict(options), None
    parameters = split_parameters(
        circuit.parameters, options.get("inputs"), data.width if data else None
    )
    if data is not None:
        options["data"], note = data.samples(parameters)
    if weights is not None:
        options["weights"] = weights.weights(parameters)
    positions, reading = final_positions(circuit.layout), options.get("observable_qubits")
    if positions is None and reading == "virtual":
        raise MagicBoundsError(
            "The file holds no layout for --observable-qubits virtual. Leave that out, and write "
            "the observable for the file's wires; or save the transpiled circuit as QPY."
        )
    if "observable" in options:
        width = len(positions) if positions and reading != "physical" else circuit.num_qubits
        options["observable"] = parse_observable(options["observable"], width)
    return analyze(circuit, **options), note


def _json(outcomes: list[_Result | None]) -> str:
    texts = [outcome.report.to_json() if outcome else "null" for outcome in outcomes]
    if len(outcomes) == 1:
        return texts[0] if outcomes[0] else ""
    return "[\n" + textwrap.indent(",\n".join(texts), "  ", lambda _: True) + "\n]"


def _text(results: list[_Result], *, full: bool) -> str:
    reports = {
        label: replace(
            report,
            name=label if len(results) > 1 else report.name,
            skipped={name: as_flags(reason) for name, reason in report.skipped.items()},
            assumptions=tuple(map(as_flags, report.assumptions)),
        )
        for label, report, _ in results
    }
    parts = [str(report) for report in reports.values() if full or len(results) == 1]
    if len(results) > 1:
        parts.append(to_text(comparison(reports)))
    notes = dict.fromkeys(result.data_note for result in results)
    return "\n\n".join([*parts, *(to_text([note]) for note in notes if note)])


def _excesses(result: _Result, arguments: Namespace) -> Iterator[str]:
    label, report, _ = result
    if arguments.max_bound is not None and not report.best.value <= arguments.max_bound:
        hint = " The others were skipped." if len(report.bounds) == 1 else ""
        hint += " Pass --samples or --data." if report.num_samples is None else ""
        yield (
            f"{label}: the best bound, {report.best.digits()} ({report.best_name}), is above "
            f"--max-bound {arguments.max_bound:g}.{hint}"
        )
    if arguments.max_gap is not None and not (gap := report.gap()).value <= arguments.max_gap:
        yield f"{label}: the gap's bound, {gap.digits()}, is above --max-gap {arguments.max_gap:g}."


def _plot(results: list[_Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    if len(results) == 1:
        plot_bounds(results[0].report, ax=figure.subplots())
    else:
        plot_comparison({label: report for label, report, _ in results}, ax=figure.subplots())
    with naming(path):
        try:
            figure.savefig(path, dpi=200)
        except (ValueError, RuntimeError) as error:  # the second, where a format needs TeX
            cause = str(error).partition("\n")[0].rstrip(".")
            raise MagicBoundsError(f"{cause}. Name a .png, .svg or .pdf file.") from None


def _write(text: str) -> None:
    try:
        _print(text + "\n" if text else "", sys.stdout)
    except BrokenPipeError:  # the reader, such as head, has had enough
        pass
    except OSError as error:
        raise MagicBoundsError(
            f"The output cannot be written: {error.strerror or error}. Send it elsewhere."
        ) from None


def _complain(message: str) -> None:
    with suppress(OSError):  # the status still tells
        _print(f"magic-bounds: {printable(message)}\n", sys.stderr)


def _print(text: str, stream: TextIO | None) -> None:
    if stream is None:
        raise OSError("the stream is closed")
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:  # Python would try what is left in the buffer again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
