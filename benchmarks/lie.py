"""lie_algebra beside PauLie, fastdla and PennyLane, warm, with the conversion of inputs.

Run it under Python 3.12, with this package and benchmarks/requirements.txt installed.
"""

import contextlib
import functools
import math
import random
import resource
import sys
import time
from pathlib import Path
from unittest import mock

from qiskit.quantum_info import SparsePauliOp
from timing import best_time, print_table

from qiskit_magic_bounds import lie_algebra

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.lie.families import bonds, chain, complete, equivariant, field, free_qaoa, qaoa, ring


def ours(generators):
    if not isinstance(generators[0], str):
        generators = [SparsePauliOp.from_list(terms.items()) for terms in generators]
    algebra = lie_algebra(generators)
    assert algebra.kind == "exact"
    return algebra.dimension


def paulie(labels, _):
    from paulie import get_pauli_string

    return get_pauli_string(labels).get_dla_dim()


@functools.cache
def fastdla_loop():
    """Give its inner loop, which it would otherwise compile again on each call."""
    from fastdla._lie_closure_impl import sparse_numba

    return sparse_numba.get_update_loop(2**30)


def fastdla(sums, truth):
    """Stop it once it passes the true dimension, after which it can run for many minutes."""
    from fastdla import SparsePauliSum, lie_closure

    loop = fastdla_loop()

    def watched(*arrays):
        result = loop(*arrays)
        if len(arrays[-1]) - 1 > truth:
            raise OverflowError
        return result

    generators = [SparsePauliSum(list(terms), list(terms.values())) for terms in sums]
    target = "fastdla._lie_closure_impl.sparse_numba.get_update_loop"
    with mock.patch(target, return_value=watched), contextlib.suppress(OverflowError):
        return len(lie_closure(generators))
    return None


def pennylane(sums, _):
    from pennylane import lie_closure
    from pennylane.pauli import PauliSentence, PauliWord

    generators = [
        PauliSentence({PauliWord(dict(enumerate(label))): c for label, c in terms.items()})
        for terms in sums
    ]
    return len(lie_closure(generators, pauli=True))


def random_strings(n, count):
    rng = random.Random(n)
    return ["".join(rng.choices("IXYZ", k=n)) for _ in range(count)]


def random_qaoa(n, seed):
    """QAOA on a random connected graph."""
    rng = random.Random(seed)
    tree = [(rng.randrange(i), i) for i in range(1, n)]
    return qaoa(n, {*tree, *(edge for edge in complete(n) if rng.random() < 0.25)})


def timed(call, *arguments):
    """Give the result and the best time, running a slow call once only."""
    results = []
    seconds = best_time(lambda: results.append(call(*arguments)), seconds=1.0)
    return results[0] if len(set(results)) == 1 else None, seconds


def short(dimension):
    return dimension if dimension < 10**9 else f"2^{dimension.bit_length()}, about"


def compare(peer, cases):
    for name, generators in cases.items():
        size, own = timed(ours, generators)
        claim, other = timed(peer, generators, size)
        verdict = "yes" if claim == size else f"no: {short(claim) if claim else 'more, stopped'}"
        yield name, short(size), f"{own:.4f}", f"{other:.3f}", f"{other / own:.0f}x", verdict


def reach():
    """Run first, so that the peak of memory is ours alone."""
    for name, generators in {
        "Ising chain, 100": qaoa(100, chain(100)),
        "complete graph, 30": qaoa(30, complete(30)),
        "equivariant, 20": equivariant(20),
    }.items():
        start = time.perf_counter()
        size = ours(generators)
        seconds = time.perf_counter() - start
        yield name, size, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main():
    ours(bonds(6, chain(6), "XYZ"))  # compiles our kernel
    far = list(reach())
    strings = {f"Ising chain, {n}": free_qaoa(n, chain(n)) for n in (150, 400, 1000)}
    for n in (150, 400, 1000):
        strings[f"X, Y and ZZ, {n}"] = [*free_qaoa(n, chain(n)), *field(n, "Y")]
    for n, count in ((150, 150), (150, 450), (200, 600), (1000, 600)):
        strings[f"{count} random strings, {n}"] = random_strings(n, count)
    sums = {f"Heisenberg bonds, {n}": bonds(n, chain(n), "XYZ") for n in (6, 7)}
    sums |= {f"QAOA, random graph {seed}, 5": random_qaoa(5, seed) for seed in range(4)}
    sums |= {f"QAOA, random graph {seed}, 6": random_qaoa(6, seed) for seed in range(2)}
    sums |= {"Ising chain, 24": qaoa(24, chain(24)), "equivariant, 8": equivariant(8)}

    for peer, warm_up, cases in (
        (paulie, ["XI", "ZZ"], strings),
        (fastdla, qaoa(3, chain(3)), sums),
        (pennylane, qaoa(3, chain(3)), {"Ising ring, 20": qaoa(20, ring(20))}),
    ):
        peer(warm_up, math.inf)
        header = ["Generators, qubits", "Dimension", "Ours (s)", f"{peer.__name__} (s)"]
        print_table([*header, "Ratio", "Same answer"], compare(peer, cases))

    _, yardstick = timed(fastdla, qaoa(9, complete(9)), 102)
    print_table(
        ["Sums, qubits", "Dimension", "Ours (s)", "fastdla, complete graph, 9 (s)", "Peak (MB)"],
        ((name, size, f"{own:.2f}", f"{yardstick:.2f}", peak) for name, size, own, peak in far),
    )


if __name__ == "__main__":
    main()
