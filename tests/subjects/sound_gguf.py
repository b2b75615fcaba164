"""A sound GGUF loader that shares no code with the reference. Faults are planted by editing it."""

import math
import struct

from tensorproof import Checkpoint, Tensor

SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
TYPES = {0: ("F32", 1, 4), 1: ("F16", 1, 2), 8: ("Q8_0", 32, 34), 9: ("Q8_1", 32, 36), 12: ("Q4_K", 256, 144)}
TYPES |= {24: ("I8", 1, 1), 27: ("I64", 1, 8), 30: ("BF16", 1, 2)}


def need(condition):
    if not condition:
        raise ValueError("bad file")


class Reader:
    def __init__(self, file):
        self.file, self.at = file, 0

    def take(self, size):
        need(self.at + size <= len(self.file))
        self.at += size
        return self.file[self.at - size : self.at]

    def number(self, code):
        return struct.unpack("<" + code, self.take(struct.calcsize(code)))[0]

    def string(self):
        return self.take(self.number("Q")).decode("utf-8")

    def value(self, kind):
        if kind == 8:
            return self.string()
        if kind == 9:
            kind, count = self.number("I"), self.number("Q")
            need(kind <= 12 and count <= len(self.file))
            return [self.value(kind) for _ in range(count)]
        return self.number(SCALARS[kind])


def load_gguf(path):
    reader = Reader(path.read_bytes())
    need(reader.take(4) == b"GGUF")
    need(reader.number("I") in (2, 3))
    tensor_count, key_count = reader.number("Q"), reader.number("Q")
    metadata, described, tensors = {}, [], {}
    for _ in range(key_count):
        key = reader.string()
        need(key and key not in metadata)
        metadata[key] = reader.value(reader.number("I"))
    alignment = metadata.get("general.alignment", 32)
    need(type(alignment) is int and alignment > 0 and alignment % 8 == 0)
    for _ in range(tensor_count):
        name = reader.string()
        extents = [reader.number("Q") for _ in range(reader.number("I"))]
        described.append((name, extents, TYPES[reader.number("I")], reader.number("Q")))
    start = reader.at + -reader.at % alignment
    for name, extents, (dtype, block, block_bytes), offset in described:
        need(name not in tensors)
        need(math.prod(extents[:1]) % block == 0)
        need(offset % alignment == 0)
        size = math.prod(extents) // block * block_bytes
        need(start + offset + size <= len(reader.file))
        tensors[name] = Tensor(dtype, extents[::-1], reader.file[start + offset : start + offset + size])
    return Checkpoint(tensors, metadata)
