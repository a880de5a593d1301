"""The bounds of Bu et al. (arXiv:2101.06154) on the Rademacher complexity, from magic norms.

Entry points:

- ``for_circuits``: ``magic`` and ``magic_search``, for a report.
- ``theorems``: the formulas, and ``magic_bound`` for layers that a user gives as channels.
"""
