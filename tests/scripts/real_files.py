"""Checks that `inspect` agrees with safetensors and gguf-py, and that `validate` finds no error.

PYTHONPATH=tests python tests/scripts/real_files.py FILE...
"""

import json
import sys
from pathlib import Path

import gguf
import safetensors
from support.commands import inspected, validated

GGUF_TYPES = {"bool": "BOOL", "string": "STRING", "array": "ARRAY"} | {
    f"{letter}{bits}": f"{word}{bits}"
    for letter, word in (("u", "UINT"), ("i", "INT"), ("f", "FLOAT"))
    for bits in (8, 16, 32, 64)
}


def check_gguf(path, shown):
    reader = gguf.GGUFReader(path)
    assert shown["version"] == reader.fields["GGUF.version"].contents()
    fields = ("name", "dtype", "shape", "elements", "bytes", "offset")
    assert [tuple(it[field] for field in fields) for it in shown["tensors"]] == [
        (it.name, it.tensor_type.name, it.shape.tolist()[::-1], it.n_elements, it.n_bytes, it.data_offset)
        for it in reader.tensors
    ]
    assert {
        key: ([GGUF_TYPES[it[kind]] for kind in ("type", "item_type") if kind in it], it["value"])
        for key, it in shown["metadata"].items()
    } == {
        key: ([kind.name for kind in it.types], it.contents())
        for key, it in reader.fields.items()
        if not key.startswith("GGUF.")
    }


def check_safetensors(path, shown):
    data = Path(path).read_bytes()
    assert {
        it["name"]: {
            "dtype": it["dtype"],
            "shape": it["shape"],
            "data": memoryview(data)[it["offset"] :][: it["bytes"]],
        }
        for it in shown["tensors"]
    } == dict(safetensors.deserialize(data))
    with safetensors.safe_open(path, "np") as file:
        assert {key: it["value"] for key, it in shown["metadata"].items()} == (file.metadata() or {})


def check(path):
    shown = inspected(path, "--json-array")
    (check_gguf if shown["format"] == "gguf" else check_safetensors)(path, shown)
    verdict = validated(path, "--data")
    assert verdict["errors"] == []
    return shown, verdict


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        contents, found = check(argument)
        counts = f"{len(contents['tensors'])} tensors, {len(contents['metadata'])} keys"
        print(
            f"agrees  {argument}: {counts}, warnings {json.dumps([it['rule'] for it in found['warnings']])}"
        )
