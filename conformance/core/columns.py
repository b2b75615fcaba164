"""Rows of text in aligned columns, for a terminal."""

from collections.abc import Iterator, Sequence
from unicodedata import combining, east_asian_width

# A longer cell pushes only its own row out of line.
_WIDEST_COLUMN = 80


def aligned(rows: Sequence[Sequence[str]], right_aligned: Sequence[bool]) -> Iterator[str]:
    """Yield a line for each row. `right_aligned` has an item for each column."""
    widths = [_column_width(column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [_padded(*cell) for cell in zip(row, widths, right_aligned, strict=True)]
        yield "  ".join(cells).rstrip()


def _column_width(cells: Sequence[str]) -> int:
    return max((width for width in map(_width, cells) if width <= _WIDEST_COLUMN), default=0)


def _padded(cell: str, width: int, to_right: bool) -> str:
    gap = " " * (width - _width(cell))
    return gap + cell if to_right else cell + gap


def _width(text: str) -> int:
    """An accent takes no place of its own on a terminal, and an East Asian character takes two."""
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in text if not combining(char))
