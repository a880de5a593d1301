"""``accelerate`` and ``restore``."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from qiskit_machine_learning.algorithms import TrainableModel
from qiskit_machine_learning.kernels import BaseKernel
from qiskit_machine_learning.neural_networks import NeuralNetwork

from qiskit_magic_bounds.common.validation import check_count
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.ml.acceleration.copying import copy_model
from qiskit_magic_bounds.ml.acceleration.estimator import make_estimator
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated, accelerated_class
from qiskit_magic_bounds.ml.reading.torch_modules import is_pennylane_layer, is_plain_connector
from qiskit_magic_bounds.ml.reading.user_model import original_class

Model = TypeVar("Model")


def accelerate(model: Model, *, shots: bool | int = False, seed: int | None = None) -> Model:
    """Give a copy of a model that computes its outputs and gradients on our simulator.

    By default the results are the exact means of the original's. An Aer noise model on its
    primitive is simulated exactly. The copy is an instance of the model's class, and shares nothing
    with the model but its callbacks and the callables within its optimizer.

    Args:
        model: An ``EstimatorQNN``, a ``SamplerQNN``, a fidelity kernel or PennyLane's
            ``TorchLayer``, or anything that holds some: a classifier, a regressor, a support vector
            machine, a torch module, or a scikit-learn pipeline or search. It may be fitted, and is
            not changed.
        shots: With ``True``, the copy draws what the original primitive would: shots, or an
            estimator's Gaussian noise. With a number, it draws that many shots of each circuit.
        seed: Starts the one stream of random numbers from which all of them are drawn.

    Returns:
        The copy, with the model's weights or fitted state.

    Raises:
        MagicBoundsError: If the copy would compute something other than the model does, or the
            circuit is out of reach.

    >>> import numpy as np
    >>> from qiskit_machine_learning.algorithms import VQC
    >>> from qiskit_magic_bounds.ml import accelerate
    >>> vqc = VQC(1, initial_point=np.full(4, 0.5))
    >>> X, y = np.array([[0.1], [0.2], [1.4], [1.5]]), np.array([0, 0, 1, 1])
    >>> fast = accelerate(vqc).fit(X, y)
    >>> isinstance(fast, VQC), fast.score(X, y)
    (True, 1.0)
    """
    if not isinstance(shots, bool):
        shots = bool(shots) if isinstance(shots, np.bool_) else check_count("shots", shots, least=1)
    rng = np.random.default_rng(seed if seed is None else check_count("seed", seed, least=0))
    twin, copies = copy_model(model)
    parts = [
        c for c in copies if isinstance(c, NeuralNetwork | BaseKernel) or is_pennylane_layer(c)
    ]
    if not parts:
        raise MagicBoundsError(
            f"The {type(model).__name__} holds no quantum network or kernel. Pass an EstimatorQNN, "
            "a SamplerQNN, a fidelity kernel, or a model, pipeline or torch module built on one."
        )
    for part in (*parts, *(c for c in copies if is_plain_connector(type(c)))):
        if not isinstance(part, Accelerated):
            part.__class__ = accelerated_class(part.__class__)
        part._sampling = shots, rng if shots else None  # noqa: SLF001
        part._prepare()  # noqa: SLF001
    for part in copies:
        make_estimator(part)
    return twin


def restore(model: Model) -> Model:
    """Give a copy of an accelerated model that runs on its original primitives again.

    Args:
        model: What :func:`accelerate` gave, trained or not. Any other model is just copied.

    Returns:
        The copy, with the present weights or fitted state. It draws shots if the original did, so
        certify it anew.

    >>> import numpy as np
    >>> from qiskit_machine_learning.algorithms import VQC
    >>> from qiskit_magic_bounds.ml import accelerate, restore
    >>> X, y = np.array([[0.1], [0.2], [1.4], [1.5]]), np.array([0, 0, 1, 1])
    >>> fast = accelerate(VQC(1, initial_point=np.full(4, 0.5))).fit(X, y)
    >>> trained = restore(fast)
    >>> type(trained.neural_network).__name__, trained.score(X, y)
    ('SamplerQNN', 1.0)
    """
    twin, copies = copy_model(model)
    for part in copies:
        if isinstance(part, Accelerated):
            part._release()  # noqa: SLF001
    # Inside a pipeline or a search, scikit-learn needs a classifier to stay an estimator.
    if isinstance(twin, TrainableModel):
        twin.__class__ = original_class(twin)
    return twin
