"""A model's contents in aligned columns."""

from collections.abc import Iterator
from unicodedata import combining, east_asian_width

from tensorproof.conformance.files.contents import Record
from tensorproof.conformance.files.tables import Table, overview, sections, tensor_table
from tensorproof.conformance.files.wording import one_line

# A longer cell pushes only its own row out of line.
_WIDEST_COLUMN = 80


def terminal_lines(contents: Record) -> Iterator[str]:
    yield one_line(contents["path"])
    yield from (f"  {label:<15}  {fact}" for label, fact in overview(contents).items())
    tables = list(sections(contents).values())
    if contents.get("tensors"):
        tables.append(tensor_table(contents["tensors"], contents))
    for table in tables:
        yield ""
        yield from _aligned(table)


def _aligned(table: Table) -> Iterator[str]:
    rows, sides = [table.headings, *table.rows], table.right_aligned
    widths = [
        max(it for it in map(_width, column) if it <= _WIDEST_COLUMN) for column in zip(*rows, strict=True)
    ]
    for row in rows:
        cells = [_padded(*cell) for cell in zip(row, widths, sides, strict=True)]
        yield "  ".join(cells).rstrip()


def _padded(cell: str, width: int, to_right: bool) -> str:
    gap = " " * (width - _width(cell))
    return gap + cell if to_right else cell + gap


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)
