"""Reports for many circuits, on any executor."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common.executors import map_each
from qiskit_magic_bounds.common.validation import as_list
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.report.analyze import analyze, analyze_circuit
from qiskit_magic_bounds.report.options import Options, keywords_of
from qiskit_magic_bounds.report.report import Report

Outcome = Report | MagicBoundsError


@keywords_of(analyze)
def sweep(
    circuits: Iterable[QuantumCircuit], *, executor: Executor | None = None, **keywords: Any
) -> list[Outcome]:
    """Analyse each circuit with the same options, and give the reports in order.

    One circuit's failure loses no other result: its place holds the :class:`MagicBoundsError`, and
    a warning counts the failures. A killed worker breaks a ``ProcessPoolExecutor`` for good, so the
    circuits that it left undone are then analysed in a new process.

    ``circuits`` is a list or any other iterable of circuits. ``executor`` is any
    ``concurrent.futures.Executor``, such as ``client.get_executor()`` of a Dask client. It is left
    running. By default all work is done in this process. The other keywords are those of
    :func:`analyze`, and ``budget`` is for each circuit.

    Returns:
        A :class:`Report`, or the error, for each circuit.

    >>> from qiskit.circuit.library import real_amplitudes
    >>> [report.dla.dimension for report in sweep(real_amplitudes(n) for n in (2, 4))]
    [6, 120]
    """
    options = Options(**keywords)
    listed = None if isinstance(circuits, QuantumCircuit | Mapping) else as_list(circuits)
    if listed is None:
        raise MagicBoundsError("sweep takes a list of circuits. For one circuit, call analyze().")
    ordered = map_each(
        partial(analyze_circuit, options=options), listed, executor, "Analysing circuits"
    )
    if failed := [j for j, outcome in enumerate(ordered) if not isinstance(outcome, Report)]:
        warnings.warn(
            f"{len(failed)} of {len(ordered)} circuits have an error in place of a report. "
            f"The first is at index {failed[0]}: {ordered[failed[0]]}",
            stacklevel=2,
        )
    return ordered
