"""Reading held-out rows, and checking that they are new."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.reading.tables import (
    Sample,
    in_column_order,
    numeric_columns,
)
from qiskit_magic_bounds.ml.training_set.labels import distinct


def read_holdout(holdout: Any, training: Sample) -> Sample | None:
    """Read the user's ``holdout=``, with named columns in the order of the training set's."""
    if holdout is None:
        return None
    if not (isinstance(holdout, tuple | list) and len(holdout) == 2):
        raise MagicBoundsError("holdout= is not a pair. Pass holdout=(X_test, y_test).")
    x = in_column_order(holdout[0], getattr(training.x, "columns", None), "The held-out X", "X")
    if training.checked is None:
        held = Sample.read(x, None, held_out=True)
    else:
        names = getattr(training.y, "columns", None) if training.checked.ndim == 2 else None
        y = in_column_order(holdout[1], names, "The held-out y", "y")
        held = Sample.read(x, y, held_out=True)
        _require_same_labels(held.labels, training.checked)
    new, old = numeric_columns(held.x), numeric_columns(training.x)
    if new.shape[1] == old.shape[1]:  # or else the model says what is wrong with them
        require_unseen(new, old)
        if training.checked is not None and training.checked.dtype.kind == "f":
            # Few distinct inputs with noisy labels repeat often, but not with the same label.
            require_unseen(_joined(new, held.labels), _joined(old, training.checked), whole=False)
    return held


def _require_same_labels(held: NDArray[Any], training: NDArray[Any]) -> None:
    """Refuse held-out labels that are written otherwise than those of training.

    They would all count as errors. A rare class that only the held-out rows have does count so.
    """
    if held.shape[1:] != training.shape[1:]:
        raise MagicBoundsError(
            f"The held-out y has shape {held.shape}, but y has {training.shape}. Write the labels "
            "of both in the same way."
        )
    if training.ndim == 2:
        return
    classes = np.unique(training)
    if held.dtype.kind == training.dtype.kind:
        if len(classes) > len(training) / 2:
            return  # a regressor's labels are all new
        new = np.unique(held[~np.isin(held, classes)], return_counts=True)[1]
        # Each row of a class is among the held-out ones with this probability.
        share = len(held) / (len(held) + len(training))
        if share ** new.max(initial=0) > 1e-6:
            return
        if training.dtype.kind == "f" and (classes != classes.round()).any():
            return  # rounded labels of a regressor
    raise MagicBoundsError(
        f"The held-out y holds {distinct(held)[:8]}, but y holds {distinct(training)[:8]}. Write "
        "the labels of both in the same way, and draw both from the same rows at random."
    )


def require_unseen(
    held: Floats, seen: Floats, source: str = "training rows", *, whole: bool = True
) -> None:
    """Refuse held-out rows that occur among ``seen`` far more often than new rows would.

    A new row has a twin in ``seen`` about as often as a row of ``seen`` has one among the others
    (Good and Turing), so data that merely has duplicates passes. Fisher's exact test compares the
    two rates. Oversampled training rows all have twins, so a second test asks that the held-out
    rows repeat each other as often as they repeat ``seen``. Twins may differ by rounding, as after
    a trip through a text file. With ``whole``, a copy of ``seen`` is always refused.
    """
    from scipy.spatial import KDTree
    from scipy.stats import hypergeom, poisson

    if not held.size:
        return
    new, old = _joined(held), _joined(seen)
    spread = np.where(np.ptp(old, axis=0) > 0, np.ptp(old, axis=0), 1.0)
    new_tree, old_tree = KDTree(new / spread), KDTree(old / spread)
    for radius in (1e-6, 3e-4):
        twins = _neighbours(old_tree, new_tree.data, radius)
        leaked = np.count_nonzero(twins)
        repeated = (_neighbours(old_tree, old_tree.data, radius) > 1).sum()
        chance = hypergeom.sf(leaked - 1, len(new) + len(old), leaked + repeated, len(new))
        excess = leaked / len(new) - repeated / len(old)
        own = _neighbours(new_tree, new_tree.data, radius)
        pairs = (own - 1).sum() / 2
        shuffled = np.array_equal(own, twins) and (1 / own).sum() >= 8  # 8 distinct rows
        copied = whole and len(new) == len(old) and (shuffled or np.array_equal(new, old))
        expected = twins.sum() * (len(new) - 1) / (2 * len(old))
        too_few_pairs = pairs < expected / 4 and poisson.cdf(pairs, expected) < 1e-6
        if copied or too_few_pairs or chance < (0.02 if excess > 0.5 else 1e-6):
            raise MagicBoundsError(
                f"holdout= holds the {source} ({leaked} of its {len(held)} rows are among them), "
                "on which its bound would be false. Pass rows that played no part in choosing the "
                "model."
            )


def _neighbours(tree: Any, rows: Floats, radius: float) -> NDArray[np.intp]:
    """Count the tree's rows near each row. Equal rows ask once, or the work would be quadratic."""
    unique, places = np.unique(rows, axis=0, return_inverse=True)
    return tree.query_ball_point(unique, radius, np.inf, return_length=True)[places.ravel()]


def row_keys(*tables: NDArray[Any]) -> list[bytes]:
    """Key each row of some tables side by side, in a way that survives single precision."""
    rows = _joined(*tables)
    with np.errstate(over="ignore"):
        return [row.tobytes() for row in rows.astype(np.float32) + np.float32(0)]


def _joined(*tables: NDArray[Any]) -> Floats:
    return np.hstack([table.reshape(len(table), -1) for table in tables])
