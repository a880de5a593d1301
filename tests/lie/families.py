"""Families of generators, as mappings from labels to coefficients."""

import itertools


def label(n, letters, *qubits):
    placed = dict(zip(qubits, letters, strict=True))
    return "".join(placed.get(qubit, "I") for qubit in reversed(range(n)))


def chain(n):
    return [(i, i + 1) for i in range(n - 1)]


def ring(n):
    return [*chain(n), (n - 1, 0)]


def complete(n):
    return list(itertools.combinations(range(n), 2))


def field(n, letter):
    return {label(n, letter, i): 1.0 for i in range(n)}


def qaoa(n, edges):
    return [field(n, "X"), {label(n, "ZZ", *edge): 1.0 for edge in edges}]


def free_qaoa(n, edges):
    return [string for terms in qaoa(n, edges) for string in terms]


def equivariant(n):
    return [*qaoa(n, complete(n)), field(n, "Y")]


def bonds(n, edges, letters):
    return [{label(n, 2 * letter, *edge): 1.0 for letter in letters} for edge in edges]


def random_sums(rng):
    """Small sums, half of them symmetric under a permutation of the qubits."""
    n = rng.randint(1, 3) if rng.random() < 0.9 else 4
    order = rng.sample(range(n), n) if n == 4 or rng.random() < 0.5 else list(range(n))
    sums = []
    for _ in range(rng.randint(1, 3 if n < 4 else 2)):
        terms = {}
        for _ in range(rng.randint(1, 3 if n < 4 else 1)):
            string, value = "".join(rng.choices("IIXYZ", k=n)), rng.choice([1, 1, -1, 2, 0.5])
            for _ in range(4):
                terms[string] = value
                string = "".join(string[j] for j in order)
        sums.append(terms)
    return sums
