"""The error that the package raises for every input that it refuses."""

from qiskit.exceptions import QiskitError


class MagicBoundsError(QiskitError):
    """An input was refused. The message names the cause and the fix."""

    def __str__(self) -> str:
        return str(self.message)
