"""What a file in a folder is, going by its name, and by its first bytes where the name does not tell."""

import errno
import os
import re
import stat
from enum import Enum, auto
from pathlib import Path

from tensorproof.inspection.downloads import awaited_name, is_nameless
from tensorproof.reference.gguf.reader import MAGIC
from tensorproof.reference.safetensors.header import PREFIX
from tensorproof.reference.safetensors.shards import INDEX_NAME

_OTHER_FORMATS = {
    *("bin", "pt", "pth", "ckpt", "pkl", "pickle", "joblib", "distcp", "pte", "pt2", "nemo", "ot"),
    *("onnx", "onnx_data", "data", "ort", "engine", "plan", "h5", "hdf5", "keras", "pb", "tflite"),
    *("msgpack", "npy", "npz", "pdparams", "mlmodel", "ggml", "llamafile"),
}
# What follows the dot of a folder such as llama-3.1-8b is no extension.
_EXTENSION = re.compile(r"\.[A-Za-z]\w*")
_ARCHIVES = {"zip", "tar", "tgz", "gz", "bz2", "xz", "zst", "7z", "rar"}


class Kind(Enum):
    INDEX = auto()
    SAFETENSORS = auto()
    GGUF = auto()
    DOWNLOAD = auto()
    # Either format, under a name that does not say so.
    UNLABELLED = auto()
    # The value of each kind from here on is the reason to skip it.
    HIDDEN = "it is a hidden file"
    MACOS_TWIN = "it holds macOS's attributes of another file"
    OTHER_FORMAT = "only safetensors and GGUF are read"
    POINTER = "it is a Git LFS pointer to a file in a format that is not read"
    ARCHIVE = "archives are not opened"
    DERIVED = "its name marks a copy or a piece of a model's file"
    DANGLING = "it links to nothing"
    UNREADABLE = "it cannot be opened, and its name is no model's"


def kind_of(path: Path) -> Kind | None:
    """None for a file that has nothing to do with weights. Raises `OSError` for what may be a lost folder."""
    # wget keeps the query of a link, as in model.safetensors?download=true.
    named = _by_name(path.name.partition("?download")[0])
    if path.name.startswith("."):
        return named and (Kind.MACOS_TWIN if path.name.startswith("._") else Kind.HIDDEN)
    if named in (Kind.INDEX, Kind.SAFETENSORS, Kind.GGUF):
        return named
    if awaited := awaited_name(path):
        return Kind.DOWNLOAD if is_nameless(path) or _by_name(awaited) else None
    if named is Kind.DERIVED:
        return named
    try:
        return _by_content(path) or named
    except OSError as error:
        if error.errno == errno.ELOOP or (error.errno == errno.ENOENT and _EXTENSION.fullmatch(path.suffix)):
            return Kind.DANGLING
        if os.path.isfile(path) and path.suffix:
            return Kind.UNREADABLE
        raise


def _by_name(name: str) -> Kind | None:
    extension = os.path.splitext(name)[1][1:].lower()
    if INDEX_NAME.fullmatch(name):
        return Kind.INDEX
    if extension in ("safetensors", "safetensor", "sft"):
        return Kind.SAFETENSORS
    if extension == "gguf":
        return Kind.GGUF
    if extension in _OTHER_FORMATS or extension.startswith("data-0"):
        return Kind.OTHER_FORMAT
    if extension in _ARCHIVES:
        return Kind.ARCHIVE
    # Such as model.gguf.part1of2 or model.safetensors.bak, but no notes on the file.
    is_note = extension in ("json", "md", "txt", "sha256", "md5", "metadata", "lock", "etag", "png", "jpg")
    if not is_note and any(ending in name.lower() for ending in (".safetensors", ".gguf")):
        return Kind.DERIVED
    return None


def _by_content(path: Path) -> Kind | None:
    # Opening a pipe would wait for ever.
    if not stat.S_ISREG(path.stat().st_mode):
        return None
    with path.open("rb") as file:
        start = file.read(32)
    # A version follows the magic, which tells it from a text that starts with that word.
    is_gguf = start.startswith(MAGIC) and 0 in start[4:8]
    if is_gguf or start[4 : PREFIX + 2] == bytes(4) + b'{"':
        return Kind.UNLABELLED
    if start.startswith(b"version https://git-lfs") and _by_name(path.name):
        return Kind.POINTER
    return None
