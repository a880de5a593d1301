"""Magic norms of lowered circuits, computed for one tensor factor at a time.

The entry point is ``norm_cache``: ``NormCache``, ``parts_of`` and ``require_unital``. The other
modules are internal to ``magic``. ``tensor_factors`` splits a circuit, and ``row_norms`` measures
each factor, from its transfer matrix or by the sums over paths of ``path_vector``.
"""
