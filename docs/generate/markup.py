"""Markdown tables, and boxes drawn in text."""

from collections.abc import Iterable, Sequence

from tensorproof.conformance.core.markdown import table_lines


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """A table of any values, and the blank line that ends it."""
    return [*table_lines(header, ([str(cell) for cell in row] for row in rows)), ""]


def boxes(cells: Sequence[tuple[str, str, str]]) -> list[str]:
    """Each cell has a label over its left edge, and two lines inside."""
    widths = [max(map(len, cell)) + 2 for cell in cells]
    edge = "+" + "+".join("-" * width for width in widths) + "+"
    above, *inside = ([cell[line] for cell in cells] for line in range(3))
    labels = "".join(label.ljust(width + 1) for label, width in zip(above, widths, strict=True)).rstrip()
    rows = ["|" + "|".join(map(str.center, line, widths)) + "|" for line in inside]
    return ["```text", labels, edge, *rows, edge, "```", ""]
