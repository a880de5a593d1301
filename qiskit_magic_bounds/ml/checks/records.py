"""The records that :func:`~qiskit_magic_bounds.ml.check_qnn` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.ml.reading.qnn import Network
from qiskit_magic_bounds.quantity import Quantity
from qiskit_magic_bounds.report.display.summary import algebra_text
from qiskit_magic_bounds.report.display.tables import Printable, Section, Table
from qiskit_magic_bounds.report.options import Options
from qiskit_magic_bounds.report.report import Report
from qiskit_magic_bounds.trainability.sampled_variance import Variances

Severity = Literal["error", "warning", "info"]

#: From the most serious down.
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


@dataclass(frozen=True)
class Finding:
    """One thing that a check found.

    Attributes:
        code: What kind of thing it is; docs/reference/findings.md lists the codes.
        severity: ``"error"`` if ``fit`` fails, cannot learn or does not compute what was meant,
            ``"warning"`` if it may train or generalise badly, and otherwise ``"info"``.
        message: What was found, and the fix.
    """

    code: str
    severity: Severity
    message: str

    def __str__(self) -> str:
        return f"{self.severity} [{self.code}]: {self.message}"


class OutputReports(Sequence[Report]):
    """A report for each output, made when it is first read."""

    def __init__(self, network: Network, options: Options) -> None:
        self._network, self._options = network, options
        #: The reports made so far, by output.
        self.made: dict[int, Report] = {}
        #: Reports on a small budget, by output. Their bounds hold, but may be looser.
        self.drafts: dict[int, Report] = {}

    def draft(self, outputs: Sequence[int]) -> list[Report]:
        """Make quick reports on some outputs."""
        budget = costs.CHECK["quick_reports"] / len(outputs)
        if self._options.budget is not None:
            budget = min(budget, self._options.budget)
        options = replace(self._options, budget=budget)
        for output in outputs:
            self.drafts[output] = self._network.report(self._network.observable(output), options)
        return [self.drafts[output] for output in outputs]

    def __len__(self) -> int:
        return self._network.num_outputs

    def __getitem__(self, index: Any) -> Any:
        output = range(len(self))[index]
        if isinstance(output, range):
            return [self[j] for j in output]
        if output not in self.made:
            terms = self._network.observable(output)
            self.made[output] = self._network.report(terms, self._options)
        return self.made[output]

    def __repr__(self) -> str:
        return f"<{len(self)} reports, each made when it is first read>"


@dataclass(frozen=True, eq=False, repr=False)
class Check(Printable):
    """What is known about a model before it is trained.

    Attributes:
        model: The model, in words.
        findings: What was found, the most serious first.
        reports: A report for each output of the network, made when it is first read; none for a
            kernel model.
        dead_weights: The positions in ``weight_params`` of the weights that affect no output.
        variances: The variances over random weights at the real depth, if they could be
            estimated: of the first output that has no plateau, or else of the least flat one.
        deep_variance: The variance of that output in the limit of a deep circuit, from the Lie
            algebra, if the theorem holds.
        kernel_bounds: For a kernel model, its ``"rademacher"`` complexity and, given labels, the
            ``"kernel_margin"`` bound on its error.
    """

    model: str
    findings: tuple[Finding, ...]
    reports: Sequence[Report] = ()
    dead_weights: list[int] = field(default_factory=list)
    variances: Variances | None = None
    deep_variance: Quantity | None = None
    kernel_bounds: dict[str, Quantity] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def __repr__(self) -> str:
        counts = (f"{s}: {sum(f.severity == s for f in self.findings)}" for s in SEVERITIES)
        return f"<Check of {self.model}: {', '.join(counts)}>"

    def _blocks(self) -> list[Section]:
        findings = [(f.severity, f.code, f.message) for f in self.findings]
        blocks: list[Section] = [self.model, Table(("Severity", "Code", "Finding"), findings)]
        reports = self.reports
        if not isinstance(reports, OutputReports):  # a kernel model has none
            return blocks
        made = reports.drafts | reports.made
        rows = [
            (str(j), str(r.best), r.best_name, str(r.gap()) if r.num_samples else "needs X")
            for j, r in sorted(made.items())[:16]
        ]
        first = next(iter(made.values()))
        blocks.append(f"Magic {first.magic}; Lie algebra of {algebra_text(first.dla)}.")
        blocks.append(Table(("Output", "Rademacher complexity", "Bound", "Gap"), rows))
        if len(reports.made) < len(made):
            blocks.append("These are quick bounds. reports[j] takes longer, and may be tighter.")
        if len(rows) < len(reports):
            blocks.append(f"reports[j] gives the report of any of the {len(reports)} outputs.")
        return blocks
