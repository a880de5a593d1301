"""Support vector machines on a quantum kernel. Their weights are their dual coefficients."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.kernels import BaseKernel, TrainableKernel
from scipy.optimize import minimize

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Methods, Request
from qiskit_magic_bounds.ml.certificates.kernel_values import (
    verified_fidelities,
    vote,
)
from qiskit_magic_bounds.ml.certificates.svm_bounds import (
    compression_bound,
    kernel_margin_bound,
    lipschitz_bound,
    trained_kernel_nats,
)
from qiskit_magic_bounds.ml.models.predictors import Predictor, predicted_evidence
from qiskit_magic_bounds.ml.reading.quantum_kernel import (
    MOST_ENTRIES,
    Fidelities,
    kernel_noise,
    kernel_of,
    require_independent,
)
from qiskit_magic_bounds.ml.reading.svm import is_fitted_machine, read_machine, training_rows
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.training_set.choose_loss import TaskOptions
from qiskit_magic_bounds.ml.training_set.holdout import require_unseen
from qiskit_magic_bounds.ml.training_set.losses import Labelling, Loss, Regression
from qiskit_magic_bounds.ml.training_set.verification import (
    in_pieces,
    random_state_kept,
)

_KERNEL_STEPS = 60


class KernelMachine(Predictor):
    """A machine on a quantum kernel, or a bare kernel."""

    trains_kernel = True
    #: The method that is skipped, with the reason, if our kernel cannot stand in for its own.
    method: str

    @property
    def kernel(self) -> Any:
        """The quantum kernel."""
        return kernel_of(self.model)

    @property
    def entries_per_row(self) -> int:
        """The entries of the kernel that ``predict`` asks for. scikit-learn asks for them all."""
        if isinstance(self.model, PegasosQSVC):
            return len(read_machine(self.model)[0])
        return len(training_rows(self.model))

    def admit(self, blank: Sample | None) -> None:
        super().admit(blank)
        if blank is not None:
            blank.rows(self.kernel.num_features)

    def all_rows_share(self, sample: Sample, request: Request) -> float:
        sample.rows(self.kernel.num_features)  # a fault is then named by its place in all of X
        return 0.02

    def fresh_copy(self) -> Any:
        if isinstance(self.model, PegasosQSVC):  # scikit-learn cannot clone it
            return copy.deepcopy(self.model)
        return super().fresh_copy()

    def fit(self, twin: Any, sample: Sample, request: Request, rng: np.random.Generator) -> None:
        # Pegasos reads a pandas index as positions.
        sample = sample.with_rows(np.asarray(to_numpy(sample.x)))
        if isinstance(twin.quantum_kernel, TrainableKernel):
            _train_kernel(twin, sample.x, sample.labels, rng)
        super().fit(twin, sample, request, rng)

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        model, kernel, task = self.model, self.kernel, self.task_on(sample, request.task)
        if request.weights is not None:
            raise MagicBoundsError("A machine is certified as it stands. Leave out weights=.")
        if isinstance(model, BaseKernel):
            raise MagicBoundsError(
                f"The {type(model).__name__} is not a classifier. Fit a QSVC on the kernel."
            )
        if not is_fitted_machine(model):
            raise MagicBoundsError(f"The {type(model).__name__} is not fitted. Call fit first.")
        rows, noise = sample.rows(kernel.num_features), kernel_noise(kernel)
        try:
            require_independent(noise)
            fidelities = verified_fidelities(
                model, rows, trained=isinstance(kernel, TrainableKernel)
            )
            methods, skipped = self._methods(fidelities, rows, task), {}
        except NotApplicableError as reason:
            fidelities, methods, skipped = None, {}, {self.method: str(reason)}

        def runs(some: Sample) -> list[Any]:
            rows = some.rows(kernel.num_features)
            with random_state_kept(kernel):
                if fidelities and noise.exact:  # our kernel is far faster
                    with suppress(NotApplicableError):
                        return [self._simulated(fidelities, rows)]
                if noise.seeded:
                    return [self._own(rows), in_pieces(model.predict, rows, 1)]
                return [self._own(rows)]

        evidence = predicted_evidence(sample, task, runs, seeded=noise.seeded)
        notes = [noise.left_out] if noise.accelerated else []
        if not noise.exact:
            notes.append(f"{noise}. The bounds include that noise; the training error is one run.")
        return replace(
            evidence,
            weights=np.array([pair.coefficients for pair in read_machine(model)[1]]).squeeze(),
            methods=methods,
            skipped=skipped,
            assumptions=(*evidence.assumptions, *notes),
            require_new=lambda held: require_unseen(
                held.rows(kernel.num_features), training_rows(model)
            ),
        )

    def _own(self, rows: Floats) -> NDArray[Any]:
        """Run the machine's own ``predict``, on as many rows at a time as its kernel can hold."""
        size = MOST_ENTRIES // len(training_rows(self.model))
        return np.ravel(in_pieces(self.model.predict, rows, size))

    def _values(self, fidelities: Fidelities, rows: Floats) -> Floats:
        """Give the value of each of the machine's functions on each row, from our kernel."""
        support, pairs = read_machine(self.model)
        values = fidelities.times(rows, support, np.array([p.coefficients for p in pairs]).T)
        return values + [pair.intercept for pair in pairs]

    @abstractmethod
    def _simulated(self, fidelities: Fidelities, rows: Floats) -> NDArray[Any]:
        """Give the machine's predictions, from our kernel."""

    @abstractmethod
    def _methods(self, fidelities: Fidelities, rows: Floats, task: Any) -> Methods:
        """Give the methods that use the training rows, or raise ``NotApplicableError``."""


