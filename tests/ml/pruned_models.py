"""Small trained models for the tests of pruning."""

from functools import cache

import numpy as np
from qiskit.circuit.library import efficient_su2, z_feature_map
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import L_BFGS_B

from qiskit_magic_bounds.ml import accelerate


def draw(count, seed):
    """Give rows of three columns, and labels of ±1 that depend on two of them."""
    rows = np.random.default_rng(seed).uniform(0, np.pi / 2, (count, 3))
    return rows, np.where(rows[:, 0] + 0.7 * rows[:, 2] > 1.3, 1, -1)


X, Y = draw(90, 0)
NEW_X, NEW_Y = draw(200, 1)


def parts():
    return z_feature_map(3, reps=1), efficient_su2(3, reps=2)


def settings(count=18):
    start = np.random.default_rng(0).uniform(-1, 1, count)
    return {"optimizer": L_BFGS_B(maxiter=40), "initial_point": start}


def network(kind=EstimatorQNN, circuits=None, **options):
    encoding, ansatz = circuits or parts()
    names = {"input_params": encoding.parameters, "weight_params": ansatz.parameters}
    return kind(circuit=encoding.compose(ansatz), **names, **options)


def unfitted_vqc():
    encoding, ansatz = parts()
    return accelerate(VQC(feature_map=encoding, ansatz=ansatz, **settings()))


@cache
def vqc():
    return unfitted_vqc().fit(X, Y)


def hybrid():
    """Give a trained module with classical layers on both sides, for the labels ``Y > 0``."""
    import torch
    from qiskit.quantum_info import SparsePauliOp
    from qiskit_machine_learning.connectors import TorchConnector

    qnn = network(observables=[SparsePauliOp("ZII"), SparsePauliOp("IIZ")], input_gradients=True)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = torch.nn.Linear(3, 3), TorchConnector(qnn), torch.nn.Linear(2, 2)
    module = accelerate(torch.nn.Sequential(*layers))
    optimizer = torch.optim.Adam(module.parameters(), 0.1)
    for _ in range(50):
        optimizer.zero_grad()
        logits = module(torch.tensor(X, dtype=torch.float32))
        torch.nn.functional.cross_entropy(logits, torch.tensor(1 * (Y > 0))).backward()
        optimizer.step()
    return module.eval()
