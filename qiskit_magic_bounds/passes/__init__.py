"""Run the analyses inside Qiskit's transpiler.

Entry points:

- ``analyses``: the passes ``MagicNormAnalysis``, ``DLAAnalysis`` and ``RademacherReport``.
- ``diagnostics``: the pass ``DiagnosticsAnalysis``.
- ``merge_rotations``: the transformation pass ``MergeRotations``.
- ``remove_dead_weights``: the transformation pass ``RemoveDeadWeights``.
- ``round_to_clifford``: the transformation pass ``RoundToClifford``. Both build on ``editing``.
- ``plugin``: the ``magic_bounds`` stage plugins, which Qiskit loads by name. They run the pass in
  ``attach_report``.
"""
