"""Memory and time of `tensorproof dequantize` as one layer grows.

Run: python tests/scripts/bench_dequantize.py [SCHEME or DTYPE ...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tensorproof import Tensor, reference
from tensorproof.generators.contents import tensor
from tensorproof.generators.packed import PackedLayer, random_layer, write_checkpoint
from tensorproof.reference.packed import read_layer
from tensorproof.reference.packed.arrays import as_array, as_tensor

MIB = 2**20
INPUTS, TILE = 4096, 256
# A call that is refused does the imports first, so the growth is what the conversion itself takes.
_CHILD = """
import sys, time
import ml_dtypes
from tensorproof.cli import app
def peak():
    return 1024 * int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
app(["dequantize", "in", "out", "--dtype=none"], standalone_mode=False)
before, start = peak(), time.process_time()
code = app(sys.argv[1:], standalone_mode=False)
print(peak() - before, time.process_time() - start)
sys.exit(code)
"""


def write_model(folder, kind, decoded_mib):
    """One tensor, made of a repeated tile. Returns the path and the tile's values."""
    repeats = decoded_mib * MIB // (4 * TILE * INPUTS)
    if kind.isupper():
        tile, path = tensor(kind, (TILE, INPUTS), "tile"), folder / "model.gguf"
        whole = Tensor(kind, (repeats * TILE, INPUTS), tile.data * repeats)
        reference.save_gguf(path, {"a.weight": whole}, {"general.architecture": "llama"})
        return path, reference.dequantize(kind, tile.data).reshape(TILE, INPUTS)
    tile = random_layer(kind, (TILE, INPUTS))
    layer, arrays = read_layer(tile.tensors, tile.config), {}
    # The axis along which a tensor doubles is that of the outputs.
    for name, doubled in random_layer(kind, (2 * TILE, INPUTS)).tensors.items():
        single = as_array(tile.tensors[name])
        arrays[name] = np.tile(
            single, [repeats if n != m else 1 for n, m in zip(doubled.shape, single.shape, strict=True)]
        )
    if "weight_global_scale" in arrays:
        arrays["weight_global_scale"][...] = arrays["weight_global_scale"].flat[0]
    for name in (name for name in arrays if "quant_state" in name):
        shape = [*layer.shape[:-2], repeats * TILE, INPUTS]
        state = json.loads(bytes(tile.tensors[name].data)) | {"shape": shape}
        arrays[name] = np.frombuffer(json.dumps(state).encode(), np.uint8)
    write_checkpoint(
        folder, {"a": PackedLayer({name: as_tensor(it) for name, it in arrays.items()}, tile.config)}
    )
    first = {name: arrays[name] if name == "weight_global_scale" else it for name, it in tile.tensors.items()}
    return folder, reference.dequantize_packed(first, tile.config).reshape(TILE, INPUTS)


def measure(source, out, budget_mib):
    """The growth of peak resident memory in bytes, and the processor seconds. Linux only."""
    command = [sys.executable, "-c", _CHILD, "dequantize", source, out, f"--max-memory={budget_mib}M"]
    growth, seconds = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return int(growth), float(seconds)


if __name__ == "__main__":
    for kind in sys.argv[1:] or ("Q4_K", "nvfp4-modelopt", "fp8-block", "gptq-v1-int4", "awq-int4"):
        cells, first = [], None
        for size in (320, 640, 1280):
            with tempfile.TemporaryDirectory() as folder:
                source, _ = write_model(Path(folder), kind, size)
                growth, seconds = measure(source, os.devnull, 32)
            first = first or seconds
            cells.append(f"{size} MiB: +{growth / MIB:.1f} MiB, {seconds:.2f} s ({seconds / first:.2f}x)")
        print(f"{kind:15}", " | ".join(cells), flush=True)
