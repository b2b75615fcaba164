"""A model's contents in aligned columns."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tensorproof.conformance.core.columns import aligned
from tensorproof.inspection.contents import Record
from tensorproof.inspection.tables import (
    Table,
    models_table,
    overview,
    sections,
    skipped_table,
    tensor_table,
)
from tensorproof.inspection.wording import one_line


def terminal_lines(path: Path, models: Sequence[Record], skipped: Mapping[Path, str]) -> Iterator[str]:
    if len(models) == 1:
        yield from _model_lines(models[0], models[0]["path"])
    else:
        yield from (one_line(f"{path}: {len(models):,} models"), "", *_aligned(models_table(path, models)))
        for contents in models:
            yield from ("", *_model_lines(contents, contents["entry"]))
    if skipped:
        yield from ("", *_aligned(skipped_table(path, skipped)))


def _model_lines(contents: Record, title: str) -> Iterator[str]:
    yield one_line(title)
    yield from (f"  {label:<15}  {fact}" for label, fact in overview(contents).items())
    tables = list(sections(contents).values())
    if contents.get("tensors"):
        tables.append(tensor_table(contents["tensors"], contents))
    for table in tables:
        yield ""
        yield from _aligned(table)


def _aligned(table: Table) -> Iterator[str]:
    return aligned([table.headings, *table.rows], table.right_aligned)
