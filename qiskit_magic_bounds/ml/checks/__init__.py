"""Checks on a model before it is trained.

Entry points: ``check_qnn.check_qnn``, and ``records`` for what it returns. ``fit_trial`` and
``torch_trial`` train a copy for a few steps, and find what fails. The other tests look for faults
that training hides. ``messages`` has the text of the findings.
"""
