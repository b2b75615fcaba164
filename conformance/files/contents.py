"""What a model holds, as the data that `inspect --json` prints and the other views are made from."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

from tensorproof.conformance.files.survey import Survey
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.gguf_values import MAX_ARRAY_ITEMS, Metadata, Value, plain
from tensorproof.reference.mapped import Reading
from tensorproof.reference.parts import Model

SCHEMA = 1
SHOWN_ITEMS = 8

Record = dict[str, Any]


def contents_of(found: Survey, whole_arrays: bool = False) -> Record:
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
        "tensors": tensors,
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
        for name, offset in sorted(part.reading.offsets.items(), key=lambda item: item[1]):
            tensor = part.reading.tensors[name]
            if model.tensors[name] is tensor:
                yield {
                    "name": name,
                    "dtype": tensor.dtype,
                    "shape": list(tensor.shape),
                    "elements": prod(tensor.shape),
                    "bytes": DTYPES[tensor.dtype].stored_bytes(tensor.shape),
                    "float32_bytes": 4 * prod(tensor.shape),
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
