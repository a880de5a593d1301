"""An adapter for each kind of model, which gives its evidence, trains it and finds its circuit.

Entry point: ``kinds.adapt``, the one place that tells the kinds apart. To add a kind, write its
adapter in a file here, on the base in ``adapter``, and list it there.
"""
