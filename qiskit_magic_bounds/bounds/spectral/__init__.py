"""The ``spectral`` bound: a bound on the supremum for each draw of the signs, averaged."""
