"""What a model holds, as the data that `inspect --json` prints and the other views are made from."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from tensorproof.inspection.packing import packing_of
from tensorproof.inspection.survey import Survey
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.gguf.values import MAX_ARRAY_ITEMS, Metadata, Value, plain
from tensorproof.reference.storage.mapped import Reading
from tensorproof.reference.storage.parts import Model, Part

SCHEMA = 1
SHOWN_ITEMS = 8

Record = dict[str, Any]


def contents_of(found: Survey, whole_arrays: bool, with_tensors: bool) -> Record:
    model = found.model
    assert model
    first = model.parts[0].reading
    tensors = list(_tensors(model))
    by_dtype: dict[str, list[Record]] = {}
    for tensor in tensors:
        by_dtype.setdefault(tensor["dtype"], []).append(tensor)
    dtypes = sorted(
        ((name, totals_of(its)) for name, its in by_dtype.items()), key=lambda it: -it[1]["bytes"]
    )
    return {
        "schema": SCHEMA,
        "path": str(found.path),
        "format": model.format,
        "version": first.version,
        "byte_order": first.byteorder,
        "alignment": first.alignment,
        "files": [
            {"path": str(part.path), "bytes": len(part.file), "data_start": part.reading.data_start}
            for part in model.parts
        ],
        "errors": [problem.as_json() for problem in found.errors],
        "totals": {**totals_of(tensors), "dtypes": dict(dtypes)},
        "metadata": _metadata(first, MAX_ARRAY_ITEMS if whole_arrays else SHOWN_ITEMS),
        **({"tensors": tensors} if with_tensors else {}),
        "entry": str(found.source.entry),
        "packing": packing_of(found),
        "unknown_types": dict(Counter(tensor["dtype"] for tensor in tensors if "type_number" in tensor)),
    }


def totals_of(tensors: Sequence[Record]) -> Record:
    elements, size = sum(it["elements"] for it in tensors), sum(it["bytes"] for it in tensors)
    return {
        "tensors": len(tensors),
        "elements": elements,
        "bytes": size,
        "float32_bytes": 4 * elements,
        "bits_per_weight": 8 * size / elements if elements else None,
        "saving": (4 * elements - size) / (4 * elements) if elements else None,
    }


def _tensors(model: Model) -> Iterator[Record]:
    for part in model.parts:
        known = (
            _record(
                part,
                name,
                tensor.dtype,
                tensor.shape,
                size=DTYPES[tensor.dtype].stored_bytes(tensor.shape),
                offset=part.reading.offsets[name],
            )
            for name, tensor in part.reading.tensors.items()
            if model.tensors[name] is tensor
        )
        yield from sorted([*known, *_foreign_tensors(part)], key=lambda record: record["offset"])


def _foreign_tensors(part: Part) -> Iterator[Record]:
    """Their sizes are unknown, so each gets the bytes up to the next tensor, or to the file's end."""
    reading, size = part.reading, len(part.file)
    starts = [reading.data_start + tensor.offset for tensor in reading.foreign]
    ends = sorted(start for start in (*starts, *reading.offsets.values(), size) if start <= size)
    for tensor, start in zip(reading.foreign, starts, strict=True):
        room = ends[bisect_right(ends, start)] - start if start < size and all(tensor.shape) else 0
        record = _record(
            part, tensor.name, f"type {tensor.type_number}", tensor.shape, size=room, offset=start
        )
        yield {**record, "type_number": tensor.type_number}


def _record(part: Part, name: str, dtype: str, shape: Sequence[int], size: int, offset: int) -> Record:
    return {
        "name": name,
        "dtype": dtype,
        "shape": list(shape),
        "elements": prod(shape),
        "bytes": size,
        "float32_bytes": 4 * prod(shape),
        "offset": offset,
        "file": str(part.path),
    }


def _metadata(reading: Reading, limit: int) -> dict[str, Record]:
    metadata = reading.metadata
    if not isinstance(metadata, Metadata):
        return {key: {"type": "string", "value": value} for key, value in metadata.items()}
    return {
        key: {**_type_of(value, limit), "value": plain(metadata.cursor, value, limit)}
        for key, value in metadata.stored.items()
    }


def _type_of(value: Value, limit: int) -> Record:
    if value.count is None:
        return {"type": value.type}
    return {
        "type": "array",
        "item_type": value.type,
        "length": value.count,
        "shortened": _exceeds(value, limit),
    }


def _exceeds(value: Value, limit: int) -> bool:
    return (value.count or 0) > limit or (
        value.type == "array" and any(_exceeds(it, limit) for it in value.parts)
    )
