"""Tables and lines for terminals and notebooks. Users' text stays text in both."""

import html
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple


def printable(text: str) -> str:
    """The text with control characters spelled out, so that none of it can steer a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def _cells(text: str) -> int:
    return sum((unicodedata.east_asian_width(c) in "WF") + (not unicodedata.combining(c)) for c in text)


class TextTable(NamedTuple):
    """Cells under a header, which may be empty. The columns in `left` hold words, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)

    def text(self) -> str:
        lines = [[printable(cell) for cell in row] for row in (self.header, *self.rows) if row]
        widths = [max(map(_cells, column)) for column in zip(*lines, strict=True)]

        def padded(i: int, cell: str) -> str:
            room = " " * (widths[i] - _cells(cell))
            return cell + room if i in self.left else room + cell

        return "\n".join("  ".join(map(padded, range(len(line)), line)).rstrip() for line in lines)

    def html(self) -> str:
        def cell(tag: str, i: int, text: str) -> str:
            side = "left" if i in self.left else "right"
            return f'<{tag} style="text-align:{side}">{html.escape(text)}</{tag}>'

        def line(tag: str, cells: Sequence[str]) -> str:
            return f"<tr>{''.join(cell(tag, i, text) for i, text in enumerate(cells))}</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"


# A table, a sentence, or sentences that stand one below another.
Paragraph = TextTable | str | Sequence[str]


def _lines(paragraph: str | Sequence[str]) -> list[str]:
    return list(filter(None, [paragraph] if isinstance(paragraph, str) else paragraph))


def as_text(paragraphs: Sequence[Paragraph]) -> str:
    texts = (
        p.text() if isinstance(p, TextTable) else "\n".join(map(printable, _lines(p))) for p in paragraphs
    )
    return "\n\n".join(filter(None, texts))


def as_html(paragraphs: Sequence[Paragraph]) -> str:
    body = "".join(
        p.html() if isinstance(p, TextTable) else "".join(f"<p>{html.escape(line)}</p>" for line in _lines(p))
        for p in paragraphs
    )
    # Notebooks typeset what lies between dollar signs, except inside these classes.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Printed(ABC):
    """A result that shows itself in a terminal and in a notebook."""

    @abstractmethod
    def paragraphs(self) -> Sequence[Paragraph]: ...

    def __repr__(self) -> str:
        return as_text(self.paragraphs())

    def _repr_html_(self) -> str:
        return as_html(self.paragraphs())
