"""Writing GitHub-flavoured Markdown in which text stays text."""

import html
import re
from collections.abc import Iterable, Sequence

_MARKUP = re.compile(
    r"""
    [\\`*\[\]~\#$]
    | (?<![^\W_])_ | _(?![^\W_])    # An underscore inside a word means nothing.
    | :(?=//) | (?<=www)\. | @      # These start links on GitHub,
    | :(?=[a-z][\w+-]*:)            # and this an emoji.
    """,
    re.VERBOSE,
)


def escaped(line: str) -> str:
    """Return Markdown that shows this text, as a heading, a table's cell or the rest of a line."""
    return html.escape(_MARKUP.sub(r"\\\g<0>", line), quote=False)


def code_span(line: str) -> str:
    ticks, gap = _backticks(line, least=1), " " * ("`" in line)
    return f"{ticks}{gap}{line}{gap}{ticks}"


def code_block(text: str, language: str) -> str:
    ticks = _backticks(text, least=3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def table_lines(
    headings: Sequence[str], rows: Iterable[Sequence[str]], right_aligned: Sequence[bool] = ()
) -> list[str]:
    """Lay out cells that are Markdown already. Without `right_aligned`, all columns are to the left."""
    rules = ["--:" if to_right else "---" for to_right in right_aligned or [False] * len(headings)]
    return [_row(cells) for cells in (headings, rules, *rows)]


def _row(cells: Sequence[str]) -> str:
    # A pipe would end the cell, even within a code span.
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _backticks(text: str, least: int) -> str:
    """More of them than any run in the text has."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
