"""One of the fits among which ``fit_certified`` chooses, and a model's memory of being it."""

from __future__ import annotations

import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.ml.certificates.evidence import Evidence
from qiskit_magic_bounds.ml.reading.fingerprint import MEMORY, fingerprint
from qiskit_magic_bounds.ml.reading.tables import Sample, digest, numeric_columns
from qiskit_magic_bounds.ml.training_set.holdout import require_unseen, row_keys

_FROZEN = ", with frozen layers that are taken to have seen none of the samples"
_KEPT = (
    "Whatever was not trained again, such as a frozen layer, a buffer or a setting like C, was "
    "fixed without these rows."
)
_RECALLED = (
    "The model is the one that fit_certified() left on these rows. Its primitive and its shots "
    "were chosen without them, or else count under tried=."
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """How one fit is certified.

    Attributes:
        held: The positions of the rows that it was not trained on, or ``None`` if it saw all.
        share: Its share of delta, which was fixed beforehand.
        doubts: Further assumptions.
        frozen: Whether some layers were not trained again.
    """

    held: Indices | None
    share: float
    doubts: tuple[str, ...] = ()
    frozen: bool = False

    def evidence(self, evidence: Evidence, sample: Sample) -> Evidence:
        """Keep the method that this fit was made for. The other fits have the rest of delta."""
        evidence = replace(evidence, assumptions=(*evidence.assumptions, *self.doubts))
        if self.held is not None:
            evidence = replace(evidence, assumptions=(*evidence.assumptions, _KEPT))
            return evidence.split(sample, self.held, self.share, _FROZEN if self.frozen else "")
        methods = evidence.methods
        if "code" in methods:  # a network was trained for this method, which gets it all
            methods = {"code": (1.0, methods["code"][1])}
        scaled = {name: (share * self.share, own) for name, (share, own) in methods.items()}
        return replace(evidence, methods=scaled)


def remember(
    model: Any, weights: Floats, rows: tuple[Sample, Any], candidate: Candidate, tried: int
) -> None:
    """Store ``candidate`` in the model, as plain data so that a saved model needs no class of ours.

    Args:
        model: The user's model, with the candidate's fit in it.
        weights: Its weights, which a bare network does not hold.
        rows: All rows, as they were given and as they reach the innermost model.
        candidate: The fit that was chosen.
        tried: The number of models that shared delta.
    """
    vars(model)[MEMORY] = {
        "model": fingerprint(model, weights),
        "rows": digest(rows[0].x, rows[0].y, rows[1]),
        "seen": _hashed_rows(rows[0]),
        "candidate": asdict(candidate),
        "tried": tried,
    }


def recall(
    model: Any, evidence: Evidence, rows: tuple[Sample, Any], held: Sample | None
) -> tuple[Evidence, int]:
    """Give the evidence of the remembered fit and its ``tried``, if the model is still that fit.

    Raises:
        MagicBoundsError: If the ``held`` rows are among those that chose the fit.
    """
    memory = getattr(model, MEMORY, None)
    if not (memory and memory["model"] and memory["model"] == fingerprint(model, evidence.weights)):
        return evidence, 1
    if held is not None:
        source = "rows by which fit_certified() chose this model; leave holdout= out, and pass all"
        require_unseen(_hashed_rows(held), memory["seen"], f"{source} of them as X")
    if memory["rows"] != digest(rows[0].x, rows[0].y, rows[1]):
        reason = "these are not the rows that fit_certified() was given, in the same order"
        return replace(evidence, skipped={**evidence.skipped, "split": reason}), 1
    evidence = replace(evidence, assumptions=(*evidence.assumptions, _RECALLED))
    return Candidate(**memory["candidate"]).evidence(evidence, rows[0]), memory["tried"]


def _hashed_rows(sample: Sample) -> Any:
    """Give four numbers for each row, which tell rows apart and do not hold their values."""
    checksums = [zlib.crc32(key) for key in row_keys(numeric_columns(sample.x))]
    return np.array(checksums, "<u4").view(np.uint8).reshape(-1, 4)