class KernelClassifier(KernelMachine):
    """A ``QSVC`` or a ``PegasosQSVC``."""

    method = "kernel_margin"

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, BaseKernel | QSVC | PegasosQSVC)

    def task_on(self, sample: Sample, options: TaskOptions) -> Loss:
        options.classifies("classification", by_labels=True)  # it refuses a regressor's options
        return Labelling(class_labels(sample), options.balanced)

    def _simulated(self, fidelities: Fidelities, rows: Floats) -> NDArray[Any]:
        predicted, close = vote(read_machine(self.model)[1], self._values(fidelities, rows))
        if close.any():  # rounding decides these, so the machine's own rule has to
            predicted[close] = self._own(rows[close])
        return predicted

    def _methods(self, fidelities: Fidelities, rows: Floats, task: Labelling) -> Methods:
        model, kernel, labels = self.model, self.kernel, task.labels
        (support, pairs), noise = read_machine(model), kernel_noise(kernel)
        among, across = fidelities(support), fidelities(rows, support)
        trained, detail = isinstance(kernel, TrainableKernel), f"{len(support)} support vectors"

        def by_margin(delta: float) -> tuple[float, str]:
            nats = trained_kernel_nats(kernel) if trained and kernel.num_training_parameters else 0
            bound = kernel_margin_bound(pairs, among, across, labels, noise.shots, delta, nats)
            return bound, detail

        def by_compression(delta: float) -> tuple[float, str]:
            if not np.array_equal(training_rows(model), rows):
                raise NotApplicableError("the machine was fitted on other rows than X")
            return compression_bound(pairs, model.support_, model.C, across, labels, delta), detail

        if isinstance(model, QSVC) and noise.exact and not trained:
            return {"kernel_margin": (0.5, by_margin), "compression": (0.5, by_compression)}
        return {"kernel_margin": (1.0, by_margin)}


class KernelRegressor(KernelMachine):
    """A ``QSVR``."""

    method = "lipschitz"

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, QSVR)

    def _simulated(self, fidelities: Fidelities, rows: Floats) -> NDArray[Any]:
        return self._values(fidelities, rows)

    def _methods(self, fidelities: Fidelities, rows: Floats, task: Regression) -> Methods:
        if isinstance(self.kernel, TrainableKernel) or not kernel_noise(self.kernel).exact:
            raise NotApplicableError("it needs a fixed fidelity kernel without noise")
        support, (function,) = read_machine(self.model)

        def by_lipschitz(delta: float) -> tuple[float, str]:
            risk = float(task.losses(self._values(fidelities, rows)).mean())
            gap, norm = lipschitz_bound(
                function.coefficients, function.intercept, fidelities(support), task, delta
            )
            return risk + gap, f"norm {norm:.3g}"

        return {"lipschitz": (1.0, by_lipschitz)}


def class_labels(sample: Sample) -> NDArray[Any]:
    """Give one class label for each sample."""
    if sample.labels.ndim != 1:
        raise MagicBoundsError(
            f"y has shape {sample.labels.shape}. Pass one class label for each sample."
        )
    return sample.labels


def _train_kernel(machine: Any, x: Any, y: Any, rng: np.random.Generator) -> None:
    """Train a kernel's parameters from a random start, for the largest centred alignment."""
    kernel = machine.quantum_kernel
    targets = y.reshape(-1, 1) if isinstance(machine, QSVR) else y.reshape(-1, 1) == np.unique(y)
    targets = targets - targets.mean(axis=0)

    def misalignment(values: Any) -> float:
        kernel.assign_training_parameters(values)
        matrix = kernel.evaluate(x)
        centred = matrix - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None] + matrix.mean()
        return -float(np.vdot(targets, centred @ targets) / (np.linalg.norm(centred) + 1e-12))

    count = kernel.num_training_parameters
    if count:
        start = min(rng.uniform(-math.pi, math.pi, (8, count)), key=misalignment)
        options = {"maxiter": _KERNEL_STEPS + 2 * count}
        kernel.assign_training_parameters(
            minimize(misalignment, start, method="COBYLA", options=options).x
        )
