"""Remove fixed rotations that cancel, so that a transpiled Clifford gate is still seen as one.

Only ``model.reader`` calls it, through ``fixed_rotations.merge_fixed``. That merges rotations about
the same axis or qubit, and leaves longer runs with a Clifford product to ``clifford_runs``.
For a trained circuit it also calls ``fixed_rotations.return_strays``, which evens out the layers.
"""
