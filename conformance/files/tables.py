"""A model's contents as tables of plain text, which the terminal and Markdown views both lay out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from tensorproof.conformance.files.contents import Record
from tensorproof.conformance.files.wording import (
    bits_text,
    one_line,
    percent,
    rounded_count,
    rounded_size,
    type_text,
    value_text,
)
from tensorproof.reference.text import counted

_NUMERIC = {"Tensors", "Elements", "Bytes", "As float32", "Offset", "Bits per weight", "Share", "Data start"}


@dataclass(frozen=True)
class Table:
    """No cell holds a control character."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def right_aligned(self) -> list[bool]:
        return [heading in _NUMERIC for heading in self.headings]


def overview(contents: Record) -> dict[str, str]:
    totals, files = contents["totals"], contents["files"]
    form = f"GGUF version {contents['version']}" if contents["version"] else contents["format"]
    alignment = f", alignment {contents['alignment']:,}" if contents["alignment"] else ""
    facts = {
        "Format": f"{form}, {contents['byte_order']}-endian{alignment}",
        "On disk": f"{_size(sum(it['bytes'] for it in files))} in {counted(len(files), 'file')}",
        "Tensors": f"{totals['tensors']:,}",
        "Elements": count_text(totals["elements"]),
        "Stored": _size(totals["bytes"]),
        "As float32": _size(totals["float32_bytes"]),
        "Bits per weight": bits_text(totals["bits_per_weight"]),
        "Saving": f"{percent(totals['saving'])} against float32" if totals["elements"] else "-",
    }
    if contents["errors"]:
        facts["Invalid"] = f"{counted(len(contents['errors']), 'error')}; this is only what could be read"
    return facts


def count_text(count: int) -> str:
    return f"{count:,} ({rounded_count(count)})" if count >= 1000 else str(count)


def _size(size: int) -> str:
    return counted(size, "byte") + (f" ({rounded_size(size)})" if size >= 1024 else "")


def share_of(size: int, contents: Record) -> str:
    return percent(size / contents["totals"]["bytes"] if contents["totals"]["bytes"] else None)


def totals_table(heading: str, groups: dict[str, Record], contents: Record) -> Table:
    """`Share` is of the stored bytes."""
    rows = [
        [
            one_line(name),
            f"{it['tensors']:,}",
            count_text(it["elements"]),
            f"{it['bytes']:,}",
            bits_text(it["bits_per_weight"]),
            share_of(it["bytes"], contents),
        ]
        for name, it in groups.items()
    ]
    return Table([heading, "Tensors", "Elements", "Bytes", "Bits per weight", "Share"], rows)


def sections(contents: Record) -> dict[str, Table]:
    """Those that have any rows, without the tensors."""
    files = [
        [_file_name(it["path"]), f"{it['bytes']:,}", f"{it['data_start']:,}"] for it in contents["files"]
    ]
    keys = [[one_line(key), type_text(it), value_text(it)] for key, it in contents["metadata"].items()]
    tables = {
        "Files": Table(["File", "Bytes", "Data start"], files if len(files) > 1 else []),
        "Dtypes": totals_table("Dtype", contents["totals"]["dtypes"], contents),
        "Metadata": Table(["Key", "Type", "Value"], keys),
    }
    return {title: table for title, table in tables.items() if table.rows}


def tensor_table(tensors: Sequence[Record], contents: Record) -> Table:
    is_set = len(contents["files"]) > 1
    numbers = ("elements", "bytes", "float32_bytes", "offset")
    rows = [
        [
            one_line(it["name"]),
            it["dtype"],
            str(it["shape"]),
            *(f"{it[number]:,}" for number in numbers),
            *([_file_name(it["file"])] if is_set else []),
        ]
        for it in tensors
    ]
    return Table(
        ["Name", "Dtype", "Shape", "Elements", "Bytes", "As float32", "Offset", *["File"] * is_set], rows
    )


def _file_name(path: str) -> str:
    return one_line(PurePath(path).name)
