"""A sound safetensors loader that shares no code with the reference. Faults are planted by editing it."""

import json
import math
import struct

from tensorproof import Checkpoint, Tensor

BITS = {"F4": 4, "BOOL": 8, "U8": 8, "I8": 8, "F8_E4M3": 8, "F16": 16, "BF16": 16, "I16": 16}
BITS |= {"F32": 32, "I32": 32, "U32": 32, "F64": 64, "I64": 64, "U64": 64}


def need(condition):
    if not condition:
        raise ValueError("bad file")


def unique(pairs):
    need(len(dict(pairs)) == len(pairs))
    return dict(pairs)


def naturals(items):
    need(type(items) is list and all(type(item) is int and item >= 0 for item in items))
    return items


def load_safetensors(path):
    file = path.read_bytes()
    (length,) = struct.unpack("<Q", file[:8])
    need(length <= len(file) - 8)
    header = json.loads(file[8 : 8 + length].decode("utf-8"), object_pairs_hook=unique)
    metadata = header.pop("__metadata__", {})
    need(all(type(value) is str for value in metadata.values()))
    data = file[8 + length :]
    tensors, covered = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape = entry["dtype"], naturals(entry["shape"])
        begin, end = naturals(entry["data_offsets"])
        need(math.prod(shape) * BITS[dtype] == 8 * (end - begin))
        need(begin == covered)
        need(end <= len(data))
        covered = end
        tensors[name] = Tensor(dtype, shape, data[begin:end])
    need(covered >= len(data))
    return Checkpoint(tensors, metadata)
