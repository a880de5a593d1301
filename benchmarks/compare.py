"""``compare`` beside one gradient of Qiskit Machine Learning, and how good its pick is."""

import time

import numpy as np
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit_machine_learning.algorithms import VQC
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from timing import best_time, print_table

from qiskit_magic_bounds.ml import accelerate, compare


def candidates():
    ansatzes = {
        "RA 1": real_amplitudes(8, reps=1),
        "RA 3": real_amplitudes(8, reps=3),
        "RA 2, ring": real_amplitudes(8, reps=2, entanglement="circular"),
        "SU2 2": efficient_su2(8, reps=2, entanglement="circular"),
    }
    return {
        f"{kind}, {name}": VQC(feature_map=encoding(8, reps=1), ansatz=ansatz)
        for kind, encoding in (("Z", z_feature_map), ("ZZ", zz_feature_map))
        for name, ansatz in ansatzes.items()
    }


def data_sets():
    """Give eight features, each divided by a round limit, two classes, and how many rows train.

    The features and limits were picked with the data in view, so the bounds only show tightness.
    """
    data, target = load_breast_cancer(return_X_y=True)
    yield "breast cancer", data[:, 20:28] / [40, 50, 250, 4000, 0.25, 1, 1.25, 0.3], target, 400
    data, target = load_wine(return_X_y=True)
    yield (
        "wine",
        data[:, [0, 1, 3, 6, 9, 10, 11, 12]] / [15, 6, 30, 5, 13, 2, 4, 1700],
        target == 1,
        120,
    )
    data, target = load_digits(return_X_y=True)
    yield "digits, even or odd", data[:, [20, 21, 27, 28, 35, 42, 43, 52]] / 16, target % 2, 500


def rows():
    for name, data, target, count in data_sets():
        used, fresh = np.split(np.random.default_rng(0).permutation(len(data)), [count])
        models, begun = candidates(), time.perf_counter()
        table = compare(models, data[used], target[used])
        seconds, qnn = time.perf_counter() - begun, models["ZZ, RA 3"].neural_network
        # Its time is proportional to the rows, so a tenth of them is timed.
        gradient = 10 * best_time(lambda q=qnn, x=data[used[::10]]: q.backward(x, np.ones(32)), 1)
        errors = {
            key: np.mean(np.ravel(accelerate(model).predict(data[fresh])) != target[fresh])
            for key, model in table.models.items()
        }
        figures = (
            table.certificates[table.best].error_bound,
            errors[table.best],
            min(errors.values()),
        )
        yield (
            name,
            count,
            f"{seconds:.0f}",
            f"{gradient:.0f}",
            table.best,
            *(f"{v:.3f}" for v in figures),
        )


if __name__ == "__main__":
    header = ["Data", "Rows", "compare (s)", "One gradient (s)", "Pick", "Its bound"]
    print_table([*header, "Its fresh error", "Least fresh error"], rows())
