"""Users' labels, and the output that stands for each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import VQC

from qiskit_magic_bounds.common.types import Indices
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.reading.sampler_readout import Readout


class Rule(Protocol):
    """What decides how a model's outputs stand for labels. See ``UserModel`` for the attributes."""

    model: Any
    task: str | None
    in_torch: bool


@dataclass(frozen=True, eq=False)
class Classes:
    """The labels of a classifier.

    Attributes:
        names: For each output, in order, the label that is predicted when it is the largest. For a
            single output they stand for its two sides.
        signed: Whether the prediction is the side of ``cut`` on which a single output lies.
        cut: 0, or ½ for a probability.
    """

    names: tuple[Any, ...]
    signed: bool
    cut: float = 0.0

    def targets(self, labels: NDArray[Any]) -> NDArray[np.intp]:
        """Give each label's position in ``names``, or -1 if the model cannot predict it."""
        if labels.ndim == 2:
            hot = labels.argmax(axis=1)
            return np.where((hot < len(self.names)) & (not self.signed), hot, -1)
        position = {name: j for j, name in enumerate(self.names)}
        return np.array([position.get(label, -1) for label in labels.tolist()], dtype=np.intp)


def is_one_hot(labels: NDArray[Any]) -> bool:
    """Tell whether each row holds a single 1 among zeros."""
    return labels.ndim == 2 and bool(np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def looks_like_classes(labels: NDArray[Any], num_outputs: int) -> bool:
    """Guess the task of a model that has no prediction rule of its own."""
    if labels.ndim == 2:
        return is_one_hot(labels)
    if labels.dtype.kind == "U":
        return True
    return num_outputs > 1 or (set(labels.tolist()) <= {-1, 0, 1} and not {-1, 0} <= set(labels))


def distinct(labels: NDArray[Any]) -> list[Any]:
    """List the classes that occur, as users write them."""
    found = np.unique(labels.argmax(axis=1) if labels.ndim == 2 else labels).tolist()
    return [int(c) if isinstance(c, float) and c.is_integer() else c for c in found]


def rows_by_class(labels: NDArray[Any]) -> dict[Any, Indices]:
    """Give the positions of the rows of each class, which is named as users write it."""
    if is_one_hot(labels):
        return {j: np.flatnonzero(column) for j, column in enumerate(labels.T)}
    if labels.ndim == 2:  # a row has several labels, and each combination is a class
        labels = np.array([str(row) for row in labels.tolist()])
    ends = np.unique(labels, return_counts=True)[1].cumsum()
    groups = np.split(np.argsort(labels, kind="stable"), ends[:-1])
    return dict(zip(distinct(labels), groups, strict=True))


def read_classes(
    rule: Rule, labels: NDArray[Any], num_outputs: int, *, fitting: bool = False
) -> Classes:
    """Follow ``NeuralNetworkClassifier``: its fitted encoder, or else what fit will do.

    While the model is ``fitting``, it has its encoder but no weights yet.
    """
    if labels.ndim == 2 and not is_one_hot(labels):
        raise MagicBoundsError(
            f"y has shape {labels.shape} and is not one-hot. Pass one class label for each "
            "sample, or rows that hold a single 1 among zeros."
        )
    if num_outputs == 1:
        # Binary cross-entropy, the usual loss in torch, takes the labels 0 and 1.
        zero_and_one = rule.in_torch and labels.ndim == 1 and distinct(labels)[0] == 0
        return Classes((0 if zero_and_one else -1, 1), signed=True)
    names: list[Any] = list(range(num_outputs))
    if rule.task == "classification" and (fitting or machine_learning.fit_result(rule.model)):
        encoder = machine_learning.target_encoder(rule.model)
        if hasattr(encoder, "categories_"):
            names = encoder.categories_[0].tolist()
        elif hasattr(encoder, "classes_"):
            names = encoder.classes_.tolist()
    elif _encodes(rule, labels):
        names = distinct(labels)
    return Classes(tuple(names[:num_outputs]), signed=False)


def _encodes(rule: Rule, labels: NDArray[Any]) -> bool:
    """Tell whether the outputs are given to the labels that occur, in sorted order."""
    one_hot = rule.task == "classification" and machine_learning.one_hot(rule.model)
    return labels.ndim == 1 and (labels.dtype.kind == "U" or bool(one_hot))


def require_same_classes(rule: Rule, classes: Classes, labels: NDArray[Any]) -> None:
    """Rule out a fit on a part that lacks a class, if the model cannot remember its classes.

    Its outputs stand for the sorted classes of y, so held-out rows would decide what they mean.
    """
    if rule.task or classes.signed or not _encodes(rule, labels):
        return
    if tuple(distinct(labels)[: len(classes.names)]) != classes.names:
        raise NotApplicableError("the training part has too few of some class. Pass more rows")


def unreachable_classes(
    rule: Rule, classes: Classes, labels: NDArray[Any], readout: Readout | None = None
) -> str:
    """Name the classes among ``labels`` that no output stands for, with the fix; empty if none."""
    if classes.signed:
        return ""
    targets = classes.targets(labels)
    missing = distinct(labels[~np.isin(targets, readout.reached) if readout else targets < 0])
    if not missing:
        return ""
    count = labels.shape[1] if labels.ndim == 2 else len(distinct(labels))
    if isinstance(rule.model, VQC):
        fix = f"Pass output_shape={count} to VQC; without it, any interpret= is ignored too."
    elif readout:
        fix = f"Pass output_shape={count} and an interpret that reaches every class from 0 up."
    else:
        fix = "Give the network an output for each class, and number the classes from 0."
    return (
        f"The model can never predict class {', '.join(map(repr, missing[:8]))}: y has {count} "
        f"classes, and the network reaches {len(readout.reached if readout else classes.names)} "
        f"outputs. {fix}"
    )


def same_labels(labels: NDArray[Any], other: Any) -> NDArray[np.bool_]:
    """Compare as Python does, so that a string never equals a number and nothing raises."""
    return np.asarray(labels.astype(object) == np.asarray(other).astype(object), dtype=bool)
