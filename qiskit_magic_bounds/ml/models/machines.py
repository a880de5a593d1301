"""Support vector machines on a quantum kernel. Their weights are their dual coefficients."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit_machine_learning.algorithms import QSVC, QSVR, PegasosQSVC
from qiskit_machine_learning.kernels import BaseKernel, TrainableKernel
from scipy.optimize import minimize

from qiskit_magic_bounds.common.types import Floats
from qiskit_magic_bounds.dependencies import machine_learning
from qiskit_magic_bounds.errors import MagicBoundsError, NotApplicableError
from qiskit_magic_bounds.ml.certificates.evidence import Evidence, Request
from qiskit_magic_bounds.ml.certificates.kernel_values import (
    partners,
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
    kernel_noise,
    kernel_of,
    kernel_sampler,
    require_independent,
)
from qiskit_magic_bounds.ml.reading.svm import is_fitted_machine, read_machine, training_rows
from qiskit_magic_bounds.ml.reading.tables import Sample, to_numpy
from qiskit_magic_bounds.ml.reading.user_model import overridden
from qiskit_magic_bounds.ml.training_set.choose_loss import regression_task
from qiskit_magic_bounds.ml.training_set.holdout import require_unseen
from qiskit_magic_bounds.ml.training_set.losses import Labelling, Loss
from qiskit_magic_bounds.ml.training_set.verification import (
    agrees,
    in_pieces,
    mismatch,
    random_state_kept,
)

_KERNEL_STEPS = 60
_NO_OPTIONS = "weights=, loss= and label_range= do not apply to this machine. Leave them out."


class KernelMachine(Predictor):
    """A machine on a quantum kernel, or a bare kernel."""

    trains_kernel = True

    @property
    def kernel(self) -> Any:
        """The quantum kernel."""
        return kernel_of(self.model)

    def all_rows_share(self, sample: Sample, request: Request) -> float:
        sample.rows(self.kernel.num_features)  # a fault is then named by its place in all of X
        return 0.02

    def fresh_copy(self) -> Any:
        if isinstance(self.model, PegasosQSVC):  # scikit-learn cannot clone it
            return copy.deepcopy(self.model)
        return super().fresh_copy()

    def fit(self, twin: Any, sample: Sample, rng: np.random.Generator) -> None:
        # Pegasos reads a pandas index as positions.
        sample = sample.with_rows(np.asarray(to_numpy(sample.x)))
        if isinstance(twin.quantum_kernel, TrainableKernel):
            _train_kernel(twin, sample.x, sample.labels, rng)
        super().fit(twin, sample, rng)

    def _evidence(self, sample: Sample, task: Loss, simulated: _Simulated | None) -> Evidence:
        """Run the machine: on our kernel, which is far faster, if ``simulated`` is given."""
        model, kernel, noise = self.model, self.kernel, kernel_noise(self.kernel)

        def own(rows: Floats) -> NDArray[Any]:
            return np.ravel(in_pieces(model.predict, rows, MOST_ENTRIES // partners(model)))

        def runs(some: Sample) -> list[Any]:
            rows = some.rows(kernel.num_features)
            with random_state_kept(kernel_sampler(kernel)):
                if simulated:
                    with suppress(NotApplicableError):
                        return [simulated(rows, own)]
                if noise.seeded:
                    return [own(rows), in_pieces(model.predict, rows, 1)]
                return [own(rows)]

        evidence = predicted_evidence(sample, task, runs, seeded=noise.seeded)
        notes = [noise.left_out] if noise.accelerated else []
        if not noise.exact:
            notes.append(f"{noise}. The bounds include that noise; the training error is one run.")
        return replace(
            evidence,
            assumptions=(*evidence.assumptions, *notes),
            require_new=lambda held: require_unseen(
                held.rows(kernel.num_features), training_rows(model)
            ),
        )


#: Predicts on some rows from our kernel, and may leave a few to the machine's own rule.
_Simulated = Callable[[Floats, Callable[[Floats], NDArray[Any]]], NDArray[Any]]


class KernelClassifier(KernelMachine):
    """A ``QSVC`` or a ``PegasosQSVC``."""

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, BaseKernel | QSVC | PegasosQSVC)

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        model = self.model
        if request.weights is not None or request.task.asks_regression:
            raise MagicBoundsError(_NO_OPTIONS)
        if isinstance(model, BaseKernel):
            raise MagicBoundsError(
                f"The {type(model).__name__} is not a classifier. Fit a QSVC on the kernel."
            )
        if not is_fitted_machine(model):
            raise MagicBoundsError(f"The {type(model).__name__} is not fitted. Call fit first.")
        kernel, noise = self.kernel, kernel_noise(self.kernel)
        rows, labels = sample.rows(kernel.num_features), class_labels(sample)
        support, pairs = read_machine(model)
        trained, detail = isinstance(kernel, TrainableKernel), f"{len(support)} support vectors"
        weights = np.array([pair.coefficients for pair in pairs])
        try:
            require_independent(noise)
            fidelities = verified_fidelities(model, rows, trained=trained)
            among, across = fidelities(support), fidelities(rows, support)
        except NotApplicableError as reason:
            evidence = self._evidence(sample, Labelling(labels), None)
            skipped = {"kernel_margin": str(reason)}
            return replace(evidence, weights=weights.squeeze(), skipped=skipped)

        def simulated(some: Floats, own: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
            values = fidelities.times(some, support, weights.T)
            predicted, close = vote(pairs, values + [pair.intercept for pair in pairs])
            if close.any():
                predicted[close] = own(some[close])
            return predicted

        def by_margin(delta: float) -> tuple[float, str]:
            nats = trained_kernel_nats(kernel) if trained and kernel.num_training_parameters else 0
            return kernel_margin_bound(
                pairs, among, across, labels, noise.shots, delta, nats
            ), detail

        def by_compression(delta: float) -> tuple[float, str]:
            if not np.array_equal(training_rows(model), rows):
                raise NotApplicableError("the machine was fitted on other rows than X")
            return compression_bound(pairs, model.support_, model.C, across, labels, delta), detail

        methods = {"kernel_margin": (1.0, by_margin)}
        if isinstance(model, QSVC) and noise.exact and not trained:
            methods = {"kernel_margin": (0.5, by_margin), "compression": (0.5, by_compression)}
        faster = simulated if noise.exact else None
        evidence = self._evidence(sample, Labelling(labels), faster)
        return replace(evidence, weights=weights.squeeze(), methods=methods)


class KernelRegressor(KernelMachine):
    """A ``QSVR``."""

    @staticmethod
    def takes(model: Any) -> bool:
        return isinstance(model, QSVR)

    def evidence(self, sample: Sample, request: Request) -> Evidence:
        model = self.model
        if request.weights is not None:
            raise MagicBoundsError(_NO_OPTIONS)
        if not hasattr(model, "support_"):
            raise MagicBoundsError("The QSVR is not fitted. Call fit first.")
        if request.task.task == "classification":
            raise MagicBoundsError("A QSVR is a regressor. Leave out task=.")
        kernel, rows = self.kernel, sample.rows(self.kernel.num_features)
        task = regression_task(sample.labels, np.full((1, 2), math.nan), 0.0, request.task, None)
        support, coefficients = training_rows(model)[model.support_], model.dual_coef_[0]
        intercept, fidelities = float(model.intercept_[0]), None
        standard = not overridden(model, QSVR, machine_learning.MACHINE_METHODS)
        if standard and kernel_noise(kernel).exact and len(support):
            with suppress(NotApplicableError):
                fidelities = verified_fidelities(kernel, rows)

        def simulated(some: Floats, own: Any = None) -> Floats:
            assert fidelities is not None
            return fidelities.times(some, support, coefficients) + intercept

        def by_lipschitz(delta: float) -> tuple[float, str]:
            if not fidelities:
                raise NotApplicableError("it needs a fixed fidelity kernel without noise")
            gap, norm = lipschitz_bound(coefficients, intercept, fidelities(support), task, delta)
            return float(evidence.losses.mean()) + gap, f"norm {norm:.3g}"

        if fidelities:
            differences = model.predict(rows[:4]) - simulated(rows[:4])
            if not agrees(differences[:, None], 0.0, 1e-6 * np.abs(coefficients).sum()):
                cause = "its kernel was replaced after fit. Fit it again"
                raise mismatch(model, "predictions", cause)
        evidence = self._evidence(sample, task, simulated if fidelities else None)
        methods = {"lipschitz": (1.0, by_lipschitz)}
        return replace(evidence, weights=coefficients.copy(), methods=methods)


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
