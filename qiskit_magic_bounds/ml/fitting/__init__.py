"""Training a model for a small guarantee.

``splits`` fixes which rows train and which certify. ``networks`` and ``torch_modules`` propose
trained candidates, and ``training`` is the fast trainer for networks.
"""
