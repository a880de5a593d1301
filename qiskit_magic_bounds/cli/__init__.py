"""The command ``magic-bounds``."""

from qiskit_magic_bounds.cli.command import main

__all__ = ["main"]
