"""Upper bounds on the Rademacher complexity, and the generalisation bounds that follow.

Each family of bounds takes a ``Problem`` and gives a ``Bound``, or raises ``NotApplicableError``
with the assumption that fails. The families do not import each other.

Entry points:

- ``catalogue``: ``THEOREMS``, every bound by name, and ``apply_theorem``.
- ``problem``: ``Problem`` and ``Bound``.
- ``sample_size``: ``PowerLaw``, ``Covering``, ``generalisation_gap`` and ``least_samples``.
- ``magic``: the bounds of Bu et al.
- ``covering``: ``ohno_covering``, Ohno's bound from the Lie algebra.
- ``certificates``: bounds on the error of one trained model, for ``ml``.

``orbit``, ``spectral``, ``fourier`` and ``parameter_covering`` are reached through the catalogue.
``shared`` holds what several of them use.
"""
