"""The private attributes of other libraries that this package relies on, a module for each library.

No other module touches them. If a release of a library drops one, the user gets a
``MagicBoundsError`` that names the installed version. ``pyproject.toml`` caps each library but
torch at the newest version that was tested.

Entry points: ``aer``, ``machine_learning``, ``qiskit_core``, ``scikit_learn`` and ``pytorch``.
"""
