"""Slow closures on labels and exact fractions, which share no code with the package."""

from fractions import Fraction

_PRODUCTS = {"XY": ("Z", 1), "YZ": ("X", 1), "ZX": ("Y", 1)}
_PRODUCTS |= {pair[::-1]: (letter, 3) for pair, (letter, _) in _PRODUCTS.items()}
_PRODUCTS |= {a + a: ("I", 0) for a in "IXYZ"}
_PRODUCTS |= {pair: (a, 0) for a in "XYZ" for pair in (a + "I", "I" + a)}


def product(a, b):
    """Give the label of a·b, and the power of i in front of it."""
    letters = [_PRODUCTS[p + q] for p, q in zip(a, b, strict=True)]
    return "".join(letter for letter, _ in letters), sum(power for _, power in letters) % 4


def enumerate_strings(labels):
    """Give every label in the algebra that the labels generate."""
    generators = [label for label in dict.fromkeys(labels) if label.strip("I")]
    found, queue = set(generators), list(generators)
    for a in queue:
        for b in generators:
            label, power = product(a, b)
            if power % 2 and label not in found:
                found.add(label)
                queue.append(label)
    return found


def bracket(a, b):
    result = {}
    for p, x in a.items():
        for q, y in b.items():
            label, power = product(p, q)
            if power % 2:
                result[label] = result.get(label, 0) + (2 - power) * x * y
    return result


def closure_dimension(generators, seeds=None):
    """Give the dimension of the least space that holds the seeds and that the generators keep."""
    generators = [{p: Fraction(c) for p, c in g.items() if p.strip("I")} for g in generators]
    rows, queue = {}, []

    def add(vector):
        vector = {p: Fraction(c) for p, c in vector.items() if c}
        while vector:
            pivot = max(vector)
            scale = vector[pivot]
            if pivot not in rows:
                rows[pivot] = {p: c / scale for p, c in vector.items()}
                queue.append(rows[pivot])
                return
            for p, c in rows[pivot].items():
                vector[p] = vector.get(p, 0) - scale * c
            vector = {p: c for p, c in vector.items() if c}

    for seed in generators if seeds is None else seeds:
        add(seed)
    for element in queue:
        for generator in generators:
            add(bracket(generator, element))
    return len(rows)
