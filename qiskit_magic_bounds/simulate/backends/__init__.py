"""The pictures in which a circuit can be simulated, and the loops that run them.

``statevector`` and ``pauli_propagation`` each turn a circuit into a ``program`` of linear maps,
which ``engines`` runs one map at a time. ``compiled`` runs programs of rotations, and the sums of
products of ``tensor_network``, eight runs at a time. ``fused`` and ``density`` hold one long vector
for each run, and ``chain`` holds matrix product states, for kernels.
"""
