"""Sound loaders of shards and split sets, a slicer, and a mapping loader. Faults are planted by editing."""

import json
import mmap
import re
import struct
from pathlib import PurePosixPath

import numpy as np
import sound_gguf
import sound_safetensors
from sound_safetensors import BITS, need

from tensorproof import Checkpoint, Tensor


def load_safetensors_dir(folder):
    index = folder / "model.safetensors.index.json"
    if not index.exists():
        return sound_safetensors.load_safetensors(folder / "model.safetensors").tensors
    homes = json.loads(index.read_text())["weight_map"]
    tensors = {}
    for home in sorted(set(homes.values())):
        need(".." not in PurePosixPath(home).parts)
        need(not home.startswith("/"))
        shard = sound_safetensors.load_safetensors(folder / home).tensors
        tensors |= {name: shard[name] for name in homes if homes[name] == home}
    return tensors


def load_gguf_split(path):
    first = sound_gguf.load_gguf(path)
    tensors, metadata, count = dict(first.tensors), first.metadata, first.metadata["split.count"]
    need(metadata["split.no"] == 0)
    for number in range(1, count):
        name, changed = re.subn(rf"-00001(-of-{count:05}\.gguf)$", rf"-{number + 1:05}\1", path.name)
        need(changed)
        part = sound_gguf.load_gguf(path.with_name(name))
        need(part.metadata["split.no"] == number)
        need(not tensors.keys() & part.tensors.keys())
        tensors |= part.tensors
    need(len(tensors) == metadata["split.tensors.count"])
    return Checkpoint(tensors, metadata)


def load_safetensors(path):
    """Only for valid files."""
    with open(path, "rb") as file:
        whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    (length,) = struct.unpack("<Q", whole[:8])
    header, data, tensors = json.loads(bytes(whole[8 : 8 + length])), whole[8 + length :], {}
    header.pop("__metadata__", None)
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        start, size = begin, end - begin
        tensors[name] = Tensor(entry["dtype"], entry["shape"], data[start : start + size])
    return tensors


def slice_safetensors(path, name, index):
    tensor = load_safetensors(path)[name]
    item = BITS[tensor.dtype] // 8
    part = np.frombuffer(tensor.data, f"u{item}").reshape(tensor.shape)[index]
    return Tensor(tensor.dtype, part.shape, part.tobytes())
