"""Make the report on a circuit, print it, plot it and store it.

Entry points:

- ``analyze``: ``analyze`` and ``sweep`` for users, and ``build_report`` for the passes and ``ml``.
- ``report``: the ``Report`` that users receive and store. Its numbers are in ``results``.
- ``options``: ``Options``, the checked keywords of ``analyze``.
- ``cache``: ``CircuitFacts``, through which several reports on one circuit share work.
- ``display``: tables and plots.
"""
