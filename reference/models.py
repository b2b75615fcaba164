"""Reading whatever a path holds: a file of either format, a folder of shards, or a split set."""

from pathlib import Path

from tensorproof.reference.gguf.reader import MAGIC
from tensorproof.reference.gguf.splits import named_parts, read_split
from tensorproof.reference.safetensors.reader import read_safetensors
from tensorproof.reference.safetensors.shards import INDEX_NAME, read_folder, read_index
from tensorproof.reference.storage.faults import STRICT, Faults
from tensorproof.reference.storage.mapped import StrPath, map_file
from tensorproof.reference.storage.parts import Model, read_part, whole_model


def read_model(path: StrPath, faults: Faults = STRICT) -> Model:
    """A file's format is told by content. Its extension only decides whose error a bad file gets."""
    path = Path(path)
    if path.is_dir():
        gguf = _only_gguf(path)
        return read_split(gguf, faults) if gguf else read_folder(path, faults)
    if INDEX_NAME.fullmatch(path.name):
        return read_index(path, faults)
    start = bytes(map_file(path)[:9])
    if start[:4] == MAGIC or (path.suffix.lower() == ".gguf" and start[8:] != b"{"):
        return read_split(path, faults)
    return whole_model("safetensors", read_part(path, read_safetensors, {}, faults))


def _only_gguf(folder: Path) -> Path | None:
    """A file of the folder's GGUF model, if the folder has no other model."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    ggufs = [path for path in files if path.suffix.lower() == ".gguf"]
    if not ggufs or any(".safetensors" in path.name.lower() for path in files):
        return None
    return ggufs[0] if {ggufs[0], *named_parts(ggufs[0])}.issuperset(ggufs) else None
