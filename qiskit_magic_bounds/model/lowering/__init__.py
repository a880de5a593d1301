"""Lower Qiskit instructions into Clifford gates, Pauli rotations, evolutions and channels.

Entry points:

- ``flatten``: ``flatten``, which lowers a circuit and attaches its noise.
- ``aer_noise``: ``read_noise``, for an Aer ``NoiseModel``.
- ``channels``: ``transfer_matrix``, the Pauli transfer matrix of a channel.
- ``standard_gates``: ``ROTATIONS``, the standard gates as Pauli rotations.
- ``custom_gates``: the definitions of other gates, and ``aer_rewriting``.
"""
