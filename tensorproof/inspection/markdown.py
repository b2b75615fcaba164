"""A model's contents as a Markdown page."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from tensorproof.conformance.core.markdown import escaped, table_lines
from tensorproof.inspection.contents import Record, totals_of
from tensorproof.inspection.layers import by_layer, meaning_of
from tensorproof.inspection.tables import (
    Table,
    models_table,
    overview,
    sections,
    share_of,
    skipped_table,
    tensor_table,
    title_in,
    totals_table,
)
from tensorproof.inspection.wording import one_line, rounded_count, rounded_size
from tensorproof.reference.text import counted


def markdown_lines(path: Path, models: Sequence[Record], skipped: Mapping[Path, str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    if len(models) == 1:
        yield from _model_lines(models[0], _title(models[0]["path"]), seen)
    else:
        yield from (f"# {escaped(_title(str(path)))}", "", *_table(models_table(path, models)))
        seen[_slug(_title(str(path)))] += 1
        for contents in models:
            yield from ("", *_model_lines(contents, title_in(path, contents["entry"]), seen))
    if skipped:
        yield from ("", "# Skipped", "", *_table(skipped_table(path, skipped)))


def _title(path: str) -> str:
    return one_line(PurePath(path).name or path)


def _model_lines(contents: Record, title: str, seen: Counter[str]) -> Iterator[str]:
    tables = {
        "Overview": Table(["Property", "Value"], list(overview(contents).items())),
        **sections(contents),
    }
    layers = by_layer(contents.get("tensors", []))
    totals = {name: totals_of(tensors) for name, tensors in layers.items()}
    if layers:
        tables["Layers"] = totals_table("Layer", totals, contents)
    headings = [*tables, *map(one_line, layers)]
    anchors = list(_anchors([title, "Contents", *headings], seen))[2:]
    yield from (f"# {escaped(title)}", "", "## Contents", "")
    for index, (heading, anchor) in enumerate(zip(headings, anchors, strict=True)):
        yield f"{'  ' * (index >= len(tables))}- [{escaped(heading)}](#{anchor})"
    for heading, table in tables.items():
        yield from ("", f"## {heading}", "", *_table(table))
    for name, tensors in layers.items():
        yield from ("", f"### {escaped(one_line(name))}", "", _layer_summary(totals[name], contents), "")
        yield from _table(_with_meanings(tensor_table(tensors, contents), contents))


def _slug(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")


def _anchors(headings: Iterable[str], seen: Counter[str]) -> Iterator[str]:
    """As GitHub makes them. `seen` counts the headings that the page has so far."""
    for anchor in map(_slug, headings):
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def _layer_summary(totals: Record, contents: Record) -> str:
    return (
        f"{counted(totals['tensors'], 'tensor')}, {rounded_count(totals['elements'])} elements, "
        f"{rounded_size(totals['bytes'])}: {share_of(totals['bytes'], contents)} of the stored bytes."
    )


def _with_meanings(table: Table, contents: Record) -> Table:
    if contents["format"] != "gguf":
        return table
    rows = [[name, meaning_of(name), *rest] for name, *rest in table.rows]
    return Table([table.headings[0], "Meaning", *table.headings[1:]], rows)


def _table(table: Table) -> list[str]:
    headings, *rows = ([_cell(text) for text in row] for row in (table.headings, *table.rows))
    return table_lines(headings, rows, table.right_aligned)


def _cell(text: str) -> str:
    # A shape is no link, and reads better without escapes.
    return text if re.fullmatch(r"\w*\[[0-9, ]*\]", text) and "_" not in text else escaped(text)
