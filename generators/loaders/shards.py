"""Sharded safetensors. No specification exists, so the rules record what two loaders both do."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tensorproof.generators.builders.image import Expected
from tensorproof.generators.builders.safetensors import SafetensorsFile, to_json
from tensorproof.generators.builders.tree import ROOT, Link, Tree
from tensorproof.generators.cases import accepts, either, rejects
from tensorproof.generators.contents import tensor
from tensorproof.reference.safetensors.shards import INDEX, SINGLE
from tensorproof.reference.tensors import Tensor

BOTH = "huggingface_hub 2.8.0 and transformers 5.27.1"
UNCHECKED = f"no specification; {BOTH} load it"
DIVIDED = f"no specification; {BOTH} differ"
FOLDER = "model"
FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
_SHAPES = {"a": (2, 3), "b": (4,), "c": (3, 2), "d": (5,), "stale": (2,)}
_HOMES = {"a": FIRST, "b": FIRST, "c": SECOND, "d": SECOND}
Sweep = Iterator[tuple[str, Tree]]


def _tensors(*names: str, label: str = "") -> dict[str, Tensor]:
    return {name: tensor("F32", _SHAPES[name], name + label) for name in names}


def _shard(tensors: Mapping[str, Tensor]) -> bytes:
    return SafetensorsFile(tensors, {"format": "pt"}).build()


def _holding(tensors: Mapping[str, Tensor], *others: Mapping[str, Tensor]) -> Expected:
    """Which shard's metadata a loader returns, if any, is its own affair."""
    return Expected(tensors, more_metadata=True, alternatives=tuple(map(_holding, others)))


def index_of(homes: Mapping[str, Any], total: int = 84, **members: Any) -> bytes:
    index = {"metadata": {"total_size": total}, "weight_map": homes} | members
    return to_json({key: value for key, value in index.items() if value is not None}).encode()


def _model(homes: Mapping[str, str] = _HOMES) -> Tree:
    held = {home: [name for name in homes if homes[name] == home] for home in homes.values()}
    files = {f"{FOLDER}/{home}": _shard(_tensors(*names)) for home, names in held.items()}
    return Tree({f"{FOLDER}/{INDEX}": index_of(homes), **files}, FOLDER, _holding(_tensors(*homes)))


def _changed(changes: Mapping[str, bytes | Link | None], expected: Expected | None = None) -> Tree:
    """The basic model with files replaced, added or removed. A name may climb out of the folder."""
    tree = _model()
    paths = {name[3:] if name.startswith("../") else f"{FOLDER}/{name}": it for name, it in changes.items()}
    files = {name: it for name, it in {**tree.files, **paths}.items() if it is not None}
    return replace(tree, files=files, expected=expected or tree.expected)


@accepts("shard.basic", BOTH)
def basic() -> Tree:
    """An index and two shards of two F32 tensors each."""
    return _model()


@accepts("shard.single-file", BOTH)
def single_file() -> Tree:
    """A folder with model.safetensors and no index."""
    return _changed({INDEX: None, FIRST: None, SECOND: None, SINGLE: _shard(_tensors(*_HOMES))})


@accepts("shard.one-shard", BOTH)
def one_shard() -> Tree:
    """The index names a single shard."""
    return _model(dict.fromkeys(_HOMES, "model-00001-of-00001.safetensors"))


@accepts("shard.free-names", BOTH)
def free_names() -> Tree:
    """The shards' names follow no numbering."""
    return _model(
        dict(zip(_HOMES, [f"{it}.safetensors" for it in ("z", "z", "head", "layers-1")], strict=True))
    )


@accepts("shard.interleaved", BOTH)
def interleaved() -> Tree:
    """The map alternates between the shards, and starts with the second."""
    return _model(dict(zip(_HOMES, [SECOND, FIRST] * 2, strict=True)))


@accepts("shard.extra-index-keys", BOTH)
def extra_index_keys() -> Tree:
    """The index has unknown keys, at the top and under metadata."""
    summary = {"total_size": 84, "total_parameters": 21, "note": {"weight_map": [None, True, 1.5]}}
    return _changed({INDEX: index_of(_HOMES, metadata=summary, producer={"name": "x.safetensors"})})


@accepts("shard.stray-file", BOTH)
def stray_file() -> Sweep:
    """A file that the index does not list holds other values under the same names, and one more name."""
    for name in ("consolidated.safetensors", "model-00003-of-00003.safetensors"):
        yield f"with {name}", _changed({name: _shard(_tensors(*_SHAPES, label="stale"))})


@accepts("shard.stray-broken-file", BOTH)
def stray_broken_file() -> Tree:
    """A .safetensors file that the index does not list is corrupt."""
    return _changed({"model-00003-of-00003.safetensors": _shard(_tensors("stale"))[:20]})


@accepts("shard.symlinks", BOTH)
def symlinks() -> Tree:
    """Every file is a symbolic link that leaves the folder, as in the Hub's download cache."""
    tree = _model()
    links = {name: Link(f"../blobs/{number}") for number, name in enumerate(tree.files)}
    return replace(
        tree, files={f"blobs/{number}": it for number, it in enumerate(tree.files.values())} | links
    )


