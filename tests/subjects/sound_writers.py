"""Sound writers that share no code with the reference. Faults are planted by editing them."""

import json
import os
import struct

import numpy as np

from tensorproof import Tensor

NAMES = {
    "float32": "F32",
    "float16": "F16",
    "bfloat16": "BF16",
    "int8": "I8",
    "int64": "I64",
    "complex64": "C64",
}
GGML = {"F32": 0, "F16": 1, "Q4_0": 2, "I8": 24, "BF16": 30}
KINDS = ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "b1", "string", "array", "u8", "i8", "f8"]


def stored(tensor):
    if isinstance(tensor, Tensor):
        return tensor
    tensor = np.asarray(tensor)
    little = tensor.astype(tensor.dtype.newbyteorder("<"))
    return Tensor(NAMES[tensor.dtype.name], list(tensor.shape), little.tobytes("C"))


def put(path, parts):
    scratch = f"{path}.tmp"
    with open(scratch, "wb") as file:
        for part in parts:
            file.write(part)
    os.replace(scratch, path)


def save_safetensors(path, tensors, metadata):
    if "__metadata__" in tensors:
        raise ValueError("reserved")
    header, parts, end = {"__metadata__": metadata} if metadata else {}, [], 0
    for name, tensor in tensors.items():
        it = stored(tensor)
        header[name] = {"dtype": it.dtype, "shape": it.shape, "data_offsets": [end, end + len(it.data)]}
        if it.dtype == "Q4_0":
            raise ValueError("no such dtype")
        parts.append(it.data)
        end += len(it.data)
    text = json.dumps(header, ensure_ascii=False)
    length = len(text.encode())
    if length > 100_000_000:
        raise ValueError("no reader takes such a header")
    put(path, [struct.pack("<Q", length + -length % 8), text.encode(), b" " * (-length % 8), *parts])


def string(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def typed(value):
    if isinstance(value, str):
        return struct.pack("<I", 8) + string(value)
    if isinstance(value, list):
        items = [typed(item) for item in value]
        return (
            struct.pack("<I", 9)
            + items[0][:4]
            + struct.pack("<Q", len(items))
            + b"".join(it[4:] for it in items)
        )
    kind = KINDS.index(value.dtype.str[1:])
    return (
        struct.pack("<IIQ", 9, kind, len(value)) if value.ndim else struct.pack("<I", kind)
    ) + value.tobytes()


def save_gguf(path, tensors, metadata):
    alignment = int(metadata.get("general.alignment", 32))
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    header += b"".join(string(key) + typed(value) for key, value in metadata.items())
    data = b""
    for name, tensor in tensors.items():
        it = stored(tensor)
        extents = struct.pack(f"<I{len(it.shape)}Q", len(it.shape), *it.shape[::-1])
        header += string(name) + extents + struct.pack("<IQ", GGML[it.dtype], len(data))
        data += it.data + bytes(-len(it.data) % alignment)
    put(path, [header, bytes(-len(header) % alignment), data])
