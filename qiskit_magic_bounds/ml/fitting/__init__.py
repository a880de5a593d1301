"""Training a model for a small guarantee.

``splits`` fixes which rows train and which certify. ``networks`` and ``torch_modules`` train a copy
of a model on some rows, and never see the others.
"""
