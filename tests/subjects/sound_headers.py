"""Sound readers of headers, which know no file's size and no table of types. Faults are planted by editing.

They list what a header says, repeats included, and share no code with the reference.
"""

import json
import math
import re
import struct

from tensorproof import Checkpoint, Declares, Tensor

DECLARES = Declares(header_only=True)
SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}


def need(condition):
    if not condition:
        raise ValueError("bad file")


def take(file, size):
    need(size < 2**25)
    need(len(data := file.read(size)) == size)
    return data


def number(file, code):
    return struct.unpack("<" + code, take(file, struct.calcsize(code)))[0]


def value(file, kind):
    if kind == 8:
        return take(file, number(file, "Q")).decode()
    if kind == 9:
        kind, count = number(file, "I"), number(file, "Q")
        need(kind <= 12)
        return [value(file, kind) for _ in range(count)]
    return number(file, SCALARS[kind])


def placed(dtype, shape, start, offset):
    return Tensor(dtype, shape, None, offset=start + offset)


def load_gguf(path):
    with open(path, "rb") as file:
        need(take(file, 4) == b"GGUF" and number(file, "I") in (2, 3))
        tensor_count, key_count = number(file, "Q"), number(file, "Q")
        metadata = [(value(file, 8), value(file, number(file, "I"))) for _ in range(key_count)]
        described = []
        for _ in range(tensor_count):
            name, extents = value(file, 8), [number(file, "Q") for _ in range(number(file, "I"))]
            described.append((name, extents[::-1], number(file, "I"), number(file, "Q")))
        end = file.tell()
    alignment = dict(metadata).get("general.alignment", 32)
    need(type(alignment) is int and alignment > 0 and alignment % 8 == 0)
    need(all(key for key, _ in metadata) and all(offset % alignment == 0 for *_, offset in described))
    start = end + -end % alignment
    tensors = [(name, placed(kind, shape, start, offset)) for name, shape, kind, offset in described]
    return Checkpoint(tensors, metadata)


def load_gguf_split(path):
    first = load_gguf(path)
    tensors, keys = first.tensors, dict(first.metadata)
    need(keys["split.no"] == 0)
    for index in range(1, count := keys["split.count"]):
        name, changed = re.subn(rf"-00001(-of-{count:05}\.gguf)$", rf"-{index + 1:05}\1", path.name)
        need(changed)
        part = load_gguf(path.with_name(name))
        need(dict(part.metadata)["split.no"] == index)
        tensors += part.tensors
    need(len(tensors) == keys["split.tensors.count"])
    return Checkpoint(tensors, first.metadata)


def naturals(items):
    need(type(items) is list and all(type(item) is int and item >= 0 for item in items))
    return items


def load_safetensors(path):
    with open(path, "rb") as file:
        length = number(file, "Q")
        members = json.loads(take(file, length).decode(), object_pairs_hook=tuple)
    need(type(members) is tuple)
    (metadata,) = [pairs for name, pairs in members if name == "__metadata__"] or [()]
    need(type(metadata) is tuple and all(type(text) is str for _, text in metadata))
    tensors = []
    for name, fields in members:
        if name != "__metadata__":
            need(len(entry := dict(fields)) == len(fields))
            dtype, shape = entry["dtype"], naturals(entry["shape"])
            begin, end = naturals(entry["data_offsets"])
            need(type(dtype) is str and begin <= end)
            if width := re.fullmatch(r"[A-Z]+(8|16|32|64)(_\w+)?", dtype.replace("BOOL", "U8")):
                need(math.prod(shape) * int(width[1]) == 8 * (end - begin))
            tensors.append((name, placed(dtype, shape, 8 + length, begin)))
    return Checkpoint(tensors, list(metadata))


def load_safetensors_dir(folder):
    if not (index := folder / "model.safetensors.index.json").exists():
        return load_safetensors(folder / "model.safetensors").tensors
    homes = sorted(set(json.loads(index.read_text())["weight_map"].values()))
    need(not any(home.startswith(("/", "..")) for home in homes))
    return [pair for home in homes for pair in load_safetensors(folder / home).tensors]
