"""``accelerate`` and ``restore``."""

from __future__ import annotations

from typing import TypeVar

from qiskit_magic_bounds.ml.acceleration.copying import copy_model
from qiskit_magic_bounds.ml.acceleration.subclass import Accelerated, accelerated_class

Model = TypeVar("Model")


def accelerate(model: Model) -> Model:
    """Give a copy of a model that computes its outputs and gradients on our simulator.

    The results are the exact means of the original's. An Aer noise model on its primitive is
    simulated exactly; shots, and an estimator's Gaussian noise, are not drawn. The copy is an
    instance of the model's class, and shares nothing with the model but its callbacks and the
    callables within its optimizer.

    Args:
        model: An ``EstimatorQNN``, a ``SamplerQNN`` or a fidelity kernel, or anything that holds
            some: a classifier, a regressor, a support vector machine, a torch module, or a
            scikit-learn pipeline or search. It may be fitted, and is not changed.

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
    twin, parts = copy_model(model)
    for part in parts:
        if not isinstance(part, Accelerated):
            part.__class__ = accelerated_class(part.__class__)
        part._prepare()  # noqa: SLF001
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
    twin, parts = copy_model(model)
    for part in parts:
        if isinstance(part, Accelerated):
            part.__class__ = part.original_class
    return twin
