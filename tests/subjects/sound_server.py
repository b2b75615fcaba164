"""The reference as a program, from docs/programs.md. `python sound_server.py FAULT` plants a fault.

With NAME=VALUE words after that, it makes one call and exits.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np

from tensorproof import Tensor, reference
from tensorproof.generators.bench.inputs import COLUMNS, TILE_ROWS
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.arrays import as_array

FAULT = sys.argv[1]
TIMES = {"no-time": "", "in-ms": "250", "fixed-time": 2**-12}
HELD, LAYERS = [], {}


def untagged(value):
    if isinstance(value, dict):
        return int(value["$int"]) if "$int" in value else float(value["$float"])
    return [untagged(item) for item in value] if isinstance(value, list) else value


def typed(entry):
    kind, value = entry["type"], entry["value"]
    if kind in ("string", "array"):
        return value if kind == "string" else [typed(item) for item in value]
    kind = "i64" if FAULT == "wide" and kind == "u8" else kind
    return np.array(untagged(value), bool if kind == "bool" else f"{kind[0]}{int(kind[1:]) // 8}")[()]


def save(hook, file, out):
    if FAULT == "copies":
        shutil.copy(Path(file, "index.json"), out)
        return
    index = json.loads(Path(file, "index.json").read_bytes())
    tensors = {}
    for name, entry in index["tensors"].items():
        assert hook == "save_safetensors" or entry["type"] == DTYPES[entry["dtype"]].ggml_id
        tensors[name] = Tensor(entry["dtype"], entry["shape"], Path(file, entry["file"]).read_bytes())
    metadata = index.get("metadata")
    if hook == "save_gguf":
        metadata = {key: typed(entry) for key, entry in metadata.items()}
    getattr(reference, hook)(out, tensors, metadata)


def load(hook, file, out, name=None, index=None):
    if FAULT == "leaks":
        HELD.append(os.open(file, os.O_RDONLY))
    if name:
        parts = tuple(slice(*part) if isinstance(part, list) else part for part in index)
        tensors = {name: reference.slice_safetensors(file, name, parts)}
    else:
        tensors = getattr(reference, hook)(file).tensors
    entries = {}
    for number, (key, tensor) in enumerate(tensors.items()):
        Path(out, str(number)).write_bytes(tensor.data)
        entries[key] = {"dtype": tensor.dtype, "shape": tensor.shape, "file": str(number)}
    Path(out, "index.json").write_text(json.dumps({"tensors": entries}))


def layer_in(file):
    layer = reference.load_safetensors(file)
    tensors = {name: as_array(tensor) for name, tensor in layer.tensors.items()}
    return tensors, json.loads(layer.metadata["config"])


def compute(hook, file, out, dtype=None, rows=None, x=None, batch=None):
    if hook == "dequantize_packed":
        values = reference.dequantize_packed(*layer_in(file))
    elif hook == "dequantize":
        values = reference.dequantize(dtype, np.fromfile(file, "u1").reshape(rows, -1))
        if FAULT == "wrong-when-large" and values.shape == (TILE_ROWS, COLUMNS):
            values[-1, -1] += 1
    else:
        if file not in LAYERS:
            LAYERS[file] = reference.linear_packed(*layer_in(file))
        values = LAYERS[next(reversed(LAYERS)) if FAULT == "last-layer" else file](
            np.fromfile(x, "<f4").reshape(batch, -1)
        )
    np.asarray(values * (FAULT != "zeros"), "<f4").tofile(out)


def call(hook, **members):
    try:
        {"save": save, "load": load, "slice": load}.get(hook.split("_")[0], compute)(hook, **members)
    except ValueError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if sys.argv[2:]:
    sys.exit(call(**dict(word.split("=", 1) for word in sys.argv[2:])))
for line in sys.stdin:
    start = time.perf_counter()
    code = call(**json.loads(line))
    seconds = time.perf_counter() - start
    print("tensorproof", code, TIMES.get(FAULT, seconds), flush=True)
