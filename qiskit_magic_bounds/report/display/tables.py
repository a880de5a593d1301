"""Tables and paragraphs as terminal text and as HTML. No text in them is ever read as markup."""

from __future__ import annotations

import html
import io
from collections.abc import Sequence
from dataclasses import dataclass

WIDTH = 100


@dataclass(frozen=True)
class Table:
    """Rows of plain text under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Bullets:
    """A titled list."""

    title: str
    items: Sequence[str]


#: A string is a paragraph.
Section = str | Table | Bullets


class Printable:
    """A record that lays itself out for a terminal and for a notebook."""

    def _blocks(self) -> list[Section]:
        raise NotImplementedError

    def __str__(self) -> str:
        return to_text(self._blocks())

    def _repr_html_(self) -> str:
        return to_html(self._blocks())


def printable(text: str) -> str:
    r"""Spell out the control characters of ``text``, which a terminal would obey.

    >>> print(printable("θ\x1b[2J"))
    θ\x1b[2J
    """
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def to_text(blocks: Sequence[Section]) -> str:
    """Lay the sections out for a terminal."""
    from rich import box, table
    from rich.console import Console
    from rich.text import Text

    buffer = io.StringIO()
    console = Console(file=buffer, width=WIDTH, color_system=None, force_jupyter=False)
    for block in blocks:
        if isinstance(block, str):
            console.print(Text(printable(block)))
        elif isinstance(block, Bullets):
            console.print(Text(printable(block.title)))
            grid = table.Table.grid("", table.Column(overflow="fold"), padding=(0, 1))
            for item in block.items:
                grid.add_row("-", Text(printable(item)))
            console.print(grid)
        else:
            columns = (table.Column(Text(printable(h)), overflow="fold") for h in block.header)
            grid = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for row in block.rows:
                grid.add_row(*(Text(printable(cell)) for cell in row))
            console.print(grid)
        console.print()
    return "\n".join(line.rstrip() for line in buffer.getvalue().rstrip().splitlines())


def to_html(blocks: Sequence[Section]) -> str:
    """Lay the sections out for a notebook."""

    def tags(tag: str, texts: Sequence[str]) -> str:
        # Notebooks typeset whatever stands between two dollar signs in one piece of text.
        escaped = (html.escape(printable(t)).replace("$", "<span>$</span>") for t in texts)
        return "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in escaped)

    pieces = []
    for block in blocks:
        if isinstance(block, str):
            pieces.append(tags("p", [block]))
        elif isinstance(block, Bullets):
            pieces.append(f"{tags('p', [block.title])}<ul>{tags('li', block.items)}</ul>")
        else:
            head = f"<thead><tr>{tags('th', block.header)}</tr></thead>"
            body = "".join(f"<tr>{tags('td', row)}</tr>" for row in block.rows)
            pieces.append(f"<table>{head}<tbody>{body}</tbody></table>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'
