"""Write this folder's files. Run it with release 0.2.0 of the package on the path."""

import inspect
import json
import pickle
from pathlib import Path

import dill
import numpy as np
import torch
from qiskit.circuit.library import real_amplitudes, z_feature_map
from qiskit_machine_learning.algorithms import QSVC, VQC
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from qiskit_machine_learning.neural_networks import EstimatorQNN
from qiskit_machine_learning.optimizers import COBYLA

from qiskit_magic_bounds import ml

HERE = Path(__file__).parent
rng = np.random.default_rng(0)
y = rng.integers(2, size=40)
X = (np.array([[0.2, 0.8], [0.8, 0.3]])[y] + rng.normal(0, 0.07, (40, 2))).round(3)
WEIGHTS = [0.1, 0.7, -0.4, 1.2]
ENCODING, ANSATZ = z_feature_map(2, reps=1), real_amplitudes(2, reps=1)
known = {"X": X, "y": y, "weights": WEIGHTS}


def classifier():
    return VQC(feature_map=ENCODING, ansatz=ANSATZ, optimizer=COBYLA(6), initial_point=WEIGHTS)


def network():
    return EstimatorQNN(
        circuit=ENCODING.compose(ANSATZ),
        input_params=ENCODING.parameters,
        weight_params=ANSATZ.parameters,
        input_gradients=True,
    )


def machine():
    return QSVC(quantum_kernel=FidelityStatevectorKernel(feature_map=ENCODING))


def store(name, thing, facts):
    (HERE / f"{name}.pickle").write_bytes(pickle.dumps(thing))
    known[name] = facts


def certified(certificate):
    names = "error_bound", "method", "training_error", "holdout_error", "held_out", "weights"
    bounds = {name: found.error_bound for name, found in certificate.guarantees.items()}
    return {name: getattr(certificate, name) for name in names} | {"bounds": bounds}


def main():
    # dill stores the code of a VQC's parity function, with the path of the file that holds it.
    code = VQC._get_interpret.__code__
    inner = [c.replace(co_filename="vqc.py") if inspect.iscode(c) else c for c in code.co_consts]
    VQC._get_interpret.__code__ = code.replace(co_consts=tuple(inner))

    for name, model in [("monitored", classifier()), ("accelerated", ml.accelerate(classifier()))]:
        monitor = ml.TrainingMonitor(model, X, y)
        model.fit(X, y)
        model.to_dill(str(HERE / f"{name}.dill"))
        known[name] = {"rows": monitor.rows(), "labels": ml.accelerate(model).predict(X)}

    fast = ml.accelerate(network())
    store("network", fast, [fast.forward(X[:3], WEIGHTS), *fast.backward(X[:3], WEIGHTS)])
    fitted = ml.accelerate(machine()).fit(X, y)
    store("machine", fitted, fitted.decision_function(X))
    module = ml.accelerate(TorchConnector(network(), WEIGHTS))
    store("connector", module, module(torch.tensor(X[:3])).detach())

    for name, certificate in [
        ("certify", ml.certify(model, X, y, budget=1e7)),
        ("certify_kernel", ml.certify(fitted, X, y, budget=1e7)),
        ("fit_certified", ml.fit_certified(classifier(), X, y, budget=1e7)),
    ]:
        store(name, certificate, certified(certificate))

    table = ml.compare({"vqc": classifier(), "qsvc": machine()}, X, y, budget=1e7)
    facts = {"rows": table.rows(), "best": table.best}
    facts["labels"] = {name: ml.accelerate(each).predict(X) for name, each in table.models.items()}
    known["comparison"] = facts
    (HERE / "comparison.dill").write_bytes(dill.dumps(table))  # pickle refuses a VQC

    check = ml.check_qnn(network(), X, 2 * y - 1)
    assert not check.reports.made
    store("check", check, {"findings": [str(f) for f in check.findings]})
    known["check"] |= {"dead_weights": check.dead_weights, "best": check.reports[0].best.value}
    known["check"]["variance"] = check.variances.gradient.value

    (HERE / "known.json").write_text(json.dumps(known, default=lambda array: array.tolist()) + "\n")


if __name__ == "__main__":  # pytest imports this file to look for doctests
    main()
