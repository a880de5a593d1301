"""Magic norms, dynamical Lie algebras and Rademacher bounds for Qiskit circuits.

:func:`analyze` gives all three for one circuit, in a :class:`Report`. :func:`magic_norm` and
:func:`lie_algebra` give the first two alone, and :class:`RademacherReport` makes the report inside
a pass manager. ``qiskit_magic_bounds.ml`` checks, monitors and certifies the models of Qiskit
Machine Learning.

Every ``transpile`` imports this package for its plugin, so each name is loaded on first use. The
names are listed in ``__init__.pyi``.
"""

import ast
import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

__version__ = "0.3.0.dev0"


@cache
def _homes() -> dict[str, str]:
    """Give the module from which the stub imports each public name."""
    lines = ast.parse(pkgutil.get_data(__name__, "__init__.pyi")).body
    imports = [line for line in lines if isinstance(line, ast.ImportFrom)]
    return {alias.name: line.module for line in imports for alias in line.names}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return sorted(_homes())
    if name not in _homes():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_homes()[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), "__all__", *_homes()})
