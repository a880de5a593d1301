"""Magic norms, dynamical Lie algebras and Rademacher bounds for Qiskit circuits.

Every ``transpile`` imports this package for its plugin, so each name is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiskit_magic_bounds.errors import MagicBoundsError as MagicBoundsError
    from qiskit_magic_bounds.quantity import Quantity as Quantity

_HOMES = {
    "MagicBoundsError": "errors",
    "Quantity": "quantity",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
