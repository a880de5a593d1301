"""The command ``magic-bounds``, which reports on circuits in QPY and OpenQASM files.

The entry point is ``command.main``. ``arguments`` parses the options, and ``files`` reads the
circuits, the data and the weights, with ``csv_table`` for tables of text.
"""

from qiskit_magic_bounds.cli.command import main

__all__ = ["main"]
