"""Asking llama-quantize for its mixes.

python tests/scripts/llama_mixes.py PATH_OF_LLAMA_QUANTIZE RELEASE > tests/data/mixes.txt
"""

import re
import struct
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

import gguf
import numpy as np

from tensorproof.fixtures import write_model

# Layers and width. 256 divides only the feed-forward rows of 96 and 384, and no row of 160 and 32.
SHAPES = [
    (2, 256),
    (7, 256),
    (8, 256),
    (19, 256),
    (32, 256),
    (80, 256),
    (9, 96),
    (17, 160),
    (3, 384),
    (80, 32),
]
# Aliases, floats, and the one that is for experts.
NO_MIXES = ("Q3_K", "Q4_K", "Q5_K", "F16", "BF16", "F32", "MXFP4_MOE")
HEAD = """\
# What llama-quantize made of the F16 models of `tensorproof generate model`. llama_mixes.py wrote this.
# llama.cpp {release}. The first model was quantized and read with gguf-py. The others are dry runs.
# A mix has its general.file_type, and "imatrix" if it could not be made without an importance matrix.
# A line under it has LAYERSxWIDTH, the commonest type, and the others as ROLE=TYPE or ROLE=TYPE@LAYERS."""


def offered(llama_quantize):
    """The names in llama-quantize's help."""
    text = subprocess.run([llama_quantize, "--help"], capture_output=True, text=True).stdout
    return [name for name in re.findall(r"^ *\d+ +or +(\w+)", text, re.MULTILINE) if name not in NO_MIXES]


def write_importance(source):
    """An importance matrix of ones beside the model, in the older of llama.cpp's two formats."""
    matrices = [tensor for tensor in gguf.GGUFReader(source).tensors if len(tensor.shape) == 2]
    with source.with_suffix(".imatrix").open("wb") as file:
        file.write(struct.pack("<i", len(matrices)))
        for tensor in matrices:
            name, columns = tensor.name.encode(), int(tensor.shape[0])
            file.write(struct.pack(f"<i{len(name)}sii", len(name), name, 1, columns))
            file.write(np.ones(columns, "<f4").tobytes())


def source_model(folder, layers, hidden):
    path = write_model(folder / f"{layers}x{hidden}.gguf", dtype="F16", layers=layers, hidden=hidden)
    write_importance(path)
    return path


def _quantize(llama_quantize, source, with_importance, flags, words):
    importance = ["--imatrix", source.with_suffix(".imatrix")] * with_importance
    command = [llama_quantize, *flags, *importance, source, *words, "1"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)


def needs_importance(llama_quantize, source, name):
    return "will require an imatrix" in _quantize(llama_quantize, source, False, ["--dry-run"], [name]).stderr


def planned_types(llama_quantize, source, name, with_importance):
    """The type of each tensor in a dry run, or None if llama-quantize refuses the model."""
    done = _quantize(llama_quantize, source, with_importance, ["--dry-run"], [name])
    if done.returncode:
        return None
    lines = re.findall(
        r"^\[ *\d+/ *\d+\] (\S+) .* type = +(\w+),.*?(?:\((\w+)\))?$", done.stderr, re.MULTILINE
    )
    return {tensor: (after or before).upper() for tensor, before, after in lines}


def quantized(llama_quantize, source, name, with_importance):
    target = source.with_name(f"{name}.gguf")
    _quantize(llama_quantize, source, with_importance, [], [target, name]).check_returncode()
    return target


def types_in(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def file_type_in(path):
    field = gguf.GGUFReader(path).fields["general.file_type"]
    assert field.types == [gguf.GGUFValueType.UINT32]
    return field.contents()


def summary(types):
    """Every tensor's type in one line."""
    if types is None:
        return "refused"
    assert all(dtype == "F32" for name, dtype in types.items() if "norm" in name)
    places = defaultdict(lambda: defaultdict(list))
    for name, dtype in types.items():
        if "norm" not in name:
            *layer, role = name.removeprefix("blk.").removesuffix(".weight").split(".")
            places[role][dtype] += map(int, layer)
    counts = Counter(dtype for name, dtype in types.items() if "norm" not in name)
    usual = max(sorted(counts), key=counts.get)
    words = [
        f"{role}={dtype}" + (f"@{_runs(layers)}" if len(by_type) > 1 else "")
        for role, by_type in places.items()
        for dtype, layers in by_type.items()
        if dtype != usual
    ]
    return " ".join([usual, *sorted(words)])


def _runs(numbers):
    groups = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = [[number for _, number in group] for _, group in groups]
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def main(llama_quantize, release, folder):
    default, *others = (source_model(folder, *shape) for shape in SHAPES)
    print(HEAD.format(release=release))
    for name in offered(llama_quantize):
        with_importance = needs_importance(llama_quantize, default, name)
        made = quantized(llama_quantize, default, name, with_importance)
        print(f"\n{name} {file_type_in(made)}{' imatrix' * with_importance}")
        print(f"  {default.stem} {summary(types_in(made))}")
        for source in others:
            print(f"  {source.stem} {summary(planned_types(llama_quantize, source, name, with_importance))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*sys.argv[1:], Path(scratch))
