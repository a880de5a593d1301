"""The ``spectral`` bound, which uses the training data.

For a draw of the signs ``ε``, the signed sum of the model's values is ``Tr[O(θ)·A]``, with
``A = Σᵢ εᵢ·ρ(xᵢ)``. Several methods bound its supremum over the weights ``θ``, and the mean over
the draws bounds the Rademacher complexity.

The entry point is ``bound.spectral``, which runs the methods on the draws. They are in
``eigenvalues``, ``sectors``, ``cuts`` and ``relaxation``. ``methods`` has their interface, and
chooses among them.
"""
