"""Sphinx settings. The manual builds without a network: ``sphinx-build -W docs docs/_build``."""

import inspect
from importlib import metadata
from typing import Any

from qiskit.transpiler.basepasses import BasePass
from sphinx.application import Sphinx

project = "qiskit-magic-bounds"
release = metadata.version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_numpy_docstring = False
napoleon_use_ivar = True

html_theme = "furo"
html_show_copyright = False


def _pass_signature(app: Sphinx, what: str, name: str, thing: Any, *_: Any) -> Any:
    """Show a pass's own arguments, which its metaclass hides."""
    if what != "class" or not issubclass(thing, BasePass):
        return None
    arguments = [*inspect.signature(thing.__init__).parameters.values()][1:]
    return str(inspect.Signature([a.replace(annotation=a.empty) for a in arguments])), None


def _untyped_property(app: Sphinx, what: str, *arguments: Any) -> None:
    """Keep Napoleon from taking the words before a colon for a property's type."""
    lines = arguments[-1]
    if what == "property" and lines:
        lines[0] = f": {lines[0]}"


def setup(app: Sphinx) -> None:
    """Attach the two corrections; the second has to run before Napoleon."""
    app.connect("autodoc-process-signature", _pass_signature)
    app.connect("autodoc-process-docstring", _untyped_property, priority=100)
