"""A model's contents as tables of plain text, which the terminal and Markdown views both lay out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from tensorproof.inspection.contents import Record
from tensorproof.inspection.wording import (
    bits_text,
    one_line,
    percent,
    rounded_count,
    rounded_size,
    type_text,
    value_text,
)
from tensorproof.reference.text import counted

_NUMERIC = {
    "Tensors",
    "Elements",
    "Bytes",
    "As float32",
    "Offset",
    "Bits per weight",
    "Share",
    "Data start",
    "Layers",
    "Parameters",
    "Bits per element",
}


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
    if contents["packing"]:
        facts |= _packed_facts(contents["packing"], totals["bytes"])
    if unknown := contents["unknown_types"]:
        tensors = counted(sum(unknown.values()), "tensor")
        facts["Unknown types"] = (
            f"{', '.join(unknown)} in {tensors}, whose bytes are counted with any padding"
        )
    if contents["errors"]:
        facts["Invalid"] = f"{counted(len(contents['errors']), 'error')}; this is only what could be read"
    return facts


def _packed_facts(packing: Record, size: int) -> dict[str, str]:
    """These replace the figures that take each stored element for a weight."""
    parameters = packing["parameters"]
    if not packing["understood"]:
        unknown = dict.fromkeys(("As float32", "Bits per weight", "Saving", "Parameters"), "unknown")
        return {**unknown, "Packing": one_line(f"not understood: {packing['reason']}")}
    return {
        "As float32": _size(4 * parameters),
        "Bits per weight": bits_text(packing["bits_per_weight"]),
        "Saving": f"{percent(1 - size / (4 * parameters))} against float32" if parameters else "-",
        "Parameters": count_text(parameters),
        "Packing": one_line(", ".join(packing["schemes"])),
    }


def models_table(folder: Path, models: Sequence[Record]) -> Table:
    """One row for each model. There is no total, as they may be copies of one another."""
    rows = []
    for contents in models:
        facts = overview(contents)
        rows.append(
            [
                title_in(folder, contents["entry"]),
                contents["format"] + (", invalid" if contents["errors"] else ""),
                facts["Tensors"],
                facts.get("Parameters", facts["Elements"]),
                f"{contents['totals']['bytes']:,}",
                facts["Bits per weight"],
            ]
        )
    return Table(["Model", "Format", "Tensors", "Parameters", "Bytes", "Bits per weight"], rows)


def skipped_table(folder: Path, skipped: Mapping[Path, str]) -> Table:
    rows = [[title_in(folder, path), one_line(reason)] for path, reason in skipped.items()]
    return Table(["Skipped", "Reason"], rows)


def title_in(folder: Path, path: Path | str) -> str:
    path = Path(path)
    return one_line(str(path.relative_to(folder) if path.is_relative_to(folder) else path))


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
    bits = "Bits per element" if contents["packing"] else "Bits per weight"
    return Table([heading, "Tensors", "Elements", "Bytes", bits, "Share"], rows)


def _schemes_table(contents: Record) -> Table:
    rows = [
        [
            one_line(
                scheme if counts["layouts"] == [scheme] else f"{scheme} ({', '.join(counts['layouts'])})"
            ),
            f"{counts['layers']:,}",
            count_text(counts["parameters"]),
            f"{counts['bytes']:,}",
            bits_text(counts["bits_per_weight"]),
            share_of(counts["bytes"], contents),
        ]
        for scheme, counts in (contents["packing"] or {}).get("schemes", {}).items()
    ]
    return Table(["Scheme", "Layers", "Parameters", "Bytes", "Bits per weight", "Share"], rows)


def sections(contents: Record) -> dict[str, Table]:
    """Those that have any rows, without the tensors."""
    files = [
        [_file_name(it["path"]), f"{it['bytes']:,}", f"{it['data_start']:,}"] for it in contents["files"]
    ]
    keys = [[one_line(key), type_text(it), value_text(it)] for key, it in contents["metadata"].items()]
    tables = {
        "Files": Table(["File", "Bytes", "Data start"], files if len(files) > 1 else []),
        "Schemes": _schemes_table(contents),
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