@either("shard.subdirectory", UNCHECKED)
def subdirectory() -> Tree:
    """The map names a shard in a subfolder."""
    return _model(_HOMES | dict.fromkeys("cd", f"parts/{SECOND}"))


@either("shard.total-size-wrong", UNCHECKED)
def total_size_wrong() -> Tree:
    """total_size is not the sum of the tensors' bytes."""
    return _changed({INDEX: index_of(_HOMES, total=40)})


@either("shard.no-metadata", DIVIDED)
def no_metadata() -> Tree:
    """The index has no metadata."""
    return _changed({INDEX: index_of(_HOMES, metadata=None)})


@either("shard.no-index", f"{BOTH} refuse it; many engines list the folder")
def no_index() -> Tree:
    """There are numbered shards and no index."""
    return _changed({INDEX: None})


@either("shard.index-and-single", DIVIDED)
def index_and_single() -> Tree:
    """A different model.safetensors lies beside the index. Either model may load, but no mixture."""
    single = _tensors(*_HOMES, label="single")
    return _changed({SINGLE: _shard(single)}, _holding(_tensors(*_HOMES), single))


@either("shard.unlisted-tensor", UNCHECKED)
def unlisted_tensor() -> Tree:
    """A shard holds a tensor that the map omits. It may be loaded or left out."""
    homes = {name: _HOMES[name] for name in "abc"}
    return _changed({INDEX: index_of(homes, total=64)}, _holding(_tensors(*_HOMES), _tensors(*homes)))


@either("shard.wrong-shard", UNCHECKED)
def wrong_shard() -> Tree:
    """The map sends a name to the wrong one of two listed shards."""
    return _changed({INDEX: index_of(_HOMES | {"d": FIRST})}, _holding(_tensors(*_HOMES), _tensors(*"abc")))


@either("shard.listed-tensor-absent", UNCHECKED)
def listed_tensor_absent() -> Tree:
    """The map names a tensor that no shard holds."""
    return _changed({INDEX: index_of(_HOMES | {"stale": SECOND})})


@either("shard.dup-across-shards", UNCHECKED, warns_only=True)
def dup_across_shards() -> Sweep:
    """Both shards hold one name, with different values. The copy that the map points to is preferred."""
    yield "the stale copy is first", _changed({FIRST: _shard(_tensors(*"ab") | _tensors("c", label="stale"))})
    yield "the stale copy is last", _changed({SECOND: _shard(_tensors(*"cd") | _tensors("a", label="stale"))})


@either("shard.empty-map", DIVIDED)
def empty_map() -> Tree:
    """The weight_map is empty."""
    return _changed({INDEX: index_of({}, total=0), FIRST: None, SECOND: None}, _holding({}))


@rejects("shard.missing-shard", BOTH)
def missing_shard() -> Sweep:
    """A listed shard does not exist."""
    return ((f"without {name}", _changed({name: None})) for name in (SECOND, FIRST))


@rejects("shard.truncated-shard", BOTH, needs_data=True)
def truncated_shard() -> Tree:
    """The last shard lacks its final 4 bytes."""
    return _changed({SECOND: _shard(_tensors(*"cd"))[:-4]})


@rejects("shard.empty-shard-file", BOTH)
def empty_shard_file() -> Tree:
    """A listed shard has no bytes."""
    return _changed({SECOND: b""})


@rejects("shard.index-cut", BOTH)
def index_cut() -> Tree:
    """The index ends after its first shard's entries."""
    return _changed({INDEX: index_of(_HOMES).partition(b',"c"')[0]})


@rejects("shard.index-not-object", BOTH)
def index_not_object() -> Tree:
    """The index is a JSON list."""
    return _changed({INDEX: to_json([FIRST, SECOND]).encode()})


@rejects("shard.no-weight-map", BOTH)
def no_weight_map() -> Tree:
    """The index has no weight_map."""
    return _changed({INDEX: index_of({}, weight_map=None)})


@rejects("shard.map-value-number", BOTH)
def map_value_number() -> Tree:
    """A value of the map is a number."""
    return _changed({INDEX: index_of(_HOMES | {"d": 2})})


def _outside(name: str) -> Tree:
    index = index_of(_HOMES | dict.fromkeys("cd", name))
    return _changed({INDEX: index, SECOND: None, "../outside.safetensors": _shard(_tensors(*"cd"))})


@rejects("shard.parent-path", BOTH)
def parent_path() -> Tree:
    """The map names ../outside.safetensors, which exists and is valid."""
    return _outside("../outside.safetensors")


@rejects("shard.absolute-path", BOTH)
def absolute_path() -> Tree:
    """The map names a valid file outside the folder by its absolute path."""
    return _outside(f"{ROOT.decode()}/outside.safetensors")


@rejects("shard.empty-directory", BOTH)
def empty_directory() -> Tree:
    """The folder holds no model file."""
    return Tree({}, FOLDER)
