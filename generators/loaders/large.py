"""The `-m large` cases for loaders: offsets and sizes past 32 bits, and the limits of headers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, ClassVar

from tensorproof.generators.builders.gguf import ARCHITECTURE, SPEC, GgufFile, Typed
from tensorproof.generators.builders.safetensors import FORMAT, LIBRARY, SafetensorsFile
from tensorproof.generators.builders.tree import Sparse, Tree
from tensorproof.generators.cases import (
    GGUF,
    SAFETENSORS,
    SHARDS,
    SPLITS,
    Format,
    LoaderCase,
    Verdict,
    register,
)
from tensorproof.generators.contents import tensor
from tensorproof.generators.loaders import shards, splits
from tensorproof.generators.loaders.sparse import Marked, marked, sparse_gguf, sparse_safetensors
from tensorproof.reference.gguf.splits import part_name
from tensorproof.reference.safetensors.header import MAX_HEADER_BYTES, PREFIX
from tensorproof.reference.safetensors.shards import INDEX
from tensorproof.reference.tensors import Tensor

GIB, MIB = 2**30, 2**20
Tensors = dict[str, Marked]
Large = tuple[Tree, Tensors]
_SMALL = (2, 512)


@dataclass(frozen=True, kw_only=True)
class LargeCase(LoaderCase):
    """`dtype` is that of its tensors."""

    family: ClassVar[str] = "large"
    make: Callable[[], Large]
    dtype: str = "F32"

    @property
    def dtype_name(self) -> str:
        return self.dtype

    @property
    def marker(self) -> str:
        return "large"


def _add(case_id: str, verdict: Verdict, authority: str, summary: str, make: Any, **details: Any) -> None:
    twin = None if verdict.is_valid else f"{case_id.partition('.')[0]}.basic"
    register(
        LargeCase(
            id=case_id, verdict=verdict, authority=authority, summary=summary, make=make, twin=twin, **details
        )
    )


def _across(gibibytes: int) -> Tensors:
    """A small tensor lies across each multiple of 1 GiB, counted from the file's start or the data's."""
    shapes: dict[str, tuple[int, ...]] = {"first": (4, 1024)}
    for number in range(1, gibibytes + 1):
        shapes |= {f"filler{number}": (GIB // 4096 - 8, 1024), f"across{number}": (8, 1024)}
    return {name: marked(name, "F32", shape) for name, shape in (shapes | {"last": _SMALL}).items()}


def _one_huge(dtype: str, rows: int) -> Tensors:
    return {"huge": marked("huge", dtype, (rows, 2**16)), "last": marked("last", "F32", _SMALL)}


def _single(container: Format, make: Callable[[], Tensors]) -> Large:
    name, tensors = f"large.{container.name}", make()
    return Tree({name: (sparse_gguf if container is GGUF else sparse_safetensors)(tensors)}, name), tensors


def _sharded(parts: Mapping[str, Tensors], note: str = "") -> Large:
    tensors = {name: it for part in parts.values() for name, it in part.items()}
    homes = {name: home for home, part in parts.items() for name in part}
    index = shards.index_of(homes, sum(it.size for it in tensors.values()), note=note or None)
    files: dict[str, bytes | Sparse] = {home: sparse_safetensors(part) for home, part in parts.items()}
    return Tree({f"model/{name}": it for name, it in (files | {INDEX: index}).items()}, "model"), tensors


def _small(name: str = "a") -> Tensors:
    return {name: marked(name, "F32", _SMALL)}


def _experts() -> Tensors:
    names = [
        f"model.layers.{layer}.mlp.experts.{expert}.{part}_proj.weight"
        for layer, expert, part in product(range(48), range(128), ("gate", "up", "down"))
    ]
    data = tensor("F32", (len(names),), "experts").data
    return {name: Marked("F32", (1,), {0: data[4 * at : 4 * at + 4]}) for at, name in enumerate(names)}


def _split() -> Large:
    first, second = _small(), _across(4)
    keys = [splits.split_keys(number, 2, len(first | second)) for number in (0, 1)]
    parts = sparse_gguf(first, [ARCHITECTURE, *keys[0]]), sparse_gguf(second, keys[1])
    return Tree(
        {part_name("m", number, 2): it for number, it in enumerate(parts)}, part_name("m", 0, 2)
    ), first | second


def _header_of(size: int) -> Large:
    """Spaces cannot be holes, so this file does take its size on disk."""
    tensors = _small()
    image = SafetensorsFile({"a": Tensor("F32", _SMALL, tensors["a"].marks[0])}).build(padding=b"")
    end, spaces = image.fields["data"].start, b" " * MIB
    pieces = {at: spaces[: PREFIX + size - at] for at in range(end, PREFIX + size, MIB)}
    pieces |= {0: image.patch("length", size)[:end], PREFIX + size: image[end:]}
    return Tree(
        {"large.safetensors": Sparse(len(image) - end + PREFIX + size, pieces)}, "large.safetensors"
    ), tensors


def _long_string() -> Large:
    """The string grows by a multiple of the alignment, so what follows it only moves."""
    tensors, growth = _small(), GIB + 32
    stored = [("a", Tensor("F32", _SMALL, tensors["a"].marks[0]))]
    image = GgufFile(stored).with_keys(("test.value", Typed("string", ""))).build()
    at, patched = image.fields["value[1]"].start, image.patch("value[1].length", growth)
    return Tree(
        {"large.gguf": Sparse(len(image) + growth, {0: patched[:at], at + growth: patched[at:]})},
        "large.gguf",
    ), tensors


for _format, _authority, _offsets, _shape in (
    (SAFETENSORS, FORMAT, "offsets", "shape"),
    (GGUF, SPEC, "offset", "dims"),
):
    for _size in (2, 4):
        _id, _make = (
            f"{_format.prefix}.{_offsets}.beyond-{_size}gib",
            partial(_single, _format, partial(_across, _size)),
        )
        _add(_id, Verdict.ACCEPT, _authority, f"Tensors lie before, across and past {_size} GiB.", _make)
        _id = f"{_format.prefix}.{_shape}.over-{_size}gib"
        _make = partial(_single, _format, partial(_one_huge, "F32", _size * 4096 + 1))
        _add(_id, Verdict.ACCEPT, _authority, f"One F32 tensor takes over {_size} GiB.", _make)
    _id, _make = (
        f"{_format.prefix}.{_shape}.over-2gib/elements",
        partial(_single, _format, partial(_one_huge, "I8", 2**15 + 1)),
    )
    _add(_id, Verdict.OPTIONAL, _authority, "One I8 tensor has over 2^31 elements.", _make, dtype="I8")

_add(
    "st.len.at-limit",
    Verdict.ACCEPT,
    LIBRARY,
    "The header has exactly 100,000,000 bytes.",
    partial(_header_of, MAX_HEADER_BYTES),
)
_add(
    "st.len.over-limit",
    Verdict.STRICT,
    f"{FORMAT}; {LIBRARY}",
    "The header has 100,000,001 bytes.",
    partial(_header_of, MAX_HEADER_BYTES + 1),
)
_add(
    "st.offsets.many/experts",
    Verdict.ACCEPT,
    FORMAT,
    "There are 18,432 tensors, as in 48 layers of 128 experts.",
    partial(_single, SAFETENSORS, _experts),
)
_add(
    "gguf.string.over-limit",
    Verdict.EITHER,
    "the specification sets no limit; ggml refuses it",
    "A string has over 2^30 bytes.",
    _long_string,
)
_add(
    f"{SHARDS.prefix}.index-huge",
    Verdict.EITHER,
    "no specification; huggingface_hub refuses it",
    "The index has over 10 MiB.",
    lambda: _sharded({shards.FIRST: _small(), shards.SECOND: _small("b")}, "n" * 11 * MIB),
)
_add(
    f"{SHARDS.prefix}.beyond-4gib",
    Verdict.ACCEPT,
    FORMAT,
    "The second shard has over 4 GiB.",
    lambda: _sharded({shards.FIRST: _small(), shards.SECOND: _across(4)}),
)
_add(f"{SPLITS.prefix}.beyond-4gib", Verdict.ACCEPT, SPEC, "The second part has over 4 GiB.", _split)
