"""Run the analyses inside Qiskit's transpiler.

Entry points:

- ``analyses``: the passes ``MagicNormAnalysis``, ``DLAAnalysis`` and ``RademacherReport``.
- ``diagnostics``: the passes ``DiagnosticsAnalysis`` and ``SimulationCostAnalysis``.
- ``transformations``: the passes ``RemoveDeadWeights`` and ``RoundToClifford``, which build on
  ``editing``, and ``MergeRotations``.
- ``plugin``: the ``magic_bounds`` stage plugins, which Qiskit loads by name.
"""
