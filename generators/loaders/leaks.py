"""The cases in which a reader is given one new file after another, and should keep none of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from tensorproof.generators.builders.gguf import ARCHITECTURE, GgufFile, Typed
from tensorproof.generators.builders.safetensors import SafetensorsFile
from tensorproof.generators.builders.series import NO_LEAK, NOTE, serial_tensors
from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.cases import FORMATS, GGUF, SAFETENSORS, SHARDS, SPLITS, Case, Verdict, register
from tensorproof.generators.loaders import shards, splits
from tensorproof.reference.gguf.splits import part_name
from tensorproof.reference.safetensors.shards import INDEX

_METADATA = {"note": NOTE}
_KEYS = (ARCHITECTURE, ("general.description", Typed("string", NOTE)))


@dataclass(frozen=True, kw_only=True)
class LeakCase(Case):
    """`make` gives the input of each call, by its number. No two have the same contents."""

    family: ClassVar[str] = "leak"
    demands: ClassVar = {Verdict.ACCEPT: "Each must load. Keeping more and more of them is advisory."}
    hook: str
    make: Callable[[int], Tree]

    @property
    def hooks(self) -> tuple[str, ...]:
        return (self.hook,)

    @property
    def marker(self) -> str:
        return "slice" if self.hook == "slice_safetensors" else self.extension

    @property
    def extension(self) -> str:
        return FORMATS.get(self.id.partition(".")[0], SAFETENSORS).name


def _safetensors(number: int) -> Tree:
    name = f"{number}.safetensors"
    return Tree({name: SafetensorsFile(serial_tensors(number), _METADATA).build()}, name)


def _gguf(number: int) -> Tree:
    name = f"{number}.gguf"
    return Tree({name: GgufFile(list(serial_tensors(number).items()), _KEYS).build()}, name)


def _shards(number: int) -> Tree:
    tensors = serial_tensors(number)
    homes = dict(zip(tensors, (shards.FIRST, shards.SECOND), strict=True))
    files = {INDEX: shards.index_of(homes, total=sum(len(tensor.data) for tensor in tensors.values()))}
    for name, metadata in zip(tensors, (_METADATA, {}), strict=True):
        files[homes[name]] = SafetensorsFile({name: tensors[name]}, {"format": "pt", **metadata}).build()
    return Tree({f"{shards.FOLDER}/{name}": data for name, data in files.items()}, shards.FOLDER)


def _split(number: int) -> Tree:
    files = {}
    for part, tensor in enumerate(serial_tensors(number).items()):
        keys = [*(() if part else _KEYS), *splits.split_keys(part, count=2, total=2)]
        files[part_name(str(number), part, 2)] = GgufFile([tensor], keys).build()
    return Tree(files, next(iter(files)))


_case = partial(LeakCase, verdict=Verdict.ACCEPT, authority=NO_LEAK)
for _prefix, _hook, _make, _action in (
    ("st", SAFETENSORS.hook, _safetensors, "file after another is loaded"),
    ("gguf", GGUF.hook, _gguf, "file after another is loaded"),
    ("shard", SHARDS.hook, _shards, "folder after another is loaded"),
    ("split", SPLITS.hook, _split, "set after another is loaded"),
    ("slice", "slice_safetensors", _safetensors, "file after another is sliced"),
):
    _summary = f"One {_action}, and each result is dropped. Memory that is never given back is advisory."
    _id, _twin = f"{_prefix}.lifetime.released", f"{_prefix}.basic"
    register(_case(id=_id, summary=_summary, twin=_twin, hook=_hook, make=_make))
