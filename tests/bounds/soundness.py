"""Checks of every bound in a report against what the model really reaches.

``python -m tests.bounds.soundness FIRST LAST`` runs them on a range of seeds.
"""

import itertools
import sys

import numpy as np

from qiskit_magic_bounds import analyze
from qiskit_magic_bounds.estimate.batched_lbfgs import ascend
from qiskit_magic_bounds.estimate.rademacher import lower_estimate
from qiskit_magic_bounds.model.observable import read_observable
from qiskit_magic_bounds.model.user_arrays import read_ranges
from qiskit_magic_bounds.simulate.simulator import Simulator
from tests.simulate.cases import random_case

WORK = 2e8


def attained(case, reach=7.0, meaning="exact"):
    """Give the mean over all signs of the best correlation, as Qiskit computes the outputs.

    Our simulator only proposes the weights. A fault in it can lower the result, never raise it.
    """
    count = len(case.data)
    signs = np.array([(1, *rest) for rest in itertools.product((1, -1), repeat=count - 1)], float)
    terms = read_observable(case.observable, case.circuit.num_qubits).terms
    simulator = Simulator(case.read(), [terms], case.data, semantics=meaning)
    pool = np.random.default_rng(0).uniform(-reach, reach, (2000, len(case.weights)))
    scores = signs @ simulator.values(pool)[:, :, 0].T
    best = np.abs(scores).argmax(axis=1)
    towards = signs * np.sign(scores[np.arange(len(signs)), best])[:, None]

    def objective(points, rows):
        values, slopes = simulator.weighted(points.clip(-reach, reach), towards[rows, :, None])
        return values, slopes * (np.abs(points) <= reach)

    proposed = ascend(objective, pool[best], 30)[0].clip(-reach, reach)
    outputs = np.array([case.outputs(weights, meaning) for weights in proposed])
    return np.abs(signs @ outputs.T).max(axis=1).mean() / count


def report_for(case, seed):
    """Vary the options with the seed; give the report, its range of weights and a meaning."""
    rng = np.random.default_rng([seed, 1])
    weight_range = (-3.0, 3.0) if rng.random() < 0.4 else None
    p, q = [(1, np.inf), (1, np.inf), (2, 2), (1.5, 3), (3, 1)][rng.integers(5)]
    options = {"p": p, "q": q, "layers": rng.choice(["auto", "auto", "dag"]), "seed": seed}
    report = analyze(
        case.circuit,
        data=case.data,
        weight_range=weight_range,
        budget=WORK,
        **options,
        **case.options,
    )
    return report, weight_range, ("exact", "definition")[rng.integers(2)]


def violations(report, floor):
    curves = {
        f"{name} without data": min(curve.at(report.num_samples).value for curve in curves)
        for name, curves in report.curves.items()
    }
    values = {name: bound.value for name, bound in report.bounds.items()} | curves
    return {name: (value, floor) for name, value in values.items() if not value >= floor - 1e-9}


def below_the_exact_complexity(seed, features=None):
    case = random_case(seed, num_samples=2 + seed % 3, max_weights=4, features=features)
    report, weight_range, meaning = report_for(case, seed)
    return violations(report, attained(case, 3.0 if weight_range else 7.0, meaning))


def below_the_estimate(seed, features=None):
    case = random_case(seed, num_samples=(12, 30, 80)[seed % 3], max_qubits=3, features=features)
    report, weight_range, _ = report_for(case, seed)
    model = case.read()
    lower = lower_estimate(
        model,
        read_observable(case.observable, case.circuit.num_qubits),
        case.data,
        read_ranges(weight_range, model.parameters),
        draws=32,
        seed=seed,
        budget=WORK,
    )
    return violations(report, lower.value - 3 * lower.error)


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        for check in (below_the_exact_complexity, below_the_estimate):
            if found := check(number):
                print(f"{check.__name__}({number}): {found}", flush=True)
