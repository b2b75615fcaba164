"""Markdown tables, and boxes drawn in text."""

import re
from collections.abc import Iterable, Sequence


def plain(text: str) -> str:
    return re.sub(r"([\\|<*_`\[])", r"\\\1", text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    lines = [header, ["---"] * len(header), *rows]
    return [*(f"| {' | '.join(map(str, cells))} |" for cells in lines), ""]


def boxes(cells: Sequence[tuple[str, str, str]]) -> list[str]:
    """Each cell has a label over its left edge, and two lines inside."""
    widths = [max(map(len, cell)) + 2 for cell in cells]
    edge = "+" + "+".join("-" * width for width in widths) + "+"
    above, *inside = ([cell[line] for cell in cells] for line in range(3))
    labels = "".join(label.ljust(width + 1) for label, width in zip(above, widths, strict=True)).rstrip()
    rows = ["|" + "|".join(map(str.center, line, widths)) + "|" for line in inside]
    return ["```text", labels, edge, *rows, edge, "```", ""]
