"""Tables and lines for terminals and notebooks. Users' text stays text in both."""

import html
import unicodedata
from collections.abc import Sequence


def printable(text: str) -> str:
    """The text with control characters spelled out, so that none of it can steer a terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def _cells(text: str) -> int:
    return sum((unicodedata.east_asian_width(c) in "WF") + (not unicodedata.combining(c)) for c in text)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Aligned columns: those in `left` to the left, and the others to the right."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_cells, column)) for column in zip(*lines, strict=True)]

    def padded(i: int, cell: str) -> str:
        room = " " * (widths[i] - _cells(cell))
        return cell + room if i in left else room + cell

    return "\n".join("  ".join(padded(i, cell) for i, cell in enumerate(line)).rstrip() for line in lines)


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """The same table in HTML."""

    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ["left" if i in left else "right" for i in range(len(cells))]
        pairs = zip(sides, cells, strict=True)
        return "".join(
            f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>' for side, cell in pairs
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    return f"<table><thead><tr>{line('th', header)}</tr></thead><tbody>{body}</tbody></table>"
