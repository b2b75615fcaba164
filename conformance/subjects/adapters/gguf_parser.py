"""gguf-parser, which reads only headers. Its undocumented `load_tensors` is a stub, and is not called."""

from pathlib import Path
from typing import Any

from gguf_parser import GGUFParser

from tensorproof import Checkpoint, Declares, Tensor

DECLARES = Declares(header_only=True)


def load_gguf(path: Path) -> Checkpoint:
    parser = GGUFParser(path)
    parser.parse()
    # A list, since a mapping would hide a repeated name.
    tensors: Any = [
        (info["name"], Tensor(info["type"], info["dimensions"][::-1], None, relative_offset=info["offset"]))
        for info in parser.tensors_info
    ]
    return Checkpoint(tensors, parser.metadata)
