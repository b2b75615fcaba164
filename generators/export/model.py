"""Writing a Llama-shaped model that loads and runs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from tensorproof.generators.export.llama import Llama, Weight
from tensorproof.generators.export.mixes import FILE_TYPE_KEY
from tensorproof.generators.export.packing import packed_tensors, scheme_config
from tensorproof.generators.export.plans import Storage, check_quantizable, shape_for, storage_for
from tensorproof.generators.export.staging import need_absent, need_empty, staged
from tensorproof.generators.export.tokenizer import gguf_tokenizer, tokenizer_files
from tensorproof.generators.export.weights import streamed_weight
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.gguf.reader import QUANTIZATION_KEY
from tensorproof.reference.gguf.splits import COUNT_KEY, NUMBER_KEY, TOTAL_KEY
from tensorproof.reference.gguf.writer import save_gguf
from tensorproof.reference.safetensors.shards import INDEX
from tensorproof.reference.safetensors.writer import save_safetensors
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.tensors import Streamed


def write_model(
    path: StrPath,
    *,
    format: str | None = None,
    dtype: str | None = None,
    scheme: str | None = None,
    size: int | str | None = None,
    layers: int | None = None,
    hidden: int | None = None,
    vocab: int | None = None,
    shards: int = 1,
    seed: int = 0,
    quantize: bool = False,
) -> Path:
    """Write into a new or empty folder, or to a new file whose name ends in .gguf or .safetensors.

    `dtype` may also be a mix of llama-quantize's, such as Q4_K_M. Block types hold random codes, or with
    `quantize` the weights of the F32 model of the same shape and seed.

    Returns what a loader opens: the folder, the file, or the first part of a split set. A wrong
    option raises `ValueError`, and a path that is taken `FileExistsError`. On any error nothing stays.
    """
    path = Path(path)
    storage = storage_for(path, format, dtype, scheme)
    llama = shape_for(storage, size, layers=layers, hidden=hidden, vocab=vocab)
    if quantize:
        check_quantizable(storage, llama)
    model = _Model(llama, storage, seed, quantize)
    extension = ".gguf" if storage.format == "gguf" else ".safetensors"
    is_file = path.suffix.lower() == extension
    if is_file and shards > 1 and storage.format != "gguf":
        raise ValueError("safetensors shards need an index; name a folder")
    folder, stem = (path.parent, path.stem) if is_file else (path, "model")
    weights = list(llama.weights())
    sizes = [storage.bytes_of(weight, llama) for weight in weights]
    groups = [weights[run] for run in _balanced(sizes, shards)]
    names = [f"{stem}-{number + 1:05}-of-{shards:05}{extension}" for number in range(shards)]
    names = names if shards > 1 else [path.name if is_file else stem + extension]
    if is_file:
        need_absent(folder / name for name in names)
    else:
        need_empty(folder)
    with staged(folder, round(sum(sizes))) as scratch:
        write = model.write_gguf if storage.format == "gguf" else model.write_safetensors
        write({scratch / name: group for name, group in zip(names, groups, strict=True)})
        if storage.format != "gguf" and not is_file:
            model.write_description(scratch)
    return folder / names[0] if is_file or storage.format == "gguf" else folder


def _balanced(sizes: Sequence[float], count: int) -> list[slice]:
    """Runs of about equal size, none of them empty."""
    if not 1 <= count <= len(sizes):
        raise ValueError(
            f"this model has {len(sizes):,} weights, so from 1 to that many shards, not {count:,}"
        )
    before, cuts = np.array([0, *accumulate(sizes)]), [0]
    for left in range(count, 1, -1):
        start = cuts[-1]
        goal = before[start] + (before[-1] - before[start]) / left
        cuts.append(start + 1 + int(abs(before[start + 1 : len(sizes) - left + 2] - goal).argmin()))
    return [slice(start, end) for start, end in zip(cuts, [*cuts[1:], len(sizes)], strict=True)]


def _write_json(path: Path, value: Any) -> None:
    path.write_bytes(json.dumps(value, indent=2).encode() + b"\n")


@dataclass(frozen=True)
class _Model:
    llama: Llama
    storage: Storage
    seed: int
    quantize: bool

    def _tensors(self, weights: list[Weight]) -> dict[str, Streamed]:
        tensors = {}
        for weight in weights:
            label, dtype = f"{self.seed} {weight.module}", self.storage.dtype_of(weight, self.llama)
            if self.storage.format == "gguf":
                head = self.llama.head_size * weight.is_rotated
                streamed = streamed_weight(weight, dtype, label, head, quantized=self.quantize)
                tensors[f"{weight.gguf_name}.weight"] = streamed
            elif self.storage.scheme and weight.kind == "linear":
                packed = packed_tensors(self.storage.scheme, weight.shape, label)
                tensors |= {f"{weight.module}.{name}": tensor for name, tensor in packed.items()}
            else:
                tensors[f"{weight.module}.weight"] = streamed_weight(weight, dtype, label)
        return tensors

    def write_gguf(self, files: dict[Path, list[Weight]]) -> None:
        metadata = self.llama.gguf_metadata() | gguf_tokenizer(self.llama.vocab)
        if self.storage.dtype.is_block:
            metadata[QUANTIZATION_KEY] = 2
        if self.storage.mix:
            metadata[FILE_TYPE_KEY] = np.uint32(self.storage.mix.file_type)
        whole = {COUNT_KEY: np.uint16(len(files)), TOTAL_KEY: np.int32(sum(map(len, files.values())))}
        for number, (path, weights) in enumerate(files.items()):
            split = {NUMBER_KEY: np.uint16(number), **whole} if len(files) > 1 else {}
            save_gguf(path, self._tensors(weights), split if number else metadata | split)

    def write_safetensors(self, files: dict[Path, list[Weight]]) -> None:
        is_mlx = (self.storage.scheme or "").startswith("mlx")
        homes, total = dict[str, str](), 0
        for path, weights in files.items():
            tensors = self._tensors(weights)
            save_safetensors(path, tensors, {"format": "mlx" if is_mlx else "pt"})
            homes |= dict.fromkeys(tensors, path.name)
            total += sum(DTYPES[it.dtype].stored_bytes(it.shape) for it in tensors.values())
        if len(files) > 1:
            _write_json(path.with_name(INDEX), {"metadata": {"total_size": total}, "weight_map": homes})

    def write_description(self, folder: Path) -> None:
        config = self.llama.config(str(self.storage.norm_dtype.array))
        config |= scheme_config(self.storage.scheme) if self.storage.scheme else {}
        for name, value in {"config.json": config, **tokenizer_files(self.llama.vocab)}.items():
            _write_json(folder / name, value)
