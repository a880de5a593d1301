"""Watching a model while it trains.

Entry point: ``monitor.TrainingMonitor``. ``fit_hook`` gets the steps out of ``fit``, ``steps``
measures and keeps them, and ``migration`` opens the files that version 0.1 saved.
"""
