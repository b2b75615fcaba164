"""Small models on disk, under any names."""

import json
import os

import numpy as np
from support.commands import run, strict_json

from tensorproof.generators.builders.gguf import Typed, file_of
from tensorproof.generators.builders.safetensors import named

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1234\n"


def put(path, data=None):
    """Without `data`, a valid model of one tensor, in the format that the name gives."""
    if data is None:
        is_gguf = ".gguf" in path.name.lower()
        data = (file_of(("w", "F32", (8,))) if is_gguf else named("w")).build()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def put_json(path, value):
    return put(path, json.dumps(value).encode())


def cut(path):
    path.write_bytes(path.read_bytes()[:-5])
    return path


def shards(folder, pattern, index=None, count=2):
    """`pattern` takes a shard's number and the count."""
    homes = {f"t{number}": pattern.format(number + 1, count) for number in range(count)}
    paths = [put(folder / home, named(name).build()) for name, home in homes.items()]
    if index:
        put_json(folder / index, {"metadata": {}, "weight_map": homes})
    return paths


def split(folder, pattern="m-{:05}-of-{:05}.gguf", count=2, type_numbers=()):
    """Each part has one F16 tensor, and one more of each of `type_numbers`."""
    paths = []
    for number in range(count):
        names = [f"t{number}", *(f"t{number}.{index}" for index in range(len(type_numbers)))]
        file = file_of(*((name, "F16", (16,)) for name in names)).with_keys(
            ("split.no", Typed("u16", number)),
            ("split.count", Typed("u16", count)),
            ("split.tensors.count", Typed("i32", count * len(names))),
        )
        paths.append(put(folder / pattern.format(number + 1, count), retyped(file, [1, *type_numbers])))
    return paths


def retyped(file, type_numbers):
    image = file.build()
    data = bytearray(image)
    for index, number in enumerate(type_numbers):
        start = image.fields[f"tensor[{index}].type"].start
        data[start : start + 4] = np.uint32(number).astype("<u4").tobytes()
    return bytes(data)


class Validation:
    """What `validate --json` says of a folder, by paths within it."""

    def __init__(self, folder, *options):
        done = run("validate", folder, "--json", *options)
        self.code, self.report = done.exit_code, strict_json(done.stdout)
        assert self.report["valid"] == (self.code == 0)

        def inside(path):
            return path.removeprefix(f"{folder}{os.sep}").replace(os.sep, "/")

        models = self.report["models"]
        self.valid = {inside(model["entry"]) for model in models if model["valid"]}
        self.errors = [error for model in models for error in model["errors"]]
        self.warnings = [warning["rule"] for model in models for warning in model["warnings"]]
        self.skipped = {inside(entry["path"]): entry["reason"] for entry in self.report["skipped"]}
        self.unreadable = {inside(entry["path"]): entry["message"] for entry in self.report["unreadable"]}

    @property
    def rules(self):
        return [error["rule"] for error in self.errors]
