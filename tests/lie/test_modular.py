import math
import subprocess
import sys

import numba
import numpy as np
import pytest

from qiskit_magic_bounds import lie_algebra
from qiskit_magic_bounds.common.budget import Budget
from qiskit_magic_bounds.lie import dimension
from qiskit_magic_bounds.lie.closure import (
    despite_rounding,
    jit,  # noqa: F401  (it registers the loops)
)
from qiskit_magic_bounds.lie.closure.commutator_table import CommutatorTable
from qiskit_magic_bounds.lie.closure.dense_loop import subtract_product
from qiskit_magic_bounds.lie.closure.exact import SparseClosure
from qiskit_magic_bounds.lie.closure.prime_field import PRIME, SECOND_PRIME, Residues
from qiskit_magic_bounds.pauli.strings import from_label
from tests.lie.families import bonds, chain, label, qaoa
from tests.lie.oracle import closure_dimension

GRAPH = [(0, 1), (0, 4), (0, 5), (1, 2), (1, 3), (2, 4)]


@numba.njit
def compiled_product(total, left, right, width, prime):
    subtract_product(total, left, right, width, prime)


@pytest.mark.parametrize("product", [subtract_product, compiled_product])
@pytest.mark.parametrize("prime", [PRIME, SECOND_PRIME])
@pytest.mark.parametrize("inner", [0, 1, 2, 5000])
def test_products_are_exact(product, prime, inner):
    rng = np.random.default_rng(inner)
    shapes = (4, 70), (4, inner), (inner, 70)
    total, left, right = (rng.integers(prime, size=shape, dtype=np.uint32) for shape in shapes)
    total[:, :3], left[:3].T[:], right[:, :3] = ([prime - 1, 1, 0],) * 3
    expected = total.astype(object)
    expected[:, :67] -= left.astype(object) @ right[:, :67].astype(object)
    product(total, left, right, 67, prime)
    assert (total == expected % prime).all()


@pytest.mark.parametrize("prime", [PRIME, SECOND_PRIME])
def test_each_prime_has_the_roots_of_unity(prime):
    assert all(prime % divisor for divisor in range(2, math.isqrt(prime) + 1))
    points = {Residues(prime).cos_sin(math.tau * step / 630) for step in range(630)}
    assert len(points) == 630
    assert Residues(prime).cos_sin(math.pi / 2) == (0, 1)


@pytest.mark.parametrize("budget", [3e9, None], ids=["plain", "compiled"])
def test_dense_closures_give_the_published_dimensions(budget):
    for generators, expected in (qaoa(6, GRAPH), 470), (bonds(6, chain(6), "XYZ"), 129):
        algebra = lie_algebra(generators, budget=budget)
        assert (algebra.lower, algebra.dimension) == (expected, expected)


def test_a_second_prime_parts_ideals_that_the_first_confuses(monkeypatch):
    """Each value of |Σ ±weight| gives one su(2), and two of those values are equal modulo p."""
    weights = [3, 50, 700, 11_000, 130_000, 1_700_000]
    weights.append(PRIME - sum(weights))
    monkeypatch.setattr(despite_rounding, "_LEAST", math.inf)  # which would find them all
    star = [{label(8, "X", 0): 1}, {label(8, "ZZ", 0, j): w for j, w in enumerate(weights, 1)}]
    assert lie_algebra(star).dimension == 3 * 2**6
    monkeypatch.setattr(dimension, "_CONFIRMED_FROM", math.inf)
    assert lie_algebra(star).dimension < 3 * 2**6


def test_a_report_closes_sums_without_numba():
    script = """
import sys
from qiskit.circuit.library import qaoa_ansatz
from qiskit.quantum_info import SparsePauliOp
from qiskit_magic_bounds import analyze
edges = [(0, 1), (1, 2), (2, 3), (1, 3), (3, 4)]
cost = SparsePauliOp.from_sparse_list([("ZZ", edge, 1) for edge in edges], 5)
algebra = analyze(qaoa_ansatz(cost, reps=2), inputs=()).dla
assert algebra.kind == "exact" and algebra.dimension > 128, algebra
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("breaks", [False, True])
def test_a_closure_in_stages_takes_in_the_generators_that_join_late(breaks):
    """The first ones conserve the number of ones. The last and longest may not."""
    pairs = [(0, 1), (1, 2), (0, 2)]
    sums = [{label(3, p, *pair): k for p in ("XX", "YY")} for pair in pairs for k in (1, 2)]
    sums += [{label(3, "Z", a): 1, label(3, "Z", b): k} for a, b in pairs for k in (2, 3)]
    sums.append({label(3, "ZZ", *pair): 1 for pair in pairs[:2]} | {"IIX" if breaks else "IIZ": 1})
    exact = [{from_label(string): value for string, value in own.items()} for own in sums]
    closure = SparseClosure(CommutatorTable(exact, exact, None, Budget(1e10)))
    *_, rank = closure.run(in_stages=True)
    assert rank == closure_dimension(sums) > closure_dimension(sums[:-1])
